import { timestampDate } from "@bufbuild/protobuf/wkt";
import { useQuery } from "@connectrpc/connect-query";
import { Group, SegmentedControl, Select, Stack, Switch, TextInput } from "@mantine/core";
import { IconX } from "@tabler/icons-react";
import { useState } from "react";
import { api, rpc } from "../api/client";
import { AddButton } from "../forms/rows";
import type { Job, Test } from "../gen/relay/api/v1/jobs_pb";
import { failuresOf, outcomesOf } from "../steps/catalog";
import { FormDialog } from "../ui/dialogs";
import { Loaded } from "../ui/Loaded";
import { IconButton, Notice } from "../ui/marks";
import { type Input, JobInput, toRequest } from "./JobInput";
import { useDesk, useEditor, useWorkflow } from "./state";

export type TestKind = "Test" | "Rehearse" | "Replay";

interface Forced {
  step: string;
  /** An outcome or an error kind. */
  result: string;
  outputsJson: string;
}

/** What the dialog keeps from one opening to the next. */
export interface TestPlan {
  input: Input;
  typed: boolean;
  forced: Forced[];
}

const NO_OUTSIDE_EVENT = ["trigger.manual", "trigger.block"];

function ForcedResults({ forced, onChange }: { forced: Forced[]; onChange(forced: Forced[]): void }) {
  const { catalog } = useEditor();
  const { steps } = useWorkflow();
  const slugs = [...steps.values()]
    .filter(({ type }) => !type.startsWith("trigger."))
    .map(({ slug }) => slug);
  return (
    <Stack gap={6}>
      <div className="eyebrow">Give a step its result, to try a route</div>
      {forced.map((row, index) => {
        const step = steps.get(row.step);
        const change = (part: Partial<Forced>) => onChange(forced.with(index, { ...row, ...part }));
        const results = step && [
          { group: "Outcomes", items: outcomesOf(catalog, step) },
          { group: "Errors", items: failuresOf(catalog, step).slice(1) },
        ];
        return (
          <Group key={index} gap={4} wrap="nowrap">
            <Select
              aria-label={`Step ${index + 1}`}
              placeholder="Step"
              data={slugs}
              value={row.step || null}
              onChange={(slug) => change({ step: slug ?? "", result: "" })}
            />
            <Select
              aria-label={`Result ${index + 1}`}
              placeholder="Result"
              data={results}
              value={row.result || null}
              onChange={(result) => change({ result: result ?? "" })}
            />
            <TextInput
              aria-label={`Outputs ${index + 1}`}
              placeholder="Outputs, as JSON"
              value={row.outputsJson}
              onChange={(event) => change({ outputsJson: event.target.value })}
            />
            <IconButton
              label={`Remove result ${index + 1}`}
              icon={IconX}
              onClick={() => onChange(forced.toSpliced(index, 1))}
            />
          </Group>
        );
      })}
      <AddButton
        what="the given results"
        onClick={() => onChange([...forced, { step: "", result: "", outputsJson: "" }])}
      />
    </Stack>
  );
}

function describeJob({ id, createdAt, mode, status, fileName }: Job) {
  return {
    value: id,
    label: [createdAt && timestampDate(createdAt).toLocaleString(), mode, status, fileName]
      .filter(Boolean)
      .join(" · "),
  };
}

interface Props {
  kind: TestKind;
  plan: TestPlan;
  onPlan(plan: TestPlan): void;
  onStarted(test: Test | undefined): void;
  onClose(): void;
}

export function TestDialog({ kind, plan, onPlan, onStarted, onClose }: Props) {
  const editor = useEditor();
  const { steps } = useWorkflow();
  const lastJob = useDesk((desk) => desk.lastTest?.job);
  const triggers = [...steps.values()].filter(({ type }) => type.startsWith("trigger."));
  const [trigger, setTrigger] = useState(triggers[0]?.slug ?? "");
  const [rehearse, setRehearse] = useState(
    kind === "Rehearse" || (kind === "Replay" && lastJob?.mode === "rehearsal"),
  );
  const recent = useQuery(
    rpc.listJobs,
    { workflow: editor.id, pageSize: 30 },
    { enabled: kind === "Replay" },
  );
  const [pickedJob, setPickedJob] = useState(lastJob?.id);
  const replayJobId = kind === "Replay" ? (pickedJob ?? recent.data?.jobs[0]?.id) : undefined;
  const canListen = !NO_OUTSIDE_EVENT.includes(steps.get(trigger)?.type ?? "");
  const immediate = kind !== "Replay" && (plan.typed || !canListen);
  const listens = kind !== "Replay" && !immediate;

  const start = async () => {
    if (kind === "Replay" && !replayJobId)
      throw new Error("This workflow has no job to replay yet. Test it first.");
    const forced = (rehearse ? plan.forced : []).flatMap(({ step: slug, result, outputsJson }) => {
      const step = steps.get(slug);
      if (!step || !result) return [];
      return outcomesOf(editor.catalog, step).includes(result)
        ? { step: slug, outcome: result, outputsJson }
        : { step: slug, errorKind: result };
    });
    const { source } = editor.draft.getState();
    const input =
      kind === "Replay" ? { replayJobId } : { trigger, immediate, ...(immediate && toRequest(plan.input)) };
    onStarted((await api.jobs.startTest({ source, workflow: editor.id, rehearse, forced, ...input })).test);
  };

  return (
    <FormDialog
      title={`${kind} the draft`}
      size="540px"
      submit={listens ? "Start listening" : "Start"}
      onSubmit={start}
      onClose={onClose}
    >
      {rehearse ? (
        <Notice tone="green">
          Only steps that read will run. The others change nothing, and report what they were about to do.
          {listens && " The event is only copied, so the saved workflow still gets it."}
        </Notice>
      ) : (
        <Notice tone="amber">
          This does real work: files are written, requests are sent and commands are run.
          {listens && " The event starts no normal job."}
        </Notice>
      )}
      {kind === "Replay" ? (
        <>
          <Loaded query={recent} what="jobs" compact>
            {({ jobs }) => (
              <Select
                label="With the input of"
                placeholder="There is no job yet"
                allowDeselect={false}
                data={(lastJob && !jobs.some(({ id }) => id === lastJob.id) ? [lastJob, ...jobs] : jobs).map(
                  describeJob,
                )}
                value={replayJobId ?? null}
                onChange={(id) => setPickedJob(id ?? undefined)}
              />
            )}
          </Loaded>
          <Switch
            label="Only rehearse"
            withThumbIndicator={false}
            checked={rehearse}
            onChange={(event) => setRehearse(event.target.checked)}
          />
        </>
      ) : (
        <>
          {triggers.length > 1 && (
            <Select
              label="Trigger"
              allowDeselect={false}
              data={triggers.map(({ slug }) => slug)}
              value={trigger}
              onChange={(slug) => setTrigger(slug ?? "")}
            />
          )}
          {canListen && (
            <SegmentedControl
              aria-label="Input"
              data={[
                { value: "event", label: "Wait for the next real event" },
                { value: "typed", label: "Type an input" },
              ]}
              value={plan.typed ? "typed" : "event"}
              onChange={(value) => onPlan({ ...plan, typed: value === "typed" })}
            />
          )}
          {immediate && <JobInput input={plan.input} onChange={(input) => onPlan({ ...plan, input })} />}
        </>
      )}
      {rehearse && <ForcedResults forced={plan.forced} onChange={(forced) => onPlan({ ...plan, forced })} />}
    </FormDialog>
  );
}

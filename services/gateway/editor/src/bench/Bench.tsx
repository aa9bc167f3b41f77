import { Button, Group, Stack, Tabs, Text, TextInput, Title } from "@mantine/core";
import { IconSitemap, IconStack2 } from "@tabler/icons-react";
import { type ReactNode, useEffect, useMemo, useRef, useState } from "react";
import { completeReferences, markReferences } from "../code/expressions";
import { removeSteps, setStepKey, setWorkflowKey } from "../draft/edits";
import type { Step } from "../draft/workflow";
import { ConnectionField, useConnection, useSystems } from "../editor/Connections";
import { duplicate } from "../editor/commands";
import { StepButtons } from "../editor/StepButtons";
import { useBenchStep, useDesk, useEditor, useWorkflow } from "../editor/state";
import { FormSurroundings, type Surroundings } from "../forms/context";
import { Labelled, Prose } from "../forms/Labelled";
import { SchemaForm } from "../forms/SchemaForm";
import { RunDetails, RunState } from "../jobs/RunDetails";
import { titleOf } from "../steps/catalog";
import { lookOf } from "../steps/looks";
import { Notice, Tile } from "../ui/marks";
import { Status } from "../ui/status";
import { flatten, useAvailable } from "./available";
import { Part } from "./Part";
import { Routes } from "./Routes";
import { ABOUT_KEYS, KeysForm, runKeys, SlugField, TypeAndPlace } from "./StepOptions";
import { TriggerParts } from "./TriggerParts";
import { BENCH_WIDGETS } from "./widgets";

function Head({
  tile,
  title,
  hint,
  children,
}: {
  tile: ReactNode;
  title: string;
  hint: string;
  children?: ReactNode;
}) {
  return (
    <div className="bench-head">
      {tile}
      <div className="step-names">
        <Title order={2} fz="md" className="step-title">
          {title}
        </Title>
        <div className="step-slug">{hint}</div>
      </div>
      <Group gap={0}>{children}</Group>
    </div>
  );
}

/** Puts the cursor in the field that a chosen problem is about, or in the nearest that holds it. */
function useRevealing(onReveal?: () => void) {
  const editor = useEditor();
  const revealed = useDesk((desk) => desk.revealed);
  const root = useRef<HTMLDivElement>(null);
  // biome-ignore lint/correctness/useExhaustiveDependencies: only a new request should move the cursor
  useEffect(() => {
    if (!revealed?.setting || (editor.desk.getState().view === "yaml" && revealed.line)) return;
    onReveal?.();
    const names = revealed.setting.split(".");
    const timer = setTimeout(() => {
      const fields = names.map((_, cut) =>
        root.current?.querySelector(
          `[data-setting="${CSS.escape(names.slice(0, names.length - cut).join("."))}"]`,
        ),
      );
      const field = fields.find(Boolean);
      field?.scrollIntoView({ block: "center" });
      field?.querySelector<HTMLElement>(".cm-content, input:not([type=hidden]), textarea, button")?.focus();
    }, 30);
    return () => clearTimeout(timer);
  }, [revealed]);
  return root;
}

function LastTest({ step }: { step: Step }) {
  const runs = useDesk((desk) => desk.lastTest?.steps);
  const own = runs?.filter(({ slug }) => slug === step.slug) ?? [];
  const run = own.at(-1);
  return (
    <Stack p="md" gap="sm">
      {run ? (
        <>
          <Group gap="xs">
            <Status status={run.status} />
            <Text size="sm" c="dimmed">
              {[run.outcome && `Outcome: ${run.outcome}`, own.length > 1 && `the last of ${own.length} runs`]
                .filter(Boolean)
                .join(", ")}
            </Text>
          </Group>
          <RunState run={run} />
          <RunDetails run={run} />
        </>
      ) : (
        <Notice tone="grey">
          {runs
            ? "The last test did not reach this step."
            : "Test or rehearse the workflow to see what this step receives and produces."}
        </Notice>
      )}
    </Stack>
  );
}

function StepBench({ step, tab, onTab }: { step: Step; tab: string; onTab(tab: string): void }) {
  const editor = useEditor();
  const { slug } = step;
  const declared = editor.catalog.types.get(step.type);
  const isTrigger = declared?.role === "trigger";
  const root = useRevealing(() => onTab("settings"));
  const all = useDesk((desk) => desk.problems);
  const { values } = useAvailable(step);
  const offers = useRef(values);
  offers.current = values;
  const references = useMemo(() => [markReferences, completeReferences(() => flatten(offers.current))], []);
  const onField = useMemo<Surroundings["onField"]>(
    () => (field) => editor.desk.setState({ field, side: "data" }),
    [editor],
  );
  const problems = useMemo(() => all.filter((problem) => problem.step === slug), [all, slug]);
  // A trigger's settings are never expanded, so its fields offer no references.
  const surroundings = useMemo(
    () => ({ widgets: BENCH_WIDGETS, problems, ...(!isTrigger && { references, onField }) }),
    [problems, isTrigger, references, onField],
  );

  // The first step of a system asks for its connection, and the field stays while the step is open.
  const system = declared?.system ?? "";
  const [asksConnection] = useState(useConnection(system) === "");
  const options = useMemo(() => runKeys(editor.catalog.errorKinds), [editor]);
  const isAbout = (keys: string[]) =>
    problems.some(({ setting }) => keys.includes(setting.split(".")[0] as string));
  const withField = [
    ...Object.keys({ ...declared?.settings.properties, ...step.settings, ...options, ...ABOUT_KEYS }),
    "type",
    "first",
  ];
  const general = problems.filter(
    ({ setting, fix }) =>
      !withField.includes(setting.split(".")[0] as string) &&
      !setting.startsWith("next.") &&
      !fix.includes("`connections:"),
  );
  const set = (key: string, value: Step["raw"][string]) => setStepKey(slug, key, value);

  return (
    <Tabs
      ref={root}
      component="aside"
      aria-label="Bench"
      className="bench"
      value={tab}
      keepMounted={false}
      onChange={(next) => onTab(next ?? tab)}
    >
      <Head
        tile={<Tile {...lookOf(step.type)} size={36} />}
        title={titleOf(editor.catalog, step)}
        hint={step.type}
      >
        <StepButtons slug={slug} />
      </Head>
      <Tabs.List px={4}>
        <Tabs.Tab value="settings">Settings</Tabs.Tab>
        <Tabs.Tab value="test">Last test</Tabs.Tab>
      </Tabs.List>
      <Tabs.Panel value="settings" className="bench-scroll">
        <FormSurroundings value={surroundings}>
          <Part title="Step" edits untitled>
            {declared && (
              <Text size="sm" c="dimmed">
                <Prose text={declared.description} />
              </Text>
            )}
            {general.map(({ message, fix, blocking }) => (
              <Notice key={message} tone={blocking ? "red" : "amber"}>
                <Prose text={`${message} ${fix}`} />
              </Notice>
            ))}
            {step.disabled && (
              <Labelled
                name="disabled"
                label="Disabled, because"
                description="Jobs pass through this step and do nothing."
              >
                <TextInput
                  aria-label="Disabled, because"
                  placeholder="Give a reason"
                  value={step.disabledReason}
                  onChange={(event) => editor.edit(set("disabled", event.target.value || true), "disabled")}
                />
              </Labelled>
            )}
            {system && asksConnection && <ConnectionField system={system} />}
            <SlugField step={step} />
            <SchemaForm
              key={step.type}
              schema={declared?.settings ?? {}}
              values={step.settings}
              onChange={(values) =>
                editor.edit(set("with", Object.keys(values).length > 0 ? values : undefined), `with ${slug}`)
              }
            />
          </Part>
          {isTrigger && <TriggerParts step={step} />}
          <Part title="Routes" edits>
            <Routes step={step} />
          </Part>
          <Part
            title="Label, note and type"
            edits
            startsOpen={step.note !== ""}
            mustShow={isAbout([...Object.keys(ABOUT_KEYS), "type"])}
          >
            <KeysForm properties={ABOUT_KEYS} holder={step.raw} set={set} />
            <TypeAndPlace step={step} />
          </Part>
          {!isTrigger && (
            <Part
              title="Timeout, retry and more"
              edits
              startsOpen={Object.keys(options).some((key) => key in step.raw)}
              mustShow={isAbout(Object.keys(options).filter((key) => key in step.raw))}
            >
              <KeysForm properties={options} holder={step.raw} set={set} />
            </Part>
          )}
        </FormSurroundings>
      </Tabs.Panel>
      <Tabs.Panel value="test" className="bench-scroll">
        <LastTest step={step} />
      </Tabs.Panel>
    </Tabs>
  );
}

function WorkflowBench() {
  const editor = useEditor();
  const { raw, steps } = useWorkflow();
  const systems = useSystems();
  const root = useRevealing();
  const all = useDesk((desk) => desk.problems);
  const surroundings = useMemo(
    () => ({ problems: all.filter(({ step, setting }) => step === "" || setting.startsWith("connections")) }),
    [all],
  );
  const handlers = [...steps.values()]
    .filter(({ parent, type }) => parent === undefined && !type.startsWith("trigger."))
    .map(({ slug }) => slug);
  return (
    <aside ref={root} aria-label="Bench" className="bench">
      <Head tile={<Tile icon={IconSitemap} tone="iris" size={36} />} title="Workflow" hint={editor.id} />
      <div className="bench-scroll">
        <FormSurroundings value={surroundings}>
          <Part title="Workflow" edits untitled>
            <Text size="sm" c="dimmed">
              Select a step to see its settings. These hold for all of them.
            </Text>
            {systems.map((system) => (
              <ConnectionField key={system} system={system} />
            ))}
            <KeysForm
              holder={raw}
              set={setWorkflowKey}
              properties={{
                name: { type: "string" },
                on_error: {
                  type: "string",
                  enum: handlers,
                  title: "On any error, go to",
                  description:
                    "Catches any failure that its step does not route. The job still ends as failed.",
                },
                concurrent_jobs: {
                  type: "integer",
                  title: "Jobs at once",
                  description: "Empty sets no cap of its own.",
                },
                continue_after_cancelled_step: {
                  type: "boolean",
                  title: "Go on after a cancelled step",
                  description: "By its success route, ending no better than a warning.",
                },
              }}
            />
          </Part>
        </FormSurroundings>
      </div>
    </aside>
  );
}

function SelectionBench({ slugs }: { slugs: string[] }) {
  const editor = useEditor();
  return (
    <aside aria-label="Bench" className="bench">
      <Head
        tile={<Tile icon={IconStack2} tone="iris" size={36} />}
        title={`${slugs.length} steps`}
        hint={slugs.join(", ")}
      />
      <Part title="Selection" edits untitled>
        <Group gap="xs" grow>
          <Button variant="default" onClick={() => duplicate(editor, slugs)}>
            Duplicate
          </Button>
          <Button variant="default" onClick={() => editor.edit(removeSteps(slugs))}>
            Delete
          </Button>
        </Group>
      </Part>
    </aside>
  );
}

export function Bench() {
  const step = useBenchStep();
  const { steps } = useWorkflow();
  const slugs = useDesk((desk) => desk.selected).filter((slug) => steps.has(slug));
  const [tab, setTab] = useState("settings");
  if (step) return <StepBench key={step.slug} step={step} tab={tab} onTab={setTab} />;
  return slugs.length > 1 ? <SelectionBench slugs={slugs} /> : <WorkflowBench />;
}

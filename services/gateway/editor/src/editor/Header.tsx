import { create } from "@bufbuild/protobuf";
import { Button, Group, Menu, Title, Tooltip } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import {
  IconDots,
  IconFlask,
  IconHistory,
  IconMasksTheater,
  IconPlayerPlay,
  IconReload,
} from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "react-router";
import { useRole } from "../access/session";
import { api } from "../api/client";
import { setWorkflowKey } from "../draft/edits";
import { createDraft } from "../draft/store";
import { type Test, TestSchema } from "../gen/relay/api/v1/jobs_pb";
import type { Workflow } from "../gen/relay/api/v1/workflows_pb";
import { FormDialog } from "../ui/dialogs";
import { IconButton, Notice, Pill } from "../ui/marks";
import { download, EnabledSwitch, useWorkflowActions } from "../workflows/actions";
import { ConnectionButton, useSystems } from "./Connections";
import { JobInput, toRequest } from "./JobInput";
import { revealFirstProblem, useSaving } from "./saving";
import { useShortcuts } from "./shortcuts";
import { useDesk, useDraft, useEditor } from "./state";
import { TestDialog, type TestKind, type TestPlan } from "./TestDialog";
import { Versions } from "./Versions";

const TEST_BUTTONS = [
  ["Test", IconFlask],
  ["Rehearse", IconMasksTheater],
  ["Replay", IconReload],
] as const;

function whyNotRunnable(saved: Workflow | undefined, unsaved: boolean): string {
  if (!saved || unsaved) return "Save first: Run now runs the saved version.";
  if (!saved.enabled) return "Enable the workflow first.";
  return saved.triggerTypes.includes("trigger.manual") ? "" : "Add a Run now trigger first.";
}

interface Props {
  saved: Workflow | undefined;
  onStarted(test: Test | undefined): void;
}

export function Header({ saved, onStarted }: Props) {
  const editor = useEditor();
  const { id, readOnly } = editor;
  const { canOperate } = useRole();
  const name = useDraft((draft) => draft.workflow.name) || id;
  const { version } = useDesk((desk) => desk.base);
  useDesk((desk) => desk.secrets);
  const unsaved = useDraft(() => editor.hasUnsavedWork());
  useDocumentTitle(`${unsaved ? "• " : ""}${name} · Relay`);
  const systems = useSystems();
  const actions = useWorkflowActions();
  const saving = useSaving();
  useShortcuts(saving.save);
  const [dialog, setDialog] = useState<TestKind | "versions" | "run">();
  const [plan, setPlan] = useState<TestPlan>({ input: { payload: "", file: "" }, typed: false, forced: [] });
  const close = () => setDialog(undefined);
  const notRunnable = whyNotRunnable(saved, unsaved);

  const runNow = async () => {
    const { jobId } = await api.jobs.startJob({ workflow: id, ...toRequest(plan.input) });
    onStarted(create(TestSchema, { state: "started", jobId }));
  };
  const exportDraft = () => {
    const copy = createDraft(editor.draft.getState().source);
    const { workflow, syntaxError, edit } = copy.getState();
    if (!syntaxError && saved && Boolean(workflow.raw.enabled) !== saved.enabled)
      edit(setWorkflowKey("enabled", saved.enabled));
    download(id, copy.getState().source);
  };

  return (
    <header className="editor-header">
      <Group gap="xs" wrap="nowrap" flex="1 1 220px" miw={0} maw="max-content">
        <Title order={1} fz={16} className="step-title" title={name}>
          {name}
        </Title>
        {unsaved || version === 0 ? (
          <Pill tone="amber">Draft, not saved</Pill>
        ) : saved && saved.version === version && saved.validVersion !== version ? (
          <Pill tone="amber">
            Saved as a draft
            {saved.enabled && saved.validVersion > 0 && `; version ${saved.validVersion} runs`}
          </Pill>
        ) : (
          <Pill>Saved, version {version}</Pill>
        )}
      </Group>
      <Group gap={6} wrap="nowrap" mr="auto">
        {systems.map((system) => (
          <ConnectionButton key={system} system={system} />
        ))}
      </Group>
      <Group gap="xs" wrap="nowrap" flex="none" ml="auto">
        <EnabledSwitch workflow={saved} labelled onRefused={() => revealFirstProblem(editor)} />
        {!readOnly && (
          <Button.Group ml={6}>
            {TEST_BUTTONS.map(([kind, Glyph]) => (
              <Button
                key={kind}
                variant="default"
                size="xs"
                px={10}
                leftSection={<Glyph size={15} />}
                onClick={() => setDialog(kind)}
              >
                {kind}
              </Button>
            ))}
          </Button.Group>
        )}
        {canOperate && (
          <Tooltip label={notRunnable} disabled={!notRunnable}>
            <Button
              variant="default"
              size="xs"
              px={10}
              leftSection={<IconPlayerPlay size={15} />}
              aria-disabled={Boolean(notRunnable)}
              data-disabled={Boolean(notRunnable) || undefined}
              onClick={() => notRunnable || setDialog("run")}
            >
              Run now
            </Button>
          </Tooltip>
        )}
        {!readOnly && (
          <Button size="xs" disabled={!unsaved} loading={saving.busy} onClick={saving.save}>
            Save
          </Button>
        )}
        <Group gap={0} wrap="nowrap">
          <IconButton
            label="Versions"
            icon={IconHistory}
            disabled={!saved}
            onClick={() => setDialog("versions")}
          />
          <Menu>
            <Menu.Target>
              <IconButton label="More for this workflow" icon={IconDots} />
            </Menu.Target>
            <Menu.Dropdown>
              <Menu.Item component={Link} to={`/jobs?workflow=${id}`}>
                Jobs
              </Menu.Item>
              <Menu.Item onClick={exportDraft}>Export</Menu.Item>
              {!readOnly && (
                <>
                  <Menu.Item onClick={actions.importFile}>Import</Menu.Item>
                  <Menu.Item disabled={!saved} onClick={() => actions.duplicate(id)}>
                    {unsaved ? "Duplicate the saved version" : "Duplicate"}
                  </Menu.Item>
                  <Menu.Item disabled={!saved} c={saved && "var(--red)"} onClick={() => actions.remove(id)}>
                    Delete
                  </Menu.Item>
                </>
              )}
            </Menu.Dropdown>
          </Menu>
        </Group>
      </Group>
      {saving.conflict}
      {dialog === "versions" && <Versions onClose={close} />}
      {dialog === "run" && (
        <FormDialog title="Run now" submit="Run" onClose={close} onSubmit={runNow}>
          <Notice tone="iris">This runs the saved version as a normal job.</Notice>
          <JobInput input={plan.input} onChange={(input) => setPlan({ ...plan, input })} />
        </FormDialog>
      )}
      {dialog && dialog !== "versions" && dialog !== "run" && (
        <TestDialog kind={dialog} plan={plan} onPlan={setPlan} onStarted={onStarted} onClose={close} />
      )}
    </header>
  );
}

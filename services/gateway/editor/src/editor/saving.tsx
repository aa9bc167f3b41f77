import { Button, Group, Modal, Stack, Text } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { useState } from "react";
import { useBlocker } from "react-router";
import { api } from "../api/client";
import { useAction } from "../api/queries";
import { Difference } from "../code/Difference";
import { tell } from "../ui/dialogs";
import { count } from "../ui/format";
import { storeSecret } from "./commands";
import { type Desk, type Editor, useEditor } from "./state";

export function revealFirstProblem(editor: Editor, problems = editor.desk.getState().problems): void {
  const first = problems.find(({ blocking }) => blocking);
  if (first) editor.reveal(first);
}

/** Saves the draft. `conflict` is the dialog for a save that came second. */
export function useSaving() {
  const editor = useEditor();
  const { id, desk, draft } = editor;
  const [newer, setNewer] = useState<Desk["base"]>();

  const saving = useAction(async (baseVersion: number) => {
    for (const slug of Object.keys(desk.getState().secrets)) await storeSecret(editor, slug);
    const { source } = draft.getState();
    const { saved, workflow } = await api.workflows.saveWorkflow({ id, source, baseVersion });
    if (!saved || !workflow) {
      const theirs = await api.workflows.getWorkflow({ id });
      return setNewer({ version: theirs.workflow?.version ?? 0, source: theirs.source });
    }
    setNewer(undefined);
    desk.setState({ base: { version: workflow.version, source } });
    const blocking = workflow.problems.filter((problem) => problem.blocking);
    if (blocking.length === 0) return;
    const armed = workflow.enabled && workflow.validVersion > 0;
    tell(
      `Saved as a draft with ${count(blocking.length, "problem")}. ${armed ? `Version ${workflow.validVersion} stays armed.` : "It cannot be enabled yet."}`,
    );
    revealFirstProblem(editor, blocking);
  });

  const takeTheirs = (base: Desk["base"]) => {
    draft.getState().setSource(base.source);
    desk.setState({ base });
    setNewer(undefined);
  };
  const conflict = newer && (
    <Modal opened title="Someone else saved first" size={820} onClose={() => setNewer(undefined)}>
      <Stack>
        <Text size="sm">
          Your draft was not saved, and is still here. This is what version {newer.version} changed while you
          were editing.
        </Text>
        <Difference before={desk.getState().base.source} after={newer.source} />
        <Group justify="flex-end" gap="xs">
          <Button variant="default" onClick={() => takeTheirs(newer)}>
            Load version {newer.version}
          </Button>
          <Button variant="default" loading={saving.busy} onClick={() => saving.run(newer.version)}>
            Save mine over it
          </Button>
          <Button data-autofocus onClick={() => setNewer(undefined)}>
            Keep editing
          </Button>
        </Group>
      </Stack>
    </Modal>
  );
  const save = () => {
    if (!saving.busy && editor.hasUnsavedWork())
      saving.run(desk.getState().base.version, { onError: () => revealFirstProblem(editor) });
  };
  return { save, busy: saving.busy, conflict };
}

export function AskBeforeLeaving() {
  const editor = useEditor();
  const blocker = useBlocker(
    ({ currentLocation: here, nextLocation: there }) =>
      here.pathname !== there.pathname && !there.state?.discard && editor.hasUnsavedWork(),
  );
  useWindowEvent("beforeunload", (event) => editor.hasUnsavedWork() && event.preventDefault());
  return (
    <Modal
      opened={blocker.state === "blocked"}
      title="Leave without saving?"
      onClose={() => blocker.reset?.()}
    >
      <Text size="sm">This workflow has changes that are not saved.</Text>
      <Group justify="flex-end" gap="xs" mt="md">
        <Button variant="default" data-autofocus onClick={() => blocker.reset?.()}>
          Keep editing
        </Button>
        <Button color="red" onClick={() => blocker.proceed?.()}>
          Discard changes
        </Button>
      </Group>
    </Modal>
  );
}

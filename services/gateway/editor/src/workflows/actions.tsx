import { Switch, TextInput } from "@mantine/core";
import { useFileDialog } from "@mantine/hooks";
import { useState } from "react";
import { useNavigate } from "react-router";
import { useRole } from "../access/session";
import { api } from "../api/client";
import { useAction } from "../api/queries";
import type { Workflow } from "../gen/relay/api/v1/workflows_pb";
import { confirmThen, FormDialog, tell } from "../ui/dialogs";

const FILE_LIMIT = 2 * 1024 * 1024;

export function download(id: string, source: string): void {
  const href = URL.createObjectURL(new Blob([source], { type: "application/yaml" }));
  Object.assign(document.createElement("a"), { href, download: `${id}.yaml` }).click();
  URL.revokeObjectURL(href);
}

async function readWorkflowFile(file: File): Promise<string> {
  if (file.size > FILE_LIMIT) throw new Error(`${file.name} is over 2 MiB, the limit for a workflow file.`);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error(`${file.name} is not UTF-8 text. Save it as UTF-8 and import it again.`);
  }
}

/** What can be done to whole workflows, from the list and from the editor's header alike. */
export function useWorkflowActions() {
  const navigate = useNavigate();
  const importing = useAction(async (file: File) => {
    const { workflow, repairDraft } = await api.workflows.importWorkflow({
      source: await readWorkflowFile(file),
    });
    tell(
      repairDraft
        ? `Imported as the draft ${workflow?.id}: the file has problems, or its id is taken.`
        : `Imported ${workflow?.id}.`,
    );
    await navigate(`/workflows/${workflow?.id}`);
  });
  const picker = useFileDialog({
    accept: ".yaml,.yml,.json",
    multiple: false,
    resetOnOpen: true,
    onChange: (files) => files?.[0] && importing.run(files[0]),
  });
  const duplicating = useAction(async (id: string) => {
    const { workflow } = await api.workflows.duplicateWorkflow({ id });
    await navigate(`/workflows/${workflow?.id}`);
  });
  const removing = useAction(async (id: string) => {
    await api.workflows.deleteWorkflow({ id });
    await navigate("/workflows", { state: { discard: true } });
  });
  return {
    importFile: picker.open,
    duplicate: duplicating.run,
    remove: (id: string) =>
      confirmThen("Delete workflow", `Delete ${id} and all its versions? Its jobs stay in the history.`, () =>
        removing.run(id),
      ),
  };
}

interface SwitchProps {
  workflow: Workflow | undefined;
  labelled?: boolean;
  onRefused?(): void;
}

export function EnabledSwitch({ workflow, labelled, onRefused }: SwitchProps) {
  const { isAdmin } = useRole();
  const id = workflow?.id;
  const setting = useAction(async (enabled: boolean) => {
    await api.workflows.setEnabled({ id, enabled });
    if (!enabled || !workflow?.triggerTypes.includes("trigger.watch_folder")) return;
    for (const sentence of (await api.sources.countExisting({ workflow: id })).sentences) tell(sentence);
  });
  return (
    <Switch
      color="teal.8"
      withThumbIndicator={false}
      label={labelled ? "Enabled" : undefined}
      aria-label={labelled ? undefined : `Enable ${id}`}
      checked={setting.busy ? setting.input : Boolean(workflow?.enabled)}
      disabled={!isAdmin || !workflow}
      onChange={(event) => setting.run(event.currentTarget.checked, { onError: onRefused })}
    />
  );
}

export function idFrom(name: string): string {
  return name
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\p{M}/gu, "")
    .replace(/[^a-z0-9_]+/g, "-")
    .replace(/^-|-$/g, "");
}

/** Opens the editor on a file that is not saved yet. */
export function useOpenDraft() {
  const navigate = useNavigate();
  return (id: string, source: string) => navigate(`/workflows/${id}`, { state: { source } });
}

export function NewWorkflowDialog({ taken, onClose }: { taken: string[]; onClose(): void }) {
  const openDraft = useOpenDraft();
  const [name, setName] = useState("");
  const [typedId, setId] = useState<string>();
  const id = typedId ?? idFrom(name);
  const create = async () => {
    if (taken.includes(id)) throw new Error(`There is a workflow with the id ${id} already.`);
    const { stringify } = await import("yaml");
    await openDraft(id, stringify({ format: 1, id, name, steps: {} }));
  };
  return (
    <FormDialog title="New workflow" submit="Create" onSubmit={create} onClose={onClose}>
      <TextInput
        label="Name"
        placeholder="Ingest camera files"
        required
        data-autofocus
        value={name}
        onChange={(event) => setName(event.target.value)}
      />
      <TextInput
        label="Id"
        description="Letters, digits, - and _. Addresses and commands use it, so it cannot change later."
        required
        pattern="[A-Za-z0-9_\-]+"
        value={id}
        onChange={(event) => setId(event.target.value)}
      />
    </FormDialog>
  );
}

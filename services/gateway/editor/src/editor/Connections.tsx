import { useQuery } from "@connectrpc/connect-query";
import { Button } from "@mantine/core";
import { IconAlertTriangle, IconPlugConnected } from "@tabler/icons-react";
import { useShallow } from "zustand/react/shallow";
import { rpc } from "../api/client";
import { asObject, toText } from "../api/json";
import { setWorkflowKey } from "../draft/edits";
import { Labelled } from "../forms/Labelled";
import { CredentialSelect } from "../settings/CredentialSelect";
import { useDraft, useEditor, useWorkflow } from "./state";

const SYSTEM_NAMES: Record<string, string> = { catdv: "CatDV", iconik: "Iconik" };

export function useConnection(system: string): string {
  return useDraft((draft) => toText(asObject(draft.workflow.raw.connections)[system] ?? ""));
}

/** The systems that the workflow's steps need, or that it still names. */
export function useSystems(): string[] {
  const { catalog } = useEditor();
  return useDraft(
    useShallow(({ workflow: { steps, raw } }) => {
      const needed = [...steps.values()].map(({ type }) => catalog.types.get(type)?.system ?? "");
      return [...new Set([...needed, ...Object.keys(asObject(raw.connections))])].filter(Boolean).sort();
    }),
  );
}

export function ConnectionButton({ system }: { system: string }) {
  const editor = useEditor();
  const chosen = useConnection(system);
  const credentials = useQuery(rpc.listCredentials, {}, { refetchInterval: 10_000 }).data?.credentials;
  const isGone = credentials && !credentials.some(({ id, kind }) => id === chosen && kind === system);
  const trouble = !chosen ? "none chosen" : isGone ? `${chosen} is missing, needs attention` : "";
  return (
    <Button
      variant="default"
      size="compact-sm"
      radius="xl"
      fw={500}
      fz="xs"
      c={trouble ? (chosen ? "var(--red)" : "var(--amber)") : undefined}
      leftSection={trouble ? <IconAlertTriangle size={14} /> : <IconPlugConnected size={14} />}
      onClick={() => editor.reveal({ setting: `connections.${system}` })}
    >
      {SYSTEM_NAMES[system] ?? system}: {trouble || chosen}
    </Button>
  );
}

export function ConnectionField({ system }: { system: string }) {
  const editor = useEditor();
  const { raw } = useWorkflow();
  const name = SYSTEM_NAMES[system] ?? system;
  const chosen = useConnection(system);
  const choose = (id: string) => {
    const connections = { ...asObject(raw.connections), [system]: id || undefined };
    editor.edit(
      setWorkflowKey("connections", Object.values(connections).some(Boolean) ? connections : undefined),
    );
  };
  return (
    <Labelled
      name={`connections.${system}`}
      label={`${name} connection`}
      description={`Every ${name} step of this workflow uses it.`}
      required
      quiet={!chosen}
    >
      <CredentialSelect
        aria-label={`${name} connection`}
        kinds={[system]}
        error={!chosen}
        value={chosen}
        onChange={choose}
      />
    </Labelled>
  );
}

import { useQuery } from "@connectrpc/connect-query";
import { Button, Progress, Stack, Text } from "@mantine/core";
import type { RJSFSchema } from "@rjsf/utils";
import { IconDatabase } from "@tabler/icons-react";
import { useState } from "react";
import { api, rpc } from "../api/client";
import type { JsonObject } from "../api/json";
import { useAction } from "../api/queries";
import { SchemaForm } from "../forms/SchemaForm";
import type { StorageState } from "../gen/relay/api/v1/files_pb";
import type { Storage } from "../gen/relay/api/v1/node_pb";
import { confirmThen, FormDialog } from "../ui/dialogs";
import { formatBytes, words } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Pill } from "../ui/marks";
import { Section } from "../ui/Page";
import { Rows } from "../ui/Rows";
import { NodeForm, requireNumbers } from "./NodeSettings";
import { NewButton, useChangeColumn } from "./parts";

const STORAGE: Record<string, RJSFSchema> = {
  name: { type: "string", title: "Name" },
  path: { type: "string", title: "Path", "x-widget": "folder" },
  marker: {
    type: "string",
    title: "Marker file",
    description: "A file inside the path. While it is missing, the storage counts as away.",
  },
  mountPoint: {
    type: "string",
    title: "Mount point",
    description:
      "Or a folder that must be a mount point. With neither, Relay remembers the mount that it sees.",
    "x-widget": "folder",
  },
  minFreeGb: { type: "number", title: "Free space to keep, in GB" },
  fileMode: {
    type: "string",
    title: "Permissions of new files",
    description: "Such as 0664. Empty follows the umask.",
  },
  aliases: {
    type: "object",
    additionalProperties: { type: "string" },
    title: "What other machines call it",
    description: "A label such as `mac`, and the path there, such as `/Volumes/Media`.",
  },
};

const CONFINE: Record<string, RJSFSchema> = {
  confineToStorages: {
    type: "boolean",
    title: "Confine file actions to these storages",
    description: "A step that reads or writes anywhere else fails.",
  },
};

/** Replaces or removes one storage in the list as the node has it now. */
async function replaceStorage(name: string | undefined, values?: JsonObject): Promise<void> {
  const storages: object[] = (await api.node.getSettings({})).settings?.storages ?? [];
  const index = storages.findIndex((storage) => (storage as Storage).name === name);
  storages.splice(index < 0 ? storages.length : index, 1, ...(values ? [values] : []));
  await api.node.updateSettings({ settings: { storages }, fields: ["storages"] });
}

function StorageDialog({ original, onClose }: { original?: Storage; onClose(): void }) {
  const [values, setValues] = useState(
    Object.fromEntries(Object.entries(original ?? {}).filter(([name]) => name in STORAGE)) as JsonObject,
  );
  const save = async () => {
    requireNumbers(STORAGE, values);
    await replaceStorage(original?.name, values);
  };
  return (
    <FormDialog
      title={original ? `Edit ${original.name}` : "New storage"}
      size="520px"
      onSubmit={save}
      onClose={onClose}
    >
      <SchemaForm
        schema={{ properties: STORAGE, required: ["name", "path"] }}
        values={values}
        onChange={setValues}
      />
    </FormDialog>
  );
}

function Space({ state }: { state: StorageState | undefined }) {
  if (!state?.totalGb) return "–";
  return (
    <Stack gap={4} miw={150}>
      {formatBytes(state.freeGb * 1e9)} free of {formatBytes(state.totalGb * 1e9)}
      <Progress aria-label="Space in use" size="sm" value={100 - (100 * state.freeGb) / state.totalGb} />
    </Stack>
  );
}

/** Offered while a storage is away for want of its mount. */
function ForgetMount({ state }: { state: StorageState | undefined }) {
  const forgetting = useAction((storage: string) => api.node.forgetMount({ storage }));
  if (!state?.mountPoint || state.present) return null;
  const question = `Is ${state.name} now meant to be a local folder? Steps will stop waiting for ${state.mountPoint}, and write to the disk beneath it.`;
  return (
    <Button
      variant="default"
      size="xs"
      onClick={() => confirmThen("Forget mount", question, () => forgetting.run(state.name))}
    >
      Forget mount
    </Button>
  );
}

export function Storages() {
  const settings = useQuery(rpc.getSettings, {});
  const states = useQuery(rpc.listStorageStates, {}, { refetchInterval: 3000 }).data?.storages;
  const stateOf = ({ name }: Storage) => states?.find((state) => state.name === name);
  const [editing, setEditing] = useState<Storage | "new">();
  const changes = useChangeColumn<Storage>({
    noun: "storage",
    verb: "Remove",
    name: ({ name }) => name,
    edit: setEditing,
    remove: ({ name }) => replaceStorage(name),
    warning: "No file is touched, but steps no longer wait for it when it is away.",
    more: (storage) => <ForgetMount state={stateOf(storage)} />,
  });
  const health = (storage: Storage) => {
    const state = stateOf(storage);
    if (!state) return <Pill>Not known</Pill>;
    return (
      <>
        <Pill tone={!state.present ? "red" : state.problem ? "amber" : "green"}>
          {state.present ? "Mounted" : "Away"}
        </Pill>
        <Text size="xs" c="dimmed" maw={340}>
          {words(state.problem) || (state.mountPoint && `On the mount ${state.mountPoint}`)}
        </Text>
      </>
    );
  };
  return (
    <Section
      title="Storages"
      hint="Steps wait for a storage that is not mounted, instead of writing to the disk beneath it."
      actions={<NewButton onClick={() => setEditing("new")}>New storage</NewButton>}
    >
      <Loaded query={settings} what="storages">
        {({ settings }) => (
          <>
            <Rows
              rows={settings?.storages ?? []}
              rowKey={({ name }) => name}
              empty={{
                icon: IconDatabase,
                title: "No storages yet",
                hint: "Name each share or drive that workflows write to, while it is mounted.",
              }}
              columns={[
                {
                  title: "Storage",
                  cell: ({ name }) => (
                    <Text size="sm" fw={560}>
                      {name}
                    </Text>
                  ),
                },
                { title: "Path", cell: ({ path }) => <span className="mono">{path}</span> },
                { title: "State", cell: health },
                { title: "Space", wide: true, cell: (storage) => <Space state={stateOf(storage)} /> },
                changes,
              ]}
            />
            <NodeForm properties={CONFINE} />
          </>
        )}
      </Loaded>
      {editing && (
        <StorageDialog
          original={editing === "new" ? undefined : editing}
          onClose={() => setEditing(undefined)}
        />
      )}
    </Section>
  );
}

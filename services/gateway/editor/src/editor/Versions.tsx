import { useQuery } from "@connectrpc/connect-query";
import { Button, Group, Modal, NavLink, ScrollArea, Select, Stack, Text } from "@mantine/core";
import { useState } from "react";
import { api, rpc } from "../api/client";
import { useAction } from "../api/queries";
import { Difference } from "../code/Difference";
import type { Version } from "../gen/relay/api/v1/workflows_pb";
import { tell } from "../ui/dialogs";
import { Loaded } from "../ui/Loaded";
import { Notice, Pill } from "../ui/marks";
import { When } from "../ui/When";
import { useDraft, useEditor } from "./state";

const DRAFT = 0;

function Comparison({ versions, onClose }: { versions: Version[]; onClose(): void }) {
  const editor = useEditor();
  const draft = useDraft(({ source }) => source);
  const newest = versions[0]?.version ?? 1;
  const [from, setFrom] = useState(editor.hasUnsavedWork() ? newest : (versions[1]?.version ?? newest));
  const [to, setTo] = useState(editor.hasUnsavedWork() ? DRAFT : newest);
  const before = useQuery(rpc.getWorkflow, { id: editor.id, version: from });
  const after = useQuery(rpc.getWorkflow, { id: editor.id, version: to || from });
  const restore = useAction(async () => {
    await api.workflows.restoreVersion({ id: editor.id, version: from });
    const { workflow, source } = await api.workflows.getWorkflow({ id: editor.id });
    editor.draft.getState().setSource(source);
    editor.desk.setState({ base: { version: workflow?.version ?? 0, source } });
    tell(`Version ${from} is restored as version ${workflow?.version}. Undo brings back what you had.`);
    onClose();
  });
  const choices = [
    { value: String(DRAFT), label: "the draft" },
    ...versions.map(({ version }) => ({ value: String(version), label: `version ${version}` })),
  ];
  return (
    <Group align="flex-start" wrap="nowrap">
      <ScrollArea h="62vh" w={230} type="auto" flex="none">
        {versions.map(({ version, author, savedAt, valid }) => (
          <NavLink
            key={version}
            component="button"
            active={version === from}
            style={{ borderRadius: 8 }}
            label={`Version ${version}`}
            description={
              <>
                {author}, <When at={savedAt} />
              </>
            }
            rightSection={!valid && <Pill tone="amber">Draft</Pill>}
            onClick={() => setFrom(version)}
          />
        ))}
      </ScrollArea>
      <Stack flex={1} miw={0} gap="sm">
        <Group gap="xs">
          <Text size="sm">What changed from version {from} to</Text>
          <Select
            w={130}
            size="xs"
            aria-label="Compare with"
            allowDeselect={false}
            data={choices}
            value={String(to)}
            onChange={(value) => setTo(Number(value))}
          />
          {!editor.readOnly && (
            <Button
              ml="auto"
              size="xs"
              variant="default"
              disabled={from === newest}
              loading={restore.busy}
              onClick={() => restore.run()}
            >
              Restore version {from}
            </Button>
          )}
        </Group>
        <Loaded query={before} what="version" compact>
          {(old) => (
            <Loaded query={after} what="version" compact>
              {({ source }) => {
                const text = to === DRAFT ? draft : source;
                return text === old.source ? (
                  <Notice tone="grey">They are the same.</Notice>
                ) : (
                  <Difference before={old.source} after={text} />
                );
              }}
            </Loaded>
          )}
        </Loaded>
      </Stack>
    </Group>
  );
}

export function Versions({ onClose }: { onClose(): void }) {
  const list = useQuery(rpc.listVersions, { id: useEditor().id }, { gcTime: 0 });
  return (
    <Modal opened title="Versions" size={1000} onClose={onClose}>
      <Loaded query={list} what="versions">
        {({ versions }) => <Comparison versions={versions} onClose={onClose} />}
      </Loaded>
    </Modal>
  );
}

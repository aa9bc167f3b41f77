import { useQuery } from "@connectrpc/connect-query";
import { Button, Select, TextInput } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { IconArrowLeft, IconTable } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "react-router";
import { api, LIVE, rpc } from "../api/client";
import { asObject, readJson, toText, writeJson } from "../api/json";
import type { Collection, Record as StoredRecord } from "../gen/relay/api/v1/collections_pb";
import { FormDialog } from "../ui/dialogs";
import { Loaded } from "../ui/Loaded";
import { Section } from "../ui/Page";
import { usePaging } from "../ui/paging";
import { Rows } from "../ui/Rows";
import { Search } from "../ui/Search";
import { NewButton, useChangeColumn } from "./parts";

const textOf = (record: StoredRecord | undefined, field: string) =>
  toText(asObject(readJson(record?.valuesJson))[field] ?? "");

function RecordDialog({
  collection,
  record,
  onClose,
}: {
  collection: Collection;
  record?: StoredRecord;
  onClose(): void;
}) {
  // Only what was changed is sent, so a job's change to another field meanwhile is kept.
  const [changed, setChanged] = useState<Record<string, string | null>>({});
  const save = () =>
    api.collections.saveRecord({
      collection: collection.name,
      record: { id: record?.id, valuesJson: writeJson(changed) },
    });
  return (
    <FormDialog title={record ? `Edit record ${record.id}` : "New record"} onSubmit={save} onClose={onClose}>
      {collection.fields.map(({ name, type }) => {
        const shared = { label: name, description: type, defaultValue: textOf(record, name) };
        const set = (text: string | null) => setChanged({ ...changed, [name]: text || null });
        return type === "boolean" ? (
          <Select key={name} {...shared} data={["true", "false"]} onChange={set} />
        ) : (
          <TextInput
            key={name}
            {...shared}
            placeholder={type === "datetime" ? "2027-03-01T06:00:00Z" : undefined}
            onChange={(event) => set(event.target.value)}
          />
        );
      })}
    </FormDialog>
  );
}

export function Records({ collection }: { collection: Collection }) {
  const [field, setField] = useState(collection.fields[0]?.name ?? "");
  const [wanted, setWanted] = useState("");
  const [whereJson] = useDebouncedValue(wanted ? writeJson({ [field]: wanted }) : "", 250);
  const { pageToken, pager } = usePaging(whereJson);
  const list = useQuery(rpc.listRecords, { collection: collection.name, whereJson, pageToken }, LIVE);
  const [editing, setEditing] = useState<StoredRecord | "new">();
  const changes = useChangeColumn<StoredRecord>({
    noun: "record",
    name: ({ id }) => `record ${id}`,
    edit: setEditing,
    remove: ({ id }) => api.collections.deleteRecord({ collection: collection.name, id }),
    warning: "This cannot be undone.",
  });
  const actions = (
    <>
      <Button
        component={Link}
        to="/settings/collections"
        variant="default"
        leftSection={<IconArrowLeft size={16} />}
      >
        Collections
      </Button>
      <Select
        w={140}
        aria-label="Field to search"
        allowDeselect={false}
        data={collection.fields.map(({ name }) => name)}
        value={field}
        onChange={(name) => setField(name ?? field)}
      />
      <Search label="Is exactly" value={wanted} onChange={setWanted} />
      <NewButton onClick={() => setEditing("new")}>New record</NewButton>
    </>
  );
  return (
    <Section title={`Records of ${collection.name}`} actions={actions}>
      <Loaded query={list} what="records">
        {({ records, nextPageToken }) => (
          <>
            <Rows
              rows={records}
              rowKey={({ id }) => id}
              empty={{ icon: IconTable, title: whereJson ? "No record matches" : "No records yet" }}
              columns={[
                { title: "Record id", cell: ({ id }) => <span className="mono">{id}</span> },
                ...collection.fields.map(({ name }) => ({
                  title: name,
                  cell: (record: StoredRecord) => textOf(record, name),
                })),
                changes,
              ]}
            />
            {pager(nextPageToken)}
          </>
        )}
      </Loaded>
      {editing && (
        <RecordDialog
          collection={collection}
          record={editing === "new" ? undefined : editing}
          onClose={() => setEditing(undefined)}
        />
      )}
    </Section>
  );
}

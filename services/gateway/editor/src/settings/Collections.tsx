import { useQuery } from "@connectrpc/connect-query";
import { Checkbox, Group, Select, Stack, TextInput } from "@mantine/core";
import { useListState } from "@mantine/hooks";
import { IconTable, IconX } from "@tabler/icons-react";
import { useState } from "react";
import { Link, useParams } from "react-router";
import { api, rpc } from "../api/client";
import { AddButton } from "../forms/rows";
import type { Collection } from "../gen/relay/api/v1/collections_pb";
import { FormDialog } from "../ui/dialogs";
import { Loaded } from "../ui/Loaded";
import { IconButton, Pill } from "../ui/marks";
import { Section } from "../ui/Page";
import { Rows } from "../ui/Rows";
import { NewButton, useChangeColumn } from "./parts";
import { Records } from "./Records";

const FIELD_TYPES = ["text", "integer", "decimal", "boolean", "datetime"];
const BLANK_FIELD = { name: "", type: "text", unique: false };

function CollectionDialog({
  original,
  taken,
  onClose,
}: {
  original?: Collection;
  taken: string[];
  onClose(): void;
}) {
  const [name, setName] = useState(original?.name ?? "");
  const [fields, list] = useListState(
    original?.fields.map(({ name, type, unique }) => ({ name, type, unique })) ?? [BLANK_FIELD],
  );
  const save = async () => {
    if (!original && taken.includes(name)) throw new Error(`There is a collection named ${name} already.`);
    await api.collections.saveCollection({ collection: { name, fields } });
  };
  return (
    <FormDialog
      title={original ? `Edit ${original.name}` : "New collection"}
      size="540px"
      onSubmit={save}
      onClose={onClose}
    >
      <TextInput
        label="Name"
        placeholder="deliveries"
        required
        data-autofocus
        disabled={Boolean(original)}
        value={name}
        onChange={(event) => setName(event.target.value)}
      />
      <Stack gap={6}>
        <div className="eyebrow">Fields</div>
        {fields.map((field, index) => (
          <Group key={index} gap="xs" wrap="nowrap">
            <TextInput
              flex={1}
              aria-label={`Name of field ${index + 1}`}
              placeholder="Name"
              required
              value={field.name}
              onChange={(event) => list.setItemProp(index, "name", event.target.value)}
            />
            <Select
              w={130}
              aria-label={`Type of field ${index + 1}`}
              allowDeselect={false}
              data={FIELD_TYPES}
              value={field.type}
              onChange={(type) => list.setItemProp(index, "type", type ?? "text")}
            />
            <Checkbox
              label="Unique"
              checked={field.unique}
              onChange={(event) => list.setItemProp(index, "unique", event.target.checked)}
            />
            <IconButton label={`Remove field ${index + 1}`} icon={IconX} onClick={() => list.remove(index)} />
          </Group>
        ))}
        <AddButton what="the fields" onClick={() => list.append(BLANK_FIELD)} />
      </Stack>
    </FormDialog>
  );
}

export function Collections() {
  const { item } = useParams();
  const list = useQuery(rpc.listCollections, {});
  const [editing, setEditing] = useState<Collection | "new">();
  const changes = useChangeColumn<Collection>({
    noun: "collection",
    name: ({ name }) => name,
    edit: setEditing,
    remove: ({ name }) => api.collections.deleteCollection({ name }),
    warning: "All its records go with it.",
  });
  const open = list.data?.collections.find(({ name }) => name === item);
  if (open) return <Records collection={open} />;
  return (
    <Section
      title="Collections"
      hint="Small typed tables that workflows share."
      actions={<NewButton onClick={() => setEditing("new")}>New collection</NewButton>}
    >
      <Loaded query={list} what="collections">
        {({ collections }) => (
          <Rows
            rows={collections}
            rowKey={({ name }) => name}
            empty={{
              icon: IconTable,
              title: "No collections yet",
              hint: "A collection lets one job leave a note for another, such as which deliveries have been handled.",
            }}
            columns={[
              {
                title: "Collection",
                cell: ({ name }) => (
                  <Link className="row-link" to={`/settings/collections/${name}`}>
                    {name}
                  </Link>
                ),
              },
              {
                title: "Fields",
                cell: ({ fields }) => (
                  <Group gap={4}>
                    {fields.map(({ name, type, unique }) => (
                      <Pill key={name} tone={unique ? "iris" : "grey"}>
                        {name}: {type}
                        {unique && ", unique"}
                      </Pill>
                    ))}
                  </Group>
                ),
              },
              { title: "Records", right: true, cell: ({ recordCount }) => recordCount.toLocaleString() },
              changes,
            ]}
          />
        )}
      </Loaded>
      {editing && (
        <CollectionDialog
          original={editing === "new" ? undefined : editing}
          taken={list.data?.collections.map(({ name }) => name) ?? []}
          onClose={() => setEditing(undefined)}
        />
      )}
    </Section>
  );
}

import { Button, Group, Stack, TextInput } from "@mantine/core";
import { IconPlus, IconX } from "@tabler/icons-react";
import { use } from "react";
import { asObject, isObject, type Json, toText } from "../api/json";
import { IconButton } from "../ui/marks";
import { FormSurroundings, useLocal, type WidgetProps } from "./context";
import { placeholderOf, READINGS, TextBox, TextField } from "./TextField";

interface Row {
  id: number;
  name: string;
  text: string;
}

let lastRowId = 0;
const newRow = (name = "", text = ""): Row => ({ id: ++lastRowId, name, text });

export function AddButton({ what, onClick }: { what: string; onClick(): void }) {
  return (
    <Button
      variant="subtle"
      size="compact-xs"
      c="var(--iris)"
      w="fit-content"
      leftSection={<IconPlus size={13} />}
      aria-label={`Add to ${what}`}
      onClick={onClick}
    >
      Add
    </Button>
  );
}

const changed = (rows: Row[], id: number, change: Partial<Row>) =>
  rows.map((row) => (row.id === id ? { ...row, ...change } : row));

/** One row for each item. A single row that is wholly a reference stays one value where the setting allows it. */
export function ListField(props: WidgetProps) {
  const { label, setting, invalid, value } = props;
  const { show, read } = READINGS[setting.inner];
  const [rows, setRows] = useLocal(
    props,
    (list) => (list === undefined ? [newRow()] : [list].flat().map((item) => newRow("", show(item as Json)))),
    (local) => {
      const items = local.filter(({ text }) => text !== "").map(({ text }) => read(text));
      const isSingle = items.length === 1 && (setting.oneOrMany || typeof value === "string");
      return items.length === 0 ? undefined : isSingle ? items[0] : items;
    },
  );
  return (
    <Stack gap={5} flex={1} miw={0}>
      {rows.map((row, index) => (
        <Group key={row.id} gap={4} wrap="nowrap">
          <TextBox
            label={index === 0 ? label : `${label} ${index + 1}`}
            invalid={invalid}
            placeholder={rows.length === 1 ? placeholderOf(setting)?.replace(/^(.{44}).+/, "$1…") : undefined}
            value={row.text}
            onChange={(text) => setRows(changed(rows, row.id, { text }))}
          />
          {rows.length > 1 && (
            <IconButton
              label={`Remove ${label} ${index + 1}`}
              icon={IconX}
              onClick={() => setRows(rows.filter(({ id }) => id !== row.id))}
            />
          )}
        </Group>
      ))}
      {rows.at(-1)?.text !== "" && <AddButton what={label} onClick={() => setRows([...rows, newRow()])} />}
    </Stack>
  );
}

function PairRows(props: WidgetProps) {
  const { label, setting } = props;
  const { show, read } = READINGS[setting.inner];
  const [rows, setRows] = useLocal(
    props,
    (pairs) => Object.entries(asObject(pairs)).map(([name, item]) => newRow(name, show(item))),
    (local) => {
      const named = local.filter(
        ({ name }, index) => name !== "" && local.findIndex((row) => row.name === name) === index,
      );
      return named.length === 0
        ? undefined
        : Object.fromEntries(named.map(({ name, text }) => [name, read(text)]));
    },
  );
  return (
    <Stack gap={5}>
      {rows.map((row, index) => (
        <Group key={row.id} gap={4} wrap="nowrap" align="flex-start">
          <TextInput
            w="36%"
            aria-label={`${label}: name ${index + 1}`}
            placeholder="Name"
            autoFocus={row.name === ""}
            error={
              row.name !== "" &&
              rows.findIndex(({ name }) => name === row.name) < index &&
              "Taken, so left out"
            }
            value={row.name}
            onChange={(event) => setRows(changed(rows, row.id, { name: event.target.value }))}
          />
          <TextBox
            label={`${label}: value ${index + 1}`}
            placeholder="Value"
            value={row.text}
            onChange={(text) => setRows(changed(rows, row.id, { text }))}
          />
          <IconButton
            mt={4}
            label={`Remove ${row.name || "this row"}`}
            icon={IconX}
            onClick={() => setRows(rows.filter(({ id }) => id !== row.id))}
          />
        </Group>
      ))}
      <AddButton what={label} onClick={() => setRows([...rows, newRow()])} />
    </Stack>
  );
}

/** Names with their values, or one reference that stands for the whole mapping. */
export function PairsField(props: WidgetProps) {
  const { references } = use(FormSurroundings);
  const isWhole = references && props.value != null && !isObject(props.value) && toText(props.value) !== "";
  return isWhole ? <TextField {...props} reading="any" /> : <PairRows {...props} />;
}

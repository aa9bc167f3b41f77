import { Button, Group, Menu, Select, Stack, Text } from "@mantine/core";
import { IconChevronDown, IconRefresh, IconX } from "@tabler/icons-react";
import { asObject, fromTyped, isObject, type Json, type JsonObject, toText } from "../api/json";
import { useBenchStep } from "../editor/state";
import { useLocal, type WidgetProps } from "../forms/context";
import { PairsField } from "../forms/rows";
import { TextBox, TextField } from "../forms/TextField";
import { Loaded, type Query } from "../ui/Loaded";
import { IconButton, Notice, Pill } from "../ui/marks";
import { type Field, useCatdvFields, useIconikViews } from "./fields";

interface ValueProps {
  id: string;
  field: Field | undefined;
  isGone: boolean;
  value: Json | undefined;
  onChange(value: Json | undefined): void;
}

function FieldValue({ id, field, isGone, value, onChange }: ValueProps) {
  // Typed text stays text, so 007 keeps its zeros; only a JSON list stands for several values.
  const read = (text: string) => (Array.isArray(fromTyped(text)) ? fromTyped(text) : text);
  const [text, setText] = useLocal({ value, onChange }, (given) => toText(given ?? ""), read);
  const label = field?.label || id;
  const choose = (choice: string) => {
    const chosen = [read(text)].flat().filter(Boolean);
    setText(field?.multiValue ? toText([...new Set([...chosen, choice])]) : choice);
  };
  return (
    <Stack gap={3}>
      <Group gap={6} wrap="nowrap">
        <Text size="xs" fw={560} truncate>
          {label}
        </Text>
        <Text size="xs" c="dimmed" truncate>
          {field && [label !== id && id, field.type].filter(Boolean).join(" · ")}
        </Text>
        {isGone && <Pill tone="red">Gone from the server</Pill>}
      </Group>
      <Group gap={4} wrap="nowrap">
        <TextBox label={label} placeholder="Empty clears it" value={text} onChange={setText} />
        {field && field.choices.length > 0 && (
          <Menu>
            <Menu.Target>
              <IconButton label={`Choices for ${label}`} icon={IconChevronDown} variant="default" size={36} />
            </Menu.Target>
            <Menu.Dropdown mah={300} style={{ overflowY: "auto" }}>
              {field.choices.map((choice) => (
                <Menu.Item key={choice} onClick={() => choose(choice)}>
                  {choice}
                </Menu.Item>
              ))}
            </Menu.Dropdown>
          </Menu>
        )}
        <IconButton label={`Remove ${label}`} icon={IconX} onClick={() => onChange(undefined)} />
      </Group>
    </Stack>
  );
}

type Source = Query<Field[]> & { busy: boolean };

function FieldPicker({
  source,
  missing,
  ...props
}: WidgetProps & { source: Source; missing: string | false }) {
  const values = asObject(props.value);
  if (props.value != null && !isObject(props.value)) return <TextField {...props} reading="any" />;
  if (missing) {
    return (
      <>
        <PairsField {...props} />
        <Notice tone="grey">{missing}</Notice>
      </>
    );
  }
  const set = (id: string, value: Json | undefined) => {
    const next: JsonObject = { ...values, [id]: value };
    if (value === undefined) delete next[id];
    props.onChange(Object.keys(next).length > 0 ? next : undefined);
  };
  return (
    <Stack gap="xs">
      {Object.entries(values).map(([id, value]) => {
        const field = source.data?.find((known) => known.id === id);
        return (
          <FieldValue
            key={id}
            {...{ id, field, value }}
            isGone={Boolean(source.data) && !field}
            onChange={(next) => set(id, next)}
          />
        );
      })}
      <Loaded query={source} what="fields" compact>
        {(fields) => (
          <Group gap={4} wrap="nowrap">
            <Select
              key={Object.keys(values).length}
              flex={1}
              searchable
              aria-label="Add a field"
              placeholder="Add a field"
              nothingFoundMessage="No such field"
              data={fields
                .filter(({ id }) => !(id in values))
                .map(({ id, label, editable }) => ({
                  value: id,
                  label: label && label !== id ? `${label} (${id})` : id,
                  disabled: !editable,
                }))}
              value={null}
              onChange={(id) => id && set(id, "")}
            />
            <Button
              variant="default"
              px="sm"
              fw={500}
              leftSection={<IconRefresh size={15} />}
              loading={source.busy}
              onClick={() => source.refetch()}
            >
              Refresh
            </Button>
          </Group>
        )}
      </Loaded>
    </Stack>
  );
}

export function CatdvFields(props: WidgetProps) {
  const source = useCatdvFields();
  return (
    <FieldPicker
      {...props}
      source={source}
      missing={
        !source.available &&
        "With a CatDV connection in the header, an administrator can pick from the server's fields."
      }
    />
  );
}

export function IconikFields(props: WidgetProps) {
  const views = useIconikViews();
  const viewId = useBenchStep()?.settings.view_id;
  const data = views.data?.find(({ id }) => id === viewId)?.fields;
  const missing = !views.available
    ? "With an Iconik connection in the header, an administrator can pick from a view's fields."
    : views.data !== undefined && !data && "Choose a view to pick from its fields.";
  return <FieldPicker {...props} source={{ ...views, data }} missing={missing} />;
}

export function IconikView(props: WidgetProps) {
  const views = useIconikViews();
  const chosen = toText(props.value ?? "");
  if (!views.data || chosen.includes("${")) return <TextField {...props} />;
  const data = views.data.map(({ id, name }) => ({ value: id, label: name }));
  const isGone = chosen !== "" && !data.some(({ value }) => value === chosen);
  return (
    <Group gap={4} wrap="nowrap">
      <Select
        flex={1}
        searchable
        clearable
        aria-label={props.label}
        placeholder="Choose a view"
        error={props.invalid || isGone}
        data={isGone ? [...data, { value: chosen, label: `${chosen} (gone)` }] : data}
        value={chosen || null}
        onChange={(id) => props.onChange(id ?? undefined)}
      />
      <IconButton
        label="Refresh the views"
        icon={IconRefresh}
        variant="default"
        size={36}
        loading={views.busy}
        onClick={() => views.refetch()}
      />
    </Group>
  );
}

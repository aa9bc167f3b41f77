import { Button, Fieldset, Group, SegmentedControl, Stack } from "@mantine/core";
// The package's index also loads a test helper, which needs the validator that this page cannot use.
import Form from "@rjsf/core/lib/components/Form.js";
import type {
  ArrayFieldItemTemplateProps,
  ArrayFieldTemplateProps,
  FieldProps,
  ObjectFieldTemplateProps,
  RJSFSchema,
  ValidatorType,
} from "@rjsf/utils";
import { IconArrowUp, IconChevronDown, IconX } from "@tabler/icons-react";
import { createContext, type ReactNode, use, useId, useState } from "react";
import { asObject, isObject, type Json, type JsonObject, writeJson } from "../api/json";
import { count } from "../ui/format";
import { IconButton } from "../ui/marks";
import { FormSurroundings } from "./context";
import { Description, Labelled, useProblems } from "./Labelled";
import { AddButton } from "./rows";
import { describe, type Setting, titleFor, toForm } from "./schema";
import { Widget } from "./widgets";

/** The server's check is the one judge of settings. A validator here would also need `eval`, which the page may not use. */
const SERVER_VALIDATES: ValidatorType = {
  validateFormData: () => ({ errors: [], errorSchema: {} }),
  isValid: () => true,
  rawValidation: () => ({}),
};

/** What to draw above a top-level setting: the chooser of the mode that it belongs to. */
const Choosers = createContext<Record<string, ReactNode>>({});

/** A mode with only one value that counts, such as `auth: none` or a switch, is set by choosing it. */
function soleValueOf({ shape, choices }: Setting): Json | undefined {
  return shape === "switch" || (choices.length === 1 ? choices[0] : undefined);
}

function Leaf({ schema, uiSchema, fieldPathId: { path }, formData, required, onChange }: FieldProps) {
  const setting = uiSchema?.["ui:options"]?.setting as Setting;
  const name = path.join(".");
  const label = schema.title ?? name;
  const invalid = useProblems(name).some(({ blocking }) => blocking);
  const hasChooser = name in use(Choosers);
  // The chooser above has set it, and nothing is left to choose.
  if (hasChooser && !invalid && formData !== undefined && formData === soleValueOf(setting))
    return <Description text={schema.description} />;
  const inline = setting.shape === "switch" && !setting.widget && typeof formData !== "string";
  return (
    <Labelled
      {...{ name, label, required, inline }}
      description={schema.description}
      quiet={required && formData === undefined}
    >
      <Widget {...{ label, setting, invalid }} value={formData} onChange={(value) => onChange(value, path)} />
    </Labelled>
  );
}

function Fields({ properties, schema, fieldPathId: { path } }: ObjectFieldTemplateProps) {
  const choosers = use(Choosers);
  const fields = (
    <Stack gap={14}>
      {properties.map(({ name, content }) => (
        <Stack key={name} gap={8}>
          {path.length === 0 && choosers[name]}
          {content}
        </Stack>
      ))}
    </Stack>
  );
  if (typeof path.at(-1) !== "string") return fields;
  return (
    <Labelled name={`${path.join(".")}:`} label={schema.title ?? ""} description={schema.description}>
      <Fieldset p="sm" aria-label={schema.title} data-setting={path.join(".")}>
        {fields}
      </Fieldset>
    </Labelled>
  );
}

function Items({ items, schema, required, fieldPathId: { path }, onAddClick }: ArrayFieldTemplateProps) {
  const name = path.join(".");
  const isAboutList = useProblems(name).some(({ setting }) => setting === name);
  return (
    <Labelled
      name={name}
      label={schema.title ?? ""}
      description={schema.description}
      required={required}
      quiet={!isAboutList}
    >
      {items}
      <AddButton what={schema.title ?? ""} onClick={onAddClick} />
    </Labelled>
  );
}

function Item({
  children,
  index,
  buttonsProps: { hasMoveUp, onMoveUpItem, onRemoveItem },
}: ArrayFieldItemTemplateProps) {
  return (
    <Fieldset p="sm" pt={4} aria-label={`Item ${index + 1}`}>
      <Group gap={0} justify="flex-end">
        {hasMoveUp && <IconButton label="Move up" icon={IconArrowUp} size="sm" onClick={onMoveUpItem} />}
        <IconButton label="Remove" icon={IconX} size="sm" onClick={onRemoveItem} />
      </Group>
      {children}
    </Fieldset>
  );
}

const FIELDS = { Leaf };
const TEMPLATES = {
  FieldTemplate: ({ children }: { children: ReactNode }) => children,
  ObjectFieldTemplate: Fields,
  ArrayFieldTemplate: Items,
  ArrayFieldItemTemplate: Item,
};
const NO_DEFAULTS = { emptyObjectFields: "skipDefaults", arrayMinItems: { populate: "never" } } as const;

/** Drops what the form has emptied, so that the file keeps only what was set. */
function withoutEmptied(values: JsonObject, before: JsonObject): JsonObject {
  const isEmptied = (name: string, value: Json | undefined) =>
    value === undefined || (isObject(value) && writeJson(value) === "{}" && writeJson(before[name]) !== "{}");
  return Object.fromEntries(Object.entries(values).filter(([name, value]) => !isEmptied(name, value)));
}

interface Props {
  schema: RJSFSchema;
  values: JsonObject;
  onChange(values: JsonObject): void;
}

/** A form made from a declaration's JSON Schema, with only the fields that the chosen modes use. */
export function SchemaForm({ schema, values, onChange }: Props) {
  const [picked, setPicked] = useState<string[]>([]);
  const [unfolded, setUnfolded] = useState(false);
  const [given] = useState(values);
  const { problems = [] } = use(FormSurroundings);
  const hidden: string[] = [];
  const choosers: Record<string, ReactNode> = {};
  for (const modes of (schema["x-one-of"] ?? []) as string[][]) {
    const inUse = (mode: string) => values[mode] !== undefined;
    const chosen =
      modes.find(inUse) ?? picked.findLast((mode) => modes.includes(mode)) ?? (modes[0] as string);
    hidden.push(...modes.filter((mode) => mode !== chosen && !inUse(mode)));
    const soleValue = (mode: string) =>
      soleValueOf(describe(schema.properties?.[mode] as RJSFSchema, schema));
    const data = modes.map((mode) => {
      const title = titleFor(mode, schema.properties?.[mode] as RJSFSchema);
      return { value: mode, label: soleValue(mode) === "none" ? `No ${title.toLowerCase()}` : title };
    });
    const choose = (mode: string) => {
      setPicked([...picked, mode]);
      const kept = Object.entries(values).filter(([name]) => name === mode || !modes.includes(name));
      const value = soleValue(mode);
      onChange({ ...Object.fromEntries(kept), ...(value !== undefined && { [mode]: value }) });
    };
    choosers[chosen] = (
      <SegmentedControl
        fullWidth
        size="xs"
        aria-label={data.map(({ label }) => label).join(" or ")}
        data={data}
        value={chosen}
        onChange={choose}
      />
    );
  }
  const isRare = ([name, setting]: [string, unknown]) =>
    (setting as RJSFSchema)["x-advanced"] &&
    !(name in given) &&
    !(name in values) &&
    !problems.some((problem) => problem.setting === name);
  const folded = unfolded ? [] : Object.entries(schema.properties ?? {}).filter(isRare);
  hidden.push(...folded.map(([name]) => name));
  const form = toForm(schema, schema, values, hidden);
  return (
    <Choosers value={choosers}>
      <Form
        tagName="div"
        idPrefix={useId()}
        schema={form.schema}
        uiSchema={{ ...form.ui, "ui:submitButtonOptions": { norender: true } }}
        formData={values}
        fields={FIELDS}
        templates={TEMPLATES}
        validator={SERVER_VALIDATES}
        experimental_defaultFormStateBehavior={NO_DEFAULTS}
        // The library also reports, with no field id, each time it has tidied the data that it was given.
        onChange={({ formData }, fieldId) => fieldId && onChange(withoutEmptied(asObject(formData), values))}
      />
      {folded.length > 0 && (
        <Button
          variant="subtle"
          size="compact-xs"
          c="var(--iris)"
          w="fit-content"
          leftSection={<IconChevronDown size={13} />}
          onClick={() => setUnfolded(true)}
        >
          {count(folded.length, "more setting")}
        </Button>
      )}
    </Choosers>
  );
}

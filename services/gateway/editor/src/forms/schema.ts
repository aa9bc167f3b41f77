import type { RJSFSchema, UiSchema } from "@rjsf/utils";
import { asObject, isObject, type Json, type JsonObject } from "../api/json";
import { words } from "../ui/format";

export type Shape = "text" | "number" | "switch" | "choice" | "choices" | "list" | "pairs" | "any";

/** One setting as its widget needs it, with references resolved and `null` taken out of unions. */
export interface Setting {
  schema: RJSFSchema;
  shape: Shape;
  /** The declaration's `x-widget`. */
  widget: string;
  choices: Json[];
  /** The shape of a list's items or a mapping's values. */
  inner: "text" | "number" | "any";
  /** A list that may also be written as one value. */
  oneOrMany: boolean;
}

function alternatives(schema: RJSFSchema, root: RJSFSchema): RJSFSchema[] {
  const { $ref, anyOf, oneOf, ...own } = schema;
  if ($ref)
    return alternatives(
      { ...(root.$defs?.[$ref.replace("#/$defs/", "")] as RJSFSchema), title: undefined, ...own },
      root,
    );
  const union = (anyOf ?? oneOf) as RJSFSchema[] | undefined;
  if (union)
    return union.flatMap((member) => alternatives(member, root)).map((member) => ({ ...member, ...own }));
  return [schema.type].flat().flatMap((type) => (type === "null" ? [] : { ...schema, type }));
}

function scalarShape(options: RJSFSchema[]): Setting["inner"] {
  const types = options.map(({ type }) => type);
  if (types.length > 0 && types.every((type) => type === "string")) return "text";
  return types.length > 0 && types.every((type) => type === "integer" || type === "number")
    ? "number"
    : "any";
}

function choicesOf(options: RJSFSchema[]): Json[] {
  const lists = options.map(
    (option) => option.enum ?? (option.const === undefined ? undefined : [option.const]),
  );
  return lists.every(Boolean) ? (lists.flat() as Json[]) : [];
}

export function describe(declared: RJSFSchema, root: RJSFSchema): Setting {
  const options = alternatives(declared, root);
  const schema: RJSFSchema = Object.assign({}, ...options.toReversed());
  const container = options.find(({ type }) => type === "array" || type === "object");
  const held = container?.items ?? container?.additionalProperties;
  const inside = isObject(held) ? alternatives(held as RJSFSchema, root) : [];
  const choices = choicesOf(container ? inside : options);
  const oneOrMany = container?.type === "array" && options.length > 1;
  const shape = (): Shape => {
    if (container?.type === "array") return choices.length > 0 ? "choices" : "list";
    if (container) return options.length === 1 ? "pairs" : "any";
    if (choices.length > 0) return "choice";
    return options.length === 1 && schema.type === "boolean" ? "switch" : scalarShape(options);
  };
  return {
    schema,
    shape: shape(),
    widget: schema["x-widget"] ?? "",
    choices,
    inner: scalarShape(inside),
    oneOrMany,
  };
}

function isShown(schema: RJSFSchema, holder: RJSFSchema, values: JsonObject): boolean {
  return Object.entries((schema["x-shown-when"] ?? {}) as Record<string, Json[]>).every(([name, wanted]) =>
    wanted.includes(
      values[name] ?? ((holder.properties?.[name] as RJSFSchema | undefined)?.default as Json) ?? null,
    ),
  );
}

const ACRONYMS = /\b(id|url|json|mhl|csv|xml|tls|sqs|aws)\b/gi;

/** Pydantic makes a title by capitalising every word of the name; one that an author wrote is kept. */
export function titleFor(name: string, schema: RJSFSchema | undefined): string {
  const written =
    schema?.title &&
    schema.title !==
      name.replaceAll("_", " ").replace(/\b[a-z]|(?<=\d)[a-z]/g, (letter) => letter.toUpperCase());
  return written
    ? (schema.title as string)
    : words(name)
        .replace(ACRONYMS, (word) => word.toUpperCase())
        .replace(/\bids\b/, "IDs");
}

interface Form {
  schema: RJSFSchema;
  ui: UiSchema;
}

/**
 * Reduces a declaration to groups and lists of groups, which the form library walks, and leaves, which
 * Relay's widgets draw. Defaults are left out, or the library would write them into the file.
 */
export function toForm(
  holder: RJSFSchema,
  root: RJSFSchema,
  values: JsonObject,
  hidden: string[] = [],
): Form {
  const declared = (holder.properties ?? {}) as Record<string, RJSFSchema>;
  const properties: Record<string, RJSFSchema> = {};
  const ui: UiSchema = {};
  // A setting that is not declared is shown too, so that it can be seen and cleared.
  for (const name of new Set([...Object.keys(declared), ...Object.keys(values)])) {
    const setting = describe(declared[name] ?? {}, root);
    const value = values[name];
    if (
      hidden.includes(name) ||
      (value === undefined && !(name in declared && isShown(setting.schema, holder, values)))
    )
      continue;
    const form = groupForm(setting, declared[name] ?? {}, root, value) ?? {
      schema: {},
      ui: { "ui:field": "Leaf", "ui:options": { setting } },
    };
    properties[name] = {
      ...form.schema,
      title: titleFor(name, setting.schema),
      description: setting.schema.description,
    };
    ui[name] = form.ui;
  }
  return { schema: { type: "object", properties, required: holder.required }, ui };
}

function groupForm(
  setting: Setting,
  declared: RJSFSchema,
  root: RJSFSchema,
  value: Json | undefined,
): Form | undefined {
  const [only, ...others] = alternatives(declared, root);
  if (!only || others.length > 0 || setting.widget) return undefined;
  if (only.properties && (value === undefined || isObject(value))) return toForm(only, root, asObject(value));
  const [item, ...otherItems] = isObject(only.items) ? alternatives(only.items as RJSFSchema, root) : [];
  const items = value ?? [];
  if (!item?.properties || otherItems.length > 0 || !Array.isArray(items) || !items.every(isObject))
    return undefined;
  const form = toForm(item, root, Object.assign({}, ...items));
  return { schema: { type: "array", items: form.schema }, ui: { items: form.ui } };
}

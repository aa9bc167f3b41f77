import { type Document, parseDocument } from "yaml";
import { asObject, isObject, type JsonObject, toText } from "../api/json";

export interface Point {
  x: number;
  y: number;
}

export interface Step {
  slug: string;
  type: string;
  /** The loop or parallel control that holds this step. */
  parent: string | undefined;
  /** Where the step is in the file, such as `["steps", "each", "steps", "copy"]`. */
  path: string[];
  label: string;
  note: string;
  disabled: boolean;
  disabledReason: string;
  position: Point | undefined;
  settings: JsonObject;
  routes: Record<string, string>;
  first: string[];
  /** Every key of the step as the file has it. */
  raw: JsonObject;
}

/** A forgiving reading of a workflow file. Judging it is the server's work. */
export interface Workflow {
  id: string;
  name: string;
  /** All steps, nested ones included, each after the control that holds it. */
  steps: Map<string, Step>;
  raw: JsonObject;
}

export function parseSource(source: string): Document {
  return parseDocument(source, { intAsBigInt: true, merge: true });
}

function shortenNumber(_key: unknown, value: unknown): unknown {
  return typeof value === "bigint" && Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

export function readWorkflow(document: Document): Workflow {
  const raw = asObject(document.toJS({ reviver: shortenNumber, maxAliasCount: 10_000 }));
  const steps = new Map<string, Step>();
  const collect = (holder: JsonObject, holderPath: string[], parent?: string) => {
    for (const [slug, value] of Object.entries(asObject(holder.steps))) {
      if (steps.has(slug)) continue;
      const step = readStep(slug, asObject(value), [...holderPath, "steps", slug], parent);
      steps.set(slug, step);
      collect(step.raw, step.path, slug);
    }
  };
  collect(raw, []);
  return { id: toText(raw.id ?? ""), name: toText(raw.name ?? ""), steps, raw };
}

function readStep(slug: string, raw: JsonObject, path: string[], parent: string | undefined): Step {
  const next = typeof raw.next === "string" ? { success: raw.next } : asObject(raw.next);
  const routes = Object.entries(next).filter(
    (route): route is [string, string] => typeof route[1] === "string",
  );
  const [x, y] = Array.isArray(raw.position)
    ? raw.position
    : isObject(raw.position)
      ? [raw.position.x, raw.position.y]
      : [];
  return {
    slug,
    type: toText(raw.type ?? ""),
    parent,
    path,
    label: toText(raw.label ?? ""),
    note: toText(raw.note ?? ""),
    disabled: Boolean(raw.disabled),
    disabledReason: typeof raw.disabled === "string" ? raw.disabled : "",
    position: typeof x === "number" && typeof y === "number" ? { x, y } : undefined,
    settings: asObject(raw.with),
    routes: Object.fromEntries(routes),
    first: [raw.first].flat().filter((entry) => typeof entry === "string"),
    raw,
  };
}

export function holdsSteps(type: string): boolean {
  return type === "flow.for_each" || type === "flow.parallel";
}

export function childrenOf(workflow: Workflow, parent: string | undefined): Step[] {
  return [...workflow.steps.values()].filter((step) => step.parent === parent);
}

/** The controls around a step, innermost first. */
export function ancestorsOf(workflow: Workflow, step: Step): Step[] {
  const parent = step.parent === undefined ? undefined : workflow.steps.get(step.parent);
  return parent ? [parent, ...ancestorsOf(workflow, parent)] : [];
}

export function isWithin(workflow: Workflow, step: Step, slugs: readonly string[]): boolean {
  return [step, ...ancestorsOf(workflow, step)].some(({ slug }) => slugs.includes(slug));
}

export const SLUG = /^[a-z][a-z0-9_]*$/;

export function freeSlug(wanted: string, taken: { has(slug: string): boolean }): string {
  const stem = wanted.replace(/_\d+$/, "");
  let slug = wanted;
  for (let count = 2; taken.has(slug); count++) slug = `${stem}_${count}`;
  return slug;
}

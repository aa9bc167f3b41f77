import { asObject, isObject, type Json, type JsonObject, readJson, toText } from "../api/json";
import { childReference } from "../draft/references";
import type { Workflow } from "../draft/workflow";
import type { JobRecord } from "../jobs/job";

/** Something that a setting can refer to. */
export interface Value {
  reference: string;
  name: string;
  type: string;
  description: string;
  conditional: boolean;
  sample: Json | undefined;
  children: Value[];
}

export type Declared = Pick<Value, "reference"> &
  Partial<Pick<Value, "name" | "type" | "description" | "conditional">>;

const KEY = /\w+|\[\s*(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")\s*\]/g;
const SAMPLED = { keys: 200, items: 5, depth: 8 };

function keysOf(reference: string): (string | number)[] {
  return [...reference.matchAll(KEY)].map(
    ([word, single, double]) =>
      (single ?? double)?.replace(/\\(.)/g, "$1") ?? (/^\d+$/.test(word) ? Number(word) : word),
  );
}

/** What the references held in a job, as far as its history tells. */
export function samplesOf(
  { job, steps: runs, itemJson }: JobRecord,
  workflow: Workflow,
  loop?: string,
): JsonObject {
  const steps: JsonObject = {};
  const vars: JsonObject = {};
  for (const run of runs) {
    const outputs = readJson(run.outputsJson);
    const savedAs = workflow.steps.get(run.slug)?.raw.save_as;
    steps[run.slug] = outputs;
    if (run.type === "vars.set") Object.assign(vars, outputs);
    if (typeof savedAs === "string") vars[savedAs] = outputs;
  }
  const failed = runs.findLast(({ error }) => error);
  const items = asObject(readJson(runs.findLast(({ slug }) => slug === loop)?.settingsJson)).items;
  return {
    steps,
    vars,
    trigger: readJson(job.triggerJson),
    item: readJson(itemJson),
    job: { id: job.id, workflow: job.workflow },
    loop: Array.isArray(items) ? { value: items[0], index: 0 } : undefined,
    error: failed?.error && {
      ...asObject(readJson(failed.error.detailsJson)),
      message: failed.error.message,
      kind: failed.error.kind,
      action_id: failed.slug,
    },
  };
}

/** Arranges declared references as a tree, and grows it with whatever more the samples hold beneath them. */
export function buildTree(declared: Declared[], samples: JsonObject): Value[] {
  const blank = { type: "", description: "", conditional: false };
  const root: Value = { ...blank, reference: "", name: "", sample: samples, children: [] };
  const known = new Map<string, Value>();
  const childOf = (parent: Value, key: string | number): Value => {
    const reference = parent === root ? String(key) : childReference(parent.reference, key);
    let child = known.get(reference);
    if (!child) {
      const holder = parent.sample;
      const sample =
        typeof holder === "object" && holder !== null && Object.hasOwn(holder, key)
          ? (holder as JsonObject)[key]
          : undefined;
      child = { ...blank, reference, name: String(key), sample, children: [] };
      known.set(reference, child);
      parent.children.push(child);
    }
    return child;
  };
  for (const { reference, name, type = "", description = "", conditional = false } of declared) {
    const value = keysOf(reference).reduce(childOf, root);
    Object.assign(value, { type, description, conditional }, name && { name });
  }
  const grow = (value: Value, depth: number) => {
    // The samples hold every step and variable of the job, also those that come after this step.
    const isOpen = depth < SAMPLED.depth && !["", "steps", "vars"].includes(value.reference);
    if (isOpen && isObject(value.sample))
      for (const key of Object.keys(value.sample).slice(0, SAMPLED.keys)) childOf(value, key);
    if (isOpen && Array.isArray(value.sample))
      for (const index of value.sample.slice(0, SAMPLED.items).keys()) childOf(value, index);
    for (const child of value.children) grow(child, depth + 1);
  };
  grow(root, 0);
  return root.children.flatMap((value) => (value.reference === "steps" ? value.children : value));
}

export function sampleText({ sample, children }: Value): string | undefined {
  return sample === undefined || children.length > 0 ? undefined : toText(sample).slice(0, 80);
}

import { Document, isMap, isScalar, type Pair, type Scalar, visit, YAMLMap } from "yaml";
import { asObject, type Json } from "../api/json";
import { mapAt, openForEdit, patch, writeSource } from "./document";
import { redirectReferences } from "./references";
import {
  freeSlug,
  isWithin,
  type Point,
  parseSource,
  readWorkflow,
  type Step,
  type Workflow,
} from "./workflow";

/** A change to the file. `workflow` is its reading from before the change. */
export type Edit = (document: Document, workflow: Workflow) => void;

/** The port of a loop or parallel control that leads to its own steps. No outcome can have this name. */
export const INSIDE = "(inside)";

const KEY_ORDER = [
  "format",
  "id",
  "name",
  "description",
  "enabled",
  "type",
  "label",
  "note",
  "disabled",
  "with",
];
const LAST_KEYS = ["first", "steps", "next", "position"];

/** Moves a key that was just added to where a person would have written it. */
function placeKey(map: YAMLMap, key: string): void {
  const rank = (name: string) =>
    KEY_ORDER.includes(name) ? KEY_ORDER.indexOf(name) : KEY_ORDER.length + 1 + LAST_KEYS.indexOf(name);
  const index = map.items.findIndex((pair) => rank(String(pair.key)) > rank(key));
  if (index >= 0) map.items.splice(index, 0, ...map.items.splice(-1));
}

function setKey(
  document: Document,
  path: string[],
  key: string,
  before: Json | undefined,
  after: Json | undefined,
) {
  const map = mapAt(document, path);
  const isNew = !map.has(key);
  patch(document, [...path, key], before, after);
  if (isNew && map.has(key)) placeKey(map, key);
}

export function inTurn(...edits: Edit[]): Edit {
  return (document, workflow) => {
    for (const [index, edit] of edits.entries())
      edit(document, index === 0 ? workflow : readWorkflow(document));
  };
}

export function setWorkflowKey(key: string, value: Json | undefined): Edit {
  return (document, workflow) => setKey(document, [], key, workflow.raw[key], value);
}

export function setStepKey(slug: string, key: string, value: Json | undefined): Edit {
  return (document, workflow) => {
    const step = workflow.steps.get(slug);
    if (step) setKey(document, step.path, key, step.raw[key], value);
  };
}

function writeRoutes(document: Document, step: Step, routes: Record<string, string>): void {
  const outcomes = Object.keys(routes);
  const next = outcomes.length === 0 ? undefined : outcomes.join() === "success" ? routes.success : routes;
  setKey(document, step.path, "next", step.raw.next, next);
}

function writeFirst(document: Document, step: Step, first: string[]): void {
  const value = step.type === "flow.parallel" && first.length > 0 ? first : first.at(-1);
  setKey(document, step.path, "first", step.raw.first, value);
}

export function connect(slug: string, outcome: string, target: string): Edit {
  return (document, workflow) => {
    const step = workflow.steps.get(slug);
    if (!step) return;
    if (outcome === INSIDE)
      writeFirst(document, step, [...step.first.filter((one) => one !== target), target]);
    else writeRoutes(document, step, { ...step.routes, [outcome]: target });
  };
}

export function disconnect(slug: string, outcome: string, target?: string): Edit {
  return (document, workflow) => {
    const step = workflow.steps.get(slug);
    if (!step) return;
    const { [outcome]: _removed, ...routes } = step.routes;
    if (outcome === INSIDE)
      writeFirst(
        document,
        step,
        step.first.filter((one) => one !== target),
      );
    else writeRoutes(document, step, routes);
  };
}

function stepsMap(document: Document, workflow: Workflow, parent: string | undefined): YAMLMap {
  const holder = workflow.steps.get(parent ?? "")?.path ?? [];
  const isNew = !mapAt(document, holder).has("steps");
  const steps = mapAt(document, [...holder, "steps"]);
  if (isNew) placeKey(mapAt(document, holder), "steps");
  return steps;
}

function pairOf(document: Document, step: Step): Pair {
  const pair = mapAt(document, step.path.slice(0, -1)).items.find(({ key }) => String(key) === step.slug);
  if (!pair) throw new Error(`The step ${step.slug} can only be changed in the YAML view.`);
  return pair;
}

export function addStep(slug: string, type: string, parent?: string): Edit {
  return (document, workflow) =>
    stepsMap(document, workflow, parent).add(document.createPair(slug, { type }));
}

/** Sends every route to a step in `targets` to its new target, or nowhere. */
function retarget(document: Document, workflow: Workflow, targets: Map<string, string | undefined>): void {
  const follow = (slug: string) => (targets.has(slug) ? (targets.get(slug) ?? []) : slug);
  for (const step of workflow.steps.values()) {
    if (step.first.some((slug) => targets.has(slug))) writeFirst(document, step, step.first.flatMap(follow));
    if (Object.values(step.routes).some((slug) => targets.has(slug))) {
      const routes = Object.entries(step.routes).flatMap(([outcome, slug]) =>
        [follow(slug)].flat().map((to) => [outcome, to]),
      );
      writeRoutes(document, step, Object.fromEntries(routes));
    }
  }
  const onError = workflow.raw.on_error;
  if (typeof onError === "string" && targets.has(onError))
    patch(document, ["on_error"], onError, targets.get(onError));
}

export function removeSteps(slugs: string[]): Edit {
  return (document, workflow) => {
    const gone = [...workflow.steps.values()].filter((step) => isWithin(workflow, step, slugs));
    retarget(document, workflow, new Map(gone.map(({ slug }) => [slug, undefined])));
    for (const step of gone.toReversed()) document.deleteIn(step.path);
  };
}

/** Puts a step into a loop or parallel control, or with no `parent`, at the top level. */
export function moveInto(slug: string, parent: string | undefined): Edit {
  return (document, workflow) => {
    const step = workflow.steps.get(slug);
    if (!step || step.parent === parent) return;
    const pair = pairOf(document, step);
    document.deleteIn(step.path);
    stepsMap(document, workflow, parent).add(pair);
    const former = workflow.steps.get(step.parent ?? "");
    if (former?.first.includes(slug)) disconnect(former.slug, INSIDE, slug)(document, workflow);
  };
}

export function setPositions(positions: ReadonlyMap<string, Point>): Edit {
  return (document, workflow) => {
    for (const [slug, { x, y }] of positions) {
      const step = workflow.steps.get(slug);
      const position = { x: Math.round(x), y: Math.round(y) };
      if (!step || (step.position?.x === position.x && step.position.y === position.y)) continue;
      mapAt(document, step.path).set("position", document.createNode(position, { flow: true }));
    }
  };
}

/** Without positions the canvas lays the steps out by itself. */
export const clearPositions: Edit = (document, workflow) => {
  for (const step of workflow.steps.values())
    patch(document, [...step.path, "position"], step.raw.position, undefined);
};

/** The chosen steps, with those inside them, as a small YAML file for the clipboard. */
export function copySteps(source: string, slugs: string[]): string {
  const document = openForEdit(source);
  const workflow = readWorkflow(document);
  const steps = new YAMLMap();
  for (const step of workflow.steps.values()) {
    const parent = workflow.steps.get(step.parent ?? "");
    if (slugs.includes(step.slug) && !(parent && isWithin(workflow, parent, slugs)))
      steps.add(pairOf(document, step));
  }
  return writeSource(new Document({ steps }));
}

/** Settings that are program text: a `${…}` in them is not Relay's. */
const NEVER_EXPANDED = ["script", "code"];

/** Prepares copied steps for `into`: new slugs where needed, with their routes and references to each other following. */
export function pasteSteps(
  text: string,
  into: Workflow,
  parent?: string,
): { edit: Edit; slugs: string[] } | undefined {
  if (parseSource(text).errors.length > 0) return undefined;
  const copied = openForEdit(text);
  const fragment = readWorkflow(copied);
  if (fragment.steps.size === 0) return undefined;

  const taken = new Set([...into.steps.keys(), ...fragment.steps.keys()]);
  const renamed = new Map<string, string>();
  for (const slug of fragment.steps.keys()) {
    const fresh = into.steps.has(slug) ? freeSlug(slug, taken) : slug;
    renamed.set(slug, fresh);
    taken.add(fresh);
  }
  const targets = new Map<string, string | undefined>(renamed);
  for (const step of fragment.steps.values()) {
    for (const target of Object.values(step.routes)) if (!taken.has(target)) targets.set(target, undefined);
  }
  retarget(copied, fragment, targets);

  const steps = [...fragment.steps.values()];
  for (const step of steps.toReversed()) {
    const programs = NEVER_EXPANDED.map((key) => copied.getIn([...step.path, "with", key], true));
    const condition = copied.getIn(
      [...step.path, ...(step.type === "flow.if" ? ["with", "condition"] : ["poll", "until"])],
      true,
    );
    const runsProgram = step.type === "shell.run" || step.type === "script.python";
    for (const key of ["with", "poll"]) {
      const settings = copied.getIn([...step.path, key], true);
      if (!isMap(settings)) continue;
      visit(settings, {
        Scalar(_at, node) {
          if (typeof node.value !== "string" || (runsProgram && programs.includes(node))) return;
          node.value = redirectReferences(node.value, renamed, node === condition);
        },
      });
    }
    if (step.parent === undefined && "position" in asObject(step.raw))
      copied.deleteIn([...step.path, "position"]);
    const key = pairOf(copied, step).key as Scalar;
    if (isScalar(key)) key.value = renamed.get(step.slug);
  }
  return {
    slugs: steps.filter((step) => step.parent === undefined).map(({ slug }) => renamed.get(slug) ?? slug),
    edit: (document, workflow) =>
      stepsMap(document, workflow, parent).items.push(...mapAt(copied, ["steps"]).items),
  };
}

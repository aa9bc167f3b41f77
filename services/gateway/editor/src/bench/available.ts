import { useQuery } from "@connectrpc/connect-query";
import { useMemo } from "react";
import { rpc } from "../api/client";
import type { Offer } from "../code/expressions";
import { childReference } from "../draft/references";
import { ancestorsOf, type Step } from "../draft/workflow";
import { useSettledSource } from "../editor/Problems";
import { useDesk, useEditor, useWorkflow } from "../editor/state";
import { useCatdvFields, useIconikViews } from "./fields";
import { buildTree, type Declared, samplesOf, sampleText, type Value } from "./valueTree";

/** In what CatDV and Iconik steps publish: the system's own fields, and those that the facility defined. */
const GROUP_NAMES: Record<string, string> = {
  clip: "Built-in fields",
  asset: "Built-in fields",
  fields: "User-defined fields",
};

/** What a step can refer to, with sample values from the last test. */
export function useAvailable(step: Step) {
  const { catalog } = useEditor();
  const workflow = useWorkflow();
  const lastTest = useDesk((desk) => desk.lastTest);
  const query = useQuery(
    rpc.listAvailableData,
    { source: useSettledSource(), step: step.slug },
    { placeholderData: (previous) => previous, gcTime: 5000 },
  );

  const trigger = [...workflow.steps.values()].find(
    ({ type }) => type.startsWith("trigger.") && catalog.types.get(type)?.system,
  );
  const groups = (query.data?.values ?? []).flatMap((value) => {
    const [, slug, key = ""] = /^(?:steps\.(\w+)|trigger)\.(clip|asset|fields)$/.exec(value.reference) ?? [];
    const owner = slug ? workflow.steps.get(slug) : trigger;
    const system = catalog.types.get(owner?.type ?? "")?.system;
    return key && owner && system ? [{ value, key, owner, system }] : [];
  });
  const reads = (system: string) => groups.some((group) => group.system === system && group.key === "fields");
  const catdvFields = useCatdvFields(reads("catdv")).data;
  const views = useIconikViews(reads("iconik")).data;

  const declared: Declared[] = [...(query.data?.values ?? [])];
  for (const { value, key, owner, system } of groups) {
    declared.push({ ...value, name: GROUP_NAMES[key] });
    const fields =
      system === "catdv" ? catdvFields : views?.find(({ id }) => id === owner.settings.view_id)?.fields;
    for (const { id, label, type } of key === "fields" ? (fields ?? []) : [])
      declared.push({ reference: childReference(value.reference, id), name: label, type });
  }
  const loop = ancestorsOf(workflow, step).find(({ type }) => type === "flow.for_each")?.slug;
  // biome-ignore lint/correctness/useExhaustiveDependencies: a job's outputs can be large, so typing does not parse them again
  const samples = useMemo(() => (lastTest ? samplesOf(lastTest, workflow, loop) : {}), [lastTest, loop]);
  return { query, values: buildTree(declared, samples) };
}

export function everyValue(values: Value[]): Value[] {
  return values.flatMap((value) => [value, ...everyValue(value.children)]);
}

export function flatten(values: Value[]): Offer[] {
  return everyValue(values).map((value) => ({ reference: value.reference, sample: sampleText(value) }));
}

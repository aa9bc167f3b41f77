import { useQuery } from "@connectrpc/connect-query";
import type { RJSFSchema } from "@rjsf/utils";
import { rpc } from "../api/client";
import { asObject } from "../api/json";
import type { Step } from "../draft/workflow";
import type { ListStepTypesResponse, StepType } from "../gen/relay/api/v1/workflows_pb";

export type Declaration = StepType & { settings: RJSFSchema };

/** The step declarations of the node, from which every form, port and palette entry is made. */
export interface Catalog {
  types: Map<string, Declaration>;
  errorKinds: string[];
}

function toCatalog({ stepTypes, errorKinds }: ListStepTypesResponse): Catalog {
  const declare = (type: StepType) => ({ ...type, settings: JSON.parse(type.settingsSchemaJson || "{}") });
  return { types: new Map(stepTypes.map((type) => [type.name, declare(type)])), errorKinds };
}

export function useCatalog() {
  return useQuery(rpc.listStepTypes, {}, { staleTime: "static", select: toCatalog });
}

export function titleOf(catalog: Catalog, step: Step): string {
  return step.label || catalog.types.get(step.type)?.title || step.type || "No type";
}

export function outcomesOf(catalog: Catalog, step: Step): string[] {
  const cases = step.type === "flow.switch" ? Object.keys(asObject(step.settings.cases)) : [];
  return [...new Set([...cases, ...(catalog.types.get(step.type)?.outcomes ?? [])])];
}

/** The routes that a failure of the step can take. */
export function failuresOf(catalog: Catalog, step: Step): string[] {
  if (catalog.types.get(step.type)?.role === "trigger") return [];
  return ["error", ...catalog.errorKinds].filter((kind) => !outcomesOf(catalog, step).includes(kind));
}

/** Routes that the step's type cannot take, as after a change of type. */
export function strayOutcomes(catalog: Catalog, step: Step): string[] {
  const known = [...outcomesOf(catalog, step), ...failuresOf(catalog, step)];
  return Object.keys(step.routes).filter((outcome) => !known.includes(outcome));
}

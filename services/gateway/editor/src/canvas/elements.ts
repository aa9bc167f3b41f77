import type { Edge, Node } from "@xyflow/react";
import { INSIDE } from "../draft/edits";
import { holdsSteps, type Step, type Workflow } from "../draft/workflow";
import { type Catalog, outcomesOf, strayOutcomes, titleOf } from "../steps/catalog";
import type { Box } from "./layout";

/** What a check or a job has to say about a step. */
export interface Mark {
  problems?: number;
  blocking?: boolean;
  status?: string;
  runs?: number;
  /** From 0 to 1. */
  progress?: number;
  /** The outcomes that the job took. */
  taken?: string[];
}

export type StepData = {
  type: string;
  title: string;
  note: string;
  /** Why it is disabled, if it is. */
  disabled: string | undefined;
  kind: string;
  ports: string[];
  stray: string[];
  hasErrorPort: boolean;
  isErrorHandler: boolean;
  isEmptyFrame: boolean;
  routed: string[];
  mark: Mark;
};

export type StepNode = Node<StepData, "step">;
export type RouteEdge = Edge<{ outcome: string }>;

export function bottomPorts(catalog: Catalog, step: Step): string[] {
  return [...new Set([...outcomesOf(catalog, step), ...Object.keys(step.routes)])].filter(
    (port) => port !== "error",
  );
}

export function toNodes(
  workflow: Workflow,
  catalog: Catalog,
  boxes: Map<string, Box>,
  marks: Map<string, Mark>,
): StepNode[] {
  return [...workflow.steps.values()].flatMap((step) => {
    const box = boxes.get(step.slug);
    if (!box) return [];
    const kind = catalog.types.get(step.type)?.role ?? "action";
    const title = titleOf(catalog, step);
    return {
      id: step.slug,
      type: "step",
      parentId: step.parent,
      position: { x: box.x, y: box.y },
      width: box.width,
      height: box.height,
      ariaLabel: `${title} (${step.slug})`,
      data: {
        type: step.type,
        title,
        note: step.note,
        disabled: step.disabled ? step.disabledReason : undefined,
        kind,
        ports: bottomPorts(catalog, step),
        stray: strayOutcomes(catalog, step),
        hasErrorPort:
          kind === "action" || holdsSteps(step.type) || step.type === "flow.block" || "error" in step.routes,
        isErrorHandler: workflow.raw.on_error === step.slug,
        isEmptyFrame: holdsSteps(step.type) && Object.keys(step.raw.steps ?? {}).length === 0,
        routed: Object.keys(step.routes),
        mark: marks.get(step.slug) ?? {},
      },
    };
  });
}

export function toEdges(workflow: Workflow, marks: Map<string, Mark>): RouteEdge[] {
  return [...workflow.steps.values()].flatMap((step) => {
    const first = holdsSteps(step.type) ? step.first.map((target) => [INSIDE, target] as const) : [];
    return [...Object.entries(step.routes), ...first].flatMap(([outcome, target]) => {
      if (!workflow.steps.has(target)) return [];
      const taken =
        outcome === INSIDE ? marks.get(target)?.status : marks.get(step.slug)?.taken?.includes(outcome);
      return {
        id: `${step.slug}:${outcome}:${target}`,
        source: step.slug,
        sourceHandle: outcome,
        target,
        type: "smoothstep",
        pathOptions: { borderRadius: 14, offset: 16 },
        className: `route${outcome === "error" ? " route-error" : ""}${taken ? " route-taken" : ""}`,
        ariaLabel: `${step.slug} goes to ${target} on ${outcome}`,
        data: { outcome },
      };
    });
  });
}

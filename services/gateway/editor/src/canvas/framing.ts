import { type FitViewOptions, useNodesStore, useReactFlow, useViewportStore } from "@xyflow/react";
import { useEffect, useEffectEvent } from "react";
import type { StepNode } from "./elements";

/** The padding leaves room for a step's buttons above, its error port beside and the zoom buttons below. */
export const FIT = {
  maxZoom: 1,
  padding: { top: 44, right: 36, bottom: 60, left: 24 },
} satisfies FitViewOptions;

/** A long graph would be illegible as a whole, so only steps this far above and below its start or the selected step are fitted. */
const REACH = 600;

/** Keeps the graph fitted while panels come and go around it, for as long as `active` holds. */
export function KeepFitted({ active, around }: { active: boolean; around: string | undefined }) {
  const flow = useReactFlow<StepNode>();
  const size = useViewportStore(({ width, height }) => `${width} ${height}`);
  const isDrawn = useNodesStore(({ nodes }) => nodes.length > 0);
  const refit = useEffectEvent(() => {
    const outer = flow.getNodes().filter(({ parentId }) => parentId === undefined);
    const top = Math.min(...outer.map(({ position }) => position.y));
    const middle = Math.max(
      top + REACH,
      flow.getInternalNode(around ?? "")?.internals.positionAbsolute.y ?? top,
    );
    const nodes = outer.filter(
      ({ position: { y }, height = 0 }) => y < middle + REACH && y + height > middle - REACH,
    );
    if (active) void flow.fitView({ ...FIT, nodes });
  });
  useEffect(() => {
    if (size && isDrawn) refit();
  }, [size, isDrawn]);
  return null;
}

import { useComputedColorScheme } from "@mantine/core";
import { Background, Controls, ReactFlow, type ReactFlowProps } from "@xyflow/react";
import { useEffect, useMemo, useState } from "react";
import { writeJson } from "../api/json";
import type { Point, Workflow } from "../draft/workflow";
import type { Catalog } from "../steps/catalog";
import { bottomPorts, type Mark, type RouteEdge, type StepNode, toEdges, toNodes } from "./elements";
import { FIT, KeepFitted } from "./framing";
import { layOut } from "./layout";
import { StepCard } from "./StepCard";
import "@xyflow/react/dist/style.css";
import "./canvas.css";

const NODE_TYPES = { step: StepCard };
/** Beyond this, steps out of view are not drawn. That keeps dragging smooth, but Tab no longer reaches them. */
const MANY_STEPS = 60;

interface Props extends ReactFlowProps<StepNode, RouteEdge> {
  workflow: Workflow;
  catalog: Catalog;
  marks: Map<string, Mark>;
  selected: string[];
  onSelected(slugs: string[]): void;
  /** Steps were put down, by mouse or arrow key, at these places in their frames. */
  onMoved?(places: Map<string, Point>): void;
}

/** Lays out again only when the graph's shape changes, not at each key typed into a setting. */
function useLayout(workflow: Workflow, catalog: Catalog) {
  const shape = writeJson(
    [...workflow.steps.values()].map((step) => [
      [step.path, step.type, step.routes, bottomPorts(catalog, step)],
      [step.position?.x ?? null, step.position?.y ?? null, step.note !== "" || step.disabled],
    ]),
  );
  // biome-ignore lint/correctness/useExhaustiveDependencies: `shape` stands for all that the layout reads
  return useMemo(() => layOut(workflow, (step) => bottomPorts(catalog, step)), [shape]);
}

/** A workflow drawn as a graph: the editor's canvas, and the path of a job. */
export function Graph({ workflow, catalog, marks, selected, onSelected, onMoved, children, ...flow }: Props) {
  const boxes = useLayout(workflow, catalog);
  const [nodes, setNodes] = useState<StepNode[]>([]);
  const [edges, setEdges] = useState<RouteEdge[]>([]);
  const [isHandled, setHandled] = useState(false);

  useEffect(() => {
    setNodes((shown) => {
      const before = new Map(shown.map((node) => [node.id, node]));
      return toNodes(workflow, catalog, boxes, marks).map((node) => {
        const old = before.get(node.id);
        if (old?.dragging) return old;
        const next = { ...old, ...node, selected: selected.includes(node.id) };
        // An unchanged node keeps its identity, so React Flow does not draw it again.
        return old && JSON.stringify(old) === JSON.stringify(next) ? old : next;
      });
    });
  }, [workflow, catalog, boxes, marks, selected]);

  useEffect(() => {
    setEdges((shown) => {
      const before = new Map(shown.map((edge) => [edge.id, edge]));
      return toEdges(workflow, marks).map((edge) => {
        const old = before.get(edge.id);
        return old && old.className === edge.className ? old : edge;
      });
    });
  }, [workflow, marks]);

  return (
    <ReactFlow<StepNode, RouteEdge>
      nodes={nodes}
      edges={edges}
      nodeTypes={NODE_TYPES}
      onNodesChange={(changes) => {
        setNodes((shown) => changes.applyTo(shown));
        const moves = changes
          .getByType("position")
          .flatMap(({ id, position, dragging }) => (position && !dragging ? [[id, position] as const] : []));
        if (moves.length > 0) onMoved?.(new Map(moves));
        const picks = changes.getByType("select");
        if (picks.length === 0) return;
        const kept = selected.filter((slug) => !picks.some(({ id }) => id === slug));
        onSelected([...kept, ...picks.filter((pick) => pick.selected).map(({ id }) => id)]);
      }}
      onEdgesChange={(changes) => setEdges((shown) => changes.applyTo(shown))}
      forceColorMode={useComputedColorScheme()}
      onPointerDownCapture={() => setHandled(true)}
      onWheelCapture={() => setHandled(true)}
      onKeyDownCapture={() => setHandled(true)}
      onlyRenderVisibleElements={workflow.steps.size > MANY_STEPS}
      minZoom={0.1}
      maxZoom={1.6}
      elevateNodesOnSelect={false}
      zoomOnDoubleClick={false}
      attributionPosition="bottom-right"
      {...flow}
    >
      <KeepFitted active={!isHandled} around={selected[0]} />
      <Background gap={20} size={1.4} />
      <Controls showInteractive={false} orientation="horizontal" fitViewOptions={FIT} />
      {children}
    </ReactFlow>
  );
}

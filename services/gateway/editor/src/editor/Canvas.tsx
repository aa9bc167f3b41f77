import { Stack, Text } from "@mantine/core";
import { IconBolt } from "@tabler/icons-react";
import { type FinalConnectionState, useReactFlow } from "@xyflow/react";
import { type DragEvent, useEffect, useMemo } from "react";
import type { Mark, RouteEdge, StepNode } from "../canvas/elements";
import { FIT } from "../canvas/framing";
import { Graph } from "../canvas/Graph";
import { StepTools } from "../canvas/StepCard";
import { connect, disconnect, INSIDE, inTurn, removeSteps } from "../draft/edits";
import { marksOf } from "../jobs/job";
import { Tile } from "../ui/marks";
import { add } from "./commands";
import { placesAmong } from "./placing";
import { StepButtons } from "./StepButtons";
import { useDesk, useEditor, useWorkflow } from "./state";

export const DRAGGED_STEP = "application/x-relay-step";
/** Up to this many steps are legible when all are fitted into view. */
const FEW_STEPS = 9;
const DELETE_KEYS = ["Delete", "Backspace"];
const drawTools = (slug: string) => <StepButtons slug={slug} />;

/** What the check and the shown test have to say about each step. */
export function useMarks(): Map<string, Mark> {
  const workflow = useWorkflow();
  const problems = useDesk((desk) => desk.problems);
  const runs = useDesk((desk) => (desk.showsTest ? desk.lastTest?.steps : undefined));
  return useMemo(() => {
    const marks = marksOf(workflow, runs ?? []);
    for (const [slug, own] of Map.groupBy(problems, ({ step }) => step)) {
      marks.set(slug, {
        ...marks.get(slug),
        problems: own.length,
        blocking: own.some(({ blocking }) => blocking),
      });
    }
    return marks;
  }, [workflow, problems, runs]);
}

export function Canvas() {
  const editor = useEditor();
  const { catalog, readOnly } = editor;
  const workflow = useWorkflow();
  const marks = useMarks();
  const selected = useDesk((desk) => desk.selected);
  const revealed = useDesk((desk) => desk.revealed);
  const flow = useReactFlow<StepNode, RouteEdge>();

  useEffect(() => {
    if (!revealed?.step) return;
    const nodes =
      editor.draft.getState().workflow.steps.size > FEW_STEPS ? [{ id: revealed.step }] : undefined;
    // A step that was just added is drawn a moment later.
    const timer = setTimeout(
      () => flow.fitView({ ...FIT, maxZoom: nodes ? 0.85 : 1, nodes, duration: 200, interpolate: "linear" }),
      50,
    );
    return () => clearTimeout(timer);
  }, [revealed, editor, flow]);

  const canLead = (source: string, outcome: string | null | undefined, target: string) => {
    const step = workflow.steps.get(target);
    if (!step || source === target || catalog.types.get(step.type)?.role === "trigger") return false;
    return outcome !== INSIDE || step.parent === source;
  };

  /** A route let go over a step leads there; one let go over nothing asks for a new step. */
  const onConnectEnd = (event: MouseEvent | TouchEvent, { isValid, fromHandle }: FinalConnectionState) => {
    if (isValid || !fromHandle?.id) return;
    const { clientX: x, clientY: y } = "changedTouches" in event ? (event.changedTouches[0] as Touch) : event;
    const from = { slug: fromHandle.nodeId, outcome: fromHandle.id };
    const under = document.elementFromPoint(x, y);
    const target = under
      ?.closest(".step:not(.step-frame), .step-head")
      ?.closest<HTMLElement>(".react-flow__node")?.dataset.id;
    if (target && canLead(from.slug, from.outcome, target))
      editor.edit(connect(from.slug, from.outcome, target));
    else if (!target && under?.closest(".react-flow"))
      editor.desk.setState({ side: "steps", opening: { from, at: flow.screenToFlowPosition({ x, y }) } });
  };

  /** A click on an outcome asks for the step that is to follow it. */
  const onNodeClick = ({ target }: { target: EventTarget }, { id: slug }: StepNode) => {
    const outcome = (target as Element).closest<HTMLElement>(".port")?.dataset.outcome;
    if (outcome && !readOnly) editor.desk.setState({ side: "steps", opening: { from: { slug, outcome } } });
  };

  const onDrop = (event: DragEvent) => {
    const type = event.dataTransfer.getData(DRAGGED_STEP);
    const point = flow.screenToFlowPosition({ x: event.clientX, y: event.clientY });
    if (type) add(editor, type, undefined, placesAmong(flow.getNodes()).drop(point));
  };

  return (
    <StepTools value={readOnly || selected.length > 1 ? undefined : drawTools}>
      <Graph
        {...{ workflow, catalog, marks, selected, onConnectEnd, onNodeClick, onDrop }}
        aria-label="Canvas"
        onSelected={editor.select}
        onMoved={(places) => editor.edit(placesAmong(flow.getNodes()).move(places), "move")}
        nodesDraggable={!readOnly}
        nodesConnectable={!readOnly}
        connectOnClick={false}
        connectionRadius={36}
        deleteKeyCode={readOnly ? null : DELETE_KEYS}
        isValidConnection={({ source, sourceHandle, target }) => canLead(source, sourceHandle, target)}
        onConnect={({ source, sourceHandle, target }) =>
          editor.edit(connect(source, sourceHandle ?? "success", target))
        }
        onBeforeDelete={async ({ nodes, edges }) => {
          if (document.activeElement?.closest(".bench, .side, [role=dialog]")) return false;
          const cuts = edges
            .filter((edge) => edge.selected)
            .map(({ source, sourceHandle, target }) => disconnect(source, sourceHandle ?? "", target));
          editor.edit(inTurn(...cuts, removeSteps(nodes.map(({ id }) => id))));
          // The file is the model: the canvas follows the edit, and deletes nothing by itself.
          return false;
        }}
        onDragOver={(event) => event.dataTransfer.types.includes(DRAGGED_STEP) && event.preventDefault()}
      >
        {workflow.steps.size === 0 && (
          <Stack className="canvas-hint" align="center" gap={4}>
            <Tile icon={IconBolt} tone="amber" size={48} />
            <Text fw={600} mt={8}>
              Start with a trigger
            </Text>
            <Text c="dimmed" size="sm">
              Choose one on the left, or drag it here.
            </Text>
          </Stack>
        )}
      </Graph>
    </StepTools>
  );
}

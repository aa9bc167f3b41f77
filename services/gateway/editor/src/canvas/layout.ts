import { Graph, layout as runDagre } from "@dagrejs/dagre";
import { childrenOf, holdsSteps, type Point, type Step, type Workflow } from "../draft/workflow";

export interface Box extends Point {
  width: number;
  height: number;
}

export const CARD = { width: 236, height: 62 };
/** The room that a frame keeps around its steps; the top holds its own card. */
export const FRAME = { top: 112, side: 64, bottom: 44 };
const GAP = { x: 76, y: 54 };
const NOTE_HEIGHT = 26;

/** The outcomes drawn along the bottom of a step. */
export type PortsOf = (step: Step) => string[];

function cardSize(step: Step, ports: string[]) {
  const portsWidth = ports.reduce((sum, port) => sum + port.length * 6.4 + 34, 16);
  const hasLine = step.note !== "" || step.disabled;
  return {
    width: Math.max(CARD.width, Math.ceil(portsWidth)),
    height: CARD.height + (hasLine ? NOTE_HEIGHT : 0),
  };
}

/** Where each step is, relative to its frame. Steps keep the positions that the file gives; the rest are laid out. */
export function layOut(workflow: Workflow, portsOf: PortsOf): Map<string, Box> {
  const boxes = new Map<string, Box>();
  const arrange = (parent: string | undefined): Box[] => {
    const steps = childrenOf(workflow, parent);
    const own = new Map(steps.map((step) => [step.slug, { x: 0, y: 0, ...sizeOf(step), ...step.position }]));
    const origin = parent === undefined ? { x: 0, y: 0 } : { x: FRAME.side, y: FRAME.top };
    if (steps.some((step) => step.position)) fillGaps(steps, own, origin);
    else rank(steps, own, origin, portsOf);
    for (const [slug, box] of own) boxes.set(slug, box);
    return [...own.values()];
  };
  const sizeOf = (step: Step) => {
    const card = cardSize(step, portsOf(step));
    if (!holdsSteps(step.type)) return card;
    const inside = arrange(step.slug);
    return {
      width: Math.max(card.width + 2 * FRAME.side, ...inside.map((box) => box.x + box.width + FRAME.side)),
      height: Math.max(FRAME.top + CARD.height, ...inside.map((box) => box.y + box.height + FRAME.bottom)),
    };
  };
  arrange(undefined);
  return boxes;
}

function rank(steps: Step[], boxes: Map<string, Box>, origin: Point, portsOf: PortsOf): void {
  if (steps.length === 0) return;
  const graph = new Graph().setGraph({
    nodesep: GAP.x,
    ranksep: GAP.y,
    marginx: origin.x,
    marginy: origin.y,
  });
  for (const [slug, { width, height }] of boxes) graph.setNode(slug, { width, height });
  const constraints = [];
  for (const step of steps) {
    const outcomes = [...portsOf(step), "error"].filter((outcome) => boxes.has(step.routes[outcome] ?? ""));
    const targets = [...new Set(outcomes.map((outcome) => step.routes[outcome] as string))];
    for (const [index, target] of targets.entries()) {
      // The main path pulls harder than an error route, so it runs straight down.
      graph.setEdge(step.slug, target, { weight: target === step.routes.error ? 1 : 8 });
      const left = targets[index - 1];
      if (left) constraints.push({ left, right: target });
    }
  }
  runDagre(graph, { constraints });
  for (const [slug, box] of boxes) {
    const centre = graph.node(slug);
    Object.assign(box, { x: Math.round(centre.x - box.width / 2), y: Math.round(centre.y - box.height / 2) });
  }
}

function overlap(a: Box, b: Box): boolean {
  return (
    a.x < b.x + b.width + 24 &&
    b.x < a.x + a.width + 24 &&
    a.y < b.y + b.height + 24 &&
    b.y < a.y + a.height + 24
  );
}

/** Puts each step that has no position under the step that leads to it, in the first free place. */
function fillGaps(steps: Step[], boxes: Map<string, Box>, origin: Point): void {
  const placed = steps.filter((step) => step.position);
  const boxOf = (step: Step) => boxes.get(step.slug) as Box;
  for (const step of steps.filter(({ position }) => !position)) {
    const box = boxOf(step);
    const before = placed.find(({ routes }) => Object.values(routes).includes(step.slug));
    const above = boxOf(before ?? placed.reduce((a, b) => (boxOf(a).y > boxOf(b).y ? a : b)));
    box.x = above.x + (above.width - box.width) / 2;
    if (step.parent !== undefined) box.x = Math.max(box.x, origin.x);
    box.y = above.y + above.height + GAP.y;
    while (placed.some((other) => overlap(box, boxOf(other)))) box.x += CARD.width + GAP.x;
    placed.push(step);
  }
}

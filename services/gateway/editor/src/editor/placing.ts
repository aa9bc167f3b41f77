import type { StepNode } from "../canvas/elements";
import { CARD, FRAME } from "../canvas/layout";
import { type Edit, inTurn, moveInto, setPositions } from "../draft/edits";
import { holdsSteps, type Point } from "../draft/workflow";

/** Turns places on the canvas into edits, going by where the steps are drawn now. */
export function placesAmong(nodes: StepNode[]) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const lineage = (id: string | undefined): StepNode[] => {
    const node = byId.get(id ?? "");
    return node ? [node, ...lineage(node.parentId)] : [];
  };
  const originOf = (frame: string | undefined) =>
    lineage(frame).reduce((sum, { position }) => ({ x: sum.x + position.x, y: sum.y + position.y }), {
      x: 0,
      y: 0,
    });

  /** The innermost frame around a point. Nodes come after their frames, so that is the last one. */
  const frameAt = (point: Point, moving: string[] = []) =>
    nodes.findLast(({ id, data, width = 0, height = 0 }) => {
      if (!holdsSteps(data.type) || lineage(id).some((node) => moving.includes(node.id))) return false;
      const { x, y } = originOf(id);
      return point.x >= x && point.x <= x + width && point.y >= y && point.y <= y + height;
    })?.id;

  const within = (frame: string | undefined, corner: Point): Point => {
    if (frame === undefined) return corner;
    const origin = originOf(frame);
    return { x: Math.max(FRAME.side, corner.x - origin.x), y: Math.max(FRAME.top, corner.y - origin.y) };
  };

  // Placing one step by hand fixes the others where they are, or the automatic layout would shift them.
  const pinAll = (moved: Iterable<[string, Point]>) =>
    setPositions(new Map([...nodes.map(({ id, position }): [string, Point] => [id, position]), ...moved]));

  return {
    /** For a new step that is dropped at a point. */
    drop(point: Point) {
      const parent = frameAt(point);
      const corner = within(parent, { x: point.x - CARD.width / 2, y: point.y - CARD.height / 2 });
      return { parent, edit: (slug: string) => pinAll([[slug, corner]]) };
    },
    /** For steps that were moved, perhaps into or out of a frame. */
    move(places: Map<string, Point>): Edit {
      const moves: Edit[] = [];
      const positions = [...places].map(([slug, place]): [string, Point] => {
        const node = byId.get(slug);
        const origin = originOf(node?.parentId);
        const corner = { x: origin.x + place.x, y: origin.y + place.y };
        const centre = { x: corner.x + (node?.width ?? 0) / 2, y: corner.y + CARD.height / 2 };
        const frame = node?.data.kind === "trigger" ? undefined : frameAt(centre, [...places.keys()]);
        if (frame !== node?.parentId) moves.push(moveInto(slug, frame));
        return [slug, within(frame, corner)];
      });
      return inTurn(...moves, pinAll(positions));
    },
  };
}

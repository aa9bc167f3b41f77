import { Group } from "@mantine/core";
import { Tile } from "../ui/marks";
import { lookOf } from "./looks";

/** A row of icons that gives a glimpse of what a workflow does. */
export function TypeTiles({ types, size = 28 }: { types: string[]; size?: number }) {
  const looks = new Map(types.map((type) => [lookOf(type).icon, type]));
  return (
    <Group gap={5} wrap="nowrap">
      {[...looks.values()].slice(0, 7).map((type) => (
        <span key={type} title={type} style={{ display: "flex" }}>
          <Tile {...lookOf(type)} size={size} />
        </span>
      ))}
    </Group>
  );
}

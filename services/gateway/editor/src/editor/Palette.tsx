import { CloseButton, Group, Text, Tooltip, UnstyledButton } from "@mantine/core";
import { useCallbackRef } from "@mantine/hooks";
import { useReactFlow } from "@xyflow/react";
import { memo, useEffect, useRef, useState } from "react";
import type { StepNode } from "../canvas/elements";
import { INSIDE } from "../draft/edits";
import type { Declaration } from "../steps/catalog";
import { lookOf } from "../steps/looks";
import { Tile } from "../ui/marks";
import { matches, Search } from "../ui/Search";
import { DRAGGED_STEP } from "./Canvas";
import { add, freePort } from "./commands";
import { placesAmong } from "./placing";
import { useBenchStep, useDesk, useEditor, useWorkflow } from "./state";

const FIRST_GROUPS = ["Flow", "CatDV", "Iconik", "Files", "Media"];

const Entry = memo(function Entry({ type, onChoose }: { type: Declaration; onChoose(name: string): void }) {
  const { name, title, description } = type;
  return (
    <Tooltip label={description.replaceAll("`", "")} position="right" multiline maw={260} openDelay={600}>
      <UnstyledButton
        className="side-row"
        draggable
        onDragStart={(event) => event.dataTransfer.setData(DRAGGED_STEP, name)}
        onClick={() => onChoose(name)}
      >
        <Tile {...lookOf(name)} size={26} />
        {title}
      </UnstyledButton>
    </Tooltip>
  );
});

export function Palette() {
  const editor = useEditor();
  const flow = useReactFlow<StepNode>();
  const { steps } = useWorkflow();
  const opening = useDesk((desk) => desk.opening);
  const benchStep = useBenchStep();
  const from = opening?.from ?? freePort(editor, benchStep);
  const [search, setSearch] = useState("");
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (opening) box.current?.querySelector("input")?.focus();
  }, [opening]);

  const hasTrigger = [...steps.values()].some(({ type }) => type.startsWith("trigger."));
  const rank = (group: string) =>
    group === "Triggers"
      ? hasTrigger
        ? 99
        : -1
      : FIRST_GROUPS.includes(group)
        ? FIRST_GROUPS.indexOf(group)
        : 50;
  const all = [...editor.catalog.types.values()].sort((a, b) => rank(a.group) - rank(b.group));
  const byName = all.filter(({ name, title, group }) => matches(search, name, title, group));
  const found = byName.length > 0 ? byName : all.filter(({ description }) => matches(search, description));

  const choose = useCallbackRef((type: string) => {
    const isPlacedByHand = [...steps.values()].some(({ position }) => position);
    add(
      editor,
      type,
      from,
      opening?.at && isPlacedByHand ? placesAmong(flow.getNodes()).drop(opening.at) : undefined,
    );
    setSearch("");
  });

  return (
    <>
      <div className="side-top" ref={box}>
        <Search
          label="Search steps"
          value={search}
          onChange={setSearch}
          onKeyDown={(event) => {
            const best =
              found.find(({ title }) => title.toLowerCase() === search.trim().toLowerCase()) ?? found[0];
            if (event.key === "Enter" && search && best) choose(best.name);
          }}
        />
        {from && (
          <Group gap={0} mt={6} wrap="nowrap" justify="space-between">
            <Text size="xs" c={opening ? "var(--iris)" : "dimmed"} truncate>
              Adds {from.outcome === INSIDE ? "inside" : "after"} <b>{from.slug}</b>
              {![INSIDE, "success"].includes(from.outcome) && ` on ${from.outcome}`}
            </Text>
            {opening && (
              <CloseButton
                size="xs"
                aria-label="Add nothing"
                onClick={() => editor.desk.setState({ opening: undefined })}
              />
            )}
          </Group>
        )}
      </div>
      <div className="side-list">
        {found.length === 0 && (
          <Text size="sm" c="dimmed" p="xs">
            No step matches.
          </Text>
        )}
        {[...Map.groupBy(found, ({ group }) => group)].map(([group, types]) => (
          <section key={group} aria-label={group}>
            <div className="eyebrow side-heading">{group}</div>
            {types.map((type) => (
              <Entry key={type.name} type={type} onChoose={choose} />
            ))}
          </section>
        ))}
      </div>
    </>
  );
}

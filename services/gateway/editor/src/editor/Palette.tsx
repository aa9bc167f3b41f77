import { CloseButton, Group, Text, Tooltip, UnstyledButton } from "@mantine/core";
import { useCallbackRef } from "@mantine/hooks";
import { useReactFlow } from "@xyflow/react";
import { type KeyboardEvent, memo, useEffect, useRef, useState } from "react";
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
const FIRST_TYPES = ["trigger.watch_folder", "trigger.webhook", "trigger.schedule", "trigger.manual"];

const placeIn = (first: string[], name: string) =>
  first.includes(name) ? first.indexOf(name) : first.length;

/** Tab stops at the first entry only, so that it soon reaches the canvas. The arrow keys reach the rest. */
function walkEntries(event: KeyboardEvent<HTMLElement>): void {
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!move) return;
  event.preventDefault();
  const stops = [
    ...(event.currentTarget.closest(".side")?.querySelectorAll<HTMLElement>("input, .side-row") ?? []),
  ];
  stops[stops.indexOf(event.currentTarget) + move]?.focus();
}

const Entry = memo(function Entry({
  type,
  isFirst,
  onChoose,
}: {
  type: Declaration;
  isFirst: boolean;
  onChoose(name: string): void;
}) {
  const { name, title, description } = type;
  return (
    <Tooltip label={description.replaceAll("`", "")} position="right" multiline maw={260} openDelay={600}>
      <UnstyledButton
        className="side-row"
        tabIndex={isFirst ? 0 : -1}
        onKeyDown={walkEntries}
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
    group === "Triggers" ? (hasTrigger ? 99 : -1) : placeIn(FIRST_GROUPS, group);
  const all = [...editor.catalog.types.values()].sort(
    (a, b) => rank(a.group) - rank(b.group) || placeIn(FIRST_TYPES, a.name) - placeIn(FIRST_TYPES, b.name),
  );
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
            walkEntries(event);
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
              <Entry key={type.name} type={type} isFirst={type === found[0]} onChoose={choose} />
            ))}
          </section>
        ))}
      </div>
    </>
  );
}

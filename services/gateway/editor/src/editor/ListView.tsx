import { Group, Text, UnstyledButton } from "@mantine/core";
import { IconSitemap } from "@tabler/icons-react";
import { ancestorsOf, type Step } from "../draft/workflow";
import { titleOf } from "../steps/catalog";
import { lookOf } from "../steps/looks";
import { count } from "../ui/format";
import { Pill, Tile } from "../ui/marks";
import { Rows } from "../ui/Rows";
import { Status } from "../ui/status";
import { useMarks } from "./Canvas";
import { useDesk, useEditor, useWorkflow } from "./state";

export function ListView() {
  const editor = useEditor();
  const workflow = useWorkflow();
  const marks = useMarks();
  const selected = useDesk((desk) => desk.selected);

  const name = (step: Step) => (
    <UnstyledButton
      className="list-step"
      ml={ancestorsOf(workflow, step).length * 22}
      aria-pressed={selected.includes(step.slug)}
      onClick={() => editor.select([step.slug])}
    >
      <Tile {...lookOf(step.type)} size={28} />
      <span>
        {titleOf(editor.catalog, step)}
        <span className="step-slug" style={{ display: "block" }}>
          {step.slug}
        </span>
      </span>
    </UnstyledButton>
  );
  const routes = (step: Step) => {
    const all = [...step.first.map((target) => ["starts with", target]), ...Object.entries(step.routes)];
    if (all.length === 0)
      return (
        <Text span size="sm" c="dimmed">
          The path ends
        </Text>
      );
    return all.map(([outcome, target]) => (
      <div key={`${outcome} ${target}`}>
        <Text span size="sm" c={outcome === "error" ? "var(--red)" : "dimmed"}>
          {outcome} →
        </Text>{" "}
        {target}
      </div>
    ));
  };
  const state = (step: Step) => {
    const { problems, blocking, status } = marks.get(step.slug) ?? {};
    return (
      <Group gap={4} justify="flex-end">
        {workflow.raw.on_error === step.slug && <Pill tone="red">On any error</Pill>}
        {step.disabled && <Pill>Disabled</Pill>}
        {problems && <Pill tone={blocking ? "red" : "amber"}>{count(problems, "problem")}</Pill>}
        {status && <Status status={status} />}
      </Group>
    );
  };
  return (
    <div className="list-view">
      <Rows
        rows={[...workflow.steps.values()]}
        rowKey={({ slug }) => slug}
        empty={{ icon: IconSitemap, title: "No steps yet", hint: "Start with a trigger from the left." }}
        columns={[
          { title: "Step", cell: name },
          { title: "Routes", cell: routes },
          { title: "State", header: null, cell: state },
        ]}
      />
    </div>
  );
}

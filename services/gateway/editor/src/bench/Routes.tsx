import { Group, MultiSelect, Select, Stack, Text } from "@mantine/core";
import { IconX } from "@tabler/icons-react";
import { useState } from "react";
import { connect, disconnect, INSIDE, setStepKey } from "../draft/edits";
import { childrenOf, holdsSteps, type Step } from "../draft/workflow";
import { useEditor, useWorkflow } from "../editor/state";
import { Labelled, ProblemLines } from "../forms/Labelled";
import { failuresOf, outcomesOf, strayOutcomes } from "../steps/catalog";
import { IconButton } from "../ui/marks";

function FirstSteps({ step }: { step: Step }) {
  const editor = useEditor();
  const data = [...new Set([...childrenOf(useWorkflow(), step.slug).map(({ slug }) => slug), ...step.first])];
  const shared = {
    "aria-label": "Starts with",
    placeholder: data.length === 0 ? "Add a step inside first" : undefined,
    data,
  };
  return (
    <Labelled name="first" label="Starts with">
      {step.type === "flow.parallel" ? (
        <MultiSelect
          {...shared}
          value={step.first}
          onChange={(first) =>
            editor.edit(setStepKey(step.slug, "first", first.length > 0 ? first : undefined))
          }
        />
      ) : (
        <Select
          {...shared}
          value={step.first[0] ?? null}
          onChange={(first) => first && editor.edit(connect(step.slug, INSIDE, first))}
        />
      )}
    </Labelled>
  );
}

export function Routes({ step }: { step: Step }) {
  const editor = useEditor();
  const { catalog } = editor;
  const { steps } = useWorkflow();
  const [added, setAdded] = useState<string[]>([]);
  const failures = failuresOf(catalog, step);
  const stray = strayOutcomes(catalog, step);
  const shown = [
    ...new Set([
      ...outcomesOf(catalog, step),
      ...failures.slice(0, 1),
      ...Object.keys(step.routes),
      ...added,
    ]),
  ];
  const targets = [...steps.values()]
    .filter(({ slug, type }) => slug !== step.slug && !type.startsWith("trigger."))
    .map(({ slug }) => slug);

  return (
    <Stack gap={6} data-setting="next">
      {holdsSteps(step.type) && <FirstSteps step={step} />}
      {shown.map((outcome) => {
        const target = step.routes[outcome];
        return (
          <Stack key={outcome} gap={2} data-setting={`next.${outcome}`}>
            <Group gap={4} wrap="nowrap">
              <Text
                size="sm"
                w={118}
                flex="none"
                truncate
                title={outcome}
                c={stray.includes(outcome) ? "var(--red)" : undefined}
              >
                {outcome}
              </Text>
              <Select
                flex={1}
                searchable
                allowDeselect={false}
                aria-label={`Route for ${outcome}`}
                placeholder={
                  outcome === "error"
                    ? "Fails the job"
                    : failures.includes(outcome)
                      ? "As any error"
                      : "Ends the path"
                }
                error={stray.includes(outcome) || (target !== undefined && !steps.has(target))}
                data={target && !targets.includes(target) ? [...targets, target] : targets}
                value={target ?? null}
                onChange={(slug) => slug && editor.edit(connect(step.slug, outcome, slug))}
              />
              <IconButton
                label={`Remove the route for ${outcome}`}
                icon={IconX}
                disabled={!target}
                onClick={() => editor.edit(disconnect(step.slug, outcome))}
              />
            </Group>
            <ProblemLines name={`next.${outcome}`} />
          </Stack>
        );
      })}
      {failures.length > 0 && (
        <Select
          size="xs"
          ml={122}
          mr={32}
          aria-label="Route one kind of error"
          placeholder="Route one kind of error"
          data={failures.filter((kind) => !shown.includes(kind))}
          value={null}
          onChange={(kind) => kind && setAdded([...added, kind])}
        />
      )}
    </Stack>
  );
}

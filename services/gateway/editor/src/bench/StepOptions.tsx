import { Select, TextInput } from "@mantine/core";
import type { RJSFSchema } from "@rjsf/utils";
import { useState } from "react";
import { type JsonObject, sameJson } from "../api/json";
import { useAction } from "../api/queries";
import { type Edit, inTurn, moveInto, setStepKey } from "../draft/edits";
import { holdsSteps, isWithin, SLUG, type Step } from "../draft/workflow";
import { rename } from "../editor/commands";
import { useEditor, useWorkflow } from "../editor/state";
import { Labelled } from "../forms/Labelled";
import { SchemaForm } from "../forms/SchemaForm";

export function SlugField({ step }: { step: Step }) {
  const editor = useEditor();
  const { steps } = useWorkflow();
  const [slug, setSlug] = useState(step.slug);
  const renaming = useAction((to: string) => rename(editor, step.slug, to));
  const isChanged = slug !== step.slug;
  const error =
    isChanged &&
    (!SLUG.test(slug)
      ? "Start with a small letter, then use small letters, digits and _."
      : steps.has(slug) && "Another step has this slug.");
  const commit = () => isChanged && !error && !renaming.busy && renaming.run(slug);
  return (
    <Labelled name="slug" label="Slug">
      <TextInput
        aria-label="Slug"
        classNames={{ input: "mono" }}
        spellCheck={false}
        error={error}
        value={slug}
        onChange={(event) => setSlug(event.target.value)}
        onBlur={commit}
        onKeyDown={(event) => event.key === "Enter" && commit()}
      />
    </Labelled>
  );
}

interface KeysProps {
  properties: Record<string, RJSFSchema>;
  holder: JsonObject;
  set(key: string, value: JsonObject[string]): Edit;
}

/** A form for some of the keys of a step or of the workflow. */
export function KeysForm({ properties, holder, set }: KeysProps) {
  const editor = useEditor();
  const keys = Object.keys(properties);
  const onChange = (values: JsonObject) => {
    const changed = keys.filter((key) => !sameJson(values[key], holder[key]));
    editor.edit(inTurn(...changed.map((key) => set(key, values[key]))), changed.join());
  };
  return (
    <SchemaForm
      schema={{ properties }}
      values={Object.fromEntries(keys.filter((key) => key in holder).map((key) => [key, holder[key]]))}
      onChange={onChange}
    />
  );
}

const duration = (description: string) =>
  ({ type: "string", "x-widget": "duration", description }) as RJSFSchema;

export const ABOUT_KEYS: Record<string, RJSFSchema> = {
  label: {
    type: "string",
    "x-widget": "plain",
    description: "Shown on the canvas in place of the type's name.",
  },
  note: { type: "string", "x-widget": "plain_lines", description: "For whoever reads this workflow next." },
};

export function runKeys(errorKinds: string[]): Record<string, RJSFSchema> {
  return {
    save_as: {
      type: "string",
      "x-widget": "plain",
      description: "Also keeps the outputs under `vars.<name>`.",
    },
    timeout: duration("The step fails when it takes longer."),
    pool: {
      type: "string",
      "x-widget": "pool",
      description: "Caps how many such steps run at once across the node.",
    },
    retry: {
      type: "object",
      description:
        "For long outages; short ones are bridged anyway. A write that may have been applied is never repeated.",
      properties: {
        on: { type: "array", items: { enum: errorKinds } },
        every: duration(""),
        for: duration(""),
      },
    },
    poll: {
      type: "object",
      description: "Repeats a read until a condition holds.",
      properties: {
        until: { type: "string", "x-widget": "condition" } as RJSFSchema,
        every: duration(""),
        for: duration(""),
      },
    },
  };
}

export function TypeAndPlace({ step }: { step: Step }) {
  const editor = useEditor();
  const workflow = useWorkflow();
  const types = [...editor.catalog.types.values()];
  const groups = [...Map.groupBy(types, ({ group }) => group)].map(([group, own]) => ({
    group,
    items: own.map(({ name }) => name),
  }));
  const frames = [...workflow.steps.values()].filter(
    (frame) => holdsSteps(frame.type) && !isWithin(workflow, frame, [step.slug]),
  );
  const move = (parent: string | null) =>
    editor.edit(
      inTurn(moveInto(step.slug, parent ?? undefined), setStepKey(step.slug, "position", undefined)),
    );
  return (
    <>
      <Labelled
        name="type"
        label="Type"
        description="Settings and routes that do not fit a new type stay, flagged, until you remove them."
      >
        <Select
          aria-label="Type"
          searchable
          allowDeselect={false}
          placeholder={step.type}
          data={groups}
          value={step.type}
          onChange={(type) => type && editor.edit(setStepKey(step.slug, "type", type))}
        />
      </Labelled>
      {frames.length > 0 && (
        <Labelled name="parent" label="Inside">
          <Select
            aria-label="Inside"
            clearable
            placeholder="No loop or branch"
            data={frames.map(({ slug }) => slug)}
            value={step.parent ?? null}
            onChange={move}
          />
        </Labelled>
      )}
    </>
  );
}

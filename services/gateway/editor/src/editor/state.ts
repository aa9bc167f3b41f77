import type { EditorView } from "@codemirror/view";
import { createContext, use } from "react";
import { createStore, useStore } from "zustand";
import type { Edit } from "../draft/edits";
import { createDraft, type Draft } from "../draft/store";
import type { Point } from "../draft/workflow";
import type { Problem } from "../gen/relay/api/v1/workflows_pb";
import type { JobRecord } from "../jobs/job";
import type { Catalog } from "../steps/catalog";
import { complain } from "../ui/dialogs";

/** Where the next step from the palette goes. */
export interface Opening {
  from?: { slug: string; outcome: string };
  /** On the canvas. */
  at?: Point;
}

/** All about the editor that is not in the file. */
export interface Desk {
  /** The saved version that the draft was made from; zero before the first save. */
  base: { version: number; source: string };
  view: "canvas" | "list" | "yaml";
  side: "steps" | "data";
  selected: string[];
  opening?: Opening;
  /** What to bring into view. A new object asks again. */
  revealed?: { step?: string; setting?: string; line?: number };
  /** The text field that takes a chosen reference. */
  field?: EditorView;
  /** Webhook secrets that were generated and are not stored yet, by step. */
  secrets: Record<string, { secret: string; keepOldSeconds: number }>;
  problems: Problem[];
  /** The job whose values the bench shows, and whether the graph shows its path too. */
  lastTest?: JobRecord;
  showsTest: boolean;
}

export function createEditor(id: string, catalog: Catalog, base: Desk["base"], readOnly: boolean) {
  const draft = createDraft(base.source);
  const desk = createStore<Desk>(() => ({
    base,
    view: draft.getState().syntaxError ? "yaml" : "canvas",
    side: readOnly ? "data" : "steps",
    selected: [],
    secrets: {},
    problems: [],
    showsTest: false,
  }));
  return {
    id,
    catalog,
    readOnly,
    draft,
    desk,
    edit(edit: Edit, burst?: string): void {
      try {
        if (!readOnly) draft.getState().edit(edit, burst);
      } catch (error) {
        complain(error);
      }
    },
    select(slugs: string[]): void {
      desk.setState({
        selected: slugs,
        opening: undefined,
        revealed: undefined,
        side: readOnly ? "data" : "steps",
      });
    },
    /** Opens the field at fault, or the line when no form has it. */
    reveal({ step = "", setting = "", line }: NonNullable<Desk["revealed"]>): void {
      const { workflow, syntaxError } = draft.getState();
      const hasForm =
        workflow.steps.has(step) || /^(connections|name|on_error|concurrent_jobs)\b/.test(setting);
      const view = (syntaxError || !hasForm) && line ? "yaml" : desk.getState().view;
      desk.setState({
        view,
        selected: workflow.steps.has(step) ? [step] : [],
        revealed: { step, setting, line },
      });
    },
    hasUnsavedWork(): boolean {
      const { base, secrets } = desk.getState();
      return (
        !readOnly &&
        (base.version === 0 || base.source !== draft.getState().source || Object.keys(secrets).length > 0)
      );
    },
  };
}

export type Editor = ReturnType<typeof createEditor>;

export const EditorContext = createContext<Editor | undefined>(undefined);

export function useEditor(): Editor {
  return use(EditorContext) as Editor;
}

export function useDraft<Part>(pick: (draft: Draft) => Part): Part {
  return useStore(useEditor().draft, pick);
}

export function useDesk<Part>(pick: (desk: Desk) => Part): Part {
  return useStore(useEditor().desk, pick);
}

export function useWorkflow() {
  return useDraft((draft) => draft.workflow);
}

/** The step on the bench: the selected one, if there is exactly one. */
export function useBenchStep() {
  const selected = useDesk((desk) => desk.selected);
  const { steps } = useWorkflow();
  return selected.length === 1 ? steps.get(selected[0] as string) : undefined;
}

import type { Document } from "yaml";
import { createStore } from "zustand";
import { openForEdit, writeSource } from "./document";
import type { Edit } from "./edits";
import { parseSource, readWorkflow, type Workflow } from "./workflow";

const UNDO_STEPS = 200;
const TYPING_PAUSE_MS = 1000;

/** The file being edited. Its text is the one model: every view reads it, and undo is a list of texts. */
export interface Draft {
  source: string;
  /** The reading of the last text that was YAML. */
  workflow: Workflow;
  /** Why the text is not YAML; only the YAML view can edit it meanwhile. */
  syntaxError: string | undefined;
  past: string[];
  future: string[];
  /** Changes in quick succession with the same `burst`, such as typing in one field, are undone together. */
  setSource(source: string, burst?: string): void;
  /** Takes a text that came from the node, with no step to undo. */
  follow(source: string): void;
  edit(edit: Edit, burst?: string): void;
  undo(): void;
  redo(): void;
}

export function read(
  source: string,
  fallback?: Workflow,
): Pick<Draft, "source" | "workflow" | "syntaxError"> {
  try {
    const document = parseSource(source);
    if (document.errors[0]) throw document.errors[0];
    return { source, workflow: readWorkflow(document), syntaxError: undefined };
  } catch (error) {
    const syntaxError = (error as Error).message.split(":\n")[0];
    return { source, workflow: fallback ?? readWorkflow(parseSource("")), syntaxError };
  }
}

export function createDraft(initial: string) {
  let last: { burst?: string; at: number } = { at: 0 };
  // Parsing is most of the cost of an edit, so the next one goes on from the same document.
  let kept: { source: string; document: Document } | undefined;
  return createStore<Draft>((set, get) => {
    const commit = (next: ReturnType<typeof read>, burst?: string) => {
      const { source, past } = get();
      if (next.source === source) return;
      const continues = burst !== undefined && burst === last.burst && Date.now() - last.at < TYPING_PAUSE_MS;
      last = { burst, at: Date.now() };
      set({ ...next, past: continues ? past : [...past.slice(1 - UNDO_STEPS), source], future: [] });
    };
    const travel = (from: "past" | "future", to: "past" | "future") => {
      const draft = get();
      const source = draft[from].at(-1);
      if (source === undefined) return;
      last = { at: 0 };
      set({
        ...read(source, draft.workflow),
        [from]: draft[from].slice(0, -1),
        [to]: [...draft[to], draft.source],
      });
    };
    return {
      ...read(initial),
      past: [],
      future: [],
      setSource: (source, burst) => commit(read(source, get().workflow), burst),
      follow: (source) => source === get().source || set(read(source, get().workflow)),
      edit(edit, burst) {
        const { source, workflow, syntaxError } = get();
        if (syntaxError) throw new Error(`Correct the YAML first: ${syntaxError}`);
        const document = kept?.source === source ? kept.document : openForEdit(source);
        // An edit that throws leaves the document half changed.
        kept = undefined;
        edit(document, workflow);
        kept = { source: writeSource(document), document };
        commit({ source: kept.source, workflow: readWorkflow(document), syntaxError }, burst);
      },
      undo: () => travel("past", "future"),
      redo: () => travel("future", "past"),
    };
  });
}

export type DraftStore = ReturnType<typeof createDraft>;

import {
  acceptCompletion,
  autocompletion,
  type Completion,
  type CompletionContext,
} from "@codemirror/autocomplete";
import type { Extension } from "@codemirror/state";
import { Decoration, type EditorView, keymap, MatchDecorator, ViewPlugin } from "@codemirror/view";
import { EXPRESSION } from "../draft/references";

export interface Offer {
  reference: string;
  sample?: string;
}

const reference = Decoration.mark({ class: "cm-reference" });
const marker = new MatchDecorator({
  regexp: new RegExp(EXPRESSION),
  decoration: ([text]) => (text === "$${" ? null : reference),
});

export const markReferences = ViewPlugin.define(
  (view) => ({
    marks: marker.createDeco(view),
    update(change) {
      this.marks = marker.updateDeco(change, this.marks);
    },
  }),
  { decorations: (plugin) => plugin.marks },
);

const OPEN_EXPRESSION = /(?<!\$)\$\{[^}]*$/;
const NAME = /^[\w.[\]']*$/;

function closeAfter(view: EditorView, { label }: Completion, from: number, to: number): void {
  const isClosed = /^(?:(?!\$\{)[^}])*\}/.test(view.state.sliceDoc(to, view.state.doc.lineAt(to).to));
  const insert = isClosed ? label : `${label}}`;
  view.dispatch({ changes: { from, to, insert }, selection: { anchor: from + insert.length } });
}

/** Completes references after `${`. */
export function completeReferences(offers: () => Offer[]): Extension {
  const source = (context: CompletionContext) => {
    const open = context.matchBefore(OPEN_EXPRESSION);
    const word = context.matchBefore(/[\w.[\]']*/);
    if (!open || !word) return null;
    // Further into an expression, offer only once a name has been begun, and not where a filter belongs.
    if (open.text !== "${" && (!/^[a-z]/.test(word.text) || /\|\s*\w*$/.test(open.text))) return null;
    const options = offers().map((offer) => ({
      label: offer.reference,
      detail: offer.sample,
      apply: closeAfter,
    }));
    // Without this the list is asked for again at each key, and ignores a click that comes meanwhile.
    const validFor = (text: string) => NAME.test(text) && offers().length === options.length;
    return { from: word.from, options, validFor };
  };
  return [
    autocompletion({ override: [source], icons: false }),
    keymap.of([{ key: "Tab", run: acceptCompletion }]),
  ];
}

/** Writes a reference at the cursor, bare if the cursor is already inside `${…}`. */
export function insertReference(view: EditorView, path: string): void {
  const inside = OPEN_EXPRESSION.test(view.state.sliceDoc(0, view.state.selection.main.from));
  view.dispatch(view.state.replaceSelection(inside ? path : `\${${path}}`));
  view.focus();
}

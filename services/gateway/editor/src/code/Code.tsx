import { defaultKeymap } from "@codemirror/commands";
import { syntaxHighlighting } from "@codemirror/language";
import { Compartment, type Extension, Transaction } from "@codemirror/state";
import { dropCursor, EditorView, keymap, placeholder as showPlaceholder } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { useEffectEvent, useLayoutEffect, useRef } from "react";
import "./code.css";

export interface CodeProps {
  label: string;
  value: string;
  /** Without it the text is read-only. */
  onChange?(value: string): void;
  onView?(view: EditorView): void;
  /** Must keep its identity between renders. */
  extensions?: Extension;
  lines?: "one" | "many" | "page" | "diff";
  mono?: boolean;
  invalid?: boolean;
  placeholder?: string;
}

const options = new Compartment();
const ignoreEnter = keymap.of([{ key: "Enter", run: () => true }]);

/** CodeMirror as a controlled input. */
export function Code({
  label,
  value,
  onChange,
  onView,
  extensions,
  lines = "one",
  mono,
  invalid,
  placeholder,
}: CodeProps) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const editable = onChange !== undefined;
  const report = useEffectEvent((text: string) => onChange?.(text));
  const create = useEffectEvent(() => {
    const created = new EditorView({
      parent: host.current ?? undefined,
      doc: value,
      extensions: [
        options.of([]),
        keymap.of(defaultKeymap),
        dropCursor(),
        syntaxHighlighting(classHighlighter),
        EditorView.lineWrapping,
        EditorView.updateListener.of((update) => {
          const typed = update.transactions.some(
            (change) => change.docChanged && !change.annotation(Transaction.remote),
          );
          if (typed) report(update.state.doc.toString());
        }),
      ],
    });
    onView?.(created);
    return created;
  });

  useLayoutEffect(() => {
    const created = create();
    view.current = created;
    return () => created.destroy();
  }, []);

  useLayoutEffect(() => {
    const attributes = { "aria-label": label, "aria-invalid": String(Boolean(invalid)), tabindex: "0" };
    view.current?.dispatch({
      effects: options.reconfigure([
        extensions ?? [],
        lines === "one" ? ignoreEnter : [],
        placeholder ? showPlaceholder(placeholder) : [],
        EditorView.editable.of(editable && !host.current?.closest("fieldset:disabled")),
        EditorView.contentAttributes.of(attributes),
      ]),
    });
  }, [extensions, lines, placeholder, editable, label, invalid]);

  // A passive effect could run after the next key press, and put an older text back.
  useLayoutEffect(() => {
    const state = view.current?.state;
    if (!state || state.doc.eq(state.toText(value))) return;
    view.current?.dispatch({
      changes: { from: 0, to: state.doc.length, insert: value },
      selection: { anchor: Math.min(state.selection.main.head, state.toText(value).length) },
      annotations: Transaction.remote.of(true),
    });
  }, [value]);

  return (
    <div
      ref={host}
      className="code"
      data-lines={lines}
      data-mono={mono || undefined}
      data-invalid={invalid || undefined}
    />
  );
}

import { yaml } from "@codemirror/lang-yaml";
import { setDiagnostics } from "@codemirror/lint";
import { type EditorView, lineNumbers } from "@codemirror/view";
import { useEffect, useMemo, useState } from "react";
import { Code } from "../code/Code";
import { markReferences } from "../code/expressions";
import { useDesk, useDraft, useEditor } from "./state";

function lineAt({ state: { doc } }: EditorView, number: number) {
  const { from, to, text } = doc.line(Math.min(Math.max(number, 1), doc.lines));
  return { from: from + text.length - text.trimStart().length, to };
}

export function YamlView() {
  const editor = useEditor();
  const source = useDraft((draft) => draft.source);
  const problems = useDesk((desk) => desk.problems);
  const revealed = useDesk((desk) => desk.revealed);
  const [view, setView] = useState<EditorView>();
  const extensions = useMemo(() => [yaml(), lineNumbers(), markReferences], []);

  useEffect(() => {
    if (!view) return;
    const diagnostics = problems
      .filter(({ line }) => line > 0)
      .map(({ line, blocking, message, fix }) => ({
        ...lineAt(view, line),
        severity: blocking ? ("error" as const) : ("warning" as const),
        message: `${message} ${fix}`,
      }));
    view.dispatch(setDiagnostics(view.state, diagnostics));
  }, [view, problems]);

  useEffect(() => {
    if (!view || !revealed?.line) return;
    const { from, to } = lineAt(view, revealed.line);
    view.dispatch({ selection: { anchor: from, head: to }, scrollIntoView: true });
    view.focus();
  }, [view, revealed]);

  const onChange = editor.readOnly
    ? undefined
    : (text: string) => editor.draft.getState().setSource(text, "yaml");
  return (
    <Code
      label="Workflow file"
      lines="page"
      mono
      extensions={extensions}
      value={source}
      onChange={onChange}
      onView={setView}
    />
  );
}

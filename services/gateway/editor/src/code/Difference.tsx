import { yaml } from "@codemirror/lang-yaml";
import { unifiedMergeView } from "@codemirror/merge";
import { lineNumbers } from "@codemirror/view";
import { useMemo } from "react";
import { Code } from "./Code";

/** Lines that only `before` has are red; those that only `after` has are green. */
export function Difference({ before, after }: { before: string; after: string }) {
  const extensions = useMemo(
    () => [
      yaml(),
      lineNumbers(),
      unifiedMergeView({ original: before, mergeControls: false, collapseUnchanged: {} }),
    ],
    [before],
  );
  return (
    <Code key={before + after} label="Difference" value={after} extensions={extensions} lines="diff" mono />
  );
}

import { useHotkeys, useWindowEvent } from "@mantine/hooks";
import { removeSteps } from "../draft/edits";
import { copy, duplicate, paste } from "./commands";
import { useEditor } from "./state";

const inDialog = () => document.activeElement?.closest("[role=dialog]");
const isTyping = () =>
  inDialog() ||
  document.activeElement?.closest(
    "input:not([type=radio], [type=checkbox]), textarea, [contenteditable=true]",
  );

export function useShortcuts(save: () => void): void {
  const editor = useEditor();
  const selected = () => editor.desk.getState().selected;
  const unlessInDialog = (act: () => void) => (event: KeyboardEvent) => {
    if (inDialog() || editor.readOnly) return;
    event.preventDefault();
    act();
  };
  const { undo, redo } = editor.draft.getState();
  const keys = {
    "mod+S": save,
    "mod+Z": undo,
    "mod+shift+Z": redo,
    "mod+Y": redo,
    "mod+D": () => duplicate(editor, selected()),
  };
  useHotkeys(
    Object.entries(keys).map(([key, act]) => [key, unlessInDialog(act), { preventDefault: false }]),
    [],
    true,
  );

  // Clipboard events, unlike the clipboard API, work on plain HTTP and ask for no permission.
  const copySelected = (event: ClipboardEvent) => {
    if (isTyping() || selected().length === 0 || getSelection()?.toString()) return false;
    event.clipboardData?.setData("text/plain", copy(editor, selected()));
    event.preventDefault();
    return true;
  };
  useWindowEvent("copy", copySelected);
  useWindowEvent("cut", (event) => copySelected(event) && editor.edit(removeSteps(selected())));
  useWindowEvent(
    "paste",
    (event) => isTyping() || paste(editor, event.clipboardData?.getData("text/plain") ?? ""),
  );
}

import { EditorView } from "@codemirror/view";
import { TextInput } from "@mantine/core";
import { use, useMemo } from "react";
import { fromTyped, type Json, toText, toTyped } from "../api/json";
import { Code, type CodeProps } from "../code/Code";
import { FormSurroundings, useLocal, type WidgetProps } from "./context";
import type { Setting } from "./schema";

/** How typed text becomes a value. What does not fit stays text, for the check to explain or `${…}` to fill. */
export const READINGS: Record<
  Setting["inner"],
  { show(value: Json | undefined): string; read(text: string): Json }
> = {
  text: { show: (value) => toText(value ?? ""), read: (text) => text },
  number: {
    show: (value) => toText(value ?? ""),
    read: (text) => (/^-?\d+\.\d+$/.test(text.trim()) ? Number(text) : fromTyped(text)),
  },
  any: { show: toTyped, read: fromTyped },
};

/** A text box that marks and completes references where the form allows them. */
export function TextBox(props: CodeProps) {
  const { references, onField } = use(FormSurroundings);
  const extensions = useMemo(
    () => [
      references ?? [],
      props.extensions ?? [],
      EditorView.domEventHandlers({ focus: (_event, view) => void onField?.(view) }),
    ],
    [references, props.extensions, onField],
  );
  if (references || props.lines === "many") return <Code {...props} extensions={extensions} />;
  return (
    <TextInput
      flex={1}
      aria-label={props.label}
      autoComplete="off"
      placeholder={props.placeholder}
      error={props.invalid}
      value={props.value}
      onChange={(event) => props.onChange?.(event.target.value)}
    />
  );
}

export function placeholderOf({ schema, widget }: Setting): string | undefined {
  if (widget === "duration" && typeof schema.default === "number") return `${schema.default}s`;
  const text = toText((schema.default ?? "") as Json);
  return ["", "[]", "{}"].includes(text) ? undefined : text;
}

type Props = WidgetProps &
  Pick<CodeProps, "lines" | "mono" | "extensions" | "placeholder"> & { reading?: Setting["inner"] };

export function TextField({ reading = "text", setting, value, onChange, placeholder, ...rest }: Props) {
  const { show, read } = READINGS[reading];
  const [text, setText] = useLocal({ value, onChange }, show, (typed) =>
    typed === "" ? undefined : read(typed),
  );
  return (
    <TextBox {...rest} value={text} onChange={setText} placeholder={placeholderOf(setting) ?? placeholder} />
  );
}

import type { Extension } from "@codemirror/state";
import type { EditorView } from "@codemirror/view";
import { type ComponentType, createContext, useRef, useState } from "react";
import { type Json, writeJson } from "../api/json";
import type { Setting } from "./schema";

export interface WidgetProps {
  label: string;
  value: Json | undefined;
  onChange(value: Json | undefined): void;
  setting: Setting;
  invalid?: boolean;
}

export interface Surroundings {
  /** More widgets, by their `x-widget` name. */
  widgets?: Record<string, ComponentType<WidgetProps>>;
  /** Set where text may hold `${…}`. */
  references?: Extension;
  /** Hears which text field a chosen reference should be written into. */
  onField?(view: EditorView): void;
  problems?: { setting: string; message: string; fix: string; blocking: boolean }[];
  /** Shown in the secret fields of something that is already stored. */
  secretPlaceholder?: string;
}

export const FormSurroundings = createContext<Surroundings>({});

/**
 * A widget's own form of a value, such as half-typed JSON or a row with no name yet. It is
 * rebuilt only when the value changes from outside, as by undo.
 */
export function useLocal<Local>(
  { value, onChange }: Pick<WidgetProps, "value" | "onChange">,
  toLocal: (value: Json | undefined) => Local,
  toValue: (local: Local) => Json | undefined,
): [Local, (local: Local) => void] {
  const text = writeJson(value);
  const [state, setState] = useState(() => ({ text, local: toLocal(value) }));
  // The form library reports changes a little late, so several of this widget's own may be on their way back.
  const echoes = useRef<string[]>([]);
  if (text !== state.text) {
    const echo = echoes.current.indexOf(text);
    echoes.current = echo < 0 ? [] : echoes.current.slice(echo + 1);
    setState({ text, local: echo < 0 ? toLocal(value) : state.local });
  }
  const change = (local: Local) => {
    const next = toValue(local);
    setState((before) => ({ ...before, local }));
    if (writeJson(next) === (echoes.current.at(-1) ?? text)) return;
    echoes.current.push(writeJson(next));
    onChange(next);
  };
  return [state.local, change];
}

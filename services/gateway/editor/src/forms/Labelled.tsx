import { Group, Stack, Text } from "@mantine/core";
import { type ReactNode, use } from "react";
import { FormSurroundings } from "./context";

interface Props {
  /** The name by which problems refer to it, such as `to` or `retry.every`. */
  name: string;
  label: string;
  description?: string;
  required?: boolean;
  /** Puts the control on the label's line. */
  inline?: boolean;
  /** Leaves out the problems' text, where the fields inside show it or the empty control says enough. */
  quiet?: boolean;
  children: ReactNode;
}

export function useProblems(name: string) {
  return (use(FormSurroundings).problems ?? []).filter(
    ({ setting }) => setting === name || setting.startsWith(`${name}.`),
  );
}

/** Descriptions and problems mark names with backticks. */
export function Prose({ text }: { text: string }) {
  return text.split("`").map((part, index) =>
    index % 2 ? (
      <code key={index} className="mono">
        {part}
      </code>
    ) : (
      part
    ),
  );
}

export function Description({ text }: { text: string | undefined }) {
  return (
    text && (
      <Text size="xs" c="dimmed" lh={1.4}>
        <Prose text={text} />
      </Text>
    )
  );
}

export function ProblemLines({ name }: { name: string }) {
  return useProblems(name).map(({ message, fix, blocking, setting }) => (
    <Text
      key={setting + message}
      size="xs"
      c={blocking ? "var(--red)" : "var(--amber)"}
      style={{ overflowWrap: "anywhere" }}
    >
      <Prose text={`${message} ${fix}`} />
    </Text>
  ));
}

export function Labelled({ name, label, description, required, inline, quiet, children }: Props) {
  return (
    <Stack gap={4} data-setting={name}>
      <Group justify="space-between" wrap="nowrap">
        <Text size="sm" fw={550}>
          {label}
          {required && <span style={{ color: "var(--red)" }}> *</span>}
        </Text>
        {inline && children}
      </Group>
      {!inline && children}
      {!quiet && <ProblemLines name={name} />}
      <Description text={description} />
    </Stack>
  );
}

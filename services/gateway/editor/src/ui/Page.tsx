import { Group, Stack, Text, Title } from "@mantine/core";
import { useDocumentTitle } from "@mantine/hooks";
import type { ReactNode } from "react";

interface Props {
  title: string;
  hint?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

function Heading({ title, hint, actions, order }: Omit<Props, "children"> & { order: 1 | 2 }) {
  return (
    <Group justify="space-between" align={hint ? "flex-end" : "center"} gap="sm">
      <div style={{ flex: "1 1 260px" }}>
        <Title order={order}>{title}</Title>
        {hint && (
          <Text c="dimmed" size="sm" mt={2}>
            {hint}
          </Text>
        )}
      </div>
      <Group gap="xs">{actions}</Group>
    </Group>
  );
}

export function Page({ children, ...heading }: Props) {
  useDocumentTitle(`${heading.title} · Relay`);
  return (
    <Stack className="page" gap="lg">
      <Heading {...heading} order={1} />
      {children}
    </Stack>
  );
}

export function Section({ children, ...heading }: Props) {
  return (
    <Stack component="section" aria-label={heading.title} gap="sm">
      <Heading {...heading} order={2} />
      {children}
    </Stack>
  );
}

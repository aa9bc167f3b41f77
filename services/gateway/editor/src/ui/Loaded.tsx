import { ConnectError } from "@connectrpc/connect";
import { Button, Skeleton, Stack, Text } from "@mantine/core";
import { type Icon, IconCloudOff } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { Notice, Tile, type Tone } from "./marks";

export interface Query<Data> {
  data: Data | undefined;
  error: Error | null;
  refetch(): unknown;
}

export function explain(error: unknown): string {
  const failure = ConnectError.from(error);
  const unreachable = failure.cause instanceof TypeError && /fetch|load/i.test(failure.rawMessage);
  return unreachable ? "Relay cannot be reached." : failure.rawMessage;
}

export interface EmptyProps {
  icon: Icon;
  title: string;
  hint?: ReactNode;
  action?: ReactNode;
  tone?: Tone;
}

export function Empty({ icon, title, hint, action, tone = "grey" }: EmptyProps) {
  return (
    <Stack className="card" align="center" gap={4} px="md" py={44} ta="center">
      <Tile icon={icon} tone={tone} size={44} />
      <Text fw={600} mt={8}>
        {title}
      </Text>
      <Text c="dimmed" size="sm" maw={440} mb={action ? 10 : 0}>
        {hint}
      </Text>
      {action}
    </Stack>
  );
}

interface LoadedProps<Data> {
  query: Query<Data>;
  /** What is being loaded, as in "The jobs could not be loaded". */
  what: string;
  compact?: boolean;
  children(data: Data): ReactNode;
}

/** Loading, failed with Retry, or the data, which stays in view when only a refresh fails. */
export function Loaded<Data>({ query, what, compact, children }: LoadedProps<Data>) {
  const retry = (
    <Button size="compact-sm" variant="default" style={{ flex: "none" }} onClick={() => query.refetch()}>
      Retry
    </Button>
  );
  if (query.data !== undefined) {
    return (
      <>
        {query.error && (
          <Notice tone="amber" action={retry}>
            The {what} could not be refreshed. {explain(query.error)}
          </Notice>
        )}
        {children(query.data)}
      </>
    );
  }
  if (query.error) {
    const title = `The ${what} could not be loaded`;
    return compact ? (
      <Notice tone="red" action={retry}>
        {title}. {explain(query.error)}
      </Notice>
    ) : (
      <Empty icon={IconCloudOff} tone="red" title={title} hint={explain(query.error)} action={retry} />
    );
  }
  return (
    <Stack role="status" aria-busy aria-label={`Loading the ${what}`} gap="xs">
      {(compact ? [1] : [1, 0.7, 0.4]).map((opacity) => (
        <Skeleton key={opacity} height={compact ? 34 : 48} opacity={opacity} />
      ))}
    </Stack>
  );
}

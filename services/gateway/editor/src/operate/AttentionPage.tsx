import { useQuery } from "@connectrpc/connect-query";
import { Stack, Text } from "@mantine/core";
import { IconCircleCheck } from "@tabler/icons-react";
import { LIVE, rpc } from "../api/client";
import { Empty, Loaded } from "../ui/Loaded";
import { Page } from "../ui/Page";
import { AttentionCard } from "./AttentionCard";

export function AttentionPage() {
  const list = useQuery(rpc.listAttention, {}, LIVE);
  return (
    <Page title="Attention" hint="Everything that needs a person, oldest first.">
      <Loaded query={list} what="attention list">
        {({ entries, total }) => (
          <Stack gap="xs">
            {entries.length === 0 && (
              <Empty
                icon={IconCircleCheck}
                tone="green"
                title="Nothing needs you"
                hint="Approvals, unknown outcomes, broken triggers, storages and services that are down, incomplete deliveries and stuck seats appear here."
              />
            )}
            {entries.map((entry) => (
              <AttentionCard key={entry.id} entry={entry} />
            ))}
            {total > entries.length && (
              <Text size="sm" c="dimmed">
                {(total - entries.length).toLocaleString()} more appear as these are dealt with.
              </Text>
            )}
          </Stack>
        )}
      </Loaded>
    </Page>
  );
}

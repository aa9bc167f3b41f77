import { Button, Group } from "@mantine/core";
import { useState } from "react";

/** Walks through a list by page token, starting again whenever `filter` changes. */
export function usePaging(filter = "") {
  const [state, setState] = useState({ filter, tokens: [] as string[] });
  const tokens = state.filter === filter ? state.tokens : [];
  return {
    pageToken: tokens.at(-1) ?? "",
    pager: (nextToken: string) =>
      (tokens.length > 0 || nextToken !== "") && (
        <Group justify="flex-end" gap="xs">
          <Button
            variant="default"
            size="xs"
            disabled={tokens.length === 0}
            onClick={() => setState({ filter, tokens: tokens.slice(0, -1) })}
          >
            Previous
          </Button>
          <Button
            variant="default"
            size="xs"
            disabled={!nextToken}
            onClick={() => setState({ filter, tokens: [...tokens, nextToken] })}
          >
            Next
          </Button>
        </Group>
      ),
  };
}

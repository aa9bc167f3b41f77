import { Group, Stack, Text } from "@mantine/core";
import { IconCheck, IconCopy } from "@tabler/icons-react";
import { type ReactNode, useState } from "react";
import { IconButton } from "./marks";

interface Props {
  /** What the text is, as in "Copy the URL". */
  what: string;
  text: string;
  masked?: boolean;
  extra?: ReactNode;
}

export function Copyable({ what, text, masked, extra }: Props) {
  const [state, setState] = useState<"idle" | "copied" | "failed">("idle");
  const copy = async () => {
    try {
      // Browsers have no clipboard at all on plain HTTP from another machine.
      await navigator.clipboard.writeText(text);
      setState("copied");
    } catch {
      setState("failed");
    }
  };
  const hidden = masked && state !== "failed";
  return (
    <Stack gap={4}>
      <Group className="data" gap={2} wrap="nowrap" align="flex-start" py={3} pr={3}>
        <code style={{ flex: 1, padding: "5px 0", font: "inherit", userSelect: hidden ? "none" : "all" }}>
          {hidden ? "•".repeat(24) : text}
        </code>
        {extra}
        <IconButton
          label={state === "copied" ? "Copied" : `Copy the ${what}`}
          icon={state === "copied" ? IconCheck : IconCopy}
          onClick={copy}
          onBlur={() => state === "copied" && setState("idle")}
        />
      </Group>
      {state === "failed" && (
        <Text role="alert" size="xs" c="var(--red)">
          The {what} could not be copied. Select the text above and copy it by hand.
        </Text>
      )}
    </Stack>
  );
}

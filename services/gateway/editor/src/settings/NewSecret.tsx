import { Stack, Text } from "@mantine/core";
import { IconEye, IconEyeOff } from "@tabler/icons-react";
import { useState } from "react";
import { Copyable } from "../ui/Copyable";
import { IconButton } from "../ui/marks";

export function generateSecret(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(24)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
}

/** A secret made in this browser. Once it is saved, no page or API gives it back. */
export function NewSecret({ secret }: { secret: string }) {
  const [revealed, setRevealed] = useState(false);
  const reveal = (
    <IconButton
      label={revealed ? "Hide the secret" : "Reveal the secret"}
      icon={revealed ? IconEyeOff : IconEye}
      onClick={() => setRevealed(!revealed)}
    />
  );
  return (
    <Stack gap={4}>
      <Copyable what="secret" text={secret} masked={!revealed} extra={reveal} />
      <Text size="xs" c="dimmed">
        Copy it now. Once it is saved it cannot be shown again.
      </Text>
    </Stack>
  );
}

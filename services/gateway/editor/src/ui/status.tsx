import {
  type Icon,
  IconAlertTriangle,
  IconBan,
  IconCheck,
  IconClock,
  IconCopyOff,
  IconHourglass,
  IconLoader2,
  IconMasksTheater,
  IconPlayerSkipForward,
  IconRefresh,
  IconX,
} from "@tabler/icons-react";
import { words } from "./format";
import { Pill, type Tone } from "./marks";

const LOOKS: Record<string, { tone: Tone; icon: Icon }> = {
  queued: { tone: "grey", icon: IconClock },
  running: { tone: "blue", icon: IconLoader2 },
  waiting: { tone: "iris", icon: IconHourglass },
  retrying: { tone: "amber", icon: IconRefresh },
  succeeded: { tone: "green", icon: IconCheck },
  warning: { tone: "amber", icon: IconAlertTriangle },
  failed: { tone: "red", icon: IconX },
  cancelled: { tone: "grey", icon: IconBan },
  blocked: { tone: "pink", icon: IconCopyOff },
  skipped: { tone: "grey", icon: IconPlayerSkipForward },
  rehearsed: { tone: "teal", icon: IconMasksTheater },
};

export function statusTone(status: string): Tone {
  return LOOKS[status]?.tone ?? "grey";
}

export function StatusIcon({ status, size = 13 }: { status: string; size?: number }) {
  const Glyph = LOOKS[status]?.icon ?? IconClock;
  return <Glyph size={size} stroke={2.4} className={status === "running" ? "spin" : undefined} aria-hidden />;
}

export function Status({ status }: { status: string }) {
  return (
    <Pill tone={statusTone(status)}>
      <StatusIcon status={status} />
      {status === "retrying" ? "Waiting to retry" : words(status)}
    </Pill>
  );
}

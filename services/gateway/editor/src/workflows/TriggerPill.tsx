import type { TriggerState } from "../gen/relay/api/v1/triggers_pb";
import { words } from "../ui/format";
import { Pill } from "../ui/marks";

export function TriggerPill({ trigger }: { trigger: TriggerState }) {
  if (trigger.testOnly) return <Pill tone="iris">Listening for a test</Pill>;
  const tone = trigger.state === "armed" ? "green" : trigger.state === "problem" ? "red" : "amber";
  return <Pill tone={tone}>{words(trigger.state)}</Pill>;
}

import { Button, Group, Stack, Text, UnstyledButton } from "@mantine/core";
import { useState } from "react";
import { useRole } from "../access/session";
import { api } from "../api/client";
import { useAction } from "../api/queries";
import type { Job, StepRun } from "../gen/relay/api/v1/jobs_pb";
import { confirmThen } from "../ui/dialogs";
import { formatDuration, words } from "../ui/format";
import { StatusIcon, statusTone } from "../ui/status";
import { elapsed, isUnderWay } from "./job";
import { Attempts, RunDetails, RunState } from "./RunDetails";
import "./timeline.css";

const ROWS = 100;
const KINDS = { queued: "Queued", working: "Working", retry: "Waiting to retry", waiting: "Waiting" };
type Times = Partial<Record<keyof typeof KINDS, number>>;

function timesOf(run: StepRun): Times {
  const known = {
    queued: run.queuedSeconds * 1000,
    working: run.workingSeconds * 1000,
    retry: run.retryWaitSeconds * 1000,
  };
  const rest = Math.max(0, elapsed(run.startedAt, run.endedAt) - known.queued - known.working - known.retry);
  if (run.status === "running") return { ...known, working: known.working + rest };
  if (run.status === "retrying") return { ...known, retry: known.retry + rest };
  return { ...known, working: known.working || (rest < 1 ? 0.01 : 0), waiting: rest };
}

function wasRetried(run: StepRun): boolean {
  return run.attempts.some(({ retryInSeconds }) => retryInSeconds > 0);
}

function Bar({ start, times, span }: { start: number; times: Times; span: number }) {
  const parts = Object.entries(times).filter(([, ms]) => ms > 0);
  const total = parts.reduce((sum, [, ms]) => sum + ms, 0);
  const title = parts.map(([kind, ms]) => `${KINDS[kind as keyof Times]} ${formatDuration(ms)}`).join(", ");
  const share = (ms: number) => `${Math.min(100, (100 * ms) / span)}%`;
  return (
    <>
      <div className="timeline-track" title={title}>
        <div
          className="timeline-bar"
          style={{
            marginLeft: `min(${share(start)}, 100% - max(4px, ${share(total)}))`,
            width: share(total),
          }}
        >
          {parts.map(([kind, ms]) => (
            <div key={kind} data-time={kind} style={{ flexGrow: ms / total }} />
          ))}
        </div>
      </div>
      <Text size="xs" c="dimmed" ta="right">
        {formatDuration(total)}
      </Text>
    </>
  );
}

interface Props {
  job: Job;
  runs: StepRun[];
  /** The visit whose details are open. */
  open: number | undefined;
  onOpen(visit: number | undefined): void;
  /** Given while the node has more steps than `runs`. */
  fetchMore?(): void;
}

export function Timeline({ job, runs, open, onOpen, fetchMore }: Props) {
  const [limit, setLimit] = useState(ROWS);
  // Of a long loop, the first rows are drawn, and the last few that someone may have to act on.
  const notable = runs
    .slice(limit)
    .filter((run) => isUnderWay(run) || run.error)
    .slice(-ROWS / 5);
  const shown = runs.filter((run, index) => index < limit || run.visit === open || notable.includes(run));
  const showMore = () => {
    setLimit(limit + ROWS);
    if (limit + ROWS > runs.length) fetchMore?.();
  };
  const { canOperate } = useRole();
  const cancelStep = useAction((visit: number) => api.jobs.cancelStep({ jobId: job.id, visit }));
  const span = Math.max(1, elapsed(job.createdAt, job.endedAt));
  return (
    <section className="card timeline" aria-label="Timeline">
      <Group px={14} py={10} gap="md" fz="xs" c="dimmed" style={{ rowGap: 2 }}>
        <Text fw={600} size="sm" c="var(--mantine-color-text)" mr="auto">
          Timeline
        </Text>
        {Object.entries(KINDS).map(([kind, label]) => (
          <span key={kind}>
            <span className="timeline-key" data-time={kind} />
            {label}
          </span>
        ))}
      </Group>
      {/* Once the job has begun, its time in the queue is on the trigger's row. */}
      {runs.length === 0 && (
        <div className="timeline-row">
          <Text size="sm" c="dimmed" pl={32}>
            In the queue
          </Text>
          <Bar
            start={0}
            span={span}
            times={{ queued: elapsed(job.createdAt, job.startedAt ?? job.endedAt) }}
          />
        </div>
      )}
      {shown.map((run) => (
        <div key={run.visit} id={`visit-${run.visit}`}>
          <UnstyledButton
            className="timeline-row"
            aria-expanded={open === run.visit}
            onClick={() => onOpen(open === run.visit ? undefined : run.visit)}
          >
            <Group gap={10} wrap="nowrap">
              <span
                className="tile"
                role="img"
                aria-label={words(run.status)}
                data-tone={statusTone(run.status)}
                style={{ width: 22, height: 22, borderRadius: 11 }}
              >
                <StatusIcon status={run.status} />
              </span>
              <div style={{ minWidth: 0 }}>
                <Text size="sm" fw={560} truncate>
                  {run.slug}
                </Text>
                <Text size="xs" c="dimmed" truncate>
                  {[
                    run.position,
                    run.type,
                    run.status === "retrying" ? "waiting to retry" : run.outcome !== "success" && run.outcome,
                  ]
                    .filter(Boolean)
                    .join(" · ")}
                </Text>
              </div>
            </Group>
            <Bar start={elapsed(job.createdAt, run.startedAt)} span={span} times={timesOf(run)} />
          </UnstyledButton>
          <Stack className="timeline-body" gap="xs">
            <RunState run={run} />
            {open === run.visit ? <RunDetails run={run} /> : wasRetried(run) && <Attempts run={run} />}
            {canOperate && isUnderWay(run) && (
              <Button
                variant="default"
                size="compact-xs"
                ml="auto"
                onClick={() =>
                  confirmThen(
                    "Cancel step",
                    `Stop ${run.slug}? That ends the job, unless its workflow goes on after a cancelled step.`,
                    () => cancelStep.run(run.visit),
                  )
                }
              >
                Cancel step
              </Button>
            )}
          </Stack>
        </div>
      ))}
      {(shown.length < runs.length || fetchMore) && (
        <Group p="xs" justify="center">
          <Button size="xs" variant="default" onClick={showMore}>
            Show more steps
          </Button>
        </Group>
      )}
    </section>
  );
}

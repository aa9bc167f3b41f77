import { Group, Progress, Stack, Text } from "@mantine/core";
import type { ReactNode } from "react";
import { readJson, writeJson } from "../api/json";
import type { Progress as Amount, StepRun } from "../gen/relay/api/v1/jobs_pb";
import { formatBytes, formatDuration, words } from "../ui/format";
import { Notice } from "../ui/marks";
import { When } from "../ui/When";
import { isUnderWay } from "./job";

const SHOWN_CHARACTERS = 100_000;

function Part({ title, children }: { title: string; children: ReactNode }) {
  return (
    <Stack gap={4} role="group" aria-label={title}>
      <div className="eyebrow">{title}</div>
      {children}
    </Stack>
  );
}

export function Data({ title, json }: { title: string; json: string }) {
  const text = writeJson(readJson(json), 2);
  if (text === "" || text === "{}" || text === "null") return null;
  return (
    <Part title={title}>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <pre className="data" tabIndex={0}>
        {text.slice(0, SHOWN_CHARACTERS)}
        {text.length > SHOWN_CHARACTERS && "\n… cut short here. `relay job ID --json` prints all of it."}
      </pre>
    </Part>
  );
}

function ProgressBar({ progress: { done, total, unit, perSecond, secondsLeft } }: { progress: Amount }) {
  const amount = (value: number) =>
    unit === "bytes" ? formatBytes(value) : `${Math.round(value).toLocaleString()} ${unit}`;
  return (
    <Stack gap={4}>
      <Progress
        aria-label="Progress"
        size="sm"
        color="var(--blue)"
        value={total ? (100 * done) / total : 100}
        animated={!total}
        transitionDuration={500}
      />
      <Group justify="space-between" c="dimmed" fz="xs">
        <span>{total ? `${amount(done).replace(` ${unit}`, "")} of ${amount(total)}` : amount(done)}</span>
        <span>
          {[
            perSecond > 0 && `${amount(perSecond)}/s`,
            secondsLeft > 0 && `${formatDuration(secondsLeft * 1000)} left`,
          ]
            .filter(Boolean)
            .join(" · ")}
        </span>
      </Group>
    </Stack>
  );
}

/** What must be seen without a click: a failure, a wait and its reason, or progress. */
export function RunState({ run }: { run: StepRun }) {
  return (
    <>
      {run.error && (
        <Notice tone="red">
          <b>{words(run.error.kind)}.</b> {run.error.message}
        </Notice>
      )}
      {run.message && run.message !== run.error?.message && (
        <Notice tone={isUnderWay(run) ? "iris" : "grey"}>{run.message}</Notice>
      )}
      {run.progress && isUnderWay(run) && <ProgressBar progress={run.progress} />}
    </>
  );
}

export function Attempts({ run }: { run: StepRun }) {
  if (run.attempts.length === 0) return null;
  return (
    <Part title="Attempts">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
      <ol className="data attempts" tabIndex={0}>
        {run.attempts.map(({ at, what, result, retryInSeconds }, index) => (
          <li key={index}>
            <Text span inherit c="dimmed">
              <When at={at} />
            </Text>{" "}
            {what} → {result}
            {retryInSeconds > 0 && (
              <Text inherit c="var(--amber)">
                Again in {formatDuration(retryInSeconds * 1000)}
              </Text>
            )}
          </li>
        ))}
      </ol>
    </Part>
  );
}

export function RunDetails({ run }: { run: StepRun }) {
  return (
    <>
      <Text size="xs" c="dimmed">
        Queued {formatDuration(run.queuedSeconds * 1000)} · working{" "}
        {formatDuration(run.workingSeconds * 1000)} · waiting to retry{" "}
        {formatDuration(run.retryWaitSeconds * 1000)}
      </Text>
      <Attempts run={run} />
      {run.logs.length > 0 && (
        <Part title="Log">
          {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it */}
          <div className="data" tabIndex={0}>
            {run.logs.map((line, index) => (
              <div key={index}>
                <Text span inherit c="dimmed">
                  <When at={line.at} /> {line.level}
                </Text>{" "}
                {line.message}
              </div>
            ))}
          </div>
        </Part>
      )}
      <Data title="Error details" json={run.error?.detailsJson ?? ""} />
      <Data title="Received" json={run.settingsJson} />
      <Data title="Produced" json={run.outputsJson} />
    </>
  );
}

import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { useInfiniteQuery } from "@connectrpc/connect-query";
import { useMemo } from "react";
import { api, rpc } from "../api/client";
import { useAction } from "../api/queries";
import type { Mark } from "../canvas/elements";
import type { Workflow } from "../draft/workflow";
import type { Job, StepRun } from "../gen/relay/api/v1/jobs_pb";
import { complain, tell } from "../ui/dialogs";
import { count } from "../ui/format";

export const JOB_STATUSES = [
  "queued",
  "running",
  "waiting",
  "succeeded",
  "warning",
  "failed",
  "cancelled",
  "blocked",
];

const HELD_NOW =
  "A job is held now: it may have been resumed after the restored backup was made. If its work is not done, resume it again.";

export function isUnderWay({ status }: { status: string }): boolean {
  return ["queued", "running", "waiting", "retrying"].includes(status);
}

/** Milliseconds between two times, or until now when the second has not come. */
export function elapsed(from: Timestamp | undefined, to: Timestamp | undefined): number {
  return from ? Math.max(0, (to ? timestampMs(to) : Date.now()) - timestampMs(from)) : 0;
}

export interface JobRecord {
  job: Job;
  steps: StepRun[];
  itemJson: string;
}

/** A job with its history, followed closely while it is under way. */
export function useJob(id: string | undefined) {
  const query = useInfiniteQuery(
    rpc.getJob,
    { id, pageToken: "" },
    {
      enabled: Boolean(id),
      pageParamKey: "pageToken",
      getNextPageParam: (page) => page.nextPageToken || undefined,
      refetchInterval({ state }) {
        const job = state.data?.pages[0]?.job;
        // Someone else may resume a job that has failed.
        return job && isUnderWay(job)
          ? job.status === "waiting"
            ? 1500
            : 600
          : job?.resumable
            ? 5000
            : false;
      },
    },
  );
  const pages = query.data?.pages;
  const data = useMemo((): JobRecord | undefined => {
    const first = pages?.[0];
    return (
      first?.job && {
        job: first.job,
        itemJson: first.itemJson,
        steps: pages?.flatMap(({ steps }) => steps) ?? [],
      }
    );
  }, [pages]);
  const { error, refetch, hasNextPage, fetchNextPage } = query;
  return { data, error, refetch, hasNextPage, fetchNextPage };
}

/** What the graph shows of a job: each step's latest state, and the routes taken. */
export function marksOf(workflow: Workflow, runs: StepRun[]): Map<string, Mark> {
  const marks = new Map<string, Mark>();
  for (const run of runs) {
    const step = workflow.steps.get(run.slug);
    // The steps of a block that the job called belong to another graph.
    if (step?.type !== run.type) continue;
    const before = marks.get(run.slug);
    const outcome = [run.outcome, run.error?.kind ?? "", "error", "any"].find(
      (name) => run.next !== "" && step.routes[name] === run.next,
    );
    const keeps =
      before?.status &&
      (isUnderWay({ status: before.status }) || (before.status === "failed" && run.position !== ""));
    marks.set(run.slug, {
      status: keeps && !isUnderWay(run) ? before.status : run.status,
      runs: (before?.runs ?? 0) + 1,
      progress: isUnderWay(run) && run.progress?.total ? run.progress.done / run.progress.total : undefined,
      taken: [...new Set([...(before?.taken ?? []), outcome ?? run.outcome])],
    });
  }
  return marks;
}

export function useJobActions(onDone?: () => void) {
  const report = (verb: string, ids: string[], refused: { message: string }[]) => {
    if (refused.length < ids.length) tell(`${verb} ${count(ids.length - refused.length, "job")}.`);
    for (const message of new Set(refused.map((job) => job.message))) complain(message);
    onDone?.();
  };
  return {
    cancel: useAction(async (ids: string[]) =>
      report("Cancelled", ids, (await api.jobs.cancelJobs({ ids })).refused),
    ),
    resume: useAction(async (ids: string[]) => {
      const { refused, heldIds } = await api.jobs.resumeJobs({ ids });
      report("Resumed", ids, [...refused, ...heldIds.map(() => ({ message: HELD_NOW }))]);
    }),
  };
}

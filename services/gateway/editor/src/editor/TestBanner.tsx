import { useQuery } from "@connectrpc/connect-query";
import { Button, CloseButton, Text } from "@mantine/core";
import { useEffect } from "react";
import { useSearchParams } from "react-router";
import { api, partingJobs, rpc } from "../api/client";
import { useAction } from "../api/queries";
import type { Test } from "../gen/relay/api/v1/jobs_pb";
import { isUnderWay, useJob, useJobActions } from "../jobs/job";
import { words } from "../ui/format";
import { explain } from "../ui/Loaded";
import { JobLink } from "../ui/links";
import { Status } from "../ui/status";
import { When } from "../ui/When";
import { useDesk, useEditor } from "./state";

/** Follows the test that was started here, or else the workflow's last one, and says how it is going. */
export function TestBanner({ started }: { started: Test | undefined }) {
  const editor = useEditor();
  const shown = useDesk((desk) => desk.showsTest);
  const asked = useSearchParams()[0].get("job");
  const follow = useQuery(
    rpc.getTest,
    { id: started?.id },
    {
      enabled: started?.state === "listening",
      refetchInterval: ({ state }) => (!state.data || state.data.test?.state === "listening" ? 500 : false),
    },
  );
  const test = follow.data?.test ?? started;
  const latest = useQuery(rpc.listJobs, { workflow: editor.id, modes: ["test", "rehearsal"], pageSize: 1 })
    .data?.jobs[0];
  const record = useJob(test?.jobId || asked || latest?.id);
  useEffect(() => editor.desk.setState({ lastTest: record.data }), [record.data, editor]);
  const isListening = test?.state === "listening";
  const jobId = test?.jobId || asked;
  useEffect(
    () => editor.desk.setState({ showsTest: Boolean(jobId) && !isListening }),
    [jobId, isListening, editor],
  );

  const stop = useAction(() => api.jobs.cancelTest({ id: test?.id }));
  const { cancel } = useJobActions();
  // A test left listening would take a real event with nobody watching.
  // Cancelling one that has had its event changes nothing.
  const listenerId = started?.state === "listening" ? started.id : undefined;
  useEffect(() => {
    if (!listenerId) return;
    const stopListening = () => void partingJobs.cancelTest({ id: listenerId }).catch(console.warn);
    window.addEventListener("pagehide", stopListening);
    return () => {
      window.removeEventListener("pagehide", stopListening);
      stopListening();
    };
  }, [listenerId]);

  const job = shown ? record.data?.job : undefined;
  const trouble = follow.error ?? record.error;
  if (!isListening && !job && test?.state !== "expired") return null;
  return (
    <div className="test-banner" role="status" aria-label="Test">
      {isListening && (
        <>
          <span className="listening" />
          <Text size="sm" flex={1}>
            <b>Listening</b> for the next event, until <When at={test.expiresAt} />.{" "}
            {trouble && explain(trouble)}
          </Text>
          <Button size="compact-xs" variant="default" loading={stop.busy} onClick={() => stop.run()}>
            Stop
          </Button>
        </>
      )}
      {!job && test?.state === "expired" && (
        <Text size="sm">No event came in time, so the test has stopped listening.</Text>
      )}
      {job && (
        <>
          <Status status={job.status} />
          <Text size="sm" flex={1} lineClamp={2}>
            <b>{job.mode === "production" ? "Job" : words(job.mode)}</b> <JobLink id={job.id} />{" "}
            {trouble ? explain(trouble) : job.message}
          </Text>
          {isUnderWay(job) && !editor.readOnly && (
            <Button
              size="compact-xs"
              variant="default"
              loading={cancel.busy}
              onClick={() => cancel.run([job.id])}
            >
              Cancel
            </Button>
          )}
          <CloseButton
            size="sm"
            aria-label="Hide the test's path"
            onClick={() => editor.desk.setState({ showsTest: false })}
          />
        </>
      )}
    </div>
  );
}

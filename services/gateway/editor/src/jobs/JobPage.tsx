import { useQuery } from "@connectrpc/connect-query";
import { Button, Group, Stack } from "@mantine/core";
import { IconBan, IconListDetails, IconPlayerPlay, IconReload } from "@tabler/icons-react";
import { type ReactNode, useMemo, useState } from "react";
import { Link, useNavigate, useParams } from "react-router";
import { useRole } from "../access/session";
import { api, LIVE, rpc } from "../api/client";
import { useAction } from "../api/queries";
import { Graph } from "../canvas/Graph";
import { read } from "../draft/store";
import type { Job, StepRun } from "../gen/relay/api/v1/jobs_pb";
import { AttentionCard } from "../operate/AttentionCard";
import { useCatalog } from "../steps/catalog";
import { confirmThen } from "../ui/dialogs";
import { formatDuration, words } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { JobLink, shortId, WorkflowLink } from "../ui/links";
import { Notice, Pill } from "../ui/marks";
import { Page, Section } from "../ui/Page";
import { usePaging } from "../ui/paging";
import { Status, statusTone } from "../ui/status";
import { When } from "../ui/When";
import { JobRows } from "./JobRows";
import { elapsed, isUnderWay, marksOf, useJob, useJobActions } from "./job";
import { Data } from "./RunDetails";
import { Timeline } from "./Timeline";

function Actions({ job }: { job: Job }) {
  const navigate = useNavigate();
  const { canOperate, isAdmin } = useRole();
  const { cancel, resume } = useJobActions();
  const again = useAction(async () => navigate(`/jobs/${(await api.jobs.runAgain({ id: job.id })).jobId}`));
  if (!canOperate) return null;
  const resumeButton = job.resumable && (
    <Button
      leftSection={<IconPlayerPlay size={16} />}
      loading={resume.busy}
      onClick={() => resume.run([job.id])}
    >
      Resume
    </Button>
  );
  if (isUnderWay(job)) {
    const ask = () =>
      confirmThen("Cancel job", "Stop this job, and the children that it waits for? This is final.", () =>
        cancel.run([job.id]),
      );
    return (
      <>
        <Button variant="default" leftSection={<IconBan size={16} />} loading={cancel.busy} onClick={ask}>
          Cancel
        </Button>
        {resumeButton}
      </>
    );
  }
  return (
    <>
      {isAdmin && (
        <Button variant="default" component={Link} to={`/workflows/${job.workflow}?job=${job.id}`}>
          Open in the editor
        </Button>
      )}
      <Button
        variant="default"
        leftSection={<IconReload size={16} />}
        loading={again.busy}
        onClick={() => again.run()}
      >
        Run again
      </Button>
      {resumeButton}
    </>
  );
}

function Facts({ job }: { job: Job }) {
  const facts: Record<string, ReactNode> = {
    Status: (
      <Group gap={6}>
        <Status status={job.status} />
        {job.mode !== "production" && <Pill tone="iris">{words(job.mode)}</Pill>}
      </Group>
    ),
    Workflow: (
      <>
        <WorkflowLink id={job.workflow} />, {job.version ? `version ${job.version}` : "a draft"}
      </>
    ),
    File: job.fileName,
    Accepted: <When at={job.createdAt} />,
    [isUnderWay(job) ? "So far" : "Took"]:
      job.startedAt && formatDuration(elapsed(job.startedAt, job.endedAt)),
    Parent: job.parentId && <JobLink id={job.parentId} />,
  };
  return (
    <Group
      component="dl"
      className="card"
      m={0}
      px={18}
      py={14}
      gap={44}
      align="flex-start"
      style={{ rowGap: 12 }}
    >
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt className="eyebrow">{name}</dt>
              <dd style={{ margin: "4px 0 0", lineHeight: "22px", overflowWrap: "anywhere" }}>{value}</dd>
            </div>
          ),
      )}
    </Group>
  );
}

function PathTaken({
  id,
  runs,
  slug,
  onPick,
}: {
  id: string;
  runs: StepRun[];
  slug: string | undefined;
  onPick(slug?: string): void;
}) {
  const catalog = useCatalog();
  const file = useQuery(rpc.getJob, { id, withSource: true }, { staleTime: "static" });
  const source = file.data?.source ?? "";
  const workflow = useMemo(() => read(source).workflow, [source]);
  const marks = useMemo(() => marksOf(workflow, runs), [workflow, runs]);
  const selected = useMemo(() => (slug ? [slug] : []), [slug]);
  return (
    <section className="card job-graph" aria-label="Path taken">
      <Loaded query={file.data ? catalog : { ...file, data: undefined }} what="graph" compact>
        {(catalog) => (
          <Graph
            {...{ workflow, catalog, marks, selected }}
            onSelected={(slugs) => onPick(slugs.at(-1))}
            nodesDraggable={false}
            nodesConnectable={false}
            edgesFocusable={false}
            deleteKeyCode={null}
            preventScrolling={false}
          />
        )}
      </Loaded>
    </section>
  );
}

function Children({ job }: { job: Job }) {
  const { pageToken, pager } = usePaging();
  const children = useQuery(rpc.listJobs, { parentId: job.id, pageToken }, LIVE);
  if (!children.data?.jobs.length) return null;
  return (
    <Section title="Child jobs">
      <Loaded query={children} what="child jobs">
        {({ jobs }) => <JobRows jobs={jobs} empty={{ icon: IconListDetails, title: "No child jobs" }} />}
      </Loaded>
      {pager(children.data.nextPageToken)}
    </Section>
  );
}

function JobView({ id }: { id: string }) {
  const record = useJob(id);
  const attention = useQuery(rpc.listAttention, {}, LIVE).data?.entries.filter(({ jobId }) => jobId === id);
  const [open, setOpen] = useState<number>();
  return (
    <Page
      title={`Job ${shortId(id)}`}
      hint={<span className="mono">{id}</span>}
      actions={record.data && <Actions job={record.data.job} />}
    >
      <Loaded query={record} what="job">
        {({ job, steps, itemJson }) => (
          <>
            <Facts job={job} />
            {/* The timeline shows what is running, and an attention entry about a step says the same with buttons. */}
            {job.message &&
              job.status !== "running" &&
              (job.held ||
                !attention?.some(({ kind }) => kind === "approval" || kind === "outcome_unknown")) && (
                <Notice tone={statusTone(job.status)}>
                  {job.reason && !isUnderWay(job) && <b>{words(job.reason)}. </b>}
                  {job.message}
                </Notice>
              )}
            {attention?.map((entry) => (
              <AttentionCard key={entry.id} entry={entry} />
            ))}
            <div className="job-columns">
              <PathTaken
                id={id}
                runs={steps}
                slug={steps.find(({ visit }) => visit === open)?.slug}
                onPick={(slug) => {
                  const visit = steps.findLast((run) => run.slug === slug)?.visit;
                  setOpen(visit);
                  document.getElementById(`visit-${visit}`)?.scrollIntoView({ block: "nearest" });
                }}
              />
              <Stack>
                <Timeline
                  job={job}
                  runs={steps}
                  open={open}
                  onOpen={setOpen}
                  fetchMore={record.hasNextPage ? record.fetchNextPage : undefined}
                />
                <Data title="Outputs" json={job.outputsJson} />
                <Data title="File" json={itemJson} />
                <Data title="Trigger" json={job.triggerJson} />
              </Stack>
            </div>
            <Children job={job} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

export function JobPage() {
  const { id = "" } = useParams();
  return <JobView key={id} id={id} />;
}

import { Button, Group, Stack, Text, Textarea, TextInput } from "@mantine/core";
import {
  IconArmchair,
  IconBell,
  IconBoltOff,
  IconBug,
  IconCloudOff,
  IconDatabaseOff,
  IconFileAlert,
  IconHelpHexagon,
  IconHistory,
  IconMailOff,
  IconPhotoVideo,
  IconUserCheck,
  IconVersions,
} from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "react-router";
import { useRole } from "../access/session";
import { api } from "../api/client";
import { useAction } from "../api/queries";
import type { AttentionEntry } from "../gen/relay/api/v1/attention_pb";
import { useJobActions } from "../jobs/job";
import { complain, confirmThen, FormDialog, tell } from "../ui/dialogs";
import { count, words } from "../ui/format";
import { JobLink, WorkflowLink } from "../ui/links";
import { Tile } from "../ui/marks";
import { When } from "../ui/When";

const KINDS = {
  outcome_unknown: { title: "Unknown outcome", icon: IconHelpHexagon, tone: "amber" },
  approval: { title: "Approval", icon: IconUserCheck, tone: "iris" },
  trigger: { title: "Broken trigger", icon: IconBoltOff, tone: "red" },
  incomplete_delivery: { title: "Incomplete delivery", icon: IconFileAlert, tone: "amber" },
  file_changed: { title: "File changed", icon: IconFileAlert, tone: "amber" },
  job_chain: { title: "Chain of jobs", icon: IconFileAlert, tone: "amber" },
  seat: { title: "Seat not signed out", icon: IconArmchair, tone: "amber" },
  iconik_report: { title: "Iconik not told", icon: IconPhotoVideo, tone: "amber" },
  held_jobs: { title: "Held jobs", icon: IconHistory, tone: "amber" },
  kept_in_scratch: { title: "Kept in a working folder", icon: IconFileAlert, tone: "amber" },
  left_aside: { title: "File set aside", icon: IconFileAlert, tone: "amber" },
  storage: { title: "Storage away", icon: IconDatabaseOff, tone: "red" },
  service: { title: "Service down", icon: IconCloudOff, tone: "red" },
  workflow: { title: "Workflow cannot run here", icon: IconVersions, tone: "red" },
  outbox: { title: "Job's news held up", icon: IconMailOff, tone: "amber" },
  set_aside: { title: "Job set aside", icon: IconBug, tone: "red" },
} as const;

type Props = { entry: AttentionEntry };

function Outcome({ entry }: Props) {
  const [applied, setApplied] = useState<boolean>();
  const [values, setValues] = useState<Record<string, string>>({});
  const resolve = async () => {
    const { resumed } = await api.attention.resolveOutcome({
      id: entry.id,
      applied,
      values: applied ? values : {},
    });
    tell(resumed ? "The job goes on." : "Your answer is recorded.");
  };
  return (
    <>
      <Button size="xs" variant="default" onClick={() => setApplied(false)}>
        Not applied
      </Button>
      <Button size="xs" variant="default" onClick={() => setApplied(true)}>
        Applied
      </Button>
      {applied !== undefined && (
        <FormDialog
          title={applied ? "It was applied" : "It was not applied"}
          submit="Confirm"
          onSubmit={resolve}
          onClose={() => setApplied(undefined)}
        >
          <Text size="sm">
            {applied
              ? "Relay will not send it again. If the job stopped here, it goes on after this request."
              : "If the job stopped here, Relay sends it again. Check first: had it been applied, it would then be applied twice."}
          </Text>
          {applied &&
            entry.needs.map((name) => (
              <TextInput
                key={name}
                label={words(name)}
                required
                value={values[name] ?? ""}
                onChange={(event) => setValues({ ...values, [name]: event.target.value })}
              />
            ))}
        </FormDialog>
      )}
    </>
  );
}

function Approval({ entry }: Props) {
  const [approved, setApproved] = useState<boolean>();
  const [comment, setComment] = useState("");
  const verb = approved ? "Approve" : "Reject";
  return (
    <>
      <Button size="xs" variant="default" onClick={() => setApproved(false)}>
        Reject
      </Button>
      <Button size="xs" onClick={() => setApproved(true)}>
        Approve
      </Button>
      {approved !== undefined && (
        <FormDialog
          title={verb}
          submit={verb}
          onSubmit={() => api.attention.decideApproval({ id: entry.id, approved, comment })}
          onClose={() => setApproved(undefined)}
        >
          <Text size="sm">{entry.message}</Text>
          <Textarea
            label="Comment"
            placeholder="Optional"
            data-autofocus
            value={comment}
            onChange={(event) => setComment(event.target.value)}
          />
        </FormDialog>
      )}
    </>
  );
}

function Seat({ entry }: Props) {
  const release = useAction((forget: boolean) => api.catdv.releaseSeat({ id: entry.id, forget }));
  const ask = () =>
    confirmThen("Forget seat", "Relay stops counting this seat. Do this once CatDV shows it as free.", () =>
      release.run(true),
    );
  return (
    <>
      <Button size="xs" variant="default" onClick={ask}>
        Forget seat
      </Button>
      <Button size="xs" loading={release.busy} onClick={() => release.run(false)}>
        Sign out now
      </Button>
    </>
  );
}

/** Acts on every held job, a page at a time, and says how many it reached. */
async function forAllHeld(verb: string, act: (ids: string[]) => Promise<{ refused: { message: string }[] }>) {
  let [done, pageToken] = [0, ""];
  do {
    const page = await api.jobs.listJobs({ held: true, pageSize: 1000, pageToken });
    const ids = page.jobs.filter((job) => job.held).map((job) => job.id);
    const { refused } = await act(ids);
    for (const message of new Set(refused.map((job) => job.message))) complain(message);
    done += ids.length - refused.length;
    pageToken = page.nextPageToken;
  } while (pageToken);
  tell(`${verb} ${count(done, "job")}.`);
}

function HeldJobs() {
  const cancel = useAction(() => forAllHeld("Cancelled", (ids) => api.jobs.cancelJobs({ ids })));
  const resume = useAction(() => forAllHeld("Resumed", (ids) => api.jobs.resumeJobs({ ids })));
  const askToCancel = () =>
    confirmThen("Cancel held jobs", "Cancel every held job? This is final.", () => cancel.run());
  const askToResume = () =>
    confirmThen(
      "Resume held jobs",
      "A job that went on after the backup was made will do those steps again, and send their writes again.",
      () => resume.run(),
    );
  return (
    <>
      <Button size="xs" variant="default" loading={cancel.busy} onClick={askToCancel}>
        Cancel all
      </Button>
      <Button size="xs" variant="default" loading={resume.busy} onClick={askToResume}>
        Resume all
      </Button>
      <Button size="xs" component={Link} to="/jobs?held=1">
        Choose jobs
      </Button>
    </>
  );
}

function SetAside({ entry }: Props) {
  const { cancel, resume } = useJobActions();
  const ask = () =>
    confirmThen("Cancel job", "Stop this job? This is final.", () => cancel.run([entry.jobId]));
  return (
    <>
      <Button size="xs" variant="default" loading={cancel.busy} onClick={ask}>
        Cancel job
      </Button>
      <Button size="xs" loading={resume.busy} onClick={() => resume.run([entry.jobId])}>
        Resume job
      </Button>
    </>
  );
}

function Other({ entry }: Props) {
  const dismiss = useAction(() => api.attention.dismissAttention({ id: entry.id }));
  const isStorage = entry.kind === "storage";
  return (
    <>
      <Button size="xs" variant="default" loading={dismiss.busy} onClick={() => dismiss.run()}>
        Dismiss
      </Button>
      {(isStorage || (entry.step && !entry.jobId)) && (
        <Button
          size="xs"
          variant="default"
          component={Link}
          to={isStorage ? "/settings/storages" : `/workflows/${entry.workflow}?step=${entry.step}`}
        >
          {isStorage ? "Open storages" : "Open trigger"}
        </Button>
      )}
    </>
  );
}

export function AttentionCard({ entry }: Props) {
  const { canOperate } = useRole();
  const { title, ...look } = KINDS[entry.kind as keyof typeof KINDS] ?? {
    title: words(entry.kind),
    icon: IconBell,
    tone: "grey",
  };
  const [headline, ...rest] =
    entry.kind === "approval" ? [entry.message] : entry.message.split(/(?<=\.) (?=[A-Z])/);
  const details = rest.filter((sentence) => !entry.advice.includes(sentence)).join(" ");
  const Buttons =
    { outcome_unknown: Outcome, approval: Approval, seat: Seat, held_jobs: HeldJobs, set_aside: SetAside }[
      entry.kind
    ] ?? Other;
  return (
    <Group component="article" aria-label={title} className="card" p="md" align="flex-start">
      <Tile {...look} size={36} />
      <Stack gap={3} style={{ flex: "1 1 240px", overflowWrap: "anywhere" }}>
        <div className="eyebrow">{title}</div>
        <Text size="sm" fw={560}>
          {headline}
        </Text>
        {details && (
          <Text size="sm" c="dimmed">
            {details}
          </Text>
        )}
        <Text size="sm">{entry.advice}</Text>
        <Group gap="md" fz="xs" c="dimmed" mt={2} style={{ rowGap: 0 }}>
          <span>
            Since <When at={entry.since} />
          </span>
          {entry.workflow && (
            <span>
              <WorkflowLink id={entry.workflow} step={entry.step} /> {entry.step && `at ${entry.step}`}
            </span>
          )}
          {entry.jobId && (
            <span>
              Job <JobLink id={entry.jobId} />
            </span>
          )}
        </Group>
      </Stack>
      {canOperate && (
        <Group gap="xs" ml="auto">
          <Buttons entry={entry} />
        </Group>
      )}
    </Group>
  );
}

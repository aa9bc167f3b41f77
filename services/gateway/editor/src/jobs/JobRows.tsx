import { Group, Text } from "@mantine/core";
import { Link } from "react-router";
import type { Job } from "../gen/relay/api/v1/jobs_pb";
import { formatDuration, words } from "../ui/format";
import type { EmptyProps } from "../ui/Loaded";
import { shortId } from "../ui/links";
import { Pill } from "../ui/marks";
import { type Column, Rows } from "../ui/Rows";
import { Status } from "../ui/status";
import { When } from "../ui/When";
import { elapsed } from "./job";

function Summary({ job }: { job: Job }) {
  return (
    <>
      <Group gap={8} style={{ rowGap: 0 }}>
        <Link className="row-link" to={`/jobs/${job.id}`}>
          {job.workflow}
        </Link>
        {job.fileName && <span style={{ overflowWrap: "anywhere" }}>{job.fileName}</span>}
        {job.mode !== "production" && <Pill tone="iris">{words(job.mode)}</Pill>}
      </Group>
      <Text size="xs" c="dimmed" lineClamp={2} style={{ overflowWrap: "anywhere" }}>
        {job.message}
      </Text>
      <Text size="xs" c="dimmed" hiddenFrom="sm">
        <When at={job.createdAt} />
      </Text>
    </>
  );
}

export function JobRows({ jobs, empty, chooser }: { jobs: Job[]; empty: EmptyProps; chooser?: Column<Job> }) {
  return (
    <Rows
      rows={jobs}
      rowKey={({ id }) => id}
      empty={empty}
      columns={[
        chooser ?? false,
        { title: "Status", width: 130, cell: ({ status }) => <Status status={status} /> },
        { title: "Job", cell: (job) => <Summary job={job} /> },
        {
          title: "Id",
          wide: true,
          width: 110,
          cell: ({ id }) => (
            <Text span c="dimmed" size="xs" ff="monospace">
              {shortId(id)}
            </Text>
          ),
        },
        { title: "Accepted", wide: true, width: 170, cell: ({ createdAt }) => <When at={createdAt} /> },
        {
          title: "Took",
          wide: true,
          right: true,
          width: 120,
          cell: (job) => (job.startedAt ? formatDuration(elapsed(job.startedAt, job.endedAt)) : "–"),
        },
      ]}
    />
  );
}

import { useQuery } from "@connectrpc/connect-query";
import { Button, Group, Stack, Text } from "@mantine/core";
import { IconFileCertificate, IconFileSearch, IconListDetails } from "@tabler/icons-react";
import { useState } from "react";
import { useSearchParams } from "react-router";
import { LIVE, rpc } from "../api/client";
import { JobRows } from "../jobs/JobRows";
import { formatBytes, words } from "../ui/format";
import { Empty, Loaded } from "../ui/Loaded";
import { JobLink, WorkflowLink } from "../ui/links";
import { Pill, Tile } from "../ui/marks";
import { Page, Section } from "../ui/Page";
import { usePaging } from "../ui/paging";
import { Rows } from "../ui/Rows";
import { Search } from "../ui/Search";
import { When } from "../ui/When";

function Answers({ path }: { path: string }) {
  const query = useQuery(rpc.explainFile, { path: new TextEncoder().encode(path) }, LIVE);
  return (
    <Loaded query={query} what="answer">
      {({ answers }) => (
        <Stack gap="xs" component="section" aria-label="Answer">
          {answers.length === 0 && (
            <Empty
              icon={IconFileSearch}
              title="No watch folder has seen this file"
              hint="Try its full path."
            />
          )}
          {answers.map((answer) => (
            <Group
              key={`${answer.workflow} ${answer.trigger} ${answer.path}`}
              className="card"
              p="md"
              wrap="nowrap"
              align="flex-start"
            >
              <Tile icon={IconFileSearch} tone={answer.jobId ? "green" : "amber"} size={36} />
              <Stack gap={3} style={{ overflowWrap: "anywhere" }}>
                <Text size="sm" fw={560}>
                  {answer.message}
                </Text>
                <Group gap="md" fz="xs" c="dimmed" style={{ rowGap: 0 }}>
                  {!answer.message.includes(answer.path) && <span className="mono">{answer.path}</span>}
                  {answer.workflow && <WorkflowLink id={answer.workflow} step={answer.trigger} />}
                  {answer.jobId && <JobLink id={answer.jobId} />}
                </Group>
              </Stack>
            </Group>
          ))}
        </Stack>
      )}
    </Loaded>
  );
}

function FileJobs({ name }: { name: string }) {
  const { pageToken, pager } = usePaging(name);
  const query = useQuery(rpc.listJobs, { fileName: name, pageSize: 10, pageToken }, LIVE);
  return (
    <Section title="Jobs">
      <Loaded query={query} what="jobs">
        {({ jobs, nextPageToken }) => (
          <>
            <JobRows
              jobs={jobs}
              empty={{ icon: IconListDetails, title: "No job was started by a file of this name" }}
            />
            {pager(nextPageToken)}
          </>
        )}
      </Loaded>
    </Section>
  );
}

function Custody({ name }: { name: string }) {
  const { pageToken, pager } = usePaging(name);
  const query = useQuery(
    rpc.searchCustody,
    { query: name, pageSize: 20, pageToken },
    { refetchInterval: 5000 },
  );
  return (
    <Section
      title="Custody record"
      hint="Every verified copy, move, upload and delete. It outlives the history of jobs."
    >
      <Loaded query={query} what="custody record">
        {({ entries, nextPageToken }) => (
          <>
            <Rows
              rows={entries}
              rowKey={(_entry, index) => String(index)}
              empty={{
                icon: IconFileCertificate,
                title: name ? "Nothing is recorded for this name or checksum" : "Nothing is recorded yet",
              }}
              columns={[
                {
                  title: "What",
                  width: 100,
                  cell: ({ action }) => (
                    <Pill tone={action === "delete" ? "amber" : "green"}>{words(action)}</Pill>
                  ),
                },
                {
                  title: "File",
                  cell: (entry) => (
                    <div style={{ overflowWrap: "anywhere" }}>
                      <b style={{ fontWeight: 560 }}>{entry.name}</b>
                      <Text size="xs" c="dimmed">
                        {[entry.source, entry.destination].filter(Boolean).join(" → ")}
                      </Text>
                      <Text size="xs" c="dimmed" ff="monospace">
                        {entry.algorithm} {entry.checksum}
                      </Text>
                      <Text size="xs" c="dimmed" hiddenFrom="sm">
                        <When at={entry.at} />
                      </Text>
                    </div>
                  ),
                },
                { title: "Size", wide: true, right: true, width: 100, cell: ({ size }) => formatBytes(size) },
                { title: "Job", wide: true, cell: ({ jobId }) => <JobLink id={jobId} /> },
                { title: "When", wide: true, cell: ({ at }) => <When at={at} /> },
              ]}
            />
            {pager(nextPageToken)}
          </>
        )}
      </Loaded>
    </Section>
  );
}

export function FilesPage() {
  const [params, setParams] = useSearchParams();
  const asked = params.get("q") ?? "";
  const [typed, setTyped] = useState(asked);
  const name = asked.split("/").findLast(Boolean) ?? "";
  return (
    <Page
      title="Why has my file not started?"
      hint="Give a file's name or path. A checksum searches the custody record."
    >
      <Group
        component="form"
        role="search"
        gap="xs"
        wrap="nowrap"
        onSubmit={(event) => {
          event.preventDefault();
          setParams(typed.trim() ? { q: typed.trim() } : {});
        }}
      >
        <Search
          label="File name or path"
          placeholder="A001_C003.mov"
          size="md"
          flex={1}
          value={typed}
          onChange={setTyped}
        />
        <Button type="submit" size="md">
          Ask
        </Button>
      </Group>
      {asked && <Answers path={asked} />}
      {name && <FileJobs name={name} />}
      <Custody name={name} />
    </Page>
  );
}

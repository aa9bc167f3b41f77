import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { useQuery } from "@connectrpc/connect-query";
import { Button, Checkbox, Group, MultiSelect, Select, SimpleGrid, Text, TextInput } from "@mantine/core";
import { useDebouncedCallback } from "@mantine/hooks";
import { IconListDetails, IconSearch } from "@tabler/icons-react";
import { keepPreviousData } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { useSearchParams } from "react-router";
import { useRole } from "../access/session";
import { LIVE, rpc } from "../api/client";
import type { Job } from "../gen/relay/api/v1/jobs_pb";
import { confirmThen } from "../ui/dialogs";
import { count, words } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { shortId } from "../ui/links";
import { Page } from "../ui/Page";
import { usePaging } from "../ui/paging";
import { Search } from "../ui/Search";
import { WorkflowSelect } from "../workflows/WorkflowSelect";
import { JobRows } from "./JobRows";
import { isUnderWay, JOB_STATUSES, useJobActions } from "./job";

const SPANS = [
  { value: "1", label: "Last hour" },
  { value: "24", label: "Last 24 hours" },
  { value: "168", label: "Last 7 days" },
  { value: "range", label: "Between two times" },
];

function instant(ms: number) {
  return Number.isNaN(ms) ? undefined : timestampFromMs(ms);
}

/** The filters live in the address, so a view can be bookmarked or sent to a colleague. */
function useFilters() {
  const [params, setParams] = useSearchParams();
  const get = (name: string) => params.get(name) ?? "";
  const set = (name: string, value: string) => {
    const next = new URLSearchParams(location.search);
    if (value) next.set(name, value);
    else next.delete(name);
    setParams(next, { replace: true, flushSync: true });
  };
  const [time, from, to] = [get("time"), get("from"), get("to")];
  const span = useMemo(
    () =>
      time === "range"
        ? { since: instant(Date.parse(from)), until: instant(Date.parse(to)) }
        : { since: instant(Date.now() - Number.parseFloat(time) * 3_600_000) },
    [time, from, to],
  );
  const statuses = get("status").split(",").filter(Boolean);
  return {
    get,
    set,
    key: params.toString(),
    request: {
      workflow: get("workflow"),
      fileName: get("file"),
      statuses,
      held: Boolean(get("held")),
      ...span,
    },
  };
}

export function JobsPage() {
  const { canOperate } = useRole();
  const { get, set, key, request } = useFilters();
  const [fileName, setFileName] = useState(request.fileName);
  const searchSoon = useDebouncedCallback((text: string) => set("file", text.trim()), 250);
  const { pageToken, pager } = usePaging(key);
  const list = useQuery(
    rpc.listJobs,
    { ...request, pageToken },
    { ...LIVE, placeholderData: keepPreviousData },
  );

  // Whole jobs are kept, so that new arrivals which push one off the page do not drop it from the choice.
  const [picked, setPicked] = useState<Job[]>([]);
  const jobs = list.data?.jobs ?? [];
  const chosen = picked.map((job) => jobs.find(({ id }) => id === job.id) ?? job);
  const isChosen = (job: Job) => chosen.some(({ id }) => id === job.id);
  const { cancel, resume } = useJobActions(() => setPicked([]));
  const cancellable = chosen.filter(isUnderWay).map(({ id }) => id);
  const resumable = chosen.filter((job) => job.resumable).map(({ id }) => id);

  const chooser = {
    title: "Choose",
    width: 36,
    header: (
      <Checkbox
        size="xs"
        aria-label="Choose every job on this page"
        checked={jobs.every(isChosen)}
        indeterminate={chosen.length > 0 && !jobs.every(isChosen)}
        onChange={() => setPicked(chosen.length > 0 ? [] : jobs)}
      />
    ),
    cell: (job: Job) => (
      <Checkbox
        size="xs"
        aria-label={`Choose job ${shortId(job.id)}`}
        checked={isChosen(job)}
        onChange={() =>
          setPicked(isChosen(job) ? chosen.filter(({ id }) => id !== job.id) : [...chosen, job])
        }
      />
    ),
  };

  const bulk = chosen.length > 0 && (
    <>
      <Text size="sm" c="dimmed">
        {chosen.length} chosen
      </Text>
      <Button
        variant="default"
        disabled={resumable.length === 0}
        loading={resume.busy}
        onClick={() => resume.run(resumable)}
      >
        Resume {resumable.length}
      </Button>
      <Button
        color="red"
        disabled={cancellable.length === 0}
        loading={cancel.busy}
        onClick={() =>
          confirmThen("Cancel jobs", `Cancel ${count(cancellable.length, "job")}? This is final.`, () =>
            cancel.run(cancellable),
          )
        }
      >
        Cancel {cancellable.length}
      </Button>
    </>
  );

  return (
    <Page title="Jobs" hint="Newest first. The list keeps itself up to date." actions={bulk}>
      <SimpleGrid cols={{ base: 2, sm: 4 }} spacing="xs">
        <Search
          label="File name"
          value={fileName}
          onChange={(text) => {
            setFileName(text);
            searchSoon(text);
          }}
        />
        <WorkflowSelect value={request.workflow} onChange={(id) => set("workflow", id)} />
        <MultiSelect
          aria-label="Status"
          placeholder={request.statuses.length === 0 ? "Any status" : undefined}
          data={JOB_STATUSES.map((value) => ({ value, label: words(value) }))}
          value={request.statuses}
          onChange={(statuses) => set("status", statuses.join())}
        />
        <Select
          aria-label="Time"
          placeholder="Any time"
          clearable
          data={SPANS}
          value={get("time") || null}
          onChange={(span) => set("time", span ?? "")}
        />
        {request.held && (
          <Checkbox label="Only jobs held after a restore" checked onChange={() => set("held", "")} />
        )}
        {get("time") === "range" &&
          ["from", "to"].map((end) => (
            <TextInput
              key={end}
              type="datetime-local"
              label={words(end)}
              defaultValue={get(end)}
              onChange={(event) => set(end, event.target.value)}
            />
          ))}
      </SimpleGrid>
      <Loaded query={list} what="jobs">
        {({ nextPageToken }) => (
          <>
            <JobRows
              jobs={jobs}
              chooser={canOperate ? chooser : undefined}
              empty={
                key
                  ? { icon: IconSearch, title: "No job matches these filters" }
                  : {
                      icon: IconListDetails,
                      title: "No jobs yet",
                      hint: "A job appears here as soon as a trigger of an enabled workflow fires, or you test one.",
                    }
              }
            />
            <Group justify="flex-end">{pager(nextPageToken)}</Group>
          </>
        )}
      </Loaded>
    </Page>
  );
}

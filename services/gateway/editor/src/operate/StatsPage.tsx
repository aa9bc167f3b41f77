import { timestampMs } from "@bufbuild/protobuf/wkt";
import { useQuery } from "@connectrpc/connect-query";
import { BarChart, LineChart } from "@mantine/charts";
import { Center, Group, Progress, SegmentedControl, SimpleGrid, Stack, Text, Title } from "@mantine/core";
import { IconArmchair, IconStack2 } from "@tabler/icons-react";
import { keepPreviousData } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { LIVE, rpc } from "../api/client";
import type { GetStatsResponse, StatsBucket } from "../gen/relay/api/v1/node_pb";
import { formatDuration, words } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { JobLink } from "../ui/links";
import { Page, Section } from "../ui/Page";
import { Rows } from "../ui/Rows";
import { When } from "../ui/When";
import { WorkflowSelect } from "../workflows/WorkflowSelect";
import "@mantine/charts/styles.css";

const BUCKETS = 24;
const COLOURS = {
  succeeded: "#34a574",
  warning: "#e9a23b",
  failed: "#e5484d",
  cancelled: "#8b8fa1",
  blocked: "#d667a8",
  queued: "#b9bcc9",
  running: "#3d8be8",
  waiting: "#9b99f0",
};
const seriesOf = (names: string[]) =>
  names.map((name) => ({ name, label: words(name), color: COLOURS[name as keyof typeof COLOURS] }));
const CHART = {
  h: 220,
  withLegend: true,
  legendProps: { verticalAlign: "bottom" },
  tickLine: "none",
  textColor: "var(--muted)",
  gridColor: "var(--line)",
} as const;

/** Adds up buckets: jobs by status, and times weighted by how many jobs each stands for. */
function total(buckets: StatsBucket[]) {
  const counts: Record<string, number> = {};
  let [jobs, took, queued] = [0, 0, 0];
  for (const bucket of buckets) {
    for (const [status, amount] of Object.entries(bucket.jobsByStatus)) {
      counts[status] = (counts[status] ?? 0) + amount;
      jobs += amount;
      took += amount * bucket.meanSeconds * 1000;
      queued += amount * bucket.meanQueuedSeconds * 1000;
    }
  }
  return { counts, jobs, took: jobs ? took / jobs : null, inQueue: jobs ? queued / jobs : null };
}

/** One row for each stretch of time, the quiet ones included. */
function overTime(buckets: StatsBucket[], hours: number) {
  const width = (hours * 3_600_000) / BUCKETS;
  const startOf = (bucket: StatsBucket) => (bucket.start ? timestampMs(bucket.start) : 0);
  const known = buckets[0] ? startOf(buckets[0]) : 0;
  const last = known + Math.floor((Date.now() - known - 5000) / width) * width;
  const label = new Intl.DateTimeFormat(
    undefined,
    hours > 24 ? { month: "short", day: "numeric", hour: "numeric" } : { timeStyle: "short" },
  );
  return Array.from({ length: BUCKETS }, (_, index) => {
    const { counts, ...times } = total(
      buckets.filter(
        (bucket) =>
          Math.min(BUCKETS - 1, Math.max(0, BUCKETS - 1 - Math.round((last - startOf(bucket)) / width))) ===
          index,
      ),
    );
    return { time: label.format(last - (BUCKETS - 1 - index) * width), ...counts, ...times };
  });
}

function Chart({ title, empty, children }: { title: string; empty: string | false; children: ReactNode }) {
  return (
    <Stack component="section" aria-label={title} className="card" p="md" style={{ overflow: "visible" }}>
      <Title order={2}>{title}</Title>
      {empty ? (
        <Center h={CHART.h} c="dimmed">
          {empty}
        </Center>
      ) : (
        children
      )}
    </Stack>
  );
}

function Charts({ stats: { buckets, loads }, hours }: { stats: GetStatsResponse; hours: number }) {
  const all = total(buckets);
  const rows = overTime(buckets, hours);
  const perWorkflow = [...Map.groupBy(buckets, ({ workflow }) => workflow)].map(([workflow, own]) => ({
    workflow,
    ...total(own).counts,
  }));
  const statuses = seriesOf(Object.keys(COLOURS).filter((status) => all.counts[status]));
  const busy = loads.filter((load) => load.queued + load.running + load.waiting > 0);
  const quiet = all.jobs === 0 && "No jobs in this span of time";
  const sideways = (bars: number) =>
    ({
      type: "stacked",
      orientation: "vertical",
      dataKey: "workflow",
      h: Math.max(CHART.h, bars * 30),
      maxBarWidth: 18,
      gridAxis: "y",
      yAxisProps: { width: 130 },
      xAxisProps: { allowDecimals: false },
    }) as const;
  const figures = {
    Jobs: all.jobs.toLocaleString(),
    Failed: (all.counts.failed ?? 0).toLocaleString(),
    "Mean duration": all.took === null ? "–" : formatDuration(all.took),
    "Queued now": loads.reduce((sum, load) => sum + load.queued, 0).toLocaleString(),
  };
  return (
    <>
      <SimpleGrid cols={{ base: 2, sm: 4 }}>
        {Object.entries(figures).map(([name, figure]) => (
          <Stack key={name} className="card" p="md" gap={0} role="group" aria-label={name}>
            <div className="eyebrow">{name}</div>
            <Text fz={26} fw={620}>
              {figure}
            </Text>
          </Stack>
        ))}
      </SimpleGrid>
      <SimpleGrid cols={{ base: 1, md: 2 }}>
        <Chart title="Jobs by status" empty={quiet}>
          <BarChart
            {...CHART}
            type="stacked"
            data={rows}
            dataKey="time"
            series={statuses}
            xAxisProps={{ minTickGap: 40 }}
            yAxisProps={{ allowDecimals: false }}
          />
        </Chart>
        <Chart title="Mean duration" empty={quiet}>
          <LineChart
            {...CHART}
            data={rows}
            dataKey="time"
            valueFormatter={formatDuration}
            xAxisProps={{ minTickGap: 40 }}
            yAxisProps={{ width: 76 }}
            series={[
              { name: "took", label: "Duration", color: COLOURS.running },
              { name: "inQueue", label: "Time in the queue", color: COLOURS.cancelled },
            ]}
          />
        </Chart>
        <Chart title="Jobs by workflow" empty={quiet}>
          <BarChart {...CHART} {...sideways(perWorkflow.length)} data={perWorkflow} series={statuses} />
        </Chart>
        <Chart title="Queue length now" empty={busy.length === 0 && "No job is queued, running or waiting"}>
          <BarChart
            {...CHART}
            {...sideways(busy.length)}
            data={busy}
            series={seriesOf(["queued", "running", "waiting"])}
          />
        </Chart>
      </SimpleGrid>
    </>
  );
}

function InUse({ used, size, waiting }: { used: number; size: number; waiting: number }) {
  return (
    <Stack gap={4} miw={110}>
      <span>
        {used} of {size}
        {waiting > 0 && `, ${waiting} waiting`}
      </span>
      <Progress
        aria-label="In use"
        size="sm"
        value={(100 * used) / size}
        color={used >= size ? COLOURS.warning : COLOURS.running}
      />
    </Stack>
  );
}

function Holders({ stats }: { stats: GetStatsResponse }) {
  const seats = useQuery(rpc.listSeats, {}, LIVE);
  return (
    <SimpleGrid cols={{ base: 1, md: 2 }}>
      <Section title="CatDV seats">
        <Loaded query={seats} what="seats">
          {({ credentials }) => (
            <Rows
              rows={credentials}
              rowKey={({ credential }) => credential}
              empty={{
                icon: IconArmchair,
                title: "No CatDV credential",
                hint: "The seats that Relay holds appear here.",
              }}
              columns={[
                { title: "Credential", cell: ({ credential }) => credential },
                {
                  title: "In use",
                  cell: (use) => (
                    <InUse
                      used={use.seats.length}
                      size={use.cap}
                      waiting={stats.waitingForSeats[use.credential] ?? 0}
                    />
                  ),
                },
                {
                  title: "Held by",
                  cell: (use) =>
                    use.seats.length === 0
                      ? "Nobody"
                      : use.seats.map((seat) => (
                          <div key={seat.id}>
                            {seat.jobId ? <JobLink id={seat.jobId} /> : "Relay"}, {seat.state} since{" "}
                            <When at={seat.since} />
                          </div>
                        )),
                },
              ]}
            />
          )}
        </Loaded>
      </Section>
      <Section title="Pools">
        <Rows
          rows={stats.pools}
          rowKey={({ name }) => name}
          empty={{
            icon: IconStack2,
            title: "No pools",
            hint: "Add one under Settings, Performance, to cap heavy steps.",
          }}
          columns={[
            { title: "Pool", cell: ({ name }) => name },
            {
              title: "In use",
              cell: (pool) => (
                <InUse used={pool.holderJobIds.length} size={pool.size} waiting={pool.waiting} />
              ),
            },
            {
              title: "Held by",
              cell: ({ holderJobIds }) => (
                <Group gap="xs">
                  {holderJobIds.length === 0
                    ? "Nobody"
                    : [...new Set(holderJobIds)].map((id) => <JobLink key={id} id={id} />)}
                </Group>
              ),
            },
          ]}
        />
      </Section>
    </SimpleGrid>
  );
}

export function StatsPage() {
  const [workflow, setWorkflow] = useState("");
  const [hours, setHours] = useState(24);
  const query = useQuery(
    rpc.getStats,
    { workflow, hours },
    { refetchInterval: 5000, placeholderData: keepPreviousData },
  );
  const spans = Object.entries({ 1: "Hour", 24: "Day", 168: "Week", 720: "Month" }).map(([value, label]) => ({
    value,
    label,
  }));
  return (
    <Page
      title="Stats"
      hint="Tests and rehearsals are left out."
      actions={
        <>
          <WorkflowSelect value={workflow} onChange={setWorkflow} />
          <SegmentedControl
            aria-label="Span of time"
            data={spans}
            value={String(hours)}
            onChange={(value) => setHours(Number(value))}
          />
        </>
      }
    >
      <Loaded query={query} what="figures">
        {(stats) => (
          <>
            <Charts stats={stats} hours={hours} />
            <Holders stats={stats} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

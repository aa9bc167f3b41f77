import { useQuery } from "@connectrpc/connect-query";
import { Anchor, Group, Stack, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { keepPreviousData } from "@tanstack/react-query";
import type { ComponentType } from "react";
import { Link } from "react-router";
import { LIVE, rpc } from "../api/client";
import { writeJson } from "../api/json";
import type { Step } from "../draft/workflow";
import { useEditor } from "../editor/state";
import { IconikJobState } from "../settings/IconikJobs";
import { count } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Notice } from "../ui/marks";
import { When } from "../ui/When";
import { TriggerPill } from "../workflows/TriggerPill";
import { Part } from "./Part";
import { WebhookParts } from "./WebhookParts";

type Props = { step: Step };

function Quiet({ children }: { children: string }) {
  return (
    <Text size="sm" c="dimmed">
      {children}
    </Text>
  );
}

function LiveState({ step }: Props) {
  const states = useQuery(rpc.listTriggerStates, { workflow: useEditor().id }, LIVE);
  return (
    <Part title="State">
      <Loaded query={states} what="trigger's state" compact>
        {({ triggers }) => {
          const trigger = triggers.find(({ slug }) => slug === step.slug);
          if (!trigger)
            return <Quiet>Not armed. It is armed once the workflow is saved, valid and enabled.</Quiet>;
          return (
            <Stack gap={4}>
              <Group gap="xs" fz="xs" c="dimmed">
                <TriggerPill trigger={trigger} />
                <span>
                  since <When at={trigger.since} />
                </span>
              </Group>
              <Text size="sm">{trigger.message}</Text>
              {trigger.nextRunAt && (
                <Text size="sm">
                  Next run: <When at={trigger.nextRunAt} />
                  {trigger.missed > 0 && `; ${count(trigger.missed, "run")} missed while Relay was away`}
                </Text>
              )}
            </Stack>
          );
        }}
      </Loaded>
    </Part>
  );
}

const WEEKDAY = new Intl.DateTimeFormat(undefined, { weekday: "short", timeZone: "UTC" });

function NextRuns({ step }: Props) {
  const [settingsJson] = useDebouncedValue(writeJson(step.settings), 300);
  const preview = useQuery(
    rpc.previewSchedule,
    { settingsJson },
    { placeholderData: keepPreviousData, refetchInterval: 30_000 },
  );
  return (
    <Part title="Next runs">
      <Loaded query={preview} what="next runs" compact>
        {({ instants, problem }) =>
          problem ? (
            <Notice tone="amber">It cannot arm: {problem}</Notice>
          ) : (
            <ul className="data" style={{ listStyle: "none" }}>
              {instants.map((instant) => (
                <li key={instant}>
                  {WEEKDAY.format(new Date(instant.slice(0, 10)))}{" "}
                  {instant.replace("T", " ").replace(/[+-]\d\d:\d\d$/, " $&")}
                </li>
              ))}
            </ul>
          )
        }
      </Loaded>
    </Part>
  );
}

function HeldFiles({ step }: Props) {
  const held = useQuery(rpc.listHeldFiles, { workflow: useEditor().id, trigger: step.slug }, LIVE);
  return (
    <Part title="Settling or held">
      <Loaded query={held} what="files" compact>
        {({ files, total }) => (
          <>
            {files.length === 0 && <Quiet>No file is settling or held.</Quiet>}
            {files.map(({ path, message }) => (
              <div key={path}>
                <div className="mono">{path}</div>
                <Text size="xs" c="dimmed">
                  {message}
                </Text>
              </div>
            ))}
            {total > files.length && <Quiet>{`And ${(total - files.length).toLocaleString()} more.`}</Quiet>}
          </>
        )}
      </Loaded>
    </Part>
  );
}

function UsedBy() {
  const { id } = useEditor();
  const list = useQuery(rpc.listIconikJobs, {}, { refetchInterval: 5000 });
  return (
    <Part title="Iconik Jobs that use this workflow">
      <Loaded query={list} what="Iconik Jobs" compact>
        {({ jobs }) => {
          const own = jobs.filter(({ workflow }) => workflow === id);
          if (own.length === 0) return <Quiet>None yet, so no click can start it.</Quiet>;
          return own.map((job) => (
            <Group key={job.jobType} justify="space-between" align="flex-start">
              <div>
                {job.name}
                <div className="step-slug">{job.jobType}</div>
              </div>
              <IconikJobState job={job} />
            </Group>
          ));
        }}
      </Loaded>
      <Anchor component={Link} to="/settings/iconik-jobs" underline="always">
        Manage Iconik Jobs
      </Anchor>
    </Part>
  );
}

const OWN_PARTS: Record<string, ComponentType<Props>> = {
  "trigger.webhook": WebhookParts,
  "trigger.schedule": NextRuns,
  "trigger.watch_folder": HeldFiles,
  "trigger.iconik_job": UsedBy,
};

/** These wait for no outside event, so they have no state. */
const NEVER_ARMED = ["trigger.manual", "trigger.start", "trigger.block"];

export function TriggerParts({ step }: Props) {
  const Own = OWN_PARTS[step.type];
  return (
    <>
      {Own && <Own step={step} />}
      {!NEVER_ARMED.includes(step.type) && <LiveState step={step} />}
    </>
  );
}

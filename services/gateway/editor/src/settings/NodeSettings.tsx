import { useQuery } from "@connectrpc/connect-query";
import { Button, Fieldset, Group, Stack } from "@mantine/core";
import type { RJSFSchema } from "@rjsf/utils";
import { useState } from "react";
import { useRole } from "../access/session";
import { api, rpc } from "../api/client";
import { asObject, isObject, type Json, type JsonObject, sameJson } from "../api/json";
import { useAction } from "../api/queries";
import { SchemaForm } from "../forms/SchemaForm";
import { NodeSettingsSchema } from "../gen/relay/api/v1/node_pb";
import { tell } from "../ui/dialogs";
import { Loaded } from "../ui/Loaded";
import { Section } from "../ui/Page";

type Properties = Record<string, RJSFSchema>;

/** Text that is no number would be refused when the request is written, in words meant for programmers. */
export function requireNumbers(properties: Properties, values: JsonObject): void {
  for (const [name, { type, title, additionalProperties }] of Object.entries(properties)) {
    const wanted = isObject(additionalProperties) ? (additionalProperties as RJSFSchema).type : type;
    if (wanted !== "integer" && wanted !== "number") continue;
    const given = type === "object" ? Object.values(asObject(values[name])) : [values[name] ?? 0];
    const fits = (value: Json | undefined) =>
      typeof value === "number" && (wanted === "number" || (Number.isInteger(value) && value < 2 ** 31));
    if (!given.every(fits))
      throw new Error(`${title} takes ${wanted === "integer" ? "whole numbers" : "a number"}.`);
  }
}

/** A form for some of the node's settings, by their names in the generated client. Only changed ones are sent. */
export function NodeForm({ properties }: { properties: Properties }) {
  const { isAdmin } = useRole();
  const query = useQuery(rpc.getSettings, {});
  const [edited, setEdited] = useState<JsonObject>();
  const stored = Object.fromEntries(
    Object.entries(query.data?.settings ?? {}).filter(([name]) => name in properties),
  ) as JsonObject;
  const changed = NodeSettingsSchema.fields.filter(
    ({ localName }) => edited && !sameJson(edited[localName], stored[localName]),
  );
  const save = useAction(async () => {
    requireNumbers(properties, edited ?? {});
    await api.node.updateSettings({ settings: edited as object, fields: changed.map(({ name }) => name) });
    await query.refetch();
    setEdited(undefined);
    tell("The settings are saved.");
  });
  return (
    <Loaded query={query} what="settings">
      {() => (
        <Fieldset variant="unstyled" disabled={!isAdmin} maw={620}>
          <Stack className="card" p="lg">
            <SchemaForm schema={{ properties }} values={edited ?? stored} onChange={setEdited} />
            <Group justify="flex-end">
              <Button disabled={changed.length === 0} loading={save.busy} onClick={() => save.run()}>
                Save
              </Button>
            </Group>
          </Stack>
        </Fieldset>
      )}
    </Loaded>
  );
}

const PERFORMANCE: Properties = {
  jobCap: {
    type: "integer",
    title: "Job cap",
    description: "How many jobs one executor runs at once. Jobs that wait do not count.",
  },
  queueLimit: {
    type: "integer",
    title: "Queue limit",
    description: "With this many jobs queued, webhooks get 429 and folders offer their files later.",
  },
  pollSeconds: {
    type: "number",
    title: "Poll interval in seconds",
    description: "For watch folders that set none of their own.",
  },
  pools: {
    type: "object",
    additionalProperties: { type: "integer" },
    title: "Pools",
    description:
      "A name and a size. Of the steps that name a pool, at most that many run at once across the node.",
  },
  ffmpegFolder: {
    type: "string",
    title: "Folder of ffmpeg and ffprobe",
    description: "Empty searches PATH.",
    "x-widget": "folder",
  },
  allowLinkLocal: {
    type: "boolean",
    title: "Allow link-local addresses",
    description: "Lets HTTP steps call 169.254.0.0/16, where clouds keep a machine's own keys.",
  },
  paused: {
    type: "boolean",
    title: "Pause the node",
    description: "It accepts jobs and runs none; its folders, schedules and queues rest.",
  },
};

export function Performance() {
  return (
    <Section title="Performance" hint="Changes take effect within a second.">
      <NodeForm properties={PERFORMANCE} />
    </Section>
  );
}

const RETENTION: Properties = {
  retentionDays: {
    type: "number",
    title: "Days to keep ended jobs",
    description:
      "Older jobs are removed in small batches, with their history and working folders. The custody record and the memory of which files have started are kept.",
  },
};

export function Retention() {
  return (
    <Section title="Retention" hint="How long Relay remembers its jobs.">
      <NodeForm properties={RETENTION} />
    </Section>
  );
}

import { useQuery } from "@connectrpc/connect-query";
import { Select, Textarea, TextInput } from "@mantine/core";
import type { ComponentType } from "react";
import { rpc } from "../api/client";
import { asObject, readJson, toText } from "../api/json";
import type { WidgetProps } from "../forms/context";
import { Suggested, useText } from "../forms/widgets";
import { CredentialSelect } from "../settings/CredentialSelect";
import { Loaded } from "../ui/Loaded";
import { Notice } from "../ui/marks";
import { CatdvFields, IconikFields, IconikView } from "./FieldPicker";

function Credential({ label, setting, value, invalid, onChange }: WidgetProps) {
  return (
    <CredentialSelect
      aria-label={label}
      error={invalid}
      kinds={setting.schema["x-credential-kinds"] ?? []}
      value={toText(value ?? "")}
      onChange={(id) => onChange(id || undefined)}
    />
  );
}

/** Offers verified queues. A chosen one that has lapsed stays, with its state. */
function Queue({ label, value, invalid, onChange }: WidgetProps) {
  const list = useQuery(rpc.listCredentials, {}, { refetchInterval: 5000 });
  const chosen = toText(value ?? "");
  return (
    <Loaded query={list} what="queues" compact>
      {({ credentials }) => {
        const queues = credentials
          .filter(({ kind }) => kind === "sqs")
          .map((queue) => ({ ...queue, url: toText(asObject(readJson(queue.valuesJson)).queue_url) }));
        const offered = new Map(
          queues.filter(({ state }) => state === "verified").map(({ url, id, name }) => [url, name || id]),
        );
        const hasLapsed = chosen !== "" && !offered.has(chosen);
        const lapsed = queues.find(({ url }) => url === chosen);
        if (hasLapsed)
          offered.set(chosen, lapsed ? `${lapsed.name || lapsed.id} (${lapsed.state})` : `${chosen} (gone)`);
        return (
          <>
            <Select
              aria-label={label}
              placeholder="Choose a queue"
              nothingFoundMessage="Add and verify an SQS connection under Settings first"
              error={invalid || hasLapsed}
              data={[...offered].map(([url, name]) => ({ value: url, label: name }))}
              value={chosen || null}
              onChange={(url) => onChange(url ?? undefined)}
            />
            {hasLapsed && (
              <Notice tone="amber">
                {lapsed
                  ? `This queue's connection is ${lapsed.state}. ${lapsed.stateMessage}`
                  : "No SQS connection has this queue any more."}
              </Notice>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

function Plain(props: WidgetProps) {
  const [text, setText] = useText(props);
  const shared = { "aria-label": props.label, error: props.invalid, value: text };
  return props.setting.widget === "plain_lines" ? (
    <Textarea {...shared} autosize minRows={2} onChange={(event) => setText(event.target.value)} />
  ) : (
    <TextInput {...shared} onChange={(event) => setText(event.target.value)} />
  );
}

/** The widgets that need the node or the draft. */
export const BENCH_WIDGETS: Record<string, ComponentType<WidgetProps>> = {
  credential: Credential,
  sqs_queue: Queue,
  catdv_fields: CatdvFields,
  iconik_fields: IconikFields,
  iconik_view: IconikView,
  plain: Plain,
  plain_lines: Plain,
  workflow: function Workflows(props) {
    return (
      <Suggested
        {...props}
        data={useQuery(rpc.listWorkflows, {}).data?.workflows.map(({ id }) => id) ?? []}
      />
    );
  },
  collection: function Collections(props) {
    return (
      <Suggested
        {...props}
        data={useQuery(rpc.listCollections, {}).data?.collections.map(({ name }) => name) ?? []}
      />
    );
  },
  pool: function Pools(props) {
    return (
      <Suggested {...props} data={Object.keys(useQuery(rpc.getSettings, {}).data?.settings?.pools ?? {})} />
    );
  },
};

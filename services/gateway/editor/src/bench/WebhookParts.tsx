import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { useQuery } from "@connectrpc/connect-query";
import { Button, Group, Select, Spoiler, Stack, Text } from "@mantine/core";
import { useDebouncedValue, useLocalStorage } from "@mantine/hooks";
import { LIVE, rpc } from "../api/client";
import { toText } from "../api/json";
import { useAction } from "../api/queries";
import type { Step } from "../draft/workflow";
import { storeSecret } from "../editor/commands";
import { type Desk, useDesk, useEditor } from "../editor/state";
import { Labelled } from "../forms/Labelled";
import type { WebhookRequest } from "../gen/relay/api/v1/hooks_pb";
import { GRACE_PERIODS } from "../settings/CredentialDialog";
import { generateSecret, NewSecret } from "../settings/NewSecret";
import { Copyable } from "../ui/Copyable";
import { count } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { JobLink } from "../ui/links";
import { Notice, Pill } from "../ui/marks";
import { When } from "../ui/When";
import { Part } from "./Part";

function Secret({ step }: { step: Step }) {
  const editor = useEditor();
  const pending = useDesk((desk) => desk.secrets[step.slug]);
  const isStored = Boolean(step.settings.credential);
  const storing = useAction(() => storeSecret(editor, step.slug));
  const setPending = (secret: Desk["secrets"][string] | undefined) =>
    editor.desk.setState(({ secrets: { [step.slug]: _old, ...others } }) => ({
      secrets: secret ? { ...others, [step.slug]: secret } : others,
    }));
  if (!pending) {
    return (
      <Group gap={4} wrap="nowrap">
        <div className="data" style={{ flex: 1 }}>
          {isStored ? "•".repeat(16) : "None"}
        </div>
        {!editor.readOnly && (
          <Button
            variant={isStored || step.settings.auth ? "default" : "filled"}
            fw={500}
            onClick={() => setPending({ secret: generateSecret(), keepOldSeconds: 3600 })}
          >
            Generate a secret
          </Button>
        )}
      </Group>
    );
  }
  return (
    <Stack gap="xs">
      <NewSecret secret={pending.secret} />
      {isStored && (
        <Select
          size="xs"
          label="The old secret stays valid"
          allowDeselect={false}
          data={GRACE_PERIODS}
          value={String(pending.keepOldSeconds)}
          onChange={(seconds) => setPending({ ...pending, keepOldSeconds: Number(seconds) })}
        />
      )}
      <Group gap="xs" justify="flex-end">
        <Button size="xs" variant="default" onClick={() => setPending(undefined)}>
          Discard
        </Button>
        <Button size="xs" loading={storing.busy} onClick={() => storing.run()}>
          Save secret
        </Button>
      </Group>
    </Stack>
  );
}

function Call({ request }: { request: WebhookRequest }) {
  const headers = [
    ...Object.entries(request.headers),
    ...request.omittedHeaders.map((name) => [name, "(omitted)"]),
  ];
  return (
    <Stack component="li" gap={2}>
      <Group gap={8} fz="xs" wrap="nowrap">
        <Pill tone={request.status < 300 ? "green" : "red"}>{request.status}</Pill>
        <Text inherit flex={1} truncate>
          {request.method} {request.path}
        </Text>
        {request.jobId && <JobLink id={request.jobId} />}
        <When at={request.at} />
      </Group>
      <Text size="xs" c="dimmed">
        {request.cause}
      </Text>
      {headers.length > 0 && (
        <Spoiler
          maxHeight={0}
          showLabel="Headers"
          hideLabel="Hide headers"
          styles={{ control: { fontSize: 12 } }}
        >
          <pre className="data">{headers.map(([name, value]) => `${name}: ${value}`).join("\n")}</pre>
        </Spoiler>
      )}
    </Stack>
  );
}

const millisecondsOf = (at: Timestamp | undefined) => (at ? timestampMs(at) : 0);

function RecentCalls({ slug }: { slug: string }) {
  const { id } = useEditor();
  const feed = useQuery(rpc.listWebhookRequests, { workflow: id, trigger: slug }, LIVE);
  // The time of the newest hidden call, by the node's clock, which this browser's may not match.
  const [clearedAt, setClearedAt] = useLocalStorage({
    key: `relay.cleared.${id}.${slug}`,
    defaultValue: 0,
    getInitialValueInEffect: false,
  });
  return (
    <Loaded query={feed} what="recent calls" compact>
      {({ requests }) => {
        const shown = requests.filter(({ at }) => millisecondsOf(at) > clearedAt);
        return (
          <>
            <Group justify="space-between">
              <Text size="xs" c="dimmed">
                {count(shown.length, "call")}, updated <When at={new Date(feed.dataUpdatedAt)} />
              </Text>
              {shown.length === 0 && requests.length > 0 ? (
                <Button size="compact-xs" variant="default" onClick={() => setClearedAt(0)}>
                  Show hidden
                </Button>
              ) : (
                <Button
                  size="compact-xs"
                  variant="default"
                  disabled={shown.length === 0}
                  onClick={() => setClearedAt(millisecondsOf(requests[0]?.at))}
                >
                  Clear view
                </Button>
              )}
            </Group>
            {shown.length > 0 && (
              <Stack component="ul" gap="xs" m={0} p={0}>
                {shown.map((request, index) => (
                  <Call key={`${millisecondsOf(request.at)} ${shown.length - index}`} request={request} />
                ))}
              </Stack>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;

export function WebhookParts({ step }: { step: Step }) {
  const { id } = useEditor();
  const [path] = useDebouncedValue(toText(step.settings.path ?? ""), 300);
  const address = useQuery(rpc.getWebhookAddress, { workflow: id, path }, { refetchInterval: 1000 });
  const isOpen = step.settings.auth === "none";
  return (
    <>
      <Part title="Calling it">
        <Labelled name="secret" label="The secret itself">
          <Secret step={step} />
        </Labelled>
        <Loaded query={address} what="URL" compact>
          {({ url, listening }) => (
            <>
              <Labelled name="URL" label="URL">
                <Copyable what="URL" text={url} />
              </Labelled>
              {!listening && (
                <Notice tone="amber">
                  Not listening. It listens once the workflow is saved and enabled, and during a test.
                </Notice>
              )}
              <Labelled
                name="curl"
                label="Try it"
                description={isOpen ? undefined : "Set `SECRET` in your shell first."}
              >
                <Copyable
                  what="curl line"
                  text={`curl ${quoted(url)} ${isOpen ? "" : `-H "X-Relay-Secret: $SECRET" `}-d '{"id": 1}'`}
                />
              </Labelled>
            </>
          )}
        </Loaded>
      </Part>
      <Part title="Recent calls" startsOpen={false}>
        <RecentCalls slug={step.slug} />
      </Part>
    </>
  );
}

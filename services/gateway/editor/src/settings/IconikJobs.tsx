import { create } from "@bufbuild/protobuf";
import { useQuery } from "@connectrpc/connect-query";
import { Button, Checkbox, Group, SimpleGrid, Switch, Text, TextInput } from "@mantine/core";
import { IconPhotoVideo } from "@tabler/icons-react";
import { useState } from "react";
import { api, rpc } from "../api/client";
import { useAction } from "../api/queries";
import { type IconikJob, IconikJobSchema } from "../gen/relay/api/v1/hooks_pb";
import { FormDialog, tell } from "../ui/dialogs";
import { count, words } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { WorkflowLink } from "../ui/links";
import { Pill } from "../ui/marks";
import { Section } from "../ui/Page";
import { Rows } from "../ui/Rows";
import { WorkflowSelect } from "../workflows/WorkflowSelect";
import { WEBHOOK_SECRET } from "./CredentialDialog";
import { CredentialSelect } from "./CredentialSelect";
import { generateSecret, NewSecret } from "./NewSecret";
import { NewButton, useChangeColumn } from "./parts";

function IconikJobDialog({
  original,
  taken,
  onClose,
}: {
  original: IconikJob;
  taken: string[];
  onClose(): void;
}) {
  const [job, setJob] = useState(original);
  const [secret] = useState(generateSecret);
  const change = (values: Partial<IconikJob>) => setJob({ ...job, ...values });
  const isNew = original.jobType === "";
  const save = async () => {
    if (isNew && taken.includes(job.jobType))
      throw new Error(`There is an Iconik Job with the key ${job.jobType} already.`);
    await api.hooks.saveIconikJob({ job, secret: job.secretCredential ? "" : secret });
  };
  return (
    <FormDialog
      title={isNew ? "New Iconik Job" : `Edit ${original.name}`}
      size="520px"
      onSubmit={save}
      onClose={onClose}
    >
      <SimpleGrid cols={2}>
        <TextInput
          label="Name"
          description="Shown in Iconik's menu."
          required
          data-autofocus
          value={job.name}
          onChange={(event) => change({ name: event.target.value })}
        />
        <TextInput
          label="Job type key"
          description="The end of its address."
          required
          disabled={!isNew}
          value={job.jobType}
          onChange={(event) => change({ jobType: event.target.value })}
        />
      </SimpleGrid>
      <Checkbox.Group label="Offered for" value={job.contexts} onChange={(contexts) => change({ contexts })}>
        <Group mt={6}>
          <Checkbox value="ASSET" label="One asset" />
          <Checkbox value="BULK" label="A selection" />
        </Group>
      </Checkbox.Group>
      <WorkflowSelect
        label="Workflow"
        placeholder="None yet"
        value={job.workflow}
        onChange={(workflow) => change({ workflow })}
      />
      <CredentialSelect
        label="Iconik credential"
        placeholder="The workflow's"
        kinds={["iconik"]}
        value={job.iconikCredential}
        onChange={(iconikCredential) => change({ iconikCredential })}
      />
      <CredentialSelect
        label="Secret"
        placeholder="The new one below"
        kinds={[WEBHOOK_SECRET]}
        value={job.secretCredential}
        onChange={(secretCredential) => change({ secretCredential })}
      />
      {!job.secretCredential && <NewSecret secret={secret} />}
      <Switch
        label="Switched on"
        withThumbIndicator={false}
        checked={job.enabled}
        onChange={(event) => change({ enabled: event.target.checked })}
      />
    </FormDialog>
  );
}

function RegisterButton({ jobType }: { jobType: string }) {
  const register = useAction(async () =>
    tell(
      `Registered ${count((await api.hooks.registerIconikJob({ jobType })).actionIds.length, "custom action")} in Iconik.`,
    ),
  );
  return (
    <Button size="compact-sm" variant="default" loading={register.busy} onClick={() => register.run()}>
      Register in Iconik
    </Button>
  );
}

export function IconikJobState({ job }: { job: IconikJob }) {
  return (
    <div>
      <Pill tone={!job.enabled ? "grey" : job.problem ? "amber" : "green"}>
        {!job.enabled ? "Off" : job.problem ? "Cannot run" : "Ready"}
      </Pill>
      <Text size="xs" c="dimmed" maw={320}>
        {job.enabled && job.problem}
      </Text>
    </div>
  );
}

export function IconikJobs() {
  const list = useQuery(rpc.listIconikJobs, {});
  const [editing, setEditing] = useState<IconikJob>();
  const changes = useChangeColumn<IconikJob>({
    noun: "Iconik Job",
    name: ({ name }) => name,
    edit: setEditing,
    remove: ({ jobType }) => api.hooks.deleteIconikJob({ jobType }),
    warning: "Its clicks will be refused. Remove its custom actions in Iconik too.",
    more: ({ jobType }) => <RegisterButton jobType={jobType} />,
  });
  const add = () => setEditing(create(IconikJobSchema, { contexts: ["ASSET"], enabled: true }));
  return (
    <Section
      title="Iconik Jobs"
      hint="Entries in Iconik's menus that start a workflow."
      actions={<NewButton onClick={add}>New Iconik Job</NewButton>}
    >
      <Loaded query={list} what="Iconik Jobs">
        {({ jobs }) => (
          <Rows
            rows={jobs}
            rowKey={({ jobType }) => jobType}
            empty={{
              icon: IconPhotoVideo,
              title: "No Iconik Jobs yet",
              hint: "Define one, point it at a workflow with an Iconik Job trigger, and register it in Iconik.",
            }}
            columns={[
              {
                title: "Name",
                cell: ({ name, url }) => (
                  <>
                    <Text size="sm" fw={560}>
                      {name}
                    </Text>
                    <Text size="xs" c="dimmed" ff="monospace">
                      {url}
                    </Text>
                  </>
                ),
              },
              {
                title: "Contexts",
                wide: true,
                cell: ({ contexts }) => contexts.map((context) => words(context.toLowerCase())).join(", "),
              },
              {
                title: "Workflow",
                cell: ({ workflow }) => (workflow ? <WorkflowLink id={workflow} /> : "None"),
              },
              { title: "State", cell: (job) => <IconikJobState job={job} /> },
              changes,
            ]}
          />
        )}
      </Loaded>
      {editing && (
        <IconikJobDialog
          original={editing}
          taken={list.data?.jobs.map(({ jobType }) => jobType) ?? []}
          onClose={() => setEditing(undefined)}
        />
      )}
    </Section>
  );
}

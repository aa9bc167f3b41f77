import { useQuery } from "@connectrpc/connect-query";
import { Button, Group, Menu, Text } from "@mantine/core";
import { IconDots, IconLayoutGrid, IconPlus, IconSearch, IconUpload } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "react-router";
import { useRole } from "../access/session";
import { api, LIVE, rpc } from "../api/client";
import { useAction } from "../api/queries";
import { Prose } from "../forms/Labelled";
import type { TriggerState } from "../gen/relay/api/v1/triggers_pb";
import type { Workflow } from "../gen/relay/api/v1/workflows_pb";
import { useCatalog } from "../steps/catalog";
import { TypeTiles } from "../steps/TypeTiles";
import { count } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { IconButton, Pill } from "../ui/marks";
import { Page, Section } from "../ui/Page";
import { Rows } from "../ui/Rows";
import { matches, Search } from "../ui/Search";
import { When } from "../ui/When";
import { download, EnabledSwitch, NewWorkflowDialog, useWorkflowActions } from "./actions";
import { Gallery } from "./Gallery";
import { TriggerPill } from "./TriggerPill";

function Health({ workflow, triggers }: { workflow: Workflow; triggers: TriggerState[] }) {
  const blocking = workflow.problems.filter((problem) => problem.blocking);
  const own = triggers.filter((trigger) => trigger.workflow === workflow.id);
  const worst =
    own.find(({ state }) => state === "problem") ?? own.find(({ state }) => state !== "armed") ?? own[0];
  return (
    <>
      <Group gap={6}>
        {worst ? <TriggerPill trigger={worst} /> : <Pill>{workflow.enabled ? "Enabled" : "Off"}</Pill>}
        {blocking.length > 0 && <Pill tone="amber">{count(blocking.length, "problem")}</Pill>}
      </Group>
      <Text size="xs" c="dimmed" lineClamp={2} maw={380}>
        <Prose text={(worst && worst.state !== "armed" ? worst.message : blocking[0]?.message) ?? ""} />
      </Text>
    </>
  );
}

export function WorkflowsPage() {
  const { isAdmin } = useRole();
  const list = useQuery(rpc.listWorkflows, {}, { refetchInterval: 10_000 });
  const triggers = useQuery(rpc.listTriggerStates, {}, LIVE).data?.triggers ?? [];
  const types = useCatalog().data?.types;
  const actions = useWorkflowActions();
  const exporting = useAction(async (id: string) =>
    download(id, (await api.workflows.getWorkflow({ id })).source),
  );
  const [search, setSearch] = useState("");
  const [creating, setCreating] = useState(false);
  const workflows = list.data?.workflows ?? [];

  const menu = ({ id }: Workflow) => (
    <Menu>
      <Menu.Target>
        <IconButton label={`More for ${id}`} icon={IconDots} />
      </Menu.Target>
      <Menu.Dropdown>
        <Menu.Item component={Link} to={`/jobs?workflow=${id}`}>
          Jobs
        </Menu.Item>
        <Menu.Item onClick={() => exporting.run(id)}>Export</Menu.Item>
        {isAdmin && <Menu.Item onClick={() => actions.duplicate(id)}>Duplicate</Menu.Item>}
        {isAdmin && (
          <Menu.Item c="var(--red)" onClick={() => actions.remove(id)}>
            Delete
          </Menu.Item>
        )}
      </Menu.Dropdown>
    </Menu>
  );

  return (
    <Page
      title="Workflows"
      hint="What Relay does when a file, a request or a moment arrives."
      actions={
        <>
          {workflows.length > 0 && <Search label="Search workflows" value={search} onChange={setSearch} />}
          {workflows.length > 0 && isAdmin && (
            <Button
              component={Link}
              to="/examples"
              variant="default"
              leftSection={<IconLayoutGrid size={16} />}
            >
              Examples
            </Button>
          )}
          {isAdmin && (
            <Button variant="default" leftSection={<IconUpload size={16} />} onClick={actions.importFile}>
              Import
            </Button>
          )}
          {isAdmin && (
            <Button leftSection={<IconPlus size={16} />} onClick={() => setCreating(true)}>
              New workflow
            </Button>
          )}
        </>
      }
    >
      <Loaded query={list} what="workflows">
        {() =>
          workflows.length > 0 && (
            <Rows
              rows={workflows.filter(({ id, name }) => matches(search, id, name))}
              rowKey={({ id }) => id}
              empty={{ icon: IconSearch, title: "No workflow matches" }}
              columns={[
                { title: "Enabled", width: 80, cell: (workflow) => <EnabledSwitch workflow={workflow} /> },
                {
                  title: "Workflow",
                  cell: ({ id, name }) => (
                    <>
                      <Link className="row-link" to={`/workflows/${id}`}>
                        {name || id}
                      </Link>
                      <Text size="xs" c="dimmed">
                        {name && id}
                      </Text>
                    </>
                  ),
                },
                {
                  title: "Triggers",
                  wide: true,
                  cell: ({ triggerTypes }) => (
                    <Group gap={8} wrap="nowrap">
                      <TypeTiles types={triggerTypes} />
                      {[...new Set(triggerTypes)].map((type) => types?.get(type)?.title).join(", ")}
                    </Group>
                  ),
                },
                { title: "State", cell: (workflow) => <Health workflow={workflow} triggers={triggers} /> },
                { title: "Version", wide: true, width: 80, cell: ({ version }) => version },
                { title: "Saved", wide: true, width: 170, cell: ({ updatedAt }) => <When at={updatedAt} /> },
                { title: "Actions", header: null, width: 56, cell: menu },
              ]}
            />
          )
        }
      </Loaded>
      {list.data && workflows.length <= 1 && (
        <Section
          title="Start from an example"
          hint="Each opens as a draft. Nothing is saved or run until you say so."
        >
          <Gallery />
        </Section>
      )}
      {creating && (
        <NewWorkflowDialog taken={workflows.map(({ id }) => id)} onClose={() => setCreating(false)} />
      )}
    </Page>
  );
}

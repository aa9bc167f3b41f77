import { Tabs } from "@mantine/core";
import { useNavigate, useParams } from "react-router";
import { useRole } from "../access/session";
import { Page } from "../ui/Page";
import { Audit, Tokens, Users } from "./Access";
import { Collections } from "./Collections";
import { Credentials } from "./Credentials";
import { IconikJobs } from "./IconikJobs";
import { Performance, Retention } from "./NodeSettings";
import { Storages } from "./Storages";

const SECTIONS = [
  { path: "credentials", label: "Credentials", Panel: Credentials },
  { path: "iconik-jobs", label: "Iconik Jobs", Panel: IconikJobs },
  { path: "collections", label: "Collections", Panel: Collections },
  { path: "performance", label: "Performance", Panel: Performance },
  { path: "storages", label: "Storages", Panel: Storages },
  { path: "retention", label: "Retention", Panel: Retention },
  { path: "users", label: "Users", Panel: Users, forAdmins: true },
  { path: "tokens", label: "Tokens", Panel: Tokens, forAdmins: true },
  { path: "audit", label: "Audit log", Panel: Audit, forAdmins: true },
];

export function SettingsPage() {
  const { isAdmin } = useRole();
  const { section } = useParams();
  const navigate = useNavigate();
  const sections = SECTIONS.filter(({ forAdmins }) => isAdmin || !forAdmins);
  const open = sections.find(({ path }) => path === section)?.path ?? "credentials";
  return (
    <Page title="Settings" hint={isAdmin ? undefined : "Only an administrator can change these."}>
      <Tabs value={open} onChange={(path) => navigate(`/settings/${path}`)} keepMounted={false}>
        <Tabs.List mb="lg">
          {sections.map(({ path, label }) => (
            <Tabs.Tab key={path} value={path}>
              {label}
            </Tabs.Tab>
          ))}
        </Tabs.List>
        {sections.map(({ path, Panel }) => (
          <Tabs.Panel key={path} value={path}>
            {path === open && <Panel />}
          </Tabs.Panel>
        ))}
      </Tabs>
    </Page>
  );
}

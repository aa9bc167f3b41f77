import { useQuery } from "@connectrpc/connect-query";
import { Button } from "@mantine/core";
import {
  IconBell,
  IconChartBar,
  IconFileSearch,
  IconListDetails,
  IconSettings,
  IconSitemap,
} from "@tabler/icons-react";
import { NavLink, Outlet } from "react-router";
import { AccountMenu } from "../access/AccountMenu";
import { useRole } from "../access/session";
import { api, rpc } from "../api/client";
import { useAction } from "../api/queries";
import { Notice } from "../ui/marks";
import logo from "./logo.svg";

const PLACES = [
  ["/workflows", "Workflows", IconSitemap],
  ["/jobs", "Jobs", IconListDetails],
  ["/attention", "Attention", IconBell],
  ["/files", "Files", IconFileSearch],
  ["/stats", "Stats", IconChartBar],
  ["/settings", "Settings", IconSettings],
] as const;

const NOW_AND_THEN = { refetchInterval: 5000 };

function PauseNotice() {
  const { isAdmin } = useRole();
  const paused = useQuery(rpc.getSettings, {}, NOW_AND_THEN).data?.settings?.paused;
  const resume = useAction(() =>
    api.node.updateSettings({ settings: { paused: false }, fields: ["paused"] }),
  );
  if (!paused) return null;
  const button = isAdmin && (
    <Button size="compact-sm" variant="default" loading={resume.busy} onClick={() => resume.run()}>
      Resume the node
    </Button>
  );
  return (
    <div style={{ padding: 8 }}>
      <Notice tone="amber" action={button}>
        This node is paused. It accepts jobs and runs none; its folders, schedules and queues rest.
      </Notice>
    </div>
  );
}

export function Shell() {
  const waiting = useQuery(rpc.listAttention, {}, NOW_AND_THEN).data?.total ?? 0;
  return (
    <div className="shell">
      <nav className="rail" aria-label="Main">
        <img src={logo} alt="Relay" width={32} height={32} />
        {PLACES.map(([to, label, Glyph]) => (
          <NavLink key={to} to={to} className="rail-link">
            <Glyph size={21} stroke={1.7} aria-hidden />
            {label}
            {to === "/attention" && waiting > 0 && (
              <span className="rail-count">{waiting > 99 ? "99+" : waiting}</span>
            )}
          </NavLink>
        ))}
        <AccountMenu />
      </nav>
      <main>
        <PauseNotice />
        <Outlet />
      </main>
    </div>
  );
}

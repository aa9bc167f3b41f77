import { Button } from "@mantine/core";
import { ModalsProvider } from "@mantine/modals";
import { IconBug, IconMapQuestion } from "@tabler/icons-react";
import { createBrowserRouter, Link, Navigate, useRouteError } from "react-router";
import { Gate } from "../access/Gate";
import { JobsPage } from "../jobs/JobsPage";
import { AttentionPage } from "../operate/AttentionPage";
import { FilesPage } from "../operate/FilesPage";
import { Empty, explain } from "../ui/Loaded";
import { Page } from "../ui/Page";
import { GalleryPage } from "../workflows/Gallery";
import { WorkflowsPage } from "../workflows/WorkflowsPage";
import { Shell } from "./Shell";

function Broken() {
  const reload = <Button onClick={() => location.reload()}>Reload</Button>;
  return (
    <Page title="Something went wrong">
      <Empty
        icon={IconBug}
        tone="red"
        title="This page could not be shown"
        hint={explain(useRouteError())}
        action={reload}
      />
    </Page>
  );
}

const missing = (
  <Page title="Not found">
    <Empty
      icon={IconMapQuestion}
      title="There is no page at this address"
      action={
        <Button component={Link} to="/">
          Go to the workflows
        </Button>
      }
    />
  </Page>
);

const home = <Navigate to="/workflows" replace />;

// The canvas, the code editor and the charts are large, so each is fetched with the first page that draws it.
const pages = [
  { index: true, element: home },
  { path: "setup", element: home },
  { path: "workflows", Component: WorkflowsPage },
  {
    path: "workflows/:id",
    lazy: { Component: async () => (await import("../editor/EditorPage")).EditorPage },
  },
  { path: "examples", Component: GalleryPage },
  { path: "jobs", Component: JobsPage },
  { path: "jobs/:id", lazy: { Component: async () => (await import("../jobs/JobPage")).JobPage } },
  { path: "attention", Component: AttentionPage },
  { path: "files", Component: FilesPage },
  { path: "stats", lazy: { Component: async () => (await import("../operate/StatsPage")).StatsPage } },
  {
    path: "settings/:section?/:item?",
    lazy: { Component: async () => (await import("../settings/SettingsPage")).SettingsPage },
  },
  { path: "*", element: missing },
];

export const router = createBrowserRouter([
  {
    element: (
      <Gate>
        <ModalsProvider>
          <Shell />
        </ModalsProvider>
      </Gate>
    ),
    HydrateFallback: () => null,
    children: [{ ErrorBoundary: Broken, children: pages }],
  },
]);

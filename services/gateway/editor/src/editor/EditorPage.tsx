import { Code, ConnectError } from "@connectrpc/connect";
import { useQuery } from "@connectrpc/connect-query";
import { Group, SegmentedControl, Tabs } from "@mantine/core";
import { IconArrowBackUp, IconArrowForwardUp, IconHierarchy } from "@tabler/icons-react";
import { ReactFlowProvider } from "@xyflow/react";
import { useEffect, useState } from "react";
import { useLocation, useParams, useSearchParams } from "react-router";
import { useRole } from "../access/session";
import { rpc } from "../api/client";
import { AvailableData } from "../bench/AvailableData";
import { Bench } from "../bench/Bench";
import { clearPositions } from "../draft/edits";
import type { Test } from "../gen/relay/api/v1/jobs_pb";
import type { GetWorkflowResponse } from "../gen/relay/api/v1/workflows_pb";
import { useCatalog } from "../steps/catalog";
import { Loaded } from "../ui/Loaded";
import { IconButton, Notice } from "../ui/marks";
import { Page } from "../ui/Page";
import { Canvas } from "./Canvas";
import { Header } from "./Header";
import { ListView } from "./ListView";
import { Palette } from "./Palette";
import { Problems } from "./Problems";
import { AskBeforeLeaving } from "./saving";
import { createEditor, type Desk, type Editor, EditorContext, useDesk, useDraft, useEditor } from "./state";
import { TestBanner } from "./TestBanner";
import { YamlView } from "./YamlView";
import "./editor.css";

const VIEWS = [
  { value: "canvas", label: "Canvas" },
  { value: "list", label: "List" },
  { value: "yaml", label: "YAML" },
];

function Toolbar() {
  const editor = useEditor();
  const view = useDesk((desk) => desk.view);
  const canUndo = useDraft(({ past }) => past.length > 0);
  const canRedo = useDraft(({ future }) => future.length > 0);
  const { undo, redo } = editor.draft.getState();
  const tidy = () => {
    editor.edit(clearPositions);
    editor.desk.setState({ revealed: { step: editor.draft.getState().workflow.steps.keys().next().value } });
  };
  return (
    <Group className="editor-toolbar" gap={2}>
      <SegmentedControl
        size="xs"
        mr="auto"
        aria-label="View"
        data={VIEWS}
        value={view}
        onChange={(next) => editor.desk.setState({ view: next as Desk["view"], revealed: undefined })}
      />
      {!editor.readOnly && (
        <>
          <IconButton label="Undo" icon={IconArrowBackUp} disabled={!canUndo} onClick={undo} />
          <IconButton label="Redo" icon={IconArrowForwardUp} disabled={!canRedo} onClick={redo} />
          <IconButton
            label="Lay out automatically"
            icon={IconHierarchy}
            disabled={view !== "canvas"}
            onClick={tidy}
          />
        </>
      )}
    </Group>
  );
}

function Side() {
  const editor = useEditor();
  const side = useDesk((desk) => desk.side);
  return (
    <Tabs
      component="aside"
      aria-label="Steps and data"
      className="side"
      value={side}
      keepMounted={false}
      onChange={(next) => editor.desk.setState({ side: next as Desk["side"] })}
    >
      <Tabs.List grow>
        {!editor.readOnly && <Tabs.Tab value="steps">Steps</Tabs.Tab>}
        <Tabs.Tab value="data">Available data</Tabs.Tab>
      </Tabs.List>
      <Tabs.Panel value="steps">
        <Palette />
      </Tabs.Panel>
      <Tabs.Panel value="data">
        <AvailableData />
      </Tabs.Panel>
    </Tabs>
  );
}

function Workspace({ stored }: { stored: GetWorkflowResponse | undefined }) {
  const editor = useEditor();
  const view = useDesk((desk) => desk.view);
  const syntaxError = useDraft((draft) => draft.syntaxError);
  const [test, setTest] = useState<Test>();
  const step = useSearchParams()[0].get("step");
  useEffect(() => {
    if (step) editor.reveal({ step });
  }, [step, editor]);

  // With nothing unsaved, the editor follows what is stored: a colleague's save, or the Enabled switch.
  useEffect(() => {
    const version = stored?.workflow?.version ?? 0;
    if (!stored || editor.hasUnsavedWork() || version < editor.desk.getState().base.version) return;
    editor.draft.getState().follow(stored.source);
    editor.desk.setState({ base: { version, source: stored.source } });
  }, [stored, editor]);

  return (
    <div className="editor">
      <Header saved={stored?.workflow} onStarted={setTest} />
      <Side />
      <div className="stage">
        <Toolbar />
        <TestBanner started={test} />
        {syntaxError && view !== "yaml" && (
          <Notice tone="red">
            The file is not YAML just now, so this shows it as it last was. {syntaxError}
          </Notice>
        )}
        <div className="stage-view">
          {view === "canvas" ? <Canvas /> : view === "list" ? <ListView /> : <YamlView />}
        </div>
        <Problems />
      </div>
      <Bench />
      <AskBeforeLeaving />
    </div>
  );
}

function Opened({ id }: { id: string }) {
  const { isAdmin } = useRole();
  const catalog = useCatalog();
  const stored = useQuery(rpc.getWorkflow, { id }, { gcTime: 0 });
  const unsaved: string | undefined = useLocation().state?.source;
  const [editor, setEditor] = useState<Editor>();
  const isNew = stored.error && ConnectError.from(stored.error).code === Code.NotFound;
  const source = stored.data?.source ?? (isNew ? unsaved : undefined);
  if (!editor && catalog.data && source !== undefined) {
    setEditor(
      createEditor(id, catalog.data, { version: stored.data?.workflow?.version ?? 0, source }, !isAdmin),
    );
  }
  if (!editor) {
    return (
      <Page title={id}>
        <Loaded
          query={{
            ...(catalog.error ? catalog : stored),
            data: undefined,
            ...(isNew && unsaved && !catalog.error && { error: null }),
          }}
          what="workflow"
        >
          {() => null}
        </Loaded>
      </Page>
    );
  }
  return (
    <EditorContext value={editor}>
      <ReactFlowProvider>
        <Workspace stored={stored.data} />
      </ReactFlowProvider>
    </EditorContext>
  );
}

export function EditorPage() {
  const { id = "" } = useParams();
  return <Opened key={id} id={id} />;
}

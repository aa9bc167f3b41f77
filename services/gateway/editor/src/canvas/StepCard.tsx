import { IconAlertTriangle } from "@tabler/icons-react";
import { Handle, type NodeProps, Position, useUpdateNodeInternals } from "@xyflow/react";
import { createContext, memo, type ReactNode, use, useEffect, useRef } from "react";
import { INSIDE } from "../draft/edits";
import { holdsSteps } from "../draft/workflow";
import { lookOf } from "../steps/looks";
import { count, words } from "../ui/format";
import { Tile } from "../ui/marks";
import { StatusIcon, statusTone } from "../ui/status";
import type { Mark, StepNode } from "./elements";

/** Draws the buttons of a selected step. */
export const StepTools = createContext<((slug: string) => ReactNode) | undefined>(undefined);

function Badges({ mark }: { mark: Mark }) {
  return (
    <>
      {mark.problems ? (
        <span
          className="step-badge"
          role="img"
          data-tone={mark.blocking ? "red" : "amber"}
          aria-label={count(mark.problems, "problem")}
        >
          <IconAlertTriangle size={13} stroke={2.2} aria-hidden />
          {mark.problems}
        </span>
      ) : null}
      {mark.status && (
        <span
          className="step-badge"
          role="img"
          data-tone={statusTone(mark.status)}
          aria-label={words(mark.status)}
        >
          <StatusIcon status={mark.status} />
          {(mark.runs ?? 0) > 1 && mark.runs}
        </span>
      )}
    </>
  );
}

function Card({ id, data, selected, isConnectable }: NodeProps<StepNode>) {
  const tools = use(StepTools);
  const remeasure = useUpdateNodeInternals();
  const ports = `${data.ports} ${data.hasErrorPort} ${data.type}`;
  const measured = useRef(ports);
  useEffect(() => {
    if (measured.current !== ports) remeasure(id);
    measured.current = ports;
  }, [ports, id, remeasure]);

  const port = (outcome: string, position: Position, text = outcome) => (
    <Handle
      key={outcome}
      id={outcome}
      type="source"
      position={position}
      isConnectable={isConnectable}
      className="port"
      title={isConnectable ? "Click to add a step here, or drag to a step" : undefined}
      data-outcome={outcome}
      data-routed={data.routed.includes(outcome) || undefined}
      data-stray={data.stray.includes(outcome) || undefined}
      data-taken={data.mark.taken?.includes(outcome) || undefined}
    >
      {text}
    </Handle>
  );
  const isFrame = holdsSteps(data.type);
  const line =
    data.disabled === undefined ? data.note : ["Disabled", data.disabled].filter(Boolean).join(": ");
  return (
    <div
      className={isFrame ? "step step-frame" : "step"}
      data-kind={data.kind}
      data-disabled={data.disabled !== undefined || undefined}
      data-status={data.mark.status}
      data-tone={data.mark.status ? statusTone(data.mark.status) : undefined}
    >
      {data.isErrorHandler && <span className="step-flag">On any error</span>}
      <Handle
        type="target"
        position={Position.Top}
        isConnectable={isConnectable && data.kind !== "trigger"}
        isConnectableStart={false}
        className="inlet"
      />
      <div className="step-head">
        <Tile {...lookOf(data.type)} size={34} />
        <div className="step-names">
          <div className="step-title">{data.title}</div>
          <div className="step-slug">{isFrame && line ? `${id} · ${line}` : id}</div>
        </div>
        <Badges mark={data.mark} />
      </div>
      {line && !isFrame && (
        <div className="step-note" title={line}>
          {line}
        </div>
      )}
      {data.mark.progress !== undefined && (
        <div className="step-progress" style={{ scale: `${data.mark.progress} 1` }} />
      )}
      {isFrame && (
        <div className="ports ports-inside">
          {port(INSIDE, Position.Bottom, data.type === "flow.parallel" ? "branches" : "each item")}
        </div>
      )}
      {data.isEmptyFrame && <div className="step-drop">Drop steps here</div>}
      <div className="ports">{data.ports.map((outcome) => port(outcome, Position.Bottom))}</div>
      {data.hasErrorPort && <div className="ports ports-error">{port("error", Position.Right)}</div>}
      {selected && tools && <div className="step-tools nodrag">{tools(id)}</div>}
    </div>
  );
}

/** React Flow also passes the position, which changes at every frame of a drag and is no concern of the card. */
export const StepCard = memo(
  Card,
  (a, b) => a.data === b.data && a.selected === b.selected && a.isConnectable === b.isConnectable,
);

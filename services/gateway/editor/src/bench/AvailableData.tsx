import { Text, UnstyledButton } from "@mantine/core";
import { IconChevronRight } from "@tabler/icons-react";
import { useState } from "react";
import { insertReference } from "../code/expressions";
import type { Step } from "../draft/workflow";
import { useBenchStep, useDesk, useEditor } from "../editor/state";
import { tell } from "../ui/dialogs";
import { Loaded } from "../ui/Loaded";
import { matches, Search } from "../ui/Search";
import { everyValue, useAvailable } from "./available";
import { sampleText, type Value } from "./valueTree";

const FOLDED = ["job", "error"];

function Row({ value, depth, name = value.name }: { value: Value; depth: number; name?: string }) {
  const editor = useEditor();
  const { reference, children } = value;
  const isUnlikely =
    reference === "item" && children.every((child) => child.conditional && child.sample === undefined);
  const [open, setOpen] = useState(
    (depth === 0 && !FOLDED.includes(reference) && !isUnlikely) || reference === "trigger.payload",
  );
  const sample = sampleText(value);
  const detail = sample ?? (value.conditional ? "on some paths" : children.length === 0 ? value.type : "");
  const insert = () => {
    const { field } = editor.desk.getState();
    if (field?.dom.isConnected && !editor.readOnly) insertReference(field, reference);
    else tell(`Put the cursor in a setting first, or drag \${${reference}} into one.`);
  };
  return (
    <div>
      <div className="value-row">
        {children.length > 0 ? (
          <UnstyledButton
            className="value-toggle"
            aria-label={`Inside ${reference}`}
            aria-expanded={open}
            onClick={() => setOpen(!open)}
          >
            <IconChevronRight size={13} aria-hidden />
          </UnstyledButton>
        ) : (
          <span className="value-toggle" style={{ width: 10 }} />
        )}
        <UnstyledButton
          className="value-name"
          fw={depth === 0 && children.length > 0 ? 600 : undefined}
          aria-label={`Insert ${reference}: ${name} ${detail}`}
          title={[
            `\${${reference}}`,
            value.description,
            value.conditional && "Only some paths provide it.",
            sample,
          ]
            .filter(Boolean)
            .join("\n")}
          draggable
          onDragStart={(event) => event.dataTransfer.setData("text/plain", `\${${reference}}`)}
          onClick={insert}
        >
          <span>{name}</span> <small data-sample={sample === undefined ? undefined : ""}>{detail}</small>
        </UnstyledButton>
      </div>
      {open && children.length > 0 && (
        <div className="value-children">
          {children.map((child) => (
            <Row key={child.reference} value={child} depth={depth + 1} />
          ))}
        </div>
      )}
    </div>
  );
}

function Hint({ children }: { children: string }) {
  return (
    <Text size="xs" c="dimmed" px={6} py={8}>
      {children}
    </Text>
  );
}

function Tree({ step }: { step: Step }) {
  const { query, values } = useAvailable(step);
  const isTested = useDesk((desk) => desk.lastTest !== undefined);
  const [search, setSearch] = useState("");
  const found = everyValue(values).filter((value) =>
    matches(search, value.reference, value.name, sampleText(value) ?? ""),
  );
  return (
    <>
      <div className="side-top">
        <Search label="Search data" value={search} onChange={setSearch} />
      </div>
      <div className="side-list">
        <Loaded query={query} what="available data" compact>
          {() =>
            search
              ? found
                  .slice(0, 100)
                  .map((value) => (
                    <Row
                      key={value.reference}
                      value={{ ...value, children: [] }}
                      depth={1}
                      name={value.reference.replace(/^steps\./, "")}
                    />
                  ))
              : values.map((value) => <Row key={value.reference} value={value} depth={0} />)
          }
        </Loaded>
        {search && found.length === 0 && <Hint>Nothing matches.</Hint>}
        <Hint>{`Click or drag a value to write its reference.${isTested ? "" : " A test adds sample values."}`}</Hint>
      </div>
    </>
  );
}

export function AvailableData() {
  const step = useBenchStep();
  if (step && !step.type.startsWith("trigger.")) return <Tree key={step.slug} step={step} />;
  return (
    <div className="side-top">
      <Hint>
        {step
          ? "A trigger comes first, so it has no data to refer to."
          : "Select a step to see what it can refer to."}
      </Hint>
    </div>
  );
}

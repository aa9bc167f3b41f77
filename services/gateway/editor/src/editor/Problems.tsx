import { useQuery } from "@connectrpc/connect-query";
import { Button, Text, UnstyledButton } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { IconAlertTriangle, IconChevronDown, IconChevronUp, IconCircleCheck } from "@tabler/icons-react";
import { keepPreviousData } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { rpc } from "../api/client";
import { Prose } from "../forms/Labelled";
import { count } from "../ui/format";
import { explain } from "../ui/Loaded";
import { useDesk, useDraft, useEditor } from "./state";

/** The draft's text, once typing has paused. */
export function useSettledSource(): string {
  return useDebouncedValue(
    useDraft((draft) => draft.source),
    300,
  )[0];
}

/** Has the node check the draft as it changes, and lists what it finds. */
export function Problems() {
  const editor = useEditor();
  const check = useQuery(
    rpc.checkWorkflow,
    { source: useSettledSource() },
    { placeholderData: keepPreviousData, gcTime: 0 },
  );
  const found = check.data?.problems;
  useEffect(() => {
    if (found)
      editor.desk.setState({ problems: found.toSorted((a, b) => Number(b.blocking) - Number(a.blocking)) });
  }, [found, editor]);

  const problems = useDesk((desk) => desk.problems);
  const [open, setOpen] = useState(true);
  const blocking = problems.filter((problem) => problem.blocking).length;
  const summary = [
    blocking > 0 && count(blocking, "problem"),
    problems.length > blocking && count(problems.length - blocking, "warning"),
  ]
    .filter(Boolean)
    .join(", ");
  const Chevron = open ? IconChevronDown : IconChevronUp;
  return (
    <section className="problems" aria-label="Problems">
      {check.error ? (
        <div className="problems-bar" role="alert">
          <IconAlertTriangle size={15} color="var(--amber)" aria-hidden />
          The draft could not be checked. {explain(check.error)}
          <Button size="compact-xs" variant="default" onClick={() => check.refetch()}>
            Retry
          </Button>
        </div>
      ) : summary ? (
        <UnstyledButton className="problems-bar" aria-expanded={open} onClick={() => setOpen(!open)}>
          <IconAlertTriangle size={15} color={blocking ? "var(--red)" : "var(--amber)"} aria-hidden />
          {summary}
          <Chevron size={15} style={{ marginLeft: "auto" }} aria-hidden />
        </UnstyledButton>
      ) : (
        <div className="problems-bar">
          {found && <IconCircleCheck size={15} color="var(--green)" aria-hidden />}
          {found ? "No problems" : "Checking…"}
        </div>
      )}
      {open && problems.length > 0 && (
        <div className="problems-list">
          {problems.map((problem, index) => (
            <UnstyledButton
              key={index}
              className="problem"
              data-tone={problem.blocking ? "red" : "amber"}
              onClick={() => editor.reveal(problem)}
            >
              <b>
                {[problem.step, problem.setting].filter(Boolean).join(" · ") ||
                  (problem.line ? `Line ${problem.line}` : "Workflow")}
              </b>{" "}
              <Prose text={problem.message} />{" "}
              <Text span inherit c="dimmed">
                <Prose text={problem.fix} />
              </Text>
            </UnstyledButton>
          ))}
        </div>
      )}
    </section>
  );
}

import { describe, expect, test } from "vitest";
import { fromTyped, toTyped } from "../api/json";
import {
  addStep,
  connect,
  copySteps,
  disconnect,
  INSIDE,
  inTurn,
  moveInto,
  pasteSteps,
  removeSteps,
  setStepKey,
} from "./edits";
import { childReference, redirectReferences } from "./references";
import { createDraft } from "./store";

const SOURCE = `format: 1
id: ingest # kept
on_error: tell
steps:
  # Where it starts.
  start:
    type: trigger.manual
    next: copy
  copy:
    type: file.copy
    with: {to: /media/, id: 9007199254740993123, at: 02:30, flag: no}
    next: each
  each:
    type: flow.for_each
    with:
      items: \${steps.copy.paths}
    first: note
    steps:
      note:
        type: log
        with: {message: "\${steps.copy.path}"}
  tell:
    type: log
`;

function open(source = SOURCE) {
  const store = createDraft(source);
  const step = (slug: string) => store.getState().workflow.steps.get(slug);
  return { now: store.getState, step };
}

describe("a draft", () => {
  test("changes one setting and keeps comments, spelling and long numbers", () => {
    const { now, step } = open();
    now().edit(setStepKey("copy", "with", { ...step("copy")?.settings, to: "/archive/" }));
    expect(now().source).toBe(SOURCE.replace("/media/", "/archive/"));
    expect(step("copy")?.settings).toMatchObject({ id: 9007199254740993123n, at: "02:30", flag: "no" });
  });

  test("undoes a burst of typing at once, and redoes it", () => {
    const { now, step } = open();
    for (const label of ["A", "Ar", "Arc"]) now().edit(setStepKey("copy", "label", label), "label");
    now().undo();
    expect(now().source).toBe(SOURCE);
    now().redo();
    expect(step("copy")?.label).toBe("Arc");
  });

  test("writes a lone success route in its short form", () => {
    const { now } = open();
    now().edit(connect("copy", "error", "tell"));
    expect(now().source).toContain("success: each\n      error: tell");
    now().edit(disconnect("copy", "error"));
    expect(now().source).toBe(SOURCE);
  });

  test("removes a step together with every route to it", () => {
    const { now, step } = open();
    now().edit(removeSteps(["each", "tell"]));
    expect([...now().workflow.steps.keys()]).toEqual(["start", "copy"]);
    expect(step("copy")?.routes).toEqual({});
    expect(now().workflow.raw.on_error).toBeUndefined();
  });

  test("moves steps into and out of a loop", () => {
    const { now, step } = open();
    now().edit(
      inTurn(moveInto("note", undefined), moveInto("tell", "each"), connect("each", INSIDE, "tell")),
    );
    expect([step("note")?.parent, step("tell")?.parent, step("each")?.raw.first]).toEqual([
      undefined,
      "each",
      "tell",
    ]);
  });

  test("points pasted steps at each other and keeps their other references", () => {
    const { now, step } = open();
    const paste = (slugs: string[]) => {
      const pasted = pasteSteps(copySteps(now().source, slugs), now().workflow);
      if (pasted) now().edit(pasted.edit);
      return pasted?.slugs;
    };
    expect(paste(["copy", "each"])).toEqual(["copy_2", "each_2"]);
    expect(step("copy_2")?.routes).toEqual({ success: "each_2" });
    expect(step("each_2")?.first).toEqual(["note_2"]);
    expect(step("note_2")?.settings.message).toBe("${steps.copy_2.path}");
    expect(paste(["note"])).toEqual(["note_3"]);
    expect(step("note_3")?.settings.message).toBe("${steps.copy.path}");
  });

  test("pastes nothing from text that holds no steps", () => {
    for (const text of ["hello", "", "a: [", "steps: 3"])
      expect(pasteSteps(text, open().now().workflow)).toBeUndefined();
  });

  test("edits only one of two steps that share an anchor", () => {
    const { now, step } = open(
      "steps:\n  a: {type: log, with: &same {message: hi}}\n  b: {type: log, with: *same}\n",
    );
    now().edit(setStepKey("a", "with", { message: "bye" }));
    expect([step("a")?.settings, step("b")?.settings]).toEqual([{ message: "bye" }, { message: "hi" }]);
  });

  test("keeps nothing of an edit that fails halfway", () => {
    const { now, step } = open();
    now().edit(setStepKey("copy", "label", "Copy"));
    const refuse = () => {
      throw new Error("No.");
    };
    expect(() => now().edit(inTurn(removeSteps(["tell"]), refuse))).toThrow("No.");
    now().edit(setStepKey("copy", "label", "Archive"));
    expect(step("tell")).toBeDefined();
  });

  test("turns JSON into YAML with the same meaning at the first edit", () => {
    const { now } = open('{"id": "007", "steps": {}}');
    now().edit(addStep("say", "log"));
    expect(now().source).toBe('id: "007"\nsteps:\n  say:\n    type: log\n');
  });

  test("keeps the last graph while the text is not YAML, and refuses other edits", () => {
    const { now, step } = open();
    now().setSource("steps: [");
    expect(step("copy")).toBeDefined();
    expect(() => now().edit(addStep("say", "log"))).toThrow("Correct the YAML first");
  });
});

test("only real references to a step are redirected", () => {
  const text = "steps.a $${steps.a} ${steps.a.x ~ 'steps.a}' ~ steps.a2 ~ trigger.steps.a ~ steps['a']}";
  expect(redirectReferences(text, new Map([["a", "b"]]))).toBe(
    "steps.a $${steps.a} ${steps.b.x ~ 'steps.a}' ~ steps.a2 ~ trigger.steps.a ~ steps.b}",
  );
});

test("awkward keys are written in brackets", () => {
  const references = ["name", 0, "shot.type", "it's"].map((key) => childReference("fields", key));
  expect(references).toEqual(["fields.name", "fields.0", "fields['shot.type']", "fields['it\\'s']"]);
});

test("a typed value is JSON only where that loses nothing", () => {
  const values = [
    5,
    "5",
    "007",
    "1.10",
    true,
    "true",
    9007199254740993123n,
    { a: [null] },
    '{"a": ${x}}',
    "",
  ];
  for (const value of values) expect(fromTyped(toTyped(value))).toEqual(value);
});

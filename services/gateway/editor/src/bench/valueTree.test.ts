import { expect, test } from "vitest";
import { buildTree, sampleText, type Value } from "./valueTree";

const lines = (values: Value[]): string[] =>
  values.flatMap((value) => [`${value.reference}=${sampleText(value) ?? ""}`, ...lines(value.children)]);

test("samples fill in and extend what is declared, but offer no later step", () => {
  const declared = [{ reference: "trigger.payload" }, { reference: `steps.clip.fields["shot.type"]` }];
  const samples = {
    trigger: { payload: { id: 9007199254740993123n, tags: ["a"] } },
    steps: { clip: { fields: { "shot.type": "Wide" } }, later: { path: "/x" } },
  };
  expect(lines(buildTree(declared, samples))).toEqual([
    "trigger=",
    "trigger.payload=",
    "trigger.payload.id=9007199254740993123",
    "trigger.payload.tags=",
    "trigger.payload.tags.0=a",
    "steps.clip=",
    "steps.clip.fields=",
    "steps.clip.fields['shot.type']=Wide",
  ]);
});

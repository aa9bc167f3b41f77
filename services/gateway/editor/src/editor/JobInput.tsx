import { json } from "@codemirror/lang-json";
import { TextInput } from "@mantine/core";
import { parseJson } from "../api/json";
import { Code } from "../code/Code";
import { Labelled } from "../forms/Labelled";

const JSON_SYNTAX = json();

export interface Input {
  payload: string;
  file: string;
}

export function toRequest({ payload, file }: Input) {
  try {
    if (payload.trim()) parseJson(payload);
  } catch (error) {
    throw new Error(`The payload is not JSON: ${(error as Error).message}.`);
  }
  return { payloadJson: payload.trim(), file: new TextEncoder().encode(file) };
}

export function JobInput({ input, onChange }: { input: Input; onChange(input: Input): void }) {
  return (
    <>
      <Labelled
        name="payload"
        label="Payload"
        description="Optional JSON, which steps read as `trigger.payload`."
      >
        <Code
          label="Payload"
          lines="many"
          mono
          extensions={JSON_SYNTAX}
          value={input.payload}
          onChange={(payload) => onChange({ ...input, payload })}
        />
      </Labelled>
      <TextInput
        label="File"
        description="An optional path on the node, carried as the item."
        value={input.file}
        onChange={(event) => onChange({ ...input, file: event.target.value })}
      />
    </>
  );
}

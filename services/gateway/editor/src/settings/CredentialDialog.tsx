import { useQuery } from "@connectrpc/connect-query";
import { Button, Select, SimpleGrid, TextInput } from "@mantine/core";
import { useMemo, useState } from "react";
import { api, rpc } from "../api/client";
import { asObject, type JsonObject, readJson, writeJson } from "../api/json";
import { FormSurroundings } from "../forms/context";
import { SchemaForm } from "../forms/SchemaForm";
import type { Credential } from "../gen/relay/api/v1/credentials_pb";
import { FormDialog } from "../ui/dialogs";
import { Loaded } from "../ui/Loaded";
import { generateSecret, NewSecret } from "./NewSecret";

export const WEBHOOK_SECRET = "webhook_secret";

export const GRACE_PERIODS = [
  { value: "0", label: "No longer" },
  { value: "3600", label: "For an hour" },
  { value: "86400", label: "For a day" },
  { value: "604800", label: "For a week" },
];

interface Props {
  /** The one to change; without it a new one is made. */
  credential?: Credential;
  /** The kinds to offer; without it, all. */
  kinds?: string[];
  /** The id that a workflow already names. */
  wantedId?: string;
  onSaved?(id: string): void;
  onClose(): void;
}

export function CredentialDialog({ credential, kinds, wantedId = "", onSaved, onClose }: Props) {
  const allKinds = useQuery(rpc.listCredentialKinds, {}, { staleTime: "static" });
  const offered = allKinds.data?.kinds.filter(({ kind }) => !kinds || kinds.includes(kind)) ?? [];
  const [kind, setKind] = useState(credential?.kind ?? kinds?.[0] ?? "");
  const [id, setId] = useState(credential?.id ?? wantedId);
  const [name, setName] = useState(credential?.name ?? "");
  const stored = useMemo(() => asObject(readJson(credential?.valuesJson)), [credential]);
  const [values, setValues] = useState<JsonObject>(stored);
  const [generated, setGenerated] = useState("");
  const [grace, setGrace] = useState("0");
  const schemaJson = offered.find((one) => one.kind === kind)?.schemaJson;
  const schema = useMemo(() => schemaJson && JSON.parse(schemaJson), [schemaJson]);
  const surroundings = useMemo(() => ({ secretPlaceholder: credential && "Unchanged" }), [credential]);

  const save = async () => {
    if (
      !credential &&
      (await api.credentials.listCredentials({})).credentials.some((other) => other.id === id)
    ) {
      throw new Error(`There is a credential with the id ${id} already.`);
    }
    // A value that is left out keeps what it had, so one that was cleared must be sent as null.
    const cleared = Object.fromEntries(Object.keys(stored).map((key) => [key, null]));
    await api.credentials.setCredential({
      id,
      kind,
      name,
      valuesJson: writeJson({ ...cleared, ...values }),
      keepOldSeconds: Number(grace),
    });
    onSaved?.(id);
  };
  const generate = () => {
    const secret = generateSecret();
    setGenerated(secret);
    setValues({ ...values, secret });
  };

  return (
    <FormDialog
      title={credential ? `Edit ${credential.id}` : "New credential"}
      size="520px"
      onSubmit={save}
      onClose={onClose}
    >
      <Loaded query={allKinds} what="kinds of credential" compact>
        {() => (
          <Select
            label="Kind"
            placeholder="Choose"
            required
            allowDeselect={false}
            disabled={Boolean(credential) || offered.length === 1}
            data={offered.map((one) => ({ value: one.kind, label: one.title }))}
            value={kind || null}
            onChange={(picked) => {
              setKind(picked ?? "");
              setValues({});
            }}
          />
        )}
      </Loaded>
      <SimpleGrid cols={2}>
        <TextInput
          label="Id"
          description="Workflows name it by this."
          placeholder="house"
          required
          disabled={Boolean(credential)}
          value={id}
          onChange={(event) => setId(event.target.value.trim())}
        />
        <TextInput
          label="Label"
          description="Can change at any time."
          placeholder="Optional"
          value={name}
          onChange={(event) => setName(event.target.value)}
        />
      </SimpleGrid>
      {schema && (
        <FormSurroundings value={surroundings}>
          <SchemaForm key={kind} schema={schema} values={values} onChange={setValues} />
        </FormSurroundings>
      )}
      {kind === WEBHOOK_SECRET &&
        (generated && generated === values.secret ? (
          <NewSecret secret={generated} />
        ) : (
          <Button variant="default" onClick={generate}>
            Generate a secret
          </Button>
        ))}
      {kind === WEBHOOK_SECRET && credential && values.secret && (
        <Select
          label="The old secret stays valid"
          allowDeselect={false}
          data={GRACE_PERIODS}
          value={grace}
          onChange={(seconds) => setGrace(seconds ?? "0")}
        />
      )}
    </FormDialog>
  );
}

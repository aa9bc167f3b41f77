import { useQuery } from "@connectrpc/connect-query";
import { Button, Text } from "@mantine/core";
import { IconKey } from "@tabler/icons-react";
import { useState } from "react";
import { api, rpc } from "../api/client";
import { useAction } from "../api/queries";
import type { Credential } from "../gen/relay/api/v1/credentials_pb";
import { words } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Pill } from "../ui/marks";
import { Section } from "../ui/Page";
import { Rows } from "../ui/Rows";
import { When } from "../ui/When";
import { CredentialDialog } from "./CredentialDialog";
import { NewButton, useChangeColumn } from "./parts";

function VerifyButton({ id }: { id: string }) {
  const verify = useAction(() => api.credentials.verifyCredential({ id }));
  return (
    <Button
      size="compact-sm"
      variant="default"
      aria-label={`Verify ${id}`}
      loading={verify.busy}
      onClick={() => verify.run()}
    >
      Verify
    </Button>
  );
}

export function Credentials() {
  const list = useQuery(rpc.listCredentials, {});
  const kinds = useQuery(rpc.listCredentialKinds, {}, { staleTime: "static" }).data?.kinds;
  const [editing, setEditing] = useState<Credential | "new">();
  const changes = useChangeColumn<Credential>({
    noun: "credential",
    name: ({ id }) => id,
    edit: setEditing,
    remove: ({ id }) => api.credentials.deleteCredential({ id }),
    warning: "Workflows that use it stop working until they are given another.",
    more: ({ id }) => <VerifyButton id={id} />,
  });
  return (
    <Section
      title="Credentials"
      hint="Kept encrypted. A secret can be replaced, never read back."
      actions={<NewButton onClick={() => setEditing("new")}>New credential</NewButton>}
    >
      <Loaded query={list} what="credentials">
        {({ credentials }) => (
          <Rows
            rows={credentials}
            rowKey={({ id }) => id}
            empty={{
              icon: IconKey,
              title: "No credentials yet",
              hint: "Add one for each system that workflows talk to: CatDV, Iconik, S3, mail and more.",
            }}
            columns={[
              {
                title: "Credential",
                cell: ({ id, name }) => (
                  <>
                    <Text size="sm" fw={560}>
                      {id}
                    </Text>
                    <Text size="xs" c="dimmed">
                      {name !== id && name}
                    </Text>
                  </>
                ),
              },
              { title: "Kind", cell: ({ kind }) => kinds?.find((one) => one.kind === kind)?.title ?? kind },
              {
                title: "State",
                cell: ({ state, stateMessage }) => (
                  <>
                    <Pill tone={state === "verified" ? "green" : state === "failed" ? "red" : "grey"}>
                      {words(state)}
                    </Pill>
                    <Text size="xs" c="dimmed" maw={420}>
                      {stateMessage}
                    </Text>
                  </>
                ),
              },
              { title: "Changed", wide: true, cell: ({ updatedAt }) => <When at={updatedAt} /> },
              changes,
            ]}
          />
        )}
      </Loaded>
      {editing && (
        <CredentialDialog
          credential={editing === "new" ? undefined : editing}
          onClose={() => setEditing(undefined)}
        />
      )}
    </Section>
  );
}

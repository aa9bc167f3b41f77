import { useQuery } from "@connectrpc/connect-query";
import { Button, Checkbox, Modal, PasswordInput, Select, Stack, Text, TextInput } from "@mantine/core";
import { IconHistory, IconKey, IconUsers } from "@tabler/icons-react";
import { useState } from "react";
import { ROLE_NAMES } from "../access/session";
import { api, rpc } from "../api/client";
import type { Token, User } from "../gen/relay/api/v1/access_pb";
import { Role } from "../gen/relay/api/v1/roles_pb";
import { Copyable } from "../ui/Copyable";
import { FormDialog } from "../ui/dialogs";
import { words } from "../ui/format";
import { Loaded } from "../ui/Loaded";
import { Pill } from "../ui/marks";
import { Section } from "../ui/Page";
import { usePaging } from "../ui/paging";
import { Rows } from "../ui/Rows";
import { When } from "../ui/When";
import { NewButton, useChangeColumn } from "./parts";

function RoleSelect({ role, onChange }: { role: Role; onChange(role: Role): void }) {
  return (
    <Select
      label="Role"
      description="Viewers look. Operators also run, cancel, resume and approve. Administrators also edit, and so can run commands on the node."
      allowDeselect={false}
      data={Object.entries(ROLE_NAMES).map(([value, label]) => ({ value, label }))}
      value={String(role)}
      onChange={(value) => onChange(Number(value))}
    />
  );
}

const HOLDER_COLUMNS = [
  {
    title: "Name",
    cell: ({ name }: User | Token) => (
      <Text size="sm" fw={560}>
        {name}
      </Text>
    ),
  },
  {
    title: "Role",
    cell: ({ role }: User | Token) => (
      <Pill tone={role === Role.ADMIN ? "iris" : "grey"}>{ROLE_NAMES[role]}</Pill>
    ),
  },
  { title: "Created", wide: true, cell: ({ createdAt }: User | Token) => <When at={createdAt} /> },
];

interface KeepTokensProps {
  user: User;
  /** Only tokens with a higher role are at stake. */
  above: Role;
  keep: boolean;
  onChange(keep: boolean): void;
}

/** Names the tokens that a change would revoke, and offers to keep them. */
function KeepTokens({ user, above, keep, onChange }: KeepTokensProps) {
  const list = useQuery(rpc.listTokens, {}, { refetchOnMount: "always" });
  const names = (list.data?.tokens ?? [])
    .filter(({ owner, role }) => owner === user.name && role > above)
    .map(({ name }) => name);
  return (
    names.length > 0 && (
      <Checkbox
        label="Keep their tokens working"
        description={`Otherwise these are revoked: ${names.join(", ")}.`}
        checked={keep}
        onChange={(event) => onChange(event.target.checked)}
      />
    )
  );
}

function DeleteUserDialog({ user, onClose }: { user: User; onClose(): void }) {
  const [keepTokens, setKeepTokens] = useState(false);
  return (
    <FormDialog
      title="Delete user"
      submit="Delete user"
      onSubmit={() => api.access.deleteUser({ name: user.name, keepTokens })}
      onClose={onClose}
    >
      <Text size="sm">Delete {user.name}? They can no longer sign in.</Text>
      <KeepTokens user={user} above={Role.ANYONE} keep={keepTokens} onChange={setKeepTokens} />
    </FormDialog>
  );
}

function UserDialog({ original, taken, onClose }: { original?: User; taken: string[]; onClose(): void }) {
  const [name, setName] = useState(original?.name ?? "");
  const [role, setRole] = useState(original?.role ?? Role.OPERATOR);
  const [password, setPassword] = useState("");
  const [keepTokens, setKeepTokens] = useState(false);
  const save = async () => {
    if (!original && taken.includes(name.trim().toLowerCase()))
      throw new Error(`There is a user named ${name} already.`);
    await api.access.saveUser({ name, role, password, keepTokens });
  };
  return (
    <FormDialog title={original ? `Edit ${original.name}` : "New user"} onSubmit={save} onClose={onClose}>
      <TextInput
        label="Name"
        autoComplete="off"
        required
        data-autofocus
        disabled={Boolean(original)}
        value={name}
        onChange={(event) => setName(event.target.value)}
      />
      <RoleSelect role={role} onChange={setRole} />
      {original && role < original.role && (
        <KeepTokens user={original} above={role} keep={keepTokens} onChange={setKeepTokens} />
      )}
      <PasswordInput
        label="Password"
        autoComplete="new-password"
        required={!original}
        placeholder={original && "Unchanged"}
        onChange={(event) => setPassword(event.target.value)}
      />
    </FormDialog>
  );
}

export function Users() {
  const list = useQuery(rpc.listUsers, {});
  const [editing, setEditing] = useState<User | "new">();
  const [deleting, setDeleting] = useState<User>();
  const changes = useChangeColumn<User>({
    noun: "user",
    name: ({ name }) => name,
    edit: setEditing,
    askToRemove: setDeleting,
  });
  return (
    <Section
      title="Users"
      hint="The people who can sign in."
      actions={<NewButton onClick={() => setEditing("new")}>New user</NewButton>}
    >
      <Loaded query={list} what="users">
        {({ users }) => (
          <Rows
            rows={users}
            rowKey={({ name }) => name}
            empty={{ icon: IconUsers, title: "No users" }}
            columns={[...HOLDER_COLUMNS, changes]}
          />
        )}
      </Loaded>
      {deleting && <DeleteUserDialog user={deleting} onClose={() => setDeleting(undefined)} />}
      {editing && (
        <UserDialog
          original={editing === "new" ? undefined : editing}
          taken={list.data?.users.map(({ name }) => name.toLowerCase()) ?? []}
          onClose={() => setEditing(undefined)}
        />
      )}
    </Section>
  );
}

function TokenDialog({ onMade, onClose }: { onMade(secret: string): void; onClose(): void }) {
  const [name, setName] = useState("");
  const [role, setRole] = useState(Role.VIEWER);
  return (
    <FormDialog
      title="New token"
      submit="Create"
      onSubmit={async () => onMade((await api.access.createToken({ name, role })).secret)}
      onClose={onClose}
    >
      <TextInput
        label="Name"
        placeholder="What will use it"
        required
        data-autofocus
        value={name}
        onChange={(event) => setName(event.target.value)}
      />
      <RoleSelect role={role} onChange={setRole} />
    </FormDialog>
  );
}

export function Tokens() {
  const list = useQuery(rpc.listTokens, {});
  const [adding, setAdding] = useState(false);
  const [secret, setSecret] = useState("");
  const changes = useChangeColumn<Token>({
    noun: "token",
    verb: "Revoke",
    name: ({ name }) => name,
    remove: ({ id }) => api.access.revokeToken({ id }),
    warning: "Whatever uses it is refused from now on.",
  });
  return (
    <Section
      title="Tokens"
      hint="For scripts and other machines, over HTTP or gRPC."
      actions={<NewButton onClick={() => setAdding(true)}>New token</NewButton>}
    >
      <Loaded query={list} what="tokens">
        {({ tokens }) => (
          <Rows
            rows={tokens}
            rowKey={({ id }) => id}
            empty={{
              icon: IconKey,
              title: "No tokens yet",
              hint: "The relay command on another machine takes one as RELAY_TOKEN.",
            }}
            columns={[
              ...HOLDER_COLUMNS,
              { title: "By", cell: ({ createdBy }) => createdBy },
              { title: "Owner", wide: true, cell: ({ owner }) => owner },
              changes,
            ]}
          />
        )}
      </Loaded>
      {adding && <TokenDialog onMade={setSecret} onClose={() => setAdding(false)} />}
      <Modal
        opened={secret !== ""}
        title="Your new token"
        closeOnClickOutside={false}
        onClose={() => setSecret("")}
      >
        <Stack>
          <Text size="sm">Copy it now. It is shown only this once.</Text>
          <Copyable what="token" text={secret} />
          <Button onClick={() => setSecret("")}>Done</Button>
        </Stack>
      </Modal>
    </Section>
  );
}

export function Audit() {
  const { pageToken, pager } = usePaging();
  const list = useQuery(rpc.listAudit, { pageToken }, { refetchInterval: 5000 });
  return (
    <Section title="Audit log" hint="Who changed, ran, approved or resolved what.">
      <Loaded query={list} what="audit log">
        {({ entries, nextPageToken }) => (
          <>
            <Rows
              rows={entries}
              rowKey={(_entry, index) => String(index)}
              empty={{ icon: IconHistory, title: "Nothing is recorded yet" }}
              columns={[
                { title: "When", width: 170, cell: ({ at }) => <When at={at} /> },
                { title: "Who", cell: ({ who }) => who },
                {
                  title: "Did",
                  cell: ({ action }) =>
                    words(action.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)).replace(
                      "iconik job",
                      "Iconik Job",
                    ),
                },
                { title: "To", cell: ({ subject }) => <span className="mono">{subject}</span> },
                {
                  title: "Result",
                  cell: ({ result }) =>
                    result === "ok" ? (
                      <Pill tone="green">Done</Pill>
                    ) : (
                      <Pill tone="amber">{words(result)}</Pill>
                    ),
                },
              ]}
            />
            {pager(nextPageToken)}
          </>
        )}
      </Loaded>
    </Section>
  );
}

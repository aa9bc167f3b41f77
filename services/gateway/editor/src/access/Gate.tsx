import { useQuery } from "@connectrpc/connect-query";
import { Button, Center, Modal, PasswordInput, Stack, Text, TextInput, Title } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { useLocation } from "react-router";
import { api, rpc } from "../api/client";
import logo from "../app/logo.svg";
import type { User } from "../gen/relay/api/v1/access_pb";
import { explain, Loaded } from "../ui/Loaded";
import { Notice } from "../ui/marks";
import { SignedIn } from "./session";

function SignIn({ needsSetup }: { needsSetup: boolean }) {
  const code = useLocation().hash.slice(1);
  const signIn = useMutation({
    meta: { showsOwnError: true },
    async mutationFn(form: FormData) {
      const person = { name: String(form.get("name")), password: String(form.get("password")) };
      if (!needsSetup) return api.access.signIn(person);
      if (form.get("again") !== person.password) throw new Error("The two passwords differ.");
      return api.access.createAdministrator({ ...person, code });
    },
  });
  return (
    <Stack
      component="form"
      onSubmit={(event) => {
        event.preventDefault();
        signIn.mutate(new FormData(event.currentTarget as unknown as HTMLFormElement));
      }}
    >
      <Stack align="center" gap={4} ta="center">
        <img src={logo} alt="" width={44} height={44} />
        <Title order={1} mt={8}>
          {needsSetup ? "Welcome to Relay" : "Sign in to Relay"}
        </Title>
        {needsSetup && (
          <Text c="dimmed" size="sm">
            Create the administrator of this node.
          </Text>
        )}
      </Stack>
      {needsSetup && !code ? (
        <Notice tone="iris">
          Open the one-time link that Relay printed in the terminal when it started, or run{" "}
          <code>relay users set NAME --role admin</code>.
        </Notice>
      ) : (
        <>
          <TextInput
            name="name"
            label="Name"
            autoComplete="username"
            autoCapitalize="none"
            required
            withAsterisk={false}
            autoFocus
          />
          <PasswordInput
            name="password"
            label="Password"
            autoComplete={needsSetup ? "new-password" : "current-password"}
            required
            withAsterisk={false}
          />
          {needsSetup && (
            <PasswordInput
              name="again"
              label="Password again"
              autoComplete="new-password"
              required
              withAsterisk={false}
            />
          )}
          {signIn.error && <Notice tone="red">{explain(signIn.error)}</Notice>}
          <Button type="submit" mt={4} loading={signIn.isPending}>
            {needsSetup ? "Create administrator" : "Sign in"}
          </Button>
        </>
      )}
    </Stack>
  );
}

/** Shows its children to people who are signed in. When a session ends they stay mounted, so no draft is lost. */
export function Gate({ children }: { children: ReactNode }) {
  const session = useQuery(rpc.getSession, {});
  const [known, setKnown] = useState<User>();
  const user = session.data?.user;
  if (user && user !== known) setKnown(user);
  if (known) {
    return (
      <SignedIn value={known}>
        {children}
        <Modal
          opened={!user}
          onClose={() => session.refetch()}
          withCloseButton={false}
          title="Your session has ended"
          size={400}
        >
          <SignIn needsSetup={false} />
        </Modal>
      </SignedIn>
    );
  }
  return (
    <Center component="main" mih="100dvh" p="md">
      <Stack w={400}>
        <Loaded query={session} what="session">
          {({ needsSetup }) => (
            <div className="card" style={{ padding: 36, boxShadow: "var(--shadow)" }}>
              <SignIn needsSetup={needsSetup} />
            </div>
          )}
        </Loaded>
      </Stack>
    </Center>
  );
}

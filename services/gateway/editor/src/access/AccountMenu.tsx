import { Menu, PasswordInput, UnstyledButton, useMantineColorScheme } from "@mantine/core";
import {
  IconCheck,
  IconDeviceDesktop,
  IconKey,
  IconLogout,
  IconMoon,
  IconSun,
  IconUserCircle,
} from "@tabler/icons-react";
import { use, useState } from "react";
import { api } from "../api/client";
import { useAction } from "../api/queries";
import { FormDialog, tell } from "../ui/dialogs";
import { ROLE_NAMES, SignedIn } from "./session";

const SCHEMES = [
  ["light", "Light", IconSun],
  ["dark", "Dark", IconMoon],
  ["auto", "Like the system", IconDeviceDesktop],
] as const;

function PasswordDialog({ onClose }: { onClose(): void }) {
  const [oldPassword, setOld] = useState("");
  const [newPassword, setNew] = useState("");
  const change = () =>
    api.access.changePassword({ oldPassword, newPassword }).then(() => tell("Your password is changed."));
  return (
    <FormDialog title="Change password" onSubmit={change} onClose={onClose}>
      <PasswordInput
        label="Present password"
        autoComplete="current-password"
        required
        data-autofocus
        onChange={(event) => setOld(event.target.value)}
      />
      <PasswordInput
        label="New password"
        autoComplete="new-password"
        required
        onChange={(event) => setNew(event.target.value)}
      />
    </FormDialog>
  );
}

export function AccountMenu() {
  const user = use(SignedIn);
  const { colorScheme, setColorScheme } = useMantineColorScheme();
  const [changing, setChanging] = useState(false);
  const signOut = useAction(() => api.access.signOut({}).then(() => location.assign("/")));
  return (
    <>
      <Menu position="right-end" width={220}>
        <Menu.Target>
          <UnstyledButton className="rail-link">
            <IconUserCircle size={21} stroke={1.7} aria-hidden />
            Account
          </UnstyledButton>
        </Menu.Target>
        <Menu.Dropdown>
          <Menu.Label>
            {user?.name} · {ROLE_NAMES[user?.role ?? 0]}
          </Menu.Label>
          {SCHEMES.map(([scheme, label, Glyph]) => (
            <Menu.Item
              key={scheme}
              leftSection={<Glyph size={16} />}
              rightSection={scheme === colorScheme && <IconCheck size={14} />}
              onClick={() => setColorScheme(scheme)}
            >
              {label}
            </Menu.Item>
          ))}
          <Menu.Divider />
          <Menu.Item leftSection={<IconKey size={16} />} onClick={() => setChanging(true)}>
            Change password
          </Menu.Item>
          <Menu.Item leftSection={<IconLogout size={16} />} onClick={() => signOut.run()}>
            Sign out
          </Menu.Item>
        </Menu.Dropdown>
      </Menu>
      {changing && <PasswordDialog onClose={() => setChanging(false)} />}
    </>
  );
}

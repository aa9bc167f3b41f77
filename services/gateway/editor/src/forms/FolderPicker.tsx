import { useQuery } from "@connectrpc/connect-query";
import { NavLink, ScrollArea, Text } from "@mantine/core";
import { IconArrowUp, IconFolder, IconFolderOpen } from "@tabler/icons-react";
import { useState } from "react";
import { rpc } from "../api/client";
import { FormDialog } from "../ui/dialogs";
import { Loaded } from "../ui/Loaded";
import { IconButton } from "../ui/marks";

interface Props {
  /** The picker opens at the fixed part of this path. */
  from: string;
  onPick(folder: string): void;
}

const parentOf = (path: string) => path.replace(/\/[^/]*\/?$/, "") || "/";

function Browser({ from, onPick, onClose }: Props & { onClose(): void }) {
  const [path, setPath] = useState(from.startsWith("/") ? from.replace(/[^/]*\$\{.*/, "") : "/");
  const query = useQuery(rpc.listFolders, { path });
  const open = (name: string) => setPath(name.startsWith("/") ? name : `${path.replace(/\/$/, "")}/${name}`);
  return (
    <FormDialog
      title="Choose a folder on the node"
      submit="Choose"
      onSubmit={async () => onPick(path)}
      onClose={onClose}
    >
      <div className="data">{path}</div>
      <ScrollArea h={300} type="auto">
        {path !== "/" && (
          <NavLink
            component="button"
            type="button"
            label="Up"
            leftSection={<IconArrowUp size={16} />}
            onClick={() => setPath(parentOf(path))}
          />
        )}
        <Loaded query={query} what="folders" compact>
          {({ folders }) =>
            folders.length === 0 ? (
              <Text size="sm" c="dimmed" p="sm">
                There are no folders inside this one.
              </Text>
            ) : (
              folders.map((name) => (
                <NavLink
                  key={name}
                  component="button"
                  type="button"
                  label={name}
                  leftSection={<IconFolder size={16} />}
                  onClick={() => open(name)}
                />
              ))
            )
          }
        </Loaded>
      </ScrollArea>
    </FormDialog>
  );
}

export function FolderPicker(props: Props) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <IconButton
        label="Choose a folder"
        icon={IconFolderOpen}
        variant="default"
        size={36}
        onClick={() => setOpen(true)}
      />
      {open && <Browser {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

import { Button, Group } from "@mantine/core";
import { IconPencil, IconPlus, IconTrash } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { useRole } from "../access/session";
import { useAction } from "../api/queries";
import { confirmThen } from "../ui/dialogs";
import { IconButton } from "../ui/marks";
import type { Column } from "../ui/Rows";

export function NewButton({ children, onClick }: { children: string; onClick(): void }) {
  return (
    useRole().isAdmin && (
      <Button leftSection={<IconPlus size={16} />} onClick={onClick}>
        {children}
      </Button>
    )
  );
}

interface Changes<Row> {
  noun: string;
  name(row: Row): string;
  edit?(row: Row): void;
  verb?: string;
  more?(row: Row): ReactNode;
}

type Removal<Row> =
  | {
      remove(row: Row): Promise<unknown>;
      /** What follows from removing one. */
      warning: string;
    }
  | {
      /** Opens a dialog of its own, where there is more to ask than yes or no. */
      askToRemove(row: Row): void;
    };

/** The last column of a settings table: Edit and Delete, for administrators. */
export function useChangeColumn<Row>({
  noun,
  name,
  edit,
  verb = "Delete",
  more,
  ...removal
}: Changes<Row> & Removal<Row>): Column<Row> | false {
  const removing = useAction(async (row: Row) => "remove" in removal && removal.remove(row));
  const ask = (row: Row) =>
    "remove" in removal
      ? confirmThen(`${verb} ${noun}`, `${verb} ${name(row)}? ${removal.warning}`, () => removing.run(row))
      : removal.askToRemove(row);
  return (
    useRole().isAdmin && {
      title: "Actions",
      header: null,
      cell: (row) => (
        <Group gap={4} justify="flex-end" wrap="nowrap">
          {more?.(row)}
          {edit && <IconButton label={`Edit ${name(row)}`} icon={IconPencil} onClick={() => edit(row)} />}
          <IconButton label={`${verb} ${name(row)}`} icon={IconTrash} onClick={() => ask(row)} />
        </Group>
      ),
    }
  );
}

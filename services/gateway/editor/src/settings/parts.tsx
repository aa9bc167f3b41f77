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
  remove(row: Row): Promise<unknown>;
  /** What follows from removing one. */
  warning: string;
  verb?: string;
  more?(row: Row): ReactNode;
}

/** The last column of a settings table: Edit and Delete, for administrators. */
export function useChangeColumn<Row>({
  noun,
  name,
  edit,
  remove,
  warning,
  verb = "Delete",
  more,
}: Changes<Row>): Column<Row> | false {
  const removing = useAction(remove);
  return (
    useRole().isAdmin && {
      title: "Actions",
      header: null,
      cell: (row) => (
        <Group gap={4} justify="flex-end" wrap="nowrap">
          {more?.(row)}
          {edit && <IconButton label={`Edit ${name(row)}`} icon={IconPencil} onClick={() => edit(row)} />}
          <IconButton
            label={`${verb} ${name(row)}`}
            icon={IconTrash}
            onClick={() =>
              confirmThen(`${verb} ${noun}`, `${verb} ${name(row)}? ${warning}`, () => removing.run(row))
            }
          />
        </Group>
      ),
    }
  );
}

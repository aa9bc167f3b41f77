import { Table, VisuallyHidden } from "@mantine/core";
import type { MouseEvent, ReactNode } from "react";
import { Empty, type EmptyProps } from "./Loaded";

export interface Column<Row> {
  title: string;
  cell(row: Row): ReactNode;
  /** Replaces the title in the header; `null` leaves it to screen readers. */
  header?: ReactNode;
  width?: number;
  right?: boolean;
  /** Left out on a phone. */
  wide?: boolean;
}

interface Props<Row> {
  rows: readonly Row[];
  columns: (Column<Row> | false)[];
  rowKey(row: Row, index: number): string;
  empty: EmptyProps;
}

/** A click anywhere on a row follows its link, unless it hit a control or selected some text. */
function followRowLink({ target, currentTarget: row }: MouseEvent<HTMLElement>): void {
  // React also sends the clicks in a row's menu here, though that is drawn elsewhere.
  const cell = (target as Element).closest("td");
  if (!row.contains(cell) || cell?.querySelector("button, input") || (target as Element).closest("a")) return;
  if (!getSelection()?.toString()) row.querySelector<HTMLElement>(".row-link")?.click();
}

export function Rows<Row>({ rows, columns, rowKey, empty }: Props<Row>) {
  if (rows.length === 0) return <Empty {...empty} />;
  const shown = columns.filter((column) => column !== false);
  const look = ({ right, wide }: Column<Row>) => ({
    ta: right ? ("right" as const) : undefined,
    visibleFrom: wide ? "sm" : undefined,
  });
  return (
    <div className="card" style={{ overflowX: "auto" }}>
      <Table highlightOnHover>
        <Table.Thead>
          <Table.Tr>
            {shown.map((column) => (
              <Table.Th
                key={column.title}
                w={column.width && { base: 1, sm: column.width }}
                {...look(column)}
              >
                {column.header === null ? (
                  <VisuallyHidden>{column.title}</VisuallyHidden>
                ) : (
                  (column.header ?? column.title)
                )}
              </Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {rows.map((row, index) => (
            <Table.Tr key={rowKey(row, index)} onClick={followRowLink}>
              {shown.map((column) => (
                <Table.Td key={column.title} {...look(column)}>
                  {column.cell(row)}
                </Table.Td>
              ))}
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
    </div>
  );
}

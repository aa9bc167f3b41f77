import { useQuery } from "@connectrpc/connect-query";
import { Select, type SelectProps } from "@mantine/core";
import { rpc } from "../api/client";

type Props = { value: string; onChange(id: string): void } & Omit<SelectProps, "value" | "onChange">;

export function WorkflowSelect({ value, onChange, ...rest }: Props) {
  const ids = useQuery(rpc.listWorkflows, {}).data?.workflows.map(({ id }) => id) ?? [];
  return (
    <Select
      aria-label={rest.label ? undefined : "Workflow"}
      placeholder="All workflows"
      searchable
      clearable
      nothingFoundMessage="No such workflow"
      data={[...new Set([...ids, value])].filter(Boolean)}
      value={value || null}
      onChange={(id) => onChange(id ?? "")}
      {...rest}
    />
  );
}

import { useQuery } from "@connectrpc/connect-query";
import { Button, Group, Select, type SelectProps } from "@mantine/core";
import { IconPlus } from "@tabler/icons-react";
import { useState } from "react";
import { useRole } from "../access/session";
import { rpc } from "../api/client";
import { Loaded } from "../ui/Loaded";
import { IconButton } from "../ui/marks";
import { CredentialDialog } from "./CredentialDialog";

type Props = { kinds: string[]; value: string; onChange(id: string): void } & Omit<
  SelectProps,
  "value" | "onChange"
>;

export function CredentialSelect({ kinds, value, onChange, ...rest }: Props) {
  const { isAdmin } = useRole();
  const list = useQuery(rpc.listCredentials, {});
  const [adding, setAdding] = useState(false);
  return (
    <Loaded query={list} what="credentials" compact>
      {({ credentials }) => {
        const data = credentials
          .filter(({ kind }) => kinds.includes(kind))
          .map(({ id, name }) => ({ value: id, label: name && name !== id ? `${name} (${id})` : id }));
        const isGone = value !== "" && !data.some((option) => option.value === value);
        return (
          <Group gap={4} wrap="nowrap" align="flex-end">
            <Select
              flex={1}
              clearable
              placeholder="None chosen"
              nothingFoundMessage="There is none of this kind yet"
              {...rest}
              error={rest.error || isGone}
              data={isGone ? [...data, { value, label: `${value} (missing)` }] : data}
              value={value || null}
              onChange={(id) => onChange(id ?? "")}
            />
            {isAdmin && isGone && (
              <Button
                variant="default"
                px="sm"
                fw={500}
                aria-label={`Add the credential ${value}`}
                onClick={() => setAdding(true)}
              >
                Add it
              </Button>
            )}
            {isAdmin && !isGone && (
              <IconButton
                label="New credential"
                icon={IconPlus}
                variant="default"
                size={36}
                onClick={() => setAdding(true)}
              />
            )}
            {adding && (
              <CredentialDialog
                kinds={kinds}
                wantedId={isGone ? value : ""}
                onSaved={onChange}
                onClose={() => setAdding(false)}
              />
            )}
          </Group>
        );
      }}
    </Loaded>
  );
}

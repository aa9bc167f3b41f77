import { useQuery } from "@connectrpc/connect-query";
import { api, rpc } from "../api/client";
import { useAction } from "../api/queries";
import { useConnection } from "../editor/Connections";
import { useEditor } from "../editor/state";

export interface Field {
  id: string;
  label: string;
  type: string;
  editable: boolean;
  multiValue: boolean;
  choices: string[];
}

// Reading these calls CatDV or Iconik, and in CatDV takes a seat, so only Refresh reads them again.
const ONCE = {
  staleTime: "static",
  gcTime: 30 * 60_000,
  retryOnMount: false,
  refetchOnWindowFocus: false,
} as const;

export function useCatdvFields(wanted = true) {
  const credential = useConnection("catdv");
  const { readOnly } = useEditor();
  const available = credential !== "" && !readOnly;
  const query = useQuery(rpc.listCatdvFields, { credential }, { ...ONCE, enabled: wanted && available });
  const refresh = useAction(() =>
    api.catdv.listCatdvFields({ credential, refresh: true }).finally(query.refetch),
  );
  const data = query.data?.fields.map(
    (field): Field => ({ ...field, id: field.identifier, label: field.name }),
  );
  return { available, data, error: query.error, refetch: () => refresh.run(), busy: refresh.busy };
}

export function useIconikViews(wanted = true) {
  const credential = useConnection("iconik");
  const { readOnly } = useEditor();
  const available = credential !== "" && !readOnly;
  const { data, error, refetch, isFetching } = useQuery(
    rpc.listIconikViews,
    { credential },
    { ...ONCE, enabled: wanted && available },
  );
  const views = data?.views.map((view) => ({
    ...view,
    fields: view.fields.map((field): Field => ({ ...field, id: field.name })),
  }));
  return { available, data: views, error, refetch, busy: isFetching };
}

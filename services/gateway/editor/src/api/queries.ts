import { Code, ConnectError } from "@connectrpc/connect";
import { createConnectQueryKey } from "@connectrpc/connect-query";
import { MutationCache, QueryCache, QueryClient, useMutation } from "@tanstack/react-query";
import { complain } from "../ui/dialogs";
import { rpc } from "./client";

function noticeSignOut(error: unknown): void {
  if (ConnectError.from(error).code !== Code.Unauthenticated) return;
  void queries.invalidateQueries({
    queryKey: createConnectQueryKey({ schema: rpc.getSession, cardinality: "finite" }),
  });
}

export const queries: QueryClient = new QueryClient({
  // A node on the same machine or LAN is reachable whatever the browser believes about the internet.
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
  queryCache: new QueryCache({ onError: noticeSignOut }),
  mutationCache: new MutationCache({
    onSettled: () => void queries.invalidateQueries(),
    onError(error, _input, _context, mutation) {
      noticeSignOut(error);
      if (!mutation.meta?.showsOwnError) complain(error);
    },
  }),
});

/** A change made by a button. A failure is shown, and whatever is on the page is read again. */
export function useAction<Input = void>(act: (input: Input) => Promise<unknown>) {
  const { mutate, isPending, variables } = useMutation({ mutationFn: act });
  return { run: mutate, busy: isPending, input: variables };
}

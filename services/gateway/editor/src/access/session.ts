import { createContext, use } from "react";
import type { User } from "../gen/relay/api/v1/access_pb";
import { Role } from "../gen/relay/api/v1/roles_pb";

export const SignedIn = createContext<User | undefined>(undefined);

export const ROLE_NAMES: Record<number, string> = {
  [Role.VIEWER]: "Viewer",
  [Role.OPERATOR]: "Operator",
  [Role.ADMIN]: "Administrator",
};

/** Decides which buttons to show. The gateway decides what is allowed. */
export function useRole() {
  const role = use(SignedIn)?.role ?? Role.VIEWER;
  return { canOperate: role >= Role.OPERATOR, isAdmin: role >= Role.ADMIN };
}

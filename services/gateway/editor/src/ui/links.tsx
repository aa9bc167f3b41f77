import { Anchor } from "@mantine/core";
import { Link } from "react-router";

export function JobLink({ id }: { id: string }) {
  return (
    <Anchor
      component={Link}
      to={`/jobs/${id}`}
      underline="always"
      className="mono"
      title={id}
      style={{ whiteSpace: "nowrap" }}
    >
      {shortId(id)}
    </Anchor>
  );
}

/** The end of an id, since ids made at about the same time begin alike. */
export function shortId(id: string): string {
  return id.slice(-8);
}

export function WorkflowLink({ id, step }: { id: string; step?: string }) {
  return (
    <Anchor component={Link} to={`/workflows/${id}${step ? `?step=${step}` : ""}`} underline="always">
      {id}
    </Anchor>
  );
}

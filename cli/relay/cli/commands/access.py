"""Commands for users, API tokens and the audit log."""

from typing import Annotated, Any, Literal

import typer

from relay.cli.client import call, connect
from relay.cli.inputs import ask_secret
from relay.cli.options import AsJson, Data, Limit, command_group, listing_group
from relay.cli.output import Columns, complain, local_time, say, say_json, show_rows
from relay.shared.errors import Invalid

app = command_group()

Role = Literal["viewer", "operator", "admin"]
UserName = Annotated[str, typer.Argument(metavar="NAME", help="The name that they sign in with.")]
KeepTokens = Annotated[
    bool, typer.Option("--keep-tokens", help="Let the API tokens that they made go on working.")
]


@app.command()
def audit(limit: Limit = 50, data: Data = None, as_json: AsJson = False) -> None:
    """Show who changed, ran, approved or resolved what, newest first."""
    with connect(data) as node:
        rows = node.pages("access.ListAudit", "entries", limit)
    columns: Columns = {
        "at": local_time("at"),
        **{key: key for key in ("who", "action", "subject", "result")},
    }
    show_rows(rows, columns, as_json, "The audit log is empty.")


def list_users(data: Data = None, as_json: AsJson = False) -> None:
    """List the people who can sign in."""
    columns: Columns = {"name": "name", "role": "role", "created": local_time("created_at")}
    show_rows(call(data, "access.ListUsers")["users"], columns, as_json, "There are no users.")


users = listing_group(app, "users", "List, set and delete users.", list_users)


@users.command("set")
def set_user(
    name: UserName,
    role: Annotated[Role | None, typer.Option(help="Needed for a new user.")] = None,
    password: Annotated[
        bool, typer.Option("--password", help="Give an existing user a new password.")
    ] = False,
    keep_tokens: KeepTokens = False,
    data: Data = None,
) -> None:
    """Create a user, or change a role or password.

    The password comes from a prompt or from standard input.
    Lowering a role revokes the person's tokens that have a higher one.
    """
    with connect(data) as node:
        present = {each["name"]: each["role"] for each in node.call("access.ListUsers")["users"]}.get(name)
        if not (chosen := role or present):
            raise Invalid("A new user needs --role viewer, operator or admin.")
        secret = ask_secret("Password") if password or not present else ""
        if password and not secret:
            raise Invalid("The password is empty.")
        saved = node.call(
            "access.SaveUser",
            name=name,
            role=f"ROLE_{chosen.upper()}",
            password=secret,
            keep_tokens=keep_tokens,
        )
    say(f"Saved {name} ({chosen}).")
    _say_revoked(saved)


@users.command("delete")
def delete_user(name: UserName, keep_tokens: KeepTokens = False, data: Data = None) -> None:
    """Delete a user, and revoke the API tokens that they made."""
    deleted = call(data, "access.DeleteUser", name=name, keep_tokens=keep_tokens)
    say(f"Deleted {name}.")
    _say_revoked(deleted)


def _say_revoked(answer: dict[str, Any]) -> None:
    for token in answer["revoked_tokens"]:
        say(f"Revoked their token {token['name']} ({token['id']}).")


def list_tokens(data: Data = None, as_json: AsJson = False) -> None:
    """List the API tokens."""
    columns: Columns = {"id": "id", "name": "name", "role": "role", "by": "created_by", "owner": "owner"}
    rows = call(data, "access.ListTokens")["tokens"]
    show_rows(rows, {**columns, "created": local_time("created_at")}, as_json, "There are no tokens.")


tokens = listing_group(app, "tokens", "List, create and revoke API tokens.", list_tokens)


@tokens.command()
def create(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What it is for.")],
    role: Annotated[Role, typer.Option(help="What it may do.")] = "viewer",
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Create a token and print it, this once."""
    created = call(data, "access.CreateToken", name=name, role=f"ROLE_{role.upper()}")
    if as_json:
        say_json(created["token"] | {"secret": created["secret"]})
    else:
        complain(f"Created the {role} token {created['token']['id']}. It will not be shown again.")
        say(created["secret"])


@tokens.command()
def revoke(
    id: Annotated[str, typer.Argument(metavar="ID", help="The token's id.")], data: Data = None
) -> None:
    """Revoke a token."""
    call(data, "access.RevokeToken", id=id)
    say(f"Revoked {id}.")

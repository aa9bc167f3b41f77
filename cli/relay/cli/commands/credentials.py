"""Commands for credentials. Secrets come by prompt or standard input, never as arguments."""

import sys
from typing import Annotated, Any

import typer

from relay.cli.client import call, connect
from relay.cli.inputs import duration, read_json
from relay.cli.options import AsJson, Data, command_group, listing_group
from relay.cli.output import Columns, Row, complain, count, say, say_json, show_rows
from relay.shared.errors import Invalid, NotFound

app = command_group()

CredentialId = Annotated[str, typer.Argument(metavar="ID", help="What workflows call the credential.")]


def list_credentials(data: Data = None, as_json: AsJson = False) -> None:
    """List the credentials, without their secrets."""
    columns: Columns = {"id": "id", "kind": "kind", "name": "name", "state": "state", "": "state_message"}
    rows = call(data, "credentials.ListCredentials")["credentials"]
    show_rows(rows, columns, as_json, "There are no credentials. Add one with relay credentials set.")


group = listing_group(app, "credentials", "Set, list, verify and delete credentials.", list_credentials)


@group.command("set")
def set_(
    id: CredentialId,
    kind: Annotated[str, typer.Option("--kind", metavar="KIND", help="See relay credentials kinds.")] = "",
    name: Annotated[
        str, typer.Option(metavar="TEXT", help="A label, which may change while the id stays.")
    ] = "",
    keep_old: Annotated[
        str, typer.Option(metavar="DURATION", help="How long a webhook secret that is replaced stays valid.")
    ] = "0",
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Create or change a credential.

    Give its values as a JSON object on standard input, or answer the prompts. Those left out stay.
    """
    from relay.shared import jsontext

    keep_old_seconds = duration(keep_old, "--keep-old")
    with connect(data) as node:
        if sys.stdin.isatty():
            listed = node.call("credentials.ListCredentials")["credentials"]
            values = _ask(kind, next((each for each in listed if each["id"] == id), None))
        elif not isinstance(values := read_json("@-", "Standard input"), dict):
            raise Invalid('Standard input should be a JSON object, such as {"secret": "…"}.')
        request = {"id": id, "kind": kind, "name": name, "keep_old_seconds": keep_old_seconds}
        saved = node.call("credentials.SetCredential", values_json=jsontext.dumps(values), **request)[
            "credential"
        ]
    if as_json:
        say_json(saved)
    else:
        can_be_tried = saved["state"] != "verified" and "secret" not in saved["kind"]
        say(
            f"Saved {id} ({saved['kind']})."
            + (f" To try it: relay credentials verify {id}" if can_be_tried else "")
        )


def _ask(kind: str, existing: Row | None) -> dict[str, Any]:
    from relay.shared.credential_kinds import kind_named

    if not kind and not existing:
        raise Invalid("A new credential needs --kind. relay credentials kinds lists them.")
    model, implied = kind_named(kind or (existing or {})["kind"])
    schema, values = model.form_schema(), dict[str, Any](implied)
    known = {name: field.get("default") for name, field in schema["properties"].items()}
    known |= (existing or {}).get("values") or {}
    for name, field in schema["properties"].items():
        applies = all(
            (known | values).get(key) in wanted for key, wanted in field.get("x-shown-when", {}).items()
        )
        if name in implied or not applies or field.get("x-advanced") or field.get("type") == "object":
            continue
        hint = "unchanged" if existing and field.get("writeOnly") else known.get(name) or ""
        choices = f" ({', '.join(field['enum'])})" if "enum" in field else ""
        from_a_file = field.get("x-widget") == "textarea"
        complain(
            field.get("description", "") + (" Give the path of a file that holds it." if from_a_file else "")
        )
        hidden = field.get("format") == "password" and not from_a_file
        question = f"  {name}{choices}" + (f" [{hint}]" if hint else "")
        if answer := typer.prompt(question, default="", show_default=False, hide_input=hidden, err=True):
            values[name] = _file_text(answer) if from_a_file else answer
    return values


def _file_text(path: str) -> str:
    from pathlib import Path

    from relay.cli.inputs import read_source

    return read_source(Path(path).expanduser())


@group.command()
def verify(id: CredentialId, data: Data = None, as_json: AsJson = False) -> None:
    """Try a credential with one harmless call. Exits with 1 if that fails."""
    credential = call(data, "credentials.VerifyCredential", id=id)["credential"]
    if as_json:
        say_json(credential)
    else:
        say(f"{id}: {credential['state']}. {credential['state_message']}".strip())
    if credential["state"] == "failed":
        raise typer.Exit(1)


@group.command()
def delete(id: CredentialId, data: Data = None) -> None:
    """Delete a credential."""
    call(data, "credentials.DeleteCredential", id=id)
    say(f"Deleted {id}.")


@group.command()
def kinds(as_json: AsJson = False) -> None:
    """List the kinds of credential, with their values."""
    from relay.shared.credential_kinds import KINDS

    rows = [{"kind": name, "title": each.title, "schema": each.form_schema()} for name, each in KINDS.items()]
    columns: Columns = {
        "kind": "kind",
        "for": "title",
        "values": lambda row: list(row["schema"]["properties"]),
    }
    show_rows(rows, columns, as_json, "")


@group.command()
def fields(id: CredentialId, data: Data = None, as_json: AsJson = False) -> None:
    """List the fields of a CatDV or Iconik server. For CatDV this takes a seat for a moment."""
    with connect(data) as node:
        kind = {
            each["id"]: each["kind"] for each in node.call("credentials.ListCredentials")["credentials"]
        }.get(id)
        columns: Columns
        if kind == "catdv":
            rows = node.call("catdv.ListCatdvFields", credential=id, refresh=True)["fields"]
            columns = {"identifier": "identifier", "name": "name"}
        elif kind == "iconik":
            views = node.call("iconik.ListIconikViews", credential=id)["views"]
            rows = [
                {"view": view["name"], "view_id": view["id"], **each}
                for view in views
                for each in view["fields"]
            ]
            columns = {"view": "view", "view id": "view_id", "name": "name", "label": "label"}
        else:
            raise NotFound(f"There is no CatDV or Iconik credential {id}.")
    show_rows(rows, {**columns, "type": "type", "choices": "choices"}, as_json, "The server has no fields.")


@group.command()
def rotate_key(data: Data = None) -> None:
    """Encrypt every credential again under the newest key."""
    say(f"Encrypted {count(call(data, 'credentials.RotateKey')['credentials'], 'credential')} again.")

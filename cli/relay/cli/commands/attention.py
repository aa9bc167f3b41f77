"""Commands for what needs a person."""

from typing import Annotated, Literal

import typer

from relay.cli.client import Client, call, connect
from relay.cli.inputs import pairs
from relay.cli.options import AsJson, Data, command_group, listing_group
from relay.cli.output import Columns, Row, local_time, say, say_json, show_rows
from relay.shared.errors import Invalid

app = command_group()

EntryId = Annotated[
    str, typer.Argument(metavar="ID", help="The entry's id in relay attention, or its job's.")
]
Comment = Annotated[str, typer.Option(metavar="TEXT", help="Published to the job.")]


def _commands_for(entry: Row) -> list[str]:
    id = entry["id"]
    if entry["kind"] == "approval":
        return [f"relay approve {id}", f"relay reject {id}"]
    if entry["kind"] == "outcome_unknown":
        needs = "".join(f" --value {name}=…" for name in entry["needs"])
        return [f"relay resolve {id} applied{needs}", f"relay resolve {id} not-applied"]
    if entry["kind"] == "set_aside":
        return [f"relay resume {entry['job_id']}", f"relay cancel {entry['job_id']}"]
    if entry["kind"] == "held_jobs":
        return ["relay jobs --held", "relay cancel ID…, or --held", "relay resume ID…, or --held"]
    return [f"relay seats release {id}" if entry["kind"] == "seat" else f"relay dismiss {id}"]


@app.command()
def attention(data: Data = None, as_json: AsJson = False) -> None:
    """List all that needs a person, and what to do about it."""
    listed = call(data, "attention.ListAttention")
    if as_json:
        say_json(listed["entries"])
        return
    blocks = []
    for entry in listed["entries"]:
        about = [
            f"{word} {entry[key]}"
            for word, key in (("workflow", "workflow"), ("job", "job_id"), ("step", "step"))
            if entry[key]
        ]
        heading = ", ".join([f"{entry['kind']} since {local_time('since')(entry)}", *about])
        lines = filter(None, [entry["message"], entry["advice"], *_commands_for(entry)])
        blocks.append("\n  ".join([heading, *lines]))
    if more := listed["total"] - len(listed["entries"]):
        blocks.append(f"And {more:,} more.")
    say("\n\n".join(blocks) or "Nothing needs attention.")


def _entry_id(node: Client, given: str, kind: str) -> str:
    entries = node.call("attention.ListAttention")["entries"]
    of_the_job = [each["id"] for each in entries if each["job_id"] == given and each["kind"] == kind]
    if len(of_the_job) > 1:
        raise Invalid(f"The job {given} has several such entries. Give one of: {', '.join(of_the_job)}.")
    return str(of_the_job[0]) if of_the_job else given


@app.command()
def approve(id: EntryId, comment: Comment = "", data: Data = None) -> None:
    """Say yes to a job's approval step."""
    with connect(data) as node:
        node.call(
            "attention.DecideApproval", id=_entry_id(node, id, "approval"), approved=True, comment=comment
        )
    say("Approved.")


@app.command()
def reject(id: EntryId, comment: Comment = "", data: Data = None) -> None:
    """Say no to a job's approval step."""
    with connect(data) as node:
        node.call(
            "attention.DecideApproval", id=_entry_id(node, id, "approval"), approved=False, comment=comment
        )
    say("Rejected.")


@app.command()
def resolve(
    id: EntryId,
    answer: Annotated[
        Literal["applied", "not-applied"], typer.Argument(help="What you found on the other side.")
    ],
    value: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="With applied: a value that the job needs.")
    ] = None,
    data: Data = None,
) -> None:
    """Say whether a write with an unknown outcome was applied.

    With not-applied, a job that stopped there sends it again.
    """
    with connect(data) as node:
        entry = _entry_id(node, id, "outcome_unknown")
        reply = node.call(
            "attention.ResolveOutcome", id=entry, applied=answer == "applied", values=pairs(value)
        )
    say("Recorded, and the job goes on." if reply["resumed"] else "Recorded.")


@app.command()
def dismiss(
    id: Annotated[str, typer.Argument(metavar="ID", help="The entry's id.")], data: Data = None
) -> None:
    """Take an entry that asks no question off the attention list."""
    call(data, "attention.DismissAttention", id=id)
    say("Dismissed.")


def list_seats(data: Data = None, as_json: AsJson = False) -> None:
    """List the seats that Relay holds."""
    uses = call(data, "catdv.ListSeats")["credentials"]
    if as_json:
        say_json(uses)
        return
    for use in uses:
        say(f"{use['credential']}: {len(use['seats'])} of {use['cap']} in use")
    columns: Columns = {"id": "id", "credential": "credential", "job": "job_id", "state": "state"}
    rows = [seat | {"credential": use["credential"]} for use in uses for seat in use["seats"]]
    show_rows(rows, {**columns, "since": local_time("since")}, False, "Relay holds no seat.")


seats = listing_group(app, "seats", "Show and release CatDV seats.", list_seats)


@seats.command()
def release(
    id: Annotated[str, typer.Argument(metavar="ID", help="The seat's id, or its attention entry's.")],
    forget: Annotated[
        bool, typer.Option("--forget", help="Stop counting it, without signing it out.")
    ] = False,
    data: Data = None,
) -> None:
    """Try again to sign a stuck seat out."""
    call(data, "catdv.ReleaseSeat", id=id, forget=forget)
    say("The seat no longer counts." if forget else "The seat is released.")

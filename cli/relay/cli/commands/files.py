"""Commands that say what became of a file."""

import os
from typing import Annotated

import typer

from relay.cli.client import call, connect
from relay.cli.options import AsJson, Data, Limit, command_group
from relay.cli.output import Columns, byte_size, local_time, say, say_json, show_rows

app = command_group()


@app.command()
def why(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A path, or just a file's name.")],
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Say why a file has, or has not, started a job."""
    is_a_path = "/" in path or os.path.lexists(path)
    answers = call(
        data, "sources.ExplainFile", path=os.fsencode(os.path.abspath(path) if is_a_path else path)
    )
    if as_json:
        say_json(answers["answers"])
        return
    for answer in answers["answers"]:
        about = [answer["workflow"]] if len(answers["answers"]) > 1 else []
        say(": ".join(filter(None, [*about, answer["message"]])))


@app.command()
def custody(
    query: Annotated[str, typer.Argument(metavar="[NAME|CHECKSUM]", help="Part of a name is enough.")] = "",
    limit: Limit = 50,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Search the record of verified copies, moves, uploads and deletes."""
    with connect(data) as node:
        rows = node.pages("files.SearchCustody", "entries", limit, query=query)
    columns: Columns = {
        "at": local_time("at"),
        "action": "action",
        "from": "source",
        "to": "destination",
        "size": lambda row: byte_size(row["size"]),
        "checksum": lambda row: row["checksum"] and f"{row['algorithm']}:{row['checksum']}",
        "job": "job_id",
    }
    show_rows(rows, columns, as_json, "The custody record has nothing of the kind.")

"""Commands for collections and their records. `relay apply` declares a collection."""

from typing import Annotated

import typer

from relay.cli.client import call, connect
from relay.cli.inputs import pairs
from relay.cli.options import AsJson, Data, Limit, command_group, listing_group
from relay.cli.output import Columns, Row, say, say_json, say_table, show_rows

app = command_group()

CollectionName = Annotated[str, typer.Argument(metavar="COLLECTION", help="The collection's name.")]


def _fields(collection: Row) -> list[str]:
    return [
        f"{each['name']} ({each['type']}{', unique' if each['unique'] else ''})"
        for each in collection["fields"]
    ]


def list_collections(data: Data = None, as_json: AsJson = False) -> None:
    """List the collections."""
    columns: Columns = {"name": "name", "records": "record_count", "fields": _fields}
    rows = call(data, "collections.ListCollections")["collections"]
    show_rows(rows, columns, as_json, "There are no collections. Declare one with relay apply FILE.")


collections = listing_group(app, "collections", "List and delete collections.", list_collections)


@collections.command("delete")
def delete_collection(name: CollectionName, data: Data = None) -> None:
    """Delete a collection with all its records."""
    call(data, "collections.DeleteCollection", name=name)
    say(f"Deleted the collection {name}.")


records = command_group("List, set and delete a collection's records.")
app.add_typer(records, name="records")


@records.command("list")
def list_records(
    name: CollectionName,
    where: Annotated[
        list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Only those with this value.")
    ] = None,
    limit: Limit = 50,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """List a collection's records."""
    from relay.shared import jsontext

    with connect(data) as node:
        wanted = jsontext.dumps(pairs(where))
        rows = node.pages("collections.ListRecords", "records", limit, collection=name, where_json=wanted)
    fields = list(dict.fromkeys(field for row in rows for field in row["values"]))
    if as_json:
        say_json(rows)
    elif rows:
        say_table(
            [["ID", *map(str.upper, fields)], *([row["id"], *map(row["values"].get, fields)] for row in rows)]
        )
    else:
        say("No record matches." if where else f"{name} has no records.")


@records.command("set")
def set_record(
    name: CollectionName,
    values: Annotated[
        list[str], typer.Argument(metavar="FIELD=VALUE...", help="Converted by each field's type.")
    ],
    id: Annotated[
        str, typer.Option("--id", metavar="ID", help="The record to change. Default: a new one.")
    ] = "",
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Create a record, or change some of its values, and print its id."""
    from relay.shared import jsontext

    record = {"id": id, "values_json": jsontext.dumps(pairs(values))}
    saved = call(data, "collections.SaveRecord", collection=name, record=record)["record"]
    if as_json:
        say_json(saved)
    else:
        say(saved["id"])


@records.command("delete")
def delete_record(
    name: CollectionName,
    id: Annotated[str, typer.Argument(metavar="ID", help="The record's id.")],
    data: Data = None,
) -> None:
    """Delete a record."""
    call(data, "collections.DeleteRecord", collection=name, id=id)
    say(f"Deleted {id} from {name}.")

"""Commands for a node's settings and storages."""

import os
from typing import Annotated, Any

import typer

from relay.cli.client import Client, call, connect
from relay.cli.inputs import pairs
from relay.cli.options import AsJson, Data, command_group, listing_group
from relay.cli.output import Columns, Row, say, say_json, say_table, show_rows
from relay.shared.errors import Invalid, NotFound

app = command_group()

StorageName = Annotated[str, typer.Argument(metavar="NAME", help="The storage's name.")]


def _lines(settings: Row) -> list[tuple[str, Any]]:
    plain = [(name, value) for name, value in settings.items() if name not in ("pools", "storages")]
    return [*plain, *((f"pools.{name}", size) for name, size in settings["pools"].items())]


def _update(node: Client, current: Row, changes: Row) -> Row:
    from pydantic import ValidationError

    from relay.shared.node_settings import NodeSettings
    from relay.shared.workflow.checks.validation import faults
    from relay.shared.workflow.shapes import shape_of

    try:
        wanted = NodeSettings.model_validate(current | changes)
    except ValidationError as error:
        fault = next(faults(error, current | changes, shape_of(NodeSettings), "setting"))
        raise Invalid(f"{fault.message} {fault.fix}".strip()) from None
    updated: Row = node.call("node.UpdateSettings", settings=wanted.model_dump(), fields=list(changes))[
        "settings"
    ]
    return updated


def list_settings(data: Data = None, as_json: AsJson = False) -> None:
    """Show the node's settings."""
    settings = call(data, "node.GetSettings")["settings"]
    if as_json:
        say_json(settings)
    else:
        say_table(_lines(settings))


settings = listing_group(app, "settings", "Show and change the node's settings.", list_settings)


@settings.command("set")
def set_settings(
    changes: Annotated[
        list[str], typer.Argument(metavar="NAME=VALUE...", help="As in job_cap=32 or pools.transcode=2.")
    ],
    data: Data = None,
) -> None:
    """Change settings. They take effect within a second, and `pools.NAME=` removes a pool."""
    with connect(data) as node:
        current = node.call("node.GetSettings")["settings"]
        changed: Row = {}
        for name, value in pairs(changes).items():
            if name.startswith("pools."):
                sizes = changed.get("pools", current["pools"]) | {name.removeprefix("pools."): value}
                changed["pools"] = {pool: size for pool, size in sizes.items() if size != ""}
            else:
                changed[name] = value
        updated = _update(node, current, changed)
    say_table(line for line in _lines(updated) if line[0].partition(".")[0] in changed)


def list_storages(data: Data = None, as_json: AsJson = False) -> None:
    """List the storages, and whether each can be used."""
    with connect(data) as node:
        states = {each["name"]: each for each in node.call("files.ListStorageStates")["storages"]}
        declared = node.call("node.GetSettings")["settings"]["storages"]
    rows = [
        # `mount_point` stays as it was set.
        states[each["name"]] | each | {"needs_mount": states[each["name"]]["mount_point"]}
        for each in declared
        if each["name"] in states
    ]
    columns: Columns = {
        "name": "name",
        "path": "path",
        "needs mount": "needs_mount",
        "free": lambda row: f"{row['free_gb']:,.1f} of {row['total_gb']:,.1f} GB" if row["present"] else "",
        "also called": lambda row: [f"{label}={path}" for label, path in row["aliases"].items()],
        "state": lambda row: row["problem"] or "present",
    }
    show_rows(rows, columns, as_json, "There are no storages. Add one with relay storages set.")


storages = listing_group(app, "storages", "List, set and delete storages.", list_storages)


@storages.command("set")
def set_storage(
    name: StorageName,
    path: Annotated[str | None, typer.Option(metavar="DIR", help="Where it is on the node.")] = None,
    marker: Annotated[
        str | None, typer.Option(metavar="FILE", help="A file in it that proves it is mounted.")
    ] = None,
    mount_point: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A folder that must be a mount. Default: the one it is seen on."),
    ] = None,
    min_free_gb: Annotated[float | None, typer.Option(metavar="GB", help="The space to leave free.")] = None,
    file_mode: Annotated[str | None, typer.Option(metavar="OCTAL", help="For new files, as in 0664.")] = None,
    alias: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL=PATH", help="What other machines call it. LABEL= removes one."),
    ] = None,
    data: Data = None,
) -> None:
    """Create or change a storage."""
    given = {"marker": marker, "mount_point": mount_point, "min_free_gb": min_free_gb, "file_mode": file_mode}
    given["path"] = path and os.path.abspath(path)
    with connect(data) as node:
        current = node.call("node.GetSettings")["settings"]
        by_name = {each["name"]: each for each in current["storages"]}
        if name not in by_name and not path:
            raise Invalid("A new storage needs --path.")
        storage = by_name.get(name, {"name": name, "aliases": {}})
        storage = storage | {key: value for key, value in given.items() if value is not None}
        storage["aliases"] = {
            label: each for label, each in (storage["aliases"] | pairs(alias)).items() if each
        }
        _update(node, current, {"storages": list((by_name | {name: storage}).values())})
    say(f"Saved the storage {name}.")


@storages.command("forget-mount")
def forget_mount(name: StorageName, data: Data = None) -> None:
    """Say that a storage's folder is now meant to be local, so that it stops waiting for its mount."""
    call(data, "node.ForgetMount", storage=name)
    say(f"The storage {name} no longer waits for its mount.")


@storages.command("delete")
def delete_storage(name: StorageName, data: Data = None) -> None:
    """Forget a storage. Its files stay."""
    with connect(data) as node:
        current = node.call("node.GetSettings")["settings"]
        others = [each for each in current["storages"] if each["name"] != name]
        if len(others) == len(current["storages"]):
            raise NotFound(f"There is no storage {name}.")
        _update(node, current, {"storages": others})
    say(f"Deleted the storage {name}.")

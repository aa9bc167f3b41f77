"""Options that many commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

HELP_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110}

Data = Annotated[
    Path | None,
    typer.Option(
        "--data",
        metavar="DIR",
        help="The data folder of a node on this machine. Default: RELAY_DATA, or your own data folder.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Payload = Annotated[
    str | None,
    typer.Option("--payload", metavar="JSON|@FILE", help="Becomes trigger.payload. @- reads standard input."),
]
CarriedFile = Annotated[
    Path | None, typer.Option("--file", metavar="PATH", help="The file that the job carries as `item`.")
]
Limit = Annotated[int, typer.Option("--limit", min=1, metavar="N", help="The most to show.")]
WorkflowId = Annotated[str, typer.Argument(metavar="ID", help="The workflow's id.")]
OneWorkflow = Annotated[str, typer.Option("--workflow", metavar="ID", help="Only this workflow's.")]
Rehearse = Annotated[
    bool, typer.Option("--rehearse", help="Only read. Steps that write show what they would have done.")
]
Forced = Annotated[
    list[str] | None,
    typer.Option(
        "--force", metavar="STEP=RESULT", help="In a rehearsal, give a step an outcome or an error kind."
    ),
]
ForcedOutputs = Annotated[
    list[str] | None,
    typer.Option("--outputs", metavar="STEP=JSON", help="In a rehearsal, give a step these outputs."),
]
TriggerSlug = Annotated[
    str, typer.Option("--trigger", metavar="SLUG", help="The trigger to use. Default: the first.")
]


def command_group(help: str | None = None) -> typer.Typer:
    # Rich would take longer to load than the rest of `--help` does.
    return typer.Typer(
        help=help,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        add_completion=False,
        context_settings=HELP_SETTINGS,
    )


def listing_group(parent: typer.Typer, name: str, help: str, listing: Callable[..., None]) -> typer.Typer:
    """A group whose `list` also runs when no subcommand is given."""
    group = command_group(help)
    group.command("list")(listing)

    @group.callback(invoke_without_command=True)
    def by_default(context: typer.Context, data: Data = None, as_json: AsJson = False) -> None:
        if context.invoked_subcommand is None:
            listing(data=data, as_json=as_json)
        else:
            # Given before the subcommand, they must not be lost: --data says which node is meant.
            context.default_map = {context.invoked_subcommand: {"data": data, "as_json": as_json}}

    parent.add_typer(group, name=name)
    return group

"""Options that many commands share."""

from pathlib import Path
from typing import Annotated

import typer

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


def command_group(help: str | None = None) -> typer.Typer:
    # Rich would take longer to load than the rest of `--help` does.
    return typer.Typer(
        help=help,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )

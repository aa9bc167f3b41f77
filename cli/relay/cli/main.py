"""The `relay` command."""

import os
import re
import sys

import typer

from relay.cli.commands import (
    access,
    attention,
    credentials,
    drafts,
    files,
    iconik,
    jobs,
    operating,
    records,
    serving,
    settings,
    trials,
    triggers,
    workflows,
)
from relay.cli.output import complain
from relay.cli.sections import Sections
from relay.shared.errors import Invalid, RelayError

SECTIONS = {
    "Run Relay": [serving.app, operating.app],
    "Write and try workflows": [drafts.app, trials.app],
    "Workflows on a node": [workflows.app, triggers.app],
    "Jobs": [jobs.app, attention.app, files.app],
    "Set up a node": [credentials.app, settings.app, records.app, iconik.app, access.app],
}
_PYDANTICS_WORDS = re.compile(r"Value error, |Input (?=should)|, unable to parse .*")


def run(arguments: list[str]) -> int:
    """Gives the exit status: 0, 1 when something failed, or 2 when the input is at fault."""
    if arguments == ["--version"]:
        from importlib.metadata import version

        print(f"Relay {version('relay-workflows')}")
        return 0
    try:
        if arguments and arguments[0].partition("=")[0] in ("--data", "--json"):
            raise Invalid("Options go after the command, as in: relay jobs --data DIR --json")
        relay = Sections("Workflow automation for media facilities.", SECTIONS)
        status = relay.main(arguments or ["--help"], prog_name="relay", standalone_mode=False)
        sys.stdout.flush()
    except RelayError as error:
        complain(str(error))
        return 2 if isinstance(error, Invalid) else 1
    except (typer.Abort, KeyboardInterrupt):
        return 130
    except typer.TyperException as error:
        complain(_PYDANTICS_WORDS.sub("", error.format_message()))
        return error.exit_code
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again as it closes the stream.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status if isinstance(status, int) else 0


def main() -> None:
    sys.exit(run(sys.argv[1:]))

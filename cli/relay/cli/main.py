"""The `relay` command."""

import os
import sys

import typer

from relay.cli.commands import serving
from relay.cli.options import command_group
from relay.cli.output import complain
from relay.shared.errors import Invalid, RelayError

app = command_group("Workflow automation for media facilities.")
for subject in (serving,):
    app.add_typer(subject.app)


def run(arguments: list[str]) -> int:
    """Gives the exit status: 0, 1 when something failed, or 2 when the input is at fault."""
    try:
        status = app(arguments or ["--help"], prog_name="relay", standalone_mode=False)
        sys.stdout.flush()
    except RelayError as error:
        complain(str(error))
        return 2 if isinstance(error, Invalid) else 1
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        complain(error.format_message())
        return error.exit_code
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again as it closes the stream.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status if isinstance(status, int) else 0


def main() -> None:
    sys.exit(run(sys.argv[1:]))

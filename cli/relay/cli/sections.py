"""The top-level command: its help comes in sections, and only the command that is asked for is built."""

import inspect
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

import typer
from typer.core import TyperGroup
from typer.main import get_command_name, get_group

from relay.cli.options import HELP_SETTINGS
from relay.shared.errors import Invalid


class Sections(TyperGroup):
    def __init__(self, help: str, sections: Mapping[str, list[typer.Typer]]) -> None:
        super().__init__(name="relay", help=help, rich_markup_mode=None, context_settings=HELP_SETTINGS)
        self._sections = sections
        self._homes = {name: app for apps in sections.values() for app in apps for name, _ in _summaries(app)}

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self._homes)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self._homes:
            close = get_close_matches(cmd_name, self._homes, n=1)
            advice = f"Did you mean {close[0]}?" if close else "relay --help lists the commands."
            raise Invalid(f"There is no command '{cmd_name}'. {advice}")
        return get_group(self._homes[cmd_name]).commands[cmd_name]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self._homes))
        for title, apps in self._sections.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), text) for app in apps for name, text in _summaries(app)]
                )


def _summaries(app: typer.Typer) -> Iterator[tuple[str, str]]:
    for command in app.registered_commands:
        assert command.callback
        name = command.name or get_command_name(command.callback.__name__)
        yield name, (inspect.getdoc(command.callback) or "").partition("\n")[0]
    for group in app.registered_groups:
        assert group.typer_instance
        yield str(group.name), str(group.typer_instance.info.help)

"""The one error that compiling or rendering a value raises."""

from typing import Literal

from relay.shared.hiding import hider

Kind = Literal["missing_value", "configuration", "invalid_request"]


class ExpressionError(Exception):
    """`configuration`: written wrongly. `missing_value`: not there. `invalid_request`: unusable."""

    def __init__(self, kind: Kind, message: str, fix: str = "") -> None:
        super().__init__(kind, message, fix)
        self.kind: Kind = kind
        self.message = message
        self.fix = fix
        self.location: tuple[str | int, ...] = ()
        """Where the faulty text is in the list or mapping that was compiled."""

    def __str__(self) -> str:
        return f"{self.message} {self.fix}".rstrip()


class Unusable(ValueError):
    """Raised by filters and operators; the expression adds its own text to make an ExpressionError."""

    def __init__(self, reason: str, fix: str = "") -> None:
        super().__init__(reason)
        self.fix = fix


def shorten(text: str, limit: int = 120) -> str:
    return text if len(text) <= limit else hider.head(text, limit - 1) + "…"


def spell_expression(source: str) -> str:
    return "${" + shorten(source) + "}"

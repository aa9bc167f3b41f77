"""Keeps secrets out of all that Relay stores or shows."""

from typing import Any, TypeVar

T = TypeVar("T")
HIDDEN = "[hidden]"


class Hider:
    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def add(self, secret: str) -> None:
        self._secrets.add(secret)

    def hide(self, value: T) -> T:
        """The same JSON data, with every known secret replaced."""
        hidden: Any = value
        if isinstance(value, str):
            for secret in self._secrets:
                hidden = hidden.replace(secret, HIDDEN)
        elif isinstance(value, dict):
            hidden = {self.hide(key): self.hide(each) for key, each in value.items()}
        elif isinstance(value, list):
            hidden = [self.hide(each) for each in value]
        result: T = hidden
        return result


# The secrets that this process has seen.
hider = Hider()

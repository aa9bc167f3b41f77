"""The deliveries of one watch folder that need a person."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Literal

from relay.shared import jsontext
from relay.trigger.watch.memory import MemoryStore

# A tool that rewrites a whole archive must not bury the attention list.
_MOST_FLAGS = 200


@dataclass(frozen=True)
class Flag:
    kind: Literal["incomplete_delivery", "file_changed", "job_chain"]
    path: str
    message: str
    advice: str
    job_id: str = ""


def note_name(root: str) -> str:
    return "watch:" + jsontext.digest(root)


class Flags:
    """Stored as one note, whose presence also shows that the folder has been watched before."""

    def __init__(self, root: str, store: MemoryStore, publish: Callable[[list[Flag]], None]) -> None:
        self._note = note_name(root)
        self._store = store
        self._publish = publish
        self._flags: dict[tuple[str, str], Flag] = {}
        self._saved: list[Flag] | None = None
        self._published: list[Flag] | None = None

    @property
    def is_new_folder(self) -> bool:
        return self._saved is None

    def load(self) -> None:
        if (note := self._store.load_note(self._note)) is not None:
            self._saved = [Flag(*fields) for fields in note]
            self._flags = {(flag.kind, flag.path): flag for flag in self._saved}

    def add(self, flag: Flag) -> None:
        if len(self._flags) < _MOST_FLAGS or (flag.kind, flag.path) in self._flags:
            self._flags[flag.kind, flag.path] = flag

    def keep_only(self, still_holds: Callable[[Flag], bool]) -> None:
        self._flags = {key: flag for key, flag in self._flags.items() if still_holds(flag)}

    def save(self) -> None:
        flags = list(self._flags.values())
        if flags != self._saved:
            self._store.save_note(self._note, [astuple(flag) for flag in flags])
            self._saved = flags

    def publish(self) -> None:
        if self._saved is not None and self._saved != self._published:
            self._publish(self._saved)
            self._published = self._saved

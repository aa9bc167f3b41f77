"""History rows, and a job's state, as they are stored.

Rows of tests and rehearsals are encrypted, since they are kept to be replayed. So is a value that holds a
secret: later steps need it as it is, since a path may well contain a password that is an ordinary word.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, bindparam, func, select

from relay.executor.interpreter.state import TRIGGER_VISIT, Entry, Json
from relay.executor.jobs.known_secrets import KnownSecrets
from relay.executor.tables import history
from relay.shared import heavy, jsontext
from relay.shared.database import Row, Tx, is_postgres, run_often, upsert
from relay.shared.encryption import Keyring
from relay.shared.hiding import hider

_SEALED = "!"
_SEALED_STATE = "sealed"
_AT_ONCE = 2000
_MOST_PARSED_IN_TRANSACTION = 256 << 10
_OF_JOB = select(history).where(history.c.job_id == bindparam("job"))
_ONE = _OF_JOB.where(history.c.visit == bindparam("visit"))
_SOME = _OF_JOB.where(history.c.visit.in_(bindparam("visits", expanding=True)))


@dataclass(frozen=True, slots=True)
class _Unparsed:
    text: str


class History:
    def __init__(self, keys: Keyring) -> None:
        self.secrets = KnownSecrets(keys)
        self._keys = keys

    def row(self, job_id: str, entry: Entry, sealed: bool) -> Json:
        """A snapshot of the entry, to be written in another thread."""
        return {
            "job_id": job_id,
            "visit": entry.visit,
            "slug": entry.slug,
            "type": entry.type,
            "position": entry.position,
            "status": entry.status,
            "started_at": entry.started_at,
            "ended_at": entry.ended_at,
            "notes": self.text(entry.notes(), sealed),
            "settings": None if entry.settings is None else self.text(entry.settings, sealed),
            "outputs": None if entry.outputs is None else self.text(entry.outputs, sealed),
        }

    def write(self, tx: Tx, rows: list[Json]) -> None:
        self.secrets.save_noted(tx)
        upsert(tx, history, rows)

    def entry(self, row: Row, read: Callable[[str | None], Any] | None = None) -> Entry:
        """`read` takes the place of `value` for its settings and outputs."""
        read = read or self.value
        columns = {name: getattr(row, name) for name in ("visit", "slug", "type", "position", "status")}
        columns |= {"started_at": row.started_at, "ended_at": row.ended_at}
        columns |= {"settings": read(row.settings), "outputs": read(row.outputs)}
        return Entry.from_row(columns, self.value(row.notes))

    def value(self, text: str | None) -> Any:
        return jsontext.loads(self._opened(text))

    def trigger(self, tx: Tx, job_id: str) -> Entry:
        return self.entry(self.trigger_row(tx, job_id))

    def trigger_row(self, tx: Tx, job_id: str) -> Row:
        row = run_often(tx, _ONE, {"job": job_id, "visit": TRIGGER_VISIT}).one()
        return self._ready_to_open(tx, [row])[0]

    def entries(self, tx: Tx, job_id: str, visits: Collection[int]) -> dict[int, Entry]:
        """For a claim. Large values are left for `parse_large`, so that no transaction waits for them."""
        room = _MOST_PARSED_IN_TRANSACTION

        def read(text: str | None) -> Any:
            nonlocal room
            if not (text := self._opened(text)):
                return None
            room -= len(text)
            return jsontext.loads(text) if room > 0 else _Unparsed(text)

        first = list(visits) == [TRIGGER_VISIT]
        rows = [self.trigger_row(tx, job_id)] if first else self._rows(tx, job_id, list(visits))
        return {row.visit: self.entry(row, read) for row in rows}

    @staticmethod
    async def parse_large(entries: Iterable[Entry], workflow: str) -> None:
        """Completes what `entries` has read."""
        unparsed = deque(
            (entry, name)
            for entry in entries
            for name in ("settings", "outputs")
            if isinstance(getattr(entry, name), _Unparsed)
        )

        def parse() -> None:
            while unparsed:
                heavy.checkpoint()
                entry, name = unparsed.popleft()
                setattr(entry, name, jsontext.loads(getattr(entry, name).text))

        if unparsed:
            await heavy.VALUES.run(parse, workflow)

    def add_log_line(self, tx: Tx, job_id: str, visit: int, line: Json) -> None:
        """For a step that has ended, which its executor does not write again."""
        if row := tx.execute(_ONE, {"job": job_id, "visit": visit}).first():
            entry = self.entry(row)
            entry.logs.append(line)
            self.write(tx, [self.row(job_id, entry, sealed=row.notes.startswith(_SEALED))])

    def state_text(self, state: Json) -> str:
        """A state that holds a secret is stored twice over: encrypted, and with its messages hidden.

        The second copy tells where the job stands without a key, and is all that an older release reads.
        """
        text = jsontext.dumps(state)
        if not hider.found_in(text):
            return text
        return jsontext.dumps(_without_secrets(state) | {_SEALED_STATE: self._keys.seal(text)})

    def state_json(self, tx: Tx, text: str) -> Json:
        """What `state_text` was given."""
        state: Json = jsontext.loads(text)
        if _SEALED_STATE in state:
            self.secrets.load(tx)
            state = jsontext.loads(self._keys.open(state[_SEALED_STATE]))
        return state

    def _opened(self, text: str | None) -> str | None:
        return self._keys.open(text[1:]) if text and text[0] == _SEALED else text

    def _rows(self, tx: Tx, job_id: str, visits: list[int]) -> Iterator[Row]:
        for start in range(0, len(visits), _AT_ONCE):
            some = {"job": job_id, "visits": visits[start : start + _AT_ONCE]}
            yield from self._ready_to_open(tx, tx.execute(_SOME, some).all())

    def _ready_to_open(self, tx: Tx, rows: Sequence[Row]) -> Sequence[Row]:
        """Another replica may have encrypted them for a secret that this one has not met."""
        texts = (text for row in rows for text in (row.notes, row.settings, row.outputs))
        if any(text and text[0] == _SEALED for text in texts):
            self.secrets.load(tx)
        return rows

    def text(self, value: Json | _Unparsed, sealed: bool) -> str:
        text = value.text if isinstance(value, _Unparsed) else jsontext.dumps(value)
        return _SEALED + self._keys.seal(text) if sealed or hider.found_in(text) else text


def stored_length(tx: Tx, *columns: ColumnElement[str]) -> ColumnElement[int]:
    """Of these texts together, to ask before reading them."""
    # PostgreSQL knows a text's bytes without reading it. Older SQLite lacks that function.
    length = func.octet_length if is_postgres(tx) else func.length
    first, *others = (func.coalesce(length(column), 0) for column in columns)
    total: ColumnElement[int] = first
    for other in others:
        total += other
    return total


def _without_secrets(part: Any) -> Any:
    """Hides a state's messages and error details. Its slugs and paths say where the job is, and stay.

    So does the carried file: when release 0.1.0 resumes a job, it writes back this copy alone.
    """
    if isinstance(part, list):
        return [_without_secrets(each) for each in part]
    if not isinstance(part, dict):
        return part
    shown = {}
    for name, value in part.items():
        if name in ("steps", "vars", "gathered", "item") or not value:
            shown[name] = value
        elif name in ("verdict", "warning"):
            shown[name] = [*value[:2], hider.hide(value[2])]
        elif name in ("error", "wait"):
            shown[name] = {
                key: hider.hide(each) if key == "message" or isinstance(each, dict | list) else each
                for key, each in value.items()
            }
        else:
            shown[name] = _without_secrets(value)
    return shown

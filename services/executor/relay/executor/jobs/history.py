"""History rows, and a job's state, as they are stored.

Rows of tests and rehearsals are encrypted, since they are kept to be replayed. So is a value that holds a
secret: later steps need it as it is, since a path may well contain a password that is an ordinary word.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sqlalchemy import bindparam, select

from relay.executor.interpreter.state import LOOP_ITEM, TRIGGER_VISIT, Entry, Json
from relay.executor.jobs.known_secrets import KnownSecrets
from relay.executor.tables import history
from relay.shared import jsontext
from relay.shared.database import Row, Tx, run_often, upsert
from relay.shared.encryption import Keyring
from relay.shared.hiding import hider

_SEALED = "!"
_SEALED_STATE = "sealed"
_AT_ONCE = 2000
_ITEMS_AT_ONCE = 50
_OF_JOB = select(history).where(history.c.job_id == bindparam("job"))
_ONE = _OF_JOB.where(history.c.visit == bindparam("visit"))
_SOME = _OF_JOB.where(history.c.visit.in_(bindparam("visits", expanding=True)))
_ITEMS = (
    _OF_JOB.where(history.c.visit > bindparam("visit"), history.c.type == LOOP_ITEM)
    .where(history.c.slug == bindparam("slug"), history.c.position == bindparam("position"))
    .order_by(history.c.visit)
    .limit(_ITEMS_AT_ONCE)
)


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

    def entry(self, row: Row) -> Entry:
        columns = {name: getattr(row, name) for name in ("visit", "slug", "type", "position", "status")}
        columns |= {"started_at": row.started_at, "ended_at": row.ended_at}
        columns |= {"settings": self.value(row.settings), "outputs": self.value(row.outputs)}
        return Entry.from_row(columns, self.value(row.notes))

    def value(self, text: str | None) -> Any:
        return jsontext.loads(self._keys.open(text[1:]) if text and text[0] == _SEALED else text)

    def trigger(self, tx: Tx, job_id: str) -> Entry:
        row = run_often(tx, _ONE, {"job": job_id, "visit": TRIGGER_VISIT}).one()
        return self.entry(self._ready_to_open(tx, [row])[0])

    def entries(self, tx: Tx, job_id: str, visits: Collection[int]) -> dict[int, Entry]:
        if list(visits) == [TRIGGER_VISIT]:
            return {TRIGGER_VISIT: self.trigger(tx, job_id)}
        return {row.visit: self.entry(row) for row in self._rows(tx, job_id, list(visits))}

    def outputs(self, tx: Tx, job_id: str, visits: Collection[int]) -> dict[int, Json | None]:
        return {row.visit: self.value(row.outputs) for row in self._rows(tx, job_id, list(visits))}

    def loop_items(self, tx: Tx, job_id: str, loop: Entry) -> Iterator[list[Entry]]:
        """The summaries of its items, a few at a time."""
        where = {"job": job_id, "visit": loop.visit, "slug": loop.slug, "position": loop.position}
        while rows := tx.execute(_ITEMS, where).all():
            yield [self.entry(row) for row in rows]
            if len(rows) < _ITEMS_AT_ONCE:
                return
            where["visit"] = rows[-1].visit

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

    def text(self, value: Json, sealed: bool) -> str:
        text = jsontext.dumps(value)
        return _SEALED + self._keys.seal(text) if sealed or hider.found_in(text) else text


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

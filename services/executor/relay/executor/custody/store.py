"""The custody record: every verified copy, move, upload, download and delete. Nothing prunes it."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, bindparam, select, tuple_

from relay.executor.custody.tables import custody
from relay.shared import clock, jsontext
from relay.shared.database import Tx, insert_new
from relay.shared.files.storages import lies_in
from relay.shared.steps.run import Report

_CHECKSUM = re.compile(r"[0-9a-f]{16}|[0-9a-f]{32}|[0-9a-f]{64}")
_NEWEST_FIRST = select(custody).order_by(custody.c.at.desc(), custody.c.id.desc())
_LAST_UPLOAD = _NEWEST_FIRST.where(custody.c.place == bindparam("place"), custody.c.action == "upload").limit(
    1
)


def entry_id(job_id: str, visit: int, action: str, source: str, destination: str, checksum: str) -> str:
    return jsontext.digest(job_id, visit, action, source, destination, checksum)


_LAST_MOVE = (
    _NEWEST_FIRST.with_only_columns(custody.c.source)
    .where(custody.c.place == bindparam("place"), custody.c.action == "move")
    .limit(1)
)


def record(tx: Tx, job_id: str, workflow: str, visit: int, entries: list[Report]) -> None:
    for entry in entries:
        source, destination = entry["source"], entry["destination"]
        names = dict.fromkeys(posixpath.basename(path) for path in (source, destination))
        row = {
            "id": entry_id(job_id, visit, entry["action"], source, destination, entry["checksum"]),
            "at": clock.now(),
            "action": entry["action"],
            "source": jsontext.dumps(source),
            "destination": jsontext.dumps(destination),
            "place": jsontext.digest(destination),
            "names": _folded("/".join(names)),
            "algorithm": entry["algorithm"],
            "checksum": entry["checksum"].lower(),
            "size": entry["size"],
            "job_id": job_id,
            "workflow": workflow,
            "credential": entry.get("credential"),
            "version": entry.get("version"),
        }
        insert_new(tx, custody, row)


def search(tx: Tx, query: str, limit: int, after: tuple[float, str] | None) -> Sequence[Row[Any]]:
    statement = _NEWEST_FIRST.limit(limit)
    if after:
        statement = statement.where(tuple_(custody.c.at, custody.c.id) < after)
    if query := _folded(query.strip()):
        statement = statement.where(_matching(tx, query))
    return tx.execute(statement).all()


def last_uploads(tx: Tx, locations: list[str]) -> list[Row[Any] | None]:
    """For each location, what Relay last put there."""
    return [tx.execute(_LAST_UPLOAD, {"place": jsontext.digest(location)}).first() for location in locations]


def moved_from_outside(tx: Tx, paths: list[str], folder: str) -> list[str]:
    """Those of the paths to which one move or several brought a file from outside the folder."""
    found = []
    for path in paths:
        trail = [path]
        while source := tx.scalar(_LAST_MOVE, {"place": jsontext.digest(trail[-1])}):
            if not lies_in(source := jsontext.loads(source), folder):
                found.append(path)
                break
            if source in trail:
                break
            trail.append(source)
    return found


def _matching(tx: Tx, query: str) -> ColumnElement[bool]:
    by_checksum = custody.c.checksum == query
    if _CHECKSUM.fullmatch(query) and tx.scalar(select(custody.c.id).where(by_checksum).limit(1)):
        return by_checksum
    # A pasted path is searched for by its last part.
    return custody.c.names.contains(posixpath.basename(query.rstrip("/")), autoescape=True)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", jsontext.printable(text)).casefold()

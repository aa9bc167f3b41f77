"""The files that a workflow's jobs wrote, so that they do not fire its own watch folder.

An output is known by its place, size and date. The last release knew it by its bare name instead, which
also fits other files. Its records are still read, and are written too for as long as it may run alongside.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import select

from relay.api.v1.intake_pb2 import SourceFile
from relay.executor.tables import own_outputs
from relay.shared import clock
from relay.shared.database import Tx, upsert

_AT_ONCE = 2000
# FAT keeps even seconds, and drivers round either way.
_ROUGH_SECONDS = (0, -1, 1, -2, 2)
# Ends the twin of a record by name, and says that the output has records by place as well.
_PLACED = "+"
# How long after its record an output may get its name: at once as a rule, or later as one of thousands.
_PROMPT_SECONDS, _SLOW_SECONDS = 2, 60
# How far a share's clock may be ahead.
_SKEW_SECONDS = 3600


def note_own_outputs(tx: Tx, workflow: str, reports: Iterable[Mapping[str, Any]]) -> None:
    """Takes steps' `produces` reports. Those from the last release's connectors name no places."""
    digests = set()
    for report in reports:
        facts, places = (workflow, report["size"], report["modified_ns"] // 10**9), report.get("places", ())
        by_name = _by_name(*facts, os.fsencode(report["path"]))
        digests |= {by_name, *(_by_place(*facts, place) for place in places)}
        if places:
            digests.add(by_name + _PLACED)
    now = clock.now()
    upsert(tx, own_outputs, [{"digest": digest, "written_at": now} for digest in sorted(digests)])


class OwnOutputs:
    def __init__(self) -> None:
        self._started_at = clock.now()

    def among(self, tx: Tx, workflow: str, files: Sequence[SourceFile]) -> list[bytes]:
        """The paths of those of the files that the workflow wrote."""
        names = [_by_name(workflow, file.size, file.modified_ns // 10**9, file.path) for file in files]
        places = [_places_of(workflow, file) for file in files]
        written = _written_at(tx, [*names, *(digest for each in places for digest in each)])
        twins = _written_at(tx, [name + _PLACED for name in names if name in written])
        return [
            file.path
            for file, name, digests in zip(files, names, places, strict=True)
            if any(digest in written for digest in digests)
            or (name in written and self._fits_by_name(file, written[name], twins.get(name + _PLACED)))
        ]

    def _fits_by_name(self, file: SourceFile, written_at: float, placed_at: float | None) -> bool:
        if not file.places:
            return True
        if placed_at == written_at:
            return False
        # A file that came into being well after the record is a namesake.
        latest = written_at + (_SKEW_SECONDS if file.rough_times else _SLOW_SECONDS)
        if written_at < self._started_at and not file.rough_times:
            latest = min(latest, max(self._started_at, written_at + _PROMPT_SECONDS))
        return file.changed_ns / 10**9 <= latest


def _places_of(workflow: str, file: SourceFile) -> list[str]:
    seconds = [file.modified_ns // 10**9 + off for off in (_ROUGH_SECONDS if file.rough_times else (0,))]
    return [_by_place(workflow, file.size, second, place) for place in file.places for second in seconds]


def _written_at(tx: Tx, digests: list[str]) -> dict[str, float]:
    columns = own_outputs.c
    batches = (digests[start : start + _AT_ONCE] for start in range(0, len(digests), _AT_ONCE))
    queries = (select(columns.digest, columns.written_at).where(columns.digest.in_(each)) for each in batches)
    return {digest: written_at for query in queries for digest, written_at in tx.execute(query)}


def _by_place(workflow: str, size: int, second: int, place: str) -> str:
    return hashlib.sha256(f"{workflow}/{size}/{second}/at/{place}".encode()).hexdigest()[:32]


def _by_name(workflow: str, size: int, second: int, path: bytes) -> str:
    return hashlib.sha256(f"{workflow}/{size}/{second}/".encode() + os.path.basename(path)).hexdigest()[:32]

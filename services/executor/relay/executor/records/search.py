"""Finding the oldest records that have given values, at the cost of the nearer of two ways.

One way reads the index entries of a value that few records have. The other walks the collection from its
oldest record, which soon meets values that many have. Both are tried within a reach that grows. Queries use
scalar subqueries and no joins, which leaves a planner without statistics nothing to get wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, func, select

from relay.executor.records.index import Digests, Written
from relay.executor.tables import record_values, records
from relay.shared.database import Tx

# The data of a record that a rehearsal has deleted.
DELETED = "null"
_FIRST_REACH = 100
# How many records or index entries a search may read inside a job's commit.
_REACH_IN_COMMIT = 1600
# More than the operations of one transaction can make unfit.
_SPARE_MATCHES = 2000
_IDS_AT_ONCE = 500
_other_value, _other_record = record_values.alias("other_value"), records.alias("other_record")


class Match(NamedTuple):
    created: str
    id: str


class Condition(NamedTuple):
    field: str
    # Empty for null.
    digests: Digests
    unique: bool


@dataclass(frozen=True)
class Search:
    key: str
    conditions: tuple[Condition, ...]
    limit: int
    after: str = ""
    # The key of a rehearsal's changes. Records that are among them are left out.
    replaced_in: str | None = None


Finder = Callable[[Tx, Search], list[Match]]


class TooWide(Exception):
    """The search would read more than it may inside a commit."""


def find_anywhere(tx: Tx, search: Search) -> list[Match]:
    return _find(tx, search, None)


def find_nearby(tx: Tx, search: Search) -> list[Match]:
    """Raises TooWide rather than keep other writers waiting."""
    return _find(tx, search, _REACH_IN_COMMIT)


class Scout:
    """Makes wide searches in a snapshot, so that a later commit need only look again at a few records.

    The answers are exact if `written` has every record that was written since the snapshot.
    """

    def __init__(self, written: Written) -> None:
        self._written = written
        self._found: dict[Search, list[Match]] = {}

    def look_ahead(self, tx: Tx, search: Search) -> list[Match]:
        if search not in self._found:
            self._found[search] = find_anywhere(tx, replace(search, limit=search.limit + _SPARE_MATCHES))
        return self._found[search][: search.limit]

    def find(self, tx: Tx, search: Search) -> list[Match]:
        if (found := self._found.get(search)) is None:
            return find_nearby(tx, search)
        ids = sorted({each.id for each in found} | {id for key, id in self._written if key == search.key})
        matches: list[Match] = []
        for start in range(0, len(ids), _IDS_AT_ONCE):
            some = _matching(search).where(records.c.id.in_(ids[start : start + _IDS_AT_ONCE]))
            matches += [Match(*row) for row in tx.execute(some) if row.created > search.after]
        if len(found) == search.limit + _SPARE_MATCHES:
            # The snapshot was read only this far.
            matches = [each for each in matches if each <= found[-1]]
            if len(matches) < search.limit:
                raise TooWide
        return sorted(matches)[: search.limit]


def _find(tx: Tx, search: Search, most: int | None) -> list[Match]:
    indexed = [each for each in search.conditions if each.digests]
    if unique := next((each for each in indexed if each.unique), None):
        return _by_index(tx, search, unique)
    found: list[Match] = []
    reach, after = _FIRST_REACH, search.after
    while most is None or reach <= most:
        for condition in indexed:
            entries = _entries(search, condition).limit(reach + 1).subquery()
            if (tx.scalar(select(func.count()).select_from(entries)) or 0) <= reach:
                return _by_index(tx, search, condition)
        onward = (records.c.collection == search.key) & (records.c.created > after)
        last = tx.scalar(
            select(records.c.created).where(onward).order_by(records.c.created).offset(reach - 1).limit(1)
        )
        stretch = _matching(search).where(onward if last is None else onward & (records.c.created <= last))
        rows = tx.execute(stretch.order_by(records.c.created).limit(search.limit - len(found)))
        found += [Match(*row) for row in rows]
        if last is None or len(found) == search.limit:
            return found
        reach, after = reach * 4, last
    raise TooWide


def _entries(search: Search, condition: Condition) -> Select[Any]:
    return select(record_values.c.record_id).where(
        record_values.c.collection == search.key,
        record_values.c.field == condition.field,
        record_values.c.digest.in_(condition.digests),
    )


def _by_index(tx: Tx, search: Search, condition: Condition) -> list[Match]:
    record_id = record_values.c.record_id
    created = (
        select(records.c.created)
        .where(records.c.collection == search.key, records.c.id == record_id)
        .scalar_subquery()
    )
    others = replace(search, conditions=tuple(each for each in search.conditions if each != condition))
    found = _entries(search, condition).add_columns(created.label("created")).where(*_met(others, record_id))
    if search.after:
        found = found.where(created > search.after)
    rows = tx.execute(found.order_by("created").limit(search.limit))
    return [Match(row.created, row.record_id) for row in rows]


def _matching(search: Search) -> Select[Any, Any]:
    found = select(records.c.created, records.c.id).where(
        records.c.collection == search.key, *_met(search, records.c.id)
    )
    # Only a value can tell a deleted record from the others, since it has none.
    has_value = any(each.digests for each in search.conditions)
    return found if has_value else found.where(records.c.data != DELETED)


def _met(search: Search, record_id: ColumnElement[str]) -> list[ColumnElement[bool]]:
    met: list[ColumnElement[bool]] = []
    for field, digests, _ in search.conditions:
        entry = _other_value.c
        digest = (
            select(entry.digest)
            .where(entry.collection == search.key, entry.record_id == record_id, entry.field == field)
            .scalar_subquery()
        )
        met.append(digest.in_(digests) if digests else digest.is_(None))
    if search.replaced_in:
        other = _other_record.c
        replacement = select(other.id).where(other.collection == search.replaced_in, other.id == record_id)
        met.append(replacement.scalar_subquery().is_(None))
    return met

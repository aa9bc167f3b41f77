"""Finding the oldest records that have given values, at the cost of the nearer of two ways.

One way reads the index entries of a value that few records have. The other walks the collection from its
oldest record, which soon meets values that many have. Both are tried within a reach that grows. Queries use
scalar subqueries and no joins, so that no planner can turn them round.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlalchemy import ColumnElement, Subquery, func, select, union_all

from relay.executor.records.index import Digests, Written
from relay.executor.records.statements import each_of, unindexed, unseen
from relay.executor.tables import record_values, records
from relay.shared.database import Tx, is_postgres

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
            matches += _among(tx, search, each_of(tx, ids[start : start + _IDS_AT_ONCE]))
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
            entries = select(_entries(search, condition)).limit(unseen(reach + 1)).subquery()
            if (tx.scalar(select(func.count()).select_from(entries)) or 0) <= reach:
                return _by_index(tx, search, condition)
        onward = (records.c.collection == unseen(search.key)) & (records.c.created > after)
        last = tx.scalar(
            select(records.c.created)
            .where(onward)
            .order_by(records.c.created)
            .offset(unseen(reach - 1))
            .limit(1)
        )
        stretch = select(records.c.created, records.c.id).where(
            onward if last is None else onward & (records.c.created <= last),
            *_met(tx, search, records.c.id),
            *_not_deleted(search),
        )
        rows = tx.execute(stretch.order_by(records.c.created).limit(unseen(search.limit - len(found))))
        found += [Match(*row) for row in rows]
        if last is None or len(found) == search.limit:
            return found
        reach, after = reach * 4, last
    raise TooWide


def _entries(search: Search, condition: Condition) -> Subquery:
    of_field = select(record_values.c.record_id).where(
        record_values.c.collection == unseen(search.key), record_values.c.field == unseen(condition.field)
    )
    having = (of_field.where(record_values.c.digest == unseen(digest)) for digest in condition.digests)
    return union_all(*having).subquery()


def _by_index(tx: Tx, search: Search, condition: Condition) -> list[Match]:
    others = replace(search, conditions=tuple(each for each in search.conditions if each != condition))
    return _among(tx, others, _entries(search, condition).c.record_id)


def _among(tx: Tx, search: Search, record_id: ColumnElement[str]) -> list[Match]:
    """The matches among the ids in a column."""
    its = (records.c.collection == unseen(search.key)) & (records.c.id == record_id)
    created = (
        select(records.c.created).where(its, *_not_deleted(search)).correlate_except(records).label("created")
    )
    found = select(created, record_id).where(*_met(tx, search, record_id))
    if search.after:
        found = found.where(created > search.after)
    rows = tx.execute(found.order_by(created.nulls_last()).limit(search.limit))
    return [Match(*row) for row in rows if row.created is not None]


def _not_deleted(search: Search) -> list[ColumnElement[bool]]:
    """A record that a rehearsal has deleted has no values, so any condition on one leaves it out."""
    return [] if any(each.digests for each in search.conditions) else [records.c.data != DELETED]


def _met(tx: Tx, search: Search, record_id: ColumnElement[str]) -> list[ColumnElement[bool]]:
    met: list[ColumnElement[bool]] = []
    entry, other = _other_value.c, _other_record.c
    name = unindexed(entry.field) if is_postgres(tx) else entry.field
    for field, digests, _ in search.conditions:
        its = select(entry.digest).where(
            entry.collection == unseen(search.key), entry.record_id == record_id, name == field
        )
        digest = its.correlate_except(_other_value).scalar_subquery()
        met.append(digest.in_(digests) if digests else digest.is_(None))
    if search.replaced_in:
        its = select(other.id).where(other.collection == unseen(search.replaced_in), other.id == record_id)
        met.append(its.correlate_except(_other_record).scalar_subquery().is_(None))
    return met

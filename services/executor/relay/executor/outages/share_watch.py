"""Keeps one attention entry for each storage that is away or full, and for each share that hangs."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import delete, select, update

from relay.api.v1 import attention_pb2
from relay.executor.attention.entries import listed_sources, raise_entry, short_id
from relay.executor.attention.news import post_news
from relay.executor.jobs.slots import Slots
from relay.executor.node.settings_store import Configuration
from relay.executor.outages.shares import share_problem
from relay.executor.storages.state import State, state_of
from relay.executor.tables import attention
from relay.shared import jsontext
from relay.shared.database import Database, Tx, lock
from relay.shared.files.access import MOUNT_LINE, hung_mounts
from relay.shared.files.storages import STORAGE_LINE, line_for
from relay.shared.loops import each_of
from relay.shared.node_settings import Storage

_MOUNT_IT = "Mount it, or make room on it. Steps that wait for it then go on by themselves."
_SEE_TO_SERVER = "See to its server, or mount it again. Steps that wait for it then go on by themselves."


@dataclass(frozen=True)
class Problem:
    # Not compared, since it changes with every byte of free space.
    message: str = field(compare=False)
    advice: str
    # The folders that cannot be reached. None, for a storage that is only full.
    folders: tuple[str, ...]
    # The lines of the jobs behind it, beside its own.
    lines: tuple[str, ...] = ()
    # False if another storage's entry tells of the same share.
    shown: bool = True


class ShareWatch:
    def __init__(self, database: Database, slots: Slots, configuration: Configuration) -> None:
        self._database, self._slots, self._configuration = database, slots, configuration
        # By line. Executors may differ in what they see, so each tells only of its own changes.
        self._told: dict[str, Problem | None] = {}

    async def review(self) -> None:
        storages = self._configuration.settings.storages
        states = dict(
            zip(map(line_for, storages), await asyncio.gather(*map(state_of, storages)), strict=True)
        )
        problems = {line_for(each): _problem_of(each, storages, states) for each in storages}
        covered = {line for problem in problems.values() if problem for line in problem.lines}
        known = await self._database.read(
            lambda tx: {*self._slots.lines(tx, MOUNT_LINE), *listed_sources(tx, MOUNT_LINE)}
        )
        shares = list(known | {MOUNT_LINE + point for point in hung_mounts()})
        for line, problem in zip(shares, await asyncio.gather(*map(_share_problem, shares)), strict=True):
            problems[line] = None if line in covered else problem

        async def tell(line: str) -> None:
            if line not in self._told or self._told[line] != problems.get(line):
                await self._database.write(partial(_tell, line=line, problem=problems.get(line)))
                self._told[line] = problems.get(line)
            if line not in problems:
                del self._told[line]

        await each_of(problems.keys() | self._told.keys(), tell)


def _problem_of(storage: Storage, storages: list[Storage], states: dict[str, State]) -> Problem | None:
    state = states[line_for(storage)]
    if not state.problem:
        return None
    message = f"Storage '{storage.name}': {state.problem}."
    if not state.hangs:
        return Problem(message, _MOUNT_IT, () if state.present else (storage.path,))
    sharing = [
        each for each in storages if (its := states[line_for(each)]).hangs and its.mount == state.mount
    ]
    if others := ", ".join(f"'{each.name}'" for each in sharing if each is not storage):
        message += f" The same share holds {others}."
    lines = (MOUNT_LINE + state.mount, *map(line_for, sharing))
    folders = (state.mount, *(each.path for each in sharing))
    return Problem(message, _SEE_TO_SERVER, folders, lines, shown=sharing[0] is storage)


async def _share_problem(line: str) -> Problem | None:
    point = line.removeprefix(MOUNT_LINE)
    problem = await share_problem(point)
    return Problem(f"The share at {point} {problem}.", _SEE_TO_SERVER, (point,)) if problem else None


def _tell(tx: Tx, line: str, problem: Problem | None) -> None:
    """Every executor sees a change, and only the first to tell of it makes news."""
    lock(tx, f"attention:{line}")
    its_own = attention.c.source == line
    before = tx.execute(select(attention).where(its_own)).first()
    facts = {"folders": problem.folders, "lines": problem.lines, "shown": problem.shown} if problem else {}
    if before and problem and before.facts == jsontext.dumps(facts):
        # Whoever has dismissed it need not see it again.
        tx.execute(update(attention).where(its_own).values(message=jsontext.printable(problem.message)))
        return
    tx.execute(delete(attention).where(its_own))
    is_storage = line.startswith(STORAGE_LINE)
    if problem:
        entry = attention_pb2.AttentionEntry(
            id=short_id(line, "storage"), kind="storage", message=problem.message, advice=problem.advice
        )
        raise_entry(tx, entry, source=line, facts=facts, announce=not is_storage)
        tx.execute(update(attention).where(its_own).values(closed=not problem.shown))
    if is_storage and problem and not before:
        post_news(tx, "storage_down", problem.message)
    elif is_storage and before and not problem:
        post_news(tx, "storage_up", f"Storage '{line.removeprefix(STORAGE_LINE)}' is back.")

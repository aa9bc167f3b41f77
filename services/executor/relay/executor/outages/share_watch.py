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
from relay.executor.outages.shares import UNMOUNTED, share_problem
from relay.executor.storages.state import State, state_of
from relay.executor.tables import attention
from relay.shared import jsontext
from relay.shared.database import Database, Tx, lock
from relay.shared.files.access import MOUNT_LINE, hung_mounts
from relay.shared.files.storages import STORAGE_LINE, lies_in, line_for
from relay.shared.loops import each_of
from relay.shared.node_settings import NodeSettings, Storage

_MOUNT_IT = "Mount it, or make room on it. Steps that wait for it then go on by themselves."
_MOUNT_AGAIN = "Mount it again, and its jobs go on. If the folder is now local, add it as a storage."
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
        node = self._configuration.settings
        storages = node.storages
        states = dict(
            zip(map(line_for, storages), await asyncio.gather(*map(state_of, storages)), strict=True)
        )
        awaited, listed = await self._database.read(
            lambda tx: (self._slots.lines(tx, MOUNT_LINE), listed_sources(tx, MOUNT_LINE))
        )
        problems = {line_for(each): _problem_of(each, storages, states, awaited) for each in storages}
        covered = {line for problem in problems.values() if problem for line in problem.lines}
        shares = list({*awaited, *listed, *(MOUNT_LINE + point for point in hung_mounts())})
        found = await asyncio.gather(*(_share_problem(line, node, line in awaited) for line in shares))
        for line, problem in zip(shares, found, strict=True):
            problems[line] = None if line in covered else problem

        async def tell(line: str) -> None:
            if line not in self._told or self._told[line] != problems.get(line):
                await self._database.write(partial(_tell, line=line, problem=problems.get(line)))
                self._told[line] = problems.get(line)
            if line not in problems:
                del self._told[line]

        await each_of(problems.keys() | self._told.keys(), tell)


def _problem_of(
    storage: Storage, storages: list[Storage], states: dict[str, State], awaited: list[str]
) -> Problem | None:
    """`awaited` are the lines of the shares that jobs wait for."""
    state = states[line_for(storage)]
    if not state.problem:
        return None
    message = f"Storage '{storage.name}': {state.problem}."
    if state.present:
        return Problem(message, _MOUNT_IT, ())
    if not state.hangs:
        above = (line for line in awaited if lies_in(storage.path, line.removeprefix(MOUNT_LINE)))
        return Problem(message, _MOUNT_IT, (storage.path,), tuple(above))
    sharing = [
        each for each in storages if (its := states[line_for(each)]).hangs and its.mount == state.mount
    ]
    if others := ", ".join(f"'{each.name}'" for each in sharing if each is not storage):
        message += f" The same share holds {others}."
    lines = (MOUNT_LINE + state.mount, *map(line_for, sharing))
    folders = (state.mount, *(each.path for each in sharing))
    return Problem(message, _SEE_TO_SERVER, folders, lines, shown=sharing[0] is storage)


async def _share_problem(line: str, node: NodeSettings, is_awaited: bool) -> Problem | None:
    point = line.removeprefix(MOUNT_LINE)
    problem = await share_problem(point, node)
    if not problem or (problem == UNMOUNTED and not is_awaited):
        return None
    advice = _MOUNT_AGAIN if problem == UNMOUNTED else _SEE_TO_SERVER
    return Problem(f"The share at {point} {problem}.", advice, (point,))


def _tell(tx: Tx, line: str, problem: Problem | None) -> None:
    """Every executor sees a change, and only the first to tell of it makes news."""
    lock(tx, f"attention:{line}")
    its_own = attention.c.source == line
    before = tx.execute(select(attention).where(its_own)).first()
    facts = {"folders": problem.folders, "lines": problem.lines, "shown": problem.shown} if problem else {}
    if before and problem and before.facts == jsontext.dumps(facts):
        # Whoever has dismissed it need not see it again.
        words = {"message": jsontext.printable(problem.message), "advice": problem.advice}
        tx.execute(update(attention).where(its_own).values(words))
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

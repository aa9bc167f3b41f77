"""Keeps one task running for each trigger that this replica holds."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import get_args

import structlog
from prometheus_client import Gauge

from relay.api.v1 import intake_pb2
from relay.shared import clock, rpc
from relay.shared.errors import RelayError
from relay.shared.loops import Setbacks, each_of
from relay.shared.service import Host
from relay.trigger.arming.announcer import Announcer
from relay.trigger.arming.armed import Armed, Runner, State, Status, fingerprint_of, name_of
from relay.trigger.arming.leases import Lease, Leases
from relay.trigger.intake import Intake

log = structlog.get_logger()
_LOOK_FOR_ORPHANS_SECONDS = 0.5
_RETRY_SECONDS = 1
_RERUN_SECONDS = 5
_STOP_SECONDS = 10
# A round looks at every trigger, so with many of them more reports share one round.
_REST_PER_TRIGGER = 0.0004
_LONGEST_REST = 0.4
_TRIGGERS = Gauge("relay_triggers", "The triggers that this replica holds, by state.", ["state"])


@dataclass
class _Running:
    armed: Armed
    # Its trigger's fingerprint, and whether it rests.
    started_as: tuple[str, bool]
    task: asyncio.Task[None]
    stored: Status | None = None


class Supervisor:
    def __init__(self, host: Host, intake: Intake) -> None:
        self.leases = Leases(host)
        # Sources go and fetch their events, and rest while the node is paused. Listeners are sent theirs,
        # on any replica, and hold a lease only so that one replica reports their problems.
        self.sources: Mapping[str, Runner] = {}
        self.listeners: Mapping[str, Runner] = {}
        self._host = host
        self._intake = intake
        self._announcer = Announcer(intake, self.leases)
        self._wanted: dict[str, intake_pb2.ArmedTrigger] = {}
        self._running: dict[str, _Running] = {}
        self._to_arm, self._to_announce = asyncio.Event(), asyncio.Event()
        self._loops: list[asyncio.Task[None]] = []
        intake.on_change.append(self._take_snapshot)
        for state in get_args(State):
            _TRIGGERS.labels(state).set_function(partial(self._count, state))

    def start(self) -> None:
        patience = _LOOK_FOR_ORPHANS_SECONDS if self._host.database.shared else None
        self._loops = [
            self._host.loops.keep("arming", partial(self._whenever, self._to_arm, patience, self._arm)),
            self._host.loops.keep(
                "announcing", partial(self._whenever, self._to_announce, None, self._announce)
            ),
        ]

    async def stop(self) -> None:
        """The host gives the lease up next, which lets another replica take over at once."""
        tasks = [*self._loops, *(each.task for each in self._running.values())]
        for task in tasks:
            _cancel_once(task)
        await asyncio.wait(tasks, timeout=_STOP_SECONDS)

    @property
    def rest(self) -> float:
        """The seconds to leave between two looks at every trigger."""
        return min(len(self._wanted) * _REST_PER_TRIGGER, _LONGEST_REST)

    def serves(self, trigger: intake_pb2.ArmedTrigger) -> bool:
        return trigger.type in self.sources or trigger.type in self.listeners

    def here(self, trigger: intake_pb2.ArmedTrigger) -> Armed | None:
        """The trigger as it runs on this replica, if it does so with these very settings."""
        running = self._running.get(name_of(trigger))
        return running.armed if running and running.started_as == self._plan(trigger) else None

    def _count(self, state: State) -> int:
        statuses = (each.armed.status for each in self._running.values())
        return sum(status.state == state for status in statuses if status)

    def _take_snapshot(self) -> None:
        self._wanted = {name_of(each): each for each in self._intake.armed if self.serves(each)}
        self._to_arm.set()

    async def _whenever(
        self, due: asyncio.Event, patience: float | None, work: Callable[[], Awaitable[None]]
    ) -> None:
        await self._intake.loaded.wait()
        while self._host.config.arm_triggers:
            due.clear()
            try:
                await work()
            except rpc.AWAY as error:
                log.debug("Arming will be tried again", cause=rpc.report(error))
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            await asyncio.sleep(self.rest)
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await due.wait()

    async def _arm(self) -> None:
        # Disarming needs no database, so it works while that is away.
        self._stop_unless(lambda name: self.leases.presence.fresh)
        leases = await self.leases.all()
        # A lease that nobody wants any more is claimed too, in order to clear up after it.
        free = {name for name, lease in leases.items() if lease.free} | self._wanted.keys() - leases.keys()
        if free and self.leases.presence.fresh:
            await self.leases.claim(free)
            leases = await self.leases.all()
        mine = {name for name, lease in leases.items() if lease.mine and self.leases.presence.fresh}
        self._stop_unless(mine.__contains__)
        for name in mine & self._wanted.keys() - self._running.keys():
            self._start(self._wanted[name])
        if mine - self._wanted.keys():
            self._to_announce.set()
        await self._store_states()

    def _stop_unless(self, is_held: Callable[[str], bool]) -> None:
        for name, running in list(self._running.items()):
            trigger = self._wanted.get(name)
            if running.task.done():
                del self._running[name]
            elif not (trigger and is_held(name) and running.started_as == self._plan(trigger)):
                running.started_as = ("", False)
                _cancel_once(running.task)

    def _plan(self, trigger: intake_pb2.ArmedTrigger) -> tuple[str, bool]:
        return fingerprint_of(trigger), self._intake.settings.paused and trigger.type in self.sources

    def _start(self, trigger: intake_pb2.ArmedTrigger) -> None:
        armed = Armed(trigger, self._intake, self.leases.presence, self._to_arm.set)
        _, rests = plan = self._plan(trigger)
        runner = _rest if rests else self.sources.get(trigger.type) or self.listeners[trigger.type]
        task = self._host.loops.start(armed.name, _keep_running(runner, armed))
        task.add_done_callback(lambda _: self._to_arm.set())
        self._running[armed.name] = _Running(armed, plan, task)

    async def _store_states(self) -> None:
        changed = [(each, each.armed.status) for each in self._running.values()]
        if changed := [(each, status) for each, status in changed if status != each.stored]:
            self._to_announce.set()
            await self.leases.store_states([each.armed for each, _ in changed])
            for each, status in changed:
                each.stored = status

    async def _announce(self) -> None:
        mine = [(name, lease) for name, lease in (await self.leases.all()).items() if lease.mine]
        await each_of(mine, lambda each: self._announce_one(*each))

    async def _announce_one(self, name: str, lease: Lease) -> None:
        if running := self._running.get(name):
            await self._announcer.announce(running.armed, lease.down)
        elif name not in self._wanted:
            await self._announcer.withdraw(name)
            if name not in self._wanted:
                await self.leases.drop(name)
                self._to_arm.set()


async def _keep_running(runner: Runner, armed: Armed) -> None:
    """One broken trigger stops no other, and does not fail the service's health check."""
    structlog.contextvars.bind_contextvars(workflow=armed.workflow, trigger=armed.slug)
    task, setbacks = asyncio.current_task(), Setbacks(armed.name)
    while task and not task.cancelling():
        pause: float = _RERUN_SECONDS
        try:
            await runner(armed)
            await asyncio.Future()
        except rpc.AWAY as error:
            armed.report("waiting", rpc.report(error))
            pause = _RETRY_SECONDS
        except RelayError as error:
            armed.report("problem", str(error))
        except Exception as error:
            pause = max(setbacks.note(error), _RERUN_SECONDS)
            armed.report("problem", "Relay met an unexpected error. Its log has the details.")
        if not task.cancelling():
            await clock.sleep(pause)


async def _rest(armed: Armed) -> None:
    armed.report("waiting", "The node is paused. Resume it under Settings.")


def _cancel_once(task: asyncio.Task[None]) -> None:
    """A second cancellation would cut short the tidying up that the first began."""
    if not task.cancelling():
        task.cancel()

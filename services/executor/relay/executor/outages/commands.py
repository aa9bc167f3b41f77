"""A command cannot be parked, so one that is stuck on a share lets another job have its place."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from relay.executor.dispatch.dispatcher import Dispatcher
from relay.shared.files.access import answers
from relay.shared.jsontext import printable
from relay.shared.steps.run import StepRun


@dataclass(eq=False)
class _Command:
    step: StepRun
    points: Collection[str]
    stuck: bool = False


class CommandsOnShares:
    """None begins on a share that hangs, so a hang adds at most the places that were taken when it began."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._running: set[_Command] = set()

    @contextmanager
    def running(self, step: StepRun, points: Collection[str]) -> Iterator[None]:
        """`points` are those of the shares that the step's command is known to use."""
        self._running.add(command := _Command(step, points))
        try:
            yield
        finally:
            self._running.remove(command)
            if command.stuck:
                self._count()

    async def review(self) -> None:
        points = list({point for command in self._running for point in command.points})
        answered = await asyncio.gather(*map(answers, points))
        hung = {point for point, answer in zip(points, answered, strict=True) if not answer}
        for command in self._running:
            its_own = hung.intersection(command.points)
            if its_own and not command.stuck:
                message = f"The share at {min(its_own)} does not answer, so the command may be stuck."
                command.step.log(printable(message), "warning")
            command.stuck = bool(its_own)
        self._count()

    def _count(self) -> None:
        self._dispatcher.set_stuck(len({each.step.job_id for each in self._running if each.stuck}))

"""Running an action's function, and turning however it ends into a Result."""

import asyncio
import importlib
import pkgutil
import re
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from typing import Any, Generic, TypeVar

import structlog
from pydantic import BaseModel, ValidationError

from relay.shared import clock
from relay.shared.durations import describe_duration
from relay.shared.errors import ErrorKind, NotNow, StepFailed, StepWaits, Superseded, Unavailable
from relay.shared.steps.declare import Outputs, S, StepType
from relay.shared.steps.result import Cancelled, Done, Failed, InvalidSettings, Result, Stale, Waiting
from relay.shared.steps.run import StepRun

Run = TypeVar("Run", bound=StepRun)
Function = Callable[[S, Run], Awaitable[Outputs | Done]]
log = structlog.get_logger()
_DATABASE_PAUSE_SECONDS = 2
_PYDANTICS_WORDS = re.compile(r"^Value error, |^\w+ (?=should)| after validation|\.+$")


class Actions(Generic[Run]):
    """A service's action functions. They are found in the modules named actions.py under its package."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._functions: dict[str, Function[Any, Run]] = {}

    def runs(self, step_type: StepType[S]) -> Callable[[Function[S, Run]], Function[S, Run]]:
        def register(function: Function[S, Run]) -> Function[S, Run]:
            self._functions[step_type.name] = function
            return function

        return register

    def load(self) -> None:
        root = importlib.import_module(self._package)
        for subject in pkgutil.iter_modules(root.__path__):
            folder = f"{root.__path__[0]}/{subject.name}"
            if subject.ispkg and any(module.name == "actions" for module in pkgutil.iter_modules([folder])):
                importlib.import_module(f"{self._package}.{subject.name}.actions")

    def __contains__(self, name: str) -> bool:
        return name in self._functions

    async def perform(
        self,
        step_type: StepType[Any],
        settings: dict[str, Any],
        step: Run,
        around: AbstractAsyncContextManager[float] | None = None,
    ) -> Result:
        """To cancel the step, set `step.stopping` and cancel this. Cancelling alone abandons it.

        `around` encloses the function, and gives the seconds that are already spent of the step's timeout.
        """
        task = asyncio.current_task()
        assert task is not None
        timer = None
        try:
            with structlog.contextvars.bound_contextvars(job=step.job_id, step=step.slug):
                async with around or nullcontext(0.0) as spent:
                    if step.context.timeout:
                        timer = asyncio.create_task(_time_out(step, task, step.context.timeout - spent))
                    done = await self._functions[step_type.name](validated(step_type, settings), step)
            if not isinstance(done, Done):
                done = Done(plain(done), item=step.carried)
            return done if step_type.carries(settings) else replace(done, item=None)
        except StepFailed as error:
            return Failed.of(error)
        except StepWaits as wait:
            return Waiting.of(wait)
        except Superseded:
            return Stale()
        except Unavailable as error:
            return Waiting("database", str(error), clock.now() + _DATABASE_PAUSE_SECONDS)
        except NotNow as error:
            return Failed(ErrorKind.CONFIGURATION, str(error))
        except asyncio.CancelledError:
            if not step.stopping:
                raise
            task.uncancel()
            return Cancelled() if step.stopping == "cancel" else _timed_out(step)
        except Exception as error:
            log.error("A step failed unexpectedly", job=step.job_id, step=step.slug, exc_info=error)
            return Failed.internal(error)
        finally:
            if timer:
                timer.cancel()


def validated(step_type: StepType[S], settings: dict[str, Any]) -> S:
    try:
        return step_type.settings.model_validate(settings)
    except ValidationError as error:
        raise InvalidSettings(ErrorKind.CONFIGURATION, describe_invalid(error)) from None


def describe_invalid(error: ValidationError) -> str:
    """Names each field and its fault, and never its value."""
    faults = []
    for fault in error.errors()[:5]:
        field = ".".join(str(part) for part in fault["loc"])
        message = "is missing" if fault["type"] == "missing" else _PYDANTICS_WORDS.sub("", fault["msg"])
        faults.append(f"{field}: {message}" if field else message)
    return "; ".join(faults) + "."


def plain(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(warnings=False)


async def _time_out(step: StepRun, task: asyncio.Task[Any], seconds: float) -> None:
    await clock.sleep(seconds)
    if not step.stopping:
        step.stopping = "timeout"
        task.cancel()


def _timed_out(step: StepRun) -> Failed:
    if step.doubts:
        return Failed.of(next(iter(step.doubts.values())))
    message = f"The step did not finish within {describe_duration(step.context.timeout or 0)}."
    return Failed(ErrorKind.TIMEOUT, message, maybe_applied=step.interrupted)

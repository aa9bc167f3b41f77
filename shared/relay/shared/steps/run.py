"""What an action's function is given, in whichever service it runs."""

import asyncio
import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from relay.shared import clock
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import Call
from relay.shared.files.patience import Patience
from relay.shared.files.private import PrivateFiles
from relay.shared.ledger import Confirmed, Ledger, NotApplied, Send, SendKey
from relay.shared.node_settings import NodeSettings
from relay.shared.places import Places
from relay.shared.steps.item import item_of

# {"kind": ..., ...}: one piece of news from a running step, for its history.
Report = dict[str, Any]
_PROGRESS_SECONDS = 0.25


class StepContext(BaseModel):
    """Travels with each call as JSON."""

    item: dict[str, Any] | None = None
    connections: dict[str, str] = {}
    # The job's working folder. It is made before any step that refers to it; others make it as needed.
    scratch: str = ""
    job_url: str = ""
    rehearsal: bool = False
    # The job runs a test's input again, so the click behind it has been answered already.
    replay: bool = False
    # The step's `timeout`, in seconds.
    timeout: float | None = None
    # False while another job has been waiting longer for a seat of this step's connection.
    first_in_line: bool = True
    node: NodeSettings = NodeSettings()


@dataclass(kw_only=True)
class StepRun(ABC):
    job_id: str
    workflow: str
    slug: str
    visit: int
    round: int
    claim: int
    context: StepContext
    ledger: Ledger
    report: Callable[[Report], None]
    # Set before the function is cancelled, when that is meant: undo partial work then. Left unset when
    # the job is only being handed over, and the step will be run again.
    stopping: Literal["cancel", "timeout"] | None = None
    carried: dict[str, Any] | None = None
    # A send was broken off, so part of it may have taken effect.
    interrupted: bool = False
    # The sends that have left, or may have, and have no answer.
    doubts: dict[str, StepFailed] = field(default_factory=dict)
    _first_progress: tuple[float, float, str] | None = None
    _last_progress: float = 0

    @property
    def key(self) -> str:
        """The same for every attempt at this step run, across crashes and resumes, and for no other."""
        return hashlib.sha256(f"{self.job_id}/{self.visit}".encode()).hexdigest()[:32]

    @cached_property
    def patience(self) -> Patience:
        """It grows from the step's first use of a file."""
        return Patience(self.job_id, self.visit)

    @abstractmethod
    def private_files(self) -> PrivateFiles:
        """The files of the process that runs the step, which the step may not reach."""

    def source(self, given: str | None) -> str:
        """The step's `source` setting, or else the carried file."""
        if given is not None:
            return given
        if self.context.item is None:
            raise StepFailed(ErrorKind.MISSING_VALUE, "This job carries no file. Give the step a source.")
        return str(self.context.item["path"])

    def carry(self, path: str, size: int) -> None:
        """Makes this the job's `item` once the step succeeds."""
        self.carried = item_of(path, size)

    def log(self, message: str, level: str = "info") -> None:
        self.report({"kind": "log", "at": clock.now(), "level": level, "message": message})

    def attempt(self, what: str, result: str, retry_in: float = 0) -> None:
        """With `retry_in`, the step shows as waiting to retry for that long."""
        self.report(
            {"kind": "attempt", "at": clock.now(), "what": what, "result": result, "retry_in": retry_in}
        )

    def progress(self, done: float, total: float = 0, unit: str = "bytes") -> None:
        """Cheap to call often. Call it on the event loop."""
        now = time.monotonic()
        if self._first_progress is None or self._first_progress[2] != unit or done < self._first_progress[1]:
            self._first_progress = (now, done, unit)
        if now - self._last_progress < _PROGRESS_SECONDS and done != total:
            return
        self._last_progress = now
        began, done_then, _ = self._first_progress
        rate = (done - done_then) / (now - began) if now > began else 0
        left = max(total - done, 0) / rate if rate else 0
        figures = {"done": done, "total": total, "unit": unit, "per_second": rate, "seconds_left": left}
        self.report({"kind": "progress", **figures})

    def custody(
        self,
        action: str,
        source: str,
        destination: str,
        *,
        algorithm: str,
        checksum: str,
        size: int,
        credential: str = "",
        version: str = "",
    ) -> None:
        """Enters a verified copy, move, upload, download or delete in the custody record. Safe to repeat.

        An upload also gives its `credential`'s id, and the other side's own `version`, such as an ETag.
        """
        entry = {"action": action, "source": source, "destination": destination}
        entry |= {"credential": credential, "version": version} if credential else {}
        self.report({"kind": "custody", **entry, "algorithm": algorithm, "checksum": checksum, "size": size})

    def stages(self, path: str) -> None:
        """Names a hidden file or folder, which the executor removes if the step dies and is not finished."""
        self.report({"kind": "staged", "path": path})

    async def produces(self, path: str, size: int, modified_ns: int) -> None:
        """Call before a file gets its final name, so that it does not fire this workflow's watch folder."""
        places = await Call([path], lambda: Places().names(path), self.patience).result()
        self.report_output(path, size, modified_ns, places)

    def report_output(self, path: str, size: int, modified_ns: int, places: list[str]) -> None:
        facts = {"path": path, "size": size, "modified_ns": modified_ns, "places": places}
        self.report({"kind": "produces", **facts})

    async def send(
        self,
        name: str,
        what: str,
        transmit: Callable[[], Awaitable[Any]],
        *,
        check: str = "Check on the other side whether it took effect.",
        needs: Sequence[str] = (),
        if_confirmed: Callable[[dict[str, str]], Any] = dict,
        details: dict[str, Any] | None = None,
        interruptible: bool = False,
    ) -> Any:
        """Makes a write at most once, and returns what `transmit` returned, now or in an earlier run.

        `name` is unique in the step; `what` and `check` are for the attention list and hold no secret.
        `transmit` raises NotApplied if the write provably had no effect (the caller may then send again),
        StepFailed if it was refused, and StepFailed of kind outcome_unknown if nobody can tell. When a
        person says that it was applied, the values that they gave for `needs` go through `if_confirmed`.
        `details` go under `error` if the sender dies. A cancel or timeout lets the send finish, unless it
        is `interruptible` (a long transfer, a command): then `transmit` is cancelled.
        """
        key = SendKey(self.job_id, self.visit, name)
        lost = StepFailed(
            ErrorKind.OUTCOME_UNKNOWN, f"{what} was under way, and Relay cannot tell how it ended.", details
        )
        self.doubts[name] = lost
        self.report({"kind": "sending", "name": name, "what": what, "check": check, "needs": list(needs)})
        try:
            answer = await self.ledger.send(Send(key, self.round, self.claim, transmit, lost))
        except asyncio.CancelledError:
            if interruptible and self.stopping:
                self.interrupted = True
                await self.ledger.interrupt(key)
                if await self.ledger.is_settled(key):
                    self._settle(name)
            raise
        except (NotApplied, StepFailed) as error:
            if isinstance(error, NotApplied) or error.kind is not ErrorKind.OUTCOME_UNKNOWN:
                self._settle(name)
            raise
        self._settle(name)
        return if_confirmed(answer.values) if isinstance(answer, Confirmed) else answer

    async def recall(self, name: str) -> Any:
        """What `remember` or `send` stored under this name in this step run, or None."""
        return await self.ledger.recall(SendKey(self.job_id, self.visit, name))

    async def remember(self, name: str, value: Any) -> None:
        """Stores, encrypted, a read that decides a write or a point to go on from after a crash."""
        await self.ledger.remember(SendKey(self.job_id, self.visit, name), value)

    def _settle(self, name: str) -> None:
        del self.doubts[name]
        self.report({"kind": "settled", "name": name})

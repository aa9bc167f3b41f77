import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence

from relay.shared.database import Tx

Handler = Callable[[str], Awaitable[None]]


class Dispatcher(ABC):
    """Delivers a job's id at least once. The job's own row decides whether anything comes of it."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Future[None]] = set()
        self._cap = self._stuck = 0
        self._changed = asyncio.Event()

    @property
    def running(self) -> int:
        return len(self._tasks)

    @property
    def room(self) -> int:
        return self._cap + (self._stuck if self._cap else 0) - self.running

    def set_cap(self, cap: int) -> None:
        """How many jobs this executor runs at once. Zero takes no more."""
        self._cap = cap
        self._changed.set()

    def set_stuck(self, count: int) -> None:
        """How many of the running jobs can neither go on nor park. They do not count against the cap."""
        self._stuck = count
        self._changed.set()

    @abstractmethod
    def submit(self, tx: Tx, job_ids: Sequence[str], *, first: bool = False) -> None:
        """Takes effect with the transaction. `first` goes ahead of jobs that have not begun."""

    def pass_on(self, tx: Tx, job_id: str, job_format: int) -> None:  # noqa: B027
        """Submits a job to executors of that format or a later one, if there can be any beside this one."""

    @abstractmethod
    def missing(self, tx: Tx) -> list[str]:
        """Jobs that were submitted and that it no longer has."""

    async def prepare(self) -> None:  # noqa: B027
        """Before the first `submit`."""

    async def tidy(self) -> None:  # noqa: B027
        """Now and then."""

    @abstractmethod
    async def serve(self, handle: Handler) -> None:
        """Runs until it is cancelled."""

    def start(self, handle: Handler, job_id: str) -> asyncio.Future[None]:
        """Runs a job now, in one of the cap's places."""
        task = asyncio.ensure_future(handle(job_id))
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Future[None]) -> None:
        self._tasks.discard(task)
        self._changed.set()

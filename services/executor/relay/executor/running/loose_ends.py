"""What a step that was cancelled or has failed may have left: hidden files, and writes with no answer."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from relay.executor.files.leftovers import Leftovers
from relay.executor.interpreter.job import Job
from relay.executor.interpreter.state import Entry
from relay.executor.jobs.claims import Owned
from relay.executor.jobs.doubts import raise_doubts
from relay.shared.database import Tx
from relay.shared.errors import ErrorKind
from relay.shared.ledger import ANY_SEND, Ledger, SendKey
from relay.shared.steps.catalog import catalog
from relay.shared.steps.declare import Effect


async def remove_hidden_files(job: Job, leftovers: Leftovers) -> None:
    """A step removes its own, unless it died with its executor and has not got that far again."""
    paths: list[str] = []
    for entry in job.changed.values():
        if entry.staged and entry.ended_at is not None:
            paths += entry.staged if entry.status != "succeeded" else ()
            entry.staged = []
    await leftovers.discard(paths)


def doubts_to_raise(
    job: Job, row: Owned, ledger: Ledger, inherited: Collection[int]
) -> Iterator[Callable[[Tx], None]]:
    """`inherited` are the visits that a former owner had under way, and that have not been run again."""
    for entry in () if job.rehearsal else job.changed.values():
        step_type = catalog().get(entry.type)
        if not step_type or step_type.nests or entry.type == "flow.block":
            continue
        unknown = entry.error and entry.error["kind"] == ErrorKind.OUTCOME_UNKNOWN
        # After a crash, a step may fail on something else before it comes to its send again.
        if unknown or (entry.doubts and entry.status in ("cancelled", "failed")):
            yield partial(raise_doubts, job=row, entry=entry, remote=step_type.remote)
        elif entry.visit in inherited and entry.status == "cancelled" and step_type.effect is not Effect.READ:
            yield partial(_raise_unreported, row=row, entry=entry, remote=step_type.remote, ledger=ledger)


def _raise_unreported(tx: Tx, row: Owned, entry: Entry, remote: bool, ledger: Ledger) -> None:
    """History hears of a send a moment after the ledger does, and the crash may have come between.

    A cancel cannot wait for connectors. If its ledger holds no such send, the entry closes by itself.
    """
    if remote or not ledger.settled(tx, [SendKey(row.id, entry.visit, ANY_SEND)]):
        raise_doubts(tx, row, entry, remote, unnamed=ANY_SEND)

"""Jobs that wait for a person, because their work may have been done after a restored backup was made.

A held job has no owner, alarm or place in a wait queue, and no executor can claim it.
"""

from sqlalchemy import delete, false, select, update

from relay.api.v1 import attention_pb2
from relay.executor.attention.entries import HELD_JOBS, raise_entry, short_id
from relay.executor.tables import attention, jobs, slots
from relay.shared.database import Tx, lock

# The columns of a held job.
HELD = {
    "held": True,
    "status": "waiting",
    "reason": "restored",
    "message": "Held, because this node was restored from a backup and the job's work may have been done "
    "since. Resume it or cancel it.",
    "owner": None,
    "submitted_at": None,
    "wake_at": None,
}
IS_HELD = jobs.c.held.is_not(None) & jobs.c.ended_at.is_(None)
_ENTRY = attention_pb2.AttentionEntry(
    id=short_id(HELD_JOBS),
    kind=HELD_JOBS,
    message="Jobs are held, because this node was restored from a backup. Their work may have been done "
    "after the backup was made, and they would do it again.",
    advice="Cancel those whose work is done, and resume the others.",
)


def hold_all(tx: Tx) -> int:
    """Holds the unfinished jobs of a database that is being restored, and returns how many there are.

    A failed job that can be resumed is marked too, so that resuming it holds it first.
    """
    unfinished = jobs.c.ended_at.is_(None) & (jobs.c.cancelled == false())
    count = tx.execute(update(jobs).where(unfinished).values(HELD)).rowcount
    tx.execute(update(jobs).where(jobs.c.status == "failed", jobs.c.state.is_not(None)).values(held=True))
    # Each job joins its wait queues again when it goes on.
    tx.execute(delete(slots))
    update_attention(tx)
    return count


def update_attention(tx: Tx) -> None:
    """Keeps one entry on the attention list for as long as any job is held."""
    lock(tx, f"attention:{HELD_JOBS}")
    if tx.scalar(select(jobs.c.id).where(IS_HELD).limit(1)):
        # No news: whoever restored the node is there, and an alert's own job would only be held too.
        raise_entry(tx, _ENTRY, source=HELD_JOBS, announce=False)
    else:
        tx.execute(delete(attention).where(attention.c.id == _ENTRY.id))

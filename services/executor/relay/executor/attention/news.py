"""The node's own news, which trigger.event reads by number."""

from sqlalchemy import func, insert, select

from relay.api.v1 import intake_pb2
from relay.executor.tables import news
from relay.shared import clock, rpc
from relay.shared.database import Tx, lock
from relay.shared.hiding import hider
from relay.shared.jsontext import printable


def post_news(tx: Tx, kind: str, message: str, workflow: str = "", job_id: str = "") -> None:
    # Numbers must be committed in order, or a reader would pass over a late one.
    lock(tx, "news")
    row = {
        "kind": kind,
        "message": printable(hider.hide(message)),
        "workflow": workflow,
        "job_id": job_id,
        "at": clock.now(),
    }
    tx.execute(insert(news), row)


def post_failure(tx: Tx, workflow: str, job_id: str, file_name: str | None, why: str) -> None:
    subject = f"{workflow or 'A job'} failed" + (f" on {file_name}" if file_name else "")
    post_news(tx, "job_failed", f"{subject}. {why}", workflow, job_id)


def news_after(tx: Tx, number: int) -> intake_pb2.ListNewsResponse:
    newest = tx.scalar(select(func.max(news.c.number))) or 0
    rows = tx.execute(select(news).where(news.c.number > number).order_by(news.c.number).limit(1000))
    items = [
        intake_pb2.News(
            number=row.number,
            kind=row.kind,
            message=row.message,
            workflow=row.workflow,
            job_id=row.job_id,
            at=rpc.stamp(row.at),
        )
        for row in rows
    ]
    return intake_pb2.ListNewsResponse(news=items, newest=max([newest, *(each.number for each in items)]))

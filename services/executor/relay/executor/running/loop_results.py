"""Gathers a loop's `results` from history, a few items at a time, so that no transaction is long."""

from collections.abc import Sequence
from functools import partial

from sqlalchemy import bindparam, func, select

from relay.executor.interpreter import interpreter
from relay.executor.interpreter.nesting import item_results
from relay.executor.interpreter.state import LOOP_ITEM, Entry, Json
from relay.executor.jobs.claims import Owned
from relay.executor.jobs.history import stored_length
from relay.executor.parts import Parts
from relay.executor.tables import history
from relay.shared import heavy, jsontext
from relay.shared.database import Row, Tx
from relay.shared.steps.result import Done

_ITEMS_AT_ONCE = 100
_VISITS_AT_ONCE = 2000
# Escapes and encryption make a stored value at most this many times its size.
_MOST_GROWTH = 8
_OF_JOB = history.c.job_id == bindparam("job")
_ITEMS = (
    select(history)
    .where(_OF_JOB, history.c.visit > bindparam("after"), history.c.type == LOOP_ITEM)
    .where(history.c.slug == bindparam("slug"), history.c.position == bindparam("position"))
    .order_by(history.c.visit)
    .limit(_ITEMS_AT_ONCE)
)
_SOME = _OF_JOB & history.c.visit.in_(bindparam("visits", expanding=True))
_OUTPUTS = select(history.c.visit, history.c.outputs).where(_SOME)


async def gather_results(parts: Parts, job: Owned, loop: Entry, known_size: int) -> Done:
    """Raises StepFailed once they are over the limit on outputs, since all may not even fit in memory.

    `known_size` is what the items are known to have left. Those of an earlier release were not measured.
    """
    interpreter.check_size(known_size)
    values = (loop.settings or {})["items"]
    results: dict[int, Json] = {}
    gaps: Json = {}
    size, after = 0, loop.visit

    def read(tx: Tx) -> tuple[list[Entry], list[Row]]:
        where = {"job": job.id, "after": after, "slug": loop.slug, "position": loop.position}
        items = [parts.history.entry(row) for row in tx.execute(_ITEMS, where).all()]
        visits = [visit for item in items for visit in (item.outputs or {})["steps"].values()]
        rows: list[Row] = []
        length = 0
        for start in range(0, len(visits), _VISITS_AT_ONCE):
            some = {"job": job.id, "visits": visits[start : start + _VISITS_AT_ONCE]}
            length += (
                tx.scalar(select(func.sum(stored_length(tx, history.c.outputs))).where(_SOME), some) or 0
            )
            interpreter.check_size(size + length // _MOST_GROWTH)
            rows += tx.execute(_OUTPUTS, some).all()
        # Another replica may have encrypted them for a secret that this one has not met.
        parts.history.secrets.load(tx)
        return items, rows

    def parse(items: list[Entry], rows: Sequence[Row]) -> tuple[dict[int, Json], int]:
        outputs, parsed = {}, 0
        for visit, text in rows:
            heavy.checkpoint()
            outputs[visit] = parts.history.value(text)
            interpreter.check_size(parsed := parsed + jsontext.size(outputs[visit]))
        some = item_results(values, items, outputs)
        return some, jsontext.size(list(some.values()))

    while True:
        items, rows = await parts.database.read_patiently(read)
        some, more = await heavy.run(partial(parse, items, rows), job.workflow)
        interpreter.check_size(size := size + more)
        results |= some
        for item in items:
            gaps |= item.gaps
        if len(items) < _ITEMS_AT_ONCE:
            break
        after = items[-1].visit
    loop.gaps = loop.gaps | gaps
    failed = sum(result["status"] == "failed" for result in results.values())
    return Done({"results": [results[index] for index in sorted(results)], "failed_count": failed})

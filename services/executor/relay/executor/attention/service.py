from sqlalchemy import delete, select, update

from relay.api.v1 import actions_pb2, attention_pb2_grpc
from relay.api.v1 import attention_pb2 as api
from relay.executor.attention.entries import (
    APPROVAL,
    HELD_JOBS,
    UNKNOWN_OUTCOME,
    entry_row,
    unknown_visits,
)
from relay.executor.attention.listing import count_open, oldest_open
from relay.executor.jobs.control import job_row, stopped_at
from relay.executor.parts import Parts
from relay.executor.tables import attention
from relay.shared import clock, jsontext, rpc
from relay.shared.database import Row, Tx
from relay.shared.errors import Invalid, NotFound, NotNow
from relay.shared.hiding import hider
from relay.shared.ledger import SendKey
from relay.shared.rpc import Context


class AttentionServicer(attention_pb2_grpc.AttentionServiceServicer):
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._database = parts.database

    async def ListAttention(
        self, request: api.ListAttentionRequest, context: Context
    ) -> api.ListAttentionResponse:
        calling = {line: list(service.turns) for line, service in self._parts.services.by_line.items()}

        def read(tx: Tx) -> api.ListAttentionResponse:
            answer = api.ListAttentionResponse(total=count_open(tx))
            for listed in oldest_open(tx, calling):
                row, texts = listed.row, ("id", "kind", "workflow", "job_id", "step")
                answer.entries.add(
                    **{name: getattr(row, name) for name in texts},
                    # A credential may be newer than the entry.
                    message=hider.hide(listed.message),
                    waiting_jobs=listed.waiting_jobs,
                    advice=hider.hide(row.advice),
                    since=rpc.stamp(row.since),
                    needs=_needs(tx, row),
                )
            return answer

        return await self._database.read(read)

    async def ResolveOutcome(
        self, request: api.ResolveOutcomeRequest, context: Context
    ) -> api.ResolveOutcomeResponse:
        parts, applied, caller = self._parts, request.applied, rpc.caller(context)
        values = {name: value.strip() for name, value in request.values.items()}

        def question(tx: Tx) -> Row:
            row = _open_entry(tx, request.id, UNKNOWN_OUTCOME)
            if applied and (missing := [name for name in _needs(tx, row) if not values.get(name)]):
                raise Invalid(f"For the job to go on, also give: {', '.join(missing)}.")
            return row

        row = await self._database.write(question)
        facts = jsontext.loads(row.facts)
        key = SendKey(row.job_id, row.visit, facts["send"])
        if facts["remote"]:
            await parts.connectors.ResolveSend(
                actions_pb2.ResolveSendRequest(
                    key=actions_pb2.SendKey(**key._asdict()), applied=applied, values=values
                )
            )

        def record(tx: Tx) -> bool:
            job = job_row(tx, row.job_id, for_update=True)
            if not facts["remote"]:
                # Of two people who answer at once, only the first is heard.
                _open_entry(tx, row.id)
                parts.ledger.resolve(tx, key, applied, values)
            tx.execute(delete(attention).where(attention.c.id == row.id))
            message = f"{caller} says that the write was {'applied' if applied else 'not applied'}."
            parts.history.add_log_line(
                tx, job.id, row.visit, {"at": clock.now(), "level": "info", "message": message}
            )
            visits = stopped_at(job)
            if row.visit not in visits or unknown_visits(tx, job.id) & visits:
                return False
            return parts.control.resume(tx, job.id)

        return api.ResolveOutcomeResponse(resumed=await self._database.write(record))

    async def DecideApproval(
        self, request: api.DecideApprovalRequest, context: Context
    ) -> api.DecideApprovalResponse:
        caller = rpc.caller(context)

        def decide(tx: Tx) -> None:
            # The job's row is locked first, as its executor does.
            job_id = tx.scalar(
                select(attention.c.job_id).where(attention.c.id == jsontext.printable(request.id))
            )
            self._parts.waker.wake(tx, job_id or "")
            row, now = _open_entry(tx, request.id, APPROVAL), clock.now()
            if (expires := jsontext.loads(row.facts)["expires"]) is not None and expires <= now:
                raise NotNow("That approval has expired.")
            outputs = {"by": caller, "comment": request.comment, "decided_at": clock.iso(now)}
            decision = {"outputs": outputs, "outcome": "approved" if request.approved else "rejected"}
            tx.execute(
                update(attention)
                .where(attention.c.id == row.id)
                .values(closed=True, facts=jsontext.dumps(decision))
            )

        await self._database.write(decide)
        return api.DecideApprovalResponse()

    async def DismissAttention(
        self, request: api.DismissAttentionRequest, context: Context
    ) -> api.DismissAttentionResponse:
        def dismiss(tx: Tx) -> None:
            row = _open_entry(tx, request.id)
            if row.kind in (APPROVAL, UNKNOWN_OUTCOME):
                raise NotNow("That entry asks a question, so it needs an answer.")
            if row.kind == HELD_JOBS:
                raise NotNow("That entry goes once each held job has been resumed or cancelled.")
            tx.execute(update(attention).where(attention.c.id == row.id).values(closed=True))

        await self._database.write(dismiss)
        return api.DismissAttentionResponse()


def _open_entry(tx: Tx, entry_id: str, kind: str | None = None) -> Row:
    row = entry_row(tx, entry_id)
    if row is None or row.closed:
        raise NotFound(f"The attention list has no entry {entry_id}. It may have been answered already.")
    if kind not in (None, row.kind):
        raise Invalid(f"The entry {entry_id} is of the kind {row.kind}, not {kind}.")
    return row


def _needs(tx: Tx, row: Row) -> list[str]:
    """Only a job that can still go on from that write needs anything."""
    if row.kind != UNKNOWN_OUTCOME or not (needs := jsontext.loads(row.facts)["needs"]):
        return []
    job = job_row(tx, row.job_id)
    return list(needs) if job.ended_at is None or row.visit in stopped_at(job) else []

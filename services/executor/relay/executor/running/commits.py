"""Gathers what a running job has changed since its last commit, and makes the next one of it."""

from collections.abc import Callable, Iterable
from functools import partial

from relay.api.v1 import actions_pb2
from relay.executor.interpreter.job import Job
from relay.executor.interpreter.state import HEAVY_CHORES, TRIGGER_VISIT, Json, Position
from relay.executor.jobs.admission import PRODUCTION
from relay.executor.jobs.claims import Claimed
from relay.executor.jobs.store import Commit
from relay.executor.outages.turns import Turns
from relay.executor.parts import Parts
from relay.executor.running.loose_ends import doubts_to_raise
from relay.executor.running.standing import Standing
from relay.shared import clock, heavy
from relay.shared.database import Tx
from relay.shared.hiding import HIDDEN, hider
from relay.shared.jsontext import printable
from relay.shared.ledger import SendKey
from relay.shared.signed_links import without_grants

# How long a turn's changes may take to encode on the event loop.
_SNAPSHOT_SECONDS = 0.025
_LONGEST_MESSAGE = 2000


class Commits:
    def __init__(
        self, parts: Parts, claimed: Claimed, job: Job, turns: Turns, under_way: Iterable[Position]
    ) -> None:
        """`under_way` are the positions that were at work when the job was claimed."""
        self._parts, self._claimed, self._job, self._turns = parts, claimed, job, turns
        self._row = row = claimed.row
        self._also: list[Callable[[Tx], object]] = []
        self._noted: tuple[object, ...] = ()
        # The last owner may only be frozen, and must send nothing more even if the step is now cancelled.
        # Connectors learns the new claim from a note.
        inherited = [each for each in under_way if each.chore not in HEAVY_CHORES]
        self._inherited = {position.visit for position in inherited if position.visit}
        self._took_over_call = any(job.step_at(position).type.remote for position in inherited)
        if inherited:
            self._also.append(partial(parts.ledger.fence, job_id=row.id, claim=row.claim))

    def add(self, write: Callable[[Tx], object]) -> None:
        """Has the next commit do this too."""
        self._also.append(write)

    def begun_again(self, position: Position) -> None:
        """From here on the step itself answers for what the last owner may have sent."""
        self._inherited -= {position.visit}

    def refused(self) -> None:
        """The last commit met a signal, and so its note for connectors was not stored."""
        self._noted = ()

    async def take(self, standing: Standing, signals_seen: int, leaving: bool, handing_over: bool) -> Commit:
        """Takes all that has changed, as text, since the job in memory goes on changing during the commit."""
        job, row, state = self._job, self._row, self._job.state
        self._also += doubts_to_raise(job, row, self._parts.ledger, self._inherited)
        words = hider.head(standing.message, _LONGEST_MESSAGE)
        message = printable(hider.hide(words)[:_LONGEST_MESSAGE])
        if state.ended and row.parent_visit is not None and HIDDEN in message:
            # The column is only ever shown. The parent's error path reads the true words.
            key = SendKey(row.id, TRIGGER_VISIT, "message")
            self._also.append(partial(self._parts.ledger.store, key=key, value=words))
        also, changed, untied = self._also + self._turns.changes(), list(job.changed.values()), job.untied
        # A report that comes while the texts are being made marks its entry again, for the next commit.
        job.changed, job.untied, self._also = {}, [], []
        history, sealed, stored_state = self._parts.history, row.mode != PRODUCTION, state.to_json()
        outputs = job.entries[state.end_visit].outputs if state.ended and state.end_visit else None

        def texts() -> tuple[str, str | None, list[Json]]:
            rows = []
            for entry in changed:
                heavy.checkpoint()
                rows.append(history.row(row.id, entry, sealed))
            return history.state_text(stored_state), history.text(outputs, sealed) if outputs else None, rows

        state_text, outputs_text, rows = await heavy.run(texts, row.workflow, _SNAPSHOT_SECONDS)
        columns: Json = {
            "status": standing.status,
            "reason": standing.reason,
            "message": message,
            "state": state_text,
        }
        if state.ended:
            columns |= {"owner": None, "ended_at": clock.now(), "outputs": outputs_text}
            columns["state"] = state_text if state.resumable else None
        elif leaving and not handing_over:
            columns |= {"owner": None, "wake_at": standing.wake_at}
        commit = Commit(row, signals_seen, columns, state_text, rows, untied, also)
        commit.claiming = not self._claimed.on_disk
        commit.resting = leaving and standing.gives_up_cap
        if state.follow_up or self._took_over_call:
            commit.note = self._note(standing, message, leaving)
        if not leaving:
            job.forget_unneeded()
        return commit

    def _note(self, standing: Standing, message: str, leaving: bool) -> actions_pb2.JobNote | None:
        state = self._job.state
        resting = leaving and standing.gives_up_seat
        news = (standing.status, state.runs, resting)
        first = self._took_over_call and not self._noted
        if news == self._noted or not (first or state.ended or resting or state.follow_progress):
            return None
        self._noted = news
        plan = self._job.plans[""]
        return actions_pb2.JobNote(
            job_id=self._row.id,
            claim=self._row.claim,
            status=standing.status,
            message=without_grants(message),
            ended=state.ended,
            resting=resting,
            steps_done=state.runs if state.ended else state.runs - 1,
            steps_total=state.runs if state.ended else max(len(plan.steps) - len(plan.triggers), state.runs),
        )

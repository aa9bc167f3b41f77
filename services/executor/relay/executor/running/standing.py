"""How a job stands between turns: what its row says, and whether it rests."""

from dataclasses import dataclass

from relay.executor.interpreter.job import Job
from relay.executor.interpreter.state import Json, Phase

# Longer waits, and waits for these, give back the job's seat and its place under the workflow's cap.
_BRIEF_SECONDS = 60
_OPEN_ENDED = ("approval", "child")
# Others may need its seat in order to free these, or may as well use it meanwhile.
_SEATLESS = ("pool", "storage", "service", "queue_full")


@dataclass(frozen=True, slots=True)
class Standing:
    status: str
    reason: str
    message: str
    wake_at: float | None = None
    gives_up_cap: bool = False
    gives_up_seat: bool = False


def standing_of(job: Job, now: float) -> Standing:
    if job.state.ended:
        status, reason, message = job.state.verdict
        return Standing(status, reason, message)
    positions = [each for each in job.state.root.walk() if each.phase != Phase.FAILED]
    waits = [each.wait for each in positions if each.wait]
    alarms = [each.wait["until"] for each in positions if each.wait and each.phase == Phase.WAITING]
    alarms += [each.deadline for each in positions if each.phase != Phase.WORKING]
    wake_at = min((alarm for alarm in alarms if alarm is not None), default=None)
    if active := next((each for each in positions if not each.wait and each.phase != Phase.NESTED), None):
        return Standing("running", "running", f"Running {job.step_at(active).label}.", wake_at)
    long = [_is_long(wait, now) for wait in waits]
    seatless = [is_long or wait["reason"] in _SEATLESS for is_long, wait in zip(long, waits, strict=True)]
    return Standing("waiting", waits[0]["reason"], waits[0]["message"], wake_at, all(long), all(seatless))


def _is_long(wait: Json, now: float) -> bool:
    # In a line, `until` is only the latest that it may end.
    until = None if wait.get("line") else wait["until"]
    return wait["reason"] in _OPEN_ENDED or (until or now) - now > _BRIEF_SECONDS

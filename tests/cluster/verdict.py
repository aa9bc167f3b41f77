"""Holds what a cluster did against Relay's promises."""

import asyncio
import json
import time
from collections import Counter
from dataclasses import dataclass

from tests.cluster.traffic import SEAT_CAP, WRITES, key_of
from tests.harness.client import ENDED

TAKEOVER_SECONDS = 30
# With nothing ending for this long, what is left counts as lost or stuck. It outlasts a hidden SQS message.
_STANDSTILL_SECONDS = 150


@dataclass
class Verdict:
    facts: dict
    # The cases of each broken promise. All are empty when Relay has done its job.
    breaches: dict

    @property
    def broken(self):
        return {promise: cases for promise, cases in self.breaches.items() if cases}

    def __str__(self):
        lines = [f"{name:<46}{value}" for name, value in self.facts.items()]
        for promise, cases in self.breaches.items():
            lines.append(f"{promise:<46}{len(cases)}")
            lines += [f"    {case}" for case in cases[:3]]
        return "\n".join(lines)


async def judge(traffic, faults, witness):
    await traffic.finish()
    await _wait_for_rest(traffic, witness)
    cluster, writes = traffic.cluster, traffic.writes()
    jobs = await cluster.client.jobs()
    ids, started = {job.id for job in jobs}, Counter(map(key_of, jobs))
    ticks = {key_of(job) for job in jobs if job.workflow == "tick"}
    succeeded = [job for job in jobs if job.status == "succeeded"]
    unknown = [job for job in jobs if job.reason == "outcome_unknown" or await _sign_in_was_cut(job, cluster)]
    explained = {job.id for job in succeeded + unknown}
    listed = {entry.job_id for entry in await cluster.client.attention()}
    takeovers = await faults.takeovers()
    slowest, _ = max(takeovers, default=(0, ""))
    facts = {
        "Jobs": f"{len(jobs)} ({_counts(job.workflow for job in jobs)})",
        "Ended as": _counts(job.status for job in jobs),
        "Webhooks refused, then sent again": _counts(traffic.refusals.elements()),
        "Claims and sends": _counts(Counter(await witness.work_done()).elements()),
        "Writes received": writes.total(),
        "Sends under way when a sender died or froze": len(faults.sends_caught),
        "Unknown outcomes": len(unknown),
        "Jobs and triggers taken over": f"{len(takeovers)}, the slowest in {slowest:.1f} s",
        "Seats": f"{traffic.catdv.sessions.sign_ins} sign-ins, {traffic.catdv.sessions.peak} at once",
    }
    breaches = {
        "Accepted jobs lost": [
            key
            for key in traffic.accepted
            if not started[key] or traffic.promised.get(key, None) not in ids | {None}
        ],
        "Jobs stuck": [_tell(job) for job in jobs if job.status not in ENDED],
        "Jobs failed for another cause": [
            _tell(job) for job in jobs if job.status in ENDED and job.id not in explained
        ],
        "Events that started two jobs": [key for key, n in started.items() if n > 1 and key not in ticks],
        "Schedule ticks doubled": [key for key in ticks if started[key] > 1],
        "Writes doubled": [write for write, count in writes.items() if count > 1],
        "Writes missing from jobs that succeeded": [
            (job.id, name)
            for job in succeeded
            for name in WRITES[job.workflow]
            if not writes[key_of(job), name]
        ],
        "Unknown outcomes with no send under way": [
            _tell(job) for job in unknown if job.id not in faults.sends_caught
        ],
        "Unknown outcomes not on the attention list": await _unlisted(unknown, listed, witness),
        "Commits by a former owner": await witness.trespasses(),
        "Seats stranded": ["held at the end"] * traffic.catdv.seats_in_use,
        "Seats beyond the cap": ["at the peak"] * (traffic.catdv.sessions.peak - SEAT_CAP),
        f"Takeovers slower than {TAKEOVER_SECONDS} s": [
            each for each in takeovers if each[0] > TAKEOVER_SECONDS
        ],
        "Processes that failed by themselves": [each for pod in cluster.every_pod() for each in pod.failures],
        "Errors logged": [line for pod in cluster.every_pod() for line in _errors(pod)],
    }
    return Verdict(facts, breaches)


async def _wait_for_rest(traffic, witness):
    """Until every event has a job that has ended and no seat is held, or nothing moves any more."""
    before, moved_at = None, time.monotonic()
    while time.monotonic() - moved_at < _STANDSTILL_SECONDS:
        ((offered, unfinished),) = await witness.query(
            "SELECT count(*) FILTER (WHERE workflow <> 'tick'), count(*) - count(ended_at) FROM jobs"
        )
        now = (max(len(traffic.accepted) - offered, 0), unfinished, traffic.catdv.seats_in_use)
        if not any(now):
            return
        if now != before:
            before, moved_at = now, time.monotonic()
        await asyncio.sleep(0.5)


async def _sign_in_was_cut(job, cluster):
    """A sign-in is a send too, but the step that it fails has a kind of its own."""
    if job.reason != "session":
        return False
    error = (await cluster.client.job(job.id)).steps[-1].error
    return error.details["catdv"]["outcome"] == "catdv_sign_in_unconfirmed"


async def _unlisted(unknown, listed, witness):
    """A sender that was only frozen may get its answer late, which closes the entry."""
    sends = "SELECT * FROM connectors_sends UNION ALL SELECT * FROM executor_sends"
    rows = await witness.query(f"SELECT job_id FROM ({sends}) sends WHERE state IN ('sending', 'unknown')")
    in_doubt = {job_id for (job_id,) in rows}
    return [_tell(job) for job in unknown if job.reason == "outcome_unknown" and job.id in in_doubt - listed]


def _errors(pod):
    for line in pod.output().splitlines():
        if line.startswith("Traceback") or (line.startswith("{") and json.loads(line)["level"] == "error"):
            yield f"{pod.name}: {line[-1500:]}"


def _tell(job):
    return f"{job.workflow} {job.id} {job.status} ({job.reason}): {job.message}"


def _counts(values):
    return ", ".join(f"{count} {value}" for value, count in Counter(values).most_common()) or "none"

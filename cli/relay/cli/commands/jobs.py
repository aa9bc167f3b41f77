"""Commands that start, show and stop jobs."""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from relay.cli.client import Client, call, connect
from relay.cli.inputs import duration, job_input
from relay.cli.options import (
    AsJson,
    CarriedFile,
    Data,
    Limit,
    OneWorkflow,
    Payload,
    WorkflowId,
    command_group,
)
from relay.cli.output import Columns, Row, complain, local_time, say, say_json, say_table, show_rows
from relay.shared.errors import Invalid

app = command_group()

_JOBS_AT_ONCE = 1000
STATUSES = ("queued", "running", "waiting", "succeeded", "warning", "cancelled", "failed", "blocked")
JobId = Annotated[str, typer.Argument(metavar="ID", help="The job's id.")]
JobIds = Annotated[list[str] | None, typer.Argument(metavar="ID...", help="The jobs' ids.")]
AllHeld = Annotated[bool, typer.Option("--held", help="Every job that a restore has held, in place of ids.")]
HeldOf = Annotated[str, typer.Option("--workflow", metavar="ID", help="With --held: only this workflow's.")]
Wait = Annotated[
    bool, typer.Option("--wait", help="Show its steps until it ends, and exit with 1 unless it did well.")
]


def _start(data: Path | None, method: str, wait: bool, as_json: bool, **request: Any) -> None:
    from relay.cli.following import follow
    from relay.cli.job_view import whole_job

    with connect(data) as node:
        job_id = node.call(method, **request)["job_id"]
        if wait:
            follow(node, job_id, as_json)
        elif as_json:
            say_json(whole_job(node, job_id))
        else:
            say(job_id)


@app.command()
def start(
    id: WorkflowId,
    payload: Payload = None,
    file: CarriedFile = None,
    wait: Wait = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Run a saved, enabled workflow now, and print the job's id."""
    # The path is the node's, which may be another machine.
    _start(data, "jobs.StartJob", wait, as_json, workflow=id, **job_input(payload, file, must_exist=False))


@app.command()
def rerun(id: JobId, wait: Wait = False, data: Data = None, as_json: AsJson = False) -> None:
    """Start a new job from an earlier job's input."""
    _start(data, "jobs.RunAgain", wait, as_json, id=id)


def _status(job: Row) -> str:
    return str(job["status"]) + ("" if job["mode"] == "production" else f" ({job['mode']})")


@app.command()
def jobs(
    workflow: OneWorkflow = "",
    status: Annotated[
        list[str] | None, typer.Option(metavar="S", help=f"Any of: {', '.join(STATUSES)}.")
    ] = None,
    file: Annotated[
        str, typer.Option(metavar="TEXT", help="Part of the name of the file that started it.")
    ] = "",
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Accepted within this time, as in 2h.")
    ] = None,
    parent: Annotated[str, typer.Option(metavar="JOB", help="Only the children of this job.")] = "",
    held: Annotated[bool, typer.Option("--held", help="Only those that a restore has held.")] = False,
    limit: Limit = 50,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    statuses = [word.strip() for given in status or [] for word in given.split(",")]
    for word in statuses:
        if word not in STATUSES:
            raise Invalid(f"'{word}' is not a status. They are {', '.join(STATUSES)}.")
    earliest = datetime.now(UTC) - timedelta(seconds=duration(since, "--since")) if since else None
    filters = {
        "workflow": workflow,
        "statuses": statuses,
        "file_name": file,
        "since": earliest,
        "parent_id": parent,
        "held": held,
    }
    with connect(data) as node:
        rows = node.pages("jobs.ListJobs", "jobs", limit, **filters)
    columns: Columns = {
        "id": "id",
        "workflow": "workflow",
        "status": _status,
        "accepted": local_time("created_at"),
        "file": "file_name",
        "": "message",
    }
    show_rows(
        rows, columns, as_json, "No job matches." if any(filters.values()) else "There are no jobs yet."
    )


@app.command()
def job(
    id: JobId,
    wait: Wait = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Also each step's settings and outputs.")
    ] = False,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Show a job and its steps."""
    from relay.cli.following import follow
    from relay.cli.job_view import job_lines, whole_job

    with connect(data) as node:
        if wait:
            follow(node, id, as_json)
        elif as_json:
            say_json(whole_job(node, id))
        else:
            say("\n".join(job_lines(whole_job(node, id), verbose)))


def _chosen(node: Client, ids: list[str] | None, held: bool, workflow: str) -> list[str]:
    if bool(ids) == held or (workflow and not held):
        raise Invalid("Give either the jobs' ids, or --held with an optional --workflow.")
    if ids:
        return ids
    rows = node.pages("jobs.ListJobs", "jobs", sys.maxsize, held=True, workflow=workflow)
    # A node of an older release ignores the filter, and lists every job.
    if not (held_ids := [row["id"] for row in reversed(rows) if row["held"]]):
        say("No job is held.")
    return held_ids


def _act_on(node: Client, method: str, ids: list[str], done: str) -> None:
    """Says what became of each job, and exits with 1 if any was refused or is held now."""
    problems: dict[str, str] = {}
    for start in range(0, len(ids), _JOBS_AT_ONCE):
        reply = node.call(method, ids=ids[start : start + _JOBS_AT_ONCE])
        problems |= {each["id"]: each["message"] for each in reply["refused"]}
        for id in reply.get("held_ids", ()):
            problems[id] = (
                f"Job {id} is held now: it may have been resumed after the restored backup was made. "
                "If its work is not done, resume it again."
            )
    for id in ids:
        if id in problems:
            complain(problems[id] if id in problems[id] else f"{id}: {problems[id]}")
        else:
            say(f"{done} {id}.")
    if problems:
        raise typer.Exit(1)


@app.command()
def cancel(
    ids: JobIds = None,
    step: Annotated[str | None, typer.Option(metavar="SLUG", help="Cancel only this step.")] = None,
    held: AllHeld = False,
    workflow: HeldOf = "",
    data: Data = None,
) -> None:
    """Cancel jobs, or one step of a job."""
    with connect(data) as node:
        ids = _chosen(node, ids, held, workflow)
        if step is None:
            _act_on(node, "jobs.CancelJobs", ids, "Cancelled")
            return
        for id in ids:
            node.call("jobs.CancelStep", job_id=id, slug=step)
            say(f"Cancelled the step {step} of {id}.")


@app.command()
def resume(
    ids: JobIds = None, held: AllHeld = False, workflow: HeldOf = "", wait: Wait = False, data: Data = None
) -> None:
    """Carry failed jobs on from the step that failed, or let held jobs go on."""
    from relay.cli.following import follow

    with connect(data) as node:
        ids = _chosen(node, ids, held, workflow)
        _act_on(node, "jobs.ResumeJobs", ids, "Resumed")
        for id in ids if wait else ():
            follow(node, id, as_json=False)


@app.command()
def stats(
    workflow: OneWorkflow = "",
    since: Annotated[str, typer.Option(metavar="DURATION", help="How far back to count.")] = "24h",
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Count jobs by workflow and status, and show the pools in use."""
    from collections import Counter, defaultdict

    figures = call(data, "node.GetStats", workflow=workflow, hours=duration(since, "--since") / 3600)
    if as_json:
        say_json(figures)
        return
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for bucket in figures["buckets"]:
        counts[bucket["workflow"]].update(bucket["jobs_by_status"])
    for load in figures["loads"]:
        # Jobs still under way count whenever they were accepted.
        for status in STATUSES[:3]:
            counts[load["workflow"]][status] = load[status]
    rows = [
        {"workflow": name, **{status: each[status] for status in STATUSES}}
        for name, each in sorted(counts.items())
    ]
    show_rows(
        rows, {key: key for key in ("workflow", *STATUSES)}, False, f"There were no jobs in the last {since}."
    )
    say_table(
        (
            f"pool {pool['name']}:",
            f"{len(pool['holder_job_ids'])} of {pool['size']} in use,",
            f"{pool['waiting']} waiting",
        )
        for pool in figures["pools"]
    )

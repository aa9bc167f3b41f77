"""A job and its steps, as lines of text."""

import re
from collections import Counter
from collections.abc import Iterator

from relay.cli.client import Client
from relay.cli.output import Row, byte_size, cell, local_time
from relay.shared.durations import describe_duration

UNDER_WAY = ("queued", "running", "waiting", "retrying")
# The characters of a setting that a rehearsed step's own message holds.
_REHEARSAL_SHOWS = 200


def whole_job(node: Client, id: str) -> Row:
    """The job with all of its steps, as `--json` prints it."""
    page = node.call("jobs.GetJob", id=id)
    job: Row = page["job"] | {"item": page["item"], "steps": page["steps"]}
    while page["next_page_token"]:
        page = node.call("jobs.GetJob", id=id, page_token=page["next_page_token"])
        job["steps"] += page["steps"]
    return job


def job_line(job: Row) -> str:
    mode = "" if job["mode"] == "production" else f" ({job['mode']})"
    reason = f" ({job['reason']})" if job["reason"] not in ("", job["status"]) else ""
    message = f": {job['message']}" if job["message"] else "."
    return f"Job {job['id']} of {job['workflow']}{mode}: {job['status']}{reason}{message}"


def job_lines(job: Row, detailed: bool) -> Iterator[str]:
    yield job_line(job)
    version = f"version {job['version']}" if job["version"] else "a draft"
    yield f"Accepted {local_time('created_at')(job)}, running {version}."
    if job["item"]:
        yield f"File: {cell(job['item']['path'])}"
    if job["parent_id"]:
        yield f"Started by job {job['parent_id']}."
    for step in job["steps"]:
        yield from step_lines(step, detailed)
    if job["outputs"]:
        yield f"Outputs: {cell(job['outputs'])}"
    if job["held"]:
        yield f"If its work is not done: relay resume {job['id']}. If it is: relay cancel {job['id']}"
    elif job["resumable"]:
        yield f"To carry on from the step that failed: relay resume {job['id']}"


def step_name(step: Row) -> str:
    return f"{step['position']}/{step['slug']}" if step["position"] else str(step["slug"])


def in_order_of_ending(steps: list[Row]) -> list[Row]:
    """A loop, parallel control or block call comes after the steps inside it."""
    last_inside = {}
    for step in steps:
        position = step["position"]
        for bracket in re.finditer(r"\[", position):
            last_inside[position[: bracket.start()]] = step["visit"]
    return sorted(
        steps,
        key=lambda step: (max(step["visit"], last_inside.get(step_name(step), 0)), -len(step["position"])),
    )


def step_lines(step: Row, detailed: bool = False) -> Iterator[str]:
    spent = {
        "": step["working_seconds"],
        "queued ": step["queued_seconds"],
        "between tries ": step["retry_wait_seconds"],
    }
    notes = [
        step["type"],
        *(f"{what}{describe_duration(seconds)}" for what, seconds in spent.items() if seconds >= 0.1),
    ]
    outcome = f" → {step['outcome']}" if step["outcome"] not in ("", "success", "error") else ""
    yield f"  {step['status']:<9}  {step_name(step)}{outcome}  ({', '.join(notes)})"
    error = step["error"] or {}
    details = [step["message"]] if step["message"] not in ("", error.get("message")) else []
    if step["status"] in UNDER_WAY and step["progress"]:
        details.append(describe_progress(step["progress"]))
    if detailed or len(step["attempts"]) > 1:
        tries = Counter(f"tried {attempt['what']}: {attempt['result']}" for attempt in step["attempts"])
        details += (text + f" ({times} times)" * (times > 1) for text, times in tries.items())
    details += (f"{line['level']}: {line['message']}" for line in step["logs"])
    if error:
        details.append(f"{error['kind']}: {error['message']}")
    cut_short = step["status"] == "rehearsed" and len(cell(step["settings"])) > _REHEARSAL_SHOWS
    if step["settings"] and (detailed or cut_short):
        details.append(f"with {cell(step['settings'])}")
    if step["outputs"] and detailed:
        details.append(f"gave {cell(step['outputs'])}")
    for detail in details:
        yield from (f"{'':15}{line}" for line in detail.rstrip("\n").split("\n"))


def describe_progress(progress: Row) -> str:
    def amount(number: float) -> str:
        return byte_size(number) if progress["unit"] == "bytes" else f"{number:,.0f} {progress['unit']}"

    done, total = progress["done"], progress["total"]
    parts = [f"{done / total:.0%} of {amount(total)}" if total else amount(done)]
    if progress["per_second"]:
        parts.append(f"{amount(progress['per_second'])}/s")
    if progress["seconds_left"] >= 1:
        parts.append(f"{describe_duration(round(progress['seconds_left']))} left")
    return ", ".join(parts)

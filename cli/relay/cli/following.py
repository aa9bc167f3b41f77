"""Shows a job's steps as they run, until it ends."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from relay.cli.client import Client
from relay.cli.job_view import (
    UNDER_WAY,
    describe_progress,
    in_order_of_ending,
    job_line,
    step_lines,
    step_name,
    whole_job,
)
from relay.cli.output import Row, cell, complain, say, say_json
from relay.shared.errors import Unavailable

_LONGEST_PAUSE = 0.5
_PATIENCE_SECONDS = 60
# Off a terminal, progress is a line at a time, and a log should not fill with them.
_SECONDS_BETWEEN_PROGRESS_LINES = 10


def follow(node: Client, job_id: str, as_json: bool, cancel_on_interrupt: bool = False) -> None:
    """Exits with 0 if the job ends `succeeded` or `warning`, and else with 1."""
    tell = complain if as_json else say
    with _status_line(as_json) as show_status:
        watcher = _Watcher(node, job_id, tell, show_status)
        try:
            watcher.until_it_ends()
        except KeyboardInterrupt:
            if not cancel_on_interrupt:
                complain(f"The job goes on. To stop it: relay cancel {job_id}")
                raise
            node.call("jobs.CancelJobs", ids=[job_id])
            watcher.until_it_ends()
        job = whole_job(node, job_id)
        watcher.report_ended(job["steps"])
    if as_json:
        say_json(job)
    else:
        say(job_line(job) + (f"\nOutputs: {cell(job['outputs'])}" if job["outputs"] else ""))
    if job["status"] not in ("succeeded", "warning"):
        raise typer.Exit(1)


def await_all(node: Client) -> None:
    """Returns once the node has no unfinished job. Ctrl-C cancels them."""
    while ids := [job["id"] for job in node.call("jobs.ListJobs", statuses=UNDER_WAY[:3])["jobs"]]:
        try:
            complain(f"Waiting for job {ids[0]}, which it started.")
            _Watcher(node, ids[0], complain, None).until_it_ends()
            complain(job_line(node.call("jobs.GetJob", id=ids[0])["job"]))
        except KeyboardInterrupt:
            node.call("jobs.CancelJobs", ids=ids)


@contextmanager
def _status_line(as_json: bool) -> Iterator[Callable[[str], None] | None]:
    stream = sys.stderr if as_json else sys.stdout
    if not stream.isatty():
        yield None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(file=stream, soft_wrap=True).status("") as status:
        yield lambda text: status.update(Text(text, no_wrap=True, overflow="ellipsis"))


class _Watcher:
    def __init__(
        self,
        node: Client,
        job_id: str,
        tell: Callable[[str], None],
        show_status: Callable[[str], None] | None,
    ) -> None:
        self._node, self._job_id, self._tell, self._show_status = node, job_id, tell, show_status
        self._page_token = ""
        # A resumed step ends again under the same visit.
        self._ended: set[tuple[int, str]] = set()
        self._told_waits: set[str] = set()
        self._next_progress_line = time.monotonic() + 2

    def until_it_ends(self) -> None:
        pause, last_answer = 0.01, time.monotonic()
        while True:
            try:
                if self._look():
                    return
                last_answer = time.monotonic()
            except Unavailable:
                # The job outlives a restart of the node, so watching it should too.
                if time.monotonic() - last_answer > _PATIENCE_SECONDS:
                    raise
                self._tell_wait("Relay does not answer. Trying again.")
            time.sleep(pause)
            pause = min(pause * 1.3, _LONGEST_PAUSE)

    def _look(self) -> bool:
        """Reads from the last page on, so that watching a long loop does not get slower and slower."""
        while True:
            page = self._node.call("jobs.GetJob", id=self._job_id, page_token=self._page_token)
            self.report_ended(page["steps"])
            if not page["next_page_token"]:
                break
            self._page_token = page["next_page_token"]
        if page["job"]["status"] not in UNDER_WAY:
            return True
        self._report_under_way(page["job"], [step for step in page["steps"] if step["status"] in UNDER_WAY])
        return False

    def report_ended(self, steps: list[Row]) -> None:
        ended = [step for step in steps if step["status"] not in UNDER_WAY]
        news = [step for step in ended if (step["visit"], step["ended_at"]) not in self._ended]
        for step in in_order_of_ending(news):
            self._ended.add((step["visit"], step["ended_at"]))
            self._tell("\n".join(step_lines(step)))

    def _report_under_way(self, job: Row, steps: list[Row]) -> None:
        for step in steps:
            if step["status"] != "running" and step["message"]:
                self._tell_wait(f"  {step['status']:<9}  {step_name(step)}: {step['message']}")
        held_up = job["status"] == "queued" and time.monotonic() > self._next_progress_line
        if (held_up or job["status"] == "waiting") and not any(step["message"] for step in steps):
            self._tell_wait(f"  {job['status']:<9}  {job['message']}")
        busy = [
            step_name(step) + (f" {describe_progress(step['progress'])}" if step["progress"] else "")
            for step in steps
        ]
        if self._show_status:
            self._show_status(cell("; ".join(busy) or job["message"] or job["status"]))
        elif any(step["progress"] for step in steps) and time.monotonic() > self._next_progress_line:
            self._next_progress_line = time.monotonic() + _SECONDS_BETWEEN_PROGRESS_LINES
            self._tell(f"  {'running':<9}  {'; '.join(busy)}")

    def _tell_wait(self, text: str) -> None:
        if text not in self._told_waits:
            self._told_waits.add(text)
            self._tell(text)

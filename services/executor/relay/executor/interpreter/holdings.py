"""Keeps the values that one job holds at a time within a limit, which bounds its memory and each claim.

A job holds the settings and outputs of the steps that its positions can read, and the outputs that the items
of its loops have left for their results.
"""

from relay.executor.interpreter.job import Job
from relay.shared.errors import ErrorKind, StepFailed

MOST_JOB_BYTES = 256 << 20
# Smaller values do not count, so an error path can still run in a job that is at its limit.
_SMALLEST_COUNTED = 1024


class Holdings:
    def __init__(self, job: Job) -> None:
        self._job = job
        # Never less than the truth. Values that were let go are only noticed by counting again.
        self._at_most: int | None = None

    def admit(self, size: int, what: str, maybe_applied: bool = False) -> int:
        """Returns the size for the entry to keep, or raises StepFailed if the job has no room for it."""
        if size < _SMALLEST_COUNTED:
            return 0
        if self._at_most is None or self._at_most + size > MOST_JOB_BYTES:
            self._at_most = self._count()
        if self._at_most + size > MOST_JOB_BYTES:
            raise StepFailed(
                ErrorKind.INVALID_REQUEST,
                f"The step's {what} would take the job's values over the limit of {MOST_JOB_BYTES >> 20} "
                "MiB. Keep large data in files, pass on only the parts that are needed, or start child jobs.",
                maybe_applied=maybe_applied,
            )
        self._at_most += size
        return size

    def _count(self) -> int:
        state, entries = self._job.state, self._job.entries
        held = (entries[visit] for visit in state.visits_needed() & entries.keys())
        results = sum(position.results_size for position in state.root.walk())
        return results + sum(entry.settings_size + entry.outputs_size for entry in held)

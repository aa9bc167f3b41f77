"""Which executors may run which jobs, while two releases share a database.

Each release has a job format, one above that of the release before. A workflow version has the format of
the release that saved it, and a job has that of the newest release that has run it. An executor runs only
what is of its own format or older, so it need not foresee what a later release will mean by a setting.
"""

JOB_FORMAT = 2


class Unreadable(Exception):
    """This executor cannot read a job. The message is what the job shows while it waits."""


class TooNew(Unreadable):
    def __init__(self, job_format: int) -> None:
        super().__init__("Waiting for an executor of a newer release. Finish upgrading Relay.")
        self.job_format = job_format


def is_too_new(job_format: int | None) -> bool:
    return job_format is not None and job_format > JOB_FORMAT


def require_known_format(job_format: int | None) -> None:
    if job_format and is_too_new(job_format):
        raise TooNew(job_format)

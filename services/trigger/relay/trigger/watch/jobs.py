"""What a watch folder needs from the service that runs jobs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from relay.trigger.watch.stamp import Stamp
from relay.trigger.watch.units import Delivery


class Away(Exception):
    """A service or the database cannot be reached. The message ends 'It has not started because…'."""


@dataclass(frozen=True)
class Offer:
    key: str
    delivery: Delivery
    stamps: dict[str, Stamp]


@dataclass(frozen=True)
class Answer:
    job_id: str = ""
    refusal: str = ""  # Ends the sentence 'It has not started because…'.


class SourceCheck(Enum):
    """How a job's check of its source went."""

    NOT_YET = auto()
    PASSED = auto()
    FAILED = auto()


class Jobs(Protocol):
    def offer(self, offers: Sequence[Offer]) -> Sequence[Answer]: ...

    def source_checks(self, job_ids: Collection[str]) -> Mapping[str, SourceCheck]: ...

    def own_outputs(self, files: Mapping[str, Stamp]) -> Collection[str]:
        """Those of the files that a job of this workflow wrote."""

    def flag(self, subject: str, path: str, message: str) -> None:
        """Asks for a person's attention; once for a subject and path, however often it is called."""

    def unflag(self, subject: str, path: str) -> None: ...

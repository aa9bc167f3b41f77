"""What a watch folder needs from the service that runs jobs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from relay.trigger.watch.flags import Flag
from relay.trigger.watch.stamp import Stamp
from relay.trigger.watch.units import Delivery, Hold


class Away(Exception):
    """A service or the database cannot be reached. The message ends 'It has not started because…'."""


@dataclass(frozen=True)
class Offer:
    key: str
    delivery: Delivery
    stamps: dict[str, Stamp]
    maybe_handled: bool = False


@dataclass(frozen=True)
class Answer:
    """With neither a job nor a refusal, the workflow wrote these files itself."""

    job_id: str = ""
    refusal: Hold | None = None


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

    def set_attention(self, flags: list[Flag]) -> None:
        """Makes these the whole of what the folder has on the attention list."""

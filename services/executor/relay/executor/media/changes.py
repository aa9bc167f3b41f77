"""Noticing that a source changed while a step read it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import xxhash

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.checksums import samples_of
from relay.shared.files.sources import open_source
from relay.shared.files.work import Work
from relay.shared.system import fresh_status

_SAMPLE_BYTES = 16 << 10
# Shared among the frames of a sequence, each of which gets at least its start, its middle and its end.
_SAMPLES, _FEWEST_SAMPLES = 64, 3


class Fingerprint(NamedTuple):
    """Leaves out the inode and the change time: a chmod or a tag moves one, and shares and exFAT move both.

    The samples show a replacement that kept the size and the date, and a write within a coarse clock's tick.
    """

    size: int
    modified_ns: int
    samples: int


def fingerprints(work: Work, paths: Sequence[str]) -> dict[str, Fingerprint]:
    """Of the files that make up one source. Refuses a link, a pipe or a device."""
    samples = max(_SAMPLES // max(len(paths), 1), _FEWEST_SAMPLES)
    return {path: _fingerprint(work, path, samples) for path in paths}


def require_unchanged(work: Work, before: Mapping[str, Fingerprint]) -> None:
    """`before` is what one call of `fingerprints` gave."""
    try:
        now = fingerprints(work, list(before))
    except FileNotFoundError as error:
        raise changed(error.filename, "was moved or removed") from None
    except StepFailed as error:
        raise StepFailed(
            ErrorKind.VERIFICATION_FAILED, f"The source changed while it was being read. {error.message}"
        ) from None
    if path := next((path for path in before if now[path] != before[path]), None):
        raise changed(path)


def same_content(work: Work, one: str, other: str) -> bool:
    """As far as their sizes and samples show."""
    return len({_fingerprint(work, path, _SAMPLES)._replace(modified_ns=0) for path in (one, other)}) == 1


def changed(path: str, how: str = "changed") -> StepFailed:
    return StepFailed(
        ErrorKind.VERIFICATION_FAILED,
        f"{path} {how} while it was being read, so the step has no result. "
        "Run it again when the source is complete.",
    )


def _fingerprint(work: Work, path: str, samples: int) -> Fingerprint:
    work.check()
    digest = xxhash.xxh3_64()
    # Opening makes a share ask its server, where a stat by name may be answered from a cache.
    with open_source(path) as file:
        status = fresh_status(file.fileno())
        # A frame may be a hard link to one of Relay's own files.
        work.private.refuse_entry(path, status)
        for sample in samples_of(file, status.st_size, samples, _SAMPLE_BYTES):
            digest.update(sample)
    return Fingerprint(status.st_size, status.st_mtime_ns, digest.intdigest())

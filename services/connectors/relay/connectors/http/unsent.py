"""Waiting for a request's files after the ledger has been told of it, but before anything has left."""

from collections.abc import Iterator
from contextlib import contextmanager

from relay.shared.errors import StepWaits
from relay.shared.ledger import NotApplied


class WaitsUnsent(StepWaits, NotApplied):
    """The job parks, and the ledger lets the request be sent when it is woken."""


@contextmanager
def waiting_unsent() -> Iterator[None]:
    try:
        yield
    except StepWaits as wait:
        raise WaitsUnsent(wait.reason, wait.message, until=wait.until, line=wait.line) from None

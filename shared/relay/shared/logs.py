"""Logs: JSON lines for machines, plain lines on a terminal, and no secret in either."""

import logging
import sys
from contextlib import suppress
from typing import Any

import structlog

from relay.shared.config import Config
from relay.shared.hiding import hider
from relay.shared.signed_links import without_grants


class _Lines:
    """Standard error may be a file on a disk that is full. Losing the line must not fail the work."""

    def write(self, line: str) -> None:
        with suppress(OSError):
            sys.stderr.write(line + "\n")
            sys.stderr.flush()

    debug = info = warning = error = critical = write


def _without_secrets(logger: object, method: str, event: dict[str, Any]) -> dict[str, Any]:
    """Signed links too: whoever reads the log need not be someone who may run jobs."""
    return {
        name: without_grants(value) if isinstance(value, str) else value
        for name, value in zip(event, hider.hide(list(event.values())), strict=True)
    }


def set_up_logs(config: Config) -> None:
    as_text = config.log_format == "text" or (config.log_format is None and sys.stderr.isatty())
    before: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        _without_secrets,
    ]
    render: Any = structlog.dev.ConsoleRenderer() if as_text else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*before, render],
        wrapper_class=structlog.make_filtering_bound_logger(config.log_level),
        logger_factory=lambda *name: _Lines(),
        cache_logger_on_first_use=True,
    )
    # Libraries speak only when something is wrong: their request lines hold addresses.
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=before))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)

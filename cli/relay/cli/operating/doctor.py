"""`relay doctor`. It only reads, and a check that fails does not stop the others."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from relay.cli.client import NoNode, connect
from relay.cli.configuring import read_config
from relay.cli.operating import machine_checks, node_checks
from relay.cli.operating.findings import Finding
from relay.shared.errors import RelayError


def examine(data: Path | None) -> list[Finding]:
    findings: list[Finding] = []
    remote = data is None and bool(os.environ.get("RELAY_ADDRESS", "").strip())
    ffmpeg_folder, running = "", False
    try:
        with connect(data) as node:
            settings = node.call("node.GetSettings")["settings"]
            ffmpeg_folder, running = settings["ffmpeg_folder"], True
            findings.append(Finding("ok", "node", f"It answers at {node.address}."))
            for subject, ask in node_checks.CHECKS.items():
                findings += _run(subject, partial(ask, node))
    except RelayError as error:
        running = not isinstance(error, NoNode)
        findings.append(Finding("problem" if remote or running else "warning", "node", str(error)))
    return findings if remote else [*_examine_machine(data, running, ffmpeg_folder), *findings]


def _examine_machine(data: Path | None, running: bool, ffmpeg_folder: str) -> Iterator[Finding]:
    try:
        config = read_config(data=data)
    except RelayError as error:
        yield Finding("problem", "variables", str(error))
        return
    for subject, check in machine_checks.CHECKS.items():
        yield from _run(subject, partial(check, config))
    yield from _run("listeners", partial(machine_checks.listeners, config, running))
    yield from machine_checks.programs(ffmpeg_folder)


def _run(subject: str, check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except RelayError as error:
        yield Finding("problem", subject, str(error))
    except OSError as error:
        yield Finding("problem", subject, f"Relay cannot read {error.filename}: {error.strerror}.")

"""What users hand to commands: files, JSON and NAME=VALUE pairs."""

import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from relay.shared.errors import Invalid

_ENDINGS = (".yaml", ".yml", ".json")
_MOST_PAYLOAD_BYTES = 2**20


def read_bytes(file: Path, limit: int) -> bytes:
    """One byte past the limit at most, so that a video given by mistake is refused at once."""
    try:
        if str(file) == "-":
            return sys.stdin.buffer.read(limit + 1)
        with file.open("rb") as stream:
            return stream.read(limit + 1)
    except OSError as error:
        raise Invalid(f"Relay cannot read {file}: {error.strerror}.") from None


def read_source(file: Path) -> str:
    """The text of a workflow or collection file."""
    from relay.shared.workflow.load import MAX_BYTES, LoadError, decode

    try:
        return decode(read_bytes(file, MAX_BYTES))
    except LoadError as error:
        raise Invalid(f"Relay cannot read {file}. {error}") from None


def source_files(paths: list[Path]) -> list[Path]:
    """A folder stands for the YAML and JSON files directly in it."""
    files = []
    for path in paths:
        try:
            inside = sorted(path.iterdir()) if path.is_dir() else None
        except OSError as error:
            raise Invalid(f"Relay cannot read {path}: {error.strerror}.") from None
        if inside is None:
            files.append(path)
        else:
            files += [each for each in inside if each.suffix.lower() in _ENDINGS and each.name[0] != "."]
    return files


def read_json(given: str, what: str) -> Any:
    """JSON text, or @FILE."""
    from relay.shared import jsontext

    text = read_bytes(Path(given[1:]), _MOST_PAYLOAD_BYTES) if given.startswith("@") else os.fsencode(given)
    if len(text) > _MOST_PAYLOAD_BYTES:
        raise Invalid(f"{what} is larger than 1 MiB.")
    if not text.strip():
        raise Invalid(f"{what} is empty. It should be JSON.")
    return jsontext.parse(text, what)


def job_input(payload: str | None, file: Path | None, must_exist: bool = True) -> dict[str, Any]:
    """The fields by which a request gives a job its payload and its file."""
    from relay.shared import jsontext

    if file and must_exist and not os.path.lexists(file):
        raise Invalid(f"There is no file {file}.")
    return {
        "payload_json": "" if payload is None else jsontext.dumps(read_json(payload, "The payload")),
        "file": os.fsencode(os.path.abspath(file)) if file else b"",
    }


def pairs(written: list[str] | None) -> dict[str, str]:
    for each in written or []:
        if "=" not in each:
            raise Invalid(f"Write '{each}' as NAME=VALUE.")
    return dict(each.split("=", 1) for each in written or [])


def ask_secret(what: str) -> str:
    """From a hidden prompt, or else from standard input, so that it is in no shell history."""
    import typer

    if sys.stdin.isatty():
        return str(typer.prompt(what, hide_input=True, confirmation_prompt=True, err=True))
    return os.fsdecode(sys.stdin.buffer.readline()).removeprefix("\ufeff").rstrip("\r\n")


def duration(written: str, option: str) -> float:
    from relay.shared.durations import parse_duration

    try:
        return parse_duration(written)
    except ValueError as error:
        raise Invalid(f"{option} {error}.") from None


def instant(written: str, option: str) -> datetime:
    """With no offset, it is on this machine's clock."""
    try:
        return datetime.fromisoformat(written).astimezone()
    except (ValueError, OverflowError):
        raise Invalid(
            f"{option} should be an instant such as 2027-03-14T02:30:00Z, not '{written}'."
        ) from None

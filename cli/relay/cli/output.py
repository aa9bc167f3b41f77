"""What commands print. Text from files, payloads and servers cannot move or recolour the cursor."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

Row = dict[str, Any]
Columns = Mapping[str, str | Callable[[Row], Any]]
"""Each heading, with the key or the function that gives its cell."""

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def _write(text: str) -> None:
    """What the terminal's encoding lacks is escaped, as Python does on standard error."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def say(text: str = "") -> None:
    _write(harmless(text))


def complain(text: str) -> None:
    """Also for progress, so that standard output holds the result alone."""
    print(harmless(text), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = ", ".join(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return harmless(text).replace("\n", "\\n").replace("\t", "\\t")


def local_time(key: str) -> Callable[[Row], str]:
    """A column that shows an instant on this machine's clock."""
    return lambda row: (
        f"{datetime.fromisoformat(row[key]).astimezone():%Y-%m-%d %H:%M:%S}" if row[key] else ""
    )


def say_table(lines: Iterable[Iterable[Any]], indent: str = "") -> None:
    cells = [[cell(value) for value in line] for line in lines]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    for line in cells:
        _write(indent + "  ".join(map(str.ljust, line, widths)).rstrip())


def show_rows(rows: list[Row], columns: Columns, as_json: bool, empty: str) -> None:
    if as_json:
        say_json(rows)
    elif rows:
        picks = columns.values()
        body = [[row[pick] if isinstance(pick, str) else pick(row) for pick in picks] for row in rows]
        say_table([[heading.upper() for heading in columns], *body])
    else:
        say(empty)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def byte_size(size: float) -> str:
    unit = min((len(str(int(size))) - 1) // 3, 4)
    return f"{round(size / 1000**unit, 1):g} {('bytes', 'kB', 'MB', 'GB', 'TB')[unit]}"


def problem_line(file: object, problem: Row) -> str:
    """In the form that compilers use, which code editors can follow."""
    place = f"{file}:{problem['line']}" if problem["line"] else str(file)
    subject = ", ".join(filter(None, [problem["step"] and f"step {problem['step']}", problem["setting"]]))
    parts = [place, "error" if problem["blocking"] else "warning", subject, problem["message"]]
    return f"{': '.join(filter(None, parts))} {problem['fix']}".rstrip()


def file_problem(error: Exception) -> Row:
    """A problem that is the whole file's."""
    return {"blocking": True, "message": str(error), "step": "", "setting": "", "line": 0, "fix": ""}

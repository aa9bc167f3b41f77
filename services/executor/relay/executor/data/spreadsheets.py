"""CSV, as spreadsheets write and read it. Every cell is text."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

from relay.executor.data.room import Room
from relay.shared import heavy, jsontext
from relay.shared.errors import Invalid
from relay.shared.steps.types.files import ReadData

_DELIMITERS = ",;\t|"
_ROWS_TO_JUDGE_BY = 50
_FEW_ROWS = 100
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[ \t]*\n', re.IGNORECASE)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?")
_ABOVE = "If lines stand above the table, set skip_rows"
csv.field_size_limit(16 << 20)

# The line that a row starts on, and its cells.
Row = tuple[int, list[str]]


def parse(text: str, settings: ReadData, room: Room) -> list[Any]:
    """Reads a row at a time, and takes from `room` the least that each will need as JSON."""
    lines = io.StringIO(text, newline=None)
    # Excel obeys this line and does not show it, so people do not count it in skip_rows.
    declared = _SEPARATOR_LINE.fullmatch(lines.readline())
    start = min(settings.skip_rows, len(text)) + bool(declared)
    delimiter = settings.delimiter or (declared[1] if declared else _delimiter_of(lines, start))
    rows = _rows(lines, start, delimiter, settings.trim)
    if not settings.header:
        return _padded(rows, settings.trim, room)
    header = next(rows, None)
    return _named(header, rows, settings.trim, room) if header else []


def _rows(lines: TextIO, start: int, delimiter: str, trim: bool) -> Iterator[Row]:
    """Leaves blank rows out."""
    lines.seek(0)
    reader = csv.reader(islice(lines, start, None), delimiter=delimiter, skipinitialspace=trim, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if cells:
                heavy.checkpoint()
                if any(map(str.strip, cells)):
                    yield line, cells
            line = start + reader.line_num + 1
    except csv.Error:
        raise Invalid(
            f"The row on line {line} has a quote that is never closed, or text after a closing one. "
            f"Inside quotes, a quote is written twice. If cells are not parted by {delimiter!r}, "
            "set delimiter."
        ) from None


def _width(cells: list[str]) -> int:
    """Less the blank cells at the end."""
    return next((number for number in range(len(cells), 0, -1) if cells[number - 1].strip()), 0)


def _delimiter_of(lines: TextIO, start: int) -> str:
    widths: dict[str, list[int]] = {}
    for delimiter in _DELIMITERS:
        with suppress(Invalid):
            for _, cells in islice(_rows(lines, start, delimiter, trim=True), _ROWS_TO_JUDGE_BY):
                widths.setdefault(delimiter, []).append(len(cells))
    in_first_row = [delimiter for delimiter, each in widths.items() if each[0] > 1]
    throughout = [delimiter for delimiter in in_first_row if len(set(widths[delimiter])) == 1]
    if len(fitting := throughout or in_first_row) > 1:
        raise Invalid(f"Its cells could be parted by {' or '.join(map(repr, fitting))}. Set delimiter.")
    # With a title for a first row, the delimiter of the rows below it shows that something is amiss.
    below = [delimiter for delimiter, each in widths.items() if max(each) > 1]
    return next(iter(fitting or below), ",")


def _padded(rows: Iterator[Row], trim: bool, room: Room) -> list[list[str]]:
    """Rows as lists, all as long as the longest."""
    table: list[list[str]] = []
    width = 0
    for _, cells in rows:
        wider = max(width, _width(cells))
        # A cell takes two quotes and a comma, and a wider row adds cells to all those before it.
        room.take(3 * (wider + (wider - width) * len(table)) + 2)
        width = wider
        table.append([cell.strip() for cell in cells] if trim else cells)
    for cells in table:
        cells[:] = cells[:width] + [""] * (width - len(cells))
    return table


def _named(header: Row, rows: Iterator[Row], trim: bool, room: Room) -> list[dict[str, str]]:
    header_line, names = header[0], [unicodedata.normalize("NFC", name.strip()) for name in header[1]]
    columns: dict[str, int] = {}
    for index, name in enumerate(names):
        if name and columns.setdefault(name, index) != index:
            raise Invalid(
                f"Line {header_line} names two columns {name[:60]!r}. {_ABOVE}. "
                "If the table has no header, set header: false."
            )
    # Every row repeats the names, and has the cells that the file leaves out.
    blank = dict.fromkeys(columns, "")
    blank_size = jsontext.size(blank)
    table = []
    for line, cells in rows:
        row = blank.copy()
        for index, cell in enumerate(cells):
            if index < len(names) and names[index]:
                row[names[index]] = cell.strip() if trim else cell
            elif cell.strip():
                raise Invalid(
                    f"Line {line} has {cell[:60]!r} in column {index + 1}, which the header on line "
                    f"{header_line} does not name. {_ABOVE}. Otherwise look at its quotes, or set delimiter."
                )
        room.take(blank_size + sum(map(len, row.values())) + 1)
        table.append(row)
    return table


def render(data: Any, delimiter: str, file: TextIO) -> None:
    """Takes rows that are all mappings, whose keys become the header, or all lists. A mapping is a row."""
    rows = [data] if isinstance(data, dict) else data
    if isinstance(rows, list) and len(rows) > _FEW_ROWS:
        heavy.leave_loop()
    if not isinstance(rows, list) or not any(
        all(isinstance(row, kind) for row in rows) for kind in (dict, list)
    ):
        raise Invalid("For CSV, data must be a list of rows: all mappings, or all lists.")
    lines: Iterable[list[Any]] = rows
    if rows and isinstance(rows[0], dict):
        names = list(dict.fromkeys(name for row in rows for name in row))
        lines = chain([names], ([row.get(name) for name in names] for row in rows))
    csv.writer(file, delimiter=delimiter).writerows(
        ["" if each is None else _cell(each) for each in line] for line in lines
    )


def _cell(value: Any) -> str:
    heavy.checkpoint()
    if isinstance(value, dict | list):
        raise Invalid("A CSV cell cannot hold a list or a mapping. Use | join or | tojson on it.")
    if isinstance(value, str):
        # The apostrophe is how a spreadsheet is told that a cell is text.
        return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
    return str(value).lower()

"""CSV, as spreadsheets write and read it. Every cell is text."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from relay.shared.errors import Invalid
from relay.shared.steps.types.files import ReadData

_DELIMITERS = ",;\t|"
_ROWS_TO_JUDGE_BY = 50
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[ \t]*\n', re.IGNORECASE)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?")
_ABOVE = "If lines stand above the table, set skip_rows"
csv.field_size_limit(16 << 20)

# The line that a row starts on, and its cells.
Row = tuple[int, list[str]]


def parse(text: str, settings: ReadData) -> list[Any]:
    lines = io.StringIO(text, newline=None).readlines()
    # Excel obeys this line and does not show it, so people do not count it in skip_rows.
    declared = _SEPARATOR_LINE.fullmatch(lines[0])
    start = settings.skip_rows + bool(declared)
    delimiter = settings.delimiter or (declared[1] if declared else _delimiter_of(lines, start))
    rows = list(_rows(lines, start, delimiter, settings.trim))
    if not rows:
        return []
    if settings.header:
        return _named(rows[0], rows[1:])
    width = max(_width(cells) for _, cells in rows)
    return [(cells + [""] * (width - len(cells)))[:width] for _, cells in rows]


def _rows(lines: list[str], start: int, delimiter: str, trim: bool) -> Iterator[Row]:
    """Leaves blank rows out."""
    reader = csv.reader(islice(lines, start, None), delimiter=delimiter, skipinitialspace=trim, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if _width(cells):
                yield line, [cell.strip() for cell in cells] if trim else cells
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


def _delimiter_of(lines: list[str], start: int) -> str:
    samples: dict[str, list[Row]] = {delimiter: [] for delimiter in _DELIMITERS}
    for delimiter, sample in samples.items():
        with suppress(Invalid):
            for row in islice(_rows(lines, start, delimiter, trim=True), _ROWS_TO_JUDGE_BY):
                sample.append(row)
    widths = {
        delimiter: [len(cells) for _, cells in sample] for delimiter, sample in samples.items() if sample
    }
    in_first_row = [delimiter for delimiter, each in widths.items() if each[0] > 1]
    throughout = [delimiter for delimiter in in_first_row if len(set(widths[delimiter])) == 1]
    if len(fitting := throughout or in_first_row) > 1:
        raise Invalid(f"Its cells could be parted by {' or '.join(map(repr, fitting))}. Set delimiter.")
    # With a title for a first row, the delimiter of the rows below it shows that something is amiss.
    below = [delimiter for delimiter, each in widths.items() if max(each) > 1]
    return next(iter(fitting or below), ",")


def _named(header: Row, rows: list[Row]) -> list[dict[str, str]]:
    header_line, names = header[0], [unicodedata.normalize("NFC", name.strip()) for name in header[1]]
    columns: dict[str, int] = {}
    for index, name in enumerate(names):
        if name and columns.setdefault(name, index) != index:
            raise Invalid(
                f"Line {header_line} names two columns {name[:60]!r}. {_ABOVE}. "
                "If the table has no header, set header: false."
            )
    for line, cells in rows:
        for index, cell in enumerate(cells):
            if cell.strip() and not (index < len(names) and names[index]):
                raise Invalid(
                    f"Line {line} has {cell[:60]!r} in column {index + 1}, which the header on line "
                    f"{header_line} does not name. {_ABOVE}. Otherwise look at its quotes, or set delimiter."
                )
    return [
        {name: cells[index] if index < len(cells) else "" for name, index in columns.items()}
        for _, cells in rows
    ]


def render(data: Any, delimiter: str) -> str:
    """Takes rows that are all mappings, whose keys become the header, or all lists. A mapping is a row."""
    rows = [data] if isinstance(data, dict) else data
    if not isinstance(rows, list) or not any(
        all(isinstance(row, kind) for row in rows) for kind in (dict, list)
    ):
        raise Invalid("For CSV, data must be a list of rows: all mappings, or all lists.")
    if rows and isinstance(rows[0], dict):
        names = list(dict.fromkeys(name for row in rows for name in row))
        rows = [names, *([row.get(name) for name in names] for row in rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([_cell(each) for each in row] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, dict | list):
        raise Invalid("A CSV cell cannot hold a list or a mapping. Use | join or | tojson on it.")
    if isinstance(value, str):
        # The apostrophe is how a spreadsheet is told that a cell is text.
        return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
    return "" if value is None else str(value).lower()

"""Text files as sheets."""

import codecs
import csv
import io
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

import polars as pl

from propto.data.files.sheets import HEAD_ROWS, NAME_THE_ENCODING, Header, Sheet, find_header, has_row_names
from propto.data.files.space_separated import is_named_column, spaced
from propto.errors import DataError, ProptoError

_SEPARATORS = ";,\t|"  # a lone column has no separator, so any comma in it is part of a number
_HEAD_CHARACTERS = 1 << 20
_SPARE_COLUMNS = 2  # read beyond the header's, to notice a row that a stray separator has shifted


@contextmanager
def _opened(path: Path, title: str, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, errors="replace") as file:
            yield file
    except UnicodeError as error:
        raise DataError(f"{title} is not {encoding} text ({error}). {NAME_THE_ENCODING}") from None
    except LookupError:
        raise ProptoError(f"There is no text encoding called {encoding!r}.") from None


def _for_polars(file: TextIO, path: Path, scratch: Callable[[], Path] | None) -> Path | bytes:
    """The text as UTF-8 with one kind of line end."""
    file.seek(0)
    if scratch is None:
        return file.read().encode()
    file.read(_HEAD_CHARACTERS)
    if codecs.lookup(file.encoding).name in ("utf-8", "utf-8-sig") and file.newlines in ("\n", "\r\n"):
        return path
    file.seek(0)
    with (copied := scratch()).open("w", encoding="utf-8", newline="") as copy:
        shutil.copyfileobj(file, copy)
    return copied


def delimited_sheet(
    path: Path, title: str, names: Sequence[str], encoding: str, scratch: Callable[[], Path] | None
) -> Sheet:
    """With `scratch`, which gives a temporary file, the text is never held in memory."""
    with _opened(path, title, encoding) as file:
        head = file.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
        text = _for_polars(file, path, scratch)
    separator, header, above = _layout(head, names, title)
    lines, width = head.split("\n")[: -1 if len(head) >= _HEAD_CHARACTERS - 1 else None], len(header.names)
    is_table = width > 1 and all(separator in line for line in lines[above : above + 2] if line)
    may_be_spaced = not is_table and (not header.matches or (width == 1 and is_named_column(lines[above - 1 :])))
    if may_be_spaced and (table := spaced(lines, names)):
        above = table.header.row + 1
        parts = [*table.cells, pl.when(~table.fits).then(pl.first())]
        cells = _scanned(text, "\x1f", above, 1, None).select(each.alias(f"cell{i}") for i, each in enumerate(parts))
        return Sheet(title, table.header.names, cells, lambda row: f"{title}, line {above + row + 1}", " ")
    columns = [""] * _starts_with_names(lines[above:], separator, width) + header.names
    cells = _scanned(text, separator, above, len(columns) + _SPARE_COLUMNS, '"')

    def place(row: int) -> str:
        """Counted only for a message, since a quoted cell may span lines."""
        with _opened(path, title, encoding) as file:
            starts = (start for start, _, _ in _records(islice(file, above, None), separator))
            return f"{title}, line {above + next(islice(starts, row, None), row) + 1}"

    def diagnose() -> None:
        with _opened(path, title, encoding) as file:
            line = _stray_quote(islice(file, above, None), separator)
        if line is not None:
            advice = "Put quotes around a whole cell, and double those inside it."
            raise DataError(f"{title}, line {above + line + 1}: a quote is unpaired or out of place. {advice}")

    return Sheet(title, columns, cells, place, separator if len(columns) > 1 else ",", diagnose)


def _scanned(text: Path | bytes, separator: str, above: int, width: int, quote: str | None) -> pl.LazyFrame:
    return pl.scan_csv(
        text,
        has_header=False,
        separator=separator,
        quote_char=quote,
        encoding="utf8-lossy" if isinstance(text, Path) else "utf8",
        skip_lines=above,
        schema={f"cell{i}": pl.String for i in range(width)},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    )


def _starts_with_names(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether the rows have names, which R gives no header. Only a tab is never a stray separator."""
    rows = [cells for _, _, cells in islice(_records(iter(lines), separator), HEAD_ROWS) if cells]
    is_full = has_row_names(rows, width) and any(cells[-1].strip() for cells in rows)
    return is_full and (separator == "\t" or lines[0].startswith('"1"'))


def _stray_quote(lines: Iterator[str], separator: str) -> int | None:
    """How many lines come before the first record that is badly quoted."""
    cell = f'(?:"(?:[^"]|"")*+"|[^"{separator}\\n]*+)'
    well_formed = re.compile(f"{cell}(?:[{separator}]{cell})*+\\n?")
    record, start, quotes = [], 0, 0
    for number, line in enumerate(lines):
        record.append(line)
        quotes += line.count('"')
        if quotes % 2 == 0:
            if quotes and not well_formed.fullmatch("".join(record)):
                return start
            record, start, quotes = [], number + 1, 0
    return start if record else None


def _records(lines: Iterator[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each record, after the numbers of lines before its start and up to its end."""
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for cells in reader:
            yield start, reader.line_num, cells
            start = reader.line_num
    except csv.Error:  # with the wrong separator, a stray quote can swallow the rest of the file
        return


def _layout(head: str, names: Sequence[str], title: str) -> tuple[str, Header, int]:
    """The separator under which a row has the most wanted names, that row, and how many lines end with it."""
    options = []
    for separator in _SEPARATORS:
        records = list(islice(_records(io.StringIO(head), separator), HEAD_ROWS))
        header = find_header([cells for _, _, cells in records], names)
        if header is not None:
            options.append((separator, header, records[header.row][1], len(records[header.row][2])))
    if not options:
        raise DataError(f"{title} is empty. It needs at least a line of column names.")
    return max(options, key=lambda option: (option[1].matches, -option[1].row, option[3]))[:3]

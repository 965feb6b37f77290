"""Rows of a sheet that are not data: blank ones are dropped, and totals, notes and shifted rows are refused."""

import math
from collections.abc import Sequence

import polars as pl

from propto.data.columns import refusal, shown
from propto.data.files.cells import POSITION, Cells, first
from propto.data.files.numbers import read
from propto.data.files.sheets import Sheet

_TOTAL = r"(?i)^\s*(grand |sub-? ?)?totals?\s*:?\s*$"
_CLOSING = r"(?i)^((grand )?totals?\b.*|(sum|summe|gesamt|overall|all|average|mean):?)$"  # suspect in the last row only
_SHIFTED = "the row has more cells than the header's {}. Put quotes around text or a number that holds the separator."
_MISALIGNED = (
    "the row's cells do not line up with the header's {}. Put quotes around text that holds a space, "
    "and write NA for a missing value."
)
_NOT_DATA = "Delete the row, or give the data as a frame or a Parquet file if it is an observation."


def data_rows(sheet: Sheet, label_places: Sequence[int], number_places: Sequence[int]) -> pl.LazyFrame:
    """The sheet's rows that are not blank, each with its `POSITION`."""
    columns, width = sheet.cells.collect_schema().names(), len(sheet.header)
    cells = Cells(sheet.cells.with_row_index(POSITION), sheet.place)
    marked = cells.frame.with_columns(pl.col(columns).str.strip_chars().ne("").fill_null(False).name.suffix(" filled"))
    filled = [pl.col(f"{column} filled") for column in columns]
    any_filled = pl.any_horizontal(filled)
    leading = pl.coalesce(pl.when(is_filled).then(column) for is_filled, column in zip(filled, columns, strict=True))
    totals = [text.str.contains(_TOTAL) for text in (leading, *(pl.col(columns[place]) for place in label_places))]
    shifted, total, blank, last = Cells(marked, sheet.place).ask(
        [
            first(pl.any_horizontal(False, *filled[width:])),
            first(pl.any_horizontal(totals)),
            first(~any_filled),
            pl.when(any_filled).then(POSITION).max(),
        ]
    )
    if shifted is not None:
        message = _MISALIGNED if sheet.separator == " " else _SHIFTED
        raise refusal(sheet.place(shifted), message.format(width))
    if total is not None:
        raise refusal(sheet.place(total), f"the row is labelled as a total of other rows. {_NOT_DATA}")
    if last:
        _check_last_row(cells, columns[:width], last, number_places)
    return cells.frame if blank is None else marked.filter(any_filled).select(POSITION, *columns)


def _check_last_row(cells: Cells, columns: list[str], last: int, number_places: Sequence[int]) -> None:
    texts = pl.col(columns).str.strip_chars().fill_null("")
    ending = cells.frame.filter(pl.col(POSITION).is_between(last - 1, last)).select(texts)
    before, row = ending.collect(engine="streaming").rows()
    for column, text, closing in zip(columns, row, pl.Series(row).str.contains(_CLOSING), strict=True):
        if closing and text == next(filter(None, row)) and cells.ask([(pl.col(column) == text).sum()])[0] <= 1:
            raise refusal(cells.place(last), f"the last row, {shown(text)}, looks like a total. {_NOT_DATA}")
    alone = len(row) > 1 and not any(row[1:]) and 0 not in number_places
    if alone and (not any(before) or row[0].startswith(("#", "```"))):
        raise refusal(cells.place(last), f"the last row, {shown(row[0])}, looks like a note. {_NOT_DATA}")
    if not row[0] and 0 not in number_places and _adds_up(cells, [columns[p] for p in number_places if row[p]], last):
        raise refusal(cells.place(last), f"the last row has no label and is the total of the others. {_NOT_DATA}")


def _adds_up(cells: Cells, columns: list[str], last: int) -> bool:
    """Whether some column's last number is the sum of at least three others."""
    for value in (read(column, mark) for column in columns for mark in ".,"):
        total, terms = cells.ask([value.sum(), (value != 0).sum()])
        if terms > 3 and math.isclose(total, 2 * (cells.at(last, value) or math.nan), rel_tol=1e-6):
            return True
    return False

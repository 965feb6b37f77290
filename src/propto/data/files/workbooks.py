"""Excel workbooks as sheets."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from propto.data.files.sheets import HEAD_ROWS, Sheet, find_header
from propto.errors import DataError
from propto.extras import require

_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!", "Ref": "#REF!"}


def workbook_sheet(path: Path, title: str, names: Sequence[str]) -> Sheet:
    """The one visible sheet that has the most wanted names."""
    book = require("fastexcel", "excel", "Reading a workbook").read_excel(path)
    headers = {}
    for name in book.sheet_names:
        sheet = _load(book, name, "string")
        if sheet.visible == "visible" and sheet.height:
            rows = sheet.to_polars().head(HEAD_ROWS).fill_null("").rows()
            if header := find_header(rows, names):
                headers[name] = header
    if not headers:
        raise DataError(f"{title} is empty. It needs at least a row of column names.")
    most = max(header.matches for header in headers.values())
    chosen, *rivals = (name for name, header in headers.items() if header.matches == most)
    if rivals and most:
        raise DataError(
            f"{title} has the model's columns on several sheets ({', '.join([chosen, *rivals])}). "
            "Save the one that you mean as a file of its own."
        )
    header = headers[chosen]
    cells = _cells(book, chosen)[header.row + 1 :, : len(header.names)]
    return Sheet(title, header.names, cells.lazy(), lambda row: f"{title}, sheet {chosen}, row {header.row + row + 2}")


def _load(book: Any, name: str, dtype: str) -> Any:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _texts(sheet: Any) -> pl.DataFrame:
    """With each error cell as a spreadsheet shows it, where the reader would leave it empty."""
    cells, errors = sheet.to_arrow_with_errors()
    columns = pl.DataFrame(cells).get_columns()
    found: dict[int, dict[int, str]] = {}
    for error in errors.errors if errors else ():
        row, column = error.offset_position
        found.setdefault(column, {})[row] = _ERRORS.get("".join(re.findall(r"Error\((\w+)\)", error.detail)), "#VALUE!")
    for column, words in found.items():
        columns[column] = columns[column].scatter(list(words), list(words.values()))
    return pl.DataFrame(columns)


def _cells(book: Any, name: str) -> pl.DataFrame:
    """Every cell as text. The reader rounds numbers when it spells them, so those are spelt again in full."""
    texts, numbers = _texts(_load(book, name, "string")), _load(book, name, "float").to_polars()
    columns = {}
    for place, (text, exact) in enumerate(zip(texts, numbers, strict=True)):
        rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
        columns[f"cell{place}"] = exact.cast(pl.String).zip_with(rounded, text.str.strip_suffix(" 00:00:00"))
    return pl.DataFrame(columns)

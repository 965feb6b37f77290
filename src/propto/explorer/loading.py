"""Pasted text, uploads and files as columns. What the browser sends is only ever the content of a file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from propto.data import open_source
from propto.data.columns import Column, number_in
from propto.errors import DataError
from propto.model.structure import Wanted

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx")
PASTED = "pasted.csv"


def stored_upload(folder: Path, name: str, content: bytes) -> str:
    """The path of a copy, which keeps the file's own name, as far as that is plain, for the messages."""
    plain = "".join(c if c.isalnum() or c in "._- " else "_" for c in PureWindowsPath(name).name)[-60:]
    if Path(plain).suffix.lower() not in SUFFIXES:
        raise DataError(f"Cannot read {plain}: upload a file whose name ends in {', '.join(SUFFIXES)}.")
    (folder / plain).write_bytes(content)
    return str(folder / plain)


def stored_paste(folder: Path, text: str, observed: Sequence[str]) -> str:
    """A table with a header, or bare numbers, in one line or one column, for the only observed variable."""
    lines = text.strip().splitlines()
    cells = lines[0].replace(",", " ").split() if len(lines) == 1 else lines
    if len(observed) == 1 and all(number_in(cell) is not None for cell in cells) and cells[:1] != list(observed):
        lines = ['"' + observed[0].replace('"', '""') + '"', *cells]
    (folder / PASTED).write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace")
    return str(folder / PASTED)


def columns_of(path: str, wanted: Wanted) -> dict[str, Any]:
    """The file's columns that the model names."""
    source = open_source(path, {}, wanted)
    if source.table is None or not source.table.in_memory:
        raise DataError("These data are too large to refit at every move of a slider. Use propto fit.")
    labelled = (*wanted.keys, *wanted.texts)
    return {
        name: _values(column, name in labelled or column.as_days)
        for name, column in source.held.items()
        if name in source.shapes
    }


def _values(column: Column, labelled: bool) -> Any:
    if not labelled:
        return column.numbers()
    values = column.values if column.levels is None else column.levels[column.values]
    return values if column.missing is None else np.where(column.missing, np.array(None), values.astype(object))

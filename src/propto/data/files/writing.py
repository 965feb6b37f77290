"""Result tables written to files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from propto.data.files.atomic import replacing
from propto.errors import ProptoError

if TYPE_CHECKING:
    import polars as pl

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def write_table(frame: pl.DataFrame, path: str | os.PathLike[str]) -> None:
    """As CSV, TSV or Parquet, by the suffix. The file is replaced whole or not at all."""
    target = Path(path)
    suffix = target.suffix.lower()
    if suffix != ".parquet" and suffix not in _SEPARATORS:
        raise ProptoError(f"Cannot tell how to write {target}. End its name with .csv, .tsv or .parquet.")
    with replacing(target) as file:
        if suffix == ".parquet":
            frame.write_parquet(file)
        else:
            _without_formulas(frame).write_csv(file, separator=_SEPARATORS[suffix], quote_style="non_numeric")


def csv_text(frame: pl.DataFrame) -> str:
    return _without_formulas(frame).write_csv()


def _without_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before each text that a spreadsheet would otherwise run."""
    import polars as pl

    def guarded(texts: pl.Series) -> pl.Series:
        return texts.cast(pl.String).str.replace(_FORMULA, "'${1}")

    names = guarded(pl.Series(frame.columns))
    columns = [guarded(each) if each.dtype in (pl.String, pl.Categorical, pl.Enum) else each for each in frame]
    return pl.DataFrame([column.alias(name) for column, name in zip(columns, names, strict=True)])

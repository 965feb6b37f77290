"""Columns of text cells, and how they are read as labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from propto.data.columns import refusal, shown, spelt_twice
from propto.data.files.sheets import NAME_THE_ENCODING, UNDECODED
from propto.errors import ProptoError

POSITION = "position"  # the column that says where a row came from

BLANK_LABELS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
_SPREADSHEET_ERROR = r"^#(DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)$"


@dataclass(frozen=True)
class Cells:
    """Text columns, with each row's `POSITION`."""

    frame: pl.LazyFrame
    place: Callable[[int], str]  # of a position

    def ask(self, questions: Sequence[pl.Expr]) -> tuple[Any, ...]:
        """One value for each expression, in one pass."""
        named = [question.alias(str(i)) for i, question in enumerate(questions)]
        return self.frame.select(named).collect(engine="streaming").row(0) if named else ()

    def at(self, position: int, value: pl.Expr) -> Any:
        return self.frame.filter(pl.col(POSITION) == position).select(value).head(1).collect(engine="streaming").item()

    def refusal(self, position: int, column: str, name: str, why: str) -> ProptoError:
        text = self.at(position, pl.col(column).str.strip_chars())
        why = f"which did not decode. {NAME_THE_ENCODING}" if UNDECODED in text else why
        return refusal(self.place(position), f"{name} = {shown(text)}, {why}")


def first(where: pl.Expr) -> pl.Expr:
    """The position of the first such row, or null."""
    return pl.when(where).then(pl.col(POSITION)).min()


def as_number(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)


def labels(cells: Cells, column: str, name: str, is_key: bool) -> pl.Expr:
    """The column as text, or as what a frame would hold if every label is a plain integer, a date or a flag."""
    raw = pl.col(column)
    tidy = raw.str.strip_chars_end("\0").str.strip_chars().str.normalize("NFC")
    distinct = cells.frame.group_by(raw).agg(pl.col(POSITION).min()).drop_nulls().collect(engine="streaming")
    texts = distinct.select(tidy).to_series()
    among_codes = texts.filter(texts != "NA").str.contains("^[A-Z]{2,4}$").any()  # Namibia, or North America
    blanks = [blank for blank in BLANK_LABELS if blank != "NA" or not among_codes]
    label: pl.Expr = pl.when(~tidy.is_in(blanks)).then(tidy)
    if distinct.select(label.eq_missing(raw).all()).item():
        label = raw
    distinct = distinct.sort(POSITION).select(label.alias(column), POSITION).drop_nulls()
    distinct = distinct.unique(column, keep="first", maintain_order=True)
    typed = _typed(distinct[column], is_key)
    if typed is not None:
        return typed(label)
    _check_spelling(cells, distinct, column, name)
    return label


def _typed(texts: pl.Series, is_key: bool) -> Callable[[Any], pl.Expr] | None:
    def integers(text: Any) -> Any:
        return text.str.strip_suffix(".0").cast(pl.Int64, strict=False)

    def dates(text: Any) -> Any:
        return text.str.to_date("%Y-%m-%d", strict=False)

    def flags(text: Any) -> Any:
        return text.str.to_lowercase() == "true"

    for pattern, read in [(r"^(0|-?[1-9]\d*)(\.0)?$", integers), *[(r"^\d{4}-\d\d-\d\d$", dates)] * is_key]:
        if texts.str.contains(pattern).all() and read(texts).drop_nulls().n_unique() == len(texts):
            return read
    return flags if is_key and texts.str.to_lowercase().is_in(["true", "false"]).all() else None


def _check_spelling(cells: Cells, distinct: pl.DataFrame, column: str, name: str) -> None:
    for position in distinct.filter(pl.col(column).str.contains(f"{_SPREADSHEET_ERROR}|{UNDECODED}"))[POSITION][:1]:
        raise cells.refusal(position, column, name, "which is a spreadsheet's error, not a label.")
    folded = pl.col(column).str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    repeats = distinct.filter(~folded.is_first_distinct())
    if len(repeats):
        label, position = repeats.row(0)
        earlier = distinct.filter(folded == repeats.select(folded).item(0, 0)).item(0, 0)
        raise spelt_twice(cells.place(position), name, label, earlier)

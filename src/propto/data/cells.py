"""Text cells read as numbers or as labels. What could be read in two ways is refused."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from propto.data.columns import BLANKS, FLAGS, refusal, shown, spelt_twice

POSITION = "position"  # the column that says where a row came from

_COMMA = r"^[+-]?\d*,\d+(e[+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUPED_DIGITS = r"^[+-]?\d{1,3}([.,'\s]\d{2,3})+([.,]\d+)?$"
_BLANK_LABELS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
_SPREADSHEET_ERROR = r"^#(DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)$"
_TWO_READINGS = (
    "which could have a decimal mark or a thousands separator. "
    "Save the numbers without thousands separators, with decimal points and commas between cells, or as a workbook."
)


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


def first(where: pl.Expr) -> pl.Expr:
    """The position of the first such row, or null."""
    return pl.when(where).then(pl.col(POSITION)).min()


def as_number(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Float64, strict=False)


def _tidy(column: str) -> pl.Expr:
    return pl.col(column).str.strip_chars().str.to_lowercase().str.replace("−", "-", literal=True)


def _read(column: str) -> pl.Expr:
    text = _tidy(column)
    flag = text.replace_strict(FLAGS, default=None, return_dtype=pl.Float64)
    return pl.coalesce(as_number(text.str.replace(",", ".", literal=True)), flag)


def numbers(cells: Cells, names: dict[str, str], points_may_group: bool) -> dict[str, pl.Expr]:
    """For each column, its numbers. `names` are the columns' names in the model."""
    odd = cells.ask([(as_number(pl.col(c)).is_null() & pl.col(c).is_not_null()).any() for c in names])
    untidy = [column for column, is_odd in zip(names, odd, strict=True) if is_odd]
    if untidy or points_may_group:
        _check_numbers(cells, names, points_may_group)
    return {column: _read(column) if column in untidy else as_number(pl.col(column)) for column in names}


def _check_numbers(cells: Cells, names: dict[str, str], points_may_group: bool) -> None:
    def kinds(column: str) -> dict[str, pl.Expr]:
        text = _tidy(column)
        comma, point, unsure = (
            text.str.contains(_COMMA),
            text.str.contains(".", literal=True),
            text.str.contains(_THOUSANDS),
        )
        word = (_read(column).is_null() & ~text.is_in(BLANKS)) | (text.str.contains(",", literal=True) & ~comma)
        return {
            "word": word,
            "comma": comma,
            "point": point,
            "sure comma": comma & ~unsure,
            "sure point": point & ~unsure,
        }

    asked = [(kind, column, first(where)) for column in names for kind, where in kinds(column).items()]
    answers = zip(cells.ask([question for _, _, question in asked]), asked, strict=True)
    earliest: dict[str, tuple[int, str]] = {}
    for position, kind, column in sorted((at, kind, column) for at, (kind, column, _) in answers if at is not None):
        earliest.setdefault(kind, (position, column))

    def refuse(kind: str, why: str) -> None:
        position, column = earliest[kind]
        text = cells.at(position, pl.col(column).str.strip_chars())
        if kind == "word" and pl.Series([text]).str.contains(_GROUPED_DIGITS).item():
            why = "but numbers must be written without thousands separators."
        raise refusal(cells.place(position), f"{names[column]} = {shown(text)}, {why}")

    if "word" in earliest:
        refuse("word", "but the model needs a number there. Leave the cell empty, or write NA, if it is missing.")
    if "comma" in earliest and "sure comma" not in earliest:
        refuse("comma", _TWO_READINGS)
    if "comma" in earliest and "point" in earliest:
        other = cells.place(earliest["sure comma"][0])
        refuse("point", f"but {other} has a decimal comma. Use one decimal mark, and no thousands separators.")
    if points_may_group and "point" in earliest and "sure point" not in earliest:
        refuse("point", _TWO_READINGS)


def labels(cells: Cells, column: str, name: str, is_key: bool) -> pl.Expr:
    """The column as text, or as what a frame would hold if every label is a plain integer, a date or a flag."""
    raw = pl.col(column)
    tidy = raw.str.strip_chars_end("\0").str.strip_chars().str.normalize("NFC")
    distinct = cells.frame.group_by(raw).agg(pl.col(POSITION).min()).drop_nulls().collect(engine="streaming")
    texts = distinct.select(tidy).to_series()
    among_codes = texts.filter(texts != "NA").str.contains("^[A-Z]{2,4}$").any()  # Namibia, or North America
    blanks = [blank for blank in _BLANK_LABELS if blank != "NA" or not among_codes]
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
    for label, position in distinct.filter(pl.col(column).str.contains(_SPREADSHEET_ERROR)).head(1).rows():
        raise refusal(cells.place(position), f"{name} = {shown(label)}, which is a spreadsheet's error, not a label.")
    folded = pl.col(column).str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    repeats = distinct.filter(~folded.is_first_distinct())
    if len(repeats):
        label, position = repeats.row(0)
        earlier = distinct.filter(folded == repeats.select(folded).item(0, 0)).item(0, 0)
        raise spelt_twice(cells.place(position), name, label, earlier)

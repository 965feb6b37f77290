"""Text cells read as numbers, with percentages, money, thousands and decimal commas.

Each cell is tried with a point for its decimal mark and with a comma. Most can be read in only one way, and so show
their column's mark. One such as `1,234` can be read in both, and is refused unless the rest of the file settles it.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from propto.data.columns import BLANKS, FLAGS, about_labels
from propto.data.files.cells import BLANK_LABELS, Cells, as_number, first
from propto.data.files.sheets import HEAD_ROWS, Sheet

_OTHER = {".": ",", ",": "."}
_SPACES = " \xa0\u2009\u202f'’"  # which part thousands under either mark
_MONEY = r"(?:[a-z]{0,2}\$|\p{Sc}|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|kr\.?|zł|kč)"
_UNIT = f"(?:%|{_MONEY})"
_POINTED_MONEY = ("$", "us$", "£", "¥", "₹")  # never priced to three places after a comma
_TWO_READINGS = (
    "which could have a decimal mark or a thousands separator. "
    "Save the numbers without thousands separators, with decimal points and commas between cells, or as a workbook."
)


def _pattern(mark: str) -> str:
    groups = f"[1-9][0-9]{{0,2}}(?:(?:[{_OTHER[mark]}][0-9]{{3}})+|(?:[{_SPACES}][0-9]{{3}})+)"
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" * (mark == ".")
    plain = f"(?:[0-9]*[{mark}][0-9]+|[0-9]+{'[.]?' * (mark == '.')})"
    digits, space = f"(?:{plain}|(?:{groups}{lakhs})(?:[{mark}][0-9]+)?)", f"[{_SPACES}]*"
    amount = f"(?:{_MONEY}{space}{digits}|{digits}{space}{_UNIT})"
    signed = f"[+-]?(?:{plain}e[+-]?[0-9]+|{digits}|{amount})"
    owed = (
        f"(?:{amount}|[0-9]+[{mark}][0-9]{{2}}|(?:{groups})(?:[{mark}][0-9]{{2}})?)"  # not a footnote (3), or ages 65-
    )
    return rf"^(?:{signed}|\({owed}\)|{owed}-|{_MONEY}{space}(?:[+-]{digits}|\({digits}\)))$"


def _tidy(cell: pl.Expr) -> pl.Expr:
    return (
        cell.str.strip_chars().str.to_lowercase().str.replace_many([*"−－．０１２３４５６７８９"], [*"--.0123456789"])
    )


def are_numbers(texts: Sequence[str]) -> list[bool]:
    """Which of these cells spell a number, under either decimal mark."""
    text = _tidy(pl.col("text"))
    reads = pl.any_horizontal(as_number(text).is_not_null(), *(text.str.contains(_pattern(mark)) for mark in ".,"))
    return pl.DataFrame({"text": texts}, schema={"text": pl.String}).select(reads).to_series().to_list()


def numbers(cells: Cells, names: dict[str, str], sheets: Sequence[Sheet]) -> dict[str, pl.Expr]:
    """For each column, its numbers. `names` are the columns' names in the model."""
    plain = {column: as_number(pl.col(column)) for column in names}
    odd = cells.ask([(each.is_null() & ~pl.col(column).is_in(BLANK_LABELS)).any() for column, each in plain.items()])
    if not any(odd) and all(sheet.separator != ";" for sheet in sheets):
        return plain
    asked = {(column, kind): first(where) for column in names for kind, where in _kinds(column).items()}
    tried = replace(cells, frame=_tried(cells.frame, [*names]))
    found: dict[str, dict[str, int]] = {column: {} for column in names}
    for (column, kind), position in zip(asked, tried.ask([*asked.values()]), strict=True):
        if position is not None:
            found[column][kind] = position
    columns = [_Column(cells, column, name, found[column]) for column, name in names.items()]
    marks = {mark for each in columns for mark in each.marks}
    for column, is_odd, each in zip(names, odd, columns, strict=True):
        if (mark := each.mark(marks, sheets)) == "," or is_odd:
            plain[column] = read(column, mark, each.is_money)
    return plain


def _tried(frame: pl.LazyFrame, columns: Sequence[str]) -> pl.LazyFrame:
    """The columns tidied, and beside each whether it reads with either mark. Polars would repeat that work."""
    reads = [pl.col(columns).str.contains(_pattern(mark)).name.suffix(mark) for mark in ".,"]
    return frame.with_columns(_tidy(pl.col(columns))).with_columns(reads)


def _kinds(column: str) -> dict[str, pl.Expr]:
    text, point, comma = pl.col(column), pl.col(f"{column}."), pl.col(f"{column},")
    has_point, has_comma = text.str.contains("[.][0-9]"), text.str.contains(",", literal=True)
    return {
        "word": ~(point | comma | text.is_in([*BLANKS, *FLAGS])) & as_number(text).is_null(),
        "number": (point | comma),
        ".": point & ~comma,
        ",": comma & ~point,
        "unsure .": point & comma & has_point,
        "unsure ,": point & comma & has_comma,
        "grouped": (point & ~comma & has_comma) | (comma & ~point & has_point),
        "unit": point.or_(comma) & text.str.contains(_UNIT),
    }


class _Column:
    """From the position of its first cell of each kind."""

    def __init__(self, cells: Cells, column: str, name: str, found: dict[str, int]) -> None:
        self._cells, self._column, self._name, self._found = cells, column, name, found
        self._text = _tidy(pl.col(column))
        self.marks = {mark for mark in ".," if mark in found}
        if "word" in found:
            why = "but the model needs a number there. Leave the cell empty, or write NA, if it is missing."
            why += f" {about_labels(name)}" * ("number" not in found)
            raise cells.refusal(found["word"], column, name, why)
        if len(self.marks) > 1:
            why = f"but {cells.place(found[','])} has a decimal comma. Use one decimal mark."
            raise cells.refusal(found["."], column, name, why)
        self._unit = self._one_unit(found["unit"]) if "unit" in found else ""
        self.is_money = self._unit not in ("", "%")

    def _one_unit(self, position: int) -> str:
        """Money may leave its sign out, but 12 among percentages could be 12% or 1200%."""
        units = self._text.str.extract(_UNIT, 0)
        unit: str = self._cells.at(position, units)
        bare = units.is_null() & self._text.str.contains("[1-9]") & (unit == "%")
        (other,) = self._cells.ask([first(bare | (units != unit))])
        if other is not None:
            why = f"but {self._cells.place(position)} is in {unit.upper()}. Write the whole column in one unit."
            raise self._cells.refusal(other, self._column, self._name, why)
        return unit

    def mark(self, elsewhere: set[str], sheets: Sequence[Sheet]) -> str:
        """The decimal mark. `elsewhere` are those that any of the model's columns show."""
        unsure = {mark: at for mark in ".," if (at := self._found.get(f"unsure {mark}")) is not None}
        if not unsure:
            return min(self.marks, default=".")
        separators = {sheet.separator for sheet in sheets}
        usual = "," if ";" in separators else "."
        marks = self.marks or elsewhere
        if not marks:
            pointed = usual == "." and (self._unit in _POINTED_MONEY if self.is_money else "," not in unsure)
            marks = {usual} if pointed or _any_shows(sheets, usual) else set()
        if len(marks) == 1:
            (mark,) = marks
            if _OTHER[mark] not in unsure:
                return mark
            # A slip of the mark must not make a number a thousand times too large. A workbook's own numbers have
            # points wherever it was made, so they say nothing of its text, and nor does one file of another's.
            alike = len(separators) == 1 and None not in separators
            if (alike and mark == usual) or ((alike or mark == ".") and (self.is_money or "grouped" in self._found)):
                return mark
            unsure.pop(mark, None)
        raise self._cells.refusal(min(unsure.values()), self._column, self._name, _TWO_READINGS)


def read(column: str, mark: str, money: bool = True) -> pl.Expr:
    """Unchecked. Without `money` it is quicker."""
    text = _tidy(pl.col(column))
    flag = text.replace_strict(FLAGS, default=None, return_dtype=pl.Float64)
    spelling = {**dict.fromkeys(f"{_SPACES}{_OTHER[mark]})", ""), mark: ".", "(": "-", "%": "e-2"}
    digits = (text.str.replace(_MONEY, "") if money else text).str.replace_many([*spelling], [*spelling.values()])
    size = as_number(digits.str.strip_suffix("-"))
    return pl.coalesce(size * (1 - 2 * text.str.ends_with("-").cast(pl.Int8)), flag)


def _any_shows(sheets: Sequence[Sheet], mark: str) -> bool:
    """Whether the first rows show the mark, in columns that the model does not use."""
    for sheet in sheets:
        columns = sheet.cells.collect_schema().names()
        shows = pl.any_horizontal(_kinds(column)[mark] for column in columns).any()
        if _tried(sheet.cells.head(HEAD_ROWS), columns).select(shows).collect().item():
            return True
    return False

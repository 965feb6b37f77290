"""One column held in memory, seen as numbers or as labels."""

import datetime
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from propto.algebra.printing import number_text
from propto.arrays import Array
from propto.errors import ProptoError

Place: TypeAlias = Callable[[int], str]
"""Words for where a row is, such as `orders.csv, line 17`; empty if it has no position."""

FLAGS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0}
BLANKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII)


def row_number(row: int) -> str:
    return f"row {row + 1}"


def nowhere(row: int) -> str:
    return ""


def refusal(place: str, message: str) -> ProptoError:
    return ProptoError(f"{place}: {message}" if place else message)


def number_in(text: str) -> float | None:
    """The number or flag that the text spells, NaN if it spells a missing value, or else None."""
    text = text.strip().lower()
    if text in BLANKS:
        return math.nan
    return float(text) if _NUMBER.fullmatch(text) else FLAGS.get(text)


def shown(value: Any) -> str:
    """A cell as a message gives it."""
    if isinstance(value, str):
        return repr(str(value[:60]) + "..." * (len(value) > 60))
    return number_text(float(value)) if isinstance(value, float | np.floating) else str(value)


@dataclass(slots=True)
class Column:
    name: str
    values: Array  # numbers, flags or dates; or positions in `levels`
    place: Place = row_number
    missing: Array | None = None  # a mask; NaN and NaT are missing too
    levels: Array | None = None  # the distinct texts, sorted
    scalar: bool = False  # its one value stands for every row

    def numbers(self) -> Array:
        """Any real dtype, with NaN where a value is missing."""
        values = self.values
        if self.levels is not None:
            values = self._parsed(self.levels)[values]
        elif values.dtype.kind == "M":
            raise ProptoError(f"{self.name} holds dates, but the model needs numbers. Convert them, to days perhaps.")
        return values if self.missing is None else np.where(self.missing, np.nan, values)

    def _parsed(self, levels: Array) -> Array:
        numbers = [number_in(level) for level in levels.tolist()]
        if None in numbers:
            row = self.first_row(np.array([number is None for number in numbers]))
            raise refusal(self.place(row), f"{self.name} = {self.cell(row)}, but the model needs a number there.")
        return np.array(numbers or [np.nan])

    def first_row(self, among_levels: Array) -> int:
        found = among_levels[self.values]
        return int(np.argmax(found if self.missing is None else found & ~self.missing))

    def absent(self) -> Array | None:
        """Where values are missing, or None if none is."""
        mask = self.missing
        if self.values.dtype.kind in "fM":
            mask = np.isnan(self.values) if mask is None else np.isnan(self.values) | mask
        return mask if mask is not None and mask.any() else None

    def equals(self, label: str) -> Array:
        """1 where the value is this label, 0 where it is another, and NaN where it is missing."""
        absent = self.absent()
        if not len(self.values) or (absent is not None and absent.all()):  # nothing shows that it is not text
            return np.full(len(self.values), np.nan)
        if self.levels is None:
            same = self.values == label_value(self.name, label, dates=self.values.dtype.kind == "M")
        else:
            exact = self.levels == label
            alike = (np.strings.lower(self.levels) == label.lower()) & ~exact
            if alike.any():
                row = self.first_row(alike)
                raise spelt_twice(self.place(row), self.name, self.levels[self.values[row]], label)
            same = self.values == (exact.argmax() if exact.any() else -1)
        return np.asarray(same) if absent is None else np.where(absent, np.nan, same)

    def cell(self, row: int) -> str:
        value = self.values[0 if self.scalar else row]
        return shown(value if self.levels is None else self.levels[value])


def spelt_twice(place: str, name: str, found: str, label: str) -> ProptoError:
    how = "letter case" if found.lower() == label.lower() else "how it is typed"
    message = f"{name} = {shown(found)}, which differs from {shown(label)} only in {how}. Spell them alike."
    return refusal(place, message)


def label_value(name: str, label: str, dates: bool) -> Any:
    """What a quoted label stands for in a column that is not text."""
    if dates:
        try:
            return np.datetime64(datetime.datetime.fromisoformat(label).replace(tzinfo=None), "us")
        except ValueError:
            raise ProptoError(f"{name} holds dates, but {shown(label)} is not a date such as '2024-01-31'.") from None
    number = number_in(label)
    if number is None or math.isnan(number):
        raise ProptoError(f"{name} holds numbers, so it never equals the label {shown(label)}.")
    return int(label) if label.isdigit() and number < 2**63 else number


def column_of(name: str, array: Array, place: Place = row_number, missing: Array | None = None) -> Column:
    """A column from a one-dimensional array of any dtype."""
    kind = array.dtype.kind
    if kind in "fiubM":
        return Column(name, array, place, missing)
    if kind not in "OUT":
        what = "durations; convert them to a unit such as days" if kind == "m" else f"values of type {array.dtype}"
        raise ProptoError(f"{name} must hold numbers, flags, dates or text, but it holds {what}.")
    if missing is not None:
        array = np.where(missing, np.array(None), array.astype(object))
    return _of_objects(name, array.tolist(), place)


def _of_objects(name: str, cells: Sequence[Any], place: Place) -> Column:
    try:
        distinct = [cell for cell in dict.fromkeys(cells) if not _is_missing(cell)]
    except (TypeError, ValueError):
        raise ProptoError(f"{name} must have one value in each row, or rows of equal length.") from None
    kinds = [_kind(cell) for cell in distinct]
    for cell, kind in zip(distinct, kinds, strict=True):
        if kind is None or kind != kinds[0]:
            row = next(row for row, each in enumerate(cells) if each is cell)
            rule = f"the rows before it hold {kinds[0]}" if kind else "it must be a number, a flag, a date or text"
            raise refusal(place(row), f"{name} = {shown(cell)}, but {rule}.")
    text = kinds[:1] == ["text"]
    if text:
        distinct.sort()
    position = _Positions(zip(distinct, range(len(distinct)), strict=True))
    codes = np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))
    missing = codes < 0 if codes.min(initial=0) < 0 else None
    if text:
        return Column(name, codes, place, missing, levels_of(name, distinct))
    return Column(name, _typed(name, distinct)[codes], place, missing)


def levels_of(name: str, texts: list[str]) -> Array:
    levels = np.array(texts, dtype=str)
    if np.strings.str_len(levels).sum() < sum(map(len, texts)):  # NumPy drops it, which could join two labels
        raise ProptoError(f"{name} has a label that ends in a NUL character. Strip those.")
    return levels


class _Positions(dict[Any, int]):
    def __missing__(self, key: Any) -> int:
        return -1


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell) or (isinstance(cell, str) and not cell)


def _kind(cell: Any) -> str | None:
    if isinstance(cell, str):
        return "text"
    if isinstance(cell, datetime.date | np.datetime64):
        return "dates"
    return "numbers" if isinstance(cell, Real | Decimal | np.bool_) else None


def _typed(name: str, distinct: list[Any]) -> Array:
    if not distinct:
        return np.array([np.nan])
    if _kind(distinct[0]) == "dates":
        utc = [d.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(d, "tzinfo", None) else d for d in distinct]
        return np.array(utc, dtype="datetime64[us]")
    if all(isinstance(cell, bool | np.bool_) for cell in distinct):
        return np.array(distinct, dtype=bool)
    whole = all(isinstance(cell, Integral) and abs(int(cell)) < 2**63 for cell in distinct)
    try:
        return np.array(distinct, dtype=np.int64 if whole else float)
    except OverflowError:
        raise ProptoError(f"{name} holds a number that is too large to compute with.") from None

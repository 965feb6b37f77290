"""One column held in memory, seen as numbers or as labels. Here each type has its meaning, for every engine too.

- A number of any type is the nearest 64-bit float. As a label it keeps every digit: it is an integer, a float that
  reads back as the same digits, or else those digits as text.
- A narrow float equals the number that it was rounded from.
- A date or a time is an instant, to the microsecond. One with no time zone is in UTC.
"""

import bisect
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
from propto.errors import DataError, ProptoError
from propto.language.writing import written_name
from propto.model.dates import microseconds_in
from propto.numerics.special.elementary import MICROSECONDS_A_DAY

Place: TypeAlias = Callable[[int], str]
"""Words for where a row is, such as `orders.csv, line 17`; empty if it has no position."""

FLAGS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0}
BLANKS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.ASCII)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?", re.ASCII)
EXACT_INTEGERS = 2**53  # floats tell apart those that are smaller


def row_number(row: int) -> str:
    return f"row {row + 1}"


def nowhere(row: int) -> str:
    return ""


def refusal(place: str, message: str) -> ProptoError:
    return DataError(f"{place}: {message}" if place else message)


def number_in(text: str) -> float | None:
    """The number or flag that the text spells, NaN if it spells a missing value, or else None."""
    text = text.strip().lower()
    if text in BLANKS:
        return math.nan
    return float(text) if _NUMBER.fullmatch(text) else FLAGS.get(text)


def days_in(text: str) -> float | None:
    """The date or time that the text spells, NaN if it spells a missing value, or else None."""
    text = text.strip()
    if text.lower() in BLANKS:
        return math.nan
    moment = microseconds_in(text) if _DATE.fullmatch(text) else None
    return None if moment is None else moment / MICROSECONDS_A_DAY


def spell_dates(texts: Sequence[str] | Array) -> bool:
    """Whether sorted texts are meant as dates, judged by the first that could be one."""
    place = bisect.bisect(texts, "1")
    return place < len(texts) and bool(_DATE.fullmatch(texts[place].strip()))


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
    numerals: bool = False  # its levels are numbers with more digits than a float has
    as_days: bool = False  # the model takes its dates as numbers of days

    def numbers(self) -> Array:
        """Any real dtype, with NaN where a value is missing."""
        values = self.values
        if self.levels is not None:
            values = self._parsed(self.levels, self.as_days)[values]
        elif values.dtype.kind == "M":
            if not self.as_days:
                raise no_number(self.name)
            values = (values - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        return values if self.missing is None else np.where(self.missing, np.nan, values)

    def _parsed(self, levels: Array, dates: bool) -> Array:
        numbers = [*map(days_in if dates else number_in, levels.tolist())]
        if None in numbers:
            row = self.first_row(np.array([number is None for number in numbers]))
            needs = "a date such as '2024-01-31'" if dates else "a number"
            is_text = not dates and all(each is None or math.isnan(each) for each in numbers)
            needs += f" there. {about_labels(self.name)}" if is_text else " there."
            raise refusal(self.place(row), f"{self.name} = {self.cell(row)}, but the model needs {needs}")
        return np.array(numbers or [np.nan])

    def holds_dates(self) -> bool | None:
        """None if it has no value to show it."""
        if self.levels is not None:
            return spell_dates(self.levels) if len(self.levels) else None
        if self.values.dtype.kind == "M":
            return True
        may_be_blank = self.missing is not None or np.isnan(self.values[:1]).all()
        absent = self.absent() if may_be_blank else None
        return None if not len(self.values) or (absent is not None and absent.all()) else False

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
        if self.levels is not None:
            if (
                not self.numerals
                and (alike := (np.strings.lower(self.levels) == label.lower()) & (self.levels != label)).any()
            ):
                row = self.first_row(alike)
                raise spelt_twice(self.place(row), self.name, self.levels[self.values[row]], label)
            found = [numeral(label_number(self.name, label))] if self.numerals else spellings(label, self.levels)
            places = np.flatnonzero(np.isin(self.levels, found))
            same = self.values == places[0] if len(places) == 1 else np.isin(self.values, places)
        elif self.values.dtype.kind == "M":
            same = self.values == np.datetime64(label_moment(self.name, label), "us")
        elif self.values.dtype.kind == "f":
            same = self.values == rounded(float(label_number(self.name, label)), self.values.dtype)
        else:
            number = label_number(self.name, label)
            values = self.values.view(np.uint8) if self.values.dtype.kind == "b" else self.values
            same = (
                values == int(number)
                if -(2**64) < number < 2**64 and _is_whole(number)
                else np.zeros(len(values), bool)
            )
        return np.asarray(same) if absent is None else np.where(absent, np.nan, same)

    def cell(self, row: int) -> str:
        value = self.values[0 if self.scalar else row]
        return shown(value if self.levels is None else self.levels[value])


def spelt_twice(place: str, name: str, found: str, label: str) -> ProptoError:
    how = "letter case" if found.lower() == label.lower() else "how it is typed"
    message = f"{name} = {shown(found)}, which differs from {shown(label)} only in {how}. Spell them alike."
    return refusal(place, message)


def about_labels(name: str) -> str:
    """For a column of text that the model takes as numbers."""
    name = written_name(name)
    return (
        f"If it holds labels, declare b[{name}] ~ Normal(0, 1) and write b[{name}] in place of b * {name}. "
        f"For a flag, write ({name} == 'label')."
    )


def no_number(name: str) -> ProptoError:
    return DataError(
        f"{name} holds dates, but the model needs numbers. The difference of two dates is in days, as in "
        f"{name} - '2024-01-31'."
    )


def label_moment(name: str, label: str) -> int:
    """What a quoted label stands for in a column of dates, in microseconds."""
    if (moment := microseconds_in(label)) is None:
        raise DataError(f"{name} holds dates, but {shown(label)} is not a date such as '2024-01-31'.")
    return moment


def label_number(name: str, label: str) -> Decimal:
    """What a quoted label stands for in a column of numbers or flags."""
    number = number_in(label)
    if number is None or math.isnan(number):
        raise DataError(f"{name} holds numbers, so it never equals the label {shown(label)}.")
    return Decimal(label) if 0 < abs(number) < math.inf and label.strip().lower() not in FLAGS else Decimal(number)


def spellings(label: str, texts: Sequence[str] | Array) -> list[str]:
    """What a quoted label stands for among sorted texts: itself, or if they are dates, each spelling of its instant."""
    day = days_in(label)
    if day is None or math.isnan(day) or not spell_dates(texts):
        return [label]
    return [str(text) for text in texts if days_in(text) == day]


def rounded(number: float, dtype: Any) -> float:
    """The value that a column of such floats would hold for the number, if it is within their range."""
    limits = np.finfo(dtype)
    return float(limits.dtype.type(number)) if float(limits.tiny) <= abs(number) <= float(limits.max) else number


def numeral(number: Decimal) -> str:
    text = f"{number:f}" if number else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _is_whole(number: Decimal) -> bool:
    return number.is_finite() and number == number.to_integral_value()


def column_of(name: str, array: Array, place: Place = row_number, missing: Array | None = None) -> Column:
    """A column from a one-dimensional array of any dtype."""
    kind = array.dtype.kind
    if kind == "M" and array.dtype != "datetime64[D]":
        array = array.astype("datetime64[us]", copy=False)
    if kind in "fiubM":
        return Column(name, array, place, missing)
    if kind not in "OUT":
        what = "durations; convert them to a unit such as days" if kind == "m" else f"values of type {array.dtype}"
        raise DataError(f"{name} must hold numbers, flags, dates or text, but it holds {what}.")
    if missing is not None:
        array = np.where(missing, np.array(None), array.astype(object))
    return _of_objects(name, array.tolist(), place)


def _of_objects(name: str, cells: Sequence[Any], place: Place) -> Column:
    try:
        distinct = [cell for cell in dict.fromkeys(cells) if not _is_missing(cell)]
    except (TypeError, ValueError):
        raise DataError(f"{name} must have one value in each row, or rows of equal length.") from None
    kinds = [_kind(cell) for cell in distinct]
    for cell, kind in zip(distinct, kinds, strict=True):
        if kind is None or kind != kinds[0]:
            row = next(row for row, each in enumerate(cells) if each is cell)
            rule = f"the rows before it hold {kinds[0]}" if kind else "it must be a number, a flag, a date or text"
            raise refusal(place(row), f"{name} = {shown(cell)}, but {rule}.")
    position = _Positions(zip(distinct, range(len(distinct)), strict=True))
    codes = np.fromiter(map(position.__getitem__, cells), np.intp, len(cells))
    missing = codes < 0 if codes.min(initial=0) < 0 else None
    is_text = kinds[:1] == ["text"]
    if not is_text and (values := _typed(name, distinct)) is not None:
        return Column(name, values[codes], place, missing)
    texts = [str(cell) if is_text else numeral(_decimal(cell)) for cell in distinct]
    levels, order = np.unique(levels_of(name, texts), return_inverse=True)
    return Column(name, order[codes], place, missing, levels, numerals=not is_text)


def levels_of(name: str, texts: list[str]) -> Array:
    levels = np.array(texts, dtype=str)
    if np.strings.str_len(levels).sum() < sum(map(len, texts)):  # NumPy drops it, which could join two labels
        raise DataError(f"{name} has a label that ends in a NUL character. Strip those.")
    return levels


class _Positions(dict[Any, int]):
    def __missing__(self, key: Any) -> int:
        return -1


def _is_missing(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell) or (isinstance(cell, str) and not cell)


def _kind(cell: Any) -> str | None:
    if isinstance(cell, str) or type(cell).__name__ in ("Interval", "Period"):  # from pandas
        return "text"
    if isinstance(cell, datetime.date | np.datetime64):
        return "dates"
    return "numbers" if isinstance(cell, Real | Decimal | np.bool_) else None


def _decimal(cell: Any) -> Decimal:
    if isinstance(cell, Decimal):
        return cell
    return Decimal(int(cell)) if isinstance(cell, Integral) else Decimal(repr(float(cell)))


def _typed(name: str, distinct: list[Any]) -> Array | None:
    """None if no array of numbers has all their digits."""
    if not distinct:
        return np.array([np.nan])
    if _kind(distinct[0]) == "dates":
        utc = [d.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(d, "tzinfo", None) else d for d in distinct]
        return np.array(utc, dtype="datetime64[us]")
    if all(isinstance(cell, bool | np.bool_) for cell in distinct):
        return np.array(distinct, dtype=bool)
    try:
        floats = np.array(distinct, dtype=float)
    except OverflowError:
        raise DataError(f"{name} holds a number that is too large to compute with.") from None
    small = np.abs(floats) < EXACT_INTEGERS
    if small.all() and all(isinstance(cell, Integral) for cell in distinct):
        return floats.astype(np.int64)
    exact = [place for place, cell in enumerate(distinct) if isinstance(cell, Integral | Decimal)]
    if not np.isfinite(floats).all() or all(small[i] and _decimal(floats[i]) == _decimal(distinct[i]) for i in exact):
        return floats
    if all(_is_whole(_decimal(cell)) for cell in distinct):
        whole = [*map(int, distinct)]
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(whole) and max(whole) <= np.iinfo(dtype).max:
                return np.array(whole, dtype=dtype)
    return None

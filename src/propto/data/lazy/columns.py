"""A lazy frame's columns as numbers or as labels, with the meanings that `columns` gives their types.

Engines differ over time zones and long numbers, so neither is left to them. Dates become microseconds since 1970 at
once, and numbers that are too long for a float travel as text.
"""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np

from propto.data import columns
from propto.data.columns import EXACT_INTEGERS, Column, Place
from propto.data.frames import TEXT, Table, is_wide, of_numerals, series_column
from propto.data.lazy.translation import choose, days, number, or_nan
from propto.data.plan import RowPlan
from propto.data.source import Source
from propto.errors import DataError

_MOST_SPELLINGS = 50  # of the numbers, flags or times in a text column
_SAFE_SCALE = 4  # with no more decimal places, an engine's cast divides two exact floats for any number below 9e11
_DATES = (nw.Date, nw.Datetime)
_NARROW = {"Float16": np.float16, "Float32": np.float32}


class LazyColumns:
    """`frame` has the columns under names of our own."""

    def __init__(self, source: Source, table: Table, names: Sequence[str]) -> None:
        self._source, self._table = source, table
        self.aliases = {name: f"c{place}" for place, name in enumerate(dict.fromkeys(names))}
        frame = table.renamed(self.aliases)
        schema = frame.collect_schema()
        self._dtypes = {name: schema[alias] for name, alias in self.aliases.items()}
        dates = {alias: dtype for alias, dtype in schema.items() if dtype in _DATES}
        self._text_days = {name: f"{self.aliases[name]}days" for name in self.aliases if self._spells_days(name)}
        for name, alias in self._text_days.items():
            column, others = self.labels(name), [t for t in table.texts(name) or () if not _is_date(t)]
            frame = frame.with_columns(
                nw.when(~_among(column, others)).then(column).str.to_date("%Y-%m-%d").alias(alias)
            )
            dates[alias] = nw.Date()
        self.frame = _with_microseconds(frame, dates)
        self.faults: list[nw.Expr] = []  # each true on rows that are refused

    def _spells_days(self, name: str) -> bool:
        """Whether it is text whose dates have no times, which every engine reads alike."""
        texts = self._table.texts(name) if self._source.holds_dates(name) else None
        return texts is not None and all(len(text) == len("2024-01-31") for text in texts if _is_date(text))

    def labels(self, name: str) -> nw.Expr:
        """The column, with null for every kind of missing value."""
        column, dtype = nw.col(self.aliases[name]), self._dtypes[name]
        if dtype in TEXT:
            return nw.when(column.cast(nw.String) != "").then(column.cast(nw.String))
        if is_wide(dtype):
            return column.cast(nw.String)
        return nw.when(~column.is_nan()).then(column) if dtype.is_float() else column

    def fetched(self, name: str, series: Any, place: Place) -> Column:
        """The column or its labels, as a query gave them back."""
        if self._dtypes[name] in _DATES:
            series = series.cast(nw.Int64).cast(nw.Datetime("us"))
        is_long = is_wide(self._dtypes[name]) and series.dtype == nw.String
        column = (of_numerals if is_long else series_column)(name, series, place)
        column.as_days = self._source.holds_dates(name)
        return column

    def numbers(self, name: str, plan: RowPlan) -> nw.Expr:
        """With NaN where a value is missing."""
        dtype, texts, as_days = self._dtypes[name], self._table.texts(name), self._source.holds_dates(name)
        if texts is not None:
            return self._parsed(name, texts, as_days)
        if dtype in _DATES and not as_days:
            raise columns.no_number(name)
        value = days(self._floats(name)) if dtype in _DATES else self._floats(name)
        if str(dtype) in _NARROW:
            for held, meant in plan.thresholds(name, _NARROW[str(dtype)], self._source.scalars).items():
                value = choose(self._floats(name) == number(held), meant, value)
        return or_nan(value)

    def _floats(self, name: str) -> nw.Expr:
        column, dtype = nw.col(self.aliases[name]), self._dtypes[name]
        if dtype.is_nested() or (dtype.is_temporal() and dtype not in _DATES):
            raise DataError(f"{name} must hold numbers, flags, dates or text, but it holds values of type {dtype}.")
        by_text = is_wide(dtype) and dtype == nw.Decimal and dtype.scale > _SAFE_SCALE
        return (column.cast(nw.String) if by_text else column).cast(nw.Float64)

    def _parsed(self, name: str, texts: Sequence[str], as_days: bool) -> nw.Expr:
        column = self.labels(name)
        read: Callable[[str], float | None] = columns.days_in if as_days else columns.number_in
        numbers = {text: read(text) for text in texts}
        self._refuse(column, [text for text, value in numbers.items() if value is None])
        spelt = {text: value for text, value in numbers.items() if value is not None and value == value}
        if name in self._text_days:
            return or_nan(days(nw.col(self._text_days[name]).cast(nw.Float64)))
        if len(spelt) > _MOST_SPELLINGS:
            raise DataError(
                f"{name} is a text column, but the model needs {'times' if as_days else 'numbers'}. Cast it."
            )
        result = number(math.nan)
        for text, value in spelt.items():
            result = choose(column == text, value, result)
        return result

    def _refuse(self, column: nw.Expr, texts: Sequence[str]) -> None:
        if texts:
            self.faults.append(column.is_in(texts[:_MOST_SPELLINGS]).fill_null(False))

    def equals(self, name: str, label: str) -> nw.Expr:
        """1 where the value is this label, 0 where it is another, and NaN where it is missing."""
        column, dtype, texts = self.labels(name), self._dtypes[name], self._table.texts(name)
        if texts is not None:
            self._refuse(column, [text for text in texts if text != label and text.lower() == label.lower()])
            same = _among(column, columns.spellings(label, texts))
        elif dtype in _DATES:
            same = column == nw.lit(columns.label_moment(name, label), nw.Int64)
        else:
            exact = columns.label_number(name, label)
            same = self._floats(name) == number(columns.rounded(float(exact), _NARROW.get(str(dtype), float)))
            has_few_digits = abs(exact) < EXACT_INTEGERS and Decimal(repr(float(exact))) == exact
            if not dtype.is_float() and (is_wide(dtype) or not has_few_digits):
                same = self._exactly(name, exact)
        return choose(column.is_null(), math.nan, same.cast(nw.Float64))

    def _exactly(self, name: str, exact: Decimal) -> nw.Expr:
        """By the engine's own spelling of the number, which is among those of the values that round to its float."""
        text = nw.col(self.aliases[name]).cast(nw.String)
        near = self.frame.select(text.alias("text")).filter(nw.col("text").cast(nw.Float64) == number(exact))
        found = self._table.fetch(near.unique())["text"].to_list()
        return _among(text, [each for each in found if Decimal(each) == exact])


def _is_date(text: str) -> bool:
    day = columns.days_in(text)
    return day is not None and not math.isnan(day)


def _among(column: nw.Expr, texts: Sequence[str]) -> nw.Expr:
    return column.is_in(texts) if len(texts) > 1 else column == texts[0] if texts else column.is_null()


def _with_microseconds(frame: Any, dtypes: dict[str, Any]) -> Any:
    """With these columns of dates or times as microseconds since 1970 began in UTC, whatever the session's zone."""
    if not dtypes:
        return frame
    if frame.implementation.is_duckdb():
        replaced = ", ".join(f"epoch_us({alias}) as {alias}" for alias in dtypes)
        return nw.from_native(frame.to_native().project(f"* replace ({replaced})"))
    if not frame.implementation.is_spark_like():
        return frame.with_columns(nw.col(*dtypes).dt.timestamp("us"))

    def in_spark(alias: str) -> str:
        if dtypes[alias] == nw.Date:
            return f"cast(unix_date({alias}) as bigint) * 86400000000"
        instant = alias if dtypes[alias].time_zone else f"cast(concat(cast({alias} as string), 'Z') as timestamp)"
        return f"unix_micros({instant})"

    every = [f"{in_spark(alias)} as {alias}" if alias in dtypes else alias for alias in frame.columns]
    return nw.from_native(frame.to_native().selectExpr(*every))

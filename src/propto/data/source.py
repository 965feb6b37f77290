"""The names that a model wants, found among keywords, a mapping and a table."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sized
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from propto.data import keywords
from propto.data.columns import Column, number_in, shown
from propto.data.summary import Summary
from propto.errors import DataError
from propto.language import limits
from propto.language.syntax import near_miss
from propto.model.structure import ROW, Shape, Wanted
from propto.numerics.special.elementary import MICROSECONDS_A_DAY

if TYPE_CHECKING:
    from propto.data.frames import Table

_COLUMN = Shape("column")
_PLAIN = (list, tuple, range, np.ndarray, np.generic, int, float, str)


def columns_in(name: str, value: Any) -> tuple[tuple[int, ...], list[Column]]:
    """The shape and the columns of any keyword's value. Only a series or a frame needs Narwhals."""
    if not isinstance(value, _PLAIN):
        from propto.data import frames

        if found := frames.columns_in(name, value):
            return found
    return keywords.columns_of(name, value)


class Source:
    """The data of one fit, opened but not yet reduced."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self.names = dict.fromkeys(wanted.variables + wanted.inputs + wanted.keys)
        self.shapes: dict[str, Shape] = {}  # the wanted names that were supplied
        self.scalars: dict[str, np.float64] = {}
        self.columns: tuple[str, ...] = ()  # everything that the table or mapping holds
        self.has_data = False  # whether a table, a mapping or any keyword other than a constant input was given
        self.held: dict[str, Column] = {}  # in memory, with a matrix as its columns
        self.summaries: dict[str, Summary] = {}
        self.table: Table | None = None
        self.weights: Column | str | None = None  # a name is that of a column of the table
        self.own_weights: Mapping[str, Column] = {}  # if there are none: each observed variable's, for rows in memory
        self.matched: frozenset[tuple[str, str]] = frozenset()  # columns, with labels that earlier batches had in them

    def supply(self, name: str, value: Any) -> None:
        if isinstance(value, Summary):
            if name not in self.wanted.variables:
                raise DataError(f"{name} is given as a Summary, but only an observed variable can be.")
            self.summaries[name], self.shapes[name] = value, _COLUMN
        else:
            self._hold(name, *columns_in(name, value), keyword=True)

    def supply_from(self, table: Table, name: str) -> None:
        if table.in_memory or name in self.wanted.constants + self.wanted.vectors:
            self._hold(name, *table.load(name), keyword=False)
        elif name in self.wanted.ranked:
            self.shapes[name] = Shape("column", keyword=False, labels=_ranks(table.distinct(name)))
        elif name in self.wanted.texts and name in self.wanted.variables:
            self.shapes[name] = Shape("column", keyword=False, labels=tuple(table.texts(name) or ()))
        else:
            dates = table.holds_dates(name) if name in self.wanted.may_be_dates else None
            self.shapes[name] = Shape("column", keyword=False, dates=dates)

    def holds_dates(self, name: str) -> bool:
        """Whether the model takes this name's values as dates."""
        return name in self.shapes and bool(self.shapes[name].dates)

    def loaded(self, name: str) -> Column:
        """A lazy frame's column, brought into memory."""
        assert self.table is not None
        with self.table.reading():
            return replace(self.table.column(name), as_days=self.holds_dates(name))

    def share(self, names: Iterable[str]) -> None:
        """Let other statements use those of these names that are a single observed number."""
        for name in names:
            if name not in self.scalars and name in self.wanted.variables and self.shapes[name].kind == "scalar":
                self.scalars[name] = self._checked(name, self.held[name].numbers()[0])

    def repeat(self, name: str) -> None:
        """Treat a scalar as a column that has its value on every row."""
        if self.shapes[name].kind == "scalar":
            self.scalars.pop(name, None)
            self.shapes[name] = replace(self.shapes[name], kind="column")

    def inherit(self, name: str, shape: Shape, entries: Mapping[str, float]) -> None:
        """Take a constant from earlier data."""
        self.shapes[name] = shape
        self.scalars.update({entry: np.float64(number) for entry, number in entries.items()})

    def _hold(self, name: str, shape: tuple[int, ...], columns: list[Column], keyword: bool) -> None:
        wanted = self.wanted
        if name in wanted.vectors and len(shape) == 1:
            shape, columns = keywords.split(name, columns[0].numbers()[None])
        if name in wanted.constants and shape:
            self._hold_constant(name, shape, columns)
            self.shapes[name] = Shape("constant", shape, keyword)
        elif len(shape) == 2:
            if name in wanted.keys:
                raise DataError(f"{name} names the groups, so it must be one column, but it has {shape[1]}.")
            self.held.update({column.name: column for column in columns})
            self.shapes[name] = Shape("matrix", shape[1:], keyword)
        else:
            column = self.held[name] = _as_dates(columns[0]) if name in wanted.ordered else columns[0]
            dates = column.holds_dates() if name in wanted.may_be_dates else None
            column.as_days = bool(dates)
            self.shapes[name] = Shape("column", (), keyword, (), dates) if shape else Shape("scalar", dates=dates)
            if name in wanted.ranked:
                self.shapes[name] = replace(self.shapes[name], labels=_ranks(column))
            if name in wanted.texts:
                self.repeat(name)  # labels are compared only on rows
                if column.levels is not None and name in wanted.variables:
                    self.shapes[name] = Shape("column", (), keyword, tuple(column.levels.tolist()))
            elif not shape and name in wanted.inputs:
                is_label = column.levels is not None or column.values.dtype.kind == "M"
                if dates or not (is_label and name in wanted.keys):
                    self.scalars[name] = self._checked(name, column.numbers()[0])

    def _hold_constant(self, name: str, shape: tuple[int, ...], columns: list[Column]) -> None:
        entries = np.array([column.numbers() for column in columns], dtype=float).T.reshape(shape)
        for index, number in np.ndenumerate(entries):
            entry = f"{name}[{','.join(map(str, index))}]"
            self.scalars[entry] = self._checked(entry, number)

    def _checked(self, name: str, number: Any) -> np.float64:
        number = np.float64(number)
        if number != number:
            offer = " Write inf for an interval that has no end." if name in self.wanted.may_be_infinite else ""
            raise DataError(f"{name} is missing, but the model needs a number.{offer}")
        if abs(number) == np.inf and name not in self.wanted.may_be_infinite:
            raise DataError(f"{name} = {shown(number)}, but it must be finite.")
        return number  # type: ignore[no-any-return]


def _as_dates(column: Column) -> Column:
    """Text that spells dates, as dates, so that an ordered key's labels are the same however they came."""
    if column.levels is None or not column.holds_dates():
        return column
    moments = np.rint(replace(column, as_days=True).numbers() * MICROSECONDS_A_DAY).astype("M8[us]")
    return replace(column, values=moments, levels=None)


def _ranks(column: Column) -> tuple[str, ...]:
    """A column's distinct numbers as text, or its labels if they are not all numbers."""
    if column.levels is not None and None in map(number_in, labels := column.levels.tolist()):
        return tuple(labels)
    numbers = np.unique(column.numbers().astype(float))
    return tuple(sorted(map(repr, (numbers[~np.isnan(numbers)][: limits.SIZE + 2] + 0.0).tolist())))


def open_source(
    data: Any,
    values: Mapping[str, Any],
    wanted: Wanted,
    *,
    weights: Any = None,
    encoding: str = "utf-8",
    usual_weights: str | None = None,
) -> Source:
    """Find the wanted names. `values` win over `data`, which is None, a path, a mapping or a frame.

    Without `weights`, the column named by `usual_weights` gives them, if there is one.
    """
    source = Source(wanted)
    names = source.names
    weight_name = usual_weights if weights is None else weights if isinstance(weights, str) else None
    if data is None and "data" in values and "data" not in (*names, weight_name):
        data, values = values["data"], {name: value for name, value in values.items() if name != "data"}
    for name in values:
        if name not in names and name != weight_name:
            raise DataError(f"The model does not use {name}.{_near_miss(name, names)}")
    if isinstance(data, Mapping):
        source.columns = tuple(map(str, data))
        values = {**data, **values}
    elif data is not None:
        sought = [name for name in (*names, weight_name) if name is not None and name not in values]
        source.table = _open_table(data, list(dict.fromkeys(sought)), wanted, encoding)
        source.columns, source.table.labelled = source.table.columns, wanted.keys + wanted.texts
    for name in names:
        if name in values:
            source.supply(name, values[name])
        elif source.table is not None and name in source.table.found:
            with source.table.reading():
                source.supply_from(source.table, name)
    if ROW in wanted.keys and ROW not in source.shapes:
        _number_rows(source, values)
    if weights is None and weight_name in (*values, *(source.table.found if source.table else ())):
        weights = weight_name
    if weights is not None:
        source.weights = _weights(source, weights, values)
    source.has_data = data is not None or any(
        shape.kind in ("column", "matrix") or name in wanted.variables for name, shape in source.shapes.items()
    )
    return source


def _number_rows(source: Source, values: Mapping[str, Any]) -> None:
    lengths = {len(column.values) for column in source.held.values() if not column.scalar}
    lengths |= {source.table.length()} if source.table else set()
    unused = (value for name, value in values.items() if name not in source.names and not isinstance(value, str))
    lengths = lengths or {len(value) for value in unused if isinstance(value, Sized) and np.iterable(value)}
    if len(lengths) > 1:
        raise DataError(f"The columns have {min(lengths)} and {max(lengths)} rows, so pass {ROW}= to number them.")
    source.supply(ROW, source.wanted.first_row + (np.arange(*lengths) if lengths else 0))


def _open_table(data: Any, names: list[str], wanted: Wanted, encoding: str) -> Table:
    if isinstance(data, str | os.PathLike):
        from propto.data.files.opening import open_path

        return open_path(os.fspath(data), names, wanted, encoding)
    from propto.data.frames import open_frame

    return open_frame(data, names)


def _weights(source: Source, weights: Any, values: Mapping[str, Any]) -> Column | str:
    name = "weights"
    if isinstance(weights, str):
        if weights not in values:
            if source.table is not None and weights in source.table.found:
                return weights
            raise DataError(f"There is no column {weights} to give the weights.{_near_miss(weights, source.columns)}")
        name, weights = weights, values[weights]
    shape, columns = columns_in(name, weights)
    if len(shape) > 1:
        raise DataError(f"The weights must be one column, but {name} has {shape[1]}.")
    return columns[0]


def _near_miss(name: str, known: Collection[str]) -> str:
    return near_miss(str(name), known) or (f" The names are {', '.join(known)}." if known else "")

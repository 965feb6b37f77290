"""One request's rows in a lazy frame: which of them are used, and which are at fault."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw

from propto.algebra.node import Expr
from propto.data import in_memory
from propto.data.columns import Column, label_value, nowhere, number_in
from propto.data.frames import TEXT, Table, series_column
from propto.data.groups import Groups, groups_of
from propto.data.plan import Plan, presence
from propto.data.rows import Rows
from propto.data.source import Source
from propto.data.translation import Translation, choose, number
from propto.errors import ProptoError

_MOST_SPELLINGS = 50  # of the numbers or flags in a text column


class LazyRows:
    """Queries see the table's columns under names of our own, and labels only as literals."""

    def __init__(
        self, plan: Plan, source: Source, table: Table, held: Mapping[str, Column], weights: Column | str | None
    ):
        self.plan, self.table = plan, table
        self._source, self._held, self._weights = source, held, weights
        names = [name for name in plan.names if name not in held and name not in source.scalars]
        names += [weights] if isinstance(weights, str) else []
        self._aliases = {name: f"c{place}" for place, name in enumerate(dict.fromkeys(names))}
        frame = table.renamed(self._aliases)
        self._dtypes = {name: frame.collect_schema()[alias] for name, alias in self._aliases.items()}
        self.faults: list[nw.Expr] = []  # each true on rows that are refused
        self.translation = Translation(frame, dict(source.scalars))
        self.values = self._define_symbols()
        self.keys = {f"k{place}": key for place, key in enumerate(plan.request.keys) if key not in held}
        for alias, key in self.keys.items():
            self.translation.column(self._key(key), alias)
        self.weight = None if weights is None else self.translation.column(self._weight(weights))
        self.wanted, self.used = self._select()

    def _define_symbols(self) -> dict[str, nw.Expr]:
        plan, held, translation = self.plan, self._held, self.translation
        values = {}
        asked = {name: (name, None) for name in plan.numbers if name not in translation.constants} | plan.matches
        for symbol, (name, label) in asked.items():
            if name in held:
                value = number((held[name].numbers() if label is None else held[name].equals(label))[0])
            else:
                value = self._numbers(name) if label is None else self._equals(name, label)
            values[symbol] = translation.define(symbol, value)
        for symbol in plan.condition.free:
            known = ~values[symbol].is_nan() if symbol in values else nw.lit(True)
            translation.define(presence(symbol), known.cast(nw.Float64))
        return values

    def _raw(self, name: str) -> nw.Expr:
        column = nw.col(self._aliases[name])
        return column.cast(nw.String) if self._dtypes[name] in TEXT else column

    def _numbers(self, name: str) -> nw.Expr:
        column, texts = self._raw(name), self.table.texts(name)
        if texts is None:
            if self._dtypes[name].is_temporal() or self._dtypes[name].is_nested():
                raise ProptoError(f"{name} holds values of type {self._dtypes[name]}, but the model needs numbers.")
            return column.cast(nw.Float64).fill_null(math.nan)
        numbers = {text: number_in(text) for text in texts}
        self._refuse_texts(column, [text for text, value in numbers.items() if value is None])
        spelt = {text: value for text, value in numbers.items() if value is not None}
        if len(spelt) > _MOST_SPELLINGS:
            raise ProptoError(f"{name} is a text column, but the model needs numbers. Cast it.")
        result = number(math.nan)
        for text, value in spelt.items():
            result = choose(column == text, value, result)
        return result

    def _refuse_texts(self, column: nw.Expr, texts: Sequence[str]) -> None:
        if texts:
            self.faults.append(column.is_in(texts[:_MOST_SPELLINGS]).fill_null(False))

    def _equals(self, name: str, label: str) -> nw.Expr:
        column, dtype, texts = self._key(name), self._dtypes[name], self.table.texts(name)
        if texts is not None:
            self._refuse_texts(column, [text for text in texts if text != label and text.lower() == label.lower()])
            same = column == label
        elif dtype.is_temporal():
            moment = label_value(name, label, dates=True).item()
            same = column.cast(nw.Datetime("us")) == nw.lit(moment).cast(nw.Datetime("us"))
        else:
            value = label_value(name, label, dates=False)
            same = column.cast(nw.Int64 if dtype.is_integer() and isinstance(value, int) else nw.Float64) == value
        return choose(column.is_null(), math.nan, same.cast(nw.Float64))

    def _key(self, name: str) -> nw.Expr:
        """The column, with null for every kind of missing value."""
        column, dtype = self._raw(name), self._dtypes[name]
        if dtype in TEXT:
            return nw.when(column != "").then(column)
        return nw.when(~column.is_nan()).then(column) if dtype.is_float() else column

    def _weight(self, weights: Column | str) -> nw.Expr:
        return self._numbers(weights) if isinstance(weights, str) else number(weights.numbers()[0])

    def _select(self) -> tuple[nw.Expr, nw.Expr]:
        open_ended = self._source.wanted.may_be_infinite
        wanted = ~self.pushed(self.plan.excluded, self.plan.condition)
        present = [~value.is_nan() for name, value in self.values.items() if name not in open_ended]
        present += [~nw.col(alias).is_null() for alias in self.keys]
        present += [nw.lit(self._held[key].absent() is None) for key in self.plan.request.keys if key in self._held]
        if self.weight is not None:
            self.faults.append((self.weight < 0) | (self.weight == math.inf))
            wanted = wanted & (self.weight != 0)
            present.append(~self.weight.is_nan())
        wanted = self.translation.column(wanted)
        used = self.translation.column(nw.all_horizontal(wanted, *present, ignore_nulls=False))
        for name, value in self.values.items():
            self.faults.append(used & (value.is_nan() if name in open_ended else ~value.is_finite()))
        return wanted, used

    def pushed(self, truth: Expr, written: Expr) -> nw.Expr:
        """A condition that only the back end can apply."""
        if not self.translation.knows(truth):
            raise ProptoError(f"{self.table.title} cannot compute {written} where the rows are. Add it as a column.")
        return self.translation.truth(truth)

    def groups(self, found: Any) -> Groups | None:
        """The groups of the rows that a query gave back."""
        keys = self.plan.request.keys
        fetched = {key: series_column(key, found[alias], nowhere) for alias, key in self.keys.items()}
        return groups_of([fetched.get(key) or self._held[key] for key in keys], len(found)) if keys else None

    def refusal(self, at_fault: nw.Expr) -> ProptoError:
        """Fetches one such row and reduces it in memory, which words the fault."""
        frame, ordered = self.translation.frame, self.table.ordered
        if ordered:
            frame = nw.from_native(frame.to_native().with_row_index("row"))
        found = self.table.fetch(frame.filter(at_fault).select(*self._aliases.values(), *["row"] * ordered).head(1))
        place = self.table.place(int(found["row"][0])) if ordered and len(found) else ""
        columns = {name: series_column(name, found[alias], lambda _: place) for name, alias in self._aliases.items()}
        weights = columns[self._weights] if isinstance(self._weights, str) else self._weights
        source = self._source
        try:
            rows = Rows(
                self.plan,
                columns | dict(self._held),
                len(found),
                source.scalars,
                source.wanted.may_be_infinite,
                weights,
                None,
            )
            in_memory.answer(rows)
        except ProptoError as error:
            return error
        values = ", ".join(f"{name} = {column.cell(0)}" for name, column in columns.items() if len(found))
        return ProptoError(f"{place or self.table.title}: {self.plan.request.name} is not valid at {values}.")


def floats(found: Any, name: str) -> Any:
    """A column of a query's result, in which the sum of no rows may be null."""
    return found[name].cast(nw.Float64).fill_null(0).to_numpy()

"""One request's rows in a lazy frame: which of them are used, and which are at fault."""

import math
from collections.abc import Mapping
from typing import Any

import narwhals as nw

from propto.algebra.node import Expr
from propto.data import in_memory
from propto.data.columns import Column, nowhere
from propto.data.frames import Table
from propto.data.groups import GroupCodes, groups_of
from propto.data.lazy.columns import LazyColumns
from propto.data.lazy.translation import Translation, number
from propto.data.plan import RowPlan, presence
from propto.data.rows import CheckedRows
from propto.data.source import Source
from propto.errors import DataError, ProptoError


class LazyRows:
    """Queries see the table's columns under names of our own, and labels only as literals."""

    def __init__(
        self, plan: RowPlan, source: Source, table: Table, held: Mapping[str, Column], weights: Column | str | None
    ):
        self.plan, self.table = plan, table
        self._source, self._held, self._weights = source, held, weights
        names = [name for name in plan.names if name not in held and name not in source.scalars]
        names += [weights] if isinstance(weights, str) else []
        self._columns = columns = LazyColumns(source, table, names)
        self.faults = columns.faults  # each true on rows that are refused
        self.translation = Translation(columns.frame, dict(source.scalars))
        self.values = self._define_symbols()
        self.keys = {f"k{place}": key for place, key in enumerate(plan.request.keys) if key not in held}
        for alias, key in self.keys.items():
            self.translation.column(columns.labels(key), alias)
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
                value = self._columns.numbers(name, plan) if label is None else self._columns.equals(name, label)
            values[symbol] = translation.define(symbol, value)
        for symbol in plan.condition.free:
            known = ~values[symbol].is_nan() if symbol in values else nw.lit(True)
            translation.define(presence(symbol), known.cast(nw.Float64))
        return values

    def _weight(self, weights: Column | str) -> nw.Expr:
        return self._columns.numbers(weights, self.plan) if isinstance(weights, str) else number(weights.numbers()[0])

    def gaps(self) -> Mapping[str, nw.Expr | None]:
        """For each column, the rows that `Provenance` counts as lacking it; None if those are all that are left out."""
        plan, open_ended = self.plan, self._source.wanted.may_be_infinite
        lacks = {symbol: value.is_nan() for symbol, value in self.values.items() if symbol not in open_ended}
        lacks |= {key: nw.col(alias).is_null() for alias, key in self.keys.items()}
        lacks |= {key: nw.lit(True) for key in plan.request.keys if key in self._held and self._held[key].absent()}
        if self._weights is not None and self.weight is not None:
            lacks[self._weights if isinstance(self._weights, str) else self._weights.name] = self.weight.is_nan()
        if len(lacks) == 1:
            return {plan.column_of(symbol): None for symbol in lacks}
        observed = {plan.column_of(symbol): lacks[symbol] for symbol in plan.observed if symbol in lacks}
        seen = nw.all_horizontal(self.wanted, *[~each for each in observed.values()], ignore_nulls=False)
        others = {plan.column_of(symbol): seen & lacking for symbol, lacking in lacks.items()}
        return others | {name: self.wanted & lacking for name, lacking in observed.items()}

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
            raise DataError(f"{self.table.title} cannot compute {written} where the rows are. Add it as a column.")
        return self.translation.truth(truth)

    def groups(self, found: Any) -> GroupCodes | None:
        """The groups of the rows that a query gave back."""
        keys = self.plan.request.keys
        fetched = {key: self._columns.fetched(key, found[alias], nowhere) for alias, key in self.keys.items()}
        return groups_of([fetched.get(key) or self._held[key] for key in keys], len(found)) if keys else None

    def refusal(self, at_fault: nw.Expr) -> ProptoError:
        """Fetches one such row and reduces it in memory, which words the fault."""
        aliases = self._columns.aliases
        frame, ordered = self.translation.frame, self.table.ordered
        if ordered:
            frame = nw.from_native(frame.to_native().with_row_index("row"))
        found = self.table.fetch(frame.filter(at_fault).select(*aliases.values(), *["row"] * ordered).head(1))
        place = self.table.place(int(found["row"][0])) if ordered and len(found) else ""
        columns = {name: self._columns.fetched(name, found[alias], lambda _: place) for name, alias in aliases.items()}
        weights = columns[self._weights] if isinstance(self._weights, str) else self._weights
        source = self._source
        try:
            rows = CheckedRows(
                self.plan,
                columns | dict(self._held),
                len(found),
                source.scalars,
                source.wanted.may_be_infinite,
                weights,
                None,
            )
            in_memory.answer(rows)
        except DataError as error:
            return error
        values = ", ".join(f"{name} = {column.cell(0)}" for name, column in columns.items() if len(found))
        return DataError(f"{place or self.table.title}: {self.plan.request.name} is not valid at {values}.")


def floats(found: Any, name: str) -> Any:
    """A column of a query's result, in which the sum of no rows may be null."""
    return found[name].cast(nw.Float64).fill_null(0).to_numpy()

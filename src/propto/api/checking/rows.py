"""A fit's rows, given again, and their folds."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from propto.api.fitted import Fitted
from propto.api.guard import guarded
from propto.api.options import checked_texts
from propto.api.prediction import with_constants
from propto.arrays import Array
from propto.data import Source, open_source
from propto.data.columns import refusal
from propto.data.groups import groups_of
from propto.data.rows import common_length
from propto.errors import DataError, ProptoError
from propto.inference.labels import Labels
from propto.language.syntax import near_miss
from propto.model.structure import ROW, Wanted
from propto.validation.folds import Folds, HeldOut
from propto.validation.leave_out import LeftOut
from propto.validation.observed import Observed, observed_in
from propto.validation.own_data import checked_rows, in_memory


class OwnRows:
    """`keys` are the columns that name each fold."""

    @guarded
    def __init__(self, post: Fitted, data: Any, by: Any, values: Mapping[str, Any]) -> None:
        values, wanted = dict(values), post.model.wanted
        weights, encoding = values.pop("weights", None), values.pop("encoding", "utf-8")
        if post.history.discounted:
            raise ProptoError("The fit has discounted some of its rows, so no data can be those that it holds.")
        self.by = tuple(dict.fromkeys(checked_texts(by, "by")))
        used = {*post.model.names, weights if isinstance(weights, str) else ""}
        data = _collected(data, [*used, post.history.weights or "", *self.by])
        own = {name: each for name, each in values.items() if name in used or name not in self.by}
        source = open_source(data, own, wanted, weights=weights, encoding=encoding, usual_weights=post.history.weights)
        if not source.has_data:
            raise ProptoError(
                "A fit does not keep its rows, so pass the data too, as in post.loo(table) or data=table."
            )
        with_constants(post, source)
        self.source = in_memory(source)
        self.joint = copy.copy(post.joint)
        self.joint.reduced = checked_rows(post.joint, self.source)
        self.observed = observed_in(post.joint, self.source)
        if not self.observed:
            raise DataError("The fit has no rows.")
        self.keys: dict[str, Array]
        if self.by:
            given = {name: each for name, each in values.items() if name in self.by}
            self.folds = self._by_groups(
                open_source(data, given, Wanted((), (), self.by, (), (), ()), encoding=encoding)
            )
        else:
            self.folds = self._by_rows()

    def _by_rows(self) -> Folds:
        """Variables of the same length share their rows, unless each is a single number."""
        tables: dict[Any, list[Observed]] = {}
        for each in self.observed:
            tables.setdefault(each.length if each.length > 1 else each.name, []).append(each)
        held: dict[Observed, HeldOut] = {}
        places: list[Array] = []
        counts, self._tables = [], sorted(tables.values(), key=lambda table: (table[0].length, table[0].name))
        for table in self._tables:
            weight = np.zeros(table[0].length)
            for each in table:
                weight[each.place] = each.weight
            fold = np.cumsum(weight > 0) - 1 + sum(map(len, places))
            held |= {each: HeldOut.of(each, fold[each.place], whole=False) for each in table}
            places.append(np.flatnonzero(weight))
            counts.append(weight[places[-1]])
        self._table_of = np.repeat(np.arange(len(places)), [*map(len, places)])
        self.keys = {ROW: np.concatenate(places) + 1}
        if len(places) > 1:
            names = np.array([", ".join(each.name for each in table) for table in self._tables])
            self.keys = {"variable": names[self._table_of], **self.keys}
        return Folds(tuple(held[each] for each in self.observed), np.concatenate(counts))

    def _by_groups(self, source: Source) -> Folds:
        for name in (name for name in self.by if name not in source.shapes):
            raise DataError(f"There is no column {name} to leave out by.{near_miss(name, source.columns)}")
        columns = in_memory(source).held
        length = common_length(columns, "by")
        groups = groups_of([columns[name] for name in self.by], length)
        beside = [each for each in self.observed if each.length == length]
        if not beside:
            raise DataError(f"by= has {length:,} rows, but {self.observed[0].name} has {self.observed[0].length:,}.")
        for each in beside:
            if len(blank := each.place[groups.codes[each.place] < 0]):
                raise refusal(each.where(int(blank[0])), f"{' or '.join(self.by)} is missing, so the row has no group.")
        seen = np.unique(np.concatenate([groups.codes[each.place] for each in beside]))
        self.keys = {name: labels[seen] for name, labels in zip(self.by, groups.labels, strict=True)}
        folds = [
            np.searchsorted(seen, groups.codes[each.place]) if each in beside else np.full(len(each.place), -1)
            for each in self.observed
        ]
        return Folds(
            tuple(HeldOut.of(*each, whole=True) for each in zip(self.observed, folds, strict=True)), np.ones(len(seen))
        )

    def words(self, fold: int) -> str:
        """A group's labels, or a row's line in its file."""
        if self.by:
            return (
                f"{', '.join(self.by)} = {Labels(self.by, tuple(self.keys.values()), self.folds.count).written(fold)}"
            )
        first, where = (table := self._tables[self._table_of[fold]])[0], table[0].where(int(self.keys[ROW][fold]) - 1)
        return where if len(self._tables) == 1 and where else f"{where} of {first.name}" if where else first.name

    def cells(self, fold: int) -> str:
        """A row's observed values."""
        held, names = self.source.held, list[str]()
        for each in (each.rows for each in self.folds.variables if (each.fold == fold).any()):
            names += dict.fromkeys(map(each.plan.column_of, each.plan.observed))
        place = int(self.keys[ROW][fold]) - 1
        return ", ".join(f"{name} = {held[name].cell(place)}" for name in names if name in held)

    def size_of(self, fold: int) -> int:
        return max(int(np.count_nonzero(each.fold == fold)) for each in self.folds.variables)

    def left_out(self, only: Array | None = None) -> LeftOut:
        return LeftOut(self.source, self.folds, not self.by, self.words, only)


def _collected(data: Any, names: Sequence[str]) -> Any:
    """A frame whose rows have no order is fetched whole, so that its columns stay side by side."""
    if data is None or isinstance(data, Mapping | str) or hasattr(data, "__fspath__"):
        return data
    from propto.data.frames import open_frame

    table = open_frame(data, list(dict.fromkeys(filter(None, names))))
    with table.reading():
        return data if table.ordered else table.fetch(table.renamed({name: name for name in table.found})).to_native()

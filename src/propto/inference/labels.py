"""The groups of some key columns, and finding one by its labels."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from propto.arrays import Array, distinct_rows
from propto.caching import cached_property
from propto.data.columns import column_of, days_in, number_in, shown
from propto.data.label_types import matches
from propto.data.request import Reduced
from propto.errors import DataError, ModelError
from propto.model.structure import Parameter, Structure


@dataclass(frozen=True)
class Labels:
    keys: tuple[str, ...]
    columns: tuple[Array, ...]  # sorted
    rows: Array  # how many each group has, in the observed variable that has most

    @property
    def size(self) -> int:
        return len(self.rows)

    def written(self, group: int) -> str:
        """As in a query: 'North', 3."""
        values = [column[group] for column in self.columns]
        return ", ".join(str(v) if np.asarray(v).dtype.kind in "iuf" else repr(str(v)) for v in values)

    def find(self, labels: Sequence[str | float]) -> int:
        matching = np.ones(self.size, dtype=bool)
        for key, column, label in zip(self.keys, self.columns, labels, strict=True):
            same = matches(column, _text(label))
            if not same.any():
                known = [str(value) for value in np.unique(column)[:5000]]
                close = difflib.get_close_matches(_text(label), known, 1)
                listing = ", ".join(map(repr, known[:8])) + (", ..." if len(known) > 8 else "")
                advice = f"Did you mean {close[0]!r}?" if close else f"It has {listing}."
                raise ModelError(f"{key} has no group {_text(label)!r}. {advice}")
            matching &= same
        if not matching.any():
            raise ModelError(
                f"No row has {' and '.join(f'{k} = {_text(v)}' for k, v in zip(self.keys, labels, strict=True))}."
            )
        return int(matching.argmax())

    @cached_property
    def are_dates(self) -> bool:
        """Of the last key, as is all that follows, which serves a process along it."""
        return bool(column_of(self.keys[-1], self.columns[-1]).holds_dates())

    @cached_property
    def positions(self) -> Array:
        """As numbers, with dates in days."""
        key, labels = self.keys[-1], self.columns[-1]
        if labels.dtype.kind == "U":
            found = np.array([*map(days_in if self.are_dates else number_in, labels.tolist())], dtype=float)
        else:
            found = replace(column_of(key, labels), as_days=True).numbers().astype(float)
        if not np.isfinite(found).all():
            raise DataError(
                f"{key} = {shown(labels[np.isfinite(found).argmin()])}, but a RandomWalk, AR1 or Smooth runs along its "
                "last key, which must hold finite numbers, or dates such as '2024-01-31'."
            )
        return found

    def position_of(self, label: str | float) -> float:
        number = (days_in if self.are_dates else number_in)(_text(label) if label == label else "")
        if number is None or not np.isfinite(number):
            needs = "a date such as '2024-01-31'" if self.are_dates else "a finite number"
            raise ModelError(f"{self.keys[-1]} must be {needs}, as in the fit, but here it is {label!r}.")
        return number

    @cached_property
    def copies(self) -> Array:
        """Each group's number among the distinct labels of the other keys."""
        return distinct_rows(list(self.columns[:-1]) or [np.zeros(self.size)])[1]

    @cached_property
    def previous(self) -> Array:
        """The group before each in its copy. The first has itself."""
        order, found = np.lexsort((self.positions, self.copies)), np.arange(self.size)
        same = np.diff(self.copies[order]) == 0
        found[order[1:][same]] = order[:-1][same]
        return found

    def in_copy(self, labels: Sequence[str | float]) -> Array:
        """The groups that have these labels of the other keys, in order."""
        first = Labels(self.keys[:-1], self.columns[:-1], self.rows).find(labels) if labels else 0
        groups = np.flatnonzero(self.copies == self.copies[first]) if self.size else np.arange(0)
        return groups[np.argsort(self.positions[groups], kind="stable")]


class Groupings:
    """The `Labels` of any keys in one set of data, each found on first use."""

    def __init__(self, reduced: Reduced, structure: Structure) -> None:
        self._reduced, self._observations = reduced, structure.observations
        self._keys = {each.name: each.keys for each in structure.parameters}
        self._views = [each for each in structure.parameters if each.of]
        self._found: dict[tuple[str, ...], Labels] = {}

    def __call__(self, keys: tuple[str, ...]) -> Labels:
        return self._found.get(keys) or self._found.setdefault(keys, self._among_observed(keys))

    def columns(self, keys: tuple[str, ...], of_data: bool) -> tuple[Array, ...]:
        """The groups that statistics run over, or else those that parameters do."""
        return self._reduced.labels[keys] if of_data and keys in self._reduced.labels else self(keys).columns

    def places(self, keys: tuple[str, ...], finer: tuple[str, ...], of_data: bool) -> Array:
        """For each of the groups that `columns` gives for the `finer` keys, the place of its group of `keys`."""
        return places_among(keys, self(keys).columns, *self._holding(keys, finer, of_data))

    def places_of(self, parameter: Parameter, finer: tuple[str, ...], of_data: bool) -> Array:
        """Likewise, among a parameter's own groups, or for a view among those of the parameter that it shows."""
        own = self._keys[parameter.of] if parameter.of else parameter.keys
        places = places_among(parameter.keys, self(own).columns, *self._holding(parameter.keys, finer, of_data))
        return np.asarray(self(own).previous[places]) if parameter.is_lag else places

    def _holding(
        self, keys: tuple[str, ...], finer: tuple[str, ...], of_data: bool
    ) -> tuple[tuple[str, ...], tuple[Array, ...]]:
        """The finer groups, with any of `keys` that they lack, as the district that each school is in."""
        columns = self.columns(finer, of_data)
        if not (more := tuple(key for key in keys if key not in finer)):
            return finer, columns
        both = self(finer + more)
        first, group = distinct_rows(list(both.columns[: len(finer)]))
        if len(first) < both.size:
            one, other = np.flatnonzero(group == np.bincount(group).argmax())[:2]
            raise DataError(
                f"A prior for each {' and '.join(finer)} uses {' and '.join(more)}, so that must have one value in "
                f"each group, but the rows have both ({both.written(one)}) and ({both.written(other)}). "
                f"If the labels are reused, write [{', '.join(more + finer)}]."
            )
        if len(first) < len(columns[0]):
            raise DataError(f"Some {' and '.join(finer)} has no row that gives its {' and '.join(more)}.")
        places = places_among(finer, both.columns[: len(finer)], finer, columns)
        return both.keys, tuple(column[places] for column in both.columns)

    def _among_observed(self, keys: tuple[str, ...]) -> Labels:
        """From the observed variables that are grouped by these keys or their stand-ins, and perhaps by others too."""
        labels, statistics = self._reduced.labels, self._reduced.statistics
        using = [
            (place, each.keys, names)
            for place, each in enumerate(self._observations)
            for names in dict.fromkeys([keys, *(view.keys for view in self._views if self._keys[view.of] == keys)])
            if set(names) <= set(each.keys)
        ]
        if not using:
            raise ModelError(f"No observed variable is grouped by {' and '.join(keys)}, so there are no such groups.")
        rows = [statistics[place].rows for place, _, _ in using]
        if all(own == names == keys for _, own, names in using):
            return Labels(keys, labels[keys], rows[0] if len(using) == 1 else np.max(rows, axis=0))
        columns = [
            np.concatenate([labels[own][own.index(names[n])] for _, own, names in using]) for n in range(len(keys))
        ]
        first, group = distinct_rows(columns)
        counts = np.zeros((len(statistics), len(first)), dtype=np.int64)
        np.add.at(counts, (np.repeat([place for place, _, _ in using], [*map(len, rows)]), group), np.concatenate(rows))
        return Labels(keys, tuple(column[first] for column in columns), counts.max(axis=0))


def places_among(
    keys: tuple[str, ...], columns: Sequence[Array], finer: tuple[str, ...], own: Sequence[Array]
) -> Array:
    """For each group of the `finer` keys, whose labels are `own`, the place of the group of `keys` that holds it."""
    size = len(columns[0])
    kind = distinct_rows([np.concatenate([c, own[finer.index(key)]]) for key, c in zip(keys, columns, strict=True)])[1]
    place = np.zeros(len(kind), dtype=np.intp)
    place[kind[:size]] = np.arange(size)
    return np.asarray(place[kind[size:]])


def as_label(value: Any) -> str | float:
    """An entry of a column of labels, as a query would give it."""
    return value.item() if value.dtype.kind in "iufb" else str(value)


def _text(label: str | float) -> str:
    return label if isinstance(label, str) else repr(float(label)) if label % 1 else str(int(label))

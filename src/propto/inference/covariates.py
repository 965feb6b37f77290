"""Each group's value of a covariate, from its least and greatest values in the group's rows, which must agree."""

from __future__ import annotations

from typing import Any

import numpy as np

from propto.algebra.program import Environment
from propto.arrays import Array
from propto.data import Source
from propto.data.columns import shown
from propto.errors import DataError
from propto.inference.labels import Groupings, Labels
from propto.kernel.kernel import Kernel
from propto.model.structure import Covariate


class VaryingCovariateError(DataError):
    """A covariate has two values in one group."""

    covariate: Covariate
    labels: list[Any]
    values: tuple[float, float]

    def with_rows(self, source: Source) -> DataError:
        """The same refusal, which also shows two rows that differ."""
        value, keys = self.covariate
        own, *others = (source.held.get(name) or source.loaded(name) for name in (*value.free, *keys))
        numbers, inside = own.equals(value.value) if value.op == "is" else own.numbers(), np.True_
        for column, label in zip(others, self.labels, strict=True):
            inside = inside & ((column.values if column.levels is None else column.levels[column.values]) == label)
        rows = sorted(int(row) for each in self.values for row in np.flatnonzero(inside & (numbers == each))[:1])
        cells = [f"{own.place(row)} has {own.name} = {own.cell(row)}" for row in rows]
        return DataError(f"{self} For example, {', but '.join(cells)}." if len(cells) == 2 else str(self))


def covariate_values(kernel: Kernel, labels: Groupings, environment: Environment) -> dict[str, Array]:
    found = {}
    for name, covariate in kernel.structure.covariates.items():
        groups = labels(covariate.keys)
        ends = np.full((2, groups.size), np.inf)
        for keys, *minima in kernel.extremes[name]:
            for end, least in zip(ends, minima, strict=True):
                np.minimum.at(end, labels.places(covariate.keys, keys, True), environment[least.name])
        if (differ := ends[0] != -ends[1]).any():
            group = int(differ.argmax())
            raise _refusal(covariate, groups, group, ends[0, group], -ends[1, group])
        if len(labels.columns(covariate.keys, True)[0]) != groups.size:
            raise DataError(f"To use {covariate.value} by group, every observed variable needs the same groups.")
        found[name] = ends[0]
    return found


def _refusal(covariate: Covariate, groups: Labels, group: int, least: float, most: float) -> DataError:
    keys = " and ".join(covariate.keys)
    rule = f"A prior or quantity for each {keys} uses {covariate.value}, so that must have one value in each group"
    if least > most:
        return DataError(f"{rule}, but {keys} {groups.written(group)} has no complete row. Drop its rows.")
    error = VaryingCovariateError(
        f"{rule}, but in {keys} {groups.written(group)} it is both {shown(least)} and {shown(most)}. "
        "What varies by row belongs in the statement of the observed variable, or in a quantity without brackets."
    )
    error.covariate, error.labels, error.values = covariate, [each[group] for each in groups.columns], (least, most)
    return error

"""`Posterior.loo`, and its result."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from propto.api.checking.rows import OwnRows
from propto.api.fitted import Fitted
from propto.api.guard import guarded
from propto.arrays import Array
from propto.caching import cached_property
from propto.validation.residuals import own_generator, randomised
from propto.validation.scores import standard_error
from propto.views.leave_out import LeftOutSummary, WorstFold

if TYPE_CHECKING:
    import polars as pl

_WORST = 5


class LeaveOneOut:
    """How well a model predicts each row, or each group, from all the others.

    `elpd` is the total of their log densities, and `se` its standard error over such data. `error` bounds the
    numerical error of any one of them, and `total_error` that of `elpd`. `routes` counts how they were found.
    """

    def __init__(self, rows: OwnRows) -> None:
        self._rows, self._found = rows, rows.left_out()
        found, count = self._found, rows.folds.count
        self.elpd, self.se = float(count @ found.elpd), standard_error(found.elpd, count)
        self.error, self.total_error, self.routes = float(found.error.max()), found.total_error, found.routes

    @cached_property
    @guarded
    def _pits(self) -> dict[str, Array]:
        """In one column, unless a row has several observed values."""
        variables, size = self._rows.folds.variables, self._rows.folds.size
        apart = np.bincount(np.concatenate([each.fold for each in variables])).max() > 1
        columns: dict[str, Array] = {}
        generator = own_generator()
        for each, forecast in zip(variables, self._found.forecasts, strict=True):
            column = columns.setdefault(f"pit_{each.rows.name}" if apart else "pit", np.full(size, np.nan))
            column[each.fold] = randomised(forecast, generator)
        return columns

    @cached_property
    def table(self) -> pl.DataFrame:
        """A line for each row or group: its `elpd`, a row's `pit`, the `error` of the first, and any `weight`."""
        import polars as pl

        rows, count = self._rows, self._rows.folds.count
        numbers = {"elpd": self._found.elpd, **({} if rows.by else self._pits), "error": self._found.error}
        numbers |= {"weight": count} if (count != 1).any() else {}
        keys = [pl.Series(f"{name}_group" if name in numbers else name, each) for name, each in rows.keys.items()]
        return pl.DataFrame([*keys, *(pl.Series(name, each, nan_to_null=True) for name, each in numbers.items())])

    def _worst(self) -> Array:
        elpd = self._found.elpd
        some = np.flatnonzero(elpd <= np.partition(elpd, min(_WORST, len(elpd)) - 1)[min(_WORST, len(elpd)) - 1])
        return some[np.argsort(elpd[some], kind="stable")][:_WORST]

    def _summary(self) -> LeftOutSummary:
        rows, elpd = self._rows, self._found.elpd
        worst = [
            WorstFold(rows.words(fold), f"{rows.size_of(fold):,}" if rows.by else rows.cells(fold), elpd[fold])
            for fold in self._worst().tolist()
        ]
        numbers = self.elpd, self.se, float(np.median(elpd)), self.error, self.total_error
        return LeftOutSummary(rows.by, float(rows.folds.count.sum()), *numbers, self.routes, worst)

    def __repr__(self) -> str:
        return self._summary().as_text()

    def _repr_html_(self) -> str:
        return self._summary().as_html()

    @guarded
    def plot(self, ax: Any = None) -> Any:
        """Draw each row's elpd with the worst ones named, and the rows' residuals, and return the figure."""
        from matplotlib.axes import Axes

        from propto.views.figures.checks import elpd_chart, normal_scores_chart
        from propto.views.plots.sheet import on_screen

        rows = self._rows
        cut = " = " if rows.by else ", "  # which leaves a group's label, or a row's line
        named = {fold: rows.words(fold).rpartition(cut)[2] for fold in self._worst()[:3].tolist()}
        charts = [elpd_chart(", ".join(rows.by) or "row", self._found.elpd, rows.keys.get("row"), named)]
        if not rows.by and not isinstance(ax, Axes):
            pits = np.concatenate(list(self._pits.values()))
            charts += [normal_scores_chart(pits[~np.isnan(pits)])] if not np.isnan(pits).all() else []
        return on_screen([charts], ax)


@guarded
def loo(post: Fitted, data: Any, by: Any, values: Mapping[str, Any]) -> LeaveOneOut:
    return LeaveOneOut(OwnRows(post, data, by, values))

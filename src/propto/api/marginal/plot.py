"""The plot of one marginal."""

from __future__ import annotations

from typing import Any

import numpy as np

from propto.api.marginal.frozen_law import FrozenLaw
from propto.api.options import checked_probability, refuse_unknown
from propto.arrays import Array
from propto.data.source import columns_in
from propto.errors import DataError, ProptoError
from propto.views.figures.density import law_chart
from propto.views.figures.overview import Shown, overview, runs_along_key
from propto.views.figures.prediction import predictive_chart
from propto.views.plots.sheet import on_axes


@np.errstate(all="ignore")
def plot_marginal(
    marginal: FrozenLaw,
    ax: Any = None,
    kind: str | None = None,
    prob: float = 0.95,
    prior: bool = True,
    data: Any = None,
    **unknown: Any,
) -> Any:
    """The axes, with a density, or for groups a forest. `data` are values to set beside a predictive distribution."""
    refuse_unknown(unknown, "ax, kind, prob, prior and data")
    name, law, keys, prob = marginal.name, marginal.law, marginal.query.keys, checked_probability(prob)
    if data is not None:
        if marginal.of_parameters or keys:
            raise ProptoError("data= goes with one predictive distribution, as in post.predictive('x').plot(data=x).")
        return on_axes(predictive_chart(name, law, _observed(data)), ax)
    if not (marginal.of_parameters or keys):
        return on_axes(law_chart(name, law, prob, "predictive"), ax)
    if kind == "shrinkage" and not marginal.of_parameters:
        raise ProptoError("A prediction has no raw estimates, and so no shrinkage plot.")
    if not (kind or runs_along_key(marginal.joint, marginal.query)):
        kind = "forest" if keys else "density"
    return on_axes(overview(marginal.joint, [Shown(name, law, marginal.query)], kind, prob, prior)[0][0], ax)


def _observed(data: Any) -> Array:
    shape, columns = columns_in("data", data)
    values = np.asarray(columns[0].numbers(), dtype=float) if len(shape) == 1 else np.empty(0)
    if not np.isfinite(values).any():
        raise DataError("data must be one column of numbers, with at least one row.")
    return values[np.isfinite(values)]

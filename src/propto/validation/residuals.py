"""Randomised quantile residuals (Dunn and Smyth, 1996), and replicates of the rows."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.decision.simulation.prior_predictive import drawn
from propto.validation.observed import Observed


def own_generator() -> np.random.Generator:
    """Always the same, but from no seed that data are likely to have been simulated from."""
    return np.random.default_rng([17_320_508, 1996])


def randomised(forecast: Array, generator: np.random.Generator) -> Array:
    """A uniform draw among the levels of the distribution function that each row may have."""
    below, tied, _ = forecast
    return np.asarray(np.clip(below + tied * generator.random(len(below)), 0, 1))


def replicates(rows: Observed, draws: Mapping[str, Array], generator: np.random.Generator) -> Array:
    """A new, uncensored value of each row for each draw of the parameters. A label is its position."""
    assert rows.distribution is not None
    shape = len(next(iter(draws.values()))), len(rows.place)
    known = dict.fromkeys((name for name, _ in rows.plan.matches.values()), 0.0) | rows.known(draws)
    known |= {name: evaluate(e, known) for name, e in rows.joint.plan.fixed.items() if e.free <= known.keys()}
    return drawn(rows.distribution, known, shape, generator)


def recorded_range(rows: Observed) -> tuple[Array, Array]:
    """Each row's value lies above the first and at or below the second, or at both."""
    value, code = rows.of_data(rows.value), rows.of_data(rows.censoring)
    return np.where(code == 2, -np.inf, value), np.select([code == 1, code >= 3], [np.inf, value + (code - 3)], value)

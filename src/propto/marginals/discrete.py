"""The law of a function of discrete variables, by enumeration of their values.

A range of integers may run on beyond the values that have any mass to speak of. The list then gives most
probabilities and all quantiles, and Rao-Blackwellisation gives the moments and the far tails.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from propto import laws
from propto.algebra.program import evaluate
from propto.arrays import Array, offsets_of
from propto.engines.nodes import Resolution
from propto.laws.law import Law
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.law import RaoBlackwell
from propto.marginals.rao_blackwell.product_rule import evaluated
from propto.numerics.refinement import OverBudgetError
from propto.routing import Shortcut

_FAR_TAIL, _MOST_FAR_TAILS = 1e-9, 16


def listed_law(averaging: Averaging, text: str) -> Law | None:
    """The values themselves, if there is no variable to treat exactly, or all are discrete and few."""
    value, variables, size = averaging.question.value, averaging.question.variables, len(averaging.groups)
    if not variables and not averaging.question.keys:
        return laws.Atoms(np.full((1, 1), float(evaluate(value, averaging.joint.environment))), np.zeros((1, 1)))
    if averaging.last and (averaging.is_random or not all(v.step.is_discrete for v in variables)):
        return None
    if averaging.last and not Shortcut.LISTED_VALUES.take():
        return None
    try:
        points, (value,) = averaging.nodes(variables, [value], Resolution(level=3), np.arange(size))
    except OverBudgetError:
        return None
    integers = [v.names[0] for v in variables if v.step.spans]
    if any((points.values[name] % 1 != 0).any() for name in integers):  # a long range, which nodes only stand for
        return None
    place = np.arange(len(points.owner)) - offsets_of(points.owner, size)[points.owner]
    values, weights = np.zeros((place.max() + 1, size)), np.full((place.max() + 1, size), -np.inf)
    values[place, points.owner], weights[place, points.owner] = (
        evaluated(averaging.joint, points, value)[0],
        points.log_weight,
    )
    return ListedValues(values, weights, RaoBlackwell(averaging, text)) if integers else laws.Atoms(values, weights)


class ListedValues(laws.Atoms):
    """Whatever hangs on the far tails comes from `whole`."""

    def __init__(self, values: Array, log_weights: Array, whole: Law) -> None:
        super().__init__(values, log_weights)
        self._whole = whole

    def take(self, members: Array) -> ListedValues:
        return ListedValues(self._values[:, members], self._log_weights[:, members], self._whole.take(members))

    def support(self) -> tuple[Array, Array]:
        return self._whole.support()

    def _with_far_tail(self, listed: Array, exact: Callable[[Array], Array], x: Array) -> Array:
        far = listed < _FAR_TAIL
        return np.where(far, exact(x), listed) if 0 < far.sum() <= _MOST_FAR_TAILS else listed

    def cdf(self, x: Array) -> Array:
        return self._with_far_tail(super().cdf(x), self._whole.cdf, x)

    def sf(self, x: Array) -> Array:
        return self._with_far_tail(super().sf(x), self._whole.sf, x)

    def mean(self) -> Array:
        return self._whole.mean()

    def var(self) -> Array:
        return self._whole.var()

    def moment_errors(self) -> Array:
        return self._whole.moment_errors()

"""How far a marginal's numbers may be from the true ones.

An error is a bound, in posterior sd; for anything sampled, it is three standard errors. A law knows the error of its
own averages and searches. To that is added what it cannot see: the errors of the integrals beneath it, and rounding.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.step import Method, least_exact
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.laws.law import Law
from propto.model import Query
from propto.numerics.tolerances import ROUNDING

_AS_FORMULA = 2e-8  # the cautious error of a function of one formula, whose nodes agree to 1e-9
_UNSEEN = 1e-10  # below which the agreement of two rules says little about either
_QUANTILE_RATIO = 35.0  # ripples in a fitted density cancel in a mean, but move a quantile up to this much more
_SAMPLED_QUANTILE_RATIO = 5.0
_MEDIAN, _QUARTILES = np.array([[0.5]]), np.array([[0.25], [0.75]])


class Accuracy:
    """Each array has an entry for each member of the law. Callers silence NumPy's warnings."""

    def __init__(self, law: Law, joint: Joint, query: Query | None) -> None:
        """Without a query, the law may rest on any of the posterior's steps."""
        self._law, self._steps = law, joint.steps
        if query is not None:
            self._steps = joint.ancestors(query.value.free | {pick.parameter for pick in query.picks.values()})
        curves = [step for step in self._steps if step in joint.curves.values()]
        exact = [step for step in self._steps if step.method != "sampling" and step not in curves]
        self._truncated = max((step.error for step in curves), default=0.0)  # which moves quantiles as it does the mean
        self._integrated = max((step.error_in(joint) for step in exact), default=0.0)
        self._integrated += joint.rounding
        self._of_samples = max((step.error for step in self._steps if step.method == "sampling"), default=0.0)
        self._sampled = 0.0 if law.is_sampled() else self._of_samples  # a sampled law has counted it

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        """The mean and the sd, and their errors. The sd is NaN where it is infinite or refused."""
        with suppress(ProptoError):
            mean, sd, errors = self._law.mean(), np.sqrt(self._law.var()), self._law.moment_errors()
            return mean, np.where(np.isfinite(sd + mean), np.fmax(sd, errors[1]), np.nan), errors
        blank = np.full(self._law.size, np.nan)
        return blank, blank, np.array([blank, blank])

    @cached_property
    def _unit(self) -> Array:
        """The sd; where there is none, half the interquartile range."""
        sd = self._moments[1]
        return (
            np.where(np.isnan(sd), np.diff(self._law.ppf(_QUARTILES), axis=0)[0] / 2, sd) if np.isnan(sd).any() else sd
        )

    def _quantile_errors(self, q: Array) -> Array:
        """A discrete quantile is exact, unless its level is within the error of a jump."""
        return np.zeros(self._law.size) if self._law.kind == "discrete" else self._law.quantile_errors(q).max(axis=0)

    def _relative(self, own: Array, centre: Array, integrated: float, sampled: float) -> Array:
        """In closed form, what is too small to be seen counts as a formula's rounding, which is never stated."""
        integrated += self._truncated
        closed = least_exact(self._steps) == "closed form"
        if closed and not integrated and not own.any():
            return np.zeros(self._law.size)
        size = np.where(np.isfinite(centre), np.abs(centre), 0.0)
        own, rounding = np.where(self._unit > 0, [own, 2 * ROUNDING * size] / self._unit, 0.0)
        seen = own + integrated + sampled
        return np.where(closed & (seen < _AS_FORMULA), 0.0, seen + rounding + _UNSEEN)

    @cached_property
    def of_mean(self) -> Array:
        """Where there is no sd, it is that of the median, or of a sampled mean if that is larger."""
        centre, sd, (own, _) = self._moments
        if (lacking := np.isnan(sd)).any():
            of_sample = np.where(np.isfinite(centre + own), own, 0.0) * self._law.is_sampled()
            centre = np.where(lacking, self._law.ppf(_MEDIAN)[0], centre)
            own = np.where(lacking, np.maximum(self._quantile_errors(_MEDIAN), of_sample), own)
        is_count = lacking.any() and self._law.kind == "discrete"  # whose median does not show the sample's error
        return self._relative(own, centre, self._integrated, self._of_samples if is_count else self._sampled)

    def of_interval(self, prob: float) -> Array:
        """The largest among the sd, the median and the ends of the equal-tailed interval."""
        centre, sd, (_, of_sd) = self._moments
        tail = (1 - prob) / 2
        own = np.maximum(self._quantile_errors(_MEDIAN), self._quantile_errors(np.array([[tail], [1 - tail]])))
        own = np.maximum(own, np.where(np.isnan(sd), 0.0, of_sd))
        return self._relative(own, centre, _QUANTILE_RATIO * self._integrated, _SAMPLED_QUANTILE_RATIO * self._sampled)

    @property
    def method(self) -> Method:
        if self._law.is_sampled() or self._sampled:
            return "sampling"
        method = least_exact(self._steps)
        return "quadrature" if method == "closed form" and self.of_mean.any() else method

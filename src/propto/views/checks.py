"""The result of a posterior predictive check."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from propto.arrays import Array
from propto.views.tables import number, printable

_TIE = 1e-12  # relative: sums of the same numbers in another order are equal


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck:
    """A statistic of the data, beside its values in data sets drawn from the posterior predictive distribution.

    If the statistic uses parameters, `observed` is an array: its value at the draw that made each replicate.
    """

    statistic: str
    observed: Any
    replicated: Array
    undefined: int = 0  # how many more replicates had no value of the statistic

    def _share(self, beyond: Array) -> float:
        return float(np.mean(beyond | np.isclose(self.replicated, self.observed, rtol=_TIE, atol=0)))

    @property
    def p_value(self) -> float:
        """The chance that a replicate is at least the observed value."""
        return self._share(self.replicated > self.observed)

    @property
    def p_below(self) -> float:
        """The chance that a replicate is at most the observed value. With ties, the two total more than 1."""
        return self._share(self.replicated < self.observed)

    @property
    def error(self) -> float:
        """The Monte Carlo standard error of `p_value`. The print gives three. It is never 0."""
        return self._error_of(self.p_value)

    def _error_of(self, share: float) -> float:
        count = len(self.replicated)
        share = (share * count + 1) / (count + 2)
        return math.sqrt(share * (1 - share) / count)

    @np.errstate(all="ignore")
    def plot(self, ax: Any = None) -> Any:
        """Draw the replicated values and the observed one with Matplotlib, and return the axes."""
        from propto.views.figures.prediction import check_chart, discrepancy_chart
        from propto.views.plots.sheet import on_axes

        chart = discrepancy_chart if np.ndim(self.observed) else check_chart
        return on_axes(chart(self.statistic, self.replicated, self.observed, self.p_value), ax)

    def __repr__(self) -> str:
        paired = bool(np.ndim(self.observed))
        observed = f"at each posterior draw: {_spread(self.observed)}" if paired else number(self.observed)
        left_out = f"; undefined in {self.undefined:,} more" if self.undefined else ""
        same = ", at the same draw" * paired
        tails = [
            f"P(replicated {sign} observed{same}) = {share:.4f} ± {3 * self._error_of(share):.4f}"
            for sign, share in ((">=", self.p_value), ("<=", self.p_below))
        ]
        return "\n".join(
            [
                f"{printable(self.statistic)}: observed {observed}",
                f"replicated {len(self.replicated):,} times{left_out}: {_spread(self.replicated)}",
                *tails,
            ]
        )


def _spread(values: Array) -> str:
    lower, median, upper = map(number, np.quantile(values, [0.025, 0.5, 0.975], method="inverted_cdf"))
    return f"median {median}, 95% from {lower} to {upper}"

"""`Marginal`: the posterior of one expression."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from propto.api.guard import guarded
from propto.api.marginal.frozen_law import FrozenLaw
from propto.api.options import checked_probability
from propto.routing import Choice

if TYPE_CHECKING:
    import polars as pl


class Marginal(FrozenLaw):
    """A distribution with the methods of a frozen SciPy one, and tables, plots and decisions.

    Over groups, results are arrays in the order of `labels`, and arguments broadcast against that last axis.
    """

    remake: Callable[[], Marginal]  # which a pickle holds in place of the law
    route: Choice | None = None
    """The name of the way in which its law was found, for an expression of the parameters."""

    @guarded
    def to_scipy(self) -> Any:
        """A frozen SciPy distribution: of SciPy's own family if it is one, and otherwise backed by this."""
        from propto.api.marginal.to_scipy import frozen

        return frozen(self)

    def summary(self, prob: float = 0.95) -> pl.DataFrame:
        """A row for each group: the key columns, rows, mean, sd, lower and upper. Without groups, a single row."""
        from propto.api.marginal.frames import marginal_frame

        return marginal_frame(self, checked_probability(prob))

    def compare(self, best: str = "max", within: str | list[str] | None = None) -> pl.DataFrame:
        """Each group's probability of being best, and the expected loss of choosing it.

        `best` is "max" or "min". With several key columns, `within` names those that hold still.
        """
        from propto.api.marginal.rankings import compare

        return compare(self, self._groups("compare"), best, within)

    def discoveries(self, above: float | None = None, below: float | None = None, fdr: float = 0.05) -> pl.DataFrame:
        """The largest set of groups that can be claimed to lie above or below, with a false share of at most `fdr`."""
        from propto.api.marginal.rankings import discoveries

        return discoveries(self, self._groups("discoveries"), above, below, checked_probability(fdr, "fdr"))

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.call, (self.remake,)

    def __repr__(self) -> str:
        from propto.api.marginal.numbers import marginal_numbers
        from propto.views.result import numbers_text

        return numbers_text(marginal_numbers(self, 0.95), 0.95)

    def _repr_html_(self) -> str:
        from propto.api.marginal.numbers import marginal_numbers
        from propto.views.result import numbers_html

        return numbers_html(marginal_numbers(self, 0.95), 0.95)

    def estimate(self, loss: str = "quadratic") -> Any:
        """The Bayes estimate under "quadratic", "absolute" or "zero-one" loss, or an expression in `estimate`."""
        from propto.api.marginal.losses import estimate

        return estimate(self, loss)

    def expected_loss(self, value: Any, loss: str = "quadratic") -> Any:
        """The posterior expected loss of giving `value` as the estimate."""
        from propto.api.marginal.losses import expected_loss

        return expected_loss(self, value, loss)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the distribution with Matplotlib, and return the axes."""
        from propto.api.marginal.plot import plot_marginal

        return plot_marginal(self, ax, **options)

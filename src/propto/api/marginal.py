"""`Marginal`: the posterior of one expression."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from propto.api.guard import guarded
from propto.arrays import Array
from propto.caching import cached_property
from propto.errors import NotSettledError, ProptoError
from propto.inference.joint import Joint
from propto.inference.labels import Labels
from propto.laws import modes, regions, shortest_interval
from propto.laws.law import Law
from propto.marginals.accuracy import Accuracy
from propto.model import Query
from propto.routing import Choice

if TYPE_CHECKING:
    import polars as pl


def checked_probability(prob: Any, what: str = "prob") -> float:
    if not (isinstance(prob, int | float | np.number) and 0 < prob < 1):
        raise ProptoError(f"{what} must lie between 0 and 1, as 0.95 does, but it is {prob!r}.")
    return float(prob)


class Marginal:
    """A distribution with the methods of a frozen SciPy one.

    Over groups, results are arrays in the order of `labels`, and arguments broadcast against that last axis.
    """

    remake: Callable[[], Marginal]  # which a pickle holds in place of the law
    route: Choice | None = None
    """The name of the way in which its law was found, for an expression of the parameters."""

    def __init__(self, name: str, law: Law, joint: Joint, query: Query, of_parameters: bool = False) -> None:
        self.name, self.law, self.joint, self.query = name, law, joint, query
        self.of_parameters = of_parameters  # whether `law` is that of `query` itself, as a prediction's is not

    @cached_property
    def _accuracy(self) -> Accuracy:
        return Accuracy(self.law, self.joint, self.query if self.of_parameters else None)

    @property
    @guarded
    def error(self) -> Any:
        """A bound on the error of the mean, in sd. With no sd, that of the median in half the interquartile range."""
        return self._plain(self._accuracy.of_mean)

    @guarded
    def interval_error(self, prob: float = 0.95) -> Any:
        """The same for the sd, the median and the ends of the equal-tailed interval: the largest of the four."""
        return self._plain(self._accuracy.of_interval(checked_probability(prob)))

    @property
    @guarded
    def method(self) -> str:
        """The least exact step that this one needed: "closed form", "quadrature" or "sampling"."""
        return self._accuracy.method

    def _plain(self, values: Array) -> Any:
        return values.copy() if self.query.keys else float(values[0])

    def _at(self, method: Callable[[Array], Array], x: Any) -> Any:
        try:
            x = np.asarray(x, dtype=float)
            np.broadcast_shapes(x.shape, (self.law.size,))
        except (TypeError, ValueError, OverflowError):
            each = f", or one for each of the {self.law.size} groups" if self.query.keys else ""
            raise ProptoError(f"Expected a number or an array of numbers{each}, not {x!r:.80}.") from None
        if self.query.keys:
            return method(np.atleast_1d(x))
        values = method(x[..., None])[..., 0]
        return values if x.ndim else float(values)

    @guarded
    def mean(self) -> Any:
        """Infinite if it diverges, and NaN if it does so on both sides."""
        return self._plain(self.law.mean())

    @guarded
    def var(self) -> Any:
        """Infinite if it diverges."""
        variance = self.law.var()
        if np.count_nonzero(variance != variance):
            raise NotSettledError(
                f"A tail of {self.name} is so heavy that its sd cannot be computed. Use its quantiles."
            )
        return self._plain(variance)

    def std(self) -> Any:
        return self.var() ** 0.5

    def median(self) -> Any:
        return self.ppf(0.5)

    @guarded
    def mode(self) -> Any:
        return self._plain(modes.mode(self.law.for_searches()))

    @guarded
    def support(self) -> tuple[Any, Any]:
        lower, upper = self.law.support()
        return self._plain(lower), self._plain(upper)

    @guarded
    def logpdf(self, x: Any) -> Any:
        """The log density; for a discrete quantity, the log probability."""
        return self._at(lambda x: np.log(self.law.pmf(x)) if self.law.kind == "discrete" else self.law.logpdf(x), x)

    @guarded
    def pdf(self, x: Any) -> Any:
        """The density, which leaves out any point masses; for a discrete quantity, the probability."""
        return self._at(lambda x: self.law.pmf(x) if self.law.kind == "discrete" else np.exp(self.law.logpdf(x)), x)

    @guarded
    def pmf(self, x: Any) -> Any:
        """The probability of exactly x."""
        return self._at(self.law.pmf, x)

    @guarded
    def cdf(self, x: Any) -> Any:
        return self._at(self.law.cdf, x)

    @guarded
    def sf(self, x: Any) -> Any:
        return self._at(self.law.sf, x)

    def _quantiles(self, method: Callable[[Array], Array], q: Array, step: int) -> Array:
        inside = (q > 0) & (q < 1)
        if inside.all():
            return method(q)
        if not ((q >= 0) & (q <= 1)).all():
            raise ProptoError(
                f"A probability must lie between 0 and 1, but one is {q[~((q >= 0) & (q <= 1))].flat[0]:g}."
            )
        first, last = self.law.support()[::step]
        return np.where(inside, method(np.where(inside, q, 0.5)), np.where(q == 0, first, last))

    @guarded
    def ppf(self, q: Any) -> Any:
        return self._at(lambda q: self._quantiles(self.law.ppf, q, 1), q)

    @guarded
    def isf(self, q: Any) -> Any:
        return self._at(lambda q: self._quantiles(self.law.isf, q, -1), q)

    @guarded
    def interval(self, prob: float = 0.95) -> tuple[Any, Any]:
        """The equal-tailed interval."""
        tail = (1 - checked_probability(prob)) / 2
        lower, upper = self.law.ppf(np.array([[tail], [1 - tail]]))
        return self._plain(lower), self._plain(upper)

    @guarded
    def hdi(self, prob: float = 0.95) -> tuple[Any, Any]:
        """The shortest interval."""
        lower, upper = shortest_interval.hdi(self.law.for_searches(), checked_probability(prob))
        return self._plain(lower), self._plain(upper)

    @guarded
    def regions(self, prob: float = 0.95) -> Any:
        """The highest-density set as a list of intervals; over groups, a list of those."""
        found = regions.regions(self.law.for_searches(), checked_probability(prob))
        return found if self.query.keys else found[0]

    @guarded
    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        """Random values: a float, or an array of shape `size`. Over groups, the groups are a further, last axis."""
        from propto.api.draws import marginal_draws

        return marginal_draws(self, size, random_state)

    @guarded
    def to_scipy(self) -> Any:
        """A frozen SciPy distribution: of SciPy's own family if it is one, and otherwise backed by this."""
        from propto.api.to_scipy import frozen

        return frozen(self)

    def _groups(self, asked: str) -> Labels:
        if not self.query.keys:
            raise ProptoError(f"{asked} needs a parameter with groups, as p[arm] has, but {self.name} has none.")
        return self.joint.labels(self.query.keys)

    @property
    def labels(self) -> list[Any]:
        """The groups, sorted. With several key columns, each is a tuple."""
        columns = [column.tolist() for column in self._groups("labels").columns]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

    def summary(self, prob: float = 0.95) -> pl.DataFrame:
        """A row for each group: the key columns, rows, mean, sd, lower and upper. Without groups, a single row."""
        from propto.api.frames import marginal_frame

        return marginal_frame(self, checked_probability(prob))

    def compare(self, best: str = "max", within: str | list[str] | None = None) -> pl.DataFrame:
        """Each group's probability of being best, and the expected loss of choosing it.

        `best` is "max" or "min". With several key columns, `within` names those that hold still.
        """
        from propto.api.rankings import compare

        return compare(self, self._groups("compare"), best, within)

    def discoveries(self, above: float | None = None, below: float | None = None, fdr: float = 0.05) -> pl.DataFrame:
        """The largest set of groups that can be claimed to lie above or below, with a false share of at most `fdr`."""
        from propto.api.rankings import discoveries

        return discoveries(self, self._groups("discoveries"), above, below, checked_probability(fdr, "fdr"))

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.call, (self.remake,)

    def __repr__(self) -> str:
        from propto.api.results import marginal_numbers
        from propto.views.result import numbers_text

        return numbers_text(marginal_numbers(self, 0.95), 0.95)

    def _repr_html_(self) -> str:
        from propto.api.results import marginal_numbers
        from propto.views.result import numbers_html

        return numbers_html(marginal_numbers(self, 0.95), 0.95)

    def estimate(self, loss: str = "quadratic") -> Any:
        """The Bayes estimate under "quadratic", "absolute" or "zero-one" loss, or an expression in `estimate`."""
        from propto.api.losses import estimate

        return estimate(self, loss)

    def expected_loss(self, value: Any, loss: str = "quadratic") -> Any:
        """The posterior expected loss of giving `value` as the estimate."""
        from propto.api.losses import expected_loss

        return expected_loss(self, value, loss)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the distribution with Matplotlib, and return the axes."""
        from propto.api.pictures import plot_marginal

        return plot_marginal(self, ax, **options)

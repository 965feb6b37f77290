"""The numbers of a `Marginal`: a law behind SciPy's methods, with its arguments checked."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from propto.api.guard import guarded
from propto.api.options import checked_count, checked_probability
from propto.arrays import Array
from propto.caching import cached_property
from propto.errors import NotSettledError, ProptoError
from propto.inference.joint import Joint
from propto.inference.labels import Labels
from propto.laws import modes, regions, shortest_interval
from propto.laws.law import Law
from propto.laws.named.base import Named
from propto.marginals.accuracy import Accuracy
from propto.model import Query

_WIDE = 2000  # parameters, from which inverting one expression's law is quicker than drawing them all


class FrozenLaw:
    """All that tables, plots and decisions need of a marginal."""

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
        from propto.marginals.draws import check_room, generator_from, in_batches, width_of

        sizes = () if size is None else size if isinstance(size, tuple | list) else (size,)
        shape, law = tuple(checked_count(n, "The number of draws", 0) for n in sizes), self.law
        check_room(count := math.prod(shape), law.size)
        generator = generator_from(random_state)
        jointly = self.of_parameters and (self.query.keys or width_of(self.joint) < _WIDE)
        if count and jointly and not (isinstance(law, Named) and law.size == 1):
            values = np.concatenate([*in_batches(self.joint, self.query, count, generator)], dtype=float)
            values = values.reshape(*shape, law.size)
        else:
            values = law.draw(shape, generator)
        return values if self.query.keys else values[..., 0] if shape else float(values[0])

    def _groups(self, asked: str) -> Labels:
        if not self.query.keys:
            raise ProptoError(f"{asked} needs a parameter with groups, as p[arm] has, but {self.name} has none.")
        return self.joint.labels(self.query.keys)

    @property
    def labels(self) -> list[Any]:
        """The groups, sorted. With several key columns, each is a tuple."""
        columns = [column.tolist() for column in self._groups("labels").columns]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

"""Distributions that are made of others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ZERO, call, where
from propto.algebra.logs import ln, log_sum
from propto.algebra.node import Expr
from propto.caching import cached_property
from propto.model.distributions.distribution import Distribution, Draw, Periodic, ceiling, floor
from propto.model.distributions.pieces import Piece

if TYPE_CHECKING:
    from propto.arrays import Array

_REJECTION_ROUNDS = 40


class Mixture(Distribution):
    def __init__(self, weights: Sequence[Expr], components: Sequence[Distribution]) -> None:
        self.variable = components[0].variable
        self.weighted = [(weight, each) for weight, each in zip(weights, components, strict=True) if weight is not ZERO]

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        """Components that are the same are one piece."""
        log_weights: dict[Piece, list[Expr]] = {}
        for weight, component in self.weighted:
            for piece in component.pieces:
                log_weights.setdefault(replace(piece, log_weight=ZERO), []).append(ln(weight) + piece.log_weight)
        return tuple(replace(piece, log_weight=log_sum(logs)) for piece, logs in log_weights.items())

    def _mixed(self, log_probability: Callable[[Distribution], Expr]) -> Expr:
        return log_sum([ln(weight) + log_probability(component) for weight, component in self.weighted])

    def log_cdf(self, x: Expr, before: bool = False) -> Expr:
        return self._mixed(lambda component: component.log_cdf(x, before))

    def log_sf(self, x: Expr, before: bool = False) -> Expr:
        return self._mixed(lambda component: component.log_sf(x, before))

    def log_between(self, lower: Expr, upper: Expr, closed: bool, empty: Expr = MINUS_INF) -> Expr:
        mass = self._mixed(lambda component: component.log_between(lower, upper, closed))
        return mass if empty is MINUS_INF else where(call("lt", MINUS_INF, mass), mass, empty)

    @property
    def mean(self) -> Expr | None:
        terms = [weight * mean for weight, component in self.weighted if (mean := component.mean)]
        return build.add(*terms) if len(terms) == len(self.weighted) else None

    @property
    def variance(self) -> Expr | None:
        centre, terms = self.mean, []
        for weight, component in self.weighted:
            mean, variance = component.mean, component.variance
            if centre is None or mean is None or variance is None:
                return None
            terms.append(weight * (variance + (mean - centre) ** 2))
        assert centre is not None
        return where(call("lt", call("abs", centre), INF), build.add(*terms), INF) if centre.args else build.add(*terms)

    def sample(self, draw: Draw) -> Array:
        import numpy as np

        left, drawn = draw.rng.random(draw.shape), np.zeros(draw.shape)
        for weight, component in self.weighted:
            drawn = np.where(left >= 0, component.sample(draw), drawn)
            left = left - draw.values(weight)
        return drawn


class Truncated(Distribution):
    def __init__(self, whole: Distribution, lower: Expr, upper: Expr) -> None:
        self.variable, self.whole = whole.variable, whole
        self._from, self._to = lower, upper

    @cached_property
    def _log_mass(self) -> Expr:
        """Infinite where the interval holds nothing, so that the density there is 0."""
        return self.whole.log_between(self._from, self._to, closed=True, empty=INF)

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        kept = [piece for piece in map(self._cut, self.whole.pieces) if piece]
        if len(kept) == 1 and kept[0].kind == "atom":
            return (replace(kept[0], log_weight=ZERO),)
        if len(kept) == 1:
            log_density = kept[0].log_weight + kept[0].log_density - self._log_mass
            return (replace(kept[0], log_weight=ZERO, log_density=log_density),)
        return tuple(replace(piece, log_weight=piece.log_weight - self._log_mass) for piece in kept)

    def room(self, x: Expr) -> Expr:
        return self.whole.room(x)

    def _cut(self, piece: Piece) -> Piece | None:
        lower, upper = (ceiling(self._from), floor(self._to)) if piece.kind == "integer" else (self._from, self._to)
        if piece.kind == "atom":
            inside = call("and", call("le", lower, piece.lower), call("le", piece.lower, upper))
            return None if inside is ZERO else replace(piece, log_weight=piece.log_weight + where(inside, 0, MINUS_INF))
        lower, upper = call("max", piece.lower, lower), call("min", piece.upper, upper)
        if call("le" if piece.kind == "integer" else "lt", lower, upper) is ZERO:
            return None
        return replace(piece, lower=lower, upper=upper)

    def log_cdf(self, x: Expr, before: bool = False) -> Expr:
        if not before or all(piece.kind == "continuous" for piece in self.pieces):
            return self.whole.log_between(self._from, call("min", x, self._to), closed=True) - self._log_mass
        if all(piece.kind == "integer" for piece in self.pieces):
            return self.log_cdf(ceiling(x) - 1)
        return call("log1mexp", call("min", self.log_sf(x, before), 0))

    def log_sf(self, x: Expr, before: bool = False) -> Expr:
        return where(call("lt", x, self._from), 0, self.whole.log_between(x, self._to, before) - self._log_mass)

    def sample(self, draw: Draw) -> Array:
        """By rejection while that pays, and by inverting the cdf for the rest."""
        import numpy as np

        if isinstance(self.whole, Periodic):  # its draws lie in one turn, which need not hold the arc
            return super().sample(draw)
        lower, upper = draw.values(self._from), draw.values(self._to)
        drawn, missing = np.zeros(draw.shape), np.ones(draw.shape, dtype=bool)
        for _ in range(_REJECTION_ROUNDS):
            drawn = np.where(missing, self.whole.sample(draw), drawn)
            missing = (drawn < lower) | (drawn > upper)
            if not missing.any():
                return drawn
        return np.where(missing, super().sample(draw), drawn)


class Shifted(Distribution):
    """Another distribution, which is written in a variable of its own, plus a number."""

    def __init__(self, variable: Expr, unshifted: Distribution, by: Expr) -> None:
        self.variable, self._unshifted, self._by = variable, unshifted, by

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        moved = build.substitution({self._unshifted.variable.name: self.variable - self._by})
        return tuple(
            replace(p, log_density=moved(p.log_density), lower=self._end(p.lower), upper=self._end(p.upper))
            for p in self._unshifted.pieces
        )

    def room(self, x: Expr) -> Expr:
        return self._unshifted.room(x - self._by)

    def _end(self, end: Expr) -> Expr:
        return call(end.op, *map(self._end, end.args)) if end.op in ("min", "max") else _plus(end, self._by)

    def log_cdf(self, x: Expr, before: bool = False) -> Expr:
        return self._unshifted.log_cdf(_plus(x, -self._by), before)

    def log_sf(self, x: Expr, before: bool = False) -> Expr:
        return self._unshifted.log_sf(_plus(x, -self._by), before)

    def log_between(self, lower: Expr, upper: Expr, closed: bool, empty: Expr = MINUS_INF) -> Expr:
        return self._unshifted.log_between(_plus(lower, -self._by), _plus(upper, -self._by), closed, empty)

    @property
    def mean(self) -> Expr | None:
        mean = self._unshifted.mean
        return mean and _plus(mean, self._by)

    @property
    def variance(self) -> Expr | None:
        return self._unshifted.variance

    def sample(self, draw: Draw) -> Array:
        return self._unshifted.sample(draw) + draw.values(self._by)


def _plus(x: Expr, by: Expr) -> Expr:
    return x if x is INF or x is MINUS_INF else x + by


class NextInOrder(Distribution):
    """The least of `count` independent continuous values that lie above `previous`: one link of a sorted sample.

    Each link's tail cancels the next one's normaliser, so together they leave the plain product of the densities.
    """

    def __init__(self, each: Distribution, count: int, previous: Expr | None) -> None:
        self.variable, self._each, self._count, self._previous = each.variable, each, count, previous

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        each, (first, *others) = self._each, self._each.pieces
        own = each.log_density if others else first.log_weight + first.log_density
        tails = [(self._count - 1, self.variable), *([(-self._count, self._previous)] if self._previous else [])]
        log_density = build.add(own, ln(self._count), *[n * term for n, x in tails for term in each.log_sf(x).terms])
        return (Piece("continuous", ZERO, log_density, self._previous or each.lower, each.upper, ZERO),)

    def log_sf(self, x: Expr, before: bool = False) -> Expr:
        beyond = self._each.log_sf(x) - (self._each.log_sf(self._previous) if self._previous else ZERO)
        return self._count * call("min", beyond, 0)

    def log_cdf(self, x: Expr, before: bool = False) -> Expr:
        return call("log1mexp", self.log_sf(x))

"""The beta law, and the law of its odds."""

import numpy as np
from scipy import special

from propto.arrays import Array, Numbers
from propto.caching import cached_property
from propto.laws.named import bulk_quantiles
from propto.laws.named.base import Named
from propto.numerics.special.incomplete import beta_above, beta_below
from propto.numerics.special.stirling import beta_fall, log_beta_peak


class Beta(Named):
    def __init__(self, alpha: Numbers, beta: Numbers) -> None:
        self.alpha, self.beta = self._hold(alpha, beta)

    def support(self) -> tuple[Array, Array]:
        return self._between(0.0, 1.0)

    def logpdf(self, x: Array) -> Array:
        a, b = self.alpha, self.beta
        density = log_beta_peak(a, b) - beta_fall(a, b, x, 1 - x) - np.log(x * (1 - x))
        outside = (x <= 0) | (x >= 1)
        if not np.any(outside):
            return np.asarray(density)
        edge = np.where(x == 0, _at_zero(a, b), np.where(x == 1, _at_zero(b, a), -np.inf))
        return np.where(outside, edge, density)

    def _tail(self, x: Array, upper: bool) -> Array:
        return (beta_above if upper else beta_below)(self.alpha, self.beta, np.minimum(np.maximum(x, 0.0), 1.0))

    def _quantile(self, q: Array, upper: bool) -> Array:
        if np.broadcast(q, self.alpha).size < bulk_quantiles.LARGE:
            return self._inverse(q, upper)
        return bulk_quantiles.in_bulk(_corrected, self._arguments, self.repeats, q, upper)

    def _inverse(self, q: Array, upper: bool) -> Array:
        inverse = special.betainccinv if upper else special.betaincinv
        return self._checked(inverse(self.alpha, self.beta, q), q, upper)

    def mean(self) -> Array:
        return np.asarray(self.alpha / (self.alpha + self.beta))

    def var(self) -> Array:
        n = self.alpha + self.beta
        return np.asarray(self.alpha / n * (self.beta / n) / (n + 1))

    def mode(self) -> Array:
        a, b = self.alpha, self.beta
        end = np.where((a == 1) & (b == 1), 0.5, a > b)
        return np.where((a > 1) & (b > 1), (a - 1) / ((a - 1) + (b - 1)), end)

    def single_peaked(self) -> bool:
        return bool(((self.alpha >= 1) | (self.beta >= 1)).all())

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        return generator.beta(self.alpha, self.beta, (*shape, self.size))


class BetaPrime(Named):
    """The law of p / (1 - p), where p is Beta(alpha, beta)."""

    def __init__(self, alpha: Numbers, beta: Numbers) -> None:
        self.alpha, self.beta = self._hold(alpha, beta)

    @cached_property
    def _shares(self) -> tuple[Beta, Beta]:
        """The laws of p and of 1 - p. Whichever of the two is small carries the digits."""
        return Beta(self.alpha, self.beta), Beta(self.beta, self.alpha)

    def support(self) -> tuple[Array, Array]:
        return self._between(0.0, np.inf)

    def logpdf(self, x: Array) -> Array:
        a, b = self.alpha, self.beta
        density = log_beta_peak(a, b) - beta_fall(a, b, x / (1 + x), 1 / (1 + x)) - np.log(x)
        return np.where(x == 0, _at_zero(a, b), np.where((x < 0) | (x == np.inf), -np.inf, density))

    def _tail(self, x: Array, upper: bool) -> Array:
        x = np.maximum(x, 0.0)
        share, rest = self._shares
        small = share._tail(np.where(x > 1, 0.0, x / (1 + x)), upper)
        return np.where(x > 1, rest._tail(np.where(x > 1, 1 / (1 + x), 0.0), not upper), small)

    def _quantile(self, q: Array, upper: bool) -> Array:
        share, rest = self._shares
        p = share._quantile(q, upper)
        return np.asarray(p / (rest._quantile(q, not upper) if (p > 0.9).any() else 1 - p))

    def mean(self) -> Array:
        return np.where(self.beta <= 1, np.inf, self.alpha / (self.beta - 1))

    def var(self) -> Array:
        mean = self.mean()
        return np.where(self.beta <= 2, np.inf, mean * (mean + 1) / (self.beta - 2))

    def mode(self) -> Array:
        return np.asarray(np.maximum(self.alpha - 1, 0.0) / (self.beta + 1))

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        if (np.minimum(self.alpha, self.beta) < 0.1).any():  # direct draws would underflow before they are divided
            return super().draw(shape, generator)
        full = (*shape, self.size)
        return np.asarray(generator.standard_gamma(self.alpha, full) / generator.standard_gamma(self.beta, full))


def _at_zero(a: Array, b: Array) -> Array:
    return np.asarray(special.xlogy(a - 1, 0.0) + np.log(b))


def _start(a: Array, b: Array, z: Array) -> Array:
    """The odds at the normal score z (Abramowitz and Stegun, 26.5.22)."""
    r, s = 1 / (2 * a - 1), 1 / (2 * b - 1)
    h, excess = 2 / (r + s), (z * z - 3) / 6
    w = z * np.sqrt(h + excess) / h + (s - r) * (excess + 5 / 6 - 2 / (3 * h))
    return np.asarray(a / b * np.exp(2 * w))


def _corrected(alpha: Array, beta: Array, q: Array, upper: bool) -> Array:
    """Quantiles by corrections in the logit. An upper quantile is 1 less the lower one of the mirrored law."""
    a, b = (beta, alpha) if upper else (alpha, beta)
    odds = _start(a, b, special.ndtri(q))
    result, active, peak = np.empty(len(a)), np.arange(len(a)), log_beta_peak(a, b)
    for _ in range(bulk_quantiles.ROUNDS):
        x = odds / (1 + odds)
        y, n = 1 - x, a + b
        newton = (q - beta_below(a, b, x)) * np.exp(beta_fall(a, b, x, y) - peak)
        spread = x * y
        bend = n * spread
        step, exact = bulk_quantiles.correction(newton, b * x - a * y, bend, bend * (y - x), bend * (1 - 6 * spread))
        odds = x / y * np.exp(step)
        result[active] = (1 if upper else odds) / (1 + odds)
        rest = np.flatnonzero(~exact)
        if not len(rest):
            return result
        active, a, b, q, odds, peak = active[rest], a[rest], b[rest], q[rest], odds[rest], peak[rest]
    result[active] = Beta(alpha[active], beta[active])._inverse(q, upper)
    return result

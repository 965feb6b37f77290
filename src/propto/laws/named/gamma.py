"""Powers of a gamma variable."""

from __future__ import annotations

import numpy as np
from scipy import special

from propto.arrays import Array, Numbers
from propto.caching import cached_property
from propto.laws.named import bulk_quantiles
from propto.laws.named.base import Named
from propto.numerics.special.incomplete import HUGE_SHAPE, gamma_tail
from propto.numerics.special.stirling import TINY, deviance, log_gamma_bend, log_gamma_peak, log_gamma_ratio


class PowerGamma(Named):
    """The law of x > 0, where x**power is Gamma(shape, rate)."""

    def __init__(self, shape: Numbers, rate: Numbers, power: float) -> None:
        self.shape, self.rate = self._hold(shape, rate)
        self.power = float(power)

    def take(self, members: Array) -> PowerGamma:
        return PowerGamma(self.shape[members], self.rate[members], self.power)

    def support(self) -> tuple[Array, Array]:
        return self._between(0.0, np.inf)

    def logpdf(self, x: Array) -> Array:
        a, power, log_x = self.shape, self.power, np.log(x)
        ratio = self._standard(x) / a
        fall = a * deviance(ratio, power * log_x + np.log(self.rate) - np.log(a))
        density = log_gamma_peak(a) + np.log(abs(power)) - fall - log_x
        if np.isfinite(log_x).all():
            return np.asarray(density)
        at_zero = special.xlogy(a * power - 1, 0.0) + a * np.log(self.rate) + np.log(abs(power)) - special.gammaln(a)
        return np.where((x == 0) & (power > 0), at_zero, np.where((x <= 0) | (x == np.inf), -np.inf, density))

    def _standard(self, x: Array) -> Array:
        """The Gamma(shape, 1) variable that corresponds to x."""
        x = np.abs(np.maximum(x, 0.0))
        if abs(self.power) == 1:
            return np.asarray(self.rate * x if self.power == 1 else self.rate / x)
        raised = x**self.power
        in_range = (raised > TINY) & (raised < np.inf)
        return np.where(in_range, self.rate * raised, np.exp(np.log(self.rate) + self.power * np.log(x)))

    def _tail(self, x: Array, upper: bool) -> Array:
        above, y = upper == (self.power > 0), self._standard(x)
        tail = gamma_tail(self.shape, y, above)
        if not (y < TINY).any():
            return tail
        log_y = np.log(self.rate) + self.power * np.log(np.maximum(x, 0.0))
        log_below = self.shape * log_y - special.gammaln(self.shape + 1)
        return np.where(y < TINY, -np.expm1(log_below) if above else np.exp(log_below), tail)

    @cached_property
    def _shape_repeats(self) -> bulk_quantiles.Repeats | None:
        return bulk_quantiles.find_repeats([self.shape])

    def _quantile(self, q: Array, upper: bool) -> Array:
        above = upper == (self.power > 0)
        if np.broadcast(q, self.shape).size < bulk_quantiles.LARGE:
            y = _inverse(self.shape, q, above)
        else:
            y = bulk_quantiles.in_bulk(_corrected, [self.shape], self._shape_repeats, q, above)
        x = self._from_standard(y)
        if not (y < TINY).any():
            return x
        log_y = ((np.log1p(-q) if above else np.log(q)) + special.gammaln(self.shape + 1)) / self.shape
        return np.where(y < TINY, np.exp((log_y - np.log(self.rate)) / self.power), x)

    def _from_standard(self, y: Array) -> Array:
        if abs(self.power) == 1:
            return np.asarray(y / self.rate if self.power == 1 else self.rate / y)
        return np.asarray((y / self.rate) ** (1 / self.power))

    def mean(self) -> Array:
        a, shift = self.shape, 1 / self.power
        if self.power == 1:
            return np.asarray(a / self.rate)
        mean = self.rate / (a - 1) if self.power == -1 else self._from_standard(a) * np.exp(log_gamma_ratio(a, shift))
        return np.where(a + shift <= 0, np.inf, mean)

    def var(self) -> Array:
        a, shift = self.shape, 1 / self.power
        if self.power == 1:
            return np.asarray(a / self.rate / self.rate)
        relative = 1 / (a - 2) if self.power == -1 else np.expm1(log_gamma_bend(a, shift))
        return np.where(a + 2 * shift <= 0, np.inf, self.mean() ** 2 * relative)

    def mode(self) -> Array:
        return self._from_standard(np.maximum(self.shape - 1 / self.power, 0.0))

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Array:
        if (self.shape < 0.1).any():  # direct draws would underflow before they are raised to the power
            return super().draw(shape, generator)
        return self._from_standard(generator.standard_gamma(self.shape, (*shape, self.size)))


def _inverse(a: Array, q: Array, upper: bool) -> Array:
    y: Array = special.gammainccinv(a, q) if upper else special.gammaincinv(a, q)
    return PowerGamma(a, 1.0, 1)._checked(y, q, upper) if (a > HUGE_SHAPE).any() else y


def _corrected(a: Array, q: Array, upper: bool) -> Array:
    """Quantiles from Wilson and Hilferty's cube with its next terms, corrected in log y."""
    sign = -1.0 if upper else 1.0
    z, r = sign * special.ndtri(q), 1 / (3 * np.sqrt(a))
    root = 1 + r * (z - r * (1 + r * (z * (z * z - 3) / 12 - r * (z * z * (z * z + 4) - 7) / 15)))
    y = a * root * root * root
    result, active, peak = np.empty(len(a)), np.arange(len(a)), log_gamma_peak(a)
    for _ in range(bulk_quantiles.ROUNDS):
        newton = sign * (q - gamma_tail(a, y, upper)) * np.exp(a * deviance(y / a) - peak)
        step, exact = bulk_quantiles.correction(newton, y - a, y, y, y)
        result[active] = y = y + y * np.expm1(step)
        rest = np.flatnonzero(~exact)
        if not len(rest):
            return result
        active, a, q, y, peak = active[rest], a[rest], q[rest], y[rest], peak[rest]
    result[active] = _inverse(a, q, upper)
    return result

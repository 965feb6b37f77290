"""Truncated exponentials, in x and in log x."""

from abc import abstractmethod

import numpy as np
from scipy import special

from propto.arrays import Array, Numbers
from propto.caching import cached_property
from propto.laws.named.base import Named
from propto.numerics.gauss_legendre import gauss


class _Decay(Named):
    """A density that falls exponentially with some measure of distance from one end of its range, the head."""

    slope: Array
    lower: Array
    upper: Array

    @abstractmethod
    def _distance(self, left: Array, right: Array) -> Array: ...

    @abstractmethod
    def _moved(self, start: Array, distance: Array) -> Array: ...

    @cached_property
    def _form(self) -> tuple[Array, Array, Array]:
        """Whether the head is the upper end, the rate of decay, and the distance between the ends."""
        return self.slope > 0, np.abs(self.slope), self._distance(self.lower, self.upper)

    def _from_ends(self, x: Array) -> tuple[Array, Array]:
        """The distances from the head and from the other end."""
        x, rising = np.clip(x, self.lower, self.upper), self._form[0]
        below = np.where(x == self.lower, 0.0, self._distance(self.lower, x))
        above = np.where(x == self.upper, 0.0, self._distance(x, self.upper))
        return np.where(rising, above, below), np.where(rising, below, above)

    def support(self) -> tuple[Array, Array]:
        return self.lower, self.upper

    def _within(self, x: Array, density: Array) -> Array:
        return np.where((x < self.lower) | (x > self.upper) | np.isinf(x), -np.inf, density)

    def _tail(self, x: Array, upper: bool) -> Array:
        rising, rate, width = self._form
        near, far = self._from_ends(x)
        mass = np.where(rising == upper, _mass(rate, near), np.exp(-rate * near) * _mass(rate, far))
        return np.asarray(np.minimum(mass / _mass(rate, width), 1.0))

    def _quantile(self, q: Array, upper: bool) -> Array:
        rising, rate, width = self._form
        before, after = np.where(rising == upper, q, 1 - q), np.where(rising == upper, 1 - q, q)
        total = _mass(rate, width)
        head_mass, foot_mass = before * total, after * total * np.exp(rate * width)
        near = np.where(
            rate * head_mass < 0.5,
            head_mass * _log1p_ratio(-rate * head_mass),
            -np.log(after + before * np.exp(-rate * width)) / rate,
        )
        far = foot_mass * _log1p_ratio(rate * foot_mass)
        from_foot = far < near
        distance = np.where(from_foot, far, near)
        x = np.where(rising == from_foot, self._moved(self.lower, distance), self._moved(self.upper, -distance))
        return np.asarray(np.clip(x, self.lower, self.upper))

    def _highest_end(self, slope: Array) -> Array:
        return np.where(slope == 0, 0.5 * self.lower + 0.5 * self.upper, np.where(slope > 0, self.upper, self.lower))


class Ramp(_Decay):
    """A density proportional to exp(slope * x) between two ends."""

    def __init__(self, slope: Numbers, lower: Numbers, upper: Numbers) -> None:
        self.slope, self.lower, self.upper = self._hold(slope, lower, upper)

    def _distance(self, left: Array, right: Array) -> Array:
        return np.asarray(right - left)

    def _moved(self, start: Array, distance: Array) -> Array:
        return np.asarray(start + distance)

    def logpdf(self, x: Array) -> Array:
        _, rate, width = self._form
        return self._within(x, -rate * self._from_ends(x)[0] - np.log(_mass(rate, width)))

    def mean(self) -> Array:
        rising, rate, width = self._form
        t = rate * width
        from_head = 1 / rate - np.where(t > 700, 0.0, width / np.expm1(t))
        from_middle = width * self.slope * width * np.polyval(_SERIES, t * t)
        steep = np.where(rising, self.upper - from_head, self.lower + from_head)
        return np.where(t < 0.25, 0.5 * self.lower + 0.5 * self.upper + from_middle, steep)

    def var(self) -> Array:
        _, rate, width = self._form
        t = rate * width
        steep = 1 / rate**2 - np.where(t > 700, 0.0, (width / (2 * np.sinh(t / 2))) ** 2)
        gentle: Array = width**2 * np.polyval(_SERIES * np.arange(11, 0, -2), t * t)
        return np.where(t < 0.25, gentle, steep)

    def mode(self) -> Array:
        return self._highest_end(self.slope)


# (1 / expm1(t) - 1 / t + 1 / 2) / t, in falling powers of t**2
_SERIES = np.array([-691 / 1307674368000, 1 / 47900160, -1 / 1209600, 1 / 30240, -1 / 720, 1 / 12])


class PowerLaw(_Decay):
    """A density proportional to x**exponent between two ends that are not negative."""

    def __init__(self, exponent: Numbers, lower: Numbers, upper: Numbers) -> None:
        self.exponent, self.lower, self.upper = self._hold(exponent, lower, upper)
        self.slope = self.exponent + 1

    def _distance(self, left: Array, right: Array) -> Array:
        excess = (right - left) / left
        return np.where(np.isfinite(excess), np.log1p(excess), np.log(right) - np.log(left))

    def _moved(self, start: Array, distance: Array) -> Array:
        half = np.exp(distance / 2)  # the whole factor may overflow where the product does not
        nearby: Array = start + start * np.expm1(distance)
        return np.asarray(np.where(np.abs(distance) < 0.5, nearby, start * half * half))

    def _head(self) -> tuple[Array, Array]:
        """The head, and the direction in which the rest lies."""
        rising = self._form[0]
        return np.where(rising, self.upper, self.lower), np.where(rising, -1.0, 1.0)

    def logpdf(self, x: Array) -> Array:
        _, rate, width = self._form
        head, direction = self._head()
        rise = np.where(self.exponent == 0, 0.0, self.exponent * direction * self._from_ends(x)[0])
        return self._within(x, rise - np.log(head) - np.log(_mass(rate, width)))

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        _, rate, width = self._form
        head, direction = self._head()
        total, first, second = (_log_mass(rate - order * direction, width) for order in range(3))
        mean = self._moved(head, first - total)
        var = np.where(second == np.inf, np.inf, mean**2 * np.expm1(second - 2 * first + total))
        narrow = np.flatnonzero((width < 2) | (rate > 10))  # the difference above would cancel
        if len(narrow):
            offset, spread = _relative_moments(rate[narrow], width[narrow], direction[narrow])
            mean[narrow], var[narrow] = head[narrow] + head[narrow] * offset, head[narrow] ** 2 * spread
        return mean, var

    def mean(self) -> Array:
        return self._moments[0]

    def var(self) -> Array:
        return self._moments[1]

    def mode(self) -> Array:
        return self._highest_end(self.exponent)


def _mass(rate: Array, width: Array) -> Array:
    """The integral of exp(-rate * d) from 0 to `width`."""
    t = rate * width
    return np.where(t < 1, width * special.exprel(-t), np.where(rate == 0, width, -np.expm1(-t) / rate))


def _log_mass(rate: Array, width: Array) -> Array:
    """The log of `_mass`, for a rate of either sign."""
    return np.asarray(np.where(rate < 0, -rate * width, 0.0) + np.log(_mass(np.abs(rate), width)))


def _log1p_ratio(u: Array) -> Array:
    return np.where(u == 0, 1.0, np.log1p(u) / u)


def _relative_moments(rate: Array, width: Array, direction: Array) -> tuple[Array, Array]:
    """The mean and variance of x / head - 1, by a Gauss rule over the distances that hold all but 1e-17 of them."""
    nodes, weights = (each[:, None] for each in gauss(32))
    distance = (nodes + 1) / 2 * np.minimum(width, 48 / np.maximum(rate - 2, 0.0))
    mass, offset = weights * np.exp(-rate * distance), np.expm1(direction * distance)
    mass /= mass.sum(axis=0)
    mean = (mass * offset).sum(axis=0)
    return mean, (mass * (offset - mean) ** 2).sum(axis=0)

"""The total of counts that no family holds.

At each node of the parameters, the rows' probability mass functions are convolved by fast Fourier transform, with
repeated squaring for rows that are alike. The results are averaged, and the nodes refined until the cdf settles.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import fft

from propto.arrays import Array
from propto.decision.predictive.new_rows import NEW, Kind
from propto.decision.simulation.prior_predictive import value_of
from propto.errors import NotSettledError, ProptoError
from propto.laws.law import Law
from propto.numerics.refinement import OverBudgetError, refine
from propto.numerics.tolerances import CONVOLUTION, RANDOM_CONVOLUTION, ROUNDING
from propto.queries import Conditioning

_LONGEST = 1 << 16
_MOST_AT_ONCE, _MOST_IN_ALL = 1 << 21, 1 << 29  # probabilities
_NEGLIGIBLE = 1e-17
_LOST = 1e-8  # of the whole mass, off the end of the list


class _TooWideError(Exception):
    """These points must be taken in smaller batches."""


def convolved(given: Conditioning, names: Sequence[str], kinds: Sequence[Kind], origin: int, name: str) -> Array:
    """The chance that the total is 0, 1, ... when each row counts from `origin`. The given values have `names`."""
    convolution = _Convolution(given.joint.environment, kinds, origin)

    def attempt(level: int, _: Array, masses: Array) -> tuple[Array, float, bool]:
        _, values, log_weight = given.nodes(level)
        kept = log_weight > -30
        weight = np.exp(log_weight[kept] - np.logaddexp.reduce(log_weight[kept]))
        fresh = convolution.averaged({n: each[kept] for n, each in zip(names, values, strict=True)}, weight)
        if not abs(fresh.sum() - 1) < _LOST:
            raise _too_long(name)
        change = np.abs(np.cumsum(_added(fresh, -masses))).max()
        return fresh, 0.0 if given.is_sampled else change, False

    levels = range(0, 36, 1 if len(given.names) > 1 else 2)
    accuracy = RANDOM_CONVOLUTION if given.is_random else CONVOLUTION
    masses, _, _, usable = refine(attempt, np.zeros(1), levels, accuracy)
    if not usable.all():
        raise NotSettledError(
            f"The total of {name} could not be computed accurately. Round the inputs so that fewer rows differ, or "
            "simulate it from the posterior's draws."
        )
    return masses


def added_up(laws: Sequence[Law], name: str) -> Array:
    """The chance that the total of independent counts is 0, 1, ..."""
    total = np.ones(1)
    for law in laws:
        last = 16
        while law.sf(np.full(1, float(last)))[0] > 1e-14:
            last *= 2
            if last > _LONGEST:
                raise _too_long(name)
        total = np.convolve(total, law.pmf(np.arange(last + 1.0)[:, None])[:, 0])
        total = total[: np.flatnonzero(total > _NEGLIGIBLE)[-1] + 1]
        if len(total) > _LONGEST:
            raise _too_long(name)
    return total


def _too_long(name: str) -> ProptoError:
    return ProptoError(
        f"The total of {name} cannot be listed: it must be a whole number within {_LONGEST:,} of its least value. "
        "Simulate it from the posterior's draws."
    )


def _added(a: Array, b: Array) -> Array:
    size = max(len(a), len(b))
    return np.asarray(np.pad(a, (0, size - len(a))) + np.pad(b, (0, size - len(b))))


class _Convolution:
    """Its arrays of probabilities have the shape (rows, points, values)."""

    def __init__(self, environment: Mapping[str, Any], kinds: Sequence[Kind], origin: int) -> None:
        self._environment, self._kinds, self._origin = environment, kinds, origin
        self._work = 0

    def averaged(self, values: Mapping[str, Array], weight: Array) -> Array:
        try:
            total = np.ones((1, len(weight), 1))
            for kind in self._kinds:
                masses, counts = self._rows(kind, values, weight), kind.table.weight.astype(np.int64)
                total = self._times(total, self._powers(masses, counts, weight), weight)
            return np.asarray(weight @ total[0])
        except _TooWideError:
            halves = slice(len(weight) // 2), slice(len(weight) // 2, None)
            return _added(*[self.averaged({n: v[half] for n, v in values.items()}, weight[half]) for half in halves])

    def _spend(self, rows: int, points: int, width: int) -> None:
        if rows * points * width > _MOST_AT_ONCE and points > 1:
            raise _TooWideError
        self._work += rows * points * width
        if self._work > _MOST_IN_ALL or rows * width > 16 * _MOST_AT_ONCE:
            raise OverBudgetError

    def _rows(self, kind: Kind, values: Mapping[str, Array], weight: Array) -> Array:
        known = {**self._environment, **{name: column[:, None, None] for name, column in kind.table.columns.items()}}
        known |= {name: each[:, None] for name, each in values.items()}
        rows, width = len(kind.table.weight), 16
        longest = int(min(np.max(value_of(kind.distribution.upper, known)) - self._origin + 1, _LONGEST))
        while True:
            width = min(width, longest)
            self._spend(rows, len(weight), width)
            known[NEW] = self._origin + np.arange(float(width))
            masses = np.broadcast_to(np.exp(value_of(kind.distribution.log_density, known)), (rows, len(weight), width))
            beyond = (1 - masses.sum(axis=-1) > 1e-9) & (weight > 1e-13) | (masses[..., -1] * weight > _NEGLIGIBLE)
            if width == longest or not beyond.any():
                return _trimmed(masses, weight)
            width *= 2

    def _powers(self, masses: Array, counts: Array, weight: Array) -> Array:
        """The total of counts[i] copies of each row i, by repeated squaring."""
        total = np.ones((1, len(weight), 1))
        while True:
            odd = masses[counts % 2 == 1]
            while len(odd):  # in pairs, so that most products are of short lists
                if len(odd) % 2:
                    total, odd = self._times(total, odd[:1], weight), odd[1:]
                odd = self._times(odd[::2], odd[1::2], weight)
            masses, counts = masses[counts > 1], counts[counts > 1] // 2
            if not len(counts):
                return total
            masses = self._times(masses, masses, weight)

    def _times(self, a: Array, b: Array, weight: Array) -> Array:
        width = a.shape[-1] + b.shape[-1] - 1
        self._spend(len(a), len(weight), width)
        size = fft.next_fast_len(width, real=True)
        product = fft.irfft(fft.rfft(a, size) * fft.rfft(b, size), size)[..., : min(width, _LONGEST)]
        return _trimmed(np.where(product > ROUNDING * product.max(axis=-1, keepdims=True), product, 0.0), weight)


def _trimmed(masses: Array, weight: Array) -> Array:
    mattering = np.flatnonzero(((masses > 1e-16) & (masses * weight[:, None] > _NEGLIGIBLE)).any(axis=(0, 1)))
    return masses[..., : mattering.max(initial=0) + 1]

"""Importance sampling of a nearly normal density, with its cubic term as a control variate.

In units of the peak's width the log density is -|z|^2 / 2 plus a small cubic, plus less. Moments under a normal law
times a cubic are known exactly, so only what is left of the weights has to be averaged, and mirrored pairs of points
cancel most of that. A regression on plenty of rows then needs a hundredth of the points that it otherwise would.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations, permutations

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from propto import progress
from propto.algebra import build
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.conjugate.gaussian import listed
from propto.engines.coordinates import kind_between
from propto.engines.nodes import Nodes
from propto.engines.sampling.batch_means import STANDARD_ERRORS, BatchMeans
from propto.engines.sampling.diagnostics import has_wild_tail
from propto.engines.sampling.importance import Stratum, by_importance, tail_probes_of, weights_in_words
from propto.engines.sampling.projections import power_sums
from propto.engines.sampling.sample import TOLERANCE, FailedCheckError, Sample, generator_for, resampled
from propto.errors import NotSettledError

_MOST_DIMENSIONS = 50
_FIRST_PAIRS, _MOST_PAIRS, _PAIRS_AT_ONCE = 640, 2**18, 2048
_ENTRIES_AT_ONCE = 1 << 22
_WIDEST_LOG_WEIGHTS = 0.8  # as an sd
_MOST_SKEW = 0.4  # beyond it four cumulants no longer give quantiles to a few thousandths of an sd
_MOST_SPARE = 2**16  # points beyond the number of draws, from which those are chosen


def may_be_nearly_normal(stratum: Stratum) -> bool:
    """A concave density with a peak is proper, and has all its moments."""
    density = stratum.target.density
    unbounded = all(kind_between(each.lower, each.upper) == "line" for each in density.maps)
    if not (stratum.peaks and unbounded and len(stratum.names) == len(density.maps) <= _MOST_DIMENSIONS):
        return False
    return stratum.is_plain


class ControlVariates(Sample):
    def __init__(self, stratum: Stratum, seed: int | None, accuracy: float | None = None) -> None:
        self._accuracy, self.aim = accuracy, min(TOLERANCE, accuracy or np.inf)
        self._stratum, self._seed, self.names = stratum, seed, stratum.names
        peak = stratum.peaks[0]
        self._centre, self._root, self._height = peak.centre, peak.root, peak.height
        slope, self._cubic = self._expansion()
        self._centre = peak.centre + peak.root @ (slope + self._drift)
        self._refine(generator_for(seed, 2))
        log_mass = peak.log_mass + len(self.names) / 2 * np.log(2 * np.pi) + np.log(self._mass) + stratum.log_constant
        self._log_mass, self.log_mass = log_mass, build.const(float(log_mass))

    @cached_property
    def probes(self) -> Nodes:  # type: ignore[override]
        return tail_probes_of([self._stratum], self._log_mass)

    def describe(self, environment: Environment) -> str:
        return f"{listed(self.names)}: importance sampling with control variates, {weights_in_words(self._weights)}"

    def _log_weights(self, z: Array) -> Array:
        logs = self._stratum.target(self._centre + z @ self._root.T) - self._height
        return np.asarray(logs + np.einsum("ij,ij->i", z, z) / 2)

    def _expansion(self) -> tuple[Array, Array]:
        """The vector and the symmetric tensor of the odd part g·z + T[z, z, z], from differences one width apart."""
        size = len(self.names)
        stencil, (i, j), (a, b, c) = _stencil(size)
        ahead, behind = np.split(self._log_weights(np.concatenate([stencil, -stencil])), 2)
        once, twice, plus, minus, triple = np.split((ahead - behind) / 2, np.cumsum([size, size, len(i), len(i)]))
        cubic, pair, every = np.zeros((size,) * 3), np.zeros((size, size)), np.arange(size)
        cubic[every, every, every] = cubes = (twice - 2 * once) / 6
        pair[i, j] = plus
        fills = [
            ((i, j, j), (plus + minus - 2 * once[i]) / 6),
            ((i, i, j), (plus - minus - 2 * once[j]) / 6),
            ((a, b, c), (triple - pair[a, b] - pair[a, c] - pair[b, c] + once[a] + once[b] + once[c]) / 6),
        ]
        for places, entries in fills:
            for order in permutations(places):
                cubic[order] = entries
        if not np.sqrt(6 * (cubic**2).sum()) < _WIDEST_LOG_WEIGHTS:
            raise FailedCheckError("it is far from normal")
        return once - cubes, cubic

    def _hermite(self, z: Array) -> Array:
        """The cubic, less the linear part with which it is correlated."""
        squares = (z @ self._cubic.reshape(z.shape[1], -1)).reshape(len(z), z.shape[1], -1)
        return np.asarray(np.einsum("ni,ni->n", (squares @ z[:, :, None])[:, :, 0] - self._drift, z))

    @cached_property
    def _drift(self) -> Array:
        return np.asarray(3 * np.einsum("ijj->i", self._cubic))

    def _refine(self, generator: np.random.Generator) -> None:
        batches, count, wanted = [], 0, _FIRST_PAIRS
        while count < wanted:
            z = generator.standard_normal((min(wanted - count, _PAIRS_AT_ONCE), len(self.names)))
            batches.append((z, *np.split(np.exp(self._log_weights(np.concatenate([z, -z]))), 2), self._hermite(z)))
            count += len(z)
            if count == wanted:
                self._settle(*map(np.concatenate, zip(*batches, strict=True)))
                progress.report(f"importance sampling, {2 * count:,} points, error {self.error:.2g} sd")
                needed = count * (self.error / self.aim) ** 2
                if not needed < _MOST_PAIRS:
                    raise FailedCheckError("it is far from normal")
                wanted = count if needed < count else int(min(1.15 * needed, 4 * count))
        moments = self._moments(self._root / np.linalg.norm(self._root, axis=1, keepdims=True))
        if has_wild_tail(self._weights) or not np.abs(moments[2:]).max() < _MOST_SKEW:
            raise FailedCheckError("it is far from normal")

    def _settle(self, z: Array, ahead: Array, behind: Array, cubic: Array) -> None:
        """Split the weights into an even part, a multiple of the cubic, a linear part and an odd remainder."""
        self._z, self._weights = z, np.concatenate([ahead, behind])
        self._mass = self._weights.mean()
        self._even, odd = (ahead + behind) / (2 * self._mass) - 1, (ahead - behind) / (2 * self._mass)
        controls = np.column_stack([z, cubic])
        slopes = np.linalg.lstsq(controls.T @ controls, controls.T @ np.nan_to_num(odd), rcond=1e-12)[0]
        self._linear, self._multiple, self._odd = slopes[:-1], slopes[-1], odd - controls @ slopes
        along = z @ (self._root / np.linalg.norm(self._root, axis=1, keepdims=True)).T
        self.error = float(STANDARD_ERRORS * np.sqrt((self._odd**2 @ along**2).max()) / (len(z) - len(slopes)))

    def _moments(self, directions: Array) -> Array:
        """The mean, variance, skewness and excess kurtosis of z along each of these unit vectors."""
        sums, level = power_sums(self._z, self._odd, self._even, directions) / len(self._z), self._even.mean()
        cubes = np.einsum("ajk,aj,ak->a", np.tensordot(directions, self._cubic, 1), directions, directions)
        mean = directions @ self._linear + sums[0]
        second = 1 + sums[1] - level
        third = 3 * mean + 6 * self._multiple * cubes + sums[2] - 3 * sums[0]
        fourth = 6 * second - 3 + sums[3] - 6 * sums[1] + 3 * level
        variance = second - mean**2
        skew = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
        return np.array([mean, variance, skew, kurtosis])

    def cumulants(self, slopes: Mapping[str, float]) -> Array | None:
        form = np.array([slopes.get(each.name, 0.0) for each in self._stratum.target.density.maps])
        width = np.linalg.norm(form @ self._root)
        direction = form @ self._root / width
        mean, variance, skew, kurtosis = self._moments(direction[None])[:, 0]
        if not max(abs(skew), abs(kurtosis)) < _MOST_SKEW:
            return None
        hermites = hermevander(self._z @ direction, 4)[:, 1:] * np.column_stack([self._odd, self._even] * 2)
        errors = STANDARD_ERRORS * np.linalg.norm(hermites, axis=0) / (len(self._z) - len(self.names) - 1)
        errors[0] = max(errors[0], self.error)
        values = [form @ self._centre + width * mean, width**2 * variance, skew, kurtosis]
        return np.array([values, errors * [width, width / 2, 1, 1]])

    def cumulants_along(self, names: Sequence[str], slopes: Array) -> Array | None:
        own = [each.name for each in self._stratum.target.density.maps]
        if not set(names) <= set(own):
            return None
        places = [own.index(name) for name in names]
        along = slopes @ self._root[places]
        width = np.linalg.norm(along, axis=1)
        parts = np.array_split(along / width[:, None], 1 + along.size * len(own) // _ENTRIES_AT_ONCE)
        mean, variance, skew, kurtosis = np.hstack([self._moments(part) for part in parts])
        return np.array([slopes @ self._centre[places] + width * mean, width**2 * variance, skew, kurtosis])

    @cached_property
    def _plain(self) -> Sample:
        """Control variates serve only linear forms, so anything else needs a plain sample, which is far larger."""
        try:
            return by_importance([self._stratum], self._seed, self._accuracy)
        except FailedCheckError as doubt:
            raise NotSettledError(f"Only sums of {listed(self.names)} can be given accurately: {doubt}.") from None

    @cached_property
    def points(self) -> Nodes:  # type: ignore[override]
        return self._plain.points

    @cached_property
    def batch_means(self) -> BatchMeans:
        return self._plain.batch_means

    def witnesses(self, count: int, generator: np.random.Generator) -> tuple[dict[str, Array], Array]:
        return self._stratum.witnesses(count, generator)

    def draw(self, size: int, generator: np.random.Generator) -> dict[str, Array]:
        z = generator.standard_normal((size + int(np.clip(7 * size, _FIRST_PAIRS, _MOST_SPARE)), len(self.names)))
        return self._stratum.values(self._centre + z[resampled(self._log_weights(z), size, generator)] @ self._root.T)


@lru_cache(maxsize=16)
def _stencil(size: int) -> tuple[Array, Array, Array]:
    """Steps along one axis, two and three, and which axes the pairs and the triples are."""
    unit = np.eye(size)
    pairs, triples = (np.array(list(combinations(range(size), n)), dtype=np.intp).reshape(-1, n).T for n in (2, 3))
    first, second = unit[pairs]
    return np.concatenate([unit, 2 * unit, first + second, first - second, unit[triples].sum(axis=0)]), pairs, triples

"""The step for effects that are exactly Normal given the scales."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr
from propto.algebra.program import Environment
from propto.arrays import Array, distinct_rows, ragged
from propto.caching import Cache, cached_property
from propto.engines.conjugate.gaussian import Gaussian, Moments, listed
from propto.engines.quadrature.tails import diverges
from propto.engines.sampling.batch_means import BatchMeans
from propto.engines.sampling.diagnostics import has_remote_variance
from propto.engines.sampling.sample import Sample
from propto.engines.step import Fit, Pins, Step, pinned_name
from propto.parallel import blocks_of

if TYPE_CHECKING:  # every marginal imports this module, and a small fit must not wait for scipy.sparse
    from propto.engines.latent.sparse_cholesky import Factor
    from propto.engines.latent.working_model import Given, WorkingModel

_USUAL_WORK = 4e8  # nanoseconds, for the nodes of a mixture
_USUAL_ERROR = 0.02  # in sd, which they may leave in the mean of an effect whose sd is near 0
_MOST_KEPT = 8e6  # entries of factors
_MOST_PAIRED = 12


class _Block(NamedTuple):
    nodes: slice
    covariances: Array
    factor: Factor | None  # if there is room to keep it


class Mixture(NamedTuple):
    """Nodes of the scales, with the effects' means and covariances there."""

    known: dict[str, Any]
    weight: Array
    batch_means: BatchMeans
    means: Array
    blocks: list[_Block]


class Effects(Step):
    method = "closed form"
    log_mass = ZERO  # the scales' step has it

    def __init__(self, working: WorkingModel, scales: Sample | None, accuracy: float | None = None) -> None:
        more = max(1, (_USUAL_ERROR / (accuracy or 1)) ** 2)
        nodes = 1024 if scales and len(scales.names) > 2 else 384
        self._work, self._most_nodes = _USUAL_WORK * min(more, 16), nodes * min(more, 128)
        self._working, model = working, working.model
        self.model, self.scales, self.names, self.grouped = model, scales, tuple(model.places), model.grouped
        self.parents = frozenset(scales.names if scales else ())
        self._picks: Cache[Pins, Step] = Cache(most=8)

    def describe(self, environment: Environment) -> str:
        given = f", given {listed(self.scales.names)}" if self.scales else ""
        return f"{listed(self.names)} ~ jointly Normal{given}; integrated out exactly"

    def given(self, scales: Mapping[str, Array], some: slice | Array) -> Given:
        values = {name: scales[name][some] for name in self.parents}
        return self._working.given(values, np.ones((1, max(map(len, values.values()), default=1))))

    @cached_property
    def has_light_tails(self) -> bool:
        """Whether every scale has a finite variance, so that a few nodes can stand for them."""
        if not self.scales:
            return True
        points, probes = self.scales.points, self.scales.probes
        if any(has_remote_variance(points.values[name], np.exp(points.log_weight)) for name in self.parents):
            return False  # rounding may have cut the probes short
        return not probes or not any(diverges(probes, 2 * np.log1p(abs(probes.values[n])))[0] for n in self.parents)

    @cached_property
    def mixture(self) -> Mixture:
        model, values, weight, batch_means = self.model, dict[str, Array](), np.ones(1), BatchMeans(np.zeros(1, int))
        if self.scales:
            count = int(min(max(self._work / model.cost, 4 * len(self.parents) + 2, 16), self._most_nodes))
            nodes, batch_means = self.scales.reaching(count)
            values, weight = nodes.values, np.exp(nodes.log_weight)

        def work(some: slice) -> tuple[Array, _Block]:
            given, is_large = self.given(values, some), model.elimination.slots * len(weight) > _MOST_KEPT
            return given.effects(), _Block(some, given.factor.covariances(is_large), None if is_large else given.factor)

        means, blocks = zip(*model.in_blocks(work, len(weight)), strict=True)
        return Mixture({**model.environment, **values}, weight, batch_means, np.hstack(means), list(blocks))

    def moments(self, places: Array, slopes: Sequence[Array]) -> tuple[Array, Array]:
        """Of linear forms at the mixture's nodes. Each term has a place for each form, and slopes by form and node."""
        mixture, (first, second) = self.mixture, np.triu_indices(len(places))
        beyond, pairs = np.arange(places.shape[1]), []  # a long form has too many pairs to look up
        if len(places) <= _MOST_PAIRED:
            slots = self.model.elimination.slot_of(places[first].ravel(), places[second].ravel())
            slots, used = slots.reshape(len(first), -1), np.array([each.any(axis=1) for each in slopes])
            beyond = np.flatnonzero(((slots < 0) & used[first] & used[second]).any(axis=0))
            pairs = list(zip(first, second, np.maximum(slots, 0), strict=True))
        variances = np.zeros((places.shape[1], len(mixture.weight)))
        is_constant = not any(each.strides[1] for each in slopes)  # then one column serves every node
        stacked = np.array([each[:, :1] for each in slopes]) if is_constant else None
        for some, covariances, kept in mixture.blocks:
            own = np.array([each[:, some] for each in slopes]) if stacked is None else stacked
            variances[:, some] = sum(own[i] * own[j] * (1 + (i != j)) * covariances[slot] for i, j, slot in pairs)
            if not len(beyond):
                continue
            factor = kept or self.given(mixture.known, some).factor
            step = max(2**21 // (self.model.size * len(factor.sound)), 1)
            for run in (beyond[at : at + step] for at in range(0, len(beyond), step)):
                variances[run, some] = self._solved(factor, places[:, run], own[:, run])
        means = sum(slope * mixture.means[place] for place, slope in zip(places, slopes, strict=True))
        return np.asarray(means), variances

    def _solved(self, factor: Factor, places: Array, slopes: Array) -> Array:
        """Variances that need covariances beyond the factor's pattern."""
        forms = np.zeros((self.model.size, *slopes.shape[1:]))
        np.add.at(forms, (places, np.arange(places.shape[1])), slopes)
        return np.asarray((factor.whitened(forms) ** 2).sum(axis=0))

    def picked(self, pins: Pins) -> Step:
        places = {name: int(own[0]) for name, own in self.model.places.items() if name not in self.grouped}
        for name, own in self.grouped.items():
            places |= {pinned_name(name, g): int(self.model.places[name][g]) for keys, g in sorted(pins) if keys == own}
        return self._picks.get(pins, lambda: _Picked(self, places))

    def draws_given(self, fit: Fit, known: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]:
        """Draws that share their scales share a factor."""
        first, kind = distinct_rows([known[name] for name in sorted(self.parents)] or [np.zeros(size)])
        order, counts = np.argsort(kind, kind="stable"), np.bincount(kind)
        starts, seed = np.cumsum(counts) - counts, generator.integers(2**62)
        found = np.empty((size, self.model.size))

        def work(some: slice) -> None:
            given, own = self.given(known, first[some]), np.random.default_rng([seed, some.start])
            member, copy = ragged(counts[some])
            for copies in blocks_of(counts[some].max(), max(2**21 // given.whitened_mean.size, 1)):
                inside = (copies.start <= copy) & (copy < copies.stop)
                noise = own.standard_normal((self.model.size, copy[inside].max() + 1 - copies.start, len(first[some])))
                drawn = given.factor.coloured(given.whitened_mean[:, None] + noise)
                rows = order[starts[some][member[inside]] + copy[inside]]
                found[rows] = drawn[:, copy[inside] - copies.start, member[inside]].T

        self.model.in_blocks(work, len(first))
        return self.model.named(found.T)

    def witnesses_given(
        self, fit: Fit, known: Environment, levels: Array, generator: np.random.Generator
    ) -> tuple[dict[str, Array], Array]:
        given, noise = self.given(known, slice(None)), generator.standard_normal((self.model.size, len(levels), 1))
        noise = noise if not self.parents else noise.mT
        x = given.factor.coloured(given.whitened_mean[:, None] + noise).reshape(self.model.size, -1)
        return self.model.named(x), given.log_density(noise.reshape(self.model.size, -1))


def normal_effects(steps: Iterable[Step]) -> list[Effects]:
    return [step for step in steps if isinstance(step, Effects)]


class _Picked(Gaussian):
    """The coefficients and a few groups, as a question about those sees them."""

    log_mass = ZERO

    def __init__(self, effects: Effects, places: dict[str, int]) -> None:
        self._effects, self._places, self.names, self.parents = effects, places, tuple(places), effects.parents
        self._precision, self._given = ONE, tuple(map(build.symbol, sorted(self.parents)))

    def express(self, e: Expr) -> tuple[Expr, list[Step]]:
        """Only the effects that it uses are solved for."""
        used = {name: place for name, place in self._places.items() if name in e.free}
        if not used:
            return e, []
        return super().express(e) if len(used) == len(self.names) else _Picked(self._effects, used).express(e)

    def _solve(self, environment: Environment, scales: dict[str, Array], count: int) -> Moments:  # type: ignore[override]
        effects, places = self._effects, list(self._places.values())
        units = np.zeros((effects.model.size, len(places), 1))
        units[places, range(len(places))] = 1

        def work(some: slice) -> tuple[Array, Array]:
            given = effects.given(scales, some)
            whitened = np.nan_to_num(given.factor.whitened(units).transpose(2, 0, 1))
            mean = np.einsum("nik,in->nk", whitened, given.whitened_mean)
            return mean, np.asarray(np.linalg.qr(whitened, mode="r")).mT

        return Moments(*map(np.concatenate, zip(*effects.model.in_blocks(work, count), strict=True)))

    def describe(self, environment: Environment) -> str:
        return self._effects.describe(environment)

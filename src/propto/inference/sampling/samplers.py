"""The routes that sample: importance sampling, with or without control variates, and the No-U-Turn sampler.

A sampler that fails one of its own checks declines. Before the chains run, the multilevel engine's draws, or
else a short pilot, show how far each normal effect should be non-centred; and
the density's symmetries are found, so that label switching does no harm.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from propto.algebra import build
from propto.arrays import Array
from propto.engines.conjugate.gaussian import listed
from propto.engines.coordinates import Coordinate, kind_between
from propto.engines.modes.multistart import Peak
from propto.engines.sampling.control_variates import ControlVariates, may_be_nearly_normal
from propto.engines.sampling.importance import Stratum, by_importance, tail_probes_of
from propto.engines.sampling.nuts import Chains, Effort, run
from propto.engines.sampling.sample import FailedCheckError, Sample, generator_for
from propto.engines.target_density import Target
from propto.errors import NotSettledError, ProptoError
from propto.inference.remainder import DivergenceError, IntegrationProblem, Solved
from propto.inference.sampling.enumeration import limits
from propto.inference.sampling.label_switching import Folded, Relabelled
from propto.inference.sampling.non_centred_density import NonCentredDensity

_CHAINS = 4
_PILOT = Effort(tune=150, draws=40, target_accept=0.8, maxdepth=6, low_rank_modified_mass_matrix=False)
_MOST_CYCLES = 2.0
_RIVAL = 7.0  # chains would miss a peak, which matters if it has no more than this much less log mass than the first


def with_control_variates(problem: IntegrationProblem) -> Solved | str:
    strata = problem.strata
    if not (len(strata) == 1 and problem.target and may_be_nearly_normal(strata[0])):
        return "the log density is not concave in unbounded, shared parameters"
    return _unless_doubted(lambda: ControlVariates(strata[0], problem.seed, problem.accuracy))


def with_importance_weights(problem: IntegrationProblem) -> Solved | str:
    if not problem.strata:
        return "some parameters have groups, or no values were found at which the data are possible"
    if any(each.is_improper for each in problem.strata):
        raise DivergenceError
    return _unless_doubted(lambda: by_importance(problem.strata, problem.seed, problem.accuracy))


def with_chains(problem: IntegrationProblem) -> Solved | str:
    return _unless_doubted(lambda: _chains(problem))


def _unless_doubted(sample: Callable[[], Sample]) -> Solved | str:
    try:
        return [sample()], build.ZERO
    except FailedCheckError as doubt:
        return str(doubt)


def _chains(problem: IntegrationProblem) -> Sample:
    pool, strata, environment, labels = problem.pool, problem.strata, problem.environment, problem.labels
    if discrete := problem.remainder.discrete:
        raise ProptoError(
            f"The posterior of {listed(tuple(pool.parameters))} needs a sampler that follows gradients, which cannot "
            f"move the discrete values of {listed(discrete)}. Use a continuous prior, or fit each value in turn."
        )
    if problem.change_point:
        raise FailedCheckError("chains cannot weigh the intervals of a change point against each other")
    peaks = strata[0].peaks if strata else []
    if any(_is_rival(peak, peaks[0], strata[0].target) for peak in peaks[1:]):
        raise FailedCheckError("chains cannot weigh separate modes against each other")
    periods = {} if peaks else _periods(problem)
    generator, density = generator_for(problem.seed, 5), NonCentredDensity(pool, environment, labels, {})
    starts = _starts(density, strata, generator)
    for name, coordinate in periods.items():
        starts[:, density.places[name]] = coordinate
    if problem.pilot:
        starts = points = density.points_at(problem.pilot)
    elif density.normals:
        uphill = np.array([_uphill(density, start) for start in starts])
        points = np.concatenate(
            run(density, uphill, _PILOT, int(generator.integers(2**62))).points[:, ::8].swapaxes(0, 1)
        )
    if density.normals:
        for _ in range(2):  # the pull on a parent depends on how its children are written
            earlier, density = density, NonCentredDensity(pool, environment, labels, density.sites(points))
            points = density.points_like(earlier, points)
        starts = points
    starts = starts[-_CHAINS:]
    probes, folded = tail_probes_of(strata, peaks[0].log_mass) if peaks else None, Folded(density, pool, starts)
    if len(folded.group) == 1:
        return Chains(density, starts, probes, problem.seed, problem.accuracy)
    folded.centre_on(_uphill(density, starts[0]))
    return Relabelled(folded, starts, probes, problem.seed, problem.accuracy)


def _is_rival(peak: Peak, first: Peak, target: Target) -> bool:
    """Whether chains that missed it would lose much of the mass, or of the variance."""
    distance = (first.whitened(target.symmetry.images(peak.centre[None])[:, 0]) ** 2).sum(axis=1).min()
    return bool(peak.log_mass + np.log1p(distance / 50) > first.log_mass - _RIVAL)


def _periods(problem: IntegrationProblem) -> dict[str, float]:
    """The coordinate at which each period starts. Chains stay in one lobe of a wave, so its prior must pick one."""
    pool, environment, found = problem.pool, problem.environment, {}
    for name, parameter in pool.parameters.items():
        if (sweep := pool.sweep(name)).is_frequency:
            ends = [np.full(1, end) for end in limits(parameter, environment)]
            kind = kind_between(*[build.const(float(end[0])) for end in ends])
            coordinate = Coordinate(kind, ends[0], ends[1], np.zeros(1))
            values, cycles = sweep.plausible(environment, coordinate)
            if cycles > _MOST_CYCLES:
                raise NotSettledError(
                    f"The posterior of {name} may have a mode for each cycle that its prior lets a wave gain, "
                    f"and this model needs chains, which cannot search among them. Find {name} with a simpler model, "
                    "such as one with a single grouping, and then fix it or give it a narrow prior."
                )
            found[name] = float(coordinate.offset(np.median(values, keepdims=True), np.zeros(1, dtype=np.intp))[0])
    return found


def _uphill(density: NonCentredDensity, start: Array) -> Array:
    """Fit all but the effects and their spreads first, or effects soak up a large mean and are slow to hand it back."""
    from scipy.optimize import minimize

    point, free = start.copy(), np.ones(len(start), dtype=bool)
    for name in {*density.normals, *density.spreads}:
        free[density.places[name]] = False

    def depth(values: Array) -> tuple[float, Array]:
        point[free] = values
        value, gradient = density(point)
        return (-value, -gradient[free]) if np.isfinite(value + gradient.sum()) else (1e300, np.zeros(len(values)))

    if free.any():
        point[free] = minimize(depth, start[free], jac=True, method="L-BFGS-B", options={"maxiter": 300, "ftol": 0}).x
    return point


def _starts(density: NonCentredDensity, strata: list[Stratum], generator: np.random.Generator) -> Array:
    """Scattered points at which the density is not 0: about the peak, if there is one and it shares the coordinates."""
    tried = generator.uniform(-1.5, 1.5, (25 * _CHAINS, density.dimensions))
    if strata and strata[0].peaks and not density.normals:
        peak, places = strata[0].peaks[0], [density.places[each.name] for each in strata[0].target.density.maps]
        tried[:, np.array(places)] = peak.centre + tried @ peak.root.T
    usable = [point for point in tried if np.isfinite(density.log_density(point))]
    if len(usable) < _CHAINS:
        raise FailedCheckError("no values were found at which the data are possible")
    return np.array(usable[:_CHAINS])

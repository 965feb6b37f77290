"""The route that takes a multilevel model to `engines.latent`."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from propto.arrays import Array
from propto.engines.latent.approximation import Approximation
from propto.engines.latent.corrected import Corrected
from propto.engines.latent.effects import Effects
from propto.engines.latent.exact import collapsed, sampled_scales
from propto.engines.latent.profiles import about_peaks
from propto.engines.latent.scales import check_proper, weighty
from propto.engines.latent.working_model import LatentModel, WorkingModel
from propto.engines.modes.newton import Climber
from propto.engines.sampling.sample import FailedCheckError, Sample
from propto.engines.step import COEFFICIENT
from propto.engines.target_density import Target
from propto.errors import ProptoError
from propto.inference.latent.design import latent_model
from propto.inference.latent.structure import LatentStructure
from propto.inference.remainder import DivergenceError, IntegrationProblem, Solved

_RESTARTS, _PILOT = 3, 20
_STARTS = 3  # scattered ones, where points are cheap
_LEAP, _RAISED = 9.0, 4.0  # in a log sd
_CONFLICT = 8.0  # in log density
_APART = 4.0  # in widths of a peak


def solved(structure: LatentStructure, problem: IntegrationProblem) -> Solved:
    model, prior = latent_model(structure, problem), Target(structure.scales, problem.environment)
    start = _start(priors := Target(structure.priors, problem.environment))
    if not structure.is_exact:
        return [_corrected(_approximation(model, prior, priors, start), problem)], structure.constant
    target = collapsed(model, prior)
    if not prior.dimensions:
        if not np.isfinite(log_mass := target(start[None])[0]):
            raise FailedCheckError("the data and the priors leave some effects undetermined")
        return [Effects(WorkingModel(model), None)], structure.constant + float(log_mass)
    starts = np.vstack([start, prior.scattered(_STARTS, np.random.default_rng(0))])
    scales = sampled_scales(model, target, priors, starts, _leaps(structure), problem.accuracy, problem.seed)
    return [scales, Effects(WorkingModel(model), scales, problem.accuracy)], structure.constant


def _leaps(structure: LatentStructure) -> Array:
    """Along each smooth's sd. A quick cycle may pass for noise at one peak, and be followed at a far larger sd."""
    priors = [each.pieces[0].log_density for name, each in structure.effects.items() if COEFFICIENT in name]
    is_spread = [any(each.name in prior.free for prior in priors) for each in structure.scales.maps]
    return np.asarray(_LEAP * np.eye(len(is_spread))[is_spread])


def _approximation(model: LatentModel, prior: Target, priors: Target, start: Array) -> Approximation:
    """The heaviest. Where some scales are far above their priors, any other may take up the conflict instead."""
    found = [Approximation(model, prior, start)]
    if len(start) > 1 and np.subtract(*priors(np.array([start, np.maximum(start, found[0].peak.centre)]))) > _CONFLICT:
        for other in start + _RAISED * np.eye(len(start)):
            with suppress(FailedCheckError):
                found.append(Approximation(model, prior, other))
    found.sort(key=lambda each: -each.peak.log_mass)
    peak, *others = weighty([each.peak for each in found])
    if any(np.linalg.norm(peak.whitened(each.centre)) > _APART for each in others):
        raise ProptoError(  # chains would settle on one of them, and pass their checks
            "The priors conflict with the data, and the posterior has separate peaks at which different sds take up "
            "the conflict. No sampler here can weigh them. Check the units of the priors, or widen them."
        )
    try:
        check_proper(found[0].target, priors, peak)
    except FailedCheckError:  # chains would not cross the dip before it
        raise DivergenceError from None
    return found[0]


def _corrected(fitted: Approximation, problem: IntegrationProblem) -> Sample:
    transport = about_peaks(fitted.target, fitted.peak)
    weighted = Corrected(fitted, problem.accuracy, problem.seed, transport, is_last=False)
    for left in reversed(range(_RESTARTS)):
        if better := weighted.better():
            weighted = Corrected(better, problem.accuracy, problem.seed, weighted.transport, is_last=not left)
    problem.pilot = weighted.coordinates(_PILOT)
    return weighted.checked(problem.accuracy)


def _start(prior: Target) -> Array:
    """The mode of the scales' priors, if they have one, since it shows the units of the data."""
    origin = np.zeros((1, prior.dimensions))
    peaks = Climber(prior).climb(origin) if prior.dimensions else []
    return peaks[0].centre if peaks else origin[0]

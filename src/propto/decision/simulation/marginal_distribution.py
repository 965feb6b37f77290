"""The prior predictive distribution of a sufficient statistic, as likelihood times prior over posterior."""

from __future__ import annotations

import numpy as np

from propto.algebra import build
from propto.algebra.enclosure import enclose
from propto.arrays import Array
from propto.decision.simulation.experiment import Experiment
from propto.decision.simulation.integration import LEVELS
from propto.decision.simulation.prior_predictive import value_of
from propto.decision.simulation.samples import Samples
from propto.decision.simulation.sampling_distributions import SamplingDistribution, T
from propto.laws.law import Law
from propto.model.structure import Parameter


class MarginalDistribution:
    """The statistic must determine the posterior. Without a parameter, the experiment fixes all that it involves."""

    def __init__(self, experiment: Experiment, statistic: SamplingDistribution, parameter: Parameter | None) -> None:
        self.experiment, self.statistic, self.parameter = experiment, statistic, parameter
        self._known = experiment.known
        self.typical = dict(self._known)
        """With a value of the parameter under which every statistic is possible."""
        spread, boxes = {}, {}
        if parameter:
            self._prior = experiment.prior_of(parameter.symbol)
            spread = {parameter.name: self._prior.ppf(LEVELS[1:-1])[:, 0]}
            mean = float(self._prior.mean()[0])
            self.typical[parameter.name] = mean if np.isfinite(mean) else np.median(spread[parameter.name])
            least, most = (build.const(float(end[0])) for end in self._prior.support())
            boxes = {parameter.name: (least, most)}
        self.marks = statistic.landmarks(self._known | spread, len(LEVELS) - 2 if parameter else 1).reshape(-1, 1)
        self.lower = float(np.fmax(value_of(enclose(statistic.lower, boxes)[0], self._known), -np.inf))
        self.upper = float(np.fmin(value_of(enclose(statistic.upper, boxes)[1], self._known), np.inf))

    def samples(self, t: Array) -> Samples:
        """One for each value, with no rows of any other variable."""
        names = [name for each in self.experiment.structure.observations for name in each.columns]
        none = dict.fromkeys(names, np.ones(1)), np.zeros((len(t), 1))
        rows = dict.fromkeys(self.experiment.observed, none)
        return Samples(len(t), {**rows, self.statistic.name: self.statistic.standing_for(t)})

    def log_density(self, t: Array, samples: Samples) -> Array:
        """Bayes' formula solved for its denominator, which holds at any value of the parameter."""
        if self.parameter is None:
            return np.broadcast_to(value_of(self.statistic.log_density, {**self._known, T.name: t}), len(t))
        posterior = self.experiment.law(samples, self.parameter.symbol)
        mean = posterior.mean()
        found = self._at(mean, t, posterior)
        sound = np.isfinite(found)
        if not posterior.single_peaked():  # between two peaks, the density may have lost its digits
            sound &= (posterior.pmf(mean) > 0) | (posterior.logpdf(mean) + np.log(posterior.var()) / 2 > -5)
        return found if sound.all() else np.where(sound, found, self._at(posterior.ppf(np.full(1, 0.5)), t, posterior))

    def _at(self, point: Array, t: Array, posterior: Law) -> Array:
        assert self.parameter is not None
        likelihood = value_of(self.statistic.log_density, {**self._known, T.name: t, self.parameter.name: point})
        mass = posterior.pmf(point)
        of_atom = np.log(self._prior.pmf(point[:, None])[:, 0] / mass)
        if posterior.kind == "discrete":
            return np.asarray(likelihood + of_atom)
        of_density = self._prior.logpdf(point[:, None])[:, 0] - posterior.logpdf(point)
        return np.asarray(likelihood + np.where(mass > 0, of_atom, of_density))

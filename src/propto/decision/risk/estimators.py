"""Rules that turn a sample into an estimate, applied to many samples at once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from propto.algebra.build import ONE, ZERO, call
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.decision.loss.bayes_estimate import bayes_estimate
from propto.decision.loss.loss import Loss, read_loss
from propto.decision.simulation.experiment import SAMPLE, Experiment
from propto.decision.simulation.samples import Samples
from propto.decision.simulation.statistic import Aggregate, Statistic, applied
from propto.errors import ProptoError
from propto.model import Query, read_query
from propto.model.distributions.pieces import Piece

BY_LOSS = {"mean": "quadratic", "median": "absolute", "map": "zero-one"}


def loss_for(experiment: Experiment, of: str, loss: str) -> Loss:
    """The loss in estimating `of`, for each sample."""
    target = read_query(of, experiment.structure)
    if target.value.free.isdisjoint(parameter.name for parameter in experiment.unknowns):
        raise ProptoError(f"There is nothing to estimate, as {of} is known.")
    return read_loss(loss, experiment.structure, Query(target.value, SAMPLE))


def _check_whole_rows(experiment: Experiment) -> None:
    if partial := [each.name for each in experiment.structure.observations if each.condition is not ONE]:
        raise ProptoError(f"{partial[0]} is observed on some rows only, so the estimator must come from a model.")


class Estimator(ABC):
    @property
    def needs(self) -> list[Aggregate] | None:
        """The statistics that determine it, if they are known."""
        return None

    @property
    def depth(self) -> int:
        """How many numerical integrals, one inside another, each estimate takes."""
        return 0

    @abstractmethod
    def __call__(self, samples: Samples) -> Array: ...


class FormulaEstimator(Estimator):
    def __init__(self, experiment: Experiment, text: str) -> None:
        _check_whole_rows(experiment)
        self._constants = experiment.constants
        self.statistic = Statistic(text, [*experiment.observed, *experiment.columns], experiment.structure.scalars)

    @property
    def needs(self) -> list[Aggregate] | None:
        aggregates = self.statistic.aggregates
        return [
            each if each.of.free.isdisjoint(aggregates) else Aggregate("rows", each.of) for each in aggregates.values()
        ]

    def __call__(self, samples: Samples) -> Array:
        columns, counts = next(iter(samples.rows.values()))
        return self.statistic({**self._constants, **columns}, counts)


class Bayes(Estimator):
    """The best estimate for a loss under a model, which need not be the one that the samples come from."""

    def __init__(self, experiment: Experiment, loss: Loss) -> None:
        self.experiment, self.loss = experiment, loss

    @property
    def needs(self) -> list[Aggregate] | None:
        return self.experiment.needs

    @property
    def depth(self) -> int:
        return self.experiment.depth

    def __call__(self, samples: Samples) -> Array:
        self._check_rules(samples)
        law = self.experiment.law(samples, self.loss.target.value)
        if self.loss.text == "quadratic":  # a mean that is infinite is an estimate whose loss is infinite
            return law.mean()
        return bayes_estimate(self.experiment.posterior(samples), self.loss, law)

    def _check_rules(self, samples: Samples) -> None:
        for observation in self.experiment.structure.observations:
            columns, counts = samples.rows[observation.name]
            known = {**self.experiment.constants, **columns}
            for rule in observation.rules:
                if np.any((evaluate(rule.holds, known) == 0) & (counts * evaluate(observation.condition, known) > 0)):
                    raise ProptoError(f"A sample can break a rule of the estimator's model: {rule.needs}.")


class MaximumLikelihood(Bayes):
    """The maximum of the likelihood over the prior's support: the mode under a prior that is level there."""

    def __init__(self, experiment: Experiment, loss: Loss) -> None:
        if len(experiment.unknowns) > 1:
            raise ProptoError("'mle' needs a model with one parameter. Write its formula instead, as in 'mean(x)'.")
        (self._parameter,) = experiment.unknowns
        pieces = self._parameter.pieces
        level = tuple(Piece(p.kind, ZERO, ZERO, p.lower, p.upper, ZERO) for p in pieces)
        if any(piece.kind == "continuous" for piece in pieces):
            ends = call("min", *[p.lower for p in pieces]), call("max", *[p.upper for p in pieces])
            level = (Piece("continuous", ZERO, ZERO, *ends, ZERO),)
        structure = experiment.structure
        parameters = tuple(replace(p, pieces=level) if p is self._parameter else p for p in structure.parameters)
        flat = replace(experiment, structure=replace(structure, parameters=parameters))
        super().__init__(flat, read_loss("zero-one", structure, Query(self._parameter.symbol, SAMPLE)))
        self._known, self._target = experiment.known, loss.target.value

    def __call__(self, samples: Samples) -> Array:
        try:
            mode = super().__call__(samples)
        except ProptoError:
            raise ProptoError(
                "'mle' cannot be found, as the likelihood of some samples has no peak of finite area. "
                "Use more rows, or write its formula."
            ) from None
        return np.asarray(evaluate(self._target, {**self._known, self._parameter.name: mode}))


class FunctionEstimator(Estimator):
    """A Python function of an array; with several observed variables, of a dict of arrays."""

    def __init__(self, experiment: Experiment, function: Callable[[Any], Any]) -> None:
        _check_whole_rows(experiment)
        self._function, self._observed = function, experiment.observed

    def __call__(self, samples: Samples) -> Array:
        return applied(self._function, self._observed, next(iter(samples.rows.values()))[0])


def named(experiment: Experiment, text: str, loss: Loss) -> Estimator:
    """One of the estimators that have a name, or else an expression."""
    if text == "bayes":
        return Bayes(experiment, loss)
    if text in BY_LOSS:
        return Bayes(experiment, read_loss(BY_LOSS[text], experiment.structure, loss.target))
    return MaximumLikelihood(experiment, loss) if text == "mle" else FormulaEstimator(experiment, text)

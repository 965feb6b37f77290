"""Samples that make a risk infinite, but are too rare for a simulation to meet.

They are looked for where they can lie, with any estimator as a black box. Counts are put at and near the ends of their
range. Measurements are slid towards each end, and the loss along the way is searched for a pole. Each parameter is put
far out in its prior's tails, to see whether the loss grows as fast as the prior falls. A formula's divisors are also
bounded, to see if they can pass through 0.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ZERO
from propto.algebra.enclosure import Box, enclose
from propto.arrays import Array
from propto.decision.loss.loss import Loss
from propto.decision.risk.estimators import Bayes, Estimator, FormulaEstimator, FunctionEstimator
from propto.decision.risk.exact_risk import losses
from propto.decision.simulation.experiment import Experiment
from propto.decision.simulation.planned_censoring import recorded
from propto.decision.simulation.prior_predictive import draw_parameters, draw_samples, value_of
from propto.decision.simulation.samples import Samples, at_once
from propto.decision.simulation.statistic import ROWS
from propto.errors import ProptoError

_WORLDS, _NEAR_AN_END = 64, 32
_PATHS, _POINTS, _ZOOMS = 3, 33, 7
_FAR = np.array([1e-2, 1e-6, 1e-10, 1e-14])  # the prior's mass beyond


def unseen(
    experiment: Experiment, estimator: Estimator, loss: Loss, rows: int, fixed: Mapping[str, float], seed: int
) -> float:
    """What such samples add to the risk: infinity, NaN if that may be so, or 0 if there is no sign of them."""
    best = isinstance(estimator, Bayes) and estimator.experiment is experiment and estimator.loss.text == loss.text
    if best or estimator.depth > 1:
        return 0.0
    probe = _Probe(experiment, estimator, loss, rows, np.random.default_rng(seed))
    parameters, data = probe.drawn(fixed)
    at_the_ends = probe.at_the_ends(parameters, data)
    if np.isposinf(at_the_ends).any():
        return np.inf
    doubtful = np.isnan(at_the_ends).any() or _may_cross_a_pole(experiment, estimator, loss, rows)
    doubtful = doubtful or probe.meets_a_pole(parameters, data) or (not fixed and probe.outgrows_the_prior())
    return np.nan if doubtful else 0.0


_Values = Mapping[str, Array]


@dataclass(frozen=True)
class _Probe:
    experiment: Experiment
    estimator: Estimator
    loss: Loss
    rows: int
    rng: np.random.Generator

    @property
    def _inputs(self) -> dict[str, Array]:
        return self.experiment.inputs(self.rows)

    def drawn(self, fixed: Mapping[str, float]) -> tuple[_Values, _Values]:
        structure, constants = self.experiment.structure, self.experiment.constants
        parameters = draw_parameters(structure, constants, min(_WORLDS, at_once(self.rows)), self.rng, fixed)
        return parameters, draw_samples(structure, constants | self._inputs, parameters, self.rows, self.rng)

    def _known(self, parameters: _Values, data: _Values) -> dict[str, Array]:
        return {**self.experiment.constants, **self._inputs, **{n: v[:, None] for n, v in parameters.items()}, **data}

    def _losses(self, parameters: _Values, data: _Values) -> Array:
        """0 for a sample that cannot occur, and NaN where the estimator fails."""
        experiment, known = self.experiment, self._known(parameters, data)
        logs = sum(value_of(experiment.structure.distributions[name].log_density, known) for name in data)
        possible, values = np.all(logs > -np.inf, axis=1), np.zeros(len(next(iter(data.values()))))
        if possible.any():
            seen = recorded(experiment.structure, {n: v[possible] for n, v in data.items()}, known)
            given = {**experiment.constants, **{name: each[possible] for name, each in parameters.items()}}
            try:
                values[possible] = losses(self.loss, self.estimator(Samples.of(seen, self._inputs)), given)
            except ProptoError:
                values[possible] = np.nan
        return values

    def _of_kind(self, continuous: bool) -> list[str]:
        laws = self.experiment.structure.distributions
        return [
            n for n in self.experiment.observed if any(p.kind == "continuous" for p in laws[n].pieces) == continuous
        ]

    def _ends(self, name: str, parameters: _Values, data: _Values) -> list[Array]:
        law, known = self.experiment.structure.distributions[name], self._known(parameters, data)
        return [np.broadcast_to(value_of(end, known), data[name].shape) for end in (law.lower, law.upper)]

    def at_the_ends(self, parameters: _Values, data: _Values) -> Array:
        """The losses where a discrete variable is the same throughout, or in one row or half of them is extreme."""
        found, rows = [np.zeros(1)], np.arange(self.rows)
        for name in self.experiment.observed:
            own, known = data[name], self._known(parameters, data)
            pieces = self.experiment.structure.distributions[name].pieces
            values = [value_of(piece.lower, known) for piece in pieces if piece.kind == "atom"]
            if name in self._of_kind(continuous=False):
                lower, upper = self._ends(name, parameters, data)
                inwards = np.arange(len(own))[:, None] % _NEAR_AN_END
                values += [own[:, :1], np.zeros(1), lower, upper, lower + inwards, upper - inwards]
            for value in (value for value in values if np.isfinite(value).all()):
                for count in {1, (self.rows + 1) // 2, self.rows}:
                    found.append(self._losses(parameters, {**data, name: np.where(rows < count, value, own)}))
        return np.concatenate(found)

    def meets_a_pole(self, parameters: _Values, data: _Values) -> bool:
        """Whether the loss has no finite integral along some line between a sample and one near an end."""
        for name in (
            self._of_kind(continuous=True) if isinstance(self.estimator, FormulaEstimator | FunctionEstimator) else ()
        ):
            ends = self._ends(name, parameters, data)
            for world, side in np.ndindex(min(_PATHS, len(data[name])), 2):
                start, end = data[name][world], ends[side][world]
                beyond = start + (2 * side - 1) * 4 * np.abs(start).max()
                goal = np.where(np.isfinite(end), end + (start - end) / 100, beyond)
                chosen = np.full(_POINTS, world)
                here = {n: v[chosen] for n, v in parameters.items()}, {n: v[chosen] for n, v in data.items()}
                if self._is_unbounded(*here, name, goal - start):
                    return True
        return False

    def _is_unbounded(self, parameters: _Values, data: _Values, name: str, way: Array) -> bool:
        """By closing in on the sharpest bend: beside a pole, the loss rises at least as fast as the distance falls."""
        low, high, heights = 0.0, 1.0, []
        for _ in range(_ZOOMS):
            t = np.linspace(low, high, _POINTS) + (high - low) / 1000 * self.rng.random()
            values = np.abs(self._losses(parameters, {**data, name: data[name] + t[:, None] * way}))
            bends = np.abs(np.diff(np.log(values + np.median(values) + 1e-300), 2))
            place = int(np.where(np.isfinite(bends), bends, 0.0).argmax())
            heights.append(np.median(values) * (high - low))
            low, high = t[place], t[place + 2]
        return bool(0 < heights[-3] / 4 < heights[-1] < np.inf)

    def outgrows_the_prior(self) -> bool:
        """Whether the far tail of some parameter's prior adds as much to the risk as the nearer tail does."""
        if not isinstance(self.estimator, FormulaEstimator | FunctionEstimator):
            return False
        for parameter in self.experiment.unknowns:
            law = self.experiment.prior_of(parameter.symbol)
            lower, upper = law.support()
            for values in (law.ppf(_FAR[:, None])[:, 0], law.isf(_FAR[:, None])[:, 0]):
                usable = (lower < values) & (values < upper) & (np.abs(values) < 1e15)
                farthest = np.flatnonzero(usable)[-2:]
                if len({*values[farthest]}) == 2:
                    means = [self._losses(*self.drawn({parameter.name: value})).mean() for value in values[farthest]]
                    near, far = _FAR[farthest] * means
                    if 0 < near / 2 < far < np.inf:
                        return True
        return False


def _may_cross_a_pole(experiment: Experiment, estimator: Estimator, loss: Loss, rows: int) -> bool:
    """Whether a formula of continuous data divides, unguarded, by something that can take either sign."""
    if not isinstance(estimator, FormulaEstimator) or loss.text not in ("quadratic", "absolute"):
        return False
    value, laws = estimator.statistic.value, {n: experiment.structure.distributions[n] for n in experiment.observed}
    guarded = any(e.op in ("where", "min", "max") for e in value.walk())
    if guarded or all(piece.kind != "continuous" for law in laws.values() for piece in law.pieces):
        return False
    boxes: dict[str, Box] = {
        name: (ZERO if law.lower.nonnegative else MINUS_INF, INF if law.upper.free else law.upper)
        for name, law in laws.items()
    }
    boxes |= {name: (build.const(v.min()), build.const(v.max())) for name, v in experiment.columns.items()}
    for name, (kind, of) in estimator.statistic.aggregates.items():
        boxes[name] = (ZERO, INF) if kind in ("var", "sd") else enclose(of * (rows if kind == "sum" else 1), boxes)
    known = {**experiment.constants, ROWS: float(rows)}
    divisors = [e.args[0] for e in value.walk() if e.op == "pow" and e.args[1].op == "const" and e.args[1].value <= -1]
    ranges = [[value_of(end, known) for end in enclose(divisor, boxes)] for divisor in divisors]
    return any(least < 0 < most for least, most in ranges)

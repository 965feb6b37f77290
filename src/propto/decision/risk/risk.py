"""The risks of several estimators: exact where that is possible, and otherwise simulated.

All estimators meet the same samples (common random numbers), which are drawn until each risk is precise. Hill's
estimator of the tail index says whether a mean loss may be infinite.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from propto.arrays import Array
from propto.decision.loss.bayes_estimate import expected_loss
from propto.decision.loss.loss import Loss
from propto.decision.risk.estimators import Bayes, Estimator
from propto.decision.risk.exact_risk import TRUSTED, ExactRisk, check_defined, losses
from propto.decision.risk.infinite_risk import unseen
from propto.decision.simulation.experiment import Experiment
from propto.decision.simulation.prior_predictive import draw_parameters
from propto.decision.simulation.samples import at_once, batch_sizes
from propto.errors import ProptoError

_PRECISION = 0.005
_DRAWS = (4000, 4_000_000), (4000, 120_000), (200, 600)  # the first and the most, by the posterior's depth
_MOST_CELLS, _ENOUGH_OF_A_TAIL = 60_000_000, 100_000
_MOST_ROWS = 100_000
_ANCHORS = 3  # the points of a simulated curve that get a full simulation
_INTEGRATED_AT_ONCE = 2000  # posteriors whose nodes stay in the processor's cache


class RiskEstimate(NamedTuple):
    value: float  # NaN if it cannot be told from infinity
    error: float  # a bound if exact, a standard error if simulated
    method: Literal["exact", "simulation"]

    @property
    def bound(self) -> float:
        return self.error * (1 if self.method == "exact" else 3)


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except ProptoError as error:
        raise error.after(f"The estimator {name}:") from error.__cause__


def is_surely_finite(experiment: Experiment, estimator: Estimator, loss: Loss) -> bool:
    """The posterior mean does no worse than the prior mean, whose quadratic risk is the prior variance."""
    own = isinstance(estimator, Bayes) and estimator.experiment is experiment and estimator.loss.text == "quadratic"
    if not own or loss.text != "quadratic":
        return False
    return bool(np.isfinite(experiment.prior_of(loss.target.value, "the target").var()[0]))


def averaged(values: Array, finite: bool = False) -> RiskEstimate:
    """The mean of simulated losses, unless the largest fall off so slowly that it may be infinite."""
    if np.isinf(values).any():
        return RiskEstimate(float(values[np.isinf(values)].sum()), 0.0, "simulation")
    if np.isnan(values).any() or (not finite and _may_diverge(values)):
        return RiskEstimate(np.nan, np.nan, "simulation")
    error = values.std(ddof=1) / np.sqrt(len(values)) if values.any() else 1 / len(values)  # no loss yet is no proof
    return RiskEstimate(float(values.mean()), float(error), "simulation")


def _may_diverge(values: Array) -> bool:
    """By Hill's estimate of the power at which the tail falls, which must be safely above 1."""
    count = int(np.sqrt(len(values)))
    largest = np.sort(np.abs(values))[-count - 1 :]
    if largest[0] == 0 or len(np.unique(largest)) < 4:  # a few rare values are no tail
        return False
    return bool(np.log(largest[1:] / largest[0]).mean() * (1 + 2.5 / np.sqrt(count)) > 0.85)


@dataclass(eq=False)
class Comparison:
    experiment: Experiment
    estimators: Mapping[str, Estimator]
    loss: Loss
    rows: int
    seed: int
    _simulated: dict[str, Array] = field(default_factory=dict)  # the losses behind the Bayes risks

    def _exact(self, name: str) -> ExactRisk:
        return ExactRisk(self.experiment, self.estimators[name], self.loss, self.rows)

    @np.errstate(all="ignore")
    def bayes(self) -> dict[str, RiskEstimate]:
        self.experiment.prior  # noqa: B018  (refuses an improper prior before any estimator is blamed for it)
        found = {}
        for name in self.estimators:
            with blamed_on(name):
                if exact := self._exact(name).bayes():
                    found[name] = RiskEstimate(*exact, "exact")
        if len(found) < len(self.estimators):
            self._simulated = self._to_precision([name for name in self.estimators if name not in found], {})
        for name, values in self._simulated.items():
            found[name] = averaged(values, is_surely_finite(self.experiment, self.estimators[name], self.loss))
        return {name: found[name] for name in self.estimators}

    def best(self, findings: Mapping[str, RiskEstimate]) -> str | None:
        """The one whose risk is below every other's by more than the error of the difference."""
        first = min(findings, key=lambda name: np.nan_to_num(findings[name].value, nan=np.inf))
        ahead = [self._is_ahead(first, other, findings) for other in findings if other != first]
        return first if all(ahead) and np.isfinite(findings[first].value) else None

    def _is_ahead(self, first: str, other: str, findings: Mapping[str, RiskEstimate]) -> bool:
        pair = findings[first], findings[other]
        margin = pair[0].bound + pair[1].bound
        if all(each.method == "simulation" and np.isfinite(each.value) for each in pair):
            gaps = self._simulated[other] - self._simulated[first]
            margin = 3 * gaps.std() / np.sqrt(len(gaps)) + TRUSTED * abs(pair[0].value)
        return bool(pair[1].value - pair[0].value > margin)

    @np.errstate(all="ignore")
    def at(self, parameters: Mapping[str, float]) -> dict[str, RiskEstimate]:
        exact = self._exactly_at({name: np.array([value]) for name, value in parameters.items()}, 1e-12, TRUSTED)
        found = {
            name: RiskEstimate(float(value[0]), float(error[0]), "exact") for name, (value, error) in exact.items()
        }
        rest = [name for name in self.estimators if name not in found]
        simulated = self._to_precision(rest, parameters) if rest else {}
        return {name: found.get(name) or averaged(simulated[name]) for name in self.estimators}

    @np.errstate(all="ignore")
    def curves(self, parameter: str, grid: Array) -> dict[str, tuple[Array, Array]]:
        """The risks, and bounds on their errors. Any other parameters are averaged over their prior."""
        found = self._exactly_at({parameter: grid}, 1e-5, 1e-3) if len(self.experiment.unknowns) == 1 else {}
        if rest := [name for name in self.estimators if name not in found]:
            found |= self._simulated_curves(rest, parameter, grid)
        return {name: found[name] for name in self.estimators}

    def _simulated_curves(self, names: list[str], parameter: str, grid: Array) -> dict[str, tuple[Array, Array]]:
        """The same few random numbers at each point give the shape, and full simulations at some points the level."""
        size, places = self._draws(names)[0] // 4, np.arange(len(grid))
        few = [self.drawn(names, {parameter: value}, size, np.random.default_rng(self.seed)) for value in grid]
        anchors = np.unique(np.linspace(0, len(grid) - 1, 2 * _ANCHORS + 1)[1::2].round().astype(int))
        full = [self._to_precision(names, {parameter: float(grid[anchor])}, _ANCHORS) for anchor in anchors]
        shares = np.array([np.interp(places, anchors, anchors == anchor) for anchor in anchors]).T
        found = {}
        for name in names:
            values = np.array([each[name] for each in few])
            risks, errors = np.array([averaged(each)[:2] for each in values]).T
            levels, doubts = np.array([averaged(each[name])[:2] for each in full]).T
            control = shares @ (values[anchors] / levels[:, None])  # whose mean is 1
            adjusted = values.mean(axis=1) / control.mean(axis=1)
            left = (values - adjusted[:, None] * control).std(axis=1) / np.sqrt(size)
            left = np.hypot(left, adjusted * (shares @ (doubts / levels)))
            better = np.isfinite(adjusted) & ~(left >= errors)
            risks, errors = np.where(better, adjusted, risks), np.where(better, left, errors)
            unbounded = shares @ ~np.isfinite(levels) > 0
            found[name] = np.where(unbounded, levels[np.isfinite(levels).argmin()], risks), 3 * errors
        return found

    def _exactly_at(
        self, parameters: Mapping[str, Array], tolerance: float, trusted: float
    ) -> dict[str, tuple[Array, Array]]:
        found = {}
        for name in self.estimators:
            with blamed_on(name):
                given = self._exact(name).given(parameters, tolerance)
            if given and (given[1] <= trusted * np.abs(given[0])).all():
                found[name] = given
        return found

    def _draws(self, names: list[str]) -> tuple[int, int]:
        return _DRAWS[min(max(self.estimators[name].depth for name in names), 2)]

    def _to_precision(self, names: list[str], fixed: Mapping[str, float], parts: int = 1) -> dict[str, Array]:
        """The losses on enough samples, within one of `parts` equal shares of the work allowed."""
        if self.rows > _MOST_ROWS:
            raise ProptoError(f"The risk of {names[0]} must be simulated, which allows at most {_MOST_ROWS:,} rows.")
        size, most = self._draws(names)
        most, rng = max(min(most, _MOST_CELLS // self.rows) // parts, size), np.random.default_rng(self.seed)
        found = self.drawn(names, fixed, size, rng)
        for name in names:
            with blamed_on(name):
                found[name] += unseen(self.experiment, self.estimators[name], self.loss, self.rows, fixed, self.seed)
        while True:
            hopeful = [each for each in found.values() if size < _ENOUGH_OF_A_TAIL or not _may_diverge(each)]
            needed = np.nan_to_num([0, *((each.std() / each.mean() / _PRECISION) ** 2 for each in hopeful)]).max()
            if size >= min(needed, most):
                return found
            more = int(min(1.1 * needed, most, 30 * size)) - size
            found = {name: np.append(found[name], each) for name, each in self.drawn(names, fixed, more, rng).items()}
            size += more

    def drawn(
        self, names: list[str], fixed: Mapping[str, float], size: int, rng: np.random.Generator
    ) -> dict[str, Array]:
        """The losses on `size` samples."""
        integrated = any(self.estimators[name].depth for name in names)
        step = min(at_once(self.rows), _INTEGRATED_AT_ONCE if integrated else 100_000)
        parts = [self._batch(names, fixed, each, rng) for each in batch_sizes(size, step)]
        return {name: np.concatenate([part[name] for part in parts]) for name in names}

    def _batch(
        self, names: list[str], fixed: Mapping[str, float], size: int, rng: np.random.Generator
    ) -> dict[str, Array]:
        experiment, estimates, found = self.experiment, {}, {}
        parameters = draw_parameters(experiment.structure, experiment.constants, size, rng, fixed)
        samples = experiment.simulated(parameters, self.rows, rng)
        for name in names:
            with blamed_on(name):
                estimates[name] = self.estimators[name](samples)
                found[name] = losses(self.loss, estimates[name], {**experiment.constants, **parameters})
                check_defined(found[name])
        if not fixed and self.loss.text == "quadratic" and experiment in samples.fits:
            # The posteriors are at hand, and the expected loss has the same mean as the actual one but far less noise.
            joint, law = experiment.posterior(samples), experiment.law(samples, self.loss.target.value)
            found = {name: expected_loss(joint, self.loss, estimates[name], law) for name in names}
        return found

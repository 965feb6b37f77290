"""The risk of one estimator, without simulation.

The quadratic risk of a linear estimator is its squared bias plus its variance. Otherwise the loss is summed or
integrated over the sampling distribution of one statistic that determines the estimate. A Bayes risk averages either
the posterior expected loss over that statistic, or the risk over the prior.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE
from propto.algebra.collect import affine, line
from propto.algebra.node import Expr
from propto.algebra.solve import crossings
from propto.arrays import Array
from propto.caching import cached_property
from propto.decision.loss.bayes_estimate import expected_loss
from propto.decision.loss.loss import ESTIMATE, Loss
from propto.decision.risk.estimators import Estimator, FormulaEstimator
from propto.decision.simulation.experiment import Experiment
from propto.decision.simulation.integration import NEGLIGIBLE, Integrals, Weighted, added, expectation, integrate
from propto.decision.simulation.marginal_distribution import MarginalDistribution
from propto.decision.simulation.planned_censoring import is_censored
from propto.decision.simulation.prior_predictive import value_of
from propto.decision.simulation.samples import Samples
from propto.decision.simulation.sampling_distributions import (
    OrderStatistic,
    SamplingDistribution,
    T,
    Total,
    sampling_distributions,
)
from propto.decision.simulation.statistic import ROWS
from propto.errors import ProptoError
from propto.numerics.tolerances import NOISY_RISK, RISK

TRUSTED = 1e-6  # the relative error above which a result is not called exact
_HALF = np.full(1, 0.5)


class NoValueError(ProptoError):
    """An estimator or its loss is undefined on samples that can occur."""


def losses(loss: Loss, estimates: Array, environment: Mapping[str, object]) -> Array:
    values = np.asarray(value_of(loss.value, {**environment, ESTIMATE.name: estimates}), dtype=float)
    return np.where(np.isinf(estimates) & np.isnan(values), np.inf, values)


def check_defined(values: Array) -> None:
    if np.isnan(values).any():
        raise NoValueError(
            "It has no value, or no loss, on some samples, as 0 / 0 and the log of a negative number have none. "
            "where(condition, a, b) can say what to do there."
        )


class ExactRisk:
    def __init__(self, experiment: Experiment, estimator: Estimator, loss: Loss, rows: int) -> None:
        self.experiment, self.estimator, self.loss, self.rows = experiment, estimator, loss, rows
        self._known = experiment.known
        first, *others = experiment.structure.observations
        self._each = experiment.structure.distributions.get(first.name)
        if others or len(first.columns) > 1 or first.condition is not ONE or is_censored(first):
            self._each = None

    def _determining(self) -> Iterator[SamplingDistribution]:
        needs = self.estimator.needs
        if self._each and needs is not None:
            yield from (each for each in sampling_distributions(self._each, self.rows) if each.determines(needs))

    def bayes(self) -> tuple[float, float] | None:
        """The Bayes risk and a bound on its error, or None if no exact route vouches for one."""
        for route in (self._from_moments, self._over_statistic, self._over_parameter):
            try:
                totals = route()
            except NoValueError:
                raise
            except ProptoError:  # a route also asks about samples that cannot occur, and those have no posterior
                continue
            if totals is not None:
                (value,), (error,) = totals.checked()
                if error <= TRUSTED * abs(value) + 1e-300 and abs(totals.mass[0] - 1) < TRUSTED:
                    return float(value), float(error)
        return None

    def given(self, parameters: Mapping[str, Array], tolerance: float) -> tuple[Array, Array] | None:
        """The risk at each set of values, and its error."""
        size, known = len(next(iter(parameters.values()))), {**self._known, **parameters}
        if self._formula is not None:
            values = np.broadcast_to(value_of(self._formula, known), size)
            values = np.where(np.isnan(values), np.inf, values)  # the rows have no mean
            return values, np.where(np.isinf(values), 0.0, 1e-14 * values)
        if (statistic := next(self._determining(), None)) is None:
            return None

        lower, upper = (value_of(end, known) for end in (statistic.lower, statistic.upper))
        poles = self._poles(statistic)

        def weighted(t: Array, members: Array) -> tuple[Array, Array, Array]:
            here = {**self._known, **{name: values[members] for name, values in parameters.items()}}
            log_weight = value_of(statistic.log_density, {**here, T.name: t})
            ends = (t <= 1) | (t >= np.min(upper)) | np.isin(t, poles)  # an estimate may be infinite, however rarely
            asked = (log_weight > NEGLIGIBLE) | (statistic.integer & ends & (log_weight > -np.inf))
            distinct, place = np.unique(t[asked], return_inverse=True)
            estimates = np.zeros(len(t))
            if len(distinct):
                rows = {statistic.name: statistic.standing_for(distinct)}
                estimates[asked] = self.estimator(Samples(len(distinct), rows))[place]
            values = np.where(asked, losses(self.loss, estimates, here), 0.0)
            check_defined(values)
            return log_weight, values, statistic.rounding(t) * np.abs(values)

        return self._integrated(
            weighted, statistic, statistic.landmarks(known, size), lower, upper, tolerance
        ).checked()

    @cached_property
    def _formula(self) -> Expr | None:
        """Squared bias plus variance, for an estimator that is linear in the sum."""
        each, estimate = self._each, self._in_terms_of_sum()
        found = estimate and affine(estimate, frozenset((T.name,)))
        if not each or not found or self.loss.text != "quadratic" or each.mean is None or each.variance is None:
            return None
        slope = found[0].get(T.name, build.ZERO)
        bias = found[1] + slope * self.rows * each.mean - self.loss.target.value
        return bias**2 + slope**2 * self.rows * each.variance

    def _in_terms_of_sum(self, ranked: bool = False) -> Expr | None:
        """The estimator's formula in `T`: the sum of the rows or, if `ranked`, the one row that decides it."""
        if not isinstance(self.estimator, FormulaEstimator) or not self._each:
            return None
        values = {ROWS: build.const(self.rows)}
        for name, (kind, of) in self.estimator.statistic.aggregates.items():
            found = line(of, self._each.variable.name)
            if not found or not of.free.isdisjoint(values.keys() - {ROWS}) or ranked == (kind in ("sum", "mean")):
                return None
            total = found[0] * T + found[1] * (1 if ranked else self.rows)
            values[name] = build.substitute(total, values) / (self.rows if kind == "mean" else 1)
        return build.substitute(self.estimator.statistic.value, values)

    def _poles(self, statistic: SamplingDistribution) -> list[float]:
        """Where a formula divides by 0. An integral that ends there can tell whether it diverges."""
        if not isinstance(statistic, Total | OrderStatistic):
            return []
        estimate = self._in_terms_of_sum(isinstance(statistic, OrderStatistic)) or ONE
        bases = [e.args[0] for e in estimate.walk() if e.op == "pow" and not e.args[1].nonnegative]
        roots = [float(value_of(root, self._known)) for base in bases for root in crossings(base, T.name) or ()]
        roots = [root - (statistic.shift if isinstance(statistic, Total) else 0) for root in roots if np.isfinite(root)]
        return sorted({float(round(root)) for root in roots} if statistic.integer else set(roots))

    def _integrated(
        self,
        f: Weighted,
        statistic: SamplingDistribution,
        marks: Array,
        lower: Array | float,
        upper: Array | float,
        tolerance: float,
    ) -> Integrals:
        poles = self._poles(statistic)
        if statistic.integer:
            poles = [pole for pole in poles if np.max(lower) < pole < np.min(upper)]
        ends = [lower, *(np.clip(pole, lower, upper) for pole in poles), upper]
        return added(
            [
                integrate(f, marks, a + (statistic.integer and place > 0), b, statistic.integer, tolerance)
                for place, (a, b) in enumerate(pairwise(ends))
                if np.any(a < b) or (statistic.integer and place == 0)
            ]
        )

    def _from_moments(self) -> Integrals | None:
        if self._formula is None:
            return None
        if len(self.experiment.unknowns) == 1:
            return self._over_parameter()
        if self.experiment.prior.method == "sampling":
            return None
        mean = self.experiment.prior_of(self._formula, "the risk").mean()
        return Integrals(mean, np.ones(1), 1e-7 * mean)

    def _over_statistic(self) -> Integrals | None:
        """The posterior expected loss, averaged over the statistic. It is smooth in that, even if the loss is not."""
        experiment, target = self.experiment, self.loss.target.value
        if len(experiment.unknowns) > 1:
            return None
        if (statistic := next((s for s in self._determining() if s.determines(experiment.needs)), None)) is None:
            return None
        (parameter,) = experiment.unknowns
        law = MarginalDistribution(experiment, statistic, parameter)

        def weighted(t: Array, _: Array) -> tuple[Array, Array, Array]:
            samples = law.samples(t)
            log_weight, estimates = law.log_density(t, samples), self.estimator(samples)
            check_defined(estimates)
            finite, posterior = np.isfinite(estimates), experiment.law(samples, target)
            values = expected_loss(
                experiment.posterior(samples), self.loss, np.where(finite, estimates, 1.0), posterior
            )
            if not finite.all():
                typical = self._known | {parameter.name: experiment.law(samples, parameter.symbol).ppf(_HALF)}
                values = np.where(finite, values, losses(self.loss, estimates, typical))
            return log_weight, values, statistic.rounding(t) * np.abs(values)

        plain = self.loss.text == "quadratic" and target.op == "sym" and experiment.depth == self.estimator.depth == 0
        tolerance = RISK if plain else NOISY_RISK
        totals = self._integrated(weighted, statistic, law.marks, law.lower, law.upper, tolerance)
        return totals._replace(error=totals.error + 10 * tolerance * np.abs(totals.value))

    def _over_parameter(self) -> Integrals | None:
        """The risk curve, averaged over the prior."""
        if len(self.experiment.unknowns) > 1:
            return None
        if self._formula is None:  # a real statistic would need a numerical posterior at every pair of nodes
            statistic = next(self._determining(), None)
            if statistic is None or (self.estimator.depth and not statistic.integer):
                return None
        (parameter,) = self.experiment.unknowns

        def curve(values: Array) -> tuple[Array, Array]:
            found = self.given({parameter.name: values}, 1e-11)
            assert found is not None
            return found

        return expectation(self.experiment.prior_of(parameter.symbol), curve, 1e-11)

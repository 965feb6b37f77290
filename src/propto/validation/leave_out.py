"""Leave-one-out cross-validation: the log density of each fold, given all the rows outside it.

The posterior's own points are reweighted where that gives a fold its accuracy. Any other fold is fitted again.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from propto import progress
from propto.arrays import Array
from propto.caching import cached_property
from propto.data import Source
from propto.engines.latent.effects import normal_effects
from propto.engines.step import least_exact
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.numerics.tolerances import LEFT_OUT, ROUNDING, ErrorLimits
from propto.validation.folds import Folds, HeldOut, independent_sets
from propto.validation.refits import bounding, log_mass, log_mass_error, refitted
from propto.validation.reweighting import Estimates

_FOR_PICTURES = ErrorLimits(0.05, 0.5)
_BUDGETS = {"closed form": 3e5, "quadrature": 2e7, "sampling": 2e8}  # in rows times points: about one refit
_QUICKEST_REFIT = 5e6
_MANY_REFITS = 5
_REFITTED = "refitted"


class LeftOut:
    """`words` names a fold in a refusal. `only` asks for some folds, roughly, for a picture: any other is NaN."""

    def __init__(
        self, source: Source, folds: Folds, single_rows: bool, words: Callable[[int], str], only: Array | None = None
    ) -> None:
        self.folds, self._source, self._single_rows, self._words = folds, source, single_rows, words
        self._is_lenient = only is not None
        self._twin: Array
        distinct, self._twin = folds.distinct() if single_rows else (folds, np.arange(folds.size))
        self._wanted = np.arange(distinct.size) if only is None else np.unique(self._twin[only])
        self._original = dict(zip(distinct.variables, folds.variables, strict=True))
        self._refits: list[tuple[str, Array, Array]] = []  # a variable's name, a refitted fold, and its forecast
        self._parts: list[tuple[tuple[HeldOut, ...], Array, Estimates]] = []
        with progress.task():
            for variables in independent_sets(distinct.variables):
                self._solve(variables, distinct.count)
        elpd, error = np.zeros((2, distinct.size))
        routes: Counter[str] = Counter()
        for _, own, estimates in self._parts:
            elpd[own] += estimates.elpd[own]
            error[own] += estimates.error[own]
            names = [_REFITTED, *(way.name for way, _ in estimates.passes)]
            counts = np.bincount(estimates.origin[own] + 1, np.bincount(self._twin)[own])
            for name, count in zip(names, counts.astype(int).tolist(), strict=False):
                routes[name] += count
        self.elpd, self.error, self.routes = elpd[self._twin], error[self._twin], dict(+routes)
        self.total_error = sum(estimates.total_error for *_, estimates in self._parts)

    def _solve(self, variables: tuple[HeldOut, ...], count: Array) -> None:
        joint = variables[0].rows.joint
        steps = joint.ancestors(frozenset().union(*[each.rows.parameters for each in variables]))
        method, held = least_exact(steps), np.zeros(len(count) + 1, dtype=bool)
        for each in variables:
            held[each.fold] = True
        folds = self._wanted[held[self._wanted]]
        limits = _FOR_PICTURES if self._is_lenient else LEFT_OUT[method]
        budget = _BUDGETS[method]
        if exact := normal_effects(steps):  # whose refit is quick, and accurate at once
            budget = min(budget, _QUICKEST_REFIT + 200 * exact[0].model.cost)
        estimates = Estimates(count, limits, budget + 10 * len(self._twin))
        estimates.error[np.setdiff1d(np.arange(len(count)), folds, assume_unique=True)] = 0.0
        free = np.setdiff1d(folds, bounding(variables), assume_unique=True)
        estimates.reweight(variables, free, self._single_rows, method != "sampling")
        if self._is_lenient and method != "sampling":
            estimates.reweight(variables, free, self._single_rows, False)
        self._mend(variables, folds, free, estimates, [step.error for step in steps if step.held_sample()])
        if method != "sampling":
            estimates.error[folds] += max([joint.rounding, *(step.error_in(joint) for step in steps)])
        self._parts.append((variables, folds, estimates))

    def _mend(
        self, variables: Sequence[HeldOut], folds: Array, free: Array, estimates: Estimates, sample_errors: list[float]
    ) -> None:
        """Refit the folds that have not settled. If many `free` ones nearly have, a larger sample is tried first."""
        joint = whole = variables[0].rows.joint
        worst, is_sampled = estimates.limits.worst, joint.method == "sampling"

        @cache
        def finer() -> Joint:
            """With about four times the sample, if that can be had."""
            with suppress(ProptoError):
                if sample_errors:
                    return Joint(joint.analysis, joint.reduced, joint.seed, max(sample_errors) / 1.6)
            return joint

        near = free[(worst < estimates.error[free]) & (estimates.error[free] < 4 * worst)]
        if len(near) > _MANY_REFITS and not self._is_lenient and (whole := finer()) is not joint:
            estimates.reweight([each.under(whole) for each in variables], near, self._single_rows, False)
        doubtful = folds[~(estimates.error[folds] <= worst)]
        if self._is_lenient and is_sampled:  # the others keep their rough weights
            doubtful = doubtful[np.argsort(-estimates.error[doubtful], kind="stable")[:_MANY_REFITS]]
        estimates.origin[doubtful] = -1
        for done, fold in enumerate(doubtful.tolist()):
            progress.report(f"leave-one-out, refit {done + 1:,} of {len(doubtful):,}")
            try:
                elpd, error = self._refit(whole, variables, fold, joint.accuracy)
                if is_sampled and error > max(worst, LEFT_OUT["sampling"].worst):
                    with suppress(ProptoError):
                        elpd, error = self._refit(whole := finer(), variables, fold, worst / 2)
            except ProptoError as refusal:
                if not self._is_lenient:
                    place = self._words(int(np.argmax(self._twin == fold)))
                    raise type(refusal)(f"{place} cannot be predicted from the rest. {refusal}") from None
                elpd = error = np.nan
            estimates.elpd[fold], estimates.error[fold] = elpd, error

    def _refit(
        self, whole: Joint, variables: Sequence[HeldOut], fold: int, accuracy: float | None
    ) -> tuple[float, float]:
        """The ratio of two evidences. From a sample, the fold's mean likelihood may be the more accurate."""
        original = int(np.argmax(self._twin == fold))

        def fit(put_back: bool) -> Joint:
            weights = {each.rows: each.rows.weight for each in self.folds.variables}
            for each in map(self._original.__getitem__, variables):
                change = (each.fold == original) * (put_back * each.scored - each.removed)
                weights[each.rows] = each.rows.weight + change
            return refitted(whole, self._source, weights, accuracy)

        without = fit(put_back=False)
        if any((each.removed != each.scored)[each.fold == fold].any() for each in variables):
            whole = fit(put_back=True)
        error = float(np.hypot(log_mass_error(whole), log_mass_error(without)))
        is_rough = without.method == "sampling" and error > LEFT_OUT["sampling"].tolerance
        if self._single_rows or is_rough:
            ahead = self._predicted(without, variables, fold, LEFT_OUT["sampling"] if is_rough else _FOR_PICTURES)
            if is_rough and ahead[1] < error:
                return ahead
        masses = log_mass(whole), log_mass(without)
        if not np.isfinite(elpd := float(masses[0] - masses[1])):
            raise ProptoError("It has no finite density.")
        return elpd, error + 4 * ROUNDING * abs(float(masses[0]))

    def _predicted(
        self, without: Joint, variables: Sequence[HeldOut], fold: int, drawn: ErrorLimits
    ) -> tuple[float, float]:
        """The fold's log density under a fit without it, and the error of that. Its forecasts are kept."""
        ahead, one = [each.under(without, fold) for each in variables], np.array([fold])
        for method in dict.fromkeys([without.method, "sampling"]):  # draws serve where there are no nodes
            estimates = Estimates(
                np.ones(fold + 1), drawn if method == "sampling" else LEFT_OUT[method], _BUDGETS["quadrature"]
            )
            estimates.reweight(ahead, one, self._single_rows, method != "sampling")
            if estimates.origin[fold] >= 0:
                break
        if self._single_rows:
            self._refits += [(each.rows.name, one, found) for each, _, found in estimates.forecasts(one)]
        return estimates.elpd[fold], estimates.error[fold]

    @cached_property
    def forecasts(self) -> list[Array]:
        """For single rows: each variable's `Forecast` of its rows, from the other rows. Shape (3, rows)."""
        by_fold = {each.rows.name: np.full((3, self._twin.max() + 1), np.nan) for each in self._original}
        with progress.task():
            for _, own, estimates in self._parts:
                for each, folds, values in estimates.forecasts(own):
                    by_fold[each.rows.name][:, folds] = values
        for name, folds, values in self._refits:
            by_fold[name][:, folds] = values
        return [by_fold[each.rows.name][:, self._twin[each.fold]] for each in self.folds.variables]

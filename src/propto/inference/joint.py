"""The joint posterior: a plan's steps, solved for one set of data.

Each remainder goes to an engine, and each step with no parents is solved at once. The others stay as conditional laws,
so the posterior is their product, and joint draws are made by ancestral sampling.
"""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from propto import progress
from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.precise import precise
from propto.algebra.program import Environment, evaluate, with_cache
from propto.arrays import Array
from propto.caching import cached_property
from propto.data.request import Reduced
from propto.engines.conditional import Root
from propto.engines.gathered import Gathered
from propto.engines.quadrature.mass_search import Status
from propto.engines.step import Step, least_exact, pinned_name
from propto.errors import DataError, ImproperError, ProptoError
from propto.inference.analysis import Analysis
from propto.inference.argument_checks import check_ranges
from propto.inference.covariates import covariate_values
from propto.inference.elimination import group_count
from propto.inference.identical_groups import GroupTable, alike
from propto.inference.labels import Groupings
from propto.inference.processes.markov import gaps_of
from propto.inference.processes.smooth import Curve, in_coefficients, larger_bases, with_ranges
from propto.inference.refusals import refusal
from propto.inference.remainder import DivergenceError, IntegrationProblem, Remainder
from propto.inference.residual_rounding import residual_rounding
from propto.inference.routes import group_by_group, solve
from propto.kernel.kernel import Kernel
from propto.kernel.ledger import group_index
from propto.model.structure import Parameter
from propto.numerics.tolerances import QUADRATURE
from propto.routing import Choice

_TRIALS = 3


def environment_of(kernel: Kernel, reduced: Reduced) -> dict[str, Any]:
    """The value of each of a kernel's symbols for data."""
    environment = with_cache(reduced.scalars)
    for ledger, statistics in zip(kernel.ledgers, reduced.statistics, strict=True):
        ledger.fill(environment, statistics)
    if kernel.extremes:
        environment |= covariate_values(kernel, Groupings(reduced, kernel.structure), environment)
    if any(each.is_lag for each in kernel.structure.parameters):
        environment |= gaps_of(kernel.structure, Groupings(reduced, kernel.structure))
    return environment


class Joint:
    def __init__(
        self, analysis: Analysis, reduced: Reduced, seed: int | None = None, accuracy: float | None = None
    ) -> None:
        self.analysis, self.plan, self.reduced = analysis, analysis.plan, with_ranges(reduced, analysis.structure)
        self.seed, self.accuracy = seed, accuracy
        self.labels = Groupings(reduced, self.plan.structure)
        with np.errstate(all="ignore"), progress.task():
            self._solve({})
            while self.curves and (sizes := larger_bases(self.curves, self.steps, self.environment, self.draws)):
                self._solve(sizes)

    def _solve(self, sizes: Mapping[str, int]) -> None:
        """`sizes` are those of the smooths' bases, if the usual ones will not do."""
        self.environment = self._environment()
        self.steps: tuple[Step, ...] = self.plan.steps
        if self.plan.kernel.ranges:
            check_ranges(self.plan.kernel, self.environment)
        self._check_data()
        self._choices: dict[str, Choice] = {}
        self.curves: dict[str, Curve] = {}
        self._leftovers = [self._integrate(remainder, sizes) for remainder in self.analysis.remainders]
        for remainder, constant in self.analysis.nested_groups:
            self._take_apart(remainder, constant)
        self.method = least_exact(self.steps) if self._leftovers else self.plan.method
        self.roots: dict[Step, Root] = {step: root for step in self.steps if (root := step.solve(self))}
        for step, root in self.roots.items():
            if fault := root.solution.fault():
                raise self.refusal(step, fault[1], int(root.groups[fault[0]]))
        if len(self.roots) < len(self.steps):
            self._check_children()

    def _environment(self) -> dict[str, Any]:
        environment = environment_of(self.plan.kernel, self.reduced)
        for keys, tables in self.analysis.group_tables.items():
            size = self.labels(keys).size
            environment[group_count(keys).name] = float(size)
            for name, summands in tables.items():  # a copy, so that the table and the environment form no cycle
                environment[name] = GroupTable(summands, group_index(keys).name, size, dict(environment))
        return environment

    def _integrate(self, remainder: Remainder, sizes: Mapping[str, int]) -> Expr:
        """Add the steps of the first engine that takes it on, and return what they leave of the log evidence."""
        pool, problem = (
            remainder.pool,
            IntegrationProblem(remainder, self.environment, self.labels, self.seed, self.accuracy),
        )
        curves = {
            name: Curve(each, problem, sizes.get(name)) for name, each in pool.parameters.items() if each.is_smooth
        }
        self.curves |= curves
        try:
            (steps, leftover), choice = solve(in_coefficients(problem, curves) if curves else problem)
        except DivergenceError:
            suspects = [pool.conditional(each) for each in pool.parameters.values() if not each.process]
            raise refusal(self, suspects, Status.IMPROPER) from None
        views = [
            Gathered(name, view.keys, [view.of], self.labels.places_of(view, view.keys, False))
            for name, view in pool.views.items()
        ]
        self.steps = (*steps, *curves.values(), *views, *self.steps)
        self._choices |= dict.fromkeys(pool.names, choice)
        return leftover

    def _take_apart(self, remainder: Remainder, constant: Expr) -> None:
        """Put a grid for each group in place of the plan's nested integrals, if those would be slow."""
        problem = IntegrationProblem(remainder, self.environment, self.labels, self.seed, self.accuracy)
        if found := group_by_group(problem):
            ((steps, leftover), choice), names = found, remainder.pool.names
            self.steps = (*steps, *(step for step in self.steps if names.isdisjoint(step.names)))
            self._choices |= dict.fromkeys(names, choice)
            self._leftovers.append(leftover - constant)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The model's, and the coefficients that stand in for its smooths."""
        coefficients = [each for curve in self.curves.values() for each in curve.coefficients]
        return {each.name: each for each in (*self.plan.structure.parameters, *coefficients)}

    @property
    def routes(self) -> dict[str, Choice]:
        """How each parameter was integrated: by the plan, in closed form or alone, or by one of the engines' routes."""
        planned = {"closed form": Choice("closed form"), "quadrature": Choice("adaptive quadrature")}
        steps = {name: step for step in self.steps for name in step.names if name in self.analysis.names}
        return {name: self._choices.get(name) or planned[step.method] for name, step in steps.items()}

    def described(self) -> tuple[str, ...]:
        """What was done, a line for each step, with the levels of written-out groups under their labels."""
        names = {
            pinned_name(name, group): f"{name}[{self.labels(keys).written(group)}]"
            for step in self.steps
            for name, keys in step.grouped.items()
            for group in range(len(step.parents))
            if pinned_name(name, group) in step.parents
        }
        lines = tuple(filter(None, (step.describe(self.environment) for step in self.steps)))
        pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        return tuple(re.sub(pattern, lambda found: names[found[0]], line) for line in lines) if names else lines

    @cached_property
    def rounding(self) -> float:
        """What the statistics' own rounding adds to every error. Beside formulas, a slight one is never stated."""
        found = residual_rounding(self.plan.kernel, self.environment, lambda: self.draws(1, np.random.default_rng(0)))
        return 0.0 if self.method == "closed form" and found < QUADRATURE.worst else found

    def root_of(self, value: Expr) -> Root | None:
        """The solved step, if the value is just a parameter that has no parents."""
        return next((root for root in self.roots.values() if root.solution.conditional.variable is value), None)

    def groups(self, keys: tuple[str, ...]) -> Array:
        """Their numbers: just 0 if there are no keys."""
        return np.arange(self.labels(keys).size if keys else 1)

    def refusal(self, step: Step, status: Status, group: int | None = None) -> ProptoError:
        return refusal(self, (step,), status, group if step.keys else None)

    def ancestors(self, names: frozenset[str]) -> tuple[Step, ...]:
        """The steps of these parameters, and all on which those depend, parents first."""
        for step in reversed(self.steps):
            if not names.isdisjoint(step.names):
                names |= step.parents
        return tuple(step for step in self.steps if not names.isdisjoint(step.names))

    def for_every_group(self, unlabelled: Collection[str]) -> Joint:
        """For a prediction that lacks these keys. One grouping is integrated group by group after all, in one batch."""
        grouped = [each for each in self.plan.structure.parameters if each.keys]
        apart = [each for rest, _ in self.analysis.nested_groups for each in rest.pool.parameters.values()]
        if len({each.keys for each in grouped}) == 1 and not any(each.of or each.process for each in grouped):
            apart = grouped
        needed = any(each.name in self._choices and not set(each.keys).isdisjoint(unlabelled) for each in apart)
        return self._in_one_batch if needed and any(step.grouped for step in self.steps) else self

    @cached_property
    def _in_one_batch(self) -> Joint:
        return Joint(Analysis(self.analysis.structure, group_by_group=True), self.reduced, self.seed, self.accuracy)

    def with_steps(self, steps: Iterable[Step]) -> Joint:
        """A copy that has these steps, parents first, in place of its own."""
        changed = copy.copy(self)
        changed.steps = tuple(steps)
        changed.roots = {step: root for step in changed.steps if (root := self.roots.get(step) or step.solve(self))}
        return changed

    def given(self, values: Environment) -> Joint:
        """A copy in which queries may also use these known values."""
        changed = copy.copy(self)
        changed.environment = {**self.environment, **values}
        return changed

    def alike(self, parts: Iterable[Expr], keys: tuple[str, ...]) -> tuple[Array, Array] | None:
        return alike(parts, group_index(keys).name, self.labels(keys).size, self.environment)

    def _check_data(self) -> None:
        for condition in self.plan.conditions:
            groups = {group_index(condition.keys).name: slice(None)} if condition.keys else {}
            if np.any(evaluate(condition.value, self.environment | groups) < 0):
                raise refusal(self, (), Status.IMPOSSIBLE)
        for name, total in self.plan.prior_totals.items():
            if name not in self.analysis.names and not np.isfinite(evaluate(total.value, self.environment)):
                raise ImproperError(f"Each part of the mixture prior of {name.rpartition(' ')[0]} must be proper.")
        sums = [each[0] if len(each) == 1 else each.sum() for part in self.reduced.statistics for each in part.sums]
        infinite = any(map(math.isinf, sums))
        if infinite and evaluate(self.plan.constant, self.environment) == -np.inf:
            raise refusal(self, (), Status.IMPOSSIBLE)

    def _check_children(self) -> None:
        """A closed form's mass is only right where the form is proper. Drawing from it finds out where it is not."""
        doubtful = [step for step in self.steps if step not in self.roots and step.may_be_improper]
        needed = self.ancestors(frozenset(name for step in doubtful for name in step.names))
        self._drawn(needed, _TRIALS, np.random.default_rng(0), {})

    def _drawn(
        self, steps: Iterable[Step], size: int, generator: np.random.Generator, given: Environment
    ) -> dict[str, Any]:
        known = {**self.environment, **given}
        with np.errstate(all="ignore"), progress.task():
            for step in steps:
                if step.names[0] not in given:
                    known.update(step.draws_given(self, known, size, generator))
        return known

    def shared_draws(self, size: int) -> dict[str, Any]:
        """The environment, with joint draws of the steps that do not stand for each group. They are always the same."""
        shared, names = [], set[str]()
        for step in self.steps:
            if not step.keys and step.parents <= names:
                shared.append(step)
                names.update(step.names)
        return self._drawn(shared, size, np.random.default_rng(0), {})

    def draws(self, size: int, generator: np.random.Generator, given: Environment | None = None) -> dict[str, Array]:
        """Joint draws of every parameter that is not fixed. Those of some steps may be `given`."""
        known = self._drawn(self.steps, size, generator, given or {})
        return {name: known[name] for step in self.steps for name in step.names}

    def evidence_terms(self) -> list[Expr | float]:
        """The log evidence, less the masses of the steps that were integrated together on a grid or by sampling."""
        terms: list[Expr | float] = [self.plan.constant, *self._leftovers]
        for name, total in self.plan.prior_totals.items():
            if name in self.analysis.names:
                log_total = float(evaluate(total.value, self.environment))
                if not math.isfinite(log_total):
                    raise ImproperError(f"There is no evidence, because the prior of {name} is improper.")
                terms.append(-total.value * (group_count(total.keys) if total.keys else 1))
        return terms + [root.log_mass for root in self.roots.values()]

    @cached_property
    def log_evidence(self) -> float:
        with np.errstate(all="ignore"):
            masses = [step.withheld_log_mass for step in self.steps]
            value = float(precise(build.add(*self.evidence_terms(), *masses), self.environment))
        if math.isnan(value):
            raise DataError("The evidence needs more of the data than a Summary or a saved file holds. Fit the rows.")
        return value

"""The joint posterior: a plan's steps, solved for one set of data."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from propto import progress
from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.precise import precise
from propto.algebra.program import Environment, evaluate
from propto.arrays import Array
from propto.caching import cached_property
from propto.data.request import Reduced
from propto.engines.conditional import Conditional, Solution
from propto.engines.quadrature.mass_search import Status
from propto.engines.step import Block, Numerical, Step, least_exact
from propto.errors import ImproperError, ProptoError
from propto.inference.analysis import Analysis
from propto.inference.argument_checks import check_ranges
from propto.inference.elimination import group_count
from propto.inference.identical_groups import GroupTable, alike
from propto.inference.labels import Groupings
from propto.inference.refusals import refusal
from propto.inference.remainder import DivergenceError, Problem, Remainder
from propto.inference.routes import solve
from propto.kernel.kernel import Kernel
from propto.kernel.ledger import group_index
from propto.routing import Choice

_TRIALS = 3
_DRAWS_AT_ONCE = 50_000
_MANY = 64


def environment_of(kernel: Kernel, reduced: Reduced) -> dict[str, Any]:
    """The value of each of a kernel's symbols for data."""
    environment: dict[str, Any] = {**reduced.scalars, "#kept": {}}
    for ledger, statistics in zip(kernel.ledgers, reduced.statistics, strict=True):
        ledger.fill(environment, statistics)
    return environment


class Root:
    """A conditional with no parents, solved once. Groups with the same statistics may share a member."""

    def __init__(self, step: Conditional, joint: Joint) -> None:
        environment, size, self.shared = joint.environment, 1, None
        if step.keys:
            groups = np.arange(joint.labels(step.keys).size)
            if not step.has_formulas and (alike := joint.alike(step.parts, step.keys)):
                groups, self.shared = alike
            environment, size = {**environment, group_index(step.keys).name: groups}, len(groups)
            self.groups = groups
        self.solution = Solution(step, environment, size)
        self._some: tuple[bytes, Solution] | None = None

    def covering(self, groups: Array) -> tuple[Solution, Array]:
        """A solution for these groups, and each one's member of it. Formulas are cheap, so few groups get their own."""
        step = self.solution.conditional
        if self.solution.size < _MANY or not step.has_formulas:
            return self.solution, self.members(groups)
        some, members = np.unique(groups, return_inverse=True)
        if self._some is None or self._some[0] != some.tobytes():
            environment = {**self.solution.environment, group_index(step.keys).name: some}
            self._some = some.tobytes(), Solution(step, environment, len(some))
        return self._some[1], members

    def members(self, groups: Array) -> Array:
        return groups if self.shared is None else self.shared[groups]


class Joint:
    def __init__(self, analysis: Analysis, reduced: Reduced, seed: int | None = None) -> None:
        self.analysis, self.plan, self.reduced, self.seed = analysis, analysis.plan, reduced, seed
        self.labels = Groupings(reduced, self.plan.structure.observations)
        self.environment = self._environment()
        self.steps: tuple[Step, ...] = self.plan.steps
        with np.errstate(all="ignore"), progress.task():
            if self.plan.kernel.ranges:
                check_ranges(self.plan.kernel, self.environment)
            self._check_data()
            self._choices: dict[str, Choice] = {}
            self._leftovers = [self._integrate(remainder) for remainder in analysis.remainders]
            self.method = least_exact(self.steps) if self._leftovers else self.plan.method
            self.roots: dict[Step, Root] = {
                step: self._root(step) for step in self.steps if isinstance(step, Conditional) and not step.parents
            }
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

    def _integrate(self, remainder: Remainder) -> Expr:
        """Add the steps of the first engine that takes it on, and return what they leave of the log evidence."""
        pool = remainder.pool
        try:
            (steps, leftover), choice = solve(Problem(remainder, self.environment, self.labels, self.seed))
        except DivergenceError:
            raise refusal(self, list(map(pool.conditional, pool.parameters.values())), Status.IMPROPER) from None
        self.steps = (*steps, *self.steps)
        self._choices |= dict.fromkeys(pool.parameters, choice)
        return leftover

    @property
    def routes(self) -> dict[str, Choice]:
        """How each parameter was integrated: by the plan, in closed form or alone, or by one of the engines' routes."""
        planned = {"closed form": Choice("closed form"), "quadrature": Choice("adaptive quadrature")}
        return {name: self._choices.get(name) or planned[step.method] for step in self.steps for name in step.names}

    def root_of(self, value: Expr) -> Root | None:
        """The solved step, if the value is just a parameter that has no parents."""
        for step, root in self.roots.items():
            if isinstance(step, Conditional) and step.variable is value:
                return root
        return None

    def with_steps(self, steps: Iterable[Step]) -> Joint:
        """A copy that has these steps, parents first, in place of its own."""
        changed = copy.copy(self)
        changed.steps = tuple(steps)
        parentless = [step for step in changed.steps if isinstance(step, Conditional) and not step.parents]
        changed.roots = {step: self.roots.get(step) or Root(step, self) for step in parentless}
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

    def _root(self, step: Conditional) -> Root:
        root = Root(step, self)
        if fault := root.solution.fault():
            raise refusal(self, (step,), fault[1], int(root.groups[fault[0]]) if step.keys else None)
        return root

    def _check_children(self) -> None:
        """A closed form's mass is only right where the form is proper. Drawing from it finds out where it is not."""
        doubtful = [step for step in self.steps if step not in self.roots and step.may_be_improper]
        needed = frozenset().union(*[step.names for step in doubtful])
        for step in reversed(self.steps):
            needed |= step.parents if needed.intersection(step.names) else frozenset()
        generator, known = np.random.default_rng(0), dict(self.environment)
        for step in (step for step in self.steps if needed.intersection(step.names)):
            known.update(self.drawn(step, known, _TRIALS, generator))

    def drawn(self, step: Step, known: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]:
        """Draws of a step's parameters given those of its parents: (size,), or (size, groups)."""
        if isinstance(step, Numerical):
            return step.draw(size, generator)
        if isinstance(step, Block):
            if step.may_be_improper and np.any(evaluate(step.log_mass, known) == np.inf):
                raise refusal(self, (step,), Status.IMPROPER)
            return step.draw(known, size, generator)
        assert isinstance(step, Conditional)
        groups = np.arange(self.labels(step.keys).size if step.keys else 1)
        if step in self.roots:
            root = self.roots[step]
            values = root.solution.law.take(root.members(groups)).draw((size,), generator)
        else:
            values = np.empty((size, len(groups)))
            for rows in np.array_split(np.arange(size), min(size, 1 + size * len(groups) // _DRAWS_AT_ONCE)):
                values[rows] = self.solved(step, known, rows, groups).law.draw((), generator).reshape(len(rows), -1)
        return {step.name: values if step.keys else values[:, 0]}

    def solved(self, step: Conditional, known: Environment, rows: Array, groups: Array) -> Solution:
        """A member for each of these groups, at each of these rows of its parents' values."""
        shape = len(rows), len(groups)
        given = {
            name: np.broadcast_to(known[name][rows].reshape(len(rows), -1), shape).ravel() for name in step.parents
        }
        given[group_index(step.keys).name] = np.tile(groups, len(rows))
        solution = Solution(step, {**self.environment, **given}, len(rows) * len(groups))
        if fault := solution.fault():
            raise refusal(self, (step,), fault[1], int(groups[fault[0] % len(groups)]) if step.keys else None)
        return solution

    def draws(self, size: int, generator: np.random.Generator, given: Environment | None = None) -> dict[str, Array]:
        """Joint draws of every parameter that is not fixed. Those of some steps may be `given`."""
        known = {**self.environment, **(given or {})}
        with np.errstate(all="ignore"), progress.task():
            for step in self.steps:
                if step.names[0] not in (given or ()):
                    known.update(self.drawn(step, known, size, generator))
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
        for step, root in self.roots.items():
            if step.keys:
                terms.append(float(root.solution.log_mass[root.members(np.arange(self.labels(step.keys).size))].sum()))
            else:
                terms.append(root.solution.exact_log_mass())
        return terms

    @cached_property
    def log_evidence(self) -> float:
        with np.errstate(all="ignore"):
            masses = [step.log_mass for step in self.steps if isinstance(step, Numerical)]
            value = float(precise(build.add(*self.evidence_terms(), *masses), self.environment))
        if math.isnan(value):
            raise ProptoError("The evidence needs more of the data than a Summary or a saved file holds. Fit the rows.")
        return value

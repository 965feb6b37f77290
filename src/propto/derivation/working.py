"""The whole derivation: the kernel's parameters are integrated out one by one, as a fit would."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import sympy
from sympy import S

from propto.algebra import build
from propto.algebra.node import Expr
from propto.caching import cached_property
from propto.derivation.conditionals import solve, solve_span
from propto.derivation.families import NamedLaw
from propto.derivation.formulas import Formula, formula, inequalities
from propto.derivation.moments import Found, Stage, SymbolicMoments
from propto.derivation.problem import Setting, check_size
from propto.derivation.products import exponential, tidy
from propto.derivation.shrinkage import blends, ledgers_of
from propto.derivation.simplex import SimplexPosterior
from propto.derivation.statistics import Statistic
from propto.derivation.symbolic import Sym
from propto.derivation.tilting import square, tilted_mean
from propto.engines.span import Span
from propto.errors import ImproperError
from propto.inference.plan import pool_of
from propto.kernel.kernel import Term
from propto.model.structure import Simplex

_LONGEST_NORMAL = 250  # symbols in a mean and an sd, which square in number with each coefficient of a regression


@dataclass(frozen=True)
class Shrinkage:
    """The estimator is weight * sample_estimate + (1 - weight) * prior_mean."""

    weight: Sym
    sample_estimate: Sym
    prior_mean: Sym
    prior_rows: Sym | None  # how many rows the prior is worth
    conditions: tuple[Sym, ...]  # under which the prior has a mean
    prior_units: tuple[str, Sym] | None = None  # its worth in trials or in exposure, where a row holds several


class Working:
    """`stages` has the parents first. `left` names the parameters that could not be integrated out."""

    def __init__(self, setting: Setting) -> None:
        self.setting, self.convert = setting, setting.inside
        self.pool, self.fixed, self._prior_totals = pool_of(setting.kernel)
        self.joint = self.pool.copy()
        self.stages: list[Stage] = []
        self._groupings = {each.keys for each in setting.parameters.values()}
        self._groupings |= {each.keys for each in setting.structure.observations}
        self.is_hierarchical = len(self._groupings) > 1
        self.simplices = [
            SimplexPosterior(joint, [build.substitute(alpha, self.fixed) for alpha in joint.alpha], self.pool, setting)
            for joint in setting.structure.joints
            if isinstance(joint, Simplex)
        ]
        self._log_masses: list[Sym] = []
        while stage := self._next_stage():
            self.stages.insert(0, stage)
            self.pool.eliminate(stage.step)
            self._log_masses += [] if stage.step.parents else [stage.solved.log_mass]
        self.mean, self.variance = cache(self._mean), cache(self._variance)
        """Each takes an `Expr` in the parameters, and gives a `Formula`, or None if there is no closed form."""
        self.left = tuple(self.pool.parameters)
        self.closed_form = not self.left
        unknown = [self.convert.symbols[name] for name in self.left]
        self._moments = SymbolicMoments(self.stages, self.simplices, unknown, self.convert)
        self.conditions = inequalities((m for s in self.stages for m in s.solved.margins(S.Zero)), self.convert)
        if sympy.false in self.conditions:
            raise ImproperError("The posterior is improper: prior times likelihood has no finite integral.")

    def _next_stage(self) -> Stage | None:
        """Normal conditionals go first, since they leave the others' kernels simplest."""
        grouped = any(parameter.keys for parameter in self.pool.parameters.values())
        if self.is_hierarchical and (not grouped or len(self._groupings - {()}) > 1):
            return None
        steps = [self.pool.conditional(each) for each in self.pool.ready() if each.keys or not grouped]
        for step in sorted(steps, key=lambda step: step.normal is None):
            check_size(*step.parts)
            if step.normal:
                check_size(*step.normal.arguments.values(), most=_LONGEST_NORMAL)
            plain = step.only and step.only.formula and step.only.formula.log_mass is not None
            if (plain or not step.parents) and (solved := solve(step, self.convert)):
                return Stage(step, self.convert(step.variable), solved)
        return None

    @property
    def statistics(self) -> dict[Sym, Statistic]:
        """The meaning of every symbol that stands for the data."""
        return self.setting.statistics

    def log_total(self, total: Expr) -> tuple[Sym, list[Sym]]:
        """The log of a prior's normaliser, and the margins that are positive if it is finite."""
        if total.op == "integral":
            log_density, lower, upper = total.args
            variable = self.setting.structure.symbols[total.value.name]
            span = Span(log_density, variable, lower, upper, total.value.integer, frozenset())
            if solved := solve_span(span, self.setting.convert):
                return solved.log_mass, solved.margins(S.Zero)
        return self.convert(total), []

    def log_sum(self, terms: Iterable[Term]) -> Sym:
        return self.convert(build.add(*[term.value for term in terms]))

    @cached_property
    def evidence(self) -> Formula | None:
        """The marginal density of the data. None without a closed form, or under an improper prior."""
        totals = [self.log_total(term.value) for name, term in self._prior_totals.items() if name in self.joint.names]
        margins = [margin for _, each in totals for margin in each]
        if self.left or self.is_hierarchical or sympy.false in inequalities(margins, self.convert):
            return None
        positive = [margin for stage in self.stages for margin in stage.solved.margins(S.Zero)]
        constant = self.convert.assuming(positive)(build.add(*[term.value for term in self.pool.terms]))
        log_value = sympy.Add(constant, *self._log_masses, *[-total for total, _ in totals])
        return formula(exponential(log_value), margins, self.convert)

    def _finished(self, found: Found) -> Formula | None:
        if found is None or found[0].has(*[self.convert.symbols[name] for name in self.left]):
            return None
        return formula(*found, self.convert)

    def _target(self, quantity: Expr) -> Sym:
        check_size(quantity)
        return self.convert(build.substitute(quantity, self.fixed))

    def _mean(self, quantity: Expr) -> Formula | None:
        target = self._target(quantity)
        mean = self._finished(self._moments.expectation(target) or self._tilted(quantity))
        return self._divergent(target) if mean and mean.general is sympy.oo else mean

    def _divergent(self, target: Sym) -> Formula | None:
        """A mean that does not exist is infinite only if the quantity is bounded on the other side."""
        varying = target.as_independent(*[stage.symbol for stage in self.stages], as_Add=True)[1].together()
        signs = [
            next((sign for sign in (1, -1) if self.convert.is_nonnegative(sign * factor)), 0)
            for factor in sympy.Mul.make_args(varying)
        ]
        return Formula(sympy.Mul(*signs, sympy.oo)) if all(signs) else None

    def _variance(self, quantity: Expr) -> Formula | None:
        found = self._moments.variance(self._target(quantity))
        if not found and (first := self._tilted(quantity)) and (second := self._tilted(square(quantity))):
            found = second[0] - first[0] ** 2, second[1]
        return self._finished(found)

    def _tilted(self, quantity: Expr) -> Found:
        quantity = build.substitute(quantity, self.fixed)
        for stage in self.stages:
            if not stage.step.parents and quantity.free & self.setting.parameters.keys() == {stage.step.name}:
                return tilted_mean(quantity, stage, self.convert)
        return None

    def student(self, stage: Stage) -> NamedLaw | None:
        """The marginal of a Normal parameter whose precision is in proportion to a Gamma one."""
        parents = [each for each in self.stages if each.step.name in stage.step.parents]
        if not stage.step.normal or len(stage.step.parents) != 1 or not parents or parents[0].step.parents:
            return None
        normal, parent = stage.solved.law, parents[0].solved.law
        if not (normal and parent and parent.family in ("Gamma", "InverseGamma") and parent.within is None):
            return None
        factor = tidy(normal.arguments["var"] * parent.subject ** (1 if parent.family == "Gamma" else -1))
        if sympy.Tuple(factor, normal.arguments["mean"]).has(parents[0].symbol):
            return None
        shape, rate = parent.arguments.values()
        scale = sympy.Pow(sympy.Mul(2, factor, rate, 1 / (2 * shape)), S.Half, evaluate=False)
        return NamedLaw(stage.symbol, "StudentT", {"df": 2 * shape, "loc": normal.arguments["mean"], "scale": scale})

    def shrinkage(self, name: str) -> Shrinkage | None:
        setting, convert = self.setting, self.convert
        for shares in (each for each in self.simplices if name in each.block.names and not each.block.parents):
            place = shares.block.names.index(name)
            if shares.count != 0:
                worth = shares.prior_total * convert(setting.samples[0].size) / shares.count
                estimate, mean = (shares.alpha[place] - shares.prior[place]) / shares.count, shares.prior[place]
                rows = worth if len(setting.samples) == 1 else None
                units = None if rows in (None, shares.prior_total) else ("trial", shares.prior_total)
                return Shrinkage(shares.count / shares.total, estimate, mean / shares.prior_total, rows, (), units)
        found = {each.name: blend for each, blend in blends(setting.structure, [stage.step for stage in self.stages])}
        if name not in found:
            return None
        blend, rows, units = found[name], None, None
        conditions = inequalities([convert(blend.prior_bottom)], convert)
        ledgers = ledgers_of(setting.kernel.ledgers, name)
        if len(ledgers) == 1:
            sample = setting.samples[setting.kernel.ledgers.index(ledgers[0])]
            summands = {mark.name: statistic.function for mark, statistic in sample.statistics.items()}
            if own := blend.worth(summands, sample.observation.name):
                rows = tidy(convert(own.prior / own.data * sample.size))
                unit = own.unit(setting.structure, sample.observation)
                units = (unit, tidy(convert(own.prior))) if unit else None
        weight, estimate, mean = (tidy(convert(e)) for e in (blend.weight, blend.sample_estimate, blend.prior_mean))
        return None if sympy.false in conditions else Shrinkage(weight, estimate, mean, rows, conditions, units)

"""The whole derivation: the kernel's parameters are integrated out one by one, as a fit would."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy
from sympy import S

from propto.algebra import build
from propto.algebra.node import Expr
from propto.derivation.conditionals import solve, solve_span
from propto.derivation.families import Named, Solved
from propto.derivation.formulas import Formula, formula, inequalities
from propto.derivation.products import exponential, multiplied_out, tidy
from propto.derivation.setting import Setting, check_size
from propto.derivation.shrinkage import blends, ledgers_of
from propto.derivation.statistics import Statistic
from propto.derivation.symbolic import Sym
from propto.engines.conditional import Conditional, Span
from propto.errors import ProptoError
from propto.inference.plan import pool_of
from propto.kernel.kernel import Term


@dataclass(frozen=True)
class Shrinkage:
    """The estimator is weight * sample_estimate + (1 - weight) * prior_mean."""

    weight: Sym
    sample_estimate: Sym
    prior_mean: Sym
    prior_rows: Sym | None  # how many rows the prior is worth
    conditions: tuple[Sym, ...]  # under which the prior has a mean


@dataclass(frozen=True)
class Stage:
    """One parameter's posterior, given its `step`'s parents."""

    step: Conditional
    symbol: Sym
    solved: Solved


class Working:
    """`stages` has the parents first. `left` names the parameters that could not be integrated out."""

    def __init__(self, setting: Setting) -> None:
        self.setting, self.convert = setting, setting.inside
        self.pool, self.fixed, self._prior_totals = pool_of(setting.kernel)
        self.joint = self.pool.copy()
        self.stages: list[Stage] = []
        self.is_hierarchical = len({parameter.keys for parameter in self.pool.parameters.values()}) > 1
        self._log_masses: list[Sym] = []
        while stage := self._next_stage():
            self.stages.insert(0, stage)
            self.pool.eliminate(stage.step)
            self._log_masses += [] if stage.step.parents else [stage.solved.log_mass]
        self.left = tuple(self.pool.parameters)
        self.closed_form = not self.left
        self.conditions = inequalities((m for s in self.stages for m in s.solved.margins(S.Zero)), self.convert)
        if sympy.false in self.conditions:
            raise ProptoError("The posterior is improper: prior times likelihood has no finite integral.")

    def _next_stage(self) -> Stage | None:
        """Normal conditionals go first, since they leave the others' kernels simplest."""
        grouped = any(parameter.keys for parameter in self.pool.parameters.values())
        if self.is_hierarchical and (not grouped or len({p.keys for p in self.joint.parameters.values()}) > 2):
            return None
        steps = [self.pool.conditional(each) for each in self.pool.ready() if each.keys or not grouped]
        for step in sorted(steps, key=lambda step: step.normal is None):
            check_size(*step.parts)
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
        if self.left or sympy.false in inequalities(margins, self.convert):
            return None
        positive = [margin for stage in self.stages for margin in stage.solved.margins(S.Zero)]
        constant = self.convert.assuming(positive)(build.add(*[term.value for term in self.pool.terms]))
        log_value = sympy.Add(constant, *self._log_masses, *[-total for total, _ in totals])
        return formula(exponential(log_value), margins, self.convert)

    def _expectation(self, value: Sym, stages: Sequence[Stage]) -> tuple[Sym, list[Sym]] | None:
        """Of a sum of products of powers of the parameters, with the margins under which it exists."""
        margins = []
        for stage in reversed(stages):
            t, terms = stage.symbol, []
            outside, inside = value.as_independent(t, as_Add=False)
            for term in sympy.Add.make_args(multiplied_out(inside) if inside.has(t) else inside):
                coefficient, order = term.as_coeff_exponent(t)
                if coefficient.has(t) or not order.is_Rational or abs(order) > 8:
                    return None
                moment = stage.solved.moment(order) if order else S.One
                if moment is None:
                    return None
                terms.append(coefficient * moment)
                margins += stage.solved.margins(order) if order else []
                if order and stage.step.normal and stage.step.parents:  # its tails are those of its sd
                    sd = self.convert(stage.step.normal.arguments["sd"])
                    tails = self._expectation(sd**order, stages[: stages.index(stage)])
                    margins += tails[1] if tails else []
            value = outside * sympy.Add(*terms)
        return value, [margin for margin in margins if not margin.has(*[stage.symbol for stage in stages])]

    def _target(self, quantity: Expr) -> Sym:
        return self.convert(build.substitute(quantity, self.fixed))

    def _finished(self, found: tuple[Sym, list[Sym]] | None) -> Formula | None:
        if found is None or found[0].has(*[self.convert.symbols[name] for name in self.left]):
            return None
        proper = [margin for stage in self.stages for margin in stage.solved.margins(S.Zero)]
        return formula(found[0], [margin for margin in found[1] if margin not in proper], self.convert)

    def mean(self, quantity: Expr) -> Formula | None:
        """The Bayes estimator under quadratic loss, if it has a closed form."""
        return self._finished(self._expectation(self._target(quantity), self.stages))

    def variance(self, quantity: Expr) -> Formula | None:
        return self._finished(self._variance(self._target(quantity), self.stages))

    def _variance(self, value: Sym, stages: Sequence[Stage]) -> tuple[Sym, list[Sym]] | None:
        """By the law of total variance where the value is linear in the last parameter, else from two moments."""
        if not stages:
            return S.Zero, []
        *earlier, last = stages
        t, slope, spread = last.symbol, value.diff(last.symbol) if value.has(last.symbol) else S.Zero, None
        if slope == 0 and not value.has(t):
            return self._variance(value, earlier)
        if not slope.has(t) and (spread := last.solved.spread()) is not None:
            within = self._expectation(slope**2 * spread, earlier)
            between = self._variance(value.xreplace({t: last.solved.moment(S.One)}), earlier)
            own = [m for m in last.solved.margins(S(2)) if not m.has(*[stage.symbol for stage in earlier])]
            return within and between and (within[0] + between[0], within[1] + between[1] + own)
        first, second = self._expectation(value, stages), self._expectation(value**2, stages)
        return first and second and (second[0] - first[0] ** 2, second[1])

    def student(self, stage: Stage) -> Named | None:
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
        scale = sympy.Pow(factor * rate / shape, S.Half, evaluate=False)
        return Named(stage.symbol, "StudentT", {"df": 2 * shape, "loc": normal.arguments["mean"], "scale": scale})

    def shrinkage(self, name: str) -> Shrinkage | None:
        setting, convert = self.setting, self.convert
        found = {each.name: blend for each, blend in blends(setting.structure, [stage.step for stage in self.stages])}
        if name not in found:
            return None
        blend, rows = found[name], None
        conditions = inequalities([convert(blend.prior_bottom)], convert)
        ledgers = ledgers_of(setting.kernel.ledgers, name)
        if len(ledgers) == 1:
            sample = setting.samples[setting.kernel.ledgers.index(ledgers[0])]
            summands = {mark.name: statistic.function for mark, statistic in sample.statistics.items()}
            worth = blend.worth(summands, sample.observation.name)
            rows = worth and tidy(convert(worth * sample.size))
        parts = (tidy(convert(e)) for e in (blend.weight, blend.sample_estimate, blend.prior_mean))
        return None if sympy.false in conditions else Shrinkage(*parts, rows, conditions)  # type: ignore[call-arg]

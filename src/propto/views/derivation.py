"""The steps of a derivation: what is said, and in what order."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import sympy

from propto.algebra import build
from propto.algebra.node import Expr
from propto.derivation.families import NamedLaw, Solved
from propto.derivation.formulas import Formula, formula
from propto.derivation.moments import Stage
from propto.derivation.products import exponential
from propto.derivation.symbolic import Sym
from propto.views.notation import PRODUCT, Math, apart, equal, filled, joined, letter, listed, upright
from propto.views.premises import Premises, conditioned, proportional, provided
from propto.views.steps import Step, step, without_repeated_notes

_E, _VAR = upright("E"), upright("Var")
_LONGEST_REPEATED = 8  # operations
_SPECIAL = {
    "uppergamma": "The gamma function of two arguments is the upper incomplete one.",
    "lowergamma": "The small gamma is the lower incomplete gamma function.",
    "betainc": "B with a subscript is the incomplete beta function.",
    "Phi": "Phi is the standard normal distribution function.",
    "zeta": "Zeta is the Hurwitz zeta function.",
}


class Telling(Premises):
    """Each public method gives the steps under one heading."""

    def all(self, targets: Mapping[str, Expr]) -> list[Step]:
        steps = [*self.priors(), *self.likelihood(), *self.product(), *self.posterior(), *self.evidence()]
        for part in (self.estimator, self.variance, self.shrinkage):
            steps += [each for quantity in targets.values() for each in part(quantity)]
        return without_repeated_notes(steps)

    def _distributed(self, named: NamedLaw, given: Sequence[Math]) -> Math:
        return joined(" ~ ", r" \sim ", [conditioned(self.write(named.subject), given), self.write.law(named)])

    def _cases(self, title: str, head: Math, value: Formula, note: str = "", word: str = "for") -> Iterator[Step]:
        """A formula with its conditions, then its special cases."""
        special = sorted({type(e).__name__ for e in value.general.atoms(sympy.Function)} & _SPECIAL.keys())
        note = " ".join([note, *(_SPECIAL[name] for name in special)]).strip()
        statement = equal(head, self.write(value.general))
        yield step(title, provided(statement, [*map(self.write, value.conditions)], word), note)
        for place, case in enumerate(value.cases):
            reason = "With probability 0, two whole numbers fit." if case.is_tie else "Where that formula is 0/0:"
            statement = provided(equal(head, self.write(case.value)), [self.write(case.condition)])
            yield step(title, statement, "" if place else reason)

    def posterior(self) -> Iterator[Step]:
        working = self.working
        for name, value in working.fixed.items():
            yield step("Posterior", equal(letter(name), self.write(self.convert(value))), "The prior leaves no doubt.")
        if working.left:
            yield from self._integral()
        for stage in working.stages:
            yield from self._stage(stage)
        for shares in working.simplices:
            yield step(
                "Posterior", self._distributed(shares.law, [*map(letter, sorted(shares.block.parents)), *self._data])
            )
        if working.conditions:
            yield step("Posterior", listed(map(self.write, working.conditions)), "It is a proper distribution only if")

    def _abbreviate(self, law: NamedLaw) -> Iterator[Step]:
        """A long rate or scale gets a letter, since every later formula repeats it."""
        value = law.arguments.get("rate", law.arguments.get("scale"))
        if (
            value is not None
            and value.is_Add
            and sympy.count_ops(value) > _LONGEST_REPEATED
            and not self.write.abbreviations
        ):
            name = self.letter("b_n", "beta_n")
            yield step("Posterior", equal(name, self.write(value)))
            self.write.abbreviations[value] = name

    def _stage(self, stage: Stage) -> Iterator[Step]:
        solved, write = stage.solved, self.write
        given = [*map(letter, sorted(stage.step.parents)), *self._data]
        head = conditioned(write(stage.symbol), given)
        if solved.law:
            definitions = list(self._abbreviate(solved.law))
            yield step("Posterior", self._distributed(solved.law, given))
            yield from definitions
        elif solved.shares:
            weights = [*map(self._weight, range(len(solved.shares)))]
            for weight, (mass, part) in zip(weights, solved.shares, strict=True):
                law = self._distributed(part.law, given) if part.law else self._p.of(head)
                share = proportional(weight, write(formula(mass, (), self.convert).general))
                yield step("Posterior", law, "A mixture. Each part is followed by its weight; the weights total 1.")
                yield step("Posterior", share)
        else:
            (span,) = stage.step.spans
            density = formula(exponential(self.convert(span.log_kernel) - solved.log_mass), (), self.convert)
            yield from self._cases("Posterior", self._p.of(head), density)
        if student := self.working.student(stage):
            yield step("Posterior", self._distributed(student, self._data), "Averaged over the other parameter:")

    def _integrated(self, body: Math, names: Collection[str]) -> Math:
        for variable, lower, upper, whole in self._ranges():
            if variable.name in names:
                t, low, high = map(self.setting.convert, (variable, lower, upper))
                body = self.write.total(body, t, low, high, whole)
        return body

    def _integral(self) -> Iterator[Step]:
        """The density of what is left, which has no formula for its normaliser."""
        pool, left = self.working.pool, listed(map(letter, self.working.left))
        factors = [self._p.of(letter(name)) for name, each in pool.parameters.items() if len(each.pieces) > 1]
        for keys in sorted({term.keys for term in pool.terms}):
            part = self._kernel(build.add(*[term.value for term in pool.terms if term.keys == keys]), pool.names)
            if keys and self.working.is_hierarchical:
                group = listed(map(letter, keys))
                part = filled("Π[{}] {}", r"\prod_{{}} {}", group, part.within(PRODUCT), level=PRODUCT)
            factors += [part.within(PRODUCT - 1)] if part.text != "1" else []
        kernel, name = joined(" ", r"\,", factors or [self.write(1)], PRODUCT), self.letter("g", "h", "u").of(left)
        ratio = filled("{} / {}", r"\frac{{}}{{}}", name, self._integrated(name, self.working.left))
        note = "No closed form was found. Use fit for the numbers."
        yield step("Posterior", equal(self._p.of(conditioned(left, self._data)), ratio), note)
        yield step("Posterior", equal(name, kernel))

    def evidence(self) -> Iterator[Step]:
        if value := self.working.evidence:
            note = "Of one group; the groups multiply." if self._grouping() else ""
            yield from self._cases("Marginal density of the data", self._p.of(*self._data), value, note)

    def _moment(self, operator: Math, quantity: Expr) -> Math:
        return operator.of(conditioned(self.write(self.convert(quantity)), self._data))

    def _with_conditions(self, statement: Math, value: Formula | None) -> Math:
        return provided(statement, [*map(self.write, value.conditions if value else ())])

    def _by_parts(self, quantity: Expr, moment: Callable[[Solved], Sym]) -> Math | None:
        """A mixture's moment in terms of its weights, which is far shorter than the formula in full."""
        stage = next((each for each in self.working.stages if each.step.variable is quantity), None)
        values = [moment(part) for _, part in stage.solved.shares] if stage else []
        if not values or None in values:
            return None
        parts = [formula(value, (), self.convert) for value in values]
        if any(part.cases for part in parts):
            return None
        terms = [
            filled("{} · {}", r"{} \cdot {}", self._weight(k), self.write(part.general).within(PRODUCT))
            for k, part in enumerate(parts)
            if part.general != 0
        ]
        return joined(" + ", " + ", terms) if terms else None

    def _weight(self, place: int) -> Math:
        return self.letter("w", "omega").sub(self.write(place + 1))

    def estimator(self, quantity: Expr) -> Iterator[Step]:
        head, working = self._moment(_E, quantity), self.working
        if blend := self._by_parts(quantity, lambda part: part.moment(sympy.S.One)):
            yield step("Bayes estimator", self._with_conditions(equal(head, blend), working.mean(quantity)))
        elif value := working.mean(quantity):
            yield from self._cases("Bayes estimator", head, value)
        elif quantity.free & self._names <= {*working.left} or not (working.left or working.simplices):
            target = self.write(self.convert(quantity)).within(PRODUCT)
            names = working.left or tuple(working.joint.parameters)
            body = joined(
                " ", r"\,", [target, self._p.of(conditioned(listed(map(letter, names)), self._data))], PRODUCT
            )
            yield step("Bayes estimator", equal(head, self._integrated(body, names)))

    def variance(self, quantity: Expr) -> Iterator[Step]:
        if blend := self._by_parts(quantity, lambda part: part.moment(sympy.S(2))):
            spread = joined(" - ", " - ", [blend, self._moment(_E, quantity).sup(self.write(2))])
            statement = equal(self._moment(_VAR, quantity), spread)
            yield step("Posterior variance", self._with_conditions(statement, self.working.variance(quantity)))
        elif value := self.working.variance(quantity):
            yield from self._cases("Posterior variance", self._moment(_VAR, quantity), value)

    def shrinkage(self, quantity: Expr) -> Iterator[Step]:
        found = self.working.shrinkage(quantity.name) if quantity.op == "sym" else None
        if found is None:
            return
        w, write = self.letter("w", "omega"), self.write
        parts = (w, write(found.sample_estimate).within(PRODUCT), w, write(found.prior_mean).within(PRODUCT))
        blend = filled("{} · {} + (1 - {}) · {}", r"{} \cdot {} + (1 - {}) \cdot {}", *parts)
        statement = apart([equal(self._moment(_E, quantity), blend), equal(w, write(found.weight))])
        note = "The estimator is a weighted average of the sample estimate and the prior mean."
        yield step("Shrinkage", provided(statement, [*map(write, found.conditions)]), note)
        if found.prior_rows is not None:
            unit, amount = found.prior_units or ("row", found.prior_rows)
            words = "much exposure" if unit == "exposure" else f"many {unit}s"
            yield step(
                "Shrinkage", equal(self.letter("n_0", "m_0"), write(amount)), f"The prior is worth this {words}:"
            )

    def numbers(
        self, targets: Mapping[str, Expr], statistics: Mapping[Sym, float], means: Mapping[str, float]
    ) -> list[Step]:
        """The statistics and the estimates at the data that were given."""
        values = [
            equal(self.write(symbol), self.write(sympy.Float(float(f"{value:.10g}"))))
            for symbol, value in statistics.items()
        ]
        estimates = [
            equal(self._moment(_E, targets[name]), self.write(sympy.Float(float(f"{mean:.6g}"))))
            for name, mean in means.items()
            if not math.isnan(mean)
        ]
        return [step("With these data", apart(parts)) for parts in (values, estimates) if parts]

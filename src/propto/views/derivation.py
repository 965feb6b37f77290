"""The steps of a derivation: what is said, and in what order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import sympy

from propto.algebra import build
from propto.algebra.build import ONE, call
from propto.algebra.collect import separate
from propto.algebra.node import Expr
from propto.derivation.families import Named
from propto.derivation.formulas import Formula, formula, inequalities
from propto.derivation.products import exponential
from propto.derivation.symbolic import Sym
from propto.derivation.working import Stage, Working
from propto.model.structure import Parameter, Piece
from propto.views.formulas import Writer
from propto.views.notation import PRODUCT, Math, apart, equal, filled, joined, letter, listed, upright
from propto.views.steps import Step, step

_P, _E, _VAR = letter("p"), upright("E"), upright("Var")
_SPECIAL = {
    "uppergamma": "The gamma function of two arguments is the upper incomplete one.",
    "lowergamma": "The small gamma is the lower incomplete gamma function.",
    "betainc": "B with a subscript is the incomplete beta function.",
    "Phi": "Phi is the standard normal distribution function.",
    "zeta": "Zeta is the Hurwitz zeta function.",
}


def _proportional(*parts: Math) -> Math:
    return joined(" ∝ ", r" \propto ", parts)


def _given(subject: Math, given: Sequence[Math]) -> Math:
    return filled("{} | {}", r"{} \mid {}", subject, listed(given)) if given else subject


def _provided(statement: Math, conditions: Sequence[Math], word: str = "for") -> Math:
    if not conditions:
        return statement
    return filled(f"{{}}   {word} {{}}", rf"{{}} \qquad \mathrm{{{word}}}\ {{}}", statement, listed(conditions))


class Telling:
    """Each public method gives the steps under one heading."""

    def __init__(self, working: Working, jeffreys: Sequence[str] = ()) -> None:
        self.working, self.setting, self.convert = working, working.setting, working.convert
        self.write, self._jeffreys = Writer(working.setting), jeffreys
        self._names = frozenset(self.setting.parameters)
        self._data = [letter(each.observation.name) for each in self.setting.samples]
        self._unknowns = listed(map(letter, working.joint.parameters or self._names))
        self._posterior = _P.of(_given(self._unknowns, self._data))

    def all(self, targets: Mapping[str, Expr]) -> list[Step]:
        steps = [*self.priors(), *self.likelihood(), *self.product(), *self.posterior(), *self.evidence()]
        for part in (self.estimator, self.variance, self.shrinkage):
            steps += [each for quantity in targets.values() for each in part(quantity)]
        return steps

    def _kernel(self, log_density: Expr, names: frozenset[str]) -> Math:
        """Without the factors that are free of these names. Squares stay as they are."""
        features = separate(log_density, names)
        return self.write(exponential(self.convert(build.add(*[c * f for f, c in features.items() if f is not ONE]))))

    def _support(self, variable: Expr, lower: Expr, upper: Expr, integer: bool) -> Math:
        t, low, high = map(self.setting.convert, (variable, lower, upper))
        if not (integer and low.is_Integer and (high is sympy.oo or high.is_Integer)):
            ends = self.write.between(low, t, high)
            return filled("{}, whole", r"{},\ \mathrm{whole}", ends) if integer else ends
        values = [self.write(low + k) for k in range(3) if low + k <= high]
        values += [Math("…", r"\ldots")] * bool(high > low + 3) + [self.write(high)] * bool(low + 2 < high < sympy.oo)
        return equal(self.write(t), listed(values))

    def priors(self) -> Iterator[Step]:
        for parameter in self.setting.parameters.values():
            for piece in parameter.pieces:
                yield from self._prior(parameter, piece)

    def _prior(self, parameter: Parameter, piece: Piece) -> Iterator[Step]:
        name, t = parameter.name, letter(parameter.name)
        parents = (piece.log_density.free | piece.lower.free | piece.upper.free) & self._names - {name}
        head, weight = _P.of(_given(t, [*map(letter, sorted(parents))])), self.convert(piece.log_weight)
        if piece.kind == "atom":
            event = upright("P").of(equal(t, self.write(self.convert(piece.lower))))
            yield step("Prior", equal(event, self.write(exponential(weight))))
            return
        log_total, margins = self.working.log_total(piece.log_total)
        conditions = inequalities(margins, self.convert)
        improper, kernel = sympy.false in conditions, self._kernel(piece.log_density, frozenset((name,)))
        if name in self._jeffreys:
            root = filled("√I({})", r"\sqrt{I({})}", t)
            score = filled("∂ log {} / ∂{}", r"\frac{\partial \log {}}{\partial {}}", self._likelihood_head(), t)
            information = self._kernel(2 * piece.log_density, frozenset((name,)))
            definition = equal(letter("I").of(t), _VAR.of(score))
            note = "The Jeffreys prior is the square root of the Fisher information."
            yield step("Prior", _proportional(definition, information), note)
            head = _proportional(head, root)
        if improper or log_total.has(sympy.Integral, sympy.Sum):
            density = _proportional(head, kernel)
        else:
            value = formula(exponential(self.convert(piece.log_density) + weight - log_total), (), self.convert)
            density = equal(_P.of(t) if name in self._jeffreys else head, self.write(value.general))
            if len(parameter.pieces) > 1:
                density = self.write(value.general)
        support = self._support(parameter.symbol, piece.lower, piece.upper, piece.kind == "integer")
        note = "It is improper." if improper else ""
        if len(parameter.pieces) > 1 and piece is next(p for p in parameter.pieces if p.kind != "atom"):
            note = "A mixture, whose parts have these densities, each times its weight."
        yield step("Prior", apart([density, support]), note)

    def _likelihood_head(self) -> Math:
        return _P.of(_given(listed(self._data), [self._unknowns]))

    def _grouping(self) -> str:
        if not any(parameter.keys for parameter in self.setting.parameters.values()):
            return ""
        return "For one group. The counts and sums run over the rows of that group."

    def likelihood(self) -> Iterator[Step]:
        kernel, write = self.setting.kernel, self.write
        whole = write(exponential(self.working.log_sum(kernel.terms)))
        sides = [self._likelihood_head(), whole]
        if len(kernel.ledgers) == 1 and self.setting.rows not in (0, 1):
            parts = kernel.ledgers[0].observation.parts
            if len(parts) == 1 and not parts[0].log_density.free.isdisjoint(self._names):
                row = write(write.in_a_row(exponential(self.convert(parts[0].log_density))))
                sides.insert(1, write.over_rows("product", row))
        limits = [write(each) for each in dict.fromkeys(self._limits())]
        selected = any(each.observation.condition is not ONE for each in self.setting.samples)
        note = self._grouping() + " Only the rows that meet a variable's condition count for it." * selected
        yield step("Likelihood", _provided(equal(*sides), limits), note.strip())
        for statistic in self.setting.statistics.values():
            if statistic.kind == "squares":
                yield step("Likelihood", equal(write(statistic.symbol), write.definition(statistic)))

    def _limits(self) -> Iterator[Sym]:
        for constraint in self.setting.kernel.constraints:
            terms = sympy.Add.make_args(self.setting.convert(constraint.value))
            large = sympy.Add(*[term for term in terms if not term.could_extract_minus_sign()])
            if (limit := sympy.Le(large - sympy.Add(*terms), large)) is not sympy.true:
                yield limit

    def _ranges(self) -> list[tuple[Expr, Expr, Expr, bool]]:
        """Each parameter, its bounds and whether it is whole, from the innermost integral outwards."""
        pool, found = self.working.joint.copy(), []
        while pool.parameters:
            parameter = pool.ready()[0]
            conditional = pool.conditional(parameter)
            ends = [(span.lower, span.upper) for span in conditional.spans] + [(v, v) for v, _ in conditional.atoms]
            lowers, uppers = zip(*ends, strict=True)
            whole = all(piece.kind == "integer" for piece in parameter.pieces)
            found.append((parameter.symbol, call("min", *lowers), call("max", *uppers), whole))
            del pool.parameters[parameter.name]
            pool.constraints = [each for each in pool.constraints if parameter.name not in each.value.free]
        return found

    def _product(self) -> Math:
        joint = self.working.joint
        mixed = [_P.of(letter(name)) for name, each in joint.parameters.items() if len(each.pieces) > 1]
        kernel = self._kernel(joint.log_kernel(joint.names), joint.names)
        return joined(" ", r"\,", [*mixed, kernel.within(PRODUCT - 1)], PRODUCT - 1) if mixed else kernel

    def product(self) -> Iterator[Step]:
        if self.working.joint.parameters and not self.working.is_hierarchical:
            note = "Factors without the parameter are dropped." if len(self._names) == 1 else ""
            yield step("Prior times likelihood", _proportional(self._posterior, self._product()), note)
            yield step("Support", apart(self._support(*each) for each in reversed(self._ranges())))

    def _distributed(self, named: Named, given: Sequence[Math]) -> Math:
        return joined(" ~ ", r" \sim ", [_given(self.write(named.subject), given), self.write.law(named)])

    def _cases(self, title: str, head: Math, value: Formula, note: str = "", word: str = "for") -> Iterator[Step]:
        """A formula with its conditions, then its special cases."""
        special = sorted({type(e).__name__ for e in value.general.atoms(sympy.Function)} & _SPECIAL.keys())
        note = " ".join([note, *(_SPECIAL[name] for name in special if title == "Posterior")]).strip()
        statement = equal(head, self.write(value.general))
        yield step(title, _provided(statement, [*map(self.write, value.conditions)], word), note)
        for place, case in enumerate(value.cases):
            reason = "With probability 0, two whole numbers fit." if case.is_tie else "Where that formula is 0/0:"
            statement = _provided(equal(head, self.write(case.value)), [self.write(case.condition)])
            yield step(title, statement, "" if place else reason)

    def posterior(self) -> Iterator[Step]:
        working = self.working
        for name, value in working.fixed.items():
            yield step("Posterior", equal(letter(name), self.write(self.convert(value))), "The prior leaves no doubt.")
        if working.left:
            yield from self._integral()
        for stage in working.stages:
            yield from self._stage(stage)
        if working.conditions:
            yield step("Posterior", listed(map(self.write, working.conditions)), "It is a proper distribution only if")

    def _stage(self, stage: Stage) -> Iterator[Step]:
        solved, write = stage.solved, self.write
        given = [*map(letter, sorted(stage.step.parents)), *self._data]
        head = _given(write(stage.symbol), given)
        if solved.law:
            yield step("Posterior", self._distributed(solved.law, given))
        elif solved.shares:
            weights = [self._letter("w").sub(write(k + 1)) for k in range(len(solved.shares))]
            for weight, (mass, part) in zip(weights, solved.shares, strict=True):
                law = self._distributed(part.law, given) if part.law else _P.of(head)
                share = _proportional(weight, write(formula(mass, (), self.convert).general))
                note = "A mixture of these parts, with weights that total 1." if weight is weights[0] else ""
                yield step("Posterior", apart([law, share]), note)
        else:
            (span,) = stage.step.spans
            density = formula(exponential(self.convert(span.log_kernel) - solved.log_mass), (), self.convert)
            yield from self._cases("Posterior", _P.of(head), density)
        if student := self.working.student(stage):
            yield step("Posterior", self._distributed(student, self._data), "Averaged over the other parameter:")

    def _letter(self, *choices: str) -> Math:
        taken = {*self.setting.structure.symbols, *self.setting.structure.quantities}
        return letter(next((each for each in choices if each not in taken), choices[0] + "'"))

    def _integrated(self, body: Math) -> Math:
        for variable, lower, upper, whole in self._ranges():
            if variable.name in self.working.left:
                body = self.write.total(body, *map(self.setting.convert, (variable, lower, upper)), whole)
        return body

    def _integral(self) -> Iterator[Step]:
        """The density of what is left, which has no formula for its normaliser."""
        pool, left = self.working.pool, listed(map(letter, self.working.left))
        factors = [_P.of(letter(name)) for name, each in pool.parameters.items() if len(each.pieces) > 1]
        for keys in sorted({term.keys for term in pool.terms}):
            part = self._kernel(build.add(*[term.value for term in pool.terms if term.keys == keys]), pool.names)
            if keys and self.working.is_hierarchical:
                group = listed(map(letter, keys))
                part = filled("Π[{}] {}", r"\prod_{{}} {}", group, part.within(PRODUCT), level=PRODUCT)
            factors += [part.within(PRODUCT - 1)] if part.text != "1" else []
        kernel, name = joined(" ", r"\,", factors or [self.write(1)], PRODUCT), self._letter("g", "f", "q").of(left)
        ratio = filled("{} / {}", r"\frac{{}}{{}}", name, self._integrated(name))
        note = "No closed form was found. A fit computes the integral numerically."
        yield step("Posterior", equal(_P.of(_given(left, self._data)), ratio), note)
        yield step("Posterior", equal(name, kernel))

    def evidence(self) -> Iterator[Step]:
        if value := self.working.evidence:
            note = "Of one group; the groups multiply." if self._grouping() else ""
            yield from self._cases("Marginal density of the data", _P.of(*self._data), value, note)

    def _moment(self, operator: Math, quantity: Expr) -> Math:
        return operator.of(_given(self.write(self.convert(quantity)), self._data))

    def estimator(self, quantity: Expr) -> Iterator[Step]:
        head, working = self._moment(_E, quantity), self.working
        if value := working.mean(quantity):
            yield from self._cases("Bayes estimator", head, value)
        elif quantity.free & self._names <= {*working.left} or not working.left:
            target = self.write(self.convert(quantity)).within(PRODUCT)
            names = working.left or working.joint.names
            body = joined(" ", r"\,", [target, _P.of(_given(listed(map(letter, names)), self._data))], PRODUCT)
            for variable, lower, upper, whole in self._ranges():
                if variable.name in names:
                    body = self.write.total(body, *map(self.setting.convert, (variable, lower, upper)), whole)
            yield step("Bayes estimator", equal(head, body))

    def variance(self, quantity: Expr) -> Iterator[Step]:
        if value := self.working.variance(quantity):
            yield from self._cases("Posterior variance", self._moment(_VAR, quantity), value)

    def shrinkage(self, quantity: Expr) -> Iterator[Step]:
        found = self.working.shrinkage(quantity.name) if quantity.op == "sym" else None
        if found is None:
            return
        w, write = self._letter("w", "omega"), self.write
        parts = (w, write(found.sample_estimate).within(PRODUCT), w, write(found.prior_mean).within(PRODUCT))
        blend = filled("{} · {} + (1 - {}) · {}", r"{} \cdot {} + (1 - {}) \cdot {}", *parts)
        statement = apart([equal(self._moment(_E, quantity), blend), equal(w, write(found.weight))])
        note = "The estimator is a weighted average of the sample estimate and the prior mean."
        yield step("Shrinkage", _provided(statement, [*map(write, found.conditions)]), note)
        if found.prior_rows is not None:
            yield step("Shrinkage", write(found.prior_rows), "The prior is worth this many rows:")

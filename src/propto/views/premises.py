"""The first steps of a derivation: the prior, the likelihood and their product."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import sympy

from propto.algebra import build
from propto.algebra.build import ONE, call
from propto.algebra.collect import separate
from propto.algebra.node import Expr
from propto.derivation.formulas import formula, inequalities
from propto.derivation.products import exponential
from propto.derivation.simplex import SimplexPosterior
from propto.derivation.symbolic import Sym
from propto.derivation.working import Working
from propto.model.distributions.pieces import Piece
from propto.model.structure import Parameter, Simplex
from propto.views.formulas import Writer
from propto.views.notation import PRODUCT, Math, apart, equal, filled, joined, letter, listed, upright
from propto.views.steps import Step, step

_LONGEST_LINE = 80  # characters of an equation that still fits a page


def proportional(*parts: Math) -> Math:
    return joined(" ∝ ", r" \propto ", parts)


def conditioned(subject: Math, given: Sequence[Math]) -> Math:
    return filled("{} | {}", r"{} \mid {}", subject, listed(given)) if given else subject


def provided(statement: Math, conditions: Sequence[Math], word: str = "for") -> Math:
    if not conditions:
        return statement
    return filled(f"{{}}   {word} {{}}", rf"{{}} \qquad \mathrm{{{word}}}\ {{}}", statement, listed(conditions))


class Premises:
    """Each of `priors`, `likelihood` and `product` gives steps."""

    def __init__(self, working: Working, jeffreys: Sequence[str] = ()) -> None:
        self.working, self.setting, self.convert = working, working.setting, working.convert
        self.write, self._jeffreys = Writer(working.setting), jeffreys
        self._names = frozenset(self.setting.parameters)
        self._p = self.letter("p", "f", "q")
        self._data = [letter(each.observation.name) for each in self.setting.samples]
        self._whole = {name: shares.name for shares in working.simplices for name in shares.block.names}
        names = (self._whole.get(name, name) for name in working.joint.parameters or self._names)
        self._unknowns = listed(map(letter, dict.fromkeys(names)))
        self._posterior = self._p.of(conditioned(self._unknowns, self._data))

    def letter(self, *choices: str) -> Math:
        taken = {*self.setting.structure.symbols, *self.setting.structure.quantities, *self.setting.structure.vectors}
        taken |= {key for each in self.setting.structure.observations for key in each.keys}
        return letter(next((each for each in choices if each not in taken), choices[0] + "'"))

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
            for piece in parameter.pieces if parameter.name not in self._whole else ():
                yield from self._prior(parameter, piece)
        for shares in self.working.simplices:
            logs = [
                (a - 1) * sympy.log(p) - sympy.loggamma(a, evaluate=False)
                for a, p in zip(shares.prior, shares.symbols, strict=True)
            ]
            density = exponential(sympy.Add(*logs, sympy.loggamma(shares.prior_total, evaluate=False)))
            yield step(
                "Prior", apart([equal(self._p.of(letter(shares.name)), self.write(density)), self._simplex(shares)])
            )

    def _simplex(self, shares: SimplexPosterior) -> Math:
        return equal(self.write(sympy.Add(*shares.symbols)), self.write(1))

    def _prior(self, parameter: Parameter, piece: Piece) -> Iterator[Step]:
        name, t = parameter.name, letter(parameter.name)
        parents = (piece.log_density.free | piece.lower.free | piece.upper.free) & self._names - {name}
        head, weight = self._p.of(conditioned(t, [*map(letter, sorted(parents))])), self.convert(piece.log_weight)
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
            definition = equal(letter("I").of(t), upright("Var").of(score))
            note = "The Jeffreys prior is the square root of the Fisher information."
            yield step("Prior", proportional(definition, information), note)
            head = proportional(head, root)
        if improper or log_total.has(sympy.Integral, sympy.Sum):
            density = proportional(head, kernel)
        else:
            value = formula(exponential(self.convert(piece.log_density) + weight - log_total), (), self.convert)
            density = equal(self._p.of(t) if name in self._jeffreys else head, self.write(value.general))
            if len(parameter.pieces) > 1:
                density = self.write(value.general)
        support = self._support(parameter.symbol, piece.lower, piece.upper, piece.kind == "integer")
        note = "This prior is improper." if improper else ""
        if len(parameter.pieces) > 1 and piece is next(p for p in parameter.pieces if p.kind != "atom"):
            note = "A mixture, whose parts have these densities, each times its weight:"
        needs = [] if improper else [*map(self.write, conditions)]
        yield step("Prior", provided(apart([density, support]), needs), note)

    def _likelihood_head(self) -> Math:
        return self._p.of(conditioned(listed(self._data), [self._unknowns]))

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
        note = (note + " L stands for the likelihood of one row." * self.setting.is_abridged).strip()
        if len(sides) == 3 and len(equal(*sides).text) > _LONGEST_LINE:
            yield step("Likelihood", equal(sides[0], sides.pop(1)), note)
            note = ""
        yield step("Likelihood", provided(equal(*sides), limits), note)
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
            if parameter.name not in self._whole:
                found.append((parameter.symbol, call("min", *lowers), call("max", *uppers), whole))
            del pool.parameters[parameter.name]
            pool.constraints = [each for each in pool.constraints if parameter.name not in each.value.free]
        return found

    def _product(self) -> Math:
        joint = self.working.joint
        mixed = [self._p.of(letter(name)) for name, each in joint.parameters.items() if len(each.pieces) > 1]
        simplices = [each for each in self.setting.structure.joints if isinstance(each, Simplex)]
        priors = [
            (a - 1) * call("ln", p) for each in simplices for a, p in zip(each.alpha, each.components, strict=True)
        ]
        normalisers = [call("lgamma", build.add(*each.alpha)) for each in simplices]
        normalisers += [-call("lgamma", a) for each in simplices for a in each.alpha]
        kernel = self._kernel(build.add(joint.log_kernel(joint.names), *priors, *normalisers), joint.names)
        return joined(" ", r"\,", [*mixed, kernel.within(PRODUCT - 1)], PRODUCT - 1) if mixed else kernel

    def product(self) -> Iterator[Step]:
        if self.working.joint.parameters and not self.working.is_hierarchical:
            note = "Factors without the parameter are dropped." if len(self._names) == 1 else ""
            yield step("Prior times likelihood", proportional(self._posterior, self._product()), note)
            ranges = [self._support(*each) for each in reversed(self._ranges())]
            yield step("Support", apart([*ranges, *map(self._simplex, self.working.simplices)]))

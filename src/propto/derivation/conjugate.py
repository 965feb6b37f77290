"""The conjugate family of a likelihood, read from the features of its kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, ZERO, call
from propto.algebra.collect import separate
from propto.algebra.node import Expr, node
from propto.algebra.printing import text
from propto.derivation.problem import Setting, shapes_without_data
from propto.derivation.statistics import Names
from propto.derivation.symbolic import Sym
from propto.derivation.working import Working
from propto.engines.span import Span
from propto.errors import ModelError, ProptoError
from propto.inference.plan import pool_of
from propto.kernel.forms import Form
from propto.language import parse
from propto.language.syntax import Statement, near_miss
from propto.language.writing import written_name
from propto.model import resolve
from propto.model.distributions.jeffreys import Jeffreys
from propto.model.interpretation import Interpretation
from propto.model.outline import Outline
from propto.model.roles import Roles
from propto.model.structure import Shape

USUAL_CATEGORIES = 3
_GREEK = ("alpha", "a", "a0"), ("beta", "b", "b0")
_LETTERS = {"Normal": (("m", "mu0", "m0"), ("v", "v0")), "Uniform": (("a", "a0"), ("b", "b0"))}
_WRITABLE = {
    *[
        "const",
        "sym",
        "pi",
        "add",
        "mul",
        "pow",
        "exp",
        "log",
        "ln",
        "lgamma",
        "gamma",
        "abs",
        "floor",
        "sin",
        "cos",
        "min",
        "max",
        "expit",
        "Phi",
    ]
}
_SPARE = ("a", "b", "c", "d", "g", "h", "k", "q", "u", "v")


@dataclass(frozen=True)
class Conjugate:
    """`updates` gives each hyperparameter's new value, in the symbols of `flat`, the likelihood under a flat prior.

    Where a hyperparameter maps to a pair, that is a parameter and the keyword of its posterior's argument.
    """

    family: str | None
    priors: tuple[str, ...]
    updates: dict[str, Expr | tuple[str, str]]
    flat: Setting

    def updates_in(self, working: Working) -> dict[str, Sym]:
        """In the symbols of the derivation under this prior."""
        laws = {stage.step.name: stage.solved.law for stage in working.stages}
        own = {symbol.name: symbol for symbol in working.convert.symbols.values()}
        found = {}
        for name, update in self.updates.items():
            if isinstance(update, Expr):
                value = self.flat.convert(update)
                found[name] = value.xreplace({symbol: own.get(symbol.name, symbol) for symbol in value.free_symbols})
            elif law := laws.get(update[0]):
                found[name] = law.arguments[update[1]]
        return found


def _written(e: Expr) -> str:
    """As model text."""

    def plain(part: Expr) -> Expr | None:
        if part.op == "softplus":
            return node("log", (1 + build.exp(build.rewrite(part.args[0], plain)),))
        if part.op in ("log_Phi", "log1mexp"):
            inside = build.rewrite(part.args[0], plain)
            return node("log", (call("Phi", inside) if part.op == "log_Phi" else 1 - build.exp(inside),))
        if part.op not in _WRITABLE:
            raise ProptoError("There is a conjugate family, but the model language cannot write its density.")
        if part.op == "ln" and not part.args[0].nonnegative:
            return node("log", (call("abs", build.rewrite(part.args[0], plain)),))
        return build.symbol(written_name(part.name), part.nonnegative) if part.op == "sym" else None

    return text(build.rewrite(e, plain))


def _limits(lower: Expr, upper: Expr) -> list[str]:
    return [
        f"{side}={_written(end)}" for side, end in (("lower", lower), ("upper", upper)) if end not in (INF, MINUS_INF)
    ]


def _is_data(e: Expr) -> bool:
    return any(name.startswith("#") for name in e.free)


def _square_multiplied_out(e: Expr) -> Expr | None:
    if e.op == "pow" and e.args[1].value == 2 and e.args[0].op == "add" and _is_data(e):
        return build.add(*[a * b for a in e.args[0].terms for b in e.args[0].terms])
    return None


class Finder:
    def __init__(self, likelihood: str, shapes: Mapping[str, Shape]) -> None:
        self._text, self._shapes = likelihood, shapes
        self._outline = outline = Outline(parse(likelihood))
        self._names = Names({*outline.statements, *outline.inputs, *outline.keys, "n"})
        used = dict.fromkeys(name for variable in outline.calls for name in outline.feeding(variable))
        if priors := [name for name in used if name in outline.calls]:
            raise ModelError(f"{priors[0]} already has a prior. Give the likelihood alone, or use derive.")
        self._inputs = [name for name in used if name not in shapes]
        if not self._inputs:
            raise ModelError("The likelihood has no unknown. Name one, as in 'x ~ Exponential(theta)'.")

    def find(self, of: Sequence[str]) -> Conjugate:
        for name in of:
            if name not in self._inputs:
                raise ProptoError(f"The likelihood has no unknown {name}.{near_miss(name, self._inputs)}")
        names = list(dict.fromkeys(of)) or self._guess()
        if len(names) == 1:
            return self._dirichlet(names[0]) if self._is_vector(names[0]) else self._single(names[0])
        if len(names) == 2 and (found := self._normal_gamma(*names) or self._normal_gamma(*names[::-1])):
            return found
        raise ProptoError(
            f"No joint conjugate prior was found for {' and '.join(names)}. Say which one is unknown, as in "
            f"of={names[0]!r}; the others are then taken as known."
        )

    def _guess(self) -> list[str]:
        """Theta, if there is one. Otherwise every input that need not be a whole number."""
        if thetas := [name for name in self._inputs if name in ("theta", "θ")]:
            return thetas
        if len(self._inputs) == 1:
            return self._inputs
        return [name for name in self._inputs if self._is_vector(name) or self._support(name)] or self._inputs[:1]

    def _is_vector(self, name: str) -> bool:
        calls = [call for variable, call in self._outline.calls.items() if name in self._outline.needs(variable)]
        return any(
            call.name in ("Categorical", "Multinomial") and getattr(call.keywords.get("p"), "name", "") == name
            for call in calls
        )

    def _statements(self, priors: Sequence[str]) -> Sequence[Statement]:
        return parse("\n".join([self._text, *priors]))

    def _support(self, name: str) -> tuple[Expr, Expr] | None:
        """The values that the likelihood allows, as for a Jeffreys prior. None if they are whole numbers."""
        statements = self._statements([f"{written_name(name)} ~ Jeffreys()"])
        roles = Roles(Outline(statements), shapes_without_data(statements, self._shapes), True, ())
        finder = Jeffreys(Interpretation(roles, {}, {}, frozenset()), name, name)
        try:
            vague = finder.support()
        except ModelError:
            return None
        return vague.lower, vague.upper

    def _flat(self, names: Sequence[str]) -> Setting:
        priors = []
        for name in names:
            support = self._support(name)
            if support is None:
                raise ProptoError(f"{name} is a whole number, and conjugate priors are found only for continuous ones.")
            priors.append(f"{written_name(name)} ~ Flat({', '.join(_limits(*support))})")
        return Setting.of(self._statements(priors), self._shapes, None)

    def _single(self, name: str) -> Conjugate:
        flat = self._flat([name])
        pool = pool_of(flat.kernel)[0]
        (span,) = pool.conditional(pool.parameters[name]).spans
        if any(e.op == "sum" for e in span.log_kernel.walk()):
            raise ProptoError(
                f"There is no conjugate prior for {name}: the likelihood has no sufficient statistic of fixed size, so "
                f"each row changes the form of the posterior. Any prior will do for fit."
            )
        named = span.formula and self._named(name, span.formula)
        if not named:
            return self._unnamed(name, span, flat)
        family, prior, updates = named
        return Conjugate(family, (prior,), dict(updates), flat)

    def _named(self, name: str, form: Form) -> tuple[str | None, str, dict[str, tuple[str, str]]] | None:
        keywords = self._keywords(form)
        if keywords is None:
            return None
        family, first, second = keywords
        a, b = (self._names.fresh(*each) for each in _LETTERS.get(family, _GREEK))
        t, law = written_name(name), f"{family}({first}={a}, {second}={b})"
        if form.family == "BetaPrime" and form.scale is not ONE:
            law = f"{law[:-1]}, scale={_written(form.scale)})"
        if abs(form.power) != 1:
            shape, rate, theta = (build.symbol(each, True) for each in (a, b, name))
            density = theta ** (shape * form.power - 1) * build.exp(-rate * theta**form.power)
            return None, f"{t} ~ Density({_written(density)}, lower=0)", {a: (name, first), b: (name, second)}
        return family, f"{t} ~ {law}", {a: (name, first), b: (name, second)}

    def _keywords(self, form: Form) -> tuple[str, str, str] | None:
        """The family that a prior can be written in, and its two keywords."""
        arguments = form.arguments
        if form.shift is not ZERO or (form.scale is not ONE and form.family != "BetaPrime"):
            return None
        if form.family == "PowerLaw":
            return ("Pareto", "shape", "scale") if arguments["upper"] is INF and _is_data(arguments["lower"]) else None
        if form.family == "Ramp":
            is_flat = arguments["slope"] is ZERO and _is_data(arguments["lower"]) and _is_data(arguments["upper"])
            return ("Uniform", "lower", "upper") if is_flat else None
        if form.family == "Gamma" and form.power < 0:
            return "InverseGamma", "shape", "scale"
        first, second = arguments
        return form.family, first, "var" if second == "sd" else second

    def _unnamed(self, name: str, span: Span, flat: Setting) -> Conjugate:
        """One hyperparameter for each feature of the kernel, and for each bound that the data move."""
        features = separate(build.rewrite(span.log_kernel, _square_multiplied_out), frozenset((name,)))
        features.pop(ONE, None)
        if any(map(_is_data, features)):
            raise ProptoError(f"No conjugate prior was found for {name}: its kernel does not separate from the data.")
        factors, updates = [], {}
        for feature, coefficient in sorted(features.items(), key=lambda pair: (pair[0].op != "ln", len(repr(pair[0])))):
            hyper = build.symbol(self._names.fresh(*_SPARE))
            sign = -1 if flat.convert.is_nonnegative(flat.convert(-coefficient)) else 1
            factors.append(_factor(feature, sign * hyper))
            updates[hyper.name] = hyper + sign * coefficient
        (piece,), ends = flat.parameters[name].pieces, []
        for own, bound, op in ((piece.lower, span.lower, "max"), (piece.upper, span.upper, "min")):
            if _is_data(bound):
                own = build.symbol(self._names.fresh(*_SPARE))
                updates[own.name] = call(op, own, bound)
            ends.append(own)
        prior = f"{written_name(name)} ~ Density({', '.join([' * '.join(factors) or '1', *_limits(*ends)])})"
        return Conjugate(None, (prior,), dict(updates), flat)

    def _normal_gamma(self, mean: str, spread: str) -> Conjugate | None:
        """A Normal prior for the mean that is worth some number of rows, and whatever then suits the other."""
        flat = self._flat([mean, spread])
        pool = pool_of(flat.kernel)[0]
        inner = pool.conditional(pool.parameters[mean])
        if not inner.normal or len(flat.samples) != 1:
            return None
        variance = inner.normal.arguments["sd"] ** 2 * flat.samples[0].size
        pool.eliminate(inner)
        outer = pool.conditional(pool.parameters[spread]).only
        if _is_data(variance) or not (outer and outer.formula and outer.formula.family == "Gamma"):
            return None
        named = self._named(spread, outer.formula)
        if not named:
            return None
        centre, worth = self._names.fresh("m", "mu0", "m0"), build.symbol(self._names.fresh("k", "kappa", "k0"), True)
        prior = f"{written_name(mean)} ~ Normal(mean={centre}, var={_written(variance / worth)})"
        updates = {**named[2], centre: (mean, "mean"), worth.name: worth + flat.samples[0].size}
        return Conjugate(named[0] and f"Normal{named[0]}", (named[1], prior), updates, flat)  # type: ignore[arg-type]

    def _dirichlet(self, name: str) -> Conjugate:
        t = written_name(name)
        try:
            statements = self._statements([f"{t} ~ Dirichlet(1)"])
            size = len(resolve(statements, {}, has_data=False, joints=True).vectors[name])
        except ModelError:  # the likelihood does not say how many categories there are
            size = USUAL_CATEGORIES
        alpha = [self._names.fresh(f"alpha{k}", f"a{k}") for k in range(size)]
        flat = Setting.of(self._statements([f"{t} ~ Dirichlet(1, size={size})"]), self._shapes, None)
        features = separate(build.add(*[term.value for term in flat.kernel.terms]), frozenset(flat.parameters))
        counts = [features.get(call("ln", each.symbol), ZERO) for each in flat.parameters.values()]
        updates = {hyper: build.symbol(hyper) + count for hyper, count in zip(alpha, counts, strict=True)}
        return Conjugate("Dirichlet", (f"{t} ~ Dirichlet([{', '.join(alpha)}])",), dict(updates), flat)


def _factor(feature: Expr, coefficient: Expr) -> str:
    """exp(coefficient * feature), as a power where the feature is a logarithm."""
    inside = {"ln": "abs", "lgamma": "gamma"}.get(feature.op)
    if inside or feature.op == "softplus":
        base = call(inside, feature.args[0]) if inside else 1 + build.exp(feature.args[0])
        written = f"({_written(base)})" if base.op == "add" else _written(base)
        return f"{written}^{_written(coefficient) if coefficient.op == 'sym' else f'({_written(coefficient)})'}"
    return f"exp({_written(coefficient * feature)})"

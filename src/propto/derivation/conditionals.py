"""One parameter's distribution given the others, in symbols: a form, a few points, or a mixture."""

from __future__ import annotations

from dataclasses import replace

import sympy
from sympy import S

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, call, where
from propto.algebra.collect import separate
from propto.algebra.node import Expr
from propto.derivation.conversion import Converter
from propto.derivation.families import NamedLaw, Solved, by_two_moments, moved, of_form
from propto.derivation.formulas import Unless
from propto.derivation.products import exponential, multiplied_out, tidy
from propto.derivation.symbolic import Sym
from propto.engines.conditional import Conditional
from propto.engines.span import Span

MOST_POINTS = 12


def solve(step: Conditional, convert: Converter) -> Solved | None:
    """None if there is no closed form."""
    t = convert(step.variable)
    parts = [_point(t, convert(value), convert(log_mass)) for value, log_mass in step.atoms]
    for span in step.spans:
        found = _integers(span, convert) if span.integer else _interval(span, convert)
        if found is None:
            return None
        parts += found
    if improper := [part for part in parts if any(margin.is_nonpositive for margin in part.margins(S.Zero))]:
        return improper[0]  # its margins say so
    if any(part.log_mass.has(sympy.nan, sympy.zoo) for part in parts):
        return None
    parts = [part for part in parts if part.log_mass is not -sympy.oo]
    return parts[0] if len(parts) == 1 else _mixture(t, parts, convert) if parts else None


def solve_span(span: Span, convert: Converter) -> Solved | None:
    return solve(Conditional(span.variable, [span]), convert)


def _point(t: Sym, value: Sym, log_mass: Sym) -> Solved:
    return Solved(NamedLaw(t, "Point", {"value": value}), log_mass, lambda k: value**k, variance=S.Zero)


def _interval(span: Span, convert: Converter) -> list[Solved] | None:
    form = span.form
    if form is None:
        return None
    convert = convert.assuming(map(convert, () if form.truncated else form.positive))
    solved = of_form(form, convert(span.variable), convert(span.lower), convert(span.upper), convert)
    height = _height(span, convert) if form.family == "Normal" else convert(form.constant)
    return [replace(solved, log_mass=solved.log_mass + height)]


def _height(span: Span, convert: Converter) -> Sym:
    """The log of a Normal kernel at its mean."""
    whole = Span(span.log_kernel, span.variable, MINUS_INF, INF, False, frozenset()).form
    assert whole is not None and whole.log_mass is not None
    (precision,) = whole.positive
    width = (call("ln", 2 * build.PI) - call("ln", precision)) / 2
    return convert.assuming([convert(precision)])(whole.constant + (whole.log_mass - width))


def _ends(bound: Expr, op: str) -> tuple[Expr, ...]:
    return bound.args if bound.op == op else (bound,)


def _integers(span: Span, convert: Converter) -> list[Solved] | None:
    t, lowers, uppers = convert(span.variable), _ends(span.lower, "max"), _ends(span.upper, "min")
    first, last = (max(_numbers(lowers), default=None), min(_numbers(uppers), default=None))
    if INF not in uppers and MINUS_INF not in lowers:
        gaps = [convert(upper - lower) for lower in lowers for upper in uppers if (upper - lower).free]
        if any(convert.is_nonnegative(1 - gap) for gap in gaps) or _is_unit(lowers, uppers):
            return [_only_integer(span, convert)]
    if first is not None and last is not None and last - first < MOST_POINTS:
        return [_point(t, S(k), convert(_at(span, build.const(k)))) for k in range(first, last + 1)]
    solved = _series(span, convert)
    return solved and [solved]  # type: ignore[return-value]


def _is_unit(lowers: tuple[Expr, ...], uppers: tuple[Expr, ...]) -> bool:
    return any(upper - lower is ONE and upper.free for lower in lowers for upper in uppers)


def _numbers(ends: tuple[Expr, ...]) -> list[int]:
    return [int(end.value) for end in ends if build.is_whole(end)]


def _at(span: Span, value: Expr) -> Expr:
    inside = call("and", call("le", span.lower, value), call("le", value, span.upper))
    return where(inside, build.substitute(span.log_kernel, {span.variable.name: value}), MINUS_INF)


def _only_integer(span: Span, convert: Converter) -> Solved:
    """The data leave a stretch no longer than 1. It holds two integers only if they are its ends."""
    top = call("floor", span.upper)
    t, value = convert(span.variable), convert(top)
    own, other = (convert(build.substitute(span.log_kernel, {span.variable.name: top - k})) for k in (0, 1))
    tie, odds = value - 1 - convert(span.lower), exponential(other - own)
    share = odds / (1 + odds)
    return Solved(
        NamedLaw(t, "Point", {"value": value}),
        own + sympy.log(Unless(1, tie, 1 + odds)),
        lambda k: Unless(value**k, tie, value - share if k == 1 else (1 - share) * value**k + share * (value - 1) ** k),
        variance=Unless(0, tie, share * (1 - share)),
    )


def _series(span: Span, convert: Converter) -> Solved | None:
    """The sums to infinity that have names: geometric, Poisson's and Hurwitz's zeta function."""
    variable, t, first = span.variable, convert(span.variable), sympy.ceiling(convert(span.lower))
    if span.upper is not INF or span.lower is MINUS_INF:
        return None
    log_kernel = build.rewrite(span.log_kernel, _without_lpoch)
    features = {convert(f): convert(c) for f, c in separate(log_kernel, frozenset((variable.name,))).items()}
    constant, slope = features.pop(S.One, S.Zero), features.pop(t, S.Zero)
    ratio, constant = exponential(slope), constant + slope * first
    if not features and slope != 0:
        law = NamedLaw(t - first + 1, "Geometric", {"p": 1 - ratio})
        solved = by_two_moments(law, constant - sympy.log(1 - ratio), ratio / (1 - ratio), ratio / (1 - ratio) ** 2)
        return replace(moved(solved, first, S.One), margins=lambda _: [1 - ratio])
    if features == {sympy.loggamma(t - first + 1, evaluate=False): -1}:
        law = NamedLaw(t - first, "Poisson", {"rate": ratio})
        return moved(by_two_moments(law, constant + ratio, ratio, ratio), first, S.One)
    if slope == 0 and set(features) == {sympy.log(t)}:
        s = multiplied_out(-features[sympy.log(t)])
        total = sympy.zeta(s, first, evaluate=False)
        return Solved(
            None,
            constant + sympy.log(total),
            lambda k: sympy.zeta(s - k, first, evaluate=False) / total,
            lambda k: [s - k - 1],
        )
    return None


def _without_lpoch(e: Expr) -> Expr | None:
    return call("lgamma", e.args[0] + e.args[1]) - call("lgamma", e.args[0]) if e.op == "lpoch" else None


def _mixture(t: Sym, parts: list[Solved], convert: Converter) -> Solved:
    masses = [exponential(part.log_mass) for part in parts]
    common = sympy.Mul(*frozenset.intersection(*[frozenset(sympy.Mul.make_args(mass)) for mass in masses]))
    masses = [mass / common for mass in masses]
    if all(part.law and part.law.family == "Point" for part in parts):  # what is left of a completed square cancels
        bare = [[f.args[0] for f in sympy.Mul.make_args(mass) if isinstance(f, sympy.exp)] for mass in masses]
        exponents = [sympy.Add(*each) for each in bare]
        common *= sympy.exp(exponents[0])
        masses = [m / sympy.exp(e) * sympy.exp(tidy(e - exponents[0])) for m, e in zip(masses, exponents, strict=True)]
    total = sympy.Add(*masses)

    def moment(k: Sym) -> Sym | None:
        moments = [part.moment(k) for part in parts]
        return None if None in moments else sympy.Add(*map(sympy.Mul, masses, moments)) / total

    solved = Solved(
        None,
        sympy.log(common, evaluate=False) + sympy.log(total),
        moment,
        lambda k: [margin for part in parts for margin in part.margins(k)],
        shares=tuple(zip(masses, parts, strict=True)),
    )
    values = [part.law.arguments["value"] for part in parts if part.law and part.law.family == "Point"]
    if len(values) == len(parts) == 2:
        variance = (values[1] - values[0]) ** 2 * masses[0] * masses[1] / total**2
        law = NamedLaw(t, "Bernoulli", {"p": masses[1] / total}) if values == [0, 1] else None
        return replace(solved, law=law, variance=variance, shares=() if law else solved.shares)
    return solved

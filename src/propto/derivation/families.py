"""The integral and the moments of each form that the kernel recognises."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import sympy
from sympy import S, oo

from propto.derivation.conversion import Converter
from propto.derivation.formulas import Unless
from propto.derivation.products import multiplied_out, tidy, tidy_terms
from propto.derivation.symbolic import Phi, Sym, number, power, special
from propto.kernel.forms import Form


@dataclass(frozen=True)
class NamedLaw:
    """`subject`, which is the parameter or a function of it, has this distribution, perhaps cut to `within`."""

    subject: Sym
    family: str
    arguments: dict[str, Sym]
    within: tuple[Sym, Sym] | None = None

    def __str__(self) -> str:
        law = f"{self.family}({', '.join(f'{keyword}={value}' for keyword, value in self.arguments.items())})"
        return f"Truncated({law}, lower={self.within[0]}, upper={self.within[1]})" if self.within else law


@dataclass(frozen=True)
class Solved:
    """A kernel, integrated. Moments take a rational order, and are None where there is no formula."""

    law: NamedLaw | None
    log_mass: Sym
    moment: Callable[[Sym], Sym | None]
    margins: Callable[[Sym], list[Sym]] = lambda _: []  # positive where that moment exists; order 0 is the mass
    variance: Sym | None = None  # where it is shorter than what the moments give
    shares: tuple[tuple[Sym, Solved], ...] = field(default=())  # of a mixture: each part with its unnormalised mass

    def spread(self) -> Sym | None:
        first, second = self.moment(S.One), self.moment(S(2))
        if self.variance is not None or first is None or second is None:
            return self.variance
        return second - first**2


def by_two_moments(law: NamedLaw | None, log_mass: Sym, mean: Sym, variance: Sym) -> Solved:
    return Solved(law, log_mass, {1: mean, 2: mean**2 + variance}.get, variance=variance)


def _by_integrals(law: NamedLaw | None, integral: Callable[[Sym], Sym]) -> Solved:
    return Solved(law, sympy.log(integral(S.Zero), evaluate=False), lambda k: integral(k) / integral(S.Zero))


def rising(a: Sym, k: Sym) -> Sym:
    """Γ(a + k) / Γ(a)."""
    if k.is_Integer and abs(k) <= 4:
        return sympy.Mul(*[a + j for j in range(k)]) / sympy.Mul(*[a + j for j in range(k, 0)])
    return special(sympy.gamma, a + k) / special(sympy.gamma, a)


def _lgamma(a: Sym) -> Sym:
    return sympy.loggamma(a, evaluate=False)


def _log(value: Sym) -> Sym:
    """Split over factors, so that they can cancel against the prior's."""
    pairs = [factor.as_base_exp() for factor in sympy.Mul.make_args(value)]
    if any(base.is_negative for base, _ in pairs):
        return sympy.log(value)
    return sympy.Add(*[exponent * sympy.log(base) for base, exponent in pairs])


def moved(solved: Solved, shift: Sym, scale: Sym) -> Solved:
    """The moments of shift + scale * y, given those of y."""
    variance = None if solved.variance is None else scale**2 * solved.variance

    def moment(k: Sym) -> Sym | None:
        own, first = solved.moment(k), solved.moment(S.One)
        if own is None or shift == 0:
            return own and scale**k * own
        return {1: shift + scale * own, 2: shift**2 + 2 * shift * scale * first + scale**2 * own}.get(k)

    return replace(solved, moment=moment, variance=variance)


def _normal(t: Sym, mean: Sym, sd: Sym, within: tuple[Sym, Sym] | None) -> Solved:
    """Its mass is that of the kernel exp(-(t - mean)^2 / (2 sd^2))."""
    mean, variance = tidy(mean), tidy(sd**2)
    law, log_mass = NamedLaw(t, "Normal", {"mean": mean, "var": variance}, within), _log(2 * sympy.pi * variance) / 2
    if within is None:
        return replace(by_two_moments(law, log_mass, mean, variance), margins=lambda _: [variance])
    sd = sympy.sqrt(variance)
    a, b = (tidy((end - mean) / variance) * sd if end.is_finite is not False else end for end in within)
    share = Phi(-a) if b is oo else Phi(b) - Phi(a)
    ends = [(z, sign * sympy.exp(-(z**2) / 2) / sympy.sqrt(2 * sympy.pi)) for z, sign in ((a, 1), (b, -1))]
    pull, squeeze = (sum(z**k * height for z, height in ends if z not in (oo, -oo)) / share for k in (0, 1))
    solved = by_two_moments(law, log_mass + sympy.log(share), mean + sd * pull, variance * (1 + squeeze - pull**2))
    return replace(solved, margins=lambda _: [variance])


def _gamma(t: Sym, shape: Sym, rate: Sym, p: Sym, within: tuple[Sym, Sym] | None) -> Solved:
    """t^p has a Gamma distribution."""
    family, keyword = ("Gamma", "rate") if p > 0 else ("InverseGamma", "scale")
    law = NamedLaw(t ** abs(p), family, {"shape": shape, keyword: rate}, within and tuple(e ** abs(p) for e in within))
    if within is None:
        log_mass = _lgamma(shape) - shape * _log(rate) - sympy.log(abs(p))
        variance = {1: shape / rate**2, -1: rate**2 / (shape - 1) ** 2 / (shape - 2)}.get(p)
        return Solved(
            law, log_mass, lambda k: rising(shape, k / p) / rate ** (k / p), lambda k: [shape + k / p, rate], variance
        )
    low, high = (
        {S.Zero: S.Zero, oo: oo}.get(y, rate * y) for y in (_raised(end, p) for end in within[:: int(p / abs(p))])
    )

    def incomplete(k: Sym) -> Sym:
        a = shape + k / p
        if low == 0:
            return special(sympy.lowergamma, a, high)
        return special(sympy.uppergamma, a, low) - (0 if high is oo else special(sympy.uppergamma, a, high))

    return Solved(
        law if shape.is_positive else None,
        sympy.log(incomplete(S.Zero)) - shape * _log(rate) - sympy.log(abs(p)),
        lambda k: incomplete(k) / incomplete(S.Zero) / rate ** (k / p),
        lambda k: [rate, *([shape + k / p] if low == 0 else [])],
    )


def _raised(end: Sym, p: Sym) -> Sym:
    return oo if end == 0 and p < 0 else end**p


def _beta(y: Sym, a: Sym, b: Sym, within: tuple[Sym, Sym] | None) -> Solved:
    law, total = NamedLaw(y, "Beta", {"alpha": a, "beta": b}, within), multiplied_out(a + b)
    if within is not None:
        return replace(
            _by_integrals(law, lambda k: sympy.betainc(a + k, b, *within)),
            margins=lambda k: [margin for margin, end in ((a + k, 0), (b, 1)) if end in within],
        )
    return Solved(
        law,
        sympy.log(special(sympy.beta, a, b)),
        lambda k: rising(a, k) / rising(total, k),
        lambda k: [a + k, b],
        a * b / total**2 / (total + 1),
    )


def _beta_prime(y: Sym, a: Sym, b: Sym) -> Solved:
    return Solved(
        NamedLaw(y, "BetaPrime", {"alpha": a, "beta": b}),
        sympy.log(special(sympy.beta, a, b)),
        lambda k: rising(a, k) * rising(b, -k),
        lambda k: [a + k, b - k],
        a * (a + b - 1) / (b - 1) ** 2 / (b - 2),
    )


def _power_law(t: Sym, exponent: Sym, lower: Sym, upper: Sym) -> Solved:
    rise = exponent + 1
    if upper is oo:
        return Solved(
            NamedLaw(t, "Pareto", {"shape": -rise, "scale": lower}),
            rise * _log(lower) - _log(-rise) if lower != 0 else oo,
            lambda k: -rise * lower**k / (-rise - k),
            lambda k: [-rise - k, *([lower] if lower == 0 else [])],
            -rise * lower**2 / (-rise - 1) ** 2 / (-rise - 2),
        )
    if lower == 0:
        solved = moved(_beta(t / upper, rise, S.One, None), S.Zero, upper)
        return replace(solved, log_mass=rise * _log(upper) - _log(rise))

    def integral(k: Sym) -> Sym:
        sign = -1 if (rise + k).as_coeff_Add()[1].could_extract_minus_sign() else 1
        general = sign * (power(upper, rise + k) - power(lower, rise + k))
        return Unless(general / (sign * (rise + k)) if rise + k != 0 else S.Zero, rise + k, _log(upper) - _log(lower))

    return _by_integrals(None, integral)


def _ramp(t: Sym, slope: Sym, lower: Sym, upper: Sym) -> Solved:
    width = upper - lower
    if width is oo and (slope == 0 or (lower, upper) == (-oo, oo)):
        return Solved(None, oo, lambda _: None, lambda _: [S.Zero])
    if width is oo or lower is -oo or upper is oo:
        end, sign = (lower, 1) if upper is oo else (upper, -1)
        solved = moved(_gamma(sign * (t - end), S.One, -sign * slope, S.One, None), end, sign)
        return replace(solved, log_mass=solved.log_mass + slope * end)
    middle, flat = (lower + upper) / 2, NamedLaw(t, "Uniform", {"lower": lower, "upper": upper})
    if slope == 0:
        return by_two_moments(flat, sympy.log(width), middle, width**2 / 12)
    low, high = sympy.exp(slope * lower), sympy.exp(slope * upper)
    return by_two_moments(
        None,
        sympy.log(Unless((high - low) / slope, slope, width)),
        Unless((upper * high - lower * low) / (high - low) - 1 / slope, slope, middle),
        Unless(1 / slope**2 - width**2 * low * high / (high - low) ** 2, slope, width**2 / 12),
    )


def of_form(form: Form, t: Sym, lower: Sym, upper: Sym, convert: Converter) -> Solved:
    """The log mass leaves out the form's constant, and for a Normal the kernel's height at the mean."""
    arguments = [tidy_terms(convert(value)) for value in form.arguments.values()]
    first, second = arguments[:2]
    shift, scale, within = convert(form.shift), convert(form.scale), (lower, upper) if form.truncated else None
    match form.family:
        case "Normal":
            return _normal(t, first, convert(form.arguments["sd"] ** 2) ** S.Half, within)
        case "PowerLaw":
            return _power_law(t, first, lower, upper)
        case "Ramp":
            return _ramp(t, first, lower, upper)
        case "Gamma":
            solved, extra = _gamma(t - shift, first, second, number(form.power), within), -second * shift
        case "Beta":
            solved, extra = _beta((t - shift) / scale, first, second, within), (first + second - 1) * _log(scale)
        case _:
            solved, extra = _beta_prime(t / scale, first, second), -second * _log(scale)
    return moved(replace(solved, log_mass=solved.log_mass + extra), shift, scale)

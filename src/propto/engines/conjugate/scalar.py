"""Conjugate posteriors of one parameter.

`kernel.forms` recognises a kernel as a named family. Here it gets its law, normalising constant and text.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from propto import laws
from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.kernel.forms import Form

_LAWS: dict[str, Any] = {
    "Gamma": laws.PowerGamma,
    "Normal": laws.Normal,
    "Beta": laws.Beta,
    "BetaPrime": laws.BetaPrime,
    "PowerLaw": laws.PowerLaw,
    "Ramp": laws.Ramp,
}


def inputs_of(form: Form) -> tuple[Expr, ...]:
    return (form.shift, form.scale, *form.arguments.values())


def law_of(form: Form, shift: Any, scale: Any, *arguments: Any) -> laws.Law:
    """The law at these values of `inputs_of`."""
    power = [float(form.power)] if form.family == "Gamma" else []
    law: laws.Law = _LAWS[form.family](*arguments, *power)
    return law if form.shift is ZERO and form.scale is ONE else laws.Affine(law, shift, scale)


def log_mass_of(form: Form) -> Expr:
    if form.log_mass is not None:
        return form.constant + form.log_mass
    return form.constant + build.opaque(
        _power_mass if form.family == "PowerLaw" else _ramp_mass, *form.arguments.values()
    )


def _ramp_mass(_: Any, slope: Array, lower: Array, upper: Array) -> Array:
    """The log integral of exp(slope * t)."""
    width, size = upper - lower, np.abs(slope)
    sloped = slope * np.where(slope > 0, upper, lower) + np.log(-np.expm1(-size * width) / size)
    return np.where(width > 0, np.where(slope == 0, np.log(width), sloped), -np.inf)


def _power_mass(_: Any, exponent: Array, lower: Array, upper: Array) -> Array:
    return _ramp_mass(None, exponent + 1, np.log(lower), np.log(upper))


def written(form: Form, name: str, values: list[float] | None, bounds: tuple[float, float] | None) -> str:
    """The form in the model language, given the values of `inputs_of`; without them, its family alone."""
    family, variable = form.family, name
    keywords = list(form.arguments)
    if family == "Gamma" and form.power < 0:
        family, keywords = "InverseGamma", ["shape", "scale"]
    if abs(form.power) != 1:
        variable = f"{name}^{float(abs(form.power)):g}"
    if values is None or bounds is None:
        family = {"PowerLaw": "a power law", "Ramp": "Exponential"}.get(family, family)
        return f"{variable} ~ {family}{', truncated' if form.truncated else ''}"
    shift, scale, *arguments = values
    if family in ("PowerLaw", "Ramp"):
        return f"{variable} ~ {_elementary(family, name, *arguments)}"
    law = _called(family, **dict(zip(keywords, arguments, strict=True)))
    if form.truncated and family != "Normal" and min(arguments) <= 0:  # only the truncation makes it proper
        return f"{name} ~ {_limited('Density', _kernel(form, name, *arguments), *bounds)}"
    if form.truncated:
        power = float(abs(form.power))
        return f"{variable} ~ {_limited('Truncated', law, *(np.float64(end) ** power for end in bounds))}"
    return f"{variable} ~ {f'{shift:.12g} + ' if shift else ''}{f'{scale:.12g} * ' if scale != 1 else ''}{law}"


def _kernel(form: Form, name: str, first: float, second: float) -> str:
    x, power = build.symbol(name, nonnegative=True), build.const(form.power)
    a, b = (build.const(float(f"{value:.12g}")) for value in (first, second))
    if form.family == "Gamma":
        return str(x ** (a * power - 1) * build.exp(-b * x**power))
    return str(x ** (a - 1) * ((1 - x) ** (b - 1) if form.family == "Beta" else (1 + x / form.scale) ** (-a - b)))


def _called(family: str, **arguments: float) -> str:
    return f"{family}({', '.join(f'{keyword}={value:.12g}' for keyword, value in arguments.items())})"


def _limited(form: str, inner: str, lower: float, upper: float) -> str:
    ends = [f"{side}={end:.12g}" for side, end in (("lower", lower), ("upper", upper)) if np.isfinite(end)]
    return f"{form}({', '.join([inner, *ends])})"


def _elementary(family: str, name: str, coefficient: float, lower: float, upper: float) -> str:
    if coefficient == 0:
        return _called("Uniform", lower=lower, upper=upper)
    if family == "PowerLaw" and upper == np.inf:
        return _called("Pareto", shape=-coefficient - 1, scale=lower)
    density = f"{name}^{coefficient:.12g}" if family == "PowerLaw" else f"exp({coefficient:.12g} * {name})"
    return _limited("Density", density, lower, upper)

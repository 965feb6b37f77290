"""Recognising a distribution from the features of a log kernel, whichever families they came from.

The kernel is collected as a sum of coefficients times features of one variable: logs of distances from a point, powers
and squares. The features and the support say which family it is, and the coefficients give its arguments. So conjugacy
is found by algebra, with no table of pairs of prior and likelihood.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from fractions import Fraction

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, ZERO, call
from propto.algebra.collect import expanded, line, partition, separate
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.kernel.squares import Square, as_square, completed


@dataclass(frozen=True)
class Form:
    """The variable is shift + scale * y, where y (or y to the `power`, for a Gamma) has the named distribution.

    | family | arguments | density of y |
    | --- | --- | --- |
    | Normal | mean, sd | |
    | Gamma | shape, rate | |
    | Beta, BetaPrime | alpha, beta | |
    | PowerLaw | exponent, lower, upper | y^exponent |
    | Ramp | slope, lower, upper | exp(slope * y) |
    """

    family: str
    arguments: dict[str, Expr]
    positive: tuple[Expr, ...]  # the kernel has a finite integral only if these are above 0
    log_mass: Expr | None  # the log of that integral, less `constant`; None if it has no single formula
    constant: Expr = ZERO  # the terms of the log kernel that are free of the variable
    shift: Expr = ZERO
    scale: Expr = ONE
    power: Fraction = Fraction(1)
    truncated: bool = False  # to the variable's bounds, which then are narrower than the family's own


@dataclass
class Features:
    """A log kernel in t, as constant + Σ c ln|t - root| + Σ c t^p + squares + anything else."""

    constant: Expr = ZERO
    logs: dict[Expr, Expr] = field(default_factory=lambda: defaultdict(lambda: ZERO))  # root -> c
    powers: dict[Fraction, Expr] = field(default_factory=dict)  # p -> c
    squares: list[Square] = field(default_factory=list)
    others: dict[Expr, Expr] = field(default_factory=dict)  # feature -> c


def features_of(log_kernel: Expr, variable: Expr) -> Features:
    found, name = Features(), variable.name
    for feature, coefficient in separate(log_kernel, frozenset((name,))).items():
        base, exponent = build.split_exponent(feature)
        if feature is ONE:
            found.constant += coefficient
        elif base.op == "sym" and isinstance(exponent.value, Fraction):
            found.powers[exponent.value] = coefficient
        elif feature.op in ("ln", "log") and (inside := line(feature.args[0], name)):
            found.logs[-inside[1] / inside[0]] += coefficient
            found.constant += coefficient * ln(inside[0])
        elif square := as_square(feature, coefficient, frozenset((name,))):
            found.squares.append(square)
        else:
            found.others[feature] = coefficient
    found.logs = {root: c for root, c in found.logs.items() if c is not ZERO}
    return found


def recognise(
    log_kernel: Expr, variable: Expr, lower: Expr, upper: Expr, unknowns: frozenset[str] = frozenset()
) -> Form | None:
    """The distribution whose density is exp(log_kernel) between the bounds. `unknowns` are the other parameters."""
    found = features_of(log_kernel, variable)
    if found.others:
        return None
    form = _exact(found, variable, lower, upper, unknowns)
    if form is None:
        widest = (ZERO, ONE if ONE in found.logs else INF) if variable.nonnegative else None
        form = _normal(found, variable, unknowns) or (widest and _exact(found, variable, *widest, unknowns))
        if (
            form
            and form.family == "Beta"
            and not any(end.op == "const" and end.value <= 1 for end in (upper, *upper.args))
        ):
            return None
        form = form and replace(form, truncated=True, log_mass=None)
    return form and replace(form, constant=found.constant)


def _exact(found: Features, variable: Expr, lower: Expr, upper: Expr, unknowns: frozenset[str]) -> Form | None:
    if lower is MINUS_INF and upper is INF and (normal := _normal(found, variable, unknowns)):
        return normal
    if found.squares:
        return None
    logs, powers = found.logs, found.powers
    if lower is not MINUS_INF and upper is INF and len(powers) == 1 and set(logs) <= {lower}:
        ((power, coefficient),) = powers.items()
        if power == 1 or lower is ZERO:
            return _gamma(logs.get(lower, ZERO), coefficient, power, lower, found)
    is_bounded = not {lower, upper} & {MINUS_INF, INF}
    is_plain_power = set(logs) <= {ZERO} and (lower, upper) != (ZERO, ONE)  # which reads better as a power law
    if is_bounded and not powers and set(logs) <= {lower, upper} and not is_plain_power:
        return _beta(logs.get(lower, ZERO) + 1, logs.get(upper, ZERO) + 1, lower, upper - lower, found)
    poles = set(logs) - {ZERO}
    if not powers and (lower, upper) == (ZERO, INF) and len(poles) == 1 and (-(pole := poles.pop())).nonnegative:
        alpha = logs.get(ZERO, ZERO) + 1
        return replace(_beta(alpha, -logs[pole] - alpha, ZERO, -pole, found, prime=True), family="BetaPrime")
    if not powers and set(logs) == {ZERO} and variable.nonnegative:
        return Form("PowerLaw", {"exponent": logs[ZERO], "lower": lower, "upper": upper}, (), None)
    if not logs and set(powers) <= {1}:
        return Form("Ramp", {"slope": powers.get(Fraction(1), ZERO), "lower": lower, "upper": upper}, (), None)
    return None


def _normal(found: Features, variable: Expr, unknowns: frozenset[str]) -> Form | None:
    squares = list(found.squares)
    if 2 in found.powers:
        squares.append(Square(-2 * found.powers[Fraction(2)], (), {variable.name: ONE}, ZERO))
    if found.logs or not squares or not set(found.powers) <= {1, 2}:
        return None
    mean, variance, log_mass = completed(squares, found.powers.get(Fraction(1), ZERO), variable.name, unknowns)
    return Form("Normal", {"mean": mean, "sd": variance**0.5}, (1 / variance,), log_mass)


def _gamma(log_coefficient: Expr, coefficient: Expr, power: Fraction, shift: Expr, found: Features) -> Form:
    shape, rate = _tidy((log_coefficient + 1) / power), -coefficient
    prior_shape, prior_rate = _prior_part(shape, found), _apart_from_groups(rate)
    if prior_shape is ZERO or prior_rate is ZERO or prior_rate is rate:
        log_mass = _log_gamma(shape, found) - shape * ln(rate)
    else:  # the prior's own normaliser then cancels exactly, however large its shape
        found.constant = build.add(*map(_logs_apart, found.constant.terms))
        growth = ln(1 + (rate - prior_rate) / prior_rate)
        log_mass = build.add(
            _log_gamma(shape, found),
            *[-prior_shape * term for term in (*ln(prior_rate).terms, growth)],
            (prior_shape - shape) * ln(rate),
        )
    log_mass += coefficient * shift - ln(power)
    return Form("Gamma", {"shape": shape, "rate": rate}, (shape, rate), log_mass, shift=shift, power=power)


def _beta(alpha: Expr, beta: Expr, shift: Expr, scale: Expr, found: Features, prime: bool = False) -> Form:
    alpha, beta = _tidy(alpha), _tidy(beta)
    a, b = _tidy(_apart_from_groups(alpha)), _tidy(_apart_from_groups(beta))
    unfolded = {call("lpoch", x, y): call("lgamma", _tidy(a + b)) - call("lgamma", x) for x, y in ((a, b), (b, a))}
    found.constant = build.rewrite(found.constant, lambda e: unfolded.get(e) if e.op == "lpoch" and e.free else None)
    log_mass = _log_gamma(alpha, found) + _log_gamma(beta, found) - _log_gamma(alpha + beta, found)
    log_mass += (-beta if prime else alpha + beta - 1) * ln(scale)
    return Form("Beta", {"alpha": alpha, "beta": beta}, (alpha, beta, scale), log_mass, shift=shift, scale=scale)


def _logs_apart(term: Expr) -> Expr:
    """k * (ln a - ln b) as k ln a - k ln b."""
    logs, rest = partition(
        term, lambda factor: factor.op == "add" and all(t.factors[-1].op == "ln" for t in factor.args)
    )
    return build.add(*[rest * each for each in logs.terms])


def _tidy(e: Expr) -> Expr:
    """Multiplied out if that leaves fewer terms, as it does for m*k + (1 - m)*k."""
    flat = expanded(e)
    is_multiple = e.op == "mul" and len(e.args) == 2 and e.args[0].op == "const"
    return flat if is_multiple or len(flat.terms) <= len(e.terms) else e


def _apart_from_groups(e: Expr) -> Expr:
    return build.add(*[term for term in e.terms if not any(name.startswith("#") for name in term.free)])


def _prior_part(shape: Expr, found: Features) -> Expr:
    """The part of a shape that came from the prior, if the prior's normaliser is among the kernel's constants."""
    part = _tidy(_apart_from_groups(shape))
    return part if part.free and call("lgamma", part) in set(found.constant.walk()) else ZERO


def _log_gamma(shape: Expr, found: Features) -> Expr:
    prior = _prior_part(shape, found)
    return (
        call("lgamma", shape)
        if prior is ZERO
        else call("lgamma", prior) + call("lpoch", prior, shape - _apart_from_groups(shape))
    )

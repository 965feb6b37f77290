"""Completing the square, for Normal posteriors.

A quadratic log kernel is kept as weighted squares of residuals and is never multiplied out, so that nothing cancels.
Integrating one variable out leaves weighted squares of the differences between those residuals.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from propto.algebra import build
from propto.algebra.build import ONE, PI, ZERO
from propto.algebra.collect import affine, partition
from propto.algebra.logs import ln
from propto.algebra.node import Expr

_TINY = build.const(1e-150)  # keeps 0 / 0 out of a mean over no rows, even squared, and is smooth in the unknowns


@dataclass(frozen=True)
class Square:
    """The term -weight * residual^2 / 2, summed over the rows of each of `sums`, the outermost first."""

    weight: Expr
    sums: tuple[tuple[Expr, Expr], ...]  # a `sum` node, and the weight inside it
    slopes: dict[str, Expr]  # the residual is these times the unknowns, plus the intercept
    intercept: Expr

    def summed(self, e: Expr) -> Expr:
        for node, weight in reversed(self.sums):
            e = build.total(node.value, weight * e, *node.args[1:])
        return e


def as_square(feature: Expr, coefficient: Expr, names: frozenset[str]) -> Square | None:
    sums = []
    while feature.op == "sum":
        weight, inner = partition(feature.args[0], lambda factor: factor.free.isdisjoint(names))
        sums.append((feature, weight))
        feature = inner
    base, exponent = build.split_exponent(feature)
    residual = affine(base, names) if exponent.value == 2 else None
    return residual and Square(-2 * coefficient, tuple(sums), *residual)


def gathered(terms: Iterable[Expr], unknowns: frozenset[str]) -> Expr:
    """The sum, with terms that depend on the unknowns in the same way taken together: 2/v + n/v is (2 + n)/v."""
    alike = defaultdict(list)
    for term in terms:
        known, unknown = partition(term, lambda factor: factor.free.isdisjoint(unknowns))
        if term is not ZERO:
            alike[unknown].append(known)
    return build.add(*[unknown * build.add(*known) for unknown, known in alike.items()])


def completed(squares: list[Square], slope: Expr, name: str, unknowns: frozenset[str]) -> tuple[Expr, Expr, Expr]:
    """The mean, the variance and the log integral of the squares in one variable, plus `slope` times it."""
    lines, log_mass = [], []  # (weight, a, r) for weight * (a * variable + r)^2
    for square in squares:
        a, r = square.slopes.get(name, ZERO), square.intercept
        if square.sums:
            total = square.summed(a**2)
            guard = build.call("eq", total, 0) if total.free.isdisjoint(unknowns) else _TINY
            centre = -square.summed(a * r) / (total + guard)
            log_mass.append(-square.weight * square.summed((a * centre + r) ** 2) / 2)
            lines.append((square.weight * total, ONE, -centre))
        else:
            lines.append((square.weight, a, r))
    unit = _common_denominator([weight for weight, _, _ in lines], unknowns)
    lines = [(weight * unit, a, r) for weight, a, r in lines]
    total = gathered((weight * a**2 for weight, a, _ in lines), unknowns)
    centre = gathered((-weight * a * r for weight, a, r in lines), unknowns) / total
    for n, (weight, a, r) in enumerate(lines):
        log_mass += [-weight * other / unit * (a * s - b * r) ** 2 / total / 2 for other, b, s in lines[:n]]
    variance = unit / total
    log_mass += [slope * centre, slope**2 * variance / 2, (ln(2 * PI) - ln(total)) / 2]
    log_mass += [term / 2 for term in ln(unit).terms]  # apart, to cancel against the priors' own logs
    return centre + slope * variance, variance, build.add(*log_mass)


def _common_denominator(weights: list[Expr], unknowns: frozenset[str]) -> Expr:
    """What clears the unknown variances from under the weights, so that all stays finite as one of them nears 0."""
    powers: dict[Expr, Fraction] = {}
    for weight in weights:
        for factor in weight.factors:
            base, exponent = build.split_exponent(factor)
            if factor.op == "exp":
                number, rest = build.split_coefficient(factor.args[0])
                base, exponent = build.exp(rest), build.const(number)
            if exponent.op == "const" and exponent.value < 0 and not base.free.isdisjoint(unknowns):
                powers[base] = max(powers.get(base, Fraction(0)), -exponent.value)
    return build.mul(*map(build.power, powers, powers.values()))

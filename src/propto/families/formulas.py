"""Pieces of formula that several families share, in forms that keep their digits."""

import math

from propto.algebra.build import HALF, MINUS_INF, PI, add, call, const, exp, where
from propto.algebra.logs import ln
from propto.algebra.node import Expr, Operand

_MODERATE = 1000


def real_line(*_: Expr) -> tuple[float, float]:
    return -math.inf, math.inf


def half_line(*_: Expr) -> tuple[float, float]:
    return 0, math.inf


def lgamma(a: Operand) -> Expr:
    return call("lgamma", a)


def lpoch(a: Operand, k: Operand) -> Expr:
    return call("lpoch", a, k)


def times_ln(count: Expr, e: Expr) -> Expr:
    """count * ln(e), term by term, since only a plain logarithm of 0 gives 0 when the count is 0."""
    return _times(count, ln(e))


def _times(count: Expr, logarithm: Expr) -> Expr:
    if logarithm is MINUS_INF:
        return where(call("eq", count, 0), 0, MINUS_INF)
    if logarithm.op == "where":
        return where(logarithm.args[0], *[_times(count, branch) for branch in logarithm.args[1:]])
    return add(*[_times(count, term) for term in logarithm.args]) if logarithm.op == "add" else count * logarithm


def log_choose(n: Expr, k: Expr) -> Expr:
    return ln(call("choose", n, k))


def log_beta(a: Expr, b: Expr) -> Expr:
    """The log of the beta function. Each of its two forms keeps its digits however large one argument is."""
    large_b, large_a = lgamma(a) - lpoch(b, a), lgamma(b) - lpoch(a, b)
    if a.op == b.op == "const":
        return large_a if a.value > b.value else large_b
    if a is b or (a.op == "const" and a.value <= _MODERATE):
        return large_b
    if b.op == "const" and b.value <= _MODERATE:
        return large_a
    return call("blend", ln(a) - ln(b), large_a, large_b)  # a smooth choice: each form's weight offsets its error


def complement(log_probability: Operand) -> Expr:
    return call("log1mexp", log_probability)


def log_beta_cdf(a: Operand, b: Operand, x: Expr, rest: Expr) -> Expr:
    """The log of the regularised incomplete beta function. `rest` is 1 - x, whose digits an `x` near 1 has lost."""
    from_the_rest = complement(call("log_beta_lower", b, a, rest))
    better = call("and", call("lt", rest, 1e-4), call("lt", -600, from_the_rest))
    return where(better, from_the_rest, call("log_beta_lower", a, b, x))


def symmetric_cdf(z: Expr, log_tail: Expr) -> Expr:
    """The log cdf of a law that is symmetric about 0, given the log of its mass beyond |z| on one side."""
    return where(call("lt", z, 0), log_tail, complement(log_tail))


def log_student_tails(z: Expr, df: Expr) -> Expr:
    """The log of the mass of Student's t beyond |z| on both sides."""
    return log_beta_cdf(df / 2, HALF, 1 / (1 + z**2 / df), 1 / (1 + df / z**2))


def log_student_density(z: Expr, df: Expr) -> Expr:
    return lpoch(df / 2, HALF) - ln(df * PI) / 2 - (df + 1) / 2 * ln(1 + z**2 / df)


def gumbel_sf(z: Expr) -> Expr:
    return where(call("lt", z, 700), complement(-exp(-z)), -z)  # exp(-z) underflows further out


def if_above(value: Expr, threshold: int, moment: Operand, otherwise: float = math.inf) -> Expr:
    return where(call("lt", threshold, value), moment, const(otherwise))

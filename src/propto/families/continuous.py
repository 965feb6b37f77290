"""Continuous families on the whole line or on an interval."""

import math
from typing import Any

import numpy as np

from propto.algebra.build import HALF, PI, call, exp, where
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.families.family import FRACTION, NONNEGATIVE, POSITIVE, REAL, Closure, Family, Spelling
from propto.families.formulas import (
    gumbel_sf,
    if_above,
    log_beta,
    log_beta_cdf,
    log_student_density,
    log_student_tails,
    real_line,
    symmetric_cdf,
)

_LOCATION_AND_SCALE = (Spelling({"loc": REAL, "scale": POSITIVE}),)


def _student_cdf(z: Expr, df: Expr) -> Expr:
    return symmetric_cdf(z, log_student_tails(z, df) - ln(2))


def _cauchy_cdf(z: Expr) -> Expr:
    return symmetric_cdf(z, ln(call("atan", 1 / call("abs", z)) / PI))


def _laplace_cdf(z: Expr) -> Expr:
    return symmetric_cdf(z, -call("abs", z) - ln(2))


def _skew_mean(alpha: Expr) -> Expr:
    return alpha * (2 / PI / (1 + alpha**2)) ** HALF


def _skew_sample(rng: np.random.Generator, alpha: Any) -> Any:
    folded, plain = rng.standard_normal((2, *alpha.shape))
    return (alpha * np.abs(folded) + plain) / np.hypot(1, alpha)


def _triangular_density(x: Expr, lower: Expr, mode: Expr, upper: Expr) -> Expr:
    falling = where(call("lt", 0, upper - mode), ln(upper - x) - ln(upper - mode), 0)  # that side may have no width
    return where(call("lt", x, mode), ln(x - lower) - ln(mode - lower), falling) + ln(2) - ln(upper - lower)


def _triangular_cdf(x: Expr, lower: Expr, mode: Expr, upper: Expr) -> Expr:
    """Past the mode it is a sum of two areas, which keeps its digits when the mode is at the lower end."""
    rising = 2 * ln(x - lower) - ln(mode - lower)
    falling = ln(mode - lower + (x - mode) * (1 + (upper - x) / (upper - mode)))
    at_mode = where(call("lt", mode, x), falling, ln(mode - lower))
    return where(call("lt", x, mode), rising, at_mode) - ln(upper - lower)


def _exponential_tail(bound: Expr, side: int, loc: Expr, scale: Expr) -> tuple[Expr, Expr]:
    """From 40 scales out, the tail is exponential to rounding, wherever the location is."""
    return side * scale * call("logaddexp", side * loc / scale, side * bound / scale - 40), scale


def _normal_tail(bound: Expr, side: int, mean: Expr, sd: Expr) -> tuple[Expr, Expr]:
    """From 3,000 sd out, the tail is exponential to 1e-7, so only its rate matters: the distance over the variance."""
    shrink = 1 / (1 + call("softplus", side * (bound - mean) / sd - 3000) / 3000)
    return call("hold", mean * shrink**2 + bound * (1 - shrink**2)), sd * shrink


CONTINUOUS = (
    Family(
        name="Normal",
        spellings=(
            Spelling({"mean": REAL, "sd": POSITIVE}),
            Spelling({"mean": REAL, "var": POSITIVE}, lambda mean, var: (mean, var**HALF)),
            Spelling({"mean": REAL, "precision": POSITIVE}, lambda mean, precision: (mean, precision**-HALF)),
        ),
        aliases={"mu": "mean", "sigma": "sd"},
        support=real_line,
        log_density=lambda x, mean, sd: -(((x - mean) / sd) ** 2) / 2 - ln(sd) - ln(2 * PI) / 2,
        log_cdf=lambda x, mean, sd: call("log_Phi", (x - mean) / sd),
        log_sf=lambda x, mean, sd: call("log_Phi", (mean - x) / sd),
        pulled_in=_normal_tail,
        mean=lambda mean, sd: mean,
        variance=lambda mean, sd: sd**2,
        sums=Closure("Normal", lambda mean, sd: ((mean, sd**2), ()), lambda mean, var: (mean, var**HALF)),
        sample=lambda rng, mean, sd: rng.normal(mean, sd),
    ),
    Family(
        name="StudentT",
        spellings=(Spelling({"df": POSITIVE, "loc": REAL, "scale": POSITIVE}),),
        support=real_line,
        log_density=lambda x, df, loc, scale: log_student_density((x - loc) / scale, df) - ln(scale),
        log_cdf=lambda x, df, loc, scale: _student_cdf((x - loc) / scale, df),
        log_sf=lambda x, df, loc, scale: _student_cdf((loc - x) / scale, df),
        mean=lambda df, loc, scale: if_above(df, 1, loc, math.nan),
        variance=lambda df, loc, scale: if_above(df, 2, scale**2 * df / (df - 2)),
        sample=lambda rng, df, loc, scale: loc + scale * rng.standard_t(df),
    ),
    Family(
        name="SkewNormal",
        spellings=(Spelling({"loc": REAL, "scale": POSITIVE, "alpha": REAL}),),
        support=real_line,
        log_density=lambda x, loc, scale, alpha: (
            call("log_Phi", alpha * (x - loc) / scale) - ((x - loc) / scale) ** 2 / 2 - ln(scale) + ln(2 / PI) / 2
        ),
        log_cdf=lambda x, loc, scale, alpha: call("log_skew_cdf", (x - loc) / scale, alpha),
        log_sf=lambda x, loc, scale, alpha: call("log_skew_cdf", (loc - x) / scale, -alpha),
        mean=lambda loc, scale, alpha: loc + scale * _skew_mean(alpha),
        variance=lambda loc, scale, alpha: scale**2 * (1 - _skew_mean(alpha) ** 2),
        sample=lambda rng, loc, scale, alpha: loc + scale * _skew_sample(rng, alpha),
    ),
    Family(
        name="Cauchy",
        spellings=_LOCATION_AND_SCALE,
        support=real_line,
        log_density=lambda x, loc, scale: -ln(PI * scale) - ln(1 + ((x - loc) / scale) ** 2),
        log_cdf=lambda x, loc, scale: _cauchy_cdf((x - loc) / scale),
        log_sf=lambda x, loc, scale: _cauchy_cdf((loc - x) / scale),
        mean=lambda loc, scale: math.nan,
        variance=lambda loc, scale: math.inf,
        sums=Closure("Cauchy", lambda loc, scale: ((loc, scale), ())),
        sample=lambda rng, loc, scale: loc + scale * rng.standard_cauchy(loc.shape),
    ),
    Family(
        name="Laplace",
        spellings=_LOCATION_AND_SCALE,
        support=real_line,
        log_density=lambda x, loc, scale: -call("abs", x - loc) / scale - ln(2 * scale),
        log_cdf=lambda x, loc, scale: _laplace_cdf((x - loc) / scale),
        log_sf=lambda x, loc, scale: _laplace_cdf((loc - x) / scale),
        pulled_in=lambda bound, side, loc, scale: (call("max" if side == 1 else "min", loc, bound), scale),
        mean=lambda loc, scale: loc,
        variance=lambda loc, scale: 2 * scale**2,
        sample=lambda rng, loc, scale: rng.laplace(loc, scale),
    ),
    Family(
        name="Logistic",
        spellings=_LOCATION_AND_SCALE,
        support=real_line,
        log_density=lambda x, loc, scale: (x - loc) / scale - 2 * call("softplus", (x - loc) / scale) - ln(scale),
        log_cdf=lambda x, loc, scale: -call("softplus", (loc - x) / scale),
        log_sf=lambda x, loc, scale: -call("softplus", (x - loc) / scale),
        pulled_in=_exponential_tail,
        mean=lambda loc, scale: loc,
        variance=lambda loc, scale: (PI * scale) ** 2 / 3,
        sample=lambda rng, loc, scale: rng.logistic(loc, scale),
    ),
    Family(
        name="Gumbel",
        spellings=_LOCATION_AND_SCALE,
        support=real_line,
        log_density=lambda x, loc, scale: (loc - x) / scale - exp((loc - x) / scale) - ln(scale),
        log_cdf=lambda x, loc, scale: -exp((loc - x) / scale),
        log_sf=lambda x, loc, scale: gumbel_sf((x - loc) / scale),
        pulled_in=lambda bound, side, *both: _exponential_tail(bound, side, *both) if side == 1 else both,
        mean=lambda loc, scale: loc + scale * np.euler_gamma,
        variance=lambda loc, scale: (PI * scale) ** 2 / 6,
        sample=lambda rng, loc, scale: rng.gumbel(loc, scale),
    ),
    Family(
        name="Uniform",
        spellings=(Spelling({"lower": REAL, "upper": REAL}),),
        ordered=(("lower", "upper"),),
        support=lambda lower, upper: (lower, upper),
        log_density=lambda x, lower, upper: -ln(upper - lower),
        log_cdf=lambda x, lower, upper: ln((x - lower) / (upper - lower)),
        log_sf=lambda x, lower, upper: ln((upper - x) / (upper - lower)),
        mean=lambda lower, upper: (lower + upper) / 2,
        variance=lambda lower, upper: (upper - lower) ** 2 / 12,
        sample=lambda rng, lower, upper: rng.uniform(lower, upper),
    ),
    Family(
        name="Triangular",
        spellings=(Spelling({"lower": REAL, "mode": REAL, "upper": REAL}),),
        ordered=(("lower", "upper"),),
        at_most=(("lower", "mode"), ("mode", "upper")),
        support=lambda lower, mode, upper: (lower, upper),
        log_density=_triangular_density,
        log_cdf=_triangular_cdf,
        log_sf=lambda x, lower, mode, upper: _triangular_cdf(-x, -upper, -mode, -lower),
        mean=lambda lower, mode, upper: (lower + mode + upper) / 3,
        variance=lambda lower, mode, upper: ((upper - lower) ** 2 + (mode - lower) ** 2 + (upper - mode) ** 2) / 36,
        sample=lambda rng, lower, mode, upper: rng.triangular(lower, mode, upper),
    ),
    Family(
        name="LogUniform",
        spellings=(Spelling({"lower": POSITIVE, "upper": POSITIVE}),),
        ordered=(("lower", "upper"),),
        support=lambda lower, upper: (lower, upper),
        log_density=lambda x, lower, upper: -ln(x) - ln(ln(upper / lower)),
        log_cdf=lambda x, lower, upper: ln(ln(x / lower) / ln(upper / lower)),
        log_sf=lambda x, lower, upper: ln(ln(upper / x) / ln(upper / lower)),
        mean=lambda lower, upper: (upper - lower) / ln(upper / lower),
        variance=lambda lower, upper: (
            (upper**2 - lower**2) / (2 * ln(upper / lower)) - ((upper - lower) / ln(upper / lower)) ** 2
        ),
        sample=lambda rng, lower, upper: np.exp(rng.uniform(np.log(lower), np.log(upper))),
    ),
    Family(
        name="Beta",
        spellings=(
            Spelling({"alpha": POSITIVE, "beta": POSITIVE}),
            Spelling({"mean": FRACTION, "concentration": POSITIVE}, lambda m, total: (m * total, (1 - m) * total)),
        ),
        support=lambda a, b: (0, 1),
        log_density=lambda x, a, b: (a - 1) * ln(x) + (b - 1) * ln(1 - x) - log_beta(a, b),
        log_cdf=lambda x, a, b: call("log_beta_lower", a, b, x),
        log_sf=lambda x, a, b: log_beta_cdf(b, a, 1 - x, x),
        mean=lambda a, b: a / (a + b),
        variance=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
        sample=lambda rng, a, b: rng.beta(a, b),
    ),
    Family(
        name="VonMises",
        spellings=(Spelling({"loc": REAL, "kappa": NONNEGATIVE}),),
        periodic=True,
        support=lambda loc, kappa: (loc - PI, loc + PI),
        log_density=lambda x, loc, kappa: kappa * call("cos", x - loc) - call("log_i0", kappa) - ln(2 * PI),
        mean=lambda loc, kappa: loc,
        sample=lambda rng, loc, kappa: loc + rng.vonmises(0, kappa),
    ),
)

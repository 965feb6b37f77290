"""Continuous families on a half line."""

import math

import numpy as np

from propto.algebra.build import HALF, ONE, PI, call, exp, power, where
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.families.family import POSITIVE, REAL, Closure, Family, Spelling
from propto.families.formulas import (
    complement,
    half_line,
    if_above,
    lgamma,
    log_beta,
    log_beta_cdf,
    log_student_density,
    log_student_tails,
    lpoch,
)

_SCALE = (Spelling({"scale": POSITIVE}),)
_SHAPE_AND_SCALE = (Spelling({"shape": POSITIVE, "scale": POSITIVE}),)


def _gamma(name: str, *spellings: Spelling) -> Family:
    return Family(
        name=name,
        spellings=spellings,
        support=half_line,
        log_density=lambda x, shape, rate: shape * ln(rate) + (shape - 1) * ln(x) - rate * x - lgamma(shape),
        log_cdf=lambda x, shape, rate: call("log_gamma_lower", shape, rate * x),
        log_sf=lambda x, shape, rate: call("log_gamma_upper", shape, rate * x),
        mean=lambda shape, rate: shape / rate,
        variance=lambda shape, rate: shape / rate**2,
        sums=Closure("Gamma"),
        sample=lambda rng, shape, rate: rng.standard_gamma(shape) / rate,
    )


def _half_student_mean(df: Expr) -> Expr:
    return 2 * (df / PI) ** HALF * exp(lpoch(df / 2, HALF)) / (df - 1)


def _log_logistic_moment(order: int, shape: Expr) -> Expr:
    return call("gamma", 1 + order / shape) * call("gamma", 1 - order / shape)


def _weibull_cdf(log_hazard: Expr) -> Expr:
    return where(call("lt", log_hazard, -700), log_hazard, complement(-exp(log_hazard)))  # exp underflows below


def _inverse_gaussian_terms(x: Expr, mean: Expr, shape: Expr) -> tuple[Expr, Expr]:
    """(z, log t), where the cdf is Phi(z) + t."""
    root = (shape / x) ** HALF
    return root * (x / mean - 1), 2 * shape / mean + call("log_Phi", -root * (x / mean + 1))


def _inverse_gaussian_cdf(z: Expr, log_term: Expr) -> Expr:
    return call("logaddexp", call("log_Phi", z), log_term)


def _inverse_gaussian_sf(z: Expr, log_term: Expr) -> Expr:
    return call("log_Phi", -z) + complement(call("min", log_term - call("log_Phi", -z), 0))


ON_A_HALF_LINE = (
    Family(
        name="LogNormal",
        spellings=(
            Spelling({"meanlog": REAL, "sdlog": POSITIVE}),
            Spelling({"meanlog": REAL, "varlog": POSITIVE}, lambda mean, var: (mean, var**HALF)),
        ),
        support=half_line,
        log_density=lambda x, mean, sd: -(((ln(x) - mean) / sd) ** 2) / 2 - ln(x * sd) - ln(2 * PI) / 2,
        log_cdf=lambda x, mean, sd: call("log_Phi", (ln(x) - mean) / sd),
        log_sf=lambda x, mean, sd: call("log_Phi", (mean - ln(x)) / sd),
        mean=lambda mean, sd: exp(mean + sd**2 / 2),
        variance=lambda mean, sd: exp(2 * mean + 2 * sd**2 + complement(-(sd**2))),
        sample=lambda rng, mean, sd: rng.lognormal(mean, sd),
    ),
    Family(
        name="HalfNormal",
        spellings=(Spelling({"sd": POSITIVE}),),
        support=half_line,
        log_density=lambda x, sd: -((x / sd) ** 2) / 2 - ln(sd) + ln(2 / PI) / 2,
        log_cdf=lambda x, sd: call("log_gamma_lower", HALF, (x / sd) ** 2 / 2),
        log_sf=lambda x, sd: ln(2) + call("log_Phi", -x / sd),
        mean=lambda sd: sd * (2 / PI) ** HALF,
        variance=lambda sd: sd**2 * (1 - 2 / PI),
        sample=lambda rng, sd: np.abs(rng.normal(0, sd)),
    ),
    Family(
        name="HalfCauchy",
        spellings=_SCALE,
        support=half_line,
        log_density=lambda x, scale: ln(2 / (PI * scale)) - ln(1 + (x / scale) ** 2),
        log_cdf=lambda x, scale: ln(2 / PI * call("atan", x / scale)),
        log_sf=lambda x, scale: ln(2 / PI * call("atan", scale / x)),
        mean=lambda scale: math.inf,
        variance=lambda scale: math.inf,
        sample=lambda rng, scale: scale * np.abs(rng.standard_cauchy(scale.shape)),
    ),
    Family(
        name="HalfStudentT",
        spellings=(Spelling({"df": POSITIVE, "scale": POSITIVE}),),
        support=half_line,
        log_density=lambda x, df, scale: log_student_density(x / scale, df) + ln(2 / scale),
        log_cdf=lambda x, df, scale: log_beta_cdf(
            HALF, df / 2, 1 / (1 + df / (x / scale) ** 2), 1 / (1 + (x / scale) ** 2 / df)
        ),
        log_sf=lambda x, df, scale: log_student_tails(x / scale, df),
        mean=lambda df, scale: if_above(df, 1, scale * _half_student_mean(df)),
        variance=lambda df, scale: if_above(df, 2, scale**2 * (df / (df - 2) - _half_student_mean(df) ** 2)),
        sample=lambda rng, df, scale: scale * np.abs(rng.standard_t(df)),
    ),
    Family(
        name="LogLogistic",
        spellings=_SHAPE_AND_SCALE,
        support=half_line,
        log_density=lambda x, shape, scale: (
            ln(shape) + (shape - 1) * ln(x) - shape * ln(scale) - 2 * call("softplus", shape * (ln(x) - ln(scale)))
        ),
        log_cdf=lambda x, shape, scale: -call("softplus", shape * (ln(scale) - ln(x))),
        log_sf=lambda x, shape, scale: -call("softplus", shape * (ln(x) - ln(scale))),
        mean=lambda shape, scale: if_above(shape, 1, scale * _log_logistic_moment(1, shape)),
        variance=lambda shape, scale: if_above(
            shape, 2, scale**2 * (_log_logistic_moment(2, shape) - _log_logistic_moment(1, shape) ** 2)
        ),
        sample=lambda rng, shape, scale: scale * np.exp(rng.logistic(0, 1 / shape)),
    ),
    Family(
        name="BetaPrime",
        spellings=(Spelling({"alpha": POSITIVE, "beta": POSITIVE, "scale": POSITIVE}),),
        defaults={"scale": 1},
        support=half_line,
        log_density=lambda x, a, b, scale: (
            (a - 1) * ln(x) - a * ln(scale) - (a + b) * ln(1 + x / scale) - log_beta(a, b)
        ),
        log_cdf=lambda x, a, b, scale: log_beta_cdf(a, b, x / (x + scale), scale / (x + scale)),
        log_sf=lambda x, a, b, scale: log_beta_cdf(b, a, scale / (x + scale), x / (x + scale)),
        mean=lambda a, b, scale: if_above(b, 1, scale * a / (b - 1)),
        variance=lambda a, b, scale: if_above(b, 2, scale**2 * a * (a + b - 1) / ((b - 2) * (b - 1) ** 2)),
        sample=lambda rng, a, b, scale: scale * rng.standard_gamma(a) / rng.standard_gamma(b),
    ),
    _gamma(
        "Gamma",
        Spelling({"shape": POSITIVE, "rate": POSITIVE}),
        Spelling({"shape": POSITIVE, "scale": POSITIVE}, lambda shape, scale: (shape, 1 / scale)),
        Spelling({"shape": POSITIVE, "mean": POSITIVE}, lambda shape, mean: (shape, shape / mean)),
    ),
    _gamma("ChiSquared", Spelling({"df": POSITIVE}, lambda df: (df / 2, HALF))),
    Family(
        name="InverseGamma",
        spellings=_SHAPE_AND_SCALE,
        support=half_line,
        log_density=lambda x, shape, scale: shape * ln(scale) - (shape + 1) * ln(x) - scale / x - lgamma(shape),
        log_cdf=lambda x, shape, scale: call("log_gamma_upper", shape, scale / x),
        log_sf=lambda x, shape, scale: call("log_gamma_lower", shape, scale / x),
        mean=lambda shape, scale: if_above(shape, 1, scale / (shape - 1)),
        variance=lambda shape, scale: if_above(shape, 2, (scale / (shape - 1)) ** 2 / (shape - 2)),
        sample=lambda rng, shape, scale: scale / rng.standard_gamma(shape),
    ),
    Family(
        name="Exponential",
        spellings=(Spelling({"rate": POSITIVE}), Spelling({"scale": POSITIVE}, lambda scale: (1 / scale,))),
        support=half_line,
        log_density=lambda x, rate: ln(rate) - rate * x,
        log_cdf=lambda x, rate: complement(-rate * x),
        log_sf=lambda x, rate: -rate * x,
        mean=lambda rate: 1 / rate,
        variance=lambda rate: 1 / rate**2,
        sums=Closure("Gamma", lambda rate: ((ONE,), (rate,))),
        sample=lambda rng, rate: rng.exponential(1 / rate),
    ),
    Family(
        name="Weibull",
        spellings=_SHAPE_AND_SCALE,
        support=half_line,
        log_density=lambda x, shape, scale: (
            ln(shape) + (shape - 1) * ln(x) - shape * ln(scale) - exp(shape * (ln(x) - ln(scale)))
        ),
        log_cdf=lambda x, shape, scale: _weibull_cdf(shape * (ln(x) - ln(scale))),
        log_sf=lambda x, shape, scale: -exp(shape * (ln(x) - ln(scale))),
        mean=lambda shape, scale: scale * call("gamma", 1 + 1 / shape),
        variance=lambda shape, scale: scale**2 * (call("gamma", 1 + 2 / shape) - call("gamma", 1 + 1 / shape) ** 2),
        sample=lambda rng, shape, scale: scale * rng.weibull(shape),
    ),
    Family(
        name="Rayleigh",
        spellings=_SCALE,
        support=half_line,
        log_density=lambda x, scale: ln(x / scale**2) - (x / scale) ** 2 / 2,
        log_cdf=lambda x, scale: complement(-((x / scale) ** 2) / 2),
        log_sf=lambda x, scale: -((x / scale) ** 2) / 2,
        mean=lambda scale: scale * power(PI / 2, HALF),
        variance=lambda scale: scale**2 * (2 - PI / 2),
        sample=lambda rng, scale: rng.rayleigh(scale),
    ),
    Family(
        name="Pareto",
        spellings=_SHAPE_AND_SCALE,
        support=lambda shape, scale: (scale, math.inf),
        log_density=lambda x, shape, scale: ln(shape) + shape * ln(scale) - (shape + 1) * ln(x),
        log_cdf=lambda x, shape, scale: complement(shape * ln(scale / x)),
        log_sf=lambda x, shape, scale: shape * ln(scale / x),
        mean=lambda shape, scale: if_above(shape, 1, shape * scale / (shape - 1)),
        variance=lambda shape, scale: if_above(shape, 2, (scale / (shape - 1)) ** 2 * shape / (shape - 2)),
        sample=lambda rng, shape, scale: scale * (1 + rng.pareto(shape)),
    ),
    Family(
        name="Lomax",
        spellings=_SHAPE_AND_SCALE,
        support=half_line,
        log_density=lambda x, shape, scale: ln(shape / scale) - (shape + 1) * ln(1 + x / scale),
        log_cdf=lambda x, shape, scale: complement(-shape * ln(1 + x / scale)),
        log_sf=lambda x, shape, scale: -shape * ln(1 + x / scale),
        mean=lambda shape, scale: if_above(shape, 1, scale / (shape - 1)),
        variance=lambda shape, scale: if_above(shape, 2, (scale / (shape - 1)) ** 2 * shape / (shape - 2)),
        sample=lambda rng, shape, scale: scale * rng.pareto(shape),
    ),
    Family(
        name="InverseGaussian",
        spellings=(Spelling({"mean": POSITIVE, "shape": POSITIVE}),),
        support=half_line,
        log_density=lambda x, mean, shape: ln(shape / (2 * PI * x**3)) / 2 - shape * ((x - mean) / mean) ** 2 / (2 * x),
        log_cdf=lambda x, mean, shape: _inverse_gaussian_cdf(*_inverse_gaussian_terms(x, mean, shape)),
        log_sf=lambda x, mean, shape: _inverse_gaussian_sf(*_inverse_gaussian_terms(x, mean, shape)),
        mean=lambda mean, shape: mean,
        variance=lambda mean, shape: mean**3 / shape,
        sums=Closure("InverseGaussian", lambda mean, shape: ((mean,), (shape / mean**2,)), lambda m, k: (m, k * m**2)),
        sample=lambda rng, mean, shape: rng.wald(mean, shape),
    ),
)

"""Families on the integers."""

import math

import numpy as np

from propto.algebra.build import ONE, call
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.families.family import (
    COUNT,
    INTEGER,
    NONNEGATIVE,
    POSITIVE,
    POSITIVE_PROBABILITY,
    PROBABILITY,
    REAL,
    Closure,
    Family,
    Spelling,
)
from propto.families.formulas import complement, half_line, lgamma, log_beta_cdf, log_choose, lpoch, times_ln


def _trials(x: Expr, n: Expr, p: Expr) -> Expr:
    """The log probability of one sequence of n trials with x successes."""
    return times_ln(x, p) + times_ln(n - x, 1 - p)


def _by_chance(r: Expr, p: Expr) -> tuple[Expr, Expr, Expr]:
    return r, p, 1 - p


def _by_mean(mean: Expr, r: Expr) -> tuple[Expr, Expr, Expr]:
    """The chances of success and of failure, each in a form that keeps its digits for a huge r."""
    return r, 1 / (1 + mean / r), mean / r / (1 + mean / r)


DISCRETE = (
    Family(
        name="Bernoulli",
        spellings=(Spelling({"p": PROBABILITY}), Spelling({"logit": REAL}, lambda eta: (call("expit", eta),))),
        integer=True,
        support=lambda p: (0, 1),
        log_density=lambda x, p: _trials(x, ONE, p),
        log_cdf=lambda x, p: ln(1 - p),
        log_sf=lambda x, p: ln(p),
        mean=lambda p: p,
        variance=lambda p: p * (1 - p),
        sums=Closure("Binomial", lambda p: ((ONE,), (p,))),
        sample=lambda rng, p: rng.random(p.shape) < p,
    ),
    Family(
        name="Binomial",
        spellings=(
            Spelling({"n": COUNT, "p": PROBABILITY}),
            Spelling({"n": COUNT, "logit": REAL}, lambda n, eta: (n, call("expit", eta))),
        ),
        integer=True,
        support=lambda n, p: (0, n),
        log_density=lambda x, n, p: log_choose(n, x) + _trials(x, n, p),
        log_cdf=lambda x, n, p: log_beta_cdf(n - x, x + 1, 1 - p, p),
        log_sf=lambda x, n, p: log_beta_cdf(x + 1, n - x, p, 1 - p),
        mean=lambda n, p: n * p,
        variance=lambda n, p: n * p * (1 - p),
        sums=Closure("Binomial"),
        sample=lambda rng, n, p: rng.binomial(n.astype(np.int64), p),
    ),
    Family(
        name="Poisson",
        spellings=(Spelling({"rate": NONNEGATIVE}),),
        integer=True,
        support=half_line,
        log_density=lambda x, rate: times_ln(x, rate) - rate - lgamma(x + 1),
        log_cdf=lambda x, rate: call("log_gamma_upper", x + 1, rate) if x.value != 0 else -rate,
        log_sf=lambda x, rate: call("log_gamma_lower", x + 1, rate) if x.value != 0 else complement(-rate),
        mean=lambda rate: rate,
        variance=lambda rate: rate,
        sums=Closure("Poisson"),
        sample=lambda rng, rate: rng.poisson(rate),
    ),
    Family(
        name="Geometric",
        spellings=(Spelling({"p": POSITIVE_PROBABILITY}),),
        integer=True,
        support=lambda p: (1, math.inf),
        log_density=lambda x, p: ln(p) + times_ln(x - 1, 1 - p),
        log_cdf=lambda x, p: complement(times_ln(x, 1 - p)),
        log_sf=lambda x, p: times_ln(x, 1 - p),
        mean=lambda p: 1 / p,
        variance=lambda p: (1 - p) / p**2,
        sums=Closure("NegativeBinomial", lambda p: ((ONE,), (p, 1 - p)), shift=1),
        sample=lambda rng, p: 1 + np.floor(rng.standard_exponential(p.shape) / -np.log1p(-p)),
    ),
    Family(
        name="NegativeBinomial",
        spellings=(
            Spelling({"r": POSITIVE, "p": POSITIVE_PROBABILITY}, _by_chance),
            Spelling({"mean": NONNEGATIVE, "dispersion": POSITIVE}, _by_mean),
            Spelling({"mean": NONNEGATIVE, "r": POSITIVE}, _by_mean),
            Spelling({"dispersion": POSITIVE, "p": POSITIVE_PROBABILITY}, _by_chance),
        ),
        integer=True,
        support=half_line,
        log_density=lambda x, r, p, q: lpoch(r, x) - lgamma(x + 1) + r * ln(p) + times_ln(x, q),
        log_cdf=lambda x, r, p, q: log_beta_cdf(r, x + 1, p, q),
        log_sf=lambda x, r, p, q: log_beta_cdf(x + 1, r, q, p),
        mean=lambda r, p, q: r * q / p,
        variance=lambda r, p, q: r * q / p**2,
        sums=Closure("NegativeBinomial"),
        sample=lambda rng, r, p, q: rng.poisson(rng.standard_gamma(r) * q / p),
    ),
    Family(
        name="BetaBinomial",
        spellings=(Spelling({"n": COUNT, "alpha": POSITIVE, "beta": POSITIVE}),),
        integer=True,
        support=lambda n, a, b: (0, n),
        log_density=lambda x, n, a, b: log_choose(n, x) + lpoch(a, x) + lpoch(b, n - x) - lpoch(a + b, n),
        mean=lambda n, a, b: n * a / (a + b),
        variance=lambda n, a, b: n * a * b * (a + b + n) / ((a + b) ** 2 * (a + b + 1)),
        sample=lambda rng, n, a, b: rng.binomial(n.astype(np.int64), rng.beta(a, b)),
    ),
    Family(
        name="Hypergeometric",
        spellings=(Spelling({"population": COUNT, "successes": COUNT, "draws": COUNT}),),
        ordered=(("successes", "population"), ("draws", "population")),
        integer=True,
        support=lambda N, K, n: (call("max", 0, n + K - N), call("min", K, n)),
        log_density=lambda x, N, K, n: log_choose(K, x) + log_choose(N - K, n - x) - log_choose(N, n),
        mean=lambda N, K, n: n * K / call("max", N, 1),
        variance=lambda N, K, n: n * K * (N - K) * (N - n) / call("max", N**2 * (N - 1), 1),
        sample=lambda rng, N, K, n: rng.hypergeometric(*(each.astype(np.int64) for each in (K, N - K, n))),
    ),
    Family(
        name="DiscreteUniform",
        spellings=(Spelling({"lower": INTEGER, "upper": INTEGER}),),
        ordered=(("lower", "upper"),),
        integer=True,
        support=lambda lower, upper: (lower, upper),
        log_density=lambda x, lower, upper: -ln(upper - lower + 1),
        log_cdf=lambda x, lower, upper: ln((x - lower + 1) / (upper - lower + 1)),
        log_sf=lambda x, lower, upper: ln((upper - x) / (upper - lower + 1)),
        mean=lambda lower, upper: (lower + upper) / 2,
        variance=lambda lower, upper: (upper - lower) * (upper - lower + 2) / 12,
        sample=lambda rng, lower, upper: rng.integers(lower.astype(np.int64), upper.astype(np.int64), endpoint=True),
    ),
)

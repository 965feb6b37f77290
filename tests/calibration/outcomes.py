"""Priors, covariates and likelihoods that regressions, curves and hierarchies share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from calibration.case import number, pick
from scipy import special, stats

# The text, and SciPy's family and arguments, from a linear predictor, a scale or shape, and a count of trials.
FAMILIES = {
    "normal": ("Normal({0}, {1})", lambda eta, s, n: (stats.norm, eta, s)),
    "t": ("StudentT(4, {0}, {1})", lambda eta, s, n: (stats.t, 4, eta, s)),
    "logistic": ("Logistic({0}, {1})", lambda eta, s, n: (stats.logistic, eta, s)),
    "laplace": ("Laplace({0}, {1})", lambda eta, s, n: (stats.laplace, eta, s)),
    "lognormal": ("LogNormal({0}, {1})", lambda eta, s, n: (stats.lognorm, s, 0, np.exp(eta))),
    "exponential": ("Exponential(exp({0}))", lambda eta, s, n: (stats.expon, 0, np.exp(-eta))),
    "gamma": ("Gamma({1}, {1} / exp({0}))", lambda eta, s, n: (stats.gamma, s, 0, np.exp(eta) / s)),
    "weibull": ("Weibull({1}, exp({0}))", lambda eta, s, n: (stats.weibull_min, s, 0, np.exp(eta))),
    "logit": ("Bernoulli(logit={0})", lambda eta, s, n: (stats.bernoulli, special.expit(eta))),
    "probit": ("Bernoulli(Phi({0}))", lambda eta, s, n: (stats.bernoulli, special.ndtr(eta))),
    "binomial": ("Binomial(n, logit={0})", lambda eta, s, n: (stats.binom, n, special.expit(eta))),
    "poisson": ("Poisson(n * exp({0}))", lambda eta, s, n: (stats.poisson, n * np.exp(eta))),
    "negative binomial": (
        "NegativeBinomial(mean=exp({0}), dispersion={1})",
        lambda eta, s, n: (stats.nbinom, s, s / (s + np.exp(eta))),
    ),
}
DISCRETE = ("logit", "probit", "binomial", "poisson", "negative binomial")
SHAPED = ("gamma", "weibull", "negative binomial")
CENSORABLE = ("normal", "logistic", "lognormal", "exponential", "weibull")


def coefficient(rng, s, normal=False):
    s = float(f"{s:.3g}")
    options = [(f"StudentT(7, 0, {s})", stats.t(7, 0, s)), (f"Logistic(0, {s / 2})", stats.logistic(0, s / 2))]
    return (f"Normal(0, {s})", stats.norm(0, s)) if normal or rng.random() < 0.75 else pick(rng, options)


def spread(rng, s):
    """A prior for an sd of about `s`. Some have much of their mass near 0."""
    return pick(
        rng,
        [
            (f"HalfNormal({s})", stats.halfnorm(0, s)),
            (f"Exponential(scale={s / 2})", stats.expon(0, s / 2)),
            (f"Uniform(0, {2 * s})", stats.uniform(0, 2 * s)),
            (f"Gamma(4, scale={s / 4})", stats.gamma(4, scale=s / 4)),
            (f"LogNormal(log({s}), 0.5)", stats.lognorm(0.5, scale=s)),
            (f"InverseGamma(6, {4 * s})", stats.invgamma(6, scale=4 * s)),
        ],
    )


def shape(rng):
    return pick(
        rng, [("Gamma(8, 4)", stats.gamma(8, scale=1 / 4)), ("LogNormal(0.5, 0.4)", stats.lognorm(0.4, 0, np.exp(0.5)))]
    )


def covariates(rng, rows, count, tied):
    """Of about unit size. Continuous ones may be correlated, and off centre."""
    if tied:
        return rng.integers(0, pick(rng, [2, 3]), (rows, count)) - pick(rng, [0.0, 1.0])
    shared = pick(rng, [0, 0, 0.5, 0.9])
    x = np.sqrt(1 - shared) * rng.normal(size=(rows, count)) + np.sqrt(shared) * rng.normal(size=(rows, 1))
    return (x + pick(rng, [0, 0, 1])).round(3)


@dataclass
class Outcome:
    """The observed variable `y`."""

    log_rows: Callable  # of the linear predictor and the parameters: each row's weighted log density
    scale: Callable  # of the parameters
    y: np.ndarray
    weights: np.ndarray
    is_normal: bool  # and uncensored


def observe(draft, family, eta_text, eta, free_scale=0.6, censored=0.2, weighted=0.1, unit=1.0, scale=None):
    """Simulate `y` about the true linear predictor `eta`, and add it to the draft."""
    rng, (form, law) = draft.rng, FAMILIES[family]
    if scale is None and "{1}" in form:
        prior = shape(rng) if family in SHAPED else spread(rng, unit * number(rng, 0.3, 1.5))
        scale = draft.known_or_not("s", free_scale, *prior)
    scale_text, scale = scale or ("", lambda values: 1.0)
    n, weights = rng.integers(1, pick(rng, [2, 4, 30]), len(eta)), np.ones(len(eta))
    text = form.format(eta_text, scale_text)
    if "(n" in form:
        draft.data["n"] = n
    if family == "normal" and scale_text != "s" and rng.random() < 3 * weighted:
        weights = draft.data["weights"] = rng.uniform(0.2, 3, len(eta)).round(2)  # as if they were precisions
        censored = 0
    distribution, *arguments = law(eta, scale(draft.truth) / np.sqrt(weights), n)
    y = distribution.rvs(*arguments, size=len(eta), random_state=rng)
    side = pick(rng, ["right", "right", "left"]) if family in CENSORABLE and rng.random() < censored else None
    if side:
        limit = unit * rng.normal(0.5 if side == "right" else -0.5, pick(rng, [0, 1]), len(y))
        limit = limit if family in ("normal", "logistic") else np.exp(limit)
        flag = draft.data["flag"] = y > limit if side == "right" else y < limit
        y, text = np.where(flag, limit, y), f"Censored({text}, {side}=flag)"
    draft.data["y"] = y
    draft.lines.append(f"y ~ {text}")

    def log_rows(eta, values, rows=slice(None)):
        distribution, *arguments = law(eta, scale(values), n[rows])
        logs = (distribution.logpmf if family in DISCRETE else distribution.logpdf)(y[rows], *arguments)
        if side:
            tail = distribution.logsf if side == "right" else distribution.logcdf
            logs[..., flag] = tail(y[flag], *[a[..., flag] if np.shape(a)[-1:] == y.shape else a for a in arguments])
        return weights[rows] * logs

    return Outcome(log_rows, scale, y, weights, family == "normal" and not side)


def counted(draft):
    """One row of each kind, and how many there are of it."""
    table = np.column_stack([np.unique(each, return_inverse=True)[1] for each in _columns(draft)])
    code = np.ravel_multi_index(table.T, table.max(axis=0) + 1)
    return np.unique(code, return_index=True, return_counts=True)[1:]


def _columns(draft):
    return [part for each in draft.data.values() for part in np.reshape(each, (len(each), -1)).T]

"""The data of each job, as a mapping of NumPy arrays. Every side of a job is given the same."""

import numpy as np


def coin(rng, rows):
    """Tosses of a coin that shows heads 30% of the time."""
    return {"x": rng.binomial(1, 0.3, rows)}


def lifetimes(rng, rows):
    """Weibull lifetimes, each watched for a time of its own, which censors about a third."""
    life, watched = 10 * rng.weibull(1.5, rows), rng.uniform(2, 25, rows)
    return {"t": np.minimum(life, watched), "running": life > watched}


def cauchy(rng, rows):
    """Cauchy measurements, all distinct."""
    return {"x": 2 + rng.standard_cauchy(rows)}


def amounts(rng, rows):
    """Gamma amounts with shape 3 and rate 2."""
    return {"x": rng.gamma(3, 0.5, rows)}


def outcomes(rng, rows):
    """A logistic regression with an intercept and nine continuous predictors, correlated at 0.2."""
    X = rng.normal(size=(rows, 10)) + 0.5 * rng.normal(size=(rows, 1))
    X[:, 0] = 1
    return {"X": X, "y": rng.binomial(1, 1 / (1 + np.exp(-X @ np.linspace(-0.8, 0.8, 10))))}


def clicks(rng, groups):
    """A shuffled log of 20 rows a group on average, with integer keys and a rate for each group."""
    g = rng.integers(groups, size=20 * groups)
    return {"g": g, "x": (rng.random(g.size) < rng.beta(3, 12, groups)[g]).astype(np.int8)}


def claims(rng, groups):
    """A count for each group, about 8 on average, over a continuous exposure: no two groups are alike."""
    exposure = rng.lognormal(1.5, 0.7, groups)
    return {"g": np.arange(groups), "exposure": exposure, "y": rng.poisson(exposure * rng.lognormal(0.2, 0.5, groups))}


def true_rates(rng, groups):
    return rng.beta(3, 12, groups)


def conversions(rng, groups):
    """Successes for each group. The trials are log-normal: 40 at the median, and from a few to several hundred."""
    rates = true_rates(rng, groups)
    n = np.ceil(rng.lognormal(np.log(40), 0.7, groups)).astype(int)
    return {"g": np.arange(groups), "n": n, "k": rng.binomial(n, rates)}


def arms(rng, count):
    """Close arms, which convert at 10% to 11%, with about 5000 visitors each."""
    n = rng.integers(4000, 6000, count)
    return {"g": np.arange(count), "n": n, "k": rng.binomial(n, np.linspace(0.1, 0.11, count))}


def grouped(rng, rows, groups):
    """An intercept for each group and one slope, behind both a measurement and a flag."""
    g, x = rng.integers(groups, size=rows), rng.normal(size=rows)
    eta = rng.normal(0, 0.7, groups)[g] + 0.5 * x
    return {"g": g, "x": x, "y": rng.normal(eta), "flag": rng.random(rows) < 1 / (1 + np.exp(-eta))}


def drifting(rng, steps):
    """A level that wanders about as far whatever the number of steps, behind both a measurement and a count."""
    level = np.cumsum(rng.normal(0, 1 / np.sqrt(steps), steps))
    return {"t": np.arange(steps), "y": rng.normal(level), "k": rng.poisson(np.exp(2 + level))}

"""The peers that run no Markov chain. Each imports its own library, so that a whole process pays for no other."""

from functools import cache

import numpy as np

ENDS = 0.025, 0.975
REACH, SKEWED_REACH = 8, 12  # how many approximate sd the integrals cover, either side of the mode


def _beta_summary():
    from conjugate.distributions import Beta
    from conjugate.models import binomial_beta

    prior = Beta(2, 2)

    def summary(trials, successes):
        law = binomial_beta(n=trials, x=successes, prior=prior).dist
        return np.reshape([law.mean(), law.std(), *law.interval(0.95)], (4, -1))

    return summary


def coin():
    summary = _beta_summary()
    return lambda data: summary(data["x"].size, data["x"].sum())


def clicks():
    import polars as pl

    summary = _beta_summary()

    def solve(data):
        totals = pl.LazyFrame(data).group_by("g").agg(pl.len(), pl.col("x").sum()).sort("g").collect()
        return summary(totals["len"].to_numpy(), totals["x"].to_numpy())

    return solve


def cauchy():
    from scipy import integrate, optimize

    def solve(data):
        x, work = data["x"], np.empty(data["x"].size)

        @cache  # the three moments use the same nodes
        def cost(loc):
            return loc**2 / 200 + np.log1p(np.square(np.subtract(x, loc, work), work), work).sum()

        scale, median = np.sqrt(2 / x.size), np.median(x)
        mode = optimize.minimize_scalar(cost, (median - scale, median + scale), tol=1e-4).x

        def integral(power, end=REACH):
            return integrate.quad(lambda z: z**power * np.exp(cost(mode) - cost(mode + scale * z)), -REACH, end)[0]

        total = integral(0)
        mean, square = integral(1) / total, integral(2) / total
        ends = [optimize.brentq(lambda z, q=q: integral(0, z) / total - q, *near, xtol=1e-9) for q, near in brackets]
        return (scale * np.array([mean, np.sqrt(square - mean**2), *ends]) + [mode, 0, mode, mode])[:, None]

    brackets = list(zip(ENDS, [(-3, -1), (1, 3)], strict=True))
    return solve


def claims():
    """All groups at once, on the log rate, centred and scaled at each group's mode."""
    from scipy import integrate, special

    prior_mean, prior_var = 0.2, 0.25

    def integrand(z, power, y, expected, mode, scale):
        d = scale * z
        return np.exp((y + power) * d - expected * np.expm1(d) - d * (d + 2 * (mode - prior_mean)) / (2 * prior_var))

    def solve(data):
        y, exposure = data["y"], data["exposure"]
        top = prior_mean + prior_var * y
        mode = top - special.wrightomega(top + np.log(prior_var * exposure))
        expected = exposure * np.exp(mode)
        scale = (expected + 1 / prior_var) ** -0.5
        group = y, expected, mode, scale

        def integral(power, start, end):
            return integrate.tanhsinh(integrand, start, end, args=(power, *group), rtol=1e-8).integral

        total, first, second = integral(np.arange(3)[:, None], -SKEWED_REACH, SKEWED_REACH)
        mean = first / total
        # Each end is found from its own tail, where the integral is short.
        edges, wanted = np.array([[-SKEWED_REACH], [SKEWED_REACH]]), np.array([[ENDS[0]], [-ENDS[0]]]) * total
        z = special.ndtri(ENDS)[:, None] + np.log(mean) / scale - scale / 2
        step = np.inf
        while np.abs(step).max() > 1e-4:  # Newton's method then leaves about the square of this
            step = (integral(0, edges, z) - wanted) / integrand(z, 0, *group)
            z -= step
        return np.exp(mode) * np.vstack([mean, np.sqrt(second / total - mean**2), np.exp(scale * z)])

    return solve


def arms():
    from bayesian_testing.experiments import BinaryDataTest

    def solve(data):
        test = BinaryDataTest()
        for arm, n, k in zip(data["g"].tolist(), data["n"].tolist(), data["k"].tolist(), strict=True):
            test.add_variant_data_agg(str(arm), n, k, a_prior=1, b_prior=1)
        results = test.evaluate(seed=0)
        return np.array([[arm[name] for arm in results] for name in ("prob_being_best", "expected_loss")])

    return solve

import numpy as np
import polars as pl
import pytest
from scipy import integrate, special, stats

import propto as pp

COIN = "p ~ Beta(2, 3); x ~ Bernoulli(p)"
X = np.array([1.0, 2.5, 0.3, 4.0, 2.2])
CHANCES = np.array([0.001, 0.11, 0.47, 0.91, 0.999])
STORES = {"store": ["a", "b", "c", "d"], "n": [20, 30, 10, 40], "k": [3, 9, 1, 15]}


def assert_same(found, exact, rel=1e-8):
    x = exact.ppf(CHANCES)
    assert found.ppf(CHANCES) == pytest.approx(x, rel=rel)
    assert found.cdf(x) == pytest.approx(exact.cdf(x), rel=rel)
    assert found.pdf(x) == pytest.approx(exact.pmf(x) if hasattr(exact, "pmf") else exact.pdf(x), rel=rel)
    assert (found.mean(), found.var()) == pytest.approx((exact.mean(), exact.var()), rel=rel)


@pytest.mark.parametrize(
    ("model", "data", "options", "exact"),
    [
        (COIN, {}, {}, stats.bernoulli(0.4)),
        (COIN, {"x": [1, 1, 0, 1]}, {"rows": 30}, stats.betabinom(30, 5, 4)),
        ("p ~ Beta(2, 3); x ~ Binomial(n, p)", {"x": 4, "n": 9}, {}, stats.betabinom(9, 6, 8)),
        ("p ~ Beta(2, 3); x ~ Binomial(n, p)", {"x": 4, "n": 9}, {"n": 5000}, stats.betabinom(5000, 6, 8)),
        (
            "r ~ Gamma(3, 2); x ~ Poisson(r * t)",
            {"x": [4, 1], "t": [2, 1]},
            {"t": 2, "rows": 5},
            stats.nbinom(8, 1 / 3),
        ),
        (
            "r ~ Gamma(3, 2); x ~ Poisson(r)",
            {"x": pp.Summary(n=10**9, mean=3)},
            {},
            stats.nbinom(3e9 + 3, 1 - 1 / (1e9 + 3)),
        ),
        ("r ~ Gamma(3, 2); x ~ Exponential(r)", {"x": X}, {}, stats.lomax(8, scale=12)),
        ("r ~ Gamma(3, 2); x ~ Exponential(r)", {"x": X}, {"rows": 4}, stats.betaprime(4, 8, scale=12)),
        ("r ~ Gamma(3, 2); x ~ Censored(Exponential(r), right=c)", {"x": X, "c": X > 3}, {}, stats.lomax(7, scale=12)),
        ("p ~ Beta(5, 2); x ~ Geometric(p)", {"x": [2, 5]}, {"rows": 3}, stats.betanbinom(3, 7, 7, loc=3)),
        ("m ~ Normal(0, 2); x ~ Normal(m, 1)", {"x": X}, {"rows": 3}, stats.norm(30 / 5.25, np.sqrt(3 + 9 / 5.25))),
        (
            "m ~ Flat(); s ~ Density(1 / s, lower=0); x ~ Normal(m, s)",
            {"x": X},
            {},
            stats.t(4, 2, X.std(ddof=1) * np.sqrt(1.2)),
        ),
        ("p ~ Point(0.3); x ~ Bernoulli(p)", {"x": [1]}, {"rows": 8}, stats.binom(8, 0.3)),
    ],
)
def test_conjugate_predictions(model, data, options, exact):
    assert_same(pp.fit(model, **data).predictive("x", **options), exact, 1e-6 if "Summary" in str(data) else 1e-8)


def test_far_tails_keep_their_digits():
    new = pp.fit("r ~ Gamma(3, 2); x ~ Poisson(r)", x=[4, 1]).predictive("x")
    assert new.sf(60) == pytest.approx(stats.nbinom(8, 0.8).sf(60), rel=1e-7, abs=0)


def test_moments_that_diverge():
    assert pp.fit("r ~ Gamma(1, 2); x ~ Exponential(r)").predictive("x").mean() == np.inf
    assert pp.fit("p ~ Beta(1, 1); x ~ Geometric(p)").predictive("x").mean() == np.inf
    heavy = pp.fit("r ~ Gamma(2, 2); x ~ Exponential(r)").predictive("x")
    assert (heavy.mean(), heavy.std()) == (pytest.approx(2), np.inf)
    assert np.isnan(pp.fit("s ~ HalfCauchy(1); m ~ Logistic(0, 1); x ~ Normal(m, s)").predictive("x").mean())


def test_a_support_that_moves_with_the_parameter():
    new = pp.fit("t ~ Pareto(2, 1); x ~ Uniform(0, t)", x=X).predictive("x")
    assert new.cdf([2, 4, 8]) == pytest.approx([7 / 16, 7 / 8, 1 - 0.5**7 / 8], rel=1e-9)
    assert new.support() == (0, np.inf)
    new = pp.fit("t ~ LogNormal(1, 0.5); x ~ Uniform(0, t)").predictive("x")
    exact = stats.lognorm(0.5, scale=np.e)
    assert new.sf(3) == pytest.approx(exact.expect(lambda t: 1 - 3 / t, lb=3), rel=1e-7)


def test_a_prior_that_is_not_conjugate():
    new = pp.fit("r ~ LogNormal(1, 0.5); x ~ Poisson(r)").predictive("x", rows=3)
    prior = stats.lognorm(0.5, scale=np.e)
    assert new.pmf(7) == pytest.approx(prior.expect(lambda r: stats.poisson.pmf(7, 3 * r)), rel=1e-7)
    assert new.var() == pytest.approx(3 * prior.mean() + 9 * prior.var(), rel=1e-7)
    assert new.cdf(new.median()) >= 0.5 > new.cdf(new.median() - 1)


def test_a_mixture_prior_and_a_zero_inflated_row():
    spike = pp.fit("p ~ Mixture([0.5, 0.5], [Point(0.5), Beta(1, 1)]); x ~ Bernoulli(p)").predictive("x", rows=4)
    assert spike.pmf(np.arange(5)) == pytest.approx(stats.binom.pmf(np.arange(5), 4, 0.5) / 2 + 0.1)
    post = pp.fit("w ~ Beta(1, 3); r ~ Gamma(3, 2); x ~ Mixture([w, 1 - w], [Point(0), Poisson(r)])")
    assert post.predictive("x").pmf(0) == pytest.approx(0.25 + 0.75 * (2 / 3) ** 3)
    two = post.predictive("x", rows=2)
    assert two.pmf(0) == pytest.approx(0.1 + 0.3 * (2 / 3) ** 3 + 0.6 / 8, rel=1e-7)
    assert (two.mean(), two.support()) == (pytest.approx(2.25), (0, np.inf))


def test_regression_at_new_inputs():
    generator = np.random.default_rng(0)
    design, y, at = generator.normal(size=(30, 6)), generator.normal(size=30), generator.normal(size=(3, 6))
    post = pp.fit("b ~ Flat(size=6); s ~ Density(1 / s, lower=0); mu = X @ b; y ~ Normal(mu, s)", X=design, y=y)
    fitted, (squares,) = np.linalg.lstsq(design, y)[:2]

    def exact(row, noise):
        return stats.t(
            24, row @ fitted, np.sqrt(squares / 24 * (noise + row @ np.linalg.solve(design.T @ design, row)))
        )

    assert_same(post.predictive("y", X=at[0]), exact(at[0], 1), 1e-6)
    assert_same(post.predictive("mu", X=at[0]), exact(at[0], 0), 1e-6)
    assert_same(post.predictive("y", {"X": at}), exact(at.sum(axis=0), 3), 1e-6)


def test_old_new_and_all_groups():
    post = pp.fit("p[store] ~ Beta(2, 5); k ~ Binomial(n, p[store])", STORES)
    assert_same(post.predictive("k", store="b", n=12), stats.betabinom(12, 11, 26))
    assert_same(post.predictive("k", store="z", n=12), stats.betabinom(12, 2, 5))
    assert "no such group: p['z']" in str(post.predictive("k", store="z", n=12))
    assert_same(post.predictive("p", store="z"), stats.beta(2, 5))
    n, k = np.array(STORES["n"]), np.array(STORES["k"])
    assert post.predictive("k", n=12).cdf(3) == pytest.approx(stats.betabinom(12, 2 + k, 5 + n - k).cdf(3))
    both = post.predictive("k", {"store": ["a", "z"], "n": [4, 6]})
    exact = np.convolve(stats.betabinom(4, 5, 22).pmf(np.arange(5)), stats.betabinom(6, 2, 5).pmf(np.arange(7)))
    assert both.pmf(np.arange(11)) == pytest.approx(exact, abs=1e-8)


def test_the_groups_of_a_hierarchy():
    post = pp.fit("m ~ Beta(2, 2); p[store] ~ Beta(10 * m, 10 * (1 - m)); k ~ Binomial(n, p[store])", STORES)
    n, k = np.array(STORES["n"]), np.array(STORES["k"])

    def averaged(f):
        def weighed(m):
            return m * (1 - m) * stats.betabinom.pmf(k, n, 10 * m, 10 - 10 * m).prod() * np.append(f(m), 1)

        totals = integrate.quad_vec(weighed, 0, 1, epsabs=0, epsrel=1e-10)[0]
        return totals[:-1] / totals[-1]

    new = post.predictive("k", store="z", n=8)
    assert new.pmf(2) == pytest.approx(averaged(lambda m: stats.betabinom.pmf(2, 8, 10 * m, 10 - 10 * m))[0], rel=1e-7)
    each = averaged(lambda m: stats.betabinom.pmf(2, 8, 10 * m + k, 10 - 10 * m + n - k))
    assert post.predictive("k", n=8).pmf(2) == pytest.approx(each, rel=1e-6)
    assert post.predictive("k", n=8, store="c").pmf(2) == pytest.approx(each[2], rel=1e-6)
    assert post.predictive("k", n=8).mean() == pytest.approx(8 * averaged(lambda m: (10 * m + k) / (10 + n)), rel=1e-6)


def test_a_new_statement_over_a_table():
    post = pp.fit("r ~ Gamma(3, 20); x ~ Exponential(r)", x=X)
    fleet = pl.DataFrame({"units": [3, 10, 5, 5], "years": [1.0, 0.5, 2.0, 2.0]})
    new = post.predictive("returns ~ Binomial(units, 1 - exp(-r * years))", fleet)

    def given(r):
        chances = np.repeat(-np.expm1(-r * fleet["years"].to_numpy()), fleet["units"])
        return stats.poisson_binom(chances).pmf(np.arange(24)) * stats.gamma(8, scale=1 / 30).pdf(r)

    exact = integrate.fixed_quad(lambda rates: np.transpose([given(r) for r in rates]), 0, 2, n=70)[0]
    assert new.pmf(np.arange(24)) == pytest.approx(exact, abs=1e-9)
    mean = exact @ np.arange(24)
    assert (new.mean(), new.var()) == pytest.approx((mean, exact @ (np.arange(24) - mean) ** 2), rel=1e-7)
    assert new.support() == (0, 23)
    assert_same(post.predictive("y ~ Poisson(r * years) if units > 3", fleet), stats.nbinom(8, 30 / 34.5))


def test_rows_share_the_normal_coefficients():
    post = pp.fit("a ~ Normal(0, 0.5); b ~ Normal(0, 0.3); y ~ Poisson(exp(a + b * x))")
    x = np.array([-2.0, 3.0])
    covariance = 0.25 + 0.09 * np.outer(x, x)
    means = np.exp(np.diag(covariance) / 2)
    total = post.predictive("y", {"x": x})
    assert total.var() == pytest.approx(means.sum() + means @ np.expm1(covariance) @ means, rel=1e-6)
    z, w = special.roots_hermitenorm(60)
    none = w @ np.exp(-np.exp(0.5 * z[:, None, None] + 0.3 * z[:, None] * x).sum(axis=-1)) @ w / (2 * np.pi)
    assert total.pmf(0) == pytest.approx(none, abs=1e-7)


def test_how_many_to_stock():
    demand = pp.fit("r ~ Gamma(3, 2); x ~ Poisson(r)", x=[4, 1]).predictive("x", rows=7)
    assert demand.estimate("max(estimate - x, 9 * (x - estimate))") == stats.nbinom(8, 4 / 11).ppf(0.9)
    with pytest.raises(pp.ProptoError, match="no parameter"):
        demand.estimate("(estimate - r)^2")


@pytest.mark.parametrize(
    ("what", "options", "message"),
    [
        ("kk", {}, "Did you mean k"),
        (3, {}, "with text"),
        ("k", {}, "needs a value of n"),
        ("k", {"n": 2.5}, "whole number"),
        ("k", {"n": None}, "missing"),
        ("k", {"n": [1, 2]}, "2 rows"),
        ("k", {"n": 2, "m": 1}, "does not use m"),
        ("k", {"n": 2, "rows": 0}, "rows must be"),
        ("y ~ Bernoulli(3 * p)", {}, "between 0 and 1"),
        ("y ~ Binomial(n, p)", {"n": [2, -1]}, "n = -1"),
        ("y ~ Poisson(t * p)", {"t": [1, np.inf]}, "row 2: t is infinite"),
        ("y ~ LogNormal(p, 1)", {"rows": 2}, "no exact form"),
        ("y ~ Density(p * y, lower=0, upper=1)", {}, "total 1"),
        ("p ~ Beta(1, 1)", {}, "already has p"),
        ("y ~ Poisson(p); z ~ Poisson(p)", {}, "one statement"),
    ],
)
def test_refusals(what, options, message):
    post = pp.fit("p ~ Beta(2, 5); k ~ Binomial(n, p)", STORES)
    with pytest.raises(pp.ProptoError, match=message):
        post.predictive(what, **options)


def test_categories_are_predicted_by_their_positions():
    post = pp.fit("p ~ Dirichlet([1, 1, 1]); c ~ Categorical(p)", c=["r", "g", "b", "r"])
    assert post.predictive("c").pmf([0, 1, 2]) == pytest.approx([2 / 7, 2 / 7, 3 / 7])
    assert_same(post.predictive("k ~ Binomial(10, p['r'])"), stats.betabinom(10, 3, 4))

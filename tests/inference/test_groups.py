"""Parameters per group, alone and in hierarchies."""

import numpy as np
import pytest
from inference.brute_force import Grid, assert_moments, even, graded
from scipy import special
from scipy import stats as st

import propto as pp

G = np.array(list("cabcacbcc"))
X = np.array([1.3, 0.4, 2.9, 1.7, 0.8, 2.2, 6.1, 0.9, 1.1])
K = np.array([2, 0, 7, 3, 0, 4, 9, 1, 1])


@pytest.mark.parametrize(
    "text",
    [
        "t[g] ~ Gamma(2, 1); k ~ Poisson(t[g] * x)",
        "t[g] ~ Normal(0, 2); k ~ Binomial(9, logit=t[g])",
        "t[g] ~ LogNormal(0, 1); x ~ Uniform(0, t[g])",
        "t[g] ~ Normal(0, 3); x ~ Laplace(t[g], 1)",
        "t[g] ~ Poisson(8); k ~ Binomial(t[g], 0.4)",
        "t[g] ~ Mixture([0.5, 0.5], [Point(1), Gamma(2, 1)]); k ~ Poisson(t[g])",
        "t[g] ~ Gamma(3, 1); k ~ Poisson(t[g]); x ~ Normal(t[g], 2) if k > 0",
        "t[g] ~ Normal(0, 3); s[g] ~ HalfNormal(2); x ~ Normal(t[g], s[g])",
        "t[g] ~ Gamma(2, 1); s[g] ~ Gamma(2, 1); x ~ Gamma(t[g], s[g])",
    ],
)
def test_a_batch_equals_its_groups_fitted_alone(text):
    post = pp.fit(text, {"g": G, "x": X, "k": K})
    alone = [pp.fit(text.replace("[g]", ""), {"x": X[g == G], "k": K[g == G]}) for g in "abc"]
    assert post["t"].labels == ["a", "b", "c"]
    assert post.log_evidence == pytest.approx(sum(each.log_evidence for each in alone), abs=1e-6)
    for method, *arguments in (("mean",), ("std",), ("ppf", 0.1), ("sf", 1.5), ("pdf", 2)):
        expected = [getattr(each["t"], method)(*arguments) for each in alone]
        assert getattr(post["t"], method)(*arguments) == pytest.approx(expected, abs=1e-6)
    b, c = alone[1]["t"], alone[2]["t"]
    assert_moments(post["t['b'] - t['c']"], b.mean() - c.mean(), np.hypot(b.std(), c.std()))


def test_a_picked_group_is_not_independent_of_itself():
    post = pp.fit("p[arm] ~ Beta(1, 1); k ~ Binomial(50, p[arm])", arm=list("ABC"), k=[10, 17, 6])
    law = st.beta([11, 18, 7], [41, 34, 45])
    assert post["p - p['A']"].mean() == pytest.approx(law.mean() - law.mean()[0], abs=1e-9)
    assert post["p - p['A']"].var() == pytest.approx((law.var() + law.var()[0]) * [0, 1, 1], abs=1e-9)
    control = Grid(lambda p: st.beta.logpdf(p, 11, 41), p=even(0, 1))
    above = [control.mean(tail) for tail in law.sf(control.values["p"][:, None]).T]
    assert post.prob("p > p['A']") == pytest.approx([0, *above[1:]], abs=1e-7)
    assert post["max(p['A'], p['B'])"].cdf(0.3) == pytest.approx(law.cdf(0.3)[:2].prod(), abs=1e-7)
    least = law.sf(control.values["p"][:, None])[:, 1:].prod(axis=1)
    assert post.prob("p['A'] < min(p['B'], p['C'])") == pytest.approx(control.mean(least), abs=1e-6)


def test_a_group_with_no_rows_keeps_its_prior():
    found = pp.fit("t[g] ~ Cauchy(0, 1); x ~ Uniform(t[g] - 1, t[g] + 1) if ok", g=[1, 2], x=[2, 5], ok=[1, 0])["t"]
    assert found.mean() == pytest.approx([np.log(5) / 2 / (np.arctan(3) - np.pi / 4), np.nan], nan_ok=True)
    assert found.ppf(0.75)[1] == pytest.approx(1)


def assert_mixes(found, grid, laws):
    """Each group's posterior is its law given the shared parameters, averaged over those."""
    means = np.array([grid.mean(law.mean()) for law in laws])
    sds = np.sqrt([grid.mean(law.var() + (law.mean() - mean) ** 2) for law, mean in zip(laws, means, strict=True)])
    assert (found.mean() - means) / sds == pytest.approx(0, abs=1e-6)
    assert found.std() == pytest.approx(sds, rel=1e-6)
    assert [grid.mean(law.cdf(x)) for law, x in zip(laws, found.ppf(0.9), strict=True)] == pytest.approx(
        [0.9] * len(laws), abs=1e-6
    )


@pytest.mark.parametrize(
    ("n", "k"),
    [([20, 35, 9], [3, 21, 1]), ([10, 30, 5], [0, 0, 0]), ([100] * 3, [30] * 3), ([12, 0, 7], [5, 0, 7]), ([14], [4])],
    ids=["spread", "all zero", "no overdispersion", "no trials", "single"],
)
def test_a_hierarchy_of_rates(n, k):
    text = "m ~ Beta(2, 2); c ~ Gamma(3, 0.1); p[g] ~ Beta(mean=m, concentration=c); k ~ Binomial(n, p[g])"
    post, rows = pp.fit(text, g=np.arange(len(n)), n=n, k=k), list(zip(n, k, strict=True))
    grid = Grid(
        lambda m, c: (
            st.beta.logpdf(m, 2, 2)
            + st.gamma.logpdf(c, 3, 0, 10)
            + sum(st.betabinom.logpmf(k, n, m * c, (1 - m) * c) for n, k in rows)
        ),
        m=even(0, 1, graded(1e-5, 0.1, 6), panels=12),
        c=graded(1e-3, 400, 14),
    )
    m, c = grid.values.values()
    assert post.log_evidence == pytest.approx(grid.log_mass, abs=1e-6)
    assert_moments(post["m"], *grid.moments(m))
    assert_moments(post["c"], *grid.moments(c))
    assert_mixes(post["p"], grid, [st.beta(m * c + k, (1 - m) * c + n - k) for n, k in rows])


def test_a_hierarchy_with_a_shared_sd_and_a_slope():
    priors = "mu ~ Normal(0, 3); b ~ Normal(0, 2); tau ~ HalfNormal(1); s ~ HalfNormal(1)"
    post = pp.fit(f"{priors}; a[g] ~ Normal(mu, tau); x ~ Normal(a[g] + b * k, s)", g=G, x=X, k=K)
    design = np.column_stack([G == "a", G == "b", G == "c", K]).astype(float)

    def covariances(tau, s):
        """Of the three intercepts and the slope, and of the data."""
        prior = (
            np.pad(np.full((3, 3), 9.0), (0, 1))
            + np.diag([0, 0, 0, 4])
            + np.multiply.outer(tau**2, np.diag([1, 1, 1, 0]))
        )
        return prior, design @ prior @ design.T + np.multiply.outer(s**2, np.eye(9))

    def log_density(tau, s):
        whole = covariances(tau, s)[1]
        likelihood = -(np.linalg.slogdet(2 * np.pi * whole)[1] + np.linalg.inv(whole) @ X @ X) / 2
        return st.halfnorm.logpdf(tau) + st.halfnorm.logpdf(s) + likelihood

    grid = Grid(log_density, tau=even(0, 7, 0.3, panels=7), s=graded(0.1, 7, 8))
    prior, whole = covariances(**grid.values)
    gain = prior @ design.T @ np.linalg.inv(whole)
    mean, variance = gain @ X, np.diagonal(prior - gain @ design @ prior, axis1=-2, axis2=-1)
    laws = [st.norm(mean[..., j], np.sqrt(variance[..., j])) for j in range(4)]
    assert post.log_evidence == pytest.approx(grid.log_mass, abs=1e-6)
    assert_moments(post["tau"], *grid.moments(grid.values["tau"]))
    assert_mixes(post["a"], grid, laws[:3])
    assert post.prob("b > 0.3") == pytest.approx(grid.mean(laws[3].sf(0.3)), abs=1e-6)
    assert post["a['a'] - a['b']"].mean() == pytest.approx(grid.mean(mean[..., 0] - mean[..., 1]), abs=1e-6)


def test_a_hierarchy_whose_groups_need_quadrature():
    post = pp.fit("mu ~ Normal(0, 1); a[g] ~ Normal(mu, 0.7); k ~ Binomial(9, logit=a[g])", g=[1, 2], k=[0, 7])
    span = even(-8, 7, panels=8)
    grid = Grid(
        lambda mu, a, b: (
            st.norm.logpdf(mu)
            + sum(st.norm.logpdf(t, mu, 0.7) + st.binom.logpmf(k, 9, special.expit(t)) for t, k in ((a, 0), (b, 7)))
        ),
        mu=span,
        a=span,
        b=span,
    )
    assert post.log_evidence == pytest.approx(grid.log_mass, abs=1e-6)
    assert_moments(post["mu"], *grid.moments(grid.values["mu"]))
    assert_moments(post["a[1] - a[2]"], *grid.moments(grid.values["a"] - grid.values["b"]))
    assert post["a"].cdf(0) == pytest.approx([grid.cdf("a", 0), grid.cdf("b", 0)], abs=1e-6)


def test_intervals_cover_the_true_rates():
    rng, size = np.random.default_rng(5), 20_000
    p, n = rng.beta(3, 17, size), rng.integers(0, 25, size)
    text = "m ~ Beta(1, 1); c ~ Pareto(1.5, 1); p[g] ~ Beta(mean=m, concentration=c); k ~ Binomial(n, p[g])"
    lower, upper = pp.fit(text, g=np.arange(size), n=n, k=rng.binomial(n, p))["p"].interval(0.95)
    assert ((lower < p) & (p < upper)).mean() == pytest.approx(0.95, abs=0.01)


def test_two_parameters_in_groups_of_very_different_sizes():
    x, sizes = np.random.default_rng(1).gamma(3, 1 / 3, 1000), [1, 2, 7, 11, 41, 150, 1000]
    text = "a[g] ~ Gamma(2, 1); b[g] ~ Gamma(2, 1); x ~ Gamma(a[g], b[g])"
    found = pp.fit(text, x=np.concatenate([x[:n] for n in sizes]), g=np.repeat(sizes, sizes))["a"]

    def log_density(a, rows):
        shape, rate = 2 + len(rows) * a, 1 + rows.sum()
        inner = special.gammaln(shape) - shape * np.log(rate) - len(rows) * special.gammaln(a)
        return st.gamma.logpdf(a, 2) + a * np.log(rows).sum() + inner

    grids = [Grid(lambda a, n=n: log_density(a, x[:n]), a=graded(1e-4, 80, 200)) for n in sizes]
    assert found.mean() == pytest.approx([grid.mean(grid.values["a"]) for grid in grids], abs=1e-7)


@pytest.mark.parametrize("groups", [15, 16, 40])
def test_groups_are_not_merged_when_only_their_rows_differ(groups):
    x, y = np.tile([0.0, 1.0], groups), np.tile([0, 1], groups)
    x[1], y[4] = 0, 1
    u, weight = special.roots_hermitenorm(80)

    def log_density(b):
        logits = (2 * y - 1)[:, None, None] * (x[:, None, None] * b[:, None] + u)
        each = special.expit(logits).reshape(groups, 2, len(b), -1).prod(axis=1) @ weight / weight.sum()
        return st.norm.logpdf(b) + np.log(each).sum(axis=0)

    model = "b ~ Normal(0, 1); u[g] ~ Normal(0, 1); y ~ Bernoulli(logit=b * x + u[g])"
    post, grid = pp.fit(model, g=np.repeat(np.arange(groups), 2), x=x, y=y), Grid(log_density, b=even(-4, 9))
    assert_moments(post["b"], *grid.moments(grid.values["b"]))
    assert post.log_evidence == pytest.approx(grid.log_mass, abs=1e-6)

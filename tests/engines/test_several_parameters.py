"""Two and three parameters, against tensor grids and sums."""

import numpy as np
import pytest
from inference.brute_force import Grid, assert_agrees, assert_moments, even, graded
from scipy import special
from scipy import stats as st

import propto as pp

X = np.array([1.3, 0.4, 2.9, 1.7, 0.8, 2.2])
U = np.array([-1.0, -2, 2, 0.5, 0, 1])
K = np.array([2, 0, 7, 3, 1, 4])
DATA = {"x": X, "u": U, "k": K, "late": X > 2}


def over(density, *columns):
    return sum(density(*row) for row in zip(*columns, strict=True))


MODELS = {
    "a ~ Normal(0, 2); b ~ HalfNormal(1); x ~ Normal(a, b)": (
        lambda a, b: st.norm.logpdf(a, 0, 2) + st.halfnorm.logpdf(b) + over(lambda x: st.norm.logpdf(x, a, b), X),
        {"a": even(-8, 10, panels=24), "b": graded(0.1, 8, 12)},
    ),
    "b ~ InverseGamma(6, 4); a ~ Normal(1, var=2 * b); x ~ Normal(a * u, var=b)": (
        lambda a, b: (
            st.invgamma.logpdf(b, 6, 0, 4)
            + st.norm.logpdf(a, 1, np.sqrt(2 * b))
            + over(lambda x, u: st.norm.logpdf(x, a * u, np.sqrt(b)), X, U)
        ),
        {"a": even(-12, 12, panels=24), "b": graded(0.1, 500, 14)},
    ),
    "a ~ Gamma(3, 1); b ~ Gamma(2, 2); x ~ Gamma(a, b)": (
        lambda a, b: (
            st.gamma.logpdf(a, 3) + st.gamma.logpdf(b, 2, 0, 0.5) + over(lambda x: st.gamma.logpdf(x, a, 0, 1 / b), X)
        ),
        {"a": graded(0.01, 35, 20), "b": graded(1e-4, 25, 24)},
    ),
    "a ~ Normal(0, 1); b ~ Normal(0, 1); k ~ Poisson(exp(a + b * (u + 5)))": (
        lambda a, b: (
            st.norm.logpdf(a)
            + st.norm.logpdf(b)
            + over(lambda k, u: st.poisson.logpmf(k, np.exp(a + b * (u + 5))), K, U)
        ),
        {"a": even(-7, 4, panels=24), "b": even(-0.7, 1.5, panels=24)},
    ),
    "a ~ Normal(0, 1); b ~ Gamma(3, 4); x ~ Censored(LogNormal(a, b), right=late)": (
        lambda a, b: (
            st.norm.logpdf(a)
            + st.gamma.logpdf(b, 3, 0, 0.25)
            + over(lambda x: (st.lognorm.logsf if x > 2 else st.lognorm.logpdf)(x, b, 0, np.exp(a)), X)
        ),
        {"a": even(-6, 6, panels=24), "b": graded(0.1, 10, 12)},
    ),
    "a ~ Normal(0, 1); b ~ Normal(3, 1); x ~ Uniform(a, b)": (
        lambda a, b: st.norm.logpdf(a) + st.norm.logpdf(b, 3) - 6 * np.log(b - a),
        {"a": even(-8, 0.4, panels=10), "b": even(2.9, 11, panels=10)},
    ),
    "a ~ Normal(0.3, 1); b ~ Normal(0, 1); x ~ Normal(a * b, 1)": (
        lambda a, b: st.norm.logpdf(a, 0.3) + st.norm.logpdf(b) + over(lambda x: st.norm.logpdf(x, a * b), X),
        {"a": even(-7, 7, panels=36), "b": even(-7, 7, panels=36)},
    ),
    "a ~ Normal(0, 1); b ~ Normal(0, 1); c ~ LogNormal(0, 0.2); x ~ Logistic(a + b * u, c)": (
        lambda a, b, c: (
            st.norm.logpdf(a)
            + st.norm.logpdf(b)
            + st.lognorm.logpdf(c, 0.2)
            + over(lambda x, u: -2 * np.log(2 * np.cosh((x - a - b * u) / (2 * c))) - np.log(c), X, U)
        ),
        {"a": even(-5, 7, panels=8), "b": even(-5, 6, panels=8), "c": graded(0.2, 4, 3)},
    ),
}


@pytest.mark.parametrize("text", MODELS)
def test_against_a_grid(text):
    log_density, edges = MODELS[text]
    post, grid = pp.fit(text, DATA), Grid(log_density, **edges)
    assert post.method != "sampling"
    assert_agrees(post, grid, 1e-6)
    assert_moments(post["a * b"], *grid.moments(grid.values["a"] * grid.values["b"]))


@pytest.mark.parametrize("prior", ["DiscreteUniform(1, 11)", "Uniform(0, 11)"])
def test_a_change_point(prior):
    y, tau = np.array([1, 0, 2, 1, 3, 1, 5, 2, 6, 4, 7, 3]), np.arange(1, 12)
    text = f"tau ~ {prior}; a ~ Gamma(2, 1); b ~ Gamma(2, 1); y ~ Poisson(where(t < tau, a, b))"
    post = pp.fit(text, t=np.arange(12), y=y)
    shapes, rates = 2 + np.array([y.cumsum()[:-1], y.sum() - y.cumsum()[:-1]]), 1 + np.array([tau, 12 - tau])
    logs = (special.gammaln(shapes) - shapes * np.log(rates)).sum(axis=0) - special.gammaln(y + 1).sum() - np.log(11)
    mass = special.softmax(logs)
    assert post.log_evidence == pytest.approx(special.logsumexp(logs), abs=1e-7)
    assert post["tau"].cdf(tau) == pytest.approx(mass.cumsum(), abs=1e-7)
    assert post["a"].cdf(1.5) == pytest.approx(mass @ st.gamma.cdf(1.5 * rates[0], shapes[0]), abs=1e-6)
    assert post["b / a"].mean() == pytest.approx(mass @ (shapes[1] / rates[1] * rates[0] / (shapes[0] - 1)), abs=1e-6)


def test_an_unknown_number_of_trials():
    post, n = pp.fit("n ~ Poisson(15); p ~ Beta(2, 3); k ~ Binomial(n, p)", k=K), np.arange(7, 90)
    alpha, beta = 2 + K.sum(), 3 + 6 * n - K.sum()
    ways = np.log(special.comb(n[:, None], K)).sum(axis=1)
    mass = special.softmax(st.poisson.logpmf(n, 15) + ways + special.betaln(alpha, beta))
    assert post["n"].pmf(n) == pytest.approx(mass, abs=1e-8)
    assert post["n * p"].mean() == pytest.approx(mass @ (n * alpha / (alpha + beta)), abs=1e-7)
    assert post.prob("n * p < 3") == pytest.approx(mass @ st.beta.cdf(3 / n, alpha, beta), abs=1e-6)


def test_a_spike_and_slab_with_an_unknown_sd():
    post = pp.fit("m ~ Mixture([0.9, 0.1], [Point(0), Normal(0, 2)]); s ~ HalfNormal(2); x ~ Normal(m, s)", x=X)

    def given(m, s):
        return st.halfnorm.logpdf(s, 0, 2) + over(lambda x: st.norm.logpdf(x, m, s), X)

    spike = Grid(lambda s: given(0, s), s=graded(0.1, 16, 12))
    slab = Grid(lambda m, s: st.norm.logpdf(m, 0, 2) + given(m, s), m=even(-9, 11, panels=24), **spike.edges)
    share = special.expit(np.log(9) + spike.log_mass - slab.log_mass)
    assert post.prob("m == 0") == pytest.approx(share, abs=1e-7)
    assert post["m / s"].mean() == pytest.approx((1 - share) * slab.mean(slab.values["m"] / slab.values["s"]), abs=1e-6)


def test_an_offset_of_a_billion():
    z = np.array([1.25, 0.5, 3, -2, 1, 0.75])
    post = pp.fit("m ~ Normal(1e9, 2); s ~ HalfNormal(1); x ~ Cauchy(m, s)", x=1e9 + z)
    grid = Grid(
        lambda m, s: st.norm.logpdf(m, 0, 2) + st.halfnorm.logpdf(s) + over(lambda x: st.cauchy.logpdf(x, m, s), z),
        m=even(-11, 11, even(0, 2, panels=30), panels=22),
        s=graded(0.003, 7, 12),
    )
    assert_moments(post["m - 1e9"], *grid.moments(grid.values["m"]))
    assert_moments(post["s"], *grid.moments(grid.values["s"]))


def test_two_rows_under_the_reference_prior_give_a_cauchy():
    post = pp.fit("m ~ Flat(); s ~ Density(1/s, lower=0); x ~ Normal(m, s)", x=[1, 4])
    assert post.method == "closed form"
    assert [post["m"].mean(), post["s"].mean()] == pytest.approx([np.nan, np.inf], nan_ok=True)
    assert post["m"].interval(0.9) == pytest.approx(st.cauchy(2.5, 1.5).interval(0.9))

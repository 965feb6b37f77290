"""Quadrature and summation, against fixed grids, long sums and formulas."""

import numpy as np
import pytest
from inference.brute_force import Grid, assert_agrees, assert_moments, even, graded
from numpy import inf, nan
from scipy import special
from scipy import stats as st

import propto as pp

X = np.array([1.3, 0.4, 2.9, 1.7, 0.8])
K = np.array([4, 9, 6])


def total(logs):
    return logs.sum(axis=0)


x, k = X[:, None], K[:, None]
CONTINUOUS = {
    "t ~ Cauchy(0, 2); x ~ Uniform(t - 2, t + 1)": (
        lambda t: st.cauchy.logpdf(t, 0, 2) - 5 * np.log(3),
        even(1.9, 2.4),
    ),
    "t ~ LogNormal(0, 1); x ~ Uniform(t / 10, t^2)": (
        lambda t: st.lognorm.logpdf(t, 1) - 5 * np.log(t**2 - t / 10),
        even(2.9**0.5, 4),
    ),
    "t ~ Normal(0, 3); x ~ Truncated(Logistic(0, 1), lower=t)": (
        lambda t: st.norm.logpdf(t, 0, 3) + total(st.logistic.logpdf(x) - st.logistic.logsf(t)),
        even(-30, 0.4),
    ),
    "t ~ Laplace(1, 2); x ~ Laplace(t, 0.3)": (
        lambda t: st.laplace.logpdf(t, 1, 2) + total(st.laplace.logpdf(x, t, 0.3)),
        even(-4, 7, X, 1),
    ),
    "t ~ Normal(0, 2); x ~ Normal(max(t, 1), 1)": (
        lambda t: st.norm.logpdf(t, 0, 2) + total(st.norm.logpdf(x, np.maximum(t, 1))),
        even(-20, 8, 1),
    ),
    "t ~ Gamma(3, 1); x ~ Normal(floor(t), 1)": (
        lambda t: st.gamma.logpdf(t, 3) + total(st.norm.logpdf(x, np.floor(t))),
        even(0, 10),
    ),
    "t ~ Normal(100, 500); x ~ Normal(abs(t) - 700, 0.001)": (
        lambda t: st.norm.logpdf(t, 100, 500) + total(st.norm.logpdf(x, abs(t) - 700, 0.001)),
        np.r_[even(-701.43, -701.41), even(701.41, 701.43)],
    ),
    "t ~ Uniform(-50, 50); x ~ Cauchy(t, 0.0001)": (
        lambda t: total(st.cauchy.logpdf(x, t, 1e-4)) - np.log(100),
        even(-50, 50, (x + np.r_[graded(1e-6, 50), -graded(1e-6, 50)]).ravel()),
    ),
    "t ~ Gamma(0.2, 1); x ~ Logistic(t, 2)": (
        lambda t: st.gamma.logpdf(t, 0.2) + total(st.logistic.logpdf(x, t, 2)),
        graded(1e-70, 60, 300),
    ),
    "t ~ HalfCauchy(1); x ~ Logistic(0, t)": (
        lambda t: st.halfcauchy.logpdf(t) + total(st.logistic.logpdf(x, 0, t)),
        graded(1e-3, 1e6),
    ),
    "t ~ Uniform(-pi, pi); x ~ VonMises(t, 0.4)": (
        lambda t: total(st.vonmises.logpdf(x, 0.4, t)) - np.log(2 * np.pi),
        even(-np.pi, np.pi),
    ),
    "t ~ LogNormal(0, 1); x ~ Censored(Weibull(t, 2), right=late)": (
        lambda t: (
            st.lognorm.logpdf(t, 1)
            + total(np.where(x > 1.5, st.weibull_min.logsf(x, t, 0, 2), st.weibull_min.logpdf(x, t, 0, 2)))
        ),
        graded(1e-5, 30),
    ),
    "t ~ Beta(2, 3); x ~ Mixture([t, 1 - t], [Exponential(2), Gumbel(2, 1)])": (
        lambda t: (
            st.beta.logpdf(t, 2, 3) + total(np.log(t * st.expon.pdf(x, 0, 0.5) + (1 - t) * st.gumbel_r.pdf(x, 2)))
        ),
        even(0, 1),
    ),
}


@pytest.mark.parametrize("text", CONTINUOUS)
def test_a_continuous_parameter(text):
    log_density, edges = CONTINUOUS[text]
    assert_agrees(pp.fit(text, {"x": X, "late": X > 1.5}), Grid(log_density, t=edges), 1e-8)


def test_a_weight_multiplies_its_rows_log_likelihood_and_zero_drops_its_bound():
    weights = np.array([0.5, 2.25, 0, 1, 3])
    post = pp.fit("t ~ LogNormal(0, 1); x ~ Uniform(0, t)", x=X, weights=weights)
    assert_agrees(post, Grid(lambda t: st.lognorm.logpdf(t, 1) - 6.75 * np.log(t), t=graded(1.7, 1e3)), 1e-8)


DISCRETE = {
    "n ~ DiscreteUniform(3, 40); k ~ Binomial(n, 0.3)": lambda n: (
        st.randint.logpmf(n, 3, 41) + total(st.binom.logpmf(k, n, 0.3))
    ),
    "n ~ Geometric(0.01); k ~ DiscreteUniform(1, n)": lambda n: (
        st.geom.logpmf(n, 0.01) + total(st.randint.logpmf(k, 1, n + 1))
    ),
    "n ~ Poisson(20000); k ~ Binomial(n, 0.001)": lambda n: (
        st.poisson.logpmf(n, 20000) + total(st.binom.logpmf(k, n, 0.001))
    ),
    "n ~ Binomial(60, 0.5); k ~ Hypergeometric(60, n, 12)": lambda n: (
        st.binom.logpmf(n, 60, 0.5)
        + total(st.hypergeom.logpmf(k, 60, np.minimum(n[:61], 60), 12))[np.minimum(n, 61) - 1]
    ),
    "n ~ Choice([2, 7, 30], [0.5, 0.1, 0.4]); k ~ Poisson(n)": lambda n: (
        np.log(0.5 * (n == 2) + 0.1 * (n == 7) + 0.4 * (n == 30)) + total(st.poisson.logpmf(k, n))
    ),
}


@pytest.mark.parametrize("text", DISCRETE)
def test_a_discrete_parameter(text):
    n, post = np.arange(1, 25_000), pp.fit(text, k=K)
    with np.errstate(all="ignore"):
        logs = DISCRETE[text](n)
    mass, found = special.softmax(logs), post["n"]
    assert post.log_evidence == pytest.approx(special.logsumexp(logs), abs=1e-8)
    assert_moments(found, mass @ n, np.sqrt(mass @ (n - mass @ n) ** 2), 1e-8)
    assert found.mode() == n[mass.argmax()]
    assert list(found.ppf([0.03, 0.5, 0.97])) == list(n[np.searchsorted(mass.cumsum(), [0.03, 0.5, 0.97])])
    assert found.pmf([found.mode(), found.mode() + 0.5]) == pytest.approx([mass.max(), 0], rel=1e-8)
    assert post["sqrt(n)"].mean() == pytest.approx(mass @ np.sqrt(n), rel=1e-8)
    assert post.prob("floor(n / 2) == n / 2 and n < 40") == pytest.approx(mass[1:38:2].sum(), abs=1e-9)


@pytest.mark.parametrize(
    ("prior", "power", "end"), [("DiscreteUniform(1, 1e8)", 3, 1e8), ("Mass(1/n, lower=1)", 4, inf)]
)
def test_long_ranges_match_the_zeta_function(prior, power, end):
    def tail(power, start):
        return special.zeta(power, start) - (special.zeta(power, end + 1) if end < inf else 0)

    found = pp.fit(f"n ~ {prior}; k ~ DiscreteUniform(1, n)", k=K)["n"]
    assert found.mean() == pytest.approx(tail(power - 1, 9) / tail(power, 9), rel=1e-9)
    points = np.array([9, 50, 123_456])
    assert found.sf(points) == pytest.approx(tail(power, points + 1) / tail(power, 9), rel=1e-7, abs=0)


def test_a_mass_that_swings_between_neighbours():
    text = "n ~ DiscreteUniform(1, top); x ~ Normal(n - 7 * floor(n / 7), 0.1)"
    assert pp.fit(text, x=3, top=70_000)["n"].pmf([3, 4]) == pytest.approx([1e-4, 0], abs=1e-14)
    post = pp.fit("n ~ Geometric(0.001); x ~ Normal(n - 2 * floor(n / 2), 0.05)", x=0)
    assert_moments(post["n"], 2 / (1 - 0.999**2), 2 * 0.999 / (1 - 0.999**2), 1e-8)
    with pytest.raises(pp.ProptoError, match="too rough"):
        pp.fit(text, x=3, top=1e8)


def test_a_point_mass_beside_a_density():
    post = pp.fit("t ~ Mixture([0.7, 0.3], [Point(1), Cauchy(0, 1)]); x ~ Normal(t, 2)", x=X)
    slab = Grid(lambda t: st.cauchy.logpdf(t) + total(st.norm.logpdf(x, t, 2)), t=even(-12, 12))
    masses = np.array([0.7 * st.norm.pdf(X, 1, 2).prod(), 0.3 * np.exp(slab.log_mass)])
    spike, rest = masses / masses.sum()
    assert post.log_evidence == pytest.approx(np.log(masses.sum()), abs=1e-9)
    assert [post.prob("t == 1"), post["t"].pmf(1), post["t"].median()] == pytest.approx([spike, spike, 1], abs=1e-9)
    assert post.prob("t < 1") == pytest.approx(rest * slab.cdf("t", 1), abs=1e-9)
    assert post["exp(t)"].mean() == pytest.approx(spike * np.e + rest * slab.mean(np.exp(slab.values["t"])), rel=1e-8)


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (-1e12, 1024), (0, 1e-30), (0, 1e30)])
def test_units_change_nothing(shift, scale):
    z = np.array([1.25, 0.5, 3, -2])
    grid = Grid(
        lambda t: st.logistic.logpdf(t, 0, 4) + total(st.t.logpdf(z[:, None], 3, t)), t=even(-90, 90, panels=180)
    )
    post = pp.fit("t ~ Logistic(c, 4 * s); x ~ StudentT(3, t, s)", x=shift + scale * z, c=shift, s=scale)
    mean, sd = grid.moments(grid.values["t"])
    assert_moments(post["t"], shift + scale * mean, scale * sd, 1e-8)
    assert post.log_evidence == pytest.approx(grid.log_mass - 4 * np.log(scale), abs=1e-7)


def test_ten_trillion_trials():
    post = pp.fit("t ~ Normal(0, 3); k ~ Binomial(n, logit=t)", k=2e12, n=1e13)
    assert_moments(post["t"], np.log(1 / 4), (1e13 * 0.2 * 0.8) ** -0.5, 1e-6)  # the limit is good to 1 / sqrt(n)
    assert post.log_evidence == pytest.approx(st.norm.logpdf(np.log(1 / 4), 0, 3) - np.log(1e13 * 0.16), abs=1e-7)


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        ("Logistic(1, 2)", st.logistic(1, 2)),
        ("Gumbel(1, 2)", st.gumbel_r(1, 2)),
        ("StudentT(2.5, 1, 2)", st.t(2.5, 1, 2)),
        ("LogNormal(1, 2)", st.lognorm(2, 0, np.e)),
        ("Laplace(1, 2)", st.laplace(1, 2)),
    ],
)
def test_with_no_rows_the_prior_is_right_far_into_its_tails(prior, law):
    found = pp.fit(f"t ~ {prior}; x ~ Cauchy(t, 1)", x=[])["t"]
    assert_moments(found, law.mean(), law.std(), 1e-8)
    for tail, quantile in (("cdf", "ppf"), ("sf", "isf")):
        point = getattr(law, quantile)(1e-30)
        assert getattr(found, tail)(point) == pytest.approx(1e-30, rel=1e-6, abs=0)
        assert getattr(found, quantile)(1e-30) == pytest.approx(point, rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("prior", "query", "mean", "sd"),
    [
        ("Cauchy(1, 2)", "t", nan, inf),
        ("HalfCauchy(2)", "t", inf, inf),
        ("HalfCauchy(2)", "3 - t", -inf, inf),
        ("StudentT(2, 3, 1)", "t", 3, inf),
        ("StudentT(30, 0, 0.01)", "exp(t)", inf, inf),
        ("Lomax(1.05, 1)", "t", 20, inf),
        ("Normal(9, 1)", "1 / t", nan, inf),
        ("Normal(0, 1)", "1 / t^2", inf, inf),
        ("Normal(0, 1)", "exp(t^2)", inf, inf),
        ("Normal(0, 1)", "exp(t^2 / 3)", 3**0.5, inf),
        ("Beta(10, 2)", "t / (1 - t)", 10, inf),
        ("Beta(10, 2)", "1 / (1 - t)^2", inf, inf),
        ("Gamma(0.001, 2)", "1 / t", inf, inf),
        ("Exponential(1)", "exp(t)", inf, inf),
        ("Mass(t^-2, lower=1)", "t", inf, inf),
        ("Mass(t^-3, lower=1)", "t", special.zeta(2) / special.zeta(3), inf),
        ("Geometric(0.4)", "2^t", inf, inf),
    ],
)
def test_divergent_moments(prior, query, mean, sd):
    found = pp.fit(f"t ~ {prior}")[query]
    assert [found.mean(), found.std()] == pytest.approx([mean, sd], rel=1e-7, nan_ok=True)


@pytest.mark.parametrize("rows", [30, 300, 3000])
def test_a_heavy_tail_counts_however_faint_it_is(rows):
    """Far out, the second component explains every row, so the posterior there is a multiple of the prior."""
    likelihood = "x ~ Mixture([0.9, 0.1], [Normal(m, 1), Normal(0, 10)])"
    x = np.random.default_rng(rows).normal(2, 1, rows)
    assert pp.fit(f"m ~ HalfCauchy(1); {likelihood}", x=x)["m"].mean() == np.inf
    m = pp.fit(f"m ~ StudentT(2, 0, 1); {likelihood}", x=x)["m"]
    assert m.var() == np.inf
    assert m.mean() == pytest.approx(x.mean(), abs=3 / rows**0.5)

"""Functions of the parameters, and events, whose laws are known."""

import numpy as np
import pytest
from inference.brute_force import Grid, assert_moments, even
from numpy import inf, nan
from scipy import special
from scipy import stats as st

import propto as pp

LEVELS = np.array([[0.02, 0.3], [0.6, 0.97]])
NORMALS = "a ~ Normal(0, 1); b ~ Normal(0, 1)"
GAMMAS = "a ~ Gamma(7, 2); b ~ Gamma(5, 2)"


def prior_of(text, query):
    """With no data at all, a variable on which nothing depends would count as observed."""
    return pp.fit(f"{text}; x ~ Normal({query}, 1)", x=[])[query] if query.isalpha() else pp.fit(text)[query]


@pytest.mark.parametrize(
    ("text", "query", "law"),
    [
        ("t ~ Normal(1, 0.5)", "exp(t)", st.lognorm(0.5, 0, np.e)),
        ("t ~ Normal(1, 1)", "t^2", st.ncx2(1, 1)),
        ("t ~ Normal(1, 2)", "abs(t)", st.foldnorm(0.5, 0, 2)),
        ("t ~ Normal(0, 1)", "1 / t^2", st.levy()),
        ("t ~ Logistic(0, 1)", "expit(t)", st.uniform()),
        ("t ~ Uniform(0, 6 * pi)", "cos(t)^2", st.arcsine()),
        ("t ~ Exponential(1)", "t - floor(t)", st.truncexpon(1)),
        ("t ~ Gamma(0.001, 1)", "log(t)", st.loggamma(0.001)),
        ("t ~ Beta(9, 4)", "t / (1 - t)", st.betaprime(9, 4)),
        ("t ~ Beta(3, 1)", "logit(t)", st.genlogistic(3)),
        (NORMALS, "3 * a - 4 * b + 1", st.norm(1, 5)),
        (NORMALS, "a / b", st.cauchy()),
        (NORMALS, "max(a, b)", st.skewnorm(1)),
        (GAMMAS, "a + b", st.gamma(12, 0, 0.5)),
        (GAMMAS, "a / b", st.betaprime(7, 5)),
        (GAMMAS, "a / (a + b)", st.beta(7, 5)),
        ("a ~ Beta(3, 4); b ~ Beta(7, 5)", "a * b", st.beta(3, 9)),
        ("a ~ Beta(30, 1); b ~ Beta(12, 1)", "max(a, b)", st.beta(42, 1)),
        ("v ~ Exponential(0.5); t ~ Normal(0, var=v)", "t", st.laplace()),
        ("r ~ Gamma(1.5, 1); t ~ Exponential(r)", "t", st.lomax(1.5)),
        ("r ~ Gamma(0.7, 1); t ~ Gamma(2, r)", "t", st.betaprime(2, 0.7)),
    ],
)
def test_a_continuous_function(text, query, law):
    found = prior_of(text, query)
    mean = law.mean()
    sd = law.std() if np.isfinite(law.var()) else inf
    assert [found.mean(), found.std()] == pytest.approx([mean, sd], rel=1e-6, abs=1e-9, nan_ok=True)
    assert law.cdf(found.ppf(LEVELS)) == pytest.approx(LEVELS, abs=1e-6)
    points = np.array([-inf, law.ppf(0.7), inf, nan])
    assert found.cdf(points) == pytest.approx([0, 0.7, 1, nan], abs=1e-6, nan_ok=True)
    assert found.sf(points) == pytest.approx([1, 0.3, 0, nan], abs=1e-6, nan_ok=True)
    assert found.pdf(points) == pytest.approx([0, law.pdf(points[1]), 0, nan], rel=1e-4, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "query", "law"),
    [
        ("t ~ Exponential(0.5)", "floor(t)", st.planck(0.5)),
        ("r ~ Gamma(3, 1); n ~ Poisson(r)", "n", st.nbinom(3, 0.5)),
        ("p ~ Beta(2, 3); n ~ Binomial(9, p)", "n", st.betabinom(9, 2, 3)),
        ("a ~ Poisson(3); b ~ Poisson(5)", "a - b", st.skellam(3, 5)),
        ("a ~ Poisson(3); b ~ Poisson(5)", "a + b", st.poisson(8)),
        ("n ~ Geometric(0.4)", "n - 2 * floor(n / 2)", st.bernoulli(0.625)),
        ("w ~ Beta(1, 3); z ~ Choice([0, 1], [1 - w, w])", "z", st.bernoulli(0.25)),
    ],
)
def test_a_discrete_function(text, query, law):
    found, points = prior_of(text, query), np.arange(-3, 9, 0.5)
    assert_moments(found, law.mean(), law.std())
    assert found.ppf(LEVELS).tolist() == law.ppf(LEVELS).tolist()
    assert found.pmf(points) == pytest.approx(law.pmf(points), abs=1e-6)
    assert found.support() == law.support()


def test_a_function_with_an_atom():
    post = pp.fit("t ~ Normal(0, 1)")
    assert_moments(post["max(t, 0)"], st.norm.pdf(0), np.sqrt(0.5 - st.norm.pdf(0) ** 2))
    assert post["t * (t > 1)"].ppf([0.01, 0.6]).tolist() == [0, 0]
    assert post["min(abs(t), 1)"].ppf([0.7, 0.99]).tolist() == [1, 1]
    assert post["min(abs(t), 1)"].pmf(1) == pytest.approx(2 * st.norm.sf(1))
    spiked = pp.fit("m ~ Mixture([0.3, 0.7], [Point(1), Exponential(2)])")["3 * m"]
    assert spiked.pdf([-inf, 1.5, inf]) == pytest.approx([0, 0.7 * st.expon.pdf(1.5, 0, 1.5), 0])


def test_an_atom_between_the_integers():
    post = pp.fit("m ~ Mixture([0.3, 0.7], [Point(0.5), Poisson(3)])")
    assert [post["m"].mode(), post["2^m"].mode()] == pytest.approx([0.5, 2**0.5])
    assert post.prob("m^2 - m + 0.25 == 0") == pytest.approx(0.3)


def test_a_removable_singularity():
    found = pp.fit("t ~ Normal(0, 0.5)")["sin(t) / t"]
    assert found.mean() == pytest.approx(np.sqrt(2 * np.pi) * special.erf(8**-0.5), rel=1e-9)
    assert found.ppf(LEVELS) == pytest.approx(np.sinc(st.halfnorm.isf(LEVELS, 0, 0.5) / np.pi), abs=1e-9)


def test_moments_that_hang_on_a_discrete_tail():
    post = pp.fit("n ~ Poisson(4)")
    assert post["exp(3 * n)"].mean() == pytest.approx(np.exp(4 * np.expm1(3)), rel=1e-8)
    mean, square = (1 + 0.001 * np.expm1([0.5, 1])) ** 1000
    assert_moments(pp.fit("n ~ Binomial(1000, 0.001)")["exp(n / 2)"], mean, np.sqrt(square - mean**2), 1e-9)
    assert post["factorial(n)"].mean() == inf
    assert post["(n - 4.5)^2"].support() == (0.25, inf)


def test_a_search_among_too_many_values_is_refused():
    with pytest.raises(pp.ProptoError, match="too many separate values"):
        pp.fit("n ~ Poisson(1e9)")["log(n)"].hdi()


COUNTS = np.arange(60)


@pytest.mark.parametrize(
    ("text", "event", "chance"),
    [
        ("n ~ Poisson(4)", "n^2 - 4 * n + 4 == 0", st.poisson.pmf(2, 4)),
        ("n ~ Poisson(4)", "sin(n) > 0", st.poisson.pmf(COUNTS, 4) @ (np.sin(COUNTS) > 0)),
        ("n ~ Poisson(1e5)", "floor(n / 2) == n / 2", 0.5),
        ("m ~ Choice([0.5, 1.5, 3])", "m^2 - 3 * m + 2.25 == 0", 1 / 3),
        ("t ~ Exponential(1)", "t - floor(t) < 0.001", np.expm1(-0.001) / np.expm1(-1)),
        ("t ~ Normal(0, 1)", "t^3 > t", st.norm.sf(1) + st.norm.cdf(0) - st.norm.cdf(-1)),
        ("t ~ Normal(0, 1)", "t == 0", 0),
        ("t ~ Normal(0, 1)", "not -11 < t < 11", 2 * st.norm.sf(11)),
        (NORMALS, "0 < a < b", 1 / 8),
        (NORMALS, "a > 1 or b > 1", 1 - st.norm.cdf(1) ** 2),
        (NORMALS, "a^2 + b^2 < 2", 1 - np.exp(-1)),
        (GAMMAS, "a > 2 * b", st.betaprime.sf(2, 7, 5)),
        ("a ~ Exponential(1); b ~ Exponential(2); c ~ Exponential(4)", "b < min(a, c)", 2 / 7),
    ],
)
def test_an_event(text, event, chance):
    assert pp.fit(text).prob(event) == pytest.approx(chance, rel=2e-6, abs=0)


@pytest.mark.parametrize("prior", ["DiscreteUniform(1, 1e8)", "Normal(0, 1e5)"])
def test_a_function_that_repeats_too_often_is_refused(prior):
    with pytest.raises(pp.ProptoError, match="repeats itself"):
        pp.fit(f"t ~ {prior}").prob("sin(t) > 0.3")


def test_a_function_that_undoes_many_modes():
    post = pp.fit("t ~ Normal(0, 10); x ~ Normal(sin(t), 0.01)", x=[0.5, 0.51])
    # So wide a prior is uniform round the circle.
    grid = Grid(lambda s: st.norm.logpdf(s, 0.505, 0.01 / np.sqrt(2)) - np.log1p(-(s**2)) / 2, s=even(0.4, 0.6))
    assert_moments(post["cos(t)^2"], *grid.moments(1 - grid.values["s"] ** 2))
    ends = np.sqrt(1 - np.array(post["cos(t)^2"].interval(0.9)))
    assert [grid.cdf("s", end) for end in ends] == pytest.approx([0.95, 0.05], abs=1e-7)


def test_a_variance_that_lies_far_from_the_bulk():
    post = pp.fit("a ~ Normal(0, 0.5); b ~ Normal(0, 0.3)")
    square = np.exp(0.5) * (np.exp(0.72) + 2 * np.exp(0.045) + np.exp(1.62))
    mean = np.exp(0.125) * (np.exp(0.18) + np.exp(0.405))
    assert_moments(post["exp(a - 2 * b) + exp(a + 3 * b)"], mean, np.sqrt(square - mean**2))


def test_revenue_per_arm():
    arm, bought = np.repeat(["A", "B"], 40), np.arange(80) % np.repeat([2, 5], 40) == 0
    amount = np.where(bought, 5.0 + np.arange(80) % 7, nan)
    data, chance = {"arm": arm, "bought": bought, "amount": amount}, "p[arm] ~ Beta(1, 1); bought ~ Bernoulli(p[arm])"
    post = pp.fit(
        f"{chance}; r[arm] ~ Gamma(20, 1); amount ~ Gamma(2, r[arm]) if bought; v[arm] = 2 * p[arm] / r[arm]", data
    )

    def moment(name, k):
        count, spent = bought[arm == name].sum(), np.nansum(amount[arm == name])
        share = special.poch(1 + count, k) / special.poch(42, k)
        return share * special.poch(20 + 2 * count, -k) * (2 * (1 + spent)) ** k

    variances = [moment(name, 2) - moment(name, 1) ** 2 for name in "AB"]
    assert_moments(post["v['B'] - v['A']"], moment("B", 1) - moment("A", 1), np.sqrt(sum(variances)))
    ratio = moment("B", 1) * moment("A", -1)
    assert_moments(post["v['B'] / v['A']"], ratio, np.sqrt(moment("B", 2) * moment("A", -2) - ratio**2))
    assert post["v['B'] / v['A']"].sf(1) == pytest.approx(post.prob("v['B'] > v['A']"), abs=1e-6)

    # exp(s^2 / 2) outgrows the tail of a HalfNormal(2), whatever the data.
    spread = "m[arm] ~ Normal(0, 10); s[arm] ~ HalfNormal(2); amount ~ LogNormal(m[arm], s[arm]) if bought"
    post = pp.fit(f"{chance}; {spread}; v[arm] = p[arm] * exp(m[arm] + s[arm]^2 / 2)", data)
    assert post["v"].mean().tolist() == [inf, inf]
    assert np.isnan(post["v['B'] - v['A']"].mean())

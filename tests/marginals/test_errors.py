"""Every answer states an error, which covers its distance from the true value without being idly large."""

from functools import cache

import numpy as np
import pytest
from inference.brute_force import Grid, even
from scipy import special
from scipy import stats as st

import propto as pp
from propto.api.results import result_of
from propto.routing import switched
from propto.views.result import as_data, as_text

LEVELS = np.array([0.025, 0.5, 0.975])


def misses(marginal, law):
    """The errors of the mean, and of the rest, as shares of those that are stated."""
    rest = np.r_[marginal.std() - law.std(), marginal.ppf(LEVELS) - law.ppf(LEVELS)]
    return (
        np.array([abs(marginal.mean() - law.mean()) / marginal.error, abs(rest).max() / marginal.interval_error()])
        / law.std()
    )


def test_a_formula_has_no_error_and_a_function_of_formulas_has_a_little():
    post = pp.fit("a ~ Normal(0, 1); b ~ Normal(0, 1); r = sqrt(a^2 + b^2)")
    assert (post["a"].error, post["a"].interval_error(), post["a"].method) == (0, 0, "closed form")
    assert post["r"].method == "quadrature"
    assert 0 < post["r"].error == post.error < 1e-5
    assert (misses(post["r"], st.chi(2)) < 1).all()


def test_an_answer_from_quasi_random_points_says_so():
    ring = "a[0] * a[1] + a[1] * a[2] + a[2] * a[3] + a[3] * a[4] + a[4] * a[5] + a[5] * a[0]"
    post = pp.fit(f"a ~ Gamma(3, 1, size=6); ring = {ring}")
    found, sd = post["ring"], np.sqrt(6 * (144 - 81) + 12 * (108 - 81))
    assert found.method == "sampling"
    assert abs(found.mean() - 54) / sd < found.error == post.error < 0.003
    assert abs(found.std() - sd) / sd < found.interval_error() < 0.02
    assert "Method: closed form, with sampling for ring, error about" in str(post)
    assert "Method: sampling, error about" in str(found)


@cache
def chain(seed):
    """Four parameters with no closed form, whose logs are a Normal random walk."""
    steps = "; ".join(f"a{n} ~ LogNormal(log(a{n - 1}), 0.25)" for n in range(1, 4))
    text = f"a0 ~ LogNormal(0, 0.25); {steps}; y ~ Normal(log(a0 * a1 * a2 * a3), 1e8); w ~ Normal(log(a3), 0.5)"
    return pp.fit(f"{text}; z ~ Normal(w, 1e8)", y=[0.0], z=[0.0], seed=seed)


@pytest.mark.parametrize(
    ("question", "law"),
    [
        ("a3", st.lognorm(0.5)),
        ("a1 * a3 / a2", st.lognorm(0.25 * np.sqrt(3))),  # from the points themselves
        ("w", st.norm(0, np.sqrt(0.5))),  # exact laws, averaged over some of them
    ],
)
def test_sampled_errors_are_about_three_standard_errors(question, law):
    found = [chain(seed)[question] for seed in range(8)]
    shares = np.array([misses(each, law) for each in found])
    assert {each.method for each in found} == {"sampling"}
    assert shares.max() < 4 / 3
    assert (np.sqrt((shares**2).mean(axis=0)) > 0.03).all()


def test_the_print_covers_its_quantities_and_events():
    post = chain(0)
    result = result_of(post, of=["a3^3"], events=["a3 > 1.5", "a3 > 1e6"])
    shown = as_data(result)
    assert shown["error"] >= max(post.error, post["a3^3"].error)
    assert shown["interval_error"] >= post["a3^3"].interval_error() > post["a3^3"].error
    assert abs(shown["events"]["a3 > 1.5"] - st.lognorm(0.5).sf(1.5)) < shown["error"] / 2
    assert "a3 > 1e6  " in as_text(result)
    assert as_text(result).split("a3 > 1e6")[1].split()[0] == "<"  # no sample can show that it is 0


def test_a_nearly_normal_regression_states_the_error_of_each_way_of_answering():
    random = np.random.default_rng(2)
    which, y = np.arange(1600) % 4, random.random(1600) < 0.3
    X = np.triu(np.ones((4, 4)))[which]  # so that each sum of the last coefficients has a Beta chance, by itself
    post = pp.fit("b ~ Flat(size=4); y ~ Bernoulli(logit=X @ b)", X=X, y=y)
    hits = np.bincount(which, y)
    (a, b), (c, d) = (hits[3], 400 - hits[3]), (hits[2], 400 - hits[2])
    for question, law in {"exp(b[3])": st.betaprime(a, b), "1 - expit(b[2] + b[3])": st.beta(d, c)}.items():
        assert (misses(post[question], law) < 1).all()
    product = post["b[3] * (b[2] + b[3])"]
    right = (special.digamma(a) - special.digamma(b)) * (special.digamma(c) - special.digamma(d))
    assert abs(product.mean() - right) / product.std() < product.error < 0.01


def test_a_hierarchy_gives_an_error_for_each_group():
    k = np.array([0, 2, 9])
    post = pp.fit("m ~ Normal(0, 1); t[g] ~ Normal(m, 1); k ~ Binomial(10, logit=t[g])", g=range(3), k=k)

    def log_density(t):
        m, u = np.linspace(-8, 8, 161)[:, None], np.linspace(-14, 14, 281)
        others = [st.norm.pdf(u, m) @ st.binom.pmf(each, 10, special.expit(u)) for each in k[1:]]
        prior = (st.norm.pdf(m[:, 0]) * np.prod(others, axis=0)) @ st.norm.pdf(t, m)
        return np.log(prior) + st.binom.logpmf(k[0], 10, special.expit(t))

    grid, found = Grid(log_density, t=even(-14, 6)), post["t"]
    mean, sd = grid.moments(grid.values["t"])
    assert found.error.shape == (3,)
    assert abs(found.mean()[0] - mean) / sd < found.error[0] <= post.error < 1e-4
    assert abs(grid.cdf("t", found.median()[0]) - 0.5) < found.interval_error()[0] < 1e-3


def test_a_law_with_no_sd_has_the_error_of_its_median():
    ratio = pp.fit("a ~ Laplace(0, 1); b ~ StudentT(3, 0, 1)")["1 + a / b"]
    assert abs(ratio.median() - 1) < ratio.error < 2e-4


@pytest.mark.parametrize(
    ("top", "bottom"),
    [
        ("Normal(0, 1)", "Normal(0, 1)"),
        ("Normal(0, 3)", "Normal(1, 1)"),
        ("Normal(1, 1)", "Logistic(0, 1)"),
        ("Uniform(-1, 1)", "Normal(0, 1)"),
    ],
)
def test_the_median_of_a_symmetric_ratio_is_not_at_the_end_of_a_gap_between_nodes(top, bottom):
    ratio = pp.fit(f"a ~ {top}; b ~ {bottom}")["1 + a / b"]
    assert ratio.median() == pytest.approx(1, abs=1e-8)


def test_arviz_gets_the_chains_as_they_ran():
    random = np.random.default_rng(0)
    data = {"g": np.arange(12) % 3, "h": np.arange(12) % 4, "y": random.normal(size=12)}
    with switched("groups as coefficients"):
        post = pp.Model("a[g] ~ Cauchy(0, 1); b[h] ~ Cauchy(0, 1); y ~ Normal(a[g] + b[h], 1)").fit(data)
    (chains,) = post.joint.steps
    ran = chains.points.values["a"].reshape(4, -1, 3)
    assert np.array_equal(post.to_arviz(10**6).posterior["a"], ran)
    assert np.array_equal(post.to_arviz(400).posterior["a"], ran[:, :100])

"""Models that need nutpie, against exact values. A mean must be within 4 standard errors; `error` is 3 of them."""

import sys
from functools import cache

import numpy as np
import pytest
from scipy import stats

import propto as pp
from propto.routing import switched

CROSSED = "a[store] ~ Normal(0, 1); b[item] ~ Normal(0, 2); y ~ Normal(a[store] + b[item], 1)"


@pytest.fixture(autouse=True)
def groups_as_they_stand():
    """These groupings are so small that they would be written out as coefficients."""
    with switched("groups as coefficients"):
        yield


def assert_close(post, name, mean, sd):
    standard_error = post.error / 3 * np.asarray(sd)
    assert (np.abs(post[name].mean() - mean) < 4 * standard_error).all()
    assert (np.abs(post[name].std() - sd) < 6 * standard_error).all()


def sales():
    generator = np.random.default_rng(0)
    store, item = generator.integers(0, 4, 14), generator.integers(0, 3, 14)
    design = np.hstack([np.eye(4)[store], np.eye(3)[item]])
    return design, {"store": np.array(list("pqrs"))[store], "item": item, "y": generator.normal(1, 2, 14)}


@cache
def crossed():
    design, data = sales()
    prior = np.diag([1.0] * 4 + [4.0] * 3)
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design)
    evidence = stats.multivariate_normal(cov=design @ prior @ design.T + np.eye(14)).logpdf(data["y"])
    return pp.fit(CROSSED, data), covariance @ design.T @ data["y"], covariance, evidence


def test_crossed_groups():
    post, mean, covariance, evidence = crossed()
    sd, form = np.sqrt(np.diag(covariance)), np.array([0, 1, 0, 0, 0, 0, -1])
    assert post.method == "sampling"
    assert_close(post, "a", mean[:4], sd[:4])
    assert_close(post, "b", mean[4:], sd[4:])
    difference = stats.norm(form @ mean, np.sqrt(form @ covariance @ form))
    assert_close(post, "a['q'] - b[2]", difference.mean(), difference.std())
    assert post.prob("a['q'] > b[2]") == pytest.approx(difference.sf(0), abs=post.error * 2 / 3)
    assert post["a"].cdf(mean[:4] + sd[:4]) == pytest.approx([stats.norm.cdf(1)] * 4, abs=post.error * 2 / 3)
    assert post.log_evidence == pytest.approx(evidence, abs=0.05)


def test_crossed_groups_are_summarised_compared_and_predicted():
    post, mean, covariance, _ = crossed()
    assert post.summary().height == 7
    assert post.draws(50)["a"].shape == (50, 4)
    best = np.random.default_rng(0).multivariate_normal(mean, covariance, 200_000)[:, :4].argmax(axis=1)
    found = post["a"].compare().sort("store")["prob_best"].to_numpy()
    assert found == pytest.approx(np.bincount(best) / len(best), abs=post.error * 2 / 3)
    form = np.array([0, 1, 0, 0, 0, 0, 1])
    new = post.predictive("y", store="q", item=2)
    assert new.std() == pytest.approx(np.sqrt(1 + form @ covariance @ form), rel=post.error)


def test_a_prediction_that_involves_no_sampled_parameter_is_exact():
    counts = np.arange(14) % 4
    post = pp.fit(CROSSED + "; r ~ Gamma(2, 1); k ~ Poisson(r)", {**sales()[1], "k": counts})
    exact = stats.nbinom(2 + counts.sum(), 15 / 16)
    assert post.predictive("k").cdf(np.arange(5)) == pytest.approx(exact.cdf(np.arange(5)), abs=1e-8)


def test_nested_groups_with_an_unknown_spread():
    generator = np.random.default_rng(1)
    school, room = np.repeat(np.arange(3), 8), np.tile(np.repeat(np.arange(4), 2), 3)
    y, spreads = generator.normal(school, 1.2), np.linspace(0.005, 5, 500)
    text = "m[school] ~ Normal(0, 2); s ~ HalfNormal(1); mu[school, room] ~ Normal(m[school], s)"
    post = pp.fit(text + "; y ~ Normal(mu[school, room], 1)", y=y, school=school, room=room)
    same_school = school[:, None] == school
    covariances = [4 * same_school + s**2 * (same_school & (room[:, None] == room)) + np.eye(24) for s in spreads]
    joint = np.array([stats.multivariate_normal(cov=each).pdf(y) for each in covariances]) * stats.halfnorm.pdf(spreads)
    weight = joint / joint.sum()
    assert_close(post, "s", weight @ spreads, np.sqrt(weight @ spreads**2 - (weight @ spreads) ** 2))
    means = weight @ [(each - np.eye(24)) @ np.linalg.solve(each, y) for each in covariances]
    assert (np.abs(post["mu"].mean() - means[::2]) < 4 / 3 * post.error * post["mu"].std()).all()
    assert post.log_evidence == pytest.approx(np.log(joint.sum() * 0.01), abs=0.15)


def test_a_funnel():
    text = "v ~ Normal(0, 3); x ~ Normal(0, exp(v / 2), size=5); y ~ Bernoulli(0.5 + sin(X @ x) / 1e9)"
    post = pp.fit(text, X=np.ones((1, 5)), y=[1])
    assert "nutpie" in str(post)
    assert_close(post, "v", 0, 3)
    assert_close(post, "x[0] / exp(v / 2)", 0, 1)
    assert post.prob("v < -5") == pytest.approx(stats.norm.cdf(-5 / 3), abs=post.error / 3)


def test_chains_that_diverge_are_refused():
    text = (
        "a[store] ~ Normal(0, 9); b[item] ~ Normal(0, 9); y ~ Uniform(a[store] + b[item] - 7, a[store] + b[item] + 7)"
    )
    with pytest.raises(pp.ProptoError, match=r"could not be sampled reliably.*diverged.*Try"):
        pp.fit(text, sales()[1])


def test_without_nutpie_the_refusal_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "nutpie.compiled_pyfunc", None)
    with pytest.raises(pp.ProptoError, match=r"needs nutpie.*sampler extra.*pip install"):
        pp.fit(CROSSED, sales()[1])

"""Mixtures and other models with symmetries, against sums over their labellings."""

from itertools import permutations, product

import numpy as np
import pytest
from scipy import stats as st
from scipy.special import gammaln, logsumexp, softmax

import propto as pp
from propto.routing import switched


def mixture(size):
    weights = ", ".join(f"w[{n}]" for n in range(size))
    parts = ", ".join(f"Normal(m[{n}], 1)" for n in range(size))
    priors = f"w ~ Dirichlet(2, size={size}); m ~ Normal(0, 20, size={size})"
    return f"{priors}; y ~ Mixture([{weights}], [{parts}])"


def given(labels, y, size, means=0.0, alpha=2.0):
    """For each way to label the rows: the log evidence, and the posterior means of w and m."""
    member = np.asarray(labels)[..., None] == np.arange(size)
    counts, sums, alpha = member.sum(axis=1), y @ member, np.broadcast_to(alpha, size)
    precision, pull = counts + 1 / 400, sums + np.asarray(means) / 400
    logs = (pull**2 / precision - np.square(means) / 400 - np.log(400 * precision)) / 2
    logs = (logs + gammaln(alpha + counts) - gammaln(alpha)).sum(axis=1) + st.norm.logpdf(y).sum()
    return (
        logs + gammaln(alpha.sum()) - gammaln(alpha.sum() + len(y)),
        (alpha + counts) / (alpha.sum() + len(y)),
        pull / precision,
    )


def clusters(size):
    labels = np.repeat(np.arange(size), 6 + 3 * np.arange(size))
    return labels, 15.0 * labels - 20 + np.random.default_rng(0).normal(size=len(labels))


@pytest.mark.parametrize("size", [2, 3, 5])
def test_every_labelling_of_separate_components_counts(size):
    labels, y = clusters(size)
    post, (logs, _, means) = pp.fit(mixture(size), y=y), given([labels], y, size)
    assert post.log_evidence == pytest.approx(logs[0] + gammaln(size + 1), abs=0.003)
    for n in (0, size - 1):
        assert post[f"w[{n}]"].mean() == pytest.approx(1 / size, abs=1e-7)
    assert post["m[0]"].mean() == pytest.approx(post["m[1]"].mean(), abs=1e-7)
    assert post["m[0]"].mean() == pytest.approx(means.mean(), abs=0.002)
    assert post.prob("m[0] < m[1]") == pytest.approx(0.5, abs=1e-6)
    assert post[f"min({', '.join(f'm[{n}]' for n in range(size))})"].mean() == pytest.approx(means.min(), abs=0.002)
    draws = post.draws(2000, seed=0)
    assert np.mean(draws["m"][:, -1] < means.min() + 5) == pytest.approx(1 / size, abs=0.04)


def test_unequal_priors_weigh_the_labellings():
    (labels, y), means, alpha = clusters(3), [-10, 0, 5], [1, 2, 3]
    logs, w, m = given([np.array(order)[labels] for order in permutations(range(3))], y, 3, means, alpha)
    text = "w ~ Dirichlet([1, 2, 3]); a ~ Normal(-10, 20); b ~ Normal(0, 20); c ~ Normal(5, 20)"
    post = pp.fit(f"{text}; y ~ Mixture([w[0], w[1], w[2]], [Normal(a, 1), Normal(b, 1), Normal(c, 1)])", y=y)
    assert post.log_evidence == pytest.approx(logsumexp(logs), abs=0.003)
    assert post["w[2]"].mean() == pytest.approx(softmax(logs) @ w[:, 2], abs=0.003 * 0.15)
    assert post["a"].mean() == pytest.approx(softmax(logs) @ m[:, 0], abs=0.003 * 12)


def test_overlapping_components_against_every_labelling_of_the_rows():
    y = np.array([-2.1, -1.4, -0.9, -0.2, 0.3, 1.1, 1.8, 2.6, 3.3])
    logs, w, m = given(list(product(range(3), repeat=len(y))), y, 3)
    post = pp.fit(mixture(3), y=y)
    assert post.log_evidence == pytest.approx(logsumexp(logs), abs=0.005)
    assert post["m[0]"].mean() == pytest.approx(softmax(logs) @ m[:, 0], abs=0.02)
    assert post["w[0] * m[0] + w[1] * m[1] + w[2] * m[2]"].mean() == pytest.approx(
        softmax(logs) @ (w * m).sum(1), abs=0.01
    )


def test_chains_count_the_labellings_that_they_never_visit():
    pytest.importorskip("nutpie")
    labels, y = clusters(2)
    with switched("importance sampling"):
        post, (logs, _, means) = pp.fit(mixture(2), y=y), given([labels], y, 2)
    assert post.log_evidence == pytest.approx(logs[0] + np.log(2), abs=0.1)
    assert post["m[0]"].mean() == pytest.approx(means.mean(), abs=0.05)
    assert post["min(m[0], m[1])"].mean() == pytest.approx(means.min(), abs=0.04)


@pytest.mark.parametrize("centre", [0, 0.01])
def test_a_product_of_ambiguous_sign_with_and_without_exact_symmetry(centre):
    y = np.array([8.2, 9.1, 8.7, 9.6, 9.0])
    post = pp.fit(f"a ~ Normal({centre}, 1); b ~ Normal(0, 2); y ~ Logistic(a * b, 0.5)", y=y)
    a, b = np.ogrid[-8:8:801j, -16:16:801j]
    logs = st.norm.logpdf(a, centre) + st.norm.logpdf(b, 0, 2) + sum(st.logistic.logpdf(v, a * b, 0.5) for v in y)
    assert post.log_evidence == pytest.approx(logsumexp(logs) + np.log(0.02 * 0.04), abs=1e-6)
    assert post["a"].mean() == pytest.approx((softmax(logs) * a).sum(), abs=1e-6)


def test_two_decay_rates_with_their_amplitudes_integrated_out():
    t = np.linspace(0, 10, 25)
    y = 5 * np.exp(-2 * t) + 3 * np.exp(-0.2 * t) + np.random.default_rng(0).normal(0, 0.05, 25)
    text = "a ~ Normal(0, 5, size=2); k ~ LogNormal(0, 1, size=2)"
    post = pp.fit(f"{text}; y ~ Normal(a[0] * exp(-k[0] * t) + a[1] * exp(-k[1] * t), 0.05)", t=t, y=y)
    slow, fast = (each.ravel() for each in np.mgrid[-1.9:-1.3:41j, 0.3:1.1:41j])
    design = np.exp(-np.exp(np.column_stack([slow, fast]))[:, None] * t[:, None])
    covariance = 25 * design @ design.mT + 0.05**2 * np.eye(25)
    logs = -(np.linalg.solve(covariance, y) @ y + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
    logs += st.norm.logpdf(slow) + st.norm.logpdf(fast)
    assert post.log_evidence == pytest.approx(logsumexp(logs) + np.log(2 * 0.015 * 0.02), abs=1e-5)
    assert post["k[0]"].mean() == pytest.approx(softmax(logs) @ (np.exp(slow) + np.exp(fast)) / 2, abs=1e-6)
    assert post["min(k[0], k[1])"].mean() == pytest.approx(softmax(logs) @ np.exp(slow), abs=1e-6)

"""Risks that follow from the law of a sum, and whole numbers that no float can hold."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import propto

HUGE = 10**400


@pytest.mark.parametrize("rows", ["Gamma(k / 2, 0.5)", "ChiSquared(k)"])
def test_a_shape_near_zero_leaves_a_risk_finite(rows):
    def mean_deviation(k):
        """Of the mean of five rows, which is Gamma(a, 2.5)."""
        a = 2.5 * k
        return 2 * math.exp(a * math.log(a) - a - special.gammaln(a)) / 2.5

    expected = integrate.quad(lambda k: mean_deviation(k) * stats.gamma.pdf(k, 3), 0, 80, epsrel=1e-11)[0]
    found = propto.risk(f"k ~ Gamma(3, 1); x ~ {rows}", "mean(x)", rows=5, loss="absolute")
    assert found.method["mean(x)"] == "exact"
    assert found.bayes_risk["mean(x)"] == pytest.approx(expected, rel=1e-6)


def test_a_true_pole_is_still_found_under_a_shape_near_zero():
    found = propto.risk("k ~ Gamma(3, 1); x ~ ChiSquared(k)", "1 / mean(x)", rows=5, loss="absolute")
    assert found.bayes_risk["1 / mean(x)"] == math.inf


def test_a_numerical_posterior_is_not_found_at_every_pair_of_nodes():
    k, u = np.linspace(0, 40, 2001)[1:, None], np.sinh(np.linspace(-11, 2.4, 1500))  # u is log(x)
    log_rows = k / 2 * (u - math.log(2)) - np.exp(u) / 2 - special.gammaln(k / 2)
    mass = np.exp(log_rows + stats.gamma.logpdf(k, 3)) * np.gradient(u)
    mean = (k * mass).sum(axis=0) / mass.sum(axis=0).clip(1e-300)
    expected = ((k - mean) ** 2 * mass).sum() / mass.sum()
    found = propto.risk("k ~ Gamma(3, 1); x ~ Gamma(k / 2, 0.5)", "bayes", rows=1)
    assert found.bayes_risk["bayes"] == pytest.approx(expected, abs=3 * found.error["bayes"] + 1e-4)


def test_the_risk_of_a_mean_of_inverse_gaussian_rows_is_exact():
    mean = stats.invgauss(1.2 / 15, scale=15)
    expected = 2 * integrate.quad(mean.cdf, 0, 1.2)[0]
    found = propto.risk("m ~ Gamma(5, 5); x ~ InverseGaussian(m, 3)", "mean(x)", rows=5, loss="absolute")
    assert found.at(m=1.2)["mean(x)"] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("huge", [HUGE, -HUGE], ids=["above", "below"])
def test_numbers_beyond_floats_are_refused(huge):
    data = {"g": ["a", "b", "a"], "x": [1, 0, 1]}
    post = propto.fit("p[g] ~ Beta(1, 1); x ~ Bernoulli(p)", data)
    for call in (
        lambda: post["p"].expected_loss(huge),
        lambda: post["p"].cdf(huge),
        lambda: post["p"].discoveries(above=huge),
        lambda: post["p"].discoveries(below=huge),
        lambda: post.check(lambda x: huge, data),
    ):
        with pytest.raises(propto.ProptoError):
            call()

"""A point mass is the mode however small its probability, so that the mode does not hang on rounding."""

import numpy as np
import pytest

import propto as pp

SPIKE = "mu ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 3)]); "
NOISE = np.random.default_rng(0).normal(size=100)


@pytest.mark.parametrize("shift", [0.6, 8])
@pytest.mark.parametrize("rest", ["x ~ Normal(mu, 1)", "s ~ HalfNormal(2); x ~ Normal(mu, s)"])
def test_the_spike_is_the_mode(rest, shift):
    post = pp.fit(SPIKE + rest, x=NOISE + shift)
    assert post["mu"].mode() == post["mu"].estimate("zero-one") == 0
    assert post["2 * mu + 1"].mode() == post["exp(mu)"].mode() == 1


def test_the_heavier_of_two_spikes_that_underflow():
    post = pp.fit("mu ~ Mixture([0.4, 0.2, 0.4], [Point(0), Point(1), Normal(0, 9)]); x ~ Normal(mu, 1)", x=NOISE + 9)
    assert post["mu"].mode() == 1


def test_the_risk_of_the_mode_is_that_of_the_spike():
    result = pp.risk(SPIKE + "x ~ Normal(mu, 1)", "map", rows=100)
    assert result.bayes_risk["map"] == pytest.approx(4.5, abs=3 * result.error["map"] + 1e-9)

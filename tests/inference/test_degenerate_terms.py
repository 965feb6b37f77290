"""Terms that are 0 times infinity, or 0 over 0, at ordinary data."""

import math

import pytest
from scipy import stats

import propto as pp


def test_an_atom_at_the_edge_of_a_familys_range_keeps_its_mass():
    assert pp.fit("t ~ Choice([0, 0.5, 1]); x ~ Bernoulli(t)", x=[1])["t"].mean() == pytest.approx(1.25 / 1.5)
    post = pp.fit("t ~ Mixture([0.3, 0.7], [Point(0), Gamma(2, 1)]); x ~ Poisson(t)", x=[0])
    assert post.log_evidence == pytest.approx(math.log(0.3 + 0.7 / 4))
    assert pp.fit("t ~ Point(0); x ~ Poisson(t)", x=[0, 0]).log_evidence == 0


def test_a_regression_on_one_row_has_an_evidence():
    post = pp.fit("t ~ Normal(0, 1.5); y ~ Normal(t * x, 2)", x=[1.3], y=[0.7])
    assert post.log_evidence == pytest.approx(stats.norm.logpdf(0.7, 0, math.hypot(1.5 * 1.3, 2)))

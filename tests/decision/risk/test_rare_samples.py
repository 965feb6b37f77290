"""Simulated risks: one that is infinite never reads as small, and one that is finite is not doubted."""

import math

import numpy as np
import pytest

import propto as pp

COUNTS = "r ~ Gamma(50, 5); x ~ Poisson(r)"
FAR_FROM_0 = "t ~ Normal(10, 1); x ~ Normal(t, 1)"


@pytest.mark.parametrize(
    ("model", "estimator", "options"),
    [
        (COUNTS, "log(median(x))", {"of": "log(r)"}),
        (COUNTS, lambda x: np.log(np.median(x)), {"of": "log(r)"}),
        ("r ~ Gamma(500, 5); x ~ Poisson(r)", lambda x: math.log(x.min()), {"of": "log(r)"}),
        ("r ~ Gamma(500, 5); x ~ Poisson(r)", "mean(log(x))", {"of": "log(r)"}),
        ("r ~ Gamma(500, 5); x ~ Poisson(r)", "1 / (median(x) - 2)", {"of": "1 / r"}),
        (COUNTS, "median(x)", {"loss": "log(estimate / r)^2"}),
        ("p ~ Beta(50, 50); x ~ Binomial(40, p)", "median(x) / (40 - median(x))", {"of": "p / (1 - p)"}),
        ("t ~ Gamma(50, 5); x ~ Mixture([1e-9, 1 - 1e-9], [Point(0), Gamma(t, 1)])", "mean(log(x))", {"of": "log(t)"}),
        (FAR_FROM_0, lambda x: 1 / x.mean(), {"of": "1 / t", "loss": "quadratic"}),
        (FAR_FROM_0, "100 / median(x)", {"loss": "(estimate - t)^4"}),
        (FAR_FROM_0, "where(max(x) > 20, 20, 100 / median(x))", {"loss": "absolute"}),
        ("t ~ StudentT(2, 0, 1); x ~ Normal(t, 1)", "0.9999 * median(x)", {}),
    ],
)
def test_an_infinite_risk_has_no_number(model, estimator, options):
    result = pp.risk(model, {"e": estimator}, rows=10, **options)
    assert not math.isfinite(result.bayes_risk["e"])
    assert result.best is None


def test_a_sum_meets_a_pole_only_at_a_whole_number():
    result = pp.risk("r ~ Gamma(500, 5); x ~ Poisson(r)", ["1 / (sum(x) - 3)", "1 / (sum(x) - 3.5)"], rows=20)
    infinite, finite = result.bayes_risk.values()
    assert infinite == result.at(r=100)["1 / (sum(x) - 3)"] == math.inf
    assert finite == pytest.approx(100**2 + 20 - 2 / 20, abs=1e-3)


def test_nor_has_it_at_one_value_or_on_the_curve():
    result = pp.risk(COUNTS, "log(median(x))", rows=10, of="log(r)")
    assert result.at(r=12)["log(median(x))"] == math.inf
    assert not np.isfinite(result.curve.risks["log(median(x))"]).any()


@pytest.mark.parametrize(
    ("model", "estimator", "options"),
    [
        (COUNTS, "log(median(x) + 0.5)", {"of": "log(r)"}),
        (COUNTS, "log(median(x))", {"of": "log(r)", "loss": "abs(estimate - log(r)) > 0.1"}),
        ("r ~ Gamma(50, 5); x ~ Truncated(Poisson(r), lower=1)", "log(median(x))", {"of": "log(r)"}),
        (FAR_FROM_0, "median(x) * (abs(median(x)) > 1)", {}),
        (FAR_FROM_0, "log(abs(median(x)))", {}),
        (FAR_FROM_0, "100 / max(median(x), 1)", {}),
        ("t ~ Gamma(30, 3); x ~ Exponential(t)", "log(2) / median(x)", {}),
        ("t ~ Cauchy(0, 1); x ~ Normal(t, 1)", "median(x)", {}),
    ],
)
def test_a_finite_risk_keeps_its_number(model, estimator, options):
    assert math.isfinite(pp.risk(model, estimator, rows=10, **options).bayes_risk[estimator])


def test_a_loss_that_was_never_seen_has_an_error():
    result = pp.risk(FAR_FROM_0, "median(x)", rows=2, loss="abs(estimate - t) > 3.2")
    assert abs(result.bayes_risk["median(x)"] - math.erfc(3.2)) <= 3 * result.error["median(x)"]


def test_a_curve_averaged_over_another_parameter():
    model = "mu ~ Normal(0, var=10 * v); v ~ InverseGamma(3, 3); x ~ Normal(mu, var=v)"
    result = pp.risk(model, ["bayes", "mean(x)"], rows=5, of="mu")
    curve = result.curve
    for name, expected in {"mean(x)": 1.5 / 5, "bayes": (5 * 1.5 + 0.01 * curve.grid**2) / 5.1**2}.items():
        assert (np.abs(curve.risks[name] - expected) <= curve.errors[name]).all()
        assert curve.risks[name] == pytest.approx(expected, rel=0.03)
    at = result.at(mu=1, v=2)["bayes"]
    assert abs(at - 10.01 / 5.1**2) <= at.error < 0.02 * at

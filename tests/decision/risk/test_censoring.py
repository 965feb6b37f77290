import numpy as np
import pytest
from scipy import stats

import propto as pp

LIVES = "r ~ Gamma(3, 2); t ~ Censored(Exponential(r), right=t >= u)"


def test_the_risk_with_one_censored_row():
    # E[Var(r | t)] over the Lomax marginal: 4 / (2 + t)^2 for a failure at t, and 3 / (2 + u)^2 for a survivor.
    exact = 96 / 5 * (2.0**-5 - 2.5**-5) + 3 / 2.5**2 * (2 / 2.5) ** 3
    found = pp.risk(LIVES, "bayes", rows=1, u=0.5)
    assert abs(found.bayes_risk["bayes"] - exact) < 4 * found.error["bayes"] < 0.02 * exact


def test_a_formula_sees_the_recorded_values():
    model = "m ~ Normal(0, 1); x ~ Censored(Normal(m, 1), left=x <= 0)"
    assert pp.risk(model, "mean(x)", rows=1).at(m=0)["mean(x)"] == pytest.approx(0.5, rel=0.02)


@pytest.mark.parametrize("design", [{"u": 1, "rows": 30}, {"u": np.linspace(0.2, 2, 30)}])
def test_power_with_limited_follow_up(design):
    lives = np.random.default_rng(5).exponential(1 / 0.6, (40_000, 30))
    failures, time = (lives < design["u"]).sum(axis=1), np.minimum(lives, design["u"]).sum(axis=1)
    expected = np.mean(stats.gamma.cdf(1, 3 + failures, scale=1 / (2 + time)) > 0.95)
    assert pp.power(LIVES, "r < 1", truth={"r": 0.6}, **design) == pytest.approx(expected, abs=0.02)


def test_no_proof_takes_censored_values_for_real_ones():
    found = pp.consistency(LIVES, "1 / mean(t)", u=1)
    assert (found.basis, found.consistent) == ("simulation", False)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LIVES.replace("t >= u", "c"), {}, "right=t >= 2"),
        (LIVES.replace(">=", ">"), {"u": 1}, "right=t >= 2"),
        (LIVES.replace("Exponential", "Poisson"), {"u": 1}, "exactly on its limit"),
        (LIVES, {}, "u needs a value"),
        (LIVES, {"looks": {"u": [1, 2]}}, "later u"),
    ],
)
def test_censoring_that_cannot_be_planned(model, options, message):
    with pytest.raises(pp.ProptoError, match=message):
        pp.power(model, "r < 1", rows=10, **options)

import numpy as np
import pytest
import sympy
from scipy import stats

import propto as pp
from propto.derivation.shrinkage import remarks

COIN, LIVES = "t ~ Beta(a, b); x ~ Bernoulli(t)", "t ~ Gamma(a, b); x ~ Exponential(t)"


@pytest.mark.parametrize(
    ("model", "of", "function", "law"),
    [
        (COIN, "t / (1 - t)", lambda t: t / (1 - t), stats.beta(5, 5)),
        (COIN, "2 - 1 / (1 - t)", lambda t: 2 - 1 / (1 - t), stats.beta(5, 5)),
        (LIVES, "1 - exp(-2 * t)", lambda t: 1 - np.exp(-2 * t), stats.gamma(6, scale=1 / 6)),
        (LIVES, "t * exp(-t)", lambda t: t * np.exp(-t), stats.gamma(6, scale=1 / 6)),
        (
            "t ~ Normal(a, var=b); x ~ Normal(t, 1)",
            "exp(-t)",
            lambda t: np.exp(-np.clip(t, -50, 50)),
            stats.norm(11 / 13, np.sqrt(4 / 13)),
        ),
    ],
)
def test_a_function_that_keeps_the_kernels_form(model, of, function, law):
    derived, values = pp.derive(model, of=of), {"a": 3, "b": 4, "x": [1, 1e-300 if model == LIVES else 0, 1]}
    mean = law.expect(function)
    assert derived.evaluate(**values) == pytest.approx(mean)
    assert derived.evaluate_variance(**values) == pytest.approx(law.expect(lambda t: (function(t) - mean) ** 2))


def test_the_odds_state_their_condition():
    derived = pp.derive(COIN, of="t / (1 - t)", rows=0)
    a, b = derived.symbols["a"], derived.symbols["b"]
    assert (derived.estimator, derived.conditions) == (a / (b - 1), (b > 1,))


@pytest.mark.parametrize(("of", "mean"), [("t - 3", sympy.oo), ("3 - t", -sympy.oo)])
def test_a_divergent_mean_keeps_its_sign(of, mean):
    assert pp.derive("t ~ Pareto(1, 1); x ~ Uniform(0, t)", rows=0, of=of).estimator == mean


def test_a_weight_just_under_one_is_not_shown_as_one():
    (line,) = remarks(pp.fit("p ~ Beta(1, 1); k ~ Binomial(999998, p)", k=3000).joint)
    assert "w = 1 - 2e-06" in line


def test_a_condition_is_not_stated_on_a_reciprocal():
    derived = pp.derive("t ~ Normal(0, 1); x ~ Normal(t, 1)", of="exp(t^2)")
    assert derived.conditions == (derived.symbols["n"] > 1,)

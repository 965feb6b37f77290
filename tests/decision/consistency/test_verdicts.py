"""A verdict from simulation needs evidence for it."""

import numpy as np
import pytest

import propto as pp

NORMAL = "t ~ Normal(1, 2); x ~ Normal(t, 1)"
ROWS = [10, 100, 1000]


@pytest.mark.parametrize(
    ("model", "estimator"),
    [
        ("t ~ DiscreteUniform(1, 20); x ~ Binomial(t, 0.5)", "max(x)"),
        ("t ~ DiscreteUniform(1, 20); x ~ Binomial(t, 0.02)", lambda x: x.max()),
        ("t ~ DiscreteUniform(50, 60); x ~ Binomial(t, 0.5)", lambda x: x.max()),
        ("t ~ Bernoulli(0.2); x ~ Normal(0.005 * t, 1)", "map"),
        (NORMAL, lambda x: x.mean() + 1 / np.log(len(x))),
        (NORMAL, lambda x: x.mean() + 5 / np.sqrt(np.log(len(x)))),
        (NORMAL, lambda x: x[: int(np.log(len(x)))].mean()),
        ("t ~ Normal(1, 2); x ~ StudentT(1.1, t, 1)", np.mean),
    ],
)
def test_a_slow_estimator_is_not_called_inconsistent(model, estimator):
    assert pp.consistency(model, estimator, rows=ROWS).consistent is not False


@pytest.mark.parametrize(
    "estimator",
    [lambda x: x.mean() + 0.012, lambda x: 1.01 * x.mean(), lambda x: max(x.mean(), -3.6)],
)
def test_a_small_or_rare_fault_is_not_called_consistent(estimator):
    assert pp.consistency(NORMAL, estimator, rows=ROWS).consistent is not True


@pytest.mark.parametrize(
    ("model", "estimator", "expected"),
    [
        (NORMAL, np.mean, True),
        ("t ~ LogNormal(0, 2); x ~ Uniform(0, t)", np.max, True),
        ("t ~ LogNormal(0, 1); x ~ Poisson(t)", np.mean, True),
        ("t ~ Poisson(3); x ~ Normal(t, 1)", lambda x: round(x.mean()), True),
        (NORMAL, lambda x: x.mean() + 0.5, False),
        (NORMAL, lambda x: abs(x.mean()), False),
        (NORMAL, np.max, False),
        (NORMAL, lambda x: 1.0, False),
    ],
)
def test_clear_cases_get_their_verdict(model, estimator, expected):
    result = pp.consistency(model, estimator, rows=ROWS)
    assert (result.consistent, result.basis) == (expected, "simulation")

import numpy as np
import pytest
import sympy
from scipy import stats

import propto as pp

NORMAL = "theta ~ Normal(1, 2); x ~ Normal(theta, 1)"
SHIFTED = "theta ~ Poisson(1); x ~ Uniform(theta, theta + 1)"


@pytest.mark.parametrize(
    ("model", "estimator"),
    [
        ("theta ~ Beta(a, a); x ~ Bernoulli(theta)", "bayes"),
        ("theta ~ Beta(a, a); x ~ Bernoulli(theta)", "median"),
        ("theta ~ Beta(1, 1); x ~ Bernoulli(theta)", "theta ~ Beta(500, 2); x ~ Bernoulli(theta)"),
        ("theta ~ Normal(b, s); x ~ Normal(theta, 1)", "bayes"),
        ("theta ~ Uniform(0, 1); x ~ Uniform(0, theta)", "bayes"),
        ("theta ~ Density(1 / theta^2, lower=1); x ~ Uniform(0, theta)", "bayes"),
        ("theta ~ Bernoulli(p); x ~ Normal(theta, 1)", "bayes"),
        ("theta ~ Gamma(a, rate); x ~ Exponential(theta)", "bayes"),
        ("theta ~ InverseGamma(a, b); x ~ Normal(0, var=theta)", "var(x)"),
        (SHIFTED, "bayes"),
        (SHIFTED, "floor(max(x))"),
        (SHIFTED, "floor(min(x))"),
        (SHIFTED, "floor(mean(x))"),
        (NORMAL, "median(x)"),
    ],
)
def test_consistent_by_proof(model, estimator):
    result = pp.consistency(model, estimator)
    assert (result.consistent, result.basis, str(result.limit)) == (True, "proof", "theta")


@pytest.mark.parametrize(
    ("model", "estimator", "limit"),
    [
        (NORMAL, "mean(x) + 0.01", "theta + 1/100"),
        (NORMAL, "abs(mean(x))", "Abs(theta)"),
        (SHIFTED, "max(x)", "theta + 1"),
        (SHIFTED, "-floor(-min(x))", "theta + 1"),
        ("theta ~ Gamma(2, 1); x ~ Poisson(theta)", "sum(x)", "oo"),
        ("theta ~ Normal(0.5, 1); x ~ Normal(theta^2, 1)", "bayes", "None"),
    ],
)
def test_inconsistent_by_proof(model, estimator, limit):
    result = pp.consistency(model, estimator)
    assert (result.consistent, result.basis, str(result.limit)) == (False, "proof", limit)


@pytest.mark.parametrize(
    ("model", "estimator"),
    [
        (SHIFTED, "floor(mean(x) - 0.5)"),  # it falls on each side of the jump half of the time
        (NORMAL, "mean(x) + sqrt(rows) * (mean(x) - median(x))"),
        ("theta ~ Normal(0, 1); x ~ Cauchy(theta, 1)", "mean(x)"),
        (NORMAL, lambda x: x[0]),
    ],
)
def test_putting_in_the_limits_is_not_taken_for_a_proof(model, estimator):
    result = pp.consistency(model, estimator, rows=[10, 100, 1000])
    assert (result.consistent, result.basis) == (False, "simulation")


def test_a_sign_that_cannot_be_learnt_does_not_matter_to_the_square():
    model = "theta ~ Normal(0.5, 1); x ~ Normal(theta^2, 1)"
    assert pp.consistency(model, "mean(x)", of="theta^2").consistent is True


def test_simulation_is_not_misled_by_a_strong_prior():
    result = pp.consistency(NORMAL, lambda x: x.sum() / (len(x) + 1e6), rows=[10, 100, 1000])
    assert result.consistent is None


def test_the_variance_condition_is_not_needed():
    result = pp.consistency("theta ~ Gamma(2, 1); x ~ Exponential(theta)")
    assert result.consistent
    assert result.expected_variance == (np.inf, False)
    value, finite = pp.consistency("theta ~ Gamma(a, 1); x ~ Exponential(theta)").expected_variance
    (a,) = value.free_symbols
    assert sympy.simplify(value - 1 / ((a - 1) * (a - 2))) == 0
    assert [bool(finite.subs(a, shape)) for shape in (2, 2.1)] == [False, True]


def test_table():
    table = pp.consistency(NORMAL, eps=0.1, rows=[10, 100, 1000]).table
    variance = 1 / (table["rows"].to_numpy() + 0.25)
    assert table["risk"].to_numpy() == pytest.approx(variance, rel=1e-9)
    gap = table["prob"].to_numpy() - 2 * stats.norm.sf(0.1 / np.sqrt(variance))
    assert (np.abs(gap) < 4 * table["prob_error"].to_numpy()).all()


def test_symbolic_inputs_allow_a_proof_but_no_simulation():
    result = pp.consistency("theta ~ Beta(a, a); x ~ Bernoulli(theta)")
    assert "There is no table" in str(result)
    with pytest.raises(pp.ProptoError, match="give a value to a"):
        pp.consistency("theta ~ Beta(a, a); x ~ Bernoulli(theta)", np.mean)


@pytest.mark.parametrize("model", ["t ~ Gamma(2, b); x ~ Exponential(t)", "t ~ Beta(2, b); x ~ Geometric(t)"])
def test_an_infinite_expected_variance_is_not_called_finite(model):
    assert pp.consistency(model).expected_variance == (sympy.oo, False)

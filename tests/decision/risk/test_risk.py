import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import propto as pp
from propto.decision.simulation.statistic import Statistic

COIN = "theta ~ Beta(a, b); x ~ Bernoulli(theta)"
COUNTS = "theta ~ Gamma(a, b); x ~ Poisson(theta)"
NORMAL = "theta ~ Normal(1, 2); x ~ Normal(theta, 1)"
WAITS = "theta ~ Gamma(3, 2); x ~ Exponential(theta)"
UNIFORM = "theta ~ Pareto(3, 1); x ~ Uniform(0, theta)"


def assert_exact(result, name, expected):
    assert result.method[name] == "exact"
    assert result.bayes_risk[name] == pytest.approx(expected, rel=1e-9, abs=0)
    assert abs(result.bayes_risk[name] - expected) <= result.error[name] + 1e-15 * expected


@pytest.mark.parametrize(("a", "b"), [(2, 3), (0.5, 0.5), (0.01, 0.02), (300, 7)])
@pytest.mark.parametrize("n", [1, 10, 5000])
def test_conjugate_risks(a, b, n):
    assert_exact(pp.risk(COIN, rows=n, a=a, b=b), "bayes", a * b / ((a + b) * (a + b + 1) * (a + b + n)))
    assert_exact(pp.risk(COUNTS, rows=n, a=a, b=b), "bayes", a / (b * (b + n)))
    assert_exact(pp.risk("t ~ Normal(a, b); x ~ Normal(t, 1)", rows=n, a=a, b=b), "bayes", 1 / (n + b**-2))


@pytest.mark.parametrize(
    ("model", "estimator", "rows", "loss", "expected"),
    [
        (NORMAL, "bayes", 10, "absolute", math.sqrt(2 / math.pi / 10.25)),
        (NORMAL, "median(x)", 3, "quadratic", 1 - math.sqrt(3) / math.pi),
        (NORMAL, "theta ~ Flat(); x ~ Normal(theta, 1)", 5, "quadratic", 1 / 5),
        (NORMAL, "mean(x)", 4, "abs(estimate - theta) > 0.5", 2 * stats.norm.sf(1)),
        (WAITS, "1 / mean(x)", 3, "quadratic", 3 * 5 / 2),
        (WAITS, "mle", 3, "quadratic", 3 * 5 / 2),
        (UNIFORM, "2 * mean(x)", 5, "quadratic", 3 / 15),
        (UNIFORM, "max(x)", 5, "quadratic", 3 * 2 / 42),
        ("v ~ InverseGamma(4, 3); x ~ Normal(0, var=v)", "mean(x^2)", 5, "quadratic", 1.5 * 2 / 5),
        ("t ~ Gamma(3, 2); x ~ Poisson(t)", "mean(x)", 4, "(estimate / t - 1)^2", 1 / 4),
        ("t ~ Bernoulli(0.5); x ~ Normal(t, 1)", "bayes", 4, "zero-one", stats.norm.sf(1)),
    ],
)
def test_exact_risks(model, estimator, rows, loss, expected):
    assert_exact(pp.risk(model, estimator, rows=rows, loss=loss), estimator, expected)


def test_a_prior_passed_by_keyword():
    assert_exact(pp.risk("t ~ prior; x ~ Bernoulli(t)", rows=4, prior=stats.beta(2, 2)), "bayes", 4 / (4 * 5 * 8))


def test_a_sum_by_convolution():
    def given(p):
        one = stats.binom.pmf(np.arange(1, 4), 3, p)
        mass = np.convolve(one, one) / one.sum() ** 2
        return mass @ (np.sqrt(np.arange(2, 7) / 2) / 3 - p) ** 2 * stats.beta.pdf(p, 2, 2)

    result = pp.risk("p ~ Beta(2, 2); x ~ Truncated(Binomial(3, p), lower=1)", {"e": "sqrt(mean(x)) / 3"}, rows=2)
    assert_exact(result, "e", integrate.quad(given, 0, 1, epsabs=1e-14)[0])


def test_the_largest_of_whole_numbers():
    total = sum((n - m) ** 2 * (m**3 - (m - 1) ** 3) / n**3 for n in range(1, 31) for m in range(1, n + 1))
    result = pp.risk("N ~ DiscreteUniform(1, 30); x ~ DiscreteUniform(1, N)", "max(x)", rows=3)
    assert_exact(result, "max(x)", total / 30)


def test_a_prior_with_no_closed_form():
    theta = np.linspace(-12, 12, 1201)
    joint = stats.norm.pdf(theta[:, None] * 0.9, theta, 0.5) * stats.logistic.pdf(theta, scale=0.3)
    means = joint @ theta / joint.sum(axis=1)
    expected = (joint * (means[:, None] - theta) ** 2).sum() / joint.sum()
    assert_exact(pp.risk("t ~ Logistic(0, 0.3); x ~ Normal(t, 1)", rows=4), "bayes", expected)


@pytest.mark.parametrize("seed", range(8))
def test_no_rival_beats_the_bayes_estimator(seed):
    rng = np.random.default_rng(seed)
    model = (
        COIN,
        COUNTS,
        "theta ~ Normal(a, b); x ~ Normal(theta, 1)",
        "theta ~ Pareto(a + 2, b); x ~ Uniform(0, theta)",
    )
    model = model[seed % 4]
    a, b, c, d = rng.uniform(0.5, 4, 4)
    rivals = ["median", "map", "mle", "mean(x)", f"(sum(x) + {c}) / (rows + {d})", f"{c / 2} * max(x)"]
    rivals.append(model.replace(", b)", ", 2 * b)"))
    result = pp.risk(model, ["bayes", *rivals], rows=int(rng.integers(2, 12)), a=a, b=b)
    for rival in rivals:
        assert result.bayes_risk[rival] + result.error[rival] + result.error["bayes"] >= result.bayes_risk["bayes"]
    assert result.best in ("bayes", None)


@pytest.mark.parametrize(
    ("model", "estimator", "rows"),
    [
        (WAITS, "1 / mean(x)", 1),
        (WAITS, "1 / mean(x)", 2),
        (NORMAL, "1 / mean(x)", 20),
        ("t ~ Beta(50, 50); x ~ Bernoulli(t)", "1 / mean(x)", 200),
        ("t ~ Gamma(30, 2); x ~ Poisson(t)", "1 / sd(x)", 40),
        ("t ~ Cauchy(0, 1); x ~ Normal(t, 1)", "0.9 * mean(x)", 4),
        ("t ~ Pareto(2, 1); x ~ Uniform(0, t)", "bayes", 4),
        ("t ~ Normal(0, 1); x ~ Cauchy(t, 1)", "mean(x)", 4),
    ],
)
def test_infinite_risks(model, estimator, rows):
    result = pp.risk(model, estimator, rows=rows)
    assert result.bayes_risk[estimator] == math.inf
    assert result.best is None


@pytest.mark.parametrize(
    ("model", "estimator"),
    [(WAITS, lambda x: 2 / (x[0] + x[1])), ("theta ~ Normal(10, 1); x ~ Normal(theta, 1)", "1 / median(x)")],
)
def test_simulation_never_calls_an_infinite_risk_finite(model, estimator):
    result = pp.risk(model, {"e": estimator}, rows=2)
    assert math.isnan(result.bayes_risk["e"])
    assert "may be infinite" in str(result)


def test_simulation_reaches_its_precision_and_names_no_winner_among_equals():
    result = pp.risk(NORMAL, {"one": lambda x: sum(x) / 2, "two": "median(x)"}, rows=2)
    assert result.method["one"] == "simulation"
    assert result.error["one"] <= 0.005 * result.bayes_risk["one"]
    assert result.bayes_risk["one"] == pytest.approx(0.5, abs=4 * result.error["one"])
    assert result.best is None


def test_common_random_numbers_show_a_difference_below_the_error():
    result = pp.risk(NORMAL, ["median(x)", "median(x) * 1.001"], rows=2)
    assert result.bayes_risk["median(x) * 1.001"] - result.bayes_risk["median(x)"] < result.error["median(x)"]
    assert result.best == "median(x)"


def test_several_parameters_and_inputs_by_row():
    model = "a ~ Normal(0, 1); b ~ Normal(0, 1); y ~ Normal(a + b * x, 1)"
    result = pp.risk(model, {"bayes": "bayes", "least": "sum(x * y) / sum(x^2)"}, x=[-1, 0, 1], of="b")
    assert result.bayes_risk["bayes"] == pytest.approx(1 / 3)
    assert result.bayes_risk["least"] == pytest.approx(1 / 2, abs=4 * result.error["least"])


def test_frequentist_risk_and_its_curve():
    result = pp.risk(COIN, ["bayes", "mean(x)", "median"], rows=10, a=2, b=3)
    k = np.arange(11)
    medians = special.betaincinv(2 + k, 13 - k, 0.5)
    expected = {
        "bayes": (2.1 + 0.5**2) / 225,
        "mean(x)": 0.021,
        "median": stats.binom.pmf(k, 10, 0.3) @ (medians - 0.3) ** 2,
    }
    assert result.at(theta=0.3) == pytest.approx(expected, rel=1e-10)
    grid = result.curve.grid
    assert result.curve.risks["bayes"] == pytest.approx((10 * grid * (1 - grid) + (2 - 5 * grid) ** 2) / 225)
    with pytest.raises(pp.ProptoError, match="from 0 to 1"):
        result.at(theta=1.3)


@pytest.mark.parametrize(
    ("model", "estimators", "options", "message"),
    [
        (NORMAL, "bayes", {}, "sample size"),
        (NORMAL, "bayes", {"rows": 2.5}, "whole number"),
        (NORMAL, "x", {"rows": 2}, r"mean\(x\)"),
        (NORMAL, "mean(x) - theta", {"rows": 2}, "not part of the sample"),
        (NORMAL, "log(mean(x))", {"rows": 2}, "no value"),
        (NORMAL, [3], {"rows": 2}, "An estimator is"),
        (NORMAL, [np.sort], {"rows": 2}, "one number"),
        (NORMAL, "t ~ Gamma(1, 1); x ~ Poisson(t)", {"rows": 2}, "no name theta"),
        (NORMAL, WAITS, {"rows": 2}, "break a rule"),
        (NORMAL, "bayes", {"rows": 2, "loss": "zero-one"}, "margin"),
        (NORMAL, "bayes", {"rows": 2, "x": [1, 2]}, "cannot be given"),
        (COIN, "bayes", {"rows": 2, "a": 1}, "b needs a value"),
        (COIN, "bayes", {"rows": 2, "a": 1, "b": -1}, "positive"),
        ("t ~ Gamma(3, 2); x ~ Censored(Exponential(t), right=c)", "bayes", {"c": [0, 1]}, "censored"),
        ("t ~ Gamma(3, 2); x ~ Exponential(t) if c", "mean(x)", {"c": [0, 1]}, "some rows only"),
        ("t ~ Flat(); x ~ Normal(t, 1)", "bayes", {"rows": 2}, "improper"),
        ("t ~ Normal(0.5, 0.01); x ~ Bernoulli(t)", "mean(x)", {"rows": 2}, "Truncated"),
        ("m ~ Normal(0, 1); s ~ Gamma(1, 1); x ~ Normal(m, s)", "bayes", {"rows": 2}, "of="),
    ],
)
def test_refusals(model, estimators, options, message):
    with pytest.raises(pp.ProptoError, match=message):
        pp.risk(model, estimators, **options)


def test_statistics_of_rows_that_stand_several_times():
    values, counts = np.array([[3.0, 1.0, 7.0, 9.0]]), np.array([[2.0, 1.0, 3.0, 0.0]])
    rows = np.array([3, 3, 1, 7, 7, 7.0])
    expected = {
        "median(x)": 5,
        "max(x) - min(x)": 6,
        "sd(x) + var(x)": rows.std(ddof=1) + rows.var(ddof=1),
        "sum(abs(x - mean(x))) / rows": np.abs(rows - rows.mean()).mean(),
        "max(mean(x > 2), 0.5)": 5 / 6,
    }
    for text, value in expected.items():
        assert Statistic(text, ["x"])({"x": values}, counts) == pytest.approx([value])
        assert Statistic(text, ["x"])({"x": rows[None]}) == pytest.approx([value])

"""Checks whose statistics use parameters, against integrals and plain simulations."""

import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from scipy import stats

import propto as pp
from propto.cli import main

X, Y = np.array([-2.0, -1, 0, 1, 2, 3]), np.array([-1.1, 0.9, -0.2, 2.4, 1.6, 4.9])
LINE = "b ~ Flat(size=2); mu = b[0] + b[1] * x; r = y - mu; y ~ Normal(mu, 1)"
COUNTS = {"g": list("bbaaacc"), "t": [1, 2, 1, 1, 3, 2, 2], "y": [0, 5, 3, 9, 11, 1, 0]}
RATES = "rate[g] ~ Gamma(2, 1); mu = rate[g] * t; gap = rate['a'] - rate['b']; y ~ Poisson(mu)"


@pytest.mark.parametrize("statistic", ["sum((y - mu)^2)", "sum(r^2)", "sum((y - [1, x] @ b)^2)", "rows * mean(r^2)"])
def test_a_chi_square_of_a_line(statistic):
    """Realised, it is the least sum of squares plus a chi-square on 2 degrees. Replicated, it is one on 6."""
    check = pp.fit(LINE, x=X, y=Y).check(statistic, x=X, y=Y, replicates=20_000)
    least = np.polyfit(X, Y, 1, full=True)[1][0]
    assert stats.kstest(check.observed - least, stats.chi2(2).cdf).pvalue > 0.001
    assert stats.kstest(check.replicated, stats.chi2(6).cdf).pvalue > 0.001
    expected = stats.chi2(2).expect(lambda extra: stats.chi2(6).sf(least + extra))
    assert check.p_value == pytest.approx(expected, abs=4 * check.error)


def test_both_values_are_at_the_same_draw():
    """The parameter's part cancels in each pair, though it swamps the rest."""
    post = pp.fit("m ~ Flat(); y ~ Normal(m, 1)", y=Y)
    plain, shifted = (post.check(statistic, y=Y) for statistic in ("max(y)", "max(y) + 1000 * m"))
    assert shifted.replicated - shifted.observed == pytest.approx(plain.replicated - Y.max(), abs=1e-9)


@pytest.mark.parametrize(
    ("statistic", "direct"),
    [
        ("sum((y - mu)^2 / mu)", lambda y, mu, rate: ((y - mu) ** 2 / mu).sum(axis=1)),
        ("max(y / t - rate[g])", lambda y, mu, rate: (y / COUNTS["t"] - mu / COUNTS["t"]).max(axis=1)),
        ("sum(y > gap + rate['c'])", lambda y, mu, rate: (y > (rate @ [1, -1, 1])[:, None]).sum(axis=1)),
    ],
)
def test_grouped_parameters_agree_with_a_plain_simulation(statistic, direct):
    rng, group, size = np.random.default_rng(1), [1, 1, 0, 0, 0, 2, 2], 200_000
    rate = rng.gamma(2 + np.bincount(group, COUNTS["y"]), 1 / (1 + np.bincount(group, COUNTS["t"])), (size, 3))
    mu = rate[:, group] * COUNTS["t"]
    realised, replicated = direct(np.array(COUNTS["y"]), mu, rate), direct(rng.poisson(mu), mu, rate)
    check = pp.fit(RATES, COUNTS).check(statistic, COUNTS, replicates=20_000)
    assert check.p_value == pytest.approx(np.mean(replicated >= realised), abs=4 * check.error)
    assert check.observed.mean() == pytest.approx(realised.mean(), abs=0.03 * realised.std())


@pytest.mark.parametrize("statistic", ["sum(mu)", "sum(y) - rate", "sum(y) - mu", "sum(y) - rate['z']", "sum(y - nu)"])
def test_a_statistic_that_is_not_one_number_of_the_data_is_refused(statistic):
    with pytest.raises(pp.ProptoError):
        pp.fit(RATES, COUNTS).check(statistic, COUNTS)


@pytest.mark.parametrize(
    ("model", "residual"),
    [
        ("a[g] ~ Normal(0, 1); m[g] = a[g] + u; y ~ Normal(m[g], 1)", "y - m"),
        ("a[g] ~ Normal(0, 1); m[g] = a[g] + u; y ~ Normal(m[g], 1)", "y - m + m['b'] - a['b'] - 5"),
        ("a[g] ~ Normal(0, 1); m = a[g] - a[h] + u; y ~ Normal(m, 1)", "y - m"),
        ("a[g] ~ Normal(0, 1); y ~ Normal(a[g] - a[h], 1)", "y - a[g] + a[h]"),
        ("e[row] ~ Normal(0, 1); y ~ Normal(e[row], 1)", "y - e"),
        ("b ~ Normal(0, 1); m = b * (g == 'a'); log(t) ~ Normal(m, 1)", "log(t) - m"),
    ],
)
def test_replicated_residuals_are_standard_normal_however_the_mean_is_written(model, residual):
    data = {**COUNTS, "h": list("acbcbab"), "u": [5, 5, 1, 1, 1, 9, 9]}
    check = pp.fit(model, data).check(f"sum(({residual})^2)", data)
    assert stats.kstest(check.replicated, stats.chi2(7).cdf).pvalue > 0.001


def test_the_plot_and_the_command():
    check = pickle.loads(pickle.dumps(pp.fit(LINE, x=X, y=Y).check("sum(r^2)", x=X, y=Y)))
    x, y = check.plot(Figure().add_subplot()).lines[-1].get_data()
    assert np.mean(y >= x) == check.p_value
    assert f"{check.p_value:.4f}" in repr(check)
    values = [f"--set={name}={','.join(map(str, each))}" for name, each in (("x", X), ("y", Y))]
    shown = json.loads(CliRunner().invoke(main, ["check", LINE, *values, "--of", "sum(r^2)", "--json"]).output)
    assert shown["p_value"] == check.p_value
    assert shown["observed"] == pytest.approx(np.median(check.observed), rel=1e-2)

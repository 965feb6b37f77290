"""Sample sizes where the power starts high, dips and rises, against the power at every size."""

import numpy as np
import pytest
from scipy import special, stats

import propto as pp

Z = stats.norm.ppf(0.95)


def normal_power(n, mean, sd, truth, spread=0.0):
    cut = (Z * np.sqrt(sd**-2 + n) - mean / sd**2) / n
    return stats.norm.sf(cut, truth, np.sqrt(1 / n + spread**2))


def past_the_last_dip(n, power, target):
    return n[power < target].max(initial=0) + 1


@pytest.mark.parametrize(
    ("mean", "sd", "truth", "spread", "target"),
    [
        (0.08, 0.03, 0.02, 0, 0.9),
        (0.3, 0.03, 0.004, 0, 0.8),  # the dip begins at ten thousand rows
        (0.08, 0.03, 0.02, 0, 0.788),  # it is shallow enough to lie between two doublings
        (0.08, 0.03, 0.05, 0, 0.8),  # it never reaches the target
        (-0.1, 0.05, 0.1, 0, 0.8),
        (0.2, 0.03, 0.03, 0.025, 0.86),
    ],
)
def test_a_normal_mean(mean, sd, truth, spread, target):
    n = np.arange(1, 3_000_000)
    expected = past_the_last_dip(n, normal_power(n, mean, sd, truth, spread), target)
    model, true = f"m ~ Normal({mean}, {sd}); y ~ Normal(m, 1)", f"Normal({truth}, {spread})" if spread else truth
    size = pp.sample_size(model, "m > 0", truth={"m": true}, power=target, vary="rows")
    assert (size, size.error, repr(size)) == (expected, 0, str(expected))


def test_counts_after_a_lucky_pilot():
    n, k = np.arange(1, 2000)[:, None], np.arange(600)
    wins = special.betaincc(34 + k, np.maximum(68 + n - k, 1), 0.2) > 0.95
    expected = past_the_last_dip(n[:, 0], (stats.binom.pmf(k, n, 0.235) * wins).sum(axis=1), 0.95)
    pilot = pp.fit("p ~ Beta(1, 1); k ~ Binomial(n, p)", k=33, n=100)
    assert 300 < expected == pp.sample_size(pilot, "p > 0.2", truth={"p": 0.235}, power=0.95)


def test_a_simulated_size_states_an_error_that_covers():
    model = "v ~ InverseGamma(1e7, 1e7); m ~ Normal(1.2, var=0.25 * v); y ~ Normal(m, var=v)"
    n = np.arange(1, 10_000)
    expected = past_the_last_dip(n, normal_power(n, 1.2, 0.5, 0.35), 0.9)
    size = pp.sample_size(model, "m > 0", truth={"m": 0.35, "v": 1}, power=0.9, vary="rows")
    assert abs(size - expected) <= size.error < expected / 3
    assert f"{size}" == str(int(size)) != repr(size)

import numpy as np
import pytest
from scipy import optimize, special, stats

import propto as pp

Y, S = np.array([28.0, 8, -3, 7]), np.array([15.0, 10, 16, 11])
MODEL = "mu ~ Normal(0, 5); tau ~ Uniform(0, 20); t[g] ~ Normal(mu, tau); y ~ Normal(t[g], s)"


@pytest.fixture(scope="module")
def effects():
    return pp.fit(MODEL, y=Y, s=S, g=range(4))["t"]


def normals(group):
    """The weights, means and sds of the group's posterior, which is Normal given tau."""
    nodes, weights = special.roots_legendre(80)
    found = []
    for tau, weight in zip(10 + 10 * nodes, weights, strict=True):
        prior = 25 + tau**2 * np.eye(4)
        total = prior + np.diag(S**2)
        gain = np.linalg.solve(total, prior[group])
        sd = np.sqrt(prior[group, group] - gain @ prior[group])
        found.append((weight * stats.multivariate_normal.pdf(Y, cov=total), gain @ Y, sd))
    weight, mean, sd = np.transpose(found)
    return weight / weight.sum(), mean, sd


def test_linex(effects):
    exact = [-10 * np.log(w @ np.exp(-m / 10 + s**2 / 200)) for w, m, s in map(normals, range(4))]
    assert effects.estimate("exp(0.1 * (estimate - t)) - 0.1 * (estimate - t) - 1") == pytest.approx(exact, abs=1e-5)


def test_lopsided_squares(effects):
    def slope(estimate, weight, mean, sd):
        z = (estimate - mean) / sd
        return weight @ (sd * (z + 2 * (z * stats.norm.cdf(z) + stats.norm.pdf(z))))

    exact = [optimize.brentq(slope, -20, 20, normals(group)) for group in range(4)]
    assert effects.estimate("where(estimate > t, 3, 1) * (estimate - t)^2") == pytest.approx(exact, abs=1e-5)


def test_the_chance_of_a_miss(effects):
    exact = [1 - w @ (stats.norm.cdf(3, m, s) - stats.norm.cdf(-1, m, s)) for w, m, s in map(normals, range(4))]
    assert effects.expected_loss(1, "abs(estimate - t) > 2") == pytest.approx(exact, abs=1e-6)


def test_a_power_far_from_zero_loses_no_digits():
    post = pp.fit("m ~ Normal(1e8, 1); x ~ Normal(m, 1)", x=1e8 + 1)
    assert post["m"].estimate("(estimate - m)^4") == pytest.approx(1e8 + 0.5, abs=1e-6)


def test_a_table_does_not_hide_an_infinite_loss():
    post = pp.fit("v ~ InverseGamma(0.5, 1); m ~ Flat(); x ~ Normal(m, var=v)", x=[0.0, 1.0])  # t with 2 df
    assert post["m + 0 * v"].expected_loss(0, "where(estimate > m, 3, 1) * (estimate - m)^2") == np.inf

"""Questions about multilevel fits, against dense algebra on a grid of the scales."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import propto as pp

MODEL = """
a ~ Normal(0, 10); su ~ HalfNormal(2); sv ~ HalfNormal(2)
u[g] ~ Normal(0, su); v[h] ~ Normal(0, sv)
y ~ Normal(a + u[g] + v[h], se)
"""
_RANDOM = np.random.default_rng(1)
G, H, SE = _RANDOM.integers(0, 7, 90), _RANDOM.integers(0, 4, 90), _RANDOM.uniform(0.3, 2, 90)
Y = 1 + _RANDOM.normal(size=7)[G] + 0.4 * _RANDOM.normal(size=4)[H] + SE * _RANDOM.normal(size=90)
DATA = {"g": G, "h": H, "se": SE, "y": Y}
DESIGN = np.column_stack([np.ones(90), np.eye(7)[G], np.eye(4)[H]])


@cache
def fitted():
    return pp.fit(MODEL, DATA)


def dense(kept=slice(None)):
    """The log evidence up to a constant; the weights of a grid of scales; and the effects' moments there."""
    su, sv = (each.ravel() for each in np.meshgrid(*[np.exp(np.linspace(-9, 3, 61))] * 2))
    prior = np.column_stack([np.full(len(su), 100.0), *[su**2] * 7, *[sv**2] * 4])
    x, y = DESIGN[kept] / SE[kept, None], Y[kept] / SE[kept]
    covariance = np.linalg.inv(x.T @ x + np.eye(12) / prior[:, None])
    mean = covariance @ (x.T @ y)
    logs = (np.linalg.slogdet(covariance)[1] - np.log(prior).sum(axis=1) - y @ y + mean @ (x.T @ y)) / 2
    logs += np.log(su * sv) - (su**2 + sv**2) / 8 - np.log(np.sqrt(2 * np.pi) * SE[kept]).sum()
    total = np.logaddexp.reduce(logs)
    return total, np.exp(logs - total), mean, covariance


def test_questions_that_are_not_linear():
    post, (_, weight, mean, covariance) = fitted(), dense()
    level, variance = mean[:, 0] + mean[:, 1], covariance[:, :2, :2].sum(axis=(1, 2))
    right = weight @ stats.norm.cdf(level / np.sqrt(1 + variance))
    assert post["Phi(a + u[0])"].mean() == pytest.approx(right, abs=0.002)
    growth = post["exp(a + u[0])"]
    assert abs(growth.mean() - weight @ np.exp(level + variance / 2)) < growth.error
    product = post["u[0] * v[0]"]
    assert abs(product.mean() - weight @ (mean[:, 1] * mean[:, 8] + covariance[:, 1, 8])) < 0.02 * product.std()


def test_a_far_tail():
    _, weight, mean, covariance = dense()
    right = weight @ stats.norm.sf(4.5, mean[:, 0], np.sqrt(covariance[:, 0, 0]))
    assert fitted().prob("a > 4.5") == pytest.approx(right, rel=0.15)

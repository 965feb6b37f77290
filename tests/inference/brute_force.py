"""Posteriors on a fixed Gauss-Legendre grid, which share nothing with propto."""

import numpy as np
import pytest
from scipy import special


def rule(edges, order=12):
    nodes, weights = np.polynomial.legendre.leggauss(order)
    edges = np.unique(edges)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


def even(lower, upper, *kinks, panels=60):
    return np.concatenate([np.linspace(lower, upper, panels + 1), np.clip(np.r_[*kinks, lower], lower, upper)])


def graded(lower, upper, panels=60):
    return np.geomspace(lower, upper, panels + 1)


class Grid:
    """`edges` gives each variable's panels, which must end wherever the density has a kink."""

    def __init__(self, log_density, order=12, **edges):
        self.log_density, self.order, self.edges = log_density, order, edges
        nodes, weights = zip(*[rule(each, order) for each in edges.values()], strict=True)
        self.values = dict(zip(edges, np.meshgrid(*nodes, indexing="ij", sparse=True), strict=True))
        with np.errstate(all="ignore"):
            logs = log_density(**self.values) + sum(map(np.log, np.meshgrid(*weights, indexing="ij", sparse=True)))
        self.log_mass = special.logsumexp(logs)
        self.mass = np.exp(logs - self.log_mass)

    def mean(self, values):
        return (self.mass * values).sum()

    def moments(self, values):
        mean = self.mean(values)
        return mean, np.sqrt(self.mean((values - mean) ** 2))

    def cdf(self, name, x):
        edges = self.edges[name]
        below = Grid(self.log_density, self.order, **self.edges | {name: np.append(edges[edges < x], x)})
        return np.exp(below.log_mass - self.log_mass)


def assert_moments(marginal, mean, sd, tolerance=1e-6):
    assert [marginal.mean(), marginal.std()] == pytest.approx([mean, sd], abs=tolerance * sd, rel=1e-15)


def assert_agrees(post, grid, tolerance, evidence=True):
    """Each of the grid's variables, the evidence, and the claimed error."""
    for name, values in grid.values.items():
        mean, sd = grid.moments(values)
        assert_moments(post[name], mean, sd, tolerance)
        assert abs(post[name].mean() - mean) <= (post.error + tolerance / 1000) * sd
        assert [grid.cdf(name, x) for x in post[name].interval(0.9)] == pytest.approx([0.05, 0.95], abs=tolerance)
    if evidence:
        assert post.log_evidence == pytest.approx(grid.log_mass, abs=10 * tolerance)

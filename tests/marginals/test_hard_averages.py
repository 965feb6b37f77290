"""Averages whose nodes converge slowly or erratically still answer, within the errors that they state."""

from functools import cache

import numpy as np
import pytest
from inference.brute_force import Grid, even, graded
from scipy import integrate, special
from scipy import stats as st

import propto as pp
from propto.numerics.refinement import refine
from propto.numerics.tolerances import PROBABILITY


def test_one_answer_that_agrees_by_luck_is_doubted_as_much_as_the_others_move():
    changes = {0: [np.nan] * 2, 1: [5e-8, 4e-6], 2: [0.0]}
    found = refine(
        lambda level, active, value: (value, np.array(changes[level]), False), None, range(3), PROBABILITY, 2
    )
    assert found.error[0] == 4e-6
    assert found.usable.all()


def test_a_coefficient_beside_a_hinge():
    random = np.random.default_rng(4)
    x = random.uniform(0, 10, 29)
    y = random.normal(np.maximum(x - 4, 0) / 18 + 1, 0.16)
    c = pp.fit("b ~ Uniform(1, 9); c ~ Normal(0, 2); y ~ Normal(max(x - b, 0) / 18 + c, 0.16)", x=x, y=y)["c"]

    def log_density(b, c):
        return st.norm.logpdf(c, 0, 2) + sum(
            st.norm.logpdf(v, np.maximum(u - b, 0) / 18 + c, 0.16) for u, v in zip(x, y, strict=True)
        )

    grid = Grid(log_density, 6, b=even(1, 9, *x, panels=16), c=even(0.4, 1.6, panels=30))
    assert [grid.cdf("c", end) for end in c.interval(0.9)] == pytest.approx([0.05, 0.95], abs=1e-6)


def test_dozens_of_groups_under_three_shared_parameters_stay_on_nodes():
    random, g = np.random.default_rng(1), np.repeat(np.arange(57), 4)
    y = random.normal(random.normal(0, 0.4, 57)[g], 0.4)
    model = (
        "a ~ Logistic(0, 0.5); t ~ Exponential(3); s ~ LogNormal(-0.9, 0.5); u[g] ~ Normal(a, t); y ~ Normal(u[g], s)"
    )
    u, means = pp.fit(model, g=g, y=y)["u"], y.reshape(57, 4).mean(axis=1)

    def log_density(a, t, s):
        rows = sum(st.norm.logpdf(mean, a, np.hypot(t, s / 2)) for mean in means)
        rows += -171 * np.log(s) - ((y - means[g]) ** 2).sum() / (2 * s**2)
        return st.logistic.logpdf(a, 0, 0.5) - 3 * t + st.lognorm.logpdf(s, 0.5, 0, np.exp(-0.9)) + rows

    grid = Grid(log_density, 10, a=even(-0.5, 0.5, panels=5), t=even(0.05, 0.9, panels=5), s=even(0.25, 0.6, panels=5))
    a, t, s = grid.values.values()
    variance = 1 / (t**-2 + 4 / s**2)
    centre = variance * (a / t**2 + 4 * means[0] / s**2)
    assert grid.mean(special.ndtr((u.median()[0] - centre) / variance**0.5)) == pytest.approx(0.5, abs=1e-6)
    assert u.mean()[0] == pytest.approx(grid.mean(centre), abs=1e-6)
    assert u.method == "quadrature"


def test_the_lesser_mean_of_two_components_that_overlap():
    y = np.random.default_rng(3).exponential(0.25, 20)
    model = "a ~ Gamma(2, 0.25); b ~ Gamma(2, 0.25); y ~ Mixture([0.5, 0.5], [Exponential(a), Exponential(b)])"
    lesser = pp.fit(model, y=y)["min(a, b)"]

    def log_density(a, b):
        rows = sum(np.log(a * np.exp(-a * each) + b * np.exp(-b * each)) for each in y)
        return rows + np.log(a * b) - (a + b) / 4

    def mass_above(x):
        return Grid(log_density, a=graded(x, 200, 24), b=graded(x, 200, 24)).log_mass

    above = np.exp([mass_above(x) - mass_above(1e-5) for x in lesser.ppf([0.025, 0.5, 0.975])])
    assert above == pytest.approx([0.975, 0.5, 0.025], abs=1e-6)


BARELY_COUPLED = "a ~ Normal(0, 1); b ~ Normal(0, 0.4); y ~ Poisson(exp(a * b / 50))"


@cache
def greater_of_two():
    """Its cdf, on a dense grid."""
    x = np.linspace(-7, 7, 2801)
    below = np.exp(-(x[:, None] ** 2) / 2 - (x / 0.4) ** 2 / 2) * st.poisson.pmf(1, np.exp(np.outer(x, x) / 50))
    for axis in (0, 1):
        below = integrate.cumulative_simpson(below, x=x, axis=axis, initial=0)
    return x, np.diag(below) / below[-1, -1]


@pytest.mark.parametrize("text", ["max(a, b)", "where(a > b, a, b)", "-min(-a, -b)", "max(a, min(b, a + 50))"])
def test_a_quantile_does_not_stick_to_a_line_of_the_grid(text):
    level = np.interp(0.02, *greater_of_two())  # lines through the peak, at 0, are in every level of the grid
    assert pp.fit(BARELY_COUPLED, y=[1])[text].ppf(level) == pytest.approx(0.02, abs=1e-4)


def test_a_printed_maximum_has_the_right_quantiles():
    (x, below), printed = greater_of_two(), str(pp.fit(f"{BARELY_COUPLED}; q = max(a, b)", y=[1]))
    row = next(line for line in printed.splitlines() if line.startswith("q  "))
    assert [*map(float, row.split()[3:])] == pytest.approx(np.interp([0.5, 0.025, 0.975], below, x), abs=1e-3)

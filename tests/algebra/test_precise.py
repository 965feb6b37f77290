from fractions import Fraction

import numpy as np
import pytest
from random_expressions import cases, mp

from propto.algebra import build
from propto.algebra.build import call, symbol
from propto.algebra.logs import ln
from propto.algebra.node import Rows
from propto.algebra.precise import magnitude, precise
from propto.algebra.program import evaluate
from propto.algebra.tables import Table

k, n, p, g, big = map(symbol, ["k", "n", "p", "g", "big"])
BINOMIAL = ln(call("choose", n, k)) + k * ln(p) + (n - k) * ln(1 - p)


def binomial(k, n, p):
    return mp.log(mp.binomial(n, k)) + k * mp.log(p) + (n - k) * mp.log(1 - mp.mpf(p))


def test_magnitude_covers_the_rounding_of_random_expressions():
    for e, function, point, _ in cases(300):
        assert abs(evaluate(e, point) - function(point)) <= 3e-15 * (1 + evaluate(magnitude(e), point)), e


def test_random_expressions_survive_cancellation():
    for e, function, point, _ in cases(200):
        value = precise(call("hold", e + big) - big, point | {"big": 1e25})
        assert float(value) == pytest.approx(float(function(point)), rel=1e-14, abs=1e-15), e


@pytest.mark.parametrize("trials", [10.0, 1e9, 1e13])
def test_a_binomial_probability(trials):
    value = precise(BINOMIAL, {"k": 0.3 * trials, "n": trials, "p": 0.3})
    assert isinstance(value, Fraction)
    assert float(value) == pytest.approx(float(binomial(0.3 * trials, trials, 0.3)), abs=1e-10)


def test_one_group_of_a_table():
    table = Table(
        {"k": np.array([1, 3e11, 0]), "n": np.array([2, 1e12, 5])}, np.array([1.0, 2, 1]), np.array([0, 1, 3])
    )
    e = build.total(Rows("rows", ("k", "n")), build.substitute(BINOMIAL, {"p": build.at("ps", g)}), g)
    value = precise(e, {"rows": table, "g": 1, "ps": np.array([0.5, 0.3])})
    assert float(value) == pytest.approx(float(2 * binomial(3e11, 1e12, 0.3) + binomial(0, 5, 0.3)), abs=1e-10)


def test_values_that_are_not_finite():
    assert precise(BINOMIAL, {"k": 1.0, "n": 2.0, "p": 0.0}) == -np.inf
    assert precise(BINOMIAL, {"k": 0.0, "n": 2e12, "p": 0.0}) == 0

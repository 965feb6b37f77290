import pytest
from random_expressions import cases

from propto.algebra import build
from propto.algebra.build import ONE, call, symbol
from propto.algebra.collect import affine, affine_parts, expanded, line, partition, separate
from propto.algebra.program import evaluate

x, y, a = symbol("x"), symbol("y"), symbol("a")
X, XY = frozenset("x"), frozenset("xy")


def test_separating_keeps_the_value_and_frees_the_coefficients():
    for e, function, point, _ in cases(200):
        parts = separate(e, X)
        assert not any("x" in coefficient.free for coefficient in parts.values())
        for same in (build.add(*[c * feature for feature, c in parts.items()]), expanded(e)):
            assert evaluate(same, point) == pytest.approx(float(function(point)), rel=1e-8, abs=1e-9), e


def test_products_are_multiplied_out_and_like_features_gathered():
    assert separate((x + a) * (x - a) + a * x, X) == {x**2: ONE, x: a, ONE: -(a**2)}
    assert separate((x + a) * y, X, whole=lambda e: e is x + a) == {x + a: y}


def test_a_choice_between_variables_is_split():
    parts = separate(build.exp(build.where(call("lt", a, 0), x, y)), XY)
    assert {feature: evaluate(c, {"a": -1.0}) for feature, c in parts.items()} == {build.exp(x): 1, build.exp(y): 0}


def test_affine_expressions():
    assert affine(a * (x - 2 * y + 1), XY) == ({"x": a, "y": -2 * a}, a)
    assert affine(x * y, XY) is None
    assert line(x * y + a, "x") == (y, a)
    assert line(call("abs", x), "x") is None
    assert set(affine_parts(build.exp(a * x + y) * call("sin", x), XY)) == {a * x + y, x}


def test_partition():
    assert partition(3 * a * x * y, lambda factor: bool(factor.free & XY)) == (x * y, 3 * a)

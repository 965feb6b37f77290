import numpy as np
import pytest

from propto.algebra import build
from propto.algebra.build import call, symbol
from propto.algebra.logs import ln, log
from propto.algebra.program import evaluate
from propto.algebra.solve import bounds, crossings, is_smooth, switches

x, a, c = symbol("x"), symbol("a"), symbol("c")
POINTS = np.linspace(-6, 6, 2400)
STEP = POINTS[1] - POINTS[0]


@pytest.mark.parametrize(
    "e",
    [
        a * x - 1,
        (x - a) ** 2,
        (x + 1) ** 3,
        1 / (x - a),
        (2 * x + 1) / (x - a),
        2**x,
        build.exp(-(x**2)),
        log(x + a),
        ln(x - a),
        log(x) - log(3 - x),
        call("abs", call("abs", x) - a),
        call("floor", x / 2),
        call("min", x, a - x),
        build.where(call("lt", x, a), x**2, -x),
        *[call(name, 2 * x - a) for name in ("expit", "softplus", "Phi")],
    ],
    ids=str,
)
@pytest.mark.parametrize("level", [-1.3, 0.4, 2.0])
def test_crossings_include_every_change_of_sign(e, level):
    known = {"a": 1.7, "c": level}
    with np.errstate(all="ignore"):
        roots = np.array([evaluate(root, known) for root in crossings(e, "x", c)])
        signs = np.sign(evaluate(e - c, known | {"x": POINTS}))
    for point in POINTS[:-1][np.abs(np.diff(signs)) > 0]:
        assert ((roots >= point) & (roots <= point + STEP)).any()


@pytest.mark.parametrize("e", [call("sin", x), x + build.exp(x), x * log(x), x**x], ids=str)
def test_some_crossings_have_no_formula(e):
    assert crossings(e, "x", c) is None


@pytest.mark.parametrize(
    "constraint",
    [
        a - 2 * x,
        a - call("abs", x - 1),
        a - (x - 1) ** 2,
        build.exp(x) - a,
        build.exp(x) + a,
        call("min", x, 5 - x) - a,
        a - call("max", x, -2 * x),
        1 - a * a * call("expit", x),
        call("Phi", x) - a,
    ],
    ids=str,
)
def test_bounds_say_the_same_as_their_constraint(constraint):
    constraint, known = build.substitute(constraint, {"a": symbol("a", True)}), {"a": 1.7}
    with np.errstate(all="ignore"):
        ends = [(side, evaluate(end, known)) for side, end in bounds(constraint, "x")]
    inside = np.all([end <= POINTS if side == "lower" else end >= POINTS for side, end in ends], axis=0)
    assert (inside == (evaluate(constraint, known | {"x": POINTS}) >= 0)).all()


@pytest.mark.parametrize(
    "constraint", [a * x - 1, x**2 - 1, call("abs", x) - 1, call("max", x, -x - 3), call("sin", x)]
)
def test_a_constraint_that_is_no_interval_gives_no_bounds(constraint):
    assert bounds(constraint, "x") is None


def test_kinks():
    e = call("abs", x - a) + build.exp(c)
    assert [evaluate(switch, {"x": 2.0, "a": 2.0}) for switch in switches(e)] == [0]
    assert is_smooth(e, frozenset("c"))
    assert not is_smooth(e, frozenset("x"))
    assert not is_smooth(call("floor", x), frozenset("x"))

import numpy as np
import pytest
from random_expressions import cases

from propto.algebra import Intractable, build
from propto.algebra.build import call, exp, symbol
from propto.algebra.calculus import derivative
from propto.algebra.enclosure import enclose, hull
from propto.algebra.logs import ln
from propto.algebra.node import Rows
from propto.algebra.program import evaluate
from propto.algebra.tables import Table

u, k, n, t, s = map(symbol, "uknts")
BOX = {"u": (symbol("low"), symbol("high"))}
DATA = {"k": 3.0, "n": 7.0, "t": 0.5, "s": 2.0}
ENDS = np.array([-np.inf, -30, -2, -1, -0.3, 0, 0.2, 0.3, 1, 1.7, 4, 30, np.inf])


def bounds(e, low, high, coarse=False, **values):
    return [evaluate(end, {**DATA, "low": low, "high": high, **values}) for end in enclose(e, BOX, coarse=coarse)]


def curvature(e):
    return derivative(derivative(e, "u", True), "u", True)


@pytest.mark.parametrize("order", [0, 2])
def test_random_enclosures_contain_samples(order):
    rng = np.random.default_rng(0)
    boxes = {name: (symbol(name + "0"), symbol(name + "1")) for name in "xs"}
    known = []
    for e, _, point, _ in cases(400 if order == 0 else 150):
        for _ in range(order):
            e = derivative(e, "x", True)
        inside = {}
        for name, ends in (("x", ENDS), ("s", ENDS[ENDS >= 0])):
            first = rng.integers(len(ends) - 1, size=40)
            low, high = ends[first], ends[np.minimum(first + rng.geometric(0.6, 40), len(ends) - 1)]
            point |= {name + "0": low, name + "1": high}
            inside[name] = rng.uniform(np.maximum(low, -35), np.minimum(high, 35), (20, 40))
        values = np.broadcast_to(evaluate(e, point | inside), (20, 40))
        values = np.where(abs(values) < 1e6, values, np.nan)
        lower, upper = (evaluate(end, point) for end in enclose(e, boxes))
        slack = 1e-9 * (1 + abs(values))
        assert not np.any((values < lower - slack) | (values > upper + slack)), e
        known.append(np.mean(~np.isnan(lower + 0 * np.isnan(upper))))
    assert np.mean(known) > 0.95


def test_random_curvature_bounds_hold_across_kinks():
    grid = np.linspace(-2, 2, 41) + 0.0137
    cells = {"low": grid[:-2], "high": grid[2:]}
    for e, _, point, _ in cases(400):
        values = np.broadcast_to(evaluate(e, point | {"x": grid}), grid.shape)
        values = np.where(abs(values) < 1e6, values, np.nan)
        second = np.diff(values, 2) / 0.01
        e2 = derivative(derivative(e, "x", True), "x", True)
        lower, upper = (evaluate(end, point | cells) for end in enclose(e2, {"x": BOX["u"]}))
        slack = 1e-7 * (1 + abs(second))
        assert not np.any((second < lower - slack) | (second > upper + slack)), e


@pytest.mark.parametrize(
    "kernel",
    [
        k * u - n * exp(u) - ((u - t) / s) ** 2 / 2,
        k * ln(call("expit", u)) + (n - k) * ln(1 - call("expit", u)) - (u - t) ** 2 / (2 * s**2),
        k * u - n * call("softplus", u),
        (k - 1) * ln(exp(u)) - t * exp(u) + u,
        -k * u - (t / exp(u)) ** k,
        -call("abs", u - t) / s,
        call("min", u, 2 * u, t),
        n * call("log_Phi", k * u - t),
        -call("logaddexp", k * u, t * u),
    ],
    ids=repr,
)
def test_log_concave_kernels_are_proved_so_everywhere(kernel):
    assert bounds(curvature(kernel), -np.inf, np.inf)[1] <= 0


def test_concavity_holds_up_to_the_ends_of_a_support():
    assert bounds(curvature(k * ln(u) + n * ln(1 - u)), 0.0, 1.0)[1] <= 0
    assert bounds(curvature(k * u - n * call("lgamma", u)), 0.0, np.inf)[1] <= 0


@pytest.mark.parametrize("kernel", [call("abs", u) - u**2, ln(u) - u**2, call("floor", u) - u**2], ids=repr)
def test_two_peaks_are_never_proved_concave(kernel):
    assert bounds(curvature(kernel), -0.5, 0.5)[1] == np.inf
    assert bounds(curvature(kernel), 0.25, 0.5)[1] < 0


def test_a_cauchy_term_has_bounded_curvature():
    assert bounds(curvature(-ln(1 + (u - t) ** 2)), -np.inf, np.inf) == pytest.approx([-4, 2])


def test_terms_cancel_before_a_shared_exponential_magnifies_them():
    e = exp(u) * ln(exp(u) + 1) - exp(u) * u - 3 * exp(u)
    lower, upper = bounds(e, 20.0, 21.0)
    assert lower <= -3 * np.exp(21)
    assert -3 * np.exp(20) <= upper < 0


def test_underflow_is_not_taken_for_zero():
    lower, upper = bounds(call("expit", -u) * exp(u), 800.0, np.inf)
    assert lower <= 1 <= upper


def test_an_unknown_end_never_decides_a_comparison():
    assert bounds(build.where(call("lt", u, t), 5, 2), np.nan, np.nan) == [2, 5]


@pytest.mark.parametrize("size", [0, 1, 64, 65, 5000])
def test_a_coarse_sum_contains_the_exact_one(size):
    rng = np.random.default_rng(size)
    columns = {"t": np.sort(rng.standard_cauchy(size)), "label": rng.choice(["a", "b"], size)}
    table = Table(columns, rng.uniform(0, 2, size))
    tables = {"rows": table, "rows.hull": hull(table)}
    assert len(tables["rows.hull"].weight) <= 64
    rows = Rows("rows", ("t", "label"))
    e = build.total(rows, -ln(1 + (t - u) ** 2)) + build.total(rows, build.is_label(symbol("label"), "a") * u)
    low = np.linspace(-5, 5, 11)
    exact, coarse = (bounds(e, low, low + 0.5, flag, **tables) for flag in (False, True))
    value = evaluate(e, {"u": low + 0.2, **tables})
    assert np.all(np.diff([coarse[0], exact[0], value, exact[1], coarse[1]], axis=0) >= -1e-9)
    assert np.all(coarse[1] - exact[1] <= 0.2 * size)


def test_opaque_nodes_are_intractable_only_when_boxed():
    with pytest.raises(Intractable):
        enclose(build.opaque(max, u), BOX)
    assert bounds(build.opaque(lambda _, value: value, t) + u, 1.0, 2.0) == [1.5, 2.5]


def test_a_comparison_is_false_where_its_side_is_not_real():
    e = build.where(call("lt", call("log", u), 1), 5, 2)
    assert bounds(e, -1.0, 1.0) == [2, 5]
    assert bounds(e, 0.0, 1.0) == [5, 5]

import numpy as np
import pytest
from random_expressions import cases

from propto.algebra import build, tables
from propto.algebra.build import call, exp, symbol, total
from propto.algebra.logs import ln
from propto.algebra.node import Rows
from propto.algebra.program import Program, evaluate
from propto.algebra.tables import Table

a, b, c, g, x, y, w = map(symbol, "abcgxyw")
ROWS = Rows("rows", ("x", "y", "w"))
SUMMANDS = [
    (ln(1 + (x - a) ** 2) * b, lambda a, b, c, x, y, w: np.log1p((x - a) ** 2) * b),
    (call("sin", a * x + b * y + c * w + a), lambda a, b, c, x, y, w: np.sin(a * x + b * y + c * w + a)),
    (x * y, lambda a, b, c, x, y, w: x * y),
    (a * b, lambda a, b, c, x, y, w: a * b),
    (build.const(2), lambda a, b, c, x, y, w: 2),
]
COUNTS = {"ragged": [3, 0, 1, 90, 0, 2, 0], "one each": [1] * 7, "empty": [0] * 7}
SHAPES = [  # of a, b and the group
    ((), (), ()),
    ((5,), (), ()),
    ((300,), (2, 1), (1,)),
    ((), (), (9,)),
    ((4, 9), (9,), (9,)),
    ((9, 40), (), (9, 1)),
    ((2, 3, 4), (4,), (2, 1, 4)),
    ((2, 3, 4), (3, 1), (3, 1)),
    ((0,), (), (0,)),
    ((0, 3), (), (3,)),
]


def table_of(counts, rng):
    size = sum(counts)
    columns = {name: rng.integers(-2, 3, size) / 2 for name in "xyw"}
    return Table(columns, rng.uniform(0.5, 2, size), np.cumsum([0, *counts]))


def naive(function, table, first, last, *points):
    shares = np.arange(len(table.weight))
    shares = table.weight * ((shares >= first[..., None]) & (shares < last[..., None]))
    values = function(*[np.asarray(point)[..., None] for point in points], *table.columns.values())
    return (values * shares).sum(axis=-1)


@pytest.mark.parametrize("block", [16, 200, tables.BLOCK])
@pytest.mark.parametrize("counts", COUNTS.values(), ids=COUNTS)
@pytest.mark.parametrize("kind", ["whole", "grouped"])
def test_sums_match_a_naive_loop(kind, counts, block, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK", block)
    monkeypatch.setattr(tables, "_SUMMED", block)
    rng = np.random.default_rng(0)
    table = table_of(counts, rng)
    sums = [total(ROWS, e, *[g] * (kind == "grouped")) for e, _ in SUMMANDS]
    for of_a, of_b, of_group in SHAPES:
        point = {"a": rng.normal(size=of_a), "b": rng.normal(size=of_b), "c": 0.3}
        group = rng.integers(7, size=of_group)
        span = table.offsets[np.array([group, group + 1] if kind == "grouped" else [0, 7])]
        environment = point | {"g": group, "rows": table}
        for e, fused, (_, function) in zip(sums, Program(sums)(environment), SUMMANDS, strict=True):
            expected = naive(function, table, *span, *point.values())
            assert np.shape(evaluate(e, environment)) == expected.shape
            np.testing.assert_allclose(evaluate(e, environment), expected, rtol=1e-12, atol=1e-12)
            np.testing.assert_allclose(*np.broadcast_arrays(fused, expected), rtol=1e-12, atol=1e-12)


def test_random_summands():
    table = table_of([6], np.random.default_rng(0))
    table.columns["x"] += 0.137
    for e, _, point, _ in cases(300):
        point["y"] = np.array([point["y"], 0.77])
        each = evaluate(e, point | {"x": table.columns["x"][:, None]}) * np.ones((6, 2))
        summed = evaluate(total(Rows("rows", ("x",)), e), point | {"rows": table})
        if np.all(abs(each) < 1e4):
            np.testing.assert_allclose(summed, table.weight @ each, rtol=1e-9, atol=1e-10, err_msg=repr(e))


@pytest.mark.parametrize("size", [1, 3, 100])
def test_nested_sums(size):
    rng = np.random.default_rng(0)
    table, points = table_of([2, 0, 3], rng), rng.normal(size=size)
    groups = Table({"g": np.arange(3)}, np.array([1.0, 2, 3]))
    environment = {"rows": table, "groups": groups, "a": points, "shift": np.array([0.1, 0.2, 0.3])}
    xs, weight = table.columns["x"], table.weight

    inner = total(ROWS, (x - a - build.at("shift", g)) ** 2, g)
    squares = [(xs - points[:, None] - shift) ** 2 * weight for shift in environment["shift"]]
    expected = np.exp(-squares[0][:, :2].sum(1)) + 2 + 3 * np.exp(-squares[2][:, 2:].sum(1))
    assert evaluate(total(Rows("groups", ("g",)), exp(-inner)), environment) == pytest.approx(expected)

    centred = total(ROWS, (x - total(ROWS, a * x)) ** 2) + total(ROWS, a * x)
    mean = points * (xs @ weight)
    assert evaluate(centred, environment) == pytest.approx((xs - mean[:, None]) ** 2 @ weight + mean)


def test_arrays_that_a_summand_reads_may_change():
    table = Table({"g": np.array([0, 1, 1])}, np.ones(3))
    e = total(Rows("rows", ("g",)), build.at("theta", g) ** 2)
    assert [evaluate(e, {"rows": table, "theta": np.array([1.0, t])}) for t in (2, 3)] == [9, 19]


def test_zero_times_the_logarithm_of_zero_is_zero_across_stages():
    table = Table({"x": np.zeros(2)}, np.ones(2))
    assert evaluate(total(ROWS, x * ln(a)), {"rows": table, "a": 0.0}) == 0
    assert evaluate(total(ROWS, (a - 1) * ln(x)), {"rows": table, "a": np.array([1.0, 2])}).tolist() == [0, -np.inf]


def test_rows_of_no_weight_do_not_count():
    table = Table({"x": np.array([0.0, 1, 0, np.e])}, np.array([0.0, 1, 0, 2]), np.array([0, 2, 3, 4]))
    assert evaluate(total(ROWS, ln(x)), {"rows": table}) == 2
    assert evaluate(total(ROWS, ln(x), g), {"rows": table, "g": np.arange(3)}).tolist() == [0, 0, 2]


def test_integer_and_boolean_columns_are_numbers():
    table = Table({"x": np.array([2**40]), "y": np.array([True]), "w": np.array([False])}, np.array([1]))
    assert evaluate(total(ROWS, x**2 * (y - w)), {"rows": table}) == 2.0**80


@pytest.mark.parametrize("signs", [(1, -1), (-1, 1), (1, 1)])
def test_absolute_deviations_from_running_totals_equal_the_plain_sum(signs):
    rng = np.random.default_rng(3)
    values, weight, points = 1e6 + rng.normal(size=501), rng.uniform(0.5, 2, 501), 1e6 + rng.normal(0, 2, (4, 5))
    points = points if signs[0] != signs[1] else -points
    column, point = build.symbol("column"), build.symbol("point")
    e = build.total(Rows("rows", ("column",)), build.call("abs", signs[0] * column + signs[1] * point))
    found = evaluate(e, {"rows": Table({"column": values}, weight), "point": points})
    np.testing.assert_allclose(found, np.abs(signs[0] * values + signs[1] * points[..., None]) @ weight, rtol=1e-13)

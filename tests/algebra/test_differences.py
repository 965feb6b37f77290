import numpy as np
import pytest
from random_expressions import cases, defined, mp

from propto.algebra import build
from propto.algebra.build import call, exp, symbol
from propto.algebra.differences import difference
from propto.algebra.logs import ln
from propto.algebra.node import Rows
from propto.algebra.program import evaluate
from propto.algebra.tables import Table

z, t = symbol("z"), symbol("t")
MOVE = {"z": (symbol("anchor"), symbol("offset"))}


def change(e, anchor, offset, **values):
    return evaluate(difference(e, MOVE), {"anchor": anchor, "offset": offset, **values})


def test_random_differences_match_mpmath():
    moves = {name: (symbol(name), symbol("d" + name)) for name in "xs"}
    for e, function, point, rng in cases(500):
        moved = difference(e, moves)
        for scale in (1e-6, 0.1, 3):
            offsets = {"dx": scale * rng.uniform(-1, 1), "ds": point["s"] * np.expm1(scale * rng.uniform(-1, 1))}
            end = defined(function, point | {name: mp.mpf(point[name]) + offsets["d" + name] for name in "xs"})
            if end is not None:
                expected = float(end - function(point))
                assert evaluate(moved, point | offsets) == pytest.approx(expected, rel=1e-9, abs=1e-11), e


FEATURES = [
    (exp(z), mp.exp),
    (ln(z), lambda v: mp.log(abs(v))),
    (ln(1 + exp(z)), lambda v: mp.log1p(mp.exp(v))),
    (call("expit", z), lambda v: 1 / (1 + mp.exp(-v))),
    (call("lgamma", exp(z)), lambda v: mp.loggamma(mp.exp(v))),
    (call("lpoch", exp(z), 7), lambda v: mp.fsum(mp.log(mp.exp(v) + j) for j in range(7))),
    (call("log1mexp", -exp(z)), lambda v: mp.log(-mp.expm1(-mp.exp(min(v, 50))))),
    (call("logaddexp", z, -2 * z), lambda v: mp.log(mp.exp(v) + mp.exp(-2 * v))),
    (z**2 * exp(-z), lambda v: v**2 * mp.exp(-v)),
    (z**-3, lambda v: v**-3),
    (3**z, lambda v: 3**v),
    (call("abs", z - 1), lambda v: abs(v - 1)),
    (call("cos", z), mp.cos),
]


@pytest.mark.parametrize(("e", "function"), FEATURES, ids=[repr(e) for e, _ in FEATURES])
def test_features_keep_relative_accuracy_for_any_offset(e, function):
    offsets = np.array([1e-14, -1e-9, 1e-4, -0.03, 0.5, -3.5, 40, -40, 600, -600])
    for anchor in (0.75, -2.5, 3.0):
        expected = [float(function(mp.mpf(anchor) + offset) - function(mp.mpf(anchor))) for offset in offsets]
        assert change(e, anchor, offsets) == pytest.approx(expected, rel=2e-13, abs=0)


def large_kernels():
    for n in (10**9, 10**13):
        k = 3 * n // 10
        yield n, k * z - n * call("softplus", z), lambda v, k=k, n=n: k * v - n * mp.log1p(mp.exp(v)), -0.8473, n**-0.5
    n = 10**9
    yield n, 3 * n * ln(z) - n * z, lambda v: 3 * n * mp.log(v) - n * v, 3.0, n**-0.5
    yield n, n * z - n * call("lgamma", z), lambda v: n * v - n * mp.loggamma(v), 3.2, n**-0.5
    yield (
        400 * n,  # each feature's slope is log(n), near 20
        call("lpoch", z - n + 1, n) - z * 0.6875,
        lambda v: mp.loggamma(v + 1) - mp.loggamma(v - n + 1) - v * 0.6875,
        2e9,
        n**0.5,
    )
    yield 1, -((n + 0.5 - z) ** 2) / 2, lambda v: -((n + 0.5 - v) ** 2) / 2, 1e9, 0.1
    yield 1, ln(1 + (n + 0.5 - z) ** 2), lambda v: mp.log1p((n + 0.5 - v) ** 2), 1e9, 0.1


@pytest.mark.parametrize(("n", "e", "function", "anchor", "scale"), list(large_kernels()))
def test_noise_grows_as_the_root_of_the_count(n, e, function, anchor, scale):
    offsets = scale * np.random.default_rng(0).normal(size=20)
    expected = [float(function(mp.mpf(anchor) + offset) - function(mp.mpf(anchor))) for offset in offsets]
    assert change(e, anchor, offsets) == pytest.approx(expected, rel=0, abs=1e-15 * n**0.5)


def test_rows_near_a_billion_keep_their_digits():
    gaps, offsets = np.array([-0.5, 0.25, 3.0]), np.array([0.1, -0.07, 2.9])
    table = Table({"t": 1e9 + gaps}, np.ones(3))
    expected = (np.log1p((gaps - offsets[:, None]) ** 2) - np.log1p(gaps**2)).sum(axis=1)
    e = build.total(Rows("rows", ("t",)), ln(1 + (t - z) ** 2))
    assert change(e, 1e9, offsets, rows=table) == pytest.approx(expected, rel=1e-14)


def test_an_end_with_no_density():
    assert change(t * ln(z) - z, 2.0, -2.0, t=np.array([3.0, 0.0])).tolist() == [-np.inf, 2]
    assert change(3 * z - exp(z), 1.0, 1e4) == -np.inf
    assert change(ln(call("lt", z, 2)) + z, 1.0, np.array([0.5, 5])).tolist() == [0.5, -np.inf]
    assert change(call("lpoch", z - 4, 5), 9.0, -6.0) == -np.inf


def test_a_start_that_underflows():
    assert change(exp(z), -720.0, 700.0) == pytest.approx(np.exp(-20), rel=1e-14)
    assert change(call("softplus", z), -800.0, 800.0) == pytest.approx(np.log(2), rel=1e-14)

"""Data given as Python values, and the paths that only large arrays take."""

import math
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from data.requests_for import BINOMIAL, k, labels_of, n, reduced, request, tally_rows, wanted, x
from numpy.testing import assert_allclose

from propto.algebra.build import ONE, call, symbol
from propto.data import open_source, reduce
from propto.data.request import AskedMoments, Tally
from propto.errors import ProptoError
from propto.model.structure import Shape


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 2],
        (1, math.nan, 2),
        [True, pd.NA, 2.0],
        ["1", math.nan, " 2 "],
        np.ma.array([1, 99, 2], mask=[0, 1, 0]),
        pd.Series([1, None, 2], dtype="Int64"),
        pd.Series([1, None, 2], dtype="category"),
        pd.Series([1, None, 2], dtype=object),
        pl.Series([1, None, 2], dtype=pl.UInt8),
        pl.Series([1, None, 2], dtype=pl.Decimal(5, 2)),
    ],
)
def test_every_way_to_give_a_column_with_a_gap(values):
    (found,) = reduced(None, request("x", sums=(x,)), x=values).statistics
    assert (found.sums[0][0], found.rows[0], found.left_out) == (3, 2, 1)


def test_shapes_and_scalars():
    names = wanted(["theta", "x", "k"], ["X", "a", "S", "n"], ["g"], constants=["a", "S"])
    values = {"k": 3, "n": 5, "X": np.ones((2, 3)), "a": [1, 2], "S": [[1, 2], [3, 4]]}
    source = open_source(pl.DataFrame({"x": [1, 2], "n": [7, 7], "g": [0, 1], "other": [0, 0]}), values, names)
    assert source.shapes == {
        "x": Shape("column", keyword=False),
        "g": Shape("column", keyword=False),
        "k": Shape("scalar"),
        "n": Shape("scalar"),
        "X": Shape("matrix", (3,)),
        "a": Shape("constant", (2,)),
        "S": Shape("constant", (2, 2)),
    }
    assert source.scalars == {"n": 5, "a[0]": 1, "a[1]": 2, "S[0,0]": 1, "S[0,1]": 2, "S[1,0]": 3, "S[1,1]": 4}
    assert (source.columns, source.has_data) == (("x", "n", "g", "other"), True)
    assert open_source({"x": [1], "other": object()}, {}, names).shapes == {"x": Shape("column")}
    assert not open_source(None, {"n": 5}, names).has_data


@pytest.mark.parametrize("matrix", [list, np.array, pd.DataFrame, lambda rows: pl.DataFrame(rows, orient="row")])
def test_matrices(matrix):
    source = open_source(None, {"x": [1, 1, 2], "X": matrix([[1, 2], [None, 4], [5, 6]])}, wanted(["x"], ["X"]))
    (found,) = reduce(source, [request("x", "X[0]", "X[1]", sums=(x * symbol("X[1]"),))]).statistics
    assert (found.sums[0][0], found.left_out) == (14, 1)


def test_variables_have_their_own_lengths_and_weights():
    result = reduced(None, request("x", sums=(x,)), request("k", sums=(n - k,)), x=[1, 2], k=14, n=20, weights=[0.5, 2])
    assert [(s.rows[0], s.sums[0][0]) for s in result.statistics] == [(2, 4.5), (1, 6)]
    assert result.scalars == {"n": 20}


def test_requests_with_the_same_keys_share_their_groups():
    requests = [request("x", keys=("g",), sums=(x,)), request("k", keys=("g",), sums=(ONE,))]
    result = reduced(pl.LazyFrame({"g": ["b", "a", "b"], "x": [1, 2, 3]}), *requests, k=[1, None, 1])
    assert [s.sums[0].tolist() for s in result.statistics] == [[2, 4], [0, 2]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"k": [1], "nn": 2}, "does not use nn. Did you mean n"),
        ({"k": [1, 2], "n": [3, 3, 3]}, "k has 2 rows and n has 3"),
        ({"k": 12, "n": 10}, r"^k = 12, but Binomial\(n, p\) needs 0 <= k <= n, and n = 10 there"),
        ({"k": [1], "n": math.inf}, "n = inf"),
        ({"k": [1], "n": None}, "n is missing"),
        ({"k": [1], "n": "ten"}, "n = 'ten'"),
        ({"k": [1, "a"], "n": 2}, "row 2: k = 'a'"),
        ({"k": [[1], [1, 2]], "n": 2}, "equal length"),
        ({"k": {1, 2}, "n": 2}, "k is a set"),
        ({"k": pl.Series([{"a": 1, "b": 2}]), "n": 2}, "one value in each row"),
        ({"k": [1j], "n": 2}, "complex"),
        ({"k": [10**400], "n": 2}, "too large"),
        ({"k": np.zeros((1, 1, 1)), "n": 2}, "3 dimensions"),
        ({"k": np.array([1], "m8[D]"), "n": 2}, "durations"),
        ({"k": ["a", "a\0"], "n": 2}, "NUL"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(ProptoError, match=message):
        reduce(open_source(None, values, wanted(["k"], ["n"])), [request("k", rules=(BINOMIAL,))])


@pytest.mark.parametrize(("weights", "message"), [([1, 1, 1], "same rows"), ("cont", "Did you mean count")])
def test_weights_that_fit_nothing(weights, message):
    with pytest.raises(ProptoError, match=message):
        reduced({"x": [1, 2], "count": [1, 1]}, request("x"), weights=weights)


@pytest.mark.parametrize("groups", [3, 20_000])
def test_many_blocks(groups):
    rng = np.random.default_rng(3)
    values, key = rng.poisson(4, 300_000).astype(float), rng.integers(groups, size=300_000)
    values[::1000] = np.nan
    parts = {
        "sums": (ONE, x),
        "minima": (-x,),
        "moments": (AskedMoments(ONE, (x,)),),
        "tallies": (Tally(ONE, (x,), False),),
    }
    known = ~np.isnan(values)
    for keys, owner in [(("g",), key), ((), key * 0)]:
        (found,) = reduced({"x": values, "g": key * 10**12}, request("x", keys=keys, **parts)).statistics
        expected = pd.Series(values[known]).groupby(owner[known])
        assert_allclose([*found.sums, -found.minima[0]], [expected.count(), expected.sum(), expected.max()])
        assert_allclose(found.moments[0].centred.ravel(), expected.var(ddof=0) * expected.count(), atol=1e-12)
        assert_allclose(tally_rows(found.tallies[0])[:, 1:].T, np.unique(values[known], return_counts=True))
    values[[200_001, 290_001]] = -1
    with pytest.raises(ProptoError, match="row 200002"):
        reduced({"x": values}, request("x", sums=(call("log", x),)))


@pytest.mark.parametrize("copies", [1, 2])
def test_tallies_of_several_columns_are_sorted_and_lose_nothing(copies):
    rng = np.random.default_rng(4)
    data = {
        name: np.tile(column, copies)
        for name, column in {"x": rng.random(900), "k": rng.random(900), "g": rng.integers(3, size=900)}.items()
    }
    (found,) = reduced(data, request("x", "k", keys=("g",), tallies=(Tally(ONE, (x, k), True),))).statistics
    expected = sorted({(*row, copies) for row in zip(data["g"], data["x"], data["k"], strict=True)})
    assert_allclose(tally_rows(found.tallies[0]), expected)


def test_large_integer_keys_stay_apart():
    assert labels_of(reduced(None, request("x", keys=("g",)), x=[1, 1, 1], g=[2**60, None, 2**60 + 1])) == [
        [2**60, 2**60 + 1]
    ]


def test_fingerprints_ignore_order_and_nothing_else():
    def of(values, weights=None):
        return reduced(None, request("x"), x=values, weights=weights).fingerprints["x"]

    assert of([1, 2, 3]) == of([3.0, None, 1.0, 2.0]) == of([1, 2, 3, 4], [1, 1, 1, 0])
    others = [[1, 2, 3], [2, 2, 2], [0, 1, 2, 3], [1, 2, 3 + 1e-9], [1e9, 2], [1e9 + 1e-3, 2], [1e-9], [2e-9]]
    assert len({*map(of, others), of([1, 2, 3], [1, 1, 2])}) == len(others) + 1


def test_plain_arrays_import_no_frame_library():
    script = """
import sys
from propto.algebra.build import ONE, ZERO, symbol
from propto.data import open_source, reduce
from propto.data.request import Request
from propto.model.structure import Wanted
source = open_source(None, {"x": [1, None], "g": ["a", "b"]}, Wanted(("x",), (), ("g",), (), (), ()))
reduce(source, [Request("x", ("x",), ("g",), ONE, (), ZERO, (symbol("x"),), (), (), ())])
assert not {"polars", "narwhals", "pandas"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)

"""The same statistics and the same refusals, wherever the rows are."""

import datetime
import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from data.requests_for import (
    BINOMIAL,
    assert_same,
    colour,
    flag,
    k,
    labels_of,
    n,
    reduced,
    request,
    tally_rows,
    wanted,
    x,
)
from numpy.testing import assert_allclose

from propto.algebra.build import ONE, call, is_label, symbol, where
from propto.data import aggregation, open_source
from propto.data.request import AskedMoments, Tally
from propto.errors import ProptoError
from propto.model.structure import Rule


def position(back_end, row):
    return "^" if back_end in ("duckdb", "spark") else f"^row {row}: "


def test_weighted_statistics_by_group(table):
    rng = np.random.default_rng(1)
    data = {
        "x": rng.gamma(2, size=60),
        "k": rng.integers(4, size=60),
        "g": rng.integers(3, size=60) * 5,
        "w": rng.random(60),
    }
    asked = request(
        "x",
        "k",
        keys=("g",),
        censored=call("lt", 3, x),
        sums=(ONE, k * call("log", x), x - call("lgamma", k + 1)),
        minima=(-x, call("lgamma", x)),
        moments=(AskedMoments(call("lt", 0, k), (x, call("log", k))), AskedMoments(ONE, (call("lgamma", k + 1),))),
        tallies=(Tally(ONE, (k,), True), Tally(call("eq", k, 1), (), False)),
    )
    result = reduced(table(data), asked, weights="w")
    assert labels_of(result) == [[0, 5, 10]]
    (found,) = result.statistics
    assert (found.censored, found.weight) == ((data["x"] > 3).sum(), pytest.approx(data["w"].sum()))
    lgamma = np.vectorize(math.lgamma)
    for group in range(3):
        xs, ks, ws = (data[name][data["g"] == 5 * group] for name in "xkw")
        assert found.rows[group] == len(xs)
        assert_allclose([s[group] for s in found.sums], [ws.sum(), ws @ (ks * np.log(xs)), ws @ (xs - lgamma(ks + 1))])
        assert_allclose([m[group] for m in found.minima], [-xs.max(), lgamma(xs).min()])
        values, weights = np.array([xs[ks > 0], np.log(ks[ks > 0])]), ws[ks > 0]
        assert_allclose(found.moments[0].mean[group], np.average(values, 1, weights))
        assert_allclose(found.moments[0].centred[group], np.cov(values, aweights=weights, ddof=0) * weights.sum())
        rows = tally_rows(found.tallies[0])
        assert_allclose(rows[rows[:, 0] == group, 1:], [[value, ws[ks == value].sum()] for value in np.unique(ks)])
    assert_allclose(tally_rows(found.tallies[1]), [[0, data["w"][data["k"] == 1].sum()]])
    assert_same(result, reduced(data, asked, weights="w"))


@pytest.mark.parametrize("keys", [(), ("g",)])
def test_moments_keep_their_digits_near_a_billion(table, keys):
    noise = np.random.default_rng(2).normal(size=20) / 100
    parts = [1e9 + noise, noise, np.full(20, 1e9 + 0.1)][: 3 if keys else 1]
    data = {"x": np.concatenate(parts), "g": np.repeat(np.arange(len(parts)), 20)}
    asked = request("x", keys=keys, moments=(AskedMoments(ONE, (x,)),))
    result = reduced(table(data), asked)
    for group, part in enumerate(parts):
        mean = sum(map(Fraction, part)) / 20
        (found,) = result.statistics[0].moments
        assert_allclose(found.mean[group, 0], float(mean), rtol=1e-14)
        assert_allclose(found.centred[group, 0, 0], float(sum((Fraction(v) - mean) ** 2 for v in part)), rtol=1e-13)
    assert result.fingerprints == reduced(data, asked).fingerprints


def test_arithmetic_is_that_of_numpy(table):
    tiny = symbol("tiny")
    expected = {
        call("floor", x * 1e30): 2e30,
        1 / x**2: math.inf,
        x * call("log", call("abs", x)): 3 * math.log(3),
        call("log", 1 + tiny): 6e-20,
        call("lt", 0, call("log", x)): 1,
        call("le", 0, x**0.5): 2,
        call("max", x, tiny, 1) + call("min", x, 0): 4,
        where(call("lt", 0, x), x**1.5, 2**x): 3**1.5 + 1.5,
        call("softplus", 1000 * x) + call("expit", 1000 * x): 3001.5 + math.log(2),
        call("sin", x) * call("exp", x): math.sin(3) * math.exp(3) - math.sin(1) / math.e,
    }
    data = {"x": [-1.0, 0.0, 3.0], "tiny": [1e-20, 2e-20, 3e-20]}
    (found,) = reduced(table(data), request("x", "tiny", sums=tuple(expected))).statistics
    assert_allclose(np.ravel(found.sums), list(expected.values()), rtol=1e-14)


def test_missing_values_count_only_where_the_condition_may_hold(table):
    data = {
        "x": [1.0, None, None, 4.0, math.nan, 6.0, -1.0, 8.0, 9.0],
        "flag": [True, True, False, None, True, True, False, None, True],
        "k": [1, 1, 1, 1, 1, 1, 1, 0, 1],
        "g": ["a", "a", "b", "c", "a", None, "b", "c", ""],
    }
    asked = request(
        "x",
        "flag",
        "k",
        keys=("g",),
        condition=call("and", flag, k),
        sums=(x, call("log", x)),
        minima=(x,),
        moments=(AskedMoments(ONE, (x,)),),
    )
    result = reduced(table(data), asked)
    (found,) = result.statistics
    assert labels_of(result) == [["a", "b", "c"]]
    assert (found.rows.tolist(), found.left_out) == ([1, 0, 0], 5)
    assert (found.sums[0].tolist(), found.minima[0].tolist()) == ([1, 0, 0], [1, math.inf, math.inf])
    assert found.moments[0].mean.ravel().tolist() == [1, 0, 0]


@pytest.mark.parametrize("keys", [(), ("g",)])
def test_no_rows(table, keys):
    asked = request(
        "x", keys=keys, sums=(x,), minima=(x,), moments=(AskedMoments(ONE, (x,)),), tallies=(Tally(ONE, (x,), True),)
    )
    (found,) = reduced(table({"x": np.zeros(0), "g": np.zeros(0, int)}), asked).statistics
    size = 0 if keys else 1
    assert (found.sums[0].tolist(), found.minima[0].tolist()) == ([0] * size, [math.inf] * size)
    assert found.moments[0].centred.tolist() == [[[0]]] * size
    assert (found.weight, len(found.tallies[0].weight)) == (0, 0)


def test_keys_of_every_kind(table):
    early, late = datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)
    data = {
        "x": [1, 2, 4, 8, 16],
        "day": [late, early, early, early, early],
        "id": [9, 10, 9, None, 10],
        "on": [True, False, True, True, False],
        "shop": pl.Series(["é", "Z", "a", "a", "Z"], dtype=pl.Categorical),
    }
    result = reduced(table(data), request("x", keys=("day", "id", "on", "shop"), sums=(x,)))
    assert labels_of(result) == [[early, early, late], [9, 10, 9], [True, False, True], ["a", "Z", "é"]]
    assert [column.dtype.kind for column in result.labels["day", "id", "on", "shop"]] == list("MibU")
    assert result.statistics[0].sums[0].tolist() == [4, 18, 1]


def test_labels_and_column_names_stay_text(table):
    name, label = 'a.b `c` "d"; --', "x'); DROP TABLE t; --"
    data = {name: [label, "red", label, None], "k": [7, 7, 8, 7], "flag": ["yes", "No", "yes", "no"], "*": [0] * 4}
    data["day"] = [datetime.date(2024, 1, day) for day in (1, 2, 2, 2)]
    sums = (is_label(symbol(name), label), is_label(k, "7"), flag, is_label(symbol("day"), "2024-01-02"))
    asked = request(name, "k", "flag", "day", sums=sums)
    result = reduced(table(data), asked, texts=[name, "k", "day"])
    assert (np.ravel(result.statistics[0].sums).tolist(), result.statistics[0].left_out) == ([2, 2, 2, 2], 1)
    assert result.fingerprints == reduced(data, asked, texts=[name, "k", "day"]).fingerprints
    assert open_source(table(data), {}, wanted([name], texts=[name])).shapes[name].labels == ("red", label)


def test_scalars_are_repeated_against_the_table(table):
    asked = request("k", "x", keys=("g",), rules=(BINOMIAL,), sums=(n - k, x * call("lgamma", n)))
    result = reduced(table({"k": [1, 2]}), asked, n=3, x=2, g="all")
    assert labels_of(result) == [["all"]]
    assert_allclose(np.ravel(result.statistics[0].sums), [3, 4 * math.log(2)])


FAULTS = {
    "rule": (
        {"k": [3, 12], "n": [10, 10]},
        request("k", "n", rules=(BINOMIAL,)),
        r"k = 12, but Binomial\(n, p\) needs 0 <= k <= n, and n = 10 there\.$",
    ),
    "rule beyond the back end": (
        {"k": [2, 12]},
        request("k", rules=(Rule(call("lt", call("lgamma", k), 1), "it must be small", ("k",)),)),
        "k = 12, but it must be small",
    ),
    "infinite": ({"x": [1, math.inf]}, request("x"), "x = inf, but it must be finite"),
    "sum": ({"x": [1, -2]}, request("x", sums=(call("log", x),)), r"the model needs log\(x\), .* x = -2"),
    "moment": ({"x": [1, 0]}, request("x", moments=(AskedMoments(ONE, (1 / x,)),)), "the model needs 1 / x, .* x = 0"),
    "tally": ({"x": [1, -2]}, request("x", tallies=(Tally(ONE, (x**0.5,), False),)), r"the model needs sqrt\(x\)"),
    "word": ({"x": ["1", "many"]}, request("x"), "x = 'many', but the model needs a number"),
    "case": (
        {"colour": ["red", "Red"]},
        request("colour", sums=(is_label(colour, "red"),)),
        "colour = 'Red', which differs from 'red' only in letter case",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_row_is_named(table, back_end, fault):
    data, asked, message = FAULTS[fault]
    with pytest.raises(ProptoError, match=position(back_end, 2) + message):
        reduced(table(data), asked)


def test_weights_are_never_negative_and_zero_drops_a_row(table, back_end):
    asked = request("x", sums=(call("log", x),))
    (found,) = reduced(table({"x": [0, 2, 3], "w": [0, 1.5, None]}), asked, weights="w").statistics
    assert (found.sums[0][0], found.rows[0], found.left_out) == (pytest.approx(1.5 * math.log(2)), 1, 1)
    with pytest.raises(ProptoError, match=position(back_end, 2) + "w = -1, but a weight"):
        reduced(table({"x": [1, 2], "w": [1, -1]}), asked, weights="w")


def test_an_interval_may_have_no_end_but_not_a_blank_one(table, back_end):
    asked = request("x", "n", sums=(call("lt", n, math.inf),))
    assert reduced(table({"x": [1, 2], "n": [3, math.inf]}), asked, may_be_infinite=["n"]).statistics[0].sums[0] == 1
    with pytest.raises(ProptoError, match=position(back_end, 2) + "n is missing. Write inf"):
        reduced(table({"x": [1, 2], "n": [3, None]}), asked, may_be_infinite=["n"])


def test_a_long_tally_is_refused_unless_only_the_evidence_needs_it(table, monkeypatch):
    monkeypatch.setattr(aggregation, "MOST_DISTINCT_ROWS", 5)
    data, tally = table({"x": np.arange(20) / 3}), Tally(ONE, (x,), False)
    with pytest.raises(ProptoError, match="more than 5"):
        reduced(data, request("x", tallies=(tally,)))
    (found,) = reduced(data, request("x", tallies=(tally,), evidence_only=frozenset([tally]))).statistics
    assert np.isnan(found.tallies[0].weight).tolist() == [True]

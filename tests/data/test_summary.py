import math

import numpy as np
import pytest
from data.requests_for import n, reduced, request, x
from numpy.testing import assert_allclose

from propto.algebra.build import ONE, call
from propto.data import Summary, merge
from propto.data.request import AskedMoments, Tally
from propto.errors import ProptoError
from propto.model.structure import Rule

VALUES = np.array([8.5, 9.0, 9.25, 10.0])
FULL = Summary(n=4, mean=VALUES.mean(), sd=VALUES.std(ddof=1), min=8.5, max=10)


def test_a_summary_answers_as_its_values_would():
    asked = request(
        "x",
        sums=(ONE, n - x, (x - n) ** 2, x * (1 - x)),
        minima=(x, n - 2 * x),
        moments=(AskedMoments(n, (x, 1 - 2 * x)),),
    )
    (found,) = reduced(None, asked, x=FULL, n=3).statistics
    assert_allclose(np.ravel(found.sums), [4, sum(3 - VALUES), sum((VALUES - 3) ** 2), sum(VALUES * (1 - VALUES))])
    assert_allclose(np.ravel(found.minima), [8.5, -17])
    (moments,) = found.moments
    assert_allclose([moments.weight[0], *moments.mean[0]], [12, VALUES.mean(), 1 - 2 * VALUES.mean()])
    assert_allclose(moments.centred[0], 3 * 3 * np.cov([VALUES, 1 - 2 * VALUES]))


def test_a_whole_sum_stays_whole():
    assert reduced(None, request("x", sums=(x, 1 - x)), x=Summary(n=49, sum=1)).statistics[0].sums == (1, 48)


def test_one_row_or_none_needs_nothing_more():
    asked = request("x", sums=(call("log", x),))
    assert reduced(None, asked, x=Summary(n=1, mean=2)).statistics[0].sums[0] == pytest.approx(math.log(2))
    assert reduced(None, asked, x=Summary(n=0)).statistics[0].sums[0] == 0


@pytest.mark.parametrize(
    ("parts", "missing"),
    [
        ({"sums": (call("log", x),)}, r"the sum of log\(x\)"),
        ({"sums": (x**3,)}, r"the sum of x\^3"),
        ({"moments": (AskedMoments(ONE, (x,)),)}, "sd="),
        ({"minima": (-x,)}, "max="),
        ({"tallies": (Tally(ONE, (x,), False),)}, "x on each row"),
        ({"condition": call("lt", 0, x)}, "on each row"),
        ({"keys": ("g",)}, "row by row"),
    ],
)
def test_an_insufficient_summary_says_what_is_missing(parts, missing):
    with pytest.raises(ProptoError, match=missing):
        reduced({"g": [1, 2]}, request("x", **parts), x=Summary(n=2, mean=3))


def test_what_only_the_evidence_needs_stays_unknown_through_updates():
    term, tally = call("lgamma", x + 1), Tally(ONE, (x,), False)
    asked = request("x", sums=(x, term), tallies=(tally,), evidence_only=frozenset([term, tally]))
    old = reduced(None, asked, x=Summary(n=5, sum=12))
    (found,) = merge(old, reduced(None, asked, x=[1, 2]), [asked]).statistics
    assert_allclose([*np.ravel(found.sums), *found.tallies[0].weight], [15, np.nan, np.nan])


@pytest.mark.parametrize(
    "fields",
    [
        {"mean": 1},
        {"n": 2.5},
        {"n": -1},
        {"n": 2, "sd": -1},
        {"n": 2, "mean": math.nan},
        {"n": 2, "mean": "1"},
        {"n": 2, "mean": 1, "sum": 5},
        {"n": 2, "mean": 0, "sum": 5},
        {"n": 0, "sum": 5},
        {"n": 2, "mean": 1, "min": 2},
    ],
)
def test_impossible_summaries(fields):
    with pytest.raises(ProptoError):
        Summary(**fields)


@pytest.mark.parametrize(
    "holds",
    [
        call("or", call("eq", x, 0), call("eq", x, 1)),
        call("and", call("le", 0, x), call("le", x, 1), call("eq", call("floor", x), x)),
    ],
)
def test_the_mean_must_lie_within_the_support(holds):
    asked = request("x", rules=(Rule(holds, "Bernoulli(p) needs 0 or 1", ("x",)),))
    reduced(None, asked, x=Summary(n=10, mean=0.3))
    for summary in (Summary(n=10, mean=1.3), Summary(n=10, mean=0.3, max=2)):
        with pytest.raises(ProptoError, match="needs 0 or 1"):
            reduced(None, asked, x=summary)

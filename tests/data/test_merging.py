import dataclasses
import functools
import itertools

import numpy as np
import pytest
from data.requests_for import assert_same, k, reduced, request, x

from propto.algebra.build import ONE, call
from propto.data import merge
from propto.data.request import AskedMoments, Tally
from propto.errors import ProptoError

PARTS = {
    "sums": (ONE, x),
    "minima": (x,),
    "moments": (AskedMoments(call("lt", 0, k), (x, k)),),
    "tallies": (Tally(ONE, (k,), True), Tally(k, (x, k), False)),
}
REQUESTS = [request("x", "k", keys=("g", "h"), **PARTS), request("k", "x", **PARTS)]


def batch(seed, labels, rows=12):
    rng = np.random.default_rng(seed)
    numbers = {"x": rng.normal(size=rows), "k": rng.integers(3, size=rows), "h": rng.integers(2, size=rows)}
    return {**numbers, "g": rng.choice(labels, rows)}


def joined(batches):
    return {name: np.concatenate([each[name] for each in batches]) for name in batches[0]}


def test_any_order_of_batches_equals_one_reduction():
    batches = [batch(1, ["b", "c"]), batch(2, ["a", "long"]), batch(3, ["c", "a"]), batch(4, ["z"], rows=0)]
    whole = reduced(joined(batches), *REQUESTS)
    for order in itertools.permutations([reduced(each, *REQUESTS) for each in batches]):
        assert_same(functools.reduce(lambda old, new: merge(old, new, REQUESTS), order), whole)


@pytest.mark.parametrize("discount", [0.25, 0])
def test_a_discount_is_a_weight_on_the_earlier_rows(discount):
    old, new = batch(1, ["b", "c"]), batch(2, ["a", "b"])
    merged = merge(reduced(old, *REQUESTS), reduced(new, *REQUESTS), REQUESTS, discount)
    whole = reduced(joined([old, new]), *REQUESTS, weights=np.repeat([discount, 1], 12))
    assert_same(merged, dataclasses.replace(whole, fingerprints=merged.fingerprints))


def test_spreads_near_a_billion_survive():
    asked = request("x", moments=(AskedMoments(ONE, (x,)),))
    halves = [reduced(None, asked, x=1e9 + np.array(part)) for part in ([0, 1], [2, 3])]
    assert merge(*halves, [asked]).statistics[0].moments[0].centred.item() == 5


def test_batches_that_do_not_belong_together():
    asked = request("x", keys=("g",))
    old = reduced({"x": [1], "g": [7]}, asked, a=1)
    with pytest.raises(ProptoError, match="labels of g were numbers in the earlier data, but are text now"):
        merge(old, reduced({"x": [1], "g": ["7"]}, asked, a=1), [asked])
    with pytest.raises(ProptoError, match="discount = 2"):
        merge(old, old, [asked], 2)

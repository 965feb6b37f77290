"""Whatever a file holds, it opens or is refused. PROPTO_FUZZ_ROUNDS sets a longer run."""

import contextlib
import copy
import os
import random
import struct
import tracemalloc

import pytest
from saved.examples import EXAMPLES, content, parts, sealed

import propto as pp
from propto.api.saving import from_bytes

ROUNDS = int(os.environ.get("PROPTO_FUZZ_ROUNDS", 150))
ODD = [None, True, -1, 0, 1, 2, 8, 10**9, 2**63, 10**400, 1.5, "", "nan", "inf", "-1", "1e400", "1/0", "\ud800", [], {}]
ODD += ["<U99999999", "|O", "<M8[D]", "|b1", "<i8", "<f8", "matrix", "constant", "scalar", "column", "pow", "is", "min"]
ODD += [[10**9], [10**9, 0], ["number", "0"], ["number", "inf"], ["number", "nan"], ["name", "m"], ["pi"]]
NUMBERS = [float("nan"), float("inf"), -float("inf"), -1.0, 0.0, 1e308, -1e308, 5e-324, 0.5]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def edited(good, rng):
    document, arrays = parts(good)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        (node, key), (other, other_key) = rng.sample(list(places(document)), 2)
        match rng.randrange(6):
            case 0:
                del node[key]
            case 1:
                node[key] = copy.deepcopy(other[other_key])
            case 2:
                arrays[rng.randrange(len(arrays))] ^= 1 << rng.randrange(8)
            case 3:
                struct.pack_into("<d", arrays, 8 * rng.randrange(len(arrays) // 8), rng.choice(NUMBERS))
            case _:
                node[key] = copy.deepcopy(rng.choice(ODD))
    return sealed(document, arrays)


@pytest.mark.parametrize("name", EXAMPLES)
def test_flipped_bits_and_lost_ends_are_refused(name):
    rng, good = random.Random(name), content(name)
    for _ in range(ROUNDS):
        flipped = bytearray(good)
        flipped[rng.randrange(len(good))] ^= 1 << rng.randrange(8)
        for bad in (bytes(flipped), good[: rng.randrange(len(good))]):
            with pytest.raises(pp.ProptoError):
                from_bytes(bad)


@pytest.mark.parametrize("name", EXAMPLES)
def test_edits_under_a_valid_checksum(name):
    rng, good = random.Random(name), content(name)
    for _ in range(ROUNDS):
        with contextlib.suppress(pp.ProptoError):
            from_bytes(edited(good, rng))


def test_claimed_sizes_allocate_nothing():
    document, arrays = parts(content("moments"))
    wide, long = copy.deepcopy(document), copy.deepcopy(document)
    wide["shapes"]["X"]["sizes"] = [10**8]
    long["variables"][0]["rows"]["shape"] = [10**9]
    tracemalloc.start()
    for each in (wide, long):
        with pytest.raises(pp.ProptoError, match="damaged"):
            from_bytes(sealed(each, arrays))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_deep_nesting_is_refused():
    document, arrays = parts(content("sums"))
    statistic = document["variables"][0]["statistics"][0]
    for _ in range(300):
        statistic["of"] = [["sin", *statistic["of"]]]
    with pytest.raises(pp.ProptoError, match="nested too deeply"):
        from_bytes(sealed(document, arrays))


def test_nested_squares_stay_small():
    document, arrays = parts(content("sums"))
    statistic = document["variables"][0]["statistics"][0]
    for _ in range(35):
        statistic["of"] = [["pow", ["hold", ["mul", ["number", "3"], *statistic["of"]]], ["number", "2"]]]
    with pytest.raises(pp.ProptoError, match="does not determine"):
        from_bytes(sealed(document, arrays))

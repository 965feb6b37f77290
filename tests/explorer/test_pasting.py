"""Pasted lists: their values, and the places of their mistakes."""

import numpy as np
import pytest

from propto import DataError
from propto.explorer.lesson import Position, Setup
from propto.explorer.loading import Copies
from propto.explorer.study import Study


def values_of(pasted, folder, rows="Normal(m, 1)"):
    study = Study(Setup(f"m ~ Beta(1, 1); y ~ {rows}", pasted=pasted), Copies(folder))
    return study.problem(study.settled(Position())).columns["y"]


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        *[(f"12,5{gap}13,1{gap}12,8", [12.5, 13.1, 12.8]) for gap in (" ", "\t", ";", "; ", ", ", "\n", "\r\n")],
        *[(text, [1, 0, 1]) for text in ("1,0,1", "1, 0, 1,", "[1,0,1]", "c(1, 0, 1)", "yes no yes", "y\n1\n0\n1")],
        *[(text, [1, 2, 3, 4]) for text in ("1, 2,\n3, 4", "1 2 3\n4", "[1 2\n3 4]", "1,2,3 4")],
        ("1.5,2.5", [1.5, 2.5]),
        ("[1,2]", [1, 2]),
        ("100,200,300", [100, 200, 300]),
        ("1,200.5 3,400.5", [1200.5, 3400.5]),
        ("1 200\n3 400", [1200, 3400]),
        ("10% 12.5%", [0.1, 0.125]),
        ("1 NA -2e3", [1, np.nan, -2000]),
        ("1,,2", [1, 2]),
        ("7", [7]),
    ],
)
def test_values(tmp_path, pasted, expected):
    np.testing.assert_allclose(values_of(pasted, tmp_path), expected)


@pytest.mark.parametrize(
    "pasted", ["1,0", "1,000,000", "1,200 3,400", "1,5 2.5", "1 2\n3 4", "1\t2\n3\t4", "1 " * 2_500_001], ids=range(7)
)
def test_what_has_two_readings_or_is_too_long_is_refused(tmp_path, pasted):
    with pytest.raises(DataError):
        values_of(pasted, tmp_path)


@pytest.mark.parametrize(
    ("pasted", "place"),
    [
        ("1 0 7 1", "value 3"),
        ("1 one 0", "value 2"),
        ("\n1\n\n7", "line 4"),
        ("1\n0\nabout one", "line 3"),
        ("1, 0, 1,\n0, 7", "line 2, value 2"),
        ("\ny\n1\n7", "line 4"),
    ],
)
def test_a_mistake_has_its_place_in_what_was_pasted(tmp_path, pasted, place):
    with pytest.raises(DataError, match=f"^the pasted text, {place}:"):
        values_of(pasted, tmp_path, "Bernoulli(m)")

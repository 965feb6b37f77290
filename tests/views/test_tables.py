import math

import pytest

from propto.views.tables import chance, html_table, number, text_table


@pytest.mark.parametrize(
    ("value", "sd", "text"),
    [
        (0.625, 0.16137, "0.625"),
        (1000000000.22, 0.35, "1000000000.220"),
        (3e-9, 1e-9, "3.00e-09"),
        (2.5e-7, 0.3, "2.5e-07"),
        (6.02214e23, 1e20, "6.02214e+23"),
        (123456.7, 40000, "123457"),
        (2.5, 0, "2.5"),
        (-0.0, 1, "0"),
        (1.23456, math.inf, "1.235"),
        (-math.inf, math.inf, "-inf"),
    ],
)
def test_digits_follow_the_sd(value, sd, text):
    assert number(value, sd) == text


def test_a_near_certainty_is_not_rounded_to_one():
    assert [chance(each) for each in (1.0, 1 - 3e-7, 0.5, 3e-20)] == ["1", "0.99999970", "0.5", "3e-20"]


def test_wide_characters_align():
    assert text_table(["city", "n"], [["東京", "1"], ["Ely", "20"]]) == "city   n\n東京   1\nEly   20"


def test_labels_stay_text():
    rows = [["\x1b[2J\n<b>$x$", "1"]]
    assert text_table(["", "n"], rows).splitlines()[1] == r"\x1b[2J\n<b>$x$  1"
    assert "&lt;b&gt;<span>$</span>x" in html_table(["", "n"], rows)

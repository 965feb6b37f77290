"""Curves over an input: what is drawn is what `predict` gives, with the observations on the same scale."""

import datetime

import numpy as np
import pytest
from matplotlib.figure import Figure

import propto as pp
from propto.api.rows.curves import curve_charts

DOSES = {"dose": [0, 1, 2, 3], "n": [5, 5, 10, 4], "k": [0, 2, 7, 4]}
ARMS = {"arm": ["A", "B"] * 3, "x": [0, 1, 2, 3, 4, 5], "z": [1, 0, 0, 1, 2, 1], "y": [1, 4, 2, 7, 3, 9]}
LINES = "a[arm] ~ Normal(0, 9); b ~ Normal(0, 9); c ~ Normal(0, 9); mu = a[arm] + b * x + c * z; y ~ Normal(mu, 1)"


def marks(post, kind, **options):
    return [mark for mark in curve_charts(post, **options)[0][0].marks if mark.kind == kind]


def test_a_chance_is_drawn_with_proportions_and_its_logit_with_none():
    post = pp.fit("a ~ Normal(0, 3); b ~ Normal(0, 3); k ~ Binomial(n, expit(a + b * dose))", DOSES)
    shade, curve, dots = curve_charts(post, "expit(a + b * dose)", "dose", DOSES, 0.8)[0][0].layers
    assert curve.x[[0, -1]].tolist() == [0, 3]
    assert curve.y[-1] == pytest.approx(post["expit(a + 3 * b)"].mean(), abs=1e-5)
    assert shade.y[[-1, 0]] == pytest.approx(post["expit(a)"].interval(0.8), abs=1e-4)
    assert dots.y == pytest.approx([0, 0.4, 0.7, 1])
    assert not marks(post, "dots", of="a + b * dose", over="dose", data=DOSES)


def test_each_label_has_a_curve_and_its_own_observations():
    post = pp.fit(LINES, ARMS)
    first, second = marks(post, "line", of="mu", over="x", x=(0, 10), z=2)
    assert [first.y[-1], second.y[0]] == pytest.approx(
        [post[e].mean() for e in ("a['A'] + 10*b + 2*c", "a['B'] + 2*c")]
    )
    assert [each.y.tolist() for each in marks(post, "dots", of="y", over="x", data=ARMS, z=0)] == [[1, 2, 3], [4, 7, 9]]
    assert len(marks(post, "line", of="mu", over="x", x=(0, 1), arm="A", z=[0, 1, 2])) == 3


def test_observed_logs_follow_the_curve_back():
    post = pp.fit("b ~ Normal(0, 1); log(y) ~ Normal(b * x, 1)", ARMS)
    assert marks(post, "dots", of="exp(b * x)", over="x", data=ARMS)[0].y == pytest.approx(ARMS["y"])
    assert marks(post, "dots", of="b * x", over="x", data=ARMS)[0].y == pytest.approx(np.log(ARMS["y"]))
    assert not marks(post, "dots", of="100 + b * x", over="x", data=ARMS)


def test_a_curve_over_dates():
    data = {"day": [datetime.date(2024, 1, n) for n in (1, 5, 11)], "y": [1, 2, 4]}
    post = pp.fit("b ~ Normal(0, 1); y ~ Normal(b * (day - '2024-01-01'), 1)", data)
    (ax,) = post.plot(Figure(), of="y", over="day", data=data).axes
    assert ax.lines[0].get_xdata()[0] == np.datetime64("2024-01-01").astype(int)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(10 * post["b"].mean())


@pytest.mark.parametrize(
    "options",
    [
        {"over": "x", "data": ARMS},
        {"of": "mu", "over": "x", "data": ARMS},
        {"of": "mu", "over": "x", "z": 0},
        {"of": "mu", "over": "w", "z": 0, "data": ARMS},
        {"of": "mu", "over": "arm", "z": 0, "x": 0},
        {"of": "mu", "over": "x", "z": 0, "x": 3},
        {"of": "mu", "over": "x", "z": 0, "x": (3, 3)},
        {"of": "mu", "over": "x", "z": 0, "x": (0, 3), "colour": "red"},
    ],
)
def test_a_curve_that_is_not_defined_is_refused(options):
    with pytest.raises(pp.ProptoError):
        pp.fit(LINES, ARMS).plot(Figure(), **options)

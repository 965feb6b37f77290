"""Dates compare and subtract. The right answers are Gamma updates by hand."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest

import propto as pp

CHANGE = "a ~ Gamma(1, 0.1); b ~ Gamma(1, 0.1); k ~ Poisson(where(week < '2021-01-24', a, b))"
SPELLS = "r ~ Gamma(1, 1); k ~ Poisson(r * (end - start))"
WEEKS = [datetime.date(2021, 1, day) for day in (3, 10, 17, 24, 31)]
COUNTS = [4, 6, 5, 31, 27]
MEANS = [16 / 3.1, 59 / 2.1]


def means(post):
    return [post["a"].mean(), post["b"].mean()]


def test_before_and_after_a_date(table):
    assert means(pp.fit(CHANGE, table({"week": [*WEEKS, None], "k": [*COUNTS, 9]}))) == pytest.approx(MEANS)


def test_one_column_of_dates_less_another(table):
    ends = [datetime.datetime(2021, 2, 1, 12), datetime.datetime(2021, 2, 1), None]
    post = pp.fit(SPELLS, table({"start": WEEKS[:3], "end": ends, "k": [3, 4, 5]}))
    assert post["r"].mean() == pytest.approx(8 / (1 + 29.5 + 22), rel=1e-14)


def test_a_spell_that_ends_before_it_starts_is_refused(table):
    with pytest.raises(pp.ProptoError, match="2021-01-17"):
        pp.fit(SPELLS, table({"start": WEEKS[1:3], "end": WEEKS[3::-3], "k": [3, 4]}))


@pytest.mark.parametrize(
    "weeks",
    [
        WEEKS,
        [str(week) for week in WEEKS],
        [f"{week}T01:00+01:00" for week in WEEKS],
        np.array(WEEKS, "datetime64[D]"),
        np.array(WEEKS, "datetime64[ns]"),
        pd.to_datetime(WEEKS),
        pd.Series(pd.to_datetime(WEEKS, utc=True)).dt.tz_convert("America/Lima"),
        pd.PeriodIndex(WEEKS, freq="D"),
    ],
)
def test_dates_by_keyword(weeks):
    post = pp.fit(CHANGE, week=weeks, k=COUNTS)
    assert means(post) == pytest.approx(MEANS)
    assert [post.predictive("k", week=weeks[i]).mean() for i in (2, 3)] == pytest.approx(MEANS)


@pytest.mark.parametrize(
    ("before", "inputs"),
    [
        ("'2021-01-24' > week", {}),
        ("'2020-01-01' <= week <= '2021-01-23'", {}),
        ("week - '2021-01-01' < 23", {}),
        ("week + 7 < '2021-01-31'", {}),
        ("max(week, '2021-01-17') == launch - 7", {"launch": WEEKS[3]}),
        ("week < launch", {"launch": "2021-01-24"}),
        ("week < cut", {}),
        ("week != '2021-01-24' and week < '2021-01-30'", {}),
    ],
)
def test_ways_to_write_it_in_fits_updates_files_and_predictions(before, inputs):
    model = f"a ~ Gamma(1, 0.1); b ~ Gamma(1, 0.1); cut = '2021-01-24'; k ~ Poisson(where({before}, a, b))"
    first = pickle.loads(pickle.dumps(pp.fit(model, week=WEEKS[:2], k=COUNTS[:2], **inputs)))
    post = first.update(week=[], k=[]).update(week=[*map(str, WEEKS[2:])], k=COUNTS[2:])
    assert means(post) == pytest.approx(MEANS)
    assert post.predictive("k", week=datetime.datetime(2021, 1, 24)).mean() == pytest.approx(MEANS[1])
    assert post.predictive("k", {"week": WEEKS[2:]}).mean() == pytest.approx(MEANS[0] + 2 * MEANS[1])
    assert post.check("mean(k)", week=WEEKS, k=COUNTS).replicated.mean() == pytest.approx(
        np.average(MEANS, weights=[3, 2]), abs=0.2
    )
    assert "cut" not in post.summary()["name"]


def test_a_trend_in_days_is_that_of_the_same_numbers():
    model = "a ~ Normal(0, 10); b ~ Normal(0, 1); k ~ Normal(a + b * {}, 3)"
    dated = pp.fit(model.format("(week - '2021-01-01')"), week=WEEKS, k=COUNTS)
    design = np.column_stack([np.ones(5), [2, 9, 16, 23, 30]])
    exact = np.linalg.solve(design.T @ design / 9 + np.diag([0.01, 1]), design.T @ COUNTS / 9)
    assert means(pickle.loads(pickle.dumps(dated))) == pytest.approx(exact, rel=1e-12)
    assert dated.predictive("k", week="2021-02-01").mean() == pytest.approx(exact @ [1, 31])


def test_a_model_of_dates_can_wait_for_its_data():
    assert means(pp.fit(CHANGE).update(week=WEEKS, k=COUNTS)) == pytest.approx(MEANS)
    post = pp.fit(SPELLS).update(start=WEEKS[:1], end=WEEKS[1:2], k=[3])
    assert post.predictive("k", start="2022-01-01", end="2022-01-03").mean() == pytest.approx(1)
    with pytest.raises(pp.ProptoError):
        post.update(start=[1], end=[2], k=[3])


@pytest.mark.parametrize(
    "rate",
    [
        "r * week",
        "r + week",
        "r * (week < 5)",
        "r * (x < '2021-01-24')",
        "r * (x - '2021-01-24')",
        "r * (week + '2021-01-24')",
        "r * (week - x)",
        "r * where(x, week, 3)",
        "r * (week < '24/01/2021')",
        "r * (words < '2021-01-24')",
        "r * (words == '2021-01-24')",
        "r * (mixed < '2021-01-24')",
        "r * '2021-01-24'",
    ],
)
@pytest.mark.parametrize("back_end", ["pandas", "polars-lazy"])
def test_dates_and_numbers_do_not_mix(table, rate):
    columns = {"week": WEEKS[:2], "x": [1, 2], "words": ["03/01/2021"] * 2, "mixed": ["2021-01-03", "2021-02-30"]}
    with pytest.raises(pp.ProptoError):
        pp.fit(f"r ~ Gamma(1, 1); k ~ Poisson({rate})", table({**columns, "k": [0, 0]}))


def test_a_prediction_needs_a_date_too():
    with pytest.raises(pp.ProptoError):
        pp.fit(CHANGE, week=WEEKS, k=COUNTS).predictive("k", week=3)

"""Summaries of columns are constants of the first fit."""

import pickle

import duckdb
import numpy as np
import polars as pl
import pytest

import propto as pp

X = np.array([3.0, 9, 4, 12, 7, 1])
Y = np.array([1.0, 3, 2, 5, 2, 0])
TABLE = pl.DataFrame({"x": X, "y": Y})
LINE = "a ~ Normal(0, 1e5); b ~ Normal(0, 1e5); y ~ Normal(a + b * (x - mean(x)) / sd(x), 1)"
KINDS = {"eager": lambda t: t, "lazy": pl.DataFrame.lazy, "duckdb": lambda t: duckdb.from_arrow(t.to_arrow())}
SUMMARIES = {
    "mean(x)": np.mean,
    "sd(x)": lambda x: x.std(ddof=1),
    "var(log(x))": lambda x: np.log(x).var(ddof=1),
    "min(x)": np.min,
    "max(x)": np.max,
    "median(x)": np.median,
    "mean(abs(x - median(x)))": lambda x: np.abs(x - np.median(x)).mean(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_weights_count_rows_and_only_a_summarys_own_gaps_matter(kind):
    table = pl.DataFrame({"x": [*X, None], "y": [None, *Y], "w": [2, 1, 3, 0, 1, 3, 5]})
    quantities = "; ".join(f"q{place} = m + {text}" for place, text in enumerate(SUMMARIES))
    post = pp.fit(f"m ~ Flat(); y ~ Normal(m, 1); {quantities}", KINDS[kind](table), weights="w")
    rows = np.repeat(X, table["w"][:6])
    assert [post[text].mean() for text in SUMMARIES] == pytest.approx([each(rows) for each in SUMMARIES.values()])


def test_updates_files_and_predictions_keep_the_first_fits(tmp_path):
    pp.fit(LINE).update(TABLE[:4]).save(tmp_path / "fit")
    post = pickle.loads(pickle.dumps(pp.load(tmp_path / "fit").update(TABLE[4:5].lazy()).update(x=X[5], y=Y[5])))
    slope, intercept = np.polyfit(X, Y, 1)
    assert post["a"].mean() == pytest.approx(intercept + slope * 7)
    assert post["b"].mean() == pytest.approx(slope * X[:4].std(ddof=1))
    assert post.predictive("y", x=20).mean() == pytest.approx(intercept + slope * 20)
    assert "mean(x) = 7," in str(post)
    check = post.check("mean(y)", {"x": X + 100, "y": Y})
    assert check.replicated.mean() == pytest.approx(intercept + slope * 106, rel=0.02)


def test_a_prior_may_use_a_summary_of_what_is_observed():
    model = "m ~ Normal(max(y), sd(y)); y ~ Normal(m, 1)"
    post, precision = pp.fit(model, TABLE), 1 / Y.var(ddof=1)
    assert post["m"].mean() == pytest.approx((5 * precision + Y.sum()) / (precision + 6))
    assert post.check("max(y)", TABLE).replicated.std() > 0.3
    with pytest.raises(pp.ModelError):
        pp.fit(model)


def test_summaries_of_quantities_labels_dates_and_observed_expressions():
    model = "m ~ Flat(); u = log(x); (y - mean(y)) ~ Normal(m + mean(u) + mean(g == 'a') + (day - min(day)), 1)"
    post = pp.fit(model, x=X, y=Y, g=list("abbabb"), day=[f"2024-03-0{n}" for n in range(1, 7)])
    assert post["m"].mean() == pytest.approx(-np.log(X).mean() - 1 / 3 - 2.5)


def test_a_checks_own_mean_is_apart_from_the_models():
    post = pp.fit("m ~ Normal(0, 1); centre = mean(y); y ~ Normal(m + centre, 1)", TABLE)
    assert post.check("mean(y) - centre", {"y": Y + 10}).observed == pytest.approx(10)


def test_min_of_several_values_is_taken_row_by_row():
    least = np.minimum(X, 5)
    for mean, inputs in [("min(x, 5)", {"x": X}), ("min([x, 5])", {"x": X}), ("min(M)", {"M": np.c_[X, least]})]:
        post = pp.fit(f"m ~ Flat(); y ~ Normal(m + {mean}, 1)", y=Y, **inputs)
        assert post["m"].mean() == pytest.approx((Y - least).mean())
    assert post.predictive("y", M=[8, 6]).mean() == pytest.approx((Y - least).mean() + 6)


@pytest.mark.parametrize("mean", ["mean(m)", "max(m * x)", "sd(3)", "mean(x, 2)", "c; c = mean(x - c)"])
def test_only_data_can_be_summarised(mean):
    with pytest.raises(pp.ModelError):
        pp.fit(f"m ~ Normal(0, 1); y ~ Normal(m + q, 1); q = {mean}", TABLE)


def test_a_summary_that_was_not_kept_is_refused():
    post = pp.fit(LINE, TABLE)
    for ask in (lambda: post["mean(a)"], lambda: post["median(x)"], lambda: post.predictive("z ~ Poisson(max(x))")):
        with pytest.raises(pp.ModelError):
            ask()


@pytest.mark.parametrize("x", [[0.1, 0.1, 0.1], [1, None, None], [None] * 3, [1, np.inf, 2]])
def test_a_column_without_a_spread_cannot_be_scaled(x):
    with pytest.raises(pp.DataError):
        pp.fit(LINE, x=x, y=[1, 2, 3])


def test_with_groups_and_their_covariates():
    model = "a[g] ~ Normal({u}, 1); b[h] ~ Normal(0, 1); {y} ~ Normal(a[g] + b[h] + {x}, 1)"
    u = np.array([1.0, 1, 1, 4, 4, 7])
    keys = {"g": list("aaabbc"), "h": list("pqpqpq")}
    post = pp.fit(model.format(u="u - mean(u)", y="sqrt(y)", x="x / sd(x)"), u=u, x=X, y=Y, **keys)
    plain = pp.fit(model.format(u="u", y="y", x="x"), u=u - 3, x=X / X.std(ddof=1), y=Y**0.5, **keys)
    assert post["a"].mean() == pytest.approx(plain["a"].mean())
    new = {"g": "d", "h": "p"}
    assert post.predictive("sqrt(y)", u=9, x=0, **new).mean() == pytest.approx(
        plain.predictive("y", u=6, x=0, **new).mean()
    )
    assert post.predict("sqrt(y)", u=[9], x=[0], **new)["mean"][0] == pytest.approx(6 + post["b['p']"].mean())

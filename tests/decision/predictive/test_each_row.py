"""`predict` and `average`, against formulas and against the same questions asked one row at a time."""

import datetime
import pickle
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import propto as pp
from propto.engines.sampling import projections
from propto.routing import switched

STATISTICS = ["mean", "sd", "lower", "upper"]
X = np.linspace(-1, 3, 14)
Y = 1 + 2 * X + np.random.default_rng(0).normal(size=14)
KNOWN_NOISE = "a ~ Flat(); b ~ Flat(); mu = a + b * x; y ~ Normal(mu, 2)"


def numbers(frame):
    return frame.select(STATISTICS).to_numpy()


def summary(law, prob=0.95):
    return np.array([law.mean(), law.std(), *law.interval(prob)]).T


def assert_close(found, right, tolerance):
    right = np.atleast_2d(right)
    assert np.max(np.abs(found - right) / right[:, 1:2]) < tolerance


def least_squares(x):
    """The fitted line at x, the variance there for unit noise, and the residuals' variance."""
    design, new = np.column_stack([X**0, X]), np.column_stack([np.ones(len(x)), x])
    slopes, (squares,), *_ = np.linalg.lstsq(design, Y)
    return new @ slopes, np.einsum("ij,jk,ik->i", new, np.linalg.inv(design.T @ design), new), squares / 12


@cache
def line():
    return pp.fit(KNOWN_NOISE, x=X, y=Y)


@cache
def flags():
    return pp.fit("a ~ Normal(0, 5); b ~ Normal(0, 5); y ~ Bernoulli(expit(a + b * x))", x=X, y=np.sin(5 * X) + X > 1)


@cache
def logistic(rows):
    rng = np.random.default_rng(rows)
    design = rng.normal(size=(rows, 4))
    y = rng.random(rows) < special.expit(design @ [1, -0.5, 0, 0.3])
    return pp.fit("b ~ Normal(0, 2, size=4); eta = X @ b; y ~ Bernoulli(expit(eta))", X=design, y=y)


@cache
def shops():
    model = "r[shop] ~ Gamma(2, 1); k ~ Poisson(r[shop] * days)"
    return pp.fit(model, shop=["North", "South", "North"], days=[2, 3, 4], k=[5, 1, 9])


@pytest.mark.parametrize("count", [1, 5, 300])
def test_a_line_has_the_intervals_of_least_squares(count):
    post = pp.fit(
        "a ~ Flat(); b ~ Flat(); v ~ Density(1 / v, lower=0); mu = a + b * x; y ~ Normal(mu, var=v)", x=X, y=Y
    )
    x = np.linspace(9, -4, count)
    centre, spread, noise = least_squares(x)
    for of, variance in (("mu", spread), ("y", 1 + spread)):
        frame = post.predict(of, x=x, prob=0.9)
        assert frame.columns == ["x", *STATISTICS]
        assert frame["x"].to_list() == x.tolist()
        assert_close(numbers(frame), summary(stats.t(12, centre, np.sqrt(noise * variance)), 0.9), 1e-6)


def test_a_falling_link_swaps_the_ends():
    centre, spread, _ = least_squares([0.0, 2.0])
    right = stats.lognorm(2 * np.sqrt(spread), scale=np.exp(-centre))
    assert_close(numbers(line().predict("exp(-mu)", x=[0, 2])), summary(right), 1e-6)


def test_every_kind_of_table_gives_the_same(tmp_path):
    table = pl.DataFrame({"x": [2.0, None, 0.5, 2.0], "unused": [1, 2, 3, 4]})
    table.write_csv(tmp_path / "new.csv")
    table.write_parquet(tmp_path / "new.parquet")
    right = line().predict("y", x=[2.0, None, 0.5, 2.0])
    assert right.row(1) == (None,) * 5
    assert right.row(0) == right.row(3) != right.row(2)
    for each in (table, table.lazy(), table.to_dict(as_series=False), tmp_path / "new.csv", tmp_path / "new.parquet"):
        assert line().predict("y", each).equals(right)
    assert line().predict("y", table.clear()).shape == (0, 5)


def test_groups_and_new_groups_have_their_negative_binomials():
    frame = shops().predict("k", shop=["South", "East", "North", None, "South"], days=[1, 2, 3, 4, 50])
    shape, rate, days = np.array([[3, 2, 16, 3], [4, 1, 7, 4], [1, 2, 3, 50]])
    assert_close(numbers(frame)[[0, 1, 2, 4]], summary(stats.nbinom(shape, rate / (rate + days))), 1e-7)
    assert frame["new"].to_list() == [False, True, False, False, False]
    assert frame["mean"][3] is None
    assert "new" not in shops().predict("r", shop=["North"]).columns


def test_dates_and_text_comparisons():
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(n) for n in range(14)]
    model = "a ~ Flat(); b ~ Flat(); c ~ Flat(); y ~ Normal(a + b * (day - '2024-01-01') + c * (arm == 'new'), 1)"
    post = pp.fit(model, day=days, arm=["new", "old"] * 7, y=Y)
    frame = post.predict("y", pl.DataFrame({"day": [days[9], days[2], days[4]], "arm": ["old", "new", "new"]}))
    assert frame["day"].to_list() == [days[9], days[2], days[4]]
    assert frame["mean"].to_list() == pytest.approx([post[e].mean() for e in ("a + 9*b", "a + 2*b + c", "a + 4*b + c")])


@pytest.mark.parametrize("of", ["y", "a + b * x > 0", "k ~ Binomial(9, expit(a + b * x))"])
def test_rows_on_a_grid_agree_with_single_predictions(of):
    right = [summary(flags().predictive(of, x=x)) for x in (0.5, 1.5)]
    assert_close(numbers(flags().predict(of, x=[0.5, 1.5])), right, 1e-4)


@pytest.mark.parametrize(
    ("route", "of", "fewest"),
    [
        ("rows by direction", "a + b * {}", 100),
        ("rows by splines", "b * exp(a * {} / 30)", 60),
        ("rows by cosine series", "a + b * {}", 9),
    ],
)
def test_shortcuts_on_a_grid_agree_with_each_rows_own_law(route, of, fewest):
    x = np.linspace(-2, 4, fewest)
    with switched() as taken:
        found = numbers(flags().predict(of.format("x"), x=x))
    assert route in taken
    assert_close(found[[1, -4]], [summary(flags()[of.format(each)]) for each in x[[1, -4]]], 1e-3)
    with switched() as taken:
        fewer = numbers(flags().predict(of.format("x"), x=x[1:]))
    assert route not in taken
    assert_close(found[1:], fewer, 1e-3)


def test_splines_find_a_bump_between_their_first_knots():
    x = np.linspace(0, 1, 400)
    bump = np.exp(-(((x - 0.53) / 0.005) ** 2))
    centre, spread, _ = least_squares(bump)
    with switched("rows by direction") as taken:
        found = line().predict("a + b * exp(-((x - 0.53) / 0.005)^2)", x=x)
    assert "rows by splines" in taken
    assert_close(numbers(found), summary(stats.norm(centre, 2 * np.sqrt(spread))), 1e-3)


@pytest.mark.parametrize(
    ("rows", "engine", "count"),
    [(300, "control variates", 3), (15, "importance sampling", 3), (15, "importance sampling", 60)],
)
def test_sampled_rows_agree_with_the_same_expressions(rows, engine, count):
    post, new = logistic(rows), np.random.default_rng(1).normal(size=(count, 4)) / 2
    assert post.routes["b[0]"] == engine
    with switched() as taken:
        found = numbers(post.predict("expit(eta)", X=new))
    assert ("rows by cumulants" in taken) == (rows == 300 or count == 60)
    assert_close(found[:3], [summary(post[f"expit({row.tolist()} @ b)"]) for row in new[:3]], 0.03)


def test_power_sums_by_tensors_are_those_of_the_projections():
    rng = np.random.default_rng(0)
    points, odd, even, directions = (rng.normal(size=size) for size in ((900, 3), 900, 900, (700, 3)))
    t = points @ directions.T
    right = [odd @ t, even @ t**2, odd @ t**3, even @ t**4]
    np.testing.assert_allclose(projections.power_sums(points, odd, even, directions), right, rtol=1e-7, atol=1e-7)


def test_moments_that_do_not_exist_are_not_given_as_numbers():
    post = pp.fit("a ~ Flat(); b ~ Flat(); v ~ Density(1 / v, lower=0); y ~ Normal(a + b * x, var=v)", x=X, y=Y)
    x = np.linspace(0, 1, 2)
    frame, (centre, spread, noise) = post.predict("exp(a + b * x)", x=x), least_squares(x)
    assert not np.isfinite(frame.select("mean", "sd").to_numpy()).any()
    np.testing.assert_allclose(frame["upper"], np.exp(stats.t(12, centre, np.sqrt(noise * spread)).ppf(0.975)), 1e-6)


def test_an_average_of_a_line_is_the_line_at_the_average():
    centre, spread, _ = least_squares([(0.5 * 1 + 1.5 * 3) / 2])
    right = summary(stats.norm(centre, 2 * np.sqrt(spread)))
    for of in ("mu", "y"):
        average = line().average(of, {"x": [1, 3, None], "people": [0.5, 1.5, 0]}, weights="people")
        assert_close(summary(average), right, 1e-8)
        assert_close(summary(pickle.loads(pickle.dumps(average))), right, 1e-8)


def test_averages_of_curves_and_of_groups():
    right = flags()["(expit(a) + 2 * expit(a + b)) / 3"]
    average = flags().average("expit(a + b * x)", x=[1, 0, 1])
    assert_close(summary(average), summary(right), average.interval_error() + right.interval_error())
    average = shops().average("r", shop=["North", "South", "East"], weights=[2, 1, 1])
    assert average.mean() == pytest.approx((2 * 16 / 7 + 3 / 4 + 2) / 4)
    assert average.var() == pytest.approx((4 * 16 / 49 + 3 / 16 + 2) / 16)


def test_an_average_of_lognormals_has_its_moments_and_quantiles():
    x = np.array([0.0, 1, 2])
    with switched() as taken:
        average = line().average("exp(mu / 3)", x=x)
    assert "average by cosine series" in taken
    centre, spread, _ = least_squares(x)
    assert average.mean() == pytest.approx(np.exp(centre / 3 + 2 * spread / 9).mean(), rel=1e-6)
    right = line()["exp(a / 3) * (1 + exp(b / 3) + exp(2 * b / 3)) / 3"]
    assert_close(summary(average), summary(right), average.interval_error() + right.interval_error())


def test_an_average_of_sampled_chances():
    post = logistic(15)
    right = post["(expit(b[0]) + expit(b[1] - b[2])) / 2"]
    assert_close(summary(post.average("y", X=[[1, 0, 0, 0], [0, 1, -1, 0]])), summary(right), 0.02)


def test_an_average_over_groups_that_need_quadrature():
    post = pp.fit("m ~ Normal(0, 1); u[g] ~ Normal(m, 1); k ~ Binomial(9, expit(u[g]))", g=[1, 2], k=[2, 6])
    average = post.average("expit(u[g] + x)", g=[1, 1, 2, 2], x=[0, 1, 0, 1])
    right = np.mean([post[f"expit(u + {x})"].mean() for x in (0, 1)])
    assert abs(average.mean() - right) < average.error * average.std()


def test_a_total_says_so_and_a_row_does_not():
    assert line().predictive("y", {"x": [1, 2, 2]}).total
    assert not line().predictive("y", x=1).total


@pytest.mark.parametrize(
    "ask",
    [
        lambda: line().predict("mu"),
        lambda: line().predict("mu", z=[1]),
        lambda: line().predict("mu", x=[1, np.inf]),
        lambda: line().predict("mu", x=["low"]),
        lambda: line().predict("mu", x=[1], prob=95),
        lambda: line().predict("a + b * log(x)", x=[1, -1]),
        lambda: line().predict("a + b / x", x=[0, 1]),
        lambda: line().predict("log(mu)", x=[0, 1]),
        lambda: line().predict(3, x=[1]),
        lambda: line().average("mu", x=[1, None]),
        lambda: line().average("mu", x=[1, 2], weights=[1, -1]),
        lambda: line().average("mu", x=[]),
        lambda: line().average("a + b * log(x)", x=[1, -1]),
        lambda: shops().predict("k", days=[1, 2]),
        lambda: shops().predict("k", days=[1, 2], shop="north"),
        lambda: shops().predict("k", days=[1, -2], shop="North"),
    ],
)
def test_bad_questions_are_refused(ask):
    with pytest.raises(pp.ProptoError):
        ask()

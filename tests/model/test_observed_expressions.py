"""`log(y) ~ ...` is the model of a column that holds log(y)."""

import pickle

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import stats

import propto as pp

EARN = np.array([12.0, 30, 7, 55, 21, 16])
X = np.array([0.0, 1, -1, 2, 1, 0])
TABLE = pl.DataFrame({"earn": EARN, "x": X, "sex": list("FMFFMF")})
MEAN = "m ~ Normal(0, 10); log(earn) ~ Normal(m, 1)"
PRECISION = len(EARN) + 0.01
CENTRE = np.log(EARN).sum() / PRECISION
KINDS = {"eager": lambda t: t, "lazy": pl.DataFrame.lazy, "duckdb": lambda t: duckdb.from_arrow(t.to_arrow())}


@pytest.mark.parametrize("kind", KINDS)
def test_the_density_is_that_of_the_expression(kind):
    post = pp.fit(MEAN, KINDS[kind](TABLE))
    assert post["m"].mean() == pytest.approx(CENTRE)
    assert post.log_evidence == pytest.approx(stats.multivariate_normal(cov=np.eye(6) + 100).logpdf(np.log(EARN)))
    share = pp.fit("p ~ Beta(1, 1); (sex == 'F') ~ Bernoulli(p)", KINDS[kind](TABLE))
    assert share["p"].mean() == pytest.approx(5 / 8)


@pytest.mark.parametrize(
    ("left", "values"),
    [("earn / 10", EARN / 10), ("(earn - x)", EARN - X), ("-sqrt(earn)", -(EARN**0.5)), ("(earn)", EARN)],
)
def test_a_numerical_fit_is_that_of_the_computed_column(left, values):
    model = "b ~ Normal(0, 5); {} ~ StudentT(4, b * x, 9)"
    post, plain = pp.fit(model.format(left), TABLE), pp.fit(model.format("y"), y=values, x=X)
    assert (post["b"].mean(), post.log_evidence) == pytest.approx((plain["b"].mean(), plain.log_evidence))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("statement", ["log(y) ~ Normal(p, 1)", "(log(y) > 1) ~ Bernoulli(p)", "y - 1 ~ Poisson(p)"])
def test_a_row_without_a_valid_value_is_refused(kind, statement):
    with pytest.raises(pp.DataError, match="y = -2"):
        pp.fit(f"p ~ Beta(1, 1); {statement}", KINDS[kind](pl.DataFrame({"y": [3.0, -2, 4]})))


def test_a_hurdle_with_a_missing_value():
    model = "p ~ Beta(1, 1); m ~ Flat(); (y > 0) ~ Bernoulli(p); log(y) ~ Normal(m, 1) if y > 0"
    post = pp.fit(model, y=[0, 2, None, 8, 0, 0])
    assert (post["p"].mean(), post["m"].mean()) == pytest.approx((3 / 7, np.log(4)))


@pytest.mark.parametrize(
    "model",
    [
        "log(t) ~ Normal(0, 1); earn ~ Normal(t, 1)",
        "t ~ Gamma(1, 1); log(t) ~ Normal(0, 1); earn ~ Normal(t, 1)",
        "t ~ Normal(0, 1); (earn - t) ~ Normal(0, 1)",
        "t ~ Normal(0, 1); 3 ~ Normal(t, 1)",
        "t ~ Dirichlet([1, 1]); log(earn) ~ Multinomial(t)",
    ],
)
def test_only_one_number_from_the_data_can_be_observed(model):
    with pytest.raises(pp.ModelError):
        pp.fit(model, TABLE)


def test_bayes_factors_need_the_same_expression():
    post = pp.fit(MEAN, TABLE)
    null = pp.fit("m ~ Normal(0, 1); log(pay) ~ Normal(m, 1)", TABLE.rename({"earn": "pay"}).lazy())
    wide, narrow = (stats.multivariate_normal(cov=np.eye(6) + v).logpdf(np.log(EARN)) for v in (100, 1))
    assert float(pp.bayes_factor(post, null)) == pytest.approx(np.exp(wide - narrow))
    for left, table in [("earn", TABLE), ("sqrt(earn)", TABLE), ("log(earn)", {"earn": EARN + 1})]:
        with pytest.raises(pp.ProptoError):
            pp.bayes_factor(post, pp.fit(MEAN.replace("log(earn)", left), table))


def test_saving_and_updating(tmp_path):
    pp.fit(MEAN).update(earn=EARN[0]).update(TABLE[1:3]).save(tmp_path / "fit")
    post = pickle.loads(pickle.dumps(pp.load(tmp_path / "fit").update(TABLE[3:].lazy())))
    assert post["m"].mean() == pytest.approx(CENTRE)
    assert float(pp.bayes_factor(post, pp.fit(MEAN, TABLE))) == pytest.approx(1)
    assert "log(earn) ~ Normal" in str(post)


def test_a_check_does_not_redraw_what_another_variable_depends_on():
    post = pp.fit(f"{MEAN}; x ~ Normal(m * log(earn), 1)", TABLE)
    with pytest.raises(pp.ProptoError):
        post.check("mean(x * log(earn))", TABLE)


def test_predictions_and_checks_are_of_the_expression():
    post = pp.fit(MEAN, TABLE)
    new = post.predictive("log( earn )")
    assert (new.mean(), new.var()) == pytest.approx((CENTRE, 1 + 1 / PRECISION))
    check = post.check("mean(log(earn))", TABLE)
    assert check.observed == pytest.approx(np.log(EARN).mean())
    assert check.replicated.std() == pytest.approx((1 / 6 + 1 / PRECISION) ** 0.5, rel=0.05)
    for statistic in ("max(earn)", "max(log(earn)) - mean(earn)"):
        with pytest.raises(pp.ProptoError):
            post.check(statistic, TABLE)
    share = pp.fit("p ~ Beta(1, 1); (sex == 'F') ~ Bernoulli(p)", TABLE)
    assert share.predictive("sex == 'F'").mean() == pytest.approx(5 / 8)
    assert share.check("sum(sex == 'F')", TABLE).observed == 4

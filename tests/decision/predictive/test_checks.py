import numpy as np
import polars as pl
import pytest
from scipy import stats

import propto as pp

COUNTS = "r ~ Gamma(a, 1); x ~ Poisson(r)"
X = [0, 0, 0, 9, 0, 12, 0, 1]


@pytest.fixture(scope="module")
def post():
    return pp.fit(COUNTS, x=X, a=2)


def test_the_tail_of_a_total_is_negative_binomial(post):
    check, exact = post.check("sum(x)", x=X), stats.nbinom(24, 9 / 17)
    assert (check.observed, len(check.replicated)) == (22, 4000)
    assert check.p_value == pytest.approx(exact.sf(21), abs=4 * check.error)
    assert check.p_below == pytest.approx(exact.cdf(22), abs=4 * check.error)
    assert check.error == pytest.approx(np.sqrt(0.25 / 4000), rel=0.02)
    assert post.check(np.sum, {"x": X}).p_value == check.p_value


def test_overdispersion_is_found(post):
    check = post.check("var(x) / mean(x)", x=[*X, None])
    assert check.observed == pytest.approx(np.var(X, ddof=1) / np.mean(X))
    assert check.p_value < 0.002
    assert check.error > 0
    assert "P(replicated >= observed) = 0.00" in str(check)


def test_groups_inputs_and_files(tmp_path):
    pl.DataFrame({"g": ["b", "a", "b"], "n": [30, 10, 20], "k": [3, 9, 4]}).write_csv(path := tmp_path / "k.csv")
    check = pp.fit("p[g] ~ Beta(1, 1); k ~ Binomial(n, p[g])", path).check("sum(k * (n > 15))", path)
    assert check.p_value == pytest.approx(stats.betabinom(50, 8, 44).sf(6), abs=4 * check.error)


def test_weights_are_rows_and_conditions_choose_them():
    data = {"x": [0, 1, 2, 50], "w": [5, 2, 1, 3], "ok": [1, 1, 1, 0]}
    post = pp.fit("r ~ Gamma(2, 1); x ~ Poisson(r) if ok", data, weights="w")
    check = post.check("sum(x)", data, weights="w")
    assert check.observed == 4
    assert check.p_value == pytest.approx(stats.nbinom(6, 9 / 17).sf(3), abs=4 * check.error)
    with pytest.raises(pp.ProptoError, match="had weights"):
        post.check("sum(x)", data)


@pytest.mark.parametrize(
    ("statistic", "options", "message"),
    [
        ("max(x)", {}, "pass the data"),
        ("x", {"x": X}, "one number"),
        ("max(z)", {"x": X}, "not part of the sample"),
        ("max(r)", {"x": X}, "runs over the rows"),
        ("a", {"x": X}, "must involve"),
        ("max(x)", {"x": [-1]}, "whole number"),
        ("var(x) / mean(x)", {"x": [0, 0]}, "undefined"),
        ("max(x)", {"x": pp.Summary(n=3, mean=1)}, "Summary"),
        ("max(x)", {"x": X, "replicates": 0}, "replicates"),
        (lambda x: "a", {"x": X}, "one number"),
        (3, {"x": X}, "text such as"),
    ],
)
def test_refusals(post, statistic, options, message):
    with pytest.raises(pp.ProptoError, match=message):
        post.check(statistic, **options)


def test_censored_rows_and_unknown_groups_are_refused():
    data = {"t": [1.0, 2.0], "on": [0, 1]}
    with pytest.raises(pp.ProptoError, match="censored"):
        pp.fit("r ~ Gamma(1, 1); t ~ Censored(Exponential(r), right=on)", data).check("max(t)", data)
    with pytest.raises(pp.ProptoError, match="did not have"):
        pp.fit("r[g] ~ Gamma(1, 1); x ~ Poisson(r[g])", g=["a"], x=[1]).check("max(x)", g=["b"], x=[1])

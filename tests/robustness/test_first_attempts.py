"""What a new user is likely to write either works, or is told what to write."""

import math

import pytest

import propto as pp

COIN = "p ~ Beta(1, 1); x ~ Bernoulli(p)"


def test_the_model_and_the_data_may_be_keywords():
    assert pp.fit(model=COIN, data={"x": [1, 1]})["p"].mean() == 0.75
    assert pp.fit(COIN, x=[1]).update(data={"x": [1]})["p"].mean() == 0.75


def test_columns_may_be_called_data_and_model():
    post = pp.fit("p[model] ~ Beta(1, 1); data ~ Bernoulli(p[model])", model=["A", "A"], data=[1, 1])
    assert post["p['A']"].mean() == 0.75


def test_the_prior_of_a_regression_needs_no_matrix():
    prior = pp.fit("b ~ Normal(0, 2, size=2); y ~ Normal(X @ b, 1)")
    assert prior["b[1]"].var() == pytest.approx(4)
    assert prior.update(X=[[0, 1]], y=[5])["b[1]"].mean() == pytest.approx(4)


def test_censoring_may_use_the_recorded_value():
    post = pp.fit("r ~ Gamma(2, 1); x ~ Censored(Exponential(r), right=x >= 5)", x=[1, 5, 2])
    assert post["r"].mean() == pytest.approx((2 + 2) / (1 + 8))
    rounded = pp.fit("r ~ Exponential(1); x ~ Censored(Exponential(r), until=x + 1)", x=[2])
    assert math.exp(rounded.log_evidence) == pytest.approx(1 / 3 - 1 / 4)
    assert post.predictive("x").sf(9) == pytest.approx(0.5**4)


@pytest.mark.parametrize(
    ("text", "data", "words"),
    [
        ("a ~ Normal(0, 1); y ~ Normal(a * X[0], 1)", {}, "Give X"),
        ("a ~ Flat(); y ~ Normal(a, 1) if y > 0", {"y": 1}, "Truncated"),
        ("p[shop] ~ Beta(1, 1)", {}, r"shop=\['A', 'B'\]"),
        ("p ~ Beta(1, 1); k ~ Binomial(n, p)", {"n": [3, 4]}, "leave out its statement"),
    ],
)
def test_what_is_lacking_is_named(text, data, words):
    with pytest.raises(pp.ProptoError, match=words):
        pp.fit(text, **data)

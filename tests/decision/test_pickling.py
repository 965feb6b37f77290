"""Every result can leave a worker process."""

import pickle

import numpy as np
import pytest

import propto as pp

COIN = "t ~ Beta(2, 3); x ~ Bernoulli(t)"
SHOPS = "m ~ Normal(0, 3); u[g] ~ Normal(m, 1); y ~ Normal(u[g], 1)"


def copied(result):
    return pickle.loads(pickle.dumps(result))


def coin():
    return pp.fit(COIN, x=[1, 0, 1])


def shops():
    return pp.fit(SHOPS, g=["a", "b", "b"], y=[1, 2, 4])


@pytest.mark.parametrize(
    "make",
    [
        lambda: coin()["t / (1 - t)"],
        lambda: shops()["u"],
        lambda: shops()["u['a'] - u['b']"],
        lambda: shops().predictive("y"),
        lambda: shops().predictive("y", {"g": ["a", "new"]}, rows=2),
        lambda: coin().check(lambda x: x.sum(), x=[1, 0, 1], replicates=50),
        lambda: pp.risk(COIN, {"bayes": "bayes", "mle": "mle", "own": lambda x: x[0]}, rows=3),
        lambda: pp.consistency("t ~ Beta(a, a); x ~ Bernoulli(t)"),
        lambda: pp.consistency(COIN, lambda x: x[0], rows=[1, 10, 100]),
        lambda: pp.power(COIN, "t > 0.2", looks={"rows": [5, 10]}),
        lambda: pp.sample_size(COIN, "t > 0.2", truth={"t": 0.7}),
        lambda: pp.sensitivity(COIN, x=[1, 0]),
        lambda: pp.derive(COIN, x=[1, 0]),
        lambda: pp.conjugate_prior("x ~ Poisson(theta)"),
        lambda: pp.elicit("Beta", mean=0.2, rows=10),
        lambda: pp.ProptoError("no"),
    ],
)
def test_a_copy_prints_the_same(make):
    result = make()
    copy = copied(copied(result))
    assert (type(copy), repr(copy)) == (type(result), repr(result))


def test_a_copy_still_answers():
    assert copied(coin()["t"]).estimate("absolute") == pytest.approx(0.5)
    assert copied(coin()["t^2"].to_scipy()).cdf(0.25) == pytest.approx(0.5)
    assert copied(pp.risk(COIN, ["mean(x)"], rows=4)).at(t=0.5) == pytest.approx({"mean(x)": 1 / 16})
    assert copied(pp.derive(COIN, x=[1, 0, 1])).evaluate() == pytest.approx(0.5)
    with pytest.raises(pp.ProptoError):
        copied(pp.risk(COIN, {"own": lambda x: x[0]}, rows=1)).at(t=0.5)


def test_a_prediction_keeps_the_rows_that_it_was_given():
    table = {"t": np.array([1.0, 2.0])}
    total = pp.fit("r ~ Gamma(2, 1); k ~ Poisson(r * t)", k=2, t=1).predictive("k", table)
    table["t"][:] = 0
    assert copied(total).mean() == pytest.approx(6)

"""Each refusal has the type that the manual gives its kind."""

from pathlib import Path

import pytest

import propto as pp

COIN = "p ~ Beta(a, a); x ~ Bernoulli(p)"
ARMS = "p[arm] ~ Beta(1, 1); x ~ Bernoulli(p[arm])"


def coin():
    return pp.fit(COIN, x=[1, 0], a=1)


def flat():
    return pp.fit("m ~ Flat(); x ~ Normal(m, 1)", x=[1.0])


REFUSALS = {
    pp.ModelError: {
        "syntax": lambda: pp.Model("p ~ Beta(1, 1"),
        "not text": lambda: pp.Model(3),
        "unknown name": lambda: coin()["q"],
        "question that is not text": lambda: coin()[3],
        "number for an event": lambda: coin().prob("p"),
        "unknown group": lambda: pp.fit(ARMS, arm=["A"], x=[1])["p['B']"],
        "nothing to derive": lambda: pp.derive("p ~ Beta(1, 1)"),
        "prior in a likelihood": lambda: pp.conjugate_prior("p ~ Beta(1, 1); x ~ Bernoulli(p)"),
    },
    pp.DataError: {
        "value out of range": lambda: pp.fit(COIN, x=[2], a=1),
        "constant out of range": lambda: pp.fit(COIN, x=[1], a=-1),
        "one of a sweep": lambda: pp.sensitivity(COIN, x=[1], a=[1, -1]),
        "impossible": lambda: pp.fit("t ~ Uniform(0, 1); x ~ Uniform(0, t)", x=[2]),
        "no file": lambda: pp.fit(COIN, "absent.csv", a=1),
        "no saved file": lambda: pp.load("absent.propto"),
        "not a saved file": lambda: pp.load(__file__),
        "batch with another constant": lambda: coin().update(x=[1], a=2),
    },
    pp.ImproperError: {
        "posterior": lambda: pp.fit("p ~ Density(1 / p, 0, 1); x ~ Bernoulli(p)", x=[0]),
        "evidence": lambda: flat().log_evidence,
        "Bayes factor": lambda: pp.bayes_factor(flat(), flat()),
    },
    pp.NotSettledError: {
        "rough density": lambda: pp.fit("t ~ Density(2 + sin(1e9 * t^2), 0, 100)")["t"].mean(),
    },
    pp.ProptoError: {
        "prob": lambda: coin()["p"].interval(2),
        "discount": lambda: coin().update(x=[1], discount=2),
        "encoding": lambda: pp.fit(COIN, Path(__file__), a=1, encoding="none"),
        "count": lambda: coin().draws(0),
    },
}


@pytest.mark.parametrize(
    ("kind", "call"), [pytest.param(kind, call, id=name) for kind in REFUSALS for name, call in REFUSALS[kind].items()]
)
def test_the_type_of_a_refusal(kind, call):
    with pytest.raises(pp.ProptoError) as raised:
        call()
    assert raised.type is kind


def test_a_damaged_file_is_a_fault_of_the_data(tmp_path):
    coin().save(path := tmp_path / "coin.propto")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(pp.DataError):
        pp.load(path)

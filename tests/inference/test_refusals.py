"""Models that have no posterior are refused, with the reason."""

import numpy as np
import pytest
from scipy import stats

import propto as pp

IMPROPER = [
    ("t ~ Flat(); x ~ Normal(t, 1)", []),
    ("t ~ Flat(); x ~ Bernoulli(logit=t)", [1, 1, 1]),
    ("t ~ Flat(); x ~ Poisson(exp(t))", [0, 0]),
    ("t ~ Flat(); x ~ Normal(sin(t), 1)", [0.2]),
    ("t ~ Flat(); x ~ Mixture([0.999, 0.001], [Normal(t, 1), Normal(0, 1)])", [8, 9, 8.5]),
    ("t ~ Flat(lower=0); x ~ Uniform(0, t)", [3]),
    ("t ~ Flat(lower=0); x ~ Cauchy(0, t)", [3]),
    ("t ~ Flat(lower=0); x ~ StudentT(t, 0, 1)", [3, -9, 40]),
    ("t ~ Density(1/t, lower=0); x ~ Poisson(t)", [0, 0]),
    ("t ~ Density(1/t, lower=0); x ~ Normal(0, sqrt(1 + t))", [30, -20]),
    ("t ~ Density(1/(t * (1 - t)), lower=0, upper=1); x ~ Bernoulli(t)", [1, 1]),
    ("t ~ Density(exp(t^2)); x ~ Normal(t, 1)", [0.5]),
    ("t ~ HalfNormal(1); x ~ Logistic(2, t)", [2, 2]),
    ("t ~ Mass(1, lower=1); x ~ DiscreteUniform(1, t)", [7]),
    ("m ~ Flat(); s ~ Flat(lower=0); x ~ Logistic(m, s)", [1, 4]),
    ("m ~ Flat(); s ~ Density(1/s, lower=0); x ~ Normal(m, s)", [3, 3, 3]),
    ("a ~ Flat(); b ~ Flat(); x ~ Normal(a + b, 1)", [1, 4]),
]


@pytest.mark.parametrize(("text", "x"), IMPROPER)
def test_an_improper_posterior(text, x):
    with pytest.raises(pp.ProptoError, match="improper"):
        pp.fit(text, x=x)


def test_a_pole_inside_the_support_is_refused():
    with pytest.raises(pp.ProptoError):
        pp.fit("t ~ Density(1/abs(t - 1)); x ~ Normal(t, 1)", x=[3])


def test_separated_data_under_flat_priors():
    with pytest.raises(pp.ProptoError, match="improper"):
        pp.fit("a ~ Flat(); b ~ Flat(); y ~ Bernoulli(logit=a + b * x)", x=[-3, 0, 1, 5], y=[0, 0, 1, 1])


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("m[g] ~ Flat(); s[g] ~ Density(1/s, lower=0); x ~ Normal(m[g], s[g])", [2, 3, 5, 1, 4]),
        ("r[g] ~ Density(1/r, lower=0); x ~ Poisson(r[g])", [2, 3, 0, 1, 4]),
        ("t[g] ~ Flat(); x ~ Bernoulli(logit=t[g])", [0, 1, 1, 1, 0]),
    ],
)
def test_one_improper_group_is_named(text, x):
    with pytest.raises(pp.ProptoError, match=r"(?s)(?=.*improper).*Oslo"):
        pp.fit(text, x=x, g=["Bern", "Bern", "Oslo", "Rome", "Rome"])


@pytest.mark.parametrize(
    ("text", "x", "reason"),
    [
        ("t ~ Normal(0.5, 0.01); x ~ Bernoulli(t)", [1], "Truncated"),
        ("t ~ Normal(50, 1); x ~ Poisson(t)", [48], "Truncated"),
        ("t ~ Gamma(2, 9); x ~ Binomial(5, t)", [1], "Truncated"),
        ("t ~ Uniform(-1, 5); x ~ Normal(0, t)", [1], "Truncated"),
        ("t ~ Gamma(9, 1); x ~ Binomial(t, 0.5)", [1], "whole numbers"),
        ("t ~ Gamma(2, 1); x ~ Density(exp(-t * x), lower=0)", [1], "normalised"),
        ("t ~ Beta(2, 1); x ~ Mass(t^x, lower=0)", [1], "normalised"),
        ("t ~ Density(t, lower=-1, upper=2); x ~ Normal(t, 1)", [1], "0 or more"),
        ("t ~ Uniform(0, 2); x ~ Uniform(0, t)", [3], "impossible|rule out|zero"),
        ("t ~ Normal(0, 1); x ~ Uniform(t, t + 1)", [0, 3], "impossible|rule out|zero"),
        ("t ~ Choice([1, 2]); x ~ Binomial(t, 0.5)", [3], "impossible|rule out|zero"),
    ],
)
def test_an_invalid_model(text, x, reason):
    with pytest.raises(pp.ProptoError, match=reason):
        pp.fit(text, x=x)


@pytest.mark.parametrize("query", ["log(t)", "sqrt(t - 1)"])
def test_an_undefined_quantity(query):
    with pytest.raises(pp.ProptoError, match="undefined"):
        pp.fit("t ~ Normal(2, 1)")[query].mean()


TIED = [*np.linspace(1, 3, 30), 7, 7, 7]
SPIKED = "m ~ Normal(0, 5); s ~ {}; x ~ Mixture([0.5, 0.5], [Normal(m, s), Normal(0, 3)])"


def test_tied_rows_that_let_a_component_collapse_are_refused():
    """Three ties give s^-3, and the spike is s wide, so that the mass near s = 0 is the integral of s^-2."""
    with pytest.raises(pp.ProptoError, match=r"improper.*tie at 7"):
        pp.fit(SPIKED.format("HalfNormal(1)"), x=TIED)


def test_tied_rows_are_harmless_under_a_prior_that_keeps_the_scale_from_zero():
    m, s = np.meshgrid(np.linspace(-12, 14, 1301), np.exp(np.linspace(-3, 4, 141)))
    rows = np.log(stats.norm.pdf(TIED, m[..., None], s[..., None]) + stats.norm.pdf(TIED, 0, 3)).sum(axis=-1)
    weight = np.exp(rows - rows.max()) * stats.norm.pdf(m, 0, 5) * stats.invgamma.pdf(s, 3, scale=2) * s
    mean = pp.fit(SPIKED.format("InverseGamma(3, 2)"), x=TIED)["m"].mean()
    assert mean == pytest.approx((weight * m).sum() / weight.sum(), abs=1e-6)

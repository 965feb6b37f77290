import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from resolving import resolved, value
from scipy.special import polygamma
from scipy.stats import norm

from propto.algebra.build import symbol
from propto.algebra.logs import ln
from propto.errors import ProptoError

INF = math.inf


def student(df):
    return polygamma(1, df / 2) - polygamma(1, (df + 1) / 2) - 2 * (df + 5) / (df * (df + 1) * (df + 3))


@pytest.mark.parametrize(
    ("likelihood", "support", "information"),
    [
        ("Binomial(n, t)", (0, 1), lambda t: 1 / (t * (1 - t))),
        ("Binomial(n, logit=t)", (-INF, INF), lambda t: np.exp(t) / (1 + np.exp(t)) ** 2),
        ("Bernoulli(Phi(t))", (-INF, INF), lambda t: norm.pdf(t) ** 2 / (norm.cdf(t) * norm.sf(t))),
        ("Poisson(t * exposure)", (0, INF), lambda t: 1 / t),
        ("Poisson(exp(t + offset))", (-INF, INF), np.exp),
        ("Geometric(t)", (0, 1), lambda t: 1 / (t**2 * (1 - t))),
        ("NegativeBinomial(mean=t, dispersion=3)", (0, INF), lambda t: 1 / (t + t**2 / 3)),
        ("Normal(t * z, se)", (-INF, INF), np.ones_like),
        ("Normal(m, var=t)", (0, INF), lambda t: t**-2),
        ("Normal(t, sqrt(t))", (0, INF), lambda t: 1 / t + 0.5 / t**2),
        ("Normal(t, t)", (0, INF), lambda t: t**-2),
        ("Exponential(1 / t)", (0, INF), lambda t: t**-2),
        ("Uniform(0, t)", (0, INF), lambda t: t**-2),
        ("Uniform(t, t + 1)", (-INF, INF), np.ones_like),
        ("Cauchy(t, s)", (-INF, INF), np.ones_like),
        ("Cauchy(m, t)", (0, INF), lambda t: t**-2),
        ("Weibull(t, s)", (0, INF), lambda t: t**-2),
        ("Gamma(t, r)", (0, INF), lambda t: polygamma(1, t)),
        ("InverseGaussian(t, s)", (0, INF), lambda t: t**-3),
        ("StudentT(t, 0, 1)", (0, INF), student),
        ("Density(t * x^(t - 1), lower=0, upper=1)", (0, INF), lambda t: t**-2),
        ("Mixture([t, 1 - t], [Point(0), Poisson(2)])", (0, 1), lambda t: 1 / ((1 - t) * (t + (1 - t) / math.e**2))),
    ],
)
def test_the_prior_is_the_root_of_the_information(likelihood, support, information):
    (piece,) = resolved(f"t ~ Jeffreys(); x ~ {likelihood}").parameters[0].pieces
    assert (value(piece.lower, {}), value(piece.upper, {})) == support
    points = np.array([0.55, 0.7, 0.9])
    gaps = value(piece.log_density, {"t": points}) - np.log(information(points)) / 2
    assert_allclose(gaps, gaps[0], atol=1e-8)


@pytest.mark.parametrize(("likelihood", "power"), [("Bernoulli(p)", 0.5), ("Geometric(p)", 1)])
def test_the_logarithm_falls_into_features(likelihood, power):
    p = symbol("p", nonnegative=True)
    (piece,) = resolved(f"p ~ Jeffreys(); x ~ {likelihood}").parameters[0].pieces
    assert piece.log_density is -power * ln(p) - ln(1 - p) / 2


def test_several_parameters_each_get_their_own():
    structure = resolved("m ~ Jeffreys(); s ~ Jeffreys(); x ~ Normal(m, s)")
    assert [str(each.pieces[0].log_density) for each in structure.parameters] == ["0", "-log(s)"]


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("x ~ Bernoulli(logit=t * z)", "column z"),
        ("a ~ Exponential(1); x ~ Beta(a, t)", "parameter a"),
        ("x ~ Binomial(t, 0.5)", "whole number"),
        ("m ~ Normal(0, t); x ~ Normal(m, 1)", "feeds the prior"),
        ("x ~ Normal(0, 1)", "no observed variable"),
    ],
)
def test_refusals(rest, words):
    with pytest.raises(ProptoError, match=words):
        resolved(f"t ~ Jeffreys(); {rest}")

"""The forms, as likelihoods and as priors, against scipy.stats."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from resolving import SCALAR, log_likelihood, resolved, value
from scipy import stats
from scipy.integrate import quad

from propto.algebra.build import symbol
from propto.model.distributions.distribution import Draw

NORMAL, POISSON, GAMMA = stats.norm(0.3, 2), stats.poisson(3), stats.gamma(2, scale=1 / 0.3)
INF = math.inf

LIKELIHOODS = [
    ("Truncated(Normal(t, 2), lower=0)", {"x": [0, 4]}, NORMAL.pdf([0, 4]) / NORMAL.sf(0)),
    ("Truncated(Normal(t, 2), lower=a)", {"x": 4, "a": [1, 3]}, NORMAL.pdf(4) / NORMAL.sf([1, 3])),
    ("Truncated(Normal(t, 2), 60, 61)", {"x": 60.1}, NORMAL.pdf(60.1) / (NORMAL.sf(60) - NORMAL.sf(61))),
    ("Truncated(Normal(t, 2), -61, -60)", {"x": -60.1}, NORMAL.pdf(-60.1) / (NORMAL.cdf(-60) - NORMAL.cdf(-61))),
    ("Truncated(Poisson(10 * t), 2, 4.5)", {"x": [2, 4]}, POISSON.pmf([2, 4]) / POISSON.pmf([2, 3, 4]).sum()),
    ("Truncated(Uniform(0, t), lower=0.1)", {"x": [0.2, 0.4]}, [5, 0]),
    (
        "Censored(Normal(t, 2), right=r, left=l)",
        {"x": 1, "r": [0, 1, 0], "l": [0, 0, 1]},
        [NORMAL.pdf(1), NORMAL.sf(1), NORMAL.cdf(1)],
    ),
    (
        "Censored(Poisson(10 * t), right=r, left=l)",
        {"x": 2, "r": [0, 1, 0], "l": [0, 0, 1]},
        [POISSON.pmf(2), POISSON.sf(2), POISSON.cdf(1)],
    ),
    ("Censored(Geometric(t), right=1)", {"x": [0, 3]}, [1, 0.7**3]),
    ("Censored(Pareto(2, t), right=1)", {"x": [0.1, 0.6]}, [1, 0.25]),
    ("Censored(Uniform(0, t), right=1)", {"x": [0.1, 0.6]}, [2 / 3, 0]),
    (
        "Censored(Gamma(2, t), until=u)",
        {"x": [0, 1, 300, 2], "u": [1, 2, 301, INF]},
        GAMMA.sf([0, 1, 300, 2]) - GAMMA.sf([1, 2, 301, INF]),
    ),
    ("Censored(Normal(t, 2), until=u)", {"x": 1, "u": 1 + 2**-40}, NORMAL.pdf(1) * 2**-40),
    ("Censored(Poisson(10 * t), until=u)", {"x": 1, "u": 3}, POISSON.pmf([2, 3]).sum()),
    ("Censored(Truncated(Normal(t, 2), lower=0), right=1)", {"x": 3}, NORMAL.sf(3) / NORMAL.sf(0)),
    ("Censored(Density(t * exp(-t * x), lower=0), right=1)", {"x": 3}, math.exp(-0.9)),
    ("Censored(BetaBinomial(9, t, 2), right=1)", {"x": 3}, stats.betabinom(9, 0.3, 2).sf(3)),
    ("Mixture([t, 1 - t], [Point(0), Poisson(3)])", {"x": [0, 2]}, 0.7 * POISSON.pmf([0, 2]) + [0.3, 0]),
    ("Mixture([t, 1 - t], [Point(0), Normal(0.3, 2)])", {"x": [0, 2]}, [0.3, 0.7 * NORMAL.pdf(2)]),
    (
        "Mixture([t, 1 - t], [Poisson(3), Normal(0.3, 2)])",
        {"x": [2, 2.5, -1]},
        [0.3 * POISSON.pmf(2), *0.7 * NORMAL.pdf([2.5, -1])],
    ),
    ("Mixture([0.4, 0.6], [Point(t), Normal(0.3, 2)])", {"x": [0.3, 2]}, [0.4, 0.6 * NORMAL.pdf(2)]),
    (
        "Mixture([0.4, 0.6], [Uniform(0, t), Normal(t, 2)])",
        {"x": [-1, 0.2, 1]},
        0.6 * NORMAL.pdf([-1, 0.2, 1]) + [0, 4 / 3, 0],
    ),
    ("Mixture([0.4, 0.6], [LogNormal(0, 1), Normal(t, 2)])", {"x": [-1, 0]}, 0.6 * NORMAL.pdf([-1, 0])),
    (
        "Truncated(Mixture([t, 1 - t], [Point(0), Poisson(3)]), upper=1)",
        {"x": 1},
        0.7 * POISSON.pmf(1) / (0.3 + 0.7 * POISSON.cdf(1)),
    ),
    ("Choice([1, 5, 1], [t, 0.5, 0.5 - t])", {"x": [1, 5]}, [0.5, 0.5]),
    ("VonMises(t, 2)", {"x": [1, 1 + 4 * math.pi]}, stats.vonmises(2, 0.3).pdf(1)),
    ("Binomial(n, t)", {"x": [0, 2], "n": [0, 5]}, [1, stats.binom(5, 0.3).pmf(2)]),
    ("Poisson(t * e)", {"x": [0, 2], "e": [0, 10]}, [1, POISSON.pmf(2)]),
]


@pytest.mark.parametrize(("text", "data", "expected"), LIKELIHOODS, ids=[each[0] for each in LIKELIHOODS])
def test_likelihood(text, data, expected):
    structure = resolved(f"t ~ Uniform(0, 0.5); x ~ {text}")
    assert_allclose(np.exp(log_likelihood(structure, t=0.3, **data)), expected, rtol=1e-10)


PRIORS = [
    "Truncated(Gamma(2, 3), lower=9)",
    "Truncated(Poisson(3), lower=1.5, upper=7)",
    "Truncated(Truncated(Normal(0, 1), lower=-1), upper=2)",
    "Truncated(Flat(), lower=1, upper=4)",
    "Truncated(Mixture([0.2, 0.3, 0.5], [Point(0), Point(9), Normal(1, 2)]), lower=0, upper=5)",
    "Mixture([0.2, 0.8], [Choice([1, 2]), Mixture([0.5, 0.5], [Beta(2, 3), Truncated(Cauchy(0, 1), 2, 5)])])",
    "Mixture([0.3, 0.7], [Point(1), Binomial(4, 0.2)])",
]


def mass_up_to(pieces, end):
    total = 0
    for piece in pieces:
        lower, upper = value(piece.lower, {}), min(value(piece.upper, {}), end)

        def density(t, piece=piece):
            return np.exp(value(piece.log_weight + piece.log_density - piece.log_total, {"t": np.float64(t)}))

        if lower <= upper and piece.kind == "continuous":
            total += quad(density, lower, upper, epsabs=1e-12)[0]
        elif lower <= upper:
            total += sum(map(density, np.arange(lower, upper + 1e-9)))
    return total


@pytest.mark.parametrize("text", PRIORS)
def test_pieces_tails_and_draws_of_a_prior_agree(text):
    law, point = resolved(f"t ~ {text}", observed="").distributions["t"], symbol("point")
    assert mass_up_to(law.pieces, INF) == pytest.approx(1, rel=1e-9)
    drawn = law.sample(Draw(np.random.default_rng(2), {}, (4000,), value))
    for end in (-3.0, 0.0, 0.4, 1.0, 2.0, 3.0, 9.2, 30.0):
        for before in (False, True):
            expected, at = mass_up_to(law.pieces, end - 1e-8 * before), {"point": np.float64(end)}
            assert np.exp(value(law.log_cdf(point, before), at)) == pytest.approx(expected, abs=1e-7)
            assert np.exp(value(law.log_sf(point, before), at)) == pytest.approx(1 - expected, abs=1e-7)
        assert np.mean(drawn <= end) == pytest.approx(mass_up_to(law.pieces, end), abs=4.5 * 0.5 / math.sqrt(4000))


def test_a_density_is_normalised_as_a_prior_and_checked_as_a_likelihood():
    structure = resolved("t ~ Density(t^2, lower=0, upper=c); x ~ Density(exp(-t * x), lower=0)", c=SCALAR)
    assert value(structure.parameters[0].pieces[0].log_total, {"c": 3.0}) == pytest.approx(math.log(9))
    assert value(structure.observations[0].totals[0], {"t": 4.0}) == pytest.approx(math.log(1 / 4))


def test_moments_of_a_mixture():
    law = resolved("t ~ Mixture([0.25, 0.75], [Point(0), Normal(4, 2)])", observed="").distributions["t"]
    assert (value(law.mean, {}), value(law.variance, {})) == (3, 0.75 * 20 - 9)

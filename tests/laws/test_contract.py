"""Every law against scipy.stats in the ordinary range, and against mpmath at the extremes."""

import mpmath as mp
import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from propto.laws import Affine, Atoms, Beta, BetaPrime, Mixture, Normal, PowerGamma, PowerLaw, Ramp, StudentT

LEVELS = np.array([1e-6, 0.025, 0.3, 0.5, 0.9, 0.999])[:, None]


@pytest.fixture(autouse=True)
def quiet_and_precise():
    with np.errstate(all="ignore"), mp.workdps(60):
        yield


def row(*values):
    return np.array(values, dtype=float)


def column(*values):
    return row(*values)[:, None]


A, B = row(0.6, 1, 7.5, 40), row(3, 1, 0.8, 90)
PEERS = {
    "normal": (Normal(A, B), stats.norm(A, B)),
    "t": (StudentT(A + 2, 1.0, B), stats.t(A + 2, 1, B)),
    "gamma": (PowerGamma(A, B, 1), stats.gamma(A, scale=1 / B)),
    "inverse gamma": (PowerGamma(A + 2, B, -1), stats.invgamma(A + 2, scale=B)),
    "sd": (PowerGamma(A + 1, B, -2), stats.gengamma(A + 1, -2, scale=B**0.5)),
    "weibull": (PowerGamma(np.float64(1), B, 2.5), stats.weibull_min(2.5, scale=B**-0.4)),
    "beta": (Beta(A, B), stats.beta(A, B)),
    "beta prime": (BetaPrime(A, B + 2), stats.betaprime(A, B + 2)),
    "pareto": (PowerLaw(-A - 3, B, inf), stats.pareto(A + 2, scale=B)),
    "power": (PowerLaw(A - 1, 0.0, B), stats.powerlaw(A, scale=B)),
    "log uniform": (PowerLaw(-1.0, A, A + B), stats.loguniform(A, A + B)),
    "uniform": (Ramp(0.0, -A, B), stats.uniform(-A, A + B)),
    "exponential": (Ramp(-A, 0.0, inf), stats.expon(0, 1 / A)),
    "cut exponential": (Ramp(-A, 0.0, 2.0), stats.truncexpon(2 * A, scale=1 / A)),
    "rising": (Ramp(A, -inf, 0.0), stats.weibull_max(1, scale=1 / A)),
    "mirrored": (Affine(Beta(A, B), 3.0, -2.0), stats.beta(B, A, 1, 2)),
    "stretched": (Affine(Normal(0.0, 1.0), A, B * row(1, -1, 1, -1)), stats.norm(A, B)),
    # a Beta(a, b) is the mixture of its two updates by one observation
    "mixture": (Mixture([Beta(A + 1, B), Beta(A, B + 1)], np.log([A, B])), stats.beta(A, B)),
}


@pytest.mark.parametrize("name", PEERS)
def test_agrees_with_scipy(name):
    law, peer = PEERS[name]
    x = peer.ppf(LEVELS[1:])
    assert law.size == 4
    assert_allclose(law.ppf(LEVELS), peer.ppf(LEVELS), rtol=1e-9, atol=1e-15)
    assert_allclose(law.isf(LEVELS), peer.isf(LEVELS), rtol=1e-9, atol=1e-15)
    assert_allclose(law.logpdf(x), peer.logpdf(x), rtol=1e-10, atol=1e-11)
    assert_allclose([law.cdf(x), law.sf(x)], [peer.cdf(x), peer.sf(x)], rtol=1e-10)
    assert_allclose([law.mean(), law.var()], peer.stats(), rtol=1e-10, atol=1e-15)
    assert_allclose(law.support(), [np.broadcast_to(end, 4) for end in peer.support()])
    assert_allclose(law.take(np.array([2, 2, 0])).ppf(LEVELS), law.ppf(LEVELS)[:, [2, 2, 0]], rtol=1e-14)


@pytest.mark.parametrize("name", PEERS)
def test_outside_the_support(name):
    law = PEERS[name][0]
    lower, upper = law.support()
    x = np.array([np.full(4, -inf), lower - 1, upper + 1, np.full(4, inf)])
    assert (law.logpdf(x) == -inf).all()
    assert_allclose(law.cdf(x), np.tile(column(0, 0, 1, 1), 4), rtol=1e-15)
    assert_allclose(law.sf(x), np.tile(column(1, 1, 0, 0), 4), rtol=1e-15)
    assert not np.isnan(law.logpdf(np.array([lower, upper]))).any()


@pytest.mark.parametrize("name", PEERS)
def test_samples_follow_the_law(name):
    law, peer = PEERS[name]
    draws = law.draw((2000,), np.random.default_rng(1))
    assert draws.shape == (2000, 4)
    assert stats.kstest(peer.cdf(draws).ravel(), "uniform").pvalue > 1e-4


def test_divergent_moments():
    assert_array_equal(StudentT(row(1, 2), 5.0, 1.0).mean(), [np.nan, 5])
    assert_array_equal(PowerGamma(row(0.5, 1), 1.0, -2).var(), [inf, inf])
    assert_array_equal(BetaPrime(2.0, row(1, 2)).mean(), [inf, 2])
    assert_allclose(PowerLaw(row(-1.5, -2, -3), 1.0, inf).mean(), [inf, inf, 2], rtol=1e-15)
    assert_array_equal(PowerLaw(row(-1.5, -2, -3), 1.0, inf).var(), [inf] * 3)
    assert_array_equal(Mixture([Normal(0.0, 1.0), PowerGamma(1.0, 1.0, -1)], column(0, -2000)).mean(), [inf])


@pytest.mark.parametrize("power", [1, -1, -2, 0.5, 3])
@pytest.mark.parametrize("shape", [2.5, 14.9, 16, 1e3, 1e13])
def test_gamma_moments(shape, power):
    first, second = (mp.rf(shape, mp.mpf(k) / power) / mp.mpf(3) ** (mp.mpf(k) / power) for k in (1, 2))
    law = PowerGamma(shape, 3.0, power)
    assert_allclose([law.mean()[0], law.var()[0]], [float(first), float(second - first**2)], rtol=1e-11)


def test_gamma_of_tiny_shape():
    median = (mp.gamma(1 + mp.mpf(0.001)) / 2) ** (1 / mp.mpf(0.001))
    assert_allclose(PowerGamma(0.001, 1.0, 1).ppf(row(0.5)), float(median), rtol=1e-11)
    law, x = PowerGamma(0.001, 1.0, -2), 1e250
    tail = float(mp.gammainc(0.001, 0, mp.mpf(x) ** -2, regularized=True))
    assert_allclose([law.sf(row(x)), law.isf(row(tail))], [[tail], [x]], rtol=1e-11)


def tail_by_integration(log_density, x, length):
    """The integral away from x in the direction of `length`, over which the density falls about e-fold."""
    x = mp.mpf(x)
    top = log_density(x)
    area = mp.quad(lambda t: mp.exp(log_density(x + t * length) - top), [0, 2, 10, 50], method="gauss-legendre")
    return float(area * abs(length) * mp.exp(top))


def log_gamma_density(a):
    with mp.workdps(60):
        constant = mp.loggamma(a)
    return lambda x: (a - 1) * mp.log(x) - x - constant


def log_beta_density(a, b):
    with mp.workdps(60):
        constant = mp.log(mp.beta(a, b))
    return lambda x: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - constant


HUGE = {
    "gamma 1e7": (PowerGamma(1e7, 1.0, 1), log_gamma_density(1e7), 1e-10),
    "gamma 1e13": (PowerGamma(1e13, 1.0, 1), log_gamma_density(1e13), 1e-7),
    "beta 1e3 1e9": (Beta(1e3, 1e9), log_beta_density(1e3, 1e9), 1e-9),
    "beta 1e13": (Beta(1e13, 3e13), log_beta_density(1e13, 3e13), 1e-7),
}


@pytest.mark.parametrize("name", HUGE)
@pytest.mark.parametrize("q", [1e-300, 1e-7, 0.025])
@pytest.mark.parametrize("upper", [False, True])
def test_huge_shapes(name, q, upper):
    """The tolerance is what one rounding of x does to the tail."""
    law, log_density, tolerance = HUGE[name]
    x = (law.isf if upper else law.ppf)(row(q))
    tail = tail_by_integration(log_density, x[0], -1 / mp.diff(log_density, mp.mpf(x[0])))
    assert_allclose([q, (law.sf if upper else law.cdf)(x)[0]], tail, rtol=tolerance)
    assert_allclose(law.logpdf(x), float(log_density(mp.mpf(x[0]))), rtol=0, atol=tolerance)


def test_far_tails_in_closed_form():
    q = column(1e-300, 1e-40, 1e-9, 0.5)
    assert_allclose(Beta(1.0, 2e8).isf(q), -np.expm1(np.log(q) / 2e8), rtol=1e-12)
    assert_allclose(Beta(1.0, 2e8).sf(-np.expm1(np.log(q) / 2e8)), q, rtol=1e-12)
    assert_allclose(Beta(3.0, 1.0).ppf(q), np.cbrt(q), rtol=1e-12)
    assert_allclose(BetaPrime(1.0, 1.0).isf(q), 1 / q - 1, rtol=1e-12)
    assert_allclose(BetaPrime(1.0, 1.0).sf(1 / q - 1), q, rtol=1e-12)
    assert_allclose(StudentT(1.0, 0.0, 1.0).isf(q), 1 / np.tan(np.pi * q), rtol=1e-12, atol=1e-15)
    assert_allclose(StudentT(2.0, 0.0, 1.0).ppf(q), (2 * q - 1) / np.sqrt(2 * q * (1 - q)), rtol=1e-12)
    assert_allclose(Ramp(1.0, 0.0, 1.0).ppf(q), np.log1p(q * np.expm1(1)), rtol=1e-14)
    assert_allclose(PowerLaw(-2.0, 1.0, inf).isf(q), 1 / q, rtol=1e-12)
    both = Mixture([Normal(0.0, 1.0), Normal(0.0, 2.0)], column(0, 0))
    assert_allclose(both.isf(q[:2]), stats.norm.isf(2 * q[:2], 0, 2), rtol=1e-13)


def assert_matches_integrals(law, integral, lower, upper):
    """`integral(k, a, b)` is that of x**k times the unnormalised density."""
    total, first, second = (integral(k, mp.mpf(lower), mp.mpf(upper)) for k in range(3))
    assert_allclose(law.mean(), float(first / total), rtol=1e-12)
    assert_allclose(law.var(), float(second / total - (first / total) ** 2), rtol=1e-12)
    for q in (0.01, 0.7):
        x = law.ppf(row(q))
        below = float(integral(0, mp.mpf(lower), mp.mpf(x[0])) / total)
        assert_allclose([law.cdf(x)[0], law.sf(x)[0]], [below, 1 - below], rtol=1e-12)
        assert abs(below - q) < 1e-13 + 2 * np.spacing(abs(x[0])) * np.exp(law.logpdf(x)[0])


@pytest.mark.parametrize("exponent", [-1e4, -11.5, -10.9, -3, -3 + 1e-9, -2, -2 - 1e-12, -1, -1 + 1e-10, 0, 2.5, 1e4])
@pytest.mark.parametrize(("lower", "upper"), [(3, 3 + 1e-7), (1, 7), (1, 8), (1e-30, 1e40)])
def test_power_law(exponent, lower, upper):
    def integral(k, a, b):
        s = mp.mpf(exponent) + 1 + k
        return (b**s - a**s) / s if s else mp.log(b / a)

    assert_matches_integrals(PowerLaw(exponent, lower, upper), integral, lower, upper)


@pytest.mark.parametrize("slope", [-1e5, -3, -0.09, -0.08, 1e-12, 1e-3, 400])
def test_ramp(slope):
    def integral(k, a, b):
        s = mp.mpf(slope)
        ends = [mp.exp(s * x) * [1, x - 1 / s, x * x - 2 * x / s + 2 / s**2][k] / s for x in (a, b)]
        return ends[1] - ends[0]

    assert_matches_integrals(Ramp(slope, -1.0, 2.0), integral, -1, 2)


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("q", [1e-30, 1e-4, 0.025, 0.5, 0.975])
def test_large_batches(q, repeated):
    generator = np.random.default_rng(2)
    a, b = np.exp(generator.uniform(-1, 9, (2, 1500)))
    if repeated:
        a, b = (np.tile(argument[:300], 70) for argument in (a, b))
    some = slice(-1500, None)
    for law, peer in [(Beta(a, b), stats.beta(a[some], b[some])), (PowerGamma(a, 1.0, 1), stats.gamma(a[some]))]:
        for ours, tail in [(law.ppf, peer.cdf), (law.isf, peer.sf)]:
            x = ours(row(q))[some]
            error = 1e-12 * np.minimum(peer.std(), 10 * x) + 16 * np.spacing(x)
            assert ((tail(x - error) - q) * (1 / q) * (tail(x + error) - q) <= 0).all()


def test_atoms_merge_sort_and_ignore():
    values = np.array([[3, 1, 3, 2, np.nan], [5, 5, 5, 5, 4]]).T
    law = Atoms(values, np.log([[1, 2, 3, 4, 0], [1, 1, 1, 1, 1]]).T + 700)
    assert_array_equal(law.atoms(), [[1, 4], [2, 5], [3, np.nan]])
    assert_allclose(law.pmf(column(3, 2.5, 5)), [[0.4, 0], [0, 0], [0, 0.8]])
    assert_allclose(law.cdf(column(-inf, 2, 4, inf)), [[0, 0], [0.6, 0], [1, 0.2], [1, 1]])
    assert_array_equal(law.ppf(column(0.2, 0.2001, 0.6, 1 - 1e-16)), [[1, 4], [2, 5], [2, 5], [3, 5]])
    assert_array_equal(law.isf(column(0.8, 0.4, 1e-300)), [[1, 4], [2, 5], [3, 5]])
    assert_allclose([law.mean(), law.var(), *law.support()], [[2.2, 4.8], [0.56, 0.16], [1, 4], [3, 5]])


def test_atoms_at_exact_steps():
    count = 300_000
    law, steps = Atoms(column(*range(1, count + 1)), np.zeros((1, 1))), np.arange(1, count, 7)[:, None]
    assert_array_equal(law.ppf(steps / count), steps)
    assert_array_equal(law.isf(steps / count), count - steps)


@pytest.mark.parametrize("scale", [0.1, -0.1])
def test_affine_atoms(scale):
    values, weights = column(1, 2, 3, 7), np.log(column(1, 2, 3, 4))
    law, direct = Affine(Atoms(values, weights), 1000.3, scale), Atoms(1000.3 + scale * values, weights)
    q = np.arange(1, 20)[:, None] / 20
    for method, at in [("pmf", law.atoms()), ("cdf", law.atoms()), ("sf", law.atoms()), ("ppf", q), ("isf", q)]:
        assert_allclose(getattr(law, method)(at), getattr(direct, method)(at), rtol=1e-15)


def test_spike_and_slab():
    spike, broken = Atoms(column(0.1), column(0)), Normal(row(np.nan, 0), 1.0)
    law = Mixture([spike, Normal(0.0, 1.0), broken], np.log([[1, 0], [1, 0], [0, 1]]))
    start = stats.norm.cdf(0.1) / 2
    assert law.kind == "mixed"
    assert_array_equal(law.ppf(column(start + 1e-9, 0.5, start + 0.5))[:, 0], 0.1)
    assert_array_equal(law.isf(column(0.5))[:, 0], 0.1)
    assert_allclose(law.ppf(column(0.1, 0.95)), stats.norm.ppf([[0.2, 0.1], [0.9, 0.95]]), rtol=1e-13)
    assert_allclose([law.mean(), law.var(), law.pmf(row(0.1))], [[0.05, 0], [0.5025, 1], [0.5, 0]])
    assert_allclose((law.draw((10_000,), np.random.default_rng(0)) == 0.1).mean(axis=0), [0.5, 0], atol=0.02)


def test_mixture_with_a_gap():
    law = Mixture([Ramp(0.0, 0.0, 1.0), Ramp(0.0, 5.0, 6.0)], column(0, 0))
    assert_allclose(law.ppf(column(0.25, 0.5, 0.5001)), column(0.5, 1, 5.0002), rtol=1e-14)


@pytest.mark.parametrize(("a", "b", "q"), [(1345.8, 22.04, 5e-297), (1612.6, 35.1, 1e-269), (3e8, 6, 1e-280)])
def test_beta_tails_that_underflow_in_scipy(a, b, q):
    x = Beta(a, b).ppf(row(q))
    log_density = log_beta_density(mp.mpf(a), mp.mpf(b))
    tail = tail_by_integration(log_density, x[0], -1 / mp.diff(log_density, mp.mpf(x[0])))
    assert_allclose([Beta(a, b).cdf(x), Beta(b, a).sf(1 - x)], tail, rtol=1e-11)
    assert_allclose(tail, q, rtol=2e-16 * a + 1e-11)


@pytest.mark.parametrize("copies", [1, 500])
def test_a_few_successes_in_very_many_trials(copies):
    b, x = 3 * 10**8, 1e-8
    above = float((1 - mp.mpf(x)) ** b * (1 + b * mp.mpf(x)))
    law = Beta(np.full(copies, 2.0), float(b))
    assert_allclose([law.sf(row(x)) / above, law.cdf(row(x)) / (1 - above)], 1, rtol=1e-13)
    assert_allclose([law.isf(row(above)), law.ppf(row(1 - above))], x, rtol=1e-12)

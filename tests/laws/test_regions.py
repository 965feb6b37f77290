import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

from propto.errors import ProptoError
from propto.laws import Affine, Atoms, Beta, Law, Mixture, Normal, PowerGamma, PowerLaw, Ramp
from propto.laws.modes import mode
from propto.laws.regions import regions
from propto.laws.shortest_interval import hdi


class Opaque(Law):
    """One scipy.stats law, which offers nothing but the required interface."""

    size = 1

    def __init__(self, peer):
        self.peer = peer
        self.kind = "discrete" if hasattr(peer.dist, "pmf") else "continuous"

    def support(self):
        return tuple(np.array([float(end)]) for end in self.peer.support())

    def logpdf(self, x):
        return self.peer.logpdf(x) if self.kind == "continuous" else np.full(x.shape, -np.inf)

    def pmf(self, x):
        return self.peer.pmf(x) if self.kind == "discrete" else np.zeros(x.shape)

    def cdf(self, x):
        return self.peer.cdf(x)

    def sf(self, x):
        return self.peer.sf(x)

    def ppf(self, q):
        return self.peer.ppf(q)

    def isf(self, q):
        return self.peer.isf(q)

    def mean(self):
        return np.array([self.peer.mean()])

    def var(self):
        return np.array([self.peer.var()])

    def take(self, members):
        return self


def mixture(laws, *weights):
    return Mixture(laws, np.log(np.array(weights, dtype=float).reshape(len(laws), -1)))


def spike(value):
    return Atoms(np.array([[value]]), np.zeros((1, 1)))


def root(f, low, high):
    return optimize.brentq(f, low, high, xtol=1e-300, rtol=1e-15, maxiter=2000)


@pytest.mark.parametrize(
    ("peer", "expected"),
    [
        (stats.gamma(3.3), 2.3),
        (stats.gamma(1.01), 0.01),
        (stats.gamma(0.5), 0),
        (stats.expon(2), 2),
        (stats.beta(4, 1), 1),
        (stats.beta(300, 7000), 299 / 7298),
        (stats.lognorm(2), np.exp(-4)),
        (stats.norm(1e6, 3), 1e6),
        (stats.laplace_asymmetric(3, 0.123), 0.123),
        (stats.triang(0.237), 0.237),
        (stats.poisson(4.5), 4),
        (stats.nbinom(3, 1 / 30000.25), 59998),
    ],
)
def test_mode_by_search(peer, expected):
    assert_allclose(mode(Opaque(peer)), expected, rtol=0, atol=1e-8 * peer.std())


def test_mode_of_mixtures():
    law = mixture([Normal(0.0, 1.0), Normal(30.0, np.array([1e-6, 1.0, 1.0]))], [1, 1, 1], [1e-5, 0.9999, 1.0001])
    assert_allclose(mode(law), [30, 0, 30], atol=1e-8)
    assert_array_equal(mode(mixture([Normal(0.0, 0.01), spike(1.0), spike(2.0)], 9, 1, 2)), [2])


def balanced(peer, prob):
    def ends(p):
        return peer.ppf(p), peer.isf(1 - prob - p)

    return ends(root(lambda p: np.subtract(*peer.logpdf(ends(p))), 1e-100, (1 - prob) * (1 - 1e-9)))


@pytest.mark.parametrize("prob", [0.2, 0.95, 0.9999])
def test_smooth_intervals(prob):
    a, b = np.array([1.5, 3, 40, 5000]), np.array([4, 3, 7, 5001])
    for law, peers in [(Beta(a, b), map(stats.beta, a, b)), (PowerGamma(a + 1, 1.0, -1), map(stats.invgamma, a + 1))]:
        for ends, peer in zip(np.transpose(hdi(law, prob)), peers, strict=True):
            for found in (ends, np.ravel(hdi(Opaque(peer), prob))):
                assert_allclose(found, balanced(peer, prob), rtol=0, atol=1e-9 * peer.std())


def test_smooth_region_is_the_interval():
    peer = stats.gamma(2.5)
    assert_allclose(regions(Opaque(peer), 0.9), [[balanced(peer, 0.9)]], rtol=1e-9)


def test_intervals_that_touch_an_end():
    lower, upper = hdi(Beta(np.array([1, 4, 0.5, 1]), np.array([5, 1, 0.4, 1])), 0.9)
    assert_allclose(lower, [0, 0.1**0.25, stats.beta.ppf(0.1, 0.5, 0.4), 0.05], rtol=1e-13)
    assert_allclose(upper, [1 - 0.1**0.2, 1, 1, 0.95], rtol=1e-13)
    assert_allclose(hdi(PowerLaw(-3.0, 2.0, np.inf), 0.99), [[2], [20]], rtol=1e-13)
    assert_allclose(hdi(Affine(Ramp(-1.0, 0.0, np.inf), 1.0, -2.0), 0.5), [[1 - 2 * np.log(2)], [1]], rtol=1e-13)
    assert hdi(PowerGamma(0.001, 1.0, 1), 0.95)[0] == 0


def test_two_peaks():
    law = mixture([Normal(0.0, 1.0), Normal(40.0, 1.0)], [3, 1], [1, 3])
    half = stats.norm.isf((1 - 0.6 / 0.75) / 2)
    assert_allclose(hdi(law, 0.6), [[-half, 40 - half], [half, 40 + half]], atol=1e-9)
    gap = 2 * np.log(3)
    small = root(lambda z: 1.5 * stats.norm.sf(np.sqrt(z * z + gap)) + 0.5 * stats.norm.sf(z) - 0.1, 0, 9)
    large = np.sqrt(small**2 + gap)
    expected = [[(-large, large), (40 - small, 40 + small)], [(-small, small), (40 - large, 40 + large)]]
    assert_allclose(regions(law, 0.9), expected, atol=1e-9)


def test_u_shape():
    end = np.sin(0.45 * np.pi / 2) ** 2
    assert_allclose(regions(Beta(0.5, 0.5), 0.9), [[(0, end), (1 - end, 1)]], atol=1e-10)


def test_flat_pieces():
    law = mixture([Ramp(0.0, 0.0, 1.0), Ramp(0.0, 5.0, 6.0)], 1, 3)
    assert_allclose(hdi(law, 0.8), [[0.8], [6]], atol=1e-12)
    assert_allclose(regions(law, 0.8), [[(0, 0.2), (5, 6)]], atol=1e-10)
    assert_allclose(regions(law, 0.75), [[(5, 6)]], atol=1e-10)


def test_spike_and_slab():
    law = mixture([spike(0.0), Normal(3.0, 1.0)], [1, 99, 0.5], [1, 1, 99.5])
    upper = 3 + stats.norm.ppf(0.8 + stats.norm.cdf(-3))
    half = stats.norm.isf((1 - 0.9 / 0.995) / 2)
    assert_allclose(hdi(law, 0.9), [[0, 0, 3 - half], [upper, 0, 3 + half]], atol=1e-9)
    found, half = regions(law, 0.9), stats.norm.ppf(0.9)
    assert_allclose(found[0], [(0, 0), (3 - half, 3 + half)], atol=1e-9)
    assert found[1] == [(0, 0)]


def test_lists_of_values_against_brute_force():
    generator = np.random.default_rng(3)
    values, masses = np.sort(generator.normal(size=(9, 50)), axis=0), generator.dirichlet(np.ones(9), 50).T
    lower, upper = hdi(Atoms(values, np.log(masses)), 0.7)
    for x, p, width in zip(values.T, masses.T, upper - lower, strict=True):
        assert width == min(x[j] - x[i] for i in range(9) for j in range(i, 9) if p[i : j + 1].sum() >= 0.7)
    law = Atoms(np.arange(5.0)[:, None], np.log([[3], [2], [0.5], [4], [0.5]]))
    assert regions(law, 0.9) == [[(0, 1), (3, 3)]]


@pytest.mark.parametrize("peer", [stats.poisson(3.7), stats.nbinom(4, 1e-4), stats.geom(1e-4)])
def test_integers_against_brute_force(peer):
    masses = peer.pmf(np.arange(300_000))
    order = np.argsort(-masses)
    chosen = order[: np.searchsorted(np.cumsum(masses[order]), 0.9) + 1]
    assert regions(Opaque(peer), 0.9) == [[(chosen.min(), chosen.max())]]
    lower, upper = hdi(Opaque(peer), 0.9)
    assert upper - lower == np.ptp(chosen)
    assert peer.cdf(upper) - peer.cdf(lower - 1) >= 0.9


def test_a_hundred_million_integers():
    last = np.ceil(np.log(0.05) / np.log1p(-3e-8))
    assert regions(Opaque(stats.geom(3e-8)), 0.95) == [[(1, last)]]
    assert_array_equal(hdi(Opaque(stats.geom(3e-8)), 0.95), [[1], [last]])
    assert regions(Opaque(stats.randint(0, 10**8)), 0.5) == [[(0, 5 * 10**7 - 1)]]


def test_integers_mixed_with_a_value():
    law = mixture([spike(0.0), Opaque(stats.poisson(20))], 1, 1)
    assert_array_equal(law.ppf(np.array([[0.3], [0.8]])), [[0], [stats.poisson.ppf(0.6, 20)]])
    assert regions(law, 0.58) == [[(0, 0), (19, 20)]]


def test_intervals_of_a_large_batch():
    a, b = np.array([1, 2.5, 30, 0.5]), np.array([4, 9, 2, 0.7])
    assert_allclose(hdi(Beta(np.tile(a, 200), np.tile(b, 200)), 0.9), np.tile(hdi(Beta(a, b), 0.9), 200), rtol=1e-12)


def test_regions_beyond_the_floats_are_refused():
    with pytest.raises(ProptoError, match="beyond"):
        regions(mixture([PowerGamma(0.001, 1.0, -1), Normal(0.0, 1.0)], 1, 1), 0.95)

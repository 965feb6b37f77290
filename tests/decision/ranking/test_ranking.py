"""`compare` and `discoveries` against SciPy's integrators, sums and known formulas."""

import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats

import propto as pp

RATES = "p[arm] ~ Beta(a, a); k ~ Binomial(n, p[arm])"
MEANS = "m[arm] ~ Flat(); y ~ Normal(m[arm], s)"


def by_quadrature(laws, best="max"):
    """Each arm's chance, as the mean over its own quantiles of the others' tails, and its expected loss."""
    tail = "cdf" if best == "max" else "sf"

    def mean_of(i, f):
        def integrand(u):
            x = laws[i].ppf(np.clip(u, 1e-14, 1 - 1e-14))
            return f(x) * np.prod([getattr(law, tail)(x) for j, law in enumerate(laws) if j != i], axis=0)

        cuts = np.unique([0, 1, *(laws[i].cdf(law.ppf(q)) for law in laws for q in (1e-9, 0.5, 1 - 1e-9))])
        return integrate.tanhsinh(integrand, cuts[:-1], cuts[1:], atol=1e-14, minlevel=4).integral.sum()

    extreme = sum(mean_of(i, lambda x: x) for i in range(len(laws)))
    return [mean_of(i, lambda x: 1) for i in range(len(laws))], np.abs([extreme - law.mean() for law in laws])


@pytest.mark.parametrize("best", ["max", "min"])
@pytest.mark.parametrize(
    ("a", "k", "n"),
    [
        (1, [100, 110, 120, 95, 118], [1000] * 5),
        (1, [1, 300_000, 29], [4, 1_000_000, 100]),
        (0.5, [0, 0, 1], [5, 50, 200]),
        (0.5, [5, 50, 199], [5, 50, 200]),
        (0.5, [0, 0], [0, 1]),
    ],
)
def test_rates(a, k, n, best):
    found = pp.fit(RATES, a=a, k=k, n=n, arm=range(len(k)))["p"].compare(best)
    chances, losses = by_quadrature(
        [stats.beta(a + wins, a + all - wins) for wins, all in zip(k, n, strict=True)], best
    )
    assert found.columns == ["arm", "prob_best", "expected_loss"]
    np.testing.assert_allclose(found["prob_best"], chances, atol=1e-9, rtol=0)
    np.testing.assert_allclose(found["expected_loss"], losses, atol=1e-9, rtol=0)


@pytest.mark.parametrize(("y", "s"), [([0, 1], [1, 2]), ([1e9, 1e9 + 0.25], [0.25, 0.5]), ([0, 1e-7], [1, 1e-9])])
def test_two_normals(y, s):
    found = pp.fit(MEANS, y=y, s=s, arm=["a", "b"])["m"].compare()
    sd = np.hypot(*s)
    z = np.array([-1, 1]) * (y[1] - y[0]) / sd
    np.testing.assert_allclose(found["prob_best"], special.ndtr(z), atol=1e-8, rtol=0)
    np.testing.assert_allclose(
        found["expected_loss"], sd * (stats.norm.pdf(z) - z * special.ndtr(-z)), atol=1e-8, rtol=0
    )


@pytest.mark.parametrize("best", ["max", "min"])
def test_mass_below_the_smallest_float(best):
    post = pp.fit("r[arm] ~ Gamma(0.001, 0.001); k ~ Poisson(t * r[arm])", k=[0, 0], t=[1, 50], arm=[0, 1])
    first_is_less = stats.beta(0.001, 0.001).cdf(1.001 / (1.001 + 50.001))
    found = post["r"].compare(best)["prob_best"]
    assert found[1 if best == "max" else 0] == pytest.approx(first_is_less, abs=1e-8)


def test_thousands_of_groups():
    generator = np.random.default_rng(0)
    y, s = generator.normal(size=3000), generator.uniform(0.2, 1, 3000)
    found = pp.fit(MEANS, y=y, s=s, arm=range(3000))["m"].compare()
    x = np.linspace(0, 12, 601)[:, None]
    log_cdf = stats.norm.logcdf(x, y, s)
    densities = np.exp(stats.norm.logpdf(x, y, s) - log_cdf + log_cdf.sum(axis=1, keepdims=True)) * 0.02
    np.testing.assert_allclose(found["prob_best"], densities.sum(axis=0), atol=1e-9, rtol=0)
    np.testing.assert_allclose(found["expected_loss"], (x * densities).sum() - y, atol=1e-8, rtol=0)


def test_equal_groups_share_the_chance():
    found = pp.fit(RATES, a=1, k=[3] * 500, n=[10] * 500, arm=range(500))["p"].compare()
    np.testing.assert_allclose(found["prob_best"], 1 / 500, atol=1e-10, rtol=0)


@pytest.mark.parametrize("prior", ["DiscreteUniform(0, 9)", "Choice([0, 3, 4, 7, 9])"])
@pytest.mark.parametrize("sign", [1, -1])
def test_ties_are_shared(prior, sign):
    post = pp.fit(f"N[arm] ~ {prior}; k ~ Binomial(N[arm], 0.5)", k=[2, 3, 2], arm=range(3))
    values = np.arange(10) if prior.startswith("D") else np.array([0, 3, 4, 7, 9])
    masses = stats.binom.pmf([[2], [3], [2]], values, 0.5)
    masses /= masses.sum(axis=1, keepdims=True)
    chances, losses = np.zeros((2, 3))
    for places in itertools.product(range(len(values)), repeat=3):
        mass, outcome = masses[range(3), places].prod(), sign * values[list(places)]
        chances += mass * (outcome == outcome.max()) / (outcome == outcome.max()).sum()
        losses += mass * (outcome.max() - outcome)
    found = post["N"].compare("max" if sign == 1 else "min")
    np.testing.assert_allclose(found["prob_best"], chances, atol=1e-9, rtol=0)
    np.testing.assert_allclose(found["expected_loss"], losses, atol=1e-9, rtol=0)


def test_spike_and_slab():
    model = "m[arm] ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 1)]); y ~ Normal(m[arm], 1)"
    y = np.array([0.3, 1.5])
    spike = 1 / (1 + stats.norm.pdf(y, 0, np.sqrt(2)) / stats.norm.pdf(y))
    slab, positive = 1 - spike, special.ndtr(y / np.sqrt(2))
    second = spike.prod() / 2 + spike[0] * slab[1] * positive[1] + slab[0] * spike[1] * (1 - positive[0])
    second += slab.prod() * special.ndtr((y[1] - y[0]) / 2)
    assert pp.fit(model, y=y, arm=[0, 1])["m"].compare()["prob_best"][1] == pytest.approx(second, abs=1e-9)


def test_within():
    data = {"country": ["fr", "fr", "uk", "uk", "uk", "us"], "arm": [*"ABABCA"], "y": [0, 1, 5, 5, 5, 2]}
    means = pp.fit("m[country, arm] ~ Flat(); y ~ Normal(m[country, arm], 1)", data)["m"]
    found = means.compare(within="country")
    ahead = special.ndtr(1 / np.sqrt(2))
    np.testing.assert_allclose(found["prob_best"], [1 - ahead, ahead, 1 / 3, 1 / 3, 1 / 3, 1], atol=1e-9, rtol=0)
    np.testing.assert_allclose(found["expected_loss"][2:], [1.5 / np.sqrt(np.pi)] * 3 + [0], atol=1e-9, rtol=0)
    for within, message in [(None, "hold still"), ("county", "keys are"), (["country", "arm"], "nothing to compare")]:
        with pytest.raises(pp.ProptoError, match=message):
            means.compare(within=within)


def test_a_shared_mean_makes_groups_dependent():
    y, s = np.array([1.0, 2.0]), np.array([2.0, 3.0])
    post = pp.fit("mu ~ Normal(0, 10); m[arm] ~ Normal(mu, 1); y ~ Normal(m[arm], s)", y=y, s=s, arm=[0, 1])
    covariance = np.linalg.inv(np.linalg.inv(100 + np.eye(2)) + np.diag(s**-2))
    sd = np.sqrt([-1, 1] @ covariance @ [-1, 1])
    z = [-1, 1] @ covariance @ (y / s**2) / sd
    found = post["m"].compare()
    assert found["prob_best"][1] == pytest.approx(special.ndtr(z), abs=1e-7)
    assert found["expected_loss"][1] == pytest.approx(sd * (stats.norm.pdf(z) - z * special.ndtr(-z)), abs=1e-7)


def test_an_unknown_spread_between_groups():
    y = np.array([-1.0, 3.0])
    model = "mu ~ Flat(); tau ~ HalfNormal(2); m[arm] ~ Normal(mu, tau); y ~ Normal(m[arm], 1)"

    def weight(tau):
        return stats.norm.pdf(tau, 0, 2) * stats.norm.pdf(4, 0, np.sqrt(2 + 2 * tau**2))

    def chance(tau):
        return weight(tau) * special.ndtr(4 * tau / np.sqrt(2 + 2 * tau**2))

    expected = integrate.quad(chance, 0, 30)[0] / integrate.quad(weight, 0, 30)[0]
    assert pp.fit(model, y=y, arm=[0, 1])["m"].compare()["prob_best"][1] == pytest.approx(expected, abs=1e-6)


def test_many_shared_parameters_state_their_error():
    generator = np.random.default_rng(1)
    X, arm, y = generator.normal(size=(12, 5)), np.arange(12) % 2, generator.normal(size=12)
    model = "b ~ Normal(0, 1, size=5); m[arm] ~ Normal(0, 1); y ~ Normal(m[arm] + X @ b, 1)"
    design = np.column_stack([arm == 0, arm == 1, X])
    covariance, contrast = np.linalg.inv(np.eye(7) + design.T @ design), np.array([-1, 1, 0, 0, 0, 0, 0])
    expected = special.ndtr(contrast @ covariance @ design.T @ y / np.sqrt(contrast @ covariance @ contrast))
    found = pp.fit(model, X=X, arm=arm, y=y)["m"].compare()
    error = found["error"][0] if "error" in found.columns else 1e-4
    assert abs(found["prob_best"][1] - expected) <= error < 2e-3


REVENUE = """
p[arm] ~ Beta(1, 1); r[arm] ~ Gamma(shape, 1); revenue[arm] = p[arm] / r[arm]
bought ~ Bernoulli(p[arm]); amount ~ Exponential(r[arm]) if bought
"""


def revenue(shape, bought):
    return pp.fit(REVENUE, shape=shape, arm=[*"AAAABBBB"], bought=bought, amount=[2, 3, 1, 4, 5, 2, 6, 3])["revenue"]


def test_a_quantity_of_two_parameters():
    found = revenue(2, [1, 1, 1, 0, 1, 1, 0, 0]).compare()
    nodes, weights = special.roots_legendre(200)
    a, b = np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2)
    weight = np.outer(weights, weights) / 4 * stats.beta.pdf(a, 4, 2) * stats.beta.pdf(b, 3, 3)
    assert found["prob_best"][0] == pytest.approx((weight * stats.betaprime.cdf(7 * a / (8 * b), 5, 4)).sum(), abs=1e-8)


def test_an_infinite_mean_makes_its_rivals_losses_infinite():
    post = pp.fit("r[arm] ~ Gamma(0.5, 1); k ~ Poisson(r[arm])", k=[0, 3], arm=[0, 1])
    wild, tame = stats.invgamma(0.5, scale=2), stats.invgamma(3.5, scale=2)
    shortfall = integrate.quad(lambda x: wild.cdf(x) * tame.sf(x), 0, np.inf, epsabs=1e-12)[0]
    assert post["1 / r"].compare()["expected_loss"].to_list() == [pytest.approx(shortfall, abs=1e-8), np.inf]
    assert post["1 / r"].compare("min")["expected_loss"].to_list() == [np.inf, pytest.approx(shortfall, abs=1e-8)]
    assert revenue(1, [0] * 8).compare()["expected_loss"].to_list() == [np.inf, np.inf]


def test_a_tail_that_barely_has_a_mean():
    post = pp.fit("t[arm] ~ Pareto(0.02, 1); x ~ Uniform(0, t[arm])", x=[1, 1], arm=[0, 1])
    least = 2.04 / 1.04  # the least of two Paretos is a Pareto with twice the shape
    np.testing.assert_allclose(post["t"].compare()["expected_loss"], 1.02 / 0.02 - least, rtol=1e-8)


def test_an_expression_with_a_picked_group():
    found = pp.fit(MEANS, y=[0, 1], s=[1, 1], arm=["a", "b"])["m - m['a']"].compare()
    assert abs(found["prob_best"][1] - special.ndtr(np.sqrt(0.5))) <= found["error"][1]


def test_discoveries():
    y = np.array([3.0, 0.0, -2.5, 1.2, 2.0, 0.5])
    means = pp.fit(MEANS, y=y, s=np.ones(6), arm=[*"abcdef"])["m"]
    found = means.discoveries(above=0, fdr=0.05)
    assert found["arm"].to_list() == ["a", "e", "d"]
    np.testing.assert_allclose(found["fdr"], np.cumsum(special.ndtr(-y[[0, 4, 3]])) / [1, 2, 3])
    assert means.discoveries(below=0)["arm"].to_list() == ["c"]
    assert means.discoveries(above=0, below=0, fdr=0.005).select("arm", "claim").rows() == [
        ("a", "above"),
        ("c", "below"),
    ]
    assert means.discoveries(above=10).height == 0
    for bad in [{}, {"above": "0"}, {"above": 0, "below": 1}, {"above": 0, "fdr": 5}]:
        with pytest.raises(pp.ProptoError):
            means.discoveries(**bad)

"""Functions of several parameters with mass within rounding of a bound; bumps and floors; far truncated locations."""

import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats

import propto as pp
from propto.marginals.accuracy import Accuracy

ARMS = "p[g] ~ Beta({0}, {0}); k ~ Binomial(n, p[g])"


def logit_cdf(u, a, b):
    """Of the logit of a Beta(a, b) with a small b. Far out, its upper tail is a pure power."""
    far = np.exp(-b * u - np.log(b) - special.betaln(a, b))
    return 1 - np.where(u > 40, far, special.betainc(b, a, special.expit(-np.minimum(u, 40))))


def odds_ratio_below(log_ratio, first, second, small):
    def term(u):
        log_density = -second * np.logaddexp(0, -u) - small * np.logaddexp(0, u) - special.betaln(second, small)
        return np.exp(log_density) * logit_cdf(np.maximum(u + log_ratio, -40), first, small)

    edges = np.unique(np.clip([[x, x - log_ratio] for x in (-10, 0, 5, 10, 40, 300, 3e3, 4e4)], -10, 4e4))
    return sum(integrate.quad(term, a, b, epsabs=1e-11)[0] for a, b in itertools.pairwise(edges))


@pytest.mark.parametrize("small", [0.001, 0.01, 0.3, 0.5])  # the last two lie on either side of the change of route
@pytest.mark.parametrize(
    "event", ["A > B", "A - B > 0", "A / B > 1", "A / (1 - A) > B / (1 - B)", "log(A) > log(B)", "A^2 > B^2"]
)
def test_two_arms_with_all_successes(small, event):
    post = pp.fit(ARMS.format(small), g=["a", "b"], k=[5, 30], n=[5, 30])
    right = 1 - odds_ratio_below(0, 5 + small, 30 + small, small)
    assert post.prob(event.replace("A", "p['a']").replace("B", "p['b']")) == pytest.approx(right, abs=2e-7)


def test_quantiles_and_ranks_of_odds():
    post = pp.fit(ARMS.format(0.01), g=["a", "b"], k=[5, 30], n=[5, 30])
    ends = np.log(post["p['a'] / (1 - p['a']) / (p['b'] / (1 - p['b']))"].interval(0.9))
    assert [odds_ratio_below(end, 5.01, 30.01, 0.01) for end in ends] == pytest.approx([0.05, 0.95], abs=1e-6)
    assert post["logit(p['a']) - logit(p['b'])"].interval(0.9) == pytest.approx(ends, abs=1e-3)
    for value in ("p", "100 * p"):
        assert post[value].compare()["prob_best"][1] == pytest.approx(odds_ratio_below(0, 5.01, 30.01, 0.01), abs=1e-6)


def test_a_difference_of_arms_with_no_successes_mirrors_one_with_all():
    none, every = (pp.fit(ARMS.format(0.01), g=[0, 1], k=k, n=[5, 30]) for k in ([0, 0], [5, 30]))
    assert none["p[0] - p[1]"].interval(0.5) == pytest.approx(every["p[1] - p[0]"].interval(0.5), rel=1e-3, abs=0)
    both_tiny = stats.beta.cdf(1e-20, 0.01, [5.01, 30.01]).prod()
    assert both_tiny < every.prob("abs(p[0] - p[1]) < 1e-20") < both_tiny * 1.001


def test_rates_with_no_counts():
    post = pp.fit("r[g] ~ Gamma(0.001, 0.001); k ~ Poisson(t * r[g])", g=[0, 1, 2], k=[0, 0, 0], t=[10, 30, 10])
    share = stats.beta(0.001, 0.001)  # of the first, when each rate is multiplied by its exposure
    for times in (1, 1e-30):
        assert post.prob(f"r[0] < {times} * r[1]") == pytest.approx(
            share.cdf(1 / (1 + 30.001 / 10.001 / times)), abs=1e-7
        )
    equal = pp.fit("r[g] ~ Gamma(0.001, 0.001); k ~ Poisson(r[g])", g=[0, 1, 2], k=[0, 0, 0])
    assert equal.prob("r[0] + r[1] > r[2]") == pytest.approx(stats.beta.sf(0.5, 0.002, 0.001), abs=1e-5)
    assert equal.prob("r[0] > max(r[1], r[2])") == pytest.approx(1 / 3, abs=1e-5)
    assert "?" not in repr(post["r[0] - r[1]"])


def test_an_order_that_rounding_would_decide_is_refused():
    with pytest.raises(pp.ProptoError):
        pp.fit(ARMS.format(0.001), g=[0, 1], k=[5, 5], n=5).prob("sin(p[0]) > sin(p[1])")


def test_an_infinite_mean_adds_nothing_to_the_error_of_an_interval():
    marginal = pp.fit("t ~ HalfCauchy(1); y ~ Bernoulli(t / (1 + t))", y=[1])["t"]
    with np.errstate(all="ignore"):
        assert Accuracy(marginal.law, marginal.joint, marginal.query).of_interval(0.95) < 1e-5


def test_only_the_rivals_of_an_arm_of_infinite_mean_have_infinite_losses():
    losses = pp.fit("r[g] ~ Gamma(0.5, 1); k ~ Poisson(r[g])", g=[0, 1], k=[0, 3])["1 / r"].compare()["expected_loss"]
    wild, tame = stats.invgamma(0.5, scale=2), stats.invgamma(3.5, scale=2)
    assert list(losses) == pytest.approx([integrate.quad(lambda x: wild.cdf(x) * tame.sf(x), 0, np.inf)[0], np.inf])


@pytest.mark.parametrize("width", [1e-3, 1e-7])
def test_the_mean_of_a_narrow_bump(width):
    post, height = pp.fit("a ~ Normal(0.3, 2)"), stats.norm(0.3, 2).pdf(1.234)
    assert post[f"exp(-((a - 1.234) / {width})^2 / 2)"].mean() == pytest.approx(
        width * np.sqrt(2 * np.pi) * height, rel=1e-6
    )
    assert post[f"1 / (1 + ((a - 1.234) / {width})^2)"].mean() == pytest.approx(
        width * np.pi * height, rel=width + 1e-6
    )


def test_bumps_and_floors_on_a_grid():
    y = np.array([1, 2, 4.0])
    post = pp.fit("m ~ Normal(0, 2); s ~ Gamma(3, 1); y ~ Logistic(m, s)", y=y)
    x, w = np.polynomial.legendre.leggauss(24)
    (m, dm), (s, ds) = (
        ((np.arange(a, b)[:, None] + (x + 1) / 2).ravel(), np.tile(w, b - a) / 2) for a, b in ((-14, 14), (0, 26))
    )

    def density(m):
        return stats.norm.pdf(m, 0, 2) * stats.gamma.pdf(s, 3) * ds * stats.logistic.pdf(y[:, None, None], m, s).prod(0)

    weight = density(m[:, None]) * dm[:, None]
    right = (weight * (np.floor(m)[:, None] + np.floor(s))).sum() / weight.sum()
    assert post["floor(m) + floor(s)"].mean() == pytest.approx(right, abs=1e-6)
    height = density(np.array([[1.234]])).sum() / weight.sum()
    assert post["exp(-((m - 1.234) / 1e-4)^2 / 2)"].mean() == pytest.approx(
        1e-4 * np.sqrt(2 * np.pi) * height, rel=1e-5
    )


@pytest.mark.parametrize("family", ["Normal", "Logistic", "Gumbel", "Laplace"])
def test_a_truncated_likelihood_far_from_its_location_is_exponential(family):
    y, rate = [0.3, 1.2, 2.6], "1e12 / s^2" if family == "Normal" else "1 / s"
    scale = "LogNormal(13.8, 0.3)" if family == "Normal" else "LogNormal(0, 0.3)"
    post = pp.fit(f"m ~ Normal(-1e12, 1000); s ~ {scale}; y ~ Truncated({family}(m, s), lower=0)", y=y)
    limit = pp.fit(f"s ~ {scale}; y ~ Exponential({rate})", y=y)
    assert post["s"].mean() == pytest.approx(limit["s"].mean(), rel=1e-6)
    assert post.log_evidence == pytest.approx(limit.log_evidence, abs=1e-5)

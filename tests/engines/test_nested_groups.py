"""Nested groups whose likelihood is not Normal, against nested quadrature and draws from the prior."""

import numpy as np
import pytest
from scipy import special, stats

import propto as pp
from propto.engines.latent import approximation

PRIORS = "a ~ Normal(0, 1); s ~ HalfNormal(3); t ~ HalfNormal(2)"
NESTED = f"{PRIORS}; u[g] ~ Normal(0, s); v[g, h] ~ Normal(0, t)"
BOTH_LEVELS = "v, u integrated group by group"


def on_grid(axes, log_likelihood):
    """The log evidence, the points' weights, and the points, for a likelihood of a, s and t."""
    a, s, t = points = np.array([each.ravel() for each in np.meshgrid(*axes)])
    logs = log_likelihood(a, s, t) + stats.norm.logpdf(a) + stats.halfnorm.logpdf([s, t], 0, [[3], [2]]).sum(axis=0)
    return special.logsumexp(logs) + sum(np.log(axis[1] - axis[0]) for axis in axes), special.softmax(logs), points


def assert_covers(post, name, mean, sd):
    assert np.all(np.abs(post[name].mean() - mean) <= 1.3 * post.error * sd), name
    assert post[name].std() == pytest.approx(sd, rel=0.07), name


def test_hundreds_of_outer_groups_with_four_flags_each():
    rng, (g, h) = np.random.default_rng(0), np.divmod(np.arange(1200) // 2, 2)
    y = 1 * (rng.logistic(size=1200) < -1 + rng.normal(0, 3, 300)[g] + rng.normal(0, 1.5, 600)[2 * g + h])
    first, second = y.reshape(300, 2, 2).sum(axis=2).T
    z, counts = np.linspace(-5, 5, 41), np.bincount(3 * first + second, minlength=9).reshape(3, 3)
    normal, moments = special.softmax(-(z**2) / 2), []

    def log_likelihood(a, s, t):
        p = special.expit((a + s * z[:, None])[..., None] + t[:, None] * z)
        cells = np.array([(p**k * (1 - p) ** (2 - k)) @ normal for k in range(3)])
        masses = [np.einsum("z,izn,jzn->ijn", normal * z**power, cells, cells) * s**power for power in range(3)]
        moments.extend(each / masses[0] for each in masses[1:])
        return np.einsum("ij,ijn->n", counts, np.log(masses[0]))

    axes = np.linspace(-2.4, 0.2, 16), np.linspace(1.6, 5.2, 18), np.linspace(0.1, 3.3, 18)
    evidence, weight, points = on_grid(axes, log_likelihood)
    post = pp.fit(f"{NESTED}; y ~ Bernoulli(logit=a + u[g] + v[g, h])", g=g, h=h, y=y)
    assert BOTH_LEVELS in " ".join(str(post).split())
    assert post.log_evidence == pytest.approx(evidence, abs=0.05)
    for name, values in zip("ast", points, strict=True):
        assert_covers(post, name, weight @ values, np.sqrt(np.cov(values, aweights=weight, ddof=0)))
    mean, square = ((each @ weight)[first, second] for each in moments)
    assert_covers(post, "u", mean, np.sqrt(square - mean**2))


def test_two_sds_of_which_only_the_total_is_known():
    rng = np.random.default_rng(1)
    y, z = rng.exponential(np.exp(rng.normal(0, 2, 150))), np.linspace(-12, 12, 481)

    def log_likelihood(a, s, t):
        rows = stats.expon.pdf(y, scale=np.exp(-z[:, None])) * (z[1] - z[0])
        return np.log(stats.norm.pdf(z, a[:, None], np.hypot(s, t)[:, None]) @ rows + 1e-300).sum(axis=1)

    sds = (np.arange(36) + 0.5) / 12
    evidence, weight, points = on_grid((np.linspace(-0.9, 1.3, 16), sds, sds), log_likelihood)
    post = pp.fit(f"{NESTED}; y ~ Exponential(exp(a + u[g] + v[g, h]))", g=np.arange(150), h=np.arange(150) % 2, y=y)
    assert post.routes["u"] == "multilevel"
    assert post.log_evidence == pytest.approx(evidence, abs=0.05)
    for name, values in zip("ast", points, strict=True):
        assert_covers(post, name, weight @ values, np.sqrt(np.cov(values, aweights=weight, ddof=0)))


G, H, X = np.arange(8) // 4, np.arange(8) // 2 % 2, np.tile([-1.0, 1.0], 4)
COUNTS, MARKS = np.array([0, 1, 3, 2, 0, 0, 1, 0]), np.array([1, 0, 1, 1, 0, 0, 0, 1])
POISSON = "y ~ Poisson(exp(a + u[g] + v[g, h]))"
FORMS = {
    "centred": "u[g] ~ Normal(0, s); v[g, h] ~ Normal(u[g], 0.5); y ~ Poisson(exp(a + v[g, h]))",
    "non-centred": f"z[g] ~ Normal(0, 1); u[g] = s * z[g]; v[g, h] ~ Normal(0, 0.5); {POISSON}",
    "rows with no leaf": f"u[g] ~ Normal(0, s); v[g, h] ~ Normal(0, 0.5); {POISSON}; m ~ Bernoulli(logit=u[g])",
    "a slope": "u[g] ~ Normal(0, s); w[g] ~ Normal(0, 0.4); v[g, h] ~ Normal(0, 0.5); "
    + POISSON.replace("a +", "a + w[g] * x +"),
}


@pytest.mark.parametrize("by_nodes", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_outer_groups_by_nodes_or_by_draws_agree_with_draws_from_the_prior(form, by_nodes, monkeypatch):
    monkeypatch.setattr(approximation, "_NOISE_OF_DRAWS", 0.0 if by_nodes else np.inf)
    data = {"g": G, "h": H, "x": X, "y": COUNTS, "m": MARKS}
    post = pp.fit(f"a ~ Normal(0, 1); s ~ Gamma(6, 8); {FORMS[form]}", data)
    assert post.routes["v"] == "multilevel"
    assert ("with v integrated" not in " ".join(str(post).split())) == by_nodes
    rng, size = np.random.default_rng(0), 400_000
    a, s = rng.normal(size=(size, 1)), rng.gamma(6, 1 / 8, (size, 1))
    u, v, w = s * rng.normal(size=(size, 2)), rng.normal(0, 0.5, (size, 4)), rng.normal(0, 0.4, (size, 2))
    logs = stats.poisson.logpmf(COUNTS, np.exp(a + u[:, G] + v[:, 2 * G + H] + w[:, G] * X * (form == "a slope")))
    logs += stats.bernoulli.logpmf(MARKS, special.expit(u[:, G])) * (form == "rows with no leaf")
    weight = np.exp(logs.sum(axis=1))
    for name, draws in {"a": a, "s": s, "u": u, "v": v + np.repeat(u, 2, axis=1) * (form == "centred")}.items():
        mean = weight @ draws / weight.sum()
        assert np.all(np.abs(post[name].mean() - mean) <= (post.error + 0.02) * post[name].std()), name
    assert post.log_evidence == pytest.approx(np.log(weight.mean()), abs=0.03)

"""The multilevel engine, against dense algebra on a grid, quadrature group by group, and draws from the prior."""

import pickle
from functools import cache

import numpy as np
import pytest
from scipy import special, stats

import propto as pp
from propto.engines.latent import weighted_scales

SCALES = "s ~ HalfNormal(1); t ~ Gamma(3, 3); m ~ Normal(0, 2)"
CENTRED = f"{SCALES}; u[g] ~ Normal(m, s); v[h] ~ Normal(0, t); y ~ Normal(u[g] + v[h], 0.7)"
NON_CENTRED = f"{SCALES}; z[g] ~ Normal(0, 1); u[g] = m + s * z[g]; v[h] ~ Normal(0, t); y ~ Normal(u[g] + v[h], 0.7)"
FLAGS = (
    "a ~ Normal(-2, 2); b ~ Normal(0, 1); t ~ HalfNormal(4); u[g] ~ Normal(0, t); y ~ Bernoulli(logit=a + b * x + u[g])"
)


@cache
def crossed():
    rng = np.random.default_rng(1)
    g, h = np.arange(40) % 9, rng.integers(5, size=40)
    return {"g": g, "h": h, "y": 1 + rng.normal(0, 0.5, 9)[g] + rng.normal(size=5)[h] + rng.normal(0, 0.7, 40)}


@cache
def on_a_grid():
    """The log evidence, and at each node of s and t: the weight, and the mean and covariance of m, u and v."""
    data = crossed()
    nodes, widths = special.roots_legendre(50)
    s, t = (each.ravel() for each in np.meshgrid(2 * (nodes + 1), 2.5 * (nodes + 1)))
    from_noise = np.eye(15)
    from_noise[1:10, 0] = 1
    sds = np.column_stack([np.full(len(s), 2), *[s] * 9, *[t] * 5])
    prior = from_noise * sds[:, None] ** 2 @ from_noise.T
    design = np.column_stack([np.zeros(40), np.eye(9)[data["g"]], np.eye(5)[data["h"]]])
    total = design @ prior @ design.T + 0.49 * np.eye(40)
    gain = prior @ design.T @ (inverse := np.linalg.inv(total))
    logs = -(np.linalg.slogdet(2 * np.pi * total)[1] + inverse @ data["y"] @ data["y"]) / 2
    logs += (
        stats.halfnorm.logpdf(s) + stats.gamma.logpdf(t, 3, scale=1 / 3) + np.log(5 * np.outer(widths, widths).ravel())
    )
    return special.logsumexp(logs), s, special.softmax(logs), gain @ data["y"], prior - gain @ design @ prior


@pytest.mark.parametrize("text", [CENTRED, NON_CENTRED])
def test_normal_effects_are_integrated_out_however_they_are_written(text):
    post, (evidence, s, weight, means, covariances) = pp.fit(text, crossed()), on_a_grid()
    assert set(post.routes.values()) == {"multilevel"}
    assert post.error < 0.01
    assert post.log_evidence == pytest.approx(evidence, abs=0.005)
    assert post["s"].mean() == pytest.approx(weight @ s, abs=post.error * post["s"].std())
    unit = np.eye(15)
    for query, forms in {
        "m": unit[:1],
        "u": unit[1:10],
        "u[2] - u[3] + 2 * v[1]": [unit[3] - unit[4] + 2 * unit[11]],
    }.items():
        mean, sd = means @ np.transpose(forms), np.sqrt(np.einsum("fi,nij,fj->nf", forms, covariances, forms))
        found, spread = post[query], np.sqrt(weight @ (sd**2 + (mean - weight @ mean) ** 2))
        assert np.all(np.abs(found.mean() - weight @ mean) <= found.error * spread)
        assert np.all(np.abs(found.std() - spread) <= found.interval_error() * spread)
        assert weight @ special.ndtr((found.ppf(0.025) - mean) / sd) == pytest.approx(0.025, abs=0.001)


def test_questions_that_are_not_linear_and_draws():
    post, (_, _, weight, means, covariances) = pp.fit(CENTRED, crossed()), on_a_grid()
    gap = np.eye(15)[1] - np.eye(15)[2]
    chance = weight @ special.ndtr(means @ gap / np.sqrt(covariances @ gap @ gap))
    assert post.prob("u[0] > u[1]") == pytest.approx(chance, abs=0.002)
    growth = weight @ np.exp(means[:, 1] + covariances[:, 1, 1] / 2)
    assert post["exp(u[0])"].mean() == pytest.approx(growth, rel=0.005)
    assert post["exp(u)"].mean()[0] == pytest.approx(growth, rel=0.02)
    product = weight @ (means[:, 1] * means[:, 10] + covariances[:, 1, 10])
    assert post["u[0] * v[0]"].mean() == pytest.approx(product, abs=0.01)
    draws = post.draws(20_000)
    assert (draws["u"][:, 0] * draws["v"][:, 0]).mean() == pytest.approx(product, abs=0.03)


def test_an_sd_without_a_variance_is_not_given_one():
    text = "s ~ HalfCauchy(1); u[g] ~ Normal(0, s); v[h] ~ Normal(0, 1); y ~ Normal(u[g] + v[h], 1)"
    post = pp.fit(text, g=[0, 0, 0], h=[0, 1, 2], y=[1.0, 2.0, 0.5])
    assert post.routes["s"] == "multilevel"
    assert post["s"].std() == np.inf  # one group leaves a tail of s^-3


@cache
def flags():
    """Three rows a group and a wide spread, so that most groups are all zeros, where Laplace's method is far off."""
    rng = np.random.default_rng(2)
    g, x = np.arange(180) // 3, np.tile([-1.0, 0.0, 1.0], 60)
    return {"g": g, "x": x, "y": 1 * (rng.logistic(size=180) < -3 + x + rng.normal(0, 4, 60)[g])}


@cache
def by_quadrature():
    """The log evidence, and the means and sds of a, b, t and each u."""
    patterns, kind, counts = np.unique(flags()["y"].reshape(60, 3), axis=0, return_inverse=True, return_counts=True)
    axes = np.linspace(-9, 1, 31), np.linspace(-1.2, 3, 21), np.linspace(0.6, 13, 40)
    a, b, t = (each.ravel() for each in np.meshgrid(*axes))
    z = np.linspace(-5.5, 5.5, 111)
    eta = (a[:, None] + t[:, None] * z)[..., None] + b[:, None, None] * [-1, 0, 1]
    each = (
        np.exp(eta @ patterns.T - np.logaddexp(0, eta).sum(axis=-1, keepdims=True)) * 0.1 * stats.norm.pdf(z)[:, None]
    )
    mass = each.sum(axis=1)
    logs = np.log(mass) @ counts + stats.norm.logpdf(a, -2, 2) + stats.norm.logpdf(b) + stats.halfnorm.logpdf(t, 0, 4)
    weight, moments = special.softmax(logs), []
    for power in (1, 2):
        u = (t[:, None] ** power * (z**power @ each) / mass)[:, kind]
        moments.append(weight @ np.column_stack([a**power, b**power, t**power, u]))
    volume = np.prod([axis[1] - axis[0] for axis in axes])
    return special.logsumexp(logs) + np.log(volume), moments[0], np.sqrt(moments[1] - moments[0] ** 2)


@pytest.mark.parametrize("accuracy", [None, 0.01])
def test_groups_of_all_zeros_are_corrected_and_the_error_covers_them(accuracy):
    post, (evidence, mean, sd) = pp.fit(FLAGS, flags(), accuracy=accuracy), by_quadrature()
    assert (post.method, post.routes["u"]) == ("sampling", "multilevel")
    assert post.error <= 1.3 * (accuracy or 0.04)
    assert np.all(np.abs(np.hstack([post[name].mean() for name in "abtu"]) - mean) <= post.error * sd)
    assert np.hstack([post[name].std() for name in "abtu"]) == pytest.approx(sd, rel=0.05)
    assert post.log_evidence == pytest.approx(evidence, abs=0.02)


def test_a_fit_is_saved_pickled_and_updated(tmp_path):
    post, (_, mean, sd) = pp.fit(FLAGS, flags()), by_quadrature()
    post.save(tmp_path / "fit.propto")
    for copy in (pp.load(tmp_path / "fit.propto"), pickle.loads(pickle.dumps(post))):
        assert copy["u"].mean() == pytest.approx(post["u"].mean())
    first, rest = ({name: column[part] for name, column in flags().items()} for part in (slice(100), slice(100, None)))
    updated = pp.fit(FLAGS, first).update(rest)
    assert np.all(np.abs(updated["u"].mean() - mean[3:]) <= 1.3 * updated.error * sd[3:])


LIKELIHOODS = {
    "zero-inflated, with effects in both parts": (
        "ZeroInflated(expit(-1 + v[g]), Poisson(exp(a + u[g])))",
        [0, 3, 0, 1, 0, 0],
        lambda y, u, v: special.expit(v - 1) * (y == 0) + special.expit(1 - v) * stats.poisson.pmf(y, np.exp(u)),
    ),
    "an effect on the sd": (
        "Normal(a + u[g], exp(v[g]))",
        [0.3, 1.9, -0.5, 1.0, 0.2, 0.4],
        lambda y, u, v: stats.norm.pdf(y, u, np.exp(v)),
    ),
    "a kink": (
        "Laplace(a + u[g] + v[g], 0.7)",
        [0.3, 1.9, -0.5, 1.0, 0.2, 0.4],
        lambda y, u, v: stats.laplace.pdf(y, u + v, 0.7),
    ),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_other_likelihoods_against_draws_from_the_prior(name):
    (likelihood, y, density), g, rng = LIKELIHOODS[name], np.arange(6) // 2, np.random.default_rng(0)
    priors = "a ~ Normal(0, 1); s ~ HalfNormal(1); t ~ HalfNormal(0.5); u[g] ~ Normal(0, s); v[g] ~ Normal(0, t)"
    post = pp.fit(f"{priors}; y ~ {likelihood}", g=g, y=y)
    assert post.routes["u"] == "multilevel"
    a, s, t = rng.normal(size=(3, 400_000, 1))
    u, v = np.abs(s) * rng.normal(size=(len(a), 3)), np.abs(t) / 2 * rng.normal(size=(len(a), 3))
    weight = density(np.array(y), (a + u)[:, g], v[:, g]).prod(axis=1)
    for own, draws in {"a": a, "s": np.abs(s), "u": u, "v": v}.items():
        mean = weight @ draws / weight.sum()
        assert np.all(np.abs(post[own].mean() - mean) <= (post.error + 0.015) * post[own].std())
    assert post.log_evidence == pytest.approx(np.log(weight.mean()), abs=0.03)


def test_a_sample_that_misses_its_mark_preconditions_nutpie(monkeypatch):
    pytest.importorskip("nutpie")
    monkeypatch.setattr(weighted_scales, "WORST_ERROR", 1e-4)
    text = "s ~ Gamma(8, 8); u[g] ~ Normal(0, s); v[h] ~ Normal(0, 1); y ~ Poisson(exp(u[g] + v[h]))"
    data = {"g": np.arange(12) % 4, "h": np.arange(12) % 3, "y": [0, 2, 1, 5, 0, 1, 1, 3, 0, 2, 2, 8]}
    chains = pp.fit(text, data)
    monkeypatch.undo()
    weighted = pp.fit(text, data)
    assert (chains.routes["u"], weighted.routes["u"]) == ("NUTS", "multilevel")
    assert "falls short" not in str(chains)
    assert np.all(
        np.abs(chains["u"].mean() - weighted["u"].mean()) <= (chains.error + weighted.error) * chains["u"].std()
    )


def test_effects_that_the_data_cannot_tell_apart_under_flat_priors_are_refused():
    text = "a ~ Flat(); b ~ Flat(); s ~ HalfNormal(1); u[g] ~ Normal(0, s); v[h] ~ Normal(0, s)"
    with pytest.raises(pp.ProptoError):
        pp.fit(f"{text}; y ~ Normal(a + b + u[g] + v[h], 1)", crossed())


def test_a_loading_whose_sign_is_free_is_left_to_an_engine_that_knows_of_symmetries():
    text = (
        "k ~ Normal(0, 1); c ~ Gamma(2, 2); z[g] ~ Normal(0, 1); v[h] ~ Normal(0, c); y ~ Normal(k * z[g] + v[h], 0.7)"
    )
    post = pp.fit(text, crossed())
    assert post.routes["k"] != "multilevel"
    assert post.prob("k > 0") == pytest.approx(0.5, abs=0.02)


def test_a_prediction_with_no_label_is_for_each_group():
    text = "m ~ Normal(0, 2); b ~ Normal(0, 1); t ~ Gamma(4, 8); u[g] ~ Normal(m, t); y ~ Poisson(exp(u[g] + b * x))"
    post = pp.fit(text, g=np.arange(9) % 3, x=np.linspace(0, 1, 9), y=[1, 4, 2, 0, 5, 3, 2, 6, 2])
    assert post.routes["u"] == "multilevel"
    rates = post["exp(u)"]
    assert np.all(np.abs(post.predictive("y", x=0).mean() - rates.mean()) <= (rates.error + 0.002) * rates.std())


@pytest.mark.parametrize("level", [0.5, 30, 330])
def test_many_groups_may_absorb_an_intercept_whose_prior_is_far_off(level):
    """The groups' means and the squares within them give the density of the sds. At 330 its far peak is the higher."""
    rng, groups = np.random.default_rng(0), 8000
    y = level + rng.normal(size=(groups, 1)) + rng.normal(size=(groups, 2))
    text = "m ~ Normal(0, 1); b ~ Normal(0, 1); s ~ LogNormal(0, 3); t ~ LogNormal(0, 1); u[g] ~ Normal(m, s)"
    post = pp.fit(f"{text}; y ~ Normal(u[g] + b * x, t)", g=np.arange(y.size) // 2, x=np.zeros(y.size), y=y.ravel())
    s, t, means = np.exp(np.linspace(-1, 7, 8001))[:, None], np.linspace(0.95, 1.05, 101), y.mean(axis=1)
    between = s**2 + t**2 / 2
    logs = stats.norm.logpdf(means.mean(), 0, np.sqrt(1 + between / groups)) - (groups - 1) / 2 * np.log(between)
    logs -= groups * (means.var() / between / 2 + y.var(axis=1).mean() / t**2 + np.log(t))
    logs += stats.norm.logpdf(np.log(s), 0, 3) + stats.lognorm.logpdf(t, 1)
    right = (np.exp(logs - logs.max()) * s).sum() / np.exp(logs - logs.max()).sum()
    assert abs(post["s"].mean() - right) < post.error * post["s"].std()
    assert (right > 100) == (level == 330)

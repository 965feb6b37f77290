"""Posteriors with narrow or many modes, against plain sums over dense grids."""

import numpy as np
import pytest
from scipy import stats as st
from scipy.special import logsumexp

import propto as pp
from propto.routing import switched

WAVE = "P ~ {}; ph ~ Uniform(-pi, pi); y ~ Normal(sin(2 * pi * t / P + ph), 0.7)"
BOUNDED = "Uniform(2, 120)"
DAYS = np.arange(100.0)


def cycles(t, seed=0, phase=1.0, period=7.0):
    noise = np.random.default_rng(seed).normal(0, 0.5, len(t))
    return np.sin(2 * np.pi * t / period + phase) + 0.7 * np.sin(2 * np.pi * t / 50) + noise


def assert_matches(post, name, values, log_masses, tolerance=1e-5):
    evidence = logsumexp(log_masses)
    weight = np.exp(log_masses - evidence)
    mean = weight @ values
    sd = np.sqrt(weight @ (values - mean) ** 2)
    assert post.log_evidence == pytest.approx(evidence, abs=tolerance)
    assert (post[name].mean(), post[name].std()) == pytest.approx((mean, sd), abs=tolerance * sd)


def periods(low, high, count):
    """At evenly spaced frequencies, with the logs of their spacings."""
    step = (1 / low - 1 / high) / count
    period = 1 / (1 / high + step * (np.arange(count) + 0.5))
    return period, np.log(step * period**2)


def over_phases(period, t, y):
    """The log likelihood of WAVE, averaged over the phase."""
    wave, turn = np.exp(2j * np.pi * t / period[:, None]), np.exp(2j * np.pi * np.arange(256) / 256)
    squares = y @ y + len(t) / 2 - 2 * np.outer(wave @ y, turn).imag - np.outer((wave**2).sum(1), turn**2).real / 2
    return logsumexp(-squares / 0.98, axis=1) - np.log(256) + len(t) * st.norm.logpdf(0, 0, 0.7)


def over_coefficients(design, y, prior_sd, sd):
    """The log likelihood with normal coefficients integrated out, for designs of shape (count, rows, columns)."""
    precision = design.mT @ design / sd**2 + np.eye(design.shape[2]) / prior_sd**2
    pull = y @ design / sd**2
    fit = (pull * np.linalg.solve(precision, pull[..., None])[..., 0]).sum(axis=1)
    return st.norm.logpdf(y, 0, sd).sum() + (fit - np.linalg.slogdet(precision * prior_sd**2)[1]) / 2


@pytest.mark.parametrize(("seed", "phase"), [(0, 1.0), (1, -2.0), (2, 0.0), (1, 3.0), (3, -3.1)])
def test_the_stronger_of_two_cycles_is_found_and_its_phase_may_wrap(seed, phase):
    y, (period, spacing) = cycles(DAYS, seed, phase), periods(2, 120, 2500)
    post = pp.fit(WAVE.format(BOUNDED), t=DAYS, y=y)
    assert_matches(post, "P", period, over_phases(period, DAYS, y) + spacing - np.log(118))


@pytest.mark.parametrize("seed", [153, 289])
def test_a_period_whose_mode_is_at_a_whole_number_in_its_coordinate(seed):
    t, (period, spacing) = np.arange(41) * 2.5, periods(12.5, 50, 20_000)
    y = 0.4 * np.sin(2 * np.pi * t / 22.6 + 1) + np.random.default_rng(seed).normal(0, 0.87, 41)
    wave = "y ~ Normal(a * sin(2 * pi * t / P) + b * cos(2 * pi * t / P), 0.87)"
    post = pp.fit(f"P ~ Uniform(12.5, 50); a ~ Normal(0, 1); b ~ Normal(0, 1); {wave}", t=t, y=y)
    angle = 2 * np.pi * t / period[:, None]
    logs = over_coefficients(np.stack([np.sin(angle), np.cos(angle)], axis=-1), y, 1, 0.87)
    assert_matches(post, "P", period, logs + spacing - np.log(37.5))


def test_a_period_far_shorter_than_the_gaps_between_rows():
    t = np.sort(np.random.default_rng(0).uniform(0, 400, 90))
    y, (period, spacing) = cycles(t, period=2.3), periods(2, 120, 8000)
    post = pp.fit(WAVE.format(BOUNDED), t=t, y=y)
    assert_matches(post, "P", period, over_phases(period, t, y) + spacing - np.log(118))


def test_a_long_series_whose_thinned_rows_would_hide_the_period():
    t = np.arange(1200.0)
    y, (period, spacing) = cycles(t, period=8), periods(7.98, 8.02, 200)
    post = pp.fit(WAVE.format(BOUNDED), t=t, y=y)
    assert_matches(post, "P", period, over_phases(period, t, y) + spacing - np.log(118))


def test_aliases_of_a_period_get_the_weight_that_the_prior_gives_them():
    y, (period, spacing) = cycles(DAYS), periods(0.25, 200, 16000)
    post = pp.fit(WAVE.format("LogNormal(2, 0.55)"), t=DAYS, y=y)
    assert_matches(
        post, "P", period, over_phases(period, DAYS, y) + spacing + st.lognorm.logpdf(period, 0.55, 0, np.e**2)
    )


@pytest.mark.parametrize("text", [WAVE, "P ~ {}; b ~ Normal(0, 2, size=2); y ~ Normal(b[0] * sin(t / P) + b[1], 0.5)"])
def test_endless_aliases_are_refused(text):
    with pytest.raises(pp.ProptoError):
        pp.fit(text.format("Uniform(0, 120)"), t=DAYS[:30], y=cycles(DAYS[:30]))


def test_a_period_with_its_amplitudes_integrated_out():
    t = np.arange(500.0)
    y, (period, spacing) = cycles(t, period=3.3), periods(3.28, 3.32, 400)
    text = "b ~ Normal(0, 2, size=3); a = 2 * pi * t / P; y ~ Normal(b[0] + b[1] * sin(a) + b[2] * cos(a), 0.7)"
    angle = 2 * np.pi * t / period[:, None]
    logs = over_coefficients(np.stack([angle**0, np.sin(angle), np.cos(angle)], axis=2), y, 2, 0.7)
    assert_matches(pp.fit(f"P ~ {BOUNDED}; {text}", t=t, y=y), "P", period, logs + spacing - np.log(118))


def test_a_period_over_random_effects():
    generator, g = np.random.default_rng(0), np.arange(200) % 4
    t = np.arange(200.0)
    y = generator.poisson(np.exp(generator.normal(size=4)[g] + 0.8 * np.sin(2 * np.pi * t / 3.3)))
    text = f"P ~ {BOUNDED}; u[g] ~ Normal(0, 1); y ~ Poisson(exp(u[g] + 0.8 * sin(2 * pi * t / P)))"
    (period, logs), u = periods(3.28, 3.32, 150), np.linspace(-4, 4, 161)
    for own in (g == n for n in range(4)):
        rate = np.exp(u[:, None, None] + 0.8 * np.sin(2 * np.pi * t[own] / period[:, None]))
        logs = logs + logsumexp(st.poisson.logpmf(y[own], rate).sum(axis=2).T + st.norm.logpdf(u), axis=1, b=0.05)
    assert_matches(pp.fit(text, t=t, y=y, g=g), "P", period, logs - np.log(118))


def test_a_free_period_over_crossed_effects_is_integrated_and_never_left_to_chains():
    text = "a[g] ~ Normal(0, 1); b[h] ~ Normal(0, 1); y ~ Normal(a[g] + b[h] + sin(2 * pi * t / P), 0.7)"
    y, g, h = cycles(DAYS, phase=0), DAYS % 3, DAYS % 4
    period, spacing = periods(2, 120, 4000)
    covariance = 0.49 * np.eye(100) + (g[:, None] == g) + (h[:, None] == h)
    logs = st.multivariate_normal(cov=covariance).logpdf(y - np.sin(2 * np.pi * DAYS / period[:, None]))
    assert_matches(pp.fit(f"P ~ {BOUNDED}; {text}", t=DAYS, y=y, g=g, h=h), "P", period, logs + spacing - np.log(118))
    with switched("groups as coefficients"), pytest.raises(pp.ProptoError):
        pp.Model(f"P ~ {BOUNDED}; {text}").fit(t=DAYS, y=y, g=g, h=h)


def test_a_sampled_period_with_its_amplitude_and_offset():
    y, (period, spacing) = cycles(DAYS) + 2, periods(6.7, 7.4, 120)
    priors = f"P ~ {BOUNDED}; ph ~ Uniform(-pi, pi); A ~ HalfNormal(2); c ~ Normal(0, 2); s ~ Uniform(0.3, 1.5)"
    post = pp.fit(f"{priors}; y ~ Normal(c + A * sin(2 * pi * t / P + ph), s)", t=DAYS, y=y)
    phases, sds = (
        np.linspace(0, np.pi, 30, endpoint=False),
        np.linspace(0.3, 1.5, 41),
    )  # the amplitude takes either sign
    waves = np.sin(2 * np.pi * DAYS / period[:, None, None] + phases[:, None]).reshape(-1, 100)
    logs = np.array([over_coefficients(np.stack([waves, waves**0], axis=2), y, 2, sd) for sd in sds])
    logs = logsumexp(logs.reshape(41, 120, 30), axis=(0, 2)) - np.log(40 * 30 * 118)
    assert post.method == "sampling"
    assert_matches(post, "P", period, logs + spacing, 0.005)


@pytest.mark.parametrize("width", ["0.3", "w"])
def test_a_narrow_bump_beside_a_broad_one(width):
    x = np.linspace(0, 200, 600)
    y = 4 * np.exp(-(((x - 151.3) / 0.3) ** 2) / 2) + 0.25 * np.exp(-(((x - 40) / 5) ** 2) / 2)
    y += np.random.default_rng(0).normal(0, 0.3, 600)
    text = (
        f"m ~ Uniform(0, 200); b ~ Normal(0, 3, size=2); y ~ Normal(b[0] + b[1] * exp(-((x - m) / {width})^2 / 2), 0.3)"
    )
    post = pp.fit(text + ("; w ~ LogNormal(0, 1)" if width == "w" else ""), x=x, y=y)
    m, w = np.linspace(151, 151.6, 61), np.linspace(0.1, 0.55, 46) if width == "w" else np.array([0.3])
    bumps = np.exp(-(((x - m[:, None]) / w[:, None, None]) ** 2) / 2)
    logs = np.array([over_coefficients(np.stack([each**0, each], axis=2), y, 3, 0.3) for each in bumps])
    logs = logsumexp(logs.T, b=0.01 * st.lognorm.pdf(w, 1) if width == "w" else None, axis=1)
    assert_matches(post, "m", m, logs + np.log(0.01 / 200), 1e-4)


def test_each_cluster_gives_a_heavy_tailed_regression_a_mode():
    generator = np.random.default_rng(0)
    x = generator.uniform(-1, 1, 30)
    y = np.where(np.arange(30) % 2, 3 + 4 * x, -2 - 3 * x) + generator.normal(0, 0.1, 30)
    post = pp.fit("a ~ Normal(0, 3); b ~ Normal(0, 3); y ~ Cauchy(a + b * x, 0.2)", x=x, y=y)
    a, b = np.ogrid[-8:8:641j, -10:10:401j]
    logs = sum(-np.log(0.2 * np.pi * (1 + ((v - a - b * u) / 0.2) ** 2)) for u, v in zip(x, y, strict=True))
    logs = logsumexp(logs + st.norm.logpdf(a, 0, 3) + st.norm.logpdf(b, 0, 3), axis=1)
    assert_matches(post, "a", a[:, 0], logs + np.log(0.025 * 0.05), 1e-4)


def test_a_period_for_each_group():
    t, g = np.repeat(DAYS[:40], 3), np.arange(120) % 3
    y = np.sin(2 * np.pi * t / (5 + g)) + np.random.default_rng(0).normal(0, 0.5, 120)
    post = pp.fit("P[g] ~ Uniform(2, 60); y ~ Normal(sin(2 * pi * t / P[g]), 0.5)", t=t, g=g, y=y)
    period, spacing = periods(2, 60, 2000)
    logs = st.norm.logpdf(y[g == 1], np.sin(2 * np.pi * DAYS[:40] / period[:, None]), 0.5).sum(axis=1) + spacing
    assert post["P[1]"].mean() == pytest.approx(np.exp(logs - logsumexp(logs)) @ period, abs=1e-6)


@pytest.mark.parametrize("rows", [4, 5])
def test_a_tail_between_two_modes_is_counted_once(rows):
    x = np.array([6.5, 6.2, 5.2, 3.4, 3.2])[:rows]
    post = pp.fit("a ~ Normal(0.3, 1.3); b ~ HalfCauchy(0.4); x ~ Weibull(1 + a^2, b)", x=x)
    a, b = np.linspace(-9, 9, 601)[:, None], np.geomspace(1e-2, 1e8, 3001)
    logs = st.norm.logpdf(a, 0.3, 1.3) + st.halfcauchy.logpdf(b, scale=0.4) + np.log(b)
    logs = logs + sum(np.log(1 + a**2) + (1 + a**2) * np.log(v / b) - (v / b) ** (1 + a**2) for v in x)
    weight = np.exp(logsumexp(logs, axis=0) - logsumexp(logs))
    mean = weight @ b
    sd = np.sqrt(weight @ (b - mean) ** 2)
    assert "2 modes" in str(post)
    assert abs(post["b"].mean() - mean) / sd < post["b"].error
    assert abs(post["b"].std() / sd - 1) < min(post["b"].interval_error(), 3e-6)

"""Small models whose averages have many points, or an integral at each."""

import numpy as np
import pytest
from scipy import stats

import propto as pp
from propto.api.results import result_of


def legendre(low, high, count):
    x, w = np.polynomial.legendre.leggauss(count)
    return low + (high - low) * (x + 1) / 2, w * (high - low) / 2


def printed(post):
    return {each.name: each for each in result_of(post).parameters}


def test_an_unknown_count_at_each_site():
    y = np.array([[3, 5, 4], [1, 0, 2], [6, 4, 7], [0, 0, 0]])
    model = "lam ~ Gamma(6, 1); p ~ Beta(4, 4); N[site] ~ Poisson(lam); y ~ Binomial(N[site], p)"
    post = pp.fit(model, y=y.ravel(), site=np.repeat(range(4), 3))
    (lam, by_lam), (p, by_p), n = legendre(0, 45, 150), legendre(0, 1, 80), np.arange(150)
    seen = stats.binom.pmf(y[..., None, None], n, p[:, None]).prod(axis=1)
    cells = stats.poisson.pmf(n, lam[:, None])[:, None] * seen[:, None]  # site, lam, p, N
    weight = np.outer(by_lam * stats.gamma.pdf(lam, 6), by_p * stats.beta.pdf(p, 4, 4)) * cells.sum(-1).prod(0)
    masses = np.einsum("lp,slpn->sn", weight / weight.sum(), cells / cells.sum(-1, keepdims=True))
    assert post.log_evidence == pytest.approx(np.log(weight.sum()), abs=1e-6)
    assert post["N"].mean() == pytest.approx(masses @ n, abs=1e-4)
    assert post["N"].pmf(7) == pytest.approx(masses[:, 7], abs=2e-5)
    assert post["N"].sf(9.5) == pytest.approx(masses[:, 10:].sum(1), abs=2e-5)
    for q in (0.025, 0.5, 0.975):
        assert post["N"].ppf(q).tolist() == (masses.cumsum(1) < q).sum(1).tolist()


def test_a_count_with_a_second_peak_far_beyond_its_first():
    model = "m ~ Uniform(2, 3); N[g] ~ Poisson(m); y ~ Mixture([0.5, 0.5], [Normal(N[g], 1), Normal(N[g] - 80, 0.01)])"
    post = pp.fit(model, y=[-25.0], g=[0])  # N = 55 has a prior of exp(-120), and N = 0 a likelihood of exp(-312)
    assert post["N"].mean() == pytest.approx([55])


def test_a_length_that_one_axis_of_the_grid_leaves_alone():
    """One outcome with even odds changes the law of no even function, so the length has Rayleigh's."""
    priors = "a ~ Normal(0, 1); b ~ Normal(0, 1); c ~ Normal(0, 1)"
    length = printed(pp.fit(f"{priors}; y ~ Bernoulli(logit=a + b + c); r = sqrt(a^2 + b^2)", y=[1]))["r"]
    law = stats.rayleigh()
    right = [law.mean(), law.std(), *law.ppf([0.5, 0.025, 0.975])]
    assert length.errors.interval < 0.02
    assert np.ravel(list(length.columns.values())) == pytest.approx(right, abs=length.errors.interval * law.std())


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (
            "a ~ LogNormal(1, 0.4); b ~ Gamma(3, 5); c ~ Normal(0, 2); s ~ Gamma(4, 8)\n"
            "y ~ Normal(a * exp(-b * x) + c, s)",
            {"x": [0, 1, 2, 3, 5, 8], "y": [3.4, 1.9, 1.6, 0.4, 0.6, 0.1]},
        ),
        (
            "m ~ Normal(0, 1); s ~ LogNormal(0, 0.5); u[g] ~ Logistic(m, s); k ~ Binomial(12, logit=u[g])",
            {"g": range(4), "k": [0, 3, 4, 9]},
        ),
    ],
)
def test_a_print_agrees_with_the_full_answers_to_its_digits(model, data):
    post = pp.fit(model, **data)
    for name, shown in printed(post).items():
        full = post[name]
        assert max(shown.errors.mean, shown.errors.interval) < 5e-3
        assert np.all(
            np.abs(shown.columns["mean"] - np.ravel(full.mean())) <= (shown.errors.mean + full.error) * full.std()
        )
        allowed = (shown.errors.interval + full.interval_error()) * full.std()
        for key, value in zip(
            ("sd", "median", "lower", "upper"), (full.std(), full.median(), *full.interval()), strict=True
        ):
            assert np.all(np.abs(shown.columns[key] - np.ravel(value)) <= allowed), (name, key)


@pytest.mark.parametrize(
    ("prior", "value", "law"),
    [
        ("Uniform(0, 1)", "a + b + c", stats.irwinhall(3)),
        ("Uniform(0, 1)", "a + b - c + d + 1", stats.irwinhall(4)),
        ("Exponential(3)", "(a + b + c) / (a + b + c + d + f)", stats.beta(3, 2)),
        ("Exponential(3)", "a / (a + b + c + d + f)", stats.beta(1, 4)),
    ],
)
def test_sums_of_variables_whose_densities_end_abruptly(prior, value, law):
    found = pp.fit("; ".join(f"{name} ~ {prior}" for name in "abcdf"))[value]
    q = np.array([0.001, 0.3, 0.975])
    assert found.cdf(law.ppf(q)) == pytest.approx(q, abs=3e-7)


def test_a_comparison_under_a_spread_that_is_nearly_all_at_zero():
    """With two groups, the chance is an integral over the spread of a Normal probability."""
    post = pp.fit(
        "m ~ Normal(0, 20); t ~ Gamma(0.001, 0.001); u[g] ~ Normal(m, t); y ~ Normal(u[g], 3)", g=[0, 1], y=[9, -9]
    )
    logs, weight = legendre(-40, 12, 2000)
    square = np.exp(2 * logs)

    def likelihood(square):
        return stats.norm.pdf(18, 0, np.sqrt(18 + 2 * square)) * stats.norm.pdf(0, 0, np.sqrt(400 + (9 + square) / 2))

    weight = weight * stats.loggamma(0.001, np.log(1000)).pdf(logs) * likelihood(square)
    rest = stats.gamma(0.001, scale=1000).cdf(np.exp(-40)) * likelihood(0)
    chances = stats.norm.cdf(18 * np.sqrt(square / (square + 9) / 18))
    right = (weight @ chances + rest / 2) / (weight.sum() + rest)
    assert post["u"].compare()["prob_best"][0] == pytest.approx(right, abs=1e-6)


def test_the_larger_of_a_parameter_on_a_grid_and_one_that_is_normal_given_it():
    rng = np.random.default_rng(0)
    x, y = rng.normal(0.5, 1, 20), rng.normal(0.3, 1, 20)
    post = pp.fit("a ~ StudentT(7, 0, 1); b ~ Normal(0, 1); s ~ Uniform(0, 3); y ~ Normal(a + b * x, s)", x=x, y=y)
    a, s = np.linspace(-2.5, 3, 1101)[:, None], np.linspace(0.3, 3, 271)
    precision, pull = 1 + x @ x / s**2, (x @ y - a * x.sum()) / s**2
    logs = pull**2 / precision / 2 - ((y - a) ** 2).sum(axis=1, keepdims=True) / s**2 / 2 - np.log(precision) / 2
    weight = np.exp(logs - len(y) * np.log(s) - 4 * np.log1p(a**2 / 7))
    larger = post["max(a, b)"]
    for level in (0.025, 0.5, 0.975):
        q = larger.ppf(level)
        below = np.clip((q - a) / 0.005 + 0.5, 0, 1) * stats.norm.cdf((q - pull / precision) * np.sqrt(precision))
        assert (weight * below).sum() / weight.sum() == pytest.approx(
            level, abs=4 * np.sqrt(level * (1 - level) / 2**17)
        )


def test_the_print_of_a_ratio_of_coefficients_under_an_unknown_noise():
    """Given s, the coefficients of orthogonal columns are independent Normals."""
    x, y = np.array([-1.0, 1] * 4), np.array([0.2, 1.9, 0.7, 1.4, -0.3, 2.2, 0.6, 1.0])
    text = "a ~ Normal(0, 2); b ~ Normal(0, 2); s ~ Uniform(0, 3); y ~ Normal(a + b * x, s); q = a / (1 + b^2)"
    shown = printed(pp.fit(text, x=x, y=y))["q"]
    s, weight = legendre(0.05, 3, 200)
    weight *= [stats.multivariate_normal.pdf(y, cov=4 + 4 * np.outer(x, x) + each**2 * np.eye(8)) for each in s]
    z, by_z = legendre(-8, 8, 200)
    sd = (8 / s[:, None] ** 2 + 1 / 4) ** -0.5
    a, b = y.sum() * (sd / s[:, None]) ** 2, x @ y * (sd / s[:, None]) ** 2 + sd * z
    weight = np.outer(weight / weight.sum(), by_z * stats.norm.pdf(z))
    spread = shown.columns["sd"][0]
    assert shown.errors.interval < 5e-3
    assert shown.columns["mean"][0] == pytest.approx(
        (weight * a / (1 + b**2)).sum(), abs=1e-9 + shown.errors.mean * spread
    )
    for key, level in (("lower", 0.025), ("median", 0.5), ("upper", 0.975)):
        ends = shown.columns[key] + np.array([-1, 1]) * (shown.errors.interval * spread + 1e-9)
        below, above = ((weight * stats.norm.cdf(end * (1 + b**2), a, sd)).sum() for end in ends)
        assert below < level < above


def test_groups_that_need_quadrature_under_three_shared_parameters_print_within_their_errors():
    k, x = np.array([[2, 5], [4, 9], [1, 3], [7, 8]]), np.array([-1, 1])
    priors = "a ~ Normal(0, 1); s ~ LogNormal(-0.5, 0.4); b ~ Normal(0, 1); u[g] ~ Logistic(a, s)"
    rows = {"k": k.ravel(), "x": np.tile(x, 4), "g": np.repeat(range(4), 2)}
    post = pp.fit(f"{priors}; k ~ Binomial(10, logit=u[g] + b * x)", rows)
    (a, by_a), (s, by_s), (b, by_b) = legendre(-4, 4, 50), legendre(0.05, 4, 60), legendre(-1, 2.4, 40)
    u, step = np.linspace(-7, 7, 1401, retstep=True)
    chance = stats.logistic.cdf(u[:, None] + b[:, None, None] * x)
    likelihood = stats.binom.pmf(k[:, None, None], 10, chance).prod(axis=-1)  # group, b, u
    prior = stats.logistic.pdf(u, a[:, None, None], s[:, None]) * step
    masses = np.einsum("asu,gbu->gasb", prior, likelihood, optimize=True)
    by_a, by_s = by_a * stats.norm.pdf(a), by_s * stats.lognorm.pdf(s, 0.4, scale=np.exp(-0.5))
    weight = np.einsum("a,s,b->asb", by_a, by_s, by_b * stats.norm.pdf(b)) * masses.prod(axis=0)
    cells = np.einsum("gasb,asu,gbu->gu", weight / weight.sum() / masses, prior, likelihood, optimize=True)
    mean = cells @ u
    sd = np.sqrt(cells @ u**2 - mean**2)
    shown = printed(post)["u"]
    assert post.log_evidence == pytest.approx(np.log(weight.sum()), abs=1e-4)
    assert shown.errors.mean < 0.025
    assert shown.errors.interval < 0.15
    assert np.all(np.abs(shown.columns["mean"] - mean) < shown.errors.mean * sd)
    assert np.all(np.abs(post["u"].mean() - mean) < 1e-3 * sd)
    quantiles = [np.interp([0.025, 0.5, 0.975], each.cumsum(), u + step / 2) for each in cells]
    for key, right in zip(("sd", "lower", "median", "upper"), (sd, *np.transpose(quantiles)), strict=True):
        assert np.all(np.abs(shown.columns[key] - right) < shown.errors.interval * sd), key


def test_many_laws_with_power_tails_have_each_their_own_moments():
    """Outcomes with even odds say nothing, so each group keeps its prior. The moments are found in blocks of groups."""
    centre = np.arange(600) / 10
    post = pp.fit(
        "u[g] ~ StudentT(5, c, 1); y ~ Bernoulli(logit=x * u[g])", g=range(600), c=centre, x=[0] * 600, y=[1] * 600
    )
    assert post["u"].mean() == pytest.approx(centre, abs=1e-7)
    assert post["u"].var() == pytest.approx(5 / 3, rel=1e-7)

"""Hierarchies with much mass near a spread of 0, correlations near ±1, and thresholds at a row."""

import numpy as np
import pytest
from scipy import special, stats

import propto as pp
from propto.engines.conjugate.qr import triangles

Y, S = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
COUNTS = np.array([3, 5, 2, 8])


def spreads(shape, top=7.0, count=4000):
    """Values and prior weights of a Gamma(shape, shape). One value stands for all below e^-25."""
    u = np.linspace(-25, top, count)
    weight = np.exp(stats.gamma.logpdf(np.exp(u), shape, scale=1 / shape) + u) * (u[1] - u[0])
    weight[0] = weight[0] / 2 + stats.gamma.cdf(np.exp(u[0]), shape, scale=1 / shape)
    return np.exp(u), weight


def normalised(weight):
    return weight / weight.sum()


@pytest.mark.parametrize("shape", [0.1, 0.005, 0.001])
def test_a_normal_hierarchy(shape):
    model = f"mu ~ Normal(0, 10); tau ~ Gamma({shape}, {shape}); th[j] ~ Normal(mu, tau); y ~ Normal(th[j], s)"
    post = pp.fit(model, j=range(8), y=Y, s=S)
    tau, prior = spreads(shape, 9)
    v = S**2 + tau[:, None] ** 2
    precision, total = (1 / v).sum(1) + 0.01, (Y / v).sum(1)
    weight = normalised(
        prior * np.exp(-(np.log(v).sum(1) + np.log(precision) + (Y * Y / v).sum(1) - total**2 / precision) / 2)
    )
    own = tau[:, None] ** 2 / v
    gap = own[:, 0] * (Y[0] - total / precision) - own[:, 1] * (Y[1] - total / precision)
    variance = (own[:, :2] * S[:2] ** 2).sum(1) + (own[:, 0] - own[:, 1]) ** 2 / precision
    assert post["tau"].mean() == pytest.approx(weight @ tau, rel=1e-6)
    assert post.prob("th[0] > th[1]") == pytest.approx(weight @ special.ndtr(gap / np.sqrt(variance)), abs=1e-6)
    assert "?" not in str(post)


def test_a_difference_of_groups_under_a_log_uniform_spread():
    model = "tau ~ LogUniform(1e-6, 100); mu ~ Normal(0, 10); th[j] ~ Normal(mu, tau); y ~ Normal(th[j], 1)"
    post = pp.fit(model, j=[0, 1], y=[0.0, 3.0])
    tau = np.exp(np.log(1e-6) + (np.arange(20_000) + 0.5) / 20_000 * np.log(1e8))
    v, own = 1 + tau**2, tau**2 / (1 + tau**2)
    weight = normalised(stats.norm.pdf(3, 0, np.sqrt(2 * v)) * stats.norm.pdf(1.5, 0, np.sqrt(v / 2 + 100)))
    difference = stats.norm(-3 * own, np.sqrt(2 * own))
    right = weight @ (difference.cdf(0.01) - difference.cdf(-0.01))
    assert post.prob("abs(th[0] - th[1]) < 0.01") == pytest.approx(right, abs=1e-6)
    lower, upper = post["th[0] - th[1]"].hdi(0.9)
    assert weight @ (difference.cdf(upper) - difference.cdf(lower)) == pytest.approx(0.9, abs=1e-5)


@pytest.mark.parametrize("shape", [0.1, 0.005, 0.001])
@pytest.mark.parametrize(
    ("groups", "rate"),
    [
        ("th[j] ~ Normal(0, tau); y ~ Poisson(4 * exp(th[j]))", "exp(th)"),
        ("th[j] ~ LogNormal(0, tau); y ~ Poisson(4 * th[j])", "th"),
    ],
)
def test_counts_with_normal_effects(shape, groups, rate):
    post = pp.fit(f"tau ~ Gamma({shape}, {shape}); {groups}", j=range(4), y=COUNTS)
    tau, prior = spreads(shape, 4.5, 600)
    z = np.sinh(np.linspace(-3, 3, 4001) * 1.6) / 6
    effect = np.exp(np.clip(tau[:, None] * z, -300, 300))
    inner = stats.norm.pdf(z) * np.gradient(z) * stats.poisson.pmf(COUNTS[:, None, None], 4 * effect)
    weight = normalised(prior * inner.sum(2).prod(0))
    assert post["tau"].mean() == pytest.approx(weight @ tau, rel=1e-4)
    assert post[rate].mean() == pytest.approx((inner * effect).sum(2) / inner.sum(2) @ weight, abs=1e-5)


def test_a_groups_quantile_where_most_of_its_laws_are_narrower_than_the_nodes():
    """The likelihood is Normal, though written so that it is not recognised, and all is Normal given tau."""
    model = """mu ~ Normal(0, 2); tau ~ LogUniform(1e-5, 1); th[j] ~ Normal(mu, tau)
    y ~ Density(exp(-(y - th[j])^2 / 2 + 1e-14 * sin(th[j])) / sqrt(2 * pi))"""
    post = pp.fit(model, j=[0, 1], y=[0.0, 3.0])
    tau = np.exp((np.arange(4000) + 0.5) / 4000 * np.log(1e-5))
    v, own = 1 + tau**2, tau**2 / (1 + tau**2)
    weight = normalised(stats.norm.pdf(3, 0, np.sqrt(2 * v)) * stats.norm.pdf(1.5, 0, np.sqrt(v / 2 + 4)))
    precision = 2 / v + 1 / 4
    first = stats.norm((1 - own) * 3 / v / precision, np.sqrt(own + (1 - own) ** 2 / precision))
    assert post.prob("th[0] < 0.5") == pytest.approx(weight @ first.cdf(0.5), abs=2e-5)


@pytest.mark.parametrize("shape", [0.1, 0.005, 0.001])
def test_coefficients_that_share_a_vanishing_spread(shape):
    x, y = np.array([-1.0, 0, 1, 2]), np.array([0.3, 1.9, 2.2, 2.4])
    model = f"m ~ Normal(0, 5); tau ~ Gamma({shape}, {shape}); a ~ Normal(m, tau); b ~ Normal(m, tau)"
    post = pp.fit(model + "; y ~ Normal(a + b * x, 1)", x=x, y=y)
    (tau, prior), design = spreads(shape, 9.5), np.column_stack([np.ones(4), x])
    covariance = design @ (25 + tau[:, None, None] ** 2 * np.eye(2)) @ design.T + np.eye(4)
    fit = np.linalg.slogdet(covariance)[1] + np.linalg.inv(covariance) @ y @ y
    assert post["tau"].mean() == pytest.approx(normalised(prior * np.exp(-fit / 2)) @ tau, rel=1e-4)


@pytest.mark.parametrize("heavy", [1e3, 1e9, 1e40])
def test_a_heavy_row_neither_makes_a_design_singular_nor_costs_digits(heavy):
    design = np.array([[[1.0, 0, 0, 1], [0, 1, 0, 2], [0, 0, 1, 4], [0, heavy, -heavy, 0]]])
    triangle, flat = triangles(design, weights_vary=True)
    assert not flat[0]
    assert np.prod(np.diag(triangle[0])[:3]) ** 2 == pytest.approx(1 + 2 * heavy**2, rel=1e-9)
    assert triangle[0, 3, 3] ** 2 == pytest.approx(4 / (2 + heavy**-2), rel=1e-9)
    design[0, :, 1] = -design[0, :, 2]
    assert triangles(design, weights_vary=True)[1][0]


def test_only_a_correlation_is_unknown():
    x, y = np.array([-1.0, 0, 1]), np.array([[0.2, 1.1, 2.3], [-0.5, 0.1, 0.4]])
    model = "rho ~ Uniform(-1, 1); u[g] ~ MvNormal([0, 0], [[1, rho], [rho, 1]]); y ~ Normal(u[g, 0] + u[g, 1] * x, 1)"
    post = pp.fit(model, g=[0, 0, 0, 1, 1, 1], x=np.tile(x, 2), y=y.ravel())
    rho, weight = np.polynomial.legendre.leggauss(30)
    laws = [stats.multivariate_normal(cov=1 + r * (x + x[:, None]) + np.outer(x, x) + np.eye(3)) for r in rho]
    assert post["rho"].mean() == pytest.approx(normalised(weight * [law.pdf(y).prod() for law in laws]) @ rho, abs=1e-8)
    assert "?" not in str(post)


@pytest.mark.parametrize(
    ("density", "log_density"),
    [
        (
            "k / 300 * ((t - g) / 300)^(k - 1) * exp(-((t - g) / 300)^k)",
            lambda d, k: stats.weibull_min.logpdf(d, k, scale=300),
        ),
        ("(t - g)^(k - 1) * exp(-(t - g) / 200) / gamma(k) / 200^k", lambda d, k: stats.gamma.logpdf(d, k, scale=200)),
        (
            "exp(-(log(t - g) - 5)^2 / (2 * k^2)) / ((t - g) * k * sqrt(2 * pi))",
            lambda d, k: stats.lognorm.logpdf(d, k, scale=np.exp(5)),
        ),
    ],
)
def test_a_threshold_with_an_integrable_pole_at_the_least_row(density, log_density):
    t = np.array([430.0, 470, 615, 720, 905])
    post = pp.fit(f"k ~ LogNormal(0, 0.5); g ~ Uniform(0, 1000); t ~ Density({density}, lower=g)", t=t)
    s = np.linspace(-6, 4, 500)[:, None]
    u, log_k = np.sinh(s), np.linspace(-3.5, 3.5, 141)
    gap = 430 * special.expit(u)
    logs = log_density(t[:, None, None] - 430 + gap, np.exp(log_k)).sum(0) + stats.norm.logpdf(log_k, 0, 0.5)
    weight = normalised(np.exp(logs + np.log(gap * special.expit(-u) * np.cosh(s))))
    assert post["g"].mean() == pytest.approx(430 - (weight * gap).sum(), abs=1e-3)
    assert post["k"].mean() == pytest.approx((weight * np.exp(log_k)).sum(), abs=1e-5)


@pytest.mark.parametrize("size", [2, 5, 12])
def test_as_many_coefficients_as_rows_fit_exactly_as_the_noise_vanishes(size):
    rng = np.random.default_rng(size)
    X, y = rng.normal(size=(size, size)), rng.normal(size=size)
    post = pp.fit(f"b ~ Normal(0, 1, size={size}); s ~ Exponential(1); y ~ Normal(X @ b, s)", X=X, y=y)
    s, prior = spreads(1.0, 4.0, 1500)
    weight = prior * [stats.multivariate_normal.pdf(y, cov=X @ X.T + each**2 * np.eye(size)) for each in s]
    assert post.log_evidence == pytest.approx(np.log(weight.sum()), abs=1e-8)
    assert post["s"].mean() == pytest.approx(normalised(weight) @ s, rel=1e-8)


@pytest.mark.parametrize("shape", [1.0, 0.1])
def test_more_dummies_than_rows_whose_columns_cancel_exactly(shape):
    rng = np.random.default_rng(2)
    X, y = (rng.random((6, 12)) < 0.5) * 1.0, rng.normal(size=6)
    X[:, 0], X[:, 3] = 1, 1 - X[:, 1]
    post = pp.fit(f"b ~ Normal(0, 1, size=12); s ~ Gamma({shape}, {shape}); y ~ Normal(X @ b, s)", X=X, y=y)
    (s, prior), (left, d, right) = spreads(shape), np.linalg.svd(X, full_matrices=False)
    v, z = d**2 + s[:, None] ** 2, y @ left
    weight = normalised(prior * np.exp(-(np.log(v) + z * z / v).sum(1) / 2))
    mean, variance = d * z / v @ right[:, 1], 1 - d**2 / v @ right[:, 1] ** 2
    assert post["b[1]"].mean() == pytest.approx(weight @ mean, abs=1e-7)
    assert post["b[1]"].var() == pytest.approx(weight @ (variance + mean**2) - (weight @ mean) ** 2, rel=1e-6)

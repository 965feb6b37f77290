"""Ordinary models that random calibration showed to need care, against SciPy's densities."""

import numpy as np
import pytest
from scipy import special, stats

import propto as pp
from propto.engines.cubature.surrogate import surrogate


def test_tied_counts_make_no_spike_in_a_negative_binomial_regression():
    rng = np.random.default_rng(0)
    x = rng.choice([100.0, 200.0], 400)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(0.5 + 0.003 * x)))
    model = "a ~ Normal(0, 1); b ~ Normal(0, 0.01); r ~ LogNormal(0.5, 0.4)"
    post = pp.fit(f"{model}; y ~ NegativeBinomial(mean=exp(a + b * x), dispersion=r)", x=x, y=y)
    axes = np.linspace(-0.6, 1.6, 70), np.linspace(-0.004, 0.01, 70), np.linspace(0.8, 5, 40)
    a, b, r = np.meshgrid(*axes, indexing="ij", sparse=True)
    logs = stats.norm.logpdf(a) + stats.norm.logpdf(b, 0, 0.01) + stats.lognorm.logpdf(r, 0.4, scale=np.exp(0.5))
    for (at, count), rows in zip(*np.unique(np.column_stack([x, y]), axis=0, return_counts=True), strict=True):
        logs = logs + rows * stats.nbinom.logpmf(count, r, r / (r + np.exp(a + b * at)))
    assert post["r"].mean() == pytest.approx((special.softmax(logs) * r).sum(), abs=1e-5)


@pytest.mark.parametrize(("rows", "method"), [(12, "quadrature"), (400, "sampling")])
def test_median_regression_is_nested_only_while_its_kinks_are_few(rows, method):
    rng = np.random.default_rng(1)
    x = rng.normal(size=rows)
    y = rng.laplace(0.5 - x)
    post = pp.fit("a ~ Normal(0, 1); b ~ Normal(0, 1); y ~ Laplace(a + b * x, 1)", x=x, y=y)
    reach = np.linspace(-15, 15, 200 if rows > 100 else 1500) / np.sqrt(rows)
    a, b = 0.5 + reach[:, None], reach - 1
    logs = stats.norm.logpdf(a) + stats.norm.logpdf(b)
    logs = logs + sum(stats.laplace.logpdf(value - a - b * at) for at, value in zip(x, y, strict=True))
    mean = (special.softmax(logs) * b).sum()
    assert post.method == method
    assert post["b"].mean() == pytest.approx(mean, abs=(3e-3 if rows > 100 else 1e-4) / np.sqrt(rows))


def test_three_overlapping_components_on_few_rows():
    y, weights, centres = np.random.default_rng(2).normal([-1, 1, 4] * 8), [0.5, 0.3, 0.2], [0, 2, 4]
    post = pp.fit(
        "a ~ Normal(0, 3); b ~ Normal(2, 3); c ~ Normal(4, 3)\n"
        "y ~ Mixture([0.5, 0.3, 0.2], [Normal(a, 1), Normal(b, 1), Normal(c, 1)])",
        y=y,
    )
    means = np.meshgrid(*[np.linspace(-14, 18, 140)] * 3, indexing="ij", sparse=True)
    density = np.exp(sum(stats.norm.logpdf(m, centre, 3) for m, centre in zip(means, centres, strict=True)))
    for value in y:
        density *= sum(w * stats.norm.pdf(value, m) for w, m in zip(weights, means, strict=True))
    assert post["a"].mean() == pytest.approx((density * means[0]).sum() / density.sum(), abs=0.005 * post["a"].std())


def test_coefficients_of_known_noise_beside_a_parameter_that_needs_quadrature():
    x, y = np.array([-1.0, 0, 1]), np.array([1.0, 2, 6])
    post = pp.fit(
        "a ~ Normal(0, 1); b ~ Normal(0, 1); y ~ Normal(a + b * x, 1); m ~ Normal(0, 1); z ~ Cauchy(m, 1)",
        x=x,
        y=y,
        z=y,
    )
    assert (post["a"].mean(), post["b"].mean()) == pytest.approx((y.sum() / 4, x @ y / 3))


@pytest.mark.parametrize("apart", [4.0, 8.0, 30.0])
def test_a_median_in_the_gap_between_two_labellings(apart):
    half = np.random.default_rng(3).normal(apart / 2, 1, 15)
    post = pp.fit(
        "w ~ Beta(3, 3); a ~ Normal(0, 20); b ~ Normal(0, 20); y ~ Mixture([w, 1 - w], [Normal(a, 1), Normal(b, 1)])",
        y=np.append(half, -half),
    )
    a = post["a"]  # symmetric about 0, as the data and the priors are
    assert a.cdf(a.median()) == pytest.approx(0.5, abs=1e-3 if post.method == "sampling" else 1e-7)
    assert abs(a.median()) <= a.interval_error() * a.std()


def test_the_height_of_a_bump_of_unknown_place():
    x = np.linspace(0, 10, 21)
    y = np.random.default_rng(4).normal(2 * np.exp(-((x - 4) ** 2)), 0.3)
    post = pp.fit("a ~ Normal(0, 2); b ~ Uniform(1, 9); y ~ Normal(a * exp(-(x - b)^2), 0.3)", x=x, y=y)
    a, b = np.linspace(-1, 5, 300)[:, None], np.linspace(1, 9, 600)
    logs = stats.norm.logpdf(y, a[..., None] * np.exp(-((x - b[:, None]) ** 2)), 0.3).sum(axis=-1)
    mass = special.softmax(logs + stats.norm.logpdf(a, 0, 2))
    assert post["a"].mean() == pytest.approx((mass * a).sum(), abs=1e-6)
    assert post["a"].median() == pytest.approx((mass * a).sum(), abs=0.01)


def test_random_slopes_about_an_unknown_mean_with_one_row_in_each_group():
    x, y = np.array([0.5, 1, 2, 0]), np.array([0.3, 0.2, 1, 0.4])
    model = "tau ~ HalfNormal(1); b ~ Normal(0, 0.7); u[g] ~ Normal(b, tau); y ~ Normal(u[g] * x, 0.6)"
    tau = (np.arange(200) + 0.5) / 25
    covariances = [0.49 * np.outer(x, x) + np.diag(0.36 + (each * x) ** 2) for each in tau]
    heights = stats.halfnorm.pdf(tau) * [stats.multivariate_normal.pdf(y, cov=each) for each in covariances]
    assert pp.fit(model, x=x, y=y, g=range(4)).log_evidence == pytest.approx(np.log(heights.sum() / 25), abs=1e-8)


def _nearly_perfect(noise):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 3))
    return x, x @ [1, 2, 3] + noise * rng.normal(size=2000)


@pytest.mark.parametrize("noise", [1e-3, 3e-5])
def test_the_error_of_a_nearly_perfect_fit_covers_the_rounding_of_its_residuals(noise):
    x, y = _nearly_perfect(noise)
    s = pp.fit("b ~ Normal(0, 100, size=3); s ~ HalfNormal(1); y ~ Normal(X @ b, s)", X=x, y=y)["s"]
    squares = ((y - x @ np.linalg.lstsq(x, y)[0]) ** 2).sum()  # the priors are flat here, so s^2 is inverse gamma
    mean = np.sqrt(squares / 2) / special.poch(997.5, 0.5)
    assert abs(s.mean() - mean) / s.std() < s.error < 0.1


def test_residuals_that_are_lost_in_rounding_are_refused():
    x, y = _nearly_perfect(1e-6)
    with pytest.raises(pp.ProptoError):
        pp.fit("b ~ Normal(0, 1, size=3); s ~ HalfNormal(1); y ~ Normal(X @ b, s)", X=x, y=y)


def test_a_nearly_symmetric_density_gets_no_polynomial_that_misses_its_even_terms():
    def log_density(z):
        return -(z**2).sum(axis=1) / 2 - 2 * np.log(np.cosh(z[:, 0] / 6))

    fit, z = surrogate(log_density, 2, 24, 3e-6), np.random.default_rng(1).normal(size=(500, 2))
    assert np.sqrt(np.mean((fit(z) - log_density(z)) ** 2)) < 3e-6


@pytest.mark.parametrize(
    "model", ["b ~ Normal(0, 9); y ~ Normal(b * x, s[g])", "b[g] ~ Normal(0, 9); y ~ Normal(b[g] * x, s[g])"]
)
def test_lost_residuals_are_refused_in_groups_too(model):
    x, e = np.random.default_rng(0).normal(size=(2, 2000))
    with pytest.raises(pp.ProptoError):
        pp.fit(f"s[g] ~ HalfNormal(1); {model}", x=x, y=3 * x + 1e-6 * e, g=np.arange(2000) % 3)

"""Models with too many parameters for a grid, against exact values and against plain importance sampling."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

import propto as pp

LEVELS = np.array([0.025, 0.5, 0.975])


def regression(size, rows=1000):
    generator = np.random.default_rng(size)
    X = generator.normal(size=(rows, size))
    y = generator.random(rows) < special.expit(X @ generator.normal(0, 1.5 / np.sqrt(size), size))
    return f"b ~ Normal(0, 5, size={size}); y ~ Bernoulli(logit=X @ b)", {"X": X, "y": y * 1.0}


def plainly_sampled(X, y):
    """Mirrored draws from a t law at the mode, and their log weights."""
    size, centre = X.shape[1], np.zeros(X.shape[1])
    for _ in range(10):
        p = special.expit(X @ centre)
        curvature = (X.T * p * (1 - p)) @ X + np.eye(size) / 25
        centre += np.linalg.solve(curvature, X.T @ (y - p) - centre / 25)
    proposal = stats.multivariate_t(centre, np.linalg.inv(curvature), df=60, seed=1)
    b = proposal.rvs(50_000)
    b = np.concatenate([b, 2 * centre - b])
    logs = [some @ (y @ X) - np.log1p(np.exp(some @ X.T)).sum(axis=1) for some in np.split(b, 500)]
    return b, np.concatenate(logs) + stats.norm(0, 5).logpdf(b).sum(axis=1) - proposal.logpdf(b)


def average(values, weight):
    """With its standard error, from the mirrored pairs."""
    mean = weight @ values
    return mean, np.sqrt((sum(np.split(weight[:, None] * (values - mean), 2)) ** 2).sum(axis=0))


@pytest.mark.parametrize("size", [10, 30])
def test_logistic_regression(size):
    text, data = regression(size)
    post, (b, logs) = pp.fit(text, data), plainly_sampled(**data)
    marginals, weight = [post[f"b[{n}]"] for n in range(size)], special.softmax(logs)
    assert post.method == "sampling"
    assert post.error < 0.003
    mean, error = average(b, weight)
    sd = np.array([each.std() for each in marginals])
    assert (np.abs([each.mean() for each in marginals] - mean) < 4 * np.hypot(error, post.error / 3 * sd)).all()
    variance, error = average((b - mean) ** 2, weight)
    assert (np.abs(sd**2 - variance) < 4 * error).all()
    for level in LEVELS:
        share, error = average(b < [each.ppf(level) for each in marginals], weight)
        assert (np.abs(share - level) < 4 * error).all()
    evidence_error = np.sqrt((weight**2).sum() - 1 / len(b))
    assert post.log_evidence == pytest.approx(special.logsumexp(logs) - np.log(len(b)), abs=6 * evidence_error)
    assert len(np.unique(post.draws(1000)["b"][:, 0])) == 1000


def test_the_error_covers_the_spread_between_seeds_and_answers_repeat():
    text, data = regression(10, 400)
    fits = [pp.fit(text, data, seed=seed) for seed in range(12)]
    means = np.array([[post[f"b[{n}]"].mean() / fits[0][f"b[{n}]"].std() for n in range(10)] for post in fits])
    assert 0 < means.std(axis=0, ddof=1).mean() < np.mean([post.error for post in fits]) / 3
    assert pp.fit(text, data)["b[3]"].mean() == pp.fit(text, data)["b[3]"].mean()


def tied(priors, names):
    """A likelihood of 1/2, to nine digits, that ties the parameters together and so leaves the prior to be sampled."""
    return f"{priors}; y ~ Bernoulli(0.5 + sin({' + '.join(names)}) / 1e9)"


@cache
def skewed():
    return pp.fit(tied("a ~ Gamma(3, 2); b ~ Beta(2, 5); c ~ StudentT(5, 1, 2); d ~ Normal(a, 1)", "abcd"), y=1)


@pytest.mark.parametrize(
    ("name", "exact"),
    [("a", stats.gamma(3, scale=0.5)), ("b", stats.beta(2, 5)), ("c", stats.t(5, 1, 2)), ("d - a", stats.norm())],
)
def test_skewed_bounded_and_heavy_marginals(name, exact):
    post = skewed()
    marginal = post[name]
    assert post.error < 0.003
    assert abs(marginal.mean() - exact.mean()) < post.error * exact.std()
    assert marginal.std() == pytest.approx(exact.std(), rel=0.01)
    assert marginal.cdf(exact.ppf(LEVELS)) == pytest.approx(LEVELS, abs=0.002)
    assert marginal.pdf(exact.median()) == pytest.approx(exact.pdf(exact.median()), rel=0.02)
    assert marginal.support() == exact.support()
    assert np.diff(exact.cdf(marginal.hdi(0.9)))[0] == pytest.approx(0.9, abs=0.002)


def test_events_evidence_draws_and_moments_that_do_not_exist():
    post = skewed()
    assert post.prob("d > a and c > 1") == pytest.approx(0.25, abs=0.002)
    assert post.log_evidence == pytest.approx(np.log(0.5), abs=0.003)
    draws = post.draws(2000)["a"]
    assert len(np.unique(draws)) == 2000
    assert stats.kstest(draws, stats.gamma(3, scale=0.5).cdf).pvalue > 0.001
    assert post["exp(c)"].mean() == np.inf
    assert np.isnan(post["1 / c"].mean())
    assert post["max(d - a, 0)"].pmf(0) == pytest.approx(0.5, abs=0.002)
    with pytest.raises(pp.ProptoError, match="undefined"):
        post["log(c)"]


def test_every_mode_gets_its_weight():
    priors = "a ~ Mixture([0.3, 0.7], [Normal(-20, 1), Normal(20, 2)]); b ~ Normal(0, 1, size=3)"
    post = pp.fit(tied(priors, ["a", "b[0]", "b[1]", "b[2]"]), y=1)
    assert post["a"].cdf(0) == pytest.approx(0.3, abs=0.001)
    assert abs(post["a"].mean() - 8) < post.error * post["a"].std()


def test_discrete_values_and_atoms_are_summed_over():
    priors = (
        "n ~ Binomial(3, 0.4); a ~ Mixture([0.3, 0.7], [Point(0), Normal(1, 1)]); b ~ Normal(n, 1); c ~ Gamma(4, 1)"
    )
    post = pp.fit(tied(priors, "nabc"), y=1)
    assert post["n"].pmf(np.arange(4)) == pytest.approx(stats.binom(3, 0.4).pmf(np.arange(4)), abs=0.0015)
    assert post["a"].pmf(0) == pytest.approx(0.3, abs=0.0015)
    assert abs(post["a"].mean() - 0.7) < post.error * post["a"].std()
    assert post.log_evidence == pytest.approx(np.log(0.5), abs=0.003)


def test_groups_carry_the_uncertainty_of_sampled_hyperparameters():
    priors = "m ~ Normal(0, 1); a ~ Gamma(3, 2); b ~ Beta(2, 5); c ~ Normal(0, 1)"
    text = tied(priors, "mabc") + "; t[g] ~ Normal(m, 1); x ~ Normal(t[g], 1)"
    x = np.array([2.0, -1, 0.5])
    post = pp.fit(text, y=1, x=x, g=["p", "q", "r"])
    covariance = np.linalg.inv(np.linalg.inv(np.eye(3) + 1) + np.eye(3))
    mean, sd = covariance @ x, np.sqrt(np.diag(covariance))
    assert post.method == "sampling"
    assert (np.abs(post["t"].mean() - mean) < post.error * sd).all()
    assert post["t"].ppf(0.975) == pytest.approx(stats.norm(mean, sd).ppf(0.975), abs=0.003)
    assert post.prob("t['p'] > t['r']") == pytest.approx(stats.norm.cdf(0.75), abs=0.002)


def test_refusals():
    X = np.random.default_rng(0).normal(size=(40, 4))
    with pytest.raises(pp.ProptoError, match="improper"):
        pp.fit("b ~ Flat(size=4); y ~ Bernoulli(logit=X @ b)", X=X, y=X @ [1, 1, -1, 2] > 0)
    with pytest.raises(pp.ProptoError, match="improper"):
        pp.fit(tied("a ~ Flat(lower=0); b ~ Beta(2, 2); c ~ Beta(2, 2); d ~ Beta(2, 2)", "abcd"), y=1)
    with pytest.raises(pp.ProptoError, match="values from 0 to inf"):
        pp.fit(tied("a ~ Poisson(3); b ~ Beta(2, 2); c ~ Beta(2, 2); d ~ Beta(2, 2)", "abcd"), y=1)


def test_uneven_weights_near_a_bound_make_no_false_pole():
    x = np.random.default_rng(1).standard_t(2, 200)[:30] + 1
    priors = "; ".join(f"{name} ~ HalfNormal(2)" for name in "abcd")
    found = pp.fit(priors + "; x ~ StudentT(a + 1, b * c, d)", x=x)["a"]
    a, centre, d = np.arange(0.025, 10, 0.05), np.arange(0.02, 3, 0.04), np.arange(0.2, 3, 0.04)
    z = (x - centre[:, None, None]) / d[:, None]
    prior = special.k0(centre / 4)[:, None] * np.exp(-(d**2) / 8) / d ** len(x)  # K0 is the law of a product

    def height(a):
        return (np.exp(stats.t.logpdf(z, a + 1).sum(axis=-1)) * prior).sum() * np.exp(-(a**2) / 8)

    heights = np.array([height(each) for each in a])
    assert found.pdf([1e-7, 1e-4, 1e-3]) == pytest.approx([height(0) / heights.sum() / 0.05] * 3, rel=0.25)
    assert height(found.mode()) > 0.98 * heights.max()
    assert found.hdi(0.5)[0] > 0.3


def test_the_error_covers_the_true_one_in_a_conjugate_regression():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(15, 4))
    y = generator.normal(X @ [1, 2, 0, -1])
    shape = np.linalg.inv(X.T @ X + np.eye(4) / 4)
    mean = shape @ X.T @ y
    scale = 2 + y @ (y - X @ mean) / 2
    exact = {f"b[{n}]": stats.t(21, mean[n], np.sqrt(scale / 10.5 * shape[n, n])) for n in range(4)}
    model = "v ~ InverseGamma(3, 2); b ~ Normal(0, 2 * sqrt(v), size=4); x ~ Normal(X @ b, sqrt(v))"
    post = pp.fit(tied(model, [*exact, "v"]), X=X, x=y, y=1)
    assert post.method == "sampling"
    assert "falls short" not in str(post)
    for name, law in (exact | {"v": stats.invgamma(10.5, scale=scale)}).items():
        assert abs(post[name].mean() - law.mean()) / law.std() < post.error < 0.003


def test_a_sample_that_falls_short_says_so(monkeypatch):
    monkeypatch.setattr("propto.engines.sampling.importance._WORK", 1)
    post = pp.fit(tied("a ~ Gamma(1, 1); b ~ Beta(1, 5); c ~ StudentT(5, 1, 2); d ~ Normal(a, 1)", "abcd"), y=1)
    assert post.error > 0.003
    assert f"falls short of the usual 0.003 sd: a mean may be off by {post.error:.2g} sd" in str(post)


def test_separated_classes_with_cauchy_priors():
    """Each row has one coefficient, so the posterior is a product, which the tie hides."""
    X, hit = np.repeat(np.eye(4), 6, axis=0), np.arange(24) % 6 < np.repeat([6, 0, 4, 3], 6)
    model = "b ~ Cauchy(0, 2.5, size=4); hit ~ Bernoulli(logit=X @ b)"
    post = pp.fit(tied(model, [f"b[{n}]" for n in range(4)]), X=X, hit=hit, y=1)
    assert "importance sampling" in str(post)
    b = stats.cauchy(0, 2.5).ppf((np.arange(100_000) + 0.5) / 100_000)
    for n, hits in enumerate([6, 0, 4, 3]):
        weight = special.softmax(hits * special.log_expit(b) + (6 - hits) * special.log_expit(-b))
        assert [weight @ (b < end) for end in post[f"b[{n}]"].ppf(LEVELS)] == pytest.approx(LEVELS, abs=0.002)
    assert (post["b[0]"].mean(), post["b[1]"].mean()) == (np.inf, -np.inf)


def test_odds_ratios_and_chances_need_no_larger_sample(monkeypatch):
    text, data = regression(10)
    post, (b, logs) = pp.fit(text, data), plainly_sampled(**data)
    monkeypatch.delattr("propto.engines.sampling.control_variates.by_importance")
    weight, exact = special.softmax(logs), {"1 - exp(b[0])": 1 - np.exp(b[:, :1])}
    exact["expit(b[1] - 2 * b[2])"] = special.expit(b[:, 1:2] - 2 * b[:, 2:3])
    for text, values in exact.items():
        found, (mean, error) = post[text], average(values, weight)
        assert abs(found.mean() - mean) < 4 * np.hypot(error, post.error / 3 * found.std())
        variance, error = average((values - mean) ** 2, weight)
        assert abs(found.var() - variance) < 4 * error
        share, error = average(values < found.ppf(LEVELS), weight)
        assert (np.abs(share - LEVELS) < 4 * error).all()
        assert post.prob(f"{text} < {found.ppf(0.2)}") == pytest.approx(0.2)


def test_the_error_allows_for_a_neck_that_few_points_reach():
    names = [f"x[{n}]" for n in range(5)]
    post = pp.fit(tied("v ~ Normal(0, 1.5); x ~ Normal(0, exp(v / 2), size=5)", names), y=1, seed=1)
    assert abs(post["v"].mean()) < post.error * 1.5


def test_a_peak_among_many_creases_still_gives_a_proposal():
    """In rotated coordinates each group of three rows bears on one coefficient alone."""
    rng, size = np.random.default_rng(3), 12
    rotation, y = np.linalg.qr(rng.normal(size=(size, size)))[0], rng.normal(0, 0.6, (size, 3))
    post = pp.fit("b ~ Normal(0, 0.4, size=12); y ~ Laplace(X @ b, 0.5)", X=rotation.repeat(3, axis=0), y=y.ravel())
    z = np.linspace(-3, 3, 6001)
    density = np.exp(-((z / 0.4) ** 2) / 2 - np.abs(y[..., None] - z).sum(axis=1) / 0.5)
    means = rotation.T @ (density @ z / density.sum(axis=1))
    assert "importance sampling" in repr(post)
    for n in range(0, size, 4):
        assert abs(post[f"b[{n}]"].mean() - means[n]) < 1.5 * post.error * post[f"b[{n}]"].std()


def test_creases_with_coefficients_of_mixed_scales_and_an_unknown_noise():
    """Each group of rows bears on one coefficient alone, so given s they are independent."""
    rng, scales = np.random.default_rng(0), 10.0 ** np.array([0, 0, 4, 0, -1, 0, 2, 0, 0])
    y = rng.laplace(rng.normal(0, 0.5, (9, 1)), 0.7, (9, 14))
    priors = "; ".join(f"b{n} ~ Normal(0, {0.5 / scale:g})" for n, scale in enumerate(scales))
    text = f"{priors}; s ~ Uniform(0, 2); y ~ Laplace({' + '.join(f'b{n} * x{n}' for n in range(9))}, s)"
    post = pp.fit(text, y=y.ravel(), **{f"x{n}": each for n, each in enumerate(np.diag(scales).repeat(14, axis=1))})
    z, s = np.linspace(-3, 3, 3001), np.linspace(0.3, 1.6, 131)[:, None, None]
    density = np.exp(-2 * z**2 - np.abs(y[..., None] - z).sum(axis=1) / s) / s**14
    weight = density.sum(axis=2).prod(axis=1) / density.sum(axis=2).prod(axis=1).sum()
    means = {"s": weight @ s.ravel(), "b2": weight @ (density @ z / density.sum(axis=2))[:, 2] / scales[2]}
    assert post.routes["s"] == "importance sampling"
    for name, mean in means.items():
        assert abs(post[name].mean() - mean) < 1.5 * post.error * post[name].std()


def test_a_curve_whose_parameters_trade_off_along_a_thin_arm():
    """A dose's rise and fall fix little but a (c - b) and b + c. The reference integrates on a grid in those terms."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 120)
    y = 2.3 * (np.exp(-0.23 * x) - np.exp(-0.41 * x)) + rng.normal(0, 0.06, 120)
    priors = "a ~ LogNormal(1, 0.4); b ~ Gamma(3, 5); c ~ LogNormal(0, 0.5)"
    post = pp.fit(f"{priors}; y ~ Normal(a * (exp(-b * x) - exp(-c * x)), 0.06)", x=x, y=y)
    slope, total, gap = np.meshgrid(np.linspace(0.3, 0.55, 60), np.linspace(0.5, 0.9, 60), np.geomspace(0.01, 0.6, 90))
    a, b, c = slope / gap, np.maximum((total - gap) / 2, 1e-9), (total + gap) / 2
    logs = -sum((k - a * (np.exp(-b * t) - np.exp(-c * t))) ** 2 for t, k in zip(x, y, strict=True)) / 2 / 0.06**2
    logs += stats.lognorm.logpdf(a, 0.4, scale=np.e) + stats.gamma.logpdf(b, 3, 0, 0.2) + stats.lognorm.logpdf(c, 0.5)
    for name, values in zip("abc", (a, b, c), strict=True):
        mean = (special.softmax(logs) * values).sum()
        assert abs(post[name].mean() - mean) < (1.5 * post.error + 1e-4) * post[name].std()

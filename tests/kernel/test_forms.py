"""Every recognised closed form agrees with quadrature forced on the same model."""

import numpy as np
import pytest

import propto as pp
from propto.engines import span

LEVELS = np.array([1e-6, 0.03, 0.5, 0.9, 1 - 1e-6])
COLUMNS = {
    "real": lambda rng, n: rng.normal(1, 2, n),
    "size": lambda rng, n: rng.gamma(3, 0.7, n),
    "share": lambda rng, n: rng.beta(2, 3, n),
    "count": lambda rng, n: rng.integers(1, 9, n),
    "flag": lambda rng, n: rng.permutation(n) % 2,
}
FORMS = [
    ("Normal", "t ~ Normal(a, b); real ~ Normal(t, c)"),
    ("Normal", "t ~ Normal(a, b); real ~ Normal(c - t * share, size)"),
    ("Normal", "t ~ Normal(a, precision=b); size ~ LogNormal(t / 3, c)"),
    ("Normal", "t ~ Density(exp(a * t - b * t^2)); real ~ Normal(t, 2)"),
    ("Normal", "t ~ Jeffreys(); real ~ Normal(t, a)"),
    ("Gamma", "t ~ Gamma(a, b); count ~ Poisson(t * size)"),
    ("Gamma", "t ~ Gamma(a, scale=b); size ~ Gamma(c, t)"),
    ("Gamma", "t ~ Exponential(a); size ~ Censored(Exponential(t), right=flag)"),
    ("Gamma", "t ~ ChiSquared(a); real ~ Normal(b, precision=t)"),
    ("Gamma", "t ~ Gamma(a, b); size ~ Pareto(t, 0.01)"),
    ("Gamma", "t ~ Gamma(a, b); share ~ Beta(t, 1)"),
    ("Gamma", "t ~ Gamma(a, b); size ~ Lomax(t, c)"),
    ("Gamma", "t ~ Gamma(a, b); size ~ InverseGaussian(c, t)"),
    ("Gamma", "t ~ Gamma(a, b); size ~ Density(2 * t * size * exp(-t * size^2), lower=0)"),
    ("Gamma", "t ~ Jeffreys(); count ~ Poisson(t)"),
    ("+ Gamma", "t ~ Density((t - 3)^a * exp(-b * t), lower=3); count ~ Poisson(t - 3)"),
    ("InverseGamma", "t ~ InverseGamma(a, b); real ~ Normal(c, var=t)"),
    ("InverseGamma", "t ~ InverseGamma(a, b); real ~ Laplace(c, t)"),
    ("t^2 ~ InverseGamma", "t ~ Jeffreys(); size ~ Rayleigh(t)"),
    ("t^3 ~ InverseGamma", "t ~ Density(t^-a, lower=0); size ~ Weibull(3, t)"),
    ("t^2 ~ Gamma", "t ~ Rayleigh(a); count ~ Poisson(t^2)"),
    ("t^0.5 ~ Gamma", "t ~ Weibull(0.5, a); size ~ Exponential(sqrt(t))"),
    ("Beta", "t ~ Beta(a, b); count ~ Binomial(11, t)"),
    ("Beta", "t ~ Beta(a, b); count ~ NegativeBinomial(c, 1 - t)"),
    ("Beta", "t ~ Beta(a, b); count ~ Mass(t * (1 - t)^(count - 1), lower=1)"),
    ("Beta", "t ~ Jeffreys(); flag ~ Bernoulli(t)"),
    ("* Beta", "t ~ Uniform(-1, 1); flag ~ Bernoulli((1 + t) / 2)"),
    ("* Beta", "t ~ Density(t^a, lower=0, upper=100); count ~ Binomial(9, t / 100)"),
    ("BetaPrime", "t ~ BetaPrime(a, b); count ~ Binomial(12, t / (1 + t))"),
    ("* BetaPrime", "t ~ BetaPrime(a, b, 3); count ~ NegativeBinomial(mean=t, dispersion=3)"),
    ("Pareto", "t ~ Pareto(a, b); size ~ Uniform(0, t)"),
    ("Pareto", "t ~ Pareto(a, b); real ~ Uniform(-t, t)"),
    ("Density(t^", "t ~ LogUniform(0.1, 30); size ~ Uniform(0, t)"),
    ("Density(t^", "t ~ Uniform(0, 50); size ~ Pareto(a, t)"),
    ("Density(exp", "t ~ Flat(); real ~ Density(a * exp(a * (t - real)), lower=t)"),
    ("Density(exp", "t ~ Exponential(b); size ~ Density(a * exp(a * (t - size)), lower=t)"),
    ("Uniform", "t ~ Uniform(-9, 9); share ~ Uniform(t - a, t + b)"),
    ("Truncated(Normal", "t ~ HalfNormal(a); real ~ Normal(t, b)"),
    ("Truncated(Normal", "t ~ Uniform(20, 21); real ~ Normal(t, b)"),
    ("Truncated(Gamma", "t ~ Truncated(Gamma(a, b), lower=1, upper=3); count ~ Poisson(t)"),
    ("Truncated(InverseGamma", "t ~ Uniform(0, 4); real ~ Normal(a, t)"),
    ("Truncated(Beta", "t ~ Uniform(0.1, 0.4); count ~ Geometric(t)"),
    ("Mixture", "t ~ Mixture([0.2, 0.8], [Beta(a, b), Beta(9, c)]); flag ~ Bernoulli(t)"),
    ("Mixture", "t ~ Mixture([0.6, 0.4], [Point(1), Normal(a, b)]); real ~ Normal(t, 3)"),
    ("Mixture", "t ~ Mixture([0.5, 0.5], [Gamma(a, b), Uniform(2, 6)]); count ~ Poisson(t)"),
]


def random_data(text, seed):
    rng, words = np.random.default_rng(seed), set(text.translate(str.maketrans("()=,^", "     ")).split())
    rows = int(rng.integers(6, 40))
    data = {name: draw(rng, rows) for name, draw in COLUMNS.items() if name in words}
    data |= {name: rng.uniform(0.7, 4) for name in "abc" if {name, f"-{name}"} & words}
    return data | ({"weights": rng.uniform(0.8, 2, rows)} if seed % 2 else {})


def evidence(post):
    try:
        return post.log_evidence
    except pp.ProptoError:
        return None


@pytest.mark.parametrize(("form", "text"), FORMS)
def test_a_closed_form_agrees_with_quadrature(form, text, monkeypatch):
    samples, model = [random_data(text, seed) for seed in range(3)], pp.Model(text)
    closed = [model.fit(**data) for data in samples]
    assert {post.method for post in closed} == {"closed form"}
    assert form in str(closed[0]).partition(text.rpartition("; ")[2].split()[0] + " ~")[2]
    monkeypatch.setattr(span, "recognise", lambda *_: None)
    model = pp.Model(text)
    for post, data in zip(closed, samples, strict=True):
        forced = model.fit(**data)
        assert forced.method == "quadrature"
        exact, numerical = post["t"], forced["t"]
        near = {"abs": 1e-8 * exact.std(), "rel": 1e-12}
        assert [numerical.mean(), numerical.std()] == pytest.approx([exact.mean(), exact.std()], **near)
        assert numerical.support() == pytest.approx(exact.support(), **near)
        points = exact.ppf(LEVELS)
        assert numerical.ppf(LEVELS[1:-1]) == pytest.approx(points[1:-1], **near)
        for method in ("cdf", "sf", "pdf", "pmf"):
            assert getattr(numerical, method)(points) == pytest.approx(getattr(exact, method)(points), rel=1e-6)
        improper = any(word in text for word in ("Jeffreys", "Flat", "t^-a")) and form != "Beta"
        assert (evidence(post) is None) == improper
        assert evidence(forced) == pytest.approx(evidence(post), abs=1e-8)


@pytest.mark.parametrize(
    "text",
    [
        "t ~ Gamma(a, b); real ~ Normal(t, 1)",
        "t ~ Gamma(a, b); real ~ Normal(0, t)",
        "t ~ Gamma(a, b); count ~ Poisson(t + 1)",
        "t ~ Beta(a, b); flag ~ Bernoulli(t / 2)",
        "t ~ Beta(a, b); flag ~ Bernoulli(t^2)",
        "t ~ Normal(a, b); real ~ Normal(abs(t), 1)",
        "t ~ Normal(a, b); size ~ Truncated(Normal(t, 1), lower=0)",
    ],
)
def test_a_near_miss_is_no_closed_form(text):
    assert pp.fit(text, **random_data(text, 0)).method == "quadrature"

"""Summaries, prints, draws and conversions."""

import datetime
import warnings

import numpy as np
import pytest
from scipy import integrate, stats

import propto as pp

COIN = "theta ~ Beta(a, 2); odds = theta / (1 - theta); x ~ Bernoulli(theta)"
RATES = "p[arm] ~ Beta(1, 1); x ~ Bernoulli(p[arm])"
LINE = "b ~ Normal(0, 1, size=2); s ~ Point(2); total = b[0] + b[1]; y ~ Normal(X @ b, s)"
X, Y = np.array([[1.0, 0], [1, 1], [1, 3]]), np.array([1.0, 2, 5])


@pytest.fixture
def coin():
    return pp.fit(COIN, x=[1, 1, 0, 1, None], a=2)


def test_summary(coin):
    table = coin.summary(0.9)
    assert table.columns == ["name", "mean", "sd", "median", "lower", "upper"]
    assert table["name"].to_list() == ["theta", "odds"]
    for (_, *row), law in zip(table.rows(), [stats.beta(5, 3), stats.betaprime(5, 3)], strict=True):
        assert row == pytest.approx([law.mean(), law.std(), law.median(), *law.interval(0.9)], rel=1e-8)


def test_print(coin):
    for text in (str(coin), coin._repr_html_()):
        for part in ("Beta(alpha=5, beta=3)", "a = 2", "4 rows, 1 left out", "0.625", "closed form"):
            assert part in text
    assert repr(coin["theta"]).split()[-6:] == ["theta", "0.625", "0.161", "0.636", "0.290", "0.901"]


def test_one_refused_number_leaves_the_rest():
    post = pp.fit("m ~ Normal(0, 1); size = log(m)")
    assert "size is undefined" in str(post)
    assert post.summary()["mean"].to_list() == [0, None]


def test_labels_stay_text():
    post = pp.fit(RATES, arm=["<script>", "\x1b[2J"], x=[0, 1])
    assert "\x1b" not in str(post) + str(post["p"])
    assert "<script>" not in post._repr_html_() + post["p"]._repr_html_()


def test_few_groups_are_inline_and_many_are_cut_short():
    assert pp.fit(RATES, arm=["B", "A"], x=[0, 1]).summary()["name"].to_list() == ["p['A']", "p['B']"]
    model = "mu ~ Normal(0, 1); m[g] ~ Normal(mu, 1); y ~ Normal(m[g], 1)"
    post = pp.fit(model, g=np.arange(5001), y=np.linspace(-3, 3, 5001))
    assert "the first 10 of 5,001 groups" in str(post)
    assert len(str(post).splitlines()) < 30
    assert ["0", "1", "-1.500", "0.707"] in [line.split()[:4] for line in str(post).splitlines()]
    assert post.summary()["name"].to_list() == ["mu"]


def test_a_summary_of_groups():
    days = [datetime.date(2020, 1, day) for day in (2, 1, 1)]
    p = pp.fit("p[day, mean] ~ Beta(1, 1); x ~ Bernoulli(p[day, mean])", day=days, mean=[7, 8, 8], x=[0, 1, 1])["p"]
    assert p.labels == [(days[1], 8), (days[0], 7)]
    assert p.summary().columns == ["day", "mean (group)", "rows", "mean", "sd", "lower", "upper"]
    assert [row[:4] for row in p.summary().rows()] == [(days[1], 8, 2, 0.75), (days[0], 7, 1, pytest.approx(1 / 3))]


def test_no_groups_at_all():
    post = pp.fit(RATES, arm=[], x=[])
    assert "0 groups" in str(post)
    assert post["p"].summary().height == post["p"].compare().height == 0


def test_error_covers_the_truth(coin):
    x = np.array([0.3, 1.9, -4.0])
    post = pp.fit("m ~ Normal(0, 3); x ~ Cauchy(m, 1)", x=x)

    def integral(power):
        def integrand(m):
            return m**power * stats.norm.pdf(m, 0, 3) * stats.cauchy.pdf(x, m).prod()

        return integrate.quad(integrand, -40, 40, points=x, epsabs=0, epsrel=1e-13, limit=200)[0]

    assert abs(post["m"].mean() - integral(1) / integral(0)) / post["m"].std() <= post.error < 1e-7
    assert coin.error == 0


def test_draws_are_joint():
    post = pp.fit(LINE, X=X, y=Y)
    draws, covariance = post.draws(40_000), np.linalg.inv(np.eye(2) + X.T @ X / 4)
    assert {name: values.shape[1:] for name, values in draws.items()} == {"b": (2,), "s": (), "total": ()}
    np.testing.assert_allclose(np.cov(draws["b"].T), covariance, atol=0.02)
    np.testing.assert_allclose(draws["total"], draws["b"].sum(axis=1))
    assert (draws["s"] == 2).all()
    assert (post.draws(5)["b"] == post.draws(5)["b"]).all()
    assert (post.draws(5, seed=1)["b"] != post.draws(5, seed=2)["b"]).all()
    with pytest.raises(pp.ProptoError, match=r"b\[0\]"):
        post["b"]


def test_draws_of_groups():
    draws = pp.fit(RATES + "; gap = p['B'] - p['A']", arm=["B", "A"], x=[0, 1]).draws(20_000)
    np.testing.assert_allclose(draws["p"].mean(axis=0), [2 / 3, 1 / 3], atol=0.01)
    np.testing.assert_allclose(draws["gap"], draws["p"] @ [-1, 1])


@pytest.mark.parametrize("options", [{"n": 10**12}, {"n": 0}, {"n": 2.5}, {"n": 5, "seed": -1}, {"n": 5, "seed": "a"}])
def test_bad_draws(coin, options):
    with pytest.raises(pp.ProptoError):
        coin.draws(**options)


def test_rvs(coin):
    assert isinstance(coin["theta"].rvs(), float)
    assert coin["odds"].rvs((2, 3)).shape == (2, 3)
    assert stats.kstest(coin["odds"].rvs(5000, random_state=1), stats.betaprime(5, 3).cdf).pvalue > 1e-3
    assert pp.fit(RATES, arm=["B", "A"], x=[0, 1])["p"].rvs(7).shape == (7, 2)


def test_arviz():
    data = pp.fit(RATES + "; b ~ Normal(3, 1, size=2)", arm=["B", "A"], x=[0, 1]).to_arviz()
    with warnings.catch_warnings(action="ignore"):  # its own use of its dependencies
        import arviz
        import matplotlib
        from matplotlib import pyplot

        matplotlib.use("Agg")
        means = arviz.summary(data)["mean"].astype(float)
        arviz.plot_forest(data)
        pyplot.close("all")
    assert means.to_dict() == pytest.approx({"p[A]": 2 / 3, "p[B]": 1 / 3, "b[0]": 3, "b[1]": 3}, abs=0.07)


def test_arviz_labels_the_categories_of_each_group():
    post = pp.fit("p[g] ~ Dirichlet([1, 1, 1]); x ~ Categorical(p[g])", g=[1, 1, 2, 2], x=[*"abca"])
    assert post.draws(5)["p"].shape == (5, 2, 3)
    assert float(post.to_arviz().posterior["p"].sel(g=2, p_category="b").mean()) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        ("Beta(2, 3)", stats.beta(2, 3)),
        ("Gamma(2, 3)", stats.gamma(2, scale=1 / 3)),
        ("InverseGamma(4, 3)", stats.invgamma(4, scale=3)),
        ("Normal(2, 3)", stats.norm(2, 3)),
        ("Pareto(4, 3)", stats.pareto(4, scale=3)),
        ("Uniform(2, 5)", stats.uniform(2, 3)),
    ],
)
def test_scipys_own_families(prior, law):
    frozen = pp.fit(f"t ~ {prior}")["t"].to_scipy()
    assert frozen.dist.name == law.dist.name
    np.testing.assert_allclose(frozen.ppf([0.1, 0.7]), law.ppf([0.1, 0.7]))


@pytest.mark.parametrize(
    ("prior", "law"),
    [
        ("Weibull(2, 3)", stats.weibull_min(2, scale=3)),
        ("Gumbel(2, 3)", stats.gumbel_r(2, 3)),
        ("Poisson(3.5)", stats.poisson(3.5)),
        ("Choice([0.5, 2], [0.3, 0.7])", stats.rv_discrete(values=([0.5, 2], [0.3, 0.7]))),
    ],
)
def test_other_laws_in_scipy(prior, law):
    frozen = pp.fit(f"t ~ {prior}")["t"].to_scipy()
    for ask in (lambda d: d.cdf([1, 2]), lambda d: d.ppf([0.1, 0.7]), lambda d: d.stats(), lambda d: d.expect()):
        np.testing.assert_allclose(ask(frozen), ask(law), rtol=1e-7)
    assert frozen.rvs(4, random_state=0).shape == (4,)

"""Families in use: fitted whole, censored and truncated, then predicted, checked, saved, updated and derived."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy import integrate, special, stats

import propto as pp

GRID = np.linspace(0.5, 2, 601)
PRIOR = "t ~ Uniform(0.5, 2); x ~ "


class Finite:
    """A law on a few numbers, whose chances lie along a last axis."""

    def __init__(self, values, chances):
        self.pdf = lambda x: (chances * (np.asarray(x)[..., None] == values)).sum(axis=-1)
        self.cdf = lambda x: (chances * (np.asarray(x)[..., None] >= values)).sum(axis=-1)


class Counts:
    def __init__(self, law, zeros=0):
        self.pdf = lambda x: zeros * (x == 0) + (1 - zeros) * law.pmf(x)
        self.cdf = lambda x: zeros + (1 - zeros) * law.cdf(x)


class Folded:
    def __init__(self, law):
        self.pdf, self.cdf = lambda x: 2 * law.pdf(x), lambda x: 2 * law.cdf(x) - 1


def cumulative(eta, cuts):
    return np.diff(special.expit(np.array(cuts) - eta[..., None]), prepend=0, append=1)


LAWS = {
    "GEV(t, 1.5, -0.2)": lambda t: stats.genextreme(0.2, t, 1.5),
    "GEV(1, 2, (t - 1) / 5)": lambda t: stats.genextreme((1 - t) / 5, 1, 2),
    "GeneralizedPareto(3, (t - 1) / 5)": lambda t: stats.genpareto((t - 1) / 5, 0, 3),
    "SkewNormal(1, 2, t)": lambda t: stats.skewnorm(t, 1, 2),
    "LogLogistic(3, t)": lambda t: stats.fisk(3, 0, t),
    "HalfStudentT(4, t)": lambda t: Folded(stats.t(4, 0, t)),
    "Triangular(0, t, 6)": lambda t: stats.triang(t / 6, 0, 6),
    "Gamma(shape=3, mean=t)": lambda t: stats.gamma(3, 0, t / 3),
    "Normal(mu=t, sigma=2)": lambda t: stats.norm(t, 2),
    "Shifted(Weibull(2, 3), t - 2)": lambda t: stats.weibull_min(2, t - 2, 3),
    "Shifted(Poisson(t), 1)": lambda t: Counts(stats.poisson(t, 1)),
    "ZeroInflated(t / 4, Poisson(2))": lambda t: Counts(stats.poisson(2), t / 4),
    "OrderedLogistic(t, [0, 1, 3], labels=[1, 2, 3, 4])": lambda t: Finite([1, 2, 3, 4], cumulative(t, [0, 1, 3])),
    "Categorical(logit=[0, t, 1, -t, 0])": lambda t: Finite(
        np.arange(5), special.softmax(np.stack([0 * t, t, 1 + 0 * t, -t, 0 * t], axis=-1), axis=-1)
    ),
}
X = np.array([1.0, 1, 2, 3, 2, 3])


def average(values, likelihood):
    weight = likelihood.prod(axis=-1)
    return integrate.simpson(values * weight, x=GRID) / integrate.simpson(weight, x=GRID)


@pytest.mark.parametrize("text", LAWS)
def test_a_fit_is_predicted_checked_saved_and_updated(text, tmp_path):
    law, post = LAWS[text](GRID[:, None]), pp.fit(PRIOR + text, x=X)
    assert post["t"].mean() == pytest.approx(average(GRID, law.pdf(X)), abs=1e-7)
    below = average(law.cdf(2.0)[:, 0], law.pdf(X))
    assert post.predictive("x").cdf(2) == pytest.approx(below, abs=1e-5)
    check = post.check("mean(x <= 2)", x=X, replicates=1000)
    assert np.mean(check.replicated) == pytest.approx(below, abs=0.03)
    post.save(tmp_path / "fit.propto")
    later = pickle.loads(pickle.dumps(pp.load(tmp_path / "fit.propto"))).update(x=[4])
    assert later["t"].mean() == pytest.approx(average(GRID, law.pdf(np.append(X, 4))), abs=1e-7)


@pytest.mark.parametrize("text", LAWS)
def test_censored_and_truncated(text):
    law = LAWS[text](GRID[:, None])
    censored = pp.fit(f"{PRIOR}Censored({text}, right=x >= 3)", x=X)
    assert censored["t"].mean() == pytest.approx(average(GRID, np.where(X >= 3, 1 - law.cdf(X), law.pdf(X))), abs=1e-7)
    truncated = pp.fit(f"{PRIOR}Truncated({text}, lower=0.5, upper=3.5)", x=X)
    assert truncated["t"].mean() == pytest.approx(average(GRID, law.pdf(X) / (law.cdf(3.5) - law.cdf(0.5))), abs=1e-7)


@pytest.mark.parametrize("text", LAWS)
def test_each_is_derived(text):
    assert "E(t | x) =" in str(pp.derive(PRIOR + text))


@pytest.mark.parametrize(
    ("text", "law"),
    [
        ("GEV(1, 2, 0.2)", stats.genextreme(-0.2, 1, 2)),
        ("GeneralizedPareto(2, -0.7)", stats.genpareto(-0.7, 0, 2)),
        ("SkewNormal(1, 2, -4)", stats.skewnorm(-4, 1, 2)),
        ("LogLogistic(5, 2)", stats.fisk(5, 0, 2)),
        ("Triangular(-1, -1, 3)", stats.triang(0, -1, 4)),
        ("Shifted(Gamma(2, 1), -3)", stats.gamma(2, -3)),
        ("Shifted(Binomial(9, 0.4), -3)", stats.binom(9, 0.4, -3)),
    ],
)
def test_priors(text, law):
    t = pp.fit(f"t ~ {text}")["t"]
    assert [t.mean(), t.std(), t.ppf(0.9)] == pytest.approx([law.mean(), law.std(), law.ppf(0.9)], abs=1e-6)


def test_ordered_values_are_order_statistics():
    post = pp.fit("c ~ Ordered(Exponential(1), size=3)")
    assert [post[f"c[{j}]"].mean() for j in range(3)] == pytest.approx(np.cumsum([1 / 3, 1 / 2, 1]), abs=1e-6)
    assert post.log_evidence == pytest.approx(0, abs=1e-6)


ORDINAL = "cut ~ Ordered(Logistic(0, 1), size=2); y ~ OrderedLogistic(0, cut{})"
CODES = np.array([0, 0, 0, 1, 2, 2])


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, 2, 3], ""),
        ([-10, 0.5, 20], ""),
        ([3, 2, -1], ", labels=[3, 2, -1]"),
        (["low", "mid", "high"], ", labels=['low', 'mid', 'high']"),
    ],
)
def test_logistic_cutpoints_give_the_categories_a_dirichlet_posterior(values, labels):
    y = np.array(values)[CODES]
    post = pp.fit(ORDINAL.format(labels), pl.LazyFrame({"y": y}))
    assert post["expit(cut[0])"].mean() == pytest.approx(4 / 9, abs=1e-6)
    assert post.log_evidence == pytest.approx(np.log(2 * 6 * 2 / special.factorial(8)), abs=1e-6)
    numbers = np.arange(3) if y.dtype.kind == "U" else np.array(values)
    assert post.predictive("y").mean() == pytest.approx(numbers @ [4, 2, 3] / 9, abs=1e-5)
    assert post.check("mean(y)", y=y, replicates=100).observed == pytest.approx(numbers[CODES].mean())
    assert post.update(y=y[:1])["expit(cut[0])"].mean() == pytest.approx(5 / 10, abs=1e-6)


def test_a_whole_number_between_two_others_is_a_category_though_no_row_has_it():
    assert pp.fit(ORDINAL.format(""), y=[4, 6, 6])["expit(cut[0])"].mean() == pytest.approx(2 / 6, abs=1e-6)


def test_group_effects_are_sampled_with_many_cutpoints():
    """An effect with a tiny spread leaves the Dirichlet posterior of the categories."""
    model = "cut ~ Ordered(Logistic(0, 1), size=4); u[g] ~ Normal(0, 0.001); y ~ OrderedLogistic(u[g], cut)"
    post = pp.fit(model, y=[1, 1, 2, 3, 4, 5], g=[*"ababab"])
    assert post.joint.routes["u"] == post.joint.routes["cut[0]"]
    assert post["expit(cut[0])"].mean() == pytest.approx(3 / 11, abs=0.003)


def test_a_short_tail_puts_the_shape_against_its_bound():
    x = stats.genpareto(-0.6).ppf(np.linspace(0.02, 0.98, 25))
    post = pp.fit("s ~ Uniform(0.3, 3); k ~ Uniform(-0.9, 0.5); x ~ GeneralizedPareto(s, k)", x=x)
    s, k = np.linspace(0.3, 3, 301)[:, None], np.linspace(-0.9, 0.5, 401)[:-1] + 0.00175
    weight = stats.genpareto.pdf(x, k[:, None], 0, s[..., None]).prod(axis=-1)
    assert post["k"].mean() == pytest.approx((weight * k).sum() / weight.sum(), abs=1e-3)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ORDINAL.format(""), ["low", "mid", "high"]),
        (ORDINAL.format(""), [1, 2]),
        (ORDINAL.format(""), [1, 2, 3, 4]),
        (ORDINAL.format(", labels=[1, 2, 3]"), [1, 4]),
        (ORDINAL.format(", labels=[1, 1, 3]"), [1]),
        (ORDINAL.format(", labels=[1, 'b', 3]"), [1]),
        (ORDINAL.format(", labels=['a', 'b']"), ["a"]),
        ("t ~ Normal(0, 1); y ~ OrderedLogistic(t, [1, 0])", [1, 2, 3]),
        ("c ~ Ordered(Normal(0, 1)); y ~ Normal(c, 1)", [1]),
        ("c ~ Ordered(Poisson(1), size=2); y ~ Normal(c[0], 1)", [1]),
        ("c ~ Ordered(Flat(), size=2); y ~ Normal(c[0], 1)", [1]),
        ("c ~ Ordered(Normal([0, 1], 1), size=2); y ~ Normal(c[0], 1)", [1]),
        ("t ~ Exponential(1); y ~ Shifted(Poisson(t), 0.5)", [1.5]),
        ("t ~ Exponential(1); y ~ Shifted(Poisson(t), 2)", [1]),
        ("t ~ Normal(0, 1); y ~ Categorical([0.5, 0.5], logit=[0, t])", [1]),
        ("t ~ Normal(0, 1); y ~ Normal(mean=t, mu=t, sd=1)", [1]),
        ("t ~ Uniform(0, 1); y ~ GEV(t, 1, -0.5)", [9]),
        ("y ~ Triangular(0, 3, 2)", [1]),
    ],
)
def test_refusals(model, y):
    with pytest.raises(pp.ProptoError):
        pp.fit(model, y=y)

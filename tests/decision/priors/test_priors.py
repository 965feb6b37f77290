import math

import numpy as np
import pytest
from scipy import special, stats

import propto as pp
from propto.api import sensitivity

COIN = "p ~ Beta(a, a); x ~ Bernoulli(p)"
FLIPS = [1, 1, 0, 1]
CHANCES = [0.05, 0.5, 0.9]


@pytest.mark.parametrize(
    ("family", "exact", "count", "arguments"),
    [
        ("Beta", stats.beta(2.5, 70), 2, [2.5, 70]),
        ("Beta", stats.beta(0.1, 0.2), 2, [0.1, 0.2]),
        ("Beta", stats.beta(3, 4e7), 2, [3, 4e7]),
        ("Gamma", stats.gamma(4e4, scale=1e-12), 2, [4e4, 1e12]),
        ("gamma", stats.gamma(0.2, scale=1e9), 3, [0.2, 1e-9]),
        ("Normal", stats.norm(-3e8, 0.5), 2, [-3e8, 0.5]),
        ("LogNormal", stats.lognorm(3, scale=math.exp(20)), 2, [20, 3]),
        ("inverse_gamma", stats.invgamma(3, scale=400), 2, [3, 400]),
        ("Weibull", stats.weibull_min(1.5, scale=9000), 2, [1.5, 9000]),
        ("HalfCauchy", stats.halfcauchy(scale=7), 1, [7]),
        ("Uniform", stats.uniform(3, 4), 2, [3, 7]),
        ("LogUniform", stats.loguniform(0.01, 500), 2, [0.01, 500]),
        ("Pareto", stats.pareto(1.2, scale=30), 2, [1.2, 30]),
        ("StudentT", stats.t(3, 1, 2), 3, None),
    ],
)
def test_quantiles_give_back_the_arguments(family, exact, count, arguments):
    chances = CHANCES[:count]
    prior = pp.elicit(family, quantiles=dict(zip(chances, exact.ppf(chances), strict=True)))
    assert list(prior.arguments.values()) == pytest.approx(arguments or [3, 1, 2], rel=1e-6)


@pytest.mark.parametrize(
    ("family", "beliefs", "text"),
    [
        ("Beta", {"mean": 0.2, "rows": 10}, "Beta(alpha=2, beta=8)"),
        ("Gamma", {"mean": 3, "rows": 2}, "Gamma(shape=6, rate=2)"),
        ("Gamma", {"mean": 10, "sd": 5}, "Gamma(shape=4, rate=0.4)"),
        ("Normal", {"quantiles": {0.5: 0}, "sd": 2}, "Normal(mean=0, sd=2)"),
        ("StudentT", {"mean": 0, "sd": 2**0.5, "df": 4}, "StudentT(df=4, loc=0, scale=1)"),
        ("NegativeBinomial", {"mean": 6, "sd": 24**0.5}, "NegativeBinomial(r=2, p=0.25)"),
        ("Binomial", {"mean": 6, "n": 10}, "Binomial(n=10, p=0.6)"),
    ],
)
def test_moments_give_model_text(family, beliefs, text):
    prior = pp.elicit(family, **beliefs)
    assert str(prior) == text
    assert pp.fit("t ~ prior", prior=prior)["t"].mean() == pytest.approx(beliefs.get("mean", 0))


@pytest.mark.parametrize(
    ("family", "beliefs", "message"),
    [
        ("Beta", {"mean": 0.5, "sd": 0.6}, "No Beta meets"),
        ("Beta", {"quantiles": {0.1: 0.2, 0.9: 1.2}}, "No Beta meets"),
        ("Normal", {"quantiles": {0.1: 0, 0.5: 1, 0.9: 2.2}}, "The nearest is Normal"),
        ("Cauchy", {"mean": 0, "sd": 1}, "No Cauchy meets"),
        ("Gamma", {"mean": -1, "sd": 1}, "No Gamma meets"),
        ("Gamma", {"mean": 1, "quantiles": {0.9: 2.5}}, "do not determine"),
        ("Normal", {"mean": 1, "quantiles": {0.5: 1}}, "do not determine"),
        ("Beta", {"mean": 0.5}, "needs as many"),
        ("Beta", {"quantiles": {0.1: 0.5, 0.9: 0.2}}, "must rise"),
        ("Beta", {"quantiles": {5: 0.1, 95: 0.2}}, "between 0 and 1"),
        ("Poisson", {"quantiles": {0.5: 3}}, "Quantiles do not"),
        ("Normal", {"mean": 0, "rows": 4}, "give sd="),
        ("Binomial", {"mean": 3, "sd": 1}, "n=10"),
        ("Gama", {"mean": 1, "sd": 1}, "Did you mean Gamma"),
        ("Gamma", {"mean": "1", "sd": 1}, "finite number"),
        ("Gamma", {"mean": 1, "shap": 1}, "cannot take shap"),
    ],
)
def test_beliefs_that_are_refused(family, beliefs, message):
    with pytest.raises(pp.ProptoError, match=message):
        pp.elicit(family, **beliefs)


SHAPES = {
    **dict.fromkeys(["norm", "cauchy", "laplace", "logistic", "gumbel_r", "uniform", "expon", "halfnorm"], ()),
    **dict.fromkeys(["halfcauchy", "rayleigh"], ()),
    **dict.fromkeys(
        ["t", "gamma", "chi2", "invgamma", "lognorm", "weibull_min", "pareto", "lomax", "invgauss"], (1.7,)
    ),
    **dict.fromkeys(["beta", "betaprime", "loguniform", "truncnorm"], (1.5, 4)),
}
COUNTS = [stats.bernoulli(0.3), stats.binom(9, 0.3), stats.poisson(3), stats.geom(0.2), stats.nbinom(3, 0.4)]
COUNTS += [stats.betabinom(9, 2, 3), stats.hypergeom(20, 7, 12), stats.randint(2, 9, loc=-4)]


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("moved", [{}, {"scale": 2.5}, {"loc": -3, "scale": 0.5}])
def test_scipy_distributions_stand_after_the_tilde(name, moved):
    frozen = getattr(stats, name)(*SHAPES[name], **moved)
    assert pp.fit("t ~ prior", prior=frozen)["t"].cdf(frozen.ppf(CHANCES)) == pytest.approx(CHANCES, rel=1e-7)


@pytest.mark.parametrize("frozen", COUNTS)
def test_scipy_counts_do_too(frozen):
    assert pp.fit("t ~ prior", prior=frozen)["t"].pmf(np.arange(-3, 9)) == pytest.approx(frozen.pmf(np.arange(-3, 9)))


def test_a_scipy_prior_keeps_the_closed_form_and_can_be_saved(tmp_path):
    post = pp.Model("p ~ prior  # the prior\nx ~ Bernoulli(p)").fit(x=FLIPS, prior=stats.beta(2, 5))
    assert (post.method, post["p"].mean()) == ("closed form", pytest.approx(5 / 11))
    post.save(tmp_path / "coin.propto")
    assert pp.load(tmp_path / "coin.propto").update(x=[0])["p"].mean() == pytest.approx(5 / 12)
    both = pp.fit("t ~ Mixture([0.5, 0.5], [a, Truncated(`b c`, lower=0)])", a="Point(1)", **{"b c": stats.norm()})
    assert both["t"].mean() == pytest.approx(0.5 + 0.5 * math.sqrt(2 / math.pi))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "pass a distribution as prior="),
        ({"prior": stats.skewnorm(2)}, "SciPy's skewnorm"),
        ({"prior": stats.beta}, "frozen"),
        ({"prior": 3}, "frozen"),
        ({"prior": stats.beta([1, 2], 3)}, "arrays"),
        ({"prior": stats.beta(-1, 3)}, "invalid"),
        ({"prior": stats.poisson(3, loc=1)}, "with a loc"),
        ({"prior": "Beta(1, 1); y = 2"}, "column"),
    ],
)
def test_other_things_after_the_tilde_are_refused(given, message):
    with pytest.raises(pp.ProptoError, match=message):
        pp.fit("t ~ prior", **given)


def test_a_sweep_reads_the_data_once(monkeypatch):
    readings, reduce = [], sensitivity.reduce
    monkeypatch.setattr(sensitivity, "reduce", lambda *arguments: readings.append(1) or reduce(*arguments))
    swept = pp.sensitivity(COIN, x=FLIPS, a=[1, 10, 100, 0.5])
    assert swept.table["mean"].to_list() == pytest.approx([(3 + a) / (4 + 2 * a) for a in (1, 10, 100, 0.5)])
    assert swept.table.columns == ["a", "name", "mean", "sd", "median", "lower", "upper"]
    assert swept.posteriors[1].log_evidence == pytest.approx(special.betaln(13, 11) - special.betaln(10, 10))
    by_itself = pp.sensitivity(COIN, {"x": FLIPS}, a=2)
    assert by_itself.table["mean"].to_list() == pytest.approx([(3 + a) / (4 + 2 * a) for a in (0.02, 0.2, 2, 20, 200)])
    assert len(readings) == 2
    assert "Strength 10: p ~ Beta(alpha=10 * a, beta=10 * a)" in str(by_itself)


def test_a_column_is_not_swept_but_a_constant_in_both_places_is():
    swept = pp.sensitivity("m ~ Normal(0, sd); x ~ Normal(m * t, sd)", x=[1, 4], t=[1, 2], sd=[1, 3], of="2 * m")
    assert swept.table["sd"].to_list() == pytest.approx(np.array([1, 2, 3, 6]) / math.sqrt(6))


def test_a_sweep_with_no_data_shows_the_priors():
    assert pp.sensitivity(COIN, a=[1, 4]).table["sd"].to_list() == pytest.approx([12**-0.5, 1 / 6])


def test_a_sweep_of_whole_distributions():
    swept = pp.sensitivity("p ~ prior; x ~ Bernoulli(p)", x=FLIPS, prior=["Jeffreys()", stats.beta(2, 8)])
    assert swept.labels == ["prior=Jeffreys()", "prior=Beta(alpha=2, beta=8)"]
    assert swept.table["mean"].to_list() == pytest.approx([3.5 / 5, 5 / 14])


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        (COIN, {"a": [1, -1]}, "With a=-1"),
        (COIN, {"a": []}, "empty"),
        (COIN, {"a": ["u", "v"]}, "must be a number"),
        ("p ~ Uniform(0, 1); x ~ Bernoulli(p)", {}, "no prior|No prior"),
    ],
)
def test_sweeps_that_are_refused(model, values, message):
    with pytest.raises(pp.ProptoError, match=message):
        pp.sensitivity(model, x=FLIPS, **values)


def coin(prior, k=16, n=20):
    return pp.fit(f"p ~ {prior}; k ~ Binomial(n, p)", k=k, n=n)


def test_point_interval_and_model_hypotheses():
    assert pp.bayes_factor(coin("Beta(1, 1)"), coin("Point(0.5)")) == pytest.approx(2**20 / 21 / math.comb(20, 16))
    above, below = coin("Truncated(Beta(1, 1), lower=0.5)"), coin("Uniform(0, 0.5)")
    assert pp.bayes_factor(above, below) == pytest.approx(stats.beta(17, 5).sf(0.5) / stats.beta(17, 5).cdf(0.5))
    poisson = pp.fit("r ~ Gamma(1, 1); x ~ Poisson(r)", x=[3, 1])
    geometric = pp.fit("p ~ Beta(1, 1); y ~ Geometric(p)", y=[1, 3])
    assert pp.bayes_factor(poisson, geometric) == pytest.approx(24 / 3**5 / 6 / special.beta(3, 3))


def test_a_huge_factor_is_given_as_its_log():
    fits = coin("Beta(1, 1)", 9000, 10000), coin("Point(0.5)", 9000, 10000)
    assert pp.bayes_factor(*fits, log=True) == pytest.approx(-math.log(10001) - stats.binom.logpmf(9000, 10000, 0.5))
    with pytest.raises(pp.ProptoError, match="log=True"):
        pp.bayes_factor(*fits)


def test_factors_that_mean_nothing_are_refused():
    counts = "r ~ Gamma(1, 1); x ~ Poisson(r)"
    post = pp.fit(counts, x=[3, 1])
    for first, second, message in [
        (post, pp.fit("r ~ Flat(lower=0); x ~ Poisson(r)", x=[3, 1]), "improper"),
        (post, pp.fit(counts, x=[2, 2]), "values or the weights"),
        (post, pp.fit(counts, x=[3, 1], weights=[1, 2]), "values or the weights"),
        (post, pp.fit(counts, x=[3, 1, 0]), "rows differ"),
        (post, pp.fit(counts, x=[3]).update(x=[1], discount=0.5), "discounted"),
        (post, pp.fit("r ~ Gamma(1, 1); x ~ Exponential(r)", x=[3, 1]), "density"),
        (post, counts, "two results"),
        (coin("Beta(1, 1)"), coin("Point(0.5)", n=30), "n is 20 in one and 30"),
    ]:
        with pytest.raises(pp.ProptoError, match=message):
            pp.bayes_factor(first, second)
    assert pp.bayes_factor(post, pp.fit(counts, x=[1]).update(x=[3])) == pytest.approx(1)

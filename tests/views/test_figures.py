"""The numbers behind the pictures."""

import numpy as np
import pytest
from scipy import special, stats

import propto as pp
from propto.api.pictures import charts_of

COIN = "theta ~ Beta(2, 3); x ~ Bernoulli(theta)"
RATES = "p[g] ~ Beta(4, 12); k ~ Binomial(n, p[g])"


def only(post, **options):
    ((chart,),) = charts_of(post, **options)
    return chart


def mark(chart, start):
    (found,) = [each for each in chart.marks if each.label.startswith(start)]
    return found


def points(chart, start):
    found = mark(chart, start)
    drawn = np.isfinite(found.x) & np.isfinite(found.y)
    return found.x[drawn], found.y[drawn]


def test_prior_likelihood_and_posterior_of_a_coin():
    chart = only(pp.fit(COIN, x=[1] * 7 + [0] * 3), prob=0.9)
    for label, law, tolerance in [
        ("prior", stats.beta(2, 3), 1e-9),
        ("posterior", stats.beta(9, 6), 1e-9),
        ("likelihood", stats.beta(8, 4), 1e-3),  # scaled by the trapezoid rule
    ]:
        x, y = points(chart, label)
        assert y == pytest.approx(law.pdf(x), rel=tolerance)
    shaded = mark(chart, "90% interval")
    assert (shaded.x.min(), shaded.x.max()) == pytest.approx(stats.beta(9, 6).interval(0.9))


def test_an_improper_prior_is_only_a_shape():
    chart = only(pp.fit("r ~ Density(1 / r, lower=0); x ~ Poisson(r)", x=[30, 40]))
    x, y = points(chart, "prior (improper")
    assert x * y == pytest.approx(x[0] * y[0])


def test_a_likelihood_that_other_parameters_share_is_left_out():
    post = pp.fit("m ~ Normal(0, 5); s ~ HalfNormal(2); x ~ Normal(m, s)", x=[1, 2, 4])
    assert not any("likelihood" in each.label for each in only(post, of="m").marks)


def test_a_discrete_parameter_has_stems():
    x, y = points(only(pp.fit("N ~ Poisson(10); k ~ Binomial(N, 0.3)", k=4)), "posterior")
    assert (x % 1 == 0).all() and y.sum() > 0.99
    assert y == pytest.approx(stats.poisson(7).pmf(x - 4))


def test_a_spike_is_labelled_with_its_probability():
    chart = only(pp.fit("m ~ Mixture([0.5, 0.5], [Point(0), Normal(0, 1)]); x ~ Normal(m, 1)", x=1.5))
    spike, slab = stats.norm.pdf(1.5), stats.norm(0, 2**0.5).pdf(1.5)
    assert mark(chart, "posterior: P(0)").label.endswith(f"{spike / (spike + slab):.4g}")


@pytest.mark.parametrize(
    ("model", "x", "law"),
    [
        ("t ~ Normal(1e9, 1); x ~ Normal(t, 1)", [1e9 + 2], stats.norm(1e9 + 1, 0.5**0.5)),
        ("t ~ Flat(); x ~ Cauchy(t, 1)", [3], stats.cauchy(3)),
        ("t ~ Beta(0.5, 0.5); x ~ Bernoulli(t)", [0] * 6, stats.beta(0.5, 6.5)),
        ("t ~ Gamma(0.01, 1); x ~ Poisson(t)", [0], stats.gamma(0.01, scale=0.5)),
        ("t ~ Pareto(0.1, 1); x ~ Uniform(0, t)", [2], stats.pareto(1.1, scale=2)),
        ("t ~ Gamma(1, 1); x ~ Exponential(t)", [1e-3] * 9999, stats.gamma(1e4, scale=1 / 10.999)),
    ],
)
def test_the_axes_find_the_mass(model, x, law):
    chart = only(pp.fit(model, x=x))
    forward = np.log if chart.x.log else np.asarray
    assert chart.x.lower <= law.ppf(0.025) and law.isf(0.025) <= chart.x.upper
    assert np.ptp(forward(law.interval(0.5))) > 0.03 * np.ptp(forward(chart.x.ends))
    at_median = np.interp(law.median(), *points(chart, "posterior"))
    assert 0.1 * chart.y.upper < at_median < chart.y.upper


def test_the_forest_and_the_raw_estimates_of_a_few_groups():
    k, n = np.array([0, 20, 5]), np.array([4, 50, 5])
    ((forest, shrunk),) = charts_of(pp.fit(RATES, g=["a", "b", "c"], k=k, n=n))
    law = stats.beta(4 + k, 12 + n - k)
    assert forest.y.names == ("a", "b", "c")  # upwards, by their means
    assert points(forest, "95%")[0] == pytest.approx(np.column_stack(law.interval(0.95))[::-1].ravel())
    (dots,) = [each for each in shrunk.marks if each.kind == "dots"]
    assert dots.x == pytest.approx(k / n, abs=1e-6)
    assert dots.y == pytest.approx(law.mean())


def test_a_group_whose_likelihood_has_no_peak_has_no_raw_estimate():
    post = pp.fit("a[g] ~ Normal(0, 1); k ~ Binomial(10, logit=a[g])", g=[1, 2], k=[0, 3])
    chart = only(post, kind="shrinkage")
    assert [each.x for each in chart.marks if each.kind == "dots"] == [pytest.approx([special.logit(0.3)], abs=1e-6)]
    assert "1 without one" in chart.x.label


def test_a_hundred_thousand_groups_make_a_small_picture():
    rng = np.random.default_rng(0)
    n = rng.integers(1, 50, 100_000)
    k = rng.binomial(n, 0.3)
    ((forest, shrunk),) = charts_of(pp.fit(RATES, g=np.arange(len(n)), k=k, n=n))
    rank, mean = points(forest, "mean")
    assert mean == pytest.approx(np.sort((4 + k) / (16 + n))[::-1][rank - 1])
    assert sum(len(each.x) for chart in (forest, shrunk) for each in chart.marks) < 3000


def test_pairs_show_the_correlation():
    t = np.arange(1.0, 6)
    post = pp.fit("a ~ Flat(); b ~ Flat(); y ~ Normal(a + b * t, 1)", t=t, y=2 * t)
    (_,), (joint, _) = charts_of(post)
    assert np.corrcoef(joint.marks[0].x, joint.marks[0].y)[0, 1] == pytest.approx(-3 / 11**0.5, abs=0.02)


def test_a_component_of_a_dirichlet_has_its_beta_prior():
    chart = only(pp.fit("p ~ Dirichlet([2, 3, 4]); x ~ Categorical(p)", x=[0, 1, 1]), of="p[0]")
    x, y = points(chart, "prior")
    assert y == pytest.approx(stats.beta(2, 7).pdf(x))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kind": "pie"}, "kind must be"),
        ({"kind": "pairs"}, "needs 2 to"),
        ({"kind": "shrinkage"}, "for each group"),
        ({"prob": 95}, "between 0 and 1"),
        ({"colour": "red"}, "no option colour"),
        ({"of": 3}, "of takes text"),
        ({"ax": "left"}, "ax must be"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(pp.ProptoError, match=words):
        pp.fit(COIN, x=[1]).plot(**options)

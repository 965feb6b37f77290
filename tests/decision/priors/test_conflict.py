import numpy as np
import pytest
from scipy import stats

import propto as pp
from propto.decision.priors.prior_data_conflict import remarks

SPREAD = stats.norm.ppf(np.linspace(0.02, 0.98, 30))


def noticed(model, **data):
    return remarks(pp.fit(model, **data).joint)


@pytest.mark.parametrize("rows", [1, 25, 400])
@pytest.mark.parametrize("score", [-3.35, -3.25, 3.25, 3.35])
def test_a_normal_mean_is_judged_by_its_exact_prior_predictive_tail(rows, score):
    x = np.full(rows, score * np.sqrt(0.25 + 9 / rows))
    assert bool(noticed("mu ~ Normal(0, 0.5); x ~ Normal(mu, 3)", x=x)) == (2 * stats.norm.sf(abs(score)) < 1e-3)


@pytest.mark.parametrize(
    ("model", "data", "words"),
    [
        ("p ~ Beta(500, 500); k ~ Binomial(20, p)", {"k": 20}, "puts p between 0.469 and 0.531"),
        ("r ~ Gamma(20, 2); k ~ Poisson(r)", {"k": [0, 1, 0, 0, 2]}, "below"),
        ("r ~ LogNormal(0, 0.2); k ~ Poisson(r)", {"k": [30, 41]}, "above"),
        ("p[g] ~ Beta(2, 50); k ~ Binomial(50, p[g])", {"g": ["a", "b"], "k": [2, 40]}, "p['b']"),
        ("mu ~ Normal(0, 1); s ~ HalfCauchy(5); x ~ Normal(mu, s)", {"x": 6 + SPREAD}, "puts mu"),
    ],
)
def test_conflicts_are_noticed(model, data, words):
    (remark,) = noticed(model, **data)
    assert words in remark


@pytest.mark.parametrize(
    ("model", "data"),
    [
        ("p ~ Beta(1, 1); k ~ Binomial(10000000, p)", {"k": 3}),
        ("p ~ Beta(0.5, 0.5); k ~ Binomial(1000000000, p)", {"k": 0}),
        ("r ~ Gamma(0.001, 0.001); k ~ Poisson(r)", {"k": [900, 950]}),
        ("s ~ HalfCauchy(2500); x ~ Normal(0, s)", {"x": SPREAD / 100}),
        ("s ~ Uniform(0, 1e6); x ~ Normal(0, s)", {"x": SPREAD}),
        ("mu ~ Flat(); s ~ Density(1 / s, lower=0); x ~ Normal(mu, s)", {"x": 1e6 + SPREAD}),
        ("mu ~ Normal(0, 0.25); x ~ Cauchy(mu, 1)", {"x": [1, 1]}),
        ("p ~ Beta(500, 5); k ~ Bernoulli(p)", {}),
    ],
)
def test_vague_or_agreeable_priors_pass_in_silence(model, data):
    assert noticed(model, **data) == []


def test_data_from_the_prior_are_seldom_remarked_on():
    generator = np.random.default_rng(1)
    counts = generator.poisson(3 * generator.gamma(4, 1 / 2, 300))
    assert sum(bool(noticed("r ~ Gamma(4, 2); k ~ Poisson(3 * r)", k=k)) for k in counts) <= 2

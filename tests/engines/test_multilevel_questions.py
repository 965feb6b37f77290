"""Questions about multilevel fits, against dense algebra on a grid of the scales."""

from functools import cache

import numpy as np
import pytest
from scipy import stats

import propto as pp

MODEL = """
a ~ Normal(0, 10); su ~ HalfNormal(2); sv ~ HalfNormal(2)
u[g] ~ Normal(0, su); v[h] ~ Normal(0, sv)
y ~ Normal(a + u[g] + v[h], se)
"""
_RANDOM = np.random.default_rng(1)
G, H, SE = _RANDOM.integers(0, 7, 90), _RANDOM.integers(0, 4, 90), _RANDOM.uniform(0.3, 2, 90)
Y = 1 + _RANDOM.normal(size=7)[G] + 0.4 * _RANDOM.normal(size=4)[H] + SE * _RANDOM.normal(size=90)
DATA = {"g": G, "h": H, "se": SE, "y": Y}
DESIGN = np.column_stack([np.ones(90), np.eye(7)[G], np.eye(4)[H]])


@cache
def fitted():
    return pp.fit(MODEL, DATA)


def dense(kept=slice(None)):
    """The log evidence up to a constant; the weights of a grid of scales; and the effects' moments there."""
    su, sv = (each.ravel() for each in np.meshgrid(*[np.exp(np.linspace(-9, 3, 61))] * 2))
    prior = np.column_stack([np.full(len(su), 100.0), *[su**2] * 7, *[sv**2] * 4])
    x, y = DESIGN[kept] / SE[kept, None], Y[kept] / SE[kept]
    covariance = np.linalg.inv(x.T @ x + np.eye(12) / prior[:, None])
    mean = covariance @ (x.T @ y)
    logs = (np.linalg.slogdet(covariance)[1] - np.log(prior).sum(axis=1) - y @ y + mean @ (x.T @ y)) / 2
    logs += np.log(su * sv) - (su**2 + sv**2) / 8 - np.log(np.sqrt(2 * np.pi) * SE[kept]).sum()
    total = np.logaddexp.reduce(logs)
    return total, np.exp(logs - total), mean, covariance


def test_questions_that_are_not_linear():
    post, (_, weight, mean, covariance) = fitted(), dense()
    level, variance = mean[:, 0] + mean[:, 1], covariance[:, :2, :2].sum(axis=(1, 2))
    right = weight @ stats.norm.cdf(level / np.sqrt(1 + variance))
    assert post["Phi(a + u[0])"].mean() == pytest.approx(right, abs=0.002)
    growth = post["exp(a + u[0])"]
    assert abs(growth.mean() - weight @ np.exp(level + variance / 2)) < growth.error
    product = post["u[0] * v[0]"]
    assert abs(product.mean() - weight @ (mean[:, 1] * mean[:, 8] + covariance[:, 1, 8])) < 0.02 * product.std()


@pytest.mark.parametrize("seed", range(6))
def test_a_mean_keeps_its_error_where_the_sample_cannot_give_the_sd(seed):
    _, weight, mean, covariance = dense()
    right = weight @ np.exp(mean[:, 0] + mean[:, 1] + covariance[:, :2, :2].sum(axis=(1, 2)) / 2)
    growth = pp.fit(MODEL, DATA, seed=seed)["exp(a + u[0])"]
    assert abs(growth.mean() - right) < growth.error


def test_a_far_tail():
    _, weight, mean, covariance = dense()
    right = weight @ stats.norm.sf(4.5, mean[:, 0], np.sqrt(covariance[:, 0, 0]))
    assert fitted().prob("a > 4.5") == pytest.approx(right, rel=0.15)


@pytest.mark.parametrize(("gap", "rows"), [(30, "Normal(a + w[t], 0.3)"), (2, "StudentT(30, a + w[t], 0.3)")])
def test_even_gaps_cannot_tell_the_sign_of_a_correlation(gap, rows):
    y = np.sin(np.arange(80) / 4) + np.random.default_rng(5).normal(0, 0.3, 80)
    model = f"a ~ Normal(0, 10); s ~ HalfNormal(1); rho ~ Uniform(-1, 1); w[t] ~ AR1(rho, s); y ~ {rows}"
    assert pp.fit(model, t=gap * np.arange(80), y=y).prob("rho > 0") == pytest.approx(0.5, abs=0.03)


def test_effects_absorb_an_intercept_whose_prior_is_far_from_the_data():
    """Student's t with so many degrees of freedom is Normal, so that the groups' means tell everything."""
    random, group, sd = np.random.default_rng(0), np.arange(400) // 10, np.linspace(0.1, 60, 3000)
    y = 18 + random.normal(0, 0.5, 40)[group] + random.normal(0, 0.5, 400)
    means, spread = y.reshape(40, 10).mean(axis=1), sd**2 + 0.025
    logs = stats.norm.logpdf(means.mean(), 0, np.sqrt(1 + spread / 40)) - np.log1p(sd**2)
    logs -= (39 * np.log(spread) + 40 * means.var() / spread) / 2
    right = np.average(means.mean() / (1 + spread / 40), weights=np.exp(logs - logs.max()))
    model = """
    a ~ Normal(0, 1); s ~ HalfCauchy(1); v[h] ~ Normal(0, s); u[g] ~ Normal(0, 0.001)
    y ~ StudentT(3000, a + u[g] + v[h], 0.5)
    """
    assert pp.fit(model, g=np.arange(400) % 5, h=group, y=y)["a"].mean() == pytest.approx(right, abs=0.06)


def test_the_rows_sd_takes_up_a_conflict_that_the_groups_priors_forbid():
    """The groups' effects are then negligible beside it, which leaves one integral."""
    y, sd = 40 + np.random.default_rng(0).normal(0, 0.7, 50), np.linspace(10, 80, 1000)
    logs = stats.norm.logpdf(y.mean(), 0, np.sqrt(1 + sd**2 / 50)) - np.log1p(sd**2)
    logs -= 49 * np.log(sd) + 25 * y.var() / sd**2
    right = np.average(y.mean() / (1 + sd**2 / 50), weights=np.exp(logs - logs.max()))
    model = """
    a ~ Normal(0, 1); s ~ HalfNormal(0.2); t ~ HalfNormal(0.2); e ~ HalfCauchy(1)
    u[g] ~ Normal(0, t); v[h] ~ Normal(0, s); y ~ StudentT(3000, a + u[g] + v[h], e)
    """
    post = pp.fit(model, g=np.arange(50) % 5, h=np.arange(50) * 4 // 5, y=y)
    assert post["a"].mean() == pytest.approx(right, abs=0.06)


@pytest.mark.parametrize("groups", [3, 8])
def test_a_new_groups_rate_has_no_wild_moments(groups):
    """They are infinite, being those of exp(sd^2 / 2) under an exponential tail. The sample's own were up to 1e19."""
    random = np.random.default_rng(2)
    g, h = np.arange(120) % groups, random.integers(0, 10, 120)
    data = {"g": g, "h": h, "k": random.poisson(np.exp(1 + 0.5 * random.normal(size=groups)[g]))}
    for seed in range(3):
        post = pp.regress("k ~ (1 | g) + (1 | h)", data, family="poisson", seed=seed)
        old, new = post.predict("k", g=[0, 99], h=0).rows(named=True)
        assert old["sd"] == pytest.approx(old["mean"] ** 0.5, rel=0.1)
        assert all(new[each] is None or not 10 * new["upper"] < new[each] < np.inf for each in ("mean", "sd"))
    assert post.predictive("k", g=99, h=0).error > 1e-3  # no few thousand points do better


def test_leaving_out_a_group_of_a_crossed_model():
    found = fitted().loo(DATA, by="h")
    right = [dense()[0] - dense(label != H)[0] for label in range(4)]
    assert found.table.sort("h")["elpd"].to_list() == pytest.approx(right, abs=found.error)


def test_a_reciprocal_prior_is_improper_on_a_groups_sd_but_not_on_the_rows():
    """The likelihood tends to a positive number as a group's sd nears 0, however small that number is."""
    improper = MODEL.replace("su ~ HalfNormal(2)", "su ~ Density(1 / su, lower=0)")
    for model in (improper, improper.replace("y ~ Normal(", "y ~ StudentT(5, ")):
        with pytest.raises(pp.ProptoError):
            pp.fit(model, DATA)
    post = pp.fit(MODEL.replace(", se)", ", s * se); s ~ Density(1 / s, lower=0)"), DATA)
    assert post["s"].mean() == pytest.approx(1, abs=0.25)


def test_accuracy_governs_the_effects_too():
    data = DATA | {"x": np.random.default_rng(0).normal(size=90)}
    assert pp.regress("y ~ (x | g) + (1 | h)", data, accuracy=0.004).error <= 0.004


def test_a_second_peak_is_not_taken_for_endless_mass():
    x = np.linspace(0, 1, 300)
    y = np.sin(30 * np.pi * x) + 0.5 * np.random.default_rng(0).normal(size=300)
    model = "a ~ Normal(0, 1); s ~ HalfCauchy(1); e ~ HalfNormal(1); f[x] ~ Smooth(s); y ~ Normal(a + f[x], e)"
    post = pp.fit(model, x=x, y=y)
    assert str(post.routes["e"]) == "multilevel"
    assert post["e"].mean() == pytest.approx(0.5, abs=0.06)

"""The audit: its identity holds against SciPy's densities, and a fault in any stage of a fit is refused."""

import numpy as np
import pytest
from scipy import special
from scipy import stats as st

import propto as pp
from propto.algebra import build
from propto.arrays import distinct_rows
from propto.inference import elimination, identical_groups
from propto.inference.audit import fitted_log_joint
from propto.inference.sampling import non_centred_density
from propto.kernel import ledger
from propto.routing import switched

RANDOM = np.random.default_rng(5)
G, H = np.repeat(np.arange(20), 3), np.tile(np.arange(3), 20)
X, Y, K = RANDOM.normal(size=60), RANDOM.normal(size=60), RANDOM.integers(0, 2, 60)
DATA = {"g": G, "h": H, "x": X, "y": Y, "k": K}
MIXED = "b ~ Normal(0, 1); u[g] ~ Normal(0, 1); k ~ Bernoulli(logit=b * x + u[g])"
CROSSED = "a[g] ~ Normal(0, 1); b[h] ~ Normal(0, 2); y ~ Normal(a[g] + b[h], 1)"


def normal(x, mean, sd):
    return st.norm.logpdf(x, mean, sd).sum()


def flags(logit):
    return st.bernoulli.logpmf(K, special.expit(logit)).sum()


MODELS = {
    MIXED: lambda b, u: normal(b, 0, 1) + normal(u, 0, 1) + flags(b * X + u[G]),
    CROSSED: lambda a, b: normal(a, 0, 1) + normal(b, 0, 2) + normal(Y, a[G] + b[H], 1),
    "a ~ Normal(0, 3); b ~ Normal(1, 2); s ~ Exponential(1); y ~ Normal(a + b * x, s)": (
        lambda a, b, s: normal([a, b], [0, 1], [3, 2]) - s + normal(Y, a + b * X, s)
    ),
    "m ~ Normal(0, 3); s ~ Uniform(0, 4); y ~ Cauchy(m, s)": (
        lambda m, s: normal(m, 0, 3) - np.log(4) + st.cauchy.logpdf(Y, m, s).sum()
    ),
    "a ~ Normal(0, 1); b ~ Normal(0, 1); s ~ Exponential(1); n ~ Gamma(4, 1); y ~ StudentT(n, a + b * x, s)": (
        lambda a, b, s, n: normal([a, b], 0, 1) - s + st.gamma.logpdf(n, 4) + st.t.logpdf(Y, n, a + b * X, s).sum()
    ),
    "t ~ Mixture([0.3, 0.7], [Point(0), Normal(0, 1)]); k ~ Bernoulli(logit=t)": (
        lambda t: (np.log(0.7) + normal(t, 0, 1) if t else np.log(0.3)) + flags(t)
    ),
}


@pytest.mark.parametrize("text", MODELS)
def test_the_fitted_density_times_the_evidence_is_prior_times_likelihood(text):
    points, fitted, has_evidence = fitted_log_joint(pp.fit(text, DATA).joint, 3)
    right = [MODELS[text](**{name: values[n] for name, values in points.items()}) for n in range(3)]
    assert has_evidence
    assert fitted == pytest.approx(right, abs=1e-6)


def refused(text, data=DATA):
    with pytest.raises(pp.ProptoError, match="failed its audit"):
        pp.Model(text).fit(data)


@pytest.mark.parametrize("copies", [1, 20])  # the rows are read again, and are not
@pytest.mark.parametrize("prior", ["Normal(0, 1)", "Flat()"])
def test_groups_that_are_wrongly_merged(monkeypatch, prior, copies):
    monkeypatch.setattr(
        identical_groups, "alike", lambda parts, index, size, environment: distinct_rows([np.zeros(size)])
    )
    refused(MIXED.replace("Normal(0, 1)", prior, 1), {name: np.tile(column, copies) for name, column in DATA.items()})


def test_a_wrong_statistic(monkeypatch):
    spread = ledger.MomentSymbols.spread
    monkeypatch.setattr(ledger.MomentSymbols, "spread", lambda *arguments: 1.001 * spread(*arguments))
    refused("m ~ Cauchy(0, 1); y ~ Normal(m, 1)")


def test_a_constant_that_the_evidence_drops(monkeypatch):
    whole = elimination.over_groups
    monkeypatch.setattr(elimination, "over_groups", lambda *a: [e for e in whole(*a) if "b" in e.free] or [build.ZERO])
    refused("b ~ Cauchy(0, 1); u[g] ~ Normal(b, 2); y ~ Normal(u[g], 1)")


def test_effects_that_a_sampler_gives_to_the_wrong_rows(monkeypatch):
    places = non_centred_density.places_among
    monkeypatch.setattr(non_centred_density, "places_among", lambda *arguments: np.roll(places(*arguments), 1))
    with switched("groups as coefficients"):
        refused(CROSSED, {name: column[:9] for name, column in DATA.items()})

"""Groups that share no parameter, each with several of its own and many rows."""

import numpy as np
import pytest

import propto as pp
from propto.routing import switched

PRIORS = "k[g] ~ LogNormal(0.5, 0.5); s[g] ~ LogNormal(1, 1)"
LIVES = f"{PRIORS}; t ~ Censored(Weibull(k[g], s[g]), right=running)"


def lives(rows):
    rng = np.random.default_rng(rows)
    g = np.repeat(["a", "b"], rows)
    return {"g": g, "t": 3 * rng.weibull(2, 2 * rows), "running": (g == "b") & (rng.random(2 * rows) < 0.1)}


def test_a_grid_for_each_group_agrees_with_nested_integrals():
    apart = pp.fit(LIVES, lives(130))
    with switched("groups as coefficients"):
        nested = pp.Model(LIVES).fit(lives(130))
    assert (apart.routes["k"], nested.routes["k"]) == ("groups as coefficients", "adaptive quadrature")
    assert pp.fit(LIVES, lives(110)).routes["k"] == "adaptive quadrature"
    assert apart.log_evidence == pytest.approx(nested.log_evidence, abs=1e-6)
    for name in ("k", "s"):
        assert apart[name].mean() == pytest.approx(nested[name].mean(), abs=1e-6)
        assert np.array(apart[name].interval()) == pytest.approx(np.array(nested[name].interval()), abs=1e-5)
    assert apart["s"].compare()["prob_best"][0] == pytest.approx(nested.prob("s['a'] > s['b']"), abs=1e-5)
    assert apart.predictive("t").mean() == pytest.approx([apart.predictive("t", g=g).mean() for g in "ab"], abs=1e-5)


def test_three_parameters_in_each_group_are_what_each_group_alone_gives():
    model = "m[g] ~ Normal(0, 3); s[g] ~ LogNormal(0, 0.5); v[g] ~ Gamma(20, 4); y ~ StudentT(v[g], m[g], s[g])"
    y = np.random.default_rng(0).standard_t(5, (2, 25))
    post, alone = (
        pp.fit(model, y=y.ravel(), g=np.repeat([0, 1], 25)),
        [pp.fit(model.replace("[g]", ""), y=x) for x in y],
    )
    assert post.method == "quadrature"
    assert post.log_evidence == pytest.approx(sum(each.log_evidence for each in alone), abs=1e-6)
    assert post["s"].mean() == pytest.approx([each["s"].mean() for each in alone], abs=1e-6)


def test_the_inner_integral_is_over_the_parameter_that_needs_no_rows():
    model = "m[g] ~ LogNormal(2, 1); k[g] ~ LogNormal(0, 1); y ~ NegativeBinomial(mean=m[g], dispersion=k[g])"
    post = pp.fit(model, y=[0, 3, 9, 4, 20], g=[0, 0, 0, 1, 1])
    assert [step.names for step in post.joint.steps] == [("k",), ("m",)]

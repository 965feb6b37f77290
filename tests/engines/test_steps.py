"""Every kind of step meets one interface, and one that is written from scratch needs nothing more."""

import numpy as np
import pytest
from scipy import special, stats

import propto as pp
from propto.algebra import build
from propto.engines.nodes import Nodes
from propto.engines.step import Step
from propto.marginals.routes import law_of
from propto.model import Query

X = np.array([-1.0, 0.0, 0.5, 2.0])
Y = np.array([0.3, 1.1, 0.9, 2.4])
DESIGN = np.column_stack([np.ones(4), X])
COVARIANCE = np.linalg.inv(np.eye(2) + DESIGN.T @ DESIGN)


def logistic_regression(size):
    """Its first coefficient's posterior comes from weighting draws of the prior by the likelihood."""
    generator, y = np.random.default_rng(0), np.array([1, 1, 0, 1, 0, 1])
    x, b = generator.normal(size=(size, len(y))), generator.normal(size=(100_000, size))
    weight = stats.bernoulli.pmf(y, special.expit(b @ x)).prod(axis=1)
    mean, square = (np.average(b[:, 0] ** power, weights=weight) for power in (1, 2))
    priors, terms = zip(*[(f"b{n} ~ Normal(0, 1); ", f"b{n} * x{n}") for n in range(size)], strict=True)
    text = f"{''.join(priors)}y ~ Bernoulli(expit({' + '.join(terms)}))"
    return text, {"y": y, **{f"x{n}": x[n] for n in range(size)}}, "b0", stats.norm(mean, np.sqrt(square - mean**2))


# For each kind: a model, its data, a parameter, and a law with that parameter's posterior mean and sd.
KINDS = {
    "conditional": ("r ~ Gamma(2, 1); k ~ Poisson(r)", {"k": [1, 4]}, "r", stats.gamma(7, scale=1 / 3)),
    "grouped": (
        "p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])",
        {"y": [1, 1, 0], "arm": ["a", "a", "b"]},
        "p",
        stats.beta([3, 1], [1, 2]),
    ),
    "block": (
        "a ~ Normal(0, 1); b ~ Normal(0, 1); y ~ Normal(a + b * x, 1)",
        {"x": X, "y": Y},
        "b",
        stats.norm((COVARIANCE @ DESIGN.T @ Y)[1], np.sqrt(COVARIANCE[1, 1])),
    ),
    "grid": logistic_regression(2),
    "sample": logistic_regression(4),
}


@pytest.mark.parametrize("kind", KINDS)
def test_steps_draw_and_give_their_densities_whatever_their_kind(kind):
    text, data, name, exact = KINDS[kind]
    joint, generator, size = pp.fit(text, **data).joint, np.random.default_rng(0), 2000
    draws, points = dict(joint.environment), dict(joint.environment)
    with np.errstate(all="ignore"):
        for step in joint.steps:
            draws |= step.draws_given(joint, draws, size, generator)
            values, log_density = step.witnesses_given(joint, points, np.array([0.3, 0.6]), generator)
            points |= values
            assert log_density.shape == (2,)
            assert np.isfinite(log_density).all()
            assert 0 <= step.error_in(joint) < 0.03
    assert (np.abs(draws[name].mean(axis=0) - exact.mean()) < 4 * exact.std() / np.sqrt(size)).all()
    assert draws[name].std(axis=0) == pytest.approx(exact.std(), rel=0.1)


class Shifted(Step):
    """u and v are r + 1 and r + 2, or r - 1 and r - 2, with equal chances."""

    names, parents, method = ("u", "v"), frozenset({"r"}), "closed form"

    def describe(self, environment):
        return "u, v: shifted"

    def express(self, e):
        r, sign = build.symbol("r", nonnegative=True), build.symbol("sign")
        return build.substitute(e, {"u": r + sign, "v": r + 2 * sign}), [Sign()]

    def draws_given(self, fit, known, size, generator):
        sign = generator.choice([-1.0, 1.0], size)
        return {"u": known["r"] + sign, "v": known["r"] + 2 * sign}

    def witnesses_given(self, fit, known, levels, generator):
        return self.draws_given(fit, known, len(levels), generator), np.full(len(levels), np.log(0.5))


class Sign(Shifted):
    names, parents, is_discrete = ("sign",), frozenset(), True

    def nodes_given(self, given, resolution, cuts):
        nodes = Nodes.plain(np.zeros(2, dtype=np.intp), {"sign": np.array([-1.0, 1.0])}, np.log([0.5, 0.5]))
        return nodes, np.zeros(len(given.groups), dtype=np.intp)


def test_a_new_kind_of_step_with_parents_needs_no_change_to_its_callers():
    text, data, _, rate = KINDS["conditional"]
    joint = pp.fit(text, **data).joint
    joint = joint.with_steps([*joint.steps, Shifted()])
    with np.errstate(all="ignore"):
        law = law_of(joint, Query(build.symbol("u") + build.symbol("v"), ()), "u + v")
        assert law.mean() == pytest.approx(2 * rate.mean())
        assert law.var() == pytest.approx(4 * rate.var() + 9)
        assert law.cdf(np.array([5.0])) == pytest.approx(rate.cdf([1, 4]).mean())
    draws = joint.draws(5, np.random.default_rng(0))
    assert np.abs(draws["v"] - draws["r"]) == pytest.approx(2)

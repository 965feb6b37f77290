"""The formulas, at random values, against a fit's numbers."""

import numpy as np
import pytest

import propto as pp


def positive(r, n=None):
    return r.uniform(0.3, 3, n)


def flags(r, n):
    return r.integers(0, 2, n)


def counts(r, n):
    return r.integers(0, 6, n)


def real(r, n=None):
    return r.normal(0, 1.5, n)


def unit(r, n=None):
    return r.uniform(0.05, 0.95, n)


def trials(r, n=None):
    return r.integers(6, 12, n)


def above(r, n):
    return r.uniform(3.05, 3.95, n)


def codes(r, n):
    return r.integers(0, 3, n)


def triples(r, n):
    return r.integers(0, 5, (n, 3))


# A model, its columns, and those scalars that need not be positive.
MODELS = [
    ("t ~ Beta(a, b); x ~ Bernoulli(t)", {"x": flags}, {}),
    ("t ~ Beta(a, b); x ~ Binomial(m, t)", {"x": counts}, {"m": trials}),
    ("t ~ Beta(a, b); x ~ Binomial(m, t)", {"x": counts, "m": trials}, {}),
    ("t ~ Beta(a, b); x ~ NegativeBinomial(r, t)", {"x": counts}, {}),
    ("t ~ Beta(a, b); x ~ Geometric(t)", {"x": trials}, {}),
    ("t ~ Uniform(0, 0.5); x ~ Bernoulli(t)", {"x": flags}, {}),
    ("t ~ BetaPrime(a, b, scale=r); x ~ NegativeBinomial(mean=t, dispersion=r)", {"x": counts}, {}),
    ("t ~ Gamma(a, b); x ~ Poisson(t * e)", {"x": counts, "e": positive}, {}),
    ("t ~ Gamma(a, b); x ~ Poisson(t * e)", {"x": counts}, {}),
    ("t ~ Gamma(a, b); x ~ Censored(Exponential(t), right=c)", {"x": positive, "c": flags}, {}),
    ("t ~ Gamma(a, b); x ~ Exponential(t) if c", {"x": positive, "c": lambda r, n: [1, *flags(r, n - 1)]}, {}),
    ("t ~ Gamma(a, b); x ~ Pareto(t, m)", {"x": above}, {}),
    ("t ~ Gamma(a, b); x ~ Gamma(k, t); y ~ Poisson(t)", {"x": positive, "y": counts}, {}),
    ("t ~ Uniform(1, 2 + b); x ~ Poisson(t)", {"x": counts}, {}),
    ("t ~ InverseGamma(a, b); x ~ Normal(m, var=t)", {"x": real}, {"m": real}),
    ("t ~ Density(t^(-2 * a - 1) * exp(-b / t^2), lower=0); x ~ Rayleigh(t)", {"x": positive}, {}),
    ("t ~ Normal(m, s); x ~ Normal(t, u)", {"x": real}, {"m": real}),
    ("t ~ Normal(m, s); x ~ Normal(t, u)", {"x": real, "u": positive}, {"m": real}),
    ("t ~ Normal(m, s); x ~ LogNormal(t, u)", {"x": positive}, {"m": real}),
    ("t ~ HalfNormal(s); x ~ Normal(t, u)", {"x": real}, {}),
    ("t ~ Uniform(-a, b); x ~ Normal(t, 1)", {"x": real}, {}),
    ("t ~ Normal(0, s); y ~ Normal(t * x, u)", {"x": real, "y": real}, {}),
    ("t ~ Normal(0, 1); v ~ Normal(m, 2); y ~ Normal(t + v * x, 1)", {"x": real, "y": real}, {}),
    ("t ~ Uniform(0, 1); x ~ Uniform(0, t)", {"x": unit}, {}),
    ("t ~ Density(1 / t^2, lower=1); x ~ Uniform(0, t)", {"x": positive}, {}),
    ("t ~ Gamma(a, b); x ~ Uniform(0, t)", {"x": positive}, {}),
    ("t ~ Pareto(a, b); x ~ Uniform(-t, t)", {"x": real}, {}),
    ("t ~ Uniform(0, b); x ~ Pareto(a, t)", {"x": positive}, {}),
    ("t ~ Exponential(r); x ~ Uniform(t, t + 1)", {"x": above}, {}),
    ("t ~ Poisson(r); x ~ Uniform(t, t + 1)", {"x": above}, {}),
    ("t ~ Bernoulli(p); x ~ Normal(t, 1)", {"x": real}, {"p": unit}),
    ("t ~ Choice([1, 2, 5]); x ~ Poisson(t)", {"x": counts}, {}),
    ("t ~ Choice([0, 0.5, 1]); x ~ Bernoulli(t)", {"x": flags}, {}),
    ("t ~ Binomial(3, p); x ~ Poisson(t)", {"x": flags}, {"p": unit}),
    ("t ~ Mixture([w, 1 - w], [Point(0), Gamma(a, b)]); x ~ Poisson(t)", {"x": flags}, {"w": unit}),
    ("t ~ Mixture([w, 1 - w], [Point(0), Normal(0, s)]); x ~ Normal(t, 1)", {"x": real}, {"w": unit}),
    ("t ~ Truncated(Gamma(a, b), upper=3); x ~ Poisson(t)", {"x": counts}, {}),
    ("t ~ LogUniform(a, a + 3); x ~ Uniform(0, t)", {"x": positive}, {}),
    ("t ~ DiscreteUniform(1, 6); x ~ Uniform(0, t)", {"x": positive}, {}),
    ("t ~ Mass(1 / t^3, lower=1); x ~ DiscreteUniform(1, t)", {"x": trials}, {}),
    ("t ~ Mixture([w, 1 - w], [Point(0.5), Beta(a, b)]); x ~ Bernoulli(t)", {"x": flags}, {"w": unit}),
    ("t ~ Mixture([w, 1 - w], [Gamma(a, 1), Gamma(2, b)]); x ~ Poisson(t)", {"x": counts}, {"w": unit}),
    ("v ~ InverseGamma(a, b); t ~ Normal(m, var=v / k); x ~ Normal(t, var=v)", {"x": real}, {"m": real}),
    ("v ~ Gamma(a, b); t ~ Normal(m, precision=v * k); x ~ Normal(t, precision=v)", {"x": real}, {"m": real}),
    ("m ~ Normal(0, s); t ~ Normal(m, u); x ~ Normal(t, 1)", {"x": real}, {}),
    ("p ~ Dirichlet([a, b, c]); x ~ Categorical(p)", {"x": codes}, {}),
    ("p ~ Dirichlet([a, b, c]); x ~ Multinomial(p)", {"x": triples}, {}),
]


def by_name(value, derived):
    return value if isinstance(value, dict) else dict.fromkeys(derived.targets, value)


@pytest.mark.parametrize(("text", "columns", "scalars"), MODELS, ids=[each[0] for each in MODELS])
def test_estimator_variance_and_evidence_equal_a_fits(text, columns, scalars):
    model, random = pp.Model(text), np.random.default_rng(len(text))
    in_general = pp.derive(model, columns=list(columns))
    assert in_general.closed_form and in_general.steps
    for rows, derived in ((1, pp.derive(model, rows=1)), (1, in_general), (2, in_general), (7, in_general)):
        values = {name: scalars.get(name, positive)(random) for name in model.wanted.inputs}
        values |= {name: draw(random, rows) for name, draw in columns.items()}
        post = model.fit(**values)
        for name, mean in by_name(derived.evaluate(**values), derived).items():
            assert mean == pytest.approx(post[name].mean(), rel=1e-7, abs=1e-10, nan_ok=True)
        for name, variance in by_name(derived.evaluate_variance(**values), derived).items():
            assert variance == pytest.approx(post[name].var(), rel=1e-6, abs=1e-12)
        assert derived.log_evidence(**values) == pytest.approx(post.log_evidence, rel=1e-8, abs=1e-8)


def test_data_may_come_in_any_form_that_a_fit_takes():
    derived = pp.derive("t ~ Gamma(a, b); x ~ Poisson(t * e)")
    assert derived.evaluate(x=[3, 5], e=[1, 2], a=2, b=1) == pytest.approx(10 / 4)
    assert derived.evaluate({"x": [3, 5], "w": [2, 0.5]}, e=2, a=2, b=1, weights="w") == pytest.approx(10.5 / 6)
    assert derived.evaluate(x=3, e=2, a=2, b=1) == pytest.approx(5 / 3)
    assert derived.evaluate(x=[], e=2, a=2, b=4) == pytest.approx(1 / 2)
    normal = pp.derive("t ~ Normal(0, 1); x ~ Normal(t, 1)")
    assert normal.evaluate(x=pp.Summary(n=4, mean=5, sd=1)) == pytest.approx(4)


def test_each_group_gets_the_formula():
    derived = pp.derive("t[shop] ~ Beta(a, a); x ~ Bernoulli(t[shop])")
    data = {"shop": ["b", "a", "b"], "x": [1, 0, 1]}
    assert derived.evaluate(data, a=1) == pytest.approx([1 / 3, 3 / 4])
    assert derived.log_evidence(data, a=1) == pytest.approx(np.log(1 / 2 * 1 / 3))


def test_cancellation_and_large_samples_keep_their_digits():
    truncated = pp.derive("t ~ Uniform(0, 1); x ~ Normal(t, 1)")
    assert truncated.evaluate(x=[-30.0]) == pytest.approx(
        0.033259667433671, rel=1e-11
    )  # the Mills ratio at 30, less 30
    bounded = pp.derive("t ~ Uniform(0, 1); x ~ Uniform(0, t)")
    assert bounded.evaluate(x=np.full(100_000, 0.25)) == pytest.approx(0.25 * 99_999 / 99_998, rel=1e-14)

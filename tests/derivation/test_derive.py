"""Textbook results, as formulas."""

import math
import subprocess
import sys

import pytest
import sympy
from click.testing import CliRunner

import propto as pp
from propto.cli.commands import conjugate, derive
from propto.derivation.shrinkage import remarks


def same(derived, expression, expected):
    """`expected` takes the symbols by name, with sum(x) as sum_x."""
    names = {name.replace("(", "_").replace(")", ""): symbol for name, symbol in derived.symbols.items()}
    code = expected.__code__
    return sympy.cancel(expression - expected(*[names[name] for name in code.co_varnames[: code.co_argcount]])) == 0


@pytest.mark.parametrize(
    ("text", "rows", "family", "estimator"),
    [
        ("t ~ Beta(a, a); x ~ Bernoulli(t)", None, "Beta", lambda a, n, sum_x: (a + sum_x) / (2 * a + n)),
        ("t ~ Beta(a, b); x ~ Binomial(n, t)", 1, "Beta", lambda a, b, n, x: (a + x) / (a + b + n)),
        ("t ~ Beta(a, b); x ~ Binomial(n, t)", None, "Beta", lambda a, b, n, m, sum_x: (a + sum_x) / (a + b + n * m)),
        (
            "t ~ Normal(b, s); x ~ Normal(t, 1)",
            None,
            "Normal",
            lambda b, s, n, mean_x: (b / s**2 + n * mean_x) / (1 / s**2 + n),
        ),
        (
            "t ~ Density(1 / t^2, lower=1); x ~ Uniform(0, t)",
            None,
            "Pareto",
            lambda n, max_x: (n + 1) / n * sympy.Max(1, max_x),
        ),
        ("t ~ Gamma(2, 1); x ~ Uniform(0, t)", 1, "Gamma", lambda x: x + 1),
        (
            "t ~ Gamma(2, 1); x ~ Uniform(0, t)",
            None,
            None,
            lambda n, max_x: sympy.uppergamma(3 - n, max_x) / sympy.uppergamma(2 - n, max_x),
        ),
        ("t ~ Poisson(1); x ~ Uniform(t, t + 1)", None, "Point", lambda min_x: sympy.floor(min_x)),
        ("t ~ Jeffreys(); x ~ Poisson(t)", None, "Gamma", lambda n, sum_x: (2 * sum_x + 1) / (2 * n)),
        ("t ~ Jeffreys(); x ~ Bernoulli(t)", None, "Beta", lambda n, sum_x: (2 * sum_x + 1) / (2 * n + 2)),
        ("t ~ Poisson(r); x ~ Binomial(t, p)", 1, "Poisson", lambda r, p, x: x + r * (1 - p)),
    ],
)
def test_posterior_and_estimator(text, rows, family, estimator):
    derived = pp.derive(text, rows=rows)
    assert derived.closed_form
    assert (derived.posterior and derived.posterior.family) == family
    assert same(derived, derived.estimator, estimator)


def test_a_two_point_prior():
    derived = pp.derive("t ~ Bernoulli(p); x ~ Normal(t, 1)")
    odds = 0.3 / 0.7 * math.exp(1.7 - 1)
    assert derived.posterior.family == "Bernoulli"
    assert derived.evaluate(x=[0.5, 1.2], p=0.3) == pytest.approx(odds / (1 + odds))


def test_cases_where_the_general_formula_is_zero_over_zero():
    derived = pp.derive("t ~ Uniform(0, 1); x ~ Uniform(0, t)")
    n, largest = derived.symbols["n"], derived.symbols["max(x)"]
    assert same(derived, derived.estimator.subs(n, 1), lambda max_x: (max_x - 1) / sympy.log(max_x))
    assert same(derived, derived.estimator.subs(n, 2), lambda max_x: max_x * sympy.log(max_x) / (max_x - 1))
    assert derived.estimator.subs({n: 3, largest: sympy.S.Half}) == sympy.Rational(2, 3)
    assert "0/0" in str(derived)


def test_data_on_a_whole_number_leave_two_values():
    derived = pp.derive("t ~ Poisson(1); x ~ Uniform(t, t + 1)")
    assert derived.evaluate(x=[3]) == pytest.approx((2 / 2 + 3 / 6) / (1 / 2 + 1 / 6))
    assert (derived.evaluate(x=[0]), derived.evaluate(x=[2.5, 3])) == (0, 2)


def test_conditions():
    derived = pp.derive("t ~ Flat(lower=0); x ~ Uniform(0, t)")
    n = derived.symbols["n"]
    assert derived.conditions == (n > 1, n > 2)
    assert derived.evidence is None
    assert derived.evaluate(x=[1, 2]) == math.inf
    with pytest.raises(pp.ProptoError, match="improper"):
        derived.evaluate(x=[1])


def test_jeffreys_prior_is_shown_and_has_no_evidence_if_improper():
    derived = pp.derive("s ~ Jeffreys(); x ~ Normal(0, s)")
    assert "∝ 1/s" in derived.steps[1].text and "improper" in derived.steps[1].note
    assert derived.evidence is None
    assert pp.derive("p ~ Jeffreys(); x ~ Bernoulli(p)").log_evidence(x=[1, 0]) == pytest.approx(math.log(1 / 8))


def test_normal_inverse_gamma():
    derived = pp.derive("v ~ InverseGamma(a, b); mu ~ Normal(m, var=v / k); x ~ Normal(mu, var=v)")
    scale = derived.posterior["v"].arguments["scale"]
    assert same(derived, scale, lambda b, S, k, n, m, mean_x: b + S / 2 + k * n * (mean_x - m) ** 2 / 2 / (k + n))
    assert same(derived, derived.shrinkage["mu"].prior_rows, lambda k: k)
    assert "StudentT(df=2a + n" in str(derived)


def test_any_product_of_powers_can_be_estimated():
    derived = pp.derive("t ~ Gamma(a, b); x ~ Exponential(t)", of="1 / t")
    assert same(derived, derived.estimator, lambda a, b, n, sum_x: (b + sum_x) / (a + n - 1))
    assert pp.derive("t ~ Gamma(a, b); x ~ Exponential(t)", of="sin(t)").estimator is None


def test_shrinkage():
    derived = pp.derive("t ~ Beta(a, b); x ~ Binomial(n, t)", rows=1)
    found = derived.shrinkage
    assert same(derived, found.weight, lambda a, b, n: n / (a + b + n))
    assert same(derived, found.sample_estimate, lambda x, n: x / n)
    assert same(derived, found.prior_mean, lambda a, b: a / (a + b))
    assert pp.derive("t ~ Uniform(0, 1); x ~ Uniform(0, t)").shrinkage is None


@pytest.mark.parametrize(
    ("text", "data", "ending"),
    [
        ("t ~ Beta(2, 2); x ~ Bernoulli(t)", {"x": [1, 1, 0, 1]}, "0.5), with w = 0.5: the prior is worth 4 rows."),
        ("t ~ Normal(3, 1); x ~ Normal(t, 2)", {"x": [1.0]}, "3), with w = 0.2: the prior is worth 4 rows."),
        ("t ~ Gamma(3, 2); x ~ Exponential(t)", {"x": [2, 4]}, "1.5), with w = 0.75: the prior is worth 3 rows."),
        ("t ~ Beta(1, 1); k ~ Binomial(n, t)", {"k": 7, "n": 8}, "0.5), with w = 0.8: the prior is worth 2 trials."),
        (
            "t ~ Gamma(3, 2); k ~ Poisson(t * e)",
            {"k": 7, "e": 8},
            "1.5), with w = 0.8: the prior is worth an exposure of 2.",
        ),
        ("t[g] ~ Gamma(1, 1); x ~ Poisson(t[g])", {"x": [0] * 4, "g": [1, 2, 2, 2]}, "1), with w = 0.5 to 0.75."),
        ("t ~ InverseGamma(0.5, 1); x ~ Normal(0, var=t)", {"x": [1, 2, 3]}, None),  # the prior has no mean
        ("t ~ Jeffreys(); x ~ Poisson(t)", {"x": [1]}, None),
        ("t ~ Normal(0, 1); x ~ Cauchy(t, 1)", {"x": [1]}, None),
        ("t ~ Beta(2, 2); x ~ Bernoulli(t)", {"x": []}, None),
    ],
)
def test_a_fit_remarks_on_shrinkage(text, data, ending):
    lines = remarks(pp.fit(text, **data).joint)
    assert [line.partition("prior mean ")[2] for line in lines] == ([ending] if ending else [])


def test_remarks_need_no_sympy():
    code = "import sys, propto.derivation.shrinkage; assert 'sympy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "text",
    [
        "t ~ Normal(0, 1); x ~ Cauchy(t, 1)",
        "t ~ Gamma(a, b); x ~ Gamma(t, 1)",
        "t ~ Gamma(a, b); x ~ Censored(Weibull(2, t), until=u)",
        "s ~ HalfCauchy(1); t ~ Flat(); x ~ Normal(t, s)",
        "a ~ Exponential(1); t[g] ~ Beta(a, a); x ~ Bernoulli(t[g])",
        "a[g] ~ Normal(0, 1); b[h] ~ Normal(0, 1); x ~ Normal(a[g] + b[h], 1)",
    ],
)
def test_no_closed_form_gives_the_integral_and_no_formulas(text):
    derived = pp.derive(text)
    assert not derived.closed_form and derived.evidence is None
    for found in (derived.estimator, derived.variance):
        assert set(found.values() if isinstance(found, dict) else [found]) == {None}
    assert "No closed form" in str(derived) and "∫" in str(derived)


def test_values_and_data():
    derived = pp.derive("t ~ Beta(a, b); x ~ Bernoulli(t)", a=2, b=0.5, x=[1, 1, 0])
    assert same(derived, derived.estimator, lambda n, sum_x: (2 * sum_x + 4) / (2 * n + 5))
    assert derived.evaluate() == pytest.approx(4 / 5.5)
    assert str(derived).endswith("n = 3,   Σxᵢ = 2\n    E(t | x) = 0.727273")


def test_huge_numbers_are_not_written_out():
    derived = pp.derive("t ~ Gamma(1e9, 3e9); x ~ Poisson(2 * t)", rows=10**12)
    assert len(str(derived)) < 2000


COIN = "t ~ Beta(a, a); x ~ Bernoulli(t)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pp.derive("x ~ Bernoulli(t)"), "conjugate_prior"),
        (lambda: pp.derive(COIN, rows=1.5), "whole number"),
        (lambda: pp.derive(COIN, columns=["b"]), "no input b"),
        (lambda: pp.derive(COIN, columns=3), "columns takes text, or a list"),
        (lambda: pp.derive(COIN, a=-1), "positive"),
        (lambda: pp.derive(COIN, of="u"), "u"),
        (lambda: pp.derive(COIN, rows=2).evaluate(x=[1], a=1), "rows=2"),
        (lambda: pp.derive(COIN).evaluate(x=[2], a=1), "x"),
        (lambda: pp.derive(COIN, a=1).evaluate(x=[1], a=2), "given its value"),
        (lambda: pp.derive("t ~ Flat(lower=0); x ~ Uniform(0, t)", rows=1), "improper"),
        (lambda: pp.derive("t ~ Normal(0, 1); x ~ Cauchy(t, 1)").evaluate(x=[1]), "no formula"),
        (lambda: pp.derive("b ~ Normal(0, 1, size=50); x ~ Normal(b[0], 1)"), "too large"),
        (lambda: pp.derive("t ~ Normal(0, 1); x ~ Poisson(t)"), "Truncated"),
        (lambda: pp.derive("b ~ Normal(0, s, size=3); y ~ Normal([1, u, v] @ b, 1)", columns=["u", "v"]), "too large"),
        (lambda: pp.conjugate_prior("x ~ Cauchy(theta, 1)"), "no sufficient statistic of fixed size"),
        (lambda: pp.conjugate_prior("x ~ Laplace(theta, 1)"), "no sufficient statistic of fixed size"),
        (lambda: pp.conjugate_prior("x ~ Gamma(k, r)"), "of='k'"),
        (lambda: pp.conjugate_prior(COIN), "already has a prior"),
        (lambda: pp.conjugate_prior("x ~ Normal(0, 1)"), "no unknown"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(pp.ProptoError, match=message):
        call()


@pytest.mark.parametrize(
    ("likelihood", "family", "updates"),
    [
        ("x ~ Exponential(t)", "Gamma", [lambda alpha, n: alpha + n, lambda beta, sum_x: beta + sum_x]),
        ("x ~ Poisson(t)", "Gamma", [lambda alpha, sum_x: alpha + sum_x, lambda beta, n: beta + n]),
        (
            "x ~ Binomial(m, t)",
            "Beta",
            [lambda alpha, sum_x: alpha + sum_x, lambda beta, n, m, sum_x: beta + n * m - sum_x],
        ),
        (
            "x ~ Normal(t, 1)",
            "Normal",
            [lambda m, v, n, mean_x: (m / v + n * mean_x) / (1 / v + n), lambda v, n: 1 / (1 / v + n)],
        ),
        ("x ~ Normal(0, var=t)", "InverseGamma", [lambda alpha, n: alpha + n / 2]),
        ("x ~ Uniform(0, t)", "Pareto", [lambda alpha, n: alpha + n, lambda beta, max_x: sympy.Max(beta, max_x)]),
        ("x ~ Normal(mu, precision=t)", "NormalGamma", [lambda alpha, n: alpha + n / 2]),
    ],
)
def test_named_conjugate_families(likelihood, family, updates):
    found = pp.conjugate_prior(likelihood)
    assert found.family == family
    assert all(same(found.derivation, *pair) for pair in zip(found.update.values(), updates, strict=False))


@pytest.mark.parametrize(
    ("likelihood", "x"),
    [
        ("x ~ Gamma(t, 2)", [0.4, 1.3, 0.9]),
        ("x ~ Bernoulli(logit=t)", [1, 0, 1]),
        ("x ~ VonMises(t, 2)", [0.4, 1.3]),
        ("x ~ Gumbel(t, 1)", [0.4, 1.3]),
        ("x ~ Pareto(2, t)", [1.4, 1.3]),
        ("x ~ Normal(0, t)", [0.4, -1.3]),
    ],
)
def test_an_unnamed_family_is_closed_under_its_update(likelihood, x):
    found = pp.conjugate_prior(likelihood)
    assert found.family is None
    before = dict.fromkeys(found.update, 2.0)
    known = {found.derivation.symbols[name]: value for name, value in before.items()}
    for symbol, statistic in found.derivation.statistics.items():
        each = [statistic.formula.subs(found.derivation.symbols["x"], value) for value in x]
        known[symbol] = {"size": sum, "sum": sum, "min": min}.get(statistic.kind, len)(each)
    after = {name: float(value.subs(known)) for name, value in found.update.items()}
    prior = found.prior.replace("))", "), lower=-3, upper=3)") if "VonMises" in likelihood else found.prior
    updated = pp.fit(prior, **after)["t"].median()
    assert pp.fit(f"{prior}; {likelihood}", x=x, **before)["t"].median() == pytest.approx(updated, rel=1e-7)


def test_dirichlet_is_conjugate_to_counts():
    found = pp.conjugate_prior("[u, v] ~ Multinomial(p)")
    assert (found.family, str(found.update)) == ("Dirichlet", "{'alpha0': alpha0 + sum(u), 'alpha1': alpha1 + sum(v)}")


def test_commands():
    run = CliRunner().invoke
    assert "E(t | x) = (x + 2) / 5" in run(derive.command, [COIN, "--rows", "1", "--set", "a=2"]).output
    assert r"\frac{a + \sum_{i} x_{i}}{2 a + n}" in run(derive.command, [COIN, "--latex"]).output
    assert "α → α + n" in run(conjugate.command, ["x ~ Gamma(1, r)", "--of", "r"]).output

"""Whatever the text and the data, the only exception is a refusal, and there is no warning."""

import random
from contextlib import suppress

import pytest
from robustness.mutants import FORMULAS, ROWS, VALID, exercise, exercise_formula, formula_mutant, garbled, mutant

import propto as pp
from propto.language import parse, written


@pytest.mark.parametrize(("text", "data"), VALID)
def test_the_models_are_valid_before_they_are_changed(text, data):
    assert exercise(text, data)


@pytest.mark.parametrize("seed", range(100, 220))
def test_mutants(seed):
    exercise(*mutant(seed))


@pytest.mark.parametrize(("text", "family"), FORMULAS)
def test_the_formulas_are_valid_before_they_are_changed(text, family):
    assert exercise_formula(text, ROWS, family)


@pytest.mark.parametrize("seed", range(60))
def test_mutant_formulas(seed):
    exercise_formula(*formula_mutant(seed))


FOUND = [
    ("a ~ Normal(0, 2); x ~ Truncated(Normal(a, t^1e300), lower=0)", {"x": [0.3], "t": 1.5}),
    ("b ~ Gamma(2, 1); a[g] ~ Gamma(2, b); x ~ Poisson(a[g])", {"x": [0, 3], "g": [None, None]}),
    ("a ~ Density(1 / a^2, lower=1); x ~ Gamma(choose(2, a), a)", {"x": [0.4, 1.7, 2.2, 6.0]}),
]


@pytest.mark.parametrize(("text", "data"), FOUND)
def test_inputs_that_a_search_found(text, data):
    exercise(text, data)


@pytest.mark.parametrize(
    "text",
    [
        "a ~ Truncated(Beta(2, 2), lower=0.5, upper=3); x ~ Bernoulli(a)",
        "a ~ Beta(1, 1); x ~ Mixture([0.5, 0.5], [Mixture([a, 1 - a], [Point(0), Poisson(3)]), Point(1)])",
        "a ~ Normal(0, 1e-300); x ~ Normal(a, t)",
        "a ~ Jeffreys(); x ~ Poisson(choose(a, inf))",
    ],
)
def test_derivations_that_a_search_found(text):
    with suppress(pp.ProptoError):
        str(pp.derive(text))


def test_garbled_text_is_refused_or_reads_back_the_same():
    rng = random.Random(0)
    for _ in range(1500):
        text = garbled(rng, garbled(rng, rng.choice(VALID)[0]))
        try:
            lines = list(map(written, pp.Model(text).statements))
        except pp.ProptoError:
            continue
        assert list(map(written, parse("\n".join(lines)))) == lines

"""Formulas in decimals, read back as they are printed and compared with integrals."""

import re

import numpy as np
import pytest
import sympy
from scipy import integrate, stats
from sympy.parsing.sympy_parser import implicit_multiplication, parse_expr, standard_transformations

import propto as pp

X = np.array([1.0, 2.0, 4.0])
SPELLINGS = {"Σxᵢ": " T ", "Πxᵢ!": " F ", "x̄": " M ", "√π": "√(π)", "√": " sqrt", "Γ": " gamma", "π": " pi ", "·": "*"}
SPELLINGS |= {"^": "**", "²": "**2 ", "ⁿ": "**n "}
KNOWN = {"T": 7, "F": 48, "M": X.mean(), "S": 3 * X.var(), "n": 3, "t": 1.3, "e": np.e}


def value_of(step):
    text = re.sub(r"√([\d.]+)", r"√(\1)", step.text.partition(",   ")[0].rpartition(" = ")[2])
    for written, python in SPELLINGS.items():
        text = text.replace(written, python)
    names = {name: sympy.Symbol(name) for name in KNOWN}
    read = parse_expr(text, names, (*standard_transformations, implicit_multiplication))
    return float(read.subs({names[name]: value for name, value in KNOWN.items()}))


@pytest.mark.parametrize(("a", "b"), [(2.5, 0.7), (0.5, 0.001), (1.25, 3)])
@pytest.mark.parametrize("family", ["Poisson", "Exponential", "Normal"])
def test_what_is_printed_is_right(family, a, b):
    text, prior, rows = {
        "Poisson": (f"t ~ Gamma({a}, {b}); x ~ Poisson(t)", stats.gamma(a, 0, 1 / b), stats.poisson.pmf),
        "Exponential": (
            f"t ~ Gamma({a}, {b}); x ~ Exponential(t)",
            stats.gamma(a, 0, 1 / b),
            lambda x, t: t * np.exp(-t * x),
        ),
        "Normal": (
            f"t ~ Normal({b}, {a}); x ~ Normal(t, 0.7)",
            stats.norm(b, a),
            lambda x, t: stats.norm.pdf(x, t, 0.7),
        ),
    }[family]
    grid = np.linspace(max(prior.support()[0], -20) + 1e-12, 20, 200_001)
    joint = prior.pdf(grid) * rows(X[:, None], grid).prod(axis=0)
    mass, first, second = (integrate.simpson(grid**k * joint, x=grid) for k in range(3))
    shown = {step.title: step for step in pp.derive(text).steps}
    titles = ("Prior", "Marginal density of the data", "Bayes estimator", "Posterior variance")
    expected = prior.pdf(1.3), mass, first / mass, second / mass - (first / mass) ** 2
    assert [value_of(shown[title]) for title in titles] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("text", ["t ~ Gamma(2.5, 0.7); x ~ Poisson(t)", "t ~ Pareto(2.5, 0.7); x ~ Uniform(0, t)"])
def test_the_numbers_of_the_model_stay_as_they_were_written(text):
    derived = pp.derive(text)
    for step in derived.steps:
        if step.title in ("Prior", "Marginal density of the data", "Bayes estimator"):
            assert {"2.5", "0.7"} <= set(re.findall(r"\d+\.\d+", step.text)) and not re.search(r"√|\d\d", step.text)
    assert not {type(each).__name__ for each in derived.evidence.atoms(sympy.Function)} - {"gamma", "Max"}

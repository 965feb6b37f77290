"""A model with its priors made vaguer or more informative, each about the same centre."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction

from propto.language import written_lines
from propto.language.syntax import Call, Chain, Items, Node, Number
from propto.model.distributions import signatures
from propto.model.outline import Outline

STRENGTHS = (0.01, 0.1, 1.0, 10.0, 100.0)

# The power of the strength by which each argument is multiplied, so that the prior's variance falls as it rises.
_WIDTHS = {"sd": -0.5, "sdlog": -0.5, "scale": -0.5, "var": -1.0, "varlog": -1.0, "cov": -1.0, "precision": 1.0}
_SCALED = ("Normal", "LogNormal", "HalfNormal", "HalfCauchy", "StudentT", "Cauchy", "Laplace", "Logistic", "Gumbel")
POWERS: dict[str, dict[str, float]] = {
    **dict.fromkeys(
        (*_SCALED, "Rayleigh", "MvNormal", "HalfStudentT", "SkewNormal", "GEV", "GeneralizedPareto"), _WIDTHS
    ),
    **{name: {"alpha": 1, "beta": 1, "concentration": 1} for name in ("Beta", "BetaPrime", "Dirichlet")},
    "Gamma": {"shape": 1, "rate": 1, "scale": -1},
    "InverseGamma": {"shape": 1, "scale": 1},
    "Exponential": {"rate": 0.5, "scale": -0.5},
    "InverseGaussian": {"shape": 1},
    "VonMises": {"kappa": 1},
    **{name: {"shape": 0.5} for name in ("Weibull", "Pareto", "Lomax", "LogLogistic")},
}


def strengthened(outline: Outline, unknown: Collection[str], strength: float) -> str:
    """The model's text. Of the `unknown` variables, only those whose priors involve no other are changed."""
    statements = []
    for name, statement in outline.statements.items():
        if name in unknown and not any(each in unknown for each in outline.needs(name)):
            statement = replace(statement, value=signatures.shown(_stronger(outline.calls[name], strength)))
        statements.append(statement)
    return "\n".join(written_lines(statements))


def _stronger(call: Call, strength: float) -> Call:
    powers, keywords = POWERS.get(call.name, {}), dict(call.keywords)
    for keyword in keywords.keys() & powers.keys():
        keywords[keyword] = _times(keywords[keyword], strength ** powers[keyword])
    inner = [_stronger(each, strength) for each in signatures.inner(call)]
    if inner:
        several = "distributions" in keywords
        keywords |= {"distributions": Items(call.place, tuple(inner))} if several else {"distribution": inner[0]}
    return replace(call, keywords=keywords)


def _times(node: Node, factor: float) -> Node:
    if factor == 1:
        return node
    text = f"{factor * float(node.value) if isinstance(node, Number) else factor:.6g}"
    number = Number(node.place, Fraction(text), text)
    return number if isinstance(node, Number) else Chain(node.place, (number, node), ("*",))

"""Names that stand where a distribution belongs, as in `theta ~ prior`, and are filled in by keyword."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from propto.errors import ModelError
from propto.language import parse_expression, written
from propto.language.syntax import Call, Items, Name, Node, Statement
from propto.language.writing import written_name
from propto.model.distributions import signatures


def blanks(statements: Sequence[Statement]) -> list[tuple[Name, str]]:
    """Each such name, in the order of the text, with the variable whose distribution it is part of."""
    defined = {each.name for each in statements}
    return [
        (node, each.name)
        for each in statements
        if each.sign == "~"
        for node in _in_place_of_calls(each.value)
        if node.name not in defined and not node.indices
    ]


_PLACES = {"Truncated": 0, "Censored": 0, "Shifted": 0, "Ordered": 0, "Mixture": 1, "ZeroInflated": 1}


def _in_place_of_calls(node: Node) -> Iterator[Name]:
    if isinstance(node, Name):
        yield node
    elif isinstance(node, Items):
        for item in node.items:
            yield from _in_place_of_calls(item)
    elif isinstance(node, Call):
        place = _PLACES.get(signatures.distribution_name(node.name) or "")
        named = [node.keywords[key] for key in ("distribution", "distributions") if key in node.keywords]
        for inner in () if place is None else (*node.arguments[place : place + 1], *named):
            yield from _in_place_of_calls(inner)


def filled(text: str, found: Sequence[tuple[Name, str]], values: Mapping[str, Any]) -> str:
    """The model's text with each blank's distribution written out."""
    for node, variable in sorted(found, key=lambda blank: -blank[0].place.offset):
        if node.name not in values:
            raise node.place.error(
                "expected a distribution, such as Normal(0, 1). To name a quantity, write '='. Or pass a "
                f"distribution as {node.name}=."
            )
        start = node.place.offset
        text = text[:start] + as_text(node.name, values[node.name], variable) + text[start + len(written(node)) :]
    return text


def as_text(name: str, value: Any, variable: str) -> str:
    """Model text for text, or for a frozen SciPy distribution."""
    if isinstance(value, str):
        return written(signatures.shown(signatures.spelt_out(parse_expression(value))))
    family = getattr(getattr(value, "dist", None), "name", None)
    if not isinstance(family, str) or not hasattr(value, "kwds"):
        raise ModelError(
            f"{name} stands after '~', so it must be text such as 'Beta(2, 5)' or a frozen SciPy distribution such as "
            f"scipy.stats.beta(2, 5), not {value!r:.80}."
        )
    if family not in _FROM_SCIPY or not type(value.dist).__module__.endswith("_distns"):
        raise ModelError(
            f"{name} is SciPy's {family}, which has no family here. Write its density with Density(...), or use one "
            f"of {', '.join(_FROM_SCIPY)}."
        )
    return _translated(name, family, _arguments(name, value), value.support(), written_name(variable))


def _arguments(name: str, frozen: Any) -> dict[str, float]:
    order = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1, **dict(zip(order, frozen.args, strict=False)), **frozen.kwds}
    if any(getattr(value, "ndim", 0) or isinstance(value, list | tuple) for value in given.values()):
        raise ModelError(f"{name} must be one distribution, but its arguments are arrays.")
    if not frozen.support()[0] <= frozen.support()[1]:
        raise ModelError(f"SciPy finds the arguments of {name} invalid: {given}.")
    return {key: float(value) for key, value in given.items()}


def _translated(name: str, family: str, given: dict[str, float], support: Any, x: str) -> str:
    loc, scale = given["loc"], given["scale"]
    template, kernel = _FROM_SCIPY[family]
    given |= {key: derive(given) for key, derive in _DERIVED.items() if f"{{{key}}}" in template + kernel}
    texts = {key: repr(value).removesuffix(".0") for key, value in given.items()}
    located = any(f"{{{key}}}" in template for key in ("loc", "first"))
    if (loc == 0 or located) and (scale == 1 or family != "beta"):
        return template.format(**texts)
    if not kernel:
        raise ModelError(f"{name} is SciPy's {family} with a loc or a scale, which has no family here. Leave them out.")
    z = f"(({x} - {texts['loc']}) / {texts['scale']})"
    lower, upper = map(float, support)
    return f"Density({kernel.format(z=z, **texts)}, lower={lower!r}, upper={upper!r})"


_DERIVED: dict[str, Callable[[dict[str, float]], float]] = {
    "end": lambda g: g["loc"] + g["scale"],
    "bottom": lambda g: g["loc"] + g["scale"] * g["a"],
    "top": lambda g: g["loc"] + g["scale"] * g["b"],
    "ln": lambda g: math.log(g["scale"]),
    "first": lambda g: g["loc"] + g["low"],
    "last": lambda g: g["loc"] + g["high"] - 1,
    "half": lambda g: g["df"] / 2,
    "twice": lambda g: g["scale"] * 2,
    "mean": lambda g: g["scale"] * g["mu"],
}
# Our family, and where that cannot be shifted, the kernel of SciPy's standard form in z.
_FROM_SCIPY = {
    "norm": ("Normal(mean={loc}, sd={scale})", ""),
    "t": ("StudentT(df={df}, loc={loc}, scale={scale})", ""),
    "cauchy": ("Cauchy(loc={loc}, scale={scale})", ""),
    "laplace": ("Laplace(loc={loc}, scale={scale})", ""),
    "logistic": ("Logistic(loc={loc}, scale={scale})", ""),
    "gumbel_r": ("Gumbel(loc={loc}, scale={scale})", ""),
    "uniform": ("Uniform(lower={loc}, upper={end})", ""),
    "loguniform": ("LogUniform(lower={bottom}, upper={top})", "1 / {z}"),
    "truncnorm": ("Truncated(Normal(mean={loc}, sd={scale}), lower={bottom}, upper={top})", ""),
    "beta": ("Beta(alpha={a}, beta={b})", "{z}^({a} - 1) * (1 - {z})^({b} - 1)"),
    "betaprime": ("BetaPrime(alpha={a}, beta={b}, scale={scale})", "{z}^({a} - 1) / (1 + {z})^({a} + {b})"),
    "gamma": ("Gamma(shape={a}, scale={scale})", "{z}^({a} - 1) * exp(-{z})"),
    "chi2": ("Gamma(shape={half}, scale={twice})", "{z}^({half} - 1) * exp(-{z} / 2)"),
    "invgamma": ("InverseGamma(shape={a}, scale={scale})", "exp(-1 / {z}) / {z}^({a} + 1)"),
    "expon": ("Exponential(scale={scale})", "exp(-{z})"),
    "lognorm": ("LogNormal(meanlog={ln}, sdlog={s})", "exp(-(log({z}) / {s})^2 / 2) / {z}"),
    "halfnorm": ("HalfNormal(sd={scale})", "exp(-{z}^2 / 2)"),
    "halfcauchy": ("HalfCauchy(scale={scale})", "1 / (1 + {z}^2)"),
    "weibull_min": ("Weibull(shape={c}, scale={scale})", "{z}^({c} - 1) * exp(-{z}^{c})"),
    "rayleigh": ("Rayleigh(scale={scale})", "{z} * exp(-{z}^2 / 2)"),
    "pareto": ("Pareto(shape={b}, scale={scale})", "1 / {z}^({b} + 1)"),
    "lomax": ("Lomax(shape={c}, scale={scale})", "1 / (1 + {z})^({c} + 1)"),
    "invgauss": ("InverseGaussian(mean={mean}, shape={scale})", "exp(-({z} / {mu} - 1)^2 / (2 * {z})) / {z}^1.5"),
    "bernoulli": ("Bernoulli(p={p})", ""),
    "binom": ("Binomial(n={n}, p={p})", ""),
    "poisson": ("Poisson(rate={mu})", ""),
    "geom": ("Geometric(p={p})", ""),
    "nbinom": ("NegativeBinomial(r={n}, p={p})", ""),
    "betabinom": ("BetaBinomial(n={n}, alpha={a}, beta={b})", ""),
    "hypergeom": ("Hypergeometric(population={M}, successes={n}, draws={N})", ""),
    "randint": ("DiscreteUniform(lower={first}, upper={last})", ""),
}

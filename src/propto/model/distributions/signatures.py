"""Which distribution a call names, and which keyword each of its arguments has."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from propto.families import FAMILIES, Family, Spelling
from propto.language import limits, written
from propto.language.syntax import Call, Items, Label, Node, Number, near_miss
from propto.model.distributions.other_tools import instead_of_distribution


class Signature(NamedTuple):
    """A distribution that is not a family: the arguments that it needs, then those that it may have."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


_BOUNDS = ("lower", "upper")
FORMS = {
    "Density": Signature(("expr",), _BOUNDS),
    "Mass": Signature(("expr",), _BOUNDS),
    "Flat": Signature((), _BOUNDS),
    "Jeffreys": Signature(()),
    "Truncated": Signature(("distribution",), _BOUNDS),
    "Mixture": Signature(("weights", "distributions")),
    "Choice": Signature(("values",), ("probs",)),
    "Point": Signature(("value",)),
    "Censored": Signature(("distribution",), ("right", "left", "until")),
    "ZeroInflated": Signature(("p", "distribution")),
    "Shifted": Signature(("distribution", "by")),
    "Ordered": Signature(("distribution",)),
    "OrderedLogistic": Signature(("eta", "cut"), ("labels",)),
    "Categorical": Signature((), ("p", "labels", "logit")),
    "Multinomial": Signature(("p",)),
    "Dirichlet": Signature(("alpha",), ("labels",)),
    "MvNormal": Signature(("mean",), ("cov", "precision", "sd", "corr")),
    "RandomWalk": Signature(("sd",)),
    "AR1": Signature(("rho", "sd")),
    "Smooth": Signature(("sd",)),
    "Wishart": Signature(("df", "scale")),
    "InverseWishart": Signature(("df", "scale")),
    "LKJ": Signature(("eta",)),
}
PROCESSES = ("RandomWalk", "AR1", "Smooth")
VECTOR_ROWS = ("Multinomial", "MvNormal")
JOINT_PRIORS = ("Dirichlet", "Wishart", "InverseWishart", "LKJ")
MULTIVARIATE = VECTOR_ROWS + JOINT_PRIORS
_NOT_EXPRESSIONS = ("distribution", "distributions", "size", "labels")
_NAMES = {name.lower(): name for name in (*FAMILIES, *FORMS)}
_KNOWN_ELSEWHERE_AS = {
    "gaussian": "Normal",
    "t": "StudentT",
    "u": "Uniform",
    "exp": "Exponential",
    "bin": "Binomial",
    "chi2": "ChiSquared",
    "negbin": "NegativeBinomial",
    "wald": "InverseGaussian",
    "multivariatenormal": "MvNormal",
    "multi_normal": "MvNormal",
    "mvn": "MvNormal",
    **dict.fromkeys(("lkjcorr", "lkj_corr", "lkj_corr_cholesky", "lkjcholeskycov"), "LKJ"),
    "cumulative": "OrderedLogistic",
    "fisk": "LogLogistic",
    "genextreme": "GEV",
    "genpareto": "GeneralizedPareto",
    "gpd": "GeneralizedPareto",
    "zeroinflatedpoisson": "ZeroInflated(p, Poisson(rate))",
    "zero_inflated_poisson": "ZeroInflated(p, Poisson(rate))",
}


def distribution_name(name: str) -> str | None:
    return _NAMES.get(name.lower().replace("_", ""))


def spelt_out(node: Node, layer: int = 1) -> Call:
    """A distribution under its proper name, with every argument under its keyword. So are those inside it."""
    if not isinstance(node, Call):
        raise node.place.error("expected a distribution, such as Normal(0, 1). To name a quantity, write '='.")
    name = distribution_name(node.name)
    if name is None:
        raise node.place.error(_unknown(node))
    if layer > limits.LAYERS:
        raise node.place.error(f"distributions may be nested at most {limits.LAYERS} deep.")
    if name == "Censored" and layer > 1:
        raise node.place.error("Censored must be outermost, as in Censored(Truncated(D, lower=0), right=flag).")
    if name == "Ordered" and (layer > 1 or "size" not in node.keywords):
        raise node.place.error("Ordered must be outermost, with a size, as in Ordered(Normal(0, 5), size=4).")
    if "labels" in node.keywords and layer > 1 and (name != "OrderedLogistic" or has_text_labels(node)):
        raise node.place.error("labels= belongs to a distribution that stands by itself. Inside another, use codes.")
    if name in MULTIVARIATE and layer > 1:
        raise node.place.error(f"{name} is not for one number, so it cannot stand inside another distribution.")
    if "size" in node.keywords and name in MULTIVARIATE and name not in ("Dirichlet", "MvNormal", "LKJ"):
        raise node.place.error(f"{name} takes no size=, since its arguments give that.")
    keywords = _family_keywords(node, FAMILIES[name]) if name in FAMILIES else _form_keywords(node, name, layer)
    if "size" in node.keywords:
        keywords["size"] = _size(node.keywords["size"], outermost=layer == 1)
    return Call(node.place, name, (), keywords)


def shown(call: Call) -> Call:
    """A spelt-out distribution as it is printed: what a form needs goes without a keyword, being unmistakable."""
    keywords = dict(call.keywords)
    if "distribution" in keywords:
        keywords["distribution"] = shown(inner(call)[0])
    if "distributions" in keywords:
        keywords["distributions"] = Items(call.place, tuple(map(shown, inner(call))))
    plain = call.name in FORMS and call.name not in (*MULTIVARIATE, "Categorical")
    arguments = tuple(keywords.pop(keyword) for keyword in FORMS[call.name].required) if plain else ()
    return Call(call.place, call.name, arguments, keywords)


def inner(call: Call) -> list[Call]:
    """The distributions directly inside a spelt-out one."""
    held = call.keywords.get("distribution") or call.keywords.get("distributions")
    return [each for each in (held.items if isinstance(held, Items) else (held,)) if isinstance(each, Call)]


def nested(call: Call) -> Iterator[Call]:
    """A spelt-out distribution and all those inside it."""
    yield call
    for each in inner(call):
        yield from nested(each)


def operands(call: Call) -> dict[str, Node]:
    """The arguments of a spelt-out distribution that are expressions."""
    return {k: node for k, node in call.keywords.items() if k not in _NOT_EXPRESSIONS}


def size_of(call: Call) -> int | None:
    size = call.keywords.get("size")
    return int(size.value) if isinstance(size, Number) else None


def has_text_labels(call: Call) -> bool:
    node = call.keywords.get("labels")
    return node is not None and not (isinstance(node, Items) and not any(isinstance(e, Label) for e in node.items))


def labels_of(call: Call) -> tuple[str, ...]:
    node = call.keywords.get("labels")
    items = node.items if isinstance(node, Items) else ()
    labels = tuple(dict.fromkeys(item.text for item in items if isinstance(item, Label) and item.text))
    if node and not 0 < len(labels) == len(items):
        raise node.place.error("labels must be a list of different quoted labels, such as ['red', 'green'].")
    return labels


def spelling_of(call: Call) -> Spelling:
    return next(each for each in FAMILIES[call.name].spellings if each.keywords.keys() == operands(call).keys())


def _unknown(call: Call) -> str:
    if call.name in ("N", "n"):
        mean, spread = map(written, call.arguments) if len(call.arguments) == 2 else ("0", "4")
        return (
            f"N({mean}, {spread}) is ambiguous: textbooks mean either a standard deviation or a variance. "
            f"Write Normal({mean}, sd={spread}) or Normal({mean}, var={spread})."
        )
    if instead := instead_of_distribution(call.name):
        return f"unknown distribution {call.name}. {instead}"
    usual = _KNOWN_ELSEWHERE_AS.get(call.name.lower())
    advice = f" Did you mean {usual}?" if usual else near_miss(call.name, _NAMES.values())
    return f"unknown distribution {call.name}." + (advice or f" The known ones are {', '.join(_NAMES.values())}.")


def _size(node: Node, outermost: bool) -> Node:
    if not outermost:
        raise node.place.error("size= belongs to the outermost distribution, as in Truncated(D, lower=0, size=3).")
    if not (isinstance(node, Number) and node.value.denominator == 1 and 1 <= node.value <= limits.SIZE):
        raise node.place.error(f"size must be written as a whole number from 1 to {limits.SIZE:,}.")
    return node


def _by_keyword(call: Call, order: Sequence[str], known: Sequence[str], usage: str) -> dict[str, Node]:
    if len(call.arguments) > len(order):
        raise call.arguments[len(order)].place.error(f"too many arguments without a keyword. Write {usage}.")
    given = dict(zip(order, call.arguments, strict=False))
    for keyword, value in call.keywords.items():
        if keyword in given:
            raise value.place.error(f"{keyword} is given twice, by its position and by keyword. Write {usage}.")
        if keyword in known:
            given[keyword] = value
        elif keyword != "size":
            raise value.place.error(f"unknown keyword {keyword}.{near_miss(keyword, known)} Write {usage}.")
    return given


def _family_keywords(call: Call, family: Family) -> dict[str, Node]:
    usage = " or ".join(f"{family.name}({', '.join(f'{k}=' for k in each.keywords)})" for each in family.spellings)
    known = [keyword for spelling in family.spellings for keyword in spelling.keywords]
    for alias in family.aliases.keys() & call.keywords.keys():
        if family.aliases[alias] in call.keywords:
            raise call.keywords[alias].place.error(f"{alias} is another name for {family.aliases[alias]}. Give one.")
    call = replace(call, keywords={family.aliases.get(k, k): node for k, node in call.keywords.items()})
    given: Mapping[str, Node] = {
        **{keyword: Number(call.place, Fraction(n), str(n)) for keyword, n in family.defaults.items()},
        **_by_keyword(call, list(family.spellings[0].keywords), known, usage),
    }
    for spelling in family.spellings:
        if spelling.keywords.keys() == given.keys():
            return {keyword: given[keyword] for keyword in spelling.keywords}
    for spelling in family.spellings:
        if spelling.keywords.keys() > given.keys():
            missing = " and ".join(keyword for keyword in spelling.keywords if keyword not in given)
            raise call.place.error(f"{family.name} is missing {missing}. Write {usage}.")
    raise call.place.error(f"{family.name} cannot take {' and '.join(given)} together. Write either {usage}.")


def _form_keywords(call: Call, name: str, layer: int) -> dict[str, Node]:
    required, optional = FORMS[name]
    usage = f"{name}({', '.join([*required, *(f'{keyword}=' for keyword in optional)])})"
    known = required + optional
    given = _by_keyword(call, required if name == "Censored" else known, known, usage)
    if missing := [keyword for keyword in required if keyword not in given]:
        raise call.place.error(f"{name} is missing its {' and '.join(missing)}. Write {usage}.")
    if name in ("Truncated", "Censored") and len(given) == 1:
        raise call.place.error(f"{name} needs one of {', '.join(f'{keyword}=' for keyword in optional)}.")
    if name == "MvNormal" and given.keys() - {"mean"} not in ({"cov"}, {"precision"}, {"sd", "corr"}):
        raise call.place.error("MvNormal needs either cov= or precision=, or both sd= and corr=.")
    if name == "Categorical" and ("p" in given) == ("logit" in given):
        raise call.place.error("Categorical needs either its p or logit=, as in Categorical([0.2, 0.8]).")
    if "until" in given and len(given) > 2:
        raise call.place.error("Censored takes either until= or flags. For a row with no upper end, give until inf.")
    if "distribution" in given:
        given["distribution"] = spelt_out(given["distribution"], layer + 1)
    if components := given.get("distributions"):
        if not isinstance(components, Items):
            raise components.place.error("expected a list of distributions, as in Mixture([w, 1 - w], [D1, D2]).")
        given["distributions"] = Items(components.place, tuple(spelt_out(each, layer + 1) for each in components.items))
    return {keyword: given[keyword] for keyword in known if keyword in given}

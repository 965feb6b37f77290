"""The numbers of a model that get a slider: each named input, and each number in a prior."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from propto.decision.priors.strengths import POWERS
from propto.explorer import slider_values
from propto.families import FAMILIES
from propto.families.family import POSITIVE, PROBABILITY, REAL, Domain
from propto.language.syntax import Chain, Items, Name, Node, Number, Unary, walk
from propto.model.distributions import signatures
from propto.model.outline import Outline

_WORTH_IN_ROWS = ("alpha", "concentration", "shape")
_STRENGTHS = (1, 10, 100)
_ALIKE = 1.6  # times as strong, within which two priors' lines could not be told apart
_MOST_NUMBERS = 24
_WORDS = {
    "var": "variance",
    "loc": "centre",
    "df": "degrees of freedom",
    "lower": "lower end",
    "upper": "upper end",
    "weights": "weight",
    "p": "chance",
    "probs": "chance",
    "n": "number of trials",
    "meanlog": "mean of the log",
    "sdlog": "sd of the log",
    "value": "point",
    "expr": "formula",
}
_BETA_WORDS = {"alpha": "successes", "beta": "failures"}


@dataclass(frozen=True)
class Knob:
    label: str  # by which its value is kept
    title: str
    start: float
    stops: tuple[float, ...]
    span: tuple[int, int] | None = None  # where it is written in the model's text, unless it is a named input
    keyword: str = ""
    power: float = 0  # a prior that is c times as strong has this number times c to this power
    parameter: str = ""  # in whose prior it is

    def nearest(self, wish: float | None) -> float:
        """A value that is within the slider's reach, or else its start."""
        if wish is None or not self.stops[0] <= wish <= self.stops[-1]:
            return self.start
        return round(wish) if all(stop % 1 == 0 for stop in self.stops) else wish


@dataclass(frozen=True)
class _Use:
    node: Node
    statement: str
    keyword: str
    words: str  # for the argument
    domain: Domain
    power: float
    in_prior: bool
    is_whole: bool = True  # or else it is one factor of the argument

    @property
    def owner(self) -> str:
        return f"the prior for {self.statement}" if self.in_prior else self.statement

    @property
    def role(self) -> str:
        return (
            f"{'' if self.is_whole else 'factor of the '}{self.words} {'in' if self.in_prior else 'for'} {self.owner}"
        )

    def knob(self, label: str, title: str, start: float, span: tuple[int, int] | None) -> Knob:
        strength = (self.keyword * self.is_whole, self.power, self.statement) if self.in_prior else ("", 0, "")
        return Knob(label, title, start, slider_values.within(self.domain, start), span, *strength)


def literal(value: float) -> str:
    return f"{value:.15g}"


def leaves_of(outline: Outline) -> list[str]:
    """The variables that wait for data: they depend on another, and nothing depends on them."""
    used = {name for variable in outline.calls for name in outline.needs(variable)}
    return [n for n in outline.calls if n not in used and not outline.calls.keys().isdisjoint(outline.needs(n))]


def _uses(outline: Outline) -> Iterator[_Use]:
    """Every argument of a distribution, and every item of an argument that is a list."""
    leaves = leaves_of(outline)
    for statement, outermost in outline.calls.items():
        for call in signatures.nested(outermost):
            domains = signatures.spelling_of(call).keywords if call.name in FAMILIES else {}
            for keyword, node in signatures.operands(call).items():
                domain = domains.get(keyword, PROBABILITY if keyword in ("weights", "probs") else REAL)
                words = (_BETA_WORDS if call.name == "Beta" else _WORDS).get(keyword, keyword)
                power = POWERS.get(call.name, {}).get(keyword, 0)
                for item in node.items if isinstance(node, Items) else (node,):
                    use = _Use(item, statement, keyword, words, domain, power, statement not in leaves)
                    yield use
                    yield from _factor(use, outline)


def _factor(use: _Use, outline: Outline) -> Iterator[_Use]:
    """The first number or input of a width such as 10 * v, which sets the prior's strength as the whole would."""
    if use.power and isinstance(use.node, Chain) and {*use.node.operators} <= {"*", "/"}:
        for sign, node in zip(("*", *use.node.operators), use.node.operands, strict=True):
            if isinstance(node, Number) or (isinstance(node, Name) and node.name in outline.inputs):
                power = use.power if sign == "*" else -use.power
                yield replace(use, node=node, domain=POSITIVE, power=power, is_whole=False)
                return


def knobs_of(outline: Outline, inputs: Mapping[str, float | None]) -> list[Knob]:
    """`inputs` says where each one's slider starts, or None for any valid value."""
    uses = list(_uses(outline))
    in_priors = [use for use in uses if use.in_prior]
    numbers = [knob for use in in_priors for knob in _numbers(use, uses)]
    for name, statement in outline.statements.items():  # as in `a = 2; p ~ Beta(a, a)`
        if _uses_of(name, in_priors) and (found := _written(statement.value)):
            numbers.append(replace(_named(name, *found, _uses_of(name, uses)), label=f"{name} ="))
    knobs = [_named(name, start, None, _uses_of(name, uses)) for name, start in inputs.items()]
    knobs += numbers[:_MOST_NUMBERS]
    labels = [knob.label for knob in knobs]
    return [
        knob if labels.count(knob.label) == 1 else _relabelled(knob, labels[: place + 1].count(knob.label))
        for place, knob in enumerate(knobs)
    ]


def _relabelled(knob: Knob, count: int) -> Knob:
    return replace(knob, label=f"{knob.label} ({count})", title=f"{knob.title} ({count})")


def _uses_of(name: str, uses: Sequence[_Use]) -> list[_Use]:
    return [use for use in uses if isinstance(use.node, Name) and use.node.name == name]


def _named(name: str, start: float | None, span: tuple[int, int] | None, uses: Sequence[_Use]) -> Knob:
    if not uses:
        start = 1 if start is None else start
        return Knob(name, name, start, slider_values.within(REAL, start), span)
    use, domain = uses[0], uses[0].domain
    if start is None:
        is_zero = use.keyword == "lower" or (domain == REAL and use.keyword != "upper")
        start = 0.5 if domain.upper == 1 else 0 if is_zero else 10 if domain.whole else 1
    is_both = {each.words for each in uses if each.statement == use.statement} == {*_BETA_WORDS.values()}
    return use.knob(name, f"{name}, the {f'strength of {use.owner}' if is_both else use.role}", start, span)


def _numbers(use: _Use, uses: Sequence[_Use]) -> Iterator[Knob]:
    """An argument or a factor keeps its sign and its family's rules. Any other number may take any positive value."""
    label = f"{use.statement}: {use.keyword}"
    if found := _written(use.node):
        yield use.knob(label, use.role, *found)
    elif not (use.domain == PROBABILITY and isinstance(use.node, Chain)):  # the 1 of 1 - w
        for node in walk(use.node):
            found = _written(node) if isinstance(node, Number) and all(node is not u.node for u in uses) else None
            if found and (start := found[0]) > 0:
                stops = slider_values.geometric(start, start / 10, start * 10)
                yield Knob(f"{label}, a number", f"number in the {use.role}", start, stops, found[1])


def _written(whole: Node) -> tuple[float, tuple[int, int]] | None:
    """The value and the span of a signed number. None for one that is not in the text, such as a default argument."""
    number = whole.operand if isinstance(whole, Unary) and whole.operator == "-" else whole
    if not isinstance(number, Number) or not math.isfinite(number.value):
        return None
    text, offset = number.place
    if not text.startswith(number.text, offset) or text[whole.place.offset : offset].strip() not in ("", "-"):
        return None
    return float(number.value) * (1 if number is whole else -1), (whole.place.offset, offset + len(number.text))


def knob_values(knobs: Sequence[Knob], moved: Mapping[str, float]) -> dict[str, float]:
    """Any value is taken, as it would be in the text: the model's own rules judge it."""
    return {knob.label: moved.get(knob.label, knob.start) for knob in knobs}


def rewritten(text: str, knobs: Sequence[Knob], values: Mapping[str, float]) -> str:
    """The model's text with its numbers where their sliders are."""
    moved = [(knob.span, values[knob.label]) for knob in knobs if knob.span and values[knob.label] != knob.start]
    for (first, last), value in sorted(moved, reverse=True):
        text = text[:first] + literal(value) + text[last:]
    return text


def strengths(knobs: Sequence[Knob], values: Mapping[str, float], parameter: str) -> dict[str, dict[str, float]]:
    """Changes to the sliders that give a parameter weaker and stronger priors about one centre, by their labels."""
    scaled = [knob for knob in knobs if knob.power and knob.parameter == parameter]
    if not scaled:
        return {}
    first = scaled[0]
    now = (values[first.label] / (1 if first.keyword in _WORTH_IN_ROWS else first.start)) ** (1 / first.power)
    factors = [factor for strength in _STRENGTHS if not 1 / _ALIKE < (factor := strength / now) < _ALIKE]
    if factors[0] > 1:  # powers of ten hold still while a slider moves, so that their fits can be kept
        factors = [10 ** math.floor(math.log10(now / _ALIKE)) / now, *factors[:2]]
    elif factors[-1] < 1:
        factors = [*factors[:2], 10 ** math.ceil(math.log10(now * _ALIKE)) / now]
    found = {}
    for place, factor in enumerate(factors):
        change = {k.label: float(f"{values[k.label] * factor**k.power:.3g}") for k in scaled}
        is_furthest = len(factors) > 2 and place != 1 and (factor < 1) == (factors[1] < 1)
        setting = ", ".join(f"{_short(knob)} = {literal(change[knob.label])}" for knob in scaled)
        found[f"{'very ' * is_furthest}{'weak' if factor < 1 else 'strong'}: {setting}"] = change
    return found


def _short(knob: Knob) -> str:
    return (knob.keyword or "factor") if ": " in knob.label else knob.label.removesuffix(" =")

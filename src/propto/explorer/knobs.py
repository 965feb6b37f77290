"""The numbers of a model that get a slider: each named input, and each number in a prior."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from propto.decision.priors.strengths import POWERS
from propto.explorer import slider_values
from propto.families import FAMILIES
from propto.families.family import PROBABILITY, REAL, Domain
from propto.language.syntax import Chain, Items, Name, Node, Number, Unary, walk
from propto.model.distributions import signatures
from propto.model.outline import Outline

_WORTH_IN_ROWS = ("alpha", "concentration", "shape")
_STRENGTHS = (1, 10, 100)


@dataclass(frozen=True)
class Knob:
    label: str
    start: float
    stops: tuple[float, ...]
    span: tuple[int, int] | None = None  # where it is written in the model's text, unless it is a named input
    keyword: str = ""
    power: float = 0  # a prior that is c times as strong has this number times c to this power
    parameter: str = ""  # in whose prior it is

    def is_among(self, knobs: Sequence[Knob]) -> bool:
        return any((knob.label, knob.stops, knob.start) == (self.label, self.stops, self.start) for knob in knobs)


@dataclass(frozen=True)
class _Use:
    node: Node
    statement: str
    keyword: str
    domain: Domain
    power: float


def literal(value: float) -> str:
    return f"{value:.15g}"


def _uses(outline: Outline) -> Iterator[_Use]:
    """Every argument of a distribution, and every item of an argument that is a list."""
    for statement, outermost in outline.calls.items():
        for call in signatures.nested(outermost):
            domains = signatures.spelling_of(call).keywords if call.name in FAMILIES else {}
            for keyword, node in signatures.operands(call).items():
                domain = domains.get(keyword, PROBABILITY if keyword in ("weights", "probs") else REAL)
                for item in node.items if isinstance(node, Items) else (node,):
                    yield _Use(item, statement, keyword, domain, POWERS.get(call.name, {}).get(keyword, 0))


def knobs_of(outline: Outline, inputs: Mapping[str, float | None], parameters: Collection[str]) -> list[Knob]:
    """`inputs` says where each one's slider starts, or None for any valid value."""
    uses = list(_uses(outline))
    knobs = [_named(name, start, uses, parameters) for name, start in inputs.items()]
    for use in uses:
        if use.statement in parameters:
            knobs += _numbers(use)
    labels = [knob.label for knob in knobs]
    return [
        knob if labels.count(knob.label) == 1 else _relabelled(knob, labels[: place + 1].count(knob.label))
        for place, knob in enumerate(knobs)
    ]


def _relabelled(knob: Knob, count: int) -> Knob:
    return replace(knob, label=f"{knob.label} ({count})")


def _named(name: str, start: float | None, uses: Sequence[_Use], parameters: Collection[str]) -> Knob:
    use = next((use for use in uses if isinstance(use.node, Name) and use.node.name == name), None)
    domain = use.domain if use else REAL
    if start is None:
        is_location = use is not None and domain == REAL and use.keyword != "upper"
        start = 0.5 if domain.upper == 1 else 0 if is_location or (use and use.keyword == "lower") else 1
        start = 10 if domain.whole and start else start
    in_prior = use and use.statement in parameters
    strength = (use.keyword, use.power, use.statement) if use and in_prior else ("", 0, "")
    return Knob(name, start, slider_values.within(domain, start), None, *strength)


def _numbers(use: _Use) -> Iterator[Knob]:
    """A whole argument keeps its sign and its family's rules. A number within a formula may take any value."""
    whole, label = use.node, f"{use.statement}: {use.keyword}"
    number = whole.operand if isinstance(whole, Unary) and whole.operator == "-" else whole
    if isinstance(number, Number):
        start = float(number.value) * (1 if number is whole else -1)
        if span := _span(number, whole):
            yield Knob(
                label, start, slider_values.within(use.domain, start), span, use.keyword, use.power, use.statement
            )
        return
    for node in walk(whole):
        is_complement = use.domain == PROBABILITY and isinstance(whole, Chain)  # the 1 of 1 - w
        if isinstance(node, Number) and node.value > 0 and not is_complement and (span := _span(node, node)):
            start = float(node.value)
            yield Knob(f"{label}, its {node.text}", start, slider_values.geometric(start, start / 10, start * 10), span)


def _span(number: Number, whole: Node) -> tuple[int, int] | None:
    """None for a number that is not in the text, such as a default argument."""
    text, offset = number.place
    is_plain = text.startswith(number.text, offset) and text[whole.place.offset : offset].strip() in ("", "-")
    return (whole.place.offset, offset + len(number.text)) if is_plain and math.isfinite(number.value) else None


def rewritten(text: str, knobs: Sequence[Knob], values: Mapping[str, float]) -> str:
    """The model's text with its numbers where their sliders are."""
    moved = [(knob.span, values[knob.label]) for knob in knobs if knob.span and values[knob.label] != knob.start]
    for (first, last), value in sorted(moved, reverse=True):
        text = text[:first] + literal(value) + text[last:]
    return text


def strengths(knobs: Sequence[Knob], values: Mapping[str, float], parameter: str) -> list[dict[str, float]]:
    """Changes to the sliders that give weak, middling and strong priors for a parameter, all of about one centre."""
    scaled = [knob for knob in knobs if knob.power and knob.parameter == parameter]
    if not scaled:
        return []
    first = scaled[0]
    now = values[first.label] / (1 if first.keyword in _WORTH_IN_ROWS else first.start)
    factors = [strength / now ** (1 / first.power) for strength in _STRENGTHS]
    return [{k.label: float(f"{values[k.label] * factor**k.power:.3g}") for k in scaled} for factor in factors]

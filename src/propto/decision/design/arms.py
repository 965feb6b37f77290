"""A model with `p[arm]`, written out with a parameter `p['A']` and an observed variable of its own for each arm."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from propto.errors import ProptoError
from propto.language import Statement, parse_expression, written
from propto.language.syntax import Call, Chain, Items, Label, Name, Node, Number, Unary
from propto.model.outline import Outline

_MOST_ARMS = 12


def in_arm(name: str, label: str) -> str:
    return f"{name}[{label!r}]"


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _rewritten(node: Node, rule: Callable[[Node], Node | None]) -> Node:
    def inner(child: Node) -> Node:
        return _rewritten(child, rule)

    match rule(node) or node:
        case Call() as call:
            keywords = {keyword: inner(value) for keyword, value in call.keywords.items()}
            return replace(call, arguments=tuple(map(inner, call.arguments)), keywords=keywords)
        case Items() as items:
            return replace(items, items=tuple(map(inner, items.items)))
        case Unary() as unary:
            return replace(unary, operand=inner(unary.operand))
        case Chain() as chain:
            return replace(chain, operands=tuple(map(inner, chain.operands)))
        case other:
            return other


class Arms:
    """With no key in the model there are no arms, and everything stays as it is."""

    def __init__(self, statements: Sequence[Statement], values: Mapping[str, Any], known: Sequence[str] = ()) -> None:
        self._statements, self._outline = statements, Outline(statements)
        if len(self._outline.keys) > 1:
            raise ProptoError(f"A design has one set of arms, but this model has {' and '.join(self._outline.keys)}.")
        self.key = next(iter(self._outline.keys), None)
        self.labels: list[str] = []
        self._own: set[str] = set()
        if self.key:
            named = next((each for each in values.values() if isinstance(each, Mapping)), known)
            given = values.get(self.key, list(named))
            self.labels = [str(label) for label in given] if is_list(given) else []
            if not 0 < len(self.labels) <= _MOST_ARMS or len(set(self.labels)) < len(self.labels):
                raise ProptoError(f"Name from 1 to {_MOST_ARMS} different arms, as in {self.key}=['A', 'B'].")

    def statements(self, by_arm: Collection[str]) -> list[Statement]:
        """Given the inputs that differ between arms."""
        outline, self._own = self._outline, {*by_arm}
        for name in outline.order:
            used = outline.mentions.get(name, {})
            if name in outline.statements and (outline.statements[name].keys or {self.key, *self._own} & used.keys()):
                self._own.add(name)
        return [
            each
            for statement in self._statements
            for each in ([self._for(statement, a) for a in self.labels] if statement.name in self._own else [statement])
        ]

    def _for(self, statement: Statement, label: str) -> Statement:
        def rule(node: Node) -> Node | None:
            if isinstance(node, Chain) and node.operators in (("==",), ("!=",)):
                sides = {each.text if isinstance(each, Label) else written(each) == self.key for each in node.operands}
                if True in sides and False not in sides:
                    holds = int((label in sides) == (node.operators[0] == "=="))
                    return Number(node.place, Fraction(holds), str(holds))
            if isinstance(node, Name) and node.name in self._own:
                return Name(node.place, in_arm(node.name, label), backticks=True)
            return None

        value, condition = _rewritten(statement.value, rule), statement.condition
        name, condition = in_arm(statement.name, label), condition and _rewritten(condition, rule)
        among = tuple(Name(each.place, in_arm(each.name, label), backticks=True) for each in statement.among)
        return replace(statement, name=name, keys=(), value=value, condition=condition, among=among)

    def expression(self, text: str) -> Node:
        """With each `p['A']` as a plain name."""

        def rule(node: Node) -> Node | None:
            if not isinstance(node, Name) or node.name not in self._own:
                return None
            labels = [each.text for each in node.indices if isinstance(each, Label | Number)]
            if len(labels) != 1 or labels[0] not in self.labels:
                raise node.place.error(f"pick one arm: {', '.join(in_arm(node.name, a) for a in self.labels)}.")
            return Name(node.place, in_arm(node.name, labels[0]), backticks=True)

        return _rewritten(parse_expression(text), rule)

    def each(self, name: str, value: Any) -> dict[str, Any]:
        """A value for all arms, or a list or a mapping with one for each, under the arms' own names."""
        if isinstance(value, Mapping) and sorted(map(str, value)) == sorted(self.labels):
            return {in_arm(name, str(label)): each for label, each in value.items()}
        if isinstance(value, Mapping) or (is_list(value) and len(value) != len(self.labels)):
            raise ProptoError(f"{name} needs one value, or one for each of the arms {', '.join(self.labels)}.")
        return {in_arm(name, a): value[i] if is_list(value) else value for i, a in enumerate(self.labels)}

    def spread(self, values: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in values.items():
            if name != self.key:
                found |= self.each(name, value) if name in self._own else {name.replace('"', "'"): value}
        return found

"""Which parts of a model are dates.

A date is computed with as its number of days since 1970 began in UTC. That origin must never reach an answer, so a
date may only be compared with another, be subtracted from another, or be moved by a number of days.
"""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Sequence
from itertools import pairwise

from propto.language import written
from propto.language.syntax import COMPARISON, PRECEDENCE, SUM, Call, Chain, Label, Name, Node, children

MISPLACED_LABEL = (
    "a quoted label can only pick a group, as in p['A'], be compared with ==, or be a date in the model's statements, "
    "as in day < '2024-01-31'."
)
_ORIGIN = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_CHOICES = {"where": 1, "min": 0, "max": 0, "mean": 0, "median": 0}  # give a date for dates from this argument on


def microseconds_in(text: str) -> int | None:
    """Since the origin, if the text is an ISO 8601 date or time. One with no offset is in UTC."""
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _ORIGIN) // datetime.timedelta(microseconds=1)


def possible_dates(node: Node) -> Sequence[Node]:
    """The parts directly inside this one that could be dates. An equality with a label needs no arithmetic."""
    if isinstance(node, Call) and node.name in _CHOICES:
        return node.arguments[_CHOICES[node.name] :]
    if not isinstance(node, Chain) or PRECEDENCE[node.operators[0]] not in (SUM, COMPARISON):
        return ()
    pairs = zip(node.operators, pairwise(node.operands), strict=True)
    return [each for sign, pair in pairs if not _tests_a_label(sign, pair) for each in pair]


def _tests_a_label(sign: str, pair: Sequence[Node]) -> bool:
    return sign in ("==", "!=") and {*map(type, pair)} == {Name, Label}


class Dates:
    """Refuses a date where a number is needed, and the reverse. An input of kind None may be either."""

    def __init__(self, inputs: Iterable[tuple[str, bool | None]] = ()) -> None:
        self.nodes: set[Node] = set()
        self.names = dict(inputs)  # whether each input and quantity is a date
        self._inputs = set(self.names)

    def define(self, quantity: str, node: Node) -> None:
        self.names[quantity] = self._is_date(node)

    def _is_date(self, node: Node) -> bool | None:
        found: bool | None = False
        if isinstance(node, Label):
            if microseconds_in(node.text) is None:
                raise node.place.error(MISPLACED_LABEL)
            found = True
        elif isinstance(node, Name):
            found = self.names.get(node.name, False)
        elif isinstance(node, Chain) and PRECEDENCE[node.operators[0]] == SUM:
            found = self._sum(node)
        elif isinstance(node, Chain) and PRECEDENCE[node.operators[0]] == COMPARISON:
            for sign, pair in zip(node.operators, pairwise(node.operands), strict=True):
                if not _tests_a_label(sign, pair) or any(map(self._names_a_date_quantity, pair)):
                    self._alike(pair)
        elif isinstance(node, Call) and node.name in _CHOICES:
            self.check_numbers(node.arguments[: _CHOICES[node.name]])
            found = self._alike(possible_dates(node))
        else:
            self.check_numbers(children(node))
        if found:
            self.nodes.add(node)
        return found

    def _names_a_date_quantity(self, node: Node) -> bool:
        return isinstance(node, Name) and node.name not in self._inputs and bool(self.names.get(node.name))

    def check_numbers(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if self._is_date(node):
                raise node.place.error(
                    f"{written(node)} is a date, but a number is needed here. The difference of two dates is in days, "
                    "as in day - '2024-01-31'."
                )

    def _alike(self, nodes: Sequence[Node]) -> bool | None:
        kinds = [self._is_date(node) for node in nodes]
        if True in kinds and False in kinds:
            date, other = nodes[kinds.index(True)], nodes[kinds.index(False)]
            raise other.place.error(_unlike(date, other))
        return True if True in kinds else False if False in kinds else None

    def _sum(self, node: Chain) -> bool | None:
        kinds = [self._is_date(operand) for operand in node.operands]
        if None in kinds:
            return None
        count = sum(-1 if sign == "-" else 1 for sign, kind in zip(("+", *node.operators), kinds, strict=True) if kind)
        if count > 1:
            raise node.place.error("dates cannot be added. Subtract one from another, or add a number of days.")
        if count < 0:
            raise node.place.error(_unlike(node.operands[kinds.index(True)], node.operands[0]))
        return count == 1


def _unlike(date: Node, other: Node) -> str:
    return (
        f"{written(date)} is a date, but {written(other)} is not. "
        "Dates have a type of their own, or are text such as '2024-01-31' or '2024-01-31 09:30'."
    )

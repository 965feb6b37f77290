"""The syntax tree. Every node knows its place in the text, so that a refusal can point at it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import takewhile
from typing import Literal, NamedTuple, TypeAlias

from propto.errors import ModelError, ProptoError

_SHOWN_EACH_SIDE = 60


class Place(NamedTuple):
    text: str
    offset: int

    def error(self, message: str) -> ProptoError:
        """A refusal that shows this line, with a caret under this place."""
        before = self.text[: self.offset].rpartition("\n")[2]
        after = self.text[self.offset :].partition("\n")[0].rstrip()
        position = f"line {self.text.count(chr(10), 0, self.offset) + 1}, column {len(before) + 1}"
        if len(before) > _SHOWN_EACH_SIDE:
            before = "..." + before[-_SHOWN_EACH_SIDE:]
        if len(after) > _SHOWN_EACH_SIDE:
            after = after[:_SHOWN_EACH_SIDE] + "..."
        line = "".join(character if character.isprintable() else " " for character in before + after)
        return ModelError(f"{position}: {message}\n    {line}\n    {' ' * len(before)}^")


@dataclass(frozen=True, eq=False)
class Number:
    place: Place
    value: Fraction
    text: str


@dataclass(frozen=True, eq=False)
class Label:
    place: Place
    text: str


@dataclass(frozen=True, eq=False)
class Name:
    """`theta`, `theta[store]`, `b[0]` or `p['A']`."""

    place: Place
    name: str
    indices: tuple[Node, ...] = ()
    backticks: bool = False  # `pi` in backticks is a column, not the number


@dataclass(frozen=True, eq=False)
class Call:
    place: Place
    name: str
    arguments: tuple[Node, ...]
    keywords: dict[str, Node]


@dataclass(frozen=True, eq=False)
class Items:
    place: Place
    items: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Unary:
    place: Place
    operator: str  # "-" or "not"
    operand: Node


@dataclass(frozen=True, eq=False)
class Chain:
    """Operands joined by operators of one precedence. It is flat, so that a long sum is not a deep tree."""

    place: Place
    operands: tuple[Node, ...]
    operators: tuple[str, ...]


Node: TypeAlias = Number | Label | Name | Call | Items | Unary | Chain


@dataclass(frozen=True, eq=False)
class Statement:
    place: Place
    name: str
    keys: tuple[str, ...]
    sign: Literal["~", "="]
    value: Node
    condition: Node | None = None
    columns: Items | None = None  # as in `[a, b] ~ ...`, whose name is that text
    observed: Node | None = None  # as in `log(y) ~ ...`, likewise
    among: tuple[Name, ...] = ()  # `[a[g], b[g]] ~ ...` is a statement for each effect, and each lists them all

    @property
    def earlier(self) -> tuple[Name, ...]:
        """The effects before this one in its list, on which its distribution is conditional."""
        return tuple(takewhile(lambda each: each.name != self.name, self.among))

    @property
    def left(self) -> Node | None:
        """What stands before `~`, unless that is a name."""
        return self.columns or self.observed


OR, AND, NOT, COMPARISON, SUM, PRODUCT, NEGATION, POWER, ATOM = range(9)
PRECEDENCE = {
    "or": OR,
    "and": AND,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), COMPARISON),
    **dict.fromkeys("+-", SUM),
    **dict.fromkeys("*/@", PRODUCT),
    "^": POWER,
}
RESERVED = frozenset({"and", "or", "not", "if"})


def children(node: Node) -> tuple[Node, ...]:
    """The expressions directly inside a node. What stands in a name's brackets is not one."""
    match node:
        case Call():
            return (*node.arguments, *node.keywords.values())
        case Items():
            return node.items
        case Unary():
            return (node.operand,)
        case Chain():
            return node.operands
    return ()


def walk(*roots: Node) -> Iterator[Node]:
    """These nodes and all those inside them, in the order of the text."""
    waiting = list(reversed(roots))
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(children(node))


def near_miss(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or nothing."""
    from difflib import get_close_matches

    by_lower_case = {each.lower(): each for each in known if each != name}
    matches = get_close_matches(name.lower()[:100], by_lower_case, n=1)
    return f" Did you mean {by_lower_case[matches[0]]}?" if matches else ""

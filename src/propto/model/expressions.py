"""Syntax to algebra."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import TypeAlias

from propto.algebra import build
from propto.algebra.build import HALF, INF, ONE, PI, ZERO, call
from propto.algebra.logs import log
from propto.algebra.node import CONDITIONS, Expr
from propto.language import syntax, written
from propto.language.syntax import PRECEDENCE, Call, Chain, Items, Label, Name, Node, Number, Place, Unary, near_miss
from propto.model.dates import MISPLACED_LABEL, Dates, microseconds_in
from propto.model.distributions.other_tools import instead_of_function
from propto.model.distributions.signatures import distribution_name
from propto.model.structure import Pick
from propto.numerics.special.elementary import MICROSECONDS_A_DAY

Value: TypeAlias = "Expr | tuple[Value, ...]"
"""A number, a vector, or a matrix as a vector of its rows."""

CONSTANTS = {"pi": PI, "π": PI, "inf": INF, "true": ONE, "false": ZERO, "True": ONE, "False": ZERO}
"""What these names mean, unless the model defines them."""

SUMMARIES = ("mean", "sd", "var", "median", "min", "max")
"""With one column for an argument, these run over its rows."""

_LISTED = 8


def _logit(p: Expr) -> Expr:
    return p.args[0] if p.op == "expit" else log(p) - log(1 - p)


_ONE_ARGUMENT: dict[str, Callable[..., Expr]] = {
    **{op: partial(call, op) for op in ("exp", "log", "abs", "floor", "sin", "cos", "expit", "Phi", "gamma", "lgamma")},
    "log1p": lambda x: log(1 + x),
    "sqrt": lambda x: x**HALF,
    "logit": _logit,
    "probit": lambda p: p.args[0] if p.op == "Phi" else call("probit_of_logit", _logit(p)),
    "tanh": partial(call, "tanh"),
    "require": lambda condition: truth(condition),
    "factorial": lambda n: call("gamma", n + 1),
}
_ARGUMENT_COUNTS = {**dict.fromkeys(_ONE_ARGUMENT, 1), "choose": 2, "where": 3, "min": None, "max": None}
_ARGUMENT_COUNTS |= {name: 1 for name in SUMMARIES if name not in _ARGUMENT_COUNTS}
_COMPARISONS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "<": lambda a, b: call("lt", a, b),
    "<=": lambda a, b: call("le", a, b),
    ">": lambda a, b: call("lt", b, a),
    ">=": lambda a, b: call("le", b, a),
    "==": lambda a, b: call("eq", a, b),
    "!=": lambda a, b: call("not", call("eq", a, b)),
}


def check_function(node: Call) -> None:
    """Refuse a call that is not one of the language's functions with the right arguments."""
    if node.name not in _ARGUMENT_COUNTS:
        usual = instead_of_function(node.name)
        if not usual and distribution_name(node.name):
            raise node.place.error(f"{node.name} is a distribution, not a function. Give it a name with '~' first.")
        advice = f" {usual}" if usual else near_miss(node.name, _ARGUMENT_COUNTS)
        raise node.place.error(
            f"unknown function {node.name}." + (advice or f" The functions are {', '.join(_ARGUMENT_COUNTS)}.")
        )
    count = _ARGUMENT_COUNTS[node.name]
    if node.keywords or not node.arguments or count not in (None, len(node.arguments)):
        needs = "1 argument" if count == 1 else f"{count or 'two or more'} arguments"
        raise node.place.error(f"{node.name} takes {needs}, without keywords.")


def truth(e: Expr) -> Expr:
    """An expression as a condition: true where it is not 0."""
    return e if e.op in CONDITIONS else call("not", call("eq", e, 0))


def listed(labels: Sequence[str]) -> str:
    return ", ".join(map(repr, labels[:_LISTED])) + (", ..." if len(labels) > _LISTED else "")


def entries(value: Value) -> list[Expr]:
    return [value] if isinstance(value, Expr) else [entry for item in value for entry in entries(item)]


class Translator(ABC):
    """Builds expressions. A subclass says what the names mean."""

    def __init__(self) -> None:
        self.picks: dict[str, Pick] = {}
        self.labels: dict[str, tuple[str, ...]] = {}  # of the components of those vectors that have any
        self.simplices: set[tuple[Expr, ...]] = set()  # vectors that are known to total 1
        self.dates = Dates()
        self.summaries: dict[str, Expr] = {}  # of columns, by their text

    @abstractmethod
    def lookup(self, node: Name) -> Value:
        """What a name means, whatever stands in its brackets."""

    @abstractmethod
    def keys_of(self, name: str) -> tuple[str, ...]:
        """The key columns of a parameter or a quantity; none for any other name."""

    def scalar(self, node: Node) -> Expr:
        value = self.value(node)
        if isinstance(value, Expr):
            return value
        advice = f" Pick one, as in {written(node)}[0], or multiply with '@'." if isinstance(node, Name) else ""
        raise node.place.error(f"expected one number, but this is a vector of {len(value)}.{advice}")

    def vector(self, node: Node) -> tuple[Expr, ...]:
        value = self.value(node)
        if isinstance(value, Expr) or not all(isinstance(item, Expr) for item in value):
            raise node.place.error("expected a list of numbers, such as [0.3, 0.7].")
        return tuple(entries(value))

    def value(self, node: Node) -> Value:
        match node:
            case Number():
                return build.const(node.value)
            case Label():
                if node not in self.dates.nodes:
                    raise node.place.error(MISPLACED_LABEL)
                return build.const(Fraction(microseconds_in(node.text) or 0, MICROSECONDS_A_DAY))
            case Name():
                return self._indexed(node) if node.indices else self.lookup(node)
            case Items():
                return tuple(map(self.value, node.items))
            case Unary():
                negate = Expr.__neg__ if node.operator == "-" else partial(call, "not")
                return _each(node.place, negate, self.value(node.operand))
            case Call():
                return self._call(node)
            case Chain():
                return self._chain(node)

    def _call(self, node: Call) -> Value:
        check_function(node)
        if node.name in SUMMARIES and written(node) in self.summaries:
            return self.summaries[written(node)]
        if node.name in SUMMARIES and node.name not in ("min", "max"):
            raise node.place.error(
                f"{node.name} summarises a column, and a fit keeps only the summaries that its model has. For a "
                "parameter, use the methods of its posterior, as in post['theta'].mean()."
            )
        arguments = [self.value(argument) for argument in node.arguments]
        if node.name == "choose" and {INF, -INF} & set(entries(tuple(arguments))):
            raise node.place.error("choose needs finite arguments.")
        if node.name in ("min", "max") and len(arguments) == 1:
            if isinstance(arguments[0], Expr):
                raise node.place.error(f"{node.name} takes two or more arguments, a vector, or in a model a column.")
            return call(node.name, *entries(arguments[0]))
        return _each(node.place, _ONE_ARGUMENT.get(node.name) or partial(call, node.name), *arguments)

    def _chain(self, node: Chain) -> Value:
        level = PRECEDENCE[node.operators[0]]
        if level == syntax.COMPARISON:
            return call("and", *map(self._comparison, node.operands, node.operators, node.operands[1:]))
        values = [self.value(operand) for operand in node.operands]
        if level in (syntax.AND, syntax.OR):
            return _each(node.place, partial(_logical, node.operators[0]), *values)
        if level == syntax.POWER:
            return _each(node.place, build.power, *values)
        collected = values[:1]
        for sign, operand, value in zip(node.operators, node.operands[1:], values[1:], strict=True):
            if sign == "@":
                collected = [_dot(node.place, _each(node.place, build.mul, *collected), value)]
            elif sign == "/" and value is ZERO:
                raise operand.place.error("this divides by zero.")
            else:
                collected.append(_each(node.place, _INVERSES[sign], value) if sign in _INVERSES else value)
        if level == syntax.SUM:
            return _each(node.place, build.add, *self._with_dates_subtracted(node, collected))
        return _each(node.place, build.mul, *collected)

    def _with_dates_subtracted(self, node: Chain, terms: list[Value]) -> list[Value]:
        """The terms of a sum, with those that are dates made into one exact difference."""
        dated = [operand in self.dates.nodes for operand in node.operands]
        if node in self.dates.nodes or sum(dated) != 2:
            return terms
        pair = [term for term, is_date in zip(terms, dated, strict=True) if is_date]
        if not all(self.dates.names.get(name) for entry in entries(tuple(pair)) for name in entry.free):
            return terms
        return [_each(node.place, _elapsed, *pair), *(t for t, d in zip(terms, dated, strict=True) if not d)]

    def _comparison(self, left: Node, sign: str, right: Node) -> Expr:
        column, label = (right, left) if isinstance(left, Label) else (left, right)
        tests_equality = sign in ("==", "!=") and label not in self.dates.nodes
        if tests_equality and isinstance(label, Label) and isinstance(column, Name):
            same = build.is_label(self.text_column(column), label.text)
            return same if sign == "==" else call("not", same)
        return _COMPARISONS[sign](self.scalar(left), self.scalar(right))

    def text_column(self, node: Name) -> Expr:
        raise node.place.error(f"{node.name} is not a column of text, so it cannot be compared with a label.")

    def _indexed(self, node: Name) -> Value:
        value = self.lookup(node)
        keys = self.keys_of(node.name)
        count = len(node.indices) if keys and isinstance(value, Expr) else len(keys)  # groups come before components
        columns = other_columns(node.indices[:count], keys)
        labels = {} if columns else picked_group(node, node.indices[:count], keys)
        for index in node.indices[count:]:
            if isinstance(value, Expr):
                raise node.place.error(f"{node.name} has no groups or components there, so drop the brackets.")
            value = value[self._position(node.name, index, len(value))]
        if columns:
            return _each(node.place, lambda e: self._viewed(node, self.by_group(node.name, e), columns), value)
        return _each(node.place, lambda e: self._pick(self.by_group(node.name, e), labels), value) if labels else value

    def by_group(self, name: str, e: Expr) -> Expr:
        """The value of this name, with a symbol for each covariate of its groups."""
        return e

    def _viewed(self, node: Name, e: Expr, columns: Mapping[str, str]) -> Expr:
        def rule(part: Expr) -> Expr | None:
            keys = self.keys_of(part.name) if part.op == "sym" else ()
            others = tuple(columns.get(key, key) for key in keys)
            return None if others == keys else self.view(node, part, others)

        return build.rewrite(e, rule)

    def view(self, node: Name, parameter: Expr, keys: tuple[str, ...]) -> Expr:
        """The symbol for a grouped parameter, in the group that these other columns name."""
        name = view_name(parameter.name, keys)
        if not self.keys_of(name):
            raise node.place.error(
                f"the model does not index {node.name} by {' and '.join(keys)}. "
                f"To pick one group, give its quoted label, as in {node.name}[{', '.join(map(repr, keys))}]."
            )
        return build.symbol(name, parameter.nonnegative)

    def _position(self, name: str, index: Node, size: int) -> int:
        labels = self.labels.get(name, ())
        if isinstance(index, Label) and labels:
            if index.text not in labels:
                advice = near_miss(index.text, labels) or f" It has {listed(labels)}."
                raise index.place.error(f"{name} has no label {index.text!r}.{advice}")
            return labels.index(index.text)
        if not (isinstance(index, Number) and index.value.denominator == 1 and index.value < size):
            raise index.place.error(f"{name} has components numbered from 0 to {size - 1}.")
        return int(index.value)

    def _pick(self, e: Expr, labels: Mapping[str, str | float]) -> Expr:
        """Put a symbol of its own in place of each grouped parameter, for its value in the labelled group."""

        def rule(part: Expr) -> Expr | None:
            keys = self.keys_of(part.name) if part.op == "sym" else ()
            if not keys:
                return None
            pick = Pick(part.name, tuple(labels[key] for key in keys))
            name = f"{part.name}[{', '.join(map(repr, pick.labels))}]"
            self.picks[name] = pick
            return build.symbol(name, part.nonnegative)

        return build.rewrite(e, rule)


_INVERSES: dict[str, Callable[[Expr], Expr]] = {"-": Expr.__neg__, "/": lambda e: e**-1}


def _elapsed(*terms: Expr) -> Expr:
    days = build.add(*terms)
    if isinstance(days.value, Fraction):
        return build.const(Fraction(round(days.value * MICROSECONDS_A_DAY), MICROSECONDS_A_DAY))
    return call("elapsed", days)


def _logical(op: str, *operands: Expr) -> Expr:
    return truth(call(op, *operands))


def view_name(parameter: str, keys: tuple[str, ...]) -> str:
    return f"{parameter}[{', '.join(keys)}]"


def other_columns(indices: Sequence[Node], keys: tuple[str, ...]) -> dict[str, str]:
    """The column that stands for each key, if the brackets hold others than the keys, as in `s[home]`."""
    names = tuple(each.name for each in indices if isinstance(each, Name) and not each.indices and _label(each) is None)
    if not len(set(names)) == len(indices) == len(keys) or set(names) == set(keys):
        return {}
    return dict(zip(keys, names, strict=True))


def picked_group(node: Name, indices: Sequence[Node], keys: tuple[str, ...]) -> dict[str, str | float]:
    """The group that the brackets pick, by key column. Empty if they only repeat the keys."""
    if tuple(index.name if isinstance(index, Name) else None for index in indices) == keys:
        return {}
    labels = [label for label in map(_label, indices) if label is not None]
    if not len(labels) == len(indices) == len(keys):
        example = ", ".join(f"'{letter}'" for letter in "ABCDEFGH"[: len(keys)])
        raise node.place.error(
            f"{node.name} has a value for each {' and '.join(keys)}. Write {node.name}[{', '.join(keys)}], "
            f"or pick one group by its quoted label, as in {node.name}[{example}]."
        )
    return dict(zip(keys, labels, strict=True))


def _label(node: Node) -> str | float | None:
    match node:
        case Label():
            return node.text
        case Number(value=value) | Unary(operator="-", operand=Number(value=value)):
            signed = value if isinstance(node, Number) else -value
            return math.floor(signed) if signed.denominator == 1 else float(signed)  # a long id keeps every digit
        case Name(name="true" | "True" | "false" | "False"):
            return node.name.lower() == "true"
    return None


def _each(place: Place, function: Callable[..., Expr], *values: Value) -> Value:
    """Apply a function component by component, repeating single numbers."""
    lengths = sorted({len(value) for value in values if isinstance(value, tuple)})
    if not lengths:
        return function(*values)
    if len(lengths) > 1:
        raise place.error(f"these vectors differ in length: {lengths[0]} and {lengths[1]}.")
    return tuple(
        _each(place, function, *[v[i] if isinstance(v, tuple) else v for v in values]) for i in range(*lengths)
    )


def _dot(place: Place, left: Value, right: Value) -> Value:
    if isinstance(left, Expr) or isinstance(right, Expr):
        raise place.error("'@' needs a matrix or a list on its left and a vector on its right, as in [x1, x2] @ b.")
    if isinstance(left[0], tuple):
        return tuple(_dot(place, row, right) for row in left)
    if len(left) != len(right):
        raise place.error(f"the left side of '@' has {len(left)} columns, but the right has {len(right)} components.")
    products: Sequence[Value] = [_each(place, build.mul, a, b) for a, b in zip(left, right, strict=True)]
    return _each(place, build.add, *products)

"""A formula's response and variables, read against the data as numbers or as factors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from propto.algebra import build
from propto.algebra.printing import number_text
from propto.data.columns import EXACT_INTEGERS, FLAGS
from propto.errors import DataError
from propto.language.formula import Formula
from propto.language.syntax import Call, Chain, Items, Label, Name, Node, Number, Unary, walk
from propto.language.writing import name_of, written, written_name
from propto.model.expressions import CONSTANTS, listed
from propto.regression.design import Piece, Variable, cleaned
from propto.regression.survey import Given, Kinds, Survey

_MOST_CATEGORIES = 50


def column_text(name: str) -> str:
    is_plain = name not in CONSTANTS and cleaned(name) == name
    return written_name(name) if is_plain else "`" + name.replace("`", "``") + "`"


def operand(node: Node) -> str:
    """As model text, in brackets if it has operators."""
    return column_text(node.name) if isinstance(node, Name) and node.backticks else name_of(node)


def _is_factor_call(node: Node) -> bool:
    return isinstance(node, Call) and node.name == "factor"


def _column_in(node: Node) -> Name:
    """That of `x`, `factor(x)` or `factor(x, levels=[...])`."""
    if isinstance(node, Call) and len(node.arguments) == 1 and node.keywords.keys() <= {"levels"}:
        node = node.arguments[0]
    if not isinstance(node, Name):
        raise node.place.error("factor takes one column, as in factor(dose) or factor(dose, levels=['low', 'high']).")
    return node


def _columns_in(nodes: Sequence[Node]) -> Iterator[Name]:
    for node in walk(*nodes):
        if _is_factor_call(node):
            yield _column_in(node)
        if isinstance(node, Name) and node.indices:
            raise node.place.error("a formula takes whole columns. For an effect of each group, write (1 | g).")
        if isinstance(node, Name) and (node.backticks or node.name not in CONSTANTS):
            yield node


def _spelt(label: Any) -> str:
    return number_text(label) if isinstance(label, float) else str(label)


def _in_a_name(label: Any) -> str:
    """To seven digits, so that a 32-bit 0.1 is named as any other."""
    return cleaned(f"{label:.7g}" if isinstance(label, float) else str(label))


class Variables:
    def __init__(self, formula: Formula, given: Given, family: str) -> None:
        response = formula.response
        if isinstance(response, Name):
            response = replace(response, backticks=True)
        others = [*formula.additions.values(), *formula.offsets]
        columns = [*_columns_in([response, *formula.variables.values(), *others, *formula.keys])]
        self._kinds = kinds = Kinds(given, columns)
        self.used = {node.name for node in columns}
        self.columns = kinds.columns
        self._refuse_circles(response, [*formula.variables.values(), *formula.offsets, *formula.keys])

        for node in formula.smooths.values():
            if kinds.holds_dates(node.name):  # its straight part is in days from the first
                formula.variables[written(node)] = Chain(
                    node.place, (node, Call(node.place, "min", (node,), {})), ("-",)
                )
            elif kinds.is_text(node.name):
                raise node.place.error(f"s needs numbers or dates, but {column_text(node.name)} is text.")
        factors = [node for node in formula.variables.values() if self._is_factor(node)]
        is_column = isinstance(response, Name) or _is_factor_call(response)
        if family == "ordinal" and not is_column:
            raise response.place.error("an ordinal response must be one column.")
        if family == "ordinal" or (family == "bernoulli" and is_column and self._is_factor(response)):
            factors.append(response)
        keys = [_column_in(node).name for node in factors]
        numeric = {key for key in keys if not kinds.is_text(key) and not kinds.holds_dates(key)}
        numbers = [node for node in (response, *formula.variables.values(), *others) if node not in factors]
        keys += [node.name for node in formula.keys]
        self.survey = Survey(given, numbers, [*dict.fromkeys(keys)], numeric)

        self.by_name = {name: self._variable(node, node in factors) for name, node in formula.variables.items()}
        self.labels: list[str] = []
        """Those of an ordinal response, in order, as model text."""
        if response not in factors:
            self.response = self._variable(response, False).pieces[0]
        elif family == "ordinal":
            self.response = self._ordinal(response)
        else:
            self.response = self._binary(response)
        sizes = [node for name, node in formula.additions.items() if name != "cens"]
        if isinstance(response, Name) and any(node.name == response.name for node in _columns_in(sizes)):
            # As in `yes | trials(yes + no)`. A variable's law cannot use its own value, but an expression's may.
            self.response = self.response._replace(text=f"(1 * {self.response.text})")

    def _refuse_circles(self, response: Node, predictors: Sequence[Node]) -> None:
        if not (own := {node.name for node in _columns_in([response])}):
            raise response.place.error("the response must use a column of the data.")
        for node in _columns_in(predictors):
            if own == {node.name}:
                raise node.place.error(f"{node.name} is the response, so it cannot also predict it.")

    def _is_factor(self, node: Node) -> bool:
        if isinstance(node, Name) and self._kinds.holds_dates(node.name):
            name = column_text(node.name)
            raise node.place.error(
                f"{name} holds dates. For a trend in days write I({name} - '2024-01-31'), or else factor({name})."
            )
        return _is_factor_call(node) or (isinstance(node, Name) and self._kinds.is_text(node.name))

    def _variable(self, node: Node, is_factor: bool) -> Variable:
        if not is_factor:
            name = cleaned(node.name if isinstance(node, Name) else written(node))
            return Variable(node.place, (Piece(name, operand(node), self.survey.values[node]),))
        column, levels = _column_in(node).name, self._levels(node)
        if len(levels) < 2:
            raise DataError(f"{column} is {levels[0]!r} in every row that is used, so it has nothing to compare.")
        return Variable(node.place, tuple(self._flag(column, label) for label in levels), column)

    def _flag(self, column: str, label: Any) -> Piece:
        return Piece(
            f"{cleaned(column)}_{_in_a_name(label)}",
            f"({column_text(column)} == {_literal(label)})",
            build.is_label(build.symbol(column), _spelt(label)),
        )

    def _levels(self, node: Node) -> list[Any]:
        """The labels that the rows have: sorted, but after any that `levels=` lists."""
        column = _column_in(node).name
        labels = self.survey.labels[column]
        found = labels.astype(str).tolist() if labels.dtype.kind == "M" else labels.tolist()
        if not isinstance(node, Call) or "levels" not in node.keywords:
            return list(found)
        items, by_text = node.keywords["levels"], {_spelt(label): label for label in found}
        first = []
        for item in items.items if isinstance(items, Items) else [items]:
            text = item.text if isinstance(item, Label) else written(item)
            if isinstance(item.operand if isinstance(item, Unary) else item, Number) and "not" not in text:
                text = text if text in by_text else _spelt(float(text))
            if text not in by_text:
                raise item.place.error(f"no row that is used has this label. {column} has {listed([*by_text])}.")
            first.append(by_text[text])
        return list(dict.fromkeys([*first, *found]))

    def _binary(self, node: Node) -> Piece:
        """The second of two labels is a success."""
        column, levels = _column_in(node).name, self._levels(node)
        if isinstance(node, Name) and all(str(label).lower() in FLAGS for label in levels):
            flags = [self._flag(column, label).value for label in levels if FLAGS[label.lower()]]
            return Piece(column, column_text(column), build.add(build.ZERO, *flags))
        if len(levels) != 2:
            raise DataError(
                f"A bernoulli response needs two labels, but {column} has {listed(levels)}. Say which is a success, "
                f"as in {self._flag(column, levels[-1]).text} ~ ..."
            )
        return self._flag(column, levels[1])

    def _ordinal(self, node: Node) -> Piece:
        column, levels = _column_in(node).name, self._levels(node)
        items = node.keywords.get("levels") if isinstance(node, Call) else None
        order, by_text = self._kinds.order(column), {_spelt(label): label for label in levels}
        if order and not items:
            levels = [by_text[text] for text in order if text in by_text]
        elif isinstance(levels[0], str) and not (isinstance(items, Items) and len(items.items) == len(levels)):
            raise node.place.error(
                f"{column} is text, so list all its labels from lowest to highest, as in "
                f"factor({column_text(column)}, levels=[{listed(levels)}])."
            )
        if not 2 <= len(levels) <= _MOST_CATEGORIES:
            raise DataError(
                f"An ordinal response needs 2 to {_MOST_CATEGORIES} values, but {column} has {len(levels)}."
            )
        self.labels = [*map(_literal, levels)]
        return Piece(column, column_text(column), build.ZERO)


def _literal(label: Any) -> str:
    if isinstance(label, str) and "\n" in label:
        raise DataError(f"The label {label!r:.80} has a line break, which model text cannot hold. Replace it.")
    if isinstance(label, str) or abs(label) >= EXACT_INTEGERS:
        return "'" + _spelt(label).replace("'", "''") + "'"
    return number_text(float(label))

"""Tokens to a syntax tree, by precedence climbing."""

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from propto.errors import ModelError, ProptoError
from propto.language import limits, syntax
from propto.language.syntax import PRECEDENCE, Call, Chain, Items, Label, Name, Node, Number, Place, Statement, Unary
from propto.language.tokens import Token, tokens
from propto.language.writing import name_of, written

_NAMES = ("name", "column")


def parse(text: str) -> tuple[Statement, ...]:
    """The statements of a model, in the order of its text."""
    return Parser(text).model()


def parse_expression(text: str) -> Node:
    """One expression, such as `pB / pA - 1`."""
    parser = Parser(text)
    parser.skip_breaks()
    node = parser.expression()
    parser.skip_breaks()
    parser.expect("end", "an operator or the end of the expression")
    return node


class Parser:
    def __init__(self, text: str, formula: bool = False) -> None:
        self._text = text
        self._tokens = tokens(text, formula)
        self._at = 0
        self._depth = 0

    @property
    def _next(self) -> Token:
        return self._tokens[self._at]

    @property
    def _place(self) -> Place:
        return Place(self._text, self._next.offset)

    def _take(self) -> Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def _accept(self, kind: str) -> bool:
        found = self._next.kind == kind
        self._at += found
        return found

    def expect(self, kind: str, wanted: str) -> None:
        if not self._accept(kind):
            raise self._unexpected(wanted)

    def skip_breaks(self) -> None:
        while self._accept("break"):
            pass

    def _unexpected(self, wanted: str) -> ProptoError:
        token, before = self._next, self._tokens[self._at - 1]
        found = "the end of the statement" if token.kind in ("break", "end") else repr(token.text[:40])
        advice = ""
        if token.kind == "=":
            advice = " To compare, write '=='."
        elif token.kind in _NAMES and before.kind != "name" and self._tokens[self._at + 1].kind == "~":
            advice = " Separate statements with ';' or a new line."
        elif token.kind == before.kind == "name":
            advice = f" A column name with spaces goes in backticks, as in `{before.text} {token.text}`."
        elif token.kind in ("name", "(") and before.kind in ("number", ")"):
            advice = " To multiply, write '*'."
        return self._place.error(f"expected {wanted}, but found {found}.{advice}")

    def model(self) -> tuple[Statement, ...]:
        statements: list[Statement] = []
        self.skip_breaks()
        while self._next.kind != "end":
            if len(statements) >= limits.STATEMENTS:
                raise self._place.error(f"a model may have at most {limits.STATEMENTS:,} statements.")
            statements += _for_each_effect(self._statement())
            if self._next.kind != "end":
                self.expect("break", "an operator or the end of the statement")
            self.skip_breaks()
        if not statements:
            raise ModelError("The model is empty. Write statements such as 'p ~ Beta(1, 1); x ~ Bernoulli(p)'.")
        return tuple(statements)

    def _statement(self) -> Statement:
        place = self._place
        if self._accept("["):
            columns = Items(place, self._items())
            self.expect("~", "'~' after a list of columns")
            return self._distributed(place, written(columns), (), columns)
        if self._starts_with_expression():
            left = self.expression()
            self.expect("~", "an operator or '~'")
            if isinstance(left, Name) and not left.indices:
                return self._distributed(place, left.name, ())
            return replace(self._distributed(place, name_of(left), ()), observed=left)
        name = self._name("a name to start the statement")
        keys: list[str] = []
        if self._accept("["):
            keys = [self._name("the name of a column that holds groups") for _ in self._until("]")]
            if not keys or len(set(keys)) < len(keys):
                raise place.error("the brackets must name one or more different columns, as in theta[store].")
        if self._accept("="):
            return Statement(place, name, tuple(keys), "=", self.expression())
        self.expect("~", "'~' or '='")
        return self._distributed(place, name, tuple(keys))

    def _starts_with_expression(self) -> bool:
        """Whether the statement is like `log(y) ~ ...` or `y / 1000 ~ ...`."""
        ahead = self._tokens[self._at :]
        if ahead[0].kind in _NAMES and ahead[1].kind != "(" and ahead[1].kind not in PRECEDENCE:
            return False
        return ahead[0].kind != "~" and next(t.kind for t in ahead if t.kind in ("~", "break", "end")) == "~"

    def _distributed(self, place: Place, name: str, keys: tuple[str, ...], columns: Items | None = None) -> Statement:
        value = self.expression()
        return Statement(place, name, keys, "~", value, self.expression() if self._accept("if") else None, columns)

    def _name(self, wanted: str) -> str:
        if self._next.kind not in _NAMES or not self._next.text:
            raise self._unexpected(wanted)
        return self._take().text

    def _until(self, closing: str) -> Iterator[None]:
        """Stops once at each item of a list with commas, for the caller to read it."""
        while not self._accept(closing):
            yield
            if self._next.kind != closing:
                self.expect(",", f"',' or '{closing}'")

    def expression(self, lowest: int = syntax.OR) -> Node:
        self._depth += 1
        if self._depth > limits.DEPTH:
            raise self._place.error(f"an expression may be nested at most {limits.DEPTH} deep.")
        place, node = self._place, self._operand(lowest)
        while (level := PRECEDENCE.get(self._next.kind, -1)) >= lowest:
            operands, operators = [node], []
            while PRECEDENCE.get(self._next.kind) == level:
                operators.append(self._take().kind)
                operands.append(self.expression(syntax.NEGATION if level == syntax.POWER else level + 1))
            node = Chain(place, tuple(operands), tuple(operators))
        self._depth -= 1
        return node

    def _operand(self, lowest: int) -> Node:
        place = self._place
        if lowest <= syntax.NOT and self._accept("not"):
            return Unary(place, "not", self.expression(syntax.NOT))
        if self._accept("-"):
            return Unary(place, "-", self.expression(syntax.NEGATION))
        if self._accept("+"):
            return self.expression(syntax.NEGATION)
        if self._accept("("):
            node = self.expression()
            self.expect(")", "an operator or ')'")
            return node
        if self._accept("["):
            return Items(place, self._items())
        if self._next.kind == "number":
            return _number(place, self._take().text.replace("−", "-"))
        if self._next.kind == "label":
            return Label(place, self._take().text)
        backticks = self._next.kind == "column"
        name = self._name("a number, a name or '('")
        if not backticks and self._accept("("):
            return self._call(place, name)
        return Name(place, name, self._items() if self._accept("[") else (), backticks)

    def _items(self) -> tuple[Node, ...]:
        if self._next.kind == "]":
            raise self._unexpected("at least one item in the brackets")
        return tuple(self.expression() for _ in self._until("]"))

    def _call(self, place: Place, name: str) -> Call:
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        for _ in self._until(")"):
            if self._next.kind == "name" and self._tokens[self._at + 1].kind == "=":
                if self._next.text in keywords:
                    raise self._place.error(f"{self._next.text}= is given twice.")
                keyword = self._take().text
                self._take()
                keywords[keyword] = self.expression()
            elif keywords:
                raise self._place.error("an argument without a keyword cannot follow one that has a keyword.")
            else:
                arguments.append(self.expression())
        return Call(place, name, tuple(arguments), keywords)


def _for_each_effect(statement: Statement) -> list[Statement]:
    """A list of grouped names declares them. Any other list is of columns."""
    items = statement.columns.items if statement.columns else ()
    keys = [_keys_of(item) for item in items]
    if not any(keys):
        return [statement]
    for item, own in zip(items, keys, strict=True):
        if not own or own != keys[0] or len(set(own)) < len(own):
            raise item.place.error("correlated effects need the same groups in their brackets, as in [a[g], b[g]].")
    names = tuple(item for item in items if isinstance(item, Name))
    return [replace(statement, place=n.place, name=n.name, keys=keys[0], columns=None, among=names) for n in names]


def _keys_of(node: Node) -> tuple[str, ...]:
    indices = node.indices if isinstance(node, Name) else ()
    keys = tuple(each.name for each in indices if isinstance(each, Name) and not each.indices)
    return keys if len(keys) == len(indices) else ()


def _number(place: Place, text: str) -> Number:
    if len(text) > limits.DIGITS:
        raise place.error(f"a number may have at most {limits.DIGITS} digits.")
    if not text.lower().partition("e")[0].strip("0._"):
        return Number(place, Fraction(0), text)
    if not 0 < float(text) < math.inf:
        raise place.error("a number's size must lie between 5e-324 and 1.7e308. For infinity, write inf.")
    return Number(place, Fraction(text), text)

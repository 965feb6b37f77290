"""A regression formula, such as `y ~ a * b + (1 | g)`, as its response and its terms.

The notation is Wilkinson and Rogers', with lme4's bars. A term is a set of variables, `+` and `-` add and remove
terms, and `:` joins each term on its left with each on its right. A variable is a column or a call, and inside a
call the model language's own expressions apply.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from propto.errors import ModelError
from propto.language import limits
from propto.language.parser import Parser
from propto.language.syntax import Call, Name, Node, Place
from propto.language.writing import written

Term: TypeAlias = tuple[str, ...]
"""The names of the variables that are multiplied. The intercept has none."""

MOST_COEFFICIENTS = 300
_ADDITIONS = ("trials", "cens", "se")
_ELSEWHERE = {
    **dict.fromkeys(("te", "t2", "bs", "ns", "gp"), "For a smooth curve in one column, write s(x)."),
    **dict.fromkeys(("C", "as.factor"), "Write factor(x)."),
    "poly": "Write the powers out, as in x + I(x^2).",
    "scale": "Write I((x - mean(x)) / sd(x)).",
    "cbind": "Write successes | trials(successes + failures).",
    "Surv": "Write time | cens(flag), where the flag is true if the event was not seen.",
    "weights": "Give the column as the option weights.",
    "relevel": "Write factor(x, levels=['reference', 'other']).",
}


class Grouping(NamedTuple):
    """`(terms || keys)`"""

    terms: tuple[Term, ...]
    keys: tuple[str, ...]
    place: Place
    correlated: bool  # written with one bar


@dataclass
class Formula:
    response: Node
    additions: dict[str, Node] = field(default_factory=dict)  # by "trials", "cens" or "se"
    terms: tuple[Term, ...] = ()
    offsets: list[Node] = field(default_factory=list)
    smooths: dict[str, Name] = field(default_factory=dict)  # the columns of `s(x)`, which also adds the term `x`
    groupings: list[Grouping] = field(default_factory=list)
    variables: dict[str, Node] = field(default_factory=dict)  # by their names in terms
    keys: list[Name] = field(default_factory=list)


def parse_formula(text: str) -> Formula:
    if not isinstance(text, str):
        raise ModelError(f"A formula is text, such as 'y ~ x + (1 | g)', not {type(text).__name__}.")
    if dot := re.search(r"~\s*(\.)\s*($|[-+*^])", text):
        raise Place(text, dot.start(1)).error("a formula has no '.' for all other columns. Name them, as in y ~ a + b.")
    return _FormulaParser(text).formula()


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[str], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
    return list(found.values())


class _FormulaParser(Parser):
    def __init__(self, text: str) -> None:
        super().__init__(text, formula=True)
        self._tokens = [token for token in self._tokens if token.kind != "break" or token.text == ";"]
        if self._next.kind in ("~", "end"):
            raise self._place.error("a formula starts with its response, as in y ~ x.")
        self._formula = Formula(self.expression())

    def formula(self) -> Formula:
        formula = self._formula
        more = self._accept("|")
        while more:
            self._addition()
            more = self._accept("+")
        self.expect("~", "'~'")
        formula.terms = self._predictor(outermost=True)
        if self._next.kind in ("|", "||"):
            raise self._place.error("a grouping goes in brackets, as in y ~ x + (1 | g).")
        self.expect("end", "'+' or the end of the formula")
        varying = [term for each in formula.groupings for term in each.terms]
        used = {name for term in (*formula.terms, *varying) for name in term}
        used.update(map(written, formula.smooths.values()))
        formula.variables = {name: node for name, node in formula.variables.items() if name in used}
        return formula

    def _call(self, place: Place, name: str) -> Call:
        if name in _ELSEWHERE:
            raise place.error(f"a formula has no {name}(). {_ELSEWHERE[name]}")
        return super()._call(place, name)

    def _operand(self, lowest: int) -> Node:
        return self._only_argument("I") if self._is_call_of("I") else super()._operand(lowest)

    def _only_argument(self, name: str) -> Node:
        place = self._place
        self._take()
        self.expect("(", "'('")
        node = self._call(place, name)
        if len(node.arguments) != 1 or node.keywords:
            raise place.error(f"{name} takes 1 argument, without keywords.")
        return node.arguments[0]

    def _addition(self) -> None:
        name, additions = self._next.text, self._formula.additions
        if self._next.kind != "name" or name not in _ADDITIONS:
            raise self._place.error(f"expected trials(n), cens(flag) or se(s). {_ELSEWHERE.get(name, '')}".rstrip())
        if name in additions:
            raise self._place.error(f"{name} is given twice.")
        additions[name] = self._only_argument(name)

    def _predictor(self, outermost: bool = False) -> tuple[Term, ...]:
        """With the intercept unless it is removed, and with main effects before their interactions."""
        return tuple(sorted(self._sum([()], outermost), key=len))

    def _sum(self, terms: list[Term], outermost: bool = False) -> list[Term]:
        self._depth += 1
        if self._depth > limits.DEPTH:
            raise self._place.error(f"a formula may be nested at most {limits.DEPTH} deep.")
        sign = self._take().kind if self._next.kind in ("+", "-") else "+"
        while True:
            place = self._place
            if sign == "+" and self._accept("-"):
                sign = "-"
            if outermost and sign == "+" and self._is_call_of("offset"):
                self._formula.offsets.append(self._only_argument("offset"))
            elif outermost and sign == "+" and self._is_call_of("s"):
                terms = self._counted(place, [*terms, self._smooth()])
            elif outermost and sign == "+" and self._is_grouping():
                self._grouping()
            else:
                is_zero = self._next[:2] == ("number", "0") and self._accept("number")
                found = [()] if is_zero else self._product()
                removed = {*map(frozenset, found)} if (sign == "-") != is_zero else set()
                terms = [term for term in self._counted(place, terms + found) if frozenset(term) not in removed]
            if self._next.kind not in ("+", "-"):
                self._depth -= 1
                return terms
            sign = self._take().kind

    def _smooth(self) -> Term:
        self._at += 2
        column = Name(self._place, self._name("a column"), backticks=True)
        if not self._accept(")"):
            raise self._place.error(
                "s takes one column, and finds its own smoothness. For a curve in an expression, add that as a column. "
                "For one in each group, edit the model's text to f[g, x] ~ Smooth(sd)."
            )
        return self._variable(self._formula.smooths.setdefault(column.name, column))

    def _is_call_of(self, name: str) -> bool:
        return self._next[:2] == ("name", name) and self._tokens[self._at + 1].kind == "("

    def _is_grouping(self) -> bool:
        depth = 0
        for at in range(self._at, len(self._tokens)):
            kind = self._tokens[at].kind
            depth += (kind == "(") - (kind == ")")
            if depth <= 0 or (depth == 1 and kind in ("|", "||")):
                break
        return depth == 1

    def _grouping(self) -> None:
        self._take()
        terms, place = self._predictor(), self._place
        correlated = self._accept("|")
        if not correlated:
            self.expect("||", "'+' or '|'")
        if not terms:
            raise place.error("nothing is left to vary by group. For an intercept, write (1 | g).")
        keys: dict[str, None] = {}
        while True:
            key = Name(self._place, self._name("the name of a column that holds groups"), backticks=True)
            self._formula.keys.append(key)
            keys[key.name] = None
            if not self._accept(":"):
                self._formula.groupings.append(Grouping(terms, tuple(keys), place, correlated))
                if not self._accept("/"):
                    return self.expect(")", "':', '/' or ')'")

    def _counted(self, place: Place, terms: Iterable[Term]) -> list[Term]:
        if len(distinct := _distinct(terms)) > MOST_COEFFICIENTS:
            raise place.error(f"a formula may have at most {MOST_COEFFICIENTS} terms.")
        return distinct

    def _product(self) -> list[Term]:
        place, terms = self._place, self._interaction()
        while self._next.kind in ("*", "/"):
            crossed, right = self._take().kind == "*", self._interaction()
            left = [(), *terms] if crossed else [sum(terms, ())]
            terms = self._counted(place, terms + [a + b for a in left for b in right])
        return terms

    def _interaction(self) -> list[Term]:
        place, terms = self._place, self._power()
        while self._accept(":"):
            right = self._power()
            terms = self._counted(place, (a + b for a in terms for b in right))
        return terms

    def _power(self) -> list[Term]:
        """`(a + b + c)^2` has the interactions up to that order."""
        terms = base = self._atom()
        place = self._place
        if self._accept("^"):
            if len(base) < 2 or self._next.kind != "number" or self._next.text not in [*"123456789"]:
                raise place.error("for a power, write I(x^2). Outside I(), ^ crosses terms, as in (a + b + c)^2.")
            for _ in range(int(self._take().text) - 1):
                terms = self._counted(place, (a + b for a in terms for b in base))
        return terms

    def _atom(self) -> list[Term]:
        place = self._place
        if self._is_call_of("offset") or self._is_call_of("s") or self._is_grouping():
            raise place.error("an offset, a smooth or a grouping can only be added to the whole formula, with '+'.")
        if self._accept("("):
            terms = self._sum([])
            self.expect(")", "'+' or ')' (arithmetic and comparisons go inside I(), as in I(x > 0))")
            return terms
        if self._next.kind == "number":
            if self._take().text != "1":
                raise place.error("the only numbers among terms are 1 and 0. Arithmetic goes in I(), as in I(2 * x).")
            return [()]
        if self._is_call_of("I"):
            node = self._only_argument("I")
        else:
            is_plain, name = self._next.kind == "name", self._name("a column, a function or '('")
            node = self._call(place, name) if is_plain and self._accept("(") else Name(place, name, backticks=True)
        return [self._variable(node)]

    def _variable(self, node: Node) -> Term:
        self._formula.variables.setdefault(written(node), node)
        return (written(node),)

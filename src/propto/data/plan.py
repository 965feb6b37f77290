"""A request, restated in numbers alone and compiled once."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any
from zlib import crc32

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.program import Program, evaluate
from propto.caching import cached_property
from propto.data.columns import EXACT_INTEGERS, rounded
from propto.data.request import AskedMoments, Request, Tally
from propto.model.structure import Rule


def presence(name: str) -> str:
    """The symbol that is 1 where this one has a value."""
    return f"\0present {name}"


class RowPlan:
    """The request's expressions, with each comparison to a label replaced by a column of 1, 0 or missing."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.matches: dict[str, tuple[str, str]] = {}  # symbol -> (column, label)
        numeric = self.numeric
        self.condition, self.censored = numeric(request.condition), numeric(request.censored)
        self.rules = [Rule(numeric(rule.holds), rule.needs, self._supplied(rule.shown)) for rule in request.rules]
        self._operands = numeric(request.definition).free if request.definition else None
        self.sums, self.minima = [*map(numeric, request.sums)], [*map(numeric, request.minima)]
        self.moments = [AskedMoments(numeric(m.weight), (*map(numeric, m.values),)) for m in request.moments]
        self.tallies = [Tally(numeric(t.weight), (*map(numeric, t.values),), t.grouped) for t in request.tallies]
        self.context = {role: numeric(e) for role, e in request.context.items()}
        self.excluded = _certainly(self.condition, False)
        self.exclusion = Program([self.excluded])
        self.outputs = list(dict.fromkeys(self._expressions()))
        self.program = Program(self.outputs)

        mentioned = self.condition.free.union(*[e.free for e in self.outputs], self._operands or ())
        mentioned = mentioned.difference(self.matches)
        compared = {column for column, _ in self.matches.values()}
        self.numbers = [
            *dict.fromkeys(
                [*(name for name in self._supplied(request.columns) if name not in compared), *sorted(mentioned)]
            )
        ]
        self.names = [*dict.fromkeys([*self.numbers, *sorted(compared), *request.keys])]
        self.identity = self._identity()
        self.observed = [symbol for symbol, _ in self.identity]
        by_row = [*(name for name in self.numbers if name in request.columns), *self.matches]
        self.covariates = [symbol for symbol in by_row if symbol not in self.observed]

    def column_of(self, symbol: str) -> str:
        return self.matches[symbol][0] if symbol in self.matches else symbol

    def thresholds(self, name: str, dtype: Any, scalars: Mapping[str, Any]) -> dict[float, float]:
        """The constants that a column of narrow floats is compared with, by the values that it would hold for them."""
        sides = [b for a, b in self._compared if a.op == "sym" and a.name == name and b.free <= scalars.keys()]
        numbers = sorted(float(evaluate(side, scalars)) for side in sides)
        return {held: number for number in numbers if (held := rounded(number, dtype)) != number}

    @cached_property
    def _compared(self) -> set[tuple[Expr, ...]]:
        parts = (part for e in (self.condition, *self.outputs) for part in e.walk() if part.op in ("lt", "le", "eq"))
        return {pair for part in parts for pair in (part.args, part.args[::-1])}

    def _supplied(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """With an observed expression's operands in its place."""
        own, definition = self.request.name, self.request.definition
        if definition is None:
            return names
        return tuple(dict.fromkeys(n for name in names for n in (sorted(definition.free) if name == own else [name])))

    def numeric(self, e: Expr) -> Expr:
        """Any comparison with a label that is new to the plan joins its `matches`."""
        if definition := self.request.definition:
            e = build.substitute(e, {self.request.name: build.call("hold", definition)})

        def symbol_for(match: Expr) -> Expr | None:
            match = self._of_a_long_id(match) or match
            if match.op != "is":
                return None
            name = f"({match})"
            self.matches[name] = match.args[0].name, match.value
            return build.symbol(name, nonnegative=True)

        return build.rewrite(e, symbol_for)

    def _of_a_long_id(self, e: Expr) -> Expr | None:
        """An equality with a whole number that floats would confuse with its neighbours, as one with a label."""
        for column, number in (e.args, e.args[::-1]) if e.op == "eq" else ():
            is_input = column.op == "sym" and column.name in self.request.columns[1:]
            if is_input and build.is_whole(number) and abs(number.value) >= EXACT_INTEGERS:
                return build.is_label(column, str(number.value))
        return None

    def _expressions(self) -> Iterator[Expr]:
        yield self.censored
        yield from (rule.holds for rule in self.rules)
        yield from (*self.sums, *self.minima, *self.context.values())
        weighted: list[AskedMoments | Tally] = [*self.moments, *self.tallies]
        for each in weighted:
            yield from (each.weight, *each.values)

    def _identity(self) -> list[tuple[str, float]]:
        """The symbols that hold the observed value, with the factors that combine them into one number."""
        name = self.request.name
        if name in self.numbers:
            return [(name, 1.0)]
        if self._operands:  # back ends agree on these to the bit, though not on a logarithm
            parts = [each for each in self._operands if self.column_of(each) in self.request.columns]
            parts = parts or [*self._operands]
            if len(parts) == 1:
                return [(parts[0], 1.0)]
        else:
            parts = [symbol for symbol, (column, _) in self.matches.items() if column == name]
            parts += [symbol for symbol in self.numbers if symbol.startswith(f"{name}[") or name.startswith("[")]
        return [(symbol, 1 + crc32(symbol.encode(errors="replace")) / 2**32) for symbol in sorted(parts)]


def _certainly(condition: Expr, truth: bool) -> Expr:
    """1 where the condition has this truth value whatever the missing values are."""
    if condition.op == "not":
        return _certainly(condition.args[0], not truth)
    if condition.op in ("and", "or"):
        every = (condition.op == "and") == truth
        return build.call("and" if every else "or", *[_certainly(arg, truth) for arg in condition.args])
    false = build.call("eq", condition, 0)
    known = [build.symbol(presence(name)) for name in sorted(condition.free)]
    return build.call("and", build.call("not", false) if truth else false, *known)


@lru_cache(maxsize=512)
def plan_for(request: Request) -> RowPlan:
    return RowPlan(request)

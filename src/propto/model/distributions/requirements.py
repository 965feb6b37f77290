"""What a distribution requires of its arguments and its variable, and who must see to each requirement."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from propto.algebra import build
from propto.algebra.build import ONE, ZERO, call
from propto.algebra.node import CONDITIONS, Expr
from propto.algebra.printing import number_text
from propto.families.family import NONNEGATIVE, POSITIVE, REAL, Domain
from propto.language.syntax import Place
from propto.model.distributions.pieces import is_integer
from propto.model.expressions import truth
from propto.model.known_bounds import Knowledge, number
from propto.model.structure import Range, Rule

FLAG = Domain("a flag: true or false, 1 or 0", 0, 1, whole=True)
TOTAL = Domain("1", 1 - 1e-9, 1 + 1e-9)


class Check(NamedTuple):
    """A value must lie in a domain. Where parameters could put it outside, the model is at fault."""

    value: Expr
    domain: Domain
    needs: str
    place: Place


class Order(NamedTuple):
    """One value must not exceed another. Where parameters could make it do so, the density is 0."""

    small: Expr
    large: Expr
    strict: bool
    needs: str
    place: Place

    @property
    def holds(self) -> Expr:
        return call("lt" if self.strict else "le", self.small, self.large)


def names_in(requirements: Iterable[Check | Order]) -> set[str]:
    """The names in a distribution's arguments, each of which has a requirement."""
    return {name for each in requirements for e in each[:2] if isinstance(e, Expr) for name in e.free}


def _inside(e: Expr, domain: Domain) -> Expr:
    """The condition that a value is in a domain. Data are finite already, so a plain symbol needs no test of that."""
    conditions = [is_integer(e)] if domain.whole else []
    if math.isfinite(domain.lower) or e.op != "sym":
        conditions.append(call("lt" if domain.open_lower or math.isinf(domain.lower) else "le", domain.lower, e))
    if math.isfinite(domain.upper) or e.op != "sym":
        conditions.append(call("lt" if domain.open_upper or math.isinf(domain.upper) else "le", e, domain.upper))
    return call("and", *conditions)


def is_partial(e: Expr) -> bool:
    """Whether this operation itself is undefined for some values that its argument may take."""
    return e.op == "log" or (e.op == "pow" and not build.is_whole(e.args[1]) and not e.args[0].nonnegative)


def _may_not_be_finite(e: Expr) -> bool:
    return any(
        part.op in ("log", "ln", "gamma", "lgamma")
        or isinstance(part.value, float)
        or (part.op == "pow" and (not part.free or not (build.is_whole(part.args[1]) and part.args[1].nonnegative)))
        for part in e.walk()
    )


class RuleBook:
    """Sorts one statement's requirements into rules on the data, ranges of arguments and constraints."""

    def __init__(self, known: Knowledge, condition: Expr = ONE) -> None:
        self._known = known
        self._condition = condition
        self.rules: dict[Expr, Rule] = {}
        self.ranges: list[Range] = []
        self.constraints: list[Expr] = []
        self.signs: dict[str, str] = {}
        """The data that the rules keep from being negative, each with the words of its rule."""

    def require(self, requirement: Check | Order) -> None:
        if isinstance(requirement, Order):
            self._order(requirement)
            return
        value, domain, needs, place = requirement
        self._check_parts(value, needs, place)
        if self._known.involves_parameters(value):
            self._range(requirement)
            return
        self.rule(_inside(value, domain), needs, place, value)
        if value.op == "sym" and domain.lower >= 0:
            self.signs.setdefault(value.name, needs)

    def rule(self, holds: Expr, needs: str, place: Place, *about: Expr) -> None:
        """A condition on the data. One on plain numbers is settled at once."""
        if holds.free:
            shown = dict.fromkeys(name for e in (*about, holds) for name in sorted(e.free))
            self.rules.setdefault(holds, Rule(holds, needs, tuple(shown)))
        elif not number(holds):
            values = " and ".join(number_text(number(e)) for e in about if not e.free)
            raise place.error(f"{needs}, but here {'they are' if len(about) > 1 else 'it is'} {values}.")

    def _check_parts(self, e: Expr, needs: str, place: Place) -> None:
        """Flags must be 1 or 0, and data must be fit for the functions that take them."""
        if not e.args:
            return
        self._flags_in(e, place)
        if self._known.involves_parameters(e):
            for part, used in self._data_parts(e, ONE, set()):
                if _may_not_be_finite(part):
                    holds = call("or", call("not", used), _inside(part, REAL))
                    self.rule(holds, f"{needs}, so {part} must be {REAL.words}", place, part)

    def flag(self, e: Expr, place: Place) -> None:
        """A condition must be a comparison, or be made of flags."""
        self._flag(e, place)
        self._flags_in(e, place)

    def _flags_in(self, e: Expr, place: Place) -> None:
        for part in e.walk():
            if part.op in ("where", "and", "or", "not"):
                for flag in part.args[:1] if part.op == "where" else part.args:
                    self._flag(flag, place)

    def _flag(self, e: Expr, place: Place) -> None:
        if e.op not in CONDITIONS and not self._known.involves_parameters(e):
            self.rule(_inside(e, FLAG), f"{e} must be {FLAG.words}", place, e)

    def _data_parts(self, e: Expr, used: Expr, seen: set[tuple[Expr, Expr]]) -> Iterator[tuple[Expr, Expr]]:
        """The largest parts without parameters, each with the condition on the data under which it is used."""
        if not e.args or (e, used) in seen:
            return
        seen.add((e, used))
        if not self._known.involves_parameters(e):
            yield e, used
        elif e.op == "where" and not self._known.involves_parameters(e.args[0]):
            yield from self._data_parts(e.args[1], call("and", used, truth(e.args[0])), seen)
            yield from self._data_parts(e.args[2], call("and", used, call("not", e.args[0])), seen)
        elif e.op not in CONDITIONS:
            for arg in e.args:
                yield from self._data_parts(arg, used, seen)

    def _range(self, check: Check) -> None:
        value, domain, needs, _ = check
        if domain in (POSITIVE, NONNEGATIVE):
            unknown = build.mul(*filter(self._known.involves_parameters, value.factors))
            if unknown is not value and self._known.within(unknown, domain):
                factor = value / unknown
                self.require(
                    check._replace(value=factor, needs=f"{needs}, and so must {factor}" if factor.free else needs)
                )
                value = unknown
        if domain.whole and domain.lower == 0:  # a negative count is one that the data rule out
            self._constrain(value)
            domain = domain._replace(lower=-math.inf)
        partial = any(is_partial(part) and self._known.involves_parameters(part) for part in value.walk())
        if partial or not self._known.within(value, domain):
            is_open = domain.open_lower and (domain.open_upper or math.isinf(domain.upper))
            self.ranges.append(Range(value, domain.lower, domain.upper, needs, self._condition, is_open, domain.whole))

    def _order(self, order: Order) -> None:
        """The largest of several values is below a bound if each of them is."""
        for small in order.small.args if order.small.op == "max" else (order.small,):
            for large in order.large.args if order.large.op == "min" else (order.large,):
                holds = order._replace(small=small, large=large).holds
                if holds is not ZERO and self._known.involves_parameters(holds):
                    self._constrain(large - small)
                    continue
                self.rule(holds, order.needs, order.place, small, large)
                if large.op == "sym" and small.op == "const" and small.nonnegative:
                    self.signs.setdefault(large.name, order.needs)

    def _constrain(self, slack: Expr) -> None:
        if not self._known.within(slack, NONNEGATIVE) and slack not in self.constraints:
            self.constraints.append(slack)

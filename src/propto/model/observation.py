"""An observed variable's likelihood as parts, with the rules that its rows must keep."""

from propto.algebra.build import INF, MINUS_INF, ONE, ZERO, call, where
from propto.algebra.collect import separate
from propto.algebra.node import CONDITIONS, Expr
from propto.families.family import REAL
from propto.language.syntax import Call, Node
from propto.language.writing import written, written_name
from propto.model.distributions import signatures
from propto.model.distributions.distribution import Distribution
from propto.model.distributions.pieces import Piece, RowCase, cases, support
from propto.model.distributions.reading import title
from propto.model.distributions.requirements import Check, Order, RuleBook
from propto.model.expressions import Translator, truth
from propto.model.known_bounds import Knowledge
from propto.model.structure import Part

_PIECES_LISTED = 12
_ABOUT_ZERO = (
    " (for a value that was rounded to 0, record the limit and use Censored(..., left=flag); "
    "for true zeros, use a Mixture with Point(0); for a shape of exactly 1, write Exponential)"
)
_END_WORDS = {("le", True): "at least", ("lt", True): "above", ("le", False): "at most", ("lt", False): "below"}


def data_only(node: Node, what: str, names: Translator, known: Knowledge) -> Expr:
    e = names.scalar(node)
    if unknown := sorted(e.free & known.parameters):
        raise node.place.error(f"{what} must use data only, but the data do not supply {unknown[0]}.")
    return e


def definition_of(node: Node, names: Translator, known: Knowledge, ledger: RuleBook) -> Expr:
    """An observed expression, with the rules under which it has a value."""
    e = data_only(node, "an expression before '~'", names, known)
    if not e.free:
        raise node.place.error("an expression before '~' must vary with the data. Pass a number by name, as in x=3.")
    waiting = [e]
    while waiting:  # a comparison would hide that its sides are undefined
        part = waiting.pop()
        if part.op in ("not", "lt", "le", "eq"):
            waiting += part.args
        elif part.op in CONDITIONS:
            ledger.flag(part, node.place)
        elif part.args:
            words = written(node) if part is e else part
            ledger.require(Check(part, REAL, f"{words} must be {REAL.words}", node.place))
    return e


class RowLikelihood:
    """Works out the parts of one observed variable, and enters their rules in a ledger."""

    def __init__(self, node: Call, law: Distribution, names: Translator, known: Knowledge, ledger: RuleBook) -> None:
        self._node, self._law, self._names, self._known, self._ledger = node, law, names, known, ledger
        self._x = law.variable
        self._title = title(signatures.inner(node)[0] if node.name == "Censored" else node)

    def parts(self) -> tuple[Part, ...]:
        if "until" in self._node.keywords:
            found = self._intervals()
        else:
            right, left = self._flag("right"), self._flag("left")
            self._rule(call("not", call("and", right, left)), "a row cannot be censored both right and left")
            found = self._exact(call("not", call("or", right, left))) + self._beyond(right, left)
        if found[-1].censored and self._law.lower.nonnegative:
            self._ledger.require(Order(ZERO, self._x, False, self._must_be("0 or more"), self._node.place))
        return tuple(map(self._part, found))

    def _rule(self, holds: Expr, needs: str, rows: Expr = ONE) -> None:
        self._ledger.rule(call("or", call("not", rows), holds), needs, self._node.place, self._x)

    def _must_be(self, words: str) -> str:
        return f"for {self._title}, {written_name(self._x.name)} must be {words}"

    def _flag(self, keyword: str) -> Expr:
        if keyword not in self._node.keywords:
            return ZERO
        node = self._node.keywords[keyword]
        flag = data_only(node, f"{keyword}=", self._names, self._known)
        self._ledger.flag(flag, node.place)
        return truth(flag)

    def _exact(self, rows: Expr) -> list[RowCase]:
        if rows is ZERO:
            return []
        x, pieces = self._x, self._law.pieces
        supports = [[c for c in support(x, p) if not self._known.involves_parameters(c)] for p in pieces]
        needs = self._must_be(_support_words(x, pieces))
        needs += _ABOUT_ZERO if supports == [[call("lt", 0, x)]] else ""
        self._rule(call("or", *[call("and", *each) for each in supports]), needs, rows)
        if rows is ONE and all(_keeps_sign(x, each) for each in supports):
            self._ledger.signs.setdefault(x.name, needs)
        elif rows is ONE and self._law.lower.nonnegative:
            self._ledger.require(Order(ZERO, x, False, self._must_be("0 or more"), self._node.place))
        found = cases(x, pieces, self._known.involves_parameters)
        room = self._law.room(x)
        # As a constraint it gives exact bounds, but only if the parameters enter it as one factor.
        gives_bounds = len(separate(room, frozenset(self._known.parameters)).keys() - {ONE}) == 1
        edge = (call("lt", 0, room),) if gives_bounds else ()
        return [case._replace(condition=call("and", rows, case.condition), needs=case.needs + edge) for case in found]

    def _beyond(self, right: Expr, left: Expr) -> list[RowCase]:
        x, law, found = self._x, self._law, []
        if right is not ZERO:
            found.append(RowCase(right, law.log_sf(x), self._room(right, x, law.upper, "above"), True))
        if left is not ZERO:
            found.append(RowCase(left, law.log_cdf(x, before=True), self._room(left, law.lower, x, "below"), True))
        return found

    def _room(self, rows: Expr, small: Expr, large: Expr, side: str, strict: bool = True) -> tuple[Expr, ...]:
        """The support must reach past the recorded value."""
        if small is MINUS_INF or large is INF:
            return ()
        holds = call("lt" if strict else "le", small, large)
        if self._known.involves_parameters(holds):
            return (holds,)
        self._rule(
            holds, f"{self._title} has no values {side} this censored one, which must be inside its support", rows
        )
        return ()

    def _intervals(self) -> list[RowCase]:
        """Equal ends are an exact value."""
        x, law = self._x, self._law
        end = data_only(self._node.keywords["until"], "until=", self._names, self._known)
        self._rule(
            call("le", x, end), f"the real value lies above {x} and at or below {end}, so {x} cannot be above {end}"
        )
        gap = end - x
        apart = ONE if end is INF or (gap.op == "const" and gap.value > 0) else call("lt", x, end)
        needs = self._room(apart, x, law.upper, "above")
        needs += self._room(apart, law.lower, end, "up to the end of", False)
        bounded = call("lt", end, INF)
        closed, endless = call("and", apart, bounded), call("and", apart, call("not", bounded))
        found = self._exact(call("not", apart))
        found += [RowCase(closed, law.log_between(x, end, closed=False), needs, True)] if closed is not ZERO else []
        return found + ([RowCase(endless, law.log_sf(x), needs, True)] if endless is not ZERO else [])

    def _part(self, case: RowCase) -> Part:
        log_density, constraints = case.log_density, list(self._ledger.constraints)
        for condition in filter(self._known.involves_parameters, case.needs):
            if condition.op == "eq":
                log_density = where(condition, log_density, MINUS_INF)
            else:
                constraints.append(condition.args[1] - condition.args[0])
        return Part(case.condition, log_density, tuple(dict.fromkeys(constraints)), case.censored)


def _keeps_sign(x: Expr, conditions: list[Expr]) -> bool:
    """Whether these conditions put x at or above a number that is not negative."""
    ends = [c.args[0] if c.args[1] is x else c.args[1] for c in conditions if c.op == "eq" or c.args[1] is x]
    return any(end.op == "const" and end.nonnegative for end in ends)


def _support_words(x: Expr, pieces: tuple[Piece, ...]) -> str:
    if len(pieces) > _PIECES_LISTED:
        return "in its support"
    return ", or ".join(dict.fromkeys(_piece_words(x, piece) for piece in pieces))


def _piece_words(x: Expr, piece: Piece) -> str:
    if piece.kind == "atom":
        return str(piece.lower)
    bounds = [condition for condition in support(x, piece) if condition.op != "eq"]
    ends = [
        f"{_END_WORDS[each.op, each.args[1] is x]} {each.args[0] if each.args[1] is x else each.args[1]}"
        for each in bounds
    ]
    words = " and ".join(ends)
    return f"a whole number, {words}".removesuffix(", ") if piece.kind == "integer" else words or "a number"

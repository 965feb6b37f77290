"""What the supports of the parameters plainly imply about an expression. It spares a fit from probing that."""

import math
from collections.abc import Sequence

from propto.algebra import build
from propto.algebra.node import CONDITIONS, Expr
from propto.families.family import Domain
from propto.model.distributions.pieces import Piece

_STEPS = CONDITIONS | {"where", "min", "max", "floor"}


def number(e: Expr) -> float:
    """The value of an expression that has no symbols."""
    if e.op == "const":
        return build.to_float(e.value)
    from propto.algebra.program import evaluate

    return float(evaluate(e, {}))


def _is_share(product: Expr) -> bool:
    """Whether this is a / (a + b), with neither of them negative."""
    totals = [f.args[0] for f in product.args if f.op == "pow" and f.args[1] is build.MINUS_ONE]
    return any(total.nonnegative and product * total in total.terms for total in totals)


class Knowledge:
    def __init__(self) -> None:
        self.parameters: set[str] = set()
        self._bounds: dict[str, tuple[float, float]] = {}
        self._floors: dict[str, Expr] = {}
        self._whole: set[str] = set()
        self._continuous: set[str] = set()

    def learn(self, name: str, pieces: Sequence[Piece]) -> None:
        self.parameters.add(name)
        self._bounds[name] = min(self.bounds(p.lower)[0] for p in pieces), max(self.bounds(p.upper)[1] for p in pieces)
        if len(pieces) == 1 and pieces[0].lower.op == "sym":
            self._floors[name] = pieces[0].lower
        if all(p.kind == "integer" or (p.kind == "atom" and self.is_whole(p.lower)) for p in pieces):
            self._whole.add(name)
        if all(p.kind == "continuous" for p in pieces):
            self._continuous.add(name)

    def involves_parameters(self, e: Expr) -> bool:
        return not self.parameters.isdisjoint(e.free)

    def within(self, e: Expr, domain: Domain) -> bool:
        """Whether the value is sure to lie in the domain, but for a set of probability 0."""
        if domain.whole and not self.is_whole(e):
            return False
        if domain.lower == -math.inf and domain.upper == math.inf:
            return True
        lower, upper = self.bounds(e)
        return (
            domain.lower <= lower
            and upper <= domain.upper
            and not (domain.open_lower and lower == domain.lower and not self._above_zero(e))
            and not (domain.open_upper and upper == domain.upper and not self._above_zero(1 - e))
        )

    def is_whole(self, e: Expr) -> bool:
        if e.op in ("add", "mul", "min", "max", "abs", "where"):
            return all(map(self.is_whole, e.args[e.op == "where" :]))
        return build.is_whole(e) or e.op in CONDITIONS or e.op == "floor" or (e.op == "sym" and e.name in self._whole)

    def _above_zero(self, e: Expr) -> bool:
        """For a value that is not negative: whether it is 0 with probability 0."""
        if e.op in ("exp", "expit", "Phi", "softplus", "pi") or self.bounds(e)[0] > 0:
            return True
        if e.free and e.free <= self._continuous and not any(part.op in _STEPS for part in e.walk()):
            return True
        if e.op in ("add", "max"):
            return all(arg.nonnegative for arg in e.args) and any(map(self._above_zero, e.args))
        parts = {"mul": e.args, "min": e.args, "pow": e.args[:1], "where": e.args[1:]}.get(e.op)
        return parts is not None and all(self.bounds(part)[0] >= 0 and self._above_zero(part) for part in parts)

    def bounds(self, e: Expr) -> tuple[float, float]:
        lower, upper = self._plain_bounds(e)
        lower, upper = -math.inf if math.isnan(lower) else lower, math.inf if math.isnan(upper) else upper
        return max(lower, 0) if e.nonnegative else lower, upper

    def _plain_bounds(self, e: Expr) -> tuple[float, float]:
        if e.op in ("const", "pi"):
            return (math.pi, math.pi) if e.op == "pi" else (number(e), number(e))
        if e.op == "sym" and e.name in self._bounds:
            return self._bounds[e.name]
        if e.op == "add" and any(t.op == "sym" and t - e is self._floors.get(t.name) for t in e.args):
            return 0, math.inf
        if e.op in CONDITIONS or e.op in ("expit", "Phi"):
            return 0, 1
        if e.op == "tanh":
            return -1, 1
        if e.op == "exp":
            return 0, 1 if self.bounds(e.args[0])[1] <= 0 else math.inf
        if e.op == "pow" and (base := self.bounds(e.args[0]))[0] >= 0:
            return 0, 1 if base[1] <= 1 and self.bounds(e.args[1])[0] >= 0 else math.inf
        if e.op == "mul" and _is_share(e):
            return 0, 1
        if e.op not in ("add", "mul", "min", "max", "where"):
            return -math.inf, math.inf
        lowers, uppers = zip(*map(self.bounds, e.args[e.op == "where" :]), strict=True)
        if e.op == "add":
            return sum(lowers), sum(uppers)
        if e.op != "mul":
            return (max if e.op == "max" else min)(lowers), (min if e.op == "min" else max)(uppers)
        corners = [1.0]
        for ends in zip(lowers, uppers, strict=True):
            corners = [a * b if a and b else 0.0 for a in (min(corners), max(corners)) for b in ends]
        return min(corners), max(corners)

"""Cutting expressions into stages, so that what does not vary is computed once."""

from collections.abc import Callable, Collection

from propto.algebra import build
from propto.algebra.node import Expr, node


class Lifted:
    """Replaces the largest subexpressions that pass a test by new symbols, and remembers them in `parts`.

    The terms of a sum, or factors of a product, that pass are lifted together.
    """

    def __init__(self, prefix: str, passes: Callable[[Expr], bool]) -> None:
        self.parts: dict[str, Expr] = {}
        self._prefix, self._passes = prefix, passes
        self._done: dict[Expr, Expr] = {}

    def __call__(self, e: Expr) -> Expr:
        if e not in self._done:
            self._done[e] = self._lift(e)
        return self._done[e]

    def _lift(self, e: Expr) -> Expr:
        if e.op == "const":
            return e
        if self._passes(e):
            name = f"{self._prefix}{len(self.parts)}"
            self.parts[name] = e
            return build.symbol(name, e.nonnegative)
        if e.op in ("sum", "integral"):
            bound = e.value.columns if e.op == "sum" else (e.value.name,)
            return node(e.op, (self._inside(e.args[0], bound), *map(self, e.args[1:])), e.value)
        args = list(e.args)
        if e.op in ("add", "mul"):
            together = [arg for arg in args if arg.op == "const" or self._passes(arg)]
            if together[:1] == [build.ONE] or together[:1] == [build.MINUS_ONE]:
                together = together[1:]  # left for log1p and subtraction
            if len(together) > 1:
                args = [node(e.op, tuple(together)), *[arg for arg in args if arg not in together]]
        lifted = [self(arg) for arg in args]
        return node(
            e.op, tuple(sorted(lifted, key=lambda a: a.op != "const") if e.op in ("add", "mul") else lifted), e.value
        )

    def _inside(self, body: Expr, bound: Collection[str]) -> Expr:
        inner = Lifted(self._prefix, lambda e: e.free.isdisjoint(bound) and self._passes(e))
        inner.parts = self.parts
        return inner(body)


def apart_from(names: Collection[str], prefix: str) -> Lifted:
    """Lifts whatever involves none of these names."""
    return Lifted(prefix, lambda e: e.free.isdisjoint(names))

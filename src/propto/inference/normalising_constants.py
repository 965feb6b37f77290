"""Replacing `integral` nodes, which normalise users' densities, by closed forms or by quadrature."""

from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

from propto.algebra import build
from propto.algebra.node import Expr
from propto.engines.span import Span

Holder = TypeVar("Holder")


@lru_cache(maxsize=1024)
def computable(e: Expr) -> Expr:
    """`e` with no `integral` nodes."""
    return build.rewrite(e, lambda inner: _log_integral(inner) if inner.op == "integral" else None)


def _log_integral(e: Expr) -> Expr:
    log_density, lower, upper = map(computable, e.args)
    name, integer = e.value
    variable = next((s for s in log_density.walk() if s.op == "sym" and s.name == name), build.symbol(name))
    span = Span(log_density, variable, lower, upper, integer, frozenset())
    if span.formula is None:
        return span.log_mass
    if log_density is build.ZERO and not integer:
        return build.call("ln", upper - lower)
    doubtful = [build.call("lt", 0, value) for value in span.formula.positive if not (value.free and value.nonnegative)]
    return build.where(build.call("and", build.ONE, *doubtful), span.log_mass, build.INF)


def without_integrals(holder: Holder) -> Holder:
    """The same, for every expression in a tuple or a dataclass, at any depth."""
    changed: Any = holder
    if isinstance(holder, Expr):
        changed = computable(holder)
    elif type(holder) is tuple:
        changed = tuple(without_integrals(each) for each in changed)
    elif is_dataclass(holder) and not isinstance(holder, type):
        changed = replace(holder, **{f.name: without_integrals(getattr(holder, f.name)) for f in fields(holder)})
    return changed  # type: ignore[no-any-return]

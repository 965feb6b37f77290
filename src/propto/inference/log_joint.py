"""The model's log joint density as it was written: every prior, plus the likelihood, summed over every group.

Nothing is integrated out, merged, thinned or approximated, so a fit can be checked against it. The likelihood comes
from a kernel: one that keeps each row whole where the rows are at hand, and otherwise the fit's own statistics.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.build import MINUS_INF, call, where
from propto.algebra.logs import ln, log_sum
from propto.algebra.node import Expr
from propto.algebra.precise import magnitude
from propto.algebra.program import Environment, Program
from propto.arrays import Array
from propto.caching import cached_property
from propto.inference.elimination import log_prior
from propto.inference.labels import Groupings
from propto.kernel.kernel import Kernel, Term, in_statistics, penalty
from propto.kernel.ledger import group_index
from propto.model.distributions.pieces import Piece
from propto.model.structure import Parameter, Simplex


class LogJoint:
    """Without `constants`, the terms that involve no parameter are left out, as an improper prior's total must be.

    A Wishart prior is left out with its likelihood. It is in closed form, and shares no term with the rest. So is the
    prior of a `Smooth`, whose step accounts for it.
    """

    def __init__(self, kernel: Kernel, constants: bool) -> None:
        structure = kernel.structure
        whole = {name for each in structure.joints for name in each.names}
        self._keys = {each.name: each.keys for each in structure.parameters}
        own = [in_statistics(each) for each in structure.parameters if each.name not in whole and not each.of]
        terms = [Term(_log_prior(each), each.keys) for each in own if not each.is_smooth]
        terms += [Term(_log_dirichlet(each), each.keys) for each in structure.joints if isinstance(each, Simplex)]
        terms += [*kernel.terms, *(Term(penalty(each.value), each.keys) for each in kernel.constraints)]
        together: dict[tuple[tuple[str, ...], bool], list[Expr]] = defaultdict(list)
        for term in terms:
            together[term.keys, group_index(term.keys).name in term.value.free] += [
                e for e in term.value.terms if constants or not e.free.isdisjoint(self._keys)
            ]
        self._sums = {context: build.add(*values) for context, values in together.items()}
        self._values = [Program([e]) for e in self._sums.values()]

    @cached_property
    def _magnitudes(self) -> list[Program]:
        return [Program([magnitude(e)]) for e in self._sums.values()]

    def __call__(self, labels: Groupings, environment: Environment, points: Mapping[str, Array]) -> Array:
        """`points` gives each parameter's values, with shape (count,) or (count, groups)."""
        return self._total(self._values, labels, environment, points)

    def magnitude(self, labels: Groupings, environment: Environment, points: Mapping[str, Array]) -> Array:
        """The size of the terms that cancel in it."""
        return self._total(self._magnitudes, labels, environment, points)

    def _total(
        self, programs: list[Program], labels: Groupings, environment: Environment, points: Mapping[str, Array]
    ) -> Array:
        terms = [Term(e, keys) for (keys, _), e in self._sums.items()]
        parts = [in_groups(t, self._keys, labels, environment, points, p) for t, p in zip(terms, programs, strict=True)]
        return sum((each.sum(axis=1) for each in parts), np.zeros(len(next(iter(points.values())))))


def in_groups(
    term: Term,
    keys: Mapping[str, tuple[str, ...]],
    labels: Groupings,
    environment: Environment,
    points: Mapping[str, Array],
    program: Program | None = None,
) -> Array:
    """A term, or a `program` made from it, with shape (points, groups or 1). `keys` has each parameter's own."""
    count, of_data = len(next(iter(points.values()))), group_index(term.keys).name in term.value.free
    groups = labels.columns(term.keys, of_data) if term.keys else (np.zeros(1),)
    known: dict[str, Any] = {**environment, group_index(term.keys).name: np.arange(len(groups[0]))}
    for name in term.value.free & points.keys():
        known[name] = points[name].reshape(count, -1)
        if (own := keys.get(name)) and labels(own).columns is not groups:
            known[name] = known[name][:, labels.places(own, term.keys, of_data)]
    return np.broadcast_to((program or Program([term.value]))(known)[0], (count, len(groups[0])))


def _log_prior(parameter: Parameter) -> Expr:
    """A probability where the value has one, and otherwise a density."""
    x, pieces = parameter.symbol, parameter.pieces
    penalties = [penalty(each) for each in parameter.constraints]
    if len(pieces) == 1:
        return build.add(log_prior(pieces[0]), *penalties)

    def inside(piece: Piece) -> Expr:
        whole = [call("eq", call("floor", x), x)] * (piece.kind == "integer")
        return call("and", call("le", piece.lower, x), call("le", x, piece.upper), *whole)

    mass, density = (
        log_sum([where(inside(p), log_prior(p), MINUS_INF) for p in pieces if (p.kind == "continuous") == smooth])
        for smooth in (False, True)
    )
    return build.add(where(call("lt", MINUS_INF, mass), mass, density), *penalties)


def _log_dirichlet(prior: Simplex) -> Expr:
    each = [(alpha - 1) * ln(x) - call("lgamma", alpha) for x, alpha in zip(prior.components, prior.alpha, strict=True)]
    return build.add(call("lgamma", build.add(*prior.alpha)), *each)

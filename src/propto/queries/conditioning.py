"""Conditioning on the fewest random variables that decide some expressions of the parameters.

Normal variables that enter only through a linear form are merged into one. What is left can be put on weighted nodes,
or be made the parents of a new observation, after those that have a closed form have been integrated out of it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.nodes import Resolution
from propto.inference.joint import Joint
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.product_rule import evaluated
from propto.marginals.routes import question_for
from propto.model import Query
from propto.model.distributions.distribution import Distribution
from propto.model.distributions.pieces import Piece
from propto.queries.compounding import marginalised
from propto.queries.conditional_law import Formulas, WithFormulas
from propto.queries.extension import step_for

_GROUPS_CHECKED = 16


class Extension(NamedTuple):
    joint: Joint  # in which the parameters may have been integrated out
    is_mixture: bool  # whether the new variable's law is still an average over others
    has_formulas: bool  # given those


def _together(*_: Any) -> Any:
    """Stands in an opaque node that holds several expressions, so that one question can be asked about them all."""
    return 0.0


class Conditioning:
    """`values` are the expressions in those variables, whose names are `names`. `query` says which groups are meant."""

    def __init__(self, joint: Joint, expressions: Sequence[Expr], query: Callable[[Expr], Query]) -> None:
        self.joint, self._question = joint, question_for(joint, query(build.opaque(_together, *expressions)))
        self.values, self.keys = self._question.value.args, self._question.keys
        self.names = frozenset(name for variable in self._question.variables for name in variable.names)

    @cached_property
    def _averaging(self) -> Averaging:
        size = min(self.joint.labels(self.keys).size, _GROUPS_CHECKED) if self.keys else 1
        return Averaging(self.joint, self._question, np.arange(size))

    @property
    def is_random(self) -> bool:
        """Whether its nodes are random or quasi-random."""
        return self._averaging.is_random

    @property
    def is_sampled(self) -> bool:
        """Whether its nodes are a sampler's draws, which no higher level improves."""
        return self._averaging.is_sampled

    def nodes(self, level: int = 0) -> tuple[Array, list[Array], Array]:
        """At each node: its group among the first few, the values, and its log weight. May raise `OverBudgetError`."""
        points = self._averaging.nodes(self._question.variables, [], Resolution(level), self._averaging.groups)[0]
        return points.owner, evaluated(self.joint, points, *self.values), points.log_weight

    def extended_by(self, new: Distribution, pieces: Sequence[Piece], values: Mapping[str, Expr]) -> Extension | None:
        """With a new variable, in whose formulas and pieces `values` are put. None if it cannot be integrated."""
        x, change, variables = new.variable, build.substitution(values), self._question.variables
        formulas = Formulas(*map(change, (new.log_density, new.log_cdf(x), new.log_sf(x), new.lower, new.upper)))
        pieces = [piece.changed(change) for piece in pieces]
        plain = step_for(x, pieces, self.names, self.keys)
        reduced = step_for(x, marginalised(x, pieces, variables), self.names, self.keys)
        explicit = plain.only and all(part.op != "integral" for e in formulas for part in e.walk())
        if explicit and plain.parents and not plain.has_formulas:
            plain = WithFormulas(plain, formulas)
        for step in (plain,) if reduced.parents == plain.parents else (reduced, plain):
            joint = self.joint.with_steps((*dict.fromkeys(variable.step for variable in variables), step))
            if step.parents or not joint.roots[step].solution.fault():
                return Extension(joint, bool(step.parents), step.has_formulas)
        return None

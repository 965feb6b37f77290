"""Joint draws of the parameters, and quantiles that cost no more than a few draws do."""

from __future__ import annotations

import numpy as np

from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.latent.effects import normal_effects
from propto.inference.joint import Joint
from propto.marginals.routes import law_of
from propto.model import Query
from propto.model.structure import Parameter

_MOST_GROUPS, _DRAWS = 200, 200


def draws(joint: Joint, size: int, generator: np.random.Generator) -> dict[str, Array]:
    """Of every parameter, even those that the prior fixes: shape (size,), or (size, groups)."""
    drawn = joint.draws(size, generator)
    known = {**joint.environment, **drawn}
    return drawn | {name: np.broadcast_to(evaluate(e, known), size) for name, e in joint.plan.fixed.items()}


class RoughQuantiles:
    def __init__(self, joint: Joint) -> None:
        self._joint = joint

    def of(self, parameter: Parameter, levels: Array) -> tuple[Array, Array, str] | None:
        """Quantiles for each of some groups, those groups, and their source: "formulas", "nodes" or "draws"."""
        joint, groups = self._joint, np.zeros(1, dtype=np.intp)
        root = next((root for step, root in joint.roots.items() if step.names == (parameter.name,)), None)
        if not parameter.keys and normal_effects(joint.steps):  # whose draws would each need a factor
            return law_of(joint, Query(parameter.symbol, ()), parameter.name).ppf(levels), groups, "nodes"
        if root is None:
            drawn = None if parameter.keys else self._draws.get(parameter.name)
            return None if drawn is None else (np.quantile(drawn, levels), groups, "draws")
        if parameter.keys:
            size = joint.labels(parameter.keys).size
            groups = np.linspace(0, size - 1, min(size, _MOST_GROUPS)).astype(np.intp)
        source = "formulas" if root.solution.conditional.has_formulas else "nodes"
        return (root.solution.law.take(root.members(groups)).ppf(levels), groups, source) if len(groups) else None

    @cached_property
    def _draws(self) -> dict[str, Array]:
        return self._joint.shared_draws(_DRAWS)

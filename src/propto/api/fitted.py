"""What a `Posterior` holds: the model, the joint posterior, and the marginals that have been asked for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from propto.algebra.build import ONE, ZERO
from propto.algebra.node import CONDITIONS
from propto.api.guard import guarded
from propto.api.marginal.marginal import Marginal
from propto.api.parsed_model import ParsedModel
from propto.caching import Cache, cached_property
from propto.errors import ModelError
from propto.inference.history import History
from propto.inference.joint import Joint
from propto.marginals.rao_blackwell.averaging import PRINTING, has_costly_nodes
from propto.marginals.routes import routed_law
from propto.model import Query
from propto.routing import Choice


class Fitted:
    """All that tables, plots, draws and predictions need of a posterior."""

    def __init__(self, model: ParsedModel, joint: Joint, history: History | None = None) -> None:
        self.model, self.joint, self.history = model, joint, history or History()
        self._marginals: Cache[tuple[str, tuple[int, ...] | None], Marginal] = Cache()

    @property
    def method(self) -> str:
        """The least exact step that was needed: "closed form", "quadrature" or "sampling"."""
        return self.joint.method

    @property
    def routes(self) -> dict[str, Choice]:
        """For each parameter, the name of the engine that integrated it. Its `declined` says why others did not."""
        return self.joint.routes

    @property
    @guarded
    def log_evidence(self) -> float:
        """The log marginal density of the data, with every constant."""
        return self.joint.log_evidence

    @cached_property
    def _printing(self) -> Fitted:
        return Fitted(self.model, self.joint.given({PRINTING: True}), self.history)

    def _query(self, expression: str) -> Query:
        if not isinstance(expression, str):
            raise ModelError(f"Ask with text, as in post['theta'], not with {expression!r}.")
        if parts := self.joint.plan.structure.vectors.get(expression):
            example = expressions_of(self, [expression])[0]
            raise ModelError(
                f"{expression} has {len(parts)} components. Ask for one, as in post[{example!r}], "
                f"or see them all in post.summary() and post.draws(1000)[{expression!r}]."
            )
        return self.joint.analysis.query(expression)

    def __getitem__(self, expression: str) -> Marginal:
        return self.among(expression, None)

    @guarded
    def among(self, expression: str, groups: tuple[int, ...] | None) -> Marginal:
        """For the groups at these places alone, so that the others cost nothing."""
        query = self._query(expression)

        def computed() -> Marginal:
            law, route = routed_law(self.joint, query, expression, None if groups is None else np.array(groups))
            marginal = Marginal(expression, law, self.joint, query, of_parameters=True)
            marginal.route = route
            unasked = type(self)(self.model, self.joint, self.history)  # holds no marginals, so there is no cycle
            marginal.remake = partial(unasked.among, expression, groups)
            return marginal

        return self._marginals.get((expression, groups), computed)

    @guarded
    def prob(self, event: str) -> Any:
        """The posterior probability of an event: a float, or an array if it runs over groups."""
        value = self._query(event).value
        if value.op not in CONDITIONS and value not in (ZERO, ONE):
            raise ModelError(f"prob needs an event, such as '{event} > 0', but {event} is a number.")
        return self[event].pmf(1)


def for_print(post: Fitted) -> Fitted:
    """Where averages may be costly, as across a grid or over integrals, a copy that refines those less."""
    is_derived = post.method == "quadrature" and bool(post.joint.plan.structure.quantities)
    is_wide = post.method != "sampling" and sum(len(step.names) for step in post.joint.steps) + is_derived > 2
    return post._printing if is_wide or has_costly_nodes(post.joint) else post


def components(joint: Joint, name: str) -> list[str]:
    """The scalars that a name stands for."""
    vectors = joint.plan.structure.vectors
    return [each for part in vectors[name] for each in components(joint, part)] if name in vectors else [name]


def names_of(post: Fitted) -> list[str]:
    """The parameters, and the named quantities that depend on them, in the model's order. A vector counts once."""
    structure = post.joint.plan.structure
    parameters = {each.name for each in structure.parameters}
    uncertain = parameters | {name for name, q in structure.quantities.items() if q.picks or q.value.free & parameters}
    written = [statement.name for statement in post.model.statements]
    return [name for name in written if not uncertain.isdisjoint(components(post.joint, name))]


def expressions_of(post: Fitted, names: Sequence[str]) -> list[str]:
    """Their components, but not those that are plain numbers, such as the diagonal of a correlation matrix."""
    quantities, found = post.joint.plan.structure.quantities, []
    for name in names:
        parts = components(post.joint, name)
        found += [each for each in parts if each not in quantities or quantities[each].value.free] or parts
    return list(dict.fromkeys(found))

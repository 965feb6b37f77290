"""`Posterior`: the result of a fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from propto.api.marginal import Marginal
from propto.errors import ProptoError
from propto.inference.answers import chance_of, law_of
from propto.inference.joint import Joint
from propto.model import Query

if TYPE_CHECKING:
    from propto.api.model import Model


class Posterior:
    """The joint posterior of a model's parameters. Index it with any expression of them for that one's `Marginal`."""

    def __init__(self, model: Model, joint: Joint) -> None:
        self.model, self.joint = model, joint
        self._marginals: dict[str, Marginal] = {}

    @property
    def method(self) -> str:
        """The least exact step that was needed: "closed form", "quadrature" or "sampling"."""
        return self.joint.method

    @property
    def log_evidence(self) -> float:
        """The log marginal density of the data, with every constant."""
        return self.joint.log_evidence

    def _query(self, expression: str) -> Query:
        if not isinstance(expression, str):
            raise ProptoError(f"Ask with text, as in post['theta'], not with {expression!r}.")
        return self.joint.analysis.query(expression)

    def __getitem__(self, expression: str) -> Marginal:
        query = self._query(expression)
        if expression not in self._marginals:
            with np.errstate(all="ignore"):
                law = law_of(self.joint, query, expression)
            self._marginals[expression] = Marginal(expression, law, self.joint, query)
        return self._marginals[expression]

    def prob(self, event: str) -> Any:
        """The posterior probability of an event: a float, or an array if it runs over groups."""
        query = self._query(event)
        with np.errstate(all="ignore"):
            chance = chance_of(self.joint, query, event)
        return chance if query.keys else float(chance[0])

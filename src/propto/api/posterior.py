"""`Posterior`: the result of a fit."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from propto.algebra.build import ONE, ZERO
from propto.algebra.node import CONDITIONS
from propto.api.guard import guarded
from propto.api.marginal import Marginal
from propto.arrays import Array
from propto.caching import Cache, cached_property
from propto.errors import ProptoError
from propto.inference.history import History
from propto.inference.joint import Joint
from propto.marginals.routes import routed_law
from propto.model import Query
from propto.routing import Choice

if TYPE_CHECKING:
    from pathlib import Path

    import polars as pl

    from propto.api.model import Model
    from propto.api.prediction import PredictiveCheck


class Posterior:
    """The joint posterior of a model's parameters. Index it with any expression of them for that one's `Marginal`."""

    def __init__(self, model: Model, joint: Joint, history: History | None = None) -> None:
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

    @cached_property
    @guarded
    def error(self) -> float:
        """A bound on the error of the mean of every parameter and named quantity, in posterior sd."""
        from propto.api.results import error_of

        return error_of(self)

    @property
    @guarded
    def log_evidence(self) -> float:
        """The log marginal density of the data, with every constant."""
        return self.joint.log_evidence

    def _query(self, expression: str) -> Query:
        if not isinstance(expression, str):
            raise ProptoError(f"Ask with text, as in post['theta'], not with {expression!r}.")
        if parts := self.joint.plan.structure.vectors.get(expression):
            raise ProptoError(
                f"{expression} has {len(parts)} components. Ask for one, as in post[{parts[0]!r}], "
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
            marginal.remake = partial(Posterior.among, self._unasked(), expression, groups)
            return marginal

        return self._marginals.get((expression, groups), computed)

    def _unasked(self) -> Posterior:
        """A copy that holds no marginals, so that one can refer to it without making a cycle."""
        return Posterior(self.model, self.joint, self.history)

    @guarded
    def prob(self, event: str) -> Any:
        """The posterior probability of an event: a float, or an array if it runs over groups."""
        value = self._query(event).value
        if value.op not in CONDITIONS and value not in (ZERO, ONE):
            raise ProptoError(f"prob needs an event, such as '{event} > 0', but {event} is a number.")
        return self[event].pmf(1)

    def summary(self, prob: float = 0.95) -> pl.DataFrame:
        """The name, mean, sd, median and equal-tailed interval of each parameter and named quantity.

        One with over 20 groups is left to its own `summary`, unless there is nothing else. A refused number is null.
        """
        from propto.api.frames import summary_frame

        return summary_frame(self, prob)

    def draws(self, n: int = 4000, seed: Any = None) -> dict[str, Array]:
        """Joint draws of each parameter and named quantity: shape (n,), (n, components) or (n, groups)."""
        from propto.api.draws import joint_draws

        return joint_draws(self, n, seed)

    def to_arviz(self, n: int = 4000, seed: Any = None) -> Any:
        """About `n` draws in four chains, for ArviZ. Markov chains are given as they ran, so they may hold fewer."""
        from propto.api.draws import to_arviz

        return to_arviz(self, n, seed)

    def __repr__(self) -> str:
        from propto.api.results import result_of
        from propto.views.result import as_text

        return as_text(result_of(self))

    def _repr_html_(self) -> str:
        from propto.api.results import result_of
        from propto.views.result import as_html

        return as_html(result_of(self))

    def predictive(self, what: str, table: Any = None, /, *, rows: int = 1, **inputs: Any) -> Marginal:
        """The distribution of a new observation, of the total of `rows` of them, or of a statement over a table.

        `weights=` says how many rows each row of the table stands for.
        """
        from propto.api.prediction import predictive

        return predictive(self, what, table, rows, inputs)

    def check(self, statistic: Any, data: Any = None, /, **options: Any) -> PredictiveCheck:
        """How a statistic of the data, such as "max(x)", compares with its values in predicted data."""
        from propto.api.prediction import check

        return check(self, statistic, data, **options)

    def update(
        self, data: Any = None, /, *, discount: float = 1, batch: str | None = None, **options: Any
    ) -> Posterior:
        """A new posterior, equal to one fit of all the data, with the earlier rows' weights times `discount`."""
        from propto.api.saving import update

        return update(self, data, discount=discount, batch=batch, **options)

    def save(self, path: str | Path) -> None:
        """Write the model, and what is needed of the data, to a file that `propto.load` reads."""
        from propto.api.saving import save

        save(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        from propto.api.saving import from_bytes, to_bytes

        return from_bytes, (to_bytes(self),)

    def plot(self, **options: Any) -> Any:
        """Draw the posterior with Matplotlib."""
        from propto.api.pictures import plot_posterior

        return plot_posterior(self, **options)

    def report(self, path: str | Path, **options: Any) -> None:
        """Write one HTML file, which works offline, with the model, the data used, the results and the figures."""
        from propto.api.pictures import report

        report(self, path, **options)

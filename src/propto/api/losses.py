"""Bayes estimates and expected losses of a `Marginal`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from propto.api.guard import guarded
from propto.api.prediction import Prediction
from propto.arrays import Array
from propto.decision.loss import bayes_estimate
from propto.decision.loss import loss as loss_functions
from propto.errors import ProptoError

if TYPE_CHECKING:
    from propto.api.marginal import Marginal
    from propto.views.result import Numbers


def _loss(marginal: Marginal, text: str) -> loss_functions.Loss:
    predicted = marginal.name if isinstance(marginal, Prediction) else None
    return loss_functions.read_loss(text, marginal.joint.plan.structure, marginal.query, predicted)


@guarded
def estimate(marginal: Marginal, loss: str) -> Any:
    return marginal._plain(bayes_estimate.bayes_estimate(marginal.joint, _loss(marginal, loss), marginal.law))


@guarded
def expected_loss(marginal: Marginal, value: Any, loss: str) -> Any:
    read = _loss(marginal, loss)

    def at(values: Array) -> Array:
        if not np.isfinite(values).all():
            raise ProptoError(f"An estimate must be a finite number, but it is {value!r:.80}.")
        values = np.broadcast_to(values, (*values.shape[:-1], marginal.law.size))
        rows = values.reshape(-1, marginal.law.size)
        return np.reshape(
            [bayes_estimate.expected_loss(marginal.joint, read, row, marginal.law) for row in rows], values.shape
        )

    return marginal._at(at, value)


def summary_of(marginal: Marginal, loss: str, every_group: bool) -> Numbers:
    from propto.api.results import numbers_beside

    best = estimate(marginal, loss)
    columns = {"estimate": best, "expected_loss": expected_loss(marginal, best, loss)}
    return numbers_beside(marginal, marginal.name, columns, every_group)

"""Bayes estimates and expected losses of a `Marginal`."""

from __future__ import annotations

from typing import Any

import numpy as np

from propto.api.guard import guarded
from propto.api.marginal.frozen_law import FrozenLaw
from propto.arrays import Array
from propto.decision.loss import bayes_estimate
from propto.decision.loss import loss as loss_functions
from propto.errors import ProptoError


def _loss(marginal: FrozenLaw, text: str) -> loss_functions.Loss:
    predicted = None if marginal.of_parameters else marginal.name
    return loss_functions.read_loss(text, marginal.joint.plan.structure, marginal.query, predicted)


@guarded
def estimate(marginal: FrozenLaw, loss: str) -> Any:
    return marginal._plain(bayes_estimate.bayes_estimate(marginal.joint, _loss(marginal, loss), marginal.law))


@guarded
def expected_loss(marginal: FrozenLaw, value: Any, loss: str) -> Any:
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

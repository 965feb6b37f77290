"""`compare` and `discoveries`: their arguments checked, and their answers as frames."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
import polars as pl

from propto.api.marginal.frames import group_frame
from propto.api.marginal.frozen_law import FrozenLaw
from propto.arrays import Array, distinct_rows
from propto.decision.ranking.discoveries import discovered, false_claims
from propto.errors import ProptoError
from propto.inference.labels import Labels
from propto.queries.maximum.ranking import SETTLED, ranking


def _sets(labels: Labels, within: Any) -> Array:
    """For each group, the number of the set in which it competes."""
    keys = labels.keys
    if within is None and len(keys) > 1:
        raise ProptoError(
            f"The groups have the keys {' and '.join(keys)}, so say which hold still, as in within={keys[0]!r}. "
            "To compare all the groups with each other, give within=[]."
        )
    names = [] if within is None else list(within) if isinstance(within, list | tuple | np.ndarray) else [within]
    if unknown := [name for name in names if not isinstance(name, str) or name not in keys]:
        raise ProptoError(f"within is {unknown[0]!r}, but the groups' keys are {' and '.join(map(repr, keys))}.")
    if set(names) == set(keys):
        raise ProptoError(f"within holds {' and '.join(keys)} still, which leaves nothing to compare.")
    if not names:
        return np.zeros(labels.size, dtype=np.intp)
    return distinct_rows([labels.columns[keys.index(name)] for name in names])[1]


def compare(marginal: FrozenLaw, labels: Labels, best: Any, within: Any) -> pl.DataFrame:
    if not isinstance(best, str) or best not in ("max", "min"):
        raise ProptoError(f"best is 'max' or 'min', not {best!r:.80}.")
    if not marginal.of_parameters:
        raise ProptoError("compare ranks parameters and quantities, as post['p'].compare() does, not predictions.")
    sets = _sets(labels, within)
    if not labels.size:
        return group_frame(labels, {"prob_best": np.empty(0), "expected_loss": np.empty(0)})
    found = ranking(marginal.joint, marginal.query, marginal.law, 1 if best == "max" else -1, sets)
    stated = {"error": np.full(labels.size, found.error)} if found.error > SETTLED else {}
    return group_frame(labels, {"prob_best": found.chances, "expected_loss": found.shortfall, **stated})


def _is_a_float(value: Any) -> bool:
    """Python's whole numbers can be too large for one."""
    return bool(abs(value) <= sys.float_info.max or abs(value) == math.inf)


def discoveries(marginal: FrozenLaw, labels: Labels, above: Any, below: Any, fdr: float) -> pl.DataFrame:
    given = {name: value for name, value in (("above", above), ("below", below)) if value is not None}
    if not given:
        raise ProptoError("Say what is claimed of a group: give above=, below= or both.")
    for name, value in given.items():
        if not isinstance(value, int | float | np.integer | np.floating) or not _is_a_float(value):
            raise ProptoError(f"{name} must be a number, but it is {value!r:.80}.")
    if len(given) == 2 and below > above:
        raise ProptoError(
            f"With both, a group is claimed to lie above {above} or else below {below}, so below cannot exceed above."
        )
    false, is_above = false_claims(marginal.law, above, below)
    chosen, rates = discovered(false, fdr)
    claims = {"claim": np.where(is_above[chosen], "above", "below")} if len(given) == 2 else {}
    found = Labels(labels.keys, tuple(column[chosen] for column in labels.columns), labels.rows[chosen])
    return group_frame(found, {"rows": found.rows, **claims, "prob": 1 - false[chosen], "fdr": rates})

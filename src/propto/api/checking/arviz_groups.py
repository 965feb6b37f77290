"""What ArviZ needs of a fit's rows: their values, their log likelihoods and their replicates."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from propto.algebra.program import evaluate
from propto.api.checking.rows import OwnRows
from propto.arrays import Array
from propto.errors import ProptoError
from propto.marginals.draws import check_room
from propto.validation.residuals import replicates


def row_groups(
    own: OwnRows, draws: Mapping[str, Array], generator: np.random.Generator
) -> tuple[dict[str, dict[str, Array]], dict[str, Array]]:
    """The groups, with draws along a first axis, and each variable's row numbers. A row of weight w is repeated."""
    count = len(next(iter(draws.values())))
    check_room(count, 2 * int(sum(each.weight.sum() for each in own.observed)))
    groups: dict[str, dict[str, Any]] = {"observed_data": {}, "log_likelihood": {}, "posterior_predictive": {}}
    numbers = {}
    for whole in own.observed:
        if (whole.weight % 1).any():
            raise ProptoError("ArviZ has no weights, so each must be a whole number of rows. Use post.loo instead.")
        rows, name = whole.take(np.repeat(np.arange(len(whole.place)), whole.weight.astype(int))), whole.name
        numbers[name] = rows.place + 1 if (whole.weight == 1).all() else np.arange(len(rows.place)) + 1
        logs = evaluate(rows.log_likelihood, rows.known(draws))
        groups["log_likelihood"][name] = np.broadcast_to(logs, (count, len(rows.place))).copy()
        if rows.distribution:
            groups["observed_data"][name] = rows.of_data(rows.value).copy()
            groups["posterior_predictive"][name] = replicates(rows, draws, generator)
        else:
            groups["observed_data"][name] = np.column_stack([rows.columns[each] for each in rows.plan.observed])
    return {title: group for title, group in groups.items() if group}, numbers

"""The posteriors after the first n rows of one sample, for many n, as one fit whose groups are the prefixes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from propto.arrays import Array, ragged
from propto.data import open_source, reduce
from propto.errors import ImproperError
from propto.inference.analysis import Analysis
from propto.inference.joint import Joint
from propto.laws.law import Law
from propto.marginals.prior_and_likelihood import raw_estimates
from propto.marginals.routes import law_of
from propto.model.structure import Wanted

_KEY = "sample size"
_FEWEST_ROWS = (1, 2, 3, 5)  # under an improper prior, the shortest prefixes may have no posterior


@lru_cache(maxsize=16)
def by_prefix(analysis: Analysis) -> Analysis | None:
    """Of a model without groups. None unless it has a few scalar parameters, and each row stands on its own."""
    structure, keys = analysis.structure, (_KEY,)
    if structure.vectors or structure.summaries or any(each.definition for each in structure.observations):
        return None
    if any(step.method == "sampling" for step in analysis.plan.steps):
        return None
    parameters = tuple(replace(each, keys=keys) for each in structure.parameters)
    observations = tuple(replace(each, keys=keys) for each in structure.observations)
    grouped = Analysis(replace(structure, parameters=parameters, observations=observations))
    return None if grouped.remainders else grouped


class Followed(NamedTuple):
    sizes: Array
    law: Law  # with a member for each
    sample_estimates: Callable[[], Array | None]  # where each one's likelihood peaks


def followed(analysis: Analysis, wanted: Wanted, values: Mapping[str, Any], name: str, sizes: Array) -> Followed:
    """`values` holds scalars and the sample's columns, which `analysis` was made for. `sizes` rise from 1 or more."""
    grouped, wanted = by_prefix(analysis), replace(wanted, keys=(*wanted.keys, _KEY))
    assert grouped is not None

    def fitted(fewest: int) -> Followed:
        kept = sizes[sizes >= min(fewest, sizes[-1])]
        prefix, row = ragged(kept)
        rows = {n: each[row] if is_column(n, each, wanted) else each for n, each in values.items()}
        joint = Joint(grouped, reduce(open_source(rows | {_KEY: kept[prefix]}, {}, wanted), grouped.requests))
        query = grouped.query(name)
        law = law_of(joint, query, name)
        kept = joint.labels((_KEY,)).columns[0]  # a prefix whose rows are all left out is no group
        return Followed(kept, law, partial(raw_estimates, law, joint, query))

    for fewest in _FEWEST_ROWS[:-1]:
        with suppress(ImproperError):
            return fitted(fewest)
    return fitted(_FEWEST_ROWS[-1])


def is_column(name: str, value: Any, wanted: Wanted) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0 and name not in wanted.constants

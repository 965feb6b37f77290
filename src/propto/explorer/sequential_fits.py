"""The posteriors after the first n rows of one sample, for many n, as one fit whose groups are the prefixes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from propto.arrays import Array, ragged
from propto.data import open_source, reduce
from propto.errors import ProptoError
from propto.inference.analysis import Analysis
from propto.inference.joint import Joint
from propto.laws.law import Law
from propto.marginals.prior_and_likelihood import raw_estimates
from propto.marginals.routes import law_of
from propto.model.structure import Wanted

_KEY = "sample size"
_FEWEST_ROWS = (1, 2, 3, 5)  # under an improper prior, the shortest prefixes may have no posterior


@lru_cache(maxsize=16)
def _by_prefix(analysis: Analysis) -> Analysis:
    structure, keys = analysis.structure, (_KEY,)
    if any(each.keys for each in structure.parameters):
        raise ProptoError("This view follows one sample row by row, so it needs a model without groups.")
    if any(step.method == "sampling" for step in analysis.plan.steps) or structure.vectors:
        raise ProptoError(
            "This view refits the model after every row, so it needs a model with a few scalar parameters."
        )
    parameters = tuple(replace(each, keys=keys) for each in structure.parameters)
    observations = tuple(replace(each, keys=keys) for each in structure.observations)
    grouped = Analysis(replace(structure, parameters=parameters, observations=observations))
    if grouped.remainders:
        raise ProptoError(
            "This view refits the model after every row, and this model has too many parameters for that."
        )
    return grouped


class Prefixes:
    """`values` holds scalars and the sample's columns, which `analysis` was made for. `sizes` rise from 1 or more."""

    def __init__(self, analysis: Analysis, wanted: Wanted, values: Mapping[str, Any], sizes: Array) -> None:
        self._analysis, self._values = _by_prefix(analysis), values
        self._wanted = replace(wanted, keys=(*wanted.keys, _KEY))
        if analysis.structure.summaries or any(each.definition for each in analysis.structure.observations):
            raise ProptoError("This view needs a model without summaries of columns or observed expressions.")
        lengths = {len(value) for name, value in values.items() if is_column(name, value, wanted)}
        if (
            len(lengths) != 1
            or 0 in lengths
            or any(np.ndim(values[each.name]) == 0 for each in analysis.structure.observations)
        ):
            raise ProptoError(
                "This view follows one sample row by row, so it needs rows of data, in columns of one length."
            )
        for fewest in _FEWEST_ROWS:
            self.sizes = sizes[sizes >= min(fewest, sizes[-1])]
            try:
                self.joint = self._fit()
                break
            except ProptoError:
                if fewest == _FEWEST_ROWS[-1]:
                    raise

    def _fit(self) -> Joint:
        prefix, row = ragged(self.sizes)
        values = {n: v[row] if is_column(n, v, self._wanted) else v for n, v in self._values.items()}
        source = open_source(values | {_KEY: self.sizes[prefix]}, {}, self._wanted)
        joint = Joint(self._analysis, reduce(source, self._analysis.requests))
        self.sizes = joint.labels((_KEY,)).columns[0]  # a prefix whose rows are all left out is no group
        return joint

    def law(self, name: str) -> Law:
        """One member for each of `sizes`."""
        return law_of(self.joint, self.joint.analysis.query(name), name)

    def sample_estimates(self, name: str, law: Law) -> Array | None:
        """Where each prefix's likelihood peaks, given that parameter's `law`."""
        return raw_estimates(law, self.joint, self.joint.analysis.query(name))


def is_column(name: str, value: Any, wanted: Wanted) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0 and name not in wanted.constants

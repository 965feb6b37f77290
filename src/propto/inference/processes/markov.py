"""The gaps between the labels of a `RandomWalk` or an `AR1`, which their priors read as arrays.

A walk starts at the smallest label of all its copies. Its value there is 0, which no density can say. So the step to it
is given a gap that is lost in rounding beside any other, and questions read an exact 0 there.
"""

from __future__ import annotations

import numpy as np

from propto.arrays import Array
from propto.errors import DataError
from propto.inference.labels import Groupings, Labels
from propto.model.structure import Structure

_NO_GAP = 2.0**-60  # of the least real one
_LEAST_GAP = 1e-11  # of the whole range: a step any shorter would leave no digits for the others
_WHOLE = 1e-6


def gaps_of(structure: Structure, groupings: Groupings) -> dict[str, Array]:
    """The `Process.arrays` of all the model's Markov processes."""
    found: dict[str, Array] = {}
    for parameter in structure.parameters:
        if not (process := parameter.process) or parameter.is_smooth:
            continue
        labels = groupings(parameter.keys)
        if len(groupings.columns(parameter.keys, True)[0]) != labels.size:
            raise DataError(f"For {process.kind}, every observed variable needs the same {' and '.join(labels.keys)}.")
        follows = labels.previous != np.arange(labels.size)
        gap = labels.positions - labels.positions[labels.previous]
        if process.kind == "AR1":
            _check(labels, follows & ~(is_whole(gap) & (gap > 0.5)), _rule_of_ar1(labels))
            gap = np.where(follows, np.rint(gap), 1.0)
        else:
            elapsed = labels.positions - labels.positions.min(initial=np.inf)
            too_close = follows & (gap <= _LEAST_GAP * elapsed.max(initial=0.0))
            _check(labels, too_close, "a RandomWalk cannot tell labels so close apart. Round them, or spell them alike")
            gap = np.where(follows, gap, elapsed)
            gap[gap == 0] = _NO_GAP * gap[gap > 0].min(initial=1.0)
        found |= {symbol.name: values for symbol, values in zip(process.arrays, (gap, follows * 1.0), strict=True)}
    return found


def is_origin(structure: Structure, groupings: Groupings, name: str) -> Array:
    """For each group of a grouped name, whether a walk starts there."""
    parameters, keys = {each.name: each for each in structure.parameters}, structure.named[name].keys
    own = parameters.get(name) and parameters[parameters[name].of or name]
    if not (own and own.process and own.process.kind == "RandomWalk"):
        return np.zeros(groupings(keys).size, dtype=bool)
    positions = groupings(own.keys).positions
    return np.asarray(positions[groupings.places_of(parameters[name], keys, False)] == positions.min())


def is_whole(gap: Array | float) -> Array:
    return np.asarray(np.abs(gap - np.rint(gap)) < _WHOLE)


def _rule_of_ar1(labels: Labels) -> str:
    unit = " of days" * labels.are_dates
    return f"the labels of an AR1 must be a whole number{unit} apart. Count {labels.keys[-1]} in steps, as 1, 2, 3"


def _check(labels: Labels, broken: Array, rule: str) -> None:
    if broken.any():
        later = int(broken.argmax())
        pair = " and ".join(str(labels.columns[-1][group]) for group in (labels.previous[later], later))
        raise DataError(f"{labels.keys[-1]} has {pair}, but {rule}.")

"""A hash of observed values that adds over rows.

It uses only correctly rounded arithmetic, so that NumPy and every database agree on it to the bit. It tells apart
data sets that were mixed up by accident. Values below about 1e-15 or above 1e15 in size look alike to it.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from propto.arrays import Array

MODULUS = 1 << 64
UNITS = 2.0**49  # a `scrambled` value times this is a whole number
_VALUE_STEP, _WEIGHT_STEP, _LIFT = np.array(0.6180339887498949), 0.7548776662466927, np.array(3.0)
_CONTEXT_STEP = 0.5698402909980532
_BITS_LESS_UNITS = int(np.float64(8).view(np.uint64)) - 8 * int(UNITS)


def identity(parts: Sequence[tuple[str, float]], values: Mapping[str, Any], weight: Any) -> Any:
    """One number for each row's observed value and weight, from arrays or from frame expressions."""
    combined: Any = 0.0
    for place, (name, factor) in enumerate(parts):
        term = values[name] if factor == 1 else values[name] * factor
        combined = combined + term if place else term
    return combined if weight is None else (weight - 1.0) * _WEIGHT_STEP + combined


def qualified(identity: Any, context: Any) -> Any:
    """Likewise for a row's identity and one more number, such as its trials."""
    return identity + context * _CONTEXT_STEP


def scrambled(value: Any, floor: Callable[[Any], Any]) -> Any:
    """A frame expression from 9 to 16 that varies erratically with the value."""
    turns = value * float(_VALUE_STEP)
    lifted = turns - floor(turns) + float(_LIFT)
    return lifted * lifted


def scrambled_array(values: Array) -> Array:
    turns: Array = values * _VALUE_STEP
    turns -= np.floor(turns)
    turns += _LIFT
    turns *= turns
    return turns


def total(hashes: Array) -> int:
    """The sum of scrambled values in `UNITS`. From 8 to 16 a float's bits count those, which saves a conversion."""
    return (int(np.add.reduce(hashes.view(np.uint64))) - len(hashes) * _BITS_LESS_UNITS) % MODULUS


def of_array(values: Array) -> int:
    return total(scrambled_array(values))

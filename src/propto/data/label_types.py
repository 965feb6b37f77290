"""Matching group labels of different types, as between two batches, or between the data and a question."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from propto.arrays import Array
from propto.data.columns import EXACT_INTEGERS, column_of, label_number, number_in, numeral, rounded, spellings
from propto.errors import DataError
from propto.numerics.tolerances import INDISTINCT

_KINDS = {"U": "text", "i": "numbers", "u": "numbers", "f": "numbers", "b": "flags", "M": "dates"}
_NUMERAL = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?", re.ASCII)


def joined(key: str, parts: Sequence[Array]) -> Array:
    """In the type that one table of them all would give."""
    if len({part.dtype.kind for part in parts}) == 1:
        return np.concatenate(parts)
    kinds = list(dict.fromkeys("numbers" if _are_long_numerals(part) else _KINDS[part.dtype.kind] for part in parts))
    if len(kinds) > 1:
        raise DataError(f"The labels of {key} were {kinds[0]} in the earlier data, but are {kinds[1]} now.")
    long = [part for part in parts if part.dtype.kind == "U" or np.abs(part.astype(float)).max() >= EXACT_INTEGERS]
    if all(part.dtype.kind == "f" for part in long):
        return np.concatenate(parts)
    if any(part.dtype.kind == "f" for part in long):
        raise DataError(
            f"The labels of {key} are long whole numbers, which one batch has rounded to floats, so its groups cannot "
            "be matched. Fit all the data again, with those labels as integers, decimals or text."
        )
    numbers = [Decimal(str(label)) for part in parts for label in part.tolist()]
    column = column_of(key, np.array(numbers, dtype=object))
    return column.values if column.levels is None else column.levels[column.values]


def _are_long_numerals(labels: Array) -> bool:
    """Whether they are text only because no array of numbers could hold them."""
    if labels.dtype.kind != "U" or not all(map(_NUMERAL.fullmatch, labels.tolist())):
        return False
    return column_of("a key", np.array([*map(Decimal, labels.tolist())], dtype=object)).numerals


def with_earlier_rounding(earlier: Array, later: Array) -> Array:
    """The later labels, with each that is an earlier one but for how it was rounded replaced by that."""
    if earlier.dtype.kind != "f" or later.dtype.kind != "f" or not len(fresh := np.setdiff1d(later, earlier)):
        return later
    known = {_intended(label): label for label in np.setdiff1d(earlier, later).tolist()}
    same = {label: known.pop(_intended(label), label) for label in fresh.tolist()}
    return np.array([same.get(label, label) for label in later.tolist()])


def _intended(label: float) -> float:
    """The short decimal that a float is within rounding of, or that a 32-bit float stands for."""
    if abs((short := float(f"{label:.12g}")) - label) <= INDISTINCT * abs(label):
        return short
    return float(str(np.float32(label))) if abs(label) < 2**24 and rounded(label, np.float32) == label else label


def _padded(label: str, known: Array) -> list[str]:
    """The first text that is this number with zeros after its decimals, as a file writes 2.0."""
    padding = re.compile(re.escape(label) + ("0+" if "." in label else r"\.0*"))
    return [*filter(padding.fullmatch, known.tolist())][:1] if _NUMERAL.fullmatch(label) else []


def matches(labels: Array, label: str) -> Array:
    """Which of the groups' labels a quoted one stands for."""
    if labels.dtype.kind == "U":
        if label in labels:
            return np.asarray(labels == label)
        if np.isfinite(number_in(label) or np.nan) and _are_long_numerals(labels):
            return np.asarray(labels == numeral(label_number("a key", label)))
        return np.isin(labels, _padded(label, known := np.unique(labels)) or spellings(label, known))
    try:
        same = column_of("a key", labels).equals(label) == 1
    except DataError:
        return np.zeros(len(labels), dtype=bool)
    if labels.dtype.kind != "f" or same.any():
        return np.asarray(same)
    return np.asarray(with_earlier_rounding(labels, np.array([float(label_number("a key", label))])) == labels)

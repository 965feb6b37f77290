"""Python values as columns: scalars, lists, arrays and matrices."""

from typing import Any

import numpy as np

from propto.arrays import Array
from propto.data.columns import EXACT_INTEGERS, Column, column_of, nowhere
from propto.errors import DataError


def columns_of(name: str, value: Any) -> tuple[tuple[int, ...], list[Column]]:
    """The value's shape, and its columns: one, or those of a matrix, named `X[0]`, `X[1]` and so on."""
    if type(value) is np.ndarray and value.ndim == 1:
        return value.shape, [column_of(name, value)]
    array = _array(name, value)
    mask = np.ma.getmaskarray(value) if hasattr(value, "mask") and isinstance(value, np.ndarray) else None
    return split(name, array, mask)


def split(name: str, array: Array, mask: Array | None = None) -> tuple[tuple[int, ...], list[Column]]:
    if array.ndim == 0:
        column = column_of(name, array.reshape(1), nowhere, None if mask is None else mask.reshape(1))
        column.scalar = True
        return (), [column]
    if array.ndim == 1:
        return array.shape, [column_of(name, array, missing=mask)]
    if array.ndim > 2:
        raise DataError(f"{name} has {array.ndim} dimensions, but data can have at most 2.")
    return array.shape, [
        column_of(f"{name}[{j}]", array[:, j], missing=None if mask is None else mask[:, j])
        for j in range(array.shape[1])
    ]


def _array(name: str, value: Any) -> Array:
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        raise DataError(f"{name} must have one value in each row, or rows of equal length.") from None
    if array.dtype.kind == "U" and not isinstance(value, np.ndarray):
        return np.asarray(value, dtype=object)  # NumPy would turn the numbers and NaN among texts into text
    if (
        array.dtype.kind == "f"
        and isinstance(value, list | tuple)
        and (np.abs(array) >= np.float64(EXACT_INTEGERS)).any()
    ):
        return np.asarray(value, dtype=object)  # NumPy would round long integers that are beside a NaN
    if array.dtype.kind == "O" and array.ndim == 0 and hasattr(value, "__iter__"):
        raise DataError(f"{name} is a {type(value).__name__}. Give a number, a list or an array.")
    return array

"""The Cholesky factors of a batch of dense matrices, shape (batch, size, size), with their solutions and inverses.

Only lower triangles are read and written. Small matrices are worked across the batch, and large ones one at a time.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_lapack, lapack

from propto.arrays import Array

_LARGE = 64  # rows, from which NumPy's copies cost more than a call for each matrix
_LEAST_SINGLE_PIVOT = 1e-3  # of its diagonal entry; above it, single precision leaves four digits


@cache
def _routine(name: str) -> Callable[..., None]:
    """From SciPy's table for compiled code, since its Python wrappers keep other threads waiting."""
    capsule, python = cython_lapack.__pyx_capi__[name], ctypes.pythonapi
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", python))(capsule)
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", python))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address(capsule, signature))


def _in_place(name: str, matrices: Array) -> Array:
    """On each of these contiguous matrices, which is left as NaN if the routine fails."""
    size, failure = ctypes.c_int(matrices.shape[1]), ctypes.c_int()
    routine = _routine({"float32": "s", "float64": "d"}[matrices.dtype.name] + name)
    for each in matrices:
        routine(b"U", ctypes.byref(size), each.ctypes.data, ctypes.byref(size), ctypes.byref(failure))
        if failure.value:
            each[:] = np.nan
    return matrices


def _suit_single(lower: Array, diagonal: Array) -> bool:
    is_in_range = ((diagonal > 1e-20) & (diagonal < 1e20)).all()
    return bool(is_in_range and (np.einsum("nii->ni", lower) ** 2 > _LEAST_SINGLE_PIVOT * diagonal).all())


def cholesky(matrices: Array, rough: bool = False) -> Array:
    """NaN for one that is not positive definite. It may overwrite them. If `rough`, four digits will do."""
    if matrices.shape[1] >= _LARGE:
        if rough:
            lower = _in_place("potrf", np.array(matrices, dtype=np.float32, order="C"))
            if _suit_single(lower, np.einsum("nii->ni", matrices)):
                return lower
        return _in_place("potrf", np.ascontiguousarray(matrices, dtype=float))
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        halves = np.array_split(matrices, 2)
        return np.concatenate([*map(cholesky, halves)]) if len(matrices) > 1 else np.full(matrices.shape, np.nan)


def inverses(lower: Array, rough: bool = False) -> Array:
    """Of the matrices that have these factors."""
    count, size, _ = lower.shape
    if size**2 > count:
        is_single = rough and size >= _LARGE and _suit_single(lower, np.einsum("nij,nij->ni", lower, lower))
        return _in_place("potri", np.array(lower, dtype=np.float32 if is_single else float, order="C"))
    unit = np.eye(size)[:, :, None].repeat(count, axis=2)
    substitute(lower, unit, transposed=False)
    return np.asarray(np.einsum("kin,kjn->nij", unit, unit))


def substitute(lower: Array, x: Array, transposed: bool) -> None:
    """Solve triangular systems in place: row by row for the whole batch, or member by member if that is shorter."""
    count, size, _ = lower.shape
    if size > count / 3:
        solve = lapack.strtrs if lower.dtype == np.float32 else lapack.dtrtrs
        for n, each in enumerate(lower):
            x[..., n] = solve(each.T, x[..., n], lower=False, trans=not transposed)[0]
        return
    matrix = np.ascontiguousarray(lower.transpose(2, 1, 0) if transposed else lower.transpose(1, 2, 0))
    for i in reversed(range(size)) if transposed else range(size):
        done = slice(i + 1, None) if transposed else slice(i)
        x[i] = (x[i] - np.einsum("jn,jcn->cn", matrix[i, done], x[done])) / matrix[i, i]

"""The decorator of every public call: it silences NumPy, scopes BLAS's threads and refuses what is too deep."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np

from propto import blas
from propto.errors import ModelError

P = ParamSpec("P")
R = TypeVar("R")


def guarded(function: Callable[P, R]) -> Callable[P, R]:
    """NumPy's warnings are silenced, since results are checked where they are made.

    The limits on a model's text do not bound the depth of the derivatives and enclosures that are built from it.
    """
    quiet = np.errstate(all="ignore")(function)

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        try:
            with blas.scope:
                return quiet(*arguments, **options)
        except RecursionError:
            raise ModelError(
                "The formulas are too long to work with. Shorten the longest product, or the deepest nesting."
            ) from None

    return call

"""Every function that an expression may call, declared once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Function:
    evaluate: Callable[..., Any]


FUNCTIONS: dict[str, Function] = {
    "exp": Function(np.exp),
    "abs": Function(np.abs),
    "floor": Function(np.floor),
    "min": Function(np.minimum),
    "max": Function(np.maximum),
    "where": Function(lambda c, a, b: np.where(c != 0, a, b)),
    "lt": Function(lambda a, b: np.less(a, b) * 1.0),
    "le": Function(lambda a, b: np.less_equal(a, b) * 1.0),
    "eq": Function(lambda a, b: np.equal(a, b) * 1.0),
    "and": Function(lambda a, b: np.logical_and(a, b) * 1.0),
    "or": Function(lambda a, b: np.logical_or(a, b) * 1.0),
    "not": Function(lambda a: np.logical_not(a) * 1.0),
}

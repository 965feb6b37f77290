"""Jeffreys priors: the square root of the Fisher information, worked out by algebra."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, ZERO, call
from propto.algebra.calculus import derivative
from propto.algebra.logs import ln
from propto.algebra.node import Expr, Intractable, Variable
from propto.language.syntax import Place
from propto.model.checks import Check, Order
from propto.model.distribution import Distribution
from propto.model.reading import Vague


class Source(NamedTuple):
    """A parameter with a Jeffreys prior, and the observed variables that it is derived from."""

    symbol: Expr
    place: Place
    laws: Mapping[str, Distribution]
    requirements: Sequence[Check | Order]
    parameters: Collection[str]
    columns: Collection[str]

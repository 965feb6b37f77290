"""What the declaration of a family holds."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from propto.algebra.node import Expr, Operand

Formula: TypeAlias = Callable[..., Operand]


class Domain(NamedTuple):
    """The values that an argument may take. They are always finite."""

    words: str  # completes "sd must be ..."
    lower: float = -math.inf
    upper: float = math.inf
    open_lower: bool = False
    open_upper: bool = False
    whole: bool = False


REAL = Domain("a finite number")
POSITIVE = Domain("positive", 0, open_lower=True)
NONNEGATIVE = Domain("0 or more", 0)
PROBABILITY = Domain("between 0 and 1", 0, 1)
POSITIVE_PROBABILITY = Domain("above 0 and at most 1", 0, 1, open_lower=True)
FRACTION = Domain("strictly between 0 and 1", 0, 1, open_lower=True, open_upper=True)
INTEGER = Domain("a whole number", whole=True)
COUNT = Domain("a whole number, 0 or more", 0, whole=True)


class Spelling(NamedTuple):
    """One set of keywords, and how their values become the arguments of the family's formulas."""

    keywords: Mapping[str, Domain]
    convert: Callable[..., tuple[Expr, ...]] = lambda *arguments: arguments


class Closure(NamedTuple):
    """Closure under sums: independent members that agree in their shared numbers total a member of `family`."""

    family: str
    split: Callable[..., tuple[Sequence[Expr], Sequence[Expr]]] = lambda first, *others: ((first,), others)
    """From a member's arguments to the numbers that add up, and those that must be shared."""
    join: Callable[..., tuple[Expr, ...]] = lambda *arguments: arguments  # from the sums, then the shared, to arguments
    shift: int = 0  # what each member adds to the total besides


@dataclass(frozen=True, kw_only=True)
class Family:
    """Formulas take the converted arguments, after the point `x` if they have one, and build expressions.

    `log_cdf` and `log_sf` need only be right on the support, and for a discrete family below its upper end. A moment
    that diverges is `inf`, or NaN if it does so on both sides.
    """

    name: str
    spellings: tuple[Spelling, ...]  # the first gives the positional order
    defaults: Mapping[str, int] = field(default_factory=dict)
    ordered: tuple[tuple[str, str], ...] = ()  # keywords (a, b) with a < b, or a <= b in a discrete family
    at_most: tuple[tuple[str, str], ...] = ()  # keywords (a, b) with a <= b
    aliases: Mapping[str, str] = field(default_factory=dict)  # other names for keywords
    integer: bool = False
    periodic: bool = False  # an observed value counts modulo the support's length
    support: Callable[..., tuple[Operand, Operand]]
    room: Formula | None = None  # the density is 0 unless this is positive, where the support cannot say so
    log_density: Formula
    log_cdf: Formula | None = None
    log_sf: Formula | None = None
    pulled_in: Callable[..., tuple[Expr, ...]] | None = None  # see `Standard.seen_between`
    mean: Formula
    variance: Formula | None = None
    sums: Closure | None = None
    sample: Callable[..., Any]  # takes a NumPy generator, then arrays that all have the shape of the result

"""Terms as the columns of a design matrix, and the check that none repeats the others.

A factor stands for a flag for each label but its first. Where the terms of lower order are absent, as in `0 + g` or
`g:x`, it gets a flag for every label, so that the columns span all that the term means, and nothing twice.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from propto.algebra.node import Expr
from propto.errors import DataError
from propto.language.formula import MOST_COEFFICIENTS, Term
from propto.language.syntax import Place
from propto.language.tokens import continues_name
from propto.regression.survey import Moments

_CONSTANT = 1e-14  # an sd below this share of the mean is rounding
_REPEATED = 1e-12  # of a column's variance, left unexplained by the columns before it
_WORDS = {">=": "ge", "<=": "le", "==": "", "!=": "not", ">": "gt", "<": "lt", "+": "plus", "/": "over"}


class Piece(NamedTuple):
    """A number in each row: a variable, or the flag for one label of a factor."""

    name: str  # for a part of a coefficient's name
    text: str  # as an operand of `*`
    value: Expr


class Variable(NamedTuple):
    place: Place
    pieces: tuple[Piece, ...]
    factor: str | None = None  # the column whose labels the pieces flag

    @property
    def is_factor(self) -> bool:
        return self.factor is not None


class Column(NamedTuple):
    """A product. The intercept's has no pieces."""

    pieces: tuple[Piece, ...]
    is_baseline: bool  # it is the intercept, or one of some flags that add up to 1 in its place

    @property
    def name(self) -> str:
        return "__".join(piece.name for piece in self.pieces) or "Intercept"

    @property
    def text(self) -> str:
        return " * ".join(piece.text for piece in self.pieces)


def _fits_a_name(character: str) -> bool:
    return continues_name(character) and f"_{character}".isidentifier()


def cleaned(text: str) -> str:
    """As part of a name: `log(x + 1)` gives `log_x_plus_1`."""
    text = re.sub(r"[<>=!]=|[<>+/]", lambda sign: f" {_WORDS[sign[0]]} ", text)
    text = re.sub(r"(?<![\w)`])-|-$", " minus ", text)
    return "_".join("".join(each if _fits_a_name(each) else " " for each in text).split())


def columns_of(terms: Iterable[Term], variables: Mapping[str, Variable]) -> list[Column]:
    columns: list[Column] = []
    spanned: set[frozenset[str]] = set()
    for term in terms:
        for coding in _codings(term, variables, spanned):
            parts = [variables[name].pieces[0 if coding[name] else 1 :] for name in term if name in coding]
            if len(columns) + math.prod(map(len, parts)) > MOST_COEFFICIENTS:
                raise variables[term[-1]].place.error(
                    f"this takes the formula over {MOST_COEFFICIENTS} coefficients. For a column with many labels, "
                    "write (1 | g)."
                )
            is_baseline = all(full and variables[name].is_factor for name, full in coding.items())
            columns += [Column(pieces, is_baseline) for pieces in product(*parts)]
    return columns


def _codings(term: Term, variables: Mapping[str, Variable], spanned: set[frozenset[str]]) -> list[dict[str, bool]]:
    """The term's parts that are not yet spanned, each with its variables and whether they keep their first piece."""
    factors = [name for name in term if variables[name].is_factor]
    numbers = {name: True for name in term if name not in factors}
    if 2 ** len(factors) > MOST_COEFFICIENTS:
        raise variables[term[-1]].place.error("this term has too many factors. Write (1 | a:b:c).")
    subsets = [subset for size in range(len(factors) + 1) for subset in combinations(factors, size)]
    parts = [numbers | dict.fromkeys(subset, False) for subset in subsets]
    parts = [part for part in parts if frozenset(part) not in spanned]
    spanned.update(map(frozenset, parts))
    for name in factors:  # a part, and that part times a factor's other flags, make it times all the flags
        for part in [part for part in parts if name not in part and part | {name: False} in parts]:
            parts.remove(part)
            parts[parts.index(part | {name: False})] = part | {name: True}
    return parts


def spread(mean: float, variance: float) -> float:
    """The sd, or 0 if it is only rounding."""
    return math.sqrt(variance) if variance > (_CONSTANT * mean) * (_CONSTANT * mean) else 0.0


def residual_sds(columns: Sequence[Column], moments: Moments) -> dict[Column, float]:
    """What is left of each column by a regression on the others. One that has nothing left is refused.

    The moments are those of the columns other than the intercept.
    """
    slopes = [column for column in columns if column.pieces]
    has_intercept = len(slopes) < len(columns)
    mean, products = moments.mean, moments.covariance
    for column, centre, variance in zip(slopes, mean.tolist(), np.diag(products).tolist(), strict=True):
        if not spread(centre, variance) and (has_intercept or not centre):
            raise DataError(
                f"{column.text} is {centre:.6g} in every row that is used, so the data say nothing of its "
                "coefficient. Leave out its term, or merge labels that never occur together."
            )
    if not has_intercept:
        products = products + np.outer(mean, mean)
    size = np.sqrt(np.diag(products))
    correlation = products / size / size[:, None]
    for j, column in enumerate(slopes):
        weights = np.linalg.solve(correlation[:j, :j], correlation[:j, j])
        if 1 - correlation[j, :j] @ weights < _REPEATED:
            others = [slopes[i].text for i in np.flatnonzero(np.abs(weights) > 1e-6 * np.abs(weights).max())]
            raise DataError(
                f"{column.text} repeats {', '.join(others)}: in the rows that are used it is a linear function of "
                f"{'that' if len(others) == 1 else 'those'}, so the data cannot tell their coefficients apart. "
                "Leave one of them out."
            )
    left = size / np.sqrt(np.abs(np.diag(np.linalg.inv(correlation))))
    return dict(zip(slopes, left.tolist(), strict=True))

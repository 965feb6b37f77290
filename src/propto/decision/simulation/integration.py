"""Weighted sums and integrals of functions that are known only by their values, such as the loss of an estimator.

Panels are halved until they agree with their halves. Towards each end their widths form a geometric sequence. The
last few tell whether the rest is finite, by the ratio test, and how large it is, as a geometric series.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from propto.arrays import Array, Numbers, ragged
from propto.laws.law import Law
from propto.numerics.subdivision import subdivide

Weighted: TypeAlias = Callable[[Array, Array], tuple[Array, Array, Numbers]]
"""From points and their members to log weights, values, and the values' errors."""

_ORDER = 11
# Lobatto's nodes include a panel's ends, so that a jump cannot hide between the last node and the end.
_NODES = np.array([-1, *np.sort(np.polynomial.Legendre.basis(_ORDER - 1).deriv().roots().real), 1])
_WEIGHTS = 1 / (_ORDER * (_ORDER - 1) * np.polynomial.Legendre.basis(_ORDER - 1)(_NODES) ** 2)
_LISTED = 64  # a run of integers this short is summed term by term
_RATIO, _TOWARDS_A_BOUND, _TOWARDS_INFINITY, _TELLING = 4.0, 16, (4, 9, 16, 24), 3
_MOST_ROUNDS, _MOST_OPEN = 48, 128
NEGLIGIBLE = -700.0  # a log weight below which a value is not asked for
LEVELS = np.array([[1e-6], [1e-3], [0.03], [0.2], [0.5], [0.8], [0.97], [1 - 1e-3], [1 - 1e-6]])


class Integrals(NamedTuple):
    value: Array
    mass: Array
    error: Array

    def checked(self) -> tuple[Array, Array]:
        """The value and its error, given that the weights should total 1."""
        lost = np.abs(self.mass - 1)
        error = self.error + np.abs(self.value) * (lost + 1e-13) + ((self.value == 0) & (lost > 0.5))
        return self.value, np.where(np.isinf(self.value), 0.0, error)


def added(parts: list[Integrals]) -> Integrals:
    return Integrals(*np.sum(parts, axis=0))


@np.errstate(all="ignore")
def integrate(f: Weighted, marks: Array, lower: Numbers, upper: Numbers, integer: bool, tolerance: float) -> Integrals:
    """For each member, over the reals or the integers between its ends. `marks`, (count, size), show where mass is."""
    size = marks.shape[1]
    ends = np.array([np.broadcast_to(lower, size), np.broadcast_to(upper, size)], dtype=float)
    found, members = np.zeros((3, size)), np.arange(size)
    for count in _TOWARDS_INFINITY:
        cuts = _cuts(marks[:, members], ends[:, members], integer, count)
        panels = _refined(f, cuts, members, integer, tolerance)
        found[:, members], unsettled = panels.sum(axis=1), np.zeros(len(members), dtype=bool)
        for end, last in zip(ends[:, members], (panels[:, _TELLING - 1 :: -1], panels[:, -_TELLING:]), strict=True):
            rest = np.where(np.isinf(end) | (not integer), _beyond(last), 0.0)
            unsettled |= np.isinf(end) & (np.abs(last[:2, -1]) > 1e-14 * np.abs(panels[:2].sum(axis=1))).any(axis=0)
            found[:, members] += rest
        members = members[unsettled]
        if not len(members):
            break
    return Integrals(*found)


def _beyond(last: Array) -> Array:
    """The value, mass and error beyond the last panels."""
    first, second, third = last[:2].transpose(1, 0, 2)
    ratio, before = third / second, second / first
    rest, other = (np.where((r > 0) & (r < 1), third * r / (1 - r), 0.0) for r in (ratio, before))
    rising = (ratio[0] > 0.9995) & (before[0] > 0.9995)
    rising &= ~(ratio[1] > 0.8) | (ratio[0] > 1.25 * ratio[1])  # the mass is finite, however slowly it falls away
    error = np.where(ratio[0] < 1, np.abs(rest - other)[0], np.abs(third[0]) * 100)
    return np.array([np.where(rising, np.sign(third[0]) * np.inf, rest[0]), rest[1], error])


def _cuts(marks: Array, ends: Array, integer: bool, count: int) -> Array:
    """The ends of the first panels, in order. A panel of integers leaves out its upper end."""
    lower, upper = ends
    inside = (marks > lower) & (marks < upper)
    any_point = np.where(np.isinf(upper), lower + 1 + np.abs(lower), upper - 1 - np.abs(upper))
    any_point = np.where(np.isinf(lower) | np.isinf(upper), np.nan_to_num(any_point, nan=0.0), (lower + upper) / 2)
    ordered = np.sort(np.where(inside, marks, np.inf), axis=0)
    centre = np.where(inside.any(axis=0), ordered[inside.sum(axis=0) // 2, np.arange(len(lower))], any_point)
    marks = np.where(inside, marks, centre)
    span = np.ptp(marks, axis=0)
    span = np.maximum(np.where(span > 0, span, 1 + np.abs(centre)), integer)
    steps = np.arange(max(count, 0 if integer or np.isinf(ends).all() else _TOWARDS_A_BOUND))[:, None]
    graded = []
    for end, outermost, sign in ((lower, marks.min(axis=0), -1), (upper, marks.max(axis=0), 1)):
        outwards = outermost + sign * span * _RATIO ** np.maximum(steps - len(steps) + count, 0) / _RATIO
        closing = end + (sign > 0) if integer else end + (centre - end) / _RATIO ** (steps + 1)
        graded.append(np.where(np.isinf(end), outwards, closing))
    inner = np.clip(marks, graded[0][-1 - _TELLING], graded[1][-1 - _TELLING])
    cuts = np.sort(np.concatenate([graded[0], inner, graded[1]]), axis=0)
    return np.floor(cuts) if integer else cuts


class _Open(NamedTuple):
    owner: Array
    origin: Array  # the first panel that each is a part of
    left: Array
    right: Array
    totals: Array


def _refined(f: Weighted, cuts: Array, members: Array, integer: bool, tolerance: float) -> Array:
    """The value, mass and error of each first panel: shape (3, panels, members)."""
    size, found = len(members), np.zeros((3, cuts[1:].size))

    def unlisted(origin: Array, a: Array, b: Array, totals: Array) -> _Open:
        rest = (b - a > _LISTED) | (not integer)
        np.add.at(found.T, origin[~rest], totals[:, ~rest].T)
        return _Open(origin[rest] % size, origin[rest], a[rest], b[rest], totals[:, rest])

    def examine(panels: _Open) -> tuple[tuple[Array, ...], Array, int]:
        owner, _, a, b, whole = panels
        middle = np.floor((a + b) / 2) if integer else (a + b) / 2
        a, b = np.concatenate([a, middle]), np.concatenate([middle, b])
        halves = _panels(f, a, b, members[np.tile(owner, 2)], integer)
        better = halves.reshape(3, 2, -1).sum(axis=1)
        gap = np.abs(better - whole)[:2]
        scale = np.abs(found[0]).reshape(-1, size).sum(axis=0) + np.bincount(owner, np.abs(better[0]), size)
        rough = (gap[0] > tolerance * scale[owner] + 2 * better[2] + 1e-300) | (gap[1] > tolerance)
        better[2] += gap[0]
        return (better, np.tile(panels.origin, 2), a, b, halves), rough & np.isfinite(scale[owner]), _MOST_OPEN

    def halve(_: _Open, examined: tuple[Array, ...], rough: Array) -> _Open:
        return unlisted(*(each[..., np.tile(rough, 2)] for each in examined[1:]))

    origin = np.flatnonzero(cuts[1:] > cuts[:-1])
    a, b = cuts[:-1].ravel()[origin], cuts[1:].ravel()[origin]
    first = unlisted(origin, a, b, _panels(f, a, b, members[origin % size], integer))
    for panels, (better, *_), kept in subdivide(first, examine, halve, _MOST_ROUNDS) if len(first.owner) else ():
        np.add.at(found.T, panels.origin[kept], better[:, kept].T)
    return found.reshape(3, -1, size)


def _panels(f: Weighted, a: Array, b: Array, members: Array, integer: bool) -> Array:
    panel, x, weight = _lattice_rule(a, b) if integer else _rule(a, b)
    log_weight, value, error = f(x, members[panel])
    density = np.where(log_weight > NEGLIGIBLE, np.exp(log_weight), 0.0)
    terms = [np.where(density > 0, weight * density * each, 0.0) for each in (value, 1.0, error)]
    # An integer of any weight counts if its value is infinite. Weights may be negative, so those are set apart.
    endless = np.isinf(value) & (log_weight > (-np.inf if integer else NEGLIGIBLE))
    terms[0] = np.where(endless, value, terms[0])
    return np.array([np.bincount(panel, each, len(a)) for each in terms])


def _rule(a: Array, b: Array) -> tuple[Array, Array, Array]:
    width = (b - a)[:, None]
    x = np.minimum(a[:, None] + width * (_NODES + 1) / 2, b[:, None])
    return np.repeat(np.arange(len(a)), _ORDER), x.ravel(), (width * _WEIGHTS).ravel()


def _lattice_rule(a: Array, b: Array) -> tuple[Array, Array, Array]:
    """Every integer of a short run; of a long one, a few, weighted so that polynomials are summed exactly."""
    long = np.flatnonzero(b - a > _LISTED)
    panel, place = ragged(np.where(b - a > _LISTED, 0, b - a).astype(np.intp))
    count = (b - a)[long, None]
    offsets = np.round((count - 1) * (_NODES + 1) / 2)
    u = (2 * offsets + 1) / count - 1
    gram = [np.ones_like(u), u]  # orthogonal on the run, so all but the first sum to 0
    for k in range(1, _ORDER - 1):
        gram.append(u * gram[k] - k * k * (1 - (k / count) ** 2) / (4 * k * k - 1) * gram[k - 1])
    weights = count * np.linalg.solve(np.stack(gram, axis=1), np.eye(_ORDER)[0])
    return (
        np.concatenate([panel, np.repeat(long, _ORDER)]),
        np.concatenate([a[panel] + place, (a[long, None] + offsets).ravel()]),
        np.concatenate([np.ones(len(panel)), weights.ravel()]),
    )


@np.errstate(all="ignore")
def expectation(law: Law, g: Callable[[Array], tuple[Array, Array]], tolerance: float) -> Integrals:
    """The mean of a function under one law. `g` gives values and their errors."""
    atoms = law.atoms()[:, 0]
    atoms = np.unique(atoms[law.pmf(atoms[:, None])[:, 0] > 0])
    parts = []
    if len(atoms):
        mass, (value, error) = law.pmf(atoms[:, None]).T, g(atoms)
        parts.append(Integrals(mass @ value, mass.sum(axis=1), mass @ error))
    integer = law.kind == "discrete"

    def weighted(x: Array, _: Array) -> tuple[Array, Array, Array]:
        log_weight = (np.log(law.pmf(x[:, None])) if integer else law.logpdf(x[:, None]))[:, 0]
        value, error, asked = np.zeros(len(x)), np.zeros(len(x)), log_weight > NEGLIGIBLE
        if asked.any():
            value[asked], error[asked] = g(x[asked])
        return log_weight, value, error

    if not (integer and len(atoms)):
        parts.append(integrate(weighted, law.ppf(LEVELS), *law.support(), integer, tolerance))
    return added(parts)

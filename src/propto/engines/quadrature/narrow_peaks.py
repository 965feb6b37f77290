"""The values of one parameter at which to look for narrow peaks, read from the form of the likelihood.

A sine of the parameter and a column has a peak wherever it falls into step with the rows. So values are spaced such
that its angle turns by little more than a radian from one to the next, at every row. A bump, a step, a heavy-tailed
error or a mixture's component can settle on any row, so the values that centre it on the rows are taken too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from propto.algebra.build import ZERO
from propto.algebra.node import Expr
from propto.algebra.program import Environment, evaluate
from propto.algebra.solve import crossings
from propto.algebra.tables import Table
from propto.arrays import Array, ragged
from propto.caching import cached_property
from propto.engines.coordinates import Coordinate
from propto.errors import ProptoError

Kind = Literal["wave", "bump", "row"]

_TURN = 1.2  # in radians
_MOST_VALUES, _MOST_WORK = 2**16, 2e9  # the second is in rows times values
_ROWS = {"wave": 16, "bump": 2048, "row": 32}  # that stand for a table
_PLAUSIBLE = 4.5  # a fall in log prior density: 3 sd
_PRIOR_DEPTH, _GAIN_OF_A_ROW = 22.0, 5.0  # how far down the prior a peak may lie; further for each row in its favour


class Ripple(NamedTuple):
    """A part of a sum over rows that can make narrow peaks: an angle, or a distance from a row."""

    kind: Kind
    argument: Expr
    total: Expr


class Probes(NamedTuple):
    values: Array  # in order
    outermost: Array  # those in the faster half of a range of frequencies that had to be cut short

    def are_outermost(self, values: Array) -> Array:
        nearest = np.minimum(np.searchsorted(self.values, values), len(self.values) - 1)
        return (
            np.isin(self.values[nearest], self.outermost) if len(self.outermost) else np.zeros(len(values), dtype=bool)
        )


@dataclass(frozen=True, eq=False)
class PeakScan:
    """`terms` are those of the whole model, from before any parameter was integrated out."""

    name: str
    log_prior: Expr | None  # None if it is a mixture, or involves other parameters
    terms: Sequence[Expr]
    modes: Sequence[float] = ()  # values in and around all the peaks, if a search has already found them

    @cached_property
    def ripples(self) -> list[Ripple]:
        sums = [e for term in self.terms for e in term.walk() if e.op == "sum" and self.name in e.free]
        return [each for total in dict.fromkeys(sums) for each in _ripples(total, self.name)]

    def has(self, *kinds: Kind) -> bool:
        return any(ripple.kind in kinds for ripple in self.ripples)

    @cached_property
    def is_frequency(self) -> bool:
        """Whether it multiplies a column in an angle, as a period does and a phase does not."""
        return any(
            self.name in factor.free and not term.free.isdisjoint(ripple.total.value.columns)
            for ripple in self.ripples
            if ripple.kind == "wave"
            for term in ripple.argument.terms
            for factor in term.factors
            if factor.op != "add" or factor.free.isdisjoint(ripple.total.value.columns)
        )

    def probes(self, known: Environment, coordinate: Coordinate) -> Probes:
        """`known` holds the data and any other parameters, and `coordinate` the bounds, as its one member."""
        ripples = [ripple for ripple in self.ripples if len(known[ripple.total.value.table].weight)]
        waves = [ripple for ripple in ripples if ripple.kind == "wave"]
        found = self._along(waves, known, coordinate) if waves else Probes(np.empty(0), np.empty(0))
        centres = [
            np.ravel(_at_rows(root, ripple, known, {}))
            for ripple in ripples
            if ripple.kind != "wave"
            for root in crossings(ripple.argument, self.name) or ()
        ]
        values = np.unique(np.concatenate([found.values, *centres]))
        return Probes(values[(values > coordinate.lower[0]) & (values < coordinate.upper[0])], found.outermost)

    def plausible(self, known: Environment, coordinate: Coordinate) -> tuple[Array, float]:
        """The values that the prior finds plausible, and the most cycles that a wave gains or loses between them."""
        waves = [ripple for ripple in self.ripples if ripple.kind == "wave"]
        x = self._along(waves, known, coordinate).values
        prior = evaluate(self.log_prior or ZERO, {**known, self.name: x}) + np.zeros(len(x))
        x = x[prior > np.nanmax(prior) - _PLAUSIBLE]
        turn = max(float(np.ptp(self._angles(wave, waves, known, x), axis=0).max()) for wave in waves)
        return x, turn / (2 * np.pi)

    def _along(self, waves: list[Ripple], known: Environment, coordinate: Coordinate) -> Probes:
        rows = max(len(known[wave.total.value.table].weight) for wave in waves)
        reach = _TURN / 2 * min(_MOST_VALUES, _MOST_WORK / rows)
        u = np.sinh(np.linspace(-40, 40, 161)) if coordinate.is_linear else np.linspace(-30, 30, 41)
        for _ in range(40):
            owner = np.zeros(len(u), dtype=np.intp)
            x = coordinate.value(u, owner)
            angles = np.hstack([self._angles(wave, waves, known, x) for wave in waves])
            speed, turn = np.abs(angles).max(axis=1), np.abs(np.diff(angles, axis=0)).max(axis=1)
            prior = np.fmax(
                evaluate(self.log_prior or ZERO, {**known, self.name: x}) + coordinate.log_slope(u, owner), -np.inf
            )
            slowest, likeliest = np.fmin(speed[1:], speed[:-1]), np.maximum(prior[1:], prior[:-1])
            aliased = slowest > 4 * np.pi * rows  # so that a slower wave fits about as well, and the prior decides
            likely = likeliest >= prior.max() - _PRIOR_DEPTH - np.where(aliased, 0, _GAIN_OF_A_ROW * rows)
            live = likely & (slowest < reach)
            pieces = np.where(live & (turn > _TURN), np.minimum(np.ceil(1.1 * turn / _TURN), 16), 1).astype(np.intp)
            if (pieces == 1).all() or len(u) > 8 * _MOST_VALUES:
                break
            cell, place = ragged(pieces)
            u = np.append(u[cell] + np.diff(u)[cell] * place / pieces[cell], u[-1])
        kept, is_cut = np.append(live, False) | np.append(False, live), (likely & ~live).any()
        if (pieces > 1).any() or (is_cut and reach < 2 * np.pi * rows):
            raise self.too_fast()
        return Probes(x[kept], x[kept & (speed > reach / 2) & is_cut])

    def _angles(self, wave: Ripple, waves: list[Ripple], known: Environment, x: Array) -> Array:
        """Shape (values, rows). A sine and a cosine of one angle make a free phase, so only differences matter."""
        angles = np.atleast_2d(_at_rows(wave.argument, wave, known, {self.name: x[:, None]}))
        return np.asarray(angles - angles[:, :1] if waves.count(wave) > 1 and angles.shape[1] > 1 else angles)

    def too_fast(self) -> ProptoError:
        return ProptoError(
            f"The prior of {self.name} allows waves so fast that their peaks are too many to search. Bound it, as in "
            "period ~ Uniform(2, 100): evenly spaced rows cannot tell a period under two steps from a longer one. "
            "If the times are far from 0, subtract the first from them all."
        )


def _ripples(total: Expr, name: str) -> Iterator[Ripple]:
    """Each is found with the kind that the functions around it give a square."""
    waiting: list[tuple[Expr, Kind | None]] = [(total.args[0], None)]
    seen = set(waiting)
    while waiting:
        e, around = waiting.pop()
        if name not in e.free or e.free.isdisjoint(total.value.columns):
            continue
        exponent = e.args[1].value if e.op == "pow" and e.args[1].op == "const" else None
        if e.op in ("sin", "cos"):
            yield Ripple("wave", e.args[0], total)
        elif around and (exponent == 2 or e.op == "abs"):
            yield Ripple(around, e.args[0], total)
        elif e.op in ("expit", "Phi", "atan", "lt", "le"):
            yield Ripple("row", e.args[0] - e.args[1] if e.args[1:] else e.args[0], total)
        if e.op in ("exp", "max", "where") or (exponent is not None and exponent < 0):
            around = "bump"
        elif e.op in ("ln", "log", "logaddexp"):
            around = around or "row"
        fresh = [(arg, around) for arg in e.args if (arg, around) not in seen]
        seen.update(fresh)
        waiting += fresh


def _at_rows(e: Expr, ripple: Ripple, known: Environment, swept: Environment) -> Any:
    """At rows that span each column that `e` reads. Other symbols have their first known value, or else 1."""
    table: Table = known[ripple.total.value.table]
    columns = {name: column for name, column in table.columns.items() if name in e.free}
    ranks = np.linspace(0, len(table.weight) - 1, _ROWS[ripple.kind]).astype(np.intp)
    rows = np.unique([[0] * len(ranks), *(np.argsort(column)[ranks] for column in columns.values())])
    groups = {each.args[0] for each in e.walk() if each.op == "at"}
    others = dict.fromkeys(e.free, np.float64(1)) | {name: 0 for group in groups for name in group.free}
    others |= {name: np.ravel(known[name])[0] for name in e.free & known.keys()}
    return evaluate(e, {**known, **others, **swept, **{name: column[rows] for name, column in columns.items()}})

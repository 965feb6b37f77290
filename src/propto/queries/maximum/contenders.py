"""Independent laws that compete to be the largest, and which of them have any real chance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from propto.arrays import Array
from propto.laws.law import Law
from propto.laws.named.base import Named
from propto.marginals.group_scenarios import AveragedLaws

HOPELESS = 1e-13  # a chance
_FEW = 12
_FRONT = 256  # arms that are enough to show how large the largest must be
_FLOORS = np.array([4, 3, 2, 1, 0, -1, -2, -3, -4, -6, -8, -16, -64, -1e3])


@dataclass(frozen=True)
class Contenders:
    """`members`, shape (contests, arms), are places in `law`. The first arm of each contest is its favourite."""

    law: Law | AveragedLaws
    members: Array
    sign: int  # -1 if the least wins, so that all that follows is about the negatives
    kind: str
    atoms: Array | None  # every value that may have mass, in the laws' own sign; None for all the integers

    def _at(self, method: str, x: Array, contest: Array) -> Array:
        """x has a last axis like `contest`, and the result has one more, for the arms."""
        count = self.members.shape[1]
        if len(self.members) == 1:
            return np.asarray(getattr(self.law.take(self.members[0]), method)(x[..., None]))
        values = getattr(self.law.take(self.members[contest].ravel()), method)(np.repeat(x, count, axis=-1))
        return np.asarray(values).reshape(*x.shape, count)

    def logpdf(self, x: Array, contest: Array) -> Array:
        return self._at("logpdf", self.sign * x, contest)

    def tails(self, x: Array, contest: Array) -> Array:
        """The chances of less than x, of x itself, and of more, along a new first axis."""
        x = self.sign * x
        below, above = self._at("cdf", x, contest), self._at("sf", x, contest)
        mass = np.zeros(below.shape) if self.kind == "continuous" else self._at("pmf", x, contest)
        return np.array([np.maximum(below - mass, 0.0), mass, above][:: self.sign])

    def whereabouts(self) -> tuple[Array, Array]:
        """A rough centre and scale of each arm."""
        law = self.law.take(self.members.ravel())
        if isinstance(law, Named) and np.isfinite(scale := np.sqrt(law.var())).all():
            centre = law.mean()
        else:
            lower, centre, upper = np.clip(law.ppf(np.array([[0.16], [0.5], [0.84]])), -1e100, 1e100)
            scale = np.abs(upper - lower) / 2
        centre = np.nan_to_num(self.sign * centre).reshape(self.members.shape)
        scale = np.nan_to_num(scale).reshape(self.members.shape)
        return centre, np.where(scale > 0, np.maximum(scale, 1e-15 * np.abs(centre)), 1.0)

    def ends(self) -> tuple[Array, Array]:
        """The range of each contest."""
        if isinstance(self.law, AveragedLaws):
            return np.full(len(self.members), -np.inf), np.full(len(self.members), np.inf)
        support = self.law.take(self.members.ravel()).support()[:: self.sign]
        lower, upper = (self.sign * end.reshape(self.members.shape) for end in support)
        return lower.min(axis=1), upper.max(axis=1)

    def only(self, places: Array) -> Contenders:
        return replace(self, members=np.take_along_axis(self.members, places, axis=1))

    def contenders(self, centre: Array, scale: Array, negligible: Array) -> Array:
        """The places of the favourite and of those that could win. All contests keep the same number."""
        contests, count = self.members.shape
        everyone = np.arange(contests)
        if count <= _FEW:
            return np.broadcast_to(np.arange(count), self.members.shape)
        front = np.argsort(-centre, axis=1)[:, :_FRONT]
        distances = centre[everyone, front[:, 0]] + _FLOORS[:, None] * np.median(
            np.take_along_axis(scale, front[:, :_FEW], axis=1), axis=1
        )
        beaten = (1 - self.only(front)._beyond(distances, everyone)).prod(axis=-1) < negligible
        floor = np.where(beaten, distances, -np.inf).max(axis=0)
        hope = self._beyond(floor, everyone)
        hope[:, 0] = np.inf
        kept = (hope > negligible[:, None] / np.sqrt(count)).sum(axis=1).max()
        return np.argsort(-hope, axis=1)[:, : max(kept, 2)]

    def _beyond(self, x: Array, contest: Array) -> Array:
        """The chance of more than x."""
        if self.sign == 1:
            return self._at("sf", x, contest)
        return self._at("cdf", -x if self.kind == "continuous" else np.nextafter(-x, -np.inf), contest)

"""The exact law of an expression at each of many weighted points, and the mixture of those laws.

The mixture's distribution function, density and masses are weighted means over the points, and its quantiles come
from Newton's method. A query is one such question about one group. Many queries are answered at once.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from propto import laws
from propto.algebra.collect import line
from propto.algebra.node import Expr
from propto.arrays import Array, ragged
from propto.engines.nodes import Nodes
from propto.engines.sampling.batch_means import BatchMeans
from propto.inference.joint import Joint
from propto.laws.affine import Affine
from propto.laws.law import Law
from propto.marginals.rao_blackwell.change_of_variable import ChangeOfVariable
from propto.marginals.rao_blackwell.product_rule import evaluated, staged
from propto.numerics.roots import first_integer, invert

POINTS_AT_ONCE = 400_000
_WHOLE = 2**53  # floats hold every integer up to this


@dataclass(frozen=True)
class ConditionalLaws:
    """Weighted points, each with the exact law of the question's value along one remaining variable."""

    starts: Array  # of each group's points
    weight: Array
    law: laws.Law | ChangeOfVariable
    origin: Array | None  # of each point, in a set of random points

    def _pairs(self, owner: Array) -> tuple[Array, Array]:
        """The pairs of a query and a point of its group, as two arrays of indices."""
        query, place = ragged(np.diff(self.starts)[owner])
        return query, self.starts[owner][query] + place

    def noise(self, batch_means: BatchMeans, owner: Array, x: Array, method: str) -> Array:
        """The error of `averaged`, for random points."""
        assert self.origin is not None
        query, point = self._pairs(owner)
        values = _asked(self.law.at(point), method, x[query])
        return batch_means.error(*batch_means.tabled(self.origin[point], query, self.weight[point], values))

    def averaged(self, owner: Array, x: Array, *methods: str) -> list[Array]:
        """For each query, the weighted mean over its owner's points of each method at x. A log density is unlogged."""
        query, point = self._pairs(owner)
        law, at, results = self.law.at(point), x[query], []
        for method in methods:
            values = _asked(law, method, at)
            parts = values if isinstance(values, tuple) else [np.exp(values) if method == "logpdf" else values]
            weight = self.weight[point]
            for part in parts:
                sums = np.bincount(query, part * weight, len(x))
                if not np.isfinite(sums).all():  # a negligible point may have no law
                    sums = np.bincount(query, np.where(weight > 1e-13, part, np.nan_to_num(part)) * weight, len(x))
                results.append(sums)
        return results

    def widest(self) -> Array:
        """For each group, the greatest scale at any point that counts, if the laws have one."""
        scale = np.abs(self.law.scale) if isinstance(self.law, Affine) else 0.0
        return np.maximum.reduceat(np.where(self.weight > 1e-6, scale, 0.0), self.starts[:-1])

    def density(self, x: Array) -> Array:
        """That of the first group."""
        parts = np.array_split(x, 1 + len(x) * len(self.weight) // POINTS_AT_ONCE)
        return np.concatenate([self.averaged(np.zeros(len(part), dtype=np.intp), part, "logpdf")[0] for part in parts])

    def inverted(self, owner: Array, q: Array, step: int, start: Array, scale: Array, kind: str) -> Array:
        """Quantiles from the lower end (step 1) or the upper one, by Newton's method, or by search on the integers."""
        if isinstance(self.law, Law) and self.law.kind == "discrete" and not len(self.law.atoms()):

            def reached(n: Array, going: Array) -> Array:
                mass = self.averaged(owner[going], n[going] + 0.0, "cdf" if step == 1 else "sf")[0]
                return np.asarray(step * mass >= step * q[going])

            ends = np.full(len(q), _WHOLE)
            found = first_integer(reached, -ends, ends, np.clip(start, -_WHOLE, _WHOLE).astype(np.int64))
            if (np.abs(found) < _WHOLE - 1).all():
                return found + 0.0

        def tail(x: Array, active: Array) -> tuple[Array, Array]:
            if step == -1:
                mass, density = self.averaged(owner[active], x, "sf", "logpdf")
                return np.log(q[active] / mass), density / mass
            mass, density = self.averaged(owner[active], x, "cdf_and_pdf")
            mass = np.minimum(mass, 1)
            return np.log(mass / q[active] * (1 - q[active]) / (1 - mass)), density / mass / (
                1 - mass
            )  # nearly straight

        x = invert(tail, np.zeros(len(q)), start, scale, -np.inf, np.inf, tolerance=0.0 if kind == "discrete" else 1e-9)
        doubtful = np.flatnonzero(
            (kind == "mixed") | ((kind == "continuous") & (np.abs(x) < 1e-7 * scale))
        )  # spikes at 0
        if len(doubtful) and len(jump := doubtful[~(np.abs(tail(x[doubtful], doubtful)[0]) < 1e-6)]):
            x[jump] = self.inverted(owner[jump], q[jump], step, x[jump], 1e-9 * scale[jump], "discrete")
        return x


def _asked(law: Law | ChangeOfVariable, method: str, x: Array) -> Any:
    return law.holds() if method == "probability" and isinstance(law, ChangeOfVariable) else getattr(law, method)(x)


def law_along(joint: Joint, value: Expr, name: str, law: laws.Law, points: Nodes) -> laws.Law | ChangeOfVariable:
    """The law of the value at each point, from that of the one variable that the points leave free."""
    if value.op == "sym":
        return law
    if law.kind == "continuous" and (found := line(value, name)):
        slope, intercept = evaluated(joint, points, *found)
        if (slope != 0).all():
            return laws.Affine(law, intercept, slope)
    points, (value,) = staged(joint, points, [value], [name], "#fixed")
    varying = {each: points.values[each] for each in value.free - {name}}
    return ChangeOfVariable(value, name, law, joint.environment, varying)

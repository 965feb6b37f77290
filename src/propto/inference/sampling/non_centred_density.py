"""The log density that NUTS samples, with its gradient, and with normal effects partially non-centred.

All parameters, and all groups of each, lie in one unconstrained vector. The terms are recorded on a tape for
reverse-mode differentiation. How far each effect is non-centred is learnt from pilot draws, by `sites`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.calculus import derivative
from propto.algebra.gradient import Tape
from propto.algebra.logs import ln
from propto.algebra.node import Expr, Intractable
from propto.algebra.program import Environment
from propto.arrays import Array
from propto.engines.coordinates import Mapped
from propto.inference.elimination import Pool, outside_of
from propto.inference.labels import Groupings, places_among
from propto.kernel.kernel import Term
from propto.kernel.ledger import group_index

Keys = tuple[str, ...]

_STEP = 1e-4


class GaussianSite(NamedTuple):
    """A quadratic, slope * u - precision * u^2 / 2, that stands for the data's effect on a coordinate."""

    precision: Any = 0.0
    slope: Any = 0.0


class _Normal(NamedTuple):
    u: Expr
    prior_mean: Expr
    prior_variance: Expr
    centre: Expr
    width: Expr


class NonCentredDensity:
    """A coordinate whose prior is normal with an unknown sd is sampled as z in u = centre + width * z.

    The centre and width are those of its prior times its `GaussianSite`. So u is non-centred where the prior is
    narrower than the data and centred where it is wider, and neither end is a funnel.
    """

    def __init__(
        self, pool: Pool, environment: Environment, labels: Groupings, sites: Mapping[str, GaussianSite]
    ) -> None:
        self._pool, self._labels = pool, labels
        self.grouped: Mapping[str, Keys] = {name: each.keys for name, each in pool.parameters.items() if each.keys}
        self.places: dict[str, slice | int] = {}
        self.dimensions = 0
        for name, parameter in pool.parameters.items():
            size = labels(parameter.keys).size if parameter.keys else 1
            self.places[name] = slice(self.dimensions, self.dimensions + size) if parameter.keys else self.dimensions
            self.dimensions += size
        self.normals: dict[str, _Normal] = {}
        self.spreads: set[str] = set()  # the parameters on which those priors' sds depend
        self._tape = Tape(environment, self._variables(np.zeros(self.dimensions)))
        self._coordinates: dict[str, Expr] = {}
        self._maps: dict[str, Mapped] = {}
        self._contexts: dict[tuple[Keys, bool], dict[str, Expr]] = defaultdict(dict)
        self._output, self._log_jacobian = map(self._summed, self._terms(sites))
        self._parameters = {
            name: self._tape.named(self._among(Term(self._maps[name].value, each.keys), data=False))
            for name, each in pool.parameters.items()
        }

    def _terms(self, sites: Mapping[str, GaussianSite]) -> tuple[list[Term], list[Term]]:
        """Those of the log density, and those among them that are the logs of Jacobians."""
        own = replace(self._pool, constraints=[c for c in self._pool.constraints if self._is_bound(c)])
        terms, maps = own.mapped()
        terms += [Term(outside_of(c.value), c.keys) for c in self._pool.constraints if not self._is_bound(c)]
        jacobians = [term for each in maps for term in self._placed(each, sites.get(each.name, GaussianSite()))]
        return terms + jacobians, jacobians

    def _summed(self, terms: list[Term]) -> Expr:
        together: dict[tuple[Keys, bool], list[Expr]] = defaultdict(list)
        for term in terms:
            data = group_index(term.keys).name in term.value.free
            together[term.keys, data].append(self._among(term, data))
        totals = [
            self._tape.total(build.add(*values), np.ones(len(self._labels.columns(keys, data)[0])))
            if keys
            else build.add(*values)
            for (keys, data), values in together.items()
        ]
        return self._tape.named(build.add(*totals))

    def _is_bound(self, constraint: Term) -> bool:
        """Whether it can serve as a bound, which it cannot if one value must satisfy it in many groups."""
        involved = [self.grouped.get(name, ()) for name in constraint.value.free & self._pool.names]
        return all(keys == constraint.keys for keys in involved)

    def _placed(self, mapped: Mapped, site: GaussianSite) -> list[Term]:
        """Give a parameter its coordinate. The terms are the logs of Jacobians."""
        name, keys = mapped.name, self.grouped.get(mapped.name, ())
        self._maps[name], z = mapped, build.symbol(f"{name}#z")
        self._coordinates[name], terms = z, [Term(mapped.log_jacobian, keys)]
        if process := self._pool.parameters[name].process:  # in units of its sd, and a first value in its own
            gap, follows = (build.at(each.name, group_index(keys), True) for each in process.arrays)
            width = process.sd * (follows + (1 - follows) * gap**0.5)
            self._coordinates[name] = self._tape.named(self._among(Term(width, keys), data=False) * z)
            terms.append(Term(ln(width), keys))
        elif normal := self._normal_prior(mapped):
            tape, each = self._tape, np.ones(self._labels(keys).size if keys else ())
            mean, variance = (self._among(Term(part, keys), data=False) for part in normal)
            precision, slope = tape.constant(site.precision * each, True), tape.constant(site.slope * each)
            self.spreads |= normal[1].free & self._pool.names
            kept = 1 / (1 + precision * variance)
            centre, width = kept * (mean + variance * slope), (kept * variance) ** 0.5
            self._coordinates[name] = tape.named(centre + width * z)
            self.normals[name] = _Normal(self._coordinates[name], *map(tape.named, (mean, variance, centre, width)))
            terms.append(Term(ln(width), keys))
        return terms

    def _normal_prior(self, mapped: Mapped) -> tuple[Expr, Expr] | None:
        """The mean and variance of the coordinate, if its prior is normal with an sd that is itself unknown."""
        piece, *others = self._pool.parameters[mapped.name].pieces
        if others or (piece.lower, piece.upper) != (mapped.lower, mapped.upper):
            return None
        u, log_density = mapped.u.name, mapped.into(piece.log_density) + mapped.log_jacobian
        try:
            slope = derivative(log_density, u)
            precision = -derivative(slope, u)
        except Intractable:
            return None
        involved = (slope.free & self._pool.names) - set(self._maps)
        if u in precision.free or involved or precision.free.isdisjoint(self._pool.names):
            return None
        return build.substitute(slope, {u: build.ZERO}) / precision, 1 / precision

    def _among(self, term: Term, data: bool) -> Expr:
        """A term in the tape's symbols, each with an entry for every one of the term's groups."""
        value, known = term.value, self._contexts[term.keys, data]
        for mapped in reversed(self._maps.values()):
            value = mapped.into(value) if mapped.name in value.free else value
        indices = {group_index(keys).name: keys for keys in {term.keys, *self.grouped.values()} - {()}}
        for name in sorted(value.free - set(known)):
            if name in indices:
                known[name] = self._tape.constant(self._places(indices[name], True, term.keys, data), True)
            elif view := self._pool.views.get(name):
                viewed = self._tape.named(self._among(Term(self._maps[view.of].value, self.grouped[view.of]), False))
                known[name] = self._tape.picked(viewed, self._labels.places_of(view, term.keys, data))
            elif name.endswith("#u") and (parameter := name.removesuffix("#u")) in self._coordinates:
                known[name] = self._spread(parameter, term.keys, data)
        return build.substitute(value, known)

    def _spread(self, name: str, finer: Keys, data: bool) -> Expr:
        """A parameter's coordinate in each of these groups."""
        if keys := self.grouped.get(name):
            places = self._labels.places(keys, finer, data)
            if not np.array_equal(places, np.arange(self._labels(keys).size)):
                return self._tape.picked(self._coordinates[name], places)
        return self._coordinates[name]

    def _places(self, keys: Keys, data: bool, finer: Keys, finer_data: bool) -> Array:
        return places_among(keys, self._labels.columns(keys, data), finer, self._labels.columns(finer, finer_data))

    def _variables(self, point: Array) -> dict[str, Any]:
        return {f"{name}#z": point[place] for name, place in self.places.items()}

    def __call__(self, point: Array) -> tuple[float, Array]:
        value, slopes = self._tape.gradient(self._output, self._variables(point))
        gradient = np.empty(self.dimensions)
        for name, place in self.places.items():
            gradient[place] = slopes.get(f"{name}#z", 0.0)
        return value, gradient

    def log_density(self, point: Array) -> float:
        return float(self._tape.values(self._variables(point))[self._output.name])

    def log_kernel(self, points: Array) -> Array:
        return np.subtract(*self._read(points, [self._output, self._log_jacobian]))

    def values(self, points: Array) -> dict[str, Array]:
        return dict(zip(self._parameters, self._read(points, list(self._parameters.values())), strict=True))

    def _read(self, points: Array, symbols: Sequence[Expr]) -> list[Array]:
        each = map(self._tape.values, map(self._variables, points))
        rows = [[values[symbol.name] for symbol in symbols] for values in each]
        return list(map(np.array, zip(*rows, strict=True)))

    def _read_like(self, points: Array, symbols: Sequence[Expr], name: str) -> list[Array]:
        """In shapes that broadcast against this parameter's values."""
        return [each.reshape(len(points), -1) if name in self.grouped else each for each in self._read(points, symbols)]

    def sites(self, points: Array) -> dict[str, GaussianSite]:
        """A quadratic for each normal effect's log likelihood, from finite differences at some typical points."""
        found = {}
        for name, symbols in self.normals.items():
            place, step = self.places[name], np.zeros(self.dimensions)
            step[place] = _STEP  # given the rest, one parameter's groups are independent, so that all can move at once
            behind, ahead = (np.array([self(point + side * step)[1][place] for point in points]) for side in (-1, 1))
            u, mean, variance, _, width = self._read_like(points, symbols, name)
            bend = (behind - ahead) / (2 * _STEP * width**2) - 1 / variance
            precision = np.fmax(np.median(bend, axis=0), 0)
            slope = (behind + ahead) / (2 * width) + (u - mean) / variance
            found[name] = GaussianSite(precision, np.nan_to_num(np.median(slope + precision * u, axis=0)))
        return found

    def points_like(self, other: NonCentredDensity, points: Array) -> Array:
        """Points of another form of the same density, in this one's coordinates."""
        own = [other.normals[name].u if name in other.normals else other._coordinates[name] for name in self.places]
        return self.points_at(dict(zip(self.places, other._read(points, own), strict=True)))

    def points_at(self, coordinates: Mapping[str, Array]) -> Array:
        """From each parameter's unbounded coordinate."""
        points = np.column_stack([coordinates[name] for name in self.places])
        for name, symbols in self.normals.items():  # parents first
            centre, width = self._read_like(points, [symbols.centre, symbols.width], name)
            points[:, self.places[name]] = (coordinates[name] - centre) / width
        return points

"""Non-centring: a parameter is measured from its prior's centre, in units of its prior's unknown spread.

As the spread nears 0, the parameter's own floats cannot resolve its distribution, while in these units it tends to the
standard prior. So the integral over a group's parameter stays sound at every value of the shared ones.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from propto import laws
from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF
from propto.algebra.collect import affine_parts
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.algebra.program import Environment, compiled
from propto.arrays import Array
from propto.engines.coordinates import LEAST_SCALE, Coordinate, kind_between, statistics_in
from propto.engines.moments import MeanAndVariance, NodeValues, Schedule, moments
from propto.engines.nodes import Nodes, Resolution
from propto.engines.quadrature.back_transform import BackTransformed
from propto.engines.quadrature.gauss_rules import COORDINATE, VALUE
from propto.engines.quadrature.integrand import Integrand
from propto.engines.quadrature.law import Quadrature
from propto.numerics.refinement import OverBudgetError
from propto.numerics.tolerances import QUADRATURE

_LAST_MOMENT_LEVEL = 6


@dataclass(frozen=True, eq=False)
class NonCentring:
    """The plain integrand's coordinate is centre + scale * z, and `integrand` is over z."""

    integrand: Integrand
    centre: Expr
    scale: Expr
    ends: tuple[Expr, Expr]


def non_centring_of(plain: Integrand, unknowns: frozenset[str]) -> NonCentring | None:
    """If the terms that hold no data involve the coordinate only through its distance from one centre."""
    mapped, log_kernel = plain.mapped, plain.in_coordinate
    ends = mapped.lower, mapped.upper
    name = mapped.name if ends == (MINUS_INF, INF) else mapped.u.name
    prior = [term for term in log_kernel.terms if not statistics_in(term)]
    logs = [t for t in prior if name not in t.free and build.split_coefficient(t)[1].op in ("ln", "sym")]
    scale = build.mul(*[build.exp(-term) for term in logs if not term.free.isdisjoint(unknowns)])
    if not scale.free or any(end.op != "const" for end in ends):
        return None
    lines = [each for term in prior for each in affine_parts(term, frozenset((name,))).values()]
    centres = {-intercept / slopes[name] for slopes, intercept in lines}
    if len(centres) != 1:
        return None
    centre, z = centres.pop(), build.symbol(f"{mapped.name}#z")
    standard = build.add(build.substitute(log_kernel, {name: centre + scale * z}), ln(scale))
    return NonCentring(Integrand(standard, z, MINUS_INF, INF, False), centre, scale, ends)


class NonCentredLaws:
    """A non-centred parameter at some values of the parents, with its integral over z."""

    def __init__(self, non_centring: NonCentring, quadrature: Quadrature, environment: Environment) -> None:
        centre, scale, lower, upper = compiled(non_centring.centre, non_centring.scale, *non_centring.ends)(environment)
        self._quadrature = quadrature
        self.in_coordinate = laws.Affine(quadrature.take(np.arange(quadrature.size)), centre, scale + LEAST_SCALE**2)
        self._coordinate = Coordinate(
            kind_between(*non_centring.ends), np.array([lower]), np.array([upper]), np.zeros(1)
        )
        self._moments: MeanAndVariance | None = None

    @property
    def law(self) -> laws.Law:
        if self._coordinate.is_linear:
            return self.in_coordinate
        return _Bounded(self, self._coordinate, np.arange(self._quadrature.size))

    def nodes(self, resolution: Resolution, members: Array, cuts: Array | None = None) -> Nodes:
        centre, scale = self.in_coordinate.shift[members], self.in_coordinate.scale[members]
        only = np.zeros((), dtype=np.intp)
        cuts = None if cuts is None else (self._coordinate.offset(cuts, only) - centre) / scale
        nodes = self._quadrature.nodes(resolution, members, cuts)
        u = centre[nodes.owner] + scale[nodes.owner] * nodes.values[VALUE]
        return replace(nodes, values={VALUE: self._coordinate.value(u, only), COORDINATE: u})

    @property
    def moments(self) -> MeanAndVariance:
        def valued(resolution: Resolution, members: Array) -> NodeValues:
            if resolution.level > _LAST_MOMENT_LEVEL:
                raise OverBudgetError
            nodes = self.nodes(resolution, members)
            x, u = nodes.values[VALUE], nodes.values[COORDINATE]
            return NodeValues(nodes, x, np.where(np.isinf(x), np.abs(u), np.log(np.abs(x))))

        if self._moments is None:
            self._moments = moments(valued, self._quadrature.size, Schedule(QUADRATURE, level=3, settled=True))
        return self._moments


class _Bounded(BackTransformed):
    def __init__(self, non_centred: NonCentredLaws, coordinate: Coordinate, members: Array) -> None:
        super().__init__(non_centred.in_coordinate.take(members), coordinate)
        self._non_centred, self._members = non_centred, members

    def take(self, members: Array) -> _Bounded:
        return _Bounded(self._non_centred, self._coordinate, self._members[members])

    def mean(self) -> Array:
        mean, _, error = self._non_centred.moments
        return np.asarray(np.where(error > QUADRATURE.worst, np.nan, mean)[self._members])

    def var(self) -> Array:
        _, variance, error = self._non_centred.moments
        return np.asarray(np.where(error > QUADRATURE.worst, np.nan, variance)[self._members])

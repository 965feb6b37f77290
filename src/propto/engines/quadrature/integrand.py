"""A log kernel in one variable, prepared once for numerical integration at any values of the other symbols."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.loop_invariants import apart_from
from propto.algebra.node import Expr
from propto.algebra.program import Environment, compiled
from propto.algebra.solve import breaks, crossings, switches
from propto.algebra.tables import Table
from propto.arrays import Array, ragged
from propto.caching import cached_property
from propto.engines.coordinates import Coordinate, Kind, Mapped, kind_between
from propto.engines.quadrature.integral import Integral, IntegralSpec
from propto.engines.quadrature.law import Quadrature
from propto.engines.quadrature.log_concave import quick_log_mass
from propto.engines.quadrature.log_density import ROUGH, Curve, Curves
from propto.engines.quadrature.narrow_peaks import PeakScan
from propto.engines.quadrature.short_sums import short_sums
from propto.laws.law import Law
from propto.laws.stacked import Stacked
from propto.parallel import each_block
from propto.routing import Shortcut

_MOST_CUTS, _MOST_PROBES = 4_000_000, 20_000_000
_MEMBERS_AT_ONCE = 8192
_FAINT = 25.0  # in log mass, below the highest peak


class Integrand:
    """Calling it gives the log of the integral, so it can stand in an `opaque` node over its `arguments`."""

    def __init__(
        self, log_kernel: Expr, variable: Expr, lower: Expr, upper: Expr, integer: bool, sweep: PeakScan | None = None
    ) -> None:
        name, self._sweep = variable.name, None if integer else sweep
        self.mapped = Mapped(name, build.symbol(f"{name}#u"), lower, upper)
        kind: Kind = "lattice" if integer else kind_between(lower, upper)
        lifted = apart_from({name, self.mapped.u.name}, f"{name}#c")
        self._plain = self._curve = Curve(lifted(log_kernel), name, "lattice" if integer else "line")
        self.in_coordinate = log_kernel
        if kind != self._plain.kind:
            self.in_coordinate = self.mapped.into(log_kernel) + self.mapped.log_jacobian
            self._curve = Curve(lifted(self.in_coordinate), self.mapped.u.name, kind)
        self._names = list(lifted.parts)
        self.arguments = (lower, upper, *lifted.parts.values())
        self._outer_breaks = [
            build.total(e.value, each, *e.args[1:])
            for e in log_kernel.walk()
            if e.op == "sum" and name in e.free and e.free <= log_kernel.free  # and not inside another sum
            for each in breaks(e.args[0])
            if name not in each.free and not each.free <= {*e.value.columns}
        ]

    @property
    def depth(self) -> int:
        """How many numerical integrals lie one inside another, this one included."""
        inner = [e.value for e in self._curve.value.walk() if isinstance(e.value, Integrand)]
        return 1 + max((each.depth for each in inner), default=0)

    @property
    def log_mass(self) -> Expr:
        return build.opaque(self, *self.arguments, *self._outer_breaks)

    def __call__(self, environment: Environment, *arguments: Any) -> Array:
        shape, arguments = np.broadcast_shapes(*map(np.shape, arguments)), arguments[: len(self.arguments)]
        flat = [np.broadcast_to(each, shape).ravel() if np.size(each) > 1 else each for each in arguments]
        size = int(np.prod(shape))

        def some(start: int) -> Array:
            chosen = [each[start : start + _MEMBERS_AT_ONCE] if np.size(each) > 1 else each for each in flat]
            problem = self.problem(environment, chosen, min(_MEMBERS_AT_ONCE, size - start))
            log_mass, rest = np.empty(problem.batch.size), np.arange(problem.batch.size)
            if self._plain.kind == "lattice":
                found, rest = short_sums(problem)
                for members, law in found:
                    log_mass[members] = law.log_mass
            elif Shortcut.TRAPEZOID.take():
                log_mass, difficult = quick_log_mass(problem.batch, ROUGH in environment)
                rest = np.flatnonzero(difficult)
            if len(rest):
                log_mass[rest] = Integral(problem.take(rest)).rough_log_mass
            return log_mass

        return np.concatenate([np.empty(0), *each_block(some, range(0, size, _MEMBERS_AT_ONCE), 2)]).reshape(shape)

    def law(self, environment: Environment, size: int) -> Quadrature:
        return Quadrature(self.problem(environment, compiled(*self.arguments)(environment), size))

    def summed(self, environment: Environment, size: int) -> tuple[Law, Array]:
        """The laws of an integer, and their log masses, where no nodes are wanted."""
        problem = self.problem(environment, compiled(*self.arguments)(environment), size)
        found, rest = short_sums(problem)
        parts: list[tuple[Array, Law, Array]] = [(members, law, law.log_mass) for members, law in found]
        if len(rest) or not parts:
            general = Quadrature(problem.take(rest))
            parts.append((rest, general, general.integral.log_mass))
        members, each, log_masses = zip(*parts, strict=True)
        order = np.argsort(np.concatenate(members))
        part, place = ragged(np.array(list(map(len, members))))
        return Stacked(each, part[order], place[order]) if each[1:] else each[0], np.concatenate(log_masses)[order]

    def problem(self, environment: Environment, arguments: list[Any], size: int) -> IntegralSpec:
        lower, upper = (np.full(size, np.ravel(bound), dtype=float) for bound in arguments[:2])
        values = dict(zip(self._names, arguments[2:], strict=True))
        varying = {name: np.ravel(each) for name, each in values.items() if np.size(each) > 1}
        shared = {**environment, **{name: np.ravel(each)[0] for name, each in values.items() if name not in varying}}
        if self._plain.kind == "lattice":
            lower, upper = np.ceil(lower - 1e-15 * np.abs(lower)), np.floor(upper + 1e-15 * np.abs(upper))
        plain = Curves(self._plain, shared, varying, lower, upper)
        kind = self._curve.kind
        bounded = (kind == "below" or np.isfinite(lower).all()) and (kind == "above" or np.isfinite(upper).all())
        batch = plain
        if self._curve is not self._plain and bounded:
            empty = np.where(lower < upper, 1.0, np.nan)
            batch = Curves(self._curve, shared, varying, np.fmin(-np.inf * empty, 0), np.fmax(np.inf * empty, 0))
        return IntegralSpec(
            batch, lower, upper, partial(self._cuts, plain), plain.values, partial(self._probes, batch, plain)
        )

    def _probes(self, batch: Curves, plain: Curves) -> Array:
        """Where the search for mass must look, since bounds are missing or too loose to show a narrow peak."""
        sweep, ends = self._sweep, (plain.low.min(keepdims=True), plain.high.max(keepdims=True))
        if sweep is None or not (batch.curve.is_blind or (sweep.has("wave") and sweep.log_prior)):
            return np.empty(0)
        if sweep.modes and batch.curve.is_blind:
            return np.array(sweep.modes)
        found = sweep.probes(plain.environment, Coordinate(batch.curve.kind, *ends, np.zeros(1)))
        if batch.size * len(found.values) > _MOST_PROBES and sweep.is_frequency:
            raise sweep.too_fast()
        if len(found.outermost):
            masses = plain.values(np.tile(found.values, (batch.size, 1)), np.arange(batch.size))
            masses = np.fmax(masses + np.log(np.gradient(found.values)), -np.inf)
            if (masses[:, found.are_outermost(found.values)].max(axis=1) > masses.max(axis=1) - _FAINT).any():
                raise sweep.too_fast()
        return found.values

    @cached_property
    def _breaks(self) -> list[tuple[Expr | None, list[Expr]]]:
        """Where the kernel has kinks and jumps: outside any sum, and for each row of each sum."""
        name, value = self._plain.name, self._plain.value
        places = [(None, value), *[(e, e.args[0]) for e in value.walk() if e.op == "sum" and name in e.free]]
        found = []
        for summed, body in places:
            known = {*self._names, *(summed.value.columns if summed else ())}
            roots = [root for switch in switches(body) for root in crossings(switch, name) or ()]
            found.append((summed, [root for root in roots if root.free <= known]))
        return [(summed, roots) for summed, roots in found if roots]

    def _cuts(self, whole: Curves, members: Array) -> tuple[Array, Array]:
        batch = whole.take(members)
        owners, cuts = [np.empty(0, dtype=np.intp)], [np.empty(0)]
        for summed, roots in self._breaks:
            table: Table = batch.environment[summed.value.table] if summed else Table({}, np.ones(1))
            starts, counts = np.zeros(batch.size, dtype=np.intp), np.full(batch.size, len(table.weight))
            if summed and len(summed.args) > 1:
                assert table.offsets is not None
                group = compiled(summed.args[1])({**batch.environment, **batch.coefficients})[0] + starts
                starts, counts = table.offsets[group], np.diff(table.offsets)[group]
            if 0 < counts.sum() <= _MOST_CUTS:  # more are found by halving panels
                owner, place = ragged(counts)
                columns = {name: column[starts[owner] + place] for name, column in table.columns.items()}
                cuts += batch.run(compiled(*roots), owner, {**columns, "": place})
                owners += [owner] * len(roots)
        return np.concatenate(owners), np.concatenate(cuts)

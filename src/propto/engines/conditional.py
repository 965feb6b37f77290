"""The distribution of one parameter given others: a closed form, a numerical one, atoms, or a mixture of those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from propto import laws
from propto.algebra import build
from propto.algebra.build import MINUS_INF
from propto.algebra.logs import log_sum
from propto.algebra.node import Expr
from propto.algebra.program import Environment, Program, evaluate
from propto.arrays import Array
from propto.caching import Cache, cached_property
from propto.engines.conjugate.scalar import inputs_of, law_of, log_mass_of, written
from propto.engines.coordinates import Coordinate, Mapped
from propto.engines.nodes import RAY_LENGTH, Nodes, Resolution, joined
from propto.engines.non_centring import Frame, Framed, frame_of
from propto.engines.quadrature.gauss_rules import COORDINATE, RAYS, VALUE
from propto.engines.quadrature.integrand import Integrand
from propto.engines.quadrature.law import Quadrature
from propto.engines.quadrature.mass_search import Status
from propto.engines.quadrature.narrow_peaks import Sweep
from propto.engines.quadrature.panel_law import PanelLaw
from propto.engines.step import Step
from propto.kernel.forms import Form, recognise


class Span:
    """exp(log_kernel) between two bounds, on the reals or the integers."""

    def __init__(
        self,
        log_kernel: Expr,
        variable: Expr,
        lower: Expr,
        upper: Expr,
        integer: bool,
        unknowns: frozenset[str],
        sweep: Sweep | None = None,
    ) -> None:
        self.log_kernel, self.variable, self.lower, self.upper = log_kernel, variable, lower, upper
        self.integer, self._sweep = integer, sweep
        self._unknowns = unknowns - {variable.name}
        self.form: Form | None = None if integer else recognise(log_kernel, variable, lower, upper, unknowns)

    @property
    def formula(self) -> Form | None:
        """The form, if its law has formulas. A truncated one is named, but its incomplete integrals are numerical."""
        return None if self.form is None or self.form.truncated else self.form

    @cached_property
    def integrand(self) -> Integrand:
        return Integrand(self.log_kernel, self.variable, self.lower, self.upper, self.integer, self._sweep)

    @cached_property
    def frame(self) -> Frame | None:
        return None if self.integer or self.formula else frame_of(self.integrand, self._unknowns)

    @cached_property
    def log_mass(self) -> Expr:
        return log_mass_of(self.formula) if self.formula else (self.frame or self).integrand.log_mass

    @cached_property
    def arguments(self) -> Program:
        assert self.form is not None
        return Program(inputs_of(self.form))

    @cached_property
    def conditions(self) -> Program:
        """Numbers that are all above 0 if the form is proper."""
        assert self.form is not None
        return Program(self.form.positive)


class Conditional(Step):
    """`atoms` holds each atom's value and log mass."""

    own_law: Callable[[Environment, int], laws.Law] | None = None  # a quicker way to its law than through its kernel

    def __init__(
        self,
        variable: Expr,
        spans: Sequence[Span],
        atoms: Sequence[tuple[Expr, Expr]] = (),
        unknowns: frozenset[str] = frozenset(),
        keys: tuple[str, ...] = (),
    ) -> None:
        self.variable, self.spans, self.atoms, self.keys = variable, tuple(spans), tuple(atoms), keys
        self.name = variable.name
        self.solution: Solution | None = None  # if it is the same in every fit, or was made for one
        self.rest = build.ZERO  # terms that came with its kernel but involve only other parameters
        self.names = (self.name,)
        self.parts = [e for span in spans for e in (span.log_kernel, span.lower, span.upper)]
        self.parts += [e for atom in atoms for e in atom]
        self.parents = frozenset().union(*[e.free for e in self.parts]) & unknowns - {self.name}
        self.method = "closed form" if all(span.form for span in spans) else "quadrature"
        self.only = spans[0] if len(spans) == 1 and not atoms else None
        self.has_formulas = all(span.formula for span in spans)
        forms = [span.formula for span in spans if span.formula]
        self.may_be_improper = not all(value.nonnegative for form in forms for value in form.positive)
        self.is_discrete = all(span.integer for span in spans)

    @cached_property
    def log_mass(self) -> Expr:
        masses = [*(span.log_mass for span in self.spans), *(mass for _, mass in self.atoms)]
        return log_sum(masses)

    @property
    def normal(self) -> Form | None:
        form = self.only and self.only.formula
        return form if form and form.family == "Normal" else None

    @property
    def is_standard_normal(self) -> bool:
        return self.normal is not None and list(self.normal.arguments.values()) == [build.ZERO, build.ONE]

    @property
    def mapped(self) -> Mapped | None:
        """How the coordinates that its nodes hold give its value."""
        return self.only.integrand.mapped if self.only and not self.only.integer else None

    def describe(self, environment: Environment) -> str:
        if self.method == "quadrature":
            done = f"{self.name}: {'summation' if self.is_discrete else 'quadrature'}"
        elif self.parents or self.keys:
            forms = [written(span.form, self.name, None, None) for span in self.spans if span.form]
            done = forms[0] if self.only else f"{self.name} ~ a mixture"
        else:
            done = self._in_numbers(environment)
        each = f" for each {' and '.join(self.keys)}" if self.keys else ""
        return done + each + (f", given {', '.join(sorted(self.parents))}" if self.parents else "")

    def _in_numbers(self, environment: Environment) -> str:
        laws_written = []
        for span in self.spans:
            assert span.form is not None
            values = [float(value) for value in span.arguments(environment)]
            bounds = float(evaluate(span.lower, environment)), float(evaluate(span.upper, environment))
            laws_written.append(written(span.form, self.name, values, bounds))
        if self.only:
            return laws_written[0]
        weights = ", ".join(f"{weight:.6g}" for weight in np.exp(Solution(self, environment, 1).log_shares[:, 0]))
        values = [float(evaluate(value, environment)) for value, _ in self.atoms]
        if not self.spans:
            return f"{self.name} ~ Choice([{', '.join(f'{value:.12g}' for value in values)}], [{weights}])"
        parts = [
            *(each.removeprefix(f"{self.name} ~ ") for each in laws_written),
            *(f"Point({v:.12g})" for v in values),
        ]
        return f"{self.name} ~ Mixture([{weights}], [{', '.join(parts)}])"


class Solution:
    """A conditional at `size` sets of values of its parents and its group."""

    def __init__(self, conditional: Conditional, environment: Environment, size: int) -> None:
        self.conditional, self.environment, self.size = conditional, environment, size
        self._numerical: Cache[Span, Quadrature] = Cache()

    def _full(self, e: Expr) -> Array:
        return np.broadcast_to(evaluate(e, self.environment), self.size)

    def _quadrature(self, span: Span) -> Quadrature:
        return self._numerical.get(span, lambda: (span.frame or span).integrand.law(self.environment, self.size))

    def _framed(self, span: Span) -> Framed | None:
        return Framed(span.frame, self._quadrature(span), self.environment) if span.frame else None

    def _span_law(self, span: Span) -> laws.Law:
        if span.formula is None:
            return framed.law if (framed := self._framed(span)) else self._quadrature(span)
        law = law_of(span.formula, *span.arguments(self.environment))
        return law if law.size == self.size else law.take(np.zeros(self.size, dtype=np.intp))

    def _span_mass(self, span: Span) -> Array:
        """Infinite if the kernel is improper, and NaN if its integral could not be found."""
        if span.formula is None:
            return self._quadrature(span).integral.log_mass
        return np.where(self._is_proper(span), self._full(span.log_mass), np.inf)

    def _is_proper(self, span: Span) -> Array:
        proper = np.True_
        for value in span.conditions(self.environment):
            proper = proper & (value > 0)
        return np.asarray(proper)

    @cached_property
    def _masses(self) -> Array:
        spans, atoms = self.conditional.spans, self.conditional.atoms
        return np.array([*map(self._span_mass, spans), *(np.fmax(self._full(mass), -np.inf) for _, mass in atoms)])

    @cached_property
    def log_mass(self) -> Array:
        return np.asarray(np.logaddexp.reduce(self._masses))

    @property
    def log_shares(self) -> Array:
        return np.asarray(self._masses - self.log_mass)

    @cached_property
    def _atom_values(self) -> Array:
        return np.array([self._full(value) for value, _ in self.conditional.atoms])

    @cached_property
    def law(self) -> laws.Law:
        if self.conditional.own_law:
            return self.conditional.own_law(self.environment, self.size)
        if self.conditional.only:
            return self._span_law(self.conditional.only)
        count, shares = len(self.conditional.spans), self.log_shares
        parts, weights = [self._span_law(span) for span in self.conditional.spans], list(shares[:count])
        if self.conditional.atoms:
            parts.append(laws.Atoms(self._atom_values, shares[count:]))
            weights.append(np.logaddexp.reduce(shares[count:]))
        return parts[0] if len(parts) == 1 else laws.Mixture(parts, np.array(weights))

    def fault(self) -> tuple[int, Status] | None:
        """The first member that has no distribution, and why."""
        only = self.conditional.only
        if only and only.formula and only.formula.log_mass is not None:
            proper = self._is_proper(only)
            if np.count_nonzero(proper) == proper.size:
                return None
            member = int(np.argmin(proper))
            empty = (self._full(only.lower) >= self._full(only.upper))[member]
            return member, Status.IMPOSSIBLE if empty else Status.IMPROPER
        if np.isfinite(self.log_mass).all():
            return None
        member = int(np.argmin(np.isfinite(self.log_mass)))
        return member, {np.inf: Status.IMPROPER, -np.inf: Status.IMPOSSIBLE}.get(
            self.log_mass[member], Status.UNRESOLVED
        )

    @property
    def error(self) -> float:
        spans = [span for span in self.conditional.spans if span.formula is None]
        return max(
            (float(np.nanmax(self._quadrature(span).integral.error, initial=0.0)) for span in spans), default=0.0
        )

    def exact_log_mass(self) -> Expr:
        """The log mass of a single member, in a form whose large terms can cancel against the evidence's others."""
        only = self.conditional.only
        if self.conditional.has_formulas:
            return self.conditional.log_mass
        if only is None or not self._quadrature(only).integral.anchored:
            return build.const(float(self.log_mass[0]))
        quadrature = self._quadrature(only)
        anchor = build.exact(float(quadrature.coordinate.anchor[0]))
        log_kernel = only.log_kernel if quadrature.coordinate.is_linear else only.integrand.in_coordinate
        at_anchor = build.substitute(log_kernel, {only.variable.name: anchor, only.integrand.mapped.u.name: anchor})
        return at_anchor + float(quadrature.integral.log_rise[0])

    def in_coordinate(self) -> laws.Law | None:
        """The law of the coordinate, which resolves mass that lies closer to a bound than floats can."""
        assert self.conditional.only is not None
        quadrature, endless = self._quadrature(self.conditional.only), np.full(self.size, np.inf)
        if (quadrature.integral.status != Status.FINE).all():
            return None
        if framed := self._framed(self.conditional.only):
            return framed.in_coordinate
        return PanelLaw(quadrature.panels, Coordinate("line", -endless, endless, quadrature.coordinate.anchor))

    def nodes(self, resolution: Resolution, members: Array, cuts: Array | None = None) -> Nodes:
        """Nodes for these members, numbered as in `members`, with none straddling the `cuts`."""
        conditional = self.conditional
        parts = [self._span_nodes(span, resolution, members, cuts) for span in conditional.spans]
        if conditional.only:
            names = {VALUE: conditional.name, COORDINATE: conditional.only.integrand.mapped.u.name}
            return replace(parts[0], values={name: parts[0].values[key] for key, name in names.items()})
        shares, owner = self.log_shares[:, members], np.arange(len(members))
        parts += [Nodes.plain(owner, {VALUE: values[members]}, np.zeros(len(owner))) for values in self._atom_values]
        for n, (part, share) in enumerate(zip(parts, shares, strict=True)):
            probe = np.where(part.probe < 0, -1, part.probe + RAYS * RAY_LENGTH * n)
            parts[n] = Nodes(
                part.owner, {conditional.name: part.values[VALUE]}, part.log_weight + share[part.owner], probe
            )
        whole = joined(parts)
        return whole[(whole.log_weight > -np.inf) | (whole.probe >= 0)]

    def _span_nodes(self, span: Span, resolution: Resolution, members: Array, cuts: Array | None) -> Nodes:
        quadrature = self._quadrature(span)
        nodes = (self._framed(span) or quadrature).nodes(resolution, members, cuts)
        lost = np.flatnonzero(quadrature.integral.status[members] != Status.FINE)
        if span.formula is None or not len(lost):
            return nodes
        law, owner = self._span_law(span).take(members[lost]), np.repeat(lost, 2)  # too narrow for floats to resolve
        value = (law.mean() + np.sqrt(law.var()) * np.array([[-1], [1]])).T.ravel()
        whole = Coordinate(quadrature.coordinate.kind, *self._span_law(span).support(), np.zeros(self.size))
        values = dict.fromkeys(nodes.values, whole.offset(value, members[owner])) | {VALUE: value}
        return joined(
            [nodes[~np.isin(nodes.owner, lost)], Nodes.plain(owner, values, np.full(len(owner), np.log(0.5)))]
        )


@cache
def standard_normal(name: str) -> Conditional:
    variable = build.symbol(name)
    step = Conditional(variable, [Span(-(variable**2) / 2, variable, MINUS_INF, build.INF, False, frozenset())])
    step.solution = Solution(step, {}, 1)
    return step

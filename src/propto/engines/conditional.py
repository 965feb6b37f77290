"""The distribution of one parameter given others: a closed form, a numerical one, atoms, or a mixture of those.

`Conditional` is the step, which holds only expressions. `Solution` is that step in numbers, for a batch of groups and
values of its parents. One with no parents is solved once for each fit, as a `Root`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from propto import laws
from propto.algebra import build
from propto.algebra.build import MINUS_INF
from propto.algebra.logs import log_sum
from propto.algebra.node import Expr
from propto.algebra.program import Environment, cache_of, evaluate
from propto.arrays import Array, distinct_rows
from propto.caching import Cache, cached_property
from propto.engines.conjugate.scalar import law_of, written
from propto.engines.coordinates import Coordinate, Mapped
from propto.engines.nodes import MOST_POINTS, RAY_LENGTH, Nodes, Resolution, joined
from propto.engines.non_centring import NonCentredLaws
from propto.engines.quadrature.gauss_rules import COORDINATE, RAYS, VALUE
from propto.engines.quadrature.law import Quadrature
from propto.engines.quadrature.mass_search import Status
from propto.engines.quadrature.panel_law import PanelLaw
from propto.engines.span import Span
from propto.engines.step import Fit, Step, StepBatch
from propto.kernel.ledger import group_index
from propto.numerics.refinement import OverBudgetError
from propto.routing import Shortcut

_DRAWS_AT_ONCE = 50_000
_MANY_GROUPS = 64
_SOLUTIONS_KEPT, _MOST_MEMBERS_KEPT = 8, 10_000  # so that several questions can share the integrals at the same nodes


class Conditional(Step):
    has_exact_law = True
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
        self.has_modes = len(spans) > 1
        self.is_discrete = all(span.integer for span in spans)

    @cached_property
    def log_mass(self) -> Expr:  # type: ignore[override]
        masses = [*(span.log_mass for span in self.spans), *(mass for _, mass in self.atoms)]
        return log_sum(masses)

    @property
    def maps(self) -> tuple[Mapped, ...]:
        return (self.only.integrand.mapped,) if self.only and not self.only.integer else ()

    def integrated(self, terms: Sequence[Expr]) -> list[Expr]:
        """With no parents, its mass is left to its root."""
        return [self.rest, *(self.log_mass.terms if self.parents else ())]

    def solve(self, fit: Fit) -> Root | None:
        return None if self.parents else Root(self, fit)

    def error_in(self, fit: Fit) -> float:
        return float(fit.roots[self].solution.error) if self in fit.roots else 0.0

    def solved(self, given: StepBatch) -> tuple[Solution, Array]:
        """A solution that covers the batch, and which of its members serves each of the batch's."""
        fit, parents, groups = given
        if root := fit.roots.get(self):
            if not (root.solution.size >= _MANY_GROUPS and self.has_formulas and Shortcut.FEW_GROUPS.take()):
                return root.solution, root.members(groups)
        elif self.solution:
            return self.solution, groups
        some, members = (groups, np.arange(len(groups))) if parents else np.unique(groups, return_inverse=True)
        solve = partial(self.solution_for, StepBatch(fit, parents, some))
        if parents and (self.has_formulas or len(groups) > _MOST_MEMBERS_KEPT):
            return solve(), members
        latest = cache_of(fit.environment).get(self, lambda: Cache(most=_SOLUTIONS_KEPT if parents else 1))
        inputs = [id(fit.environment.get(name)) for name in self._read]  # a kept solution holds them alive
        return latest.get((some.tobytes(), *(parents[n].tobytes() for n in sorted(parents)), *inputs), solve), members

    @cached_property
    def _read(self) -> set[str]:
        """Its inputs, which a query may be given other values of."""
        return {e.name for part in self.parts for e in part.walk() if e.op in ("sym", "at")}

    def solution_for(self, given: StepBatch) -> Solution:
        """With exactly the batch's members."""
        environment = {**given.fit.environment, **given.parents, group_index(self.keys).name: given.groups}
        return Solution(self, environment, len(given.groups))

    def nodes_given(self, given: StepBatch, resolution: Resolution, cuts: Array | None) -> tuple[Nodes, Array]:
        solution, members = self.solved(given)
        if cuts is None or cuts.shape[1] == 1:
            members, which = np.unique(members, return_inverse=True)
            cuts = None if cuts is None else np.repeat(cuts, len(members), axis=1)
        else:
            which = np.arange(len(members))
        if len(members) * 30 * 2 ** (resolution.level / 2) > MOST_POINTS:
            raise OverBudgetError
        return solution.nodes(resolution._replace(level=max(resolution.level, 0)), members, cuts), which

    def values_given(self, given: StepBatch, uniforms: Array) -> dict[str, Array]:
        solution, members = self.solved(given)
        return {self.name: solution.law_for(members).ppf(np.clip(uniforms, 1e-15, 1 - 1e-15))}

    def draws_given(self, fit: Fit, known: Environment, size: int, generator: np.random.Generator) -> dict[str, Array]:
        groups = fit.groups(self.keys)
        if root := fit.roots.get(self):
            values = root.solution.law.take(root.members(groups)).draw((size,), generator)
        else:
            values = np.empty((size, len(groups)))
            for rows in np.array_split(np.arange(size), min(size, 1 + size * len(groups) // _DRAWS_AT_ONCE)):
                values[rows] = self._law_at(fit, known, rows, groups).draw((), generator).reshape(len(rows), -1)
        return {self.name: values if self.keys else values[:, 0]}

    def witnesses_given(
        self, fit: Fit, known: Environment, levels: Array, generator: np.random.Generator
    ) -> tuple[dict[str, Array], Array]:
        groups = fit.groups(self.keys)
        if root := fit.roots.get(self):
            law, kinds, at = root.solution.law, root.members(groups), levels[:, None]
        else:
            same_parents = self.keys and all(known[name].ndim == 1 for name in self.parents)
            some, kinds = (same_parents and fit.alike(self.parts, self.keys)) or (groups, groups)
            law, at = self._law_at(fit, known, np.arange(len(levels)), some), np.repeat(levels, len(some))
        x, log_density = (each.reshape(len(levels), -1)[:, kinds] for each in law.witness(at))
        return {self.name: x if self.keys else x[:, 0]}, log_density.sum(axis=1)

    def _law_at(self, fit: Fit, known: Environment, rows: Array, groups: Array) -> laws.Law:
        """A member for each of these groups, at each of these rows of its parents' draws."""
        shape = len(rows), len(groups)
        parents = {n: np.broadcast_to(known[n][rows].reshape(len(rows), -1), shape).ravel() for n in self.parents}
        groups = np.tile(groups, len(rows))
        first, which = (groups, groups) if self.has_formulas else distinct_rows([groups, *parents.values()])
        if repeats := len(first) < len(groups):  # as draws of discrete parents do
            parents, groups = {name: values[first] for name, values in parents.items()}, groups[first]
        solution = self.solution_for(StepBatch(fit, parents, groups))
        if fault := solution.fault():
            raise fit.refusal(self, fault[1], int(groups[fault[0]]))
        return solution.law.take(which) if repeats else solution.law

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


class Root:
    """A conditional with no parents, solved for all its groups. Those with the same statistics may share a member."""

    def __init__(self, step: Conditional, fit: Fit) -> None:
        alike = step.keys and not step.has_formulas and fit.alike(step.parts, step.keys)
        self.shared: Array | None
        self.groups, self.shared = alike or (fit.groups(step.keys), None)
        whole = StepBatch(fit, {}, self.groups)
        self.solution = step.solution_for(whole) if step.keys else Solution(step, fit.environment, 1)

    def members(self, groups: Array) -> Array:
        return groups if self.shared is None else self.shared[groups]

    @property
    def log_mass(self) -> Expr | float:
        """Over all its groups."""
        if not self.solution.conditional.keys:
            return self.solution.exact_log_mass()
        return float(self.solution.log_mass[slice(None) if self.shared is None else self.shared].sum())


class Solution:
    """A conditional at `size` sets of values of its parents and its group."""

    def __init__(self, conditional: Conditional, environment: Environment, size: int) -> None:
        self.conditional, self.environment, self.size = conditional, environment, size
        self._numerical: Cache[Span, Quadrature] = Cache()
        self._sums: Cache[Span, tuple[laws.Law, Array]] = Cache()

    def _full(self, e: Expr) -> Array:
        return np.broadcast_to(evaluate(e, self.environment), self.size)

    def _quadrature(self, span: Span) -> Quadrature:
        return self._numerical.get(span, lambda: (span.non_centring or span).integrand.law(self.environment, self.size))

    def _non_centred(self, span: Span) -> NonCentredLaws | None:
        return (
            NonCentredLaws(span.non_centring, self._quadrature(span), self.environment) if span.non_centring else None
        )

    def _summed(self, span: Span) -> tuple[laws.Law, Array]:
        return self._sums.get(span, lambda: span.integrand.summed(self.environment, self.size))

    def _span_law(self, span: Span) -> laws.Law:
        if span.integer and self.conditional.parents:
            return self._summed(span)[0]
        if span.formula is None:
            return non_centred.law if (non_centred := self._non_centred(span)) else self._quadrature(span)
        law = law_of(span.formula, *span.arguments(self.environment))
        return law if law.size == self.size else law.take(np.zeros(self.size, dtype=np.intp))

    def _span_mass(self, span: Span) -> Array:
        """Infinite if the kernel is improper, and NaN if its integral could not be found."""
        if span.integer and self.conditional.parents:
            return self._summed(span)[1]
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

    def law_for(self, members: Array) -> laws.Law:
        """For the members that `Conditional.solved` gave, which are all in order if it has parents."""
        in_order = (self.conditional.parents and self.conditional.has_formulas) or len(members) == self.size == 1
        return self.law if in_order else self.law.take(members)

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
        if non_centred := self._non_centred(self.conditional.only):
            return non_centred.in_coordinate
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
        nodes = (self._non_centred(span) or quadrature).nodes(resolution, members, cuts)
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

"""One step of variable elimination, on the terms of the log joint density that are still to be integrated.

A `Pool` holds those terms. Eliminating a parameter removes the terms that involve it, keeps its conditional law as a
step, and puts the log of their integral back among the terms: as a formula, or as a node that calls quadrature.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ZERO, call, where
from propto.algebra.collect import partition, separate
from propto.algebra.logs import log_sum
from propto.algebra.node import Expr, Rows
from propto.algebra.solve import bounds
from propto.engines.conditional import Conditional
from propto.engines.coordinates import Mapped
from propto.engines.quadrature.narrow_peaks import PeakScan
from propto.engines.span import Span
from propto.engines.step import Step
from propto.engines.target_density import Density
from propto.inference.candidate_symmetries import exchanges
from propto.kernel.kernel import Term
from propto.kernel.ledger import group_index
from propto.model.distributions.pieces import Piece
from propto.model.structure import Parameter


def group_count(keys: tuple[str, ...]) -> Expr:
    return build.symbol(f"{group_index(keys).name}/count", nonnegative=True)


def over_groups(value: Expr, keys: tuple[str, ...]) -> list[Expr]:
    """The terms of the sum over groups. Those that read the same statistics share a pass over their distinct values."""
    index, terms = group_index(keys).name, []
    for term in value.terms:
        outside, inside = partition(term, lambda factor: index not in factor.free)
        read = sorted({e.name if e.op == "at" else e.value.table for e in inside.walk() if e.op in ("at", "sum")})
        rows = Rows(f"{index}/{'+'.join(read)}", (index,))
        terms.append(outside * (group_count(keys) if inside is build.ONE else build.total(rows, inside)))
    return terms


class ModelTerms(NamedTuple):
    """The terms that can give a model several modes, and its parameters, before any is integrated out."""

    terms: tuple[Expr, ...] = ()
    unknowns: frozenset[str] = frozenset()


@dataclass
class Pool:
    """A parameter with one piece has its prior among the `terms`; a mixture keeps its own until it is eliminated."""

    parameters: dict[str, Parameter]
    terms: list[Term]
    constraints: list[Term]
    steps: list[Step] = field(default_factory=list)  # in the order of elimination: children first
    model: ModelTerms = field(default_factory=ModelTerms)
    modes: Mapping[str, Sequence[float]] = field(default_factory=dict)  # values at peaks that a search has found
    views: Mapping[str, Parameter] = field(default_factory=dict)  # once they are set apart from the `parameters`

    def copy(self) -> Pool:
        return Pool(
            dict(self.parameters), list(self.terms), list(self.constraints), [], self.model, self.modes, self.views
        )

    def adopt(self, trial: Pool) -> None:
        """Take over the eliminations that were tried on a copy."""
        self.parameters, self.terms, self.constraints = trial.parameters, trial.terms, trial.constraints
        self.steps += trial.steps

    @property
    def names(self) -> frozenset[str]:
        return frozenset((*self.parameters, *self.views))

    def held_by(self, parameter: Parameter) -> frozenset[str]:
        """The parameters that must outlast this one, because its bounds or its mixture involve them."""
        if parameter.of:
            return frozenset((parameter.of,))
        parts = [e for piece in parameter.pieces for e in (piece.lower, piece.upper)]
        parts += map(log_prior, parameter.pieces) if len(parameter.pieces) > 1 else ()
        parts += [parameter.process.sd] if parameter.process else []
        return frozenset().union(*[e.free for e in parts]) & self.names - {parameter.name}

    def ready(self) -> list[Parameter]:
        """Those that may go next, the last declared first."""
        held = frozenset().union(*map(self.held_by, self.parameters.values()))
        return [parameter for name, parameter in reversed(self.parameters.items()) if name not in held]

    def links(self) -> list[frozenset[str]]:
        """The sets of parameters that some term, constraint or prior ties together."""
        tied = [term.value.free & self.names for term in (*self.terms, *self.constraints)]
        return tied + [self.held_by(parameter) | {name} for name, parameter in self.parameters.items()]

    def apart(self) -> list[Pool]:
        """Independent pools that hold all the parameters between them. Terms with none stay here."""
        owner = {name: frozenset((name,)) for name in self.parameters}
        for link in self.links():
            if len({owner[name] for name in link}) > 1:
                merged = frozenset().union(*[owner[name] for name in link])
                owner.update(dict.fromkeys(merged, merged))
        pools = []
        for names in dict.fromkeys(owner.values()):
            parameters = {name: self.parameters.pop(name) for name in owner if name in names}
            pools.append(Pool(parameters, _taken(self.terms, names), _taken(self.constraints, names), [], self.model))
        return pools

    def log_kernel(self, names: frozenset[str]) -> Expr:
        return build.add(*[term.value for term in self.terms if not term.value.free.isdisjoint(names)])

    def _limits(self, name: str) -> tuple[list[Expr], list[Expr], Expr]:
        """Lower and upper bounds from the constraints, and a log indicator of those that give none."""
        found, indicators = defaultdict(list), []
        for constraint in (each.value for each in self.constraints if name in each.value.free):
            solved = bounds(constraint, name)
            for side, bound in solved or ():
                found[side].append(bound)
            indicators += [outside_of(constraint)] if solved is None else []
        return found["lower"], found["upper"], build.add(*indicators)

    def conditional(self, parameter: Parameter) -> Conditional:
        name, variable, several = parameter.name, parameter.symbol, len(parameter.pieces) > 1
        lowers, uppers, indicator = self._limits(name)
        log_kernel = self.log_kernel(frozenset((name,))) + indicator
        log_kernel, rest = self._own_part(log_kernel, name)
        spans, atoms, sweep = [], [], self.sweep(name)
        for piece in parameter.pieces:
            own = log_kernel + log_prior(piece) if several else log_kernel
            if piece.kind == "atom":
                allowed = [call("le", 0, each.value) for each in self.constraints if name in each.value.free]
                mass = where(call("and", build.ONE, *allowed), own, MINUS_INF)
                atoms.append((piece.lower, build.substitute(mass, {name: piece.lower})))
            else:
                lower, upper = call("max", piece.lower, *lowers), call("min", piece.upper, *uppers)
                spans.append(Span(own, variable, lower, upper, piece.kind == "integer", self.names, sweep))
        step = Conditional(variable, spans, atoms, self.names, parameter.keys)
        step.rest = rest
        return step

    def sweep(self, name: str) -> PeakScan:
        parameter = self.parameters[name]
        first, *others = parameter.pieces
        varying = self.model.unknowns | {group_index(parameter.keys).name}
        is_own = not others and first.log_density.free & varying <= {name}
        return PeakScan(name, first.log_density if is_own else None, self.model.terms, self.modes.get(name, ()))

    def _own_part(self, log_kernel: Expr, name: str) -> tuple[Expr, Expr]:
        """The part that varies with the parameter, and the rest if that would give it parents that it does not need."""
        parts = separate(log_kernel, frozenset((name,)))
        rest, own = parts.pop(build.ONE, ZERO), build.add(*map(build.mul, parts, parts.values()))
        return (own, rest) if rest.free & self.names - own.free else (log_kernel, ZERO)

    def eliminate(self, step: Step) -> None:
        """Integrate the step's parameters out."""
        taken = [term.value for term in _taken(self.terms, frozenset(step.names))]
        self.terms += [Term(term, step.keys) for term in step.integrated(taken)]
        for name in step.names:
            self._release(name)
        self.steps.append(step)

    def _release(self, name: str) -> None:
        """Drop a parameter. The others must leave room for it between its bounds."""
        parameter, (lowers, uppers, _) = self.parameters.pop(name), self._limits(name)
        _taken(self.constraints, frozenset((name,)))
        if not parameter.keys and (lowers or uppers):
            lowest, highest = _ends(parameter)
            gaps = [
                upper - lower
                for lower in (lowest, *lowers)
                for upper in (highest, *uppers)
                if upper is not INF and lower is not MINUS_INF
            ]
            self.constraints += [
                Term(gap) for gap in gaps if not gap.nonnegative and not gap.free.isdisjoint(self.names)
            ]

    def sum_groups(self) -> None:
        """Once no parameter stands for each group, turn terms that do into sums over the groups."""
        self.terms = [Term(e) for t in self.terms for e in (over_groups(t.value, t.keys) if t.keys else [t.value])]
        self.constraints = [constraint for constraint in self.constraints if not constraint.keys]

    def density(self) -> Density:
        """The joint density of all the parameters, which must be continuous."""
        terms, maps = self.mapped()
        sweeps, moves = [self.sweep(each.name) for each in maps], exchanges(*self.model, maps)
        return Density(build.add(*[term.value for term in terms]), maps, sweeps, moves)

    def mapped(self) -> tuple[list[Term], list[Mapped]]:
        """The terms of the log density, and a coordinate for each parameter, whose bounds involve only earlier ones."""
        pool, maps = self.copy(), []
        terms = [term for term in self.terms if not term.value.free.isdisjoint(self.names)]
        while pool.parameters:
            parameter = pool.ready()[0]
            (lowers, uppers, indicator), (lowest, highest) = pool._limits(parameter.name), _ends(parameter)
            u = build.symbol(f"{parameter.name}#u")
            maps.append(Mapped(parameter.name, u, call("max", lowest, *lowers), call("min", highest, *uppers)))
            terms.append(Term(indicator + (_flattened(parameter) if parameter.pieces[1:] else ZERO), parameter.keys))
            pool._release(parameter.name)
        return terms, maps[::-1]


def outside_of(constraint: Expr) -> Expr:
    """The log indicator of a constraint: -inf where it fails."""
    return where(call("le", 0, constraint), 0, MINUS_INF)


def _taken(terms: list[Term], names: frozenset[str]) -> list[Term]:
    """Remove and return the terms that involve these names."""
    taken = [term for term in terms if not term.value.free.isdisjoint(names)]
    terms[:] = [term for term in terms if term.value.free.isdisjoint(names)]
    return taken


def log_prior(piece: Piece) -> Expr:
    return piece.log_weight + piece.log_density - piece.log_total


def mixture_priors(parameters: Iterable[Parameter]) -> list[Expr]:
    return [log_sum(list(map(log_prior, each.pieces))) for each in parameters if each.pieces[1:] and not each.of]


def _ends(parameter: Parameter) -> tuple[Expr, Expr]:
    return call("min", *[p.lower for p in parameter.pieces]), call("max", *[p.upper for p in parameter.pieces])


def _flattened(parameter: Parameter) -> Expr:
    """A mixture's log density."""
    x, ends = parameter.symbol, _ends(parameter)
    parts = [
        log_prior(p)
        if (p.lower, p.upper) == ends
        else where(call("and", call("le", p.lower, x), call("le", x, p.upper)), log_prior(p), MINUS_INF)
        for p in parameter.pieces
    ]
    return log_sum(parts)

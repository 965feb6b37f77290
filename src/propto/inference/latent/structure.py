"""Which parameters are effects, which are scales, and how each term reaches the effects. The form alone decides.

An effect is an unbounded parameter that enters the terms only through linear predictors, so shared coefficients are
effects too. The others are scales. Whether the model was written centred or not makes no difference.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, ONE, ZERO
from propto.algebra.calculus import derivative
from propto.algebra.collect import affine, partition
from propto.algebra.node import CONDITIONS, Expr, Intractable
from propto.engines.latent import predictor_symbol
from propto.engines.step import COEFFICIENT
from propto.engines.target_density import Density
from propto.inference.elimination import Pool
from propto.kernel.kernel import Term
from propto.model.structure import Parameter

Form = tuple[dict[str, Expr], Expr]  # slopes and an intercept

_FEWEST_POOLED = 8  # shared coefficients that make a model multilevel if it has no groups
_MOST_SCALES, _MOST_PREDICTORS = 24, 8
_MOST_KEPT_EXACT = 4  # coefficients that count as scales, if that leaves the effects exactly Normal
_WAVES = ("sin", "cos", "tan", "floor", "sign", "opaque", "integral")


class Reach(NamedTuple):
    """A term as a function of the `predictor_symbol`s of its forms, in each group of `keys` and row of any `table`."""

    keys: tuple[str, ...]
    table: Expr | None  # the `sum` that it was inside
    summand: Expr
    forms: tuple[Form, ...]
    precision: Expr | None = None  # as a `RowTerm`'s

    @property
    def names(self) -> set[str]:
        return {name for slopes, _ in self.forms for name in slopes}


class LatentStructure(NamedTuple):
    effects: dict[str, Parameter]
    scales: Density  # of the terms that involve nothing else
    priors: Density  # of the scales
    terms: list[Reach]
    constant: Expr
    is_pooled: bool  # whether the spread of some effects is unknown, or they make up a smooth

    @property
    def is_exact(self) -> bool:
        return all(term.precision is not None or not term.forms for term in self.terms)


def latent_structure(pool: Pool) -> LatentStructure | str:
    """Or why the pool has none."""
    own = {name: each for name, each in pool.parameters.items() if not each.of}
    views = {name: each for name, each in {**pool.parameters, **pool.views}.items() if each.of}
    if any(piece.kind != "continuous" for each in own.values() for piece in each.pieces):
        return "some parameters are discrete"
    held = frozenset().union(*[each.value.free for each in pool.constraints], *map(pool.held_by, own.values()))
    free = {n for n, each in own.items() if [(p.lower, p.upper) for p in each.pieces] == [(MINUS_INF, INF)]} - held
    grouped = {name for name, each in own.items() if each.keys}
    pooled = {name for name in free if own[name].pieces[0].log_density.free & pool.names - {name}}
    bases = {name for name in free if COEFFICIENT in name}
    if not grouped and not bases and len(pooled) < _FEWEST_POOLED:
        return "there are no groups"
    if not grouped <= free or any(each.keys for each in pool.constraints):
        return "some grouped parameters have bounds"
    if not all(_is_normal(own[name], free | views.keys()) for name in pooled & grouped):
        return "the prior of some effects is not Normal"
    core, names = grouped | bases | views.keys() | (pooled if not grouped else set()), free | views.keys()
    while not isinstance(terms := _reaches(tuple(pool.terms), frozenset(names)), str) and (
        scales := _as_scales(terms, core)
    ):
        names -= scales
    if isinstance(terms, str):
        return terms
    if len(scale_names := own.keys() - names) > _MOST_SCALES:
        return "too many parameters are not effects"
    alone = build.add(*[term.summand for term in terms if not term.forms and not term.keys and not term.table])
    constant = build.add(*[term for term in alone.terms if term.free.isdisjoint(scale_names)])
    kept = {name: each for name, each in own.items() if name in scale_names}
    density = replace(pool, parameters=kept, terms=[Term(alone - constant)], views={}).density()
    if (
        _may_be_symmetric(density, terms, pool.model.terms)
        or density.has_fine_ripples
        or any(map(_may_have_modes, terms))
    ):
        return "the density may have several modes"
    is_pooled = bool(bases) or any(_is_spread(term, core, scale_names) for term in terms)
    terms = [term for term in terms if term.forms or term.keys or term.table]
    effects = {name: each for name, each in own.items() if name in names}
    own_terms = [Term(each.pieces[0].log_density) for each in kept.values() if not each.pieces[1:]]
    priors = Pool(kept, [term for term in own_terms if term.value.free.isdisjoint(names)], pool.constraints).density()
    return LatentStructure(effects, density, priors, terms, constant, is_pooled)


def _is_normal(parameter: Parameter, effects: set[str]) -> bool:
    try:
        slope = derivative(parameter.pieces[0].log_density, parameter.name)
    except Intractable:
        return False
    return affine(slope, frozenset((parameter.name,))) is not None and parameter.name in effects


def _is_spread(term: Reach, core: set[str], scales: set[str]) -> bool:
    """Whether it gives some effects a prior with an unknown sd, or multiplies them by one."""
    slopes = [slope for own, _ in term.forms for name, slope in own.items() if name in core]
    is_prior = term.precision is not None and not any(e.op == "at" for _, each in term.forms for e in each.walk())
    involved = [term.precision or ZERO] * (is_prior and term.table is None) + slopes
    return bool(slopes) and any(not e.free.isdisjoint(scales) for e in involved)


def _as_scales(terms: list[Reach], core: set[str]) -> set[str]:
    """Coefficients that enter beside the effects' predictor rather than in it, as the log of an sd does."""
    beside = {
        name
        for term in terms
        if not term.names.isdisjoint(core)
        for slopes, _ in term.forms
        if core.isdisjoint(slopes)
        for name in slopes
    }
    curved = set().union(*[term.names for term in terms if term.precision is None])
    return beside or (curved if curved.isdisjoint(core) and len(curved) <= _MOST_KEPT_EXACT else set())


def _may_be_symmetric(density: Density, terms: list[Reach], likelihood: Sequence[Expr]) -> bool:
    """Whether scales may trade places in a mixture, or one that multiplies effects may change its sign with them."""
    observed = frozenset().union(*[e.free for e in likelihood])
    signed = {each.name for each in density.maps if not each.lower.nonnegative and each.name in observed}
    slopes = [slope for term in terms for own, _ in term.forms for slope in own.values()]
    sums = [e for term in terms for e in term.summand.walk() if e.op == "logaddexp"]
    is_mixed = any(all(arg.free for arg in e.args) for e in sums)
    return bool(len(density.moves)) and (is_mixed or any(not signed.isdisjoint(slope.free) for slope in slopes))


def _may_have_modes(term: Reach) -> bool:
    """Whether it has a wave or a step in its predictors, a product of two, or a mixture of several of one kind."""
    symbols = {predictor_symbol(number) for number in range(len(term.forms))}
    names = {symbol.name for symbol in symbols}
    parts = [e for e in term.summand.walk() if not e.free.isdisjoint(names)]
    halves = {e.args[0] for e in parts if e.op == "where" and all(arg in parts for arg in e.args)}  # as of a log cdf
    for e in (e for e in parts if e not in halves):
        plain = [arg for arg in e.args if arg in symbols]
        squared = [arg for arg in e.args if any(p.op == "pow" and p.args[0] in symbols for p in arg.walk())]
        if (
            e.op in _WAVES
            or e.op in CONDITIONS
            or (e.op == "mul" and plain[1:])
            or (e.op == "logaddexp" and squared[1:])
        ):
            return True
    return False


def _by_group(term: Term, names: frozenset[str]) -> Iterator[tuple[tuple[str, ...], Expr]]:
    """Its own terms, with any that are summed over groups taken apart again."""
    for value in term.value.terms:
        total, outside = partition(value, lambda factor: factor.op == "sum" and not factor.free.isdisjoint(names))
        if total.op == "sum" and total.value.table.startswith(f"{total.bound[0]}/"):
            keys = tuple(total.bound[0][1:].split("|"))
            yield from ((keys, outside * each) for each in total.args[0].terms)
        else:
            yield term.keys, value


@lru_cache(maxsize=8)  # the plan asks first, and then the route
def _reaches(terms: tuple[Term, ...], names: frozenset[str]) -> list[Reach] | str:
    """Terms are kept apart, so that each has few predictors, unless they are linear or have the same ones."""
    found, together = [], defaultdict(list)
    for keys, value in (each for term in terms for each in _by_group(term, names)):
        table, outside = partition(value, lambda factor: factor.op == "sum" and not factor.free.isdisjoint(names))
        if table is not ONE and table.op != "sum":
            return "the rows are not simply summed"
        rows = None if table is ONE else build.total(table.value, build.symbol(table.bound[0]), *table.args[1:])
        for each in _summands(value if table is ONE else outside * table.args[0], names):
            if any(e.op == "sum" and not e.free.isdisjoint(names) for e in each.walk()):
                return "the rows are not simply summed"
            square, weight = partition(each, lambda factor: not factor.free.isdisjoint(names))
            if square.op == "pow" and square.args[1].value == 2 and (form := affine(square.args[0], names)):
                found.append(Reach(keys, rows, weight * predictor_symbol(0) ** 2, (form,), -2 * weight))
            else:
                summand, forms = _in_predictors(each, names)
                together[keys, rows, None if summand is predictor_symbol(0) else frozenset(forms)].append(each)
    for (keys, rows, kind), values in together.items():
        summand, forms = _in_predictors(build.add(*values), names)
        if len(forms) > _MOST_PREDICTORS:
            return "the effects enter through too many predictors"
        found.append(Reach(keys, rows, summand, tuple(forms.values()), ZERO if kind is None else None))
    return found


def _summands(e: Expr, names: frozenset[str]) -> Iterator[Expr]:
    """Its terms, with any sum of effects that is only weighted multiplied out."""
    for term in e.terms:
        inside, weight = partition(term, lambda factor: not factor.free.isdisjoint(names))
        if inside.op == "add":
            yield from (each for part in inside.terms for each in _summands(weight * part, names))
        else:
            yield term


def _in_predictors(e: Expr, names: frozenset[str]) -> tuple[Expr, dict[Expr, Form]]:
    """With a symbol for each outermost linear form. The linear terms of a larger sum make one form together."""
    forms: dict[Expr, Form] = {}

    def rule(part: Expr) -> Expr | None:
        if part.free.isdisjoint(names):
            return part
        if form := affine(part, names):
            forms.setdefault(part, form)
            return predictor_symbol(list(forms).index(part))
        linear = [term for term in part.terms if not term.free.isdisjoint(names) and affine(term, names)]
        if len(linear) < 2:
            return None
        rest = [term for term in part.terms if term not in linear]
        return build.add(*[build.rewrite(each, rule) for each in (build.add(*linear), *rest)])

    return build.rewrite(e, rule), forms

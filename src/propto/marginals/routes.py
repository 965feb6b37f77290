"""From a query to the law of its value, by the shortest exact route."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from propto import laws
from propto.algebra import build
from propto.algebra.node import CONDITIONS, Expr
from propto.algebra.program import evaluate
from propto.arrays import Array, offsets_of
from propto.engines.conditional import Conditional
from propto.engines.nodes import OverBudgetError, Resolution
from propto.engines.step import Block
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.laws.approximate import event_law
from propto.laws.law import Law
from propto.laws.repeated import Repeated
from propto.laws.stacked import Stacked
from propto.marginals import from_samples
from propto.marginals.closed_form import direct_law
from propto.marginals.discrete import ListedValues
from propto.marginals.independence import with_parts_merged
from propto.marginals.near_bounds import bounded_variables, law_near_bounds
from propto.marginals.question import Question, pinned_name, question_of
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.floor_means import Floored, floor_terms
from propto.marginals.rao_blackwell.law import RaoBlackwell
from propto.marginals.rao_blackwell.piecewise import Piecewise, idle_branches
from propto.marginals.rao_blackwell.product_rule import evaluated
from propto.marginals.rao_blackwell.shared_panels import blended
from propto.marginals.sampled_groups import with_picks
from propto.model import Query
from propto.model.structure import Pick

_MOST_MERGED = 3  # variables in a part of a larger question that is replaced by its own law
_planned_question = lru_cache(maxsize=1024)(question_of)


def pinned(joint: Joint, query: Query) -> tuple[Expr, set[tuple[tuple[str, ...], int]]]:
    """The value with fixed parameters put in and picked groups under their pinned names, and those groups."""
    value, pins = query.value, set()
    if joint.plan.fixed:
        value = build.substitute(value, joint.plan.fixed)
    for name, pick in query.picks.items():
        parameter = next(each for each in joint.plan.structure.parameters if each.name == pick.parameter)
        group = joint.labels(parameter.keys).find(pick.labels)
        value = build.substitute(
            value, {name: build.symbol(pinned_name(parameter.name, group), parameter.symbol.nonnegative)}
        )
        pins.add((parameter.keys, group))
    return value, pins


def question_for(joint: Joint, query: Query) -> Question:
    value, pins = pinned(joint, query)
    ask = _planned_question if joint.steps is joint.plan.steps else question_of
    steps = tuple(with_picks(step, value, pins) for step in joint.steps) if joint.method == "sampling" else joint.steps
    question = ask(value, query.keys, steps, tuple(sorted(pins)))
    if any(variable.varies_by_group and variable.step.keys != query.keys for variable in question.variables):
        raise ProptoError(
            "An expression can run over only one set of groups. Pick single groups of the others, as in p['A']."
        )
    return question


def law_of(joint: Joint, query: Query, text: str, only: Array | None = None) -> Law:
    """One member for each group, or for `only` these, if the query runs over groups."""
    if not query.keys and (root := joint.root_of(query.value)):
        return root.solution.law
    if query.keys and not joint.labels(query.keys).size:
        return laws.Normal(np.empty(0), np.empty(0))  # any law will do for no groups
    if joint.method == "sampling" and from_samples.needs_draws(joint, query):
        law = from_samples.drawn_law(joint, query, text)
        return law if only is None else law.take(only)
    picked = {joint.labels(query.keys).find(pick.labels): pick for pick in _own_picks(joint, query)}
    if not picked:
        return _law_apart_from_picks(joint, query, text, only)
    groups = np.arange(joint.labels(query.keys).size) if only is None else only
    others = ~np.isin(groups, list(picked))
    parts = [_law_apart_from_picks(joint, _in_group(joint, query, pick), text, None) for pick in picked.values()]
    parts += [_law_apart_from_picks(joint, query, text, groups[others])] if others.any() else []
    part = np.where(others, len(picked), (groups[:, None] == list(picked)).argmax(axis=1))
    return Stacked(parts, part, np.where(others, np.cumsum(others) - 1, 0))


def _own_picks(joint: Joint, query: Query) -> list[Pick]:
    """The single groups that the query names among those that it runs over, as in p - p['control']."""
    grouped = {each.name for each in joint.plan.structure.parameters if each.keys == query.keys}
    return [pick for pick in query.picks.values() if pick.parameter in grouped]


def _in_group(joint: Joint, query: Query, pick: Pick) -> Query:
    """The query in one picked group, where a parameter and its pick are the same variable."""
    own = [
        each for each in joint.plan.structure.parameters if each.keys == query.keys and each.name in query.value.free
    ]
    symbols = {each.name: build.symbol(f"{each.name}#here", each.symbol.nonnegative) for each in own}
    picks = {symbol.name: Pick(name, pick.labels) for name, symbol in symbols.items()}
    return Query(build.substitute(query.value, symbols), (), {**query.picks, **picks})


def _law_apart_from_picks(joint: Joint, query: Query, text: str, only: Array | None) -> Law:
    question = question_for(joint, query)
    if (
        question.value.op == "sym"
        and len(question.variables) == 1
        and (root := joint.roots.get(question.variables[0].step))
    ):
        law, group = root.solution.law, question.variables[0].group
        if group is not None or only is not None:
            return law.take(root.members(np.array([group]) if only is None else only))
        return law if root.shared is None else Repeated(law, root.shared)
    if direct := direct_law(joint, question):
        return direct if only is None else direct.take(only)
    groups, kinds = distinct_groups(joint, question) if only is None else (only, None)
    averaging = whole = Averaging(joint, question, groups)
    bounded = bounded_variables(whole, pinned(joint, query)[0].free)
    if question.dimensions > _MOST_MERGED and not question.keys and not whole.is_sampled and not bounded:
        merged = with_parts_merged(
            question, _MOST_MERGED, lambda part, name: _tabulated(whole.asking(part), text, name)
        )
        averaging = whole.asking(merged)
    if averaging.is_sampled and not averaging.last:
        return from_samples.sampled_law(averaging, text)
    if bounded:
        law = law_near_bounds(averaging, bounded, text)
    elif question.value.op in CONDITIONS and averaging.last:
        event = RaoBlackwell(averaging, text)
        chance, error = event.probability()
        law = event_law(1 - chance, chance, error, event.is_sampled())
    else:
        derived = Piecewise if idle_branches(averaging) else Floored if floor_terms(whole) else RaoBlackwell
        law = (
            _listed(averaging, averaging.question.value, text)
            or _blended(averaging, text)
            or derived(averaging, text, whole)
        )
    return law if kinds is None else Repeated(law, kinds)


def _blended(averaging: Averaging, text: str) -> Law | None:
    found = blended(averaging)
    if found is None or found[1].all():
        return found and found[0]
    law, right = found
    rest = RaoBlackwell(averaging.asking(averaging.question, np.flatnonzero(~right)), text)
    return Stacked([rest, law], right.astype(np.intp), np.where(right, np.arange(len(right)), np.cumsum(~right) - 1))


def _tabulated(averaging: Averaging, text: str, name: str) -> Conditional | None:
    return RaoBlackwell(averaging, text).tabulated(name) if averaging.last and not idle_branches(averaging) else None


def distinct_groups(joint: Joint, question: Question) -> tuple[Array, Array | None]:
    if not question.keys:
        return np.zeros(1, dtype=np.intp), None
    steps = [v.step for v in question.variables if v.varies_by_group]
    parts = [question.value, *(part for step in steps if isinstance(step, Conditional | Block) for part in step.parts)]
    alike = joint.alike(parts, question.keys) if all(isinstance(step, Conditional) for step in steps) else None
    return alike or (np.arange(joint.labels(question.keys).size), None)


def _listed(averaging: Averaging, value: Expr, text: str) -> Law | None:
    """The values themselves, if there is no variable to treat exactly, or all are discrete and few."""
    variables, size = averaging.question.variables, len(averaging.groups)
    if not variables and not averaging.question.keys:
        return laws.Atoms(np.full((1, 1), float(evaluate(value, averaging.joint.environment))), np.zeros((1, 1)))
    if averaging.last and (
        averaging.is_random or not all(isinstance(v.step, Conditional) and v.step.is_discrete for v in variables)
    ):
        return None
    try:
        points, (value,) = averaging.nodes(variables, [value], Resolution(level=3), np.arange(size))
    except OverBudgetError:
        return None
    integers = [v.names[0] for v in variables if isinstance(v.step, Conditional) and v.step.spans]
    if any((points.values[name] % 1 != 0).any() for name in integers):  # a long range, which nodes only stand for
        return None
    place = np.arange(len(points.owner)) - offsets_of(points.owner, size)[points.owner]
    values, weights = np.zeros((place.max() + 1, size)), np.full((place.max() + 1, size), -np.inf)
    values[place, points.owner], weights[place, points.owner] = (
        evaluated(averaging.joint, points, value)[0],
        points.log_weight,
    )
    return ListedValues(values, weights, RaoBlackwell(averaging, text)) if integers else laws.Atoms(values, weights)

"""The table of routes from a query to the law of its value.

The routes are tried from the most special to the most general, which is Rao-Blackwellisation. Each is given what was
`Asked`, and returns a law or the reason why it declines.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np

from propto import laws
from propto.algebra import build
from propto.algebra.node import CONDITIONS, Expr
from propto.arrays import Array
from propto.caching import cached_property
from propto.engines.conditional import Conditional, standard_normal
from propto.engines.latent.effects import normal_effects
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.inference.labels import as_label
from propto.laws.approximate import event_law
from propto.laws.law import Law
from propto.laws.repeated import Repeated
from propto.laws.stacked import Stacked
from propto.marginals import from_samples
from propto.marginals.closed_form import linear_law, student_law
from propto.marginals.cornish_fisher import law_from_cumulants
from propto.marginals.discrete import listed_law
from propto.marginals.independence import with_parts_merged
from propto.marginals.mixed_normal import mixed_normal_law
from propto.marginals.near_bounds import bounded_variables, law_near_bounds
from propto.marginals.picks import Picked
from propto.marginals.question import Question, Variable, question_of
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.floor_means import Floored, floor_terms
from propto.marginals.rao_blackwell.law import RaoBlackwell
from propto.marginals.rao_blackwell.moments import check_defined, moments_of
from propto.marginals.rao_blackwell.piecewise import Piecewise, can_be_cut, idle_branches
from propto.marginals.rao_blackwell.product_rule import abrupt_ends
from propto.marginals.rao_blackwell.shared_panels import blended
from propto.model import Query
from propto.model.structure import Pick
from propto.routing import Choice, Route, Shortcut, first_answer

_MOST_MERGED = 3  # variables in a part of a larger question that is replaced by its own law
_DRAWS_AT_JUMPS = 2**17
_MOST_APART = 200  # groups that each get a question of their own
_MOST_IN_BASIS = 1000
_planned_question = lru_cache(maxsize=1024)(question_of)


def pinned(joint: Joint, query: Query) -> tuple[Expr, Picked]:
    """The value with fixed parameters put in and picked groups under their pinned names, and those groups."""
    picked = Picked(joint, query.picks)
    values = joint.plan.fixed | picked.values
    return build.substitute(query.value, values) if values else query.value, picked


def question_for(joint: Joint, query: Query) -> Question:
    value, picked = pinned(joint, query)
    if whole := value.free & joint.plan.structure.covariates.keys():
        raise ProptoError(f"This uses the covariate {min(whole)}, so it can be done for only one group at a time.")
    ask = _planned_question if joint.steps is joint.plan.steps else question_of
    pins = tuple(sorted({(keys, group) for _, keys, group in picked.groups.values()}))
    question = ask(value, query.keys, (*map(standard_normal, picked.noise), *joint.steps), pins)
    if any(variable.varies_by_group and variable.step.keys != query.keys for variable in question.variables):
        raise ProptoError(
            "An expression can run over only one set of groups. Pick single groups of the others, as in p['A']."
        )
    return question


def distinct_groups(joint: Joint, question: Question) -> tuple[Array, Array | None]:
    """One group of each kind that the question can tell apart, and each group's kind, unless all are kept."""
    if not question.keys:
        return np.zeros(1, dtype=np.intp), None
    parts = [question.value, *(part for v in question.variables if v.varies_by_group for part in v.step.parts)]
    return joint.alike(parts, question.keys) or (joint.groups(question.keys), None)


@dataclass
class Asked:
    """A query of one posterior. What several routes need is worked out once, when the first asks for it."""

    joint: Joint
    query: Query
    text: str  # for messages
    only: Array | None  # the groups that are wanted, if not all

    @cached_property
    def question(self) -> Question:
        return question_for(self.joint, self.query)

    @cached_property
    def _groups(self) -> tuple[Array, Array | None]:
        return distinct_groups(self.joint, self.question) if self.only is None else (self.only, None)

    @cached_property
    def whole(self) -> Averaging:
        """Over all the question's variables, for one group of each kind."""
        return Averaging(self.joint, self.question, self._groups[0])

    @cached_property
    def bounded(self) -> list[Variable]:
        return bounded_variables(self.whole, pinned(self.joint, self.query)[0].free)

    @cached_property
    def averaging(self) -> Averaging:
        """The same, with each self-contained part of a large question replaced by one variable that has its law."""
        question, whole = self.question, self.whole
        if question.dimensions < _MOST_MERGED or question.keys or whole.is_sampled or self.bounded:
            return whole
        plainest_first = sorted(question.variables, key=lambda each: each.step.method != "closed form")
        if question.dimensions == _MOST_MERGED and not all(abrupt_ends(self.joint, v) for v in plainest_first):
            return whole
        return whole.asking(with_parts_merged(question, _MOST_MERGED, self._tabulated))

    def _tabulated(self, part: Question, name: str) -> Conditional | None:
        averaging = self.whole.asking(part)
        if not averaging.last or idle_branches(averaging):
            return None
        if part.dimensions > 2 and abrupt_ends(self.joint, averaging.last):  # its density would settle too slowly
            return None
        return Shortcut.MERGED_PARTS.attempt(lambda: RaoBlackwell(averaging, self.text).tabulated(name))

    def wanted(self, law: Law) -> Law:
        """From a law for all the groups."""
        return law if self.only is None else law.take(self.only)

    def repeated(self, law: Law) -> Law:
        """From a law for one group of each kind."""
        return law if (kinds := self._groups[1]) is None else Repeated(law, kinds)


def _in_basis(asked: Asked) -> Law | str:
    joint, query = asked.joint, asked.query
    curves = [curve for name, curve in joint.curves.items() if name in query.value.free]
    if not curves or query.keys[1:] or any(curve.parameter.keys != query.keys for curve in curves):
        return "it does not run along a smooth that has no copies"
    if len(joint.groups(query.keys) if asked.only is None else asked.only) > _MOST_IN_BASIS:
        return "there are too many labels"
    known: dict[str, Array] = {}
    values = {curve.parameter.name: curve.at(slice(None), query.keys, known, "asked") for curve in curves}
    query = replace(query, value=build.substitute(query.value, values))
    return law_of(joint.given(known), query, asked.text, asked.only)


def _mixed_normal(asked: Asked) -> Law | str:
    laws = (mixed_normal_law(asked.joint, asked.query, step, asked.only) for step in normal_effects(asked.joint.steps))
    return next(filter(None, laws), "it is not linear in effects that are exactly Normal given their scales")


def _group_by_group(asked: Asked) -> Law | str:
    joint, query = asked.joint, asked.query
    if not from_samples.needs_draws(joint, query) or from_samples.is_fitted_whole(joint, query):
        return "it does not run over groups that have covariates, or were written out as coefficients"
    groups = joint.groups(query.keys) if asked.only is None else asked.only
    if len(groups) > _MOST_APART:
        return "there are too many groups"
    columns = joint.labels(query.keys).columns
    parts = [_in_group(joint, query, [as_label(column[group]) for column in columns]) for group in groups]
    each = [law_of(joint, part, asked.text) for part in parts]
    return Stacked(each, np.arange(len(each)), np.zeros(len(each), dtype=np.intp))


def _joint_draws(asked: Asked) -> Law | str:
    if not from_samples.needs_draws(asked.joint, asked.query):
        return "it does not run over groups that were sampled together"
    return from_samples.drawn_law(asked.joint, asked.query, asked.text, asked.only)


def _picked_groups(asked: Asked) -> Law | str:
    """In p - p['control'], the control group has one variable where the others have two."""
    joint, query, text = asked.joint, asked.query, asked.text
    named = joint.parameters | joint.plan.structure.named
    own = [pick for pick in query.picks.values() if named[pick.parameter].keys == query.keys]
    if not (picked := {joint.labels(query.keys).find(pick.labels): pick for pick in own}):
        return "it names none of the groups that it runs over"
    groups = joint.groups(query.keys) if asked.only is None else asked.only
    others = ~np.isin(groups, list(picked))
    parts = [Asked(joint, _in_group(joint, query, pick.labels), text, None) for pick in picked.values()]
    parts += [Asked(joint, query, text, groups[others])] if others.any() else []
    later = [route for route in ROUTES if route.attempt not in (_group_by_group, _joint_draws, _picked_groups)]
    place = np.where(others, len(picked), (groups[:, None] == list(picked)).argmax(axis=1))
    return Stacked([first_answer(later, part)[0] for part in parts], place, np.where(others, np.cumsum(others) - 1, 0))


def _in_group(joint: Joint, query: Query, labels: Sequence[str | float]) -> Query:
    """The query in one picked group, where a parameter and its pick are the same variable."""
    named, label_of = joint.plan.structure.named, dict(zip(query.keys, labels, strict=True))
    own = [name for name in sorted(query.value.free) if name in named and named[name].keys]
    symbols = {name: build.symbol(f"{name}#here", named[name].value.nonnegative) for name in own}
    picks = {symbols[name].name: Pick(name, tuple(label_of[key] for key in named[name].keys)) for name in own}
    return Query(build.substitute(query.value, symbols), (), {**query.picks, **picks})


def _fitted_law(asked: Asked) -> Law | str:
    if not asked.query.keys and (root := asked.joint.root_of(asked.query.value)):
        return root.solution.law
    if (asked.query.keys and asked.query.picks) or from_samples.needs_draws(asked.joint, asked.query):
        return "it runs over groups that cannot be taken in one batch"
    value, variables = asked.question.value, asked.question.variables
    if not (value.op == "sym" and len(variables) == 1 and (root := asked.joint.roots.get(variables[0].step))):
        return "it is not a parameter that was integrated last, and alone"
    law, group = root.solution.law, variables[0].group
    if group is not None or asked.only is not None:
        return law.take(root.members(np.array([group]) if asked.only is None else asked.only))
    return law if root.shared is None else Repeated(law, root.shared)


def _linear(asked: Asked) -> Law | str:
    law = linear_law(asked.joint, asked.question)
    return asked.wanted(law) if law else "it is not linear in one variable that has a formula"


def _student(asked: Asked) -> Law | str:
    law = student_law(asked.joint, asked.question)
    return asked.wanted(law) if law else "it is not normal with an inverse gamma variance"


def _cornish_fisher(asked: Asked) -> Law | str:
    value, variables = asked.question.value, asked.question.variables
    alone = len(variables) == 1 and variables[0].step.method == "sampling" and not asked.query.keys
    law = law_from_cumulants(value, variables[0].step, asked.joint.environment) if alone else None
    return law or "it is not a nearly normal sum, or a link of one, that control variates have estimated"


def _weighted_sample(asked: Asked) -> Law | str:
    if not asked.averaging.is_sampled or asked.averaging.last:
        return "some variable can be treated exactly"
    return asked.repeated(from_samples.sampled_law(asked.averaging, asked.text))


def _near_bounds(asked: Asked) -> Law | str:
    if not asked.bounded:
        return "no mass lies within rounding of a bound"
    return asked.repeated(law_near_bounds(asked.averaging, asked.bounded, asked.text))


def _event(asked: Asked) -> Law | str:
    if asked.question.value.op not in CONDITIONS or not asked.averaging.last:
        return "it is not an event with a variable to treat exactly"
    event = RaoBlackwell(asked.averaging, asked.text)
    chance, error = event.probability()
    return asked.repeated(event_law(1 - chance, chance, error, event.is_sampled()))


def _enumeration(asked: Asked) -> Law | str:
    law = listed_law(asked.averaging, asked.text)
    return asked.repeated(law) if law else "its values are not few and discrete"


def _shared_panels(asked: Asked) -> Law | str:
    averaging = asked.averaging
    if not (found := blended(averaging)):
        return "it is not a parameter that needs quadrature in each of many groups, under well-known parents"
    law, right = found
    if not right.all():
        rest = RaoBlackwell(averaging.asking(averaging.question, np.flatnonzero(~right)), asked.text)
        places = np.where(right, np.arange(len(right)), np.cumsum(~right) - 1)
        law = Stacked([rest, law], right.astype(np.intp), places)
    return asked.repeated(law)


def _piecewise(asked: Asked) -> Law | str:
    if not idle_branches(asked.averaging):
        return "no branch of it ignores the variable that is treated exactly"
    if not (asked.query.keys or can_be_cut(asked.averaging)):
        check_defined(asked.whole, asked.text)
        exact = cache(lambda: moments_of(asked.whole, asked.text)[:2])
        return from_samples.law_from_draws(asked.joint, asked.query, asked.text, _DRAWS_AT_JUMPS, exact)
    return asked.repeated(Piecewise(asked.averaging, asked.text, asked.whole))


def _floors(asked: Asked) -> Law | str:
    if not floor_terms(asked.whole):
        return "it has no floor of several variables"
    return asked.repeated(Floored(asked.averaging, asked.text, asked.whole))


def _rao_blackwell(asked: Asked) -> Law:
    return asked.repeated(RaoBlackwell(asked.averaging, asked.text, asked.whole))


ROUTES: tuple[Route[Asked, Law], ...] = (
    Route("fitted law", _fitted_law),
    Route("a smooth in its basis", _in_basis, is_shortcut=True),
    Route("mixture of Normals", _mixed_normal, is_shortcut=True),
    Route("group by group", _group_by_group),
    Route("joint draws", _joint_draws),
    Route("picked groups apart", _picked_groups),
    Route("linear formula", _linear, is_shortcut=True),
    Route("Student's t", _student, is_shortcut=True),
    Route("Cornish-Fisher", _cornish_fisher, is_shortcut=True),
    Route("weighted sample", _weighted_sample),
    Route("coordinates near bounds", _near_bounds),
    Route("conditional probabilities", _event),
    Route("enumeration", _enumeration),
    Route("shared panels", _shared_panels, is_shortcut=True),
    Route("piecewise Rao-Blackwellisation", _piecewise),
    Route("tail sums for floors", _floors),
    Route("Rao-Blackwellisation", _rao_blackwell),
)


def routed_law(joint: Joint, query: Query, text: str, only: Array | None = None) -> tuple[Law, Choice]:
    """The law has one member for each group, or for `only` these, if the query runs over groups."""
    if query.keys and not joint.labels(query.keys).size:
        return laws.Normal(np.empty(0), np.empty(0)), Choice("no groups")  # any law will do
    return first_answer(ROUTES, Asked(joint, query, text, only))


def law_of(joint: Joint, query: Query, text: str, only: Array | None = None) -> Law:
    return routed_law(joint, query, text, only)[0]

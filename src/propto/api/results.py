"""A posterior's numbers, gathered for printing and for tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from propto.api.guard import guarded
from propto.api.marginal import Marginal, checked_probability
from propto.arrays import Array
from propto.decision.priors import prior_data_conflict
from propto.derivation import shrinkage
from propto.engines.sampling.sample import TOLERANCE
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.inference.labels import Labels
from propto.marginals.routes import law_of
from propto.views.result import Errors, Groups, Numbers, Result, Rows

if TYPE_CHECKING:
    from propto.api.posterior import Posterior

FEW_GROUPS = 20  # are listed in full
GROUPS_SHOWN = 10  # of more than that
_GROUPS_TRIED = 12


def components(joint: Joint, name: str) -> list[str]:
    """The scalars that a name stands for."""
    vectors = joint.plan.structure.vectors
    return [each for part in vectors[name] for each in components(joint, part)] if name in vectors else [name]


def names_of(post: Posterior) -> list[str]:
    """The parameters, and the named quantities that depend on them, in the model's order. A vector counts once."""
    structure = post.joint.plan.structure
    parameters = {each.name for each in structure.parameters}
    uncertain = parameters | {name for name, q in structure.quantities.items() if q.picks or q.value.free & parameters}
    written = [statement.name for statement in post.model.statements]
    return [name for name in written if not uncertain.isdisjoint(components(post.joint, name))]


def expressions_of(post: Posterior, names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(each for name in names for each in components(post.joint, name)))


def _groups(labels: Labels, count: int) -> Groups:
    columns = tuple(column[:count].tolist() for column in labels.columns)
    return Groups(labels.keys, columns, labels.rows[:count].tolist(), labels.size)


def _listed(joint: Joint, keys: tuple[str, ...], every_group: bool) -> Groups | None:
    if not keys:
        return None
    labels = joint.labels(keys)
    return _groups(labels, labels.size if every_group or labels.size <= FEW_GROUPS else GROUPS_SHOWN)


def statistics_of(marginal: Callable[[], Marginal], prob: float) -> tuple[dict[str, Array | None], tuple[str, ...]]:
    """Each statistic, or None where it is refused, and the reasons."""
    asks: dict[tuple[str, ...], Callable[[Marginal], Sequence[Array]]] = {
        ("mean", "sd"): lambda each: (each.mean(), each.std()),
        ("median",): lambda each: (each.median(),),
        ("lower", "upper"): lambda each: each.interval(prob),
    }
    columns: dict[str, Array | None] = {}
    refusals = []
    for names, ask in asks.items():
        try:
            columns.update(zip(names, map(np.atleast_1d, ask(marginal())), strict=True))
        except ProptoError as refusal:
            columns.update(dict.fromkeys(names))
            refusals.append(str(refusal))
    return columns, tuple(dict.fromkeys(refusals))


def _numbers(name: str, marginal: Callable[[], Marginal], groups: Groups | None, prob: float) -> Numbers:
    columns, refusals = statistics_of(marginal, prob)
    blank = [None] * (len(groups.rows) if groups else 1)
    values = {key: blank if v is None else v.tolist() for key, v in columns.items()}
    return Numbers(name, values, groups, refusals, errors_of(marginal, prob))


def errors_of(marginal: Callable[[], Marginal], prob: float) -> Errors:
    """A number that is refused is never given, so it has no error."""
    asks = (lambda: marginal().error, lambda: marginal().interval_error(prob), lambda: marginal().method == "sampling")
    mean, interval, sampled = map(_largest, asks)
    return Errors(mean, interval, bool(sampled))


def _largest(ask: Callable[[], Any]) -> float:
    with suppress(ProptoError):
        return float(np.max(ask(), initial=0.0))
    return 0.0


def _shown(post: Posterior, text: str, groups: Groups | None) -> Marginal:
    whole = groups is None or len(groups.rows) == groups.total
    return post.among(text, None if whole or groups is None else tuple(range(len(groups.rows))))


def error_of(post: Posterior) -> float:
    """Over all that the print shows and, of many groups, some from that with the fewest rows to that with the most."""
    errors = [step.error for step in post.joint.steps if step.method == "sampling"]
    for text in expressions_of(post, names_of(post)):
        keys = post.joint.analysis.query(text).keys
        groups = _listed(post.joint, keys, every_group=False)
        asks = [partial(_shown, post, text, groups)]
        if groups and len(groups.rows) < groups.total and post.method != "closed form":
            places = np.linspace(0, groups.total - 1, _GROUPS_TRIED).round().astype(np.intp)
            spread = np.sort(np.argsort(post.joint.labels(keys).rows, kind="stable")[places])
            asks.append(partial(post.among, text, tuple(spread.tolist())))
        errors += [_largest(lambda ask=ask: ask().error) for ask in asks]  # type: ignore[misc]
    return max(errors, default=0.0)


def numbers_beside(marginal: Marginal, name: str, columns: Mapping[str, Any], every_group: bool) -> Numbers:
    """Some values that go with a marginal: one of each, or one for each of its groups. Any may be None."""
    groups = _listed(marginal.joint, marginal.query.keys, every_group)
    count = len(groups.rows) if groups else 1
    return Numbers(name, {key: np.resize(values, count).tolist() for key, values in columns.items()}, groups)


def marginal_numbers(marginal: Marginal, prob: float) -> Numbers:
    name, joint, query = marginal.name, marginal.joint, marginal.query
    groups = _listed(joint, query.keys, every_group=False)
    if groups and len(groups.rows) < groups.total:
        if marginal.of_parameters:
            law = guarded(law_of)(joint, query, name, np.arange(len(groups.rows)))
        else:
            law = marginal.law.take(np.arange(len(groups.rows)))
        marginal = Marginal(name, law, joint, query, marginal.of_parameters)
    return _numbers(name, lambda: marginal, groups, prob)


def _expression_numbers(post: Posterior, text: str, prob: float, every_group: bool) -> Numbers:
    groups = _listed(post.joint, post.joint.analysis.query(text).keys, every_group)
    return _numbers(text, partial(_shown, post, text, groups), groups, prob)


def _event_numbers(post: Posterior, event: str, every_group: bool) -> Numbers:
    """A probability's error is in units of 1/2, which is the largest sd that an event can have."""
    groups = _listed(post.joint, post.joint.analysis.query(event).keys, every_group)
    count, marginal = len(groups.rows) if groups else 1, post[event]
    chances = np.atleast_1d(post.prob(event))[:count]
    error = 2 * float(marginal.law.moment_errors()[0, :count].max(initial=0.0))
    return Numbers(event, {"probability": chances.tolist()}, groups, (), Errors(error, 0.0, marginal.law.is_sampled()))


def remarks_on(post: Posterior) -> list[str]:
    """All that is said beside the numbers."""
    discounted = ["Earlier rows are discounted."] * post.history.discounted
    error = max([0.0, *(step.error for step in post.joint.steps if step.method == "sampling")])
    rough = [f"The sample falls short of the usual {TOLERANCE} sd: a mean may be off by {error:.2g} sd."] * (
        error > TOLERANCE
    )
    return [*rough, *discounted, *shrinkage.remarks(post.joint), *prior_data_conflict.remarks(post.joint)]


@guarded
def result_of(
    post: Posterior,
    *,
    of: Sequence[str] = (),
    events: Sequence[str] = (),
    prob: float = 0.95,
    every_group: bool = False,
) -> Result:
    """The parameters and named quantities, then the expressions in `of`. Of many groups, only the first few."""
    joint, structure, prob = post.joint, post.joint.plan.structure, checked_probability(prob)
    for text in expressions_of(post, of):
        post[text]  # what was asked for by name is refused outright, if it has no distribution
    log_evidence = None
    with suppress(ProptoError):
        log_evidence = post.log_evidence
    steps = tuple(step.describe(joint.environment) for step in joint.steps)
    return Result(
        model=structure.lines,
        inputs={name: joint.reduced.scalars[name] for name in structure.scalars},
        rows=tuple(
            Rows(each.name, int(s.rows.sum()), float(s.weight), int(s.censored), int(s.left_out))
            for each, s in zip(structure.observations, joint.reduced.statistics, strict=True)
        ),
        steps=steps,
        prob=prob,
        parameters=tuple(
            _expression_numbers(post, text, prob, every_group) for text in expressions_of(post, [*names_of(post), *of])
        ),
        events=tuple(_event_numbers(post, event, every_group) for event in events),
        method=post.method,
        error=post.error,
        log_evidence=log_evidence,
        remarks=tuple(remarks_on(post)),
    )

"""A posterior's numbers, gathered for printing and for tables."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from propto.api.fitted import Fitted, expressions_of, for_print, names_of
from propto.api.guard import guarded
from propto.api.marginal.marginal import Marginal
from propto.api.marginal.numbers import largest, listed_groups, numbers_of
from propto.api.options import checked_probability
from propto.decision.priors import prior_data_conflict
from propto.derivation import shrinkage
from propto.engines.sampling.sample import Sample
from propto.errors import ProptoError
from propto.views.result import Errors, ListedGroups, Numbers, Result, RowCounts

_GROUPS_TRIED = 6


def _shown(post: Fitted, text: str, groups: ListedGroups | None) -> Marginal:
    whole = groups is None or len(groups.rows) == groups.total
    return post.among(text, None if whole or groups is None else tuple(range(len(groups.rows))))


def error_of(post: Fitted) -> float:
    """Over all that the print shows and, of many groups, some from that with the fewest rows to that with the most."""
    errors = [step.error for step in post.joint.steps if step.method == "sampling"]
    for text in expressions_of(post, names_of(post)):
        keys = post.joint.analysis.query(text).keys
        groups = listed_groups(post.joint, keys, every_group=False)
        asks = [partial(_shown, post, text, groups)]
        if groups and len(groups.rows) < groups.total and post.method != "closed form":
            places = np.linspace(0, groups.total - 1, _GROUPS_TRIED).round().astype(np.intp)
            spread = np.sort(np.argsort(post.joint.labels(keys).rows, kind="stable")[places])
            asks.append(partial(post.among, text, tuple(spread.tolist())))
        errors += [largest(lambda ask=ask: ask().error) for ask in asks]  # type: ignore[misc]
    return max(errors, default=0.0)


def _expression_numbers(post: Fitted, text: str, prob: float, every_group: bool) -> Numbers:
    groups = listed_groups(post.joint, post.joint.analysis.query(text).keys, every_group)
    return numbers_of(text, partial(_shown, post, text, groups), groups, prob)


def _event_numbers(post: Fitted, event: str, every_group: bool) -> Numbers:
    """A probability's error is in units of 1/2, which is the largest sd that an event can have."""
    groups = listed_groups(post.joint, post.joint.analysis.query(event).keys, every_group)
    count, marginal = len(groups.rows) if groups else 1, post[event]
    chances = np.atleast_1d(post.prob(event))[:count]
    error = 2 * float(marginal.law.moment_errors()[0, :count].max(initial=0.0))
    return Numbers(event, {"probability": chances.tolist()}, groups, (), Errors(error, 0.0, marginal.law.is_sampled()))


def remarks_on(post: Fitted) -> list[str]:
    """All that is said beside the numbers."""
    discounted = ["Earlier rows are discounted."] * post.history.discounted
    rough = [
        f"The sample falls short of the usual {step.aim} sd: a mean may be off by {step.error:.2g} sd."
        for step in post.joint.steps
        if isinstance(step, Sample) and step.error > max(step.aim, post.joint.accuracy or 0)
    ]
    return [*rough, *discounted, *shrinkage.remarks(post.joint), *prior_data_conflict.remarks(post.joint)]


def _by_row_remarks(post: Fitted) -> list[str]:
    """The uncertain quantities that use columns have no place in a table of the parameters."""
    found = post.joint.plan.structure.by_row.items()
    uncertain = [name for name, each in found if each.picks or each.value.free & post.joint.analysis.names]
    names = [s.name for s in post.model.statements if any(n == s.name or n.startswith(f"{s.name}[") for n in uncertain)]
    if not names:
        return []
    subject = f"{', '.join(names)} {'have' if names[1:] else 'has'}"
    return [
        f"{subject} a value for each row. See post.predict({uncertain[0]!r}, table), or propto predict with --each."
    ]


@guarded
def result_of(
    post: Fitted,
    *,
    of: Sequence[str] = (),
    events: Sequence[str] = (),
    prob: float = 0.95,
    every_group: bool = False,
) -> Result:
    """The parameters and named quantities, then the expressions in `of`.

    Unless `every_group` is asked for, it is for a print: the first few of many groups, to the digits that are shown.
    """
    shown = post if every_group else for_print(post)
    joint, structure, prob = post.joint, post.joint.plan.structure, checked_probability(prob)
    for text in expressions_of(post, of):
        shown[text]  # what was asked for by name is refused outright, if it has no distribution
    log_evidence = None
    with suppress(ProptoError):
        log_evidence = post.log_evidence
    steps = joint.described()
    return Result(
        model=structure.lines,
        inputs={name: joint.reduced.scalars[name] for name in structure.scalars},
        rows=tuple(
            RowCounts(each.name, int(s.rows.sum()), float(s.weight), int(s.censored), int(s.left_out))
            for each, s in zip(structure.observations, joint.reduced.statistics, strict=True)
        ),
        steps=steps,
        prob=prob,
        parameters=tuple(
            _expression_numbers(shown, text, prob, every_group) for text in expressions_of(post, [*names_of(post), *of])
        ),
        events=tuple(_event_numbers(post, event, every_group) for event in events),
        method=post.method,
        error=error_of(shown),
        log_evidence=log_evidence,
        remarks=(*_by_row_remarks(post), *remarks_on(post)),
    )

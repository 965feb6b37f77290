"""A marginal's statistics and their errors, gathered for printing and for tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from propto.api.guard import guarded
from propto.api.marginal.frozen_law import FrozenLaw
from propto.arrays import Array
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.marginals.routes import law_of
from propto.views.result import Errors, ListedGroups, Numbers

FEW_GROUPS = 20  # are listed in full
GROUPS_SHOWN = 10  # of more than that


def listed_groups(joint: Joint, keys: tuple[str, ...], every_group: bool) -> ListedGroups | None:
    if not keys:
        return None
    labels = joint.labels(keys)
    count = labels.size if every_group or labels.size <= FEW_GROUPS else GROUPS_SHOWN
    columns = tuple(column[:count].tolist() for column in labels.columns)
    return ListedGroups(labels.keys, columns, labels.rows[:count].tolist(), labels.size)


def statistics_of(marginal: Callable[[], FrozenLaw], prob: float) -> tuple[dict[str, Array | None], tuple[str, ...]]:
    """Each statistic, or None where it is refused, and the reasons."""
    asks: dict[tuple[str, ...], Callable[[FrozenLaw], Sequence[Array]]] = {
        ("mean",): lambda each: (each.mean(),),
        ("sd",): lambda each: (each.std(),),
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


def numbers_of(name: str, marginal: Callable[[], FrozenLaw], groups: ListedGroups | None, prob: float) -> Numbers:
    columns, refusals = statistics_of(marginal, prob)
    blank = [None] * (len(groups.rows) if groups else 1)
    values = {key: blank if v is None else v.tolist() for key, v in columns.items()}
    return Numbers(name, values, groups, refusals, errors_of(marginal, prob))


def errors_of(marginal: Callable[[], FrozenLaw], prob: float) -> Errors:
    """A number that is refused is never given, so it has no error."""
    asks = (lambda: marginal().error, lambda: marginal().interval_error(prob), lambda: marginal().method == "sampling")
    mean, interval, sampled = map(largest, asks)
    return Errors(mean, interval, bool(sampled))


def largest(ask: Callable[[], Any]) -> float:
    with suppress(ProptoError):
        return float(np.max(ask(), initial=0.0))
    return 0.0


def numbers_beside(marginal: FrozenLaw, name: str, columns: Mapping[str, Any], every_group: bool) -> Numbers:
    """Some values that go with a marginal: one of each, or one for each of its groups. Any may be None."""
    groups = listed_groups(marginal.joint, marginal.query.keys, every_group)
    count = len(groups.rows) if groups else 1
    return Numbers(name, {key: np.resize(values, count).tolist() for key, values in columns.items()}, groups)


def marginal_numbers(marginal: FrozenLaw, prob: float) -> Numbers:
    name, joint, query = marginal.name, marginal.joint, marginal.query
    groups = listed_groups(joint, query.keys, every_group=False)
    if groups and len(groups.rows) < groups.total:
        if marginal.of_parameters:
            law = guarded(law_of)(joint, query, name, np.arange(len(groups.rows)))
        else:
            law = marginal.law.take(np.arange(len(groups.rows)))
        marginal = FrozenLaw(name, law, joint, query, marginal.of_parameters)
    return numbers_of(name, lambda: marginal, groups, prob)

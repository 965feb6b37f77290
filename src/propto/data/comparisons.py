"""The labels that a model compares its columns with, and whether one that matches no row is a slip."""

from collections import defaultdict
from collections.abc import Sequence

from propto.data.columns import shown, spell_dates, spellings
from propto.data.plan import RowPlan, plan_for
from propto.data.request import Request, Statistics
from propto.data.source import Source
from propto.errors import DataError
from propto.misspelt_labels import meant


def absent_labels(source: Source, plans: Sequence[RowPlan]) -> frozenset[tuple[str, str]]:
    """Each text column with each label that it lacks. Refuses one that is nearly among its own.

    A label is no slip for another that the model has too. One that an earlier batch held is no typo, but it may since
    have been spelt another way.
    """
    compared: dict[str, list[str]] = defaultdict(list)
    for plan in plans:
        for name, label in plan.matches.values():
            compared[name] += [label] * (name != plan.request.name)  # the rules check a Categorical's own labels
    absent = []
    for name, labels in compared.items():
        texts = _texts(source, name) if labels else []
        present = set(texts)
        for label in labels:
            if present.isdisjoint(spellings(label, texts)):
                absent.append((name, label))
                if texts and spell_dates([label]) and not spell_dates(texts) and (name, label) not in source.matched:
                    raise DataError(
                        f"The model compares {name} with the date {shown(label)}, but it holds text such as "
                        f"{shown(texts[0])}. Give it a type of dates, or spell them alike."
                    )
                others = sorted(present.difference(labels))
                for like in meant([label], others, typos=(name, label) not in source.matched).values():
                    raise DataError(
                        f"The model compares {name} with {shown(label)}, which it never equals. "
                        f"Did you mean {shown(like)}? If so, spell them alike."
                    )
    return frozenset(absent)


def _texts(source: Source, name: str) -> list[str]:
    if name in source.held:
        levels = source.held[name].levels
        return [] if levels is None else levels.tolist()
    return (source.table and source.table.texts(name)) or []


def matched_labels(requests: Sequence[Request], statistics: Sequence[Statistics]) -> frozenset[tuple[str, str]]:
    """Each column with each label that these data are not known to have lacked."""
    return frozenset(
        match
        for request, found in zip(requests, statistics, strict=True)
        for match in (plan_for(request).matches.values() if found.rows.any() else ())
        if found.provenance is None or match not in found.provenance.absent_labels
    )

"""Statistics of separate batches, joined into those of all the rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from propto.arrays import Array
from propto.data import aggregation, fingerprint
from propto.data.groups import combinations
from propto.data.in_memory import infinities_cancel
from propto.data.label_types import joined, with_earlier_rounding
from propto.data.provenance import Provenance
from propto.data.request import CoMoments, Reduced, Request, Statistics, Tallied, Tally
from propto.errors import ProptoError
from propto.model.structure import FROM_FIRST_FIT


def merge(old: Reduced, new: Reduced, requests: Sequence[Request], discount: float = 1.0) -> Reduced:
    """What one reduction of both batches would give, with the weight of each row of `old` times `discount`."""
    if not isinstance(discount, int | float | np.number) or not 0 <= discount <= 1:
        raise ProptoError(f"discount = {discount!r}, but it must be a number from 0 to 1.")
    unions = {
        keys: united(keys, [labels, tuple(map(with_earlier_rounding, labels, new.labels[keys]))])
        for keys, labels in old.labels.items()
        if keys
    }
    statistics = []
    for request, earlier, later in zip(requests, old.statistics, new.statistics, strict=True):
        if request.keys:
            labels, (old_places, new_places) = unions[request.keys]
            earlier = spread(request, earlier, old_places, len(labels[0]))
            later = spread(request, later, new_places, len(labels[0]))
        with np.errstate(all="ignore"):
            statistics.append(within_limit(request, _added(request, _discounted(earlier, discount), later)))
    prints = {name: (value + new.fingerprints[name]) % fingerprint.MODULUS for name, value in old.fingerprints.items()}
    scalars = {**new.scalars, **{name: each for name, each in old.scalars.items() if name.endswith(FROM_FIRST_FIT)}}
    return Reduced(scalars, {keys: labels for keys, (labels, _) in unions.items()}, tuple(statistics), prints)


def united(keys: tuple[str, ...], sets: Sequence[tuple[Array, ...]]) -> tuple[tuple[Array, ...], list[Array]]:
    """The union of sets of groups, and where each set's groups are in it."""
    filled = [labels for labels in sets if len(labels[0])] or sets[:1]
    labels, places, _ = combinations([*map(joined, keys, zip(*filled, strict=True))])
    return tuple(labels), np.split(places, np.cumsum([len(each[0]) for each in sets])[:-1])


def spread(request: Request, statistics: Statistics, places: Array, size: int) -> Statistics:
    """The same statistics, with each group at its place among `size` of them."""
    in_order = (places[1:] > places[:-1]).all()
    if in_order and len(places) == size:
        return statistics

    def moved(tally: Tallied) -> Tallied:
        if np.isnan(tally.weight).any():
            return tally
        group = places[tally.group]
        order = slice(None) if in_order else np.argsort(group, kind="stable")
        return Tallied(group[order], tuple(column[order] for column in tally.values), tally.weight[order])

    def wider(values: Array, elsewhere: float = 0) -> Array:
        result = np.full((size, *values.shape[1:]), elsewhere, dtype=values.dtype)
        result[places] = values
        return result

    tallies = zip(request.tallies, statistics.tallies, strict=True)
    return replace(
        statistics,
        rows=wider(statistics.rows),
        sums=tuple(map(wider, statistics.sums)),
        minima=tuple(wider(least, np.inf) for least in statistics.minima),
        moments=tuple(CoMoments(wider(m.weight), wider(m.mean), wider(m.centred)) for m in statistics.moments),
        tallies=tuple(moved(tally) if asked.grouped else tally for asked, tally in tallies),
    )


def within_limit(request: Request, statistics: Statistics) -> Statistics:
    """Refuses a tally that is too long to keep, or gives it up if only the evidence needs it."""
    for place, tally in enumerate(statistics.tallies):
        if len(tally.weight) > aggregation.MOST_DISTINCT_ROWS:
            if request.tallies[place] not in request.evidence_only:
                raise aggregation.too_many_rows(request.name)
            tallies = list(statistics.tallies)
            tallies[place] = aggregation.unknown_tally(len(tally.values))
            statistics = replace(statistics, tallies=tuple(tallies))
    return statistics


def _discounted(statistics: Statistics, discount: float) -> Statistics:
    if discount == 1:
        return statistics

    def scaled(values: Array) -> Array:
        return values * discount if discount else np.zeros_like(values)

    return replace(
        statistics,
        rows=statistics.rows if discount else np.zeros_like(statistics.rows),
        censored=statistics.censored if discount else 0,
        weight=statistics.weight * discount,
        sums=tuple(map(scaled, statistics.sums)),
        minima=statistics.minima if discount else tuple(np.full_like(least, np.inf) for least in statistics.minima),
        moments=tuple(
            CoMoments(scaled(m.weight), m.mean * (scaled(m.weight) > 0)[:, None], scaled(m.centred))
            for m in statistics.moments
        ),
        tallies=tuple(replace(tally, weight=scaled(tally.weight)) for tally in statistics.tallies),
    )


def _added(request: Request, first: Statistics, second: Statistics) -> Statistics:
    for e, a, b in zip(request.sums, first.sums, second.sums, strict=True):
        if (np.isinf(a) & (a == -b)).any():
            raise infinities_cancel(e)
    return Statistics(
        first.rows + second.rows,
        first.weight + second.weight,
        first.censored + second.censored,
        first.left_out + second.left_out,
        tuple(map(np.add, first.sums, second.sums)),
        tuple(map(np.minimum, first.minima, second.minima)),
        tuple(map(aggregation.pooled, zip(first.moments, second.moments, strict=True))),
        tuple(map(_both_tallies, request.tallies, first.tallies, second.tallies)),
        _provenance(first, second),
    )


def _provenance(first: Statistics, second: Statistics) -> Provenance | None:
    if first.provenance and second.provenance:
        return first.provenance.then(second.provenance)
    return first.provenance if not second.rows.any() else second.provenance if not first.rows.any() else None


def _both_tallies(asked: Tally, first: Tallied, second: Tallied) -> Tallied:
    weight = np.concatenate([first.weight, second.weight])
    if np.isnan(weight).any():
        return aggregation.unknown_tally(len(asked.values))
    kept = np.flatnonzero(weight)
    group = np.concatenate([first.group, second.group])[kept] if asked.grouped else None
    values = [np.concatenate(pair)[kept] for pair in zip(first.values, second.values, strict=True)]
    return aggregation.tallied(group, values, weight[kept], len(kept))

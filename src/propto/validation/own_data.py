"""Whether data that are given again are those of a fit, which keeps only their statistics."""

from __future__ import annotations

import copy
from collections.abc import Iterator

import numpy as np

from propto.arrays import Array
from propto.data import Source, reduce
from propto.data.request import Reduced, Statistics
from propto.decision.predictive.inputs import columns_of
from propto.errors import DataError
from propto.inference.joint import Joint

_OPENING = "These are not the data of the fit:"


def in_memory(source: Source) -> Source:
    if source.summaries:
        raise DataError("This needs the rows themselves, not a Summary.")
    held = copy.copy(source)
    held.held = columns_of(source)
    held.weights = source.loaded(source.weights) if isinstance(source.weights, str) else source.weights
    return held


def checked_rows(joint: Joint, source: Source) -> Reduced:
    """What the source reduces to, if that is what the fit has. The order of the rows does not matter."""
    ours, theirs = joint.reduced, reduce(source, joint.analysis.requests)
    for name, value in theirs.scalars.items():
        if value != ours.scalars.get(name, value):
            raise DataError(f"{_OPENING} {name} is {value:.15g}, but it was {ours.scalars[name]:.15g}.")
    for request, old, new in zip(joint.analysis.requests, ours.statistics, theirs.statistics, strict=True):
        name, keys = request.name, request.keys
        if (counts := (new.rows.sum(), old.rows.sum()))[0] != counts[1]:
            raise DataError(f"{_OPENING} they have {counts[0]:,} rows of {name}, but it had {counts[1]:,}.")
        if not np.isclose(new.weight, old.weight, rtol=1e-9):
            raise DataError(
                f"{_OPENING} the weights of {name} total {new.weight:.12g}, but they totalled {old.weight:.12g}. "
                "Pass the same weights=."
            )
        if ours.fingerprints[name] != theirs.fingerprints[name]:
            raise DataError(f"{_OPENING} the values of {name} differ, or their weights do.")
        labels = zip(ours.labels.get(keys, ()), theirs.labels.get(keys, ()), strict=True)
        if not all(np.array_equal(a.astype(str), b.astype(str)) for a, b in labels):
            raise DataError(f"{_OPENING} the groups of {' and '.join(keys)} differ.")
        if not all(map(_close, _digest(old), _digest(new))) or _covariates_differ(old, new):
            inputs = ", ".join(dict.fromkeys(each for each in (*request.columns, *keys) if each != name))
            raise DataError(
                f"{_OPENING} the values of {name} are the same, but not all of {inputs or 'their weights'}."
            )
    return theirs


def _digest(statistics: Statistics) -> Iterator[Array]:
    """Numbers that are the same however the rows were ordered or split into batches."""
    yield from (statistics.rows, *statistics.sums, *statistics.minima)
    yield from (np.append(each.centred, each.mean) for each in statistics.moments)
    for tally in statistics.tallies:
        for values in tally.values:
            yield np.bincount(tally.group, tally.weight * np.arcsinh(values).clip(-800, 800) ** 2, len(statistics.rows))


def _close(old: Array, new: Array) -> bool:
    """What the fit could not keep is NaN."""
    size = np.abs(old[np.isfinite(old)]).max(initial=1.0)
    return old.shape == new.shape and bool((np.isclose(old, new, rtol=1e-8, atol=1e-8 * size) | np.isnan(old)).all())


def _covariates_differ(old: Statistics, new: Statistics) -> bool:
    if old.provenance is None or new.provenance is None:
        return False
    ours, theirs = old.provenance.covariates, new.provenance.covariates
    return not all(np.isclose(ours[n], theirs[n], rtol=1e-9, atol=1e-9 * old.weight) for n in ours.keys() & theirs)

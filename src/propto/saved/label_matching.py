"""The labels of a text file, beside those of earlier batches.

A file has no types, so one whose labels all look like numbers gets numbers, though other batches have text.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from propto.arrays import Array
from propto.data import merging_batches
from propto.data.columns import number_in, spelt_twice
from propto.data.request import Reduced, Request


def spelt_alike(old: Reduced, new: Reduced, requests: Sequence[Request]) -> tuple[Reduced, Reduced]:
    """With the labels that one file of both batches would have: text, if either has text."""
    for keys in old.labels:
        for place, key in enumerate(keys):
            before, now = old.labels[keys][place], new.labels[keys][place]
            if len(before) and len(now) and "U" in (before.dtype.kind, now.dtype.kind):
                _check_spelling(key, before, now)
                old, new = (_with_text(each, requests, keys, place) for each in (old, new))
    return old, new


def _as_text(labels: Array) -> Array:
    if labels.dtype.kind == "U":
        return labels
    texts = np.strings.lower(labels.astype(str)) if labels.dtype.kind == "b" else labels.astype(str)
    return texts.astype(f"U{np.strings.str_len(texts).max()}")


def _check_spelling(key: str, before: Array, now: Array) -> None:
    """A new label must not be an old one, typed another way."""
    known = np.sort(_as_text(before), kind="stable")
    texts = _as_text(now)
    fresh = texts[known[np.searchsorted(known, texts).clip(max=len(known) - 1)] != texts].tolist()
    if fresh:
        meaning = number_in if before.dtype.kind in "iuf" else str.lower
        earlier = dict(zip(map(meaning, known.tolist()), known.tolist(), strict=True))
        for label in filter(lambda each: meaning(each) in earlier, fresh):
            raise spelt_twice("Compared with the earlier data", key, label, earlier[meaning(label)])


def _with_text(reduced: Reduced, requests: Sequence[Request], keys: tuple[str, ...], place: int) -> Reduced:
    columns = list(reduced.labels[keys])
    if columns[place].dtype.kind == "U":
        return reduced
    columns[place] = _as_text(columns[place])
    labels, (places,) = merging_batches.united(keys, [tuple(columns)])
    statistics = tuple(
        merging_batches.spread(request, each, places, len(places)) if request.keys == keys else each
        for request, each in zip(requests, reduced.statistics, strict=True)
    )
    return replace(reduced, labels={**reduced.labels, keys: labels}, statistics=statistics)

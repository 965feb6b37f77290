"""Updating, saving and loading a posterior."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from propto.api.model import Model, as_model
from propto.api.posterior import Posterior
from propto.data import Source, merge, open_source, reduce
from propto.data.request import Statistics
from propto.errors import ProptoError
from propto.inference.analysis import Analysis
from propto.inference.audit import audited
from propto.inference.history import History
from propto.inference.joint import Joint
from propto.saved import storage
from propto.saved.batches import Batch
from propto.saved.container import DamagedError, check
from propto.saved.reader import state_in
from propto.saved.recovery import UnrecoverableError
from propto.saved.restating import restated
from propto.saved.spelling import spelt_alike
from propto.saved.state import State
from propto.saved.writer import chunks_of


def _state_of(post: Posterior) -> State:
    joint = post.joint
    has_data, shapes = post.model.supply_of(joint.analysis)
    return State(post.model.text, shapes, has_data, joint.analysis.requests, joint.reduced, post.history, joint.seed)


def update(post: Posterior, data: Any = None, /, **options: Any) -> Posterior:
    """See `Posterior.update`. The options are `discount`, `batch`, and those of `Model.fit`."""
    return _updated(post.model, _state_of(post), data, **options)


def _updated(
    model: Model,
    earlier: State,
    data: Any,
    /,
    *,
    discount: float = 1,
    batch: str | None = None,
    weights: Any = None,
    seed: int | None = None,
    encoding: str = "utf-8",
    **values: Any,
) -> Posterior:
    batches = _with_batch(earlier.history.batches, batch)
    usual = earlier.history.weights
    source = open_source(data, values, model.wanted, weights=weights, encoding=encoding, usual_weights=usual)
    arrival = Batch(source, earlier, model.outline)
    analysis = model.checked_analysis(source)
    requests, answered = analysis.requests, arrival.answered(analysis.requests)
    try:
        old = restated(earlier, requests)
    except UnrecoverableError as lacking:
        raise arrival.refusal(str(lacking)) from None
    new = restated(replace(earlier, requests=answered, reduced=reduce(source, answered)), requests)
    if source.table is not None and source.table.from_text:
        old, new = spelt_alike(old, new, requests)
    reduced = merge(old, new, requests, discount)
    discounted = earlier.history.discounted or bool(discount != 1 and any(each.rows.any() for each in old.statistics))
    history = History(batches, discounted, weights if isinstance(weights, str) else usual)
    return Posterior(model, audited(Joint(analysis, reduced, earlier.seed if seed is None else seed)), history)


def _with_batch(batches: tuple[str, ...], batch: str | None) -> tuple[str, ...]:
    if batch is None:
        return batches
    if not isinstance(batch, str) or not batch:
        raise ProptoError(f"batch = {batch!r:.80}, but a batch's name is text, such as '2024-01-31'.")
    if batch in batches:
        raise ProptoError(f"The batch {batch!r} has been counted already, so nothing was changed.")
    return (*batches, str(batch))


def determines(post: Posterior, other: Posterior) -> bool:
    """Whether the first fit's data give the other's model the very statistics that it has."""
    try:
        implied = restated(_state_of(post), other.joint.analysis.requests)
    except UnrecoverableError:
        return False
    return all(map(Statistics.agrees_with, implied.statistics, other.joint.reduced.statistics))


def save(post: Posterior, path: str | Path) -> None:
    storage.write(_state_of(post), path)


def load(path: str | Path) -> Posterior:
    """The posterior that `Posterior.save` or `propto fit --save` wrote, ready to be asked or updated."""
    return from_bytes(storage.read(path), str(path))


def to_bytes(post: Posterior) -> bytes:
    return b"".join(chunks_of(_state_of(post)))


@np.errstate(all="ignore")
def from_bytes(content: bytes, title: str = "the copy") -> Posterior:
    with _naming(title):
        model, analysis, state = _opened(content)
        return Posterior(model, audited(Joint(analysis, state.reduced, state.seed)), state.history)


@contextmanager
def updating(
    path: str | os.PathLike[str], data: Any, on_wait: Callable[[], None], /, **options: Any
) -> Iterator[Posterior]:
    """A file's posterior, updated. It replaces the file if the block succeeds, and other updates wait till then."""
    with storage.locked(path, on_wait):
        content = storage.read(path)
        with _naming(str(path)):
            model, _, state = _opened(content)
        post = _updated(model, state, data, **options)
        yield post
        storage.write(_state_of(post), path)


@contextmanager
def _naming(title: str) -> Iterator[None]:
    try:
        yield
    except DamagedError as fault:
        raise ProptoError(f"Cannot open {title}. It is damaged: {fault}.") from None
    except UnrecoverableError as lacking:
        raise ProptoError(
            f"Cannot open {title}. It does not determine {lacking}, which this release needs. Fit the data again, or "
            f"use the release that saved it."
        ) from None
    except ProptoError as refusal:
        raise ProptoError(f"Cannot open {title}. {refusal}") from None


def _opened(content: bytes) -> tuple[Model, Analysis, State]:
    """With the statistics that today's algebra asks for."""
    state = state_in(content)
    model = as_model(state.text)
    source, scalars = Source(model.wanted), state.reduced.scalars
    check(state.shapes.keys() <= source.names.keys(), "it has data that its model does not use")
    source.has_data, source.shapes = state.has_data, dict(state.shapes)
    source.scalars = {name: np.float64(number) for name, number in scalars.items()}
    structure = model.analysis(source).structure
    check(scalars.keys() >= {*structure.scalars}, "a constant is missing")
    names = {each.name for each in structure.observations}
    check(names == state.reduced.fingerprints.keys(), "its variables are not those of its model")
    analysis = model.checked_analysis(source)
    return model, analysis, replace(state, requests=analysis.requests, reduced=restated(state, analysis.requests))

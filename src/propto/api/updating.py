"""A posterior's state, which is all that it keeps of its data: taking it, adding a batch to it, and reopening it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from propto.api.fitted import Fitted
from propto.api.parsed_model import ParsedModel
from propto.data import Source, merge, open_source, reduce
from propto.data.request import Statistics, next_row
from propto.errors import DataError, ProptoError
from propto.inference.analysis import Analysis
from propto.inference.audit import audited
from propto.inference.history import History, files_with
from propto.inference.joint import Joint
from propto.saved.batches import NewBatch
from propto.saved.container import check
from propto.saved.label_matching import spelt_alike
from propto.saved.recovery import UnrecoverableError
from propto.saved.reusing_statistics import restated
from propto.saved.state import State
from propto.saved.writer import chunks_of


def state_of(post: Fitted) -> State:
    joint = post.joint
    has_data, shapes = post.model.supply_of(joint.analysis)
    requests = joint.analysis.requests
    return State(post.model.text, shapes, has_data, requests, joint.reduced, post.history, joint.seed, joint.accuracy)


def updated(
    model: ParsedModel,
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
) -> tuple[Joint, History]:
    """See `Posterior.update`."""
    batches = _with_batch(earlier.history.batches, batch)
    usual = earlier.history.weights
    values, accuracy = model.supplied(values, usual if weights is None else weights)
    wanted = replace(model.wanted, first_row=next_row(earlier.reduced))
    source = open_source(data, values, wanted, weights=weights, encoding=encoding, usual_weights=usual)
    arrival = NewBatch(source, earlier, model.outline)
    analysis = model.checked_analysis(source, earlier.reduced.scalars)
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
    files = earlier.history.files
    files = files_with(data, files or ("",) * earlier.has_data) if source.has_data else files
    history = History(batches, discounted, weights if isinstance(weights, str) else usual, files)
    joint = Joint(analysis, reduced, earlier.seed if seed is None else seed, accuracy or earlier.accuracy)
    return audited(joint), history


def _with_batch(batches: tuple[str, ...], batch: str | None) -> tuple[str, ...]:
    if batch is None:
        return batches
    if not isinstance(batch, str) or not batch:
        raise ProptoError(f"batch = {batch!r:.80}, but a batch's name is text, such as '2024-01-31'.")
    if batch in batches:
        raise DataError(f"The batch {batch!r} has been counted already, so nothing was changed.")
    return (*batches, str(batch))


def determines(post: Fitted, other: Fitted) -> bool:
    """Whether the first fit's data give the other's model the very statistics that it has."""
    try:
        implied = restated(state_of(post), other.joint.analysis.requests)
    except UnrecoverableError:
        return False
    return all(map(Statistics.agrees_with, implied.statistics, other.joint.reduced.statistics))


def to_bytes(post: Fitted) -> bytes:
    return b"".join(chunks_of(state_of(post)))


def reopened(model: ParsedModel, state: State) -> tuple[Analysis, State]:
    """With the statistics that today's algebra asks for."""
    source, scalars = Source(model.wanted), state.reduced.scalars
    check(state.shapes.keys() <= source.names.keys(), "it has data that its model does not use")
    source.has_data, source.shapes = state.has_data, dict(state.shapes)
    source.scalars = {name: np.float64(number) for name, number in scalars.items()}
    structure = model.analysis(source).structure
    check(scalars.keys() >= {*structure.scalars}, "a constant is missing")
    names = {each.name for each in structure.observations}
    check(names == state.reduced.fingerprints.keys(), "its variables are not those of its model")
    analysis = model.checked_analysis(source, scalars)
    return analysis, replace(state, requests=analysis.requests, reduced=restated(state, analysis.requests))


@np.errstate(all="ignore")
def restored(model: ParsedModel, state: State) -> tuple[Joint, History]:
    analysis, state = reopened(model, state)
    return audited(Joint(analysis, state.reduced, state.seed, state.accuracy)), state.history

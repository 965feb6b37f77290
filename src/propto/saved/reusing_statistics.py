"""Saved statistics, converted to those that another analysis of the model requests."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.data import merging_batches
from propto.data.request import CoMoments, Reduced, Request, Statistics, Tallied
from propto.saved.recovery import UnrecoverableError, recovered
from propto.saved.state import State


@np.errstate(all="ignore")
def restated(state: State, requests: Sequence[Request]) -> Reduced:
    """Matched by meaning, never by position. A variable that the state lacks has no rows."""
    old = state.reduced
    stored = {request.name: (request, each) for request, each in zip(state.requests, old.statistics, strict=True)}
    labels, statistics = {}, []
    for request in requests:
        keys = request.keys
        if keys and keys not in labels:
            labels[keys] = old.labels.get(keys) or tuple(np.zeros(0, np.int64) for _ in keys)
        size = len(labels[keys][0]) if keys else 1
        own, found = stored.get(request.name, (request, None))
        if found is None or not found.rows.any():
            statistics.append(replace(_of_no_rows(request, size), left_out=found.left_out if found else 0))
            continue
        if own is not request:
            found = recovered(request, own, found, _in_common_terms(state, request, found))
        if own.keys != keys:
            if sorted(own.keys) != sorted(keys):
                raise UnrecoverableError(f"the statistics of {request.name} for each {' and '.join(keys) or 'row'}")
            reordered = tuple(old.labels[own.keys][own.keys.index(key)] for key in keys)
            labels[keys], (places,) = merging_batches.united(keys, [reordered])
            found = merging_batches.spread(request, found, places, len(places))
        statistics.append(found)
    fingerprints = {request.name: old.fingerprints.get(request.name, 0) for request in requests}
    return Reduced(old.scalars, labels, tuple(statistics), fingerprints)


def _in_common_terms(state: State, request: Request, found: Statistics) -> Callable[[Expr], Expr]:
    """Constants become their values, and a column has one symbol whatever is known of its sign.

    If every row was censored, no interval had equal ends, so a file need hold no statistics of exact values.
    """
    expressions = [*request.sums, *request.minima]
    expressions += [e for each in request.moments for e in (each.weight, *each.values)]
    expressions += [e for each in request.tallies for e in (each.weight, *each.values)]
    symbols = {part.name: part for e in expressions for part in e.walk() if part.op == "sym"}
    scalars = state.reduced.scalars

    def rule(e: Expr) -> Expr | None:
        if e.op == "sym":
            return build.const(scalars[e.name]) if e.name in scalars else symbols.get(e.name, build.symbol(e.name))
        if e.op == "is":
            name = e.args[0].name
            seen = state.shapes[name].labels if name in state.shapes else ()
            return build.ZERO if seen and e.value not in seen else build.is_label(build.symbol(name), e.value)
        return None

    always = _implied_by(request.censored) if found.censored == found.rows.sum() else set()
    true = {build.rewrite(each, rule): build.ONE for each in always if each.op == "lt"}
    return lambda e: build.rewrite(build.rewrite(e, rule), true.get)


def _implied_by(condition: Expr) -> set[Expr]:
    if condition.op not in ("and", "or"):
        return {condition}
    first, *others = map(_implied_by, condition.args)
    return first.union(*others) if condition.op == "and" else first.intersection(*others)


def _of_no_rows(request: Request, size: int) -> Statistics:
    widths = [len(each.values) for each in request.moments]
    none = np.zeros(0)
    return Statistics(
        rows=np.zeros(size, np.int64),
        weight=0.0,
        censored=0,
        left_out=0,
        sums=(np.zeros(size),) * len(request.sums),
        minima=(np.full(size, np.inf),) * len(request.minima),
        moments=tuple(CoMoments(np.zeros(size), np.zeros((size, w)), np.zeros((size, w, w))) for w in widths),
        tallies=tuple(Tallied(np.zeros(0, np.intp), (none,) * len(each.values), none) for each in request.tallies),
    )

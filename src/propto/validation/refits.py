"""A fit without one fold, and the folds for which nothing less will do.

The fold's predictive density is the ratio of the evidences with it and without it, in which an improper prior's
constant cancels.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from propto import queries
from propto.algebra import build
from propto.algebra.precise import precise
from propto.algebra.program import evaluate
from propto.arrays import Array, segment_max
from propto.data import Source, reduce
from propto.data.columns import Column
from propto.data.request import Reduced
from propto.engines.sampling.batch_means import STANDARD_ERRORS
from propto.inference.audit import audited
from propto.inference.joint import Joint
from propto.validation.folds import HeldOut
from propto.validation.observed import Observed

_MOST_TRIED, _FEWEST_DRAWS, _MOST_DRAWS = 2_000_000, 4, 400
_ENDLESS = (build.INF, build.MINUS_INF)


def refitted(joint: Joint, source: Source, weights: dict[Observed, Array], accuracy: float | None) -> Joint:
    """With these weights for the used rows of each observed variable. Groups that lose all their rows remain."""
    changed = copy.copy(source)
    changed.weights = None
    changed.own_weights = {
        rows.name: Column("weights", np.bincount(rows.place, weight, rows.length)) for rows, weight in weights.items()
    }
    reduced = _with_covariates(joint, reduce(changed, joint.analysis.requests))
    return audited(Joint(joint.analysis, replace(reduced, scalars=joint.reduced.scalars), joint.seed, accuracy))


def _with_covariates(joint: Joint, reduced: Reduced) -> Reduced:
    """A group's covariates are read from the extremes of its rows, and must outlast those rows."""
    kernel, statistics = joint.plan.kernel, []
    kept = {e for each in kernel.extremes.values() for _, *minima in each for e in minima}
    for ledger, new, old in zip(kernel.ledgers, reduced.statistics, joint.reduced.statistics, strict=True):
        own = {value for (value, _), symbol in ledger.minima.items() if symbol in kept}
        minima = zip(ledger.request.minima, old.minima, new.minima, strict=True)
        statistics.append(replace(new, minima=tuple(before if e in own else after for e, before, after in minima)))
    return replace(reduced, statistics=tuple(statistics))


def log_mass(joint: Joint) -> Fraction | float:
    """The log evidence, less the priors' own totals."""
    unnormalised = copy.copy(joint)
    unnormalised.plan = replace(joint.plan, prior_totals={})
    masses = [step.withheld_log_mass for step in joint.steps]
    return precise(build.add(*unnormalised.evidence_terms(), *masses), joint.environment)


def log_mass_error(joint: Joint) -> float:
    """That of its means stands for it, unless a sample's own weights show more."""
    errors = [step.error_in(joint) for step in joint.steps]
    for points, batch in filter(None, (step.held_sample() for step in joint.steps)):
        totals = np.bincount(batch, np.exp(points.log_weight))
        errors.append(STANDARD_ERRORS * float(np.sqrt(len(totals)) * totals.std(ddof=1)))
    return max(errors, default=0.0)


def bounding(variables: Sequence[HeldOut]) -> Array:
    """The folds that may rule out values of the parameters which all the other rows allow.

    The posterior has no points there, so no reweighting can find them. Such a row is the nearest to a bound of its
    group's likelihood at some draw, or is impossible at an atom or at the end of a range of integers.
    """
    found = [np.empty(0, dtype=np.intp)]
    for each in variables:
        cell = each.rows.cell
        for slack in _slacks(each.rows):
            for values in slack:
                least = -segment_max(-values, cell, cell.max() + 1)
                nearest = np.flatnonzero((values == least[cell]) & (values < np.inf))
                found.append(each.fold[nearest[np.unique(cell[nearest], return_index=True)[1]]])
    folds = np.unique(np.concatenate(found))
    return folds[folds >= 0]


def _slacks(rows: Observed) -> Iterator[Array]:
    """How far each row is from being impossible, in one way after another: shape (draws, rows)."""
    joint = rows.joint
    bounds = [rows.ready(build.where(p.condition, e, build.INF)) for p in rows.observation.parts for e in p.constraints]
    bounds = [e for e in bounds if not e.free.isdisjoint(rows.columns)]
    atoms = [
        (each.name, end)
        for each in joint.plan.structure.parameters
        for end in {e for piece in each.pieces if piece.kind != "continuous" for e in (piece.lower, piece.upper)}
        if each.name in rows.parameters and end.free <= joint.reduced.scalars.keys() and end not in _ENDLESS
    ]
    if not (bounds or atoms):
        return
    shape = int(np.clip(_MOST_TRIED // len(rows.place), _FEWEST_DRAWS, _MOST_DRAWS)), len(rows.place)
    known = rows.known(queries.draws(joint, shape[0], np.random.default_rng(0)))
    for e in bounds:
        yield np.broadcast_to(evaluate(e, known), shape)
    for name, end in atoms:
        logs = evaluate(rows.log_likelihood, known | {name: evaluate(end, known)})
        yield np.broadcast_to(np.where(logs > -np.inf, np.inf, 0.0), shape)[:_FEWEST_DRAWS]

"""Importance weights for draws from the working model, with the largest grouping integrated out group by group.

Weights for all the effects at once degenerate as the groups grow in number. But given the rest, the groups of the
largest grouping, the leaves, are independent. Each is averaged over a few nodes: evenly spaced quantiles of a widened
Normal, shifted at random. The shift makes that rule unbiased, so too few nodes cost efficiency and never accuracy.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from propto.algebra.node import Expr
from propto.algebra.program import Environment, compiled
from propto.arrays import Array
from propto.engines.latent import predictor_symbol
from propto.engines.latent.sparse_cholesky import totals
from propto.engines.latent.terms import RowTerm
from propto.engines.latent.working_model import Given, LatentModel

_WIDENING = 1.9  # at which three nodes integrate a Normal best
_MANY_ROWS = 12  # for each effect, from which a draw and its mirror image may do
_SHIFTS = 4096  # that are tabulated: between them the nodes reach beyond seven sd, a thousandth of one apart
_NODES, _MOST_NODES = (3, 4, 6, 9, 14), 81  # along each of a group's effects, and in all


class Weighed(NamedTuple):
    """A batch of points. Arrays by node have the node first, and the group and the point last."""

    given: Given
    effects: Array  # with the leaves at their means under the working model
    log_weight: Array
    by_group: Array  # each group's part of that
    moves: Array  # of each leaf from there, by node
    shares: Array  # of each group's mass, by node

    def drawn(self, uniforms: Array, places: Array) -> Array:
        """The effects, with each group at the node that its uniform number picks."""
        effects, within = self.effects.copy(), np.arange(self.moves[0].size).reshape(self.moves.shape[1:])
        effects[places] += self.moves.take(within + within.size * picked(self.shares, uniforms))
        return effects


def averaged(logs: Array) -> tuple[Array, Array]:
    """From log weights by node: the log of their mean, and each node's share."""
    logs = np.fmax(logs, np.finfo(logs.dtype).min / 4)
    shares = np.exp(logs - (top := logs.max(axis=0)))
    return top + np.log((mass := shares.sum(axis=0)) / len(logs)), shares / mass


def picked(shares: Array, uniforms: Array) -> Array:
    """The node whose share each uniform number falls in."""
    node, left = np.zeros(uniforms.shape, np.int8), uniforms.copy()
    for share in shares[:-1]:
        node += np.subtract(left, share, out=left) > 0
    return node.astype(np.intp)


@dataclass(frozen=True)
class Rule:
    """So many nodes along each of a group's effects. With 1, a plain draw; with 0, that and its mirror image."""

    along: int

    def nodes(self, effects: int) -> int:
        return int(self.along**effects) if self.along else 2

    def scores(self, uniforms: Array, real: type = np.float64) -> tuple[Array, float]:
        """Standard normals by node, from uniforms of shape (leaves, groups, points), and how far they are widened."""
        if self.along < 2:
            draws = ndtri(uniforms).astype(real, copy=False)
            return np.array([draws, -draws][: 2 - self.along]), 1.0
        each = _quantiles(self.along, real).take((uniforms * _SHIFTS).astype(np.intp), axis=1)
        if len(uniforms) == 1:
            return each, _WIDENING
        steps = np.array([*product(range(self.along), repeat=len(uniforms))], dtype=np.intp)
        return each[steps, np.arange(len(uniforms))], _WIDENING


@cache
def _quantiles(along: int, real: type) -> Array:
    """Of the standard Normal, by node and shift."""
    return np.asarray(ndtri((np.arange(along * _SHIFTS) + 0.5) / (along * _SHIFTS)).reshape(along, _SHIFTS), real)


class Leaves:
    """Their nodes are worked in the precision of `real`."""

    def __init__(self, model: LatentModel, real: type = np.float64) -> None:
        self._model, self.places, self._real = model, model.places_of(model.leaves), real
        own, groups = self.places.ravel(), self.places.shape[1]
        self._parts = {
            term: (
                [
                    replace(p, designs={by: d[:, own].astype(real) for by, d in p.designs.items()})
                    for p in term.predictors
                ],
                totals(term.leaf, groups, term.weight.astype(real)).tocsr(),
            )
            for term in model.terms
            if term.leaf is not None
        }
        self._inputs = {
            term: term.summand.free.union(*(by.free for each in term.predictors for by in each.designs))
            for term in self._parts
        }
        self.rows = sum(len(term.weight) for term in self._parts)

    @property
    def rules(self) -> list[Rule]:
        """From the cheapest."""
        lattices = [Rule(along) for along in _NODES if along ** len(self.places) <= _MOST_NODES]
        if not len(self.places):
            return [Rule(1)]
        is_nearly_normal = len(self.places) > 1 and self.rows > _MANY_ROWS * self.places.size
        return [Rule(0)] * (is_nearly_normal or len(self.places) > 2) + lattices

    def _at_nodes(self, term: RowTerm, known: Environment, effects: Array, moves: Array) -> Iterator[dict[str, Any]]:
        """What the term reads, with the leaves at each node in turn; just once if it has none."""
        base = term.at(known, effects)
        if term.leaf is None:
            yield base
            return
        for name in self._inputs[term] if self._real is np.float32 else ():
            if np.result_type(base[name]).kind == "f":
                base[name] = np.asarray(base[name], np.float32)
        for move in moves.reshape(len(moves), -1, moves.shape[-1]):
            moved = base.copy()
            for number, each in enumerate(self._parts[term][0]):
                name = predictor_symbol(number).name
                moved[name] = each.linear(base, move)
                moved[name] += base[name]
            yield moved

    def gradient(self, weighed: Weighed) -> Array:
        """Of the log density in the effects, averaged over the leaves' nodes."""
        total = np.zeros(weighed.effects.shape)
        for term in (term for term in self._model.terms if term.predictors):
            slopes, known = 0.0, {**weighed.given.known, **term.columns}
            for values, share in self.values_by_node(term, term.slopes(), weighed):
                slopes = slopes + values * share
            for predictor, slope in zip(term.predictors, np.asarray(slopes), strict=True):
                total += predictor.gathered(known, slope * term.weight[:, None])
        return total

    def values_by_node(self, term: RowTerm, wanted: Sequence[Expr], weighed: Weighed) -> Iterator[tuple[Array, Any]]:
        """These expressions on a term's rows at each node, and the node's share in each row."""
        nodes = self._at_nodes(term, weighed.given.known, weighed.effects, weighed.moves)
        for share, known in zip(weighed.shares, nodes, strict=False):
            values = term.values(wanted, known)
            values = values if np.isfinite(values.sum()) else np.nan_to_num(values, posinf=0.0, neginf=0.0)
            yield values, 1.0 if term.leaf is None else share[term.leaf]

    def weighed(self, given: Given, rule: Rule, normals: Array, uniforms: Array) -> Weighed:
        """`normals` are for the other effects, and `uniforms` shift the nodes."""
        noise, known = np.concatenate([np.zeros((self.places.size, normals.shape[1])), normals]), given.known
        effects, (scores, widening) = given.effects(noise), rule.scores(uniforms, self._real)
        roots, ratios = given.factor.leading(self.places)
        moves = scores * (widening / roots).astype(self._real, copy=False)
        for (i, j), ratio in reversed(ratios.items()):
            moves[:, i] -= ratio * moves[:, j]
        logs = np.einsum("klgn,klgn->kgn", scores, scores) / 2 + len(roots) * math.log(widening)
        log_weight = -given.log_density(noise)
        for term in self._model.terms:
            for node, values in enumerate(self._at_nodes(term, known, effects, moves)):
                if term.leaf is None:
                    log_weight += term.total(values)
                else:
                    logs[node] += self._parts[term][1] @ compiled(term.summand, real=self._real)(values)[0]
        by_group, shares = averaged(logs)
        return Weighed(given, effects, log_weight + by_group.sum(axis=0, dtype=float), by_group, moves, shares)

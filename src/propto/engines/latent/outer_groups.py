"""In a nested design, the groups that hold the leaves, integrated out one by one in their turn.

Given all other effects, each of these groups and its leaves are independent of the rest. So the group is averaged over
a few randomly shifted nodes, as a leaf is, with its leaves integrated out at each. One node is then drawn by its share.
"""

from __future__ import annotations

import numpy as np

from propto.arrays import Array
from propto.engines.latent.leaves import Leaves, Rule, Weighed, averaged, picked
from propto.engines.latent.sparse_cholesky import totals
from propto.engines.latent.terms import value_of
from propto.engines.latent.working_model import Given, LatentModel

_NODES, _MOST_NODES = (3, 4, 6, 9), 36  # along each of a group's effects, and in all


class OuterGroups:
    """Their standard normals come first among those of the effects that are not leaves."""

    def __init__(self, model: LatentModel, leaves: Leaves) -> None:
        self._leaves, self.places = leaves, model.places_of(model.outer)
        self.groups = self.places.shape[1]
        self._from_leaves = totals(model.outer_of_leaf, self.groups).tocsr()
        self._from_rows = {
            term: totals(term.outer, self.groups, term.weight).tocsr()
            for term in model.terms
            if term.outer is not None and term.leaf is None
        }

    @property
    def rules(self) -> list[Rule]:
        """From the cheapest, which is a single draw."""
        return [Rule(along) for along in (1, *_NODES) if along ** len(self.places) <= _MOST_NODES]

    def weighed(
        self, given: Given, rules: tuple[Rule, Rule], normals: Array, shifts: tuple[Array, Array], picks: Array
    ) -> Weighed:
        """`rules` and `shifts` are the leaves' and then these groups'. `normals` are for the other effects."""

        def at(own: Array) -> tuple[Weighed, Array]:
            """Also each group's log density, with its leaves', over their proposal."""
            weighed = self._leaves.weighed(given, rules[0], np.vstack([*own, normals]), shifts[0])
            logs = self._from_leaves @ weighed.by_group
            for term, from_rows in self._from_rows.items():
                logs += from_rows @ value_of(term.summand, term.at(given.known, weighed.effects))
            return weighed, logs

        scores, widening = rules[1].scores(shifts[1])
        logs = np.array([at(widening * score)[1] for score in scores])
        by_group, shares = averaged(logs + (scores**2).sum(axis=1) / 2 + len(self.places) * np.log(widening))
        chosen = widening * np.take_along_axis(scores, picked(shares, picks)[None, None], 0)[0]
        weighed, counted = at(chosen)
        rest = weighed.log_weight - counted.sum(axis=0) - (chosen**2).sum(axis=(0, 1)) / 2
        return weighed._replace(log_weight=rest + by_group.sum(axis=0), by_group=by_group)

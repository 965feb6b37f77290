"""Groups from the most likely to be best: their table, and their picture."""

from __future__ import annotations

from functools import partial

import numpy as np

from propto.api.marginal.numbers import FEW_GROUPS, GROUPS_SHOWN, numbers_of
from propto.api.pictures import charts_of
from propto.api.posterior import Posterior
from propto.errors import ProptoError
from propto.inference.labels import Labels
from propto.marginals.prior_and_likelihood import centres
from propto.views.figures.chart import Chart
from propto.views.figures.groups import group_forest
from propto.views.result import ListedGroups, TextTable, grids

BEST = {"max": "highest", "min": "lowest"}
_PROB = 0.95


def best_groups(post: Posterior, of: str, best: str) -> tuple[Chart, TextTable, list[str]]:
    """Of many groups, only the top ones. The notes say why any number is missing or rough."""
    labels, notes = post.joint.labels(post[of].query.keys), []
    try:
        compared = post[of].compare(best, within=[])
        chances = compared.to_series(len(labels.keys)).to_numpy()
        if compared.width > len(labels.keys) + 2:
            notes.append(f"The chances are simulated, with an error of about {compared[0, -1]:.1g}.")
    except ProptoError as refusal:
        chances = np.full(labels.size, np.nan)
        notes.append(f"The groups could not be compared. {refusal}")
    centre = centres(post[of].law)[0] * (1 if best == "max" else -1)
    top = np.lexsort((-centre, -np.nan_to_num(chances).round(6)))[: None if labels.size <= FEW_GROUPS else GROUPS_SHOWN]
    chosen = Labels(labels.keys, tuple(column[top] for column in labels.columns), labels.rows[top])
    marginal = partial(post.among, of, tuple(top.tolist()))
    listed = ListedGroups(labels.keys, tuple(each.tolist() for each in chosen.columns), chosen.rows.tolist(), len(top))
    (table,) = grids([numbers_of(of, marginal, listed, _PROB)], _PROB)
    column = [f"chance of being {BEST[best]}", *map(_percent, chances[top])]
    for row, cell in zip([table.header, *table.rows], column, strict=True):
        row.insert(table.labels, cell)
    if len(top) == labels.size:
        return charts_of(post, of, "forest")[0][0], table, notes
    title = f"{of}: the {len(top)} of {labels.size:,} groups that are most likely to be {BEST[best]}"
    return group_forest(of, marginal().law, chosen, _PROB), table._replace(title=title), notes


def _percent(chance: float) -> str:
    """One that rounds to certainty is not shown as that."""
    return "?" if np.isnan(chance) else "< 0.1%" if chance < 0.001 else "> 99.9%" if chance > 0.999 else f"{chance:.1%}"

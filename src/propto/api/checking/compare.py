"""`compare`: models side by side, by how well each predicts rows that it has not seen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from propto.api.checking.rows import OwnRows
from propto.api.fitted import Fitted
from propto.api.guard import guarded
from propto.api.options import checked_texts
from propto.decision.priors.comparable_fits import check_comparable
from propto.errors import ProptoError
from propto.validation.scores import stacking_weights, standard_error
from propto.views.leave_out import verdicts
from propto.views.result import paragraphs
from propto.views.tables import printable, text_table


class Comparison(pl.DataFrame):
    """A Polars frame whose print ends by saying which differences are within their errors."""

    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *map(printable, self.notes)])

    def as_text(self) -> str:
        lines = [(name, *(f"{each:.2f}" for each in numbers)) for name, *numbers in self.iter_rows()]
        return "\n".join([text_table(self.columns, lines), "", *map(printable, self.notes)])

    def _repr_html_(self, *, _from_series: bool = False) -> str:
        return super()._repr_html_(_from_series=_from_series) + paragraphs(self.notes)


def compare(fits: Mapping[str, Fitted], data: Any = None, /, by: Any = None, **values: Any) -> pl.DataFrame:
    """Each fit's leave-one-out `elpd`, its `difference` from the best, the `se` of that, and its stacking `weight`.

    `fits` maps names to posteriors of the same rows, which are `data`. `by` leaves out whole groups.
    """
    if not (isinstance(fits, Mapping) and fits and all(isinstance(each, Fitted) for each in fits.values())):
        raise ProptoError("compare takes posteriors by name, as in pp.compare({'line': one, 'curve': two}, table).")
    return compared([(str(name), post) for name, post in fits.items()], data, by, values)


@guarded
def compared(fits: Sequence[tuple[str, Fitted]], data: Any, by: Any, values: Mapping[str, Any]) -> Comparison:
    names, rows = [name for name, _ in fits], []
    for name, post in fits:
        others = set().union(*[each.model.names for _, each in fits]) - post.model.names - set(checked_texts(by, "by"))
        try:
            rows.append(OwnRows(post, data, by, {key: each for key, each in values.items() if key not in others}))
            check_comparable(rows[0].joint, rows[-1].joint, lambda: True)
        except ProptoError as refusal:
            raise type(refusal)(f"{name}: {refusal}") from None
        if not all(map(np.array_equal, rows[0].keys.values(), rows[-1].keys.values())) and len(rows[0].keys) == 1:
            raise ProptoError(f"{names[0]} and {name} use different rows. Fit both to the rows that both can use.")
    found, count = [each.left_out() for each in rows], rows[0].folds.count
    order = np.argsort([-count @ each.elpd for each in found], kind="stable")
    elpd, errors = np.array([found[n].elpd for n in order]), np.array([found[n].total_error for n in order])
    columns = {
        "name": [names[n] for n in order],
        "elpd": elpd @ count,
        "difference": (elpd - elpd[0]) @ count,
        "se": np.array([0.0, *(standard_error(each - elpd[0], count) for each in elpd[1:])]),
        "weight": stacking_weights(elpd, count),
    }
    frame = Comparison(columns)
    frame.notes = verdicts(columns["name"], columns["difference"], columns["se"], errors + errors[0])
    return frame

"""`plot(kind="check")`: for each observed variable, the data over replicates, and the residuals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from propto import queries
from propto.algebra.program import evaluate
from propto.api.checking.rows import OwnRows
from propto.api.fitted import Fitted
from propto.api.guard import guarded
from propto.api.options import checked_texts
from propto.arrays import Array
from propto.engines.sampling.sample import resampled
from propto.errors import ProptoError
from propto.model.distributions.categories import labels_key
from propto.validation.observed import Observed
from propto.validation.residuals import own_generator, randomised, recorded_range, replicates
from propto.validation.survival import survival_curve
from propto.views.figures import checks
from propto.views.figures.chart import Chart

_MOST_ROWS, _REPLICATES = 5000, 200


def check_charts(post: Fitted, data: Any = None, of: Any = (), **values: Any) -> list[list[Chart]]:
    return check_sheet(OwnRows(post, data, None, values), of)


@guarded
def check_sheet(own: OwnRows, of: Any = ()) -> list[list[Chart]]:
    """`of` names some of the observed variables. Of many rows, a sample is drawn."""
    generator = own_generator()
    drawable = {each.rows.name: each for each in own.folds.variables if each.rows.distribution}
    names = checked_texts(of, "of") or [*drawable]
    if not names or not drawable.keys() >= {*names}:
        raise ProptoError(f"A check draws observed variables with one value in a row: {', '.join(drawable) or 'none'}.")
    chosen = {name: _copies(drawable[name].rows.weight, generator) for name in names}
    found = own.left_out(np.concatenate([drawable[name].fold[rows] for name, rows in chosen.items()]))
    forecasts = dict(zip(own.folds.variables, found.forecasts, strict=True))
    draws = queries.draws(own.observed[0].joint, _REPLICATES, generator)
    sheet = []
    for name, rows in chosen.items():
        some = drawable[name].rows.take(rows)
        sheet.append(_charts(some, forecasts[drawable[name]][:, rows], draws, generator))
    return sheet


def _copies(weight: Array, generator: np.random.Generator) -> Array:
    """Each row as often as its weight says, or a sample in those proportions."""
    if weight.sum() <= _MOST_ROWS and (weight % 1 == 0).all():
        return np.repeat(np.arange(len(weight)), weight.astype(int))
    return np.sort(resampled(np.log(weight), int(np.clip(weight.sum(), 1, _MOST_ROWS)), generator))


def _charts(rows: Observed, forecast: Array, draws: Mapping[str, Array], generator: np.random.Generator) -> list[Chart]:
    law, name, (above, up_to) = rows.distribution, rows.name, recorded_range(rows)
    assert law is not None
    again, levels = replicates(rows, draws, generator).clip(-1e300, 1e300), randomised(forecast, generator)
    # A pooled effect follows its own rows, which would tilt the residuals, so the other rows give the fitted value.
    means = np.broadcast_to(evaluate(rows.forecast.mean, rows.known(draws)), again.shape)
    fitted = forecast[2] if rows.is_pooled else means.mean(axis=0)
    if not np.isfinite(fitted[np.isfinite(levels)]).all():  # the family has no mean
        fitted = np.median(again, axis=0)
    known = np.isfinite(levels) & np.isfinite(fitted)
    is_whole = all(piece.kind != "continuous" for piece in law.pieces) and bool((again % 1 == 0).all())
    labels = rows.joint.plan.structure.labels.get(labels_key(name), ())
    if (above != up_to).any():
        is_right = bool(((above == up_to) | (up_to == np.inf)).all())
        first = checks.survival_chart(name, *survival_curve(above, up_to), again, is_right)
    elif is_whole and not labels and rows.has_inputs and known.any() and {*np.unique(again), *above} <= {0, 1}:
        first = checks.calibration_chart(name, above[known], forecast[2][known])
    else:
        first = checks.overlay_chart(name, above, again, is_whole, labels)
    if not known.any():
        return [first]
    label, x = (f"fitted {name}", fitted) if rows.has_inputs else ("row", rows.place + 1.0)
    return [first, checks.residual_chart(label, x[known], levels[known]), checks.normal_scores_chart(levels[known])]

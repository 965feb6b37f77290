"""The law of a smooth function that is costly to evaluate, as an average of a curve over many rows is.

Treating one variable exactly would solve for it at every node and level. Here the function is evaluated once at each
node, or at quasi-random points if it has many variables, and a cosine series gives a table of its quantiles.
"""

from __future__ import annotations

from contextlib import suppress
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from propto.arrays import Array
from propto.engines.nodes import Resolution
from propto.inference.joint import Joint
from propto.laws.approximate import Approximate
from propto.laws.law import Law
from propto.laws.quantile_table import QuantileTable
from propto.marginals.from_samples import law_from_draws
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.moments import check_defined, moments_of
from propto.marginals.routes import law_of, question_for
from propto.marginals.rows.batch import RowBatch
from propto.marginals.rows.series import series_quantiles
from propto.model import Query
from propto.numerics.refinement import OverBudgetError
from propto.numerics.tolerances import ErrorLimits
from propto.routing import Route, first_answer

_SCORES = np.linspace(-3.25, 3.25, 209)
_CENTRAL = np.abs(_SCORES) <= 2
_LIMITS = ErrorLimits(5e-4, 0.02)  # in sd, of the central quantiles
_LEVELS, _MOST_VALUES = 6, 3e7
_BINNING = 2e-4  # in sd: what the bins of the series blur, which no finer nodes show
_CAUTION = 3  # successive sets of quasi-random points share half of them


def _by_series(asked: tuple[Joint, Query, str, int]) -> Law | str:
    joint, query, text, rows = asked
    question = question_for(joint, query)
    averaging = Averaging(joint, question, np.arange(1))
    if averaging.is_sampled or question.dimensions < 2 or len(question.continuous) < question.dimensions:
        return "it has one variable, or a discrete or a sampled one"
    if len(question.variables) > 2:
        averaging = averaging.randomised()
    check_defined(averaging, text)
    if averaging.is_random and any(v.parents and v.step.method == "quadrature" for v in question.variables):
        return law_from_draws(joint, query, text)  # each quasi-random point would cost an integral for each group
    batch, knots, moved, error = RowBatch(joint, {}, query.picks, text), np.nan * _SCORES, np.nan * _SCORES, np.nan
    with suppress(OverBudgetError):
        for level in range(_LEVELS):
            points = averaging.nodes(question.variables, [], Resolution(level), averaging.groups)[0]
            terms = 64 if averaging.is_random else int(40 * 2 ** (level / 2))
            before, knots = knots, series_quantiles(batch, question.value, points, ndtr(_SCORES), terms)[0]
            moved = np.abs(knots - before) * (_CAUTION if averaging.is_random else 1)
            error = moved[_CENTRAL].max() / np.ptp(knots[_CENTRAL]) * 4
            if error < _LIMITS.tolerance or (error < _LIMITS.worst and len(points.owner) * rows > _MOST_VALUES):
                break
    if not (error < _LIMITS.worst and (np.diff(knots) > 0).all()):
        return "its quantiles did not settle"
    moved += np.abs(np.diff(knots, 2))[_CENTRAL[1:-1]].max() / 4 + _BINNING * np.ptp(knots[_CENTRAL]) / 4
    moments = cache(lambda: moments_of(averaging, text))

    def of_moments() -> Array:
        return np.asarray((moments().error + moments().noise) * np.nan_to_num(np.sqrt(moments().variance), posinf=0))

    def of_quantiles(q: float) -> Array:
        """The table is only extrapolated beyond its last knots."""
        score, slope = abs(ndtri(q)), np.ptp(knots) / np.ptp(_SCORES)
        return np.array([moved[np.abs(_SCORES) <= max(score + 0.25, 2)].max() + slope * max(score - _SCORES[-1], 0)])

    table = QuantileTable(_SCORES, knots[:, None], (-np.inf, np.inf), lambda: (moments().mean, moments().variance))
    return Approximate(table, of_moments, of_quantiles, by_sampling=averaging.is_random)


ROUTES: tuple[Route[tuple[Joint, Query, str, int], Law], ...] = (
    Route("average by cosine series", _by_series, is_shortcut=True),
    Route("law of the average", lambda asked: law_of(*asked[:3])),
)


def law_of_average(joint: Joint, query: Query, text: str, rows: int) -> Law:
    """For a smooth value that sums over so many rows."""
    return first_answer(ROUTES, (joint, query, text, rows))[0]

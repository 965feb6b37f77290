"""Pictures of how good estimators are: risk curves, and errors against the sample size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from propto.arrays import Array
from propto.views.figures.chart import BLUE, GREY, ORANGE, Axis, Chart, Mark, Style, band, series, shortened, spans
from propto.views.tables import number

_MOST_ABOVE_THE_BEST = 8  # times the lowest curve's peak: a curve that goes higher leaves the picture


@dataclass(frozen=True)
class RiskCurve:
    """The risk against one parameter, over the prior's mass. Any other parameters are averaged over their prior."""

    parameter: str
    grid: Array
    discrete: bool
    prior: Array  # the density, or the probability if `discrete`
    risks: dict[str, Array]  # by estimator; may hold inf, and NaN for unknown
    errors: dict[str, Array]  # bounds: three standard errors, if simulated


@np.errstate(all="ignore")
def risk_chart(curve: RiskCurve, bayes_risks: Mapping[str, float], loss: str, rows: int) -> Chart:
    """Each estimator's risk, over the shape of the prior, which weights it into the Bayes risk."""
    grid, finite = curve.grid, {name: np.where(np.isfinite(r), r, np.nan) for name, r in curve.risks.items()}
    peaks = [peak for risks in finite.values() if (peak := np.fmax.reduce(risks, initial=0.0)) > 0] or [1.0]
    top = 1.08 * min(max(peaks), _MOST_ABOVE_THE_BEST * min(peaks))
    lowest = min(np.fmin.reduce(risks, initial=0.0) for risks in finite.values())
    marks = []
    for place, (name, risks) in enumerate(finite.items()):
        risk, style = bayes_risks[name], series(place)
        label = f"{shortened(name, 30)}: Bayes risk {'unknown' if np.isnan(risk) else number(risk)}"
        marks.append(Mark("line", grid, risks, style._replace(width=1.0) if curve.discrete else style, label))
        marks += [Mark("dots", grid, risks, Style(style.colour, 5))] * curve.discrete
        if ((errors := curve.errors[name]) > 2e-3 * np.abs(risks)).any():
            marks.append(spans(grid, risks - errors, grid, risks + errors, Style(style.colour, 2, opacity=0.25)))
    prior = np.nan_to_num(curve.prior, posinf=0.0)
    height = 0.25 * top * prior / (prior.max() or 1.0)
    shade, label = Style(GREY, 5, opacity=0.25), "prior (shape)"
    marks.append(spans(grid, 0, grid, height, shade, label) if curve.discrete else band(grid, 0, height, shade, label))
    x = Axis.around(f"true {curve.parameter}", grid, whole=curve.discrete and not (grid % 1).any())
    return Chart(x, Axis(f"risk with {rows:,} row{'s' * (rows != 1)} ({shortened(loss, 24)} loss)", lowest, top), marks)


def paths_chart(name: str, rows: Array, errors: Array, eps: float) -> Chart:
    """`errors` has a row for each simulated sample."""
    x = Axis.around("rows", rows, log=True, whole=True)
    sizes = np.abs(errors[np.isfinite(errors)])
    reach = 1.1 * max(2 * eps, float(np.quantile(sizes, 0.98)) if len(sizes) else 0.0)
    broken = np.c_[errors, np.full(len(errors), np.nan)].ravel()
    marks = [
        Mark("line", np.tile(np.r_[rows, np.nan], len(errors)), broken, Style(BLUE, 0.8, opacity=0.6), "samples"),
        band(x.ends, -eps, eps, Style(ORANGE, opacity=0.3), f"within {eps:g}"),
    ]
    return Chart(x, Axis(f"estimate − {name}", -reach, reach), marks)


def _falling(rows: Array, values: Array, errors: Array, y: Axis) -> Chart:
    lower, upper = np.maximum(values - 3 * errors, y.lower), np.minimum(values + 3 * errors, y.upper)
    marks = [Mark("line", rows, values, Style(BLUE, 1.5)), Mark("dots", rows, values, Style(BLUE, 5))]
    if (errors > 1e-3 * values).any():
        marks.append(spans(rows, lower, rows, upper, Style(BLUE, 3, opacity=0.35), "error"))
    return Chart(Axis.around("rows", rows, log=True, whole=True), y, marks)


def consistency_charts(name: str, columns: Mapping[str, Sequence[float]], eps: float) -> list[Chart]:
    """The probability of missing by more than `eps`, and the risk if that is finite."""
    rows, prob, prob_error, risk, risk_error = (
        np.array(columns[key], dtype=float) for key in ("rows", "prob", "prob_error", "risk", "risk_error")
    )
    charts = [_falling(rows, prob, prob_error, Axis(f"P(|estimate − {name}| > {eps:g})", -0.03, 1.03))]
    risk = np.where(np.isfinite(risk) & (risk > 0), risk, np.nan)
    if np.isfinite(risk).any():
        charts.append(_falling(rows, risk, risk_error, Axis.around("quadratic Bayes risk", risk, log=True)))
    return charts

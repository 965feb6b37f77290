"""A fit against its rows: the data over replicates, and residuals against fitted values and normal scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtri

from propto.arrays import Array
from propto.views.figures.chart import BLUE, GREY, INK, REFERENCE, VERMILION, Axis, Chart, Mark, Style, band, spans

_DATA, _REPLICATE, _TREND = Style(INK, 1.8), Style(BLUE, 0.7, opacity=0.22), Style(VERMILION, 1.8)
_BAND, _BY_CHANCE = Style(BLUE, opacity=0.25), Style(GREY, opacity=0.25)
_LINES, _GRID, _MOST_DOTS = 40, 200, 20_000
_FEWEST_COUNTED, _MOST_COUNTED = 20, 80  # values, by the number of rows
_FURTHEST = 1e-15  # levels that are nearer to 0 or 1 have no digits


def _dots(x: Array, y: Array, label: str = "") -> Mark:
    return Mark("dots", x, y, Style(BLUE, 4.0, opacity=0.7) if len(x) <= 200 else Style(BLUE, 2.5, opacity=0.35), label)


def _lines(x: Array, heights: Array) -> list[Mark]:
    """A line for each replicate, of which the legend shows one."""
    return [Mark("line", x, each, _REPLICATE, "replicates" * (n == 0)) for n, each in enumerate(heights)]


def _is_skewed(values: Array) -> bool:
    lower, middle, upper = np.quantile(values, [0.02, 0.5, 0.98])
    return bool(values.min() > 0 and upper - middle > 3 * (middle - lower) and upper > 10 * lower)


def overlay_chart(name: str, data: Array, replicates: Array, is_whole: bool, labels: Sequence[str]) -> Chart:
    """`replicates` has shape (count, rows). Whole numbers in a short range are counted, and others smoothed."""
    lower, upper = np.quantile(replicates, [0.002, 0.998], method="inverted_cdf")
    lower, upper = (0, len(labels) - 1) if labels else (min(lower, data.min()), max(upper, data.max()))
    if is_whole and (labels or upper - lower < np.clip(len(data) / 8, _FEWEST_COUNTED, _MOST_COUNTED)):
        x = np.arange(lower, upper + 1)
        seen, *others = (np.histogram(each, np.append(x, upper + 1) - 0.5)[0] for each in (data, *replicates))
        least, most = np.quantile(others, [0.025, 0.975], axis=0)
        edges = np.repeat(x, 2) + np.tile([-0.5, 0.5], len(x))
        marks = [band(edges, np.repeat(least, 2), np.repeat(most, 2), _BAND, "95% of replicates")]
        marks.append(Mark("dots", x, seen, Style(INK, 4.5), "data"))
        across = Axis(name, lower - 0.6, upper + 0.6, whole=True, names=tuple(labels))
        caption = "The dots count the rows at each value, and the band holds 95% of the counts in replicated data."
        return Chart(across, Axis.around("rows", 0, seen, most, whole=True), marks, caption=caption)
    if (
        is_whole and min(data.min(), replicates.min()) == 0 and _is_skewed(data + 1)
    ):  # each count is spread over its unit
        spread = np.random.default_rng(0).random((_LINES + 1, len(data))) + 0.5
        return _density_chart(f"{name} + 1", data + spread[0], replicates[:_LINES] + spread[1:])
    return _density_chart(name, data, replicates[:_LINES])


def _density_chart(name: str, data: Array, replicates: Array) -> Chart:
    """Each set is smoothed alike, and is reflected at 0 if none goes below it."""
    from scipy.ndimage import gaussian_filter1d

    sets = np.vstack([data, replicates])
    if log := _is_skewed(data) and bool((replicates > 0).all()):
        sets = np.log(sets)
    spread = min(sets[0].std(), np.subtract(*np.quantile(sets[0], [0.75, 0.25])) / 1.34) or sets[0].std() or 1.0
    width = 0.9 * spread * len(data) ** -0.2
    lower, upper = np.quantile(sets[1:], [0.005, 0.995], method="inverted_cdf")
    lower, upper = min(lower, sets[0].min()) - 2 * width, max(upper, sets[0].max()) + 2 * width
    edges = np.linspace(max(lower, 0.0) if not log and sets.min() >= 0 else lower, upper, 2 * _GRID + 1)
    step, x = edges[1] - edges[0], (edges[1:] + edges[:-1]) / 2
    counts = np.array([np.histogram(each, edges)[0] for each in sets]) / len(data) / step
    heights, x = gaussian_filter1d(counts, max(width / step, 1.0), axis=1), np.exp(x) if log else x
    marks = [*_lines(x, heights[1:]), Mark("line", x, heights[0], _DATA, "data")]
    up = Axis.around("density of the log" if log else "density", 0, heights[0], np.quantile(heights.max(axis=1), 0.9))
    caption = "The dark line is the distribution of the data, and each light one is that of a replicate from the fit."
    return Chart(Axis(name, x[0], x[-1], log), up, marks, caption=caption)


def survival_chart(name: str, times: Array, beyond: Array, replicates: Array, is_right_censored: bool) -> Chart:
    """The replicates are not censored."""
    across = Axis.around(name, times, min(times[0], 0.0) if replicates.min() >= 0 else np.quantile(replicates, 0.01))
    x = across.points(_GRID)
    curves = np.array([1 - np.searchsorted(np.sort(each), x, "right") / len(each) for each in replicates[:_LINES]])
    steps = np.repeat(np.append(across.lower, times), 2)[1:], np.repeat(np.append(1.0, beyond), 2)[:-1]
    if not is_right_censored:  # where it falls within an interval is not known
        steps = times, beyond
    marks = [*_lines(x, curves), Mark("line", *steps, _DATA, "Kaplan-Meier" if is_right_censored else "Turnbull")]
    caption = "The dark line is the share of rows beyond each value, allowing for censoring. Light ones are replicates."
    return Chart(across, Axis.around("share beyond", curves, steps[1]), marks, caption=caption)


def _smoother(x: Array, width: float | None = None) -> tuple[Array, Array]:
    """Points along x, and at each the weights of a local mean. With no `width`, it is wider where rows are few."""
    at = np.unique(np.quantile(x, np.linspace(0.01, 0.99, 50), method="inverted_cdf"))
    distance, span = np.abs(x - at[:, None]), np.ptp(x) or 1.0
    reach = np.quantile(distance, 0.6 * len(x) ** -0.2, axis=1, keepdims=True)
    weight = np.exp(-((distance / (width or np.clip(reach / 1.5, span / 40, span / 8))) ** 2) / 2)
    return at, weight / weight.sum(axis=1, keepdims=True)


def calibration_chart(name: str, flags: Array, chances: Array) -> Chart:
    """The kernel is never so narrow as to part rows that differ only by which of them was left out."""
    odds = logit(chances.clip(1e-4, 1 - 1e-4))
    weight = _smoother(odds, max(0.25, 0.7 * odds.std() * len(odds) ** -0.2))[1]
    expected, seen = weight @ chances, weight @ flags
    by_chance = weight @ (np.random.default_rng(0).random((len(flags), 400)) < chances[:, None])
    least, most = np.quantile(by_chance, [0.025, 0.975], axis=1)
    marks = [
        band(expected, least, most, _BAND, "95% of replicates"),
        spans(0, 0, 1, 1, REFERENCE),
        Mark("line", expected, seen, _DATA, "data"),
    ]
    shown = expected, seen, marks[0].y
    caption = "The dark line is how often the flag was set, among rows to which the other rows gave about this chance."
    return Chart(
        Axis.around(f"predicted chance of {name}", *shown),
        Axis.around("share observed", *shown),
        marks,
        caption=caption,
    )


def _scores(levels: Array) -> Array:
    return np.asarray(ndtri(levels.clip(_FURTHEST, 1 - _FURTHEST)))


def residual_chart(label: str, x: Array, levels: Array) -> Chart:
    residuals, log = _scores(levels), _is_skewed(x)
    at, weight = _smoother(np.log(x) if log else x)
    at, noise = np.exp(at) if log else at, 1.96 * np.sqrt((weight**2).sum(axis=1))
    marks = [_dots(x, residuals), band(at, -noise, noise, _BY_CHANCE, "95% by chance")]
    marks.append(Mark("line", at, weight @ residuals, _TREND, "local mean"))
    caption = "Residuals are standard Normal if the model is right. A local mean outside its band shows a missed trend."
    return Chart(Axis.around(label, x, log=log), Axis.around("residual", residuals, -2.5, 2.5), marks, caption=caption)


def normal_scores_chart(levels: Array) -> Chart:
    count = len(levels)
    ranks = np.arange(count)
    if count > _MOST_DOTS:  # the tails in full
        ranks = np.unique((expit(np.linspace(-1, 1, _MOST_DOTS // 4) * np.log(2 * count)) * count).astype(int))
    expected, residuals = ndtri((ranks + 0.5) / count), _scores(np.sort(levels)[ranks])
    lower, upper = (ndtri(betaincinv(ranks + 1, count - ranks, tail)) for tail in (0.025, 0.975))
    marks = [band(expected, lower, upper, _BY_CHANCE, "95% by chance"), _dots(expected, residuals)]
    marks.append(spans(expected[0], expected[0], expected[-1], expected[-1], REFERENCE))
    caption = "Sorted residuals should follow the dashed line. A steeper run shows more spread than the model allows."
    return Chart(
        Axis.around("normal score", expected), Axis.around("residual", residuals, lower, upper), marks, caption=caption
    )


def elpd_chart(label: str, elpd: Array, rows: Array | None, named: Mapping[int, str]) -> Chart:
    """Against the rows' numbers, or else in order. Of very many, the worst and an even sample of the rest."""
    x = np.arange(1, len(elpd) + 1) if rows is None else rows
    shown = np.union1d(np.argsort(elpd)[: _MOST_DOTS // 20], np.arange(0, len(elpd), 1 + len(elpd) // _MOST_DOTS))
    marks = [_dots(x[shown], elpd[shown])]
    marks += [Mark("text", x[[fold]], elpd[[fold]], Style(INK), text) for fold, text in named.items()]
    return Chart(Axis.around(label + ", in order" * (rows is None), x, whole=True), Axis.around("elpd", elpd), marks)

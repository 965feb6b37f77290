"""Laws as curves and stems, and the picture of prior, likelihood and posterior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from propto.arrays import Array
from propto.inference.joint import Joint
from propto.laws.law import Law
from propto.marginals.prior_and_likelihood import Likelihood, log_prior_shape, parameter_of, prior_law
from propto.model import Query
from propto.views.figures.chart import (
    LIKELIHOOD,
    POSTERIOR,
    PRIOR,
    Axis,
    Chart,
    Mark,
    Style,
    band,
    bars,
    percent,
    spans,
)
from propto.views.figures.window import Bulk, grid, window
from propto.views.tables import chance, number

_MOST_STEMS = 80
_BINS = 120
_HEADROOM = 1.08


class Densities:
    """Gathers the marks of laws on one axis, and finds a height that shows the main ones."""

    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        self.marks: list[Mark] = []
        self._heights: dict[bool, list[float]] = {True: [], False: []}  # of the main laws, and of the others
        self._spikes: list[tuple[Array, Array, Style, str]] = []
        self._discrete = False

    def add(self, bulk: Bulk, style: Style, label: str, prob: float | None = None, main: bool = True) -> None:
        """With `prob`, the central interval is shaded."""
        law = bulk.law
        interval = law.ppf(np.array([[(1 - prob) / 2], [(1 + prob) / 2]]))[:, 0] if prob else np.empty(0)
        if law.kind == "discrete":
            x, y, as_stems = self._masses(bulk)
        else:
            x, as_stems = grid(self.axis, bulk, interval.tolist()), False
            y = self._per_unit(x, law.logpdf(x[:, None])[:, 0])
            y[(x < bulk.support[0]) | (x > bulk.support[1])] = np.nan
        if as_stems and main:
            self.marks += [spans(x, 0, x, y, style._replace(width=1.5)), Mark("dots", x, y, _dot(style), label)]
        else:
            self.marks.append(
                Mark("dots", x, y, _dot(style, 4), label) if as_stems else Mark("line", x, y, style, label)
            )
        if prob:
            self._shade(x, y, as_stems, interval, prob, style)
        if law.kind == "mixed":
            self._spikes.append((bulk.atoms, law.pmf(bulk.atoms[:, None])[:, 0], style, label))
        self._heights[main].append(self._height(x, y, bulk))

    def add_shape(
        self, log_shape: Callable[[Array], Array], like: Bulk, within: Array, style: Style, label: str
    ) -> None:
        """A function known up to a factor, scaled to the same total as a law would have in the picture.

        Its formula need mean nothing beyond the range `within`.
        """
        discrete = like.law.kind == "discrete"
        x, _, as_stems = self._masses(like) if discrete else (grid(self.axis, like), None, False)
        inside = (within[0] <= x) & (x <= within[1])
        x = np.round(x[inside]) if self.axis.whole else x[inside]
        logs = log_shape(x)
        if not np.isfinite(logs).any():
            return
        y = np.exp(logs - logs[np.isfinite(logs)].max())
        y = np.where(np.isfinite(y), y * x if self.axis.log and style is PRIOR else y, np.nan)
        along = np.log10(x) if self.axis.log else x
        y /= np.nansum(y) if as_stems else np.trapezoid(np.nan_to_num(y), along)
        self.marks.append(Mark("dots", x, y, _dot(style, 4), label) if as_stems else Mark("line", x, y, style, label))
        self._heights[False].append(self._height(x, y, like))

    def add_sample(self, values: Array, style: Style, label: str) -> None:
        """A histogram on the same scale as the laws."""
        edges = _bin_edges(self.axis, values)
        heights = np.histogram(values, edges)[0] / len(values) / np.diff(np.log10(edges) if self.axis.log else edges)
        self.marks.append(bars(edges, heights, style._replace(opacity=0.35), label))
        self._heights[False].append(float(heights.max()))

    def _per_unit(self, x: Array, logs: Array) -> Array:
        """On a log axis the density is per decade, so that areas are still probabilities."""
        y = np.exp(logs + np.log(x * np.log(10)) if self.axis.log else logs)
        return np.where(np.isfinite(y), y, np.nan)

    def _masses(self, bulk: Bulk) -> tuple[Array, Array, bool]:
        """Each value's probability, or if there are too many, the probability per unit in even bins."""
        axis, law = self.axis, bulk.law
        x = bulk.atoms[(axis.lower <= bulk.atoms) & (bulk.atoms <= axis.upper)]
        if not len(bulk.atoms):
            first, last = np.ceil(max(axis.lower, bulk.support[0])), min(axis.upper, bulk.support[1])
            x = first + np.arange(max(min(np.floor(last) - first, _MOST_STEMS) + 1, 0))
        self._discrete = self._discrete or (axis.whole and not axis.log) or len(x) <= _MOST_STEMS
        if len(x) <= _MOST_STEMS:
            return x, law.pmf(x[:, None])[:, 0], True
        edges = np.unique(np.floor(axis.points(3 * _BINS)) + 0.5) if axis.whole else axis.points(_BINS // 3)
        heights = np.diff(law.cdf(edges[:, None])[:, 0]) / np.diff(np.log10(edges) if axis.log else edges)
        return np.repeat(edges, 2)[1:-1], np.repeat(heights, 2), False

    def _shade(self, x: Array, y: Array, as_stems: bool, interval: Array, prob: float, style: Style) -> None:
        lower, upper = interval
        spread = 0.0 if self.axis.whole else None if self.axis.log else (upper - lower) / 4
        label = f"{percent(prob)} interval: {number(lower, spread, 2)} to {number(upper, spread, 2)}"
        inside = (lower - self.axis.whole / 2 <= x) & (x <= upper + self.axis.whole / 2)
        if as_stems:
            wide = style._replace(width=float(np.clip(220 / max(len(x), 1), 3, 10)), opacity=0.25)
            self.marks.append(spans(x[inside], 0, x[inside], y[inside], wide, label))
        else:
            self.marks.append(band(x[inside], 0.0, np.nan_to_num(y[inside]), style._replace(opacity=0.2), label))

    def _height(self, x: Array, y: Array, bulk: Bulk) -> float:
        """The highest point, unless that is a pole at an end of the support, whose foot is then enough."""
        top = float(np.fmax.reduce(y, initial=0.0))
        if self._discrete or self.axis.log:
            return top
        width = min(self.axis.upper - self.axis.lower, 3 * np.ptp(bulk.reach(False)))
        away = np.abs(x[:, None] - bulk.support).min(axis=1) > 0.008 * width
        foot = float(np.fmax.reduce(y[away], initial=0.0))
        return foot * 1.2 if top > 2 * foot > 0 else top

    def chart(self, title: str = "") -> Chart:
        main, others = (max(self._heights[each], default=0.0) for each in (True, False))
        top = _HEADROOM * (max(main, min(others, 2.5 * main)) or others) or 1.0
        marks = [replace(mark, y=np.minimum(mark.y, 50 * top)) for mark in self.marks]
        for spikes in self._spikes:
            marks += _spikes(*spikes, top / _HEADROOM)
        label = "probability" if self._discrete else "density per decade" if self.axis.log else "density"
        return Chart(self.axis, Axis(label, 0.0, top), marks, title)


def _bin_edges(axis: Axis, values: Array) -> Array:
    """Over the values that are on the axis. Whole numbers get bins of a whole width, centred on them."""
    first, last = np.clip([values.min(), values.max()], axis.lower, axis.upper)
    ends = (np.log if axis.log else np.asarray)(np.clip([first, *np.quantile(values, [0.25, 0.75]), last], *axis.ends))
    wish = np.ptp(ends) * len(values) ** (1 / 3) / (2 * (ends[2] - ends[1]) or 1.0)  # Freedman and Diaconis's rule
    bins = int(np.clip(wish, 6, _MOST_STEMS))
    if axis.whole and not axis.log:
        step = 1 if axis.upper - axis.lower <= _MOST_STEMS else max(np.ceil((last - first) / bins), 1)
        return np.asarray(np.ceil(first) - 0.5 + step * np.arange((last - first) // step + 2))
    return (replace(axis, lower=first, upper=last) if first < last else axis).points(bins + 1)


def _dot(style: Style, width: float = 6) -> Style:
    return style._replace(width=width, dash="solid")


def _spikes(x: Array, mass: Array, style: Style, label: str, full: float) -> list[Mark]:
    """Point masses have no density, so their stems use the picture's height as a probability of 1."""
    words = f"P({number(x[0])}) = {chance(mass[0])}" if len(x) == 1 else f"point masses total {chance(mass.sum())}"
    return [spans(x, 0, x, mass * full, style), Mark("dots", x, mass * full, _dot(style), f"{label}: {words}")]


def law_chart(name: str, law: Law, prob: float, label: str = "posterior") -> Chart:
    bulk = Bulk(law)
    densities = Densities(window(name, [bulk]))
    densities.add(bulk, POSTERIOR, label, prob)
    return densities.chart()


def update_chart(name: str, law: Law, joint: Joint, query: Query, prob: float, widen: bool = True) -> Chart:
    """The posterior of one number, beside its prior, and its likelihood if no other parameter shares that.

    With `widen`, the axis takes in those two as well, if it can.
    """
    if not joint.plan.structure.observations:
        return law_chart(name, law, prob, "prior")
    posterior, before = Bulk(law), prior_law(joint, query)
    prior = before and Bulk(before)
    within = prior.support if prior else posterior.support
    likelihood = _likelihood(joint, query)
    beside: list[Array | Bulk] = [_favoured(likelihood, posterior, within)] if likelihood else []
    beside += [prior] if prior else []
    densities = Densities(window(name, [posterior], beside if widen else ()))
    if prior:
        densities.add(prior, PRIOR, "prior", main=False)
    elif (parameter := parameter_of(joint, query)) and (shape := log_prior_shape(joint, parameter)):
        densities.add_shape(shape, posterior, within, PRIOR, "prior (improper: shape only)")
    if likelihood:
        densities.add_shape(likelihood, posterior, within, LIKELIHOOD, "likelihood (scaled)")
    densities.add(posterior, POSTERIOR, "posterior", prob)
    return densities.chart()


def _likelihood(joint: Joint, query: Query) -> Callable[[Array], Array] | None:
    if not (parameter := parameter_of(joint, query)):
        return None
    likelihood = Likelihood(joint, parameter)
    if likelihood.others or likelihood.is_constant or not likelihood.is_separable:
        return None
    group = joint.labels(parameter.keys).find(query.picks[query.value.name].labels) if query.picks else 0
    return lambda x: likelihood(x, group)


def _favoured(likelihood: Callable[[Array], Array], posterior: Bulk, within: Array) -> Array:
    """The values that the data favour, which lie outside the posterior's bulk when the prior is strong."""
    reach = posterior.reach(False)
    x = np.clip(np.linspace(reach.min() - 5 * np.ptp(reach), reach.max() + 5 * np.ptp(reach), 401), *within)
    logs = likelihood(np.round(x) if posterior.law.kind == "discrete" else x)
    return np.append(x[logs >= logs.max() - 3], posterior.quantiles[3])

"""A chart in the browser. Its three glyphs stay, and only their numbers travel when a slider moves."""

from __future__ import annotations

from typing import Any

import numpy as np
from bokeh.layouts import column
from bokeh.models import ColumnDataSource, FixedTicker, NumeralTickFormatter, Range1d
from bokeh.models.widgets import Div
from bokeh.plotting import figure

from propto.views.figures.chart import Axis, Chart, Mark, shortened
from propto.views.tables import escaped

_PIXELS_TO_A_POINT = 1.25
_HEIGHT = 320
_DASHES = {"solid": [], "dashed": [6, 4], "dotted": [2, 3], "dashdot": [7, 3, 2, 3]}


def inert(text: str) -> str:
    """For labels that Bokeh would typeset between $$, \\( or \\[: a zero-width space splits each of those."""
    return shortened(text).replace("$", "$\u200b").replace("\\", "\\\u200b")


def html_box(**options: Any) -> Div:
    """For HTML in which every user's text has been escaped."""
    return Div(disable_math=True, sizing_mode="stretch_width", **options)


def _look(axis: Axis) -> tuple[bool, bool, tuple[str, ...]]:
    return axis.log, axis.whole, axis.names


class Canvas:
    def __init__(self, legend: Div) -> None:
        self._legend = legend
        self.layout = column(self._legend, sizing_mode="stretch_width")
        self._looks: object = None
        self._sources = {kind: ColumnDataSource(_columns([], True), name=kind) for kind in ("area", "line", "dots")}

    def show(self, chart: Chart | None) -> None:
        self.layout.visible = chart is not None
        if chart is None:
            return
        if self._looks != (looks := (_look(chart.x), _look(chart.y))):
            self._looks = looks
            self._rebuild(chart)
        for drawn, span, axis in zip(self._axes, self._ranges, (chart.x, chart.y), strict=True):
            span.update(start=axis.lower, end=axis.upper)
            drawn.axis_label = inert(axis.label)
            if not (axis.log or axis.names):
                size = np.abs(axis.ends).max()
                drawn.formatter.use_scientific = not 1e-3 < float(size) < 1e13
                drawn.ticker.desired_num_ticks = 3 if size > 1e4 * min(np.ptp(axis.ends), 1e3) else 6
        for kind, source in self._sources.items():
            source.data = _columns([mark for mark in chart.layers if mark.kind == kind], kind in ("line", "area"))
        self._legend.text = " ".join(map(_key, chart.legend))

    def _rebuild(self, chart: Chart) -> None:
        """Bokeh cannot change the scale of an axis that is on screen."""
        self._ranges = Range1d(*chart.x.ends), Range1d(*chart.y.ends)
        plot: Any = figure(
            name="chart",
            x_range=self._ranges[0],
            y_range=self._ranges[1],
            x_axis_type="log" if chart.x.log else "linear",
            y_axis_type="log" if chart.y.log else "linear",
            height=100 + 22 * len(chart.y.names) if chart.y.names else _HEIGHT,
            sizing_mode="stretch_width",
            min_border_left=64,
            min_border_right=20,
            toolbar_location=None,
            tools="",
            output_backend="canvas",
            outline_line_color=None,
        )
        paint = {"color": "colour", "alpha": "opacity"}
        plot.patches("x", "y", source=self._sources["area"], line_width=0, **paint)
        plot.multi_line("x", "y", source=self._sources["line"], line_width="width", line_dash="dash", **paint)
        plot.scatter("x", "y", source=self._sources["dots"], size="width", line_width=0, **paint)
        plot.grid.grid_line_color = "#f0f0f0"
        plot.axis.axis_label_text_font_style, plot.axis.major_label_text_font_size = "normal", "12px"
        plot.axis.minor_tick_line_color = None
        self._axes = plot.xaxis[0], plot.yaxis[0]
        for drawn, axis in zip(self._axes, (chart.x, chart.y), strict=True):
            if axis.names:
                drawn.ticker = FixedTicker(ticks=list(range(len(axis.names))))
                drawn.major_label_overrides = dict(enumerate(map(inert, axis.names)))
            elif axis.whole and axis.log:
                drawn.formatter = NumeralTickFormatter(format="0,0")
            elif axis.whole:
                drawn.ticker.min_interval = 1
        self.layout.children = [self._legend, plot]


def _columns(marks: list[Mark], nested: bool) -> dict[str, Any]:
    """A row for each mark, or unless `nested`, for each point."""
    counts = [1 if nested else len(mark.x) for mark in marks]
    styles = [mark.style for mark, count in zip(marks, counts, strict=True) for _ in range(count)]
    x, y = ([np.asarray(getattr(mark, name), dtype=float) for mark in marks] for name in "xy")
    return {
        "x": x if nested else np.concatenate([[], *x]),
        "y": y if nested else np.concatenate([[], *y]),
        "colour": [style.colour for style in styles],
        "width": [style.width * _PIXELS_TO_A_POINT for style in styles],
        "dash": [_DASHES[style.dash] for style in styles],
        "opacity": [style.opacity for style in styles],
    }


def _key(mark: Mark) -> str:
    colour, width, dash, opacity = mark.style
    if mark.kind == "dots":
        shape = f'<circle cx="13" cy="6" r="{max(width, 5) * 0.6}" fill="{colour}"/>'
    else:
        thickness = 12 if mark.kind == "area" else width * _PIXELS_TO_A_POINT
        dashes = " ".join(map(str, _DASHES[dash]))
        paint = f'stroke="{colour}" stroke-width="{thickness}" stroke-dasharray="{dashes}" opacity="{opacity}"'
        shape = f'<path d="M0 6H26" {paint}/>'
    return f'<span class="key"><svg width="26" height="12">{shape}</svg>{escaped(shortened(mark.label))}</span>'

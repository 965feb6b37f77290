"""One chart on one Matplotlib axes. No text is read as mathematics or TeX."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from propto.views.figures.chart import Axis, Chart, Mark, shortened

_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_MOST_VECTOR_DOTS = 1000
_LETTERS_TO_AN_INCH, _FIGURES_TO_AN_INCH = 17, 15


def draw(chart: Chart, ax: Axes) -> Axes:
    """On axes that already hold a picture, the limits grow to hold both."""
    shared = ax.has_data()
    x_held, y_held = (ax.get_xlim(), ax.get_ylim()) if shared else ((), ())
    for mark in chart.layers:
        _draw_mark(mark, ax, chart)
    ax.set_xscale("log" if chart.x.log else "linear")
    ax.set_yscale("log" if chart.y.log else "linear")
    ax.set_xlim(min(chart.x.lower, chart.x.upper, *x_held), max(chart.x.lower, chart.x.upper, *x_held))
    ax.set_ylim(min(chart.y.lower, chart.y.upper, *y_held), max(chart.y.lower, chart.y.upper, *y_held))
    _label(ax.xaxis, chart.x)
    _label(ax.yaxis, chart.y)
    ax.yaxis.get_offset_text().set_horizontalalignment("right")  # out of the legend's way
    ax.spines[["top", "right"]].set_visible(False)
    _legend(chart, ax)
    _columns(chart, ax)
    return ax


def column_widths(chart: Chart) -> list[float]:
    """In inches."""
    return [(max(map(len, (title, *cells))) + 1) / _FIGURES_TO_AN_INCH for title, cells in chart.columns.items()]


def _columns(chart: Chart, ax: Axes) -> None:
    style = {"textcoords": "offset points", "ha": "right", "fontsize": "small", "annotation_clip": False, **_AS_TEXT}
    for (title, cells), right in zip(chart.columns.items(), accumulate(column_widths(chart)), strict=True):
        ax.annotate(title, (1, 1), (72 * right, 4), xycoords="axes fraction", va="bottom", **style)
        for row, cell in enumerate(cells):
            ax.annotate(cell, (1, row), (72 * right, 0), xycoords=("axes fraction", "data"), va="center", **style)


def _draw_mark(mark: Mark, ax: Axes, chart: Chart) -> None:
    colour, width, dash, opacity = mark.style
    if mark.kind == "line":
        ax.plot(mark.x, mark.y, color=colour, linewidth=width, linestyle=dash, alpha=opacity, solid_capstyle="butt")
    elif mark.kind == "area":
        ax.fill(mark.x, mark.y, color=colour, alpha=opacity, linewidth=0)
    elif mark.kind == "dots":
        many = len(mark.x) > _MOST_VECTOR_DOTS
        ax.plot(mark.x, mark.y, "o", color=colour, markersize=width, markeredgewidth=0, alpha=opacity, rasterized=many)
    else:
        leftwards = mark.x[0] > chart.x.points(5)[3]
        ax.annotate(
            shortened(mark.label),
            (mark.x[0], mark.y[0]),
            (-6 if leftwards else 6, 0),
            textcoords="offset points",
            horizontalalignment="right" if leftwards else "left",
            verticalalignment="center",
            color=colour,
            fontsize="small",
            **_AS_TEXT,
        )


def _label(drawn: Any, axis: Axis) -> None:
    drawn.set_label_text(shortened(axis.label, 70), **_AS_TEXT)
    drawn.set_tick_params(labelsize="small")
    if axis.names:
        drawn.set_ticks(range(len(axis.names)), axis.names, **_AS_TEXT)
        drawn.set_tick_params(length=0)
    elif axis.dates:
        drawn.set_major_locator(locator := AutoDateLocator())  # type: ignore[no-untyped-call]
        drawn.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif not axis.log:
        drawn.set_major_locator(
            MaxNLocator("auto", steps=[1, 2, 5, 10], integer=axis.whole, min_n_ticks=3 - 2 * axis.whole)
        )
    elif axis.lower > 1e-4 and axis.upper < 1e5:  # plain numbers, as ratios are read
        reach = axis.upper / axis.lower
        by_decade = LogLocator(subs=(1, 2, 5) if reach < 1000 else (1,))
        drawn.set_major_locator(by_decade if reach > 8 else MaxNLocator(6, steps=[1, 2, 5, 10]))
        drawn.set_major_formatter(StrMethodFormatter("{x:g}"))
        drawn.set_minor_formatter(NullFormatter())


def _sample(mark: Mark) -> Line2D | Patch:
    colour, width, dash, opacity = mark.style
    if mark.kind == "area":
        return Patch(color=colour, alpha=opacity, linewidth=0)
    if mark.kind == "dots":
        return Line2D([], [], color=colour, marker="o", markersize=max(width, 4), markeredgewidth=0, linestyle="")
    return Line2D([], [], color=colour, linewidth=width, linestyle=dash, alpha=opacity, solid_capstyle="butt")


def _legend(chart: Chart, ax: Axes) -> None:
    """Above the axes, where it can hide nothing, and under the title."""
    labels = [shortened(mark.label) for mark in chart.legend]
    title = shortened(chart.title, 90)
    if not labels:
        ax.set_title(title, loc="left", fontsize="medium", **_AS_TEXT)
        return
    letters = (ax.bbox.width / ax.figure.dpi - sum(column_widths(chart))) * _LETTERS_TO_AN_INCH
    rows = next(n for n in range(1, len(labels) + 1) if n == len(labels) or _width(labels, n) <= letters)
    legend = ax.legend(
        [_sample(mark) for mark in chart.legend],
        ["-"] * len(labels),  # Matplotlib would drop a label that starts with an underscore
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=-(-len(labels) // rows),
        frameon=False,
        fontsize="small",
        columnspacing=1.2,
        borderaxespad=0.1,
        alignment="left",
        title=title or None,
    )
    legend.get_title().set(**_AS_TEXT)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **_AS_TEXT)


def _width(labels: list[str], rows: int) -> int:
    return sum(max(map(len, labels[start : start + rows])) + 7 for start in range(0, len(labels), rows))

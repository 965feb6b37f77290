"""Charts laid out on a Matplotlib figure, and figures as files."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from propto.errors import ProptoError
from propto.views.figures.chart import Chart
from propto.views.plots.axes import column_widths, draw

Sheet: TypeAlias = Sequence[Sequence[Chart]]
"""Rows of charts."""

_FORMATS = (".png", ".svg", ".pdf")
_SIZES = {1: (6.8, 3.8), 2: (4.6, 3.5), 3: (3.3, 2.9)}  # of a chart, in inches, by the number of columns
_SMALLEST = (2.7, 2.4)
_INCHES_TO_A_NAME = 0.2


def on_screen(sheet: Sheet, ax: Any = None) -> Figure:
    """On the given axes, one for each chart, or on an empty figure, or on a new one that pyplot will show."""
    figure = _drawn(sheet, ax)
    vars(figure)["_repr_mimebundle_"] = partial(_on_display, figure)
    return figure


def _on_display(figure: Figure, **_: Any) -> None:
    """A notebook shows a cell's value and then every figure that pyplot still holds, so pyplot must let this go."""
    from matplotlib import pyplot

    if "inline" in pyplot.get_backend():
        pyplot.close(figure.canvas.figure)


def _drawn(sheet: Sheet, ax: Any) -> Figure:
    if isinstance(ax, Figure):
        return _laid_out(sheet, ax)
    if ax is None:
        from matplotlib import pyplot

        return _laid_out(sheet, pyplot.figure(layout="constrained"))
    charts, given = [chart for row in sheet for chart in row], np.ravel(np.asarray(ax, dtype=object))
    if not all(isinstance(each, Axes) for each in given):
        raise ProptoError(f"ax must be Matplotlib axes, as from pyplot.subplots(), not {ax!r:.80}.")
    if len(given) < len(charts):
        raise ProptoError(
            f"This plot needs {len(charts)} axes, but ax has {len(given)}. Give more, or choose with of= and kind=."
        )
    for chart, each in zip(charts, given, strict=False):
        draw(chart, each)
    figure: Figure = given[0].figure
    return figure


def on_axes(chart: Chart, ax: Any = None) -> Axes:
    figure = on_screen([[chart]], ax)
    return ax if isinstance(ax, Axes) else figure.axes[0]


def _height(chart: Chart) -> float:
    return 1.1 + _INCHES_TO_A_NAME * len(chart.y.names) * (1.4 if chart.columns else 1)


def _laid_out(sheet: Sheet, figure: Figure) -> Figure:
    columns = max(map(len, sheet))
    width, height = _SIZES.get(columns, _SMALLEST)
    width += max(sum(column_widths(chart)) for row in sheet for chart in row) * 0.7
    heights = [max(height, *map(_height, row)) for row in sheet]
    figure.set_size_inches(width * columns, sum(heights))
    cells = figure.add_gridspec(len(sheet), columns, height_ratios=heights)
    for down, row in enumerate(sheet):
        for across, chart in enumerate(row):
            draw(chart, figure.add_subplot(cells[down, across]))
    return figure


@contextmanager
def writing(path: str | Path) -> Iterator[Path]:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise ProptoError(f"Give the name of a file to write, not {path!r:.80}.")
    try:
        yield Path(path)
    except OSError as error:
        raise ProptoError(f"Cannot write {path}: {error.strerror}.") from None


def save(plot: Callable[[Figure], object], path: str | Path) -> None:
    with writing(path) as file:
        if file.suffix.lower() not in _FORMATS:
            raise ProptoError(f"Cannot draw to {path}: the name must end in .png, .svg or .pdf.")
        figure = Figure(layout="constrained")
        plot(figure)
        figure.savefig(file, dpi=150)


def svg(sheet: Sheet, salt: str) -> str:
    """An `svg` element whose texts the browser sets. `salt` keeps its ids apart from others' on the same page."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": salt}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # from Matplotlib's font, not from the browser's
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        _laid_out(sheet, Figure(layout="constrained")).savefig(text, format="svg", dpi=150, metadata=metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]

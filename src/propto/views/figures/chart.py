"""A picture as plain numbers: two axes and some marks. Its texts are never markup."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os.path import commonprefix
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from propto.arrays import Array
from propto.views.tables import printable

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
GREY, INK = "#8A8A8A", "#222222"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, INK)


class Style(NamedTuple):
    colour: str
    width: float = 2.0  # of a line, or across a dot, in points
    dash: Literal["solid", "dashed", "dotted", "dashdot"] = "solid"
    opacity: float = 1.0


POSTERIOR, PRIOR, LIKELIHOOD = Style(BLUE), Style(GREY, 1.5, "dashed"), Style(ORANGE, 1.5, "dashdot")
REFERENCE = Style(INK, 1.0, "dashed")


def series(place: int) -> Style:
    """Neighbours differ in their dashes too, so that they survive printing in grey."""
    styles = (POSTERIOR, LIKELIHOOD, PRIOR, Style(GREEN, dash="dotted"))
    return Style(COLOURS[place % len(COLOURS)], 1.8, styles[place % len(styles)].dash)


@dataclass(frozen=True)
class Mark:
    """A line, which NaN breaks; a filled outline; dots; or `label` written beside one point."""

    kind: Literal["line", "area", "dots", "text"]
    x: Array
    y: Array
    style: Style
    label: str = ""


@dataclass(frozen=True)
class Axis:
    label: str
    lower: float
    upper: float
    log: bool = False
    whole: bool = False  # only whole numbers get ticks
    names: tuple[str, ...] = ()  # in place of the numbers 0, 1, ...
    dates: bool = False  # its numbers are days since 1970 began

    @classmethod
    def around(cls, label: str, *values: ArrayLike, log: bool = False, whole: bool = False) -> Axis:
        """Holds every finite value, with a margin."""
        held = np.concatenate([np.ravel(each) for each in values]).astype(float)
        held = np.log(held[held > 0]) if log else held
        held = held[np.isfinite(held)]
        lower, upper = (held.min(), held.max()) if len(held) else (0.0, 1.0)
        margin = 0.04 * (upper - lower) or 0.1 * abs(upper) or 1.0
        ends = np.array([lower - margin, upper + margin])
        lower, upper = map(float, np.exp(ends) if log else ends)
        return cls(label, lower, upper, log, whole)

    @property
    def ends(self) -> Array:
        return np.array([self.lower, self.upper])

    def points(self, count: int) -> Array:
        return (np.geomspace if self.log else np.linspace)(self.lower, self.upper, count)


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    marks: list[Mark] = field(default_factory=list)
    title: str = ""
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of text at the right: a cell for each name
    caption: str = ""  # how to read it

    @property
    def layers(self) -> list[Mark]:
        """From back to front. Thin marks go over thick ones, so that a curve which coincides with another shows."""
        order = ("area", "line", "dots", "text")
        return sorted(self.marks, key=lambda mark: (order.index(mark.kind), -mark.style.width))

    @property
    def legend(self) -> list[Mark]:
        return [mark for mark in self.marks if mark.label and mark.kind != "text"]


def spans(x0: ArrayLike, y0: ArrayLike, x1: ArrayLike, y1: ArrayLike, style: Style, label: str = "") -> Mark:
    """Separate straight lines."""
    ends = np.column_stack(np.broadcast_arrays(x0, x1, np.nan, y0, y1, np.nan))
    return Mark("line", ends[:, :3].ravel(), ends[:, 3:].ravel(), style, label)


def band(x: Array, lower: ArrayLike, upper: ArrayLike, style: Style, label: str = "") -> Mark:
    below, above, _ = np.broadcast_arrays(lower, upper, x)
    return Mark("area", np.r_[x, x[::-1]], np.r_[above, below[::-1]], style, label)


def bars(edges: Array, heights: Array, style: Style, label: str = "") -> Mark:
    return band(np.repeat(edges, 2)[1:-1], 0.0, np.repeat(heights, 2), style, label)


def shortened(text: str, most: int = 60) -> str:
    text = printable(text)
    return text if len(text) <= most else text[: most // 2] + "…" + text[1 - most // 2 :]


def names_of(texts: Iterable[str], most: int = 30) -> tuple[str, ...]:
    """Short, but never alike: names that would be are cut again, about the place where they first differ."""
    whole = [*map(printable, texts)]
    names = [shortened(text, most) for text in whole]
    alike = defaultdict(list)
    for place, name in enumerate(names):
        alike[name].append(place)
    for places in alike.values():
        if len(distinct := {whole[place] for place in places}) > 1:
            shared = commonprefix(list(distinct))  # noqa: RUF071  (these are not paths)
            cut = len(shared) - min(len(shared.rpartition(" ")[2]), 4)
            for place, end in zip(places, names_of((whole[place][cut:] for place in places), 20), strict=True):
                names[place] = f"{shared[:10]}…{end}"
    return tuple(names)


def caption_of(sheet: Iterable[Iterable[Chart]]) -> str:
    return " ".join(dict.fromkeys(chart.caption for row in sheet for chart in row if chart.caption))


def percent(prob: float) -> str:
    return f"{100 * prob:.10g}%"

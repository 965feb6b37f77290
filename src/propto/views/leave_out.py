"""Leave-one-out in words: one model's result, and the verdict on several."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from propto.views.result import paragraphs
from propto.views.tables import html_table, number, printable, text_table


class WorstFold(NamedTuple):
    place: str
    holds: str  # a row's observed values, or a group's number of rows
    elpd: float


class LeftOutSummary(NamedTuple):
    by: tuple[str, ...]
    count_of_folds: float
    elpd: float
    se: float
    median: float
    error: float
    total_error: float
    routes: Mapping[str, int]
    worst: Sequence[WorstFold]

    def _parts(self) -> tuple[list[str], tuple[Sequence[str], list[Sequence[str]], int], list[str]]:
        unit = "group" if self.by else "row"
        folds = f"{self.count_of_folds:,.12g} {unit}{'s' * (self.count_of_folds != 1)}"
        folds += f" of {' and '.join(self.by)}" * bool(self.by)
        se = "" if math.isnan(self.se) else f" (se {number(self.se, self.se)})"
        opening = [f"Leave-one-out over {folds}: elpd {number(self.elpd, self.se)}{se}"]
        header = ("predicted worst", "rows" if self.by else "observed", "elpd")
        lines: list[Sequence[str]] = [(each.place, each.holds, f"{each.elpd:.2f}") for each in self.worst]
        lines.append((f"the median {unit}", "", f"{self.median:.2f}"))
        routes = "; ".join(f"{name} ({count:,})" for name, count in self.routes.items())
        errors = f"{_bound(self.error)} in a {unit}, and {_bound(self.total_error)} in the total"
        return (
            opening,
            (header, lines, 2 - bool(self.by)),
            [f"Method: {routes}.", f"Numerical error: at most {errors}."],
        )

    def as_text(self) -> str:
        opening, table, closing = self._parts()
        return "\n".join([*map(printable, opening), "", text_table(*table), "", *closing])

    def as_html(self) -> str:
        opening, table, closing = self._parts()
        return paragraphs(opening) + html_table(*table) + paragraphs(closing)


def _bound(error: float) -> str:
    """Rounded up, to one figure."""
    unit = 10.0 ** math.floor(math.log10(error := max(error, 1e-12)))
    return f"{math.ceil(error / unit - 1e-9) * unit:.3g}"


def verdicts(names: Any, differences: Any, ses: Any, errors: Any) -> tuple[str, ...]:
    """Of each model but the first, which is the best. `errors` are numerical."""
    lines = []
    for name, difference, se, error in list(zip(names, differences, ses, errors, strict=True))[1:]:
        gap = f"{number(-difference, se, 2)} (se {number(se, se, 2)})"
        if -difference > 2 * se + error:
            lines.append(f"{names[0]} predicts better than {name}, by {gap}.")
        else:
            lines.append(
                f"{names[0]} leads {name} by {gap}, which is within the error: these data do not tell them apart."
            )
    return tuple(lines)

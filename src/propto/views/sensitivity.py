"""The summaries of one set of data under several priors, as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from propto.views.result import STATISTICS, paragraphs
from propto.views.tables import html_table, number, printable, text_table


def setting_text(value: Any) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _grid(rows: Sequence[Mapping[str, Any]], swept: Sequence[str], prob: float) -> tuple[list[str], list[list[str]]]:
    """Each quantity's rows stand together, since it is those that are to be compared."""
    order = {name: place for place, name in enumerate(dict.fromkeys(row["name"] for row in rows))}
    cells = [
        [
            row["name"],
            *(setting_text(row[name]) for name in swept),
            *("?" if row[each] is None else number(row[each], row["sd"]) for each in STATISTICS),
        ]
        for row in sorted(rows, key=lambda row: order[row["name"]])
    ]
    return ["", *swept, *STATISTICS[:3], f"{50 * (1 - prob):.10g}%", f"{50 * (1 + prob):.10g}%"], cells


def as_text(rows: Sequence[Mapping[str, Any]], swept: Sequence[str], prob: float, notes: Sequence[str]) -> str:
    return "\n".join([text_table(*_grid(rows, swept, prob), labels=1 + len(swept)), *map(printable, notes)])


def as_html(rows: Sequence[Mapping[str, Any]], swept: Sequence[str], prob: float, notes: Sequence[str]) -> str:
    table = html_table(*_grid(rows, swept, prob), labels=1 + len(swept))
    return table + paragraphs(notes)

"""A fit's result as plain data, and as text, HTML and JSON."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from propto.language.writing import written_name
from propto.views.tables import chance, escaped, html_table, number, printable, text_table

STATISTICS = ("mean", "sd", "median", "lower", "upper")
_MOST_INPUTS = 12
_UNPRINTED = 1e-6  # sd: a closed form whose quantities are this good is exact in every digit that is shown


@dataclass(frozen=True)
class ListedGroups:
    """The groups that a table lists."""

    keys: tuple[str, ...]
    labels: tuple[list[Any], ...]  # by key column
    rows: list[int]
    total: int  # listed or not


class Errors(NamedTuple):
    """Bounds, in posterior sd, over the listed groups."""

    mean: float = 0.0
    interval: float = 0.0  # of the sd and the quantiles
    sampled: bool = False


@dataclass(frozen=True)
class Numbers:
    """Of one expression: a value of each statistic for each listed group, or just one. A refused value is None."""

    name: str
    columns: Mapping[str, Sequence[float | None]]
    groups: ListedGroups | None = None
    refusals: tuple[str, ...] = ()
    errors: Errors = field(default_factory=Errors)


class RowCounts(NamedTuple):
    """Of one observed variable."""

    name: str
    used: int
    weight: float
    censored: int
    left_out: int


@dataclass(frozen=True)
class Result:
    model: tuple[str, ...]
    inputs: Mapping[str, float]
    rows: tuple[RowCounts, ...]
    steps: tuple[str, ...]
    prob: float
    parameters: tuple[Numbers, ...]  # with the columns STATISTICS
    events: tuple[Numbers, ...]  # with the column "probability"
    method: str
    error: float  # of the means, in groups that are not listed too
    log_evidence: float | None
    remarks: tuple[str, ...]

    @property
    def errors(self) -> Errors:
        """Over all that is shown."""
        shown = [Errors(self.error), *(each.errors for each in (*self.parameters, *self.events))]
        return Errors(*map(max, zip(*shown, strict=True)))


class TextTable(NamedTuple):
    """A table's cells as text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int  # how many of the first columns hold names


def key_titles(keys: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The names of key columns beside others. One that is called `mean` must not stand in for the mean."""
    return [f"{key} (group)" if key in taken else key for key in keys]


def _data_lines(result: Result) -> list[str]:
    lines = []
    for rows in result.rows:
        parts = [f"{rows.used:,} row{'s' * (rows.used != 1)}"]
        parts += [f"total weight {rows.weight:,.12g}"] * (rows.weight != rows.used)
        parts += [f"{rows.censored:,} censored"] * (rows.censored > 0)
        parts += [f"{rows.left_out:,} left out for a missing value"] * (rows.left_out > 0)
        lines.append(f"{rows.name}: {', '.join(parts)}")
    return lines or ["none, so the posterior is the prior"]


def facts(result: Result) -> dict[str, list[str]]:
    """The lines that go before the tables, by heading."""
    inputs = [f"{name} = {value:.15g}" for name, value in result.inputs.items()]
    given = ", ".join(inputs[:_MOST_INPUTS]) + (", ..." if len(inputs) > _MOST_INPUTS else "")
    sections = {
        "Model": [*result.model, *[f"with {given}"] * bool(inputs)],
        "Data": _data_lines(result),
        "Posterior": list(result.steps),
    }
    return {heading: lines for heading, lines in sections.items() if lines}


def _rounded_up(error: float) -> str:
    """To one figure."""
    unit = 10.0 ** math.floor(math.log10(error)) if 0 < error < math.inf else 0.0
    return f"{math.ceil(error / unit - 1e-6) * unit if unit else error:.1g}"


def _error_clause(errors: Errors) -> str:
    mean, interval = _rounded_up(errors.mean), _rounded_up(errors.interval)
    more = f"; in sds and quantiles, {interval} sd" * (float(interval) > float(mean))
    return f", error about {mean} sd{more}" if errors.mean or more else ""


def closing_lines(result: Result) -> list[str]:
    """The method and its error, why any number is missing, and the remarks."""
    sampled = [each.name for each in (*result.parameters, *result.events) if each.errors.sampled]
    beside = f", with sampling for {', '.join(sampled)}" * (bool(sampled) and result.method != "sampling")
    exact = result.method == "closed form" and max(result.errors[:2]) < _UNPRINTED
    error = beside + _error_clause(result.errors) * (not exact)
    evidence = "" if result.log_evidence is None else f". Log evidence: {result.log_evidence + 0.0:.4f}"
    refusals = [reason for each in (*result.parameters, *result.events) for reason in each.refusals]
    missing = [*dict.fromkeys(refusals), *_without_means(result.parameters)]
    return [f"Method: {result.method}{error}{evidence}.", *missing, *result.remarks]


def _without_means(entries: Sequence[Numbers]) -> list[str]:
    """Why a mean is nan or inf."""
    lines = []
    for holds, words in (
        (math.isnan, "does not exist (nan): both tails are too heavy, as when a divisor may be near 0"),
        (math.isinf, "is infinite: a tail is too heavy"),
    ):
        names = []
        for each in entries:
            found = [mean is not None and holds(mean) for mean in each.columns.get("mean", ())]
            names += [each.name + " in some groups" * (not all(found))] * any(found)
        if names:
            lines.append(f"The mean of {' and of '.join(names)} {words}. Use the median and the interval.")
    return lines


def _probability(value: float, error: float) -> str:
    """One that is within its error of 0 or 1 is shown as a bound."""
    if value < error:
        return f"< {_rounded_up(value + error)}"
    return f"> {1 - float(_rounded_up(1 - value + error)):.15g}" if 1 - value < error else chance(value)


def _cells(numbers: Numbers) -> list[list[str]]:
    rows = []
    for values in zip(*numbers.columns.values(), strict=True):
        row = dict(zip(numbers.columns, values, strict=True))
        if "probability" in row:
            rows.append(["?" if value is None else _probability(value, numbers.errors.mean / 2) for value in values])
            continue
        lower, upper, scale = row.get("lower"), row.get("upper"), row.get("sd")
        if lower is not None and upper is not None and upper > lower:  # a heavy tail makes the sd a poor guide
            scale = (upper - lower) / 4 if scale is None else min(scale, upper - lower)
        rows.append(
            ["?" if value is None else number(value, _scale_of(name, row, scale)) for name, value in row.items()]
        )
    return rows


def _scale_of(name: str, row: Mapping[str, float | None], scale: float | None) -> float | None:
    """A mean or an sd that a far tail has carried away from the interval is not given to the interval's digits."""
    value, origin = row[name], {"mean": row.get("median"), "sd": 0.0}.get(name)
    return max(scale, abs(value - origin) / 10) if scale and value is not None and origin is not None else scale


def grids(entries: Sequence[Numbers], prob: float) -> list[TextTable]:
    """One table of the plain expressions, then one for each that runs over groups."""
    if not entries:
        return []
    ends = {"lower": f"{50 * (1 - prob):.6g}%", "upper": f"{100 - 50 * (1 - prob):.12g}%"}
    header = [ends.get(name, name) for name in entries[0].columns]
    plain = [[each.name, *_cells(each)[0]] for each in entries if each.groups is None]
    tables = [TextTable("", ["", *header], plain, 1)] if plain else []
    for each in entries:
        if groups := each.groups:
            listed = zip(zip(*groups.labels, strict=True), groups.rows, _cells(each), strict=True)
            rows = [[*map(str, labels), f"{count:,}", *cells] for labels, count, cells in listed]
            part = f"the first {len(rows)} of " if len(rows) < groups.total else ""
            keys = " and ".join(map(written_name, groups.keys))
            title = f"{each.name}, by {keys} ({part}{groups.total:,} group{'s' * (groups.total != 1)})"
            tables.append(TextTable(title, [*groups.keys, "rows", *header], rows, len(groups.keys)))
    return tables


def tables_text(tables: Sequence[TextTable]) -> str:
    return "\n\n".join(f"{printable(t.title)}\n" * bool(t.title) + text_table(*t[1:]) for t in tables)


def tables_html(tables: Sequence[TextTable]) -> str:
    return "".join(f"<p>{escaped(t.title)}</p>" * bool(t.title) + html_table(*t[1:]) for t in tables)


def _notes(numbers: Numbers) -> list[str]:
    """Only the error of sampling is large enough to show in the digits."""
    method = [f"Method: sampling{_error_clause(numbers.errors)}."] * numbers.errors.sampled
    return [*method, *numbers.refusals, *_without_means([numbers])]


def numbers_text(numbers: Numbers, prob: float) -> str:
    return "\n".join([tables_text(grids([numbers], prob)), *map(printable, _notes(numbers))])


def numbers_html(numbers: Numbers, prob: float) -> str:
    return tables_html(grids([numbers], prob)) + paragraphs(_notes(numbers))


def paragraphs(lines: Sequence[str]) -> str:
    return "".join(f"<p>{escaped(line)}</p>" for line in lines)


def result_grids(result: Result) -> list[TextTable]:
    return grids(result.parameters, result.prob) + grids(result.events, result.prob)


def as_text(result: Result) -> str:
    opening = [
        f"{'' if place else heading:<11}{printable(line)}"
        for heading, lines in facts(result).items()
        for place, line in enumerate(lines)
    ]
    closing = map(printable, closing_lines(result))
    return "\n\n".join(filter(None, ["\n".join(opening), tables_text(result_grids(result)), "\n".join(closing)]))


def as_html(result: Result) -> str:
    """A fragment, with no script and no outside reference."""
    style = 'style="text-align:left;vertical-align:top"'
    opening = "".join(
        f"<tr><th {style}>{heading}</th><td {style}><code>{'<br>'.join(map(escaped, lines))}</code></td></tr>"
        for heading, lines in facts(result).items()
    )
    closing = paragraphs(closing_lines(result))
    return f'<div class="propto"><table>{opening}</table>{tables_html(result_grids(result))}{closing}</div>'


def numbers_data(numbers: Numbers) -> Any:
    groups = numbers.groups
    if groups is None:
        return {name: values[0] for name, values in numbers.columns.items()}
    names = ["rows", *numbers.columns]
    names = [*key_titles(groups.keys, names), *names]
    rows = zip(*groups.labels, groups.rows, *numbers.columns.values(), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def as_data(result: Result) -> dict[str, Any]:
    """What `--json` prints."""
    always = {
        "method": result.method,
        "error": result.errors.mean,
        "rows": max((rows.used for rows in result.rows), default=0),
        "log_evidence": result.log_evidence,
        "parameters": {each.name: numbers_data(each) for each in result.parameters if not each.groups},
    }
    if_any = {
        "groups": {each.name: numbers_data(each) for each in result.parameters if each.groups},
        "events": {e.name: numbers_data(e) if e.groups else e.columns["probability"][0] for e in result.events},
        "interval_error": result.errors.interval,
        "censored": sum(rows.censored for rows in result.rows),
        "left_out": sum(rows.left_out for rows in result.rows),
        "remarks": closing_lines(result)[1:],
    }
    return always | {name: value for name, value in if_any.items() if value}

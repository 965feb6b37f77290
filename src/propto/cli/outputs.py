"""What commands print and write."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from propto.cli import paths
from propto.cli.inputs import Decorator, settings_option, stacked

if TYPE_CHECKING:
    from propto.api.posterior import Posterior

_MOST_CHECKED = 5_000_000  # rows that a report brings into memory unasked
PROBABILITY = click.FloatRange(0, 1, min_open=True, max_open=True)


def file_option(name: str, purpose: str) -> Decorator:
    """An option that names a file to write."""
    return click.option(name, metavar="FILE", callback=paths.written, help=purpose)


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
plot_option = file_option("--plot", "Draw it, as PNG, SVG or PDF.")

of_option = click.option("--of", multiple=True, metavar="EXPR", help="Also summarise this expression. Repeatable.")
prob_option = click.option("--prob", type=PROBABILITY, default=0.95, metavar="P", help="Of intervals.  [default: 0.95]")
output_options = stacked(  # the keywords of `emit`
    of_option,
    click.option("--event", "events", multiple=True, metavar="EVENT", help="Give its probability. Repeatable."),
    prob_option,
    json_option,
    file_option("--output", "Write the summary, with every group, as CSV or Parquet."),
    plot_option,
    click.option("--over", metavar="COLUMN", help="Let --plot draw each --of as a curve over this input."),
    settings_option("--at", help="For --over: where to hold another input, or its own range, as x=0,10. Repeatable."),
    click.option("--kind", metavar="KIND", help="Of the plot: density, pairs, forest, shrinkage or check."),
    click.option("--scale", metavar="FUNCTION", help="Draw on this scale, such as exp."),
    click.option("--null", type=float, metavar="X", help="Where a forest plot has its line of no effect."),
    click.option("--pooled", metavar="EXPR", help="A forest plot's pooled estimate."),
    file_option("--report", "Write a report as one HTML file."),
    click.option("--title", metavar="TEXT", help="Of the report."),
)


def _strict(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _strict(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def strict_json(value: Any) -> str:
    """Non-finite numbers become "inf", "-inf" and "nan", arrays become lists, and dates become text."""
    return json.dumps(_strict(value), allow_nan=False, default=str)


def write_plot(draw: Callable[..., Any], path: str | None) -> None:
    """What --plot asks for, if it was given."""
    if path is not None:
        from propto.views.plots.sheet import save

        save(draw, path)


def write_curves(
    post: Posterior, path: str | None, of: Sequence[str], over: str, data: Any, prob: float, at: Mapping[str, Any]
) -> None:
    from propto.api.rows.curves import curve_chart_of
    from propto.views.plots.sheet import on_screen

    if path is None or not of:
        raise click.UsageError("--over draws a curve, so it needs --of EXPR and --plot FILE.")
    charts = [[curve_chart_of(post, each, over, data, prob, at)] for each in of]
    write_plot(lambda figure: on_screen(charts, figure), path)


def rows_again(data: str | None, values: Mapping[str, Any]) -> Any:
    """The fit's rows, for a curve. Standard input cannot be read twice."""
    return (values or None) if data in (None, "-") else data


def rows_to_check(post: Posterior, data: str | None, values: Mapping[str, Any], encoding: str) -> dict[str, Any]:
    """The same as the keywords of a check, if all the rows are at hand."""
    own = {name: each for name, each in values.items() if name in post.model.names or name == post.history.weights}
    if data == "-" or not (data or own) or any(type(each).__name__ == "Summary" for each in own.values()):
        return {}
    return {"data": own} if data is None else {"data": data, "encoding": encoding, **own}


def emit(
    post: Posterior,
    *,
    of: tuple[str, ...],
    events: tuple[str, ...],
    prob: float,
    as_json: bool,
    output: str | None,
    plot: str | None,
    report: str | None,
    title: str | None,
    over: str | None,
    at: dict[str, Any],
    data: Any = None,  # those that a curve may show
    checked: Mapping[str, Any] | None = None,  # from `rows_to_check`
    **drawing: Any,
) -> None:
    """Write the files that were asked for, then print the posterior. `drawing` has the options of the plot."""
    from propto.api.results import result_of
    from propto.views.result import as_data, as_text

    drawing = {name: value for name, value in drawing.items() if value is not None}
    if drawing and plot is None:
        raise click.UsageError(f"--{next(iter(drawing))} goes with --plot FILE.")
    if title is not None and report is None:
        raise click.UsageError("--title goes with --report FILE.")
    if over is not None:
        if drawing:
            raise click.UsageError(f"--{next(iter(drawing))} cannot go with --over.")
        write_curves(post, plot, of, over, data, prob, at)
        of, plot = (), None
    elif at:
        raise click.UsageError("--at holds the inputs of a curve, so it needs --plot FILE and --over COLUMN.")
    result = result_of(post, of=of, events=events, prob=prob, every_group=as_json)
    if output is not None:
        from propto.api.frames import write_output

        write_output(post, output, of=of, events=events, prob=prob)
    rows = sum(int(each.rows.sum()) for each in post.joint.reduced.statistics)
    if drawing.get("kind") == "check" and not checked:
        raise click.UsageError(
            "--kind check reads the rows again, so it goes with fit or regress, and a file or --set."
        )
    drawing |= (checked or {}) if drawing.get("kind") == "check" else {"of": of, "prob": prob}
    write_plot(lambda figure: post.plot(figure, **drawing), plot)
    if report is not None:
        more = {
            **(checked if checked and 0 < rows <= _MOST_CHECKED else {}),
            **({} if title is None else {"title": title}),
        }
        post.report(report, of=of, events=events, prob=prob, **more)
    click.echo(strict_json(as_data(result)) if as_json else as_text(result))

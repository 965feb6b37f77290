"""`propto predict`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from propto.cli import inputs, paths
from propto.cli.outputs import file_option, json_option, plot_option, prob_option, rows_again, strict_json, write_curves

if TYPE_CHECKING:
    import polars as pl


def _emit_rows(frame: pl.DataFrame, output: str | None, as_json: bool) -> None:
    from propto.data.files.writing import csv_text, write_table

    if output is not None:
        write_table(frame, output)
    if as_json:
        click.echo(strict_json(frame.to_dicts()))
    elif output is None:
        click.echo(csv_text(frame), nl=False)


@click.command()
@inputs.fit_options
@click.option("--of", "what", required=True, metavar="EXPR", help="A variable, an expression or a new statement.")
@click.option("--rows", type=click.IntRange(min=1), default=1, metavar="N", help="Predict the total of this many.")
@inputs.settings_option("--at", help="An input or a group of the new row. Repeatable.")
@click.option("--each", metavar="FILE", callback=paths.read, help="Give an answer for each of this table's rows.")
@file_option("--output", "Write the answers of --each, as CSV or Parquet.")
@click.option("--over", metavar="FILE", help="Predict the total over this table's rows. With --plot, a column.")
@plot_option
@click.option("--above", type=float, multiple=True, metavar="X", help="Give the chance of more than X. Repeatable.")
@prob_option
@json_option
def command(
    what: str,
    rows: int,
    at: dict[str, Any],
    each: str | None,
    output: str | None,
    over: str | None,
    plot: str | None,
    above: tuple[float, ...],
    prob: float,
    as_json: bool,
    **fitting: Any,
) -> None:
    """Predict a new observation, a total, or each row of a table. With no data, this is the prior predictive.

    \b
    Examples:
      propto predict "p ~ Beta(2, 2); x ~ Bernoulli(p)" --set x=1,1,0,1 --of x --rows 20 --above 15
      propto predict "r[shop] ~ Gamma(2, 1); k ~ Poisson(r[shop] * days)" sales.csv --of k --at shop=North --at days=7
      propto predict life.model tests.csv --of "returns ~ Binomial(units, 1 - exp(-rate * years))" --over fleet.csv
      propto predict dose.model trial.csv --of "expit(a + b * dose)" --each doses.csv --output chances.csv
    """
    from propto.api.prediction import predictive, summary_of
    from propto.api.rows.answers import predict
    from propto.views.result import numbers_data, numbers_text

    if output is not None and each is None:
        raise click.UsageError("--output writes an answer for each row, so it needs --each FILE.")
    if plot is not None and over is None:
        raise click.UsageError("--plot draws a curve, so it needs --over COLUMN.")
    if (each or plot) is not None and (rows > 1 or above or (over is not None and plot is None)):
        raise click.UsageError(
            "--rows, --above and --over FILE are for one total, so they cannot go with --each or --plot."
        )
    post = inputs.fitted(**fitting)
    if over is not None and plot is not None:
        write_curves(post, plot, [what], over, rows_again(fitting["data"], fitting["values"]), prob, at)
        at = {name: value for name, value in at.items() if name != over}
    if each is not None:
        _emit_rows(predict(post, what, each, prob, at), output, as_json)
    if (each or plot) is not None:
        return
    new = predictive(post, what, over, rows, at)
    found = summary_of(new, prob, above, every_group=as_json)
    if as_json:
        notes = {"notes": new.notes} if new.notes else {}
        click.echo(strict_json({each.name: numbers_data(each) for each in found} | notes))
    else:
        click.echo("\n\n".join(numbers_text(each, prob) for each in found))

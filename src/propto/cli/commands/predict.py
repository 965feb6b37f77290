"""`propto predict`."""

from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import json_option, prob_option, strict_json


@click.command()
@inputs.fit_options
@click.option("--of", "what", required=True, metavar="NAME", help="A variable of the model, or a new statement.")
@click.option("--rows", type=click.IntRange(min=1), default=1, metavar="N", help="Predict the total of this many.")
@inputs.settings_option("--at", help="An input or a group of the new row. Repeatable.")
@click.option("--over", metavar="FILE", help="Predict the total over this table's rows.")
@click.option("--above", type=float, multiple=True, metavar="X", help="Give the chance of more than X. Repeatable.")
@prob_option
@json_option
def command(
    what: str,
    rows: int,
    at: dict[str, Any],
    over: str | None,
    above: tuple[float, ...],
    prob: float,
    as_json: bool,
    **fitting: Any,
) -> None:
    """Predict a new observation, or a total of several. With no data, this is the prior predictive.

    \b
    Examples:
      propto predict "p ~ Beta(2, 2); x ~ Bernoulli(p)" --set x=1,1,0,1 --of x --rows 20 --above 15
      propto predict "r[shop] ~ Gamma(2, 1); k ~ Poisson(r[shop] * days)" sales.csv --of k --at shop=North --at days=7
      propto predict life.model tests.csv --of "returns ~ Binomial(units, 1 - exp(-rate * years))" --over fleet.csv
    """
    from propto.api.prediction import predictive, summary_of
    from propto.views.result import numbers_data, numbers_text

    new = predictive(inputs.fitted(**fitting), what, over, rows, at)
    found = summary_of(new, prob, above, every_group=as_json)
    if as_json:
        notes = {"notes": new.notes} if new.notes else {}
        click.echo(strict_json({each.name: numbers_data(each) for each in found} | notes))
    else:
        click.echo("\n\n".join(numbers_text(each, prob) for each in found))

"""`propto estimate`."""

from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import json_option, strict_json


@click.command()
@inputs.fit_options
@click.option("--of", required=True, metavar="EXPR", help="The parameter, or the expression, to estimate.")
@inputs.loss_option
@json_option
def command(of: str, loss: str, as_json: bool, **fitting: Any) -> None:
    """Find the estimate with the least posterior expected loss.

    \b
    Examples:
      propto estimate "r ~ Gamma(2, 1); k ~ Poisson(r)" --set k=4,0,2 --of r --loss "(estimate / r - 1)^2"
      propto estimate shops.model sales.csv --of r --loss "max(estimate - r, 4 * (r - estimate))" --json
    """
    from propto.api.marginal.numbers import numbers_beside
    from propto.views.result import numbers_data, numbers_text

    marginal = inputs.fitted(**fitting)[of]
    best = marginal.estimate(loss)
    columns = {"estimate": best, "expected_loss": marginal.expected_loss(best, loss)}
    found = numbers_beside(marginal, of, columns, every_group=as_json)
    click.echo(strict_json({of: numbers_data(found)}) if as_json else numbers_text(found, 0.95))

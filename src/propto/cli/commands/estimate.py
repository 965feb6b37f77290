"""`propto estimate`."""

from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import json_option, strict_json


@click.command()
@inputs.model_argument()
@inputs.data_argument()
@click.option("--of", required=True, metavar="EXPR", help="The parameter, or the expression, to estimate.")
@click.option(
    "--loss",
    default="quadratic",
    show_default=True,
    help="quadratic, absolute, zero-one, or an expression in estimate.",
)
@inputs.set_option
@inputs.weights_option
@inputs.encoding_option
@inputs.seed_option
@json_option
def command(
    model: str, data: str | None, of: str, loss: str, values: dict[str, Any], as_json: bool, **options: Any
) -> None:
    """Find the estimate with the least posterior expected loss.

    \b
    Examples:
      propto estimate "r ~ Gamma(2, 1); k ~ Poisson(r)" --set k=4,0,2 --of r --loss "(estimate / r - 1)^2"
      propto estimate shops.model sales.csv --of r --loss "max(estimate - r, 4 * (r - estimate))" --json
    """
    from propto.api.losses import summary_of
    from propto.views.result import numbers_data, numbers_text

    found = summary_of(inputs.fitted(model, data, values, **options)[of], loss, every_group=as_json)
    click.echo(strict_json({of: numbers_data(found)}) if as_json else numbers_text(found, 0.95))

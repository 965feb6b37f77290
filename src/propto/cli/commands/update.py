"""`propto update`."""

from functools import partial
from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import emit, output_options


@click.command()
@inputs.state_argument
@inputs.data_argument()
@click.option(
    "--discount", type=click.FloatRange(0, 1), default=1, metavar="D", help="Multiply the earlier rows' weights by D."
)
@click.option("--batch", metavar="NAME", help="Name this batch, so that it cannot be counted twice.")
@inputs.set_option
@inputs.weights_option
@inputs.encoding_option
@output_options
@inputs.seed_option
def command(
    state: str,
    data: str | None,
    discount: float,
    batch: str | None,
    values: dict[str, Any],
    weights: str | None,
    encoding: str,
    seed: int | None,
    **outputs: Any,
) -> None:
    """Add a batch of data to a saved posterior.

    STATE is a file from `propto fit --save`. It is replaced only if the command succeeds, and updates that run at
    once take turns. DATA is a CSV, Parquet or Excel file, a quoted glob, or - for standard input.

    \b
    Examples:
      propto update shop.propto tuesday.csv --batch tuesday
      propto update shop.propto "week/*.parquet" --discount 0.9 --output stores.csv
      propto update coin.propto --set k=5 --set n=20
    """
    from propto.api.saving import updating

    if data is None and not values and discount == 1:
        raise click.UsageError("Give DATA, --set or --discount.")
    table, keywords = inputs.supplied(data, values)
    options = {"discount": discount, "batch": batch, "weights": weights, "encoding": encoding, "seed": seed}
    announce = partial(click.echo, f"Waiting for another update of {state}.", err=True)
    with updating(state, table, announce, **options, **keywords) as post:
        emit(post, **outputs)

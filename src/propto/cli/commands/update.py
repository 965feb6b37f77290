"""`propto update`."""

from functools import partial
from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import emit, output_options


@click.command()
@inputs.state_argument
@inputs.data_options
@click.option(
    "--discount", type=click.FloatRange(0, 1), default=1, metavar="D", help="Multiply the earlier rows' weights by D."
)
@click.option("--batch", metavar="NAME", help="Name this batch, so that it cannot be counted twice.")
@output_options
@inputs.sampling_options
def command(state: str, data: str | None, values: dict[str, Any], **outputs: Any) -> None:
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

    options = {name: outputs.pop(name) for name in ("discount", "batch", "weights", "encoding", "seed")}
    if data is None and not values and options["discount"] == 1:
        raise click.UsageError("Give DATA, --set or --discount.")
    table, keywords = inputs.supplied(data, values, outputs.pop("accuracy"))
    announce = partial(click.echo, f"Waiting for another update of {state}.", err=True)
    with updating(state, table, announce, **options, **keywords) as post:
        emit(post, **outputs)

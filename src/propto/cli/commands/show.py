"""`propto show`."""

from typing import Any

import click

from propto.cli.inputs import state_argument
from propto.cli.outputs import emit, output_options


@click.command()
@state_argument
@output_options
def command(state: str, **outputs: Any) -> None:
    """Print a saved posterior.

    STATE is a file from `propto fit --save`.

    \b
    Examples:
      propto show shop.propto --event "p['B'] > p['A']"
      propto show shop.propto --output stores.csv --json
    """
    from propto.api.saving import load

    emit(load(state), **outputs)

"""`propto explore`."""

import signal
from contextlib import suppress
from typing import Any

import click

from propto.cli.inputs import data_argument, model_argument, set_option
from propto.errors import ProptoError


@click.command()
@model_argument(required=False)
@data_argument
@set_option
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free port]")
@click.option("--browser/--no-browser", default=True, help="Open the page in a browser.  [default: open it]")
def command(model: str | None, data: str | None, values: dict[str, Any], port: int, browser: bool) -> None:
    """Explore a model with sliders, in a browser on this machine.

    MODEL is text or a file, and DATA a file. Without DATA, data are simulated. --set says where a slider starts.

    \b
    Examples:
      propto explore
      propto explore "p ~ Beta(a, a); x ~ Bernoulli(p)" --set a=2
      propto explore model.txt orders.csv --port 5006
    """
    from propto.extras import require

    require("bokeh", "explore", "The explorer")
    from propto.explorer.examples import EXAMPLES, Setup
    from propto.explorer.server import serve

    if data == "-":
        raise ProptoError("The explorer reads DATA again whenever the model is edited, so give a file, not -.")
    if values and not model:
        raise ProptoError("--set needs a MODEL that uses those names.")

    def ready(address: str) -> None:
        click.echo(f"The explorer is at {address} (Ctrl+C stops it)")
        if browser:
            click.launch(address)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the copies of uploads are removed
    with suppress(KeyboardInterrupt):
        serve(Setup(model, values, path=data, file=data) if model else next(iter(EXAMPLES.values())), port, ready)

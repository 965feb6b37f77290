"""`propto explore`."""

import signal
from contextlib import suppress
from functools import partial
from typing import Any

import click

from propto.cli.inputs import data_argument, encoding_option, model_argument, set_option
from propto.errors import ProptoError


@click.command()
@model_argument(required=False)
@data_argument
@set_option
@encoding_option
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="[default: 5117, or if that is taken, any]")
@click.option("--browser/--no-browser", default=True, help="Open the page in a browser.  [default: open it]")
def command(
    model: str | None, data: str | None, values: dict[str, Any], encoding: str, port: int | None, browser: bool
) -> None:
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
    from propto.explorer.server import serve
    from propto.explorer.study import setup_of

    if data == "-":
        raise ProptoError("The explorer reads DATA again whenever the model is edited, so give a file, not -.")
    if values and not model:
        raise ProptoError("--set needs a MODEL that uses those names.")
    if encoding != "utf-8" and not data:
        raise ProptoError("--encoding is that of DATA. For an upload, choose the encoding on the page.")

    def ready(address: str) -> None:
        click.echo(f"The explorer is at {address} (Ctrl+C stops it)")
        if browser:
            click.launch(address)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the copies of uploads are removed
    with suppress(KeyboardInterrupt):
        serve(partial(setup_of, model, data, values, encoding) if model else None, port, ready)

"""`propto elicit`."""

from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import json_option, strict_json


@click.command()
@click.argument("family")
@click.option(
    "--quantile", "quantiles", type=(float, float), multiple=True, metavar="P X", help="A chance P of X or less."
)
@click.option("--mean", type=float, metavar="X")
@click.option("--sd", type=float, metavar="X")
@click.option("--rows", type=float, metavar="N", help="How many rows of data the prior is worth.")
@click.option("--set", "fixed", multiple=True, metavar="NAME=VALUE", help="Fix one of the family's arguments.")
@json_option
def command(
    family: str, quantiles: tuple[tuple[float, float], ...], fixed: tuple[str, ...], as_json: bool, **moments: Any
) -> None:
    """Find the prior in a family that matches your beliefs, and print it as model text.

    \b
    Examples:
      propto elicit Beta --quantile 0.05 0.01 --quantile 0.95 0.08
      propto elicit Gamma --mean 3 --rows 2
      propto elicit StudentT --mean 0 --sd 2 --set df=4
    """
    from propto.api.priors import elicit

    arguments = inputs.read_settings(fixed)
    if len(dict(quantiles)) < len(quantiles):
        raise click.UsageError("Give each chance only one --quantile.")
    if "quantiles" in arguments:
        raise click.UsageError("Give quantiles with --quantile P X.")
    prior = elicit(family, dict(quantiles), **(moments | arguments))
    click.echo(
        strict_json({"prior": prior, "family": prior.family, "arguments": prior.arguments}) if as_json else prior
    )

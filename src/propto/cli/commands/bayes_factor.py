"""`propto bayes-factor`."""

import math
from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import json_option, strict_json


def _from_log(log: float) -> str:
    """The number in four figures, even if no float can hold it."""
    if abs(log) < 700:
        return f"{math.exp(log):.4g}"
    exponent, rest = divmod(log / math.log(10), 1)
    return f"{10**rest:.4g}e{exponent:+.0f}"


@click.command()
@inputs.model_argument("model1")
@inputs.model_argument("model0")
@inputs.data_options
@inputs.sampling_options
@json_option
def command(model1: str, model0: str, data: str | None, values: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Weigh two models of the same data against each other. Above 1, the factor favours MODEL1.

    \b
    Example:
      propto bayes-factor "p ~ Beta(1, 1); k ~ Binomial(20, p)" "p ~ Point(0.5); k ~ Binomial(20, p)" --set k=16
    """
    from propto.api.priors import bayes_factor

    fits = inputs.each_fitted([model1, model0], data, values, **options)
    log = bayes_factor(*fits, log=True)
    if as_json:
        click.echo(strict_json({"bayes_factor": bayes_factor(*fits) if abs(log) < 700 else _from_log(log), "log": log}))
    else:
        favoured = "neither model" if abs(log) < 1e-9 else f"the {'first' if log > 0 else 'second'} model"
        click.echo(f"Bayes factor {_from_log(log)} (log {log:.4f}), in favour of {favoured}")

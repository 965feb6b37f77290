"""`propto bayes-factor`."""

import math
from typing import TYPE_CHECKING, Any

import click

from propto.cli import inputs
from propto.cli.outputs import json_option, strict_json
from propto.errors import ProptoError

if TYPE_CHECKING:
    from propto.api.model import Model


def _names(model: "Model", values: dict[str, Any]) -> set[str]:
    wanted = model.completed(values).wanted
    return {*wanted.variables, *wanted.inputs, *wanted.keys, *(node.name for node, _ in model.blanks)}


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
    from propto.api.model import as_model
    from propto.api.priors import bayes_factor

    if data == "-":
        raise ProptoError("Each model reads the data, so give a file, not standard input.")
    first, second = (_names(as_model(text), values) for text in (model1, model0))
    fits = [
        inputs.fitted(text, data, {name: value for name, value in values.items() if name not in others}, **options)
        for text, others in ((model1, second - first), (model0, first - second))
    ]
    log = bayes_factor(*fits, log=True)
    if as_json:
        click.echo(strict_json({"bayes_factor": bayes_factor(*fits) if abs(log) < 700 else _from_log(log), "log": log}))
    else:
        favoured = "neither model" if abs(log) < 1e-9 else f"the {'first' if log > 0 else 'second'} model"
        click.echo(f"Bayes factor {_from_log(log)} (log {log:.4f}), in favour of {favoured}")

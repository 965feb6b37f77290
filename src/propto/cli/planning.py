"""The options that the commands run before any data share."""

from __future__ import annotations

from typing import Any

import click

from propto.cli import inputs
from propto.cli.outputs import json_option, plot_option

set_option = inputs.settings_option(
    "--set", "values", help="An input of the model: a number, or a list with a value for each row or arm. Repeatable."
)
estimator_options = inputs.stacked(
    click.option("--of", metavar="EXPR", help="What to estimate, if there are several parameters."),
    set_option,
    inputs.seed_option,
    json_option,
    plot_option,
)
study_options = inputs.stacked(  # `event`, `as_json`, and the arguments of `read_study`
    click.argument("model"),
    click.argument("event"),
    click.option("--threshold", default="0.95", show_default=True, metavar="P", help="Or one for each look: P,P."),
    click.option("--truth", multiple=True, metavar="NAME=VALUE", help="A number or a distribution. Repeatable."),
    click.option("--rows", metavar="N", help="The number of rows of each observed variable, or N,N by arm."),
    set_option,
    inputs.seed_option,
    json_option,
)


def read_study(
    model: str, threshold: str, truth: tuple[str, ...], rows: str | None, values: dict[str, Any], seed: int | None
) -> tuple[Any, dict[str, Any]]:
    """The model or the posterior, and the keywords that `power` and `sample_size` share."""
    true: dict[str, Any] = {}
    for each in truth:
        name, _, text = each.partition("=")
        true |= {name.strip(): text} if "(" in text else inputs.read_settings([each])
    values = values if rows is None else {**values, "rows": inputs.read_value(rows)}
    options = {"threshold": inputs.read_value(threshold), "truth": true or None, "inputs": values, "seed": seed}
    if not model.endswith(".propto"):
        return inputs.read_model(model), options
    from propto.api.saving import load

    return load(model), options

"""Checks on the options that the calls made before any data share."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from propto.api.model import Model, as_model
from propto.errors import ProptoError


def checked_count(value: Any, what: str, least: int, most: int = 2**63) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or not least <= value <= most:
        rule = f"{least} or more" if most == 2**63 else f"from {least} to {most:,}"
        raise ProptoError(f"{what} must be a whole number, {rule}, but it is {value!r:.80}.")
    return int(value)


def gathered(inputs: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword values, and those in the mapping `inputs`, whose names may be the same as an option's."""
    if not isinstance(inputs, Mapping | None):
        raise ProptoError(f"inputs maps the model's names to values, but it is {inputs!r:.80}.")
    return {**{str(name): value for name, value in (inputs or {}).items()}, **values}


def completed(model: str | Model, values: Mapping[str, Any]) -> tuple[Model, dict[str, Any]]:
    """The model with any distributions that are passed by keyword written in, and the other values."""
    model = as_model(model)
    priors = {node.name for node, _ in model.blanks}
    return model.completed(values) if priors else model, {n: value for n, value in values.items() if n not in priors}


def checked_seed(seed: Any) -> int:
    return 0 if seed is None else checked_count(seed, "seed", 0)

"""Checks on the options that several calls share."""

from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from propto.errors import ProptoError


def checked_probability(prob: Any, what: str = "prob") -> float:
    if not (isinstance(prob, int | float | np.number) and 0 < prob < 1):
        raise ProptoError(f"{what} must lie between 0 and 1, as 0.95 does, but it is {prob!r}.")
    return float(prob)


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


def checked_seed(seed: Any) -> int:
    return 0 if seed is None else checked_count(seed, "seed", 0)


class Accuracy(float):
    """The option, given where it cannot be taken for data of that name."""


def without_accuracy(values: Mapping[str, Any], names: Collection[Any]) -> tuple[dict[str, Any], float | None]:
    """Keyword values, and the option `accuracy` from among them. It stays as data if it is among a model's `names`."""
    rest, accuracy = dict(values), values.get("accuracy")
    if "accuracy" in names and accuracy is not None and not isinstance(accuracy, Accuracy):
        return rest, None
    if rest.pop("accuracy", None) is None:
        return rest, None
    if not (isinstance(accuracy, Real) and 0 < float(accuracy) < 1):
        raise ProptoError(f"accuracy is an error in posterior sds, between 0 and 1 as 0.01 is, not {accuracy!r:.80}.")
    return rest, Accuracy(accuracy)


def checked_texts(value: Any, what: str) -> list[str]:
    """One text, or several."""
    listed = list(value) if isinstance(value, list | tuple | set) else [] if value is None else [value]
    if not all(isinstance(each, str) for each in listed):
        raise ProptoError(f"{what} takes text, or a list of texts as in {what}=['a', 'b'], not {value!r:.80}.")
    return listed


def refuse_unknown(options: Mapping[str, Any], known: str) -> None:
    if options:
        raise ProptoError(f"There is no option {next(iter(options))}. There are {known}.")

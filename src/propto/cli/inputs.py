"""The arguments and options by which commands take a model and data."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Callable, Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from propto.cli import paths
from propto.errors import DataError, ModelError, ProptoError

if TYPE_CHECKING:
    from propto.api.posterior import Posterior

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_WHOLE = re.compile(r"[+-]?\d{1,18}", re.ASCII)
_PADDED = re.compile(r"0\d+")
_ENTRY = re.compile(r"""\s*("[^"]*"|'[^']*'|[^\[\],\s][^\[\],]*)""")
_SUMMARY = re.compile(r"(?:pp\.)?Summary\s*\((.*)\)", re.IGNORECASE | re.DOTALL)
_DISTRIBUTION = re.compile(r"([A-Za-z_]+)\(.*\)", re.DOTALL)
_SETTING = re.compile(r"\s*(?:`([^`]+)`|([^=]*[^=\s]))\s*=(.*)", re.DOTALL)
_WORDS = {"": None, "true": True, "false": False}
_OPTIONS = ("weights", "seed", "encoding", "discount", "batch")


def read_model(text: str) -> str:
    """The text of the file of that name, or else the text itself."""
    if not os.path.exists(text):
        if "~" not in text:
            raise ModelError(f"There is no file {text}, and it is not model text such as 'p ~ Beta(1, 1)'.")
        return text
    try:
        return Path(text).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ModelError(f"Cannot read {text}: {error.strerror}.") from None
    except UnicodeError:
        raise ModelError(f"{text} is not a model: a model file is UTF-8 text.") from None


def read_value(text: str) -> Any:
    """A number, a label, a column `1,,0` (a blank is missing), an array in brackets, a Summary or a distribution."""
    text = text.strip()
    if summary := _SUMMARY.fullmatch(text):
        return _summary(summary[1])
    if (call := _DISTRIBUTION.fullmatch(text)) and _is_distribution(call[1]):
        return text
    try:
        if text.startswith("["):
            return json.loads(_ENTRY.sub(lambda entry: json.dumps(_cell(entry[1])), text))
        cells = next(csv.reader([text], skipinitialspace=True, strict=True)) or [""]
    except (ValueError, RecursionError, csv.Error):
        raise DataError(f"Cannot read {text:.80}. Write a number, 1,1,0,1 or [[1, 0], [0, 1]].") from None
    return _cell(cells[0]) if len(cells) == 1 else _column([cell.strip() for cell in cells])


def _is_distribution(name: str) -> bool:
    from propto.model.distributions.signatures import distribution_name

    return distribution_name(name) is not None


def _column(cells: list[str]) -> list[Any]:
    """Labels stay as they are written if one has a leading zero, or if the column starts with text."""
    values = [_cell(cell) for cell in cells]
    first = next((value for value in values if value is not None), None)
    if isinstance(first, str) or any(map(_PADDED.fullmatch, cells)):
        return [value if isinstance(value, str | None) else cell for value, cell in zip(values, cells, strict=True)]
    return values


def _cell(text: str) -> Any:
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if _NUMBER.fullmatch(text):
        return int(text) if _WHOLE.fullmatch(text) else float(text)
    return _WORDS.get(text.lower(), text)


def _summary(arguments: str) -> Any:
    from dataclasses import fields

    from propto.data.summary import Summary

    given = read_settings([each for each in arguments.split(",") if each.strip()])
    known = [field.name for field in fields(Summary)]
    if unknown := [name for name in given if name not in known]:
        raise DataError(f"Summary takes {', '.join(known)}, but not {unknown[0]}.")
    return Summary(**given)


def read_settings(settings: tuple[str, ...] | list[str]) -> dict[str, Any]:
    """From texts like `name=value`, with each value read by `read_value`."""
    values = {}
    for setting in settings:
        if not (match := _SETTING.fullmatch(setting)):
            raise ProptoError(f"Expected name=value, as in n=5, but found {setting.strip():.80}.")
        name = match[1] or match[2]
        if name in values:
            raise ProptoError(f"{name} is set twice. For a column, write {name}=1,1,0,1.")
        values[name] = read_value(match[3])
    return values


def supplied(data: str | None, values: dict[str, Any], accuracy: float | None = None) -> tuple[Any, dict[str, Any]]:
    """DATA, --set and --accuracy as the library's data and keywords. Names that are options must go in a mapping."""
    from propto.api.options import Accuracy

    option = {} if accuracy is None else {"accuracy": Accuracy(accuracy)}
    clashing = {name: value for name, value in values.items() if name in _OPTIONS or name in option}
    if clashing and data is not None:
        raise ProptoError(f"--set cannot give {', '.join(clashing)} beside DATA. Use another name in the model.")
    return clashing or data, {name: value for name, value in values.items() if name not in clashing} | option


def fitted(model: str, data: str | None, values: dict[str, Any], **options: Any) -> Posterior:
    """The fit that the arguments ask for. `options` are any of weights, encoding, seed and accuracy."""
    from propto.api.model import fit

    table, keywords = supplied(data, values, options.pop("accuracy", None))
    return fit(model, table, **options, **keywords)


def each_fitted(models: Sequence[str], data: str | None, values: dict[str, Any], **options: Any) -> list[Posterior]:
    """Several models of the same data. Each is spared the values that only the others use."""
    from propto.api.model import as_model

    if data == "-":
        raise ProptoError("The data are read more than once, so give a file, not standard input.")
    names = [{*m.completed(values).names, *(node.name for node, _ in m.blanks)} for m in map(as_model, models)]
    spared = [set().union(*names) - own for own in names]
    return [
        fitted(text, data, {name: value for name, value in values.items() if name not in others}, **options)
        for text, others in zip(models, spared, strict=True)
    ]


def stacked(*decorators: Decorator) -> Decorator:
    """Several arguments and options as one decorator."""
    return lambda command: reduce(lambda done, each: each(done), reversed(decorators), command)


def settings_option(*names: str, help: str) -> Decorator:
    """The command receives the values by name."""
    return click.option(
        *names, multiple=True, metavar="NAME=VALUE", callback=lambda *got: read_settings(got[2]), help=help
    )


def model_argument(name: str = "model", required: bool = True) -> Decorator:
    """Text or a file. The command receives the text."""
    return click.argument(
        name, required=required, callback=lambda *given: (text := paths.read(*given)) and read_model(text)
    )


data_argument = click.argument("data", required=False, callback=paths.read)  # a file, a glob or `-`
state_argument = click.argument("state", callback=paths.read)
set_option = settings_option(
    "--set",
    "values",
    help="A number, a column (x=1,1,0,1), a vector (a=[1,2]) or x=Summary(n=5, mean=9.1, sd=0.4). Repeatable.",
)
encoding_option = click.option(
    "--encoding", default="utf-8", show_default=True, metavar="NAME", help="The encoding of a text file."
)
reading_options = stacked(
    set_option,
    click.option("--weights", metavar="COLUMN", help="The column that weights each row."),
    encoding_option,
)
data_options = stacked(data_argument, reading_options)
seed_option = click.option("--seed", type=click.IntRange(min=0), metavar="N", help="Matters only where it samples.")
sampling_options = stacked(
    seed_option,
    click.option("--accuracy", type=float, metavar="SD", help="The largest sampling error to accept, in posterior sd."),
)
fit_options = stacked(model_argument(), data_options, sampling_options)  # the arguments of `fitted`
loss_option = click.option(
    "--loss", default="quadratic", show_default=True, help="quadratic, absolute, zero-one or an expression in estimate."
)

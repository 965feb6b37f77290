"""The Python and the command that reproduce what is on screen."""

from __future__ import annotations

import csv
import io
import keyword
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from propto.data import Summary
from propto.language import parse, written_lines

_OPTIONS = frozenset({"weights", "seed", "encoding"})  # a model's name must not pass for one
_MOST_WRITTEN = 1000  # rows


class Recipe(NamedTuple):
    python: str
    command: str


class Origin(NamedTuple):
    """The file that some columns are from."""

    file: str
    encoding: str
    rows: int
    given: Mapping[str, Any]  # the columns that were set beside it


class _Code(str):
    """Text that stands for itself, in Python and in a command."""

    def __repr__(self) -> str:
        return str(self)


def _plain(value: Any) -> Any:
    if isinstance(value, Summary):
        return _Code(f"pp.Summary({arguments({k: v for k, v in asdict(value).items() if v is not None})[2:]})")
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float):
        return None if value != value else int(value) if abs(value) < 1e15 and value % 1 == 0 else value
    return value


def _setting(name: str, value: Any) -> str:
    value = _plain(value)
    if not isinstance(value, list):
        return f"{name}={value}"
    if len(value) < 2 or isinstance(value[0], list):
        return f"{name}={value}"
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(value)
    return f"{name}={text.getvalue()}"


def arguments(values: Mapping[str, Any]) -> str:
    """Keyword arguments, each after a comma."""
    plain = {name: _plain(value) for name, value in values.items()}
    if all(name.isidentifier() and not keyword.iskeyword(name) for name in plain):
        return "".join(f", {name}={value!r}" for name, value in plain.items())
    return f", **{plain!r}"


def recipe(
    text: str,
    lines: Sequence[str],
    verb: str,
    values: Mapping[str, Any],
    options: Sequence[str] = (),
    operands: Sequence[str] = (),
) -> Recipe:
    """`lines` follow the definition of `model`. In the command, `operands` follow the model, and `values` are set."""
    model = "; ".join(written_lines(parse(text)))
    words = [model, *operands]
    options = [*options, *(word for name, value in values.items() for word in ("--set", _setting(name, value)))]
    words = [*options, "--", *words] if any(word.startswith("-") for word in words) else [*words, *options]
    imports = ["from math import inf"] * any(re.search(r"[\[ =-]inf\b", line) for line in lines)
    python = "\n".join([*imports, "import propto as pp", "", f"model = {model!r}", *lines])
    return Recipe(python, shlex.join(["propto", verb, *words]))


def fitting(
    text: str,
    inputs: Mapping[str, Any],
    columns: Mapping[str, Any],
    origin: Origin | None,
    of: str,
    sizes: Sequence[int] = (),
    more: Sequence[str] = (),
) -> Recipe:
    """One fit and its plot, or with `sizes`, in Python, the estimate after each of those numbers of rows.

    A file is named, and any other data are written out. So are a file's first rows, unless they are many: then a
    weight of 0 leaves the others out, which no command can do.
    """
    rows = max(map(len, columns.values()), default=0)
    is_whole = origin is not None and rows == origin.rows
    if origin and (rows > _MOST_WRITTEN or (is_whole and not sizes)):
        encoding = {"encoding": origin.encoding} if origin.encoding != "utf-8" else {}
        first = f", weights=[1] * n + [0] * ({origin.rows} - n)" * bool(sizes or not is_whole)
        lines = [f"n = {rows}"] * bool(first and not sizes)
        data = f"{origin.file!r}{arguments({**inputs, **origin.given, **encoding})}{first}"
    else:
        apart = {name: _plain(value) for name, value in inputs.items() if name in _OPTIONS}
        lines = [f"data = {_plain({**columns} if sizes else {**columns, **apart})!r}"]
        data = (
            "{name: column[:n] for name, column in data.items()}" + f" | {apart!r}" * bool(apart) if sizes else "data"
        )
        data += arguments({name: value for name, value in inputs.items() if name not in apart})
    fit = f"post = pp.fit(model, {data})"
    if sizes:
        lines += [
            f"for n in {list(sizes)}:",
            f"    {fit}",
            f"    print(n, post[{of!r}].mean(), post[{of!r}].interval())",
        ]
    else:
        lines += [fit, "print(post)", *more, f"post[{of!r}].plot()"]
    plot = ["--plot", "posterior.png"]
    if origin and is_whole:
        options = ["--encoding", origin.encoding] * (origin.encoding != "utf-8") + plot
        return recipe(text, lines, "fit", {**inputs, **origin.given}, options, [origin.file])
    if rows > _MOST_WRITTEN:
        return recipe(text, lines, "fit", {})._replace(command="")
    return recipe(text, lines, "fit", {**inputs, **columns}, plot)

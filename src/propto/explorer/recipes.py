"""The Python and the command that reproduce what is on screen."""

from __future__ import annotations

import csv
import io
import keyword
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from propto.language import parse, written_lines

_OPTIONS = frozenset({"weights", "seed", "encoding"})  # a model's name must not pass for one


class Recipe(NamedTuple):
    python: str
    command: str


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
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


def recipe(text: str, lines: Sequence[str], verb: str, values: Mapping[str, Any], words: Sequence[str] = ()) -> Recipe:
    """`lines` follow the definition of `model`. `words` follow the model in the command, and then `values` do."""
    model = "; ".join(written_lines(parse(text)))
    settings = [word for name, value in values.items() for word in ("--set", _setting(name, value))]
    python = "\n".join(["import propto as pp", "", f"model = {model!r}", *lines])
    return Recipe(python, shlex.join(["propto", verb, model, *words, *settings]))


def fitting(
    text: str,
    inputs: Mapping[str, Any],
    columns: Mapping[str, Any],
    file: str | None,
    of: str,
    sizes: Sequence[int] = (),
) -> Recipe:
    """One fit and its plot, or with `sizes`, in Python, the estimate after each of those numbers of rows."""
    data = {name: _plain(value) for name, value in columns.items()}
    apart = {name: _plain(value) for name, value in inputs.items() if name in _OPTIONS and not file}
    keywords = arguments({name: value for name, value in inputs.items() if name not in apart})
    if file:
        lines = [f"post = pp.fit(model, {file!r}{keywords}{arguments(columns)})"]
    elif not sizes:
        lines = [f"data = {data | apart!r}", f"post = pp.fit(model, data{keywords})"]
    else:
        first = "{name: column[:n] for name, column in data.items()}" + f" | {apart!r}" * bool(apart)
        lines = [f"data = {data!r}", f"for n in {list(sizes)}:", f"    post = pp.fit(model, {first}{keywords})"]
        lines.append(f"    print(n, post[{of!r}].mean(), post[{of!r}].interval())")
    lines += [] if sizes else ["print(post)", f"post[{of!r}].plot()"]
    return recipe(text, lines, "fit", {**inputs, **columns}, [*filter(None, [file]), "--plot", "posterior.png"])

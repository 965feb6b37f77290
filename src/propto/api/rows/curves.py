"""A curve and its band over one input: `Posterior.plot(of=, over=)`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product, repeat
from typing import Any

import numpy as np

from propto.algebra.build import ZERO
from propto.api.fitted import Fitted
from propto.api.guard import guarded
from propto.api.options import checked_probability, checked_texts
from propto.api.rows.answers import answers, gaps, new_rows
from propto.arrays import Array
from propto.data.columns import Column
from propto.data.source import columns_in
from propto.decision.predictive.inputs import cells
from propto.decision.predictive.new_rows import Opened
from propto.errors import ProptoError
from propto.inference.processes.markov import is_whole
from propto.language import parse_expression, written
from propto.language.syntax import Call, Name, Node, near_miss, walk
from propto.numerics.special.elementary import MICROSECONDS_A_DAY
from propto.views.figures.chart import Axis, Chart
from propto.views.figures.curves import Curve, curve_chart

_POINTS, _POINTS_OF_MANY = 200, 40
_FEW_CURVES, _MOST_CURVES = 4, 24
_LINKS = ("exp", "expit", "Phi")


def curve_charts(
    post: Fitted, of: str | Sequence[str] = (), over: str = "", data: Any = None, prob: float = 0.95, **held: Any
) -> list[list[Chart]]:
    """A chart for each expression. `held` may give `over` its range, and the other inputs their values or labels."""
    if not (texts := checked_texts(of, "of")) or not isinstance(over, str):
        raise ProptoError("A curve needs an expression and an input's name, as in plot(of='a + b * x', over='x').")
    return [[curve_chart_of(post, text, over, data, checked_probability(prob), held)] for text in texts]


@guarded
def curve_chart_of(post: Fitted, of: str, over: str, data: Any, prob: float, held: Mapping[str, Any]) -> Chart:
    new = new_rows(post, of)
    if over not in new.needs:
        uses = near_miss(over, new.needs) or (f" It uses {', '.join(new.needs)}." if new.needs else "")
        raise ProptoError(f"{of} does not depend on an input {over}.{uses}")
    seen = None if data is None else new.opened(data, {}, None, None)
    wanted, others = (
        new.opened(None, {}, None, None).source.wanted,
        {name: value for name, value in held.items() if name != over},
    )
    if (over in wanted.keys and over not in wanted.ordered) or (
        over in wanted.texts and over not in wanted.may_be_dates
    ):
        raise ProptoError(f"{over} holds labels, so there is no curve over it. predict gives an answer for each.")
    levels, labelled = {}, {*wanted.keys, *wanted.texts}
    for name in (name for name in new.needs if name != over):
        if name in others and np.ndim(others[name]) == 1 and not _is_vector(post, name):
            levels[name] = list(others.pop(name))
        elif name not in others and name in labelled:
            levels[name] = _labels(post, name, seen)
        elif name not in others and not {name, f"{name}[0]"} & post.joint.reduced.scalars.keys():
            raise ProptoError(f"{of} also depends on {name}. Say where to hold it, with {name}=.")
    sets = list(product(*levels.values()))
    if not 0 < len(sets) <= _MOST_CURVES:
        raise ProptoError(
            f"That would be {len(sets):,} curves, but from 1 to {_MOST_CURVES} can be drawn. "
            f"Choose some with {next(iter(levels))}=[...]."
        )
    ends = held.get(over, None if seen else _fitted_ends(post, over))
    x, are_dates = _range(over, ends, seen, _POINTS if len(sets) <= _FEW_CURVES else _POINTS_OF_MANY)
    x = _in_steps(post, over, x)
    grid: dict[str, Any] = {name: [each[place] for each in sets for _ in x] for place, name in enumerate(levels)}
    grid[over] = np.tile((x * MICROSECONDS_A_DAY).astype("M8[us]") if are_dates else x, len(sets))
    fixed = {name: np.tile(v, (len(grid[over]), 1)) for name, v in others.items() if _is_matrix(post, name)}
    mean, _, lower, upper = answers(post, of, None, prob, others | fixed | grid).numbers.reshape(4, len(sets), len(x))
    settings = [dict(zip(levels, each, strict=True)) for each in sets]
    curves = list(map(Curve, map(_written, settings), repeat(x), mean, lower, upper))
    dots = []
    values = _observations(post, of, over, data) if seen and over in seen.columns else None
    if seen and values is not None and _overlap(values, np.array([lower, upper])):
        own = [{name: v for name, v in (others | each).items() if name in labelled} for each in settings]
        dots = [_dots(seen, over, values, each) for each in (own if labelled & levels.keys() else own[:1])]
    title = _written({name: value for name, value in others.items() if name in new.needs})
    return curve_chart(of, replace(Axis.around(over, x), dates=are_dates), curves, dots, prob, title)


def _in_steps(post: Fitted, over: str, x: Array) -> Array:
    """The points moved to whole steps from the labels, if a Markov process has all its labels at such steps."""
    for each in post.joint.plan.structure.parameters:
        if each.is_lag and each.keys[-1] == over and len(positions := post.joint.labels(each.keys).positions):
            steps = np.unique(np.rint(x - positions[0]))
            if is_whole(positions - positions[0]).all() and len(steps) > 1:
                return np.asarray(positions[0] + steps)
    return x


def _overlap(values: Array, band: Array) -> bool:
    """Observations that all lie to one side of the whole band are on another scale."""
    return bool((values >= band.min()).any() and (values <= band.max()).any())


def _written(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def _is_vector(post: Fitted, name: str) -> bool:
    return f"{name}[0]" in post.joint.plan.structure.symbols


def _is_matrix(post: Fitted, name: str) -> bool:
    return _is_vector(post, name) and name not in post.model.wanted.constants


def _labels(post: Fitted, name: str, seen: Opened | None) -> list[Any]:
    """Those in the data, or else those of the fit."""
    if seen and name in seen.columns:
        values, missing = cells(seen.columns[name], [name])
        return list(np.unique(values[~missing]).tolist())
    for parameter in post.joint.plan.structure.parameters:
        if name in parameter.keys:
            return list(np.unique(post.joint.labels(parameter.keys).columns[parameter.keys.index(name)]).tolist())
    raise ProptoError(f"Give the labels of {name} to draw, as in {name}=['A', 'B'], or pass data=.")


def _fitted_ends(post: Fitted, over: str) -> Array | None:
    """The first and last labels, if a process runs along this key."""
    for each in post.joint.plan.structure.parameters:
        if each.process and each.keys[-1] == over and (labels := post.joint.labels(each.keys)).size:
            return labels.columns[-1][[labels.positions.argmin(), labels.positions.argmax()]]
    return None


def _range(over: str, ends: Any, seen: Opened | None, count: int) -> tuple[Array, bool]:
    """Evenly spaced values, and whether they are dates, which are in days."""
    column: Column | None = seen.columns.get(over) if seen else None
    if ends is not None:
        shape, (column, *_) = columns_in(over, ends)
        if shape != (2,):
            raise ProptoError(f"Give the range of {over} as (lower, upper), not as {ends!r:.80}.")
    if column is None:
        raise ProptoError(f"A fit does not keep its rows, so pass data=, or a range as in {over}=(0, 10).")
    column.as_days = bool(column.holds_dates())
    values, missing = cells(column, ())
    if missing.all() or not 0 < np.ptp(values := values[~missing]) < np.inf:
        raise ProptoError(f"A curve needs two different, finite values of {over}.")
    return np.linspace(values.min(), values.max(), count), column.as_days


def _observations(post: Fitted, of: str, over: str, data: Any) -> Array | None:
    """Each row's observed value, on the curve's scale. None if no one variable is both on it and depends on `over`."""
    structure, outline = post.joint.plan.structure, post.model.outline
    new = new_rows(post, of)
    own = next((each.name for each in structure.observations if each.name == new.name), None)
    users = [each.name for each in structure.observations if over in (*outline.needs(each.name), *each.keys)]
    names = [own] if own else users
    if len(names) != 1 or names[0] not in structure.distributions:
        return None
    statement, call = outline.statements[names[0]], outline.calls[names[0]]
    value = written(statement.observed or Name(statement.place, statement.name, backticks=True))
    if not own:
        if _is_call(statement.observed, "log") and _is_call(parse_expression(of), "exp"):
            value = f"exp({value})"
        parts = [node for name in _quantities(post, of) for node in walk(outline.statements[name].value)]
        parts += walk(parse_expression(of))
        mean = structure.distributions[names[0]].mean or ZERO
        if any(e.op in _LINKS for e in mean.walk()) and not any(
            isinstance(n, Call) and n.name in _LINKS for n in parts
        ):
            return None
        if call.name in ("Binomial", "BetaBinomial"):
            trials = call.keywords["n"]
            if {node.name for node in walk(trials) if isinstance(node, Name)}.isdisjoint(new.needs):
                value = f"({value}) / ({written(trials)})"
    if statement.name in post.model.wanted.texts:
        return None
    found = answers(post, f"({value}) + 0", data, 0.5, {}).numbers[0]
    if statement.condition:
        found[answers(post, f"({written(statement.condition)}) + 0", data, 0.5, {}).numbers[0] == 0] = np.nan
    return np.asarray(found)


def _is_call(node: Node | None, name: str) -> bool:
    return isinstance(node, Call) and node.name == name


def _quantities(post: Fitted, of: str) -> list[str]:
    """Those that the expression uses, directly or not."""
    outline = post.model.outline
    used = {node.name for node in walk(parse_expression(of)) if isinstance(node, Name)}
    for name in reversed(outline.order):
        if name in used and name not in outline.calls:
            used.update(outline.mentions[name])
    return [name for name in outline.order if name in used and name not in outline.calls]


def _dots(seen: Opened, over: str, values: Array, labels: Mapping[str, Any]) -> tuple[Array, Array]:
    """Those of the rows that have these labels."""
    chosen = np.isfinite(values) & ~gaps(seen)
    for name, label in labels.items():
        if name in seen.columns:
            chosen &= seen.columns[name].equals(str(label)) == 1
    across = replace(seen.columns[over], as_days=bool(seen.columns[over].holds_dates()))
    return np.broadcast_to(cells(across, ())[0], seen.length)[chosen], values[chosen]

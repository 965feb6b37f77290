"""Plots and the report."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from propto.api.fitted import Fitted, expressions_of, names_of
from propto.api.options import checked_probability, checked_texts, refuse_unknown
from propto.api.results import result_of
from propto.errors import ProptoError
from propto.language.writing import written_name
from propto.marginals.own_intervals import grouped_in
from propto.model.structure import Shape
from propto.views.figures.chart import Chart, caption_of
from propto.views.figures.forest import MOST_STUDIES, Forest, pooled_query
from propto.views.figures.groups import MOST_NAMED
from propto.views.figures.overview import Shown, overview
from propto.views.figures.sensitivity import group_sensitivity, sensitivity_charts
from propto.views.plots.sheet import on_screen, svg, writing

if TYPE_CHECKING:
    from propto.views.steps import Step

MOST_DERIVED = 4
_MOST_FIGURES = 8
_quietly = np.errstate(all="ignore")


@_quietly
def charts_of(
    post: Fitted,
    of: str | Sequence[str] = (),
    kind: str | None = None,
    prob: float = 0.95,
    prior: bool = True,
    scale: str | None = None,
    null: float | bool | None = None,
    pooled: str | None = None,
    **unknown: Any,
) -> list[list[Chart]]:
    """Rows of charts of the parameters, or of the expressions `of`. `kind` is one of `overview.KINDS`."""
    refuse_unknown(unknown, "ax, of, kind, prob, prior, scale, null and pooled")
    if null is not None or pooled is not None:
        if kind not in (None, "forest"):
            raise ProptoError(f"null= and pooled= go with kind='forest', but kind is {kind!r}.")
        kind = "forest"
    names = expressions_of(post, checked_texts(of, "of")) or _unasked(post, kind, scale)
    if not names:
        raise ProptoError("The model has no parameters to draw.")
    names = [_scaled(post, name, scale) for name in names]
    shown = [Shown(name, post[name].law, post[name].query) for name in names]
    centre = None if pooled is None else post[_scaled(post, pooled, scale)].query
    if centre and (centre.keys or not any(each.query.keys for each in shown)):
        raise ProptoError(f"pooled= is one number to draw under groups, as in of='theta', pooled='mu', not {pooled}.")
    if null is not None and not (isinstance(null, Real) and np.isfinite(float(null))):
        raise ProptoError(f"null must be a finite number, or False for no line, but it is {null!r:.80}.")
    return overview(post.joint, shown, kind, checked_probability(prob), prior, Forest(null, centre))


def _scaled(post: Fitted, text: str, scale: str | None) -> str:
    if scale is None:
        return text
    if not (isinstance(scale, str) and scale.isidentifier()):
        raise ProptoError(f"scale is a function's name, such as 'exp', not {scale!r:.80}. Give an expression as of=.")
    post[text]  # a mistake in it is shown as it was written
    is_name = text in post.joint.plan.structure.named and not text.endswith("]")
    return f"{scale}({written_name(text) if is_name else text})"


def _unasked(post: Fitted, kind: str | None, scale: str | None) -> list[str]:
    """The parameters. On a scale, only those that may have either sign, if there are any."""
    names = _parameters(post)
    if kind == "forest":
        names = _with_studies(post, names)
    named = post.joint.plan.structure.named
    return [name for name in names if scale is not None and not named[name].value.nonnegative] or names


def _with_studies(post: Fitted, names: list[str]) -> list[str]:
    """Grouped effects stand in for the shared parameters that their pooled and new rows show.

    Deviations about 0, as in `theta = mu + z[trial]`, give way to the quantity that makes effects of them.
    """
    joint = post.joint
    parameters, effects = {each.name: each for each in joint.plan.structure.parameters}, set[str]()
    for name in sorted(expressions_of(post, names_of(post)), key=lambda each: each not in parameters):
        query = joint.analysis.query(name)
        grouped = [each.name for each in grouped_in(joint, query)]
        if len(grouped) != 1 or grouped[0] in effects or grouped[0] not in names:
            continue
        if pooled_query(joint, query) and joint.labels(query.keys).size <= MOST_STUDIES:
            effects.add(grouped[0])
            above = query.value.free.union(*[piece.log_density.free for piece in parameters[grouped[0]].pieces])
            shared = {each for each in above & parameters.keys() if not parameters[each].keys}
            names = [name if each == grouped[0] else each for each in names if each not in shared]
    return names


def _parameters(post: Fitted) -> list[str]:
    """In the order of the model's text. Of very many, the first."""
    names = expressions_of(post, names_of(post))
    return [name for name in names if name in post.joint.analysis.names][:MOST_NAMED]


@_quietly
def plot_sensitivity(posts: Sequence[Fitted], labels: list[str], of: Sequence[str], prob: float, ax: Any) -> Any:
    """The figure, with a row for each quantity. One axes gets the first chart."""
    first, sheet = posts[0], []
    for name in (expressions_of(first, of) or _parameters(first))[:_MOST_FIGURES]:
        laws, keys = [post[name].law for post in posts], first[name].query.keys
        if keys:
            sheet.append([group_sensitivity(name, labels, laws, first.joint.labels(keys))])
        else:
            sheet.append(sensitivity_charts(name, labels, laws, prob))
    return on_screen([sheet[0][:1]] if isinstance(ax, Axes) else sheet, ax)


def derivation_steps(post: Fitted) -> list[Step]:
    """For data of the shape that the fit had: one row or many, with the same inputs varying by row."""
    from propto.derivation.problem import Setting
    from propto.derivation.working import Working
    from propto.views.derivation import Telling

    structure, wanted = post.joint.plan.structure, post.model.wanted
    if len(structure.parameters) > MOST_DERIVED:
        raise ProptoError(f"The derivation is shown for models with at most {MOST_DERIVED} parameters.")
    columns = [name for each in structure.observations for name in each.columns if name in wanted.inputs]
    is_single = {int(each.rows.max(initial=0)) for each in post.joint.reduced.statistics} == {1}
    observed = [each.name for each in structure.observations]
    shapes = {name: Shape("column") for name in (*columns, *observed) if name not in wanted.vectors}
    working = Working(Setting.of(post.model.statements, shapes, 1 if is_single else None))
    targets = {each.name: each.symbol for each in working.setting.structure.parameters}
    return Telling(working, post.model.outline.jeffreys).all(targets)


def report(
    post: Fitted,
    path: str | Path,
    of: str | Sequence[str] = (),
    events: str | Sequence[str] = (),
    prob: float = 0.95,
    title: str = "Posterior report",
    data: Any = None,
    **values: Any,
) -> None:
    """`of` and `events` add expressions and probabilities. The fit's `data`, with any keywords, add its check."""
    from propto.api.checking.pictures import check_sheet
    from propto.api.checking.rows import OwnRows
    from propto.views.report import report_page

    refuse_unknown({} if data is not None else values, "of, events, prob, title and data")
    rows = None if data is None else OwnRows(post, data, None, values)
    result = result_of(post, of=checked_texts(of, "of"), events=checked_texts(events, "events"), prob=prob)
    parameters = _parameters(post)
    others = [each.name for each in result.parameters if each.name not in post.joint.analysis.names]
    figures: list[tuple[str, str]] = []
    subject = "posterior" if post.joint.plan.structure.observations else "prior"
    notes, steps = [], []
    for names in [parameters, *([name] for name in others[:_MOST_FIGURES])]:
        try:
            sheet = charts_of(post, names, prob=prob)
            caption = f"The {subject} of {', '.join(names)}. {caption_of(sheet)}"
            figures.append((svg(sheet, salt=str(len(figures))), caption))
        except ProptoError as refusal:
            notes.append(f"There is no figure of {', '.join(names)}. {refusal}")
    try:
        for charts in check_sheet(rows) if rows else ():
            figures.append((svg([charts], salt=str(len(figures))), f"A check of the fit. {caption_of([charts])}"))
    except ProptoError as refusal:
        notes.append(f"There is no check of the fit. {refusal}")
    if post.method == "closed form" and post.joint.plan.structure.observations:
        with suppress(ProptoError):
            steps = derivation_steps(post)
    page = report_page(str(title), post.model.text, post.history.files, result, figures, notes, steps)
    with writing(path) as file:
        file.write_text(page, encoding="utf-8")

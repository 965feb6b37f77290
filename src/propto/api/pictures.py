"""Plots and the report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from propto.api.marginal import Marginal, checked_probability
from propto.api.results import expressions_of, names_of, result_of
from propto.arrays import Array
from propto.data.source import columns_in
from propto.errors import ProptoError
from propto.views.figures.chart import Chart
from propto.views.figures.density import law_chart
from propto.views.figures.groups import MOST_NAMED
from propto.views.figures.overview import Shown, overview
from propto.views.figures.planning import consistency_charts, paths_chart, risk_chart
from propto.views.figures.prediction import predictive_chart
from propto.views.figures.sensitivity import group_sensitivity, sensitivity_charts
from propto.views.plots.sheet import on_axes, on_screen, save, svg, writing

if TYPE_CHECKING:
    from propto.api.planning.consistency import Consistency
    from propto.api.planning.risk import Risk
    from propto.api.posterior import Posterior
    from propto.api.sensitivity import Sensitivity
    from propto.views.steps import Step

_MOST_DERIVED = 4
_MOST_FIGURES = 8
_quietly = np.errstate(all="ignore")


def _shown(marginal: Marginal) -> Shown:
    return Shown(marginal.name, marginal.law, marginal.query)


@_quietly
def charts_of(
    post: Posterior,
    of: str | Sequence[str] = (),
    kind: str | None = None,
    prob: float = 0.95,
    prior: bool = True,
    **unknown: Any,
) -> list[list[Chart]]:
    """Rows of charts of the parameters, or of the expressions `of`. `kind` is one of `overview.KINDS`."""
    _refuse(unknown, "ax, of, kind, prob and prior")
    names = expressions_of(post, _listed(of)) or _parameters(post)
    if not names:
        raise ProptoError("The model has no parameters to draw.")
    return overview(post.joint, [_shown(post[name]) for name in names], kind, checked_probability(prob), prior)


def _listed(names: Any) -> list[str]:
    listed = list(names) if isinstance(names, list | tuple) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise ProptoError(f"Ask with text, as in of='theta' or of=['a', 'b'], not with {names!r:.80}.")
    return listed


def _parameters(post: Posterior) -> list[str]:
    """In the order of the model's text. Of very many, the first."""
    names = expressions_of(post, names_of(post))
    return [name for name in names if name in post.joint.analysis.names][:MOST_NAMED]


def _refuse(unknown: dict[str, Any], known: str) -> None:
    if unknown:
        raise ProptoError(f"There is no option {next(iter(unknown))}. There are {known}.")


def plot_posterior(post: Posterior, ax: Any = None, **options: Any) -> Any:
    """The figure. The options are those of `charts_of`."""
    return on_screen(charts_of(post, **options), ax)


@_quietly
def plot_marginal(
    marginal: Marginal,
    ax: Any = None,
    kind: str | None = None,
    prob: float = 0.95,
    prior: bool = True,
    data: Any = None,
    **unknown: Any,
) -> Any:
    """The axes, with a density, or for groups a forest. `data` are values to set beside a predictive distribution."""
    _refuse(unknown, "ax, kind, prob, prior and data")
    name, law, keys, prob = marginal.name, marginal.law, marginal.query.keys, checked_probability(prob)
    if data is not None:
        if marginal.of_parameters or keys:
            raise ProptoError("data= goes with one predictive distribution, as in post.predictive('x').plot(data=x).")
        return on_axes(predictive_chart(name, law, _observed(data)), ax)
    if not (marginal.of_parameters or keys):
        return on_axes(law_chart(name, law, prob, "predictive"), ax)
    if kind == "shrinkage" and not marginal.of_parameters:
        raise ProptoError("A prediction has no raw estimates, and so no shrinkage plot.")
    kind = kind or ("forest" if keys else "density")
    return on_axes(overview(marginal.joint, [_shown(marginal)], kind, prob, prior)[0][0], ax)


def _observed(data: Any) -> Array:
    shape, columns = columns_in("data", data)
    values = np.asarray(columns[0].numbers(), dtype=float) if len(shape) == 1 else np.empty(0)
    if not np.isfinite(values).any():
        raise ProptoError("data must be one column of numbers, with at least one row.")
    return values[np.isfinite(values)]


@_quietly
def chart_of_risk(result: Risk) -> Chart:
    return risk_chart(result.curve, result.bayes_risk, result.loss, result.rows)


def plot_risk(result: Risk, ax: Any = None) -> Any:
    """The axes, with each estimator's risk against the true value."""
    return on_axes(chart_of_risk(result), ax)


@_quietly
def plot_consistency(result: Consistency, ax: Any = None) -> Any:
    """The figure: some samples' errors, the probability of a miss, and the risk. One axes gets that probability."""
    charts = consistency_charts(result.of, result.columns, result.eps)
    if isinstance(ax, Axes):
        return on_screen([charts[:1]], ax)
    paths = result.trajectories
    return on_screen(
        [[paths_chart(result.of, paths.rows, paths.estimates - paths.truths[:, None], result.eps), *charts]], ax
    )


@_quietly
def plot_sensitivity(result: Sensitivity, ax: Any = None) -> Any:
    """The figure, with a row for each quantity. One axes gets the first chart."""
    first, sheet = result.posteriors[0], []
    for name in (expressions_of(first, result.of) or _parameters(first))[:_MOST_FIGURES]:
        laws, keys = [post[name].law for post in result.posteriors], first[name].query.keys
        if keys:
            sheet.append([group_sensitivity(name, result.labels, laws, first.joint.labels(keys))])
        else:
            sheet.append(sensitivity_charts(name, result.labels, laws, result.prob))
    return on_screen([sheet[0][:1]] if isinstance(ax, Axes) else sheet, ax)


def save_figure(plot: Callable[[Any], object], path: str | Path) -> None:
    """Write what a result's `plot` method draws as PNG, SVG or PDF, by the ending of `path`, without pyplot."""
    save(plot, path)


def save_plot(post: Posterior, path: str | Path, of: Sequence[str] = (), prob: float = 0.95) -> None:
    save_figure(lambda figure: plot_posterior(post, figure, of=of, prob=prob), path)


def derivation_steps(post: Posterior) -> list[Step]:
    """For data of the shape that the fit had: one row or many, with the same inputs varying by row."""
    from propto.api.derivations import derive

    structure, wanted = post.joint.plan.structure, post.model.wanted
    if len(structure.parameters) > _MOST_DERIVED:
        raise ProptoError(f"The derivation is shown for models with at most {_MOST_DERIVED} parameters.")
    columns = [name for each in structure.observations for name in each.columns if name in wanted.inputs]
    is_single = {int(each.rows.max(initial=0)) for each in post.joint.reduced.statistics} == {1}
    observed = [each.name for each in structure.observations]
    return derive(post.model, columns=[*columns, *observed], rows=1 if is_single else None).steps


def report(
    post: Posterior,
    path: str | Path,
    of: str | Sequence[str] = (),
    events: str | Sequence[str] = (),
    prob: float = 0.95,
    title: str = "Posterior report",
    **unknown: Any,
) -> None:
    """`of` and `events` add expressions and probabilities to the parameters and named quantities."""
    from propto.views.report import report_page

    _refuse(unknown, "of, events, prob and title")
    result = result_of(post, of=_listed(of), events=_listed(events), prob=prob)
    parameters = _parameters(post)
    others = [each.name for each in result.parameters if each.name not in post.joint.analysis.names]
    figures: list[str] = []
    notes, steps = [], []
    for names in [parameters, *([name] for name in others[:_MOST_FIGURES])]:
        try:
            figures.append(svg(charts_of(post, names, prob=prob), salt=str(len(figures))))
        except ProptoError as refusal:
            notes.append(f"There is no figure of {', '.join(names)}. {refusal}")
    if post.method == "closed form" and post.joint.plan.structure.observations:
        with suppress(ProptoError):
            steps = derivation_steps(post)
    page = report_page(str(title), result, figures, notes, steps)
    with writing(path) as file:
        file.write_text(page, encoding="utf-8")

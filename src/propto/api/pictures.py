"""Plots and the report."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from propto.api.marginal import Marginal, checked_probability
from propto.errors import ProptoError
from propto.views.figures.chart import Chart
from propto.views.figures.overview import Shown, overview

if TYPE_CHECKING:
    from propto.api.posterior import Posterior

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
    """The numbers of `plot_posterior`, in rows of charts."""
    _refuse(unknown, "ax, of, kind, prob and prior")
    names = list(of) if isinstance(of, list | tuple) else [of]
    names = names or [parameter.name for parameter in post.joint.plan.structure.parameters]
    if not names:
        raise ProptoError("The model has no parameters to draw.")
    return overview(post.joint, [_shown(post[name]) for name in names], kind, checked_probability(prob), prior)


def _refuse(unknown: dict[str, Any], known: str) -> None:
    if unknown:
        raise ProptoError(f"This plot has no option {next(iter(unknown))}. It has {known}.")


def _drawn(sheet: list[list[Chart]], ax: Any) -> Any:
    from propto.views.plots.sheet import on_screen

    return on_screen(sheet, ax)


def _drawn_on_axes(chart: Chart, ax: Any) -> Any:
    figure = _drawn([[chart]], ax)
    return figure.axes[0] if ax is None else ax


def plot_posterior(post: Posterior, ax: Any = None, **options: Any) -> Any:
    """The figure of the parameters, or of the expressions `of`. `kind` is "density", "pairs", "forest" or "shrinkage"."""
    return _drawn(charts_of(post, **options), ax)


@_quietly
def plot_marginal(
    marginal: Marginal, ax: Any = None, kind: str | None = None, prob: float = 0.95, prior: bool = True, **unknown: Any
) -> Any:
    """The axes, with a density, or for groups a forest."""
    _refuse(unknown, "ax, kind, prob and prior")
    kind = kind or ("forest" if marginal.query.keys else "density")
    return _drawn_on_axes(
        overview(marginal.joint, [_shown(marginal)], kind, checked_probability(prob), prior)[0][0], ax
    )


def save_plot(post: Posterior, path: str | Path, of: Sequence[str] = (), prob: float = 0.95) -> None:
    """Write the figure as PNG, SVG or PDF, by the ending of `path`."""
    from propto.views.plots.sheet import save

    save(charts_of(post, of, prob=prob), path)

"""Several quantities two at a time: marginals on the diagonal, and joint draws below it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from propto.algebra import build
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.inference.joint import Joint
from propto.model import Query
from propto.views.figures.chart import BLUE, Chart, Mark, Style

_DRAWS = 1500


def shared_draws(joint: Joint, queries: Sequence[Query]) -> list[Array]:
    """Joint draws of quantities that involve no groups, so that no group's parameters need be drawn."""
    known = joint.shared_draws(_DRAWS)
    values = (evaluate(build.substitute(query.value, joint.plan.fixed), known) for query in queries)
    return [np.broadcast_to(each, _DRAWS).astype(float) for each in values]


def pairs(marginals: Sequence[Chart], draws: Sequence[Array]) -> list[list[Chart]]:
    """The rows of a lower triangle. Whole numbers are jittered, or their draws would hide one another."""
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, (len(draws), _DRAWS))
    draws = [each + noise * chart.x.whole for each, noise, chart in zip(draws, jitter, marginals, strict=True)]
    rows = []
    for row, own in enumerate(marginals):
        dots = (Mark("dots", draws[column], draws[row], Style(BLUE, 2.5, opacity=0.25)) for column in range(row))
        rows.append([*(Chart(other.x, own.x, [mark]) for other, mark in zip(marginals, dots, strict=False)), own])
    return [
        [chart if row is rows[-1] else replace(chart, x=replace(chart.x, label="")) for chart in row] for row in rows
    ]

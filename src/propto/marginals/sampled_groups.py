"""A sample of many groups' parameters, seen as one of the shared parameters and a few picked groups."""

from __future__ import annotations

from dataclasses import replace

from propto.algebra.node import Expr
from propto.engines.sampling.sample import Points, Sample
from propto.engines.step import Step
from propto.errors import ProptoError
from propto.marginals.question import pinned_name


def with_picks(step: Step, value: Expr, pins: set[tuple[tuple[str, ...], int]]) -> Step:
    """The step as a question about `value`, which holds pinned names, must see it."""
    if not (isinstance(step, Sample) and step.grouped):
        return step
    if whole := sorted(value.free & step.grouped.keys()):
        raise ProptoError(
            f"{whole[0]} was sampled in all its groups together, so this can be done for only one group at a time. "
            f"Name its {' and '.join(step.grouped[whole[0]])}, or work from the posterior's draws."
        )
    values = step.points.values
    picks = sorted((name, group) for name, own in step.grouped.items() for keys, group in pins if keys == own)
    seen = {name: each for name, each in values.items() if name not in step.grouped}
    seen |= {pinned_name(name, group): values[name][:, group] for name, group in picks}
    return Points(replace(step.points, values=seen), step.batch_means)

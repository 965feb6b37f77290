"""Where, among the arms' totals, the posterior probability of success passes a limit.

Under a monotone likelihood ratio the probability is monotone in the last arm's total, so bisection finds the boundary.
Otherwise the posterior is computed for every combination of totals.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from propto.algebra.calculus import derivative
from propto.algebra.collect import line
from propto.algebra.enclosure import Box, enclose
from propto.algebra.node import Expr, Intractable
from propto.arrays import Array
from propto.decision.design.trial import Trial
from propto.decision.simulation.experiment import Experiment
from propto.decision.simulation.prior_predictive import value_of
from propto.decision.simulation.samples import Samples
from propto.decision.simulation.sampling_distributions import T, Total
from propto.model.structure import Parameter
from propto.numerics.roots import first_integer

_WITH_PROBES = 16  # lines searched from scratch, between which the others' crossings are guessed
_STEPS = 2**32  # into which the range of a real total is divided


def direction(experiment: Experiment, event: Expr, total: Total, parameter: Parameter | None) -> int:
    """1 or -1 if the event's probability provably rises or falls with this total, and otherwise 0.

    The parameter must be independent of the others. If the likelihood ratio is monotone, a larger total moves its
    whole posterior one way; if the event is monotone in it too, whatever the others are, the probability follows.
    """
    if parameter is None or event.op not in ("lt", "le"):
        return 0
    laws = experiment.structure.distributions
    boxes = {each.name: (laws[each.name].lower, laws[each.name].upper) for each in experiment.structure.parameters}
    if any(not end.free.isdisjoint(boxes) for box in boxes.values() for end in box):
        return 0
    try:
        score = line(derivative(total.law.pieces[0].log_density, parameter.name), T.name)
        slope = derivative(event.args[1] - event.args[0], parameter.name, breaks=True)
    except Intractable:
        return 0
    return _sign(score[0], boxes, experiment) * _sign(slope, boxes, experiment) if score else 0


def _sign(e: Expr, boxes: Mapping[str, Box], experiment: Experiment) -> int:
    least, most = (value_of(end, experiment.constants) for end in enclose(e, boxes))
    return 1 if least >= 0 else -1 if most <= 0 else 0


class DecisionBoundary:
    """The posterior probability as a function of the totals. `rising` is its `direction` in the last."""

    def __init__(self, trial: Trial, totals: Sequence[Total], rising: int) -> None:
        self._trial, self._totals, self.rising = trial, totals, rising

    def chance(self, values: Sequence[Array]) -> Array:
        rows = {total.name: total.standing_for(t) for total, t in zip(self._totals, values, strict=True)}
        return self._trial.chance(Samples(len(values[0]), rows))

    def above(self, counts: Sequence[Array], limits: Sequence[float]) -> list[Array]:
        """For each limit, whether it is exceeded: an array with an axis for each arm."""
        shape = tuple(map(len, counts))
        if not self.rising or np.prod(shape) <= 400:
            chances = self.chance([each.ravel() for each in np.meshgrid(*counts, indexing="ij")]).reshape(shape)
            return [chances > limit for limit in limits]
        lines = [each.ravel() for each in np.meshgrid(*counts[:-1], indexing="ij")]
        last, size = counts[-1][:: self.rising], int(np.prod(shape[:-1]))
        firsts = [self._firsts(lines, size, last, limit) if limit > 0 else np.zeros(size) for limit in limits]
        return [(np.arange(len(last)) >= first[:, None])[:, :: self.rising].reshape(shape) for first in firsts]

    def _firsts(self, lines: Sequence[Array], size: int, last: Array, limit: float) -> Array:
        """On each line, the first place in `last` at which the limit is exceeded; its length if there is none."""
        guess = None
        if len(lines) == 1 and size > 2 * _WITH_PROBES:
            probes = np.linspace(0, size - 1, _WITH_PROBES).astype(np.intp)
            found = self._firsts([lines[0][probes]], _WITH_PROBES, last, limit)
            guess = np.interp(np.arange(size), probes, found).round().astype(np.intp)

        def passed(place: Array, going: Array) -> Array:
            return self.chance([*(each[going] for each in lines), last[place[going]]]) > limit

        return first_integer(passed, np.full(size, -1), np.full(size, len(last)), guess)

    def crossing(self, lines: Sequence[Array], low: float, high: float, limit: float) -> Array:
        """On each line, the real value of the last total at which the limit is passed, or the nearer end."""
        step, size = (high - low) / _STEPS, len(lines[0])

        def beyond(place: Array, _: Array) -> Array:  # the range is a power of 2, so all lines finish together
            return np.asarray((self.chance([*lines, low + step * place]) > limit) == (self.rising > 0))

        return low + step * (first_integer(beyond, np.zeros(size, dtype=np.int64), np.full(size, _STEPS)) - 0.5)

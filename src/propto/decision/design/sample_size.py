"""The size from which a study's power stays above a target.

Power need not rise with the size. With counts it rises in teeth, and under a hopeful prior it starts high, falls as
the data take over, and rises again. So the size is doubled until the power is enough and no longer leans on the prior.
The last dip before that is then sought, between the doublings too, and its end is found by bisection.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from propto.arrays import Array
from propto.decision.design.power import outcome, studies
from propto.decision.design.trial import Outcome, StoppingRule, Trial
from propto.decision.simulation.samples import Samples, at_once
from propto.decision.simulation.sampling_distributions import Cohort
from propto.errors import NotSettledError, ProptoError

_LARGEST_SIZE, _SMALL = 2**24, 128  # below the second, a tooth may be as long as a doubling
_STUDIES, _FEWEST_STUDIES = 100, 8
_GROWTH = 1.3  # of the evidence when the data count twice. It is √2 if the prior plays no part
_FINEST = 1 / 200  # of the size: what simulated power cannot resolve


class Size(NamedTuple):
    value: int
    error: int  # a bound, from three standard errors of any simulated power


@np.errstate(all="ignore")
def size_needed(
    trial: Trial, stages: Callable[[int], Mapping[str, Sequence[Cohort]]], rule: StoppingRule, target: float, seed: int
) -> Size:
    ceiling = float(trial.world.prior_of(trial.event, "the event").pmf(np.ones(1))[0])
    if ceiling <= target:
        raise ProptoError(
            f"No size keeps the power above {target:g}: the event is true with probability {ceiling:.4g}, "
            "and a large study can only find that out."
        )
    curve = _PowerCurve(lambda size: outcome(trial, stages(size), [rule], seed), target)

    def is_final(size: int) -> bool:
        if not (curve.spare(size // 2) >= 0 and curve.spare(size) >= curve.error(size)):
            return False
        if size < _SMALL and not curve.is_simulated(size):
            return False
        return _owed_to_prior(trial, stages(size), rule, seed) <= curve.spare(size)

    top = 2
    while not is_final(top):
        if (top := 2 * top) > _LARGEST_SIZE:
            raise NotSettledError(f"Up to a size of {_LARGEST_SIZE:,}, the power does not settle above {target:g}.")
    curve.explore_dips()
    size = curve.end_of_last_dip()
    return Size(size, curve.doubt_about(size))


class _PowerCurve:
    """The power at the sizes tried so far."""

    def __init__(self, at: Callable[[int], Outcome], target: float) -> None:
        self._at, self._target = at, target
        self._known: dict[int, Outcome] = {}

    def _outcome(self, size: int) -> Outcome:
        if size not in self._known:
            self._known[size] = self._at(size)
        return self._known[size]

    def is_simulated(self, size: int) -> bool:
        return self._outcome(size).method == "simulation"

    def error(self, size: int) -> float:
        return 3 * self._outcome(size).error * self.is_simulated(size)

    def excess(self, size: int) -> float:
        return sum(self._outcome(size).success) - self._target

    def spare(self, size: int) -> float:
        """Even if every count that only just succeeds were lost."""
        return self.excess(size) - self._outcome(size).tooth

    def _last_short(self) -> int:
        return max((size for size in self._known if self.spare(size) < 0), default=0)

    def _are_close(self, low: int, high: int) -> bool:
        return high - low <= max(1, _FINEST * high * self.is_simulated(high))

    def explore_dips(self) -> None:
        """Go down each valley among the later sizes, while its sides are steep enough to hide a shortfall."""
        while True:
            last = self._last_short()
            sizes = sorted(size for size in self._known if size > last)
            for three in reversed([*zip(sizes, sizes[1:], sizes[2:], strict=False)]):
                before, here, after = map(self.spare, three)
                low, high = three[:2] if three[1] ** 2 > three[0] * three[2] else three[1:]
                low, high = three[1:] if low + 1 == high and low == three[0] else (low, high)
                if here <= min(before, after) and 2 * here < max(before, after) and not self._are_close(low, high):
                    self._outcome((low + high) // 2)
                    break
            else:
                return

    def end_of_last_dip(self) -> int:
        low = self._last_short()
        high = min(size for size in self._known if size > low)
        while not self._are_close(low, high):
            middle = (low + high) // 2
            low, high = (middle, high) if self.spare(middle) < 0 else (low, middle)
        while high > 1 and not self.is_simulated(high) and self.excess(high - 1) >= 0:
            high -= 1
        return high

    def doubt_about(self, size: int) -> int:
        """How far it is to the last size that surely falls short, and to the first of those that surely do not."""
        short = max((each for each in self._known if self.excess(each) < -self.error(each)), default=0)
        unsure = max((each for each in self._known if self.excess(each) < self.error(each)), default=0)
        return max(size - short - 1, min(each for each in self._known if each > unsure) - size)


def _owed_to_prior(trial: Trial, stages: Mapping[str, Sequence[Cohort]], rule: StoppingRule, seed: int) -> float:
    """The share of studies that succeed, but whose evidence grows too little if their data count twice."""
    margins = [e.args[1] - e.args[0] for e in trial.event.walk() if e.op in ("lt", "le")]
    if not margins:
        return 0.0

    def evidence(samples: Samples) -> Array:
        """How many sd the posterior lies from the nearest edge of the event."""
        laws = [trial.analysis.law(samples, margin) for margin in margins]
        return np.asarray(np.min([np.abs(law.mean()) / np.sqrt(law.var()) for law in laws], axis=0))

    step = min(at_once(sum(each[0].rows for each in stages.values())), _STUDIES)
    rng, owed = np.random.default_rng(seed), []
    for _ in range(0, _FEWEST_STUDIES, step):
        (once,) = studies(trial, stages, step, rng)
        twice = Samples(step, {name: (columns, 2 * counts) for name, (columns, counts) in once.rows.items()})
        owed.append((trial.chance(once) > rule.limits[0]) & (evidence(twice) < _GROWTH * evidence(once)))
    return float(np.mean(owed))

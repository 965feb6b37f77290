"""`power` and `sample_size`: how a study will fare, before it is run."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from propto.api.guard import guarded
from propto.api.model import Model, completed
from propto.api.options import checked_probability, checked_seed, gathered
from propto.api.posterior import Posterior
from propto.decision.design.arms import is_list
from propto.decision.design.power import outcome
from propto.decision.design.sample_size import size_needed
from propto.decision.design.trial import Outcome, StoppingRule, Trial, is_number
from propto.decision.simulation.statistic import ROWS
from propto.errors import ModelError, ProptoError
from propto.views.planning import Power


class SampleSize(int):
    """A size. If simulated powers lie behind it, `error` bounds how far off it may be, and its repr says so."""

    error: int

    __str__ = int.__repr__

    def __repr__(self) -> str:
        return f"{self} (simulated, error {self.error})" if self.error else str(self)


def _power(found: Outcome, looks: Mapping[str, Any]) -> Power:
    result = Power(min(max(sum(found.success), 0.0), 1.0))
    result.error, result.method = found.error, found.method
    result.success, result.futility = found.success, found.futility
    result.looks = {}
    for name, sizes in looks.items():
        by_arm = (
            {f"{name}[{arm!r}]": each for arm, each in sizes.items()} if isinstance(sizes, Mapping) else {name: sizes}
        )
        result.looks |= {own: [float(size) for size in each] for own, each in by_arm.items()}
    stopping = np.add(found.success, found.futility)[:-1]
    ending = np.append(stopping, 1 - stopping.sum())
    result.expected_size = {name: float(ending @ sizes) for name, sizes in result.looks.items()}
    return result


def _trial(model: Any, event: Any, truth: Any, values: dict[str, Any], varying: dict[str, Any]) -> Trial:
    """`n` means `rows` unless the model has its own. `varying` is changed to say so."""
    if not isinstance(event, str):
        raise ModelError(f"Success is an event in text, such as 'p > 0.2', not {event!r:.80}.")
    model, earlier = (model.model, model.joint) if isinstance(model, Posterior) else (model, None)
    parsed, values = completed(model, values)
    if "n" not in (*parsed.wanted.inputs, *parsed.wanted.variables) and ROWS not in {*values, *varying}:
        for each in (values, varying):
            if "n" in each:
                each[ROWS] = each.pop("n")
    return Trial.of(parsed.statements, earlier, event, truth, values, varying)


def _each_look(what: str, value: Any, count: int) -> list[float]:
    if is_list(value) and len(value) != count:
        raise ProptoError(f"{what} needs one value, or a list of {count}, but it has {len(value)}.")
    return [
        0.0 if each is None and what == "futility" else checked_probability(each, what)
        for each in (value if is_list(value) else [value] * count)
    ]


def _rules(threshold: Any, futility: Any, count: int) -> list[StoppingRule]:
    if futility is not None and count == 1:
        raise ProptoError("A futility stop needs an interim look, as in looks={'n': [20, 40]}.")
    limits = [*_each_look("futility", futility, count - 1), 0.0]
    rules = [StoppingRule(*each) for each in zip(_each_look("threshold", threshold, count), limits, strict=True)]
    if any(rule.futility > rule.threshold for rule in rules):
        raise ProptoError("At each look, futility must not be above the threshold.")
    return rules


@guarded
def power(
    model: str | Model | Posterior,
    event: str,
    /,
    *,
    threshold: Any = 0.95,
    truth: Mapping[str, Any] | None = None,
    looks: Mapping[str, Any] | None = None,
    futility: Any = None,
    inputs: Mapping[str, Any] | None = None,
    seed: int | None = None,
    **values: Any,
) -> Power:
    """The chance that a study ends with the posterior probability of `event` above `threshold`.

    `truth` gives each parameter a number or a distribution; without it they come from the prior (the assurance).
    Keywords give the model's inputs, and `rows`. `looks` maps a size to its totals at each analysis, and a study stops
    early with success, or when the probability is below `futility`. Given a posterior, the study adds to its data.

    >>> round(power("p ~ Beta(1, 1); k ~ Binomial(n, p)", "p > 0.2", truth={"p": 0.2}, n=40), 3)
    0.043
    """
    if not isinstance(looks, Mapping | None):
        raise ProptoError(f"looks maps a size to its totals so far, as in {{'n': [20, 40]}}, not {looks!r:.80}.")
    sizes = {str(name): each for name, each in (looks or {}).items()}
    trial = _trial(model, event, truth, gathered(inputs, values), sizes)
    stages = trial.stages(sizes)
    rules = _rules(threshold, futility, len(next(iter(stages.values()))))
    return _power(outcome(trial, stages, rules, checked_seed(seed)), looks or {})


@guarded
def sample_size(
    model: str | Model | Posterior,
    event: str,
    /,
    *,
    threshold: float = 0.95,
    truth: Mapping[str, Any] | None = None,
    power: float = 0.8,
    vary: Any = "n",
    inputs: Mapping[str, Any] | None = None,
    seed: int | None = None,
    **values: Any,
) -> SampleSize:
    """The size from which the power stays at or above the target. See `power`.

    `vary` names the size: an input or "rows". A list of names grow together, and a mapping gives each its multiple.

    >>> sample_size("p ~ Beta(1, 1); k ~ Binomial(n, p)", "p > 0.2", truth={"p": 0.4}, power=0.8, vary="n")
    33
    """
    target, rules, seed = checked_probability(power, "power"), _rules(threshold, None, 1), checked_seed(seed)
    shares = multiples(vary)
    trial = _trial(model, event, truth, gathered(inputs, values), shares)
    found = size_needed(trial, lambda size: trial.stages(scaled(shares, size)), rules[0], target, seed)
    size = SampleSize(found.value)
    size.error = found.error
    return size


def multiples(vary: Any) -> dict[str, Any]:
    if isinstance(vary, Mapping) and vary:
        return {str(name): share for name, share in vary.items()}
    names = list(vary) if is_list(vary) else [vary]
    if not names or not all(isinstance(name, str) for name in names):
        raise ProptoError(f"vary names the size, as in vary='n' or vary={{'nA': 1, 'nB': 2}}, but it is {vary!r:.80}.")
    return dict.fromkeys(names, 1)


def scaled(shares: Any, size: int) -> Any:
    """As the sizes of one look, rounded up."""
    if isinstance(shares, Mapping):
        return {name: scaled(share, size) for name, share in shares.items()}
    if not is_number(shares) or shares <= 0:
        raise ProptoError(f"Each multiple in vary must be a positive number, but one is {shares!r:.80}.")
    return [math.ceil(shares * size - 1e-9)]

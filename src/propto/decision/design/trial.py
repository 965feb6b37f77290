"""A planned study: what is analysed, what is true, and how much is seen at each look."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from propto.algebra.node import CONDITIONS, Expr
from propto.arrays import Array
from propto.decision.design.arms import Arms, in_arm, is_list
from propto.decision.design.pilot_data import arms_of, continued
from propto.decision.simulation.experiment import Experiment, check_arguments
from propto.decision.simulation.planned_censoring import limit_inputs
from propto.decision.simulation.samples import Samples
from propto.decision.simulation.sampling_distributions import Cohort
from propto.decision.simulation.statistic import ROWS
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.language import Statement, parse_expression, written
from propto.language.syntax import Call, near_miss
from propto.model import read_query
from propto.model.blanks import as_text
from propto.model.distributions.distribution import Standard
from propto.model.distributions.signatures import distribution_name
from propto.model.outline import Outline

_TIE = 1e-10  # a probability this near to a limit equals it, but for rounding
_LARGEST_SIZE = 1e12


class StoppingRule(NamedTuple):
    """At one look: stop with success above the threshold, and without it below the futility limit."""

    threshold: float
    futility: float = 0.0

    @property
    def limits(self) -> tuple[float, float]:
        """Success is a probability above the first, and futility one that is not above the second."""
        return self.threshold + _TIE, self.futility - _TIE


class Outcome(NamedTuple):
    success: list[float]  # the chance of stopping with success at each look
    futility: list[float]
    error: float  # of the total chance of success: a bound if exact, a standard error if simulated
    method: Literal["exact", "simulation"]
    tooth: float = 0.0  # the height of the saw-tooth: the chance of counts that only just succeed


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and -1e300 < cast(float, value) < 1e300


@dataclass(eq=False)
class Trial:
    analysis: Experiment
    world: Experiment  # where the data come from
    event: Expr
    arms: Arms
    rows: Any  # as given, unless it varies

    @classmethod
    def of(
        cls,
        statements: Sequence[Statement],
        earlier: Joint | None,
        event: str,
        truth: Mapping[str, Any] | None,
        values: Mapping[str, Any],
        varying: Mapping[str, Any],
    ) -> Trial:
        """`varying` has the sizes that change from look to look, or in a search. `values` may hold `rows`."""
        if twice := [name for name in varying if name in values]:
            raise ProptoError(f"{twice[0]} is given twice. It varies, so do not also give it one value.")
        values = {**(_hyperparameters(statements, earlier) if earlier else {}), **values}
        arms = Arms(statements, {**varying, **values}, arms_of(earlier) if earlier else ())
        by_arm = [name for name, v in values.items() if arms.key and (is_list(v) or isinstance(v, Mapping))]
        by_arm += [name for name, sizes in varying.items() if arms.key and isinstance(sizes, Mapping)]
        statements = arms.statements(set(by_arm) - {ROWS, arms.key})
        rows = values.pop(ROWS, None)
        inputs = arms.spread(values) | {name: [1.0] for name in arms.spread(varying) if name != ROWS}
        analysis = Experiment.of(statements, inputs)
        analysis = continued(analysis, earlier) if earlier else analysis
        world = analysis if truth is None else _world(statements, analysis, arms, truth, inputs)
        condition = read_query(written(arms.expression(event)), analysis.structure).value
        if condition.op not in CONDITIONS or condition.free.isdisjoint(p.name for p in analysis.unknowns):
            raise ProptoError(f"Success must be an event about the parameters, such as 'p > 0.2', but it is {event}.")
        return cls(analysis, world, condition, arms, rows)

    def chance(self, samples: Samples) -> Array:
        """The posterior probability of the event."""
        return self.analysis.law(samples, self.event).pmf(np.ones(1))

    def stages(self, sizes: Mapping[str, Any]) -> dict[str, list[Cohort]]:
        """What each look adds to each observed variable, given lists of the sizes so far."""
        by_input = {name: _steps(name, each) for name, each in self.arms.spread(sizes).items() if name != ROWS}
        if by_input and ROWS in sizes:
            raise ProptoError("Let either rows or the model's own sizes vary, but not both.")
        rows = self._by_variable(sizes.get(ROWS, self._fixed_rows()), listed=ROWS not in sizes)
        steps = {name: _steps(ROWS, each if ROWS in sizes else [each], whole=True) for name, each in rows.items()}
        looks = {len(each) for each in (by_input or steps).values()}
        if len(looks) > 1:
            raise ProptoError("Each size needs the same number of looks.")
        if max(looks) > 1 and (timed := sorted(limit_inputs(self.analysis.structure) & by_input.keys())):
            raise ProptoError(f"Each look adds new rows, so it cannot follow the same ones to a later {timed[0]}.")
        added = [{name: each[look] for name, each in by_input.items()} for look in range(*looks)]
        for inputs in added:
            check_arguments(self.world.structure, self.world.known | inputs)
        found = {}
        for observation in self.analysis.structure.observations:
            counts, grows = steps[observation.name], not by_input.keys().isdisjoint(observation.columns)
            counts = counts * len(added) if grows else counts + [0] * (len(added) - len(counts))
            found[observation.name] = [Cohort(int(count), inputs) for count, inputs in zip(counts, added, strict=True)]
        return found

    def _fixed_rows(self) -> Any:
        if self.rows is not None:
            return self.rows
        structure = self.analysis.structure
        sized = any(
            isinstance(each := structure.distributions[name], Standard) and each.family.name == "Binomial"
            for name in self.analysis.observed
        )
        used = {name for each in structure.observations for part in each.parts for name in part.log_density.free}
        used |= limit_inputs(structure) & self.analysis.columns.keys()
        if not sized and used.isdisjoint([*structure.scalars, *self.analysis.columns]):
            return None
        return max(map(len, self.analysis.columns.values()), default=1)

    def _by_variable(self, rows: Any, listed: bool) -> dict[str, Any]:
        """`rows` may be a mapping from observed variables or arms; if `listed`, a list has an entry for each arm."""
        observed = self.analysis.observed
        if rows is None:
            raise ProptoError("Give the size of the study, as in rows=40.")
        if not isinstance(rows, Mapping) and not (listed and self.arms.key and is_list(rows)):
            return dict.fromkeys(observed, rows)
        if isinstance(rows, Mapping) and set(rows) == set(observed):
            return dict(rows)
        if not self.arms.key:
            raise ProptoError(f"rows needs one value, or one for each of {', '.join(observed)}.")
        each = self.arms.each(ROWS, rows)
        return {
            name: next((each[in_arm(ROWS, a)] for a in self.arms.labels if name.endswith(in_arm("", a))), None)
            for name in observed
        }


def _steps(name: str, sizes: Any, whole: bool = False) -> list[float]:
    if not is_list(sizes) or not len(sizes):
        raise ProptoError(f"The looks need a list of the values of {name} so far, as in [20, 40], not {sizes!r:.80}.")
    for size in sizes:
        if not is_number(size) or not 0 <= size <= _LARGEST_SIZE or (whole and size % 1):
            kind = "whole number" if whole else "number"
            raise ProptoError(f"{name} must be a {kind} from 0 to {_LARGEST_SIZE:g}, but it is {size!r:.80}.")
    steps = np.diff(sizes, prepend=0.0)
    if (steps < 0).any():
        raise ProptoError(f"Each look gives the total of {name} so far, which cannot fall as it does in {sizes!r:.80}.")
    return [float(step) for step in steps]


def _hyperparameters(statements: Sequence[Statement], earlier: Joint) -> dict[str, Any]:
    """The inputs of the priors carry over. Those of the earlier data, such as its size, do not."""
    outline, scalars = Outline(statements), earlier.reduced.scalars
    used = [name for parameter in earlier.analysis.names & outline.calls.keys() for name in outline.needs(parameter)]
    return {name: scalars[name] for name in used if name in scalars}


def _world(
    statements: Sequence[Statement], analysis: Experiment, arms: Arms, truth: Mapping[str, Any], inputs: dict[str, Any]
) -> Experiment:
    if not isinstance(truth, Mapping):
        raise ProptoError(f"truth maps parameters to numbers or distributions, as in {{'p': 0.4}}, not {truth!r:.80}.")
    truth, names = (
        arms.spread({str(name): value for name, value in truth.items()}),
        [p.name for p in analysis.structure.parameters],
    )
    if strange := [name for name in truth if name not in names]:
        raise ProptoError(
            f"truth names {strange[0]}, but the parameters are {', '.join(names)}.{near_miss(strange[0], names)}"
        )
    if missing := [p.name for p in analysis.unknowns if p.name not in truth]:
        raise ProptoError(
            f"truth leaves out {', '.join(missing)}. Give every parameter, or no truth for the assurance."
        )
    replaced = [_true(each, truth[each.name], arms) if each.name in truth else each for each in statements]
    used = Outline(replaced).inputs
    return Experiment.of(replaced, {name: value for name, value in inputs.items() if name in used})


def _true(statement: Statement, value: Any, arms: Arms) -> Statement:
    if is_number(value):
        node = parse_expression(repr(float(value)))
    elif isinstance(value, str):
        node = arms.expression(value)
    elif hasattr(value, "dist"):
        node = parse_expression(as_text(f"The truth of {statement.name}", value, statement.name))
    else:
        raise ProptoError(
            f"The truth of {statement.name} must be a number or text such as 'Beta(8, 12)', not {value!r:.80}."
        )
    is_law = isinstance(node, Call) and distribution_name(node.name) and node.name != "gamma"
    return replace(statement, value=node if is_law else Call(node.place, "Point", (node,), {}))

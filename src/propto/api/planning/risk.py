"""`risk`: how good estimators are, before any data arrive."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from propto.api.guard import guarded
from propto.api.model import Model, as_model, completed
from propto.api.options import checked_count, checked_seed, gathered
from propto.caching import cached_property
from propto.decision.design.trial import is_number
from propto.decision.loss.loss import Loss
from propto.decision.risk.estimators import Bayes, Estimator, FunctionEstimator, loss_for, named
from propto.decision.risk.risk import Comparison, blamed_on
from propto.decision.simulation.experiment import Experiment, check_arguments, is_fixed
from propto.errors import DataError, ModelError, ProptoError
from propto.language.writing import written_name
from propto.model.structure import Structure
from propto.views import planning as views
from propto.views.figures.planning import RiskCurve, risk_chart
from propto.views.planning import Bounded

MOST_ROWS = 10**9
_POINTS = 41


class Risk:
    """The risks of some estimators, by name.

    `error` is a bound where `method` is "exact", and a standard error where it is "simulation"; prints give three of
    those. A risk is NaN if simulation cannot tell it from infinity. `best` is None unless one is surely ahead.
    """

    def __init__(self, model: Model, estimators: dict[str, Any], *options: Any) -> None:
        self._model, self._estimators, self._options = model, estimators, options
        comparison, self.of = self._parts
        findings = comparison.bayes()
        self.loss, self.rows = comparison.loss.text, comparison.rows
        self.bayes_risk = {name: each.value for name, each in findings.items()}
        self.error = {name: each.error for name, each in findings.items()}
        self.method: dict[str, str] = {name: each.method for name, each in findings.items()}
        self.best = comparison.best(findings)

    @cached_property
    def _parts(self) -> tuple[Comparison, str]:
        return _compared(self._model, self._estimators, *self._options)

    @property
    def _comparison(self) -> Comparison:
        return self._parts[0]

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_parts"}
        return state | {"_estimators": {name: portable(each) for name, each in self._estimators.items()}}

    @guarded
    def at(self, parameters: Mapping[str, float] | None = None, /, **values: float) -> dict[str, Bounded]:
        """The frequentist risk: the mean loss over samples, at these values of all the parameters."""
        experiment, values = self._comparison.experiment, gathered(parameters, values)
        names = [parameter.name for parameter in experiment.unknowns]
        if sorted(values) != sorted(names):
            raise ProptoError(f"Give a value to each of {', '.join(names)}, and to nothing else.")
        if bad := [name for name, value in values.items() if not is_number(value)]:
            raise ProptoError(f"{bad[0]} must be a finite number, but it is {values[bad[0]]!r:.80}.")
        values = {name: float(value) for name, value in values.items()}
        for parameter in experiment.unknowns:
            lower, upper = (float(end[0]) for end in experiment.prior_of(parameter.symbol).support())
            value, whole = values[parameter.name], all(piece.kind == "integer" for piece in parameter.pieces)
            if not lower <= value <= upper or (whole and value % 1):
                kind = "a whole number" if whole else "a number"
                raise ProptoError(
                    f"{parameter.name} = {value:g}, but the prior makes it {kind} from {lower:g} to {upper:g}."
                )
        check_arguments(experiment.structure, {**experiment.known, **experiment.columns, **values})
        found = {}
        for name, each in self._comparison.at(values).items():
            found[name] = Bounded(each.value)
            found[name].error = each.bound
        return found

    @cached_property
    @guarded
    def curve(self) -> RiskCurve:
        experiment = self._comparison.experiment
        parameter = next(p for p in experiment.unknowns if p.name in self._comparison.loss.target.value.free)
        law = experiment.prior_of(parameter.symbol)
        discrete = law.kind == "discrete"
        quantiles = law.ppf(np.linspace(0.005, 0.995, _POINTS)[:, None])[:, 0]
        grid = np.linspace(quantiles[0], quantiles[-1], _POINTS)
        grid = np.unique(quantiles) if discrete else grid
        prior = law.pmf(grid[:, None]) if discrete else np.exp(law.logpdf(grid[:, None]))
        curves = self._comparison.curves(parameter.name, grid)
        risks, errors = ({name: each[part] for name, each in curves.items()} for part in (0, 1))
        return RiskCurve(parameter.name, grid, discrete, prior[:, 0], risks, errors)

    @guarded
    def plot(self, ax: Any = None) -> Any:
        """Draw each estimator's risk curve with Matplotlib, and return the axes."""
        from propto.views.plots.sheet import on_axes

        return on_axes(risk_chart(self.curve, self.bayes_risk, self.loss, self.rows), ax)

    def __repr__(self) -> str:
        return views.of_risk(self).text()

    def _repr_html_(self) -> str:
        return views.of_risk(self).html()


def portable(estimator: Any) -> Any:
    """For a pickle. A lambda or a local function cannot go in one, so the copy keeps only what has been worked out."""
    try:
        pickle.dumps(estimator)
    except (pickle.PicklingError, AttributeError, TypeError):
        return _left_behind
    return estimator


def _left_behind(_: Any) -> float:
    raise ProptoError("This copy came from a pickle, which could not hold the function. Define it at a module's top.")


def is_model(estimator: Any) -> bool:
    return isinstance(estimator, Model) or (isinstance(estimator, str) and "~" in estimator)


def name_of(estimator: Any) -> str:
    if isinstance(estimator, str | Model):
        return estimator if isinstance(estimator, str) else estimator.text
    if not callable(estimator):
        raise ProptoError(
            "An estimator is 'bayes', 'mean', 'median', 'map', 'mle', an expression such as 'mean(x)', a model or a "
            f"function, not {estimator!r:.80}."
        )
    return str(getattr(estimator, "__name__", "function"))


def target_of(structure: Structure, of: Any) -> str:
    names = [p.name for p in structure.parameters if not (is_fixed(p) or p.of)]
    if of is None and len(names) == 1:
        return written_name(names[0])
    if not isinstance(of, str):
        raise ProptoError(f"Say with of= what to estimate. The model's unknowns are: {', '.join(names) or 'none'}.")
    return of


def with_priors(
    model: str | Model, estimators: Mapping[str, Any], values: Mapping[str, Any]
) -> tuple[Model, dict[str, Any], dict[str, Any]]:
    """The model and the estimators with any distributions that are passed by keyword written in; the other values."""
    model, rest = completed(model, values)
    given = dict(estimators)
    for name in filter(lambda name: is_model(given[name]), estimators):
        given[name], unused = completed(given[name], values)
        rest = {key: value for key, value in rest.items() if key in unused}
    return model, given, rest


def inputs_for(model: Model, values: Mapping[str, Any], others: list[Any]) -> dict[str, Any]:
    """Without those that only the other models use."""
    theirs = {name for other in others if is_model(other) for name in as_model(other).wanted.inputs}
    return {name: value for name, value in values.items() if name in model.wanted.inputs or name not in theirs}


def estimator_for(experiment: Experiment, given: Any, of: str, loss: Loss, values: Mapping[str, Any]) -> Estimator:
    if not is_model(given):
        return named(experiment, given, loss) if isinstance(given, str) else FunctionEstimator(experiment, given)
    model = as_model(given)
    other = Experiment.of(model.statements, {name: v for name, v in values.items() if name in model.wanted.inputs})
    if strange := [name for name in other.observed if name not in experiment.observed]:
        raise ModelError(f"It observes {strange[0]}, but the samples hold {', '.join(experiment.observed)}.")
    return Bayes(other, loss_for(other, of, loss.text))


def _by_name(estimators: Any) -> dict[str, Any]:
    if isinstance(estimators, Mapping):
        found = {str(name): each for name, each in estimators.items() if name_of(each) is not None}
    else:
        listed = list(estimators) if isinstance(estimators, list | tuple) else [estimators]
        found = {name_of(each): each for each in listed}
        if len(found) < len(listed):
            raise ProptoError("Two estimators have the same name. Pass a dict from names to estimators.")
    if not found:
        raise ProptoError("Give at least one estimator, such as 'bayes'.")
    return found


def _checked_rows(rows: Any, experiment: Experiment) -> int:
    lengths = {name: len(column) for name, column in experiment.columns.items()}
    if rows is None and not lengths:
        raise ProptoError("Give the sample size, as in rows=10.")
    size = checked_count(max(lengths.values()) if rows is None else rows, "rows", 1, MOST_ROWS)
    if wrong := [name for name, length in lengths.items() if length != size]:
        raise DataError(f"{wrong[0]} has {lengths[wrong[0]]} values, but the sample has {size} rows.")
    return size


@guarded
def risk(
    model: str | Model,
    estimators: Any = "bayes",
    /,
    *,
    rows: int | None = None,
    loss: str = "quadratic",
    of: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    seed: int | None = None,
    **values: Any,
) -> Risk:
    """The mean loss of each estimator on samples of `rows` rows, with the parameters drawn from the prior.

    `estimators` is a list, or a dict from names. Each is "bayes", "mean", "median", "map", "mle", an expression of the
    sample, another model or a function. Keywords give the model's inputs.

    >>> risk("theta ~ Beta(2, 2); x ~ Bernoulli(theta)", ["bayes", "mean(x)"], rows=10).best
    'bayes'
    """
    model, given, values = with_priors(model, _by_name(estimators), gathered(inputs, values))
    return Risk(model, given, deepcopy(values), rows, loss, of, checked_seed(seed))


def _compared(
    model: Model, given: dict[str, Any], values: dict[str, Any], rows: Any, loss: str, of: Any, seed: int
) -> tuple[Comparison, str]:
    experiment = Experiment.of(model.statements, inputs_for(model, values, [*given.values()]))
    of = target_of(experiment.structure, of)
    read, rules = loss_for(experiment, of, loss), {}
    if (
        loss == "zero-one"
        and all(piece.kind == "continuous" for p in experiment.unknowns for piece in p.pieces)
        and read.target.value.op == "sym"
    ):
        raise ProptoError(
            f"No estimate of {of} is ever exactly right, so each has a zero-one risk of 1. "
            f"Allow a margin, as in loss='abs(estimate - {of}) > 0.1'."
        )
    for name, each in given.items():
        with blamed_on(name):
            rules[name] = estimator_for(experiment, each, of, read, values)
    return Comparison(experiment, rules, read, _checked_rows(rows, experiment), seed), of

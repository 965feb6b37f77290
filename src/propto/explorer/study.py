"""A model and its data as the explorer holds them: its sliders, and the fit at any position of those."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from propto.api.model import as_model, completed
from propto.api.posterior import Posterior
from propto.arrays import Array
from propto.caching import cached_property
from propto.data import open_source, reduce
from propto.decision.simulation.experiment import Experiment, planned
from propto.decision.simulation.planned_censoring import recorded
from propto.decision.simulation.prior_predictive import draw_samples
from propto.errors import ProptoError
from propto.explorer import slider_values
from propto.explorer.knobs import Knob, knob_values, knobs_of, leaves_of, rewritten
from propto.explorer.lesson import GIVEN, SIMULATED, Given, Position, Setup
from propto.explorer.loading import Copies, data_file
from propto.explorer.misspellings import refuse_misspelt
from propto.explorer.sequential_fits import Followed, followed, is_column
from propto.inference.analysis import Analysis
from propto.laws.law import Law
from propto.laws.stacked import Stacked
from propto.marginals.prior_and_likelihood import law_before_data
from propto.model.distributions.distribution import Standard
from propto.model.structure import Parameter, Wanted
from propto.views.figures.window import Bulk

LONGEST_PATH = 1000
_THINNED = 7  # of the sizes of a trajectory, one in so many is fitted on its own
_ABSURD = 1e-30  # a median that says that the prior is only meant to be vague


@dataclass(frozen=True)
class Problem:
    """What one call of `fit` takes."""

    text: str
    inputs: dict[str, Any]
    columns: dict[str, Array] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, Any]:
        return self.inputs | self.columns

    def fit(self) -> Posterior:
        return as_model(self.text).fit(self.values)

    def posterior(self, name: str) -> Law:
        return self.fit()[name].law

    def first(self, rows: int) -> Problem:
        return Problem(self.text, self.inputs, {name: values[:rows] for name, values in self.columns.items()})

    @property
    def rows(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    def analysed(self, awaited: Sequence[str] = ()) -> tuple[Analysis, Mapping[str, float]]:
        """The model's analysis and its checked scalars, with columns to come under the `awaited` names."""
        model = as_model(self.text)
        source = open_source(self.values | dict.fromkeys(awaited, np.zeros(1)), {}, model.wanted)
        return model.checked_analysis(source), source.scalars

    def prior(self, name: str) -> Law | None:
        analysis, scalars = self.analysed()
        return law_before_data(analysis, scalars, analysis.query(name).value)

    def followed(self, name: str, sizes: Array) -> Followed:
        """The posteriors after these numbers of rows; or if those cannot be fitted at once, after a few of them."""
        with suppress(ProptoError):
            return followed(self.analysed()[0], as_model(self.text).wanted, self.values, name, sizes)
        laws = {}
        for n in sizes[::-_THINNED][:0:-1].tolist():
            with suppress(ProptoError):
                laws[n] = self.first(n).posterior(name)
        laws[sizes[-1]] = self.first(sizes[-1]).posterior(name)
        law = Stacked([*laws.values()], np.arange(len(laws)), np.zeros(len(laws), dtype=np.intp))
        return Followed(np.array([*laws]), law, lambda: None)


def _statement_of(name: str, statements: Sequence[str]) -> str:
    """That of `b[0]` is `b`."""
    return max((each for each in statements if name.startswith(each)), key=len)


def knobs_for(setup: Setup, columns: Collection[str] = ()) -> list[Knob]:
    """Beside real data an input has a slider only if it was given a value: one that is made up would pass for data."""
    model = as_model(setup.text)
    wanted, given = model.wanted, _given(setup, model.wanted)
    starts = {name: start for name, start in setup.starts.items() if name in given or name not in columns}
    values = (dict.fromkeys(wanted.inputs) if setup.source == SIMULATED else {}) | given | starts
    inputs = [name for name in wanted.inputs if name not in wanted.texts and name in values]
    return knobs_of(model.outline, {name: values[name] for name in inputs if isinstance(values[name], Real | None)})


def _given(setup: Setup, wanted: Wanted) -> dict[str, Any]:
    """Those values of --set that the model uses. Its rows are not mixed with any others."""
    values = {name: np.asarray(each) if isinstance(each, list) else each for name, each in setup.given.values.items()}
    names = (*wanted.inputs, *wanted.keys, *(wanted.variables if setup.source == GIVEN else ()))
    has_rows = setup.source in (GIVEN, SIMULATED)
    return {n: each for n, each in values.items() if n in names and (has_rows or not is_column(n, each, wanted))}


class Study:
    """Refuses a setup that cannot be fitted, neither as it starts nor with the sliders that were `moved`."""

    def __init__(self, setup: Setup, copies: Copies, moved: Mapping[str, float] | None = None) -> None:
        self.setup, self.is_simulated = setup, setup.source == SIMULATED
        self.remembered: dict[object, Any] = {}  # the fits that most moves leave alone
        model = as_model(setup.text)
        wanted, outline = model.wanted, model.outline
        leaves, self.given = leaves_of(outline), _given(setup, wanted)
        awaited = [name for name in leaves if name in wanted.variables]
        awaited = awaited or [name for name in wanted.inputs if name not in (*setup.starts, *self.given)]
        self._file = data_file(setup, copies, wanted, awaited)
        data = (self._file.columns(wanted) if self._file else {}) | self.given
        refuse_misspelt(outline, {*data, *setup.starts})
        if self.is_simulated and wanted.keys:
            raise ProptoError(f"Groups cannot be simulated. Paste or upload data with a column {wanted.keys[0]}.")
        self.observed = leaves if self.is_simulated else [name for name in wanted.variables if name in data]
        self.knobs = knobs_for(setup, data)
        self._columns = {name: value for name, value in data.items() if is_column(name, value, wanted)}
        self._fixed = {name: value for name, value in data.items() if name not in self._columns}
        self.rows = max(map(len, self._columns.values()), default=0)
        try:
            self._problem = self.before_simulating(knob_values(self.knobs, {}))
            self.analysis, self._scalars = self._checked(self._problem)
        except ProptoError:
            if not moved:
                raise
            self._problem = self.before_simulating(knob_values(self.knobs, moved))
            self.analysis, self._scalars = self._checked(self._problem)
        structure = self.analysis.structure
        order = list(outline.statements)
        parameters = sorted(structure.parameters, key=lambda each: order.index(_statement_of(each.name, order)))
        self.names = [parameter.name for parameter in parameters]
        if not self.names or not structure.observations:
            raise ProptoError("Write a parameter and an observed variable, as in p ~ Beta(1, 1); x ~ Bernoulli(p).")
        self.has_groups = any(parameter.keys for parameter in structure.parameters)
        is_table = {*map(len, self._columns.values())} == {self.rows} and self._columns.keys() >= {*self.observed}
        self.is_one_sample = not self.has_groups and (self.is_simulated or (is_table and self.rows > 0))
        if self.is_simulated and structure.joints:
            raise ProptoError("Data cannot be simulated from this model. Paste or upload some.")
        self.truths = [self._truth(each) for each in parameters] if self.is_simulated else []
        law = structure.distributions.get(leaves[0]) if len(leaves) == 1 else None
        is_bernoulli = isinstance(law, Standard) and law.family.name == "Bernoulli"
        self.is_coin = self.is_simulated and is_bernoulli and not self._columns

    def _checked(self, problem: Problem) -> tuple[Analysis, Mapping[str, float]]:
        """A file's rows are checked once from the file, so that a bad value is reported with its line."""
        model, file = as_model(problem.text), self._file
        if self.is_simulated:
            checked = problem.analysed(self.observed)
            try:
                planned(model.statements, problem.values)
            except ProptoError as refusal:
                raise refusal.after("Paste or upload data, since none can be simulated:") from None
            return checked
        keywords = problem.inputs | {name: each for name, each in self._columns.items() if name in self.given}
        with file.reading() if file else nullcontext():
            path, encoding = (file.path, file.encoding) if file else (None, "utf-8")
            source = open_source(path, keywords, model.wanted, encoding=encoding)
            analysis = model.checked_analysis(source)
            reduce(source, analysis.requests)
        return analysis, source.scalars

    def _truth(self, parameter: Parameter) -> Knob:
        """A slider over the prior's bulk, which starts away from its centre so that there is something to learn."""
        name = parameter.name
        prior = law_before_data(self.analysis, self._scalars, parameter.symbol)
        if prior is None or 0 < prior.ppf(np.array([0.5]))[0] < _ABSURD:
            piece = parameter.pieces[0]
            lower, upper = (float(e.value) if e.op == "const" else d for e, d in ((piece.lower, -5), (piece.upper, 5)))
            lower = lower if math.isfinite(lower) else min(upper - 10, -5)
            upper, whole = upper if math.isfinite(upper) else max(lower + 10, 5), piece.kind == "integer"
            wish, stops = 0.3 * lower + 0.7 * upper, slider_values.even(upper, lower, upper, whole)[:-1]
        else:
            wish, stops = float(prior.ppf(np.array([0.8]))[0]), slider_values.over(Bulk(prior))
        wish = self.setup.truth.get(name, wish)
        start = min(stops or (wish,), key=lambda stop: abs(stop - wish))
        return Knob(name, f"true {name}", start, stops or (start,))

    @cached_property
    def has_risks(self) -> bool:
        """Whether samples can be drawn from the prior, and fitted many at once."""
        with suppress(ProptoError):
            inputs = {name: each for name, each in self._problem.values.items() if name not in self.observed}
            experiment = Experiment.of(as_model(self._problem.text).statements, inputs)
            return self.is_one_sample and bool(experiment.prior and experiment.after)
        return False

    def settled(self, moved: Position) -> Position:
        """With a value for every slider of the model, and a valid one for every choice."""
        return replace(
            moved,
            knobs=knob_values(self.knobs, moved.knobs),
            truth={knob.label: knob.nearest(moved.truth.get(knob.label)) for knob in self.truths},
            of=moved.of if moved.of in self.names else self.names[0],
            estimators=moved.estimators.strip() or ("bayes; map; mle" if len(self.names) == 1 else "bayes; median"),
        )

    def before_simulating(self, knobs: Mapping[str, float]) -> Problem:
        inputs = self._fixed | {knob.label: knobs[knob.label] for knob in self.knobs if not knob.span}
        return Problem(rewritten(self.setup.text, self.knobs, knobs), inputs, self._columns)

    def problem(self, position: Position) -> Problem:
        """With the data that were given, or else with one simulated path."""
        problem = self.before_simulating(position.knobs)
        if not self.is_simulated:
            return problem
        analysis, scalars = problem.analysed(self.observed)
        truth = {name: np.array([value]) for name, value in position.truth.items()}
        rng, rows = np.random.default_rng(position.seed), problem.rows or LONGEST_PATH
        known = {**scalars, **problem.columns}
        samples = recorded(analysis.structure, draw_samples(analysis.structure, known, truth, rows, rng), known)
        if not all(np.isfinite(each).all() for each in samples.values()):
            raise ProptoError("No data can be simulated at these true values. Move their sliders.")
        return replace(problem, columns=problem.columns | {name: each[0] for name, each in samples.items()})


def can_simulate(setup: Setup, copies: Copies) -> bool:
    with suppress(ProptoError):
        study = Study(replace(setup, preferred=SIMULATED), copies)
        study.problem(study.settled(Position()))
        return True
    return False


def setup_of(text: str, path: str | None, values: Mapping[str, Any], encoding: str, copies: Copies) -> Setup:
    """From the command line, where a mistake is refused."""
    model, values = completed(text, values)
    wanted = model.wanted
    open_source(None, values, wanted)  # refuses a name that the model does not use
    starts = {name: value for name, value in values.items() if name in wanted.inputs and isinstance(value, int | float)}
    given = Given(path, values, bool(path) or not values.keys().isdisjoint(wanted.variables))
    setup = Setup(model.text, starts, given=given, encoding=encoding)
    if given.has_data:  # otherwise they may come from the page
        Study(setup, copies)
    return setup

"""A model and its data as the explorer holds them: its sliders, and the fit at any position of those."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from propto.api.model import as_model
from propto.api.posterior import Posterior
from propto.arrays import Array
from propto.data import open_source, reduce
from propto.decision.simulation.prior_predictive import draw_samples
from propto.errors import ProptoError
from propto.explorer import slider_values
from propto.explorer.examples import Setup
from propto.explorer.knobs import Knob, knobs_of, rewritten
from propto.explorer.loading import columns_of, stored_paste
from propto.explorer.sequential_fits import Prefixes, is_column
from propto.inference.analysis import Analysis
from propto.laws.law import Law
from propto.marginals.prior_and_likelihood import law_before_data
from propto.model.distributions.distribution import Standard
from propto.model.structure import Parameter
from propto.views.figures.window import Bulk

LONGEST_PATH = 1000
_MOST_SLIDERS = 24
_ABSURD = 1e-30  # a median that says that the prior is only meant to be vague


@dataclass
class Position:
    """Where the sliders and choices are."""

    knobs: dict[str, float]
    truth: dict[str, float]
    counts: dict[str, int]  # of rows and the like, by the labels of their sliders
    of: str
    estimators: str
    seed: int = 1
    frame: int | None = None  # how many rows an animation has reached

    def keep(self, study: Study, earlier: Position, before: Study) -> None:
        """After an edit, the sliders that it did not touch stay where they were."""
        self.knobs |= {knob.label: earlier.knobs[knob.label] for knob in study.knobs if knob.is_among(before.knobs)}
        self.truth |= {k.label: earlier.truth[k.label] for k in study.truths if earlier.truth.get(k.label) in k.stops}
        self.estimators = earlier.estimators if study.names == before.names else self.estimators
        self.of, self.seed = earlier.of if earlier.of in study.names else self.of, earlier.seed


@dataclass(frozen=True)
class Problem:
    """What one call of `fit` takes."""

    text: str
    inputs: dict[str, Any]
    columns: dict[str, Array] = field(default_factory=dict)

    def fit(self) -> Posterior:
        return as_model(self.text).fit(self.inputs | self.columns)

    def first(self, rows: int) -> Problem:
        return Problem(self.text, self.inputs, {name: values[:rows] for name, values in self.columns.items()})

    @property
    def rows(self) -> int:
        return max(map(len, self.columns.values()), default=0)

    def analysed(self, awaited: Sequence[str] = ()) -> tuple[Analysis, Mapping[str, float]]:
        """The model's analysis and its checked scalars, with columns to come under the `awaited` names."""
        model = as_model(self.text)
        source = open_source(self.inputs | self.columns | dict.fromkeys(awaited, np.zeros(1)), {}, model.wanted)
        return model.checked_analysis(source), source.scalars

    def prior(self, name: str) -> Law | None:
        analysis, scalars = self.analysed()
        return law_before_data(analysis, scalars, analysis.query(name).value)

    def prefixes(self, sizes: Array) -> Prefixes:
        return Prefixes(self.analysed()[0], as_model(self.text).wanted, self.inputs | self.columns, sizes)


def _statement_of(name: str, statements: Sequence[str]) -> str:
    """That of `b[0]` is `b`."""
    return max((each for each in statements if name.startswith(each)), key=len)


class Study:
    """Refuses a setup that cannot be fitted. `folder` is for the copy of pasted text."""

    def __init__(self, setup: Setup, folder: Path) -> None:
        self.setup = setup
        self.trajectories: dict[object, tuple[Array, Array]] = {}  # of the other priors, which most moves leave alone
        model = as_model(setup.text)
        wanted, outline = model.wanted, model.outline
        used = {name for names in outline.mentions.values() for name in names}
        leaves = [n for n in outline.calls if n not in used and not outline.calls.keys().isdisjoint(outline.needs(n))]
        self.path = stored_paste(folder, setup.pasted, leaves) if setup.pasted.strip() else setup.path
        given = {
            name: value for name, value in setup.values.items() if name in (*wanted.variables, *used, *wanted.keys)
        }
        given = {name: np.asarray(value) if isinstance(value, list) else value for name, value in given.items()}
        data = (columns_of(self.path, wanted) if self.path else {}) | given
        starts = {n: data.get(n) for n in wanted.inputs if isinstance(data.get(n, 0), Real) and n not in wanted.texts}
        self.is_simulated = not self.path and data.keys().isdisjoint(wanted.variables)
        if self.is_simulated and wanted.keys:
            raise ProptoError(f"Groups cannot be simulated. Paste or upload data with a column {wanted.keys[0]}.")
        self.observed = leaves if self.is_simulated else [name for name in wanted.variables if name in data]
        self.knobs = knobs_of(outline, starts, outline.calls.keys() - self.observed)[: len(starts) + _MOST_SLIDERS]
        self._columns = {name: value for name, value in data.items() if is_column(name, value, wanted)}
        self._fixed = {name: value for name, value in data.items() if name not in self._columns}
        self.given = frozenset(given)
        self.rows = max(map(len, self._columns.values()), default=0)
        self._analysis, self._scalars = self._checked()
        structure = self._analysis.structure
        order = list(outline.statements)
        parameters = sorted(structure.parameters, key=lambda each: order.index(_statement_of(each.name, order)))
        self.names = [parameter.name for parameter in parameters]
        if not self.names or not self.observed:
            raise ProptoError("Write a parameter and an observed variable, as in p ~ Beta(1, 1); x ~ Bernoulli(p).")
        self.has_groups = any(parameter.keys for parameter in structure.parameters)
        self.is_one_sample = not (self.has_groups or structure.vectors) and (self.is_simulated or self.rows > 0)
        if self.is_simulated and structure.joints:
            raise ProptoError("Data cannot be simulated from this model. Paste or upload some.")
        self.truths = [self._truth(each) for each in parameters] if self.is_simulated else []
        law = structure.distributions.get(self.observed[0])
        is_bernoulli = isinstance(law, Standard) and law.family.name == "Bernoulli"
        self.is_coin = self.is_simulated and len(self.observed) == 1 and is_bernoulli and not self._columns

    def _checked(self) -> tuple[Analysis, Mapping[str, float]]:
        """A file's rows are checked once from the file, so that a bad value is reported with its line."""
        problem = self.before_simulating({knob.label: knob.start for knob in self.knobs})
        model = as_model(problem.text)
        if self.is_simulated:
            return problem.analysed(self.observed)
        keywords = problem.inputs | {name: each for name, each in self._columns.items() if name in self.given}
        source = open_source(self.path, keywords, model.wanted)
        analysis = model.checked_analysis(source)
        reduce(source, analysis.requests)
        return analysis, source.scalars

    def _truth(self, parameter: Parameter) -> Knob:
        """A slider over the prior's bulk, which starts away from its centre so that there is something to learn."""
        name = parameter.name
        prior = law_before_data(self._analysis, self._scalars, parameter.symbol)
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
        return Knob(name, start, stops or (start,))

    def start(self) -> Position:
        knobs, truth = ({knob.label: knob.start for knob in each} for each in (self.knobs, self.truths))
        counts = {"rows": self.rows or 10, "trials": 10, "successes": 7, "sample size": 10}
        estimators = "bayes; map; mle" if len(self.names) == 1 else "bayes; median"
        return Position(knobs, truth, counts, self.names[0], estimators)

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
        samples = draw_samples(analysis.structure, {**scalars, **problem.columns}, truth, rows, rng)
        if not all(np.isfinite(each).all() for each in samples.values()):
            raise ProptoError("No data can be simulated at these true values. Move their sliders.")
        return replace(problem, columns=problem.columns | {name: each[0] for name, each in samples.items()})

"""`derive` and `conjugate_prior`: the working behind a posterior, in symbols."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from propto.algebra.printing import number_text
from propto.api.derivation_values import Evaluation, targets_of
from propto.api.model import Model, completed
from propto.api.options import checked_count, checked_texts
from propto.caching import cached_property
from propto.data import Source, open_source
from propto.derivation.conjugate import Finder
from propto.derivation.families import NamedLaw
from propto.derivation.formulas import Formula
from propto.derivation.problem import Setting
from propto.derivation.statistics import Statistic
from propto.derivation.symbolic import Sym
from propto.derivation.working import Shrinkage, Working
from propto.errors import ProptoError
from propto.language.syntax import near_miss
from propto.language.writing import written_name
from propto.model.structure import Shape
from propto.views.conjugacy import conjugate_steps
from propto.views.derivation import Telling
from propto.views.steps import Step, as_html, as_latex, as_text


class GivenData(NamedTuple):
    """What `derive` was given: data that `evaluate` falls back on, and the names that became numbers in the model."""

    data: Any
    values: dict[str, Any]
    constants: set[str]


class Printable:
    """Steps that print in a terminal, in a notebook and as LaTeX."""

    lines: Sequence[str]
    steps: list[Step]

    def __repr__(self) -> str:
        return as_text(self.lines, self.steps)

    def _repr_html_(self) -> str:
        return as_html(self.lines, self.steps)

    def latex(self) -> str:
        """Paragraphs for a document that loads amsmath."""
        return as_latex(self.steps)


class Derivation(Printable):
    """The steps from prior and likelihood to the estimator. Its formulas are SymPy expressions in `symbols`.

    With several parameters and no `of`, each formula is a dict by parameter. One that has no closed form is None.
    """

    def __init__(self, model: Model, shapes: Mapping[str, Shape], rows: int | None, of: str | None) -> None:
        self.model, self._of, self.given = model, of, GivenData(None, {}, set())
        self._arguments = model, shapes, rows, of
        self.working = Working(Setting.of(model.statements, shapes, rows))
        structure = self.working.setting.structure
        self.lines, self.closed_form = structure.lines, self.working.closed_form
        self.targets = targets_of(structure, of)

    def __reduce__(self) -> tuple[Any, ...]:
        return Derivation, self._arguments, {"given": self.given}

    def _each(self, values: dict[str, Any]) -> Any:
        return next(iter(values.values())) if len(values) == 1 else values

    @cached_property
    def steps(self) -> list[Step]:  # type: ignore[override]
        """Each has a `title`, its formula as `text` and as `latex`, and perhaps a `note` to go before it."""
        telling = Telling(self.working, self.model.outline.jeffreys)
        steps = telling.all(self.targets)
        observed = {each.name for each in self.working.setting.structure.observations}
        if self.closed_form and (self.given.data is not None or observed <= self.given.values.keys()):
            needed = {*self.working.setting.structure.scalars} - observed
            if not self.model.wanted.keys and not needed and all(map(self.working.mean, self.targets.values())):
                evaluation = self._evaluation(None, {}, None)
                steps += telling.numbers(self.targets, evaluation.statistics(self.working), evaluation.moments("mean"))
        return steps

    @property
    def posterior(self) -> Any:
        """Has a `family` and SymPy `arguments` by keyword; given the parameters before it. None if it has no name."""
        laws: dict[str, NamedLaw | None] = {stage.step.name: stage.solved.law for stage in self.working.stages}
        laws |= {shares.name: shares.law for shares in self.working.simplices}
        laws |= dict.fromkeys(self.working.left)
        return laws[self._of] if self._of in laws else self._each(laws)

    @property
    def estimator(self) -> Any:
        """The posterior mean, which is the Bayes estimator under quadratic loss."""
        return self._each({name: _whole(self.working.mean(e)) for name, e in self.targets.items()})

    @property
    def variance(self) -> Any:
        return self._each({name: _whole(self.working.variance(e)) for name, e in self.targets.items()})

    @property
    def conditions(self) -> tuple[Sym, ...]:
        """The inequalities under which the posterior and its mean exist."""
        means = filter(None, map(self.working.mean, self.targets.values()))
        return tuple(dict.fromkeys([*self.working.conditions, *(each for mean in means for each in mean.conditions)]))

    @property
    def evidence(self) -> Sym | None:
        """The marginal density of the data. None also where the prior is improper."""
        return _whole(self.working.evidence)

    @property
    def shrinkage(self) -> Any:
        """Has `weight`, `sample_estimate`, `prior_mean` and `prior_rows`. None if the estimator is no such blend."""
        found: dict[str, Shrinkage | None] = {
            name: self.working.shrinkage(e.name) if e.op == "sym" else None for name, e in self.targets.items()
        }
        return self._each(found)

    @property
    def statistics(self) -> dict[Sym, Statistic]:
        """What each symbol that stands for the data means."""
        return self.working.statistics

    @property
    def symbols(self) -> dict[str, Sym]:
        """By name, as in `d.estimator.subs(d.symbols["n"], 10)`."""
        return {symbol.name: symbol for symbol in self.working.convert.symbols.values()}

    def _evaluation(self, data: Any, values: dict[str, Any], weights: Any) -> Evaluation:
        if fixed := sorted(self.given.constants & values.keys()):
            raise ProptoError(f"{fixed[0]} was given its value in derive. Leave it out there to keep it a symbol.")
        data = self.given.data if data is None else data
        source = open_source(data, self.given.values | values, self.model.wanted, weights=weights)
        return Evaluation(self.model, self.working, source, self._of)

    def evaluate(self, data: Any = None, /, *, weights: Any = None, **values: Any) -> Any:
        """The estimator at these values, which are given as they are to `fit`."""
        return self._each(self._evaluation(data, values, weights).moments("mean"))

    def evaluate_variance(self, data: Any = None, /, *, weights: Any = None, **values: Any) -> Any:
        return self._each(self._evaluation(data, values, weights).moments("var"))

    def log_evidence(self, data: Any = None, /, *, weights: Any = None, **values: Any) -> float:
        """The log of `evidence` at these values."""
        return self._evaluation(data, values, weights).log_evidence()


def _whole(formula: Formula | None) -> Sym | None:
    return formula and formula.whole


class ConjugatePrior(Printable):
    """A family of priors that the likelihood maps into itself.

    `family` is its name, or None if it has none. `prior` is its text, `model` that with the likelihood, and `update`
    each hyperparameter's value after the data, in SymPy. `derivation` is the whole working for `model`.
    """

    def __init__(self, likelihood: Model, shapes: Mapping[str, Shape], of: Sequence[str]) -> None:
        self._arguments = likelihood, shapes, of
        found = Finder(likelihood.text, shapes).find(of)
        self.family, self.prior = found.family, "\n".join(found.priors)
        self.model = f"{self.prior}\n{likelihood.text}"
        self.derivation = Derivation(Model(self.model), shapes, None, None)
        self.lines, self.estimator = self.derivation.lines, self.derivation.estimator
        self.update = found.updates_in(self.derivation.working)
        self.steps = conjugate_steps(self.derivation.working, self.family, self.update, self.derivation.targets)

    def __reduce__(self) -> tuple[Any, ...]:
        return ConjugatePrior, self._arguments


def _with_constants(model: Model, source: Source) -> tuple[Model, set[str]]:
    """The model with a statement for each number or vector of numbers that was given, and their names."""
    constants = {}
    for name, shape in source.shapes.items():
        if name in model.wanted.inputs and math.isfinite(source.scalars.get(name, math.inf)):
            constants[name] = number_text(source.scalars[name])
        elif shape.kind == "constant" and len(shape.sizes) == 1:
            constants[name] = f"[{', '.join(number_text(source.scalars[f'{name}[{k}]']) for k in range(*shape.sizes))}]"
    lines = [f"{written_name(name)} = {value}" for name, value in constants.items()]
    return Model("\n".join([model.text, *lines])) if lines else model, set(constants)


def derive(
    model: str | Model,
    data: Any = None,
    /,
    *,
    rows: int | None = None,
    columns: str | Sequence[str] = (),
    of: str | None = None,
    **values: Any,
) -> Derivation:
    """The posterior, the evidence and the Bayes estimator in symbols, step by step.

    An input is one symbol, unless `columns` says that it varies by row or a keyword gives its value. The sample size
    is a symbol unless `rows` fixes it. `of` names what to estimate: a parameter, or an expression.

    >>> derive("theta ~ Beta(a, a); x ~ Bernoulli(theta)").estimator
    (a + sum(x))/(2*a + n)
    """
    model, values = completed(model, values)
    source = open_source(data, values, model.wanted)
    by_row = _column_shapes(model, columns)
    model, constants = _with_constants(model, source)
    shapes = {name: shape for name, shape in (by_row | source.shapes).items() if name not in constants}
    observed = [shapes[name].kind for name in model.wanted.variables if name in source.shapes]
    if rows is None and set(observed) == {"scalar"} and "column" not in {s.kind for s in shapes.values()}:
        rows = 1
    derived = Derivation(model, shapes, None if rows is None else checked_count(rows, "rows", 0, 2**53 - 1), of)
    derived.given = GivenData(data, {name: value for name, value in values.items() if name not in constants}, constants)
    return derived


def conjugate_prior(
    likelihood: str | Model, /, *, of: str | Sequence[str] = (), columns: str | Sequence[str] = (), **values: Any
) -> ConjugatePrior:
    """The conjugate family of a likelihood, with its update rule and its Bayes estimator.

    `of` names the unknown. Without it that is theta if there is one, and otherwise every input that need not be a
    whole number. The other inputs are known: each is a symbol, one of `columns`, or the number that a keyword gives.

    >>> conjugate_prior("x ~ Exponential(theta)").prior
    'theta ~ Gamma(shape=alpha, rate=beta)'
    """
    model, values = completed(likelihood, values)
    by_row = _column_shapes(model, columns)
    source = open_source(None, values, model.wanted)
    model, constants = _with_constants(model, source)
    if others := [name for name in values if name not in constants]:
        raise ProptoError(
            f"{others[0]} must be an input with one value. A conjugate prior does not depend on the data."
        )
    return ConjugatePrior(model, by_row, checked_texts(of, "of"))


def _column_shapes(model: Model, columns: Any) -> dict[str, Shape]:
    names = checked_texts(columns, "columns")
    known = (*model.wanted.inputs, *model.wanted.variables, *model.wanted.keys)
    for name in names:
        if name not in known:
            raise ProptoError(f"The model has no input {name} to vary by row.{near_miss(name, known)}")
    return {name: Shape("column") for name in names if name not in model.wanted.vectors}

"""`derive` and `conjugate_prior`: the working behind a posterior, in symbols."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from propto.algebra.node import Expr
from propto.algebra.printing import number_text
from propto.api.model import Model, as_model
from propto.api.posterior import Posterior
from propto.data import Source, open_source, reduce
from propto.derivation.families import Named
from propto.derivation.formulas import Formula
from propto.derivation.numbers import value_of, values_at
from propto.derivation.setting import Setting
from propto.derivation.statistics import Statistic
from propto.derivation.symbolic import Sym
from propto.derivation.working import Shrinkage, Working
from propto.errors import ProptoError
from propto.inference.joint import Joint
from propto.language.syntax import near_miss
from propto.language.writing import written_name
from propto.model import forms, read_query
from propto.model.outline import Outline
from propto.model.structure import Shape
from propto.views.derivation import Telling
from propto.views.steps import Step, as_html, as_latex, as_text


class Shown:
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


class Derivation(Shown):
    """The steps from prior and likelihood to the estimator. Its formulas are SymPy expressions in `symbols`.

    With several parameters and no `of`, each formula is a dict by parameter. One that has no closed form is None.
    """

    def __init__(self, model: Model, shapes: Mapping[str, Shape], rows: int | None, of: str | None) -> None:
        self.model, self._shapes, self._rows, self._of = model, dict(shapes), rows, of
        self._defaults: tuple[Any, dict[str, Any]] = None, {}
        self.working = Working(Setting.of(model.statements, shapes, rows))
        structure = self.working.setting.structure
        self.lines, self.closed_form = structure.lines, self.working.closed_form
        self._targets = {each.name: each.symbol for each in structure.parameters} if of is None else {of: self._read(of)}

    def _read(self, text: str) -> Expr:
        if not isinstance(text, str):
            raise ProptoError(f"of= takes text, such as 'theta' or '1 / theta', not {text!r}.")
        query = read_query(text, self.working.setting.structure)
        if query.picks:
            raise ProptoError(f"A derivation holds for any one group, so leave the label out of {text}.")
        return query.value

    def _each(self, values: dict[str, Any]) -> Any:
        return next(iter(values.values())) if len(values) == 1 else values

    @cached_property
    def steps(self) -> list[Step]:  # type: ignore[override]
        """Each has a `title`, its formula as `text` and as `latex`, and perhaps a `note` to go before it."""
        calls = Outline(self.model.statements).calls
        jeffreys = [name for name, call in calls.items() if any(c.name == "Jeffreys" for c in forms.nested(call))]
        return Telling(self.working, jeffreys).all(self._targets)

    @property
    def posterior(self) -> Any:
        """Has a `family` and SymPy `arguments` by keyword; given the parameters before it. None if it has no name."""
        laws: dict[str, Named | None] = {stage.step.name: stage.solved.law for stage in self.working.stages}
        names = [self._of] if self._of in laws else self.working.setting.parameters
        return self._each({str(name): laws.get(str(name)) for name in names})

    @property
    def estimator(self) -> Any:
        """The posterior mean, which is the Bayes estimator under quadratic loss."""
        return self._each({name: _whole(self.working.mean(e)) for name, e in self._targets.items()})

    @property
    def variance(self) -> Any:
        return self._each({name: _whole(self.working.variance(e)) for name, e in self._targets.items()})

    @property
    def conditions(self) -> tuple[Sym, ...]:
        """The inequalities under which the posterior and its mean exist."""
        means = filter(None, map(self.working.mean, self._targets.values()))
        return tuple(dict.fromkeys([*self.working.conditions, *(each for mean in means for each in mean.conditions)]))

    @property
    def evidence(self) -> Sym | None:
        """The marginal density of the data. None also where the prior is improper."""
        return _whole(self.working.evidence)

    @property
    def shrinkage(self) -> Any:
        """Has `weight`, `sample_estimate`, `prior_mean` and `prior_rows`. None if the estimator is no such blend."""
        found: dict[str, Shrinkage | None] = {
            name: self.working.shrinkage(e.name) if e.op == "sym" else None for name, e in self._targets.items()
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

    def evaluate(self, data: Any = None, /, *, weights: Any = None, **values: Any) -> Any:
        """The estimator at these values, which are given as they are to `fit`."""
        return self._each(_Evaluation(self, data, values, weights).moments("mean"))

    def evaluate_variance(self, data: Any = None, /, *, weights: Any = None, **values: Any) -> Any:
        return self._each(_Evaluation(self, data, values, weights).moments("var"))

    def log_evidence(self, data: Any = None, /, *, weights: Any = None, **values: Any) -> float:
        """The log of `evidence` at these values."""
        return _Evaluation(self, data, values, weights).log_evidence()


def _whole(formula: Formula | None) -> Sym | None:
    return formula and formula.whole


class _Evaluation:
    """The data pass a fit's checks first. If they come in other shapes than were assumed, it is derived again."""

    def __init__(self, derived: Derivation, data: Any, values: dict[str, Any], weights: Any) -> None:
        model, rows = derived.model, derived._rows
        self._source = source = open_source(data, values, model.wanted, weights=weights)
        analysis = model.analysis(source)
        analysis.check_scalars(source.scalars)
        self._posterior = Posterior(model, Joint(analysis, reduce(source, analysis.requests)))
        assumed = derived.working.setting.structure
        if [each.name for each in analysis.structure.observations] != [each.name for each in assumed.observations]:
            names = ", ".join(each.name for each in assumed.observations)
            raise ProptoError(f"This derivation observes {names}. Give values for just those and for the inputs.")
        counts = {each.weight for each in self._posterior.joint.reduced.statistics}
        if rows is not None and (counts != {rows} or (rows == 1 and weights is not None) or model.wanted.keys):
            if model.wanted.keys or counts == {rows}:
                rows = None
            else:
                raise ProptoError(f"This derivation is for rows={rows}, but the data have {max(counts - {rows}):g}.")
        rows = 0 if counts == {0} else rows
        if rows != derived._rows or analysis.structure.scalars != assumed.scalars:
            derived = Derivation(model, source.shapes, rows, derived._of)
        self._derived = derived

    def _values(self, formula: Formula | None, what: str, log: bool = False) -> list[float | None]:
        if formula is None:
            raise ProptoError(f"There is no closed form for {what}. Use fit for the number.")
        setting = self._derived.working.setting
        parts = (formula.general, *formula.conditions, *(part for case in formula.cases for part in case))
        needed = set().union(*[part.free_symbols for part in parts])
        return [value_of(formula, each, setting, log) for each in values_at(setting, self._source, needed)]

    def moments(self, moment: str) -> dict[str, Any]:
        working, found = self._derived.working, {}
        for name, target in self._derived._targets.items():
            formula = working.mean(target) if moment == "mean" else working.variance(target)
            values = np.array(self._values(formula, f"the posterior {moment} of {name}"), dtype=float)
            if not np.isfinite(values).all():  # a fit says in which way the integral diverges
                fitted = np.atleast_1d(getattr(self._posterior[name], moment)())
                if np.isfinite(fitted[~np.isfinite(values)]).any():
                    raise ProptoError("These values do not meet the formula's conditions. Use fit for the number.")
                values = np.where(np.isfinite(values), values, fitted)
            found[name] = values if self._derived.model.wanted.keys else float(values[0])
        return found

    def log_evidence(self) -> float:
        working = self._derived.working
        values = self._values(working.evidence, "the evidence, or the prior is improper", log=True)
        if None in values:
            raise ProptoError("There is no evidence at these values, because the prior is improper.")
        return math.fsum(filter(None, values))


def _with_values(model: Model, source: Source) -> Model:
    """The model with a statement for each constant that was given."""
    lines = []
    for name, shape in source.shapes.items():
        if name in source.scalars and math.isfinite(source.scalars[name]):
            lines.append(f"{written_name(name)} = {number_text(source.scalars[name])}")
    return Model("\n".join([model.text, *lines])) if lines else model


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
    model = as_model(model)
    source = open_source(data, values, model.wanted)
    model = _with_values(model, source)
    shapes = {name: shape for name, shape in source.shapes.items() if name not in source.scalars}
    return Derivation(model, column_shapes(model, columns) | shapes, checked_rows(rows), of)


def checked_rows(rows: Any) -> int | None:
    if rows is not None and (isinstance(rows, bool) or not isinstance(rows, Integral) or not 0 <= int(rows) < 2**53):
        raise ProptoError(f"rows = {rows!r}, but it must be a whole number, 0 or more.")
    return None if rows is None else int(rows)


def column_shapes(model: Model, columns: Any) -> dict[str, Shape]:
    names = [columns] if isinstance(columns, str) else columns
    if not isinstance(names, list | tuple | set) or not all(isinstance(name, str) for name in names):
        raise ProptoError(f"columns takes names, as in columns=['exposure'], not {columns!r}.")
    known = (*model.wanted.inputs, *model.wanted.variables, *model.wanted.keys)
    for name in names:
        if name not in known:
            raise ProptoError(f"The model has no input {name} to vary by row.{near_miss(name, known)}")
    return dict.fromkeys(names, Shape("column"))

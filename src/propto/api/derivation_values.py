"""A derivation's formulas at given data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from propto.algebra.node import Expr
from propto.api.model import Model
from propto.api.posterior import Posterior
from propto.data import Source, reduce
from propto.derivation.formulas import Formula
from propto.derivation.numbers import value_of, values_at
from propto.derivation.problem import Setting
from propto.derivation.symbolic import Sym
from propto.derivation.working import Working
from propto.errors import DataError, ImproperError, ModelError, ProptoError
from propto.inference.joint import Joint
from propto.model import read_query
from propto.model.structure import Structure


def targets_of(structure: Structure, of: str | None) -> dict[str, Expr]:
    """What is to be estimated: every parameter, unless `of` gives one or an expression."""
    if of is None:
        return {each.name: each.symbol for each in structure.parameters}
    if not isinstance(of, str):
        raise ProptoError(f"of= takes text, such as 'theta' or '1 / theta', not {of!r}.")
    if of in structure.vectors:
        return {name: structure.symbols[name] for name in structure.vectors[of] if name in structure.symbols}
    query = read_query(of, structure)
    if query.picks:
        raise ModelError(f"A derivation holds for any one group, so leave the label out of {of}.")
    return {of: query.value}


class Evaluation:
    """The data pass a fit's checks first. If they come in other shapes than were assumed, it is derived again."""

    def __init__(self, model: Model, working: Working, source: Source, of: str | None) -> None:
        self._source, self._is_grouped = source, bool(model.wanted.keys)
        analysis, assumed = model.analysis(source), working.setting.structure
        if [each.name for each in analysis.structure.observations] != [each.name for each in assumed.observations]:
            names = ", ".join(each.name for each in assumed.observations)
            raise DataError(f"This derivation observes {names}. Give values for just those and for the inputs.")
        model.checked_analysis(source)
        self._posterior = Posterior(model, Joint(analysis, reduce(source, analysis.requests)))
        rows = self._rows(working.setting.rows)
        if (
            rows != working.setting.rows
            or analysis.structure.symbols.keys() != assumed.symbols.keys()
            or analysis.structure.scalars != assumed.scalars
        ):
            working = Working(Setting(analysis.structure, rows))
        self._working, self._targets = working, targets_of(working.setting.structure, of)

    def _rows(self, rows: int | None) -> int | None:
        """The number of rows to derive for. A formula in n does not cover 0, nor one for one row its fractions."""
        counts = {each.weight for each in self._posterior.joint.reduced.statistics}
        if rows is not None and not self._is_grouped and counts != {rows}:
            raise DataError(f"This derivation is for rows={rows}, but the data have {max(counts - {rows}):g}.")
        if counts == {0}:
            return 0
        return None if self._is_grouped or self._source.weights is not None else rows

    def _values(self, formula: Formula | None, what: str, log: bool = False) -> list[float | None]:
        if formula is None:
            raise ProptoError(f"There is no formula for {what}. Use fit for the number.")
        setting = self._working.setting
        return [value_of(formula, each, setting, log) for each in values_at(setting, self._source, formula.symbols)]

    def statistics(self, working: Working) -> dict[Sym, float]:
        """The values of those that the estimators use."""
        means = filter(None, map(working.mean, self._targets.values()))
        needed = {symbol for mean in means for symbol in mean.symbols}
        values = next(values_at(working.setting, self._source, needed))
        return {symbol: values[symbol] for symbol in working.statistics if symbol in needed}

    def moments(self, moment: str) -> dict[str, Any]:
        """`moment` is "mean" or "var"."""
        found = {}
        for name, target in self._targets.items():
            formula = self._working.mean(target) if moment == "mean" else self._working.variance(target)
            values = np.array(self._values(formula, f"the posterior {moment} of {name}"), dtype=float)
            if not np.isfinite(values).all():  # a fit says in which way the integral diverges
                fitted = np.atleast_1d(getattr(self._posterior[name], moment)())
                if np.isfinite(fitted[~np.isfinite(values)]).any():
                    raise ProptoError("These values do not meet the formula's conditions. Use fit for the number.")
                values = np.where(np.isfinite(values), values, fitted)
            found[name] = values if self._is_grouped else float(values[0])
        return found

    def log_evidence(self) -> float:
        values = self._values(self._working.evidence, "the evidence, or the prior is improper", log=True)
        if None in values:
            raise ImproperError("There is no evidence at these values, because the prior is improper.")
        return math.fsum(filter(None, values))

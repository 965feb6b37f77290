"""The model text for a formula, with default priors that are scaled by the data.

With s = sd(y) for the identity link and 1 otherwise, a coefficient is Normal(0, 2.5 s / sd(x)), and the linear
predictor at the columns' means is Normal(link(mean(y)), 2.5 s). So a column's units change only those of
the answer. The priors stand in the text as numbers, to six digits.

Columns that nearly repeat each other, as year and year^2 do, need large coefficients that cancel, and those priors
would forbid them whatever the data say. There sd(x) is that of what the other columns leave of x.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.node import Expr
from propto.algebra.printing import number_text
from propto.errors import DataError, ModelError
from propto.language import limits
from propto.language.formula import Formula, parse_formula
from propto.language.syntax import near_miss
from propto.language.writing import written, written_name
from propto.model.blanks import as_text
from propto.regression.design import Column, cleaned, columns_of, residual_sds, spread
from propto.regression.families import FAMILIES, family_name
from propto.regression.survey import Given, Moments
from propto.regression.variables import Variables, operand

_WIDTH = 2.5  # of a default prior, in units of s
_NEARLY_REPEATED = 0.1  # of a column's sd, left by the others
_DIGITS = 6
_CLASSES = ("b", "sd", "sds", "cor")


def model_text(text: str, given: Given, family: Any, priors: Any) -> str:
    formula, family = parse_formula(text), family_name(family)
    if not isinstance(priors, Mapping | None):
        raise ModelError(f"priors maps names to distributions, as in {{'b_x': 'Normal(0, 1)'}}, not {priors!r:.80}.")
    if family == "binomial" and "trials" not in formula.additions:
        family = "bernoulli"
    for name, node in formula.additions.items():
        if name not in FAMILIES[family].additions:
            fitting = ", ".join(each for each, known in FAMILIES.items() if name in known.additions)
            raise node.place.error(f"the {family} family takes no {name}(). That is for: {fitting}.")
    if family == "ordinal" and () not in formula.terms:
        raise formula.response.place.error("the cut points stand for an ordinal model's intercept, so keep it.")
    if not formula.terms and not formula.groupings:
        raise formula.response.place.error("the formula has no term left. For a mean alone, write y ~ 1.")
    return f"# {' '.join(text.split())}\n" + _Writer(formula, Variables(formula, given, family), family).text(
        priors or {}
    )


def _number(value: float, scale: float | None = None) -> str:
    """To six digits of its own, or of the scale on which it matters."""
    size = abs(value) if scale is None else scale
    if not math.isfinite(value) or not 0 < size < math.inf:
        raise DataError("A column's spread is too large or too small to scale the priors by. Change its units.")
    return number_text(round(value, _DIGITS - 1 - math.floor(math.log10(size))) + 0.0)


def _product(column: Column) -> Expr:
    return build.mul(build.ONE, *(piece.value for piece in column.pieces))


def _times(coefficient: str, column: Column) -> str:
    return f"{coefficient} * {column.text}" if column.pieces else coefficient


def _total(terms: Sequence[str]) -> str:
    return " + ".join(terms).replace(" + -", " - ").removeprefix("0 + ") or "0"


class _Block(NamedTuple):
    """Effects that vary by group, and are correlated if there are several."""

    keys: tuple[str, ...]
    columns: list[Column]


class _Writer:
    def __init__(self, formula: Formula, variables: Variables, family: str) -> None:
        self._formula, self._variables, self._family = formula, variables, FAMILIES[family]
        self._columns = columns_of(formula.terms, variables.by_name)
        self._varying = self._blocks()
        self._priors: dict[str, tuple[str, str]] = {}  # what stands before and after each `~`
        self._taken: set[str] = set()

        values, slopes = variables.survey.values, [column for column in self._columns if column.pieces]
        offset = build.add(build.ZERO, *(values[node] for node in formula.offsets))
        trials = formula.additions.get("trials")
        self._y, self._trials = variables.response.value, values[trials] if trials else build.ONE
        self._offset = build.call("exp", offset) if self._family.link == "log" else offset
        asked = [*map(_product, slopes), *(_product(column) for block in self._varying for column in block.columns)]
        asked += [self._y, self._trials, self._offset]
        mean, covariance = variables.survey.moments(asked)
        if not np.isfinite(covariance).all():
            raise DataError("A column's spread is too large to scale the priors by. Change its units.")
        own = slice(len(slopes))
        self._left = residual_sds(self._columns, Moments(mean[own], covariance[own, own]))
        self._mean: dict[Expr, float] = dict(zip(asked, mean.tolist(), strict=True))
        self._sd = dict(zip(asked, map(spread, mean.tolist(), np.diag(covariance).tolist()), strict=True))
        self._s = self._sd[self._y] if self._family.link == "identity" else 1.0
        if not self._s:
            raise DataError(f"{variables.response.text} does not vary, so it gives no scale for the default priors.")

    def _blocks(self) -> list[_Block]:
        """Without those whose effects are all in another."""
        found: dict[frozenset[tuple[frozenset[str], Expr]], _Block] = {}
        for grouping in self._formula.groupings:
            keys, columns = grouping.keys, columns_of(grouping.terms, self._variables.by_name)
            if grouping.correlated and len(columns) > limits.WRITTEN_MATRIX:
                raise grouping.place.error(
                    f"at most {limits.WRITTEN_MATRIX} effects may be correlated, but here are {len(columns)}. For "
                    "independent ones write two bars, as in (x || g), or for a factor (1 | g) + (1 | g:f)."
                )
            for own in [columns] if grouping.correlated else [[column] for column in columns]:
                effects = frozenset((frozenset(keys), _product(column)) for column in own)
                if any(effects <= other for other in found):
                    continue
                found = {other: block for other, block in found.items() if not other < effects}
                if any(effects & other for other in found):
                    raise grouping.place.error(
                        "an effect here is in another term too. Join them, as in (x + z | g), or leave it out of one, "
                        "as in (x | g) + (0 + z | g)."
                    )
                found[effects] = _Block(keys, own)
        return list(found.values())

    def _name(self, wish: str, is_parameter: bool = True) -> str:
        """A parameter must not be taken for a column, and a text file's columns match in any letter case."""
        columns = {name.strip().casefold() for name in self._variables.columns if is_parameter}
        name, count = wish, 1
        while name in self._taken or name in self._variables.used or name.casefold() in columns:
            count += 1
            name = f"{wish}_{count}"
        self._taken.add(name)
        return name

    def _parameter(self, wish: str, prior: str, keys: tuple[str, ...] = ()) -> str:
        name = self._name(wish)
        self._priors[name] = written_name(name, keys), prior
        return name

    def _size(self, column: Column) -> float:
        """Its sd, or its value if it is constant."""
        e = _product(column)
        return (self._sd[e] or abs(self._mean[e]) or 1.0) if column.pieces else 1.0

    def _centre(self) -> float:
        """The link of the response's mean, less the offset. A mean that has no link is left for the fit to judge."""
        y, offset = self._mean[self._y], self._mean[self._offset]
        if self._family.link == "identity":
            return y - offset
        if self._family.link == "log":
            return (math.log(y) if y > 0 else 0.0) - (math.log(offset) if offset > 0 else 0.0)
        rest = self._mean[self._trials] - y
        return (math.log(y) - math.log(rest) if y > 0 and rest > 0 else 0.0) - offset

    def _coefficients(self, names: dict[str, str]) -> list[str]:
        """Their terms in the linear predictor. An ordinal model's cut points join `names`."""
        terms, at_means, intercept = {}, [], self._name("b_Intercept")
        for column in self._columns:
            if not column.is_baseline:
                name = self._parameter(f"b_{column.name}", f"Normal(0, {self._width(column)})")
                terms[column] = _times(name, column)
                at_means.append((self._mean[_product(column)], self._size(column), name))
        sign = 1 if self._variables.labels else -1
        shifts = [f"{text} * {name}" for mean, sd, name in at_means if (text := _number(sign * mean, sd)) != "0"]
        centre = _total([_number(-sign * self._centre(), self._s), *shifts])
        if labels := self._variables.labels:
            prior = f"Ordered(Normal({centre}, {_WIDTH}), size={len(labels) - 1})"
            names |= {"cut": self._parameter("cut", prior), "labels": f"[{', '.join(labels)}]"}
            return list(terms.values())
        self._taken.remove(intercept)
        for column in self._columns:
            if column.is_baseline:
                name = self._parameter(f"b_{column.name}", f"Normal({centre}, {self._width(column)})")
                terms[column] = _times(name, column)
        return [terms[column] for column in self._columns]

    def _width(self, column: Column) -> str:
        size = self._size(column)
        left = self._left.get(column, size)
        return _number(_WIDTH * self._s / (left if left < _NEARLY_REPEATED * size else size))

    def _group_effects(self) -> list[str]:
        terms = []
        for keys, columns in self._varying:
            stem = "__".join(map(cleaned, keys))
            sds = [self._spread(f"sd_{stem}_{column.name}", self._size(column)) for column in columns]
            if len(columns) == 1:
                names = [self._parameter(f"r_{stem}_{columns[0].name}", f"Normal(0, {sds[0]})", keys)]
            else:
                prior = f"MvNormal(0, sd=[{', '.join(sds)}], corr={self._parameter(f'cor_{stem}', 'LKJ(1)')})"
                names = [self._name(f"r_{stem}_{column.name}") for column in columns]
                listed = f"[{', '.join(written_name(name, keys) for name in names)}]"
                self._priors[listed] = listed, prior
            terms += [_times(written_name(name, keys), column) for name, column in zip(names, columns, strict=True)]
        return terms

    def _spread(self, wish: str, size: float = 1.0) -> str:
        return self._parameter(wish, f"Exponential(scale={_number(self._s / size)})")

    def _smooth(self, column: str) -> str:
        prior = f"Smooth({self._spread(f'sds_{cleaned(column)}')})"
        return written_name(self._parameter(f"s_{cleaned(column)}", prior, (column,)), (column,))

    def text(self, priors: Mapping[Any, Any]) -> str:
        family, additions = self._family, self._formula.additions
        names = {name: operand(node) for name, node in additions.items()}
        terms = [*self._coefficients(names), *map(self._smooth, self._formula.smooths), *self._group_effects()]
        terms += map(operand, self._formula.offsets)
        names["sum"] = " + ".join(terms) or "0"
        for name, prior in family.priors.items():
            is_known = name == "sigma" and "se" in names
            names[name] = names["se"] if is_known else self._parameter(name, prior.format(s=_number(self._s)))
        names |= {name: self._name(name, is_parameter=False) for name in family.quantities}
        law = family.law.format_map(names)
        if "cens" in additions:
            law = f"Censored({law}, right={written(additions['cens'])})"
        lines = [f"{left} ~ {prior}" for left, prior in self._chosen(priors).values()]
        lines += self._known_labels()
        lines += [f"{names[name]} = {value.format_map(names)}" for name, value in family.quantities.items()]
        return "\n".join([*lines, f"{self._variables.response.text} ~ {law}"])

    def _known_labels(self) -> list[str]:
        """A label that is new in an update or a prediction would have no flag, and so pass for the first."""
        flags = {each.factor: each.pieces for each in self._variables.by_name.values() if each.factor is not None}
        return [
            f"{self._name(f'known_{cleaned(column)}', is_parameter=False)} = "
            f"require({' or '.join(piece.text[1:-1] for piece in pieces)})"
            for column, pieces in flags.items()
        ]

    def _chosen(self, priors: Mapping[Any, Any]) -> dict[str, tuple[str, str]]:
        """With the user's priors. A prefix, such as `b` or `sd`, stands for all that have it, but not the intercept."""
        chosen = dict(self._priors)
        classes = {kind: [n for n in chosen if n.startswith(f"{kind}_") and n != "b_Intercept"] for kind in _CLASSES}
        for key in sorted(priors, key=lambda key: key not in classes):
            if not (names := [key] if key in chosen else classes.get(key)):
                raise ModelError(
                    f"priors names {key}, which this model lacks.{near_miss(str(key), chosen)} "
                    f"It has {', '.join(chosen)}."
                )
            for name in names:
                try:
                    chosen[name] = chosen[name][0], as_text(name, priors[key], name)
                except ModelError as error:
                    raise error.after(f"The prior for {key}:") from None
        return chosen

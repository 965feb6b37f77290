"""A posterior mean as a credibility estimate: w * (sample estimate) + (1 - w) * (prior mean).

Where prior and posterior are of one family, the weight w and the prior's effective sample size are read from their
arguments. It needs no SymPy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from propto.algebra import build
from propto.algebra.build import ONE, ZERO
from propto.algebra.collect import expanded
from propto.algebra.node import Expr
from propto.algebra.program import Program
from propto.arrays import Array
from propto.engines.step import Step
from propto.inference.joint import Joint
from propto.inference.plan import Plan
from propto.kernel.forms import Form, recognise
from propto.kernel.ledger import Ledger, group_index
from propto.model.distributions.distribution import Standard
from propto.model.structure import Observation, Parameter, Structure


class Worth(NamedTuple):
    """What a prior is worth, in the unit in which the data are worth `data` and one row `row`."""

    prior: Expr
    data: Expr
    row: Expr

    def unit(self, structure: Structure, observation: Observation) -> str | None:
        """The name of that unit, if it is a trial or an exposure. Any other worth is best put in rows."""
        law = structure.distributions.get(observation.name)
        family = law.family.name if isinstance(law, Standard) else None
        return "trial" if family == "Binomial" else "exposure" if family == "Poisson" and self.row is not ONE else None


class CredibilityMean(NamedTuple):
    """The mean is (prior_top + top) / (prior_bottom + bottom), before any shift and scale."""

    form: Form
    prior_top: Expr
    prior_bottom: Expr
    top: Expr
    bottom: Expr
    weight: Expr

    @property
    def sample_estimate(self) -> Expr:
        return self.form.shift + self.form.scale * self.top / self.bottom

    @property
    def prior_mean(self) -> Expr:
        return self.form.shift + self.form.scale * self.prior_top / self.prior_bottom

    def worth(self, summands: Mapping[str, Expr], variable: str) -> Worth | None:
        """By whichever side counts the rows whatever the outcomes were.

        `summands` gives, for each statistic, what one row adds to it.
        """
        for prior, data in ((self.prior_bottom, self.bottom), (self.prior_top, self.top)):
            row = expanded(build.substitute(data, summands))
            if data is not ZERO and variable not in row.free:
                return Worth(prior, data, row)
        return None


def _mean_as_ratio(form: Form) -> tuple[Expr, Expr] | None:
    first, second, *_ = form.arguments.values()
    if form.family == "Normal":
        return first * form.positive[0], form.positive[0]
    ratios = {
        ("Beta", 1): (first, first + second),
        ("BetaPrime", 1): (first, second - 1),
        ("Gamma", 1): (first, second),
        ("Gamma", -1): (second, first - 1),
    }
    return ratios.get((form.family, int(form.power))) if form.power.denominator == 1 else None


def blends(structure: Structure, steps: Iterable[Step]) -> Iterator[tuple[Parameter, CredibilityMean]]:
    """For each parameter that feeds no other, and whose prior and posterior are of one family with such a mean."""
    steps = list(steps)
    parents = frozenset().union(*[step.parents for step in steps])
    parameters = {parameter.name: parameter for parameter in structure.parameters}
    for step in steps:
        if step.formula and (name := step.names[0]) not in parents and not parameters[name].columns:
            blend = _blend(parameters[name], step.formula, frozenset(parameters))
            if blend and step.parents.isdisjoint(
                blend.weight.free | blend.sample_estimate.free | blend.prior_mean.free
            ):
                yield parameters[name], blend


def _blend(parameter: Parameter, form: Form, unknowns: frozenset[str]) -> CredibilityMean | None:
    piece = parameter.pieces[0]
    prior = recognise(piece.log_density, parameter.symbol, piece.lower, piece.upper, unknowns)
    if prior is None or prior.truncated or _kind(prior) != _kind(form):
        return None
    before, after = _mean_as_ratio(prior), _mean_as_ratio(form)
    if before is None or after is None:
        return None
    top, bottom = (expanded(new - old) for new, old in zip(after, before, strict=True))
    return None if bottom is ZERO else CredibilityMean(form, *before, top, bottom, bottom / after[1])


def _kind(form: Form) -> tuple[object, ...]:
    return form.family, form.power, form.shift, form.scale


def ledgers_of(ledgers: Iterable[Ledger], name: str) -> list[Ledger]:
    """Those of the observed variables whose density involves this parameter."""
    return [each for each in ledgers if any(name in part.log_density.free for part in each.observation.parts)]


def _worth(blend: CredibilityMean, ledger: Ledger) -> Worth | None:
    statistics = {symbol: summand for (summand, _), symbol in ledger.sums.items()}
    for (asked, _), symbols in ledger.centred.items():
        statistics |= {symbols.weight: asked.weight, **dict(zip(symbols.means, asked.values, strict=True))}
    marks = {symbol: build.symbol(symbol.name) for symbol in statistics}
    plain = blend._replace(top=build.rewrite(blend.top, marks.get), bottom=build.rewrite(blend.bottom, marks.get))
    worth = plain.worth({symbol.name: summand for symbol, summand in statistics.items()}, ledger.observation.name)
    own = build.substitution({symbol.name: symbol for symbol in statistics})
    return worth and worth._replace(data=own(worth.data))


@lru_cache(maxsize=64)
def _programs(plan: Plan) -> list[tuple[Parameter, Program, int | None, str]]:
    """Each gives w, the prior mean and the prior's worth in the named unit, or as a share of the numbered rows."""
    found, ledgers = [], plan.kernel.ledgers
    for parameter, blend in blends(plan.structure, plan.steps):
        users = ledgers_of(ledgers, parameter.name)
        amount, place, unit = ONE, None, ""
        if len(users) == 1 and (worth := _worth(blend, users[0])):
            amount, unit = worth.prior, worth.unit(plan.structure, users[0].observation) or ""
            if not unit:
                alike = worth.row.free.isdisjoint(users[0].observation.columns)
                amount, place, unit = amount / worth.data, ledgers.index(users[0]), "row" if alike else "average row"
        found.append((parameter, Program([blend.weight, blend.prior_mean, amount]), place, unit))
    return found


@np.errstate(all="ignore")
def remarks(joint: Joint) -> list[str]:
    """A line for each parameter whose posterior mean is such a blend."""
    lines = []
    for parameter, program, place, unit in _programs(joint.plan):
        groups = {group_index(parameter.keys).name: slice(None)} if parameter.keys else {}
        weight, prior_mean, worth = map(np.atleast_1d, program(joint.environment | groups))
        if not (
            weight.size and ((weight >= 0) & (weight <= 1)).all() and weight.any() and np.isfinite(prior_mean).all()
        ):
            continue
        line = f"The mean of {parameter.name} is w × (sample estimate) + (1 - w) × (prior mean {_span(prior_mean)}), "
        line += f"with w = {_span(weight, _weight_text)}"
        if unit and not parameter.keys and np.isfinite(worth).all():
            rows = None if place is None else joint.reduced.statistics[place]
            amount = _span(worth * rows.weight if rows else worth)
            words = f"an exposure of {amount}" if unit == "exposure" else f"{amount} {unit}{'s' * (amount != '1')}"
            line += f": the prior is worth {words}" + " of weight 1" * bool(rows and rows.weight != rows.rows.sum())
        lines.append(line + ".")
    return lines


def _weight_text(weight: float) -> str:
    """Near 1, what matters is the distance from it."""
    if f"{weight:.4g}" != "1" or weight == 1:
        return f"{weight:.4g}"
    return f"1 - {1 - weight:.2g}"


def _span(values: Array, text: Callable[[float], str] = "{:.4g}".format) -> str:
    least, most = text(values.min()), text(values.max())
    return least if least == most else f"{least} to {most}"

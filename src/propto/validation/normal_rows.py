"""Ratios for single Normal or LogNormal rows whose mean is itself Normal, given the scales.

Let the mean's variance be h times the row's. Without the row, that variance and the row's residual both grow by
1 / (1 - h), as in least squares. So every coefficient and effect is integrated out by formula, and only the scales are
reweighted.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from propto.algebra import build
from propto.algebra.build import MINUS_INF, ZERO, call
from propto.algebra.collect import affine, line
from propto.algebra.logs import ln
from propto.algebra.node import Expr
from propto.algebra.program import evaluate
from propto.arrays import Array
from propto.engines.latent.effects import Effects, normal_effects
from propto.marginals.question import Variable
from propto.model.distributions.distribution import Standard
from propto.numerics.tolerances import ROUNDING
from propto.validation.folds import HeldOut
from propto.validation.observed import Forecast, Observed
from propto.validation.points import MOST_DIMENSIONS, Points, Rule
from propto.validation.ratios import REMOVED, Plain, dimensions, in_few_variables, written_out

_MEAN, _DOUBT = build.symbol("#mean"), build.symbol("#doubt", True)


def _arguments(rows: Observed) -> list[Expr] | None:
    """The mean and the sd, if the rows are of that kind."""
    law, is_censored = rows.distribution, any(part.censored for part in rows.observation.parts)
    if is_censored or not isinstance(law, Standard) or law.family.name not in ("Normal", "LogNormal"):
        return None
    return [written_out(rows, rows.ready(each)) for each in law.arguments]


class NormalMean(Plain):
    """`doubt` is the variance of the mean, given the nodes."""

    def __init__(self, variable: HeldOut, nodes: Sequence[Variable], mean: Expr, doubt: Expr, sd: Expr) -> None:
        super().__init__([variable], nodes, {})
        self.name, rows, law = "row taken out of its Normal mean", variable.rows, variable.rows.distribution
        assert isinstance(law, Standard) and law.family.log_cdf
        x = rows.ready(law.variable)
        value = x if law.family.name == "Normal" else ln(x)
        residual, leverage = call("hold", value - mean), REMOVED * doubt / sd**2
        rest = call("max", 1 - leverage, ROUNDING)
        log_height = -ln(sd) - np.log(2 * np.pi) / 2 - (ZERO if value is x else value)
        without = REMOVED * ((residual / sd) ** 2 / (2 * rest) - log_height) - ln(rest) / 2
        centre, spread = call("hold", mean - residual * leverage / rest), call("hold", (sd**2 + doubt / rest) ** 0.5)
        forecast = Forecast(
            build.exp(law.family.log_cdf(x, centre, spread)), ZERO, centre if value is x else build.exp(centre)
        )
        scored = without + law.family.log_density(x, centre, spread)
        without, scored = (build.where(call("lt", 100 * ROUNDING, rest), e, MINUS_INF) for e in (without, scored))
        self._expressions = without, scored, 8 * ROUNDING / rest, forecast

    @classmethod
    def of(cls, variable: HeldOut) -> NormalMean | None:
        rows = variable.rows
        if (arguments := _arguments(rows)) is None:
            return None
        if (found := in_few_variables(rows.joint, arguments, rows.observation.keys)) is None:
            return None
        (mean, sd), variables = found
        parents = frozenset().union(*[each.parents for each in variables])
        for each in variables:
            name, normal = each.names[0], each.step.normal
            if normal and name in mean.free - sd.free - parents and (straight := line(mean, name)):
                (slope, intercept), (centre, spread) = straight, normal.arguments.values()
                others = [other for other in variables if other is not each]
                if dimensions(others) <= MOST_DIMENSIONS:
                    return cls(variable, others, intercept + slope * centre, (slope * spread) ** 2, sd)
        return None

    def expressions(self, variable: HeldOut) -> tuple[Expr, Expr, Expr, Forecast]:
        return self._expressions


class AmongEffects(NormalMean):
    """The same where all the effects are one sparse Normal block, which gives the moments of each row's mean."""

    def __init__(self, variable: HeldOut, effects: Effects, slopes: dict[str, Expr], rest: Expr, sd: Expr) -> None:
        super().__init__(variable, (), _MEAN + rest, _DOUBT, sd)
        self._effects, self._slopes = effects, slopes

    @classmethod
    def of(cls, variable: HeldOut) -> AmongEffects | None:
        rows, names = variable.rows, variable.rows.joint.analysis.names
        blocks = normal_effects(rows.joint.ancestors(rows.parameters))
        if len(blocks) != 1 or (arguments := _arguments(rows)) is None:
            return None
        (effects,), (mean, sd) = blocks, arguments
        views = {each.name for each in rows.joint.plan.structure.parameters if each.of in effects.names}
        form = affine(mean, frozenset(effects.names).union(views))
        if not form or not form[0] or any(e.free & names - effects.parents for e in (*form[0].values(), form[1], sd)):
            return None
        return cls(variable, effects, *form, sd)

    def about(self, folds: Array) -> Array:
        return self.variables[0].rows_of(folds)[0]

    def rules(self, folds: Array) -> Iterator[Rule]:
        mixture = self._effects.mixture
        yield Rule(self._points, len(mixture.weight), judge=mixture.batch_means if self._effects.scales else None)

    def _points(self, chosen: Array) -> Points:
        effects, rows = self._effects, self.variables[0].rows.take(chosen)
        weight, scales = effects.mixture.weight, {name: effects.mixture.known[name] for name in effects.parents}
        known = rows.known({}) | {name: each[:, None] for name, each in scales.items()}
        shown = {each.name: each.of or each.name for each in self.joint.plan.structure.parameters}
        places = [
            effects.model.places[shown.get(name, name)][
                rows.groups[name][rows.cell] if name in rows.groups else 0 * chosen
            ]
            for name in self._slopes
        ]
        slopes = [np.broadcast_to(evaluate(e, known), (len(weight), len(chosen))).T for e in self._slopes.values()]
        mean, doubt = effects.moments(np.array(places), slopes)
        own = {_MEAN.name: mean.T, _DOUBT.name: doubt.T}
        return Points(scales | own, np.log(weight)[:, None], np.zeros((len(weight), 1), dtype=bool), frozenset(own))

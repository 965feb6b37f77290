"""The posterior predictive distribution of a new observation, or of the total over new rows.

A row, or a total that stays within a family, is added to the posterior as one more variable, and its marginal is
taken. Other totals of counts are found by convolution. Means and variances come from the laws of total expectation
and total variance.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from propto.algebra import build
from propto.algebra.build import INF, MINUS_INF, PI, ZERO, call
from propto.algebra.node import Expr
from propto.arrays import Array
from propto.decision.predictive.convolution import added_up, convolved
from propto.decision.predictive.known_moments import WithKnownMoments
from propto.decision.predictive.new_groups import NewGroups
from propto.decision.predictive.new_rows import NEW, Kind, NewRows
from propto.decision.predictive.totals import closed_total, over_rows, symbols_in
from propto.errors import NotSettledError, ProptoError
from propto.inference.joint import Joint
from propto.inference.normalising_constants import computable
from propto.laws.law import Law
from propto.model import Query
from propto.model.distributions.distribution import Distribution, Periodic, Point, Standard, WithTails
from propto.numerics.refinement import OverBudgetError
from propto.numerics.tolerances import NEGLIGIBLE_MASS
from propto.queries import Conditioning, RowBatch, law_of, with_atoms


@dataclass(frozen=True)
class Predicted:
    """`law` is that of `query` under `joint`, in which the parameters may have been integrated out."""

    law: Law
    joint: Joint
    query: Query


def predicted(new: NewRows, kinds: Sequence[Kind]) -> Predicted:
    return _Predictor(new.name, new.groups, new.groups.extended(), kinds).predicted()


def predicted_rows(batch: RowBatch, groups: NewGroups, kind: Kind) -> Law:
    """With a member for each row of the batch, whose columns are those of the kind's table."""
    return _RowPredictor(batch, groups, kind).law()


def check_arguments(batch: RowBatch, groups: NewGroups, kind: Kind) -> None:
    """Refuse rows for which the posterior may give the distribution arguments that it cannot have."""
    _Predictor(batch.text, groups, batch.posterior, [kind]).check_arguments()


class _Predictor:
    def __init__(self, name: str, groups: NewGroups, joint: Joint, kinds: Sequence[Kind]) -> None:
        self._name, self._groups, self._joint, self._kinds = name, groups, joint, kinds
        self._unknowns, self._query = groups.names, groups.query

    def predicted(self) -> Predicted:
        if self._are_independent_counts():
            return self._from_independent_counts()
        self.check_arguments()
        closed = closed_total(self._kinds, self._unknowns, self._joint.environment)
        if closed is None:
            return self._by_convolution()
        distribution, shift = closed
        if isinstance(distribution, Point):
            query = self._groups.query(distribution.value)
            return Predicted(law_of(self._joint, query, self._name), self._joint, query)
        return self._as_step(distribution, shift)

    def _summed(self, values: Sequence[Expr | None]) -> Expr | None:
        """Over all the rows, given a value for each kind."""
        pairs = zip(values, self._kinds, strict=True)
        terms = [over_rows(e, kind.table, self._unknowns, self._joint.environment) for e, kind in pairs if e]
        return build.add(*terms) if len(terms) == len(values) else None

    def _given(self, expressions: Sequence[Expr]) -> Conditioning:
        return Conditioning(self._joint, expressions, self._query)

    def _given_parameters(self, rows: Sequence[Distribution]) -> tuple[Conditioning, dict[str, Expr]]:
        """Conditioning on each parameter in these distributions, and what stands for each."""
        symbols = symbols_in([e for row in rows for piece in row.pieces for e in piece.parts], self._unknowns)
        given = self._given(symbols)
        return given, {symbol.name: value for symbol, value in zip(symbols, given.values, strict=True)}

    def check_arguments(self) -> None:
        for kind in self._kinds:
            faults = [(call("lt", e, 0), "its bounds must be in order") for e in kind.ledger.constraints]
            for each in (each for each in kind.ledger.ranges if NEW not in each.argument.free):
                value = computable(each.argument)
                holds = [call("le", each.lower - 1e-12, value), call("le", value, each.upper + 1e-12)]
                holds += [call("eq", call("floor", value), value)] if each.whole else []
                faults.append((call("not", call("and", *holds)), each.needs))
            for fault, needs in faults:
                chance = self._chance(over_rows(fault, kind.table, self._unknowns, self._joint.environment))
                if chance > NEGLIGIBLE_MASS:
                    raise ProptoError(
                        f"{self._name} cannot be predicted: {needs}, which fails with probability about {chance:.1g}."
                    )

    def _chance(self, fault: Expr) -> float:
        """Roughly, that the value is not 0, in the worst of some groups."""
        try:
            group, (value,), log_weight = self._given([fault]).nodes()
        except OverBudgetError:
            raise ProptoError(f"{self._name} involves too many parameters to check. Predict one group.") from None
        return float(np.bincount(group[value != 0], np.exp(log_weight[value != 0]), 1).max())

    def _as_step(self, distribution: Distribution, shift: Expr) -> Predicted:
        new, is_angle = distribution, isinstance(distribution, Periodic)
        values: dict[str, Expr] = {}
        if isinstance(new, Standard):  # its arguments are taken whole, so that a linear predictor's normals become one
            given = self._given(new.arguments)
            new = (WithTails if new.family.log_cdf else Standard)(new.family, new.variable, given.values)
        else:
            given, values = self._given_parameters([new])
        pieces = (replace(new.pieces[0], lower=-PI, upper=PI),) if is_angle else new.pieces
        if not (found := given.extended_by(new, pieces, values)):
            raise NotSettledError(f"The predictive distribution of {self._name} could not be computed accurately.")
        query = Query(new.variable + shift, given.keys, self._groups.picks)
        law = law_of(found.joint, query, self._name)
        if (found.is_mixture or not found.has_formulas) and not is_angle:
            facts = self._moments(distribution.mean and distribution.mean + shift, distribution.variance, distribution)
            law = WithKnownMoments(law, facts, counts=found.is_mixture and _is_count(distribution))
        return Predicted(law, found.joint, query)

    def _moments(self, mean: Expr | None, variance: Expr | None, row: Distribution) -> dict[str, Callable[[], Any]]:
        """From those given the parameters, which are far cheaper to average than a whole distribution."""
        if mean is None or variance is None:
            return {}
        law = cache(lambda e: law_of(self._joint, self._query(computable(e)), self._name))
        spread = build.rewrite(variance, {INF: ZERO}.get) ** 0.5  # a row may have a mean though it has no variance

        def centre() -> Array:
            both_ways = row.lower is MINUS_INF and row.upper is INF
            return np.where(np.isinf(law(spread).mean()), np.nan, law(mean).mean()) if both_ways else law(mean).mean()

        def square() -> Array:
            return np.where(np.isfinite(centre()), law(mean).var() + law(variance).mean(), np.inf)

        def errors() -> Array:
            (of_mean, of_sd), (of_variance, _) = law(mean).moment_errors(), law(variance).moment_errors()
            return np.array(np.broadcast_arrays(of_mean, of_sd + of_variance / (2 * np.sqrt(square()))))

        return {"mean": centre, "var": square, "errors": errors}

    def _by_convolution(self) -> Predicted:
        kinds, rows = self._kinds, [kind.distribution for kind in self._kinds]
        if any(piece.kind == "continuous" for row in rows for piece in row.pieces):
            raise ProptoError(
                f"The total of {self._name} over several rows has no exact form. Totals are computed for counts, and "
                "for rows that add up within their family, as Normal and Gamma ones do. Predict one "
                "row, or simulate from the posterior's draws."
            )
        given, values = self._given_parameters(rows)
        if given.keys:
            raise ProptoError(f"This total is computed for one group at a time. Pass {given.keys[0]}=.")
        origin = min(map(self._origin, rows))
        masses = convolved(given, list(values), kinds, origin, self._name)
        return self._as_list(masses, origin * sum(kind.table.weight.sum() for kind in kinds))

    def _as_list(self, masses: Array, first: float) -> Predicted:
        x, rows = build.symbol(NEW), [kind.distribution for kind in self._kinds]
        joint, query = with_atoms(self._joint, x, first, masses), Query(x, ())
        facts = self._moments(self._summed([r.mean for r in rows]), self._summed([r.variance for r in rows]), rows[0])
        ends = self._summed([row.lower for row in rows]), self._summed([row.upper for row in rows])
        facts["support"] = cache(partial(self._reach, *ends))
        return Predicted(WithKnownMoments(law_of(joint, query, self._name), facts), joint, query)

    def _are_independent_counts(self) -> bool:
        """Whether there are several kinds of rows, no two of which involve the same unknown."""
        rows = [kind.distribution for kind in self._kinds]
        if len(rows) < 2 or not all(_is_count(row) for row in rows):
            return False
        each = [self._given_parameters([row])[0] for row in rows]
        names = [name for given in each for name in given.names]
        return len(set(names)) == len(names) and not any(given.keys for given in each)

    def _from_independent_counts(self) -> Predicted:
        """Each kind's own prediction is exact and cheap, where an average over all their parameters is neither."""
        laws = [_Predictor(self._name, self._groups, self._joint, [kind]).predicted().law for kind in self._kinds]
        found = self._as_list(added_up(laws, self._name), 0)
        facts: dict[str, Callable[[], Any]] = {
            "mean": lambda: sum(law.mean() for law in laws),
            "var": lambda: sum(law.var() for law in laws),
            "errors": lambda: sum(law.moment_errors() for law in laws),
            "support": lambda: np.sum([law.support() for law in laws], axis=0),
        }
        return replace(found, law=WithKnownMoments(found.law, facts))

    def _reach(self, lower: Any, upper: Any) -> tuple[Array, Array]:
        least, most = (law_of(self._joint, self._groups.query(end), self._name).support() for end in (lower, upper))
        return least[0], most[1]

    def _origin(self, row: Distribution) -> int:
        if row.lower.op == "const" and row.lower is not MINUS_INF:
            return int(np.floor(float(row.lower.value)))
        if not row.lower.nonnegative:
            raise ProptoError(f"The total of {self._name} needs a least value for each row that is a plain number.")
        return 0


class _RowPredictor(_Predictor):
    def __init__(self, batch: RowBatch, groups: NewGroups, kind: Kind) -> None:
        super().__init__(batch.text, groups, batch.joint, [kind])
        self._unknowns, self._query = groups.names.union(batch.columns), batch.query

    def law(self) -> Law:
        return self._as_step(self._kinds[0].distribution, ZERO).law


def _is_count(distribution: Distribution) -> bool:
    whole = all(p.kind == "integer" or (p.kind == "atom" and build.is_whole(p.lower)) for p in distribution.pieces)
    return whole and distribution.lower.nonnegative

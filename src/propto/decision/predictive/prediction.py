"""The predictive distribution: the new observation as one more step of the posterior."""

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
from propto.decision.predictive.compounding import marginalised
from propto.decision.predictive.conditional_law import Formulas, WithFormulas
from propto.decision.predictive.convolution import added_up, convolved
from propto.decision.predictive.known_moments import WithKnownMoments
from propto.decision.predictive.new_groups import Groups, changed_pieces, step_for
from propto.decision.predictive.new_rows import NEW, Kind, NewRows
from propto.decision.predictive.totals import closed_total, over_rows, symbols_in
from propto.engines.conditional import Conditional
from propto.engines.nodes import OverBudgetError, Resolution
from propto.errors import NotSettledError, ProptoError
from propto.inference.joint import Joint
from propto.inference.normalising_constants import computable
from propto.laws.law import Law
from propto.marginals.question import Question
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.product_rule import evaluated
from propto.marginals.routes import law_of, question_for
from propto.model import Query
from propto.model.distributions.distribution import Distribution, Periodic, Point, Standard, WithTails
from propto.model.distributions.pieces import Piece

_GROUPS_CHECKED = 16
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Predicted:
    """`law` is that of `query` under `joint`, in which the parameters may have been integrated out."""

    law: Law
    joint: Joint
    query: Query


def _together(*_: Any) -> Any:
    """Stands in an opaque node that holds several expressions, so that one question can be asked about them all."""
    return 0.0


def predicted(new: NewRows, kinds: Sequence[Kind]) -> Predicted:
    return _Predictor(new.name, new.groups, new.groups.extended(), kinds).predicted()


class _Predictor:
    def __init__(self, name: str, groups: Groups, joint: Joint, kinds: Sequence[Kind]) -> None:
        self._name, self._groups, self._joint, self._kinds = name, groups, joint, kinds
        self._unknowns = groups.names

    def predicted(self) -> Predicted:
        if self._are_independent_counts():
            return self._from_independent_counts()
        self._check_arguments()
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

    def _question(self, expressions: Sequence[Expr]) -> tuple[Question, tuple[Expr, ...]]:
        """The variables that these need, and the expressions in terms of them."""
        question = question_for(self._joint, self._groups.query(build.opaque(_together, *expressions)))
        return question, question.value.args

    def _check_arguments(self) -> None:
        for kind in self._kinds:
            faults = [(call("lt", e, 0), "its bounds must be in order") for e in kind.ledger.constraints]
            for each in (each for each in kind.ledger.ranges if NEW not in each.argument.free):
                value = computable(each.argument)
                holds = [call("le", each.lower - 1e-12, value), call("le", value, each.upper + 1e-12)]
                holds += [call("eq", call("floor", value), value)] if each.whole else []
                faults.append((call("not", call("and", *holds)), each.needs))
            for fault, needs in faults:
                chance = self._chance(over_rows(fault, kind.table, self._unknowns, self._joint.environment))
                if chance > _NEGLIGIBLE:
                    raise ProptoError(
                        f"{self._name} cannot be predicted: {needs}, which fails with probability about {chance:.1g}."
                    )

    def _chance(self, fault: Expr) -> float:
        """Roughly, that the value is not 0, in the worst of some groups."""
        question = question_for(self._joint, self._groups.query(fault))
        groups = np.arange(min(self._joint.labels(question.keys).size, _GROUPS_CHECKED) if question.keys else 1)
        try:
            points = Averaging(self._joint, question, groups).nodes(question.variables, [], Resolution(), groups)[0]
        except OverBudgetError:
            raise ProptoError(f"{self._name} involves too many parameters to check. Predict one group.") from None
        failing = evaluated(self._joint, points, question.value)[0] != 0
        return float(np.bincount(points.owner[failing], np.exp(points.log_weight[failing]), 1).max())

    def _as_step(self, distribution: Distribution, shift: Expr) -> Predicted:
        question, pieces, formulas = self._given(distribution)
        joint, step = self._with_step(distribution.variable, question, pieces, formulas)
        query = Query(distribution.variable + shift, question.keys, self._groups.picks)
        law = law_of(joint, query, self._name)
        if (step.parents or not step.has_formulas) and not isinstance(distribution, Periodic):
            mean = distribution.mean and distribution.mean + shift
            facts = self._moments(mean, distribution.variance, distribution)
            law = WithKnownMoments(law, facts, counts=bool(step.parents) and _is_count(distribution))
        return Predicted(law, joint, query)

    def _with_step(
        self, x: Expr, question: Question, pieces: tuple[Piece, ...], formulas: Formulas
    ) -> tuple[Joint, Conditional]:
        steps = tuple(dict.fromkeys(variable.step for variable in question.variables))
        unknowns = frozenset(name for variable in question.variables for name in variable.names)
        plain = step_for(x, pieces, unknowns, question.keys)
        reduced = step_for(x, marginalised(x, pieces, question.variables), unknowns, question.keys)
        explicit = plain.only and all(part.op != "integral" for e in formulas for part in e.walk())
        if explicit and plain.parents and not plain.has_formulas:
            plain = WithFormulas(plain, formulas)
        for step in (plain,) if reduced.parents == plain.parents else (reduced, plain):
            joint = self._joint.with_steps((*steps, step))
            if step.parents or not joint.roots[step].solution.fault():
                return joint, step
        raise NotSettledError(f"The predictive distribution of {self._name} could not be computed accurately.")

    def _given(self, distribution: Distribution) -> tuple[Question, tuple[Piece, ...], Formulas]:
        """A family's arguments are asked about whole, so that the many normals in a linear predictor become one."""
        x, turn = distribution.variable, isinstance(distribution, Periodic)
        if isinstance(distribution, Standard):
            question, arguments = self._question(distribution.arguments)
            kind = WithTails if distribution.family.log_cdf else Standard
            distribution, change = kind(distribution.family, x, arguments), build.substitution({})
        else:
            symbols = symbols_in(_parts(distribution), self._unknowns)
            question, values = self._question(symbols)
            change = build.substitution({symbol.name: value for symbol, value in zip(symbols, values, strict=True)})
        pieces = changed_pieces(distribution.pieces, change)
        tails = distribution.log_cdf(x), distribution.log_sf(x)
        formulas = Formulas(*map(change, (distribution.log_density, *tails, distribution.lower, distribution.upper)))
        return question, (replace(pieces[0], lower=-PI, upper=PI),) if turn else pieces, formulas

    def _moments(self, mean: Expr | None, variance: Expr | None, row: Distribution) -> dict[str, Callable[[], Any]]:
        """From those given the parameters, which are far cheaper to average than a whole distribution."""
        if mean is None or variance is None:
            return {}
        law = cache(lambda e: law_of(self._joint, self._groups.query(computable(e)), self._name))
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
        symbols = symbols_in([e for row in rows for e in _parts(row)], self._unknowns)
        question, values = self._question(symbols)
        if question.keys:
            raise ProptoError(f"This total is computed for one group at a time. Pass {question.keys[0]}=.")
        origin = min(map(self._origin, rows))
        averaging = Averaging(self._joint, question, np.zeros(1, dtype=np.intp))
        masses = convolved(
            averaging, {s.name: v for s, v in zip(symbols, values, strict=True)}, kinds, origin, self._name
        )
        return self._as_list(masses, origin * sum(kind.table.weight.sum() for kind in kinds))

    def _as_list(self, masses: Array, first: float) -> Predicted:
        x, rows = build.symbol(NEW), [kind.distribution for kind in self._kinds]
        atoms = [(build.const(first + k), build.exact(np.log(masses[k]))) for k in np.flatnonzero(masses > 0).tolist()]
        joint, query = self._joint.with_steps([Conditional(x, [], atoms)]), Query(x, ())
        facts = self._moments(self._summed([r.mean for r in rows]), self._summed([r.variance for r in rows]), rows[0])
        ends = self._summed([row.lower for row in rows]), self._summed([row.upper for row in rows])
        facts["support"] = cache(partial(self._reach, *ends))
        return Predicted(WithKnownMoments(law_of(joint, query, self._name), facts), joint, query)

    def _are_independent_counts(self) -> bool:
        """Whether there are several kinds of rows, no two of which involve the same unknown."""
        rows = [kind.distribution for kind in self._kinds]
        if len(rows) < 2 or not all(_is_count(row) for row in rows):
            return False
        questions = [self._question(symbols_in(_parts(row), self._unknowns) or [ZERO])[0] for row in rows]
        names = [name for question in questions for variable in question.variables for name in variable.names]
        return len(set(names)) == len(names) and not any(question.keys for question in questions)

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


def _parts(distribution: Distribution) -> list[Expr]:
    return [e for p in distribution.pieces for e in (p.log_weight, p.log_density, p.log_total, p.lower, p.upper)]


def _is_count(distribution: Distribution) -> bool:
    whole = all(p.kind == "integer" or (p.kind == "atom" and build.is_whole(p.lower)) for p in distribution.pieces)
    return whole and distribution.lower.nonnegative

"""Each group's probability of having the largest value, and its expected shortfall from the largest.

Groups are independent given the shared parameters, so the answer is exact at each value of those. It is averaged over
them on a grid, or else by randomised quasi-Monte Carlo. Where neither settles, wins are counted in joint draws.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from propto import progress
from propto.algebra import build
from propto.algebra.calculus import derivative
from propto.algebra.enclosure import enclose
from propto.algebra.node import Expr, Intractable
from propto.algebra.program import evaluate
from propto.algebra.solve import is_smooth
from propto.arrays import Array, offsets_of
from propto.engines.nodes import Nodes
from propto.engines.step import pinned_name
from propto.errors import NotSettledError
from propto.inference.joint import Joint
from propto.laws.law import Law
from propto.marginals.draws import generator_from, in_batches, width_of
from propto.marginals.group_scenarios import AveragedLaws, Scenarios
from propto.marginals.rao_blackwell.node_compression import ORDERS
from propto.marginals.routes import law_of
from propto.model import Query
from propto.numerics.refinement import OverBudgetError, refine
from propto.numerics.tolerances import RANDOM_RANKING, RANKING, SHARED_RANKING, TABULATION
from propto.queries.maximum.contenders import Contenders
from propto.queries.maximum.probability_of_best import decide

SETTLED = 1e-4  # the largest error that need not be stated
_BUDGET = 40_000_000  # values of laws, in one pass over the scenarios
_MEMBERS_AT_ONCE = 20_000
_MOST_LEVELS = 12
_REPLICATES = 8
_MOST_DRAWS = 400_000


class Ranking(NamedTuple):
    chances: Array  # of each group
    shortfall: Array  # of the favourite in each set of groups, or, when it is finished, of each group
    error: float  # of the chances


class _Ranker:
    """Each group falls short by what its set's favourite does, plus the difference of their means."""

    def __init__(self, joint: Joint, query: Query, law: Law, sign: int, sets: Array) -> None:
        self.joint, self.query, self.law, self.sign, self.sets = joint, query, law, sign, sets
        self.scenarios = Scenarios(joint, query)
        self.means = sign * law.mean()
        order = np.lexsort((-np.where(np.isnan(self.means), np.inf, self.means), sets))
        self.starts = offsets_of(sets[order], sets.max() + 1)
        self.order, self.sizes = order, np.diff(self.starts)
        self.favourites = order[self.starts[:-1]]
        unbounded = ~(self.means < np.inf)  # a mean that is NaN has diverged on both sides
        rivals_unbounded = np.bincount(sets, unbounded)[sets] > unbounded
        self.is_infinite = (rivals_unbounded | ~(self.means > -np.inf)) & (self.sizes[sets] > 1)
        self.work = 0.0  # for each scenario, in the latest pass
        self.atoms = None
        if law.kind != "continuous" and len(atoms := law.atoms()):
            self.atoms = np.unique(atoms[~np.isnan(atoms)])

    def _given(self, law: Law | AveragedLaws, weight: Array, tolerance: Array) -> Ranking:
        """The weighted total over some scenarios."""
        count = len(weight)
        progress.report("comparing groups")
        chances, shortfall, error = np.full(len(self.sets), weight.sum()), np.zeros(len(self.sizes)), 0.0
        for size in np.unique(self.sizes[self.sizes > 1]):
            sets = np.flatnonzero(self.sizes == size)
            groups = self.order[self.starts[sets, None] + np.arange(size)]
            members = (groups[:, None, :] * count + np.arange(count)[:, None]).reshape(-1, size)
            finite = np.repeat(~self.is_infinite[groups[:, 0]], count)
            arms = Contenders(law, members, self.sign, self.law.kind, self.atoms)
            outcome = decide(arms, np.tile(tolerance, len(sets)), finite)
            chances[groups] = weight @ outcome.chances.reshape(len(sets), count, size)
            shortfall[sets] = np.where(finite, outcome.shortfall, 0.0).reshape(-1, count) @ weight
            error = np.maximum(error, (outcome.error.reshape(-1, count) @ weight).max())
            self.work += outcome.work * (law.points if isinstance(law, AveragedLaws) else 1)
        return Ranking(chances, shortfall, float(error))

    def _over(self, points: Nodes, level: int, tolerance: float) -> Ranking:
        count, own = len(points.owner), self.scenarios.own
        if count * max(self.work, len(self.sets)) > _BUDGET and count > 2 * _REPLICATES:
            raise OverBudgetError
        weight = np.exp(points.log_weight) / np.exp(points.log_weight).sum()
        allowed = np.clip(tolerance / 100 / (count * weight), 1e-10, 1e-3)
        formulas = all(each.step.has_formulas for each in own)
        cost = len(self.sets) * 50 ** (len(own) - 1)
        self.work, parts = 0.0 if formulas else 200.0 * cost * count, []
        for some in np.array_split(np.arange(count), min(count, 1 + count * cost // _MEMBERS_AT_ONCE)):
            parts.append(self._given(self.scenarios.laws(points[some], level), weight[some], allowed[some]))
            if self.work > 4 * _BUDGET and some[-1] < count / 2:
                self.work /= some[-1] + 1
                raise OverBudgetError
        self.work /= count
        return Ranking._make(np.sum(each, axis=0) for each in zip(*parts, strict=True))

    def _apart(self, new: Ranking, old: Ranking) -> float:
        shortfalls = np.abs(new.shortfall - old.shortfall) / (self._scale + new.shortfall)
        return float(max(np.abs(new.chances - old.chances).max(), np.nan_to_num(shortfalls).max()))

    @property
    def _scale(self) -> Array:
        return np.sqrt(self.law.var())[self.favourites]

    def on_grids(self) -> Ranking | None:
        """From finer and finer grids, until the answer settles or they grow too large."""
        scenarios = self.scenarios
        is_exact = not scenarios.shared and len(scenarios.own) == 1
        if is_exact and self.query.value.op == "sym":
            return self._given(self.law, np.ones(1), np.full(1, RANKING.tolerance / 100))
        accuracy = SHARED_RANKING if scenarios.shared else RANKING

        def attempt(level: int, _: Array, last: Ranking | None) -> tuple[Ranking | None, float, bool]:
            fresh = self._over(scenarios.grid(level), level, accuracy.tolerance)
            return fresh, fresh.error + (0.0 if is_exact else self._apart(fresh, last) if last else np.inf), is_exact

        levels = range(-len(ORDERS) if scenarios.can_compress else 0, _MOST_LEVELS) if scenarios.has_grid else range(0)
        best, error, _, _ = refine(attempt, None, levels, accuracy)
        return best and best._replace(error=float(error[0]))

    def scattered(self) -> Ranking | None:
        """From several scrambled sequences of scenarios, whose spread gives three standard errors."""
        generator, best = generator_from(self.joint.seed), None
        inherited = sum(each.step.error for each in self.scenarios.shared) / 2
        for log_count in range(2, 13, 2):
            too_costly = 2**log_count * _REPLICATES * self.work > _BUDGET
            if best and (best.error <= RANDOM_RANKING.tolerance + 2 * inherited or too_costly):
                break
            runs = [self._over(self.scenarios.scattered(log_count, generator), 1, 1e-4) for _ in range(_REPLICATES)]
            chances, shortfall, error = (np.array(each) for each in zip(*runs, strict=True))
            spread = 3 * chances.std(axis=0, ddof=1).max() / np.sqrt(_REPLICATES)
            best = Ranking(chances.mean(axis=0), shortfall.mean(axis=0), spread + error.mean() + inherited)
        return best

    def simulated(self) -> Ranking:
        """By counting wins in joint draws."""
        count = int(np.clip(_BUDGET // width_of(self.joint), 1000, _MOST_DRAWS))
        tied = 0.0  # the draws of a continuous value that only rounding makes equal
        wins, shortfall, sets = np.zeros(len(self.sets)), np.zeros(len(self.sizes)), self.sets[self.order]
        for batch in in_batches(self.joint, self.query, count, generator_from(self.joint.seed)):
            progress.report("comparing groups in draws")
            values = self.sign * batch[:, self.order]
            top = np.maximum.reduceat(values, self.starts[:-1], axis=1)
            won = (values == top[:, sets]).astype(float)
            winners = np.add.reduceat(won, self.starts[:-1], axis=1)
            wins[self.order] += (won / winners[:, sets]).sum(axis=0)
            tied += (winners > 1).sum(axis=0).max() * (self.law.kind == "continuous")
            shortfall += (top - values[:, self.starts[:-1]]).sum(axis=0)
        chances = wins / count
        error = 3 * np.sqrt((chances * (1 - chances)).max() / count + count**-2.0)
        inherited = sum(step.error for step in self.joint.steps) / 2
        return Ranking(chances, shortfall / count, float(error + inherited + tied / count))

    def best(self) -> Ranking:
        found: list[Ranking] = []
        if are_apart(self.joint, self.query):
            exact = self._given(self.law.for_searches(), np.ones(1), np.full(1, RANKING.tolerance / 100))
            return exact._replace(error=exact.error + max(step.error for step in self.joint.steps) + TABULATION.worst)
        ways = [self.on_grids, *[self.scattered] * bool(self.scenarios.shared)] if self.scenarios.are_exact else []
        for way in ways:
            with suppress(OverBudgetError):
                found += [each for each in [way()] if each and np.isfinite(each.error)]
            if any(each.error <= SETTLED for each in found):
                break
        if not any(each.error <= 0.01 for each in found):
            found.append(self._with_exact_chances(self.simulated()))
        return min(found, key=lambda each: each.error)

    def _with_exact_chances(self, simulated: Ranking) -> Ranking:
        """A monotone function ranks groups as its parameter does, even where draws of it tie by rounding."""
        value, parameters = self.query.value, self.joint.plan.structure.parameters
        parameter = next((p for p in parameters if value.free == {p.name} and p.keys == self.query.keys), None)
        if parameter is None or value.op == "sym" or len(self.scenarios.own) != 1:
            return simulated
        query = Query(parameter.symbol, self.query.keys)
        law = law_of(self.joint, query, parameter.name)
        if not (direction := _direction(value, parameter.name, law)):
            return simulated
        exact = _Ranker(self.joint, query, law, self.sign * direction, self.sets).best()
        return simulated._replace(chances=exact.chances, error=max(exact.error, _MOST_DRAWS**-0.5))  # of the shortfalls


def are_apart(joint: Joint, query: Query) -> bool:
    """Whether the groups were written out, and no two then rest on the same step, nor any on a sample."""
    names = query.value.free & joint.analysis.names
    gathered = [step for step in joint.steps if not names.isdisjoint(step.names)]
    if query.picks or joint.method == "sampling" or not all(step.grouped for step in gathered):
        return False
    groups = joint.groups(query.keys).tolist()
    each = [joint.ancestors(frozenset(pinned_name(name, group) for name in names)) for group in groups]
    return all(each) and len(set().union(*each)) == sum(map(len, each))


def _direction(value: Expr, name: str, law: Law) -> int:
    """1 if the value is proved to rise all through the law's support, -1 if to fall, and otherwise 0."""
    lower, upper = law.support()
    ends = np.nextafter(np.array([lower.min(), upper.max()]), [np.inf, -np.inf]).clip(-1e100, 1e100)
    box = {name: (build.exact(ends[0] + 1e-100), build.exact(ends[1]))}
    if not is_smooth(value, value.free):
        return 0
    try:
        least, most = (evaluate(end, {}) for end in enclose(derivative(value, name), box))
    except Intractable:
        return 0
    return int(least >= 0 and most < np.inf) - int(most <= 0 and least > -np.inf)


@progress.task()
@np.errstate(all="ignore")
def ranking(joint: Joint, query: Query, law: Law, sign: int, sets: Array) -> Ranking:
    """Each group's chance of having the largest `sign` * value in its set, and its expected shortfall from that."""
    ranker = _Ranker(joint, query, law, sign, sets)
    chances, shortfall, error = ranker.best()
    if not error <= RANKING.worst:
        raise NotSettledError(
            "The chances of being best could not be computed accurately. Count them in draws instead."
        )
    favourite = ranker.favourites[sets]
    behind = np.where(favourite == np.arange(len(sets)), 0.0, ranker.means[favourite] - ranker.means)
    return Ranking(np.clip(chances, 0, 1), np.where(ranker.is_infinite, np.inf, shortfall[sets] + behind), error)

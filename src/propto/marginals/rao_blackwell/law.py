"""The law of any expression of the parameters, by Rao-Blackwellisation.

Given all the variables but one, the expression's law is known exactly. Its distribution function is the average of
those conditional ones over the other variables, which is smooth where an average of indicators would not be. Each
probability, density or quantile is computed on finer and finer sets of points until it settles.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np

from propto import progress
from propto.algebra.node import Expr
from propto.algebra.solve import is_smooth
from propto.arrays import Array
from propto.caching import Cache, cached_property
from propto.engines.conditional import Conditional
from propto.engines.nodes import Resolution
from propto.engines.sampling.batch_means import BatchMeans
from propto.errors import NotSettledError, ProptoError
from propto.laws.law import Law
from propto.laws.modes import atom_masses
from propto.laws.sorted_columns import distinct
from propto.marginals.rao_blackwell.averaging import Averaging
from propto.marginals.rao_blackwell.conditional_laws import POINTS_AT_ONCE, ConditionalLaws
from propto.marginals.rao_blackwell.moments import Averaged, check_defined, moments_of
from propto.marginals.rao_blackwell.rough_quantiles import rough_quantile
from propto.marginals.rao_blackwell.tabulation import tabulate
from propto.numerics.refinement import refine
from propto.numerics.tolerances import NEGLIGIBLE_MASS, PROBABILITY, RANDOM_PROBABILITY, TABULATION
from propto.routing import Shortcut

_FAR_TAIL = 1e-4
_CENTRAL = 0.1  # the least tail of a quantile that may fall between the labellings of a mixture
_GAP = 0.01  # of the tolerance: a quantile has settled when it moves over so little probability
_FLAT = 1e-6  # the mass in a whole scale, at a density under which the cdf counts as level
_SHRUNK = 0.85
_MOST_LEVELS = 36
_MOST_WORK = 5e7  # in points with a formula, or several seconds: an answer that is usable by then is refined no further
_MOST_PRINTED_WORK, _WORK_OF_A_LEVEL = 1e6, 100_000
_MANY_POINTS, _NEARLY = 1e5, 10  # for each number, in four or more variables: the next level would take seconds
_NUMERICAL_COST = 40  # of a point whose law is a numerical one, or that is drawn from one
_INTEGRAL_COST = 400  # of one that is integrated afresh
_GROUPS_AT_ONCE = 20_000
_QUANTILES_KEPT = 4
_TABULATED_LEVELS = range(1, 8)
_CAUTION = 3.0  # at a kink the error falls only as 1 / nodes, and is then 2.4 times the last change

Attempt = Callable[[ConditionalLaws, Array, Array, Array], tuple[Array, Array]]
"""(conditional laws, the places of some queries, their owners there, earlier answers) -> answers, and their units."""


class _Refined(NamedTuple):
    """The answers to some queries, how much the last refinement moved each, and at which level of which law."""

    answer: Array
    change: Array
    level: Array
    owner: Array
    source: RaoBlackwell


class RaoBlackwell(Law):
    """`whole` is the same question with none of its parts merged: only that knows the far tails, which moments need."""

    def __init__(self, averaging: Averaging, text: str, whole: Averaging | None = None) -> None:
        self._averaging, self._text, self._whole = averaging, text, whole or averaging
        self.size = len(averaging.groups)
        self._members = np.arange(self.size)
        # Selections of members share these caches.
        self._conditionals: Cache[tuple[int, bytes], ConditionalLaws] = Cache()
        self._moments: Cache[None, Averaged] = Cache()
        self._table: Cache[None, Conditional | None] = Cache()
        self._quantiles: Cache[tuple[bytes, bytes, int], _Refined] = Cache(_QUANTILES_KEPT)  # for their errors
        self._randomised: Cache[None, RaoBlackwell] = Cache()  # the same with quasi-random points, if those are needed
        self.kind = _kind(averaging)
        self._is_exact = averaging.question.dimensions == 1 or averaging.is_sampled
        self._finest = 0  # the level that the hardest answer so far has needed
        check_defined(averaging, text)

    def take(self, members: Array) -> Self:
        chosen = copy.copy(self)
        chosen._members, chosen.size = self._members[members], len(members)
        return chosen

    def _conditionals_at(self, level: int, members: Array) -> ConditionalLaws:
        compute = partial(self._averaging.conditionals, Resolution(level), members)
        few = len(self._averaging.groups) <= _GROUPS_AT_ONCE
        return self._conditionals.get((level, members.tobytes()), compute) if few else compute()

    @progress.task()
    def _refined(self, attempt: Attempt, owner: Array, doubts: Array | None = None) -> _Refined:
        """An answer to each query, from finer and finer sets of points until it settles.

        The attempt may leave `doubts`, which count as changes.
        """
        averaging = self._averaging
        accuracy = (RANDOM_PROBABILITY if averaging.is_random else PROBABILITY).at_least(averaging.tolerance)
        may_randomise = not averaging.is_random and averaging.question.dimensions > 2
        if may_randomise:  # an answer that random points would be allowed to give needs none
            accuracy = accuracy._replace(worst=max(accuracy.worst, RANDOM_PROBABILITY.worst))
        units, previous, work = np.ones(len(owner)), np.zeros(len(owner)), 0
        is_drawn = averaging.is_random and any(v.step.method == "quadrature" for v in averaging.question.variables)
        cost = 1 if averaging.last and averaging.last.step.has_formulas and not is_drawn else _NUMERICAL_COST
        cost = _INTEGRAL_COST if averaging.is_over_cube else cost
        budget = _MOST_PRINTED_WORK if averaging.is_coarse else _MOST_WORK

        def at_level(level: int, active: Array, answer: Array) -> tuple[Array, Array, Array]:
            nonlocal work
            fresh, units[active], points = self._attempted(attempt, level, active, owner, answer)
            unmoved = (fresh == answer[active]) | self._is_exact
            change = np.where(unmoved, 0.0, np.abs(fresh - answer[active]) / units[active])
            change = change if doubts is None else np.maximum(change, doubts[active])
            work += (cost * points + _WORK_OF_A_LEVEL) * (level > 0)
            error = np.fmax(change, previous[active] / 4)
            enough = (work > budget) & (error <= accuracy.worst)
            if averaging.question.dimensions > 3 and points > _MANY_POINTS * len(active):
                enough |= error <= _NEARLY * accuracy.tolerance
            answer[active], previous[active], self._finest = fresh, change, max(self._finest, level)
            return answer, change, enough | self._is_exact

        levels = range(averaging.first_level, _MOST_LEVELS)
        answer, error, level, usable = refine(at_level, np.full(len(owner), np.nan), levels, accuracy, len(owner))
        if not usable.all() or np.isnan(answer).any():
            if may_randomise:
                randomised = self._randomised.get(None, lambda: RaoBlackwell(averaging.randomised(), self._text))
                return randomised._refined(attempt, owner, doubts)
            raise NotSettledError(
                f"The distribution of {self._text} could not be computed accurately. Use draws instead."
            )
        error += averaging.left_out * (error > 0)
        return _Refined(answer, np.where(error > 0, _CAUTION * error * units, 0.0), level, owner, self)

    def _errors(self, found: _Refined, noise: Callable[[BatchMeans], Attempt]) -> Array:
        """The last change, or the noise of random points if that is larger, as it is when two levels agree by luck."""
        errors, averaging = found.change.copy(), found.source._averaging
        for level in np.unique(found.level).tolist() if averaging.is_random else ():
            some, attempt = np.flatnonzero(found.level == level), noise(averaging.batch_means(level))
            spread, unit, _ = found.source._attempted(attempt, level, some, found.owner, found.answer)
            errors[some] = np.fmax(errors[some], spread * unit)
        return errors

    def _attempted(
        self, attempt: Attempt, level: int, active: Array, owner: Array, answer: Array
    ) -> tuple[Array, Array, int]:
        """The answers, their units, and how many points were averaged over in all."""
        members, which = np.unique(owner[active], return_inverse=True)
        fresh, unit = np.empty((2, len(active)))
        few_points = level < 0 or (self._is_exact and not self._averaging.is_random)
        start, points, count = 0, 0, _GROUPS_AT_ONCE if few_points else self._averaging.groups_at_once(level)
        while start < len(members):
            conditionals = self._conditionals_at(level, members[start : start + count])
            chosen = np.flatnonzero((which >= start) & (which < start + count))
            work = np.diff(conditionals.starts)[which[chosen] - start].sum()
            for some in np.array_split(chosen, min(len(chosen), 1 + work // POINTS_AT_ONCE)):
                fresh[some], unit[some] = attempt(conditionals, active[some], which[some] - start, answer[active[some]])
            start, points = start + count, points + work
        return fresh, unit, points

    def _each(self, x: Array, attempt_for: Callable[[Array], Attempt]) -> Array:
        x, owner = np.broadcast_arrays(np.asarray(x, dtype=float), self._members)
        known, result = ~np.isnan(x), np.full(x.shape, np.nan)
        result[known] = self._refined(attempt_for(x[known]), owner[known]).answer
        return result

    def _chance(self, method: str, x: Array) -> Array:
        return self._each(x, partial(_chances, method))

    def cdf(self, x: Array) -> Array:
        return self._chance("cdf", x)

    def sf(self, x: Array) -> Array:
        return self._chance("sf", x)

    def pmf(self, x: Array) -> Array:
        return super().pmf(x) if self.kind == "continuous" else self._chance("pmf", x)

    def logpdf(self, x: Array) -> Array:
        def attempt_for(x: Array) -> Attempt:
            def attempt(conditionals: ConditionalLaws, places: Array, owner: Array, _: Array) -> tuple[Array, Array]:
                density = conditionals.averaged(owner, x[places], "logpdf")[0]
                members, which = np.unique(owner, return_inverse=True)
                scale = rough_quantile(conditionals, members, np.full(len(members), 0.5), 1)[1][which]
                return density, 30 * np.maximum(density, 1 / scale)

            return attempt

        return np.asarray(np.log(self._each(x, attempt_for)))

    def _quantile(self, q: Array, step: int) -> Array:
        return self._refined_quantiles(q, step).answer.reshape(np.broadcast_shapes(np.shape(q), (self.size,))).copy()

    def _refined_quantiles(self, q: Array, step: int) -> _Refined:
        q, owner = (each.ravel() for each in np.broadcast_arrays(np.asarray(q, dtype=float), self._members))
        key, doubts = (q.tobytes(), owner.tobytes(), step), np.zeros(len(q))
        return self._quantiles.get(key, lambda: self._refined(self._inversion(q, step, doubts), owner, doubts))

    def quantile_errors(self, q: Array) -> Array:
        def noise(batch_means: BatchMeans) -> Attempt:
            return lambda conditionals, _, owner, x: (
                conditionals.noise(batch_means, owner, x, "cdf"),
                np.nan_to_num(1 / conditionals.averaged(owner, x, "logpdf")[0], posinf=0.0),  # an atom stays put
            )

        found = self._refined_quantiles(q, 1)
        errors, x = (each.reshape(len(q), self.size) for each in (self._errors(found, noise), found.answer))
        if self._has_gaps and (np.minimum(q, 1 - q) > _CENTRAL).all():
            doubt = max(PROBABILITY.tolerance, self._averaging.tolerance)  # in a gap it spans the whole gap
            errors = np.fmax(errors, np.maximum(x - self.ppf(q - doubt), self.ppf(q + doubt) - x))
        return errors

    @property
    def _has_gaps(self) -> bool:
        """Whether a density near 0 may be a gap between modes. Otherwise it is only a fault of too few nodes."""
        return self.kind == "continuous" and any(each.step.has_modes for each in self._averaging.question.variables)

    def is_sampled(self) -> bool:
        noisy = any(moments.noise.any() for moments in self._moments.known().values())
        return self._averaging.is_random or bool(self._randomised.known()) or noisy

    def _inversion(self, q: Array, step: int, doubts: Array) -> Attempt:
        scales, jumps = np.empty(len(q)), np.zeros(len(q))
        tails = np.minimum(q, 1 - q)
        far_above = (tails < _FAR_TAIL) & ((q > 0.5) == (step == 1))  # where 1 - cdf would lose digits
        chances = np.where(far_above, tails, q if step == 1 else 1 - q)

        def attempt(conditionals: ConditionalLaws, places: Array, owner: Array, earlier: Array) -> tuple[Array, Array]:
            x = earlier.copy()
            for side in (1, -1):
                some = np.flatnonzero(far_above[places] == (side == -1))
                asked = owner[some], chances[places[some]], side
                if len(some) and np.isnan(x[some]).any():
                    x[some], scales[places[some]] = rough_quantile(conditionals, *asked)
                if len(some):
                    x[some] = conditionals.inverted(*asked, x[some], scales[places[some]], self.kind)
            scale = scales[places] + 1e-9 * conditionals.widest()[owner]  # a spike does not set the accuracy
            unit = 5 * scale * np.maximum(1, 1e-3 / tails[places]) + 1e-8 * np.abs(x)
            if self.kind == "mixed" and not self._is_exact:
                # Nodes that every level shares make a false atom, at which a quantile stays put. It shrinks, though.
                before, jumps[places] = jumps[places], conditionals.averaged(owner, x, "pmf")[0]
                doubts[places] = np.where(jumps[places] < _SHRUNK * before, jumps[places], 0.0)
            # In a gap between modes the cdf is all but level, and no finer points would stop the quantile from moving.
            moving = np.flatnonzero((np.abs(x - earlier) > PROBABILITY.tolerance * unit) & (tails[places] > _CENTRAL))
            if not len(moving) or self.kind != "continuous":
                return x, unit
            density = conditionals.averaged(owner[moving], x[moving], "logpdf")[0]
            if self._has_gaps:
                unit[moving] = np.fmax(unit[moving], _GAP / np.maximum(density, 1e-30 / scale[moving]))
            elif len(flat := moving[density * scale[moving] < _FLAT]):
                # A gap between nodes, as a ratio has at 0. Rounding picks one of its ends, so its middle is taken.
                q, near = chances[places[flat]], (x[flat], np.abs(x - earlier)[flat], self.kind)
                ends = [conditionals.inverted(owner[flat], q + shift, 1, *near) for shift in (-_FLAT, _FLAT)]
                x[flat] = np.mean(ends, axis=0)
            return x, unit

        return attempt

    def ppf(self, q: Array) -> Array:
        return self._quantile(q, 1)

    def isf(self, q: Array) -> Array:
        return self._quantile(q, -1)

    def tabulated(self, name: str) -> Conditional | None:
        """A single continuous law as a variable of its own, with its density held as a piecewise polynomial."""
        if self.kind != "continuous" or len(self._averaging.groups) > 1 or self._averaging.is_random:
            return None
        levels, ends = np.array([0.05, 0.5, 0.95]), np.ravel(self.support())
        if not self._averaging.edges:
            x = self.ppf(levels[:, None])[:, 0]
            return tabulate(self._conditionals_at(self._finest, self._members).density, name, tuple(x), *ends)
        x = rough_quantile(self._conditionals_at(0, self._members), np.zeros(3, dtype=np.intp), levels, 1)[0]
        densities = [partial(self._averaging.density_between_edges, level) for level in _TABULATED_LEVELS]
        for coarse, fine in pairwise(densities):
            if np.allclose(coarse(x), fine(x), rtol=TABULATION.tolerance, atol=0):
                return tabulate(fine, name, tuple(x), *ends)
        return None

    def for_searches(self) -> Law:
        if self.kind == "discrete" and len(atoms := self.atoms()) and (atom_masses(self, atoms).sum(0) < 0.99).any():
            raise ProptoError(
                f"{self._text} takes too many separate values to search for the likeliest. Use its median and interval."
            )
        table = (
            None
            if self._is_exact
            else self._table.get(None, lambda: Shortcut.TABULATED_DENSITY.attempt(lambda: self.tabulated("#table")))
        )
        return table.solution.law if table and table.solution else self

    def probability(self) -> tuple[Array, Array]:
        """The chance that the value, which must be a condition, holds, and its error."""

        def noise(batch_means: BatchMeans) -> Attempt:
            return lambda conditionals, _, owner, x: (
                conditionals.noise(batch_means, owner, x, "probability"),
                np.ones(1),
            )

        found = self._refined(_chances("probability", np.zeros(self.size)), self._members)
        return found.answer, self._errors(found, noise) + (0.0 if self._is_exact else NEGLIGIBLE_MASS)

    @cached_property
    def _support(self) -> tuple[Array, Array]:
        ends = np.empty((2, len(self._averaging.groups)))
        for members in np.array_split(np.arange(ends.shape[1]), 1 + ends.shape[1] // 64):
            conditionals = self._averaging.conditionals(Resolution(probes=True), members)
            for row, (extreme, values) in enumerate(zip((np.fmin, np.fmax), conditionals.law.support(), strict=True)):
                ends[row, members] = extreme.reduceat(
                    np.broadcast_to(values, conditionals.weight.shape), conditionals.starts[:-1]
                )
        if not self._is_exact:  # the farthest probes stand for the ends themselves
            ends = np.where(np.abs(ends) > 1e35, np.copysign(np.inf, ends), np.where(np.abs(ends) < 1e-35, 0.0, ends))
        return ends[0], ends[1]

    def support(self) -> tuple[Array, Array]:
        return self._support[0][self._members], self._support[1][self._members]

    def atoms(self) -> Array:
        if self.kind == "continuous":
            return super().atoms()
        fixed = self._fixed_atoms() if self.kind == "mixed" else super().atoms()
        if len(fixed) and is_smooth(self._averaging.question.value, self._averaging.question.value.free):
            return fixed
        for count in (6, 250):  # a few quantiles may find all the mass
            values = np.sort(self.ppf(np.linspace(0.002, 0.998, count)[:, None]), axis=0)
            values[np.diff(values, axis=0, prepend=np.nan) == 0] = np.nan
            masses = atom_masses(self, values)
            if (masses.sum(axis=0) > 1 - PROBABILITY.tolerance).all():
                break
        values[masses == 0] = np.nan
        values = distinct(np.concatenate([values, fixed]))
        whole = self.kind == "discrete" and not (values % 1 > 0).any()
        return values[:0] if whole else values[~np.isnan(values).all(axis=1)]

    def _fixed_atoms(self) -> Array:
        """Those of the exact variable that lie in one place whatever the others are, however little mass they have."""
        members, which = np.unique(self._members, return_inverse=True)
        conditionals = self._conditionals_at(0, members)
        atoms = conditionals.law.atoms()
        atoms = np.broadcast_to(atoms, (len(atoms), len(conditionals.weight)))
        least, most = (extreme.reduceat(atoms, conditionals.starts[:-1], axis=1) for extreme in (np.fmin, np.fmax))
        return distinct(np.where(least == most, least, np.nan))[:, which]

    @property
    def moments(self) -> Averaged:
        return self._moments.get(None, lambda: moments_of(self._whole, self._text))

    def mean(self) -> Array:
        return np.asarray(self.moments.mean[self._members])

    def var(self) -> Array:
        return np.asarray(self.moments.variance[self._members])

    def moment_errors(self) -> Array:
        _, variance, error, noise, bare_noise = self.moments
        errors = np.maximum(_CAUTION * error, noise) * np.sqrt(variance)
        errors[0] = np.where(np.isfinite(variance), errors[0], bare_noise)
        return np.asarray(errors[:, self._members])


def _kind(averaging: Averaging) -> Literal["continuous", "discrete", "mixed"]:
    question = averaging.question
    inside = [v.step for v in question.variables if not question.value.free.isdisjoint(v.names)]
    if all(step.is_discrete for step in inside) or is_stepped(question.value):
        return "discrete"
    smooth = [step for step in inside if not (step.atoms or step.is_discrete)]
    names = {name for variable in question.variables for name in variable.names}
    flat = any(e.op in ("floor", "min", "max", "where", "lt", "le") and e.free & names for e in question.value.walk())
    return "mixed" if flat or not smooth or (len(smooth) < len(inside) and question.value.op != "add") else "continuous"


def is_stepped(e: Expr) -> bool:
    return e.op in ("floor", "lt", "le", "eq", "const") or (bool(e.args) and all(map(is_stepped, e.args)))


def _chances(method: str, x: Array) -> Attempt:
    return lambda conditionals, places, owner, _: (
        np.minimum(conditionals.averaged(owner, x[places], method)[0], 1),
        np.ones(1),
    )

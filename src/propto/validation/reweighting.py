"""Leave-one-out by reweighting the posterior's points, with an error for each fold.

A fold's predictive density is a ratio of two averages over the points. Nodes are refined until two sets agree and the
probes beyond them hold nothing. Draws are multiplied until three standard errors are small, along with what the tail
of the weights would add if it went on. Only the folds that have not settled go on to the next set, or the next way.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from propto import progress
from propto.arrays import Array
from propto.engines.sampling.batch_means import BATCHES, STANDARD_ERRORS, BatchMeans
from propto.engines.sampling.diagnostics import WORST_PARETO_K
from propto.numerics.refinement import OverBudgetError
from propto.numerics.tolerances import NEGLIGIBLE_MASS, ErrorLimits
from propto.parallel import blocks_of, each_block
from propto.validation.folds import HeldOut
from propto.validation.normal_rows import AmongEffects, NormalMean
from propto.validation.own_effects import OwnEffect, own_effects
from propto.validation.points import Points, Rule
from propto.validation.ratios import Plain, Ratios, Way

_BLOCK, _CHUNK = 1 << 17, 1 << 18  # numbers evaluated at once, and ratios held at once
_LUCK = 10  # a change that falls by more than this from one rough set of nodes to the next may be a fluke
_SAFETY = 30  # times the share of the probes, or of points whose ratios rounding has taken
_TAIL, _BEYOND = 20, 1000  # weights that show a tail's shape, and how many times as many draws it is followed to


def _ways(variables: Sequence[HeldOut], folds: Array, single_rows: bool, on_nodes: bool) -> Iterator[tuple[Way, Array]]:
    """Each with the folds that it can serve, the quickest first."""
    held = np.array([np.bincount(each.rows_of(folds)[1], minlength=len(folds)) > 0 for each in variables])
    alone, left = held & (held.sum(axis=0) == 1) & single_rows, np.ones(len(folds), dtype=bool)
    for each, own_folds in zip(variables, alone, strict=True):
        if own_folds.any() and (normal := AmongEffects.of(each) or (NormalMean.of(each) if on_nodes else None)):
            yield normal, folds[own_folds]
            left &= ~own_folds
    if not on_nodes:
        owns = [OwnEffect(variables, each) for each in own_effects(variables)]
        plain = [] if owns and owns[0].spares_draws else [Plain(variables, None, {}, only_once=bool(owns))]
        yield from ((way, folds[left]) for way in (*plain, *owns))
        return
    own = OwnEffect.on_nodes(variables) if left.any() else None
    first = own and not (alone.any() and own.has_large_groups)
    if own and first:
        yield from ((way, folds[left]) for way in (own.by_formula() if single_rows else None, own) if way)
    sets = [([each], own_folds & left, True) for each, own_folds in zip(variables, alone, strict=True)]
    for some, own_folds, is_alone in [*sets, (list(variables), ~alone.any(axis=0), False)]:
        if own_folds.any() and (on_all := Plain.on_nodes(some, is_alone)):
            yield on_all, folds[own_folds]
    if own and not first:
        yield own, folds[left]


class Estimates:
    """The best that has been found for each fold."""

    def __init__(self, count: Array, limits: ErrorLimits, budget: float) -> None:
        """`budget` is the work, in rows times points, that one fold may cost before a refit is the better way."""
        self.limits, self._count, self._budget = limits, count, budget
        self.elpd, self.error = np.full(len(count), np.nan), np.full(len(count), np.inf)
        self.origin = np.full(len(count), -1)  # among `passes`
        self.passes: list[tuple[Way, Rule]] = []
        self._total_errors: list[float] = []  # of each pass over draws, in the folds that it settled

    def reweight(self, variables: Sequence[HeldOut], folds: Array, single_rows: bool, on_nodes: bool) -> None:
        if (self.error[folds] <= self.limits.worst).all():
            return
        for way, served in _ways(variables, folds, single_rows, on_nodes):
            if len(served := way.in_order(served[self.error[served] > self.limits.worst])):
                with suppress(OverBudgetError):
                    self._improve(way, served)
            if (self.error[folds] <= self.limits.worst).all():
                break

    def _improve(self, way: Way, folds: Array) -> None:
        """Each set of points replaces the last, since the least of several errors would be too low."""
        rival, (latest, change), beyond = self.error[folds], np.full((2, len(folds)), np.inf), np.zeros(len(folds))
        for rule in way.rules(folds):
            elpd, error, inner = self._pass(way, rule, folds)
            origin = np.full(len(folds), len(self.passes) - 1)
            hope = ~np.isnan(inner)
            if rule.judge is None:
                if not rule.is_rough:  # finer nodes reach no further, though they may have no probes to show it
                    error = beyond = np.maximum(error, beyond)
                    hope &= beyond < 10 * self.limits.worst
                before, change = change, np.nan_to_num(np.abs(elpd - latest), nan=np.inf, posinf=np.inf)
                moved = np.maximum(_LUCK / 2 * change, before / _LUCK) if rule.is_rough else change
                error = error + (moved if rule.size > 1 else 0.0)
            else:
                if way.has_levels and (coarse := inner > self.limits.tolerance / 3).any():
                    elpd[coarse], error[coarse], inner[coarse] = self._pass(way, replace(rule, level=1), folds[coarse])
                    origin[coarse] += 1
                hope &= np.minimum(error, 1.0) < 1.5 * rule.growth * self.limits.worst
            better = (error := error + inner) < rival
            for kept, found in ((self.elpd, elpd), (self.error, error), (self.origin, origin)):
                kept[folds[better]] = found[better]
            going = hope & ~(error <= self.limits.tolerance)
            folds, rival, latest, change, beyond = (each[going] for each in (folds, rival, elpd, change, beyond))
            if not len(folds):
                break

    def _pass(self, way: Way, rule: Rule, folds: Array) -> Array:
        """Each fold's estimate, the error of its average, and that of its ratios. NaN if it would cost too much."""
        self.passes.append((way, rule))
        found, influence = np.full((3, len(folds)), np.nan), np.zeros(rule.size)
        for some, points, ratios in _evaluated(way, rule, folds, False, self._budget):
            progress.report(f"leave-one-out, {len(folds) - some.start:,} to go at {rule.size:,} points")
            if points.is_probe.any() and np.ndim(ratios.error):
                ratios.without[points.is_probe & (ratios.error > 0.1)] = np.nan  # so far out, it tells nothing
            log_without, without, beyond = _weighed(points, ratios.without)
            log_scored, scored, further = _weighed(points, ratios.scored)
            inner = (
                np.where(without > 0, without * np.fmin(ratios.error, 1.0), 0.0).sum(axis=0)
                if np.ndim(ratios.error)
                else 0.0
            )
            error = _SAFETY * (beyond + further)
            if np.ndim(ratios.error) and (lost := (ratios.without == -np.inf) & ~points.is_probe).any():
                inner += _SAFETY * (np.exp(points.log_weight) * lost).sum(axis=0)
            if rule.judge:
                moves, weight = scored - without, np.exp(points.log_weight) / np.exp(points.log_weight).sum()
                error = _sampling_error(moves, weight, rule.judge)
                error += _unseen(without, ratios.without) + _unseen(scored, ratios.scored)
                settled = error + inner <= (self.limits.tolerance if rule.growth > 1 else self.limits.worst)
                influence += moves[:, settled] @ self._count[folds[some]][settled]
            found[0, some], found[1, some], found[2, some] = log_scored - log_without, error, inner
        total = _sampling_error(influence[:, None], weight, rule.judge)[0] if rule.judge and influence.any() else np.nan
        self._total_errors.append(total)
        return found

    @property
    def total_error(self) -> float:
        """The errors of folds that come from the same draws largely cancel."""
        own = np.bincount(self.origin + 1, self._count * self.error, len(self.passes) + 1)
        return float(np.fmin(own, [np.nan, *self._total_errors]).sum())

    def forecasts(self, folds: Array) -> Iterator[tuple[HeldOut, Array, Array]]:
        """A variable, some of these folds, and its forecasts of them, at the points that gave their estimates."""
        for place, (way, rule) in enumerate(self.passes):
            own = way.in_order(folds[self.origin[folds] == place])
            if rule.is_rough and place and self.passes[place - 1][0] is way:  # which agreed with it, and is smaller
                rule = self.passes[place - 1][1]
            for some, points, ratios in _evaluated(way, rule, own, True, np.inf):
                progress.report(f"residuals, {len(own) - some.start:,} to go")
                weight = _weighed(points, ratios.without)[1]
                for variable, each in zip(way.variables, ratios.forecasts, strict=True):
                    yield variable, own[some], np.where(weight > NEGLIGIBLE_MASS, weight * each, 0.0).sum(axis=1)


def _evaluated(
    way: Way, rule: Rule, folds: Array, forecasts: bool, budget: float
) -> Iterator[tuple[slice, Points, Ratios]]:
    at_once = max(_CHUNK // rule.size // (8 if way.has_levels else 1), 16)
    for start in range(0, len(folds), at_once):
        some = folds[start : start + at_once]
        at, work = way.evaluator(some, rule.level, forecasts)
        if work * rule.size > budget * len(some):
            continue
        points, step = rule.for_rows(way.about(some)), max(_BLOCK // max(work, 1), 1)
        first, *others = [points[block] for block in blocks_of(len(points), step)]
        # The first block shows the others where to start. Forecasts draw random numbers, so they keep their order.
        parts = [at(first), *(map(at, others) if forecasts else each_block(at, others, 2))]
        without, scored, error, by_variable = zip(*parts, strict=True)
        numbers = [np.concatenate(each) if np.ndim(each[0]) else each[0] for each in (without, scored, error)]
        joined = [np.concatenate(each, axis=1) for each in zip(*by_variable, strict=True)]
        yield slice(start, start + len(some)), points, Ratios(numbers[0], numbers[1], numbers[2], joined)


def _weighed(points: Points, log_ratio: Array | float) -> tuple[Array, Array, Array | float]:
    """The log of the total of the new weights, those as shares, and the share that the probes would add."""
    logs = points.log_weight + log_ratio
    core = logs
    if has_probes := points.is_probe.any():
        negligible = np.isnan(logs) & (points.log_weight < -30)
        core = np.where(points.is_probe | negligible, -np.inf, logs)
    top = core.max(axis=0)
    weight = np.exp(core - top)
    total = weight.sum(axis=0)
    beyond = np.nansum(np.exp(np.where(points.is_probe, logs, -np.inf) - top), axis=0) / total if has_probes else 0.0
    return top + np.log(total), weight / total, beyond


def _sampling_error(moves: Array, weight: Array, judge: BatchMeans) -> Array:
    """From each draw's effect on the estimate, by batch means.

    So few batches can agree by luck, so the error is at least most of what independent draws would have.
    """
    from scipy.sparse import csr_array

    if judge.controls is not None:
        return judge.error(weight, moves / weight)
    size = len(moves)
    runs = csr_array((np.ones(size), (judge.batch, np.arange(size))), (BATCHES, size)) @ moves
    alone, together = (np.sqrt(np.einsum("ij,ij->j", each, each)) for each in (moves, runs))
    return np.asarray(np.hypot(STANDARD_ERRORS * np.maximum(0.8 * alone, together), judge.floor * size**0.5 * alone))


def _unseen(weight: Array, log_ratio: Array | float) -> Array | float:
    """The share of the weights that are too rare to have been drawn, if the largest go on as their tail's shape says.

    A tail that is near to having no mean may hold any share, however little each of its decades does.
    """
    if not np.ndim(log_ratio):
        return 0.0
    excess, found = -weight * np.expm1(np.min(log_ratio, axis=0) - log_ratio), np.zeros(weight.shape[1])
    if len(uneven := np.flatnonzero(excess.max(axis=0) > _TAIL * excess.mean(axis=0))):
        count = max(int(2 * np.sqrt(len(weight))), _TAIL)
        top = np.log(np.sort(np.partition(excess[:, uneven], -count, axis=0)[-count:], axis=0) + 1e-300)
        shape, furthest = ((each[1:] - each[0]).mean(axis=0) for each in (top, top[-_TAIL:]))  # Hill's estimates
        is_wild = (shape > WORST_PARETO_K) & (top[-1] > np.log(0.3 / len(weight)))
        found[uneven] = is_wild + np.exp(top[-_TAIL] + furthest * np.log(_TAIL * _BEYOND)) / _BEYOND
    return found

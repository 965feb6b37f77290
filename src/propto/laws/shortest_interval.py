"""The shortest interval that holds a given probability.

Candidates are placed by how the excluded probability is split between the two tails. Where the width has a minimum the
densities at the two ends are equal, and that root is solved for. Intervals that start at a bound, an atom or a jump
compete too. A law on a list of values tries each as the lower end.
"""

import numpy as np
from scipy import special

from propto.arrays import Array, offsets_of
from propto.laws.affine import Affine
from propto.laws.atoms import Atoms
from propto.laws.law import Law
from propto.laws.modes import as_listed, atom_masses, height
from propto.laws.named.base import Named
from propto.laws.named.bulk_quantiles import LARGE
from propto.laws.sorted_columns import SLACK, pick
from propto.numerics.roots import bracketed
from propto.parallel import each_block

# An interval is placed by its split: the logit of the share of the excluded probability that lies below it.
_COARSE = np.array([-36.0, -4.0, 0.0, 4.0, 36.0])[:, None]
_FINE = np.array([-36, -18, -9, -6, *special.logit(np.arange(1, 48) / 48), 6, 9, 18, 36])[:, None]
_BLOCK = 2**13
_LEVEL = 1e-12  # log densities this close are equal
# Width is flat at its minimum, so rounding must not let a mere trial displace a solution, nor a solution an end.
_TRIAL, _END, _CENTRAL = 1e-9, -1e-13, -1e-12


class _Shortest:
    """The shortest of the intervals offered so far for each member."""

    def __init__(self, size: int) -> None:
        self.lower, self.upper, self._score = np.full(size, np.nan), np.full(size, np.nan), np.full(size, np.inf)

    def offer(self, lower: Array, upper: Array, handicap: float) -> None:
        """Tables of ends, shape (count, size), with NaN for no offer."""
        if not len(lower):
            return
        rounding = np.sign(handicap) * 4 * np.spacing(np.maximum(np.abs(lower), np.abs(upper)))
        score = np.where(lower == upper, 0.0, (upper - lower) * (1 + handicap) + rounding)
        score = np.where(np.isnan(lower + upper), np.inf, np.fmin(score, np.finfo(float).max))
        row = score.argmin(axis=0)
        better = pick(score, row) < self._score
        for held, table in ((self.lower, lower), (self.upper, upper), (self._score, score)):
            held[better] = pick(table, row)[better]


def hdi(law: Law, prob: float) -> tuple[Array, Array]:
    """The ends of each member's shortest interval with probability `prob` or more."""
    with np.errstate(all="ignore"):
        if isinstance(law, Affine):
            return law.forward_interval(*hdi(law.law, prob))
        if listed := as_listed(law):
            return _among_values(listed, prob)
        if isinstance(law, Named) and law.size >= LARGE:
            return _in_bulk(law, prob)
        return _by_search(law, prob)


def _in_bulk(law: Named, prob: float) -> tuple[Array, Array]:
    """Once for each distinct law, in blocks that share the cores."""
    members, source = law.repeats or (np.arange(law.size), slice(None))
    blocks = np.array_split(members, len(members) // _BLOCK + 1)
    lower, upper = np.concatenate(each_block(lambda block: _by_search(law.take(block), prob), blocks, fewest=2), axis=1)
    return lower[source], upper[source]


def _by_search(law: Law, prob: float) -> tuple[Array, Array]:
    best = _Shortest(law.size)
    _offer_balanced(best, law, prob)
    _offer_anchored(best, law, prob, np.array(law.support()), _END)
    if not law.single_peaked():
        _offer_anchored(best, law, prob, law.landmarks(), _TRIAL)
    _offer_anchored(best, law, prob, law.atoms(), _END)
    if law.kind == "discrete":
        steps = np.arange(-2.0, 3.0)[:, None]
        _offer_anchored(best, law, prob, np.concatenate([best.lower + steps, best.upper + steps]), _TRIAL)
    return best.lower, best.upper


def _among_values(law: Atoms, prob: float) -> tuple[Array, Array]:
    """Tries every value as the lower end. Of equally short intervals it gives the most probable."""
    values, masses = law.table
    rows = slice(int((values <= law.isf(np.array([prob * (1 - 4 * SLACK)]))).sum(axis=0).max()) + 1)
    lower, before = values[rows], law.cdf(values[rows]) - masses[rows]
    upper = law.ppf(np.minimum(before + prob, 1.0))
    width = np.where(before + prob <= 1 + SLACK, upper - lower, np.inf)
    shortest = width <= width.min(axis=0) * (1 + 1e-12)
    row = np.where(shortest, law.cdf(upper) - before, -1.0).argmax(axis=0)
    return pick(lower, row), pick(upper, row)


def _placed(law: Law, prob: float, split: Array) -> tuple[Array, Array]:
    return law.ppf((1 - prob) * special.expit(split)), law.isf((1 - prob) * special.expit(-split))


def _imbalance(law: Law, lower: Array, upper: Array) -> Array:
    """Positive where moving the interval up would widen it."""
    at_lower, at_upper = height(law, np.array([lower, upper]))
    return np.where(np.abs(at_lower - at_upper) > _LEVEL, at_lower - at_upper, 0.0)


def _offer_balanced(best: _Shortest, law: Law, prob: float) -> None:
    """Scans the splits, and solves for equal densities at both ends wherever the width has a minimum."""
    splits = _COARSE if law.single_peaked() else _FINE
    lower, upper = _placed(law, prob, splits)
    imbalance = _imbalance(law, lower, upper)
    best.offer(lower, upper, _TRIAL)
    best.offer(np.where(imbalance == 0, lower, np.nan), upper, 0.0)
    centre = slice(len(splits) // 2, len(splits) // 2 + 1)
    best.offer(np.where(imbalance[centre] == 0, lower[centre], np.nan), upper[centre], _CENTRAL)
    members, rows = np.nonzero(((imbalance[:-1] < 0) & (imbalance[1:] > 0)).T)
    if not len(members):
        return

    def imbalance_at(split: Array, active: Array) -> Array:
        some = law.at(members[active])
        return _imbalance(some, *_placed(some, prob, split))

    ends = splits[rows, 0], splits[rows + 1, 0], imbalance[rows, members], imbalance[rows + 1, members]
    split = bracketed(imbalance_at, *ends, xtol=1e-10)
    rank = np.arange(len(members)) - offsets_of(members, law.size)[members]
    solved = np.full((2, rank.max() + 1, law.size), np.nan)
    solved[:, rank, members] = _placed(law.at(members), prob, split)
    best.offer(solved[0], solved[1], 0.0)


def _offer_anchored(best: _Shortest, law: Law, prob: float, anchors: Array, handicap: float) -> None:
    """The intervals that start or stop exactly at these points."""
    anchors = np.where(np.isfinite(anchors), anchors, np.nan)
    anchors = anchors[~np.isnan(anchors).all(axis=1)]
    if not len(anchors):
        return
    known, masses = np.nan_to_num(anchors), atom_masses(law, anchors)
    least, most = law.support()
    for tail, quantile, end in ((law.cdf(known) - masses, law.ppf, most), (law.sf(known), law.isf, least)):
        reach = np.where(np.isnan(anchors), np.inf, tail + prob)
        rows = (reach <= 1).any(axis=1)
        if rows.any():
            reach = reach[rows]
            other = np.where(reach < 1, quantile(np.where(reach < 1, reach, 0.5)), np.where(reach == 1, end, np.nan))
            other = np.where(masses[rows] >= prob, anchors[rows], other)
            best.offer(np.minimum(anchors[rows], other), np.maximum(anchors[rows], other), handicap)

"""Independent values of the evidence, and of each marginal's mean, sd and cdf, with what they may be off by.

The outer parameters are integrated in their priors' normal scores: on a grid if there are few, and otherwise by
importance sampling. propto's draws only say where to put the points, and modes are sought without them.
Every density is SciPy's.
"""

from dataclasses import dataclass

import numpy as np
from calibration.inner import share_below, stretched, unstretched
from calibration.modes import modes
from calibration.slow_integral import score_of, slow_integral, value_at
from scipy import special, stats
from scipy.cluster.vq import kmeans2

COPIES = 16
MARK = 7.5  # standard errors. With 16 copies, chance exceeds it once in 500,000 comparisons
_WORK = 2.5e6  # values of a density
_AT_ONCE = 200_000
_FAR = 7.5  # a score
_DF = 6
_FEW_ROWS = 30  # with which the slow integral is affordable in two dimensions


@dataclass
class Reference:
    """Each marginal has an array (5, width): the mean, the sd, and the cdf at its cuts. NaN is unknown."""

    method: str
    values: dict  # with "log evidence"
    slack: dict  # the same shapes: a difference that is smaller than this shows nothing


def reference(case, cuts, draws, rng):
    """None if there is no way to one, or if it cannot vouch for itself."""
    if case.kinks is not None and len(case.priors) == 1:
        return _by_panels(case, cuts)
    if case.inner is None and case.truth.keys() != case.priors.keys():
        return None
    count = len(case.priors)
    if not count:
        return _settled("exact", *[_summary(case, np.zeros((1, 0)), np.zeros(1), cuts, fine) for fine in (False, True)])
    scores, truth = (
        np.clip(np.column_stack([score_of(prior, each[name]) for name, prior in case.priors.items()]), -_FAR, _FAR)
        for each in (draws, case.truth)
    )
    side = (
        min(int((0.65 * _WORK / (case.cost + 10)) ** (1 / count)), [3000 if case.rugged else 150, 70, 40][count - 1])
        if count <= 3
        else 0
    )
    side = max(side, 40) if count == 1 else side
    if side >= 18 and (count == 1 or not case.rugged):
        coarse, fine = _on_grid(case, scores, cuts, int(side * 0.77), False), _on_grid(case, scores, cuts, side, True)
        found = _settled("grid", coarse, fine)
        if case.kinks is not None and case.cost <= _FEW_ROWS and not (found and max(_gaps(coarse[0], fine[0])) < 2e-7):
            return _by_panels(case, cuts) or found
        if found:
            return found
    return _by_importance(case, scores, truth, cuts, rng)


def _by_panels(case, cuts):
    coarse, fine = slow_integral(case, {name: each[:, 0] for name, each in cuts.items()})
    shaped = [
        {name: each[name][:, None] for name in cuts} | {"log evidence": each["log_evidence"]} for each in (coarse, fine)
    ]
    for each in shaped:
        for name in cuts:
            each[name][1] += 0 * each[name][0]  # where the mean is unknown, so is the sd
    doubt = np.nanmax([*_gaps(*shaped)])
    return _with_slack("panels", shaped[1], 30 * doubt, 30 * doubt) if doubt < 1e-4 else None


def _gaps(coarse, fine):
    """The largest difference in the evidence or a moment, and that in a cdf."""
    moments, cdfs = [abs(fine["log evidence"] - coarse["log evidence"])], [0.0]
    for name in fine.keys() - {"log evidence"}:
        gap = np.abs(fine[name] - coarse[name])
        moments += [*(gap[:2] / fine[name][1]).flat]
        cdfs += [*gap[2:].flat]
    return np.nanmax(moments) if np.isfinite(moments[0]) else np.inf, np.nanmax(cdfs)


def _with_slack(method, values, moments, cdfs):
    slack = {"log evidence": moments + 1e-9}
    for name in values.keys() - {"log evidence"}:
        sd, one = values[name][1], np.ones(values[name].shape[1])
        rounding = 1e-14 * np.abs(values[name][0]) / sd + 1e-9
        slack[name] = np.array([*[(moments + rounding) * sd] * 2, *[(cdfs + np.nan_to_num(rounding)) * one] * 3])
    return Reference(method, values, slack)


def _settled(method, coarse, fine):
    """From two resolutions, each with the share of its mass that lies at its edge."""
    moments, cdfs = _gaps(coarse[0], fine[0])
    moments += 100 * fine[1]
    return _with_slack(method, fine[0], 5 * moments, 5 * max(moments, cdfs)) if moments < 1e-3 else None


def _evaluated(case, scores, cuts, fine):
    """The log joint density of the scores, and each marginal given them: (points, 5, width)."""
    values = {name: value_at(prior, z) for (name, prior), z in zip(case.priors.items(), scores.T, strict=True)}
    values["#"] = np.arange(len(scores))
    logs, parts = [], []
    for rows in np.array_split(
        values["#"], min(1 + len(scores) * case.cost // _AT_ONCE // (40 if case.inner else 1), len(scores))
    ):
        some = {name: each[rows] for name, each in values.items()}
        log, inner = case.inner(some, cuts, fine) if case.inner else (case.log_likelihood(some), {})
        logs.append(log)
        parts.append(inner)
    given = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
    outer = {name: values[name] for name in case.priors} | {name: f(values) for name, f in case.quantities.items()}
    for name, x in outer.items():
        given[name] = np.stack([x, 0 * x, *(x <= cuts[name])], axis=1)[..., None]
    logs = np.concatenate(logs) + stats.norm.logpdf(scores).sum(axis=1)
    return np.where(logs < np.inf, logs, -np.inf), given


def _averaged(logs, given):
    total = special.logsumexp(logs)
    mass, values = np.exp(logs - total), {"log evidence": total}
    for name, each in given.items():
        live = mass > 1e-30
        values[name] = np.tensordot(mass[live], each[live], 1)
        values[name][1] = np.sqrt(values[name][1] + mass[live] @ (each[live, 0] - values[name][0]) ** 2)
    return values, mass


def _summary(case, scores, log_weights, cuts, fine):
    logs, given = _evaluated(case, scores, cuts, fine)
    return _averaged(logs + log_weights, given)[0], 0.0


def _on_grid(case, scores, cuts, side, fine):
    """Trapezoid rules, on which the sinc interpolant gives each axis's cdf. A quantity's cdf is left unknown."""
    centres, widths = (np.zeros(1), np.full(1, 3.0)) if case.rugged else (scores.mean(axis=0), scores.std(axis=0))
    far, reach = (_FAR, 24) if fine else (_FAR - 0.7, 16)  # the coarse grid is shorter too, to show what tails hold
    ends = [unstretched(np.clip((limit - centres) / widths, -reach, reach)) for limit in (-far, far)]
    t, steps = np.linspace(*ends, side, retstep=True)
    offsets, slopes = stretched(t)
    points, weights = (
        np.stack(np.meshgrid(*each.T, indexing="ij"), axis=-1).reshape(-1, len(centres))
        for each in (centres + widths * offsets, widths * slopes * steps)
    )
    logs, given = _evaluated(case, points, cuts, fine)
    values, mass = _averaged(logs + np.log(weights).sum(axis=1), given)
    mass, edge = mass.reshape([side] * len(centres)), 0.0
    for axis, (name, prior) in enumerate(case.priors.items()):
        own = np.moveaxis(mass, axis, 0).reshape(side, -1).sum(axis=1)
        places = unstretched((score_of(prior, cuts[name]) - centres[axis]) / widths[axis])
        values[name][2:, 0] = share_below((places - t[:, axis]) / steps[axis]) @ own
        edge += own[0] + own[-1]
    for name in case.quantities:
        values[name][2:] = np.nan
    return values, edge


def _proposal(case, scores, truth, cuts, rng):
    """Student's t laws, as (share, centre, root): about the draws, the modes and the truth, and over the prior."""
    count, labels = scores.shape[1], np.zeros(len(scores), dtype=int)
    if case.rugged:
        labels = kmeans2(scores / scores.std(axis=0), 10, minit="++", seed=rng)[1]
    clusters = [scores[labels == k] for k in np.unique(labels) if (labels == k).sum() > 2 * count + 2]
    parts = [
        (
            0.8 * len(each) / len(scores),
            each.mean(axis=0),
            np.linalg.cholesky(np.atleast_2d(np.cov(each.T)) * (1.5 if case.rugged else 1)),
        )
        for each in clusters
    ]
    nearest = min(parts, key=lambda part: np.linalg.norm(part[1] - truth[0]))
    if case.rugged:
        log_masses, centres, roots = modes(
            lambda z: _evaluated(case, z, cuts, False)[0], case.priors.values(), _FAR, rng
        )
        shares = np.exp((log_masses - log_masses.max()) / 8)  # a light mode that is far away still moves an sd
        parts += zip(0.8 * shares / shares.sum(), centres, 1.3 * roots, strict=True)
        return [*parts, (0.1, truth[0], 1.5 * nearest[2]), (0.2, np.zeros(count), np.eye(count))]
    outlying = scores[np.argsort(-np.linalg.norm(np.linalg.solve(nearest[2], (scores - nearest[1]).T), axis=0))[:2]]
    arms = [(0.1, each, np.diag(np.minimum(2 * scores.std(axis=0), 0.5))) for each in outlying]  # which may bend
    return [*parts, *arms, (0.1, nearest[1], 2.5 * nearest[2])]


def _by_importance(case, scores, truth, cuts, rng, effort=1):
    """Independently shifted copies of one Sobol sequence go through the proposal. Their spread gives the error."""
    parts, count = _proposal(case, scores, truth, cuts, rng), scores.shape[1]
    each = 2 ** int(np.clip(np.log2(1.4 * _WORK / (case.cost + 10 * count) / COPIES), 4, 10)) * (
        effort * (2 if case.rugged else 1)
    )
    digits = (stats.qmc.Sobol(count + 2, seed=rng).random(each) * 2**30).astype(np.int64)
    u = ((digits ^ rng.integers(2**30, size=(COPIES, 1, count + 2))).reshape(-1, count + 2) + 0.5) / 2**30
    shares, centres, roots = map(np.array, zip(*parts, strict=True))
    shares /= shares.sum()
    chosen = np.searchsorted(np.cumsum(shares), u[:, 0])
    t = special.ndtri(u[:, 2:]) / np.sqrt(stats.chi2.ppf(u[:, 1:2], _DF) / _DF)
    points = centres[chosen] + np.einsum("pij,pj->pi", roots[chosen], t)
    standard = stats.multivariate_t(np.zeros(count), df=_DF)
    heights = [
        np.log(share / abs(np.linalg.det(root))) + standard.logpdf((points - centre) @ np.linalg.inv(root).T)
        for share, centre, root in zip(shares, centres, roots, strict=True)
    ]
    logs, given = _evaluated(case, np.clip(points, -_FAR, _FAR), cuts, True)
    logs = np.where(np.abs(points).max(axis=1) < _FAR, logs, -np.inf) - special.logsumexp(heights, axis=0)
    values, mass = _averaged(logs - np.log(len(logs)), given)
    if not 1 / (mass @ mass) > 60:
        return None
    if case.inner:  # whose rule may miss a group's peak, as between two Student rows that are far apart
        likely = np.clip(points[np.argsort(-mass)[:32]], -_FAR, _FAR)
        if np.std(np.subtract(*[_evaluated(case, likely, cuts, fine)[0] for fine in (False, True)])) > 0.05:
            return None
    if mass.max() > 0.01 and effort == 1:  # weights so uneven may have missed an arm that holds a whole tail
        return _by_importance(case, scores, truth, cuts, rng, effort=8)
    # Each copy's share of the estimate's linear error. A few heavy weights, or few points in a tail, can hide from
    # the copies' spread, so the largest weight is added.
    by_copy, largest = mass.reshape(COPIES, each), mass.max()
    slack = {"log evidence": MARK * by_copy.sum(axis=1).std(ddof=1) * np.sqrt(COPIES) + largest + 1e-4}
    for name, own in given.items():
        off = np.where(mass[:, None, None] > 1e-30, own - values[name], 0)
        sd = values[name][1]
        off[:, 1] = np.where(mass[:, None] > 1e-30, (off[:, 0] ** 2 + own[:, 1] - sd**2) / (2 * sd), 0)
        copies = np.einsum("cp,cpkw->ckw", by_copy, off.reshape(COPIES, each, *off.shape[1:]))
        slack[name] = MARK * copies.std(axis=0, ddof=1) * np.sqrt(COPIES)
        slack[name] += (largest + 1e-4) * np.array([sd, sd, *[np.ones_like(sd)] * 3])
        squares = mass[:, None] * off[:, 0] ** 2
        far = np.abs(points).max(axis=1) > 5
        values[name][:2, squares[far].sum(axis=0) > 0.5 * sd**2] = np.nan  # the moments may not exist
    return Reference("importance", values, slack)

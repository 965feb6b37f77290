"""A slow, independent reference: Gauss-Legendre rules in the prior's normal scores, on SciPy's densities."""

import numpy as np
from scipy import special

_FAR = 8.0


def value_at(prior, score):
    return np.where(score < 0, prior.ppf(special.ndtr(score)), prior.isf(special.ndtr(-score)))


def score_of(prior, x):
    return np.where(prior.cdf(x) < 0.5, special.ndtri(prior.cdf(x)), -special.ndtri(prior.sf(x)))


def _log_joint(case, axes):
    """On the grid of these scores."""
    scores = np.meshgrid(*axes, indexing="ij", sparse=True)
    values = {name: value_at(prior, score) for (name, prior), score in zip(case.priors.items(), scores, strict=True)}
    logs = case.log_likelihood(values) - sum(score**2 / 2 + np.log(2 * np.pi) / 2 for score in scores)
    return np.where(logs < np.inf, logs, -np.inf), values


def _edges(case, count):
    """For each axis, panel ends that are coarse over the prior and fine where a zoom finds the mass."""
    centres = [score_of(prior, case.truth[name]) for name, prior in case.priors.items()]
    edges = [np.append(np.linspace(-_FAR, _FAR, 17), centre) for centre in centres]
    for _ in range(5):
        logs, _ = _log_joint(case, edges)
        for axis, points in enumerate(edges):
            profile = logs.max(axis=tuple(set(range(logs.ndim)) - {axis}))
            order = np.argsort(points)
            live = np.flatnonzero(profile[order] > profile.max() - 22)
            low, high = points[order][[max(live[0] - 1, 0), min(live[-1] + 1, len(points) - 1)]]
            edges[axis] = np.concatenate([np.linspace(-_FAR, _FAR, 17), np.linspace(low, high, count), [centres[axis]]])
    return edges


def slow_integral(case, cuts):
    """At two resolutions: the log evidence, and each parameter's mean, sd and cdf at its `cuts`.

    The mean is NaN where the far tails, which are left out, could matter.
    """
    single = len(case.priors) == 1
    edges, results = _edges(case, 300 if single else 14), []
    ends = np.concatenate([case.kinks[:20], case.kinks[-20:]])  # too many cuts would swell a grid in two dimensions
    kinks = case.kinks if single else ends
    for order in (9, 14):
        axes, weights = [], []
        for (name, prior), points in zip(case.priors.items(), edges, strict=True):
            marks = np.concatenate([cuts[name], kinks, [prior.ppf(0.5)]])
            points = np.unique(np.clip(np.append(points, np.nan_to_num(score_of(prior, marks))), -_FAR, _FAR))
            nodes, own = np.polynomial.legendre.leggauss(order)
            half = np.diff(points)[:, None] / 2
            axes.append((points[:-1, None] + half * (nodes + 1)).ravel())
            weights.append((half * own).ravel())
        logs, values = _log_joint(case, axes)
        mass = np.exp(logs - logs.max()) * (weights[0] if single else np.outer(*weights))
        result = {"log_evidence": logs.max() + np.log(mass.sum())}
        for axis, (name, x) in enumerate(values.items()):
            x, share = x.ravel(), mass.sum(axis=tuple(set(range(mass.ndim)) - {axis})) / mass.sum()
            mean = share @ x
            squares = share * (x - mean) ** 2
            light = squares[np.abs(axes[axis]) > 7].sum() < 1e-9 * squares.sum()
            result[name] = np.array(
                [mean if light else np.nan, np.sqrt(squares.sum()), *[share[x <= cut].sum() for cut in cuts[name]]]
            )
        results.append(result)
    return results

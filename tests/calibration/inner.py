"""Integrating out the inner parameters at many values of the outer ones: by Gaussian algebra, or group by group.

Each integrator takes those values, the `cuts` (3, width) of each inner parameter and whether to be `fine`. It gives the
log of the integral, and for each inner parameter an array (points, 5, width): the conditional mean, the variance, and
the cdf at the cuts. `width` is 1 for a shared parameter, and otherwise the number of watched groups.
"""

import numpy as np
from scipy import special, stats

_STRETCH = 3.0


def watched(groups):
    return np.unique(np.linspace(0, groups - 1, 4).round().astype(int))


def stretched(t):
    """Nodes that thin out in the tails, and their Jacobian."""
    return _STRETCH * np.sinh(t / _STRETCH), np.cosh(t / _STRETCH)


def unstretched(x):
    return _STRETCH * np.arcsinh(x / _STRETCH)


def share_below(steps):
    """Of a trapezoid node's mass, below a point so many steps above it. It integrates the sinc interpolant."""
    return 0.5 + special.sici(np.pi * np.clip(steps, -1e12, 1e12))[0] / np.pi


def _described(law, cuts):
    return np.stack([law.mean(), law.var(), *map(law.cdf, cuts)], axis=1)


def gaussian(outcome, design, prior_sds, places):
    """Coefficients with centred Normal priors. `places` gives each name's columns of the design."""

    def integrate(values, cuts, fine):
        x, y, w, points = design(values), outcome.y, outcome.weights, len(values["#"])
        sds, noise = np.broadcast_to(prior_sds(values), (points, x.shape[-1])), outcome.scale(values) * np.ones((1, 1))
        weighted = np.swapaxes(x, -1, -2) * w
        ratio = sds / noise
        precision = np.eye(x.shape[-1]) + ratio[:, :, None] * (weighted @ x) * ratio[:, None, :]
        sizes, axes = np.linalg.eigh(precision)  # which, unlike an inverse, survives a noise that is nearly 0
        sizes = np.maximum(sizes, 1)
        z = np.einsum("pij,pj->pi", axes, np.einsum("pij,pi->pj", axes, ratio * (weighted @ y) / noise) / sizes)
        mean, sd = sds * z, sds * np.sqrt(np.einsum("pij,pj->pi", axes**2, 1 / sizes))
        eta = mean @ x.T if x.ndim == 2 else (x @ mean[..., None])[..., 0]
        logs = outcome.log_rows(eta, values).sum(axis=-1) - (z**2 + np.log(sizes)).sum(axis=-1) / 2
        chosen = {name: np.asarray(own)[watched(len(own))] for name, own in places.items()}
        return logs, {name: _described(stats.norm(mean[:, k], sd[:, k]), cuts[name]) for name, k in chosen.items()}

    return integrate


def conjugate(name, log_groups, posterior):
    """The joint density over the conditional one, at any point, is the integral."""

    def integrate(values, cuts, fine):
        family, *arguments = posterior(values)
        point = family.mean(*arguments)
        logs = (log_groups(point, values) - family.logpdf(point, *arguments)).sum(axis=-1)
        some = [each[:, watched(point.shape[1])] for each in np.broadcast_arrays(*arguments)]
        return logs, {name: _described(family(*some), cuts[name])}

    return integrate


def by_group(name, log_groups, start):
    """A stretched trapezoid rule about each group's peak, on the whole line.

    `log_groups(u, values)` is each group's log joint density, and `start(values)` a first centre and the prior's width.
    """

    def integrate(values, cuts, fine):
        centre, widest = start(values)
        width = np.broadcast_to(np.minimum(widest, 0.3), centre.shape)
        for _ in range(4):  # Newton's method, on differences
            low, middle, high = (log_groups(centre + side * width / 2, values) for side in (-1, 0, 1))
            bend = np.fmax(np.nan_to_num(4 * (2 * middle - low - high) / width**2, posinf=0), 0.5 / widest**2)
            step = np.nan_to_num((high - low) / width / bend, posinf=0, neginf=0)
            centre, width = centre + np.clip(step, -1.5, 1.5), bend**-0.5
        t, h = np.linspace(*((-8.5, 8.5, 36) if fine else (-7.5, 7.5, 27)), retstep=True)
        offsets, slopes = stretched(t)
        logs = np.array([log_groups(centre + width * each, values) for each in offsets]) + np.log(slopes)[:, None, None]
        logs = np.where(logs < np.inf, logs, -np.inf)
        total, some = special.logsumexp(logs, axis=0), watched(centre.shape[1])
        mass, middle, unit = np.exp(logs - total)[..., some], centre[:, some], width[:, some]
        first, second = np.tensordot(offsets, mass, 1), np.tensordot(offsets**2, mass, 1)
        steps = [(unstretched((cut - middle) / unit) - t[:, None, None]) / h for cut in cuts[name]]
        cdfs = [(mass * share_below(each)).sum(axis=0) for each in steps]
        described = np.stack([middle + unit * first, unit**2 * (second - first**2), *cdfs], axis=1)
        return (total + np.log(width * h)).sum(axis=-1), {name: described}

    return integrate

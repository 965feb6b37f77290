"""Slow and plain integration on even grids, for the references. It shares nothing with propto."""

import numpy as np
from scipy import interpolate, optimize

ENDS = 0.025, 0.975
NEGLIGIBLE = 32  # a fall in the log density


def summary(grid, density, transform=np.asarray):
    """The mean, sd and interval of transform(u), from the density of u on a grid that reaches far into its tails."""
    weights, values = density / density.sum(), transform(grid)
    mean = weights @ values
    mass = interpolate.make_interp_spline(grid, weights, k=9).antiderivative()
    low, high = mass(grid[[0, -1]])
    ends = [optimize.brentq(lambda u, q=q: mass(u) - low - q * (high - low), *grid[[0, -1]], xtol=1e-15) for q in ENDS]
    return np.array([mean, np.sqrt(weights @ (values - mean) ** 2), *transform(np.array(ends))])


def mesh(axes):
    """Every point of a grid, with a row for each coordinate."""
    return np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), -1))


def _axes(log_density, start, points):
    """Axes about the mode, widened until the density at every edge is negligible."""
    found = optimize.minimize(lambda u: -log_density(u[:, None])[0], start, method="Nelder-Mead")
    reach = np.full((len(start), 2), 1e-3)
    while True:
        axes = [np.linspace(u - left, u + right, 15) for u, (left, right) in zip(found.x, reach, strict=True)]
        edges = [[[*axes[:i], [end], *axes[i + 1 :]] for end in axis[[0, -1]]] for i, axis in enumerate(axes)]
        falls = np.array([[-found.fun - log_density(mesh(edge)).max() for edge in pair] for pair in edges])
        if (falls > NEGLIGIBLE).all():
            return [np.linspace(axis[0], axis[-1], points) for axis in axes]
        reach[falls <= NEGLIGIBLE] *= 1.4


def posterior(log_density, start, transforms, points):
    """The summary of each coordinate, with the grid's points and their weights."""
    axes = _axes(log_density, start, points)
    nodes = mesh(axes)
    logs = np.concatenate([log_density(part) for part in np.array_split(nodes, points, axis=1)])
    weights = np.exp(logs - logs.max())
    cube = weights.reshape([points] * len(axes))
    margins = [np.moveaxis(cube, i, 0).reshape(points, -1).sum(axis=1) for i in range(len(axes))]
    return np.column_stack(list(map(summary, axes, margins, transforms))), nodes, weights

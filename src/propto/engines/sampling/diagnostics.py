"""Diagnostics of samples: Pareto k and effective size for weights, and R-hat and effective draws for chains."""

import numpy as np

from propto.arrays import Array

WORST_PARETO_K = 0.7
_EVEN = 20.0  # weights that never reach this many times their mean have no tail to speak of


def pareto_k(values: Array) -> Array:
    """The shape of a generalised Pareto law fitted to the largest entries of each column (Zhang and Stephens, 2009).

    Moments of order 1 / k and above are infinite.
    """
    count = int(min(len(values) / 5, 3 * np.sqrt(len(values))))
    top = np.sort(np.partition(values, -count - 1, axis=0)[-count - 1 :], axis=0)
    excess = top[1:] - top[0]
    quartile = excess[count // 4]
    tied = ~(quartile > 1e-9 * np.abs(top[0]))
    excess = np.where(tied, 1.0, excess / np.where(tied, 1.0, quartile))
    grid = 1 - np.sqrt(32 / (np.arange(32) + 0.5))
    rates = 1 / excess[-1] + np.multiply.outer(grid, np.ones_like(quartile)) / 3
    shapes = np.array([np.log1p(-rate * excess).mean(axis=0) for rate in rates])
    likelihood = count * (np.log(-rates / shapes) - shapes - 1)
    weight = np.exp(likelihood - likelihood.max(axis=0))
    shape = np.log1p(-(weight * rates).sum(axis=0) / weight.sum(axis=0) * excess).mean(axis=0)
    return np.where(tied, 0.0, shape)


def effective_size(weight: Array) -> float:
    return float(weight.sum() ** 2 / (weight**2).sum())


def is_efficient(weight: Array) -> bool:
    return effective_size(weight) > 0.7 * len(weight)


def _tail_shape(weight: Array) -> float:
    return 0.0 if weight.max() < _EVEN * weight.mean() else float(pareto_k(weight))


def has_wild_tail(weight: Array) -> bool:
    return not _tail_shape(weight) <= WORST_PARETO_K


def has_dominant_point(weight: Array) -> bool:
    """Whether one holds much of the weights' variance, which a tail's shape, fitted to thousands, does not show."""
    return bool(weight.max() ** 2 > 0.25 * (weight @ weight))


def caution(weight: Array) -> float:
    """A factor for standard errors, which are too small as k nears 1/2: most samples then lack the heaviest points."""
    return 1.0 if is_efficient(weight) else float(np.interp(_tail_shape(weight), [0.2, 0.5], [1, 3]))


def has_remote_variance(values: Array, weight: Array) -> bool:
    """Whether much of it comes from beyond 30 sd, as it does where the true variance is infinite."""
    squares = (values - weight @ values) ** 2
    variance = weight @ squares
    return not weight @ (squares * (squares > 30**2 * variance)) <= 0.15 * variance


def _halves(chains: Array) -> Array:
    half = chains.shape[1] // 2
    return np.concatenate([chains[:, :half], chains[:, half : 2 * half]])


def _variances(chains: Array) -> tuple[Array, Array]:
    within = chains.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (1 - 1 / chains.shape[1]) + chains.mean(axis=1).var(axis=0, ddof=1)


def normal_scores(chains: Array) -> Array:
    """Draws, shape (chains, draws, columns), replaced by the normal quantiles of their ranks."""
    from scipy.special import ndtri

    flat = chains.reshape(-1, chains.shape[-1])
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, flat.argsort(axis=0), ndtri((np.arange(len(flat)) + 0.5) / len(flat))[:, None], 0)
    return scores.reshape(chains.shape)


def r_hat(chains: Array) -> Array:
    """Split R-hat of each column's ranks, or of its distances from the median if worse (Vehtari and others, 2021)."""
    folded = np.abs(chains - np.median(chains, axis=(0, 1)))
    both = [_variances(_halves(normal_scores(each))) for each in (chains, folded)]
    return np.asarray(np.sqrt(np.maximum(*[total / within for within, total in both])))


def effective_draws(chains: Array) -> Array:
    """For each column's mean, by Geyer's initial monotone sequence."""
    chains = _halves(chains)
    count, length = chains.shape[0] * chains.shape[1], chains.shape[1]
    within, total = _variances(chains)
    spectrum = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length, axis=1)
    covariance = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=0), axis=0)[: length // 2 * 2] / length
    correlation = 1 - (within - covariance) / total
    pairs = np.minimum.accumulate(np.maximum(correlation[::2] + correlation[1::2], 0), axis=0)
    return np.asarray(count / np.maximum(2 * pairs.sum(axis=0) - 1, 0.5))

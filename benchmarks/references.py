"""The right answer to each job, from SciPy alone. Of many groups, the first `CHECKED` are worked out."""

import numpy as np
from grids import ENDS, posterior, summary
from scipy import integrate, optimize, sparse, special, stats

CHECKED = 200


def _beta(successes, trials):
    law = stats.beta(2 + successes, 2 + trials - successes)
    return np.reshape([law.mean(), law.std(), *law.interval(0.95)], (4, -1))


def coin(x):
    return _beta(x.sum(), x.size)


def clicks(g, x):
    return _beta(np.bincount(g, x)[:CHECKED], np.bincount(g)[:CHECKED])


def weibull(t, running):
    def log_density(u):
        shape, scale = np.exp(u)[:, :, None]
        seen = stats.weibull_min.logpdf(t[~running], shape, scale=scale).sum(axis=1)
        censored = stats.weibull_min.logsf(t[running], shape, scale=scale).sum(axis=1)
        return seen + censored + stats.norm.logpdf(u[0]) + stats.norm.logpdf(u[1], 2)

    return posterior(log_density, [0.4, 2.3], [np.exp, np.exp], 101)[0]


def cauchy(x):
    def log_density(u):
        return stats.norm.logpdf(u[0], 0, 10) - np.log1p((x - u.T) ** 2).sum(axis=1)

    return posterior(log_density, [np.median(x)], [np.asarray], 301)[0]


def gamma(x):
    total, total_log = x.sum(), np.log(x).sum()

    def log_density(u):
        shape, rate = np.exp(u)
        prior = (stats.gamma.logpdf(np.exp(u), 2, scale=2) + u).sum(axis=0)
        return prior + x.size * (shape * u[1] - special.gammaln(shape)) + shape * total_log - rate * total

    return posterior(log_density, np.log([3, 2]), [np.exp, np.exp], 301)[0]


def logistic(X, y):
    """Importance sampling at 2^18 Sobol points: good to about 0.0001 sd in the means and 0.005 in the intervals."""

    def log_density(b):
        return b @ (y @ X) - np.log1p(np.exp(b @ X.T)).sum(axis=-1) - (b**2).sum(axis=-1) / (2 * 2.5**2)

    mode = optimize.minimize(lambda b: -log_density(b), np.zeros(X.shape[1])).x
    p = special.expit(X @ mode)
    root = np.linalg.cholesky(np.linalg.inv(X.T * p * (1 - p) @ X + np.eye(mode.size) / 2.5**2))
    z = stats.qmc.MultivariateNormalQMC(np.zeros(mode.size), rng=0).random(2**18)
    b = mode + 1.15 * z @ root.T
    logs = np.concatenate([log_density(part) for part in np.split(b, 1024)]) + (z**2).sum(axis=1) / 2
    weights = special.softmax(logs)
    mean = weights @ b
    ends = np.quantile(b, ENDS, axis=0, weights=weights, method="inverted_cdf")
    return np.vstack([mean, np.sqrt(weights @ (b - mean) ** 2), ends])


LOG_RATES = np.linspace(-6, 6, 1201)


def _count_likelihoods(exposure, y):
    return stats.poisson.pmf(y[:, None], exposure[:, None] * np.exp(LOG_RATES))


def claims(g, exposure, y):
    densities = _count_likelihoods(exposure[:CHECKED], y[:CHECKED]) * stats.norm.pdf(LOG_RATES, 0.2, 0.5)
    return np.column_stack([summary(LOG_RATES, density, np.exp) for density in densities])


def _group_summaries(grid, likelihoods, priors, weights, transform):
    """Each group's posterior on the grid, averaged over the hyperparameters, which have a row of `priors` each."""
    densities = likelihoods * ((weights / (likelihoods @ priors.T)) @ priors)
    return np.column_stack([summary(grid, density, transform) for density in densities])


def pooled_claims(g, exposure, y):
    likelihoods = _count_likelihoods(exposure, y)
    coarse = likelihoods[:, ::3].copy()  # enough for whole integrals, though not for quantiles

    def priors(u):
        return stats.norm.pdf(LOG_RATES, u[0, :, None], np.exp(u[1, :, None]))

    def log_density(u):
        prior = stats.norm.logpdf(u[0], 0, 2) + stats.halfnorm.logpdf(np.exp(u[1])) + u[1]
        return prior + np.log(priors(u)[:, ::3].copy() @ coarse.T).sum(axis=1)

    top, nodes, weights = posterior(log_density, [0.2, -0.7], [np.asarray, np.exp], 61)
    return np.hstack([top, _group_summaries(LOG_RATES, likelihoods[:CHECKED], priors(nodes), weights, np.exp)])


def _shapes(u):
    return (special.expit([u[0], -u[0]]) * np.exp(u[1]))[:, :, None]


def _population(n, k):
    (trials, successes), repeats = np.unique([n, k], axis=1, return_counts=True)

    def log_density(u):
        a, b = _shapes(u)
        prior = 2 * special.log_expit([u[0], -u[0]]).sum(axis=0) + 2 * u[1] - 0.1 * np.exp(u[1])
        return prior + (special.betaln(a + successes, b + trials - successes) - special.betaln(a, b)) @ repeats

    return posterior(log_density, [-1.4, 2.7], [special.expit, np.exp], 61)


def population(g, n, k):
    return _population(n, k)[0]


def pooled_rates(g, n, k):
    top, nodes, weights = _population(n, k)
    logits = np.linspace(-14, 6, 1601)
    a, b = _shapes(nodes)
    priors = np.exp(a * special.log_expit(logits) + b * special.log_expit(-logits) - special.betaln(a, b))
    likelihoods = stats.binom.pmf(k[:CHECKED, None], n[:CHECKED, None], special.expit(logits))
    return np.hstack([top, _group_summaries(logits, likelihoods, priors, weights, special.expit)])


def arms(g, n, k):
    """Rows for the probability of being best and the expected loss."""
    law = stats.beta(1 + k, 1 + n - k)
    x = np.linspace(law.ppf(1e-16).min(), law.isf(1e-16).max(), 4001)[:, None]
    below = law.cdf(x)
    winning = law.pdf(x) * np.column_stack([np.delete(below, arm, axis=1).prod(axis=1) for arm in g])
    best = integrate.trapezoid(x * winning, x, axis=0).sum()
    return np.array([integrate.trapezoid(winning, x, axis=0), best - law.mean()])


def ratings(student, lecturer, department, service, rating):
    """The two coefficients and four sds, under a formula's default priors.

    Given the sds, the students are eliminated and the rest factorised densely. The sds are then importance sampled.
    """
    s, rows, means = rating.std(ddof=1), np.arange(len(rating)), np.array([rating.mean(), service.mean()])
    first, second, third = (
        sparse.csr_array((np.ones(len(rows)), (rows, np.unique(each, return_inverse=True)[1])))
        for each in (student, lecturer, department)
    )
    fixed = np.column_stack([np.ones(len(rows)), service - means[1], rating - means[0]])
    rest = sparse.hstack([second, third, fixed], format="csr")  # the response is its last column
    gram, cross, counts = (rest.T @ rest).toarray(), first.T @ rest, first.sum(axis=0)
    sizes, uncentred = [second.shape[1], third.shape[1], 1, 1], np.array([[1, -means[1]], [0, 1]])

    def given(logs):
        """The log density of the sds' logs, then the coefficients' means and variances."""
        *sds, sigma = np.exp(logs)
        ratios = np.repeat(sigma / np.array([*sds[1:], 2.5 * s, 2.5 * s / service.std(ddof=1)]), sizes) ** 2
        pivots = counts + (sigma / sds[0]) ** 2
        left = gram - (cross.T @ sparse.diags_array(1 / pivots) @ cross).toarray()
        root = np.linalg.cholesky(left + np.diag([*ratios, 0]))
        determinant = np.log(pivots * (sds[0] / sigma) ** 2).sum() + np.log(root.diagonal()[:-1] ** 2 / ratios).sum()
        log_density = -len(rows) * logs[3] - determinant / 2 - (root[-1, -1] / sigma) ** 2 / 2
        half = uncentred @ np.linalg.inv(root[-3:-1, -3:-1]).T
        mean = half @ root[-1, -3:-1] + [means[0], 0]
        return log_density + (logs - np.exp(logs) / s).sum(), *mean, *(sigma**2 * (half**2).sum(axis=1))

    widths = 1 / np.sqrt([first.shape[1], *sizes[:2], 2 * len(rows)])
    start = np.log([0.3, 0.5, 0.1, 1.2])
    top = optimize.minimize(lambda z: -given(start + widths * z)[0], np.zeros(4), tol=0.01, options={"eps": 1e-4})
    peak = start + widths * top.x
    bends = [2 * given(peak)[0] - given(peak + step)[0] - given(peak - step)[0] for step in np.diag(widths)]
    proposal = stats.t([30, 30, 4, 30])  # the departments are few, so their sd has a long tail towards 0
    z = proposal.ppf(stats.qmc.Sobol(4, seed=0).random(512))
    logs = peak + z * widths / np.sqrt(bends)
    found = np.array([given(each) for each in logs])
    weights = special.softmax(found[:, 0] - proposal.logpdf(z).sum(axis=1))
    values = np.column_stack([found[:, 1:3], np.exp(logs)])
    variances = weights @ (values - weights @ values) ** 2 + [*(weights @ found[:, 3:]), 0, 0, 0, 0]
    return np.vstack([weights @ values, np.sqrt(variances), np.full((2, 6), np.nan)])

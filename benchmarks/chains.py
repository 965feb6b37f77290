"""What the two samplers share: the run's size, the summary of draws, and statistics worked out by hand."""

import numpy as np

CHAINS, DRAWS = 4, 1000


def summary(draws):
    """From an array for each parameter, whose first axes are the chain and the draw."""
    columns = np.vstack([np.reshape(one, (one.shape[0] * one.shape[1], -1)).T for one in draws])
    return np.vstack([columns.mean(axis=1), columns.std(axis=1), np.quantile(columns, [0.025, 0.975], axis=1)])


def weibull_statistics(t, running):
    logs = np.log(t)
    return {"logs": logs, "failures": float((~running).sum()), "failure_logs": logs[~running].sum()}


def weibull_log_likelihood(math, shape, scale, logs, failures, failure_logs):
    hazards = failures * (math.log(shape) - shape * math.log(scale)) + shape * failure_logs
    return hazards - math.exp(shape * (logs - math.log(scale))).sum()


def gamma_statistics(x):
    return {"rows": float(x.size), "total": x.sum(), "total_log": np.log(x).sum()}


def gamma_log_likelihood(log, gammaln, shape, rate, rows, total, total_log):
    return rows * (shape * log(rate) - gammaln(shape)) + shape * total_log - rate * total

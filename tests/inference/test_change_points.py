"""Continuous change points and hinges beside two further parameters, against sums over the intervals between rows."""

import numpy as np
import pytest
from scipy import special, stats

import propto as pp

LEVELS = "a ~ Normal(0, 2); c ~ Normal(0, 2); "


def by_intervals(x, log_rows, prior):
    """Given the interval that b is in, the two levels are independent. The log evidence, and each mean and sd."""
    level, step = np.linspace(-10, 10, 2001, retstep=True)
    running = np.vstack([0 * level, np.cumsum(log_rows(level)[np.argsort(x)], axis=0)])
    sides = [each + stats.norm.logpdf(level, 0, 2) + np.log(step) for each in (running, running[-1] - running)]
    edges = np.concatenate([[0], prior.cdf(np.sort(x)), [1]])
    with np.errstate(divide="ignore"):
        logs = np.log(np.diff(edges)) + sum(special.logsumexp(each, axis=1) for each in sides)
    b = prior.ppf(
        np.clip(edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(2000) + 0.5) / 2000, 1e-15, 1 - 1e-15)
    )
    given = {
        name: [special.softmax(each, axis=1) @ level**k for k in (1, 2)] for name, each in zip("ac", sides, strict=True)
    }
    given["b"] = [(b**k).mean(axis=1) for k in (1, 2)]
    moments = {name: np.array(each) @ special.softmax(logs) for name, each in given.items()}
    return special.logsumexp(logs), {name: (m, np.sqrt(square - m**2)) for name, (m, square) in moments.items()}


def check(post, log_evidence, moments):
    assert post.log_evidence == pytest.approx(log_evidence, abs=0.01)
    for name, (mean, sd) in moments.items():
        assert post[name].error < 0.01
        assert post[name].mean() == pytest.approx(mean, abs=2 * post[name].error * sd + 1e-4 * sd)
        assert post[name].std() == pytest.approx(sd, rel=2 * post[name].interval_error() + 1e-4)


# With 300 rows, the intervals are taken in runs.
@pytest.mark.parametrize(
    ("rows", "jump", "text", "prior"),
    [(15, 1, "Normal(5, 3)", stats.norm(5, 3)), (300, 3, "Uniform(1, 9)", stats.uniform(1, 8))],
)
def test_a_change_of_level_with_no_closed_form(rows, jump, text, prior):
    rng = np.random.default_rng(rows)
    x = rng.uniform(0, 10, rows).round(2)
    y = np.where(x < 4, jump, 0) + rng.standard_t(4, rows)
    post = pp.fit(f"{LEVELS}b ~ {text}; y ~ StudentT(4, where(x < b, a, c), 1)", x=x, y=y)
    check(post, *by_intervals(x, lambda level: stats.t.logpdf(y[:, None], 4, level), prior))


def test_a_hinge_in_a_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 12).round(1)
    y = rng.random(12) < special.expit(np.maximum(x - 4, 0) - 1)
    post = pp.fit(f"{LEVELS}b ~ Uniform(1, 9); y ~ Bernoulli(logit=a * max(x - b, 0) / 4 + c)", x=x, y=y)
    level = np.linspace(-10, 10, 51)
    a, b, c = values = np.meshgrid(level, np.arange(1.025, 9, 0.05), level, indexing="ij")
    logs = sum(special.log_expit((2 * k - 1) * (a * np.maximum(t - b, 0) / 4 + c)) for t, k in zip(x, y, strict=True))
    logs += stats.norm.logpdf([a, c], 0, 2).sum(axis=0) + np.log(0.4**2 * 0.05 / 8)
    mass = special.softmax(logs)
    moments = {
        n: (m := (mass * v).sum(), np.sqrt((mass * (v - m) ** 2).sum())) for n, v in zip("abc", values, strict=True)
    }
    check(post, special.logsumexp(logs), moments)


def test_a_change_to_one_free_level_is_nested_with_cuts_at_the_rows():
    rng = np.random.default_rng(1)
    x = np.sort(rng.uniform(0, 10, 40))
    y = np.where(x < 4, 0, 1) + rng.standard_t(4, 40)
    post = pp.fit("b ~ Uniform(0, 10); c ~ Normal(0, 2); y ~ StudentT(4, where(x < b, 0, c), 1)", x=x, y=y)
    c, step = np.linspace(-16, 16, 3201, retstep=True)
    is_before, edges = np.arange(41)[:, None] > np.arange(40), np.concatenate([[0], x, [10]])
    logs = (is_before @ stats.t.logpdf(y, 4))[:, None] + ~is_before @ stats.t.logpdf(y[:, None], 4, c)
    mass = np.exp(logs) * stats.norm.pdf(c, 0, 2) * step * np.diff(edges)[:, None] / 10
    assert post.log_evidence == pytest.approx(np.log(mass.sum()), abs=1e-7)
    assert post["b"].mean() == pytest.approx(mass.sum(1) @ (edges[1:] + edges[:-1]) / 2 / mass.sum(), abs=1e-7)
    assert post["c"].mean() == pytest.approx(mass.sum(0) @ c / mass.sum(), abs=1e-7)
    assert post.error < 1e-6

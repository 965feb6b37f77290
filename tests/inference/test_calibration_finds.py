"""Ordinary models that random calibration showed to need care, against SciPy's densities."""

import numpy as np
import pytest
from scipy import special, stats

import propto as pp


def test_tied_counts_make_no_spike_in_a_negative_binomial_regression():
    rng = np.random.default_rng(0)
    x = rng.choice([100.0, 200.0], 400)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(0.5 + 0.003 * x)))
    model = "a ~ Normal(0, 1); b ~ Normal(0, 0.01); r ~ LogNormal(0.5, 0.4)"
    post = pp.fit(f"{model}; y ~ NegativeBinomial(mean=exp(a + b * x), dispersion=r)", x=x, y=y)
    axes = np.linspace(-0.6, 1.6, 70), np.linspace(-0.004, 0.01, 70), np.linspace(0.8, 5, 40)
    a, b, r = np.meshgrid(*axes, indexing="ij", sparse=True)
    logs = stats.norm.logpdf(a) + stats.norm.logpdf(b, 0, 0.01) + stats.lognorm.logpdf(r, 0.4, scale=np.exp(0.5))
    for (at, count), rows in zip(*np.unique(np.column_stack([x, y]), axis=0, return_counts=True), strict=True):
        logs = logs + rows * stats.nbinom.logpmf(count, r, r / (r + np.exp(a + b * at)))
    assert post["r"].mean() == pytest.approx((special.softmax(logs) * r).sum(), abs=1e-5)

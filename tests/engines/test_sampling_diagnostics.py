import numpy as np
import pytest
from scipy import signal, stats

from propto.engines.sampling.diagnostics import effective_draws, pareto_k, r_hat


@pytest.mark.parametrize("k", [-0.3, 0.2, 0.9])
def test_pareto_k_finds_the_shape(k):
    sample = stats.genpareto(k).rvs((40_000, 8), random_state=0)
    assert pareto_k(sample).mean() == pytest.approx(k, abs=4 * (1 + k) / np.sqrt(600 * 8))


@pytest.mark.parametrize("rho", [0, 0.8])
def test_effective_draws_of_an_autoregression(rho):
    chains = signal.lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=(4, 4000, 20)), axis=1)
    assert effective_draws(chains).mean() == pytest.approx(16_000 * (1 - rho) / (1 + rho), rel=0.06)


def test_r_hat_sees_a_chain_with_another_centre_or_another_spread():
    chains = np.random.default_rng(0).normal(size=(4, 1000, 3))
    chains[0, :, 1] += 0.6
    chains[0, :, 2] *= 2
    assert list(r_hat(chains) > 1.01) == [False, True, True]

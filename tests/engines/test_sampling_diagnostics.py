import numpy as np
import pytest
from scipy import signal, stats

from propto.engines.sampling.batch_means import BatchMeans, in_runs
from propto.engines.sampling.diagnostics import effective_draws, has_dominant_point, has_wild_tail, pareto_k, r_hat
from propto.engines.sampling.sample import _Picked, weighted_points


@pytest.mark.parametrize("k", [-0.3, 0.2, 0.9])
def test_pareto_k_finds_the_shape(k):
    sample = stats.genpareto(k).rvs((40_000, 8), random_state=0)
    assert pareto_k(sample).mean() == pytest.approx(k, abs=4 * (1 + k) / np.sqrt(600 * 8))


def test_a_lone_heavy_weight_is_seen_though_the_tail_looks_light():
    weight = np.random.default_rng(0).exponential(size=100_000)  # whose squares add up to about 200,000
    assert not has_dominant_point(np.append(weight, 200))
    assert has_dominant_point(np.append(weight, 400))
    assert not has_wild_tail(np.append(weight, 400))


@pytest.mark.parametrize("rho", [0, 0.8])
def test_effective_draws_of_an_autoregression(rho):
    chains = signal.lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=(4, 4000, 20)), axis=1)
    assert effective_draws(chains).mean() == pytest.approx(16_000 * (1 - rho) / (1 + rho), rel=0.06)


def test_r_hat_sees_a_chain_with_another_centre_or_another_spread():
    chains = np.random.default_rng(0).normal(size=(4, 1000, 3))
    chains[0, :, 1] += 0.6
    chains[0, :, 2] *= 2
    assert list(r_hat(chains) > 1.01) == [False, True, True]


def test_a_small_resample_reaches_the_tail_that_holds_a_variance():
    z = stats.norm.ppf((np.random.default_rng(0).permutation(2**16) + 0.5) / 2**16)
    nodes, judge = _Picked(weighted_points({"z": z}, 0 * z), BatchMeans(in_runs(len(z)))).reaching(512)
    weight, z = np.exp(nodes.log_weight), nodes.values["z"]
    assert weight @ (z > 3) == pytest.approx(stats.norm.sf(3), rel=0.5)
    growth, of_plain_draws = np.exp(1.5 * z - 1.125), 3 * np.sqrt(np.expm1(2.25) / 512)
    assert abs(weight @ growth - 1) < judge.error(weight[:, None], growth[:, None])[0] < of_plain_draws / 4

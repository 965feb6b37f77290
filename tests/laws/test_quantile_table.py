import numpy as np
import pytest
from scipy import stats

from propto.laws import modes, quantile_table, regions

COUNT = 40_000
LEVELS = np.array([0.005, 0.025, 0.2, 0.45, 0.55, 0.8, 0.975, 0.995])


def law_of(values, ends):
    return quantile_table.from_points(values[:, None], np.ones((len(values), 1)), ends, lambda: (None, None))


@pytest.mark.parametrize("exact", [stats.norm(1e9, 2), stats.gamma(3), stats.beta(2, 5), stats.t(2)], ids=range(4))
@np.errstate(all="ignore")
def test_a_sample_gives_quantiles_a_density_and_a_mode(exact):
    law, x = law_of(exact.rvs(COUNT, random_state=0), exact.support()), exact.ppf(LEVELS)
    assert (np.abs(law.cdf(x[:, None])[:, 0] - LEVELS) < 4 * np.sqrt(LEVELS * (1 - LEVELS) / COUNT)).all()
    assert law.sf(law.isf(LEVELS[:, None]))[:, 0] == pytest.approx(LEVELS, rel=1e-4)
    assert np.exp(law.logpdf(x[2:-2, None]))[:, 0] == pytest.approx(exact.pdf(x[2:-2]), rel=0.05)
    assert exact.pdf(modes.mode(law)) > 0.97 * exact.pdf(exact.ppf(np.linspace(0.01, 0.99, 99))).max()


@np.errstate(all="ignore")
def test_the_gap_between_two_modes_stays_empty():
    z = stats.norm.ppf((np.arange(COUNT // 4) + 0.5) / (COUNT // 4))
    law = law_of(np.concatenate([z - 20, z + 20, z + 20, z + 20]), (-np.inf, np.inf))
    assert law.cdf(np.array([[-10.0], [10.0]]))[:, 0] == pytest.approx([0.25, 0.25], abs=1e-6)
    assert len(regions.regions(law, 0.95)[0]) == 2


def test_cumulants_give_the_quantiles_of_a_nearly_normal_law():
    exact = stats.gamma(60)
    law = quantile_table.from_cumulants(*exact.stats("mvsk"))
    assert law.ppf(LEVELS[:, None])[:, 0] == pytest.approx(exact.ppf(LEVELS), abs=0.002 * exact.std())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("exact", [stats.truncnorm(-1.5, np.inf, 1.5), stats.truncnorm(-np.inf, 1.5, -1.5)], ids="<>")
@np.errstate(all="ignore")
def test_a_density_that_is_level_at_a_bound_has_no_pole_there(exact, seed):
    law, side = law_of(exact.rvs(COUNT, random_state=seed), exact.support()), np.sign(exact.mean())
    x = side * np.array([1e-12, 1e-7, 1e-4, 1e-3, 0.01])
    assert np.exp(law.logpdf(x[:, None]))[:, 0] == pytest.approx(exact.pdf(x), rel=0.2)
    assert modes.mode(law)[0] == pytest.approx(1.5 * side, abs=0.15)


@np.errstate(all="ignore")
def test_a_true_pole_and_a_true_zero_at_a_bound_are_kept():
    exact = stats.beta(0.5, 2)
    law, x = law_of(exact.rvs(COUNT, random_state=0), exact.support()), np.array([1e-4, 1e-2, 0.9, 0.95])
    assert np.exp(law.logpdf(x[:, None]))[:, 0] == pytest.approx(exact.pdf(x), rel=0.25)

"""Losses whose expected value has jumps or several valleys, against enumeration and SciPy."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import propto as pp

GAMMA = stats.gamma(9, scale=1 / 5)


@pytest.fixture(scope="module")
def post():
    return pp.fit("r ~ Gamma(3, 2); k ~ Poisson(r)", k=[4, 0, 2])


@pytest.mark.parametrize(
    ("text", "loss", "rows"),
    [
        ("estimate != k", lambda e, k: e != k, 30),
        ("-estimate * (estimate <= k)", lambda e, k: -e * (e <= k), 30),
        ("-estimate * (estimate <= k)", lambda e, k: -e * (e <= k), 1000),
        (
            "-12 * floor(-estimate / 12) - 5 * min(estimate, k)",
            lambda e, k: 12 * np.ceil(e / 12) - 5 * np.minimum(e, k),
            30,
        ),
        ("abs(estimate - k) > 2.5", lambda e, k: abs(e - k) > 2.5, 30),
        ("sqrt(abs(estimate - k))", lambda e, k: np.sqrt(abs(e - k)), 30),
        ("estimate + 90 * (estimate < k)", lambda e, k: e + 90 * (e < k), 30),
        ("estimate + 200 * (estimate <= k)", lambda e, k: e + 200 * (e <= k), 30),
        (
            "150 * (estimate > 0) + estimate - 4 * min(estimate, k)",
            lambda e, k: 150 * (e > 0) + e - 4 * np.minimum(e, k),
            30,
        ),
    ],
)
def test_a_count_against_enumeration(post, text, loss, rows):
    k = np.arange(10.0 * rows + 100)
    pmf = stats.nbinom(9, 5 / (5 + rows)).pmf(k)
    tried = np.arange(0, 3 * rows + 20, 0.5 if rows < 100 else 1)
    least = min(pmf @ loss(e, k) for e in (np.r_[tried, tried + 1e-9] if rows < 100 else tried))
    assert pmf @ loss(post.predictive("k", rows=rows).estimate(text), k) == pytest.approx(least, abs=1e-6)


def test_a_cusp(post):
    def mean(e):
        return sum(integrate.quad(lambda t: abs(e - t) ** 0.5 * GAMMA.pdf(t), *ends)[0] for ends in ((0, e), (e, 20)))

    best = optimize.minimize_scalar(mean, bounds=(1.5, 1.9), options={"xatol": 1e-7}).x
    assert post["r"].estimate("sqrt(abs(estimate - r))") == pytest.approx(best, abs=1e-4)


def test_steps_in_the_estimate_of_a_continuous_quantity(post):
    e = np.arange(1, 60) / 10
    sold = 9 / 5 * stats.gamma(10, scale=1 / 5).cdf(e) + e * GAMMA.sf(e)
    found = post["r"].estimate("-floor(-10 * estimate) / 10 - 4 * min(estimate, r)")
    assert found == pytest.approx(e[np.argmin(e - 4 * sold)], abs=1e-8)


@pytest.mark.parametrize("loss", ["abs(estimate - t) > 0.01", "1 - exp(-((estimate - t) / 0.01)^2)"])
def test_a_narrow_peak_between_quantiles(loss):
    t = pp.fit("t ~ Mixture([0.97, 0.03], [Normal(0, 1), Normal(0.75, 0.005)])")["t"]
    assert t.estimate(loss) == pytest.approx(0.75, abs=1e-4)


def test_a_valley_far_from_the_posterior(post):
    assert post["r"].estimate("min((estimate - r)^2 + 1, (estimate - 50)^2 / 100)") == pytest.approx(50, abs=1e-5)


def test_a_point_mass_beside_a_density():
    t = pp.fit("t ~ Mixture([0.05, 0.95], [Point(0.3), Normal(2, 1)])")["t"]
    assert t.estimate("estimate != t") == 0.3
    assert t.estimate("abs(estimate - t) > 0.001") == pytest.approx(0.3, abs=0.0011)
    assert t.estimate("abs(estimate - t) > 0.5") == pytest.approx(2, abs=1e-5)


def test_each_group_has_its_own_valley():
    post = pp.fit("r[g] ~ Gamma(3, 2); k ~ Poisson(9 * r[g])", g=range(20), k=range(0, 100, 5))
    k = np.arange(400)[:, None]
    takings = k * stats.nbinom(3 + np.arange(0, 100, 5), 11 / 20).sf(k - 1)
    assert post.predictive("k").estimate("-estimate * (estimate <= k)").tolist() == takings.argmax(axis=0).tolist()


def test_a_loss_that_sees_another_parameter():
    post = pp.fit("t ~ Poisson(20.5); c ~ Gamma(2, 1)")
    assert post["t"].estimate("c * (estimate != t)") == 20


@pytest.mark.parametrize(
    ("short", "general"),
    [
        ("abs(estimate - r) > 0.2", "2 * (abs(estimate - r) > 0.2)"),
        ("abs(estimate - r)^3", "min(abs(estimate - r)^3, 1e4)"),
    ],
)
def test_a_loss_with_one_valley_needs_no_scan(post, short, general):
    assert post["r"].estimate(short) == pytest.approx(post["r"].estimate(general), abs=1e-6)


@pytest.mark.parametrize("mean", [-0.3, 0.3])
def test_a_choice_between_two_sides(mean):
    assert (
        pp.fit(f"t ~ Normal({mean}, 1)")["t"].estimate("(estimate > 0) != (t > 0)") * np.sign(mean)
        >= (mean > 0) * 1e-12
    )


def test_of_equal_valleys_the_one_at_the_posterior_is_taken():
    assert pp.fit("t ~ Normal(1, 0.3)")["t"].estimate("1 - cos(estimate - t)") == pytest.approx(1, abs=1e-6)


def test_a_loss_that_is_least_infinitely_far_away_is_refused(post):
    for loss in "exp(-(estimate - r)^2)", "1 / (1 + abs(estimate - r))":
        with pytest.raises(pp.ProptoError):
            post["r"].estimate(loss)

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import propto as pp

GAMMA = "theta ~ Gamma(3, 2); x ~ Poisson(theta)"
COUNTS = [4, 0, 2]
EXACT = stats.gamma(9, scale=1 / 5)
LOPSIDED = "where(estimate > theta, 3 * (estimate - theta), theta - estimate)"


@pytest.fixture(scope="module")
def theta():
    return pp.fit(GAMMA, x=COUNTS)["theta"]


@pytest.mark.parametrize(
    ("loss", "best"),
    [
        ("quadratic", 9 / 5),
        ("absolute", EXACT.median()),
        ("zero-one", 8 / 5),
        (LOPSIDED, EXACT.ppf(0.25)),
        ("max(estimate - theta, 9999 * (theta - estimate))", EXACT.ppf(0.9999)),
        ("exp(2 * (estimate - theta)) - 2 * (estimate - theta) - 1", 9 / 2 * np.log(1 + 2 / 5)),
        (f"({LOPSIDED}) * theta", stats.gamma(10, scale=1 / 5).ppf(0.25)),
        ("abs(estimate - theta - 1)", EXACT.median() + 1),
        ("(estimate / theta - 1)^2", 7 / 5),
        ("abs(estimate - theta) / theta", stats.gamma(8, scale=1 / 5).median()),
        ("estimate / theta - log(estimate / theta) - 1", 8 / 5),
        ("(estimate - 1000 * theta)^2", 1800),
        ("abs(estimate - theta) > 0.25", 0.25 / np.tanh(5 * 0.25 / 8)),
    ],
)
def test_estimates_match_closed_forms(theta, loss, best):
    assert theta.estimate(loss) == pytest.approx(best, rel=1e-7 if ">" in loss else 1e-9)


def test_expected_losses(theta):
    assert theta.expected_loss([1, 2]) == pytest.approx(9 / 25 + (9 / 5 - np.array([1, 2])) ** 2)
    below = 2 * EXACT.cdf(2) - 9 / 5 * stats.gamma(10, scale=1 / 5).cdf(2)
    assert theta.expected_loss(2, "absolute") == pytest.approx(2 * below - 0.2, rel=1e-10)
    assert theta.expected_loss(2, LOPSIDED) == pytest.approx(4 * below - 0.2, rel=1e-10)
    assert theta.expected_loss(2, "zero-one") == 1


def test_each_group_has_its_own_estimate():
    generator = np.random.default_rng(0)
    k = generator.integers(0, 9, 300)
    rates = pp.fit("theta[g] ~ Beta(2, 3); k ~ Binomial(8, theta[g])", g=np.arange(300), k=k)["theta"]
    assert rates.estimate(LOPSIDED) == pytest.approx(stats.beta(2 + k, 11 - k).ppf(0.25), rel=1e-9)
    assert rates.estimate(f"({LOPSIDED}) / theta") == pytest.approx(stats.beta(1 + k, 11 - k).ppf(0.25), rel=1e-8)
    values = generator.random(300)
    exact = stats.beta(2 + k, 11 - k)
    assert rates.expected_loss(values, "(estimate - theta)^2") == pytest.approx(
        exact.var() + (exact.mean() - values) ** 2, rel=1e-9
    )


def test_a_count_is_estimated_by_a_count():
    count = pp.fit("theta ~ Poisson(7.5)")["theta"]
    assert count.estimate(LOPSIDED) == stats.poisson(7.5).ppf(0.25)
    assert count.estimate("(estimate - theta)^2") == pytest.approx(7.5)
    assert count.estimate("estimate != theta") == 7
    assert count.expected_loss(7, "zero-one") == pytest.approx(1 - stats.poisson(7.5).pmf(7))


def test_the_lower_of_two_valleys_is_found():
    theta = pp.fit("theta ~ Mixture([0.6, 0.4], [Normal(0, 3), Normal(20, 0.1)])")["theta"]
    assert theta.estimate("1 - exp(-(estimate - theta)^2)") == pytest.approx(20, abs=1e-6)


def test_a_loss_may_involve_other_parameters():
    x = np.array([1.0, 2.5, 0.3, 4.0, 2.2])
    post = pp.fit("tau ~ Gamma(2, 2); theta ~ Normal(0, precision=tau); x ~ Normal(theta, precision=tau)", x=x)
    assert post["theta"].estimate("tau * (estimate - theta)^2") == pytest.approx(x.sum() / 6, rel=1e-7)
    scale = np.sqrt((2 + ((x**2).sum() - x.sum() ** 2 / 6) / 2) / 4.5 / 6)
    assert post["theta"].estimate(LOPSIDED) == pytest.approx(stats.t(9, x.sum() / 6, scale).ppf(0.25), rel=1e-6)


def test_a_kinked_loss_of_parameters_that_are_integrated_together():
    x = np.array([1.0, 2.5, 0.3, 4.0, 2.2])
    theta = pp.fit("theta ~ Normal(0, 5); s ~ HalfNormal(3); x ~ Logistic(theta, s)", x=x)["theta"]
    area = integrate.fixed_quad(theta.cdf, -8, 2, n=60)[0] + integrate.fixed_quad(theta.cdf, -40, -8, n=20)[0]
    assert theta.expected_loss(2, "absolute") == pytest.approx(2 * area + theta.mean() - 2, abs=1e-5)


def test_a_smooth_loss_with_no_closed_form(theta):
    best = optimize.brentq(lambda a: EXACT.expect(lambda t: (a - t) ** 3), 1, 3, xtol=1e-12)
    assert theta.estimate("(estimate - theta)^4") == pytest.approx(best, rel=1e-8)


def test_infinite_losses_and_missing_estimates(theta):
    wide = pp.fit("theta ~ Cauchy(0, 1)")["theta"]
    assert wide.expected_loss(0) == wide.expected_loss(0, "absolute") == np.inf
    assert theta.expected_loss(1, "exp(6 * (theta - estimate))") == np.inf
    for marginal, loss, message in [
        (wide, "quadratic", "mean is not finite"),
        (wide, "(estimate - theta)^2", "infinite"),
        (theta, "estimate - theta", "keeps falling"),
        (theta, "exp(theta - estimate)", "keeps falling"),
        (theta, "quadratc", "Did you mean"),
        (theta, "estimate - estimate + theta", "does not depend"),
        (theta, 3, "A loss is"),
    ]:
        with pytest.raises(pp.ProptoError, match=message):
            marginal.estimate(loss)
    with pytest.raises(pp.ProptoError, match="no expected value"):
        theta.expected_loss(-1, "log(estimate / theta)^2")
    with pytest.raises(pp.ProptoError, match="finite"):
        theta.expected_loss(np.nan)


def test_a_sum_that_overflows_far_out_has_a_finite_mean():
    post = pp.fit("r ~ Gamma(10, 5); x ~ Poisson(r)")
    assert post["exp(4 * r) - r"].mean() == pytest.approx(5**10 - 2, rel=1e-9)
    assert post["exp(5.5 * r) - r"].mean() == np.inf
    linex = "exp(4 * (r - estimate)) - 4 * (r - estimate) - 1"
    assert post["r"].expected_loss(2, linex) == pytest.approx(5**10 * np.exp(-8) - 1, rel=1e-9)


def test_a_comparison_with_an_undefined_side_has_no_expected_loss():
    rate = pp.fit("r ~ Gamma(2, 1); x ~ Poisson(r)", x=[1, 2])["r"]
    with pytest.raises(pp.ProptoError):
        rate.expected_loss(-1, "abs(log(estimate / r)) > 0.1")

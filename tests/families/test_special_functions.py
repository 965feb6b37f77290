"""The functions behind the extreme-value and skew-normal families, and probit and tanh, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from resolving import SCALAR, log_likelihood, resolved, value
from scipy import special, stats

import propto as pp
from propto.algebra.build import call, symbol
from propto.algebra.calculus import derivative


@pytest.mark.parametrize("order", range(4))
def test_log1p_ratio(order):
    points = np.array([-1 + 1e-9, -0.6, -0.26, -0.24, -1e-9, 0, 1e-200, 1e-4, 0.49, 0.51, 30, 1e40])
    expected = [float(mp.hyp2f1(order + 1, order + 1, order + 2, -t) / (order + 1)) for t in points]
    e = call("log1p_ratio", order, symbol("t"))
    assert value(e, {"t": points}) == pytest.approx(expected, rel=1e-12, abs=0)
    assert value(e, {"t": np.array([-1.0, -7.0])}).tolist() == [np.inf, np.inf]


@pytest.mark.parametrize(
    ("z", "alpha"), [(-3, 0.6), (-3, 0.7), (-8, 5), (-45, 0.04), (-45, -2), (1e-4, 300), (0, 2), (1, -1), (-0.01, 900)]
)
def test_skew_normal_tails(z, alpha):
    def log_density(t):
        return mp.log(2 * mp.npdf(t) * mp.ncdf(alpha * t))

    step = 1 / (1 + abs(mp.diff(log_density, z)))
    knots = [z - step * k for k in (80, 20, 5, 1, 0)]
    share = mp.quad(lambda t: mp.exp(log_density(t) - log_density(z)), knots, method="gauss-legendre")
    found = log_likelihood(resolved(f"x ~ Censored(SkewNormal(0, 1, {alpha}), left=1)"), x=z)
    assert found == pytest.approx(float(log_density(z) + mp.log(share)), rel=1e-11)


@pytest.mark.parametrize(
    "e",
    [
        call("tanh", symbol("t")),
        call("probit_of_logit", symbol("t")),
        call("log1p_ratio", 0, symbol("t")),
        call("log1p_ratio", 1, symbol("t")),
        call("log_skew_cdf", symbol("t"), 1.5),
        call("log_skew_cdf", -0.7, symbol("t")),
    ],
    ids=str,
)
def test_derivatives_match_differences(e):
    t = np.array([-0.6, 0, 0.3, 2.5])
    slope = (value(e, {"t": t + 1e-5}) - value(e, {"t": t - 1e-5})) / 2e-5
    assert value(derivative(e, "t"), {"t": t}) == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("shape", [-1e-7, -1e-13, 0, 1e-30, 1e-9, 1e-5])
def test_extreme_values_are_smooth_through_a_shape_of_zero(shape):
    z = 1.7
    reduced = z - shape * z**2 / 2 + shape**2 * z**3 / 3
    maximum, excess = (resolved(f"x ~ {each}", k=SCALAR) for each in ("GEV(0, 1, k)", "GeneralizedPareto(1, k)"))
    assert log_likelihood(excess, k=shape, x=z) == pytest.approx(-(1 + shape) * reduced, rel=1e-14)
    assert log_likelihood(maximum, k=shape, x=z) == pytest.approx(-(1 + shape) * reduced - np.exp(-reduced), rel=1e-14)
    with mp.workdps(100):
        k = mp.mpf(shape or 1e-30)
        moments = [float((mp.gamma(1 - k) - 1) / k), float((mp.gamma(1 - 2 * k) - mp.gamma(1 - k) ** 2) / k**2)]
    law = maximum.distributions["x"]
    assert [value(e, {"k": np.float64(shape)}) for e in (law.mean, law.variance)] == pytest.approx(moments, rel=1e-9)


def test_probit_and_tanh_of_a_posterior():
    uniform = pp.fit("p ~ Uniform(0, 1)")
    score = uniform["probit(p)"]
    assert [score.mean(), score.std(), score.ppf(0.975)] == pytest.approx([0, 1, special.ndtri(0.975)], abs=1e-6)
    assert uniform["tanh(p)"].mean() == pytest.approx(np.log(np.cosh(1)))
    assert uniform.prob("tanh(p) < 0.5") == pytest.approx(np.arctanh(0.5))


def test_probit_of_data_keeps_its_tails_and_refuses_what_is_no_probability():
    model = resolved("x ~ Normal(probit(p), 1)", p=SCALAR)
    assert log_likelihood(model, p=1e-200, x=0.0) == pytest.approx(stats.norm.logpdf(special.ndtri(1e-200)), rel=1e-12)
    with pytest.raises(pp.ProptoError):
        pp.fit("b ~ Normal(0, 1); x ~ Normal(b * probit(p), 1)", x=[1, 2], p=[0.5, 1.5])
    with pytest.raises(pp.ProptoError):
        pp.fit("p ~ Normal(0.5, 1); x ~ Normal(probit(p), 1)", x=[1, 2])

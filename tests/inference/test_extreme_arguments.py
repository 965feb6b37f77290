import numpy as np
import pytest
from scipy import integrate, stats

import propto as pp

GAPS = 2.0 ** -np.array([40, 39, 41, 40])


@pytest.mark.parametrize("second", ["2", "b"])
def test_a_beta_with_a_huge_first_shape(second):
    """The density has the factor a (a + 1), which is a^2 to twelve digits."""
    post = pp.fit(f"a ~ Gamma(2, 1e-12); x ~ Beta(a, {second})", {"x": 1 - GAPS, "b": 2})
    law = stats.gamma(10, scale=1 / (1e-12 + GAPS.sum()))
    assert (post["a"].mean(), post["a"].std()) == pytest.approx((law.mean(), law.std()), rel=1e-8)


def test_the_second_shape_beside_a_huge_first():
    def moment(k):
        def f(b):
            return b**k * stats.gamma.pdf(b, 2) * stats.gamma.pdf(GAPS * 1e12, b).prod()

        return integrate.quad(f, 0, 30, epsabs=0)[0]

    post = pp.fit("b ~ Gamma(2, 1); x ~ Beta(a, b)", x=1 - GAPS, a=1e12)
    assert post["b"].mean() == pytest.approx(moment(1) / moment(0), rel=1e-8)


def test_a_rate_of_zero_allows_only_a_count_of_zero():
    text = "rate ~ Gamma(2, 1); x ~ Poisson(where(t < 5, 0, rate))"
    post = pp.fit(text, x=[0, 0, 3], t=[1, 2, 6])
    assert (post["rate"].mean(), post.log_evidence) == pytest.approx((5 / 2, stats.nbinom(2, 0.5).logpmf(3)))
    with pytest.raises(pp.ProptoError, match="impossible"):
        pp.fit(text, x=[1, 3], t=[1, 6])


@pytest.mark.parametrize("family", ["Gamma(k, 1)", "Weibull(k, 1)"])
def test_an_exact_zero_is_refused_with_advice(family):
    with pytest.raises(pp.ProptoError, match=r"row 2: x = 0.*Censored.*Point\(0\).*Exponential"):
        pp.fit(f"k ~ Gamma(2, 1); x ~ {family}", x=[1.5, 0])


def test_two_columns_cannot_index_one_parameter():
    with pytest.raises(pp.ProptoError, match=r"No other column can index it.*X @ s"):
        pp.fit("s[home] ~ Normal(0, 1); y ~ Normal(s[home] - s[away], 1)", y=[1], home=["a"], away=["b"])

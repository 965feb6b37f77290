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


def test_a_key_and_another_column_index_one_parameter():
    post = pp.fit("s[home] ~ Normal(0, 1); y ~ Normal(s[home] - s[away], 1)", y=[1], home=["a"], away=["b"])
    assert post["s"].mean() == pytest.approx([1 / 3, -1 / 3])


def test_the_distance_from_a_bound_keeps_its_digits():
    post = pp.fit("p ~ Beta(1, 1); k ~ Binomial(n, p)", k=1e13 - 3, n=1e13)
    assert post["1 - p"].interval() == pytest.approx(stats.gamma(4, scale=1e-13).interval(0.95), rel=1e-8, abs=0)


def test_a_function_that_is_constant_on_the_support_has_no_spread():
    whole_part = pp.fit("a ~ Beta(4, 3)")["floor(a)"]
    assert (whole_part.mean(), whole_part.std()) == (0, 0)


def test_a_far_tail_of_a_listed_function_keeps_its_digits():
    assert pp.fit("n ~ Poisson(4)")["2 * n"].sf(100) == pytest.approx(stats.poisson(4).sf(50), rel=1e-8, abs=0)


def test_a_comparison_with_an_undefined_side_is_refused():
    with pytest.raises(pp.ProptoError, match="undefined"):
        pp.fit("a ~ Normal(0, 1)").prob("log(a) > 0")

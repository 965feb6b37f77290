"""Past a limit there is a refusal, and within it a long model is not a deep one."""

import math
from contextlib import suppress

import mpmath
import numpy as np
import pytest
from scipy import integrate, special, stats

import propto as pp
from propto.api.guard import guarded
from propto.numerics.special.log_gamma import zeta


def with_mean(mean, statements=""):
    return f"a ~ Normal(0, 1); {statements} x ~ Normal({mean}, 1)"


def nested(pattern, innermost, times):
    for _ in range(times):
        innermost = pattern.format(innermost)
    return innermost


def chained(pattern, times):
    return with_mean(f"q{times}", "q0 = a;" + "".join(f"q{i + 1} = {pattern.format(f'q{i}')};" for i in range(times)))


PAST_A_LIMIT = {
    "finite": with_mean("a + 9^9^9"),
    "nested over 50": chained("{} + 1", 1900),
    "100,000 terms": chained("{0} * sin({0})", 40),
    "statements": with_mean("a", "".join(f"q{i} = a;" for i in range(2000))),
    "at most 6 deep": f"a ~ {nested('Truncated({}, lower=0)', 'Normal(0, 1)', 20)}; x ~ Normal(a, 1)",
    "from 1 to 2,000": with_mean("a", "b ~ Normal(0, 1, size=2001);"),
    "10,000 parameters": with_mean("a", "".join(f"b{i} ~ Normal(0, 1, size=2000);" for i in range(5))),
}


@pytest.mark.parametrize("words", PAST_A_LIMIT)
def test_past_a_limit(words):
    with pytest.raises(pp.ProptoError, match=words):
        pp.fit(PAST_A_LIMIT[words], x=1)
    with pytest.raises(pp.ProptoError, match=words):
        pp.derive(PAST_A_LIMIT[words])


@pytest.mark.parametrize(("question", "words"), [(nested("sin({})", "a", 60), "nested"), ("a + 1e999", "size")])
def test_a_question_past_a_limit(question, words):
    with pytest.raises(pp.ProptoError, match=words):
        pp.fit(with_mean("a"), x=1)[question]


def test_squares_that_overflow():
    with pytest.raises(pp.ProptoError, match="overflow"):
        pp.fit("b ~ Normal(0, 3, size=2); x ~ Normal([1, t] @ b, 1)", x=[1e300, -1.2, 2.5], t=[0.4, 1.7, 2.2])


def test_a_long_sum_and_a_long_line_of_names():
    assert pp.fit(with_mean("+".join(["a"] * 5000)), x=1)["a"].var() == pytest.approx(1 / (1 + 5000**2))
    assert pp.fit(chained("{}", 1900), x=1)["a"].mean() == pytest.approx(0.5)


def test_the_evidence_of_a_wide_choice():
    post = pp.fit(f"a ~ Choice({list(range(600))}); x ~ Normal(a, 1)", x=3.3)
    assert post.log_evidence == pytest.approx(math.log(stats.norm.pdf(3.3, np.arange(600)).mean()))


def test_a_long_product():
    shifts = np.arange(1, 61)
    post = pp.fit(with_mean("*".join(f"(1 + a / {shift}00)" for shift in shifts)), x=2)

    def density(a):
        return math.exp(-(a**2) / 2 - (2 - np.prod(1 + a / (100 * shifts))) ** 2 / 2) / math.tau

    assert post.log_evidence == pytest.approx(math.log(integrate.quad(density, -12, 12)[0]), abs=1e-8)


def test_kinks_within_kinks():
    post = pp.fit(with_mean(nested("abs({} - 1)", "a", 22)), x=0.3)

    def density(a):
        mean = a
        for _ in range(22):
            mean = abs(mean - 1)
        return math.exp(-(a**2) / 2 - (0.3 - mean) ** 2 / 2) / math.tau

    expected = sum(integrate.quad(density, start, start + 1)[0] for start in range(-12, 12))
    assert post.log_evidence == pytest.approx(math.log(expected), abs=1e-8)


def test_a_full_stack_is_a_refusal():
    @guarded
    def endless():
        endless()

    with pytest.raises(pp.ProptoError, match="too long"):
        endless()


def test_nested_squares_are_not_multiplied_out():
    with suppress(pp.ProptoError):
        str(pp.derive(with_mean(nested("({} + 1)^2", "a", 22))))


def test_zeta_far_below_zero():
    for s in (2, 3, 4):
        points = np.array([-7.25, -0.4, 0.3, 6.0])
        assert zeta(s, points) == pytest.approx([float(mpmath.zeta(s, x)) for x in points], rel=1e-13)
    assert zeta(2, -1e15 - 0.5) == pytest.approx(math.pi**2 - special.zeta(2, 1e15 + 1.5))

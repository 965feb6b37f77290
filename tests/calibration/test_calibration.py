"""A quick slice of the random models in calibrate.py."""

import numpy as np
import pytest
from calibration.calibrate import FALSE_ALARM, uniformity
from calibration.checks import KINDS, examine, random_case
from calibration.families import families
from calibration.multilevel import multilevel
from calibration.small import small
from scipy import special, stats

import propto as pp


def test_a_turn_of_every_kind_agrees_with_scipy_and_is_calibrated():
    outcomes = [examine(seed) for seed in range(len(KINDS))]
    assert [each for each in outcomes if each.verdict not in ("agrees", "no reference")] == []
    assert {each.kind for each in outcomes if each.verdict == "no reference"} <= {"two_groupings"}
    assert min(uniformity(outcomes).values()) > FALSE_ALARM


# Overflow in a far tail, scales of 1e9 and 1e-9, a peak beside a noisy bound, rows that all tie at a scale of 1e-9,
# and a heavy tail far outside a truncation.
@pytest.mark.parametrize("seed", [98, 529, 646, 1517, 1134, 1973])
def test_hard_small_models_agree_with_a_slow_integral(seed):
    outcome = examine(seed, small)
    assert outcome.verdict == "agrees", outcome.detail


# An integral over coefficients that rounding flattens where the noise vanishes, and a climb along a wall of 1e276.
@pytest.mark.parametrize("seed", [719, 791])
def test_hard_regressions_agree_with_their_references(seed):
    outcome = examine(seed)
    assert outcome.verdict == "agrees", outcome.detail


def test_the_halves_of_a_censored_student_are_not_taken_for_a_jump():
    outcome = examine(1190)
    assert (outcome.verdict, outcome.method) == ("agrees", "quadrature, grid")


@pytest.mark.parametrize("seed", [1, 3, 13, 15])
def test_a_few_models_of_further_families_agree_with_scipy(seed):
    outcome = examine(seed, families)
    assert outcome.verdict == "agrees", outcome.detail


def test_a_few_multilevel_models_are_calibrated():
    outcomes = [examine(seed, multilevel) for seed in range(20, 31)]
    assert [each for each in outcomes if each.verdict not in ("agrees", "no reference")] == []
    assert min(uniformity(outcomes).values()) > FALSE_ALARM


def test_inner_integrals_that_overflow_where_the_prior_has_vanished_do_not_make_it_improper():
    case = random_case(546, small)  # a truncated Gumbel, whose scale is integrated out at each location
    a, u = np.linspace(-40, 10, 1001)[:, None], np.linspace(-9, -4, 201)
    values = dict(zip("ab", np.broadcast_arrays(a, np.exp(u)), strict=True))
    with np.errstate(all="ignore"):
        height = case.log_likelihood(values) + case.priors["a"].logpdf(a) + case.priors["b"].logpdf(np.exp(u)) + u
    evidence = special.logsumexp(np.fmax(height, -np.inf)) + np.log(0.05 * 0.025)
    assert pp.fit(case.text, **case.data).log_evidence == pytest.approx(evidence, abs=1e-3)


@pytest.mark.parametrize("seed", [255, 2181])
def test_a_regression_with_laplace_errors_needs_neither_chains_nor_three_nested_integrals(seed):
    case = random_case(seed, None)
    assert "importance sampling" in pp.fit(case.text, **case.data).routes.values()
    assert examine(seed).verdict == "agrees"


def test_a_mixture_whose_empty_component_wanders_needs_no_chains():
    case, x = random_case(80319), np.linspace(-24, 24, 961)
    densities, (w, weight) = stats.norm.pdf(case.data["y"][:, None], x), special.roots_sh_jacobi(20, 5, 3)
    mixed = [(each * densities[:, :, None] + (1 - each) * densities[:, None]).prod(axis=0) for each in w]
    mass = np.tensordot(weight, mixed, 1) * np.outer(*[stats.norm.pdf(x, 0, 4.05)] * 2)
    post = pp.fit(case.text, **case.data)
    assert "importance sampling" in post.routes.values()
    assert abs(post["q"].mean() - np.average(np.minimum.outer(x, x), weights=mass)) < post["q"].error * post["q"].std()


def test_a_crease_above_a_peak_does_not_hide_it():
    case = random_case(80525)
    assert "importance sampling" in pp.fit(case.text, **case.data).routes.values()

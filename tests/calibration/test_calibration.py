"""A quick slice of the random models in calibrate.py."""

import numpy as np
import pytest
from calibration.calibrate import examine, uniformity
from calibration.random_models import random_case
from scipy import special

import propto as pp

SEEDS = [*range(5), *range(6, 18), *range(19, 27), 28, 30, 31, 33, 35, 38, 39, *range(41, 47), 48, 49]
SEEDS += [98, 529, 646, 1517]  # overflow in a far tail, scales of 1e9 and 1e-9, and a peak beside a noisy bound
SEEDS += [1134, 1973]  # rows that all tie at a scale of 1e-9, and a heavy tail far outside a truncation


def test_random_models_agree_with_a_slow_integral_and_are_calibrated():
    outcomes = {seed: examine(seed) for seed in SEEDS}
    assert {seed: each for seed, each in outcomes.items() if each.verdict != "agrees"} == {}
    assert min(uniformity(outcomes.values())) > 0.001


def test_inner_integrals_that_overflow_where_the_prior_has_vanished_do_not_make_it_improper():
    case = random_case(546)  # a truncated Gumbel, whose scale is integrated out at each location
    a, u = np.linspace(-40, 10, 1001)[:, None], np.linspace(-9, -4, 201)
    values = dict(zip("ab", np.broadcast_arrays(a, np.exp(u)), strict=True))
    with np.errstate(all="ignore"):
        height = case.log_likelihood(values) + case.priors["a"].logpdf(a) + case.priors["b"].logpdf(np.exp(u)) + u
    evidence = special.logsumexp(np.fmax(height, -np.inf)) + np.log(0.05 * 0.025)
    assert pp.fit(case.text, **case.data).log_evidence == pytest.approx(evidence, abs=1e-3)

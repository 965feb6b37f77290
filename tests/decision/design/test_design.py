import itertools
import math
import pickle

import numpy as np
import pytest
from scipy import special, stats

import propto as pp

ONE_ARM = "p ~ Beta(1, 1); k ~ Binomial(n, p)"
TWO_ARMS = "a ~ Beta(1, 1); b ~ Beta(1, 1); x ~ Binomial(n, a); y ~ Binomial(n, b)"
BY_ARM = "p[arm] ~ Beta(1, 1); k ~ Binomial(n, p[arm])"
B_WINS = "p['B'] > p['A']"


def above(k, n):
    return stats.beta.sf(0.2, 1 + k, 1 + n - k)


def b_beats_a(x, n, y, m):
    """P(b > a) under flat priors is a hypergeometric tail."""
    return stats.hypergeom.sf(x, n + m + 2, x + y + 1, n + 1)


def test_type_one_error():
    assert pp.power(ONE_ARM, "p > 0.2", truth={"p": 0.2}, n=40) == pytest.approx(stats.binom.sf(12, 40, 0.2), abs=1e-11)
    assert round(pp.power(ONE_ARM, "p > 0.2", truth={"p": 0.2}, n=40), 3) == 0.043
    assert round(pp.power(ONE_ARM, "p > 0.2", truth={"p": 0.2}, looks={"n": [20, 40]}), 3) == 0.105


@pytest.mark.parametrize("model", [ONE_ARM, "p ~ Beta(1, 1); x ~ Bernoulli(p)"])
@pytest.mark.parametrize(("truth", "a", "b"), [({"p": "Beta(8, 12)"}, 8, 12), (None, 1, 1)])
def test_looks_against_every_path(model, truth, a, b):
    steps, thresholds, sizes = [6, 5, 9], [0.99, 0.98, 0.9], np.array([6, 11, 20])
    success = size = 0.0
    for path in itertools.product(*[range(step + 1) for step in steps]):
        total = sum(path)
        ways = math.prod(map(math.comb, steps, path))
        chance = ways * special.beta(a + total, b + 20 - total) / special.beta(a, b)
        posterior = special.betaincc(1 + np.cumsum(path), 1 + sizes - np.cumsum(path), 0.2)
        look = next((i for i in range(2) if not 0.3 <= posterior[i] <= thresholds[i]), 2)
        success, size = success + chance * (posterior[look] > thresholds[look]), size + chance * sizes[look]
    found = pp.power(model, "p > 0.2", threshold=thresholds, futility=0.3, looks={"n": sizes}, truth=truth)
    assert found == pytest.approx(success, abs=1e-11)
    assert found.expected_size["n"] == pytest.approx(size, abs=1e-9)


@pytest.mark.parametrize(("event", "side"), [("b > a", 1), ("b < a", -1), ("b / a > 1", 1)])
def test_two_arms(event, side):
    x, y = np.arange(151)[:, None], np.arange(151)
    wins = side * (b_beats_a(x, 150, y, 150) - 0.5) > 0.45
    expected = (stats.binom.pmf(x, 150, 0.3) * stats.binom.pmf(y, 150, 0.36) * wins).sum()
    found = pp.power(TWO_ARMS, event, truth={"a": 0.3, "b": 0.36}, n=150)
    assert (found, found.method) == (pytest.approx(expected, abs=1e-11), "exact")


def test_two_arms_with_a_look():
    x1, y1, x2, y2 = np.ix_(range(9), range(13), range(9), range(13))
    chance = math.prod(
        stats.binom.pmf(k, n, p) for k, n, p in ((x1, 8, 0.3), (y1, 12, 0.6), (x2, 8, 0.3), (y2, 12, 0.6))
    )
    first, last = b_beats_a(x1, 8, y1, 12), b_beats_a(x1 + x2, 16, y1 + y2, 24)
    expected = (chance * ((first > 0.95) | ((first >= 0.4) & (last > 0.95)))).sum()
    looks = {"n": {"A": [8, 16], "B": [12, 24]}}
    assert pp.power(BY_ARM, B_WINS, truth={"p": [0.3, 0.6]}, looks=looks, futility=0.4) == pytest.approx(
        expected, abs=1e-11
    )


def test_historical_controls():
    x, y = np.arange(11)[:, None], np.arange(31)
    wins = b_beats_a(x + 60, 210, y, 30) > 0.95
    expected = (stats.betabinom.pmf(x, 10, 61, 141) * stats.betabinom.pmf(y, 30, 1, 1) * wins).sum()
    history = pp.fit(BY_ARM, arm=["A"], n=[200], k=[60])
    assert pp.power(history, B_WINS, n={"A": 10, "B": 30}) == pytest.approx(expected, abs=1e-11)


def test_chance_of_final_success():
    k = np.arange(21)
    expected = stats.betabinom.pmf(k, 20, 8, 14) @ (above(7 + k, 40) > 0.95)
    interim = pp.fit("p ~ Beta(a, a); k ~ Binomial(n, p)", k=7, n=20, a=1)
    assert pp.power(interim, "p > 0.2", n=20) == pytest.approx(expected, abs=1e-11)


def test_an_event_that_is_not_monotone():
    k = np.arange(61)
    wins = stats.beta.cdf(0.6, 1 + k, 61 - k) - stats.beta.cdf(0.3, 1 + k, 61 - k) > 0.9
    found = pp.power(ONE_ARM, "0.3 < p < 0.6", threshold=0.9, truth={"p": 0.5}, n=60)
    assert found == pytest.approx(stats.binom.pmf(k, 60, 0.5) @ wins, abs=1e-11)


def test_unbounded_counts():
    k = np.arange(2000)
    expected = stats.nbinom.pmf(k, 2, 1 / 21.5) @ (stats.gamma.sf(21.5, 2 + k) > 0.95)
    assert pp.power("r ~ Gamma(2, 1); k ~ Poisson(r * t)", "r > 1", t=20.5) == pytest.approx(expected, abs=1e-10)


def test_measurements():
    z = stats.norm.ppf(0.95)
    one = pp.power("m ~ Flat(); x ~ Normal(m, 2)", "m > 0", truth={"m": "Normal(0.5, 0.3)"}, rows=50)
    assert one == pytest.approx(stats.norm.sf(z * 2 / 50**0.5, 0.5, (0.09 + 4 / 50) ** 0.5), abs=1e-9)
    two = "a ~ Flat(); b ~ Flat(); x ~ Normal(a, 1); y ~ Normal(b, 1)"
    found = pp.power(two, "b > a", truth={"a": 0, "b": 0.5}, rows={"x": 40, "y": 60})
    assert found == pytest.approx(stats.norm.sf(z - 0.5 / (1 / 40 + 1 / 60) ** 0.5), abs=1e-8)
    needed = 2 * ((z + stats.norm.ppf(0.8)) / 0.5) ** 2
    assert pp.sample_size(two, "b > a", truth={"a": 0, "b": 0.5}, vary="rows") == math.ceil(needed)


def test_simulation_states_its_error():
    model = "m ~ Flat(); v ~ Density(1 / v, lower=0); x ~ Normal(m, var=v)"
    found = pp.power(model, "m > 0", truth={"m": 0.5, "v": 1}, rows=20)
    assert found.method == "simulation"
    assert found == pytest.approx(stats.nct.sf(stats.t.ppf(0.95, 19), 19, 0.5 * 20**0.5), abs=4 * found.error)
    assert pickle.loads(pickle.dumps(found)).error == found.error


def test_simulated_looks():
    z = stats.norm.ppf(0.95)
    expected = 1 - stats.multivariate_normal.cdf([z, z], cov=[[1, 0.5**0.5], [0.5**0.5, 1]])
    found = pp.power("m ~ Flat(); x ~ Normal(m, 1 / sqrt(n))", "m > 0", truth={"m": 0}, looks={"n": [25, 50]})
    assert found == pytest.approx(expected, abs=4 * found.error)


@pytest.mark.parametrize(("p", "target"), [(0.4, 0.8), (0.35, 0.9), (0.3, 0.6), (0.6, 0.7)])
def test_the_sample_size_is_past_the_last_dip(p, target):
    n, k = np.arange(1, 400)[:, None], np.arange(400)
    power = (stats.binom.pmf(k, n, p) * (special.betaincc(1 + k, np.maximum(1 + n - k, 1), 0.2) > 0.95)).sum(axis=1)
    assert pp.sample_size(ONE_ARM, "p > 0.2", truth={"p": p}, power=target) == n[power < target].max() + 1


@pytest.mark.parametrize(
    ("model", "event", "options", "message"),
    [
        (TWO_ARMS, "b > a", {"n": 9, "truth": {"a": 0.3}}, "leaves out b"),
        (ONE_ARM, "p > 0.2", {"n": 9, "truth": {"q": 0.3}}, "truth names q"),
        (ONE_ARM, "p > 0.2", {"n": 9, "truth": {"p": 1.3}}, "between 0 and 1"),
        (ONE_ARM, "p > 0.2", {"n": 9, "truth": {"p": "Normal(0.3, 0.01)"}}, "Truncated"),
        (ONE_ARM, "p", {"n": 9}, "must be an event"),
        (ONE_ARM, "p > 0.2", {}, "n needs a value"),
        (ONE_ARM, "p > 0.2", {"n": 9, "threshold": 95}, "between 0 and 1"),
        (ONE_ARM, "p > 0.2", {"n": 9, "futility": 0.1}, "interim look"),
        (ONE_ARM, "p > 0.2", {"looks": {"n": [40, 20]}}, "cannot fall"),
        (ONE_ARM, "p > 0.2", {"looks": {"n": [2.5, 20]}}, "whole number"),
        (ONE_ARM, "p > 0.2", {"looks": {"n": [20, 40]}, "threshold": [0.9]}, "list of 2"),
        (ONE_ARM, "p > 0.2", {"looks": {"n": [20, 40]}, "n": 40}, "twice"),
        ("p ~ Beta(1, 1); x ~ Bernoulli(p)", "p > 0.2", {}, "size of the study"),
        (BY_ARM, B_WINS, {"n": 9}, "different arms"),
        (BY_ARM, "p > 0.2", {"n": {"A": 9, "B": 9}}, "pick one arm"),
    ],
)
def test_refusals(model, event, options, message):
    with pytest.raises(pp.ProptoError, match=message):
        pp.power(model, event, **options)


def test_a_target_that_no_size_reaches():
    with pytest.raises(pp.ProptoError, match=r"true with probability 0\.8"):
        pp.sample_size(ONE_ARM, "p > 0.2", power=0.9)

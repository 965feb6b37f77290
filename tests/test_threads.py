"""Threads that share a model or a posterior get the answers that one thread gets."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import propto as pp
from propto.caching import Cache, cached_property

THREADS = 4
X = np.linspace(-1, 2, 12)
Y = 1 + 2 * X + np.sin(7 * X)
CASES = {
    "closed form": (
        "p[arm] ~ Beta(1, 1); y ~ Bernoulli(p[arm])",
        {"arm": ["A", "B", "C"] * 4, "y": Y > 2},
        ["p", "p['A'] - p['B']", "p['C']^2"],
    ),
    "a Gaussian block given a scale": (
        "a ~ Normal(0, 5); b ~ Normal(0, 5); s ~ HalfNormal(2); y ~ Normal(a + b * x, s)",
        {"x": X, "y": Y},
        ["a", "s", "a + b"],
    ),
    "a grid": (
        "k ~ Gamma(2, 1); s ~ HalfCauchy(3); y ~ Weibull(k, s)",
        {"y": np.exp(Y / 3)},
        ["k", "s", "k * s"],
    ),
    "groups": (
        "m ~ Gamma(2, 1); r[g] ~ Gamma(3, 3 / m); y ~ Poisson(r[g])",
        {"g": [1, 2, 3] * 4, "y": np.round(Y**2)},
        ["m", "r", "r[1] / m"],
    ),
}


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def at_once(work):
    start = Barrier(THREADS)

    def run(place):
        start.wait(60)
        return work(place)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def answers(post, questions, first=0):
    turned = questions[first:] + questions[:first]
    found = {text: [post[text].mean(), post[text].std(), *post[text].interval()] for text in turned}
    return np.concatenate([[post.log_evidence], *(np.ravel(found[text]) for text in questions)])


@pytest.mark.parametrize(("text", "data", "questions"), CASES.values(), ids=CASES)
def test_threads_fit_with_one_model(text, data, questions):
    batches = [{name: values[: 12 - place] for name, values in data.items()} for place in range(THREADS)]
    model = pp.Model(text)
    found = at_once(lambda place: answers(model.fit(batches[place]), questions[:1]))
    for batch, each in zip(batches, found, strict=True):
        np.testing.assert_allclose(each, answers(pp.fit(text, batch), questions[:1]), rtol=1e-12)


@pytest.mark.parametrize(("text", "data", "questions"), CASES.values(), ids=CASES)
def test_threads_question_one_posterior(text, data, questions):
    post = pp.Model(text).fit(data)
    found = at_once(lambda place: answers(post, questions, place % len(questions)))
    np.testing.assert_allclose(found, [answers(pp.fit(text, data), questions)] * THREADS, rtol=1e-12)


def test_threads_that_compute_at_once_share_one_result():
    inside, cache = Barrier(THREADS), Cache()

    def compute():
        inside.wait(60)  # which breaks if a lock keeps any thread out
        return object()

    class Lazy:
        @cached_property
        def value(self):
            return compute()

    lazy = Lazy()
    assert len(set(at_once(lambda _: lazy.value))) == 1
    assert len(set(at_once(lambda _: cache.get("key", compute)))) == 1


def test_a_full_cache_drops_its_oldest_result_under_threads():
    cache = Cache(most=2)
    found = at_once(lambda _: [cache.get(n % 7, lambda n=n: n % 7) for n in range(3000)])
    assert found == [[n % 7 for n in range(3000)]] * THREADS
    for key in "abc":
        cache.get(key, key.upper)
    assert cache.known() == {"b": "B", "c": "C"}

"""What changes with very many rows or groups."""

import numpy as np
import pytest

import propto as pp
from propto.routing import Shortcut, switched


@pytest.mark.parametrize(("rows", "is_taken"), [(500, False), (501, True)])
def test_one_polynomial_for_the_log_density_agrees_with_a_plain_sum(rows, is_taken):
    x = np.random.default_rng(0).logistic(size=rows)
    with switched() as taken:
        post = pp.fit("m ~ Normal(0, 3); x ~ Logistic(m, 1)", x=x)
    assert (Shortcut.SURROGATE in taken) == is_taken
    m = np.linspace(-1, 1, 201)
    logs = -2 * np.log(2 * np.cosh((x - m[:, None]) / 2)).sum(axis=1) - m**2 / 18 - np.log(18 * np.pi) / 2
    weight = np.exp(logs - logs.max())
    assert post.log_evidence == pytest.approx(logs.max() + np.log(0.01 * weight.sum()), abs=1e-9)
    assert post["m"].mean() == pytest.approx(weight @ m / weight.sum(), abs=1e-11)
    assert post["exp(9 * m)"].mean() == pytest.approx(weight @ np.exp(9 * m) / weight.sum(), rel=1e-9)


@pytest.mark.parametrize("groups", [4096, 4097])
@pytest.mark.parametrize("kind", [np.int8, bool, float])
def test_failures_in_many_groups_are_counted_with_some_rows_left_out(groups, kind):
    rng = np.random.default_rng(0)
    g = np.arange(5 * groups) % groups
    x, seen = rng.random(len(g)) < 0.3, rng.random(len(g)) < 0.9
    post = pp.fit("p[g] ~ Beta(2, 2); x ~ Bernoulli(p[g]) if seen", g=g, x=x.astype(kind), seen=seen)
    assert post["p"].mean() == pytest.approx((2 + np.bincount(g, x & seen)) / (4 + np.bincount(g, seen)))

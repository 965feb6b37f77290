"""Batches of small least-squares problems, against LAPACK's one at a time."""

import numpy as np
import pytest
from scipy import stats

import propto as pp
from propto.engines.conjugate.qr import inverses, quick_triangles


@pytest.mark.parametrize("shape", [(35, 14, 3), (36, 14, 3), (100, 125, 4), (100, 126, 4)])
def test_triangles_and_their_inverses(shape):
    design = np.random.default_rng(0).normal(size=shape) * np.logspace(0, 3, shape[1])[:, None]
    triangle, stiff = quick_triangles(design)
    assert not len(stiff)
    assert np.abs(triangle) == pytest.approx(np.abs(np.linalg.qr(design, mode="r")), rel=1e-9)
    assert inverses(triangle) == pytest.approx(np.linalg.inv(triangle), rel=1e-9)


def test_singular_designs_and_extreme_ones_are_left_to_the_careful_way():
    design = np.random.default_rng(0).normal(size=(50, 8, 3))
    design[3, :, 1], design[5, :, 0], design[7], design[9] = design[3, :, 0], 0, 1e200 * design[7], 1e-200 * design[9]
    with np.errstate(all="ignore"):
        assert quick_triangles(design)[1].tolist() == [3, 5, 7, 9]


def test_two_change_points():
    t = np.arange(1, 13)
    y = np.array([2.1, 1.6, 2.4, 4.3, 3.6, 4.4, 4.0, 3.1, 2.6, 3.3, 2.7, 3.2])
    model = """c1 ~ DiscreteUniform(1, 8); c2 ~ DiscreteUniform(c1 + 2, 11); s ~ LogNormal(-1, 0.5)
    a ~ Normal(0, 5); b ~ Normal(0, 5); c ~ Normal(0, 5); y ~ Normal(where(t <= c1, a, where(t <= c2, b, c)), s)"""
    post, cells = pp.fit(model, t=t, y=y), []
    for c1, c2 in [(i, j) for i in range(1, 9) for j in range(i + 2, 12)]:
        x = np.column_stack([t <= c1, (t > c1) & (t <= c2), t > c2]) * 1.0
        for u in np.linspace(-4, 2, 61):
            covariance = 25 * x @ x.T + np.exp(2 * u) * np.eye(12)
            solved = np.linalg.solve(covariance, y)
            log_weight = -(y @ solved + np.linalg.slogdet(covariance)[1]) / 2 - 2 * (u + 1) ** 2 - np.log(10 - c1)
            cells.append((np.exp(log_weight), c2, np.exp(u), 25 * x[:, 1] @ solved))
    weight, *values = np.transpose(cells)
    assert [post[name].mean() for name in ("c2", "s", "b")] == pytest.approx(values @ weight / weight.sum(), abs=1e-6)
    draws = post.draws(2000, seed=0)["s"]
    assert stats.kstest(draws, post["s"].cdf).pvalue > 0.001


def test_a_product_of_coefficients_has_their_covariance():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(12, 4)) + rng.normal(size=(12, 1)), rng.normal(size=12)
    post = pp.fit("b ~ Normal(0, 1, size=4); y ~ Normal(X @ b, 1)", X=x, y=y)
    covariance = np.linalg.inv(x.T @ x + np.eye(4))
    second = covariance + np.outer(covariance @ x.T @ y, covariance @ x.T @ y)
    assert post["b[0] * (b[1] - 2 * b[3])"].mean() == pytest.approx(second[0, 1] - 2 * second[0, 3], abs=1e-7)

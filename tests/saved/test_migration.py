"""A file of release 0.1.0 whose model text has since changed its meaning."""

import numpy as np
import pytest
from saved.examples import FOLDER

import propto as pp

DATA = {"g": ["a", "a", "b", "b"], "x": [1.0, 2, 3, 4], "y": [1.0, 2, 2, 5]}


def slope(copies):
    design = np.column_stack([[1, 1, 0, 0], [0, 0, 1, 1], DATA["x"]])
    return np.linalg.solve(copies * design.T @ design + np.eye(3) / 25, copies * design.T @ DATA["y"])[2]


def test_a_quantity_with_brackets_that_varies_by_row(tmp_path):
    post = pp.load(FOLDER / "row_quantity.propto")
    assert post.model.text == "a[g] ~ Normal(0,5); b ~ Normal(0,5); mu = a[g] + b * x; y ~ Normal(mu, 1)"
    assert post["b"].mean() == pytest.approx(slope(1), rel=1e-12)
    post.update(DATA).save(tmp_path / "next.propto")
    assert pp.load(tmp_path / "next.propto")["b"].mean() == pytest.approx(slope(2), rel=1e-12)

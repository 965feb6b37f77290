"""The batched sparse factor, against dense algebra."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from propto import ProptoError
from propto.engines.latent.sparse_cholesky import MOST_DENSE, Elimination, Factor


def design(layout, rng):
    """Each row's unknowns, and the blocks that they fall in."""
    g, shared = np.arange(240) // 4, [np.zeros(240, dtype=int)] * 2
    columns = {
        "chain": [np.arange(240), *shared],
        "nested": [g, g // 6, *shared],
        "slopes": [g, g, *shared],
        "crossed": [g, rng.integers(25, size=240), *shared],
        "large dense block": [g, *shared * 35],
        "complete": [np.arange(240) // 40, np.arange(240) % 40],
        "many coefficients": [g, *shared * 9],
    }[layout]
    starts = np.cumsum([0, *(each.max() + 1 for each in columns)])
    matrix = np.zeros((240, starts[-1]))
    for start, each in zip(starts, columns, strict=False):
        matrix[np.arange(240), start + each] = rng.normal(size=240)
    if layout == "chain":
        matrix[np.arange(1, 240), np.arange(239)] = rng.normal(size=239)
    return matrix, [np.arange(a, b) for a, b in pairwise(starts)]


@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize(
    "layout", ["chain", "nested", "slopes", "crossed", "complete", "many coefficients", "large dense block"]
)
def test_determinants_solutions_and_covariances(layout, count):
    rng = np.random.default_rng(0)
    matrix, blocks = design(layout, rng)
    size, ridge = matrix.shape[1], rng.uniform(0.5, 2, count)
    pattern = (np.abs(matrix.T) @ np.abs(matrix) + np.eye(size)) > 0
    plan = Elimination(sparse.csr_array(pattern), blocks, {"chain": 0, "slopes": 2}.get(layout, 1))
    i, j = np.nonzero(pattern)
    entries = np.zeros((plan.slots, count))
    entries[plan.slot_of(i, j)] = (matrix.T @ matrix)[i, j, None] + np.outer(i == j, ridge)
    factor, vectors = Factor(plan, entries), rng.normal(size=(size, 2, count))
    solved, covariances = factor.coloured(factor.whitened(vectors)), factor.covariances()
    assert factor.sound.all()
    for member in {0, count - 1}:
        precision = matrix.T @ matrix + ridge[member] * np.eye(size)
        assert factor.log_root_determinant[member] == pytest.approx(np.linalg.slogdet(precision)[1] / 2)
        assert solved[..., member] == pytest.approx(np.linalg.solve(precision, vectors[..., member]), abs=1e-9)
        assert covariances[plan.slot_of(i, j), member] == pytest.approx(np.linalg.inv(precision)[i, j], abs=1e-10)
    assert plan.dense <= {"crossed": 27, "complete": 40, "many coefficients": 18, "large dense block": 70}.get(
        layout, 6
    )


@pytest.mark.parametrize(("ridge", "unit"), [(30, 1), (1e-6, 1), (30, 1e30), (30, 1e-30)])
def test_a_rough_factor_keeps_four_digits_however_ill_conditioned(ridge, unit):
    rng, size = np.random.default_rng(0), 80
    matrix = rng.normal(size=(size - 3, size))
    precision = unit * (matrix.T @ matrix + ridge * np.eye(size))
    plan = Elimination(sparse.csr_array(np.ones((size, size))), [np.arange(size)])
    slots, entries = plan.slot_of(*np.indices((size, size)).reshape(2, -1)), np.zeros((plan.slots, 1))
    entries[slots, 0] = precision.ravel()
    rough = Factor(plan, entries.copy(), rough=True)
    assert rough.log_root_determinant[0] == pytest.approx(np.linalg.slogdet(precision)[1] / 2, abs=1e-4)
    inverse = np.linalg.inv(precision)
    assert Factor(plan, entries).covariances(rough=True)[slots, 0] == pytest.approx(
        inverse.ravel(), abs=1e-4 * inverse.max()
    )


def test_a_singular_member_is_marked_and_spoils_no_other():
    plan = Elimination(sparse.csr_array(np.ones((2, 2))), [np.arange(1), np.arange(1, 2)])
    entries = np.zeros((plan.slots, 3))
    entries[plan.slot_of(np.array([0, 0, 1]), np.array([0, 1, 1]))] = [[1, 1, 1], [0.5, 1, 2], [1, 1, 1]]
    with np.errstate(all="ignore"):
        factor = Factor(plan, entries)
    assert factor.sound.tolist() == [True, False, False]
    assert factor.log_root_determinant[0] == pytest.approx(np.log(0.75) / 2)


def test_a_dense_block_that_is_too_large_is_refused():
    rng, size = np.random.default_rng(0), 3 * MOST_DENSE
    ends = np.column_stack([np.arange(12 * size) // 12, size + rng.integers(size, size=12 * size)])
    rows = sparse.csr_array((np.ones(ends.size), ends.ravel(), np.arange(0, ends.size + 1, 2)))
    with pytest.raises(ProptoError, match=f"at most {MOST_DENSE:,}"):
        Elimination(rows.T @ rows, [np.arange(size), np.arange(size, 2 * size)], 1)

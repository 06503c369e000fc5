import numpy as np
import pytest
from numpy.testing import assert_allclose

from shiftproof.linalg.cholesky import PSDFactor, solve_psd


@pytest.mark.parametrize("rank", [0, 1, 4, 6])
def test_solve_psd_at_any_rank_and_scale_returns_minimum_norm_solution(rank):
    rng = np.random.default_rng(rank)
    root = rng.normal(size=(rank, 6))
    root /= np.linalg.norm(root, axis=0)
    correlation, scales = root.T @ root, np.geomspace(1e-9, 1e9, 6)
    matrix, rhs = correlation * np.outer(scales, scales), correlation @ rng.normal(size=6)
    expected = np.linalg.pinv(correlation, 1e-12) @ rhs
    assert_allclose(solve_psd(matrix, rhs * scales) * scales, expected)
    inverse_root = PSDFactor(matrix).compute_inverse_factor()
    assert_allclose(inverse_root @ (inverse_root.T @ (rhs * scales)) * scales, expected)

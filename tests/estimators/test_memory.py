"""Memory is proportional to the input, and a problem past the limits raises before allocating."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from oracles.cases import LINEAR, X, parametrize_cases
from scipy import sparse

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@contextmanager
def assert_peak_memory_below(n_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < n_bytes
    finally:
        tracemalloc.stop()


@parametrize_cases(one_per_loss=True)
def test_fit_on_sparse_x_allocates_less_than_dense_x(case):
    n, d = 20_000, 120
    levels = np.random.default_rng(0).integers(d, size=n)
    one_hot = sparse.csr_array((np.ones(n), levels, np.arange(n + 1)))
    with assert_peak_memory_below(8 * n * d):
        case.fit(one_hot, np.resize(case.y, n), max_iter=2).predict(one_hot)


@parametrize_cases("Minimax", one_per_loss=True)
def test_fit_with_many_groups_allocates_less_than_indicator_matrix(case):
    n, n_groups = 6000, 200
    rng = np.random.default_rng(0)
    rows, groups = rng.integers(60, size=n), rng.integers(n_groups, size=n)
    with assert_peak_memory_below(8 * n * n_groups / 2):
        case.fit(X[rows], case.y[rows], targets={"groups": groups}, max_iter=2)


@parametrize_cases(*LINEAR, one_per_loss=True)
def test_fit_with_too_many_coefficients_raises_before_allocating(case):
    wide = sparse.eye_array(60, 4000 if case.multiclass else 10**6, format="csr")
    with assert_peak_memory_below(10**6), pytest.raises(ValueError, match="limit is 10,000"):
        case.fit(wide)


@parametrize_cases("Minimax", one_per_loss=True)
def test_fit_with_too_many_targets_raises_before_allocating(case):
    n = 60_000
    wide, y = sparse.eye_array(n, 3000, format="csr"), np.resize(case.y, n)
    with assert_peak_memory_below(10**7), pytest.raises(ValueError, match="60,000 targets"):
        case.fit(wide, y, targets={"groups": np.arange(n)})

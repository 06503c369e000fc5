import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from shiftproof.calibration import calibrate_ridge, compute_column_variances


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_compute_column_variances_of_constant_columns_is_zero(convert):
    X = np.array([[0.1, 7, 0, 0], [0.3, 7, 0, 0], [0.2, 7, 0, 0], [0.6, 7, 0, 0.2]])
    weights = np.ones(len(X))
    assert_allclose(compute_column_variances(convert(X), weights, True), X.var(axis=0))
    assert calibrate_ridge(convert(X), weights) == pytest.approx(X.var(axis=0).sum() / len(X))

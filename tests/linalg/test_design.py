import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from shiftproof.linalg.design import Design, multiply_curvature
from shiftproof.linalg.matrices import to_dense

FORMATS = pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, sparse.csc_matrix])


def make_features(n_rows=40):
    rng = np.random.default_rng(0)
    rare = rng.random(n_rows) < 0.2
    return np.column_stack([rng.integers(9, size=n_rows), rare, np.full(n_rows, 0.1)])


@FORMATS
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("score_shape", [(), (3,)])
def test_compute_coefficients_of_random_theta_preserves_scores(convert, fit_intercept, score_shape):
    X = make_features()
    design = Design.from_data(convert(X), np.arange(40.0), fit_intercept)
    theta = np.random.default_rng(1).normal(size=(design.size, *score_shape))
    coef, intercept = design.scaling.compute_coefficients(theta)
    assert_allclose(design.compute_scores(theta), X @ coef.T + intercept)
    assert_allclose(np.linalg.norm(design.scaling.coef_scale * theta.T), np.linalg.norm(coef))


@FORMATS
def test_design_of_shifted_features_is_unchanged_with_zero_constant_column(convert):
    X = make_features(32)
    shifted = Design.from_data(convert(X + np.array([1e9, 0, 1e9]))).matrix
    assert_allclose(to_dense(shifted), to_dense(Design.from_data(convert(X)).matrix), atol=1e-14)
    assert not to_dense(shifted)[:, 2].any()


def test_design_of_sparse_features_stays_sparse():
    assert Design.from_data(sparse.eye_array(100)).matrix.nnz == 200


@FORMATS
@pytest.mark.parametrize("min_weight", [0, -1])
def test_compute_gram_over_several_chunks_matches_dense_product(convert, min_weight):
    design = Design.from_data(convert(make_features(20_000)))
    matrix, weights = to_dense(design.matrix), np.linspace(min_weight, 2, 20_000)
    assert_allclose(design.compute_gram(weights), matrix.T * weights @ matrix, atol=1e-8)
    assert_allclose(design.multiply_transposed(weights), weights @ matrix, atol=1e-8)


def test_compute_hessian_for_multiclass_equals_sum_of_kronecker_products():
    rng, design = np.random.default_rng(2), Design.from_data(make_features())
    weights, probabilities = rng.random(40), rng.dirichlet(np.ones(3), 40)
    expected = sum(
        weight * np.kron(np.outer(row, row), np.diag(p) - np.outer(p, p))
        for weight, row, p in zip(weights, design.matrix, probabilities, strict=True)
    )
    assert_allclose(design.compute_hessian(weights, probabilities), expected, atol=1e-13)
    step = rng.normal(size=(design.size, 3))
    change = weights[:, None] * multiply_curvature(probabilities, design.compute_scores(step))
    assert_allclose(design.multiply_transposed(change).ravel(), expected @ step.ravel(), atol=1e-13)


def test_design_with_too_many_columns_raises():
    with pytest.raises(ValueError, match="limit is 10,000"):
        Design.from_data(sparse.eye_array(20_000))

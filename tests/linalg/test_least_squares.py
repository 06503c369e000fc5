import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from shiftproof.linalg.design import Design
from shiftproof.linalg.least_squares import (
    factor_groups,
    factor_pooled,
    factor_weight_columns,
    solve_least_squares,
)
from shiftproof.linalg.preconditioning import whiten_design
from shiftproof.losses import LOG_LOSS
from shiftproof.optimize.erm import EmpiricalRisk, minimise_risk
from shiftproof.optimize.result import StoppingCriterion

FORMATS = pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])


def fit_least_squares(X, y):
    factor = factor_pooled(X, y, np.ones(len(y)))
    return factor.compute_coefficients(solve_least_squares(factor.design.matrix, factor.y))


@FORMATS
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("columns", [[0, 1, 2], [0, 0, 1, 3]], ids=["independent", "dependent"])
def test_factors_of_groups_and_weight_columns_reproduce_sums_of_squares(
    convert, fit_intercept, columns
):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(5, 3, (60, 3)), np.ones(60)])[:, columns]
    y, weights = rng.normal(7, size=60), rng.integers(3, size=(60, 3)) + np.eye(60, 3)
    groups = rng.permutation(np.repeat([0, 1, 2], [1, 4, 55]))
    group_weights = np.eye(3)[groups] * (weights[:, :1] + 1)
    for factor, matrix in [
        (factor_weight_columns(convert(X), y, weights, fit_intercept), weights),
        (
            factor_groups(convert(X), y, group_weights.sum(axis=1), groups, fit_intercept),
            group_weights,
        ),
    ]:
        theta = rng.normal(size=factor.design.size)
        coef, intercept = factor.compute_coefficients(theta)
        sums = np.add.reduceat(
            (factor.design.compute_scores(theta) - factor.y) ** 2, factor.starts[:-1]
        )
        assert_allclose(sums, (X @ coef + intercept - y) ** 2 @ matrix)
        assert (np.diff(factor.starts) <= np.count_nonzero(matrix, axis=0)).all()


@FORMATS
def test_least_squares_on_degree_five_polynomial_is_accurate_to_eight_digits(convert):
    X = np.arange(21.0)[:, None] ** np.arange(1, 6)
    assert_allclose(np.append(*fit_least_squares(convert(X), 1 + X.sum(axis=1))), 1, rtol=1e-8)


def test_least_squares_with_shifted_duplicate_column_splits_coefficient_equally():
    x, y = np.random.default_rng(1).normal(size=(2, 50))
    coef, _ = fit_least_squares(np.column_stack([x, x + 1e9, np.ones(50)]), y)
    assert_allclose(coef, np.polyfit(x, y, 1)[0] * np.array([0.5, 0.5, 0]), rtol=1e-5)


def test_solve_least_squares_with_penalty_matches_closed_form():
    matrix, y, penalty = np.eye(2), np.ones(2), np.array([2.0, 0.0])
    assert_allclose(solve_least_squares(matrix, y, penalty), [0.5, 1])


def test_factor_groups_on_dense_features_makes_no_copy():
    X = np.random.default_rng(2).normal(size=(20_000, 50))
    tracemalloc.start()
    factor_groups(X, X[:, 0], np.ones(len(X)), np.arange(len(X)) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3


@FORMATS
def test_whiten_design_on_nearly_collinear_columns_recovers_minimum_risk(convert):
    rng = np.random.default_rng(3)
    X, weights = rng.normal(size=(200, 2)), np.full(200, 1 / 200)
    y = np.sign(X[:, 1] + rng.logistic(size=200))
    expected = minimise_risk(
        EmpiricalRisk(Design.from_data(X), LOG_LOSS, y, weights, 0.0), StoppingCriterion()
    ).objective
    X = X @ np.array([[1, 1], [0, 1e-8]])
    assert (
        minimise_risk(
            EmpiricalRisk(Design.from_data(X), LOG_LOSS, y, weights, 0.0), StoppingCriterion()
        ).lower_bound
        <= expected
    )
    design = whiten_design(Design.from_data(convert(X)), weights)
    fitted = minimise_risk(EmpiricalRisk(design, LOG_LOSS, y, weights, 0.0), StoppingCriterion())
    coef, intercept = design.scaling.compute_coefficients(fitted.point)
    assert fitted.converged
    assert_allclose(LOG_LOSS.compute_value(X @ coef + intercept, y).mean(), expected, rtol=1e-7)


def test_whiten_design_coefficients_reproduce_exact_linear_response():
    X = np.random.default_rng(5).normal(size=(30, 3)) @ [[1, 1, 0], [0, 1e-9, 0], [0, 0, 1]]
    design = whiten_design(Design.from_data(X), np.ones(30))
    coef, intercept = design.scaling.compute_coefficients(
        solve_least_squares(design.matrix, X.sum(axis=1))
    )
    assert_allclose(X @ coef + intercept, X.sum(axis=1), rtol=0, atol=1e-12)


def test_whiten_design_keeps_unused_category_column_zero():
    X = np.eye(12)[np.random.default_rng(4).integers(12, size=10)]
    matrix = whiten_design(Design.from_data(X), np.ones(10)).matrix
    assert not matrix[:, :-1][:, ~X.any(axis=0)].any()

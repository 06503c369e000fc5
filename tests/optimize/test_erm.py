import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import entr
from sklearn.linear_model import LogisticRegression, Ridge

from shiftproof.linalg.design import Design
from shiftproof.losses import LOG_LOSS, MULTINOMIAL_LOSS, SQUARED_ERROR
from shiftproof.optimize.erm import EmpiricalRisk, minimise_risk
from shiftproof.optimize.result import StoppingCriterion

LOSSES = {1: SQUARED_ERROR, 2: LOG_LOSS, 3: MULTINOMIAL_LOSS}


def make_problem(rng, n_rows, n_columns, n_classes):
    X = rng.normal(size=(n_rows, n_columns))
    utility = X @ rng.normal(size=(n_columns, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    y = {1: utility[:, 0], 2: 2.0 * utility.argmax(axis=1) - 1, 3: utility.argmax(axis=1)}
    return X, y[n_classes], np.append(1.0, rng.integers(3, size=n_rows - 1))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", LOSSES)
def test_minimise_risk_with_ridge_matches_scikit_learn(convert, n_classes):
    X, y, weights = make_problem(np.random.default_rng(0), 80, 3, n_classes)
    X *= [1, 10, 0.1]
    reference = (
        Ridge(alpha=1.0) if n_classes == 1 else LogisticRegression(C=0.5, solver="newton-cg")
    )
    reference.set_params(tol=1e-10).fit(X, y, sample_weight=weights)
    design = Design.from_data(convert(X), weights)
    fitted = minimise_risk(
        EmpiricalRisk(design, LOSSES[n_classes], y, weights, 2.0), StoppingCriterion()
    )
    assert fitted.converged
    assert_allclose(
        design.scaling.compute_coefficients(fitted.point)[0], reference.coef_.squeeze(), atol=1e-6
    )


@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([3, 12, 60]),
    n_classes=st.sampled_from(list(LOSSES)),
    alpha=st.sampled_from([0, 1e-6, 1]),
)
def test_compute_lower_bound_is_valid_at_any_point_and_tight_at_optimum(
    seed, n_rows, n_classes, alpha
):
    rng = np.random.default_rng(seed)
    X, y, weights = make_problem(rng, n_rows, 4, n_classes)
    X = np.column_stack([X, X[:, 0], np.eye(3)[rng.integers(3, size=n_rows)]])
    risk_arguments = Design.from_data(X, weights), LOSSES[n_classes], y, weights, alpha
    fitted = minimise_risk(EmpiricalRisk(*risk_arguments), StoppingCriterion())
    assert fitted.converged
    for factor in (0, 0.9, 1, 30):
        theta = factor * fitted.point + rng.normal(0, 0.01, fitted.point.shape)
        assert EmpiricalRisk(*risk_arguments).compute_lower_bound(theta) <= fitted.objective * (
            1 + 1e-12
        )


@pytest.mark.parametrize(
    ("loss", "labels", "counts"),
    [
        (LOG_LOSS, [[1, 1, 1, 1], [1, -1, -1, -1]], [1, 3]),
        (MULTINOMIAL_LOSS, [[2, 2, 2, 2], [0, 1, 1, 1], [0, 0, 2, 2]], [1, 3, 2, 2]),
    ],
)
def test_minimise_risk_under_quasi_separation_returns_conditional_entropy(loss, labels, counts):
    X, y = np.repeat(np.eye(len(labels)), 4, axis=0), np.ravel(labels)
    fitted = minimise_risk(
        EmpiricalRisk(Design.from_data(X), loss, y, np.ones(len(y)), 0.0), StoppingCriterion()
    )
    infimum = 4 * entr(np.array(counts) / 4).sum()
    assert infimum * (1 - 1e-8) <= fitted.lower_bound <= infimum <= fitted.objective
    assert fitted.converged


def test_minimise_risk_at_iteration_limit_reports_no_convergence():
    X, y, weights = make_problem(np.random.default_rng(1), 80, 3, 2)
    assert not minimise_risk(
        EmpiricalRisk(Design.from_data(X), LOG_LOSS, y, weights, 0.0), StoppingCriterion(max_iter=1)
    ).converged

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from shiftproof.linalg.design import Design, Scaling
from shiftproof.optimize.dual_bounds import (
    Minorants,
    compute_supporting_plane,
    reweight_to_zero_mean_slope,
)
from shiftproof.optimize.interior_point.norm_cones import build_norm_cone
from shiftproof.optimize.interior_point.piecewise_linear import AffinePieces, PiecewiseLinearTerm
from shiftproof.optimize.interior_point.screening import ScreenedPiecewiseLinearTerm, ScreeningError
from shiftproof.optimize.interior_point.solver import minimise_conic
from shiftproof.optimize.interior_point.step_rules import compute_max_step
from shiftproof.optimize.interior_point.terms import SearchDirection, SmoothTerm
from shiftproof.optimize.result import SolverResult, StoppingCriterion

HINGE = AffinePieces(np.array([0.0, -1.0]), np.zeros(2), np.array([[0.0], [1.0]]))


def make_classification_data(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    y = np.sign(X @ [2, -1, 0] + 0.5 + rng.logistic(size=n_rows))
    return Design.from_data(X), np.full(n_rows, 1 / n_rows), y


def solve_hinge(term):
    design, weights, y = term.design, term.weights, term.signs

    def certify_point(point):
        minorants = term.compute_minorants()
        plane = compute_supporting_plane(
            design, reweight_to_zero_mean_slope(weights, minorants.slopes), minorants, point
        )
        objective = weights @ np.maximum(1 - y * design.compute_scores(point), 0)
        return SolverResult(point, objective, 0.0 if plane.gradient.any() else plane.offset)

    zeros = np.zeros(design.size)
    return minimise_conic(zeros, [term], zeros, certify_point, StoppingCriterion(1e-8, 100))


def test_compute_max_step_returns_first_zero_crossing():
    assert compute_max_step(np.array([1.0, 2.0]), np.array([-0.25, -1.0])) == 2
    assert compute_max_step(np.array([1.0, 2.0]), np.array([0.0, 1.0])) > 1e300


@pytest.mark.parametrize("size", [4, 130])
@pytest.mark.parametrize("norm", [1, 2, np.inf])
def test_minimise_conic_with_norm_cone_matches_cvxpy_proximal_point(norm, size):
    rng = np.random.default_rng(1)
    centre, factors = rng.normal(size=size), rng.uniform(0.2, 1, size)
    x = cp.Variable(size)
    value = cp.sum_squares(x - centre) / 2 + cp.norm(cp.multiply(factors, x), norm)
    optimum = cp.Problem(cp.Minimize(value)).solve(cp.CLARABEL, tol_gap_rel=1e-10)

    def evaluate_squared_distance(point):
        return np.sum((point - centre) ** 2) / 2, lambda: (point - centre, np.eye(size))

    def certify_point(point):
        penalty = np.linalg.norm(factors * point[:size], norm)
        return SolverResult(point, evaluate_squared_distance(point[:size])[0] + penalty, optimum)

    scaling = Scaling(np.zeros(size), 1 / factors, fit_intercept=False)
    cone, start = build_norm_cone(scaling, 1.0, norm, size, np.append(np.zeros(size), 1.0))
    cost = np.eye(len(start))[size]
    result = minimise_conic(
        cost,
        [SmoothTerm(evaluate_squared_distance, size), cone],
        start,
        certify_point,
        StoppingCriterion(1e-7, 25),
    )
    assert result.converged
    assert_allclose(result.point[:size], x.value, atol=1e-3)


def test_screening_on_hinge_loss_drops_most_rows_and_preserves_optimum():
    screened = ScreenedPiecewiseLinearTerm(*make_classification_data(4000), HINGE)
    screened_result, full_result = (
        solve_hinge(screened),
        solve_hinge(PiecewiseLinearTerm(*make_classification_data(4000), HINGE)),
    )
    assert len(screened.weights) < 1500
    assert screened_result.converged and full_result.converged
    assert_allclose(screened_result.point, full_result.point, atol=1e-6)


def test_screening_raises_when_fixed_row_crosses_breakpoint():
    term = ScreenedPiecewiseLinearTerm(*make_classification_data(4000), HINGE)
    reversing_step = -2 * solve_hinge(term).point
    with pytest.raises(ScreeningError):
        term.take_step(SearchDirection(reversing_step, 0 * term.slack, 0 * term.dual), 1.0)


def test_compute_supporting_plane_bounds_mean_loss_for_any_intercept():
    design, weights, y = make_classification_data(50)
    rng = np.random.default_rng(2)
    duals = rng.uniform(size=50) * np.where(y > 0, 1, 0.2)
    minorants = Minorants(duals, -y * duals)
    plane = compute_supporting_plane(
        design, reweight_to_zero_mean_slope(weights, minorants.slopes), minorants, np.zeros(4)
    )
    assert plane.offset > 0
    for theta in rng.normal(size=(200, 4)):
        coef, _ = design.scaling.compute_coefficients(theta)
        mean = weights @ np.maximum(1 - y * design.compute_scores(theta), 0)
        assert plane.offset + plane.gradient @ coef <= mean

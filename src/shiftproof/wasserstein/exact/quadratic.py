"""Wasserstein-robust least squares: the square-root lasso or square-root ridge regression.

The square root of the worst-case mean squared error is minimised:

    min_theta |A theta - b|_2 + radius |coef|*,

where theta holds the coefficients and intercept for standardised columns, and |A theta - b|_2 is
the weighted root mean squared error (RMSE). |.|* is the dual of the ground norm, which measures the
transport of a row. At radius 0 this is least squares. For the Euclidean norm the minimiser is a
ridge regression, whose penalty is found by Brent's method. For other norms, with a preconditioner,
or if that fails, a primal-dual interior-point method solves the second-order cone program.

By weak duality -b . u is a lower bound, for any u with |u|_2 <= 1 whose gradient A^T u is zero in
the intercept and has a ground norm of at most `radius` in coef.

References
----------
A. Belloni, V. Chernozhukov and L. Wang (2011). Square-root lasso: pivotal recovery of sparse
signals via conic programming. Biometrika 98(4).

J. Blanchet, Y. Kang and K. Murthy (2019). Robust Wasserstein profile inference and applications to
machine learning. Journal of Applied Probability 56(3).
"""

import math
from dataclasses import replace

import numpy as np

from shiftproof.linalg.design import Design
from shiftproof.linalg.least_squares import LeastSquaresFactor, solve_least_squares
from shiftproof.linalg.ridge import RidgePath
from shiftproof.losses import Array
from shiftproof.optimize.dual_bounds import GRADIENT_TOLERANCES, Minorants, compute_supporting_plane
from shiftproof.optimize.interior_point.cones import SecondOrderCone
from shiftproof.optimize.interior_point.norm_cones import build_norm_cone
from shiftproof.optimize.interior_point.solver import MIN_OBJECTIVE, minimise_conic
from shiftproof.optimize.result import SolverResult, StoppingCriterion
from shiftproof.optimize.roots import find_positive_root
from shiftproof.wasserstein.exact.ball import WassersteinBall

# The search covers the ridge penalties exp(5 +- 25) radius^2. Outside that range, the residuals or
# coef are as small as rounding error.
CENTRAL_LOG_PENALTY, MAX_LOG_RATIO = 5.0, 25.0
# A smaller radius would make those penalties underflow when squared.
MIN_RADIUS = 1e-30
# The bracket's first step in ln(penalty). It doubles, so four steps cover the range.
INITIAL_LOG_STEP = 4.0
# The slack of both cones at theta = 0, where |coef|* = 0 and |A theta - b|_2 = 1. It is also the
# initial barrier parameter.
INITIAL_SLACK = 0.5


def minimise_quadratic(
    ball: WassersteinBall, factor: LeastSquaresFactor, unit: float, stopping: StoppingCriterion
) -> SolverResult:
    """Minimise the worst-case mean squared error, for the response divided by its norm `unit`."""
    design, y, size = factor.design, factor.y / unit, factor.design.size

    def compute_bounds(
        point: Array, dual: Array, penalty_gradient: Array | None = None
    ) -> SolverResult:
        """Return the objective at `point`, and the better bound from u = residuals or `dual`."""
        theta = point[:size]
        residuals = design.compute_scores(theta) - y
        penalty_value = ball.radius * ball.compute_dual_norm(
            design.scaling.compute_coefficients(theta)[0]
        )
        bound = max(
            _compute_lower_bound(ball, design, y, theta, candidate, penalty_gradient)
            for candidate in (residuals, dual)
        )
        return SolverResult(point, float(np.linalg.norm(residuals)) + penalty_value, bound)

    if ball.radius == 0:
        theta = solve_least_squares(design.matrix, y)
        residuals = design.compute_scores(theta) - y
        # One step of iterative refinement makes the dual point orthogonal to the columns.
        result = compute_bounds(
            theta, residuals - design.compute_scores(solve_least_squares(design.matrix, residuals))
        )
        return _convert_to_mse(result, 1, stopping)

    has_ridge_path = ball.norm == 2 and design.scaling.preconditioner is None
    if has_ridge_path and (ridge_theta := _search_ridge_path(ball.radius, factor)) is not None:
        result = _convert_to_mse(compute_bounds(ridge_theta / unit, np.zeros(len(y))), 1, stopping)
        if result.converged:
            return result

    # The variables are theta and the epigraph variables of the penalty and the residual norm.
    start = np.append(np.zeros(size), [INITIAL_SLACK, 1 + INITIAL_SLACK])
    penalty, start = build_norm_cone(design.scaling, ball.radius, ball.dual_norm, size, start)
    cost, matrix = np.zeros(len(start)), np.zeros((len(y) + 1, len(start)))
    cost[size : size + 2] = matrix[0, size + 1] = 1.0
    matrix[1:, :size] = design.matrix
    residual_cone = SecondOrderCone(matrix, np.append(0.0, -y))

    def certify_point(point: Array) -> SolverResult:
        penalty_gradient = (
            penalty.compute_dual_gradient() if design.scaling.preconditioner else None
        )
        return compute_bounds(point, -residual_cone.dual[1:], penalty_gradient)

    terms = [penalty, residual_cone]
    # Squaring the bounds doubles their relative gap, so tol is halved.
    result = minimise_conic(
        cost, terms, start, certify_point, replace(stopping, tol=stopping.tol / 2), INITIAL_SLACK
    )
    return _convert_to_mse(result, result.n_iter, stopping)


def _search_ridge_path(radius: float, factor: LeastSquaresFactor) -> Array | None:
    """Return the ridge solution that is stationary: penalty * |coef|_2 = radius * RMSE.

    Return None if the root is not bracketed, as when coef or the RMSE is zero at the optimum.
    """
    path = RidgePath(factor)

    def compute_residual(penalty: float) -> float:
        norm_squared, mean_square = path.compute_squared_norms(penalty)
        return penalty * math.sqrt(norm_squared) - radius * math.sqrt(mean_square)

    guess = math.exp(CENTRAL_LOG_PENALTY) * radius**2
    if radius < MIN_RADIUS or not compute_residual(guess * math.exp(-MAX_LOG_RATIO)) < 0:
        return None
    root = find_positive_root(
        compute_residual, guess, log_step=INITIAL_LOG_STEP, max_log_ratio=MAX_LOG_RATIO
    )
    return path.compute_theta(root.x) if root.is_bracketed else None


def _convert_to_mse(rmse: SolverResult, n_iter: int, stopping: StoppingCriterion) -> SolverResult:
    """Convert bounds on the RMSE to bounds on the MSE, and test them for convergence."""
    result = SolverResult(rmse.point, rmse.objective**2, rmse.lower_bound**2)
    return replace(stopping, min_scale=MIN_OBJECTIVE).record_convergence(result, n_iter)


def _compute_lower_bound(
    ball: WassersteinBall,
    design: Design,
    y: Array,
    theta: Array,
    dual: Array,
    penalty_gradient: Array | None,
) -> float:
    """Return -b . u, or 0 if larger, for the largest feasible multiple u of `dual`. `y` is b.

    With an intercept, `dual` is first projected orthogonally to the intercept's column.
    """
    if design.scaling.fit_intercept:
        intercept_column = design.matrix[:, -1]
        dual = dual - intercept_column * (intercept_column @ dual) / (
            intercept_column @ intercept_column
        )
    dual_length = np.linalg.norm(dual)
    if dual_length == 0:
        return 0.0
    best_bound, minorants = 0.0, Minorants(-y * dual, dual)
    for tolerance in GRADIENT_TOLERANCES:
        plane = compute_supporting_plane(
            design, np.ones(len(y)), minorants, theta, tolerance, penalty_gradient
        )
        gradient_norm = np.linalg.norm(plane.gradient, ball.norm)
        scale = (
            ball.radius / gradient_norm
            if gradient_norm > ball.radius * dual_length
            else 1 / dual_length
        )
        best_bound = max(best_bound, float(scale * plane.offset))
    return best_bound

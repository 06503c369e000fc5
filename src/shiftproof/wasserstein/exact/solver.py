"""Wasserstein distributionally robust fitting of a linear model, with a certified duality gap.

    min_{coef, intercept} sup_{Q in ball} E_Q loss(x . coef + intercept, y)

The ball holds the distributions Q within a Wasserstein distance `radius` of the weighted sample.

Strong duality turns the supremum into a norm-regularised risk (`exact.ball`). This module scales
the data and selects the method: a root search on the ridge path or a second-order cone program for
squared error (`exact.quadratic`), Newton's method for a smooth loss at radius 0, and otherwise a
primal-dual interior-point method on a conic program (`exact.conic_program`). At a positive radius,
if that is very small or the method does not converge, and some columns are nearly collinear, the
problem is solved again with a preconditioner that orthogonalises them.

References
----------
S. Shafieezadeh-Abadeh, D. Kuhn and P. Mohajerin Esfahani (2019). Regularization via mass
transportation. Journal of Machine Learning Research 20(103).
"""

from dataclasses import dataclass, replace

import numpy as np

from shiftproof.linalg.design import Design
from shiftproof.linalg.least_squares import factor_pooled
from shiftproof.linalg.matrices import Matrix
from shiftproof.linalg.preconditioning import orthogonalise_weak_columns, whiten_design
from shiftproof.linalg.weights import drop_zero_weight_rows, normalise_weights
from shiftproof.losses import Array, Loss
from shiftproof.optimize.erm import EmpiricalRisk, minimise_risk
from shiftproof.optimize.interior_point.solver import MIN_OBJECTIVE
from shiftproof.optimize.result import (
    DEFAULT_STOPPING,
    Coefficients,
    SolverResult,
    StoppingCriterion,
)
from shiftproof.wasserstein.exact.ball import WassersteinBall
from shiftproof.wasserstein.exact.conic_program import ConicProgram
from shiftproof.wasserstein.exact.normalisation import normalise_loss
from shiftproof.wasserstein.exact.quadratic import minimise_quadratic

# With a radius below this empirical fraction of the largest column scale, nearly collinear columns
# can have huge optimal coefficients. The lower bound neglects gradient entries of the size of
# rounding error, so it can then be invalid even when the gap is small.
SMALL_RELATIVE_RADIUS = 1e-6


@dataclass(frozen=True, kw_only=True)
class WassersteinResult(SolverResult[Coefficients]):
    """A fitted model, with the Lagrange multiplier of E distance^order <= radius^order."""

    multiplier: float


def fit_wasserstein(
    X: Matrix,
    y: Array,
    weights: Array,
    loss: Loss,
    ball: WassersteinBall,
    *,
    fit_intercept: bool = True,
    stopping: StoppingCriterion = DEFAULT_STOPPING,
) -> WassersteinResult:
    """Minimise the worst-case risk over `ball`.

    `weights` are non-negative, on any scale. For a margin-based loss, `y` holds -1 and +1.
    """
    ball.check_loss(loss)
    weights = normalise_weights(weights)
    if loss.is_quadratic:
        factor = factor_pooled(X, y, weights, fit_intercept)
        design, y, centre = factor.design, factor.y, factor.y_centre
        unit = float(np.linalg.norm(y)) or 1.0
        weights = np.ones(len(y))
    else:
        X, y, weights = drop_zero_weight_rows(X, y, weights)
        design, centre, unit = Design.from_data(X, weights, fit_intercept), 0.0, 1.0
        if ball.radius == 0:
            design = whiten_design(design, weights)
        if loss.is_residual_based:
            centre = float(loss.fit_constant(y, weights)) if fit_intercept else 0.0
            y = y - centre
            unit = float(weights @ np.abs(y)) or 1.0
    # The programs measure scores and labels in `unit`, and the risk in `risk_unit`.
    normalised_loss, risk_unit = normalise_loss(loss, y, weights, unit)
    clipped_ball = _clip_radius(ball, design)

    def solve_program(design: Design) -> SolverResult[Array]:
        """Minimise the normalised worst-case risk in the coordinates of `design`."""
        if loss.is_quadratic:
            return minimise_quadratic(clipped_ball, replace(factor, design=design), unit, stopping)
        if loss.is_smooth and ball.radius == 0:
            risk = EmpiricalRisk(design, normalised_loss, y / unit, weights, 0.0)
            return minimise_risk(risk, stopping)
        return ConicProgram(
            clipped_ball, normalised_loss, design, y / unit, weights, stopping
        ).solve()

    result = solve_program(design)
    is_radius_small = ball.radius < SMALL_RELATIVE_RADIUS * design.scaling.scale.max()
    if ball.radius > 0 and (is_radius_small or not result.converged):
        if not loss.is_quadratic:
            factor = factor_pooled(X, y, weights, fit_intercept)
        if preconditioned := orthogonalise_weak_columns(
            design, factor.design.matrix, clipped_ball.radius
        ):
            preconditioned_result = solve_program(preconditioned)
            # Keep the first solution if the new lower bound certifies it: its zero coefficients
            # are exact, which those of the preconditioned solution are not.
            result = replace(stopping, min_scale=MIN_OBJECTIVE).record_convergence(
                replace(result, lower_bound=preconditioned_result.lower_bound), result.n_iter
            )
            if not result.converged and preconditioned_result.objective <= result.objective:
                design, result = preconditioned, preconditioned_result

    theta, auxiliary_variables = unit * result.point[: design.size], result.point[design.size :]
    coef, intercept = design.scaling.compute_coefficients(theta)
    # Where solve_dual needs a root search, the program's variable after theta is near that root.
    guess = auxiliary_variables[0] if len(auxiliary_variables) else 0.0
    worst = ball.solve_dual(loss, design.compute_scores(theta), y, weights, coef, guess)
    return WassersteinResult(
        point=Coefficients(coef, float(intercept + centre)),
        objective=worst.value,
        lower_bound=risk_unit * result.lower_bound,
        n_iter=result.n_iter,
        converged=result.converged,
        multiplier=worst.multiplier,
    )


def _clip_radius(ball: WassersteinBall, design: Design) -> WassersteinBall:
    """Return a ball of bounded radius with the same minimiser.

    No entry of the gradient in coef exceeds the loss's slope times the column's scale. Once the
    radius exceeds the sum of the scales plus the cost of flipping every label, the minimiser is
    coef = 0. The sum is doubled to keep the limit strictly above that threshold.
    """
    max_radius = 2 * design.scaling.scale.sum() + (ball.label_cost if ball.flips_labels else 0.0)
    return replace(ball, radius=min(ball.radius, float(max_radius)))

"""Distributionally robust linear models over a divergence ball, by an interior-point method.

The problem is min max_w E[w loss(x . coef + intercept, y)] + alpha/2 |coef|^2, over the model and
the importance weights w in a CVaR or Cressie-Read ambiguity set. E is the weighted sample mean, and
theta is the model in standardised coordinates.

A primal-dual interior-point method finds the saddle point, starting from empirical risk
minimisation (ERM). By weak duality, the minimum weighted risk for any feasible w is a lower bound
on the optimum. The certificate takes w from the last iterate.

References
----------
J. Duchi and H. Namkoong (2021). Learning models with uniform performance via distributionally
robust optimization. Annals of Statistics 49(3).
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from shiftproof.divergence.ambiguity_sets import DivergenceBall
from shiftproof.divergence.saddle_point import SaddlePointTerm
from shiftproof.linalg.design import Design
from shiftproof.linalg.matrices import EPSILON, Matrix
from shiftproof.linalg.preconditioning import whiten_design
from shiftproof.linalg.weights import drop_zero_weight_rows, normalise_weights
from shiftproof.losses import LOG_LOSS, SQUARED_ERROR, Array, Loss
from shiftproof.optimize.dual_bounds import (
    GRADIENT_TOLERANCE,
    Minorants,
    compute_supporting_plane,
    reweight_to_zero_mean_slope,
)
from shiftproof.optimize.erm import EmpiricalRisk, minimise_risk
from shiftproof.optimize.interior_point.solver import MIN_OBJECTIVE, minimise_conic
from shiftproof.optimize.result import (
    DEFAULT_STOPPING,
    MIN_RELATIVE_RISK,
    Coefficients,
    SolverResult,
    StoppingCriterion,
)

# The relative rounding error of a residual, or of the objective.
RESIDUAL_ROUNDING = 64 * EPSILON
# `compute_supporting_plane` lowers its bound by about 2 GRADIENT_TOLERANCE |theta| per unit of
# slope. The allowed gap is at least twice that.
PIECEWISE_LINEAR_ROUNDING = 4 * GRADIENT_TOLERANCE


def fit_divergence(
    X: Matrix,
    y: NDArray,
    weights: Array,
    loss: Loss,
    ball: DivergenceBall,
    *,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    stopping: StoppingCriterion = DEFAULT_STOPPING,
) -> SolverResult[Coefficients]:
    """Minimise the worst mean loss over the ball, for non-negative weights on any scale."""
    ball.check_loss(loss)
    X, y, mass = drop_zero_weight_rows(X, y, normalise_weights(weights))
    y_centre, y_scale, loss_scale = 0.0, 1.0, 1.0
    if loss.is_residual_based and fit_intercept:
        y_centre = y[0] + mass @ (y - y[0])
        y = y - y_centre
    if loss.homogeneity_degree:
        y_scale = float(np.abs(y).max()) or 1.0
        loss_scale = y_scale**loss.homogeneity_degree
        y, alpha = y / y_scale, alpha * (y_scale**2 / loss_scale)
    design = Design.from_data(X, mass, fit_intercept)
    risk = EmpiricalRisk(design if alpha else whiten_design(design, mass), loss, y, mass, alpha)
    result = _solve_saddle_point(risk, ball, stopping)
    coef, intercept = risk.design.scaling.compute_coefficients(y_scale * result.point)
    return SolverResult(
        point=Coefficients(coef.T, intercept + y_centre),
        objective=loss_scale * result.objective,
        lower_bound=loss_scale * result.lower_bound,
        n_iter=result.n_iter,
        converged=result.converged,
    )


def _solve_saddle_point(
    risk: EmpiricalRisk, ball: DivergenceBall, stopping: StoppingCriterion
) -> SolverResult[Array]:
    best = _fit_start(risk, ball, stopping)
    stopping = replace(stopping, min_scale=_estimate_min_scale(risk, best))
    if stopping.is_met(best):
        return replace(best, converged=True)
    # At this scale, MIN_OBJECTIVE in the interior-point method equals `stopping.min_scale`.
    objective_scale = stopping.min_scale / MIN_OBJECTIVE
    saddle = SaddlePointTerm(risk, ball.build_constraint(risk.weights), best.point, objective_scale)

    def certify_point(_: Array) -> SolverResult[Array]:
        nonlocal best
        objective = _compute_objective(risk, ball, saddle.theta)
        # A tie goes to the earlier point, so an optimal theta = 0 is returned exactly.
        if objective < (1 - RESIDUAL_ROUNDING) * best.objective:
            best = replace(best, point=saddle.theta, objective=objective)
        best = replace(best, lower_bound=max(_compute_lower_bound(saddle, ball), best.lower_bound))
        return SolverResult(
            best.point, best.objective / objective_scale, best.lower_bound / objective_scale
        )

    origin, target = np.zeros(saddle.n_variables), best.objective / objective_scale
    n_iter = minimise_conic(origin, [saddle], origin, certify_point, stopping, target).n_iter
    return stopping.record_convergence(best, n_iter)


def _compute_objective(risk: EmpiricalRisk, ball: DivergenceBall, theta: Array) -> float:
    losses = risk.loss.compute_value(risk.design.compute_scores(theta), risk.y)
    penalty = float(np.vdot(theta, risk.compute_ridge_diagonal(theta) * theta)) / 2
    return ball.compute_worst_mean(losses, risk.weights).value + penalty


def _fit_start(
    risk: EmpiricalRisk, ball: DivergenceBall, stopping: StoppingCriterion
) -> SolverResult[Array]:
    """Return the better of plain ERM and theta = 0, which is often optimal for a classifier."""
    if risk.loss.is_smooth:
        erm = minimise_risk(risk, stopping)
    else:
        surrogate = LOG_LOSS if risk.loss.is_margin_based else SQUARED_ERROR
        erm = replace(minimise_risk(replace(risk, loss=surrogate), stopping), lower_bound=0.0)
    # A shift common to all classes changes no loss, and is kept at zero.
    fitted = erm.point - (erm.point.mean(axis=1, keepdims=True) if risk.loss.is_multiclass else 0)
    at_zero, at_fit = (
        replace(erm, point=theta, objective=_compute_objective(risk, ball, theta))
        for theta in (np.zeros_like(fitted), fitted)
    )
    return at_zero.merge_bounds(at_fit)


def _estimate_min_scale(risk: EmpiricalRisk, start: SolverResult[Array]) -> float:
    """Return the objective below which the allowed gap stops shrinking.

    On separable data the infimum is zero and is not attained. For a homogeneous loss, this is the
    objective at which the default tolerance allows just the error from rounding the residuals.
    """
    loss, degree = risk.loss, risk.loss.homogeneity_degree
    if loss.is_classification:
        return MIN_RELATIVE_RISK
    if not degree:
        null_risk = float(risk.weights @ loss.compute_value(np.zeros(len(risk.y)), risk.y))
        return MIN_RELATIVE_RISK * (null_risk or 1.0)
    score_magnitude = 1 + float(np.abs(start.point).sum())
    if loss.is_piecewise_linear:
        error = PIECEWISE_LINEAR_ROUNDING * score_magnitude * loss.lipschitz_constant
    else:
        residual_error, residual = (
            RESIDUAL_ROUNDING * score_magnitude,
            start.objective ** (1 / degree),
        )
        error = degree * residual_error * (residual_error / 2 + residual) ** (degree - 1)
    return error / DEFAULT_STOPPING.tol


def _compute_lower_bound(saddle: SaddlePointTerm, ball: DivergenceBall) -> float:
    """Return a lower bound on the minimum weighted risk, for a feasible w near the current one."""
    risk, theta, mass = saddle.risk, saddle.theta, saddle.risk.weights
    if not risk.loss.is_piecewise_linear:
        importance = ball.restore_feasibility(saddle.importance / (mass @ saddle.importance), mass)
        return replace(risk, weights=mass * importance).compute_lower_bound(theta)
    # A convex combination of a row's pieces is a minorant of its loss. Scaling all weights by one
    # factor, until none exceeds a feasible weight, keeps the weighted slopes' sum at zero.
    piece_weights = saddle.compute_feasible_piece_weights()
    importance = piece_weights.sum(axis=0)
    feasible_importance = ball.restore_feasibility(importance / (mass @ importance), mass)
    weights = mass * importance * (feasible_importance / importance).min()
    slopes, offsets = (
        (piece_weights * part).sum(axis=0) / importance for part in risk.loss.compute_pieces(risk.y)
    )
    if risk.design.scaling.fit_intercept:
        weights = reweight_to_zero_mean_slope(weights, slopes)
    plane = compute_supporting_plane(risk.design, weights, Minorants(offsets, slopes), theta)
    if not risk.alpha:
        return 0.0 if plane.gradient.any() else plane.offset
    return plane.offset - float(plane.gradient @ plane.gradient) / (2 * risk.alpha)

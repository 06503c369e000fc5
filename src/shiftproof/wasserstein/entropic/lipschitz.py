"""Entropic Wasserstein-robust fitting of a logistic or piecewise-linear loss, by continuation.

The Lagrangian dual of the worst-case risk (`entropic.dual`) is minimised jointly in theta, the
model for standardised columns, and the multiplier lambda of the ball's constraint. A smoothing
parameter omega is added to the entropic penalty's weight epsilon and to the norm of coef, which
makes the dual differentiable. This module computes a starting point from a ridge regression, runs
predictor-corrector continuation as omega tends to zero (`entropic.continuation`), and converts the
solution to the units of the data. A constant model is intercept-only: coef = 0.

References
----------
W. Azizian, F. Iutzeler and J. Malick (2023). Regularization for Wasserstein distributionally robust
optimization. ESAIM: Control, Optimisation and Calculus of Variations 29.

E. L. Allgower and K. Georg (2003). Introduction to Numerical Continuation Methods. SIAM.
"""

import math

import numpy as np

from shiftproof.linalg.cholesky import solve_psd
from shiftproof.linalg.design import Design
from shiftproof.linalg.matrices import Matrix
from shiftproof.linalg.weights import drop_zero_weight_rows
from shiftproof.losses import Array, Loss
from shiftproof.optimize.result import StoppingCriterion
from shiftproof.wasserstein.entropic.continuation import (
    compute_min_smoothing,
    minimise_by_continuation,
)
from shiftproof.wasserstein.entropic.dual import MULTIPLIER_INDEX, DualProblem
from shiftproof.wasserstein.entropic.parameters import EntropicParameters
from shiftproof.wasserstein.entropic.smoothed_loss import MarginForm, SmoothedRisk
from shiftproof.wasserstein.entropic.termination import EntropicResult, EntropicTermination

# Empirical starting values for a piecewise-linear loss: omega is the constant model's risk over
# the divisor, so that most rows contribute curvature to the first Newton steps.
INITIAL_SMOOTHING_DIVISOR, INITIAL_DAMPING = 10, 0.1
# The initial lambda is optimal for a linear loss of slope 1/2, whose smoothed value is the loss
# plus s slope^2 / 2 for the Moreau parameter s. Only the derivative in s affects lambda.
LINEAR_LOSS_RISK = SmoothedRisk(0.0, 1 / 8, 0.0)


def fit_lipschitz(
    parameters: EntropicParameters,
    loss: Loss,
    X: Matrix,
    y: Array,
    weights: Array,
    fit_intercept: bool,
    stopping: StoppingCriterion,
) -> EntropicResult:
    """Minimise the worst-case risk, for `weights` that sum to one."""
    X, y, weights = drop_zero_weight_rows(X, y, weights)
    constant_intercept = float(loss.fit_constant(y, weights)) if fit_intercept else 0.0
    constant_risk = float(weights @ loss.compute_value(np.full(len(y), constant_intercept), y))
    centre = constant_intercept if loss.is_residual_based else 0.0
    design, y = Design.from_data(X, weights, fit_intercept), y - centre
    form, coef_scale = MarginForm.from_loss(loss, y, weights), design.scaling.coef_scale

    ridge_matrix = np.diag(np.square(parameters.radius * coef_scale))
    ridge_theta = solve_psd(
        design.compute_gram(weights) + ridge_matrix, design.multiply_transposed(weights * y)
    )
    ridge_theta *= loss.lipschitz_constant
    # An estimate of the norm of the loss's gradient in x, which sets the default epsilon.
    gradient_norm = float(np.linalg.norm(coef_scale * ridge_theta))
    ball = parameters.build_ball(X.shape[1], gradient_norm, constant_risk)
    termination = EntropicTermination(ball, stopping, constant_risk)
    problem = DualProblem.from_data(design, form, ball)
    if constant_risk == 0:
        return termination.build_result(
            (np.zeros(X.shape[1]), constant_intercept),
            constant_intercept,
            termination.constant_coupling,
            -math.inf,
            1,
        )

    smoothing, damping = constant_risk / INITIAL_SMOOTHING_DIVISOR, INITIAL_DAMPING
    if loss.is_smooth:
        # At the default epsilon, the dual of a smooth loss is smooth enough for undamped Newton
        # steps. So omega only makes up the difference from that default.
        defaults = EntropicParameters(parameters.radius)
        default_epsilon = defaults.build_ball(X.shape[1], gradient_norm, constant_risk).epsilon
        min_smoothing = compute_min_smoothing(termination, termination.constant_coupling)
        smoothing, damping = max(default_epsilon - ball.epsilon, min_smoothing), 0.0
    # Twice a least-squares fit is the first Newton step for the log loss. For the absolute error it
    # is the same fit in the units of `form`.
    start = np.append(2 * ridge_theta, [0.0, smoothing])
    norm_squared = float(problem.norm_weights @ np.square(start))
    smoothed_ball = problem.build_smoothed_ball(smoothing)
    initial_coupling = smoothed_ball.solve_lipschitz_dual(norm_squared, lambda *_: LINEAR_LOSS_RISK)
    start[MULTIPLIER_INDEX] = initial_coupling.multiplier

    theta, coupling, lower_bound, n_iter = minimise_by_continuation(
        problem, termination, start, damping
    )
    if coupling is None:
        # The gap is not certified, so minimise over lambda at omega = 0 for the last theta.
        norm_squared = float(np.sum(np.square(coef_scale * theta)))
        coupling = termination.constant_coupling
        if norm_squared > 0:
            coupling = ball.solve_margin_dual(form, design.compute_scores(theta), norm_squared)
    coef, intercept = design.scaling.compute_coefficients(form.unit * theta)
    return termination.build_result(
        (coef, float(intercept + centre)), constant_intercept, coupling, lower_bound, n_iter
    )

"""Entropic Wasserstein-robust least squares, by a root search along the ridge regression path.

For squared error the worst-case risk (`entropic.ball`) depends on a model only through |coef|^2 and
its mean squared error, and increases with both. So the minimiser is a ridge regression. Its penalty
is a fixed point: it equals the ratio of the risk's derivatives in those two quantities, at the
ridge solution for that penalty. Brent's method finds it, and Fenchel duality gives a lower bound.

The ridge solution minimises the mean squared error (`mean_square`) plus penalty * |coef|_2^2
(`norm_squared`). The constant model is intercept-only, the solution for an infinite penalty.

References
----------
W. Azizian, F. Iutzeler and J. Malick (2023). Regularization for Wasserstein distributionally robust
optimization. ESAIM: Control, Optimisation and Calculus of Variations 29.
"""

import math

import numpy as np

from shiftproof.linalg.least_squares import factor_pooled
from shiftproof.linalg.matrices import Matrix
from shiftproof.linalg.ridge import RidgePath
from shiftproof.losses import Array
from shiftproof.optimize.result import StoppingCriterion
from shiftproof.optimize.roots import find_positive_root
from shiftproof.wasserstein.entropic.parameters import EntropicParameters
from shiftproof.wasserstein.entropic.termination import EntropicResult, EntropicTermination


def fit_quadratic(
    parameters: EntropicParameters,
    X: Matrix,
    y: Array,
    weights: Array,
    fit_intercept: bool,
    stopping: StoppingCriterion,
) -> EntropicResult:
    """Minimise the worst-case risk, for `weights` that sum to one."""
    factor = factor_pooled(X, y, weights, fit_intercept)
    path, initial_penalty = RidgePath(factor), parameters.radius**2
    norm_squared, mean_square = path.compute_squared_norms(initial_penalty)
    # An estimate of the norm of the loss's gradient in x, which sets the ball's default epsilon.
    gradient_norm = 2 * math.sqrt(norm_squared * (mean_square + initial_penalty * norm_squared))
    ball = parameters.build_ball(X.shape[1], gradient_norm, path.constant_risk)
    termination = EntropicTermination(ball, stopping, path.constant_risk)
    constant_model = factor.compute_coefficients(path.compute_theta(np.inf))
    if norm_squared == 0:
        coupling = termination.constant_coupling
        return termination.build_result(
            constant_model, constant_model[1], coupling, coupling.value, 1
        )

    guess = ball.solve_quadratic_dual(norm_squared, mean_square).penalty

    def compute_residual(penalty: float) -> float:
        """Return 1 - (the ratio of the risk's derivatives) / penalty: zero at the fixed point."""
        return 1 - ball.solve_quadratic_dual(*path.compute_squared_norms(penalty)).penalty / penalty

    root = find_positive_root(compute_residual, guess, max_iter=stopping.max_iter)
    penalty, n_iter = root.x, min(root.n_evaluations, stopping.max_iter)
    norm_squared, mean_square = path.compute_squared_norms(penalty)
    solution = ball.solve_quadratic_dual(norm_squared, mean_square)
    # The dual variables u are twice the worst-case residuals, and the ridge normal equations give
    # -E loss*(u), for the convex conjugate loss*, in closed form.
    scale = solution.residual_scale
    risk_bound = scale * ((2 - scale) * mean_square + 2 * penalty * norm_squared)
    lower_bound = ball.compute_lower_bound(
        solution.coupling, risk_bound - solution.variance, penalty / solution.penalty
    )
    model = factor.compute_coefficients(path.compute_theta(penalty))
    return termination.build_result(
        model, constant_model[1], solution.coupling, lower_bound, n_iter
    )

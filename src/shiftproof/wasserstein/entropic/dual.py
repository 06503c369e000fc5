"""The smoothed dual of entropic Wasserstein-robust fitting, and its Newton model.

For a Lipschitz loss, the dual that `entropic.ball` derives is jointly convex in the scaled model
theta and the Lagrange multiplier lambda:

    lambda radius^2 - (tau d / 2) ln(mu sigma / tau) + mean_i G(f_i, s, tau).

Here radius, epsilon, delta and sigma are the ball's parameters, d is the number of features, and

    theta     the model for standardised columns: coef_j = theta_j / scale_j, then any intercept
    f_i       the score of row i, linear in theta
    tau       the temperature, epsilon + lambda delta
    mu        the effective multiplier, lambda + tau / sigma
    s         the Moreau parameter, |coef|_2^2 / (2 mu)
    G         the smoothed loss, tau ln E exp(loss(f + sqrt(s tau) z) / tau) for z ~ N(0, 1)
    y_i       the offset, sign_i f_i - breakpoint_i + `offset_slope` s (`entropic.smoothed_loss`)

G has its curvature near y = 0. Names such as `d_ys` are its partial derivatives, with t for tau.

The dual becomes non-differentiable as epsilon or coef tends to zero. The smoothing parameter omega
prevents both: it is added to epsilon, and omega / sqrt(v), for v = min(radius^2 / d, sigma), is
appended to coef as the coefficient of a feature that is zero in the data. A point is
(theta, lambda, omega), and the original problem has omega = 0.

The Newton step eliminates theta by a Cholesky factorisation, and solves for lambda, within bounds,
from the Schur complement.

References
----------
W. Azizian, F. Iutzeler and J. Malick (2023). Regularization for Wasserstein distributionally robust
optimization. ESAIM: Control, Optimisation and Calculus of Variations 29.

J. Nocedal and S. J. Wright (2006). Numerical Optimization, 2nd ed. Springer.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from shiftproof.linalg.cholesky import PSDFactor
from shiftproof.linalg.design import Design
from shiftproof.linalg.matrices import EPSILON
from shiftproof.losses import Array
from shiftproof.wasserstein.entropic.ball import SUM_ROUNDING_ERROR, EntropicBall
from shiftproof.wasserstein.entropic.smoothed_loss import (
    D_SS,
    D_ST,
    D_TT,
    MarginForm,
    SmoothedLosses,
)

# The indices of lambda and omega in a point.
MULTIPLIER_INDEX, SMOOTHING_INDEX = -2, -1
# The quadratic model is accurate only for moderate changes of mu, which must stay positive. These
# empirical limits are on its relative decrease at fixed omega, and its relative increase.
MAX_RELATIVE_DECREASE, MAX_RELATIVE_INCREASE = 0.99, 100
# Prevents a division by zero where the dual is linear in lambda.
MIN_MULTIPLIER_CURVATURE = 1e-300


@dataclass(frozen=True)
class DualProblem:
    """The data of the dual. `norm_weights` @ point^2 is |coef|_2^2 + omega^2 / v."""

    design: Design
    form: MarginForm
    ball: EntropicBall
    norm_weights: Array

    @classmethod
    def from_data(cls, design: Design, form: MarginForm, ball: EntropicBall) -> "DualProblem":
        """Build the problem. v is chosen so that omega smooths the loss over a width near omega."""
        variance = min(ball.radius**2 / ball.n_features, ball.sigma)
        return cls(design, form, ball, np.append(design.scaling.coef_scale**2, [0, 1 / variance]))

    def build_smoothed_ball(self, smoothing: float) -> EntropicBall:
        """Return the ball with omega = `smoothing` added to epsilon."""
        return replace(self.ball, epsilon=self.ball.epsilon + smoothing)


class DualPoint:
    """The dual evaluated at `point`. The offsets y are computed from it unless they are given.

    `ball` has omega added to epsilon, and `norm_squared` is |coef|_2^2 + omega^2 / v.
    """

    def __init__(self, problem: DualProblem, point: Array, offsets: Array | None = None) -> None:
        self.problem, self.point = problem, point
        self.multiplier, self.smoothing = point[MULTIPLIER_INDEX:].tolist()
        self.ball = problem.build_smoothed_ball(self.smoothing)
        self.temperature = self.ball.compute_temperature(self.multiplier)
        self.effective_multiplier = self.ball.compute_effective_multiplier(self.multiplier)
        self.norm_squared = float(problem.norm_weights @ np.square(point))
        self.moreau_parameter = self.norm_squared / (2 * self.effective_multiplier)
        if offsets is None:
            offsets = problem.form.compute_offsets(
                problem.design.compute_scores(point[:MULTIPLIER_INDEX]), self.moreau_parameter
            )
        self.losses = SmoothedLosses(problem.form, offsets, self.moreau_parameter, self.temperature)
        self.coupling = self.ball.compute_coupling(
            self.multiplier, self.norm_squared, self.losses.risk
        )
        self.value = self.coupling.value
        # The gradient through |coef|^2 is ridge_weights * point.
        self.ridge_weights = (
            self.losses.risk.d_moreau_parameter / self.effective_multiplier * problem.norm_weights
        )

    def take_step(self, step: Array, step_scores: Array) -> "DualPoint":
        """Return the dual at point + `step`, for a step at fixed omega.

        `step_scores` is the change in the scores. The offsets are updated and not recomputed, since
        the width over which G is curved can be smaller than the rounding error of a score.
        """
        problem, form, point = self.problem, self.problem.form, self.point + step
        mu_change = step[MULTIPLIER_INDEX] * self.ball.effective_multiplier_slope
        norm_squared_change = problem.norm_weights @ (step * (self.point + point))
        moreau_change = (norm_squared_change / 2 - self.moreau_parameter * mu_change) / (
            self.effective_multiplier + mu_change
        )
        offset_change = form.signs * step_scores + form.offset_slope * moreau_change
        return DualPoint(problem, point, self.losses.offsets + offset_change)

    def compute_slope(self, step: Array, step_scores: Array) -> float:
        """Return the directional derivative along a step at fixed omega."""
        form = self.problem.form
        return float(
            form.weights @ (form.signs * self.losses.slopes * step_scores)
            + self.ridge_weights @ (self.point * step)
            + self.ball.compute_slack(self.coupling) * step[MULTIPLIER_INDEX]
        )

    def compute_max_decrease(self, fraction: float) -> float:
        """Return the largest decrease of lambda >= 0 that lowers mu by at most `fraction` of it."""
        return min(
            self.multiplier,
            fraction * self.effective_multiplier / self.ball.effective_multiplier_slope,
        )


class QuadraticModel:
    """The gradient in (theta, lambda) and the damped Hessian in (theta, lambda, omega).

    `jacobian` holds the gradients of s and tau. `curvatures` holds each row's d_yy, d_ys and d_yt,
    where `damping` adds to d_yy a term that decays as 1 / y^2. `mean_curvature` is the mean d_yy,
    and `gaussian_curvature` is the second derivative in lambda of the dual's logarithmic term.
    """

    def __init__(self, dual: DualPoint, damping: float) -> None:
        self.dual, design, form = dual, dual.problem.design, dual.problem.form
        self.curvatures, d_moreau_parameter = dual.losses.compute_curvatures(damping)
        d_yy, d_ys, d_yt = self.curvatures
        d_margin = np.array([dual.losses.slopes, d_ys + form.offset_slope * d_yy, d_yt])
        d_margin *= form.weights * form.signs
        # Columns: the gradient in theta, and its derivatives in s and in tau.
        d_theta = np.zeros((len(dual.point), 3))
        d_theta[:MULTIPLIER_INDEX] = design.multiply_transposed(d_margin.T)
        self.gradient = (d_theta[:, 0] + dual.ridge_weights * dual.point)[:SMOOTHING_INDEX]
        # The derivative in lambda is the slack of the ball's constraint.
        self.gradient[-1] = dual.ball.compute_slack(dual.coupling)

        # The chain rule converts second derivatives in (theta, s, tau) to those in the point.
        tau_gradient = np.zeros(len(dual.point))
        tau_gradient[MULTIPLIER_INDEX:] = dual.ball.delta, 1.0
        mu_gradient = tau_gradient / dual.ball.sigma
        mu_gradient[MULTIPLIER_INDEX] += 1
        s_gradient = (
            dual.problem.norm_weights * dual.point - dual.moreau_parameter * mu_gradient
        ) / dual.effective_multiplier
        self.jacobian = np.array([s_gradient, tau_gradient])
        mean_derivatives = dual.losses.mean_derivatives
        self.mean_curvature, mean_ys, mean_yt = self.curvatures @ form.weights
        d_ss = mean_derivatives[D_SS] + form.offset_slope * (
            2 * mean_ys + form.offset_slope * self.mean_curvature
        )
        d_st = mean_derivatives[D_ST] + form.offset_slope * mean_yt
        # The terms through s and tau are half_hessian plus its transpose.
        half_hessian = (
            d_theta[:, 1:] + self.jacobian.T @ [[d_ss, d_st], [d_st, mean_derivatives[D_TT]]] / 2
        )
        half_hessian[:, 0] -= d_moreau_parameter / dual.effective_multiplier * mu_gradient
        half_hessian = half_hessian @ self.jacobian
        self.hessian = (
            half_hessian
            + half_hessian.T
            + np.diag(d_moreau_parameter / dual.effective_multiplier * dual.problem.norm_weights)
        )
        self.hessian[:MULTIPLIER_INDEX, :MULTIPLIER_INDEX] += design.compute_gram(
            form.weights * d_yy
        )
        # The term -(tau d / 2) ln(mu sigma / tau) has a Hessian of rank one.
        gaussian_factor = (
            np.array([dual.ball.epsilon, -dual.multiplier]) / dual.effective_multiplier
        )
        gaussian_factor *= math.sqrt(dual.ball.n_features / (2 * dual.temperature))
        self.hessian[MULTIPLIER_INDEX:, MULTIPLIER_INDEX:] += np.outer(
            gaussian_factor, gaussian_factor
        )
        self.gaussian_curvature = gaussian_factor[0] ** 2

        self._factor = PSDFactor(self.hessian[:MULTIPLIER_INDEX, :MULTIPLIER_INDEX])
        # The derivative in lambda of the theta that minimises the quadratic model.
        self._theta_sensitivity = -self._factor.solve(
            self.hessian[:MULTIPLIER_INDEX, MULTIPLIER_INDEX]
        )

    def compute_decrement(self, step: Array) -> float:
        """Return -gradient . step, the squared Newton decrement if `step` is the Newton step."""
        return -float(self.gradient @ step[:SMOOTHING_INDEX])

    def compute_step(self, smoothing_change: float = 0.0) -> Array:
        """Return the step that minimises the quadratic model, given this change in omega.

        The change in lambda is clipped, to keep lambda >= 0 and to limit the relative change in mu.
        """
        residual = (
            self.gradient + self.hessian[:SMOOTHING_INDEX, SMOOTHING_INDEX] * smoothing_change
        )
        theta_step = -self._factor.solve(residual[:-1])
        cross = self.hessian[MULTIPLIER_INDEX, :MULTIPLIER_INDEX]
        diagonal = self.hessian[MULTIPLIER_INDEX, MULTIPLIER_INDEX]
        curvature = max(
            diagonal + cross @ self._theta_sensitivity,
            EPSILON * abs(diagonal),
            MIN_MULTIPLIER_CURVATURE,
        )
        min_step = -self.dual.compute_max_decrease(
            1.0 if smoothing_change else MAX_RELATIVE_DECREASE
        )
        max_step = (
            MAX_RELATIVE_INCREASE
            * self.dual.effective_multiplier
            / self.dual.ball.effective_multiplier_slope
        )
        slope = float(residual[-1] + cross @ theta_step)
        multiplier_step = min(max(-slope / float(curvature), min_step), max_step)
        return np.append(
            theta_step + multiplier_step * self._theta_sensitivity,
            [multiplier_step, smoothing_change],
        )

    def compute_lower_bound(self, step: Array, step_scores: Array) -> float:
        """Return a lower bound on the optimum at omega = 0, by weak duality.

        The dual variables u are the loss's slopes at the transported rows x', extrapolated linearly
        along `step`. `step_scores` is the change in the scores. The bound is -inf if u gives none.
        """
        dual, design, form = self.dual, self.dual.problem.design, self.dual.problem.form
        s_change, tau_change = self.jacobian @ step
        d_yy, d_ys, d_yt = self.curvatures
        slope_changes = d_yy * (form.signs * step_scores + form.offset_slope * s_change)
        slope_changes += d_ys * s_change + d_yt * tau_change
        slopes, risk_bound, cross_moment = dual.losses.compute_dual_slopes(
            slope_changes, design.scaling.fit_intercept
        )
        # The norm of E u (x' - x), which must cancel E u x for the slopes u to be dual feasible.
        displacement_moment = (
            cross_moment * math.sqrt(dual.norm_squared) / dual.effective_multiplier
        )
        if displacement_moment <= 0 or risk_bound <= 0:
            return -math.inf
        moments = np.abs(design.multiply_transposed(slopes)[: dual.ball.n_features])
        # With a radius near zero, transport cannot cancel the rounding error of these sums. It is
        # removed from them, and its effect at the current theta is subtracted from the bound.
        rounding_error = np.minimum(moments, SUM_ROUNDING_ERROR * np.abs(slopes).sum())
        risk_bound -= rounding_error @ np.abs(dual.point[: dual.ball.n_features])
        required_scale = (
            float(np.linalg.norm((moments - rounding_error) * design.scaling.scale))
            / displacement_moment
        )
        return dual.problem.ball.compute_lower_bound(dual.coupling, risk_bound, required_scale)

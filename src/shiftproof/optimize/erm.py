"""Regularised empirical risk minimisation by damped Newton's method, with a Fenchel dual bound.

The problem is min_theta sum_i w_i loss(z_i . theta, y_i) + alpha/2 |coef|^2, for a smooth convex
loss. z_i is row i of the standardised design Z, and coef is theta in the units of the data, without
the intercept.

For any dual variables u, the Lagrangian sum_i w_i (u_i z_i . theta - loss*(u_i)) + alpha/2 |coef|^2
lies below the objective, where loss* is the convex conjugate. Its minimum over theta is therefore a
lower bound. That minimum is finite only if Z^T (w u) is zero in the unpenalised directions. By
Newton's equations, this holds for the predicted slopes u = loss' + loss'' Z step. `slope` and
`curvature` are loss' and loss'', the derivatives in the score z_i . theta, and `dual` is u.

References
----------
S. Boyd and L. Vandenberghe (2004). Convex Optimization, chapters 5 and 9. Cambridge University
Press.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shiftproof.linalg.cholesky import PSDFactor
from shiftproof.linalg.design import Design, multiply_curvature
from shiftproof.linalg.matrices import EPSILON, add_to_diagonal
from shiftproof.losses import Array, Loss
from shiftproof.optimize.newton import Derivatives, minimise_newton
from shiftproof.optimize.result import MIN_RELATIVE_RISK, SolverResult, StoppingCriterion

# The empirical limit on attempts to move the predicted slopes into the conjugate's domain.
MAX_RELINEARISATIONS = 25
# A step with a larger entry gives no bound. The limit keeps its squares far from overflow.
MAX_NEWTON_STEP = 1e30
# An entry of the Lagrangian's gradient counts as rounding error below this fraction of sqrt(sum w *
# sum w u^2) plus the magnitude of that entry of the penalty's gradient.
DUAL_FEASIBILITY_TOLERANCE = 1e-12
# The gap can exceed the predicted decrease, so Newton's tolerance is divided by this (empirical).
NEWTON_TOL_RATIO = 10
# The rounding error of the dual value, relative to the sum of its summands' magnitudes.
DUAL_VALUE_ROUNDING = 32 * EPSILON


def minimise_risk(
    risk: "EmpiricalRisk", stopping: StoppingCriterion, start: Array | None = None
) -> SolverResult[Array]:
    """Minimise the risk by Newton's method, and certify the result by its dual bound.

    `stopping.atol` is replaced by tol * MIN_RELATIVE_RISK times the risk at theta = 0, which is
    also the default `start`.
    """
    if start is None:
        start = np.zeros((risk.design.size, *risk.loss.get_score_shape(risk.y)))
    null_losses = risk.loss.compute_value(np.zeros((len(risk.y), *start.shape[1:])), risk.y)
    null_risk = float(risk.weights @ null_losses)
    stopping = replace(stopping, atol=stopping.tol * MIN_RELATIVE_RISK * null_risk)
    newton_stopping = replace(
        stopping, tol=stopping.tol / NEWTON_TOL_RATIO, atol=stopping.atol / NEWTON_TOL_RATIO
    )
    result = minimise_newton(risk, start, newton_stopping)
    result = replace(result, lower_bound=risk.compute_lower_bound(result.point))
    return stopping.record_convergence(result, result.n_iter)


@dataclass(frozen=True)
class EmpiricalRisk:
    """The weighted, penalised risk, callable as `minimise_newton` expects."""

    design: Design
    loss: Loss
    y: NDArray
    weights: Array
    alpha: float

    def __call__(self, theta: Array) -> tuple[float, Derivatives]:
        """Return the objective, and a function that gives its gradient and Hessian at `theta`.

        The Hessian uses `loss.clip_curvature`, which raises the curvature of nearly linear rows.
        """
        scores = self.design.compute_scores(theta)
        ridge, losses = self.compute_ridge_diagonal(theta), self.loss.compute_value(scores, self.y)

        def compute_derivatives() -> tuple[Array, Array]:
            slope, curvature = self.loss.compute_derivatives(scores, self.y)
            curvature = self.loss.clip_curvature(slope, curvature, losses, self.y)
            gradient = self.compute_gradient(slope) + ridge * theta
            return gradient, self.compute_hessian(curvature, ridge)

        value = self.weights @ losses + np.vdot(theta, ridge * theta) / 2
        return float(value), compute_derivatives

    def compute_ridge_diagonal(self, theta: Array) -> Array:
        """Return the diagonal of the penalty's Hessian, in the shape of theta."""
        return (self.alpha * self.design.scaling.coef_scale**2 * np.ones_like(theta.T)).T

    def compute_gradient(self, slope: Array) -> Array:
        """Return Z^T (w * slope)."""
        return self.design.multiply_transposed((slope.T * self.weights).T)

    def compute_hessian(self, curvature: Array, ridge: Array) -> Array:
        """Return Z^T diag(w * curvature) Z + diag(ridge), in blocks for a multiclass loss."""
        hessian = self.design.compute_hessian(self.weights, curvature)
        add_to_diagonal(hessian, ridge.ravel())
        return hessian

    def compute_lower_bound(self, theta: Array) -> float:
        """Return the dual value of Newton's predicted slopes, or zero if they are infeasible.

        Some predicted slopes can lie outside the conjugate's domain: on nearly separable data some
        predicted probabilities are negative. Those rows are linearised again at saturated scores,
        which changes the bound little because their slopes were near the domain's boundary.
        """
        scores, y = self.design.compute_scores(theta), self.y
        ridge = self.compute_ridge_diagonal(theta)
        if self.loss.is_residual_based:
            # Working on residuals avoids the cancellation in u f - loss*(u).
            scores, y = scores - y, np.zeros(len(y))
        expansion_scores = scores
        for _ in range(MAX_RELINEARISATIONS):
            slope, curvature = self.loss.compute_derivatives(expansion_scores, y)
            gradient = self.compute_gradient(slope) + ridge * theta
            factor = PSDFactor(self.compute_hessian(curvature, ridge))
            step = -factor.solve(gradient.ravel()).reshape(theta.shape)
            if np.abs(step).max() > MAX_NEWTON_STEP:
                break
            change = self.design.compute_scores(step)
            dual = slope + multiply_curvature(curvature, change)
            dual[self.weights == 0] = 0.0
            conjugates = self.loss.compute_conjugate(dual, y)
            if np.isfinite(conjugates).all():
                is_singular = factor.rank < theta.size
                return self._compute_dual_value(theta, step, scores, dual, conjugates, is_singular)
            expansion_scores = self.loss.move_infeasible_scores(
                expansion_scores, y, change, dual, np.isinf(conjugates)
            )
        return 0.0

    def _compute_dual_value(
        self,
        theta: Array,
        step: Array,
        scores: Array,
        dual: Array,
        conjugates: Array,
        is_singular: bool,
    ) -> float:
        """Return the Lagrangian at theta + step less its estimated errors, and at least zero.

        The Lagrangian's gradient r there (`dual_residual`) is zero in exact arithmetic. An entry
        within tolerance costs |r| (|step| + |theta|). A larger one costs |r| |step| plus r^2 / (2
        ridge), the further decrease along that coordinate; with no ridge, the bound is zero.
        """
        ridge, minimiser = self.compute_ridge_diagonal(theta), theta + step
        dual_residual = np.abs(self.compute_gradient(dual) + ridge * minimiser)
        dual_norm = np.sqrt(self.weights.sum() * np.sum(self.weights @ np.square(dual)))
        # The Lagrangian can be unbounded along a direction that the factorisation treated as null.
        # A ridge below the Hessian's rounding error leaves an equally small residual, so penalised
        # coordinates of a singular system get the tighter tolerance.
        tolerance = np.where(is_singular & (ridge > 0), EPSILON, DUAL_FEASIBILITY_TOLERANCE)
        is_infeasible = dual_residual > tolerance * (dual_norm + np.abs(ridge * theta))
        if not ridge[is_infeasible].all():
            return 0.0
        correction = np.sum(dual_residual[is_infeasible] ** 2 / ridge[is_infeasible]) / 2
        correction += np.sum(dual_residual * (np.abs(step) + ~is_infeasible * np.abs(theta)))
        summands: list[float] = [
            float(np.sum(self.weights @ (dual * scores))),
            -float(self.weights @ conjugates),
            np.vdot(ridge * theta, theta) / 2,
            -np.vdot(ridge * step, step) / 2,
        ]
        return max(
            float(np.sum(summands) - DUAL_VALUE_ROUNDING * np.abs(summands).sum() - correction), 0.0
        )

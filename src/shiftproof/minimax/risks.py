"""The risks of a linear model on K target distributions, with subsampled Hessians.

R_k = sum_i W_ik loss(z_i . theta, y_i) + alpha/2 |coef|^2, where W_ik is the weight of row z_i in
target k. The classes supply the derivatives, Newton solves and lower bounds that an interior-point
method needs. On many rows the Hessian is estimated by row-norm importance sampling.
An argument `weights` has one entry for each target; `row_weights` has one for each row.

References
----------
P. Xu, J. Yang, F. Roosta-Khorasani, C. Re and M. W. Mahoney (2016). Sub-sampled Newton methods with
non-uniform sampling. Advances in Neural Information Processing Systems 29.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from shiftproof.linalg.cholesky import PSDFactor, is_well_conditioned
from shiftproof.linalg.design import Design
from shiftproof.losses import Array, Loss
from shiftproof.minimax.interior_point import NewtonSolver, RiskDerivatives
from shiftproof.minimax.targets import Targets
from shiftproof.optimize.erm import EmpiricalRisk

# The subsample's rows per design column. They give a Hessian to about 5%, which barely slows
# Newton's method.
SUBSAMPLE_ROWS_PER_COLUMN = 400
# Subsampling saves time only if the sample is at least this many times the subsample's size.
MIN_SUBSAMPLING_RATIO = 3
# The inverse of a Hessian with a smaller diagonal entry could overflow in later products.
MIN_HESSIAN_DIAGONAL = 1e-100


@dataclass(frozen=True)
class LinearRisks:
    """The K risks, as functions of theta.ravel() for a theta of the given shape.

    With `squared_norms`, Hessians come from a subset of the rows. Risks, gradients and bounds never
    do, so a poor subset can slow the solver but cannot invalidate its certificate.
    """

    design: Design
    loss: Loss
    y: NDArray
    targets: Targets
    alpha: float
    shape: tuple[int, ...]
    squared_norms: Array | None = None

    def subsample_hessians(self) -> "LinearRisks":
        """Return the same risks with subsampled Hessians, or `self` if the rows are too few."""
        matrix = self.design.matrix
        if (
            self.design.n_rows
            < MIN_SUBSAMPLING_RATIO * SUBSAMPLE_ROWS_PER_COLUMN * self.design.size
        ):
            return self
        norms = (
            matrix.power(2).sum(axis=1) if sparse.issparse(matrix) else np.vecdot(matrix, matrix)
        )
        # Adding one gives a zero row a positive sampling probability.
        return replace(self, squared_norms=norms + 1)

    def mix_risks(self, weights: Array) -> EmpiricalRisk:
        """Return sum_k weights_k R_k, which is an ordinary weighted risk."""
        row_weights = self.targets.mix_weights(weights)
        return EmpiricalRisk(
            self.design, self.loss, self.y, row_weights, self.alpha * weights.sum()
        )

    def subsample_risk(self, weights: Array) -> tuple[EmpiricalRisk, NDArray | slice]:
        """Approximate `mix_risks` on a subsample, and return the subsample's row indices too.

        This is systematic sampling, with probabilities proportional to weight times squared norm
        and inverse-probability weights. The columns are standardised, so a row with a rare category
        has a large norm and a high probability.
        """
        mixed = self.mix_risks(weights)
        if self.squared_norms is None:
            return mixed, slice(None)
        probability = mixed.weights * self.squared_norms
        probability = np.minimum(
            probability * (SUBSAMPLE_ROWS_PER_COLUMN * self.design.size / probability.sum()), 1.0
        )
        cumulative_counts = np.floor(np.cumsum(probability))
        rows = np.flatnonzero(cumulative_counts != np.append(0.0, cumulative_counts[:-1]))
        row_weights = mixed.weights[rows] / probability[rows]
        return EmpiricalRisk(
            self.design.select_rows(rows), self.loss, self.y[rows], row_weights, mixed.alpha
        ), rows

    def evaluate_risks(self, point: Array) -> tuple[Array, RiskDerivatives]:
        """Return the K risks, and a function of `weights` that gives their derivatives.

        Those are the K gradients, as rows, and the Hessian of sum_k weights_k R_k, with the loss's
        curvature clipped from below.
        """
        theta = point.reshape(self.shape)
        scores = self.design.compute_scores(theta)
        losses = self.loss.compute_value(scores, self.y)
        penalty_gradient = (self.alpha * self.design.scaling.coef_scale**2 * theta.T).T.ravel()

        def compute_derivatives(weights: Array) -> tuple[Array, Array]:
            slopes, curvature = self.loss.compute_derivatives(scores, self.y)
            class_gradients = [
                self.targets.compute_gradients(self.design, row) for row in np.atleast_2d(slopes.T)
            ]
            gradients = (
                np.stack(class_gradients, axis=-1).reshape(len(weights), -1) + penalty_gradient
            )
            mixed, rows = self.subsample_risk(weights)
            curvature = self.loss.clip_curvature(
                slopes[rows], curvature[rows], losses[rows], mixed.y
            )
            return gradients, mixed.compute_hessian(curvature, mixed.compute_ridge_diagonal(theta))

        return self.targets.compute_means(
            losses
        ) + point @ penalty_gradient / 2, compute_derivatives

    def factor_newton_system(
        self, point: Array, hessian: Array, scatter_factor: Array
    ) -> NewtonSolver:
        """Return the map from g to -(hessian + F^T F)^-1 g, for F = `scatter_factor`.

        If `hessian` is singular, the step is restricted to the directions that its factorisation
        keeps.
        """
        # Near the optimum F^T F is so large that the Hessian's small eigenvalues would be lost in
        # the sum. The sum is therefore formed in a basis where the Hessian is the identity.
        if hessian.diagonal().min() > MIN_HESSIAN_DIAGONAL and is_well_conditioned(hessian):
            basis = lapack.dtrtri(lapack.dpotrf(hessian)[0])[0]
        else:
            basis = PSDFactor(hessian).compute_inverse_factor()
        scatter_factor = scatter_factor @ basis
        factor = PSDFactor(scatter_factor.T @ scatter_factor + np.eye(scatter_factor.shape[1]))
        return lambda gradient: -(basis @ factor.solve(gradient @ basis))

    def compute_lower_bound(self, point: Array, weights: Array) -> float:
        """Return a Fenchel dual bound on the infimum of sum_k weights_k R_k."""
        return self.mix_risks(weights).compute_lower_bound(point.reshape(self.shape))


class DenseQuadraticRisks(LinearRisks):
    """Squared error with W as a dense matrix, for small problems where call overhead dominates."""

    @cached_property
    def _weight_matrix(self) -> Array:
        return np.array([self.targets.mix_weights(unit) for unit in np.eye(len(self.targets))])

    @cached_property
    def _ridge(self) -> Array:
        return np.diag(self.alpha * self.design.scaling.coef_scale**2)

    def evaluate_risks(self, point: Array) -> tuple[Array, RiskDerivatives]:
        matrix, weight_matrix = self.design.matrix, self._weight_matrix
        residuals, penalty_gradient = matrix @ point - self.y, self._ridge @ point

        def compute_derivatives(weights: Array) -> tuple[Array, Array]:
            hessian = (
                matrix.T * (2 * weights @ weight_matrix)
            ) @ matrix + weights.sum() * self._ridge
            return (weight_matrix * (2 * residuals)) @ matrix + penalty_gradient, hessian

        return weight_matrix @ residuals**2 + point @ penalty_gradient / 2, compute_derivatives

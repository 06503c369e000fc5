"""The KKT system of a distributionally robust risk, for a primal-dual interior-point method.

The saddle-point problem is min_theta max_w E[w loss(theta)] + theta . ridge theta / 2, over
importance weights w >= 0 with E w = 1 that satisfy the inequalities g(w) <= 0 of an ambiguity set.
E is the mean over the rows under their sample weights, and ridge is a diagonal matrix.

A loss is one smooth piece or the maximum of two affine pieces. Each piece of each row has a dual
variable q, its piece weight, and a row's w is the sum of its q. With a threshold t, the multiplier
of E w = 1, the KKT conditions are

    piece + slack = t + multiplier . g'(w),       q >= 0,           slack >= 0,    q slack = 0,
    E[q gradient of piece] + ridge theta = 0,     multiplier >= 0,  g(w) <= 0,     E w = 1,

and multiplier . g(w) = 0. The worst-case mean need not be differentiable, and it is not for CVaR,
or where the largest losses tie.

Each row's variables are eliminated from Newton's equations (a Schur complement). That leaves theta
and the border variables: t, and at most one multiplier that all rows share. For a row with features
z, let D = dw / d loss, and let a = (slope z, -1, -g'(w)), where the last entry is present only with
a shared multiplier. The reduced Newton matrix is then

    E[D a a^T]  +  the Hessian of the Lagrangian in theta,

plus a diagonal entry for the shared multiplier. It costs one weighted Gram matrix, or one for each
pair of classes. The iteration itself is `optimize.interior_point.solver.minimise_conic`.

References
----------
A. Ben-Tal, D. den Hertog, A. De Waegenaere, B. Melenberg and G. Rennen (2013). Robust solutions of
optimization problems affected by uncertain probabilities. Management Science 59(2).

J. Nocedal and S. J. Wright (2006). Numerical Optimization, 2nd ed., chapter 19. Springer.
"""

import numpy as np

from shiftproof.divergence.constraints import WeightConstraint, compute_barrier_factors
from shiftproof.linalg.cholesky import PSDFactor
from shiftproof.linalg.design import sum_class_pairs
from shiftproof.linalg.matrices import EPSILON, iterate_chunks
from shiftproof.losses import Array
from shiftproof.optimize.erm import EmpiricalRisk
from shiftproof.optimize.interior_point.terms import InequalityTerm, SearchDirection

# `minimise_conic` keeps the complementarity above a fraction of a direction's
# `curvature_norm_squared`. This multiple of the KKT residuals is reported there, so that the
# barrier parameter does not fall much faster than they do.
RESIDUAL_WEIGHT = 0.2
# One Newton step solves the linear feasibility equations, and a second is iterative refinement.
N_FEASIBILITY_STEPS = 2
# After a step, the complementarity is at most this multiple of the previous optimality error. The
# value is empirical.
MAX_COMPLEMENTARITY_GROWTH = 2
# The lower bound divides by a row's weight, which must therefore be positive.
MIN_PIECE_WEIGHT = EPSILON**2


class SaddlePointTerm(InequalityTerm):
    """The saddle-point problem, with its objective divided by `objective_scale`.

    A term supplies its part of the Newton system to the iteration. `dual` holds the q and then the
    constraint's multipliers, `slack` the corresponding slacks, and `weights` their weights in the
    complementarity. On the central path, dual * slack is the barrier parameter times the
    inequality's entry in `_barrier_factors`.

    An iteration calls `add_hessian`, then `compute_gradient` and `compute_direction` in pairs, then
    `compute_remainder` until it accepts a length, and then `take_step` with that length.
    """

    def __init__(
        self,
        risk: EmpiricalRisk,
        constraint: WeightConstraint,
        theta: Array,
        objective_scale: float,
    ) -> None:
        self.risk, self.constraint = risk, constraint
        self.theta, self.objective_scale = theta, objective_scale
        self._sample_weights, self._ridge = (
            risk.weights,
            risk.compute_ridge_diagonal(theta) / objective_scale,
        )
        self._affine_pieces = (
            risk.loss.compute_pieces(risk.y) if risk.loss.is_piecewise_linear else None
        )
        self._scores = risk.design.compute_scores(theta)
        self._piece_values = self._evaluate_pieces(self._scores)
        self.weights = np.concatenate(
            [np.tile(self._sample_weights, len(self._piece_values)), constraint.weights]
        )
        self._barrier_factors = np.append(
            [compute_barrier_factors(self._sample_weights)] * len(self._piece_values),
            constraint.barrier_factors,
        )
        self.degree = float(self.weights @ self._barrier_factors)
        self.n_variables = theta.size + 1 + constraint.n_border_variables

    @property
    def importance(self) -> Array:
        """The current w."""
        return self._split_variables(self.dual)[0].sum(axis=0)

    def compute_feasible_piece_weights(self) -> Array:
        """Return the q of a piecewise-linear loss, corrected to stationarity in theta and E w = 1.

        The correction consists of Newton steps on those two residuals alone. A pseudo-inverse omits
        the directions of least curvature, since a long step along a face of optima would add
        rounding errors. The result is clipped to be positive.
        """
        assert self._affine_pieces is not None
        matrix, size = np.zeros((self.n_variables, self.n_variables)), self.theta.size
        self.add_hessian(matrix)
        system = PSDFactor(matrix)
        self._centring_residual = np.zeros(len(self.dual))
        self._importance_offset = self._residual_difference = np.zeros(len(self._sample_weights))
        piece_weights, theta = self._split_variables(self.dual)[0], self.theta
        for _ in range(N_FEASIBILITY_STEPS):
            kkt_residual = np.zeros(self.n_variables)
            kkt_residual[:size] = (
                self.risk.compute_gradient((piece_weights * self._affine_pieces[0]).sum(axis=0))
                / self.objective_scale
            )
            kkt_residual[:size] += self._ridge * theta
            kkt_residual[size] = 1 - self._sample_weights @ piece_weights.sum(axis=0)
            direction = self.compute_direction(-system.solve(kkt_residual))
            piece_weights = piece_weights + self._split_variables(direction.dual)[0]
            theta = theta + self._theta_step
        return np.maximum(piece_weights, MIN_PIECE_WEIGHT)

    def initialise_state(self, point: Array, target: float) -> None:
        """Start midway between w = 1 and the worst-case weights, with dual * slack centred."""
        worst = self.constraint.ball.compute_worst_mean(
            self._piece_values.max(axis=0), self._sample_weights
        )
        importance = (1 + worst.importance_weights) / 2
        piece_weights = importance[None]
        products, constraint_products = self._split_variables(target * self._barrier_factors)
        if self._affine_pieces is not None:
            # These fractions of w solve piece_0 + product / q_0 = piece_1 + product / q_1.
            scaled_difference = (
                (self._piece_values[0] - self._piece_values[1]) * importance / products[0]
            )
            smaller_fraction = 2 / (2 + abs(scaled_difference) + np.hypot(scaled_difference, 2))
            piece_weights = importance * np.where(
                [scaled_difference > 0, scaled_difference <= 0],
                1 - smaller_fraction,
                smaller_fraction,
            )
        constraint_slack = self.constraint.compute_slack(importance)
        self.dual = np.append(piece_weights, constraint_products / constraint_slack)
        self.slack = np.append(products / piece_weights, constraint_slack)
        self.constraint.linearise_constraint(
            importance, constraint_slack, constraint_products / constraint_slack
        )
        thresholds = self._piece_values + products / piece_weights - self.constraint.gradient
        self._threshold = float(self._sample_weights @ (piece_weights * thresholds).sum(axis=0))

    def add_hessian(self, matrix: Array) -> None:
        """Linearise the KKT conditions, and store the reduced Newton matrix in a zero `matrix`."""
        piece_weights, multiplier = self._split_variables(self.dual)
        slack, constraint_slack = self._split_variables(self.slack)
        design, constraint = self.risk.design, self.constraint
        sample_weights, size = self._sample_weights, self.theta.size
        self._importance = importance = self.importance
        constraint.linearise_constraint(importance, constraint_slack, multiplier)
        self._residual = self._piece_values + slack - (self._threshold + constraint.gradient)
        residual_norm = (
            sample_weights @ np.abs(piece_weights * self._residual).sum(axis=0)
            + constraint.violation
        )
        self._residual_norm = max(residual_norm - constraint.rounding_error, 0.0)
        self.value = float(sample_weights @ (piece_weights * self._piece_values).sum(axis=0))
        self.value += float(np.vdot(self.theta, self._ridge * self.theta)) / 2

        # `_barrier_weights` is the derivative of each q in its piece's value. `_sensitivity` is D,
        # that of a row's w in its loss, with the constraint's curvature included.
        self._barrier_weights = piece_weights / slack
        total = self._barrier_weights.sum(axis=0)
        self._barrier_fractions = self._barrier_weights / total
        self._sensitivity = 1 / (1 / total + constraint.hessian_diagonal)
        if self._affine_pieces is None:
            # A multiclass loss returns its curvature diag(p) - p p^T as the probabilities p.
            slope, curvature = self.risk.loss.compute_derivatives(self._scores, self.risk.y)
            self._slope = slope.T / self.objective_scale
            self._weighted_slope = importance * self._slope
            curvature_weights = importance / self.objective_scale
        else:
            slopes = self._affine_pieces[0] / self.objective_scale
            self._slope = (self._barrier_fractions * slopes).sum(0)
            self._weighted_slope = (piece_weights * slopes).sum(0)
            # At a fixed w, weight moves between the two pieces at the rate `_exchange_sensitivity`
            # times the change in their difference.
            self._slope_difference = slopes[0] - slopes[1]
            self._exchange_sensitivity = self._barrier_weights[0] * self._barrier_fractions[1]
            curvature, curvature_weights = self._slope_difference**2, self._exchange_sensitivity
        self._curvature_weights, self._curvature = sample_weights * curvature_weights, curvature
        weighted_sensitivity = sample_weights * self._sensitivity
        if curvature.ndim == 1:
            block = design.compute_gram(
                self._curvature_weights * curvature + weighted_sensitivity * self._slope**2
            )
        else:
            block = self._assemble_multiclass_block(weighted_sensitivity)
        self._border_columns = np.array([np.ones(len(sample_weights)), *constraint.border_columns])
        matrix[:size, :size] += block + np.diag(self._ridge.ravel())
        for index, column in enumerate(self._border_columns, size):
            cross = -design.multiply_transposed(
                (weighted_sensitivity * column * self._slope).T
            ).ravel()
            matrix[index, :size] = matrix[:size, index] = cross
        matrix[size:, size:] += (
            self._border_columns * weighted_sensitivity
        ) @ self._border_columns.T
        # Without a shared multiplier the last entry is that of t, and `border_diagonal` is zero.
        matrix[-1, -1] += constraint.border_diagonal

    def project_hessian(self, directions: Array) -> Array:
        """Return directions^T H directions from the rows, to resolve small eigenvalues."""
        size, n_directions = self.theta.size, directions.shape[1]
        theta_directions, border_directions = directions[:size], directions[size:]
        total = (theta_directions.T * self._ridge.ravel()) @ theta_directions
        last_row = border_directions[-1]
        total += self.constraint.border_diagonal * np.outer(last_row, last_row)
        by_class = theta_directions.reshape(len(self.theta), -1)
        for rows in iterate_chunks(len(self._sample_weights), by_class.shape[1]):
            scores = self.risk.design.select_rows(rows).compute_scores(by_class)
            scores = scores.reshape(len(scores), -1, n_directions)
            projected_rows = np.einsum("cn,ncd->nd", np.atleast_2d(self._slope)[:, rows], scores)
            projected_rows -= self._border_columns[:, rows].T @ border_directions
            total += (
                projected_rows.T * (self._sample_weights[rows] * self._sensitivity[rows])
            ) @ projected_rows
            curvature = self._curvature[rows].reshape(len(scores), -1, 1)
            if self.theta.ndim == 2:
                scores = scores - (curvature * scores).sum(axis=1, keepdims=True)
            factor = (
                np.sqrt(self._curvature_weights[rows, None, None] * curvature) * scores
            ).reshape(-1, n_directions)
            total += factor.T @ factor
        return total

    def compute_gradient(self, target: float, predicted: SearchDirection | None) -> Array:
        """Return the reduced KKT residual at the barrier parameter `target`."""
        self._centring_residual = (
            self._compute_dual_target(target * self._barrier_factors, predicted) - self.dual
        )
        centring_residual, multiplier_residual = self._split_variables(self._centring_residual)
        shifted_residual = self._residual + centring_residual / self._barrier_weights
        shift, constraint_gradient = self.constraint.compute_dual_gradient(multiplier_residual)
        # The change in w if theta and the border variables do not move.
        self._importance_offset = self._sensitivity * (
            (self._barrier_fractions * shifted_residual).sum(axis=0) - shift
        )
        weighted_slope = self._weighted_slope + self._importance_offset * self._slope
        if self._affine_pieces is not None:
            self._residual_difference = shifted_residual[0] - shifted_residual[1]
            weighted_slope += (
                self._exchange_sensitivity * self._slope_difference * self._residual_difference
            )
        theta_gradient = self.risk.compute_gradient(weighted_slope.T) + self._ridge * self.theta
        border_gradient = -self._border_columns @ (self._sample_weights * self._importance_offset)
        border_gradient[0] += 1 - self._sample_weights @ self._importance
        border_gradient[-1] += constraint_gradient
        return np.concatenate([theta_gradient.ravel(), border_gradient])

    def compute_direction(self, step: Array) -> SearchDirection:
        """Recover the eliminated steps in q and the slacks, by back-substitution."""
        size = self.theta.size
        self._theta_step = step[:size].reshape(self.theta.shape)
        if self._theta_step.ndim == 2:
            # A shift common to all classes changes no loss, and is kept at zero.
            self._theta_step = self._theta_step - self._theta_step.mean(axis=1, keepdims=True)
        self._score_change = self.risk.design.compute_scores(self._theta_step)
        self._loss_change = np.atleast_2d(self._slope * self._score_change.T).sum(axis=0)
        importance_step = self._importance_offset + self._sensitivity * (
            self._loss_change - step[size:] @ self._border_columns
        )
        weight_steps = self._barrier_fractions * importance_step
        if self._affine_pieces is not None:
            exchange = self._exchange_sensitivity * (
                self._slope_difference * self._score_change + self._residual_difference
            )
            weight_steps += [exchange, -exchange]
        centring_residual, multiplier_residual = self._split_variables(self._centring_residual)
        constraint_slack_step, multiplier_direction = self.constraint.compute_direction(
            multiplier_residual, importance_step, step[size + 1 :]
        )
        # The Lagrangian's derivative along the step measures the stationarity residual in theta.
        directional_derivative = np.vdot(
            self._weighted_slope * self._sample_weights, self._score_change.T
        )
        directional_derivative += np.vdot(self._ridge * self.theta, self._theta_step)
        return SearchDirection(
            step,
            np.concatenate(
                [*(centring_residual - weight_steps) / self._barrier_weights, constraint_slack_step]
            ),
            np.concatenate([*weight_steps, multiplier_direction]),
            curvature_norm_squared=RESIDUAL_WEIGHT
            * (self._residual_norm + abs(float(directional_derivative))),
        )

    def compute_remainder(self, direction: SearchDirection, length: float) -> float:
        """Return 0 to accept the step length, or inf to reject it, as the line search's remainder.

        The linearisation error must be at most `length` times the current optimality error, the sum
        of the complementarity and the KKT residuals. The complementarity's growth is also limited.
        """
        piece_weights, multiplier = self._split_variables(self.dual + length * direction.dual)
        self._trial_values = self._evaluate_pieces(self._scores + length * self._score_change)
        error = self.constraint.compute_remainder(piece_weights.sum(axis=0), multiplier)
        if self._affine_pieces is None:
            remainders = self._trial_values - self._piece_values - length * self._loss_change
            error += self._sample_weights @ (piece_weights * remainders)[0]
        optimality_error = self.compute_complementarity() + self._residual_norm
        is_accurate = error <= length * optimality_error
        limit = MAX_COMPLEMENTARITY_GROWTH * optimality_error
        is_accepted = is_accurate and self.compute_complementarity(direction, length) <= limit
        return 0.0 if is_accepted else np.inf

    def take_step(self, direction: SearchDirection, length: float) -> None:
        super().take_step(direction, length)
        self.theta = self.theta + length * self._theta_step
        self._scores = self._scores + length * self._score_change
        self._piece_values = self._trial_values
        self._threshold += length * direction.step[self.theta.size]

    def _split_variables(self, values: Array) -> tuple[Array, Array]:
        """Return the pieces' entries, of shape (n_pieces, n_rows), and the constraint's entries."""
        n_entries = self._piece_values.size
        return values[:n_entries].reshape(self._piece_values.shape), values[n_entries:]

    def _evaluate_pieces(self, scores: Array) -> Array:
        if self._affine_pieces is None:
            return self.risk.loss.compute_value(scores, self.risk.y)[None] / self.objective_scale
        return (self._affine_pieces[0] * scores + self._affine_pieces[1]) / self.objective_scale

    def _assemble_multiclass_block(self, weighted_sensitivity: Array) -> Array:
        """Return the theta block of the Newton matrix for the multinomial loss.

        A sample with class probabilities p contributes, in its scores, the matrix curvature_weight
        (diag p - p p^T) + weighted_sensitivity slope slope^T. The rows of that matrix sum to zero,
        so its off-diagonal entries determine it.
        """

        def compute_pair_block(first: int, second: int) -> Array:
            return self.risk.design.compute_gram(
                self._curvature_weights * self._curvature[:, first] * self._curvature[:, second]
                - weighted_sensitivity * self._slope[first] * self._slope[second]
            )

        return sum_class_pairs(compute_pair_block, len(self._slope))

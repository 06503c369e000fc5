"""Conic constraints for a primal-dual interior-point method, with Nesterov-Todd scaling.

Each class keeps the slack G z + offset, for the variables z and a matrix G, in the non-negative
orthant or a second-order cone. With the scaling W, which is diag(sqrt(slack / dual)) for the
orthant, the linearised complementarity condition gives

    slack step = G step,    dual + dual step = u - W^-2 slack step.

u (`_dual_target`) is the dual after a full step at a constant slack. Eliminating both steps leaves
G^T W^-2 G in the Newton matrix and -G^T u in the gradient; the orthant also weights its rows by
`weights`. `add_hessian` computes W and `compute_gradient` u, so they must precede
`compute_direction`, in that order.

`target` is the barrier parameter, and slack . dual = `degree` * `target` on the central path.
`predicted` is the affine-scaling direction, for Mehrotra's second-order correction to u.

References
----------
Yu. E. Nesterov and M. J. Todd (1997). Self-scaled barriers and interior-point methods for convex
programming. Mathematics of Operations Research 22(1).

F. Alizadeh and D. Goldfarb (2003). Second-order cone programming. Mathematical Programming 95(1).
"""

import math
from functools import partial

import numpy as np
from scipy.linalg import blas

from shiftproof.linalg.matrices import EPSILON, Matrix, scale_rows, to_dense
from shiftproof.losses import Array
from shiftproof.optimize.interior_point.terms import InequalityTerm, SearchDirection, Term

# The weight of a cone's barrier, relative to a total of one for the data rows' barriers. A larger
# weight biases the central path towards zero coefficients. The value is empirical.
CONE_BARRIER_WEIGHT = 0.03
# The relative margin that keeps a vector strictly inside a second-order cone despite rounding.
INTERIOR_MARGIN = 4 * EPSILON


class Orthant(InequalityTerm):
    """The constraint G z >= 0, whose m rows have `weights` 1 / m and multipliers dual / m."""

    degree = CONE_BARRIER_WEIGHT

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self.weights = np.full(matrix.shape[0], 1 / matrix.shape[0])

    def initialise_state(self, point: Array, target: float) -> None:
        self.slack = self._matrix @ point
        self.dual = target / self.slack

    def add_hessian(self, matrix: Array) -> None:
        self._barrier_weights = self.dual / self.slack
        matrix += to_dense(
            self._matrix.T @ scale_rows(self._matrix, self.weights * self._barrier_weights)
        )

    def project_hessian(self, directions: Array) -> Array:
        factor = scale_rows(
            self._matrix @ directions, np.sqrt(self.weights * self._barrier_weights)
        )
        return factor.T @ factor

    def compute_gradient(self, target: float, predicted: SearchDirection | None) -> Array:
        self._dual_target = self._compute_dual_target(self.degree * target, predicted)
        return -(self.weights * self._dual_target) @ self._matrix

    def compute_direction(self, step: Array) -> SearchDirection:
        slack = self._matrix @ step
        return SearchDirection(
            step, slack, self._dual_target - self.dual - self._barrier_weights * slack
        )

    def compute_dual_gradient(self) -> Array:
        """Return G^T (weights * dual), which at the optimum balances the other gradients."""
        return (self.weights * self.dual) @ self._matrix


class SecondOrderCone(Term):
    """The constraint s_0 >= |s_1:|_2 on s = G z + offset, whose head is s_0 and tail s_1:.

    The Nesterov-Todd scaling W satisfies W dual = W^-1 slack = `_scaled_point`. It is
    `_scaling_factor` times the hyperbolic rotation that takes (1, 0, ..., 0) to `_scaling_point`.
    With J = diag(1, -1, ..., -1), the rotation to v = J `_scaling_point` (`_reflected_point`) is
    its inverse, and W^-2 = (2 v v^T - J) / `_scaling_factor`^2.
    """

    degree = CONE_BARRIER_WEIGHT

    def __init__(self, matrix: Matrix, offset: Array | float = 0.0) -> None:
        self._matrix, self._offset = matrix, offset
        self._signs = np.append(1.0, -np.ones(matrix.shape[0] - 1))
        self._quadratic_form = to_dense(matrix.T @ scale_rows(matrix, self._signs))

    def initialise_state(self, point: Array, target: float) -> None:
        self.slack = self._matrix @ point + self._offset
        self.dual = target * self._signs * self.slack / _compute_lorentz_norm(self.slack) ** 2

    def add_hessian(self, matrix: Array) -> None:
        slack_norm, dual_norm = _compute_lorentz_norm(self.slack), _compute_lorentz_norm(self.dual)
        slack, dual = self.slack / slack_norm, self.dual / dual_norm
        self._inverse_rotations = (self._signs * slack, slack_norm), (self._signs * dual, dual_norm)
        self._scaling_point = (slack + self._inverse_rotations[1][0]) / math.sqrt(
            2 + 2 * max(slack @ dual, 1.0)
        )
        self._reflected_point = self._signs * self._scaling_point
        self._scaling_factor = math.sqrt(slack_norm / dual_norm)
        self._scaled_point = self._scaling_factor * _rotate_hyperbolic(
            self._scaling_point, self.dual
        )
        self._determinant = slack_norm * dual_norm
        rank_one_factor = self._reflected_point @ self._matrix
        matrix += (
            np.outer(2 * rank_one_factor, rank_one_factor) - self._quadratic_form
        ) / self._scaling_factor**2

    def project_hessian(self, directions: Array) -> Array:
        factor = np.apply_along_axis(
            partial(_rotate_hyperbolic, self._reflected_point), 0, self._matrix @ directions
        )
        return factor.T @ factor / self._scaling_factor**2

    def compute_gradient(self, target: float, predicted: SearchDirection | None) -> Array:
        """Return -G^T u, where W u solves `_scaled_point` o (W u) = r.

        The Jordan product is a o b = (a . b, a_0 b_1: + b_0 a_1:). r is (degree * target, 0, ...,
        0), less (W^-1 slack step) o (W dual step) for the steps of `predicted`.
        """
        self._dual_target = np.zeros(len(self.slack))
        if predicted is not None:
            scaled_slack_step = _rotate_hyperbolic(self._reflected_point, predicted.slack)
            scaled_dual_step = _rotate_hyperbolic(self._scaling_point, predicted.dual)
            self._dual_target -= (
                scaled_slack_step[0] * scaled_dual_step + scaled_dual_step[0] * scaled_slack_step
            )
            self._dual_target[0] = -scaled_slack_step @ scaled_dual_step
        self._dual_target[0] += self.degree * target
        # Undo the Jordan product with the scaled point, then the scaling.
        head = (self._signs * self._scaled_point) @ self._dual_target / self._determinant
        quotient = (self._dual_target - head * self._scaled_point) / self._scaled_point[0]
        quotient[0] = head
        self._dual_target = (
            _rotate_hyperbolic(self._reflected_point, quotient) / self._scaling_factor
        )
        return -self._dual_target @ self._matrix

    def compute_direction(self, step: Array) -> SearchDirection:
        slack = self._matrix @ step
        dual_decrease = (
            2 * (self._reflected_point @ slack) * self._reflected_point - self._signs * slack
        ) / self._scaling_factor**2
        return SearchDirection(step, slack, self._dual_target - self.dual - dual_decrease)

    def compute_dual_gradient(self) -> Array:
        """Return G^T dual, which at the optimum balances the other gradients."""
        return self.dual @ self._matrix

    def compute_complementarity(
        self, direction: SearchDirection | None = None, length: float = 0.0
    ) -> float:
        if direction is None:
            return float(self.slack @ self.dual)
        return float(
            (self.slack + length * direction.slack) @ (self.dual + length * direction.dual)
        )

    def compute_max_step(self, direction: SearchDirection) -> float:
        # After the rotation that takes a point to lorentz_norm * (1, 0, ..., 0), the step to the
        # boundary is lorentz_norm / (|change_1:| - change_0).
        max_rate = 0.0
        for (axis, lorentz_norm), change in zip(
            self._inverse_rotations, (direction.slack, direction.dual), strict=True
        ):
            rotated = _rotate_hyperbolic(axis, change)
            max_rate = max(max_rate, (_compute_tail_norm(rotated) - rotated[0]) / lorentz_norm)
        return 1 / max_rate if max_rate > 0 else np.inf

    def take_step(self, direction: SearchDirection, length: float) -> None:
        self.slack = _restore_interior(self.slack + length * direction.slack)
        self.dual = _restore_interior(self.dual + length * direction.dual)


class RotatedCone(SecondOrderCone):
    """4 a c >= b^2 with a, c >= 0, where (a, b, c) are three entries of z from index `first`.

    It is the cone k c + a / k >= |(b, k c - a / k)| for every k > 0. A new k after each step
    zeroes the last entry, and so avoids cancellation when a and c differ in magnitude.
    """

    def __init__(self, first: int, size: int) -> None:
        matrix = np.zeros((3, size))
        matrix[:, first : first + 3] = [[1, 0, 1], [0, 1, 0], [-1, 0, 1]]
        self._first = first
        super().__init__(matrix)

    def take_step(self, direction: SearchDirection, length: float) -> None:
        """Take the step, then change k in G, the slack and the dual, preserving slack . dual."""
        super().take_step(direction, length)
        ratio = math.sqrt((self.slack[0] - self.slack[2]) / (self.slack[0] + self.slack[2]))
        self._matrix[::2, self._first] /= ratio
        self._matrix[::2, self._first + 2] *= ratio
        for vector, factor in (self.slack, ratio), (self.dual, 1 / ratio):
            plus, minus = (vector[0] + vector[2]) * factor, (vector[0] - vector[2]) / factor
            vector[::2] = (plus + minus) / 2, (plus - minus) / 2
            _restore_interior(vector)


def _restore_interior(vector: Array) -> Array:
    """Move a vector that rounding has put on the boundary back into the cone."""
    vector[0] = max(vector[0], _compute_tail_norm(vector) * (1 + INTERIOR_MARGIN))
    return vector


def _compute_tail_norm(vector: Array) -> float:
    return blas.dnrm2(vector, offx=1, n=len(vector) - 1)


def _compute_lorentz_norm(vector: Array) -> float:
    """Return sqrt(v^T J v)."""
    head, tail = float(vector[0]), _compute_tail_norm(vector)
    return math.sqrt((head - tail) * (head + tail))


def _rotate_hyperbolic(axis: Array, vector: Array) -> Array:
    """Apply to `vector` the hyperbolic rotation that takes (1, 0, ..., 0) to `axis`."""
    inner_product = blas.ddot(axis, vector)
    rotated = blas.daxpy(
        axis, vector.copy(), a=(inner_product + vector.item(0)) / (1 + axis.item(0))
    )
    rotated[0] = inner_product
    return rotated

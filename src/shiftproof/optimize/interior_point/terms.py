"""The terms of a convex program, as the interface to a primal-dual interior-point method.

A term is a summand of the objective, a constraint on the variables z (`point`), or both. A
constraint keeps a slack and a dual inside a cone. Each term eliminates its slack and dual steps
from Newton's equations, which leaves a matrix H and a vector g. The step in z then solves

    (sum of the terms' H) step = -(linear cost + sum of the terms' g).

`target` is the barrier parameter: on the central path, a term's complementarity slack . dual is
`degree` * `target`. `predicted` is the affine-scaling direction (the Newton direction for a zero
`target`), from which Mehrotra's second-order correction is computed; None omits it.

References
----------
S. J. Wright (1997). Primal-Dual Interior-Point Methods. SIAM.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from shiftproof.linalg.matrices import EPSILON, add_to_diagonal
from shiftproof.losses import Array
from shiftproof.optimize.interior_point.step_rules import compute_max_step
from shiftproof.optimize.newton import Derivatives, Objective

# The rounding error of an assembled Hessian, relative to its diagonal.
HESSIAN_ROUNDING = 4 * EPSILON


@dataclass(frozen=True)
class SearchDirection:
    """A Newton step, with the changes that it makes to one term's slack and dual.

    `curvature_norm_squared` is step^T H step, for the Hessian H of the term's smooth part.
    """

    step: Array
    slack: Array
    dual: Array
    curvature_norm_squared: float = 0.0


class Term(ABC):
    """A summand of the objective, a conic constraint, or both.

    The methods share cached state, so their order matters. After `initialise_state`, each iteration
    calls (1) `add_hessian`, and optionally `project_hessian`; (2) `compute_gradient` and then
    `compute_direction`, for each right-hand side; (3) `compute_remainder` for each trial length;
    (4) `take_step`, with the last direction and the last trial length.
    """

    value = 0.0  # The term's part of the objective.
    degree = 0.0  # Its complementarity on the central path, over the barrier parameter.

    @abstractmethod
    def initialise_state(self, point: Array, target: float) -> None:
        """Set slacks and duals at a strictly feasible point, with products of order `target`."""

    @abstractmethod
    def add_hessian(self, matrix: Array) -> None:
        """Linearise at the current iterate, and add the term's H to `matrix` in place."""

    @abstractmethod
    def compute_gradient(self, target: float, predicted: SearchDirection | None) -> Array:
        """Return the term's g for the barrier parameter `target`."""

    @abstractmethod
    def compute_direction(self, step: Array) -> SearchDirection:
        """Recover the slack and dual steps, given the step for the last `compute_gradient`."""

    @abstractmethod
    def take_step(self, direction: SearchDirection, length: float) -> None:
        """Update the state by `length` times the direction."""

    def project_hessian(self, directions: Array) -> Array:
        """Return D^T H D, for D = `directions` and the term's part H of the Newton matrix.

        A subclass that has a factor F of H = F^T F overrides this, to resolve small eigenvalues.
        """
        hessian = np.zeros((len(directions), len(directions)))
        self.add_hessian(hessian)
        # Adding the rounding error to the diagonal keeps the result positive semi-definite.
        add_to_diagonal(hessian, relative=HESSIAN_ROUNDING)
        return directions.T @ hessian @ directions

    def compute_complementarity(
        self, direction: SearchDirection | None = None, length: float = 0.0
    ) -> float:
        """Return slack . dual, now or after a step of `length` along `direction`."""
        return 0.0

    def compute_max_step(self, direction: SearchDirection) -> float:
        """Return the step length at which a slack or a dual reaches the boundary of its cone."""
        return np.inf

    def compute_remainder(self, direction: SearchDirection, length: float) -> float:
        """Return the first-order Taylor remainder of the value, for a step of this length."""
        return 0.0


class SmoothTerm(Term):
    """A smooth convex function of the point's first `size` entries."""

    def __init__(self, objective: Objective, size: int) -> None:
        self._objective, self._size = objective, size

    def initialise_state(self, point: Array, target: float) -> None:
        self.point = point
        self._store_evaluation(*self._objective(point[: self._size]))

    def add_hessian(self, matrix: Array) -> None:
        matrix[: self._size, : self._size] += self._hessian

    def compute_gradient(self, target: float, predicted: SearchDirection | None) -> Array:
        return self._gradient

    def compute_direction(self, step: Array) -> SearchDirection:
        smooth_step = step[: self._size]
        return SearchDirection(
            step, np.empty(0), np.empty(0), float(smooth_step @ self._hessian @ smooth_step)
        )

    def compute_remainder(self, direction: SearchDirection, length: float) -> float:
        self._trial = self._objective((self.point + length * direction.step)[: self._size])
        return self._trial[0] - self.value - length * float(self._gradient @ direction.step)

    def take_step(self, direction: SearchDirection, length: float) -> None:
        self.point = self.point + length * direction.step
        self._store_evaluation(*self._trial)

    def _store_evaluation(self, value: float, derivatives: Derivatives) -> None:
        self.value, self._gradient = value, np.zeros(len(self.point))
        self._gradient[: self._size], self._hessian = derivatives()


class ProximalTerm(Term):
    """The regulariser mu |z - centre|^2 / (2 + 2 |centre|^2), for the barrier parameter mu.

    If the set of optima is unbounded, as for the hinge loss with a category that has one class, the
    barrier problem has no minimiser and the iterates diverge. This term keeps them bounded. It
    changes only the Newton system: its `value` is zero.
    """

    # The term is zero until the barrier parameter falls below this empirical threshold.
    # That iterate is the centre.
    ACTIVATION_THRESHOLD = 1e-7

    def initialise_state(self, point: Array, target: float) -> None:
        self._point, self._centre, self._barrier_parameter = point, point, target
        self._is_centre_fixed = False

    def add_hessian(self, matrix: Array) -> None:
        self._proximal_weight = self._is_centre_fixed / (1 + self._centre @ self._centre)
        add_to_diagonal(matrix, self._proximal_weight * self._barrier_parameter)

    def compute_gradient(self, target: float, predicted: SearchDirection | None) -> Array:
        self._next_barrier_parameter = target
        return self._proximal_weight * target * (self._point - self._centre)

    def compute_direction(self, step: Array) -> SearchDirection:
        return SearchDirection(step, np.empty(0), np.empty(0))

    def take_step(self, direction: SearchDirection, length: float) -> None:
        self._point = self._point + length * direction.step
        self._barrier_parameter += length * (self._next_barrier_parameter - self._barrier_parameter)
        if not self._is_centre_fixed:
            self._centre, self._is_centre_fixed = (
                self._point,
                self._barrier_parameter < self.ACTIVATION_THRESHOLD,
            )


class InequalityTerm(Term):
    """Scalar inequalities slack >= 0, with multipliers `weights` * `dual`.

    `weights` runs along the last axis of `slack` and `dual`, and also weights the complementarity.
    """

    slack: Array
    dual: Array
    weights: Array

    def compute_complementarity(
        self, direction: SearchDirection | None = None, length: float = 0.0
    ) -> float:
        if direction is None:
            products = self.slack * self.dual
        else:
            products = (self.slack + length * direction.slack) * (
                self.dual + length * direction.dual
            )
        return float((products @ self.weights).sum())

    def compute_max_step(self, direction: SearchDirection) -> float:
        return min(
            compute_max_step(self.slack, direction.slack),
            compute_max_step(self.dual, direction.dual),
        )

    def take_step(self, direction: SearchDirection, length: float) -> None:
        self.slack = self.slack + length * direction.slack
        self.dual = self.dual + length * direction.dual

    def _compute_dual_target(self, target: float, predicted: SearchDirection | None) -> Array:
        """Return the duals after a full step, if the slacks did not change."""
        product = target if predicted is None else target - predicted.slack * predicted.dual
        return product / self.slack

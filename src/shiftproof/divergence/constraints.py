"""An ambiguity set's inequalities, linearised for a primal-dual interior-point method.

The variables are importance weights w (`importance`), one for each row. E is the mean under p
(`probabilities`), the sample weights scaled to sum to one. Inequality j is g_j(w) + slack_j = 0
with slack_j >= 0, and adds weights_j multiplier_j g_j(w) to the Lagrangian. On the central path,
multiplier_j slack_j is the barrier parameter times barrier_factors_j, so the coefficient of its
logarithmic barrier, its barrier weight, is weights_j barrier_factors_j.

`gradient` is the derivative of those Lagrangian summands in each w_i, divided by p_i. A Newton step
changes it by

    hessian_diagonal * importance_step + shift + border_step . border_columns.

`multiplier_step` is the change in a multiplier that the central path requires at a constant slack.
The multipliers of bounds on single w_i are eliminated, which gives shift = multiplier_step. For a
constraint on all of w, weights * multiplier remains as a border variable: an extra row and column
of the Newton matrix. With the `border_gradient` of `compute_dual_gradient`, its equation is

    E[border_column * importance_step] - border_diagonal * border_step = border_gradient.

References
----------
J. Nocedal and S. J. Wright (2006). Numerical Optimization, 2nd ed., chapter 19. Springer.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from shiftproof.linalg.matrices import EPSILON
from shiftproof.losses import Array

if TYPE_CHECKING:
    from shiftproof.divergence.ambiguity_sets import CressieReadBall, CVaRBall, DivergenceBall

# A row's barrier weight is at least this empirical fraction of the mean probability. With a smaller
# one, its w would stay so near its bounds that every step would be short.
MIN_RELATIVE_BARRIER_WEIGHT = 0.1
# The barrier of w <= bound is weighted by this power of the bound. With equal barriers on both
# sides, the analytic centre is bound / 2, far above the mean weight of 1, and a small tail takes
# hundreds of iterations. Any exponent from 1/2 to 1 avoids that.
UPPER_BARRIER_EXPONENT = 0.75


def compute_barrier_factors(probabilities: Array) -> Array:
    """Return the ratio of each row's barrier weight to its probability.

    It is 1 except for rows of very small probability, so a sample weight of k equals k copies.
    """
    return np.maximum(MIN_RELATIVE_BARRIER_WEIGHT * probabilities.mean() / probabilities, 1.0)


class WeightConstraint(ABC):
    """The inequalities g(w) <= 0 of one ambiguity set.

    Each iteration calls `linearise_constraint` once, and then `compute_dual_gradient` and
    `compute_direction` for each right-hand side.
    """

    ball: "DivergenceBall"
    weights: Array  # Each inequality's weight in the Lagrangian.
    barrier_factors: Array | float = 1.0  # Barrier weights divided by `weights`.
    n_border_variables: int

    gradient: Array
    hessian_diagonal: Array
    border_columns: list[Array]
    border_diagonal: float = 0.0  # The border variable's diagonal entry in the Newton matrix.
    violation: float = 0.0  # weights * multiplier * |slack + g(w)|.
    rounding_error: float = 0.0  # The error in `gradient` that comes from rounding w.

    @abstractmethod
    def compute_slack(self, importance: Array) -> Array:
        """Return -g(w) for each inequality."""

    @abstractmethod
    def linearise_constraint(self, importance: Array, slack: Array, multiplier: Array) -> None:
        """Set `gradient`, `hessian_diagonal` and the border terms at this iterate."""

    @abstractmethod
    def compute_dual_gradient(self, multiplier_step: Array) -> tuple[Array | float, float]:
        """Return (shift, border_gradient), each zero if the constraint has no such part."""

    @abstractmethod
    def compute_direction(
        self, multiplier_step: Array, importance_step: Array, border_step: Array
    ) -> tuple[Array, Array]:
        """Return the changes of slack and multiplier, from those of w and the border variable."""

    def compute_remainder(self, importance: Array, multiplier: Array) -> float:
        """Return weights * multiplier times the error of the last linearisation of g."""
        return 0.0


class UpperBoundConstraint(WeightConstraint):
    """w_i <= 1 / tail, one inequality for each row."""

    n_border_variables = 0

    def __init__(self, ball: "CVaRBall", probabilities: Array) -> None:
        self.ball, self._bound = ball, 1 / ball.tail
        self.weights, self.border_columns = probabilities, []
        self.barrier_factors = (
            compute_barrier_factors(probabilities) * self._bound**UPPER_BARRIER_EXPONENT
        )

    def compute_slack(self, importance: Array) -> Array:
        return self._bound - importance

    def linearise_constraint(self, importance: Array, slack: Array, multiplier: Array) -> None:
        self.gradient, self.hessian_diagonal = multiplier, multiplier / slack

    def compute_dual_gradient(self, multiplier_step: Array) -> tuple[Array, float]:
        return multiplier_step, 0.0

    def compute_direction(
        self, multiplier_step: Array, importance_step: Array, border_step: Array
    ) -> tuple[Array, Array]:
        return -importance_step, multiplier_step + self.hessian_diagonal * importance_step


class DivergenceConstraint(WeightConstraint):
    """E phi(w) <= radius, for the ball's generator phi. Its multiplier is the border variable."""

    ball: "CressieReadBall"
    n_border_variables = 1

    def __init__(self, ball: "CressieReadBall", probabilities: Array) -> None:
        self.ball, self._probabilities = ball, probabilities
        # A small ball adds O(sqrt(radius)) to the objective, so its weight is of that order.
        self._lagrangian_weight = min(ball.radius**0.5, 1.0)
        self.weights = np.array([self._lagrangian_weight])

    def compute_slack(self, importance: Array) -> Array:
        return np.array(
            [self.ball.radius - self.ball.compute_divergence(importance, self._probabilities)]
        )

    def linearise_constraint(self, importance: Array, slack: Array, multiplier: Array) -> None:
        self._importance, self._slope = importance, self.ball.compute_slope(importance)
        self._exact_slack = self.compute_slack(importance)[0]
        self._slack_residual = self._exact_slack - slack[0]
        scaled_multiplier = self._lagrangian_weight * multiplier[0]
        self.gradient = scaled_multiplier * self._slope
        self.hessian_diagonal = scaled_multiplier * importance ** (self.ball.k - 2)
        self.border_columns, self.border_diagonal = [self._slope], slack[0] / scaled_multiplier
        self.violation = scaled_multiplier * abs(self._slack_residual)
        self.rounding_error = EPSILON * scaled_multiplier

    def compute_dual_gradient(self, multiplier_step: Array) -> tuple[float, float]:
        centring_term = self.border_diagonal * self._lagrangian_weight * multiplier_step[0]
        return 0.0, self._slack_residual - centring_term

    def compute_direction(
        self, multiplier_step: Array, importance_step: Array, border_step: Array
    ) -> tuple[Array, Array]:
        slack_step = self.border_diagonal * (
            self._lagrangian_weight * multiplier_step - border_step
        )
        return slack_step, border_step / self._lagrangian_weight

    def compute_remainder(self, importance: Array, multiplier: Array) -> float:
        linear_change = self._probabilities @ (self._slope * (importance - self._importance))
        remainder = self._exact_slack - linear_change - self.compute_slack(importance)[0]
        return self._lagrangian_weight * multiplier[0] * remainder

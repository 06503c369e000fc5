"""The upper Moreau envelope of the log loss, as objective terms for an interior-point method.

The envelope is sup_t loss(margin - t) - t^2 / (4 g), for a Moreau parameter g > 0. By Fenchel
duality loss(m) = max_p H(p) - p m, where H is the binary entropy. So the envelope is
max_p H(p) - p margin + g p^2, attained at t = 2 g p. For g > 2 there can be two local maxima, but
the symmetry H(p) = H(1 - p) identifies the global one, and the envelope equals

    max(0, g - margin) + max_{p <= 1/2} H(p) - g p (1 - p) - p |margin - g|.

This is a hinge plus a smooth function, `LogisticExcess`. Its maximiser is unique, and is found by
Newton's method on ln((1 - p) / p).

A row's margin is its label, -1 or +1, times its score, which is linear in the model theta. In the
interior-point terms, `target` is the barrier parameter and the shared variable is g.

References
----------
N. Parikh and S. Boyd (2014). Proximal algorithms. Foundations and Trends in Optimization 1(3).

J. Blanchet and K. Murthy (2019). Quantifying distributional model risk via optimal transport.
Mathematics of Operations Research 44(2).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shiftproof.linalg.design import Design
from shiftproof.linalg.matrices import iterate_chunks
from shiftproof.losses import Array
from shiftproof.optimize.dual_bounds import Minorants
from shiftproof.optimize.interior_point.piecewise_linear import PiecewiseLinearTerm
from shiftproof.optimize.interior_point.terms import SearchDirection
from shiftproof.optimize.newton import Derivatives
from shiftproof.optimize.proximal import solve_logistic_proximal

# H'' <= -4, so H(p) + g p^2 is strictly concave, and the envelope is smooth, for g below this.
CRITICAL_MOREAU_PARAMETER = 2.0
# Newton's method converges quadratically, so after a step this short the error is near 1e-14.
LOGIT_TOLERANCE = 1e-7
# Keeps the curvature finite at g = 2 and p = 1/2, where its denominator vanishes.
MIN_DENOMINATOR = 1e-12
# The approximate number of temporary values for each row, which sets the chunk size.
TEMPORARIES_PER_ROW = 4


@dataclass(frozen=True)
class LogisticExcess:
    """The envelope minus the hinge: max_{p <= 1/2} H(p) - g p (1 - p) - p distance, for each row.

    `probability` is the maximiser p, `entropy` is H(p), and `value` is the maximum.
    """

    moreau_parameter: float
    probability: Array
    entropy: Array
    value: Array

    @classmethod
    def from_distances(cls, distance: Array, moreau_parameter: float) -> "LogisticExcess":
        """Solve the maximisation for each `distance` = |margin - g|."""
        probability, entropy, value = np.empty((3, len(distance)))
        for rows in iterate_chunks(len(distance), TEMPORARIES_PER_ROW):
            logit = solve_logistic_proximal(distance[rows], moreau_parameter, LOGIT_TOLERANCE)
            odds = np.exp(-logit)
            p = probability[rows] = odds / (1 + odds)
            entropy[rows] = np.log1p(odds) + p * logit
            value[rows] = entropy[rows] - p * (moreau_parameter * (1 - p) + distance[rows])
        return cls(moreau_parameter, probability, entropy, value)

    def compute_curvature(self) -> Array:
        """Return c: the Hessian in (distance, g) is c (1, 1 - 2p) (1, 1 - 2p)^T."""
        variance = self.probability * (1 - self.probability)
        return variance / np.maximum(1 - 2 * self.moreau_parameter * variance, MIN_DENOMINATOR)

    def compute_minorants(self, y: Array, complement_weight: NDArray) -> Minorants:
        """Return the affine minorants H(q) - q margin + g q^2 of the envelope, averaged over q.

        q is 1 - p with probability `complement_weight`, and p otherwise.
        """
        mean = self.probability + complement_weight * (1 - 2 * self.probability)
        return Minorants(self.entropy, -y * mean, self.compute_second_moment(complement_weight))

    def compute_second_moment(self, complement_weight: NDArray) -> Array:
        """Return E q^2, where q is 1 - p with probability `complement_weight`, and p otherwise."""
        return self.probability**2 + complement_weight * (1 - 2 * self.probability)


class LogisticEnvelopeTerm(PiecewiseLinearTerm):
    """The mean envelope for any g, with the hinge in epigraph form. g is the variable after theta.

    A row's two slacks are its epigraph variable minus each piece of the hinge, 0 and g - margin.
    They sum to at least |margin - g|, with equality at the optimum, and `LogisticExcess` is
    evaluated at that sum. Its Hessian has rank one, so it enters the Schur complement as a third
    affine piece would, with slope -1/2 in the margin and p in g.
    """

    def initialise_state(self, point: Array, target: float) -> None:
        """Initialise the hinge's slacks and dual variables, and add the mean excess to `value`."""
        super().initialise_state(point, target)
        self._excess = LogisticExcess.from_distances(
            self.slack.sum(axis=0), point[self.design.size]
        )
        self.value += float(self.weights @ self._excess.value)

    def add_hessian(self, matrix: Array) -> None:
        """Add the Hessian in (theta, g) to `matrix`, with the epigraph variables eliminated."""
        self._barrier_weights = self.dual / self.slack
        # The sum of the two slacks changes by twice the third piece's slack, hence the factor 2^2.
        self._excess_curvature = 4 * self._excess.compute_curvature()
        shared_slopes = np.empty((3, len(self.weights)))
        shared_slopes[:2] = self.pieces.shared_slopes[:, None]
        shared_slopes[2] = self._excess.probability
        slopes = np.append(self.pieces.slopes, -0.5)[:, None]
        self._add_schur_complement(
            matrix,
            np.vstack([self._barrier_weights, self._excess_curvature]),
            slopes,
            shared_slopes,
        )

    def compute_gradient(self, target: float, predicted: SearchDirection | None) -> Array:
        """Return the gradient for the Newton system, with the epigraph variables eliminated."""
        self._dual_target = self._compute_dual_target(target, predicted)
        probability = self._excess.probability
        gradient = self._compute_reduced_gradient(np.vstack([self._dual_target, 2 * probability]))
        gradient[self.design.size] -= self.weights @ probability**2
        return gradient

    def compute_direction(self, step: Array) -> SearchDirection:
        """Return the changes in the slacks and dual variables that correspond to `step`."""
        slack_change = self._compute_slack_change(step)
        dual = self._dual_target - self.dual - self._barrier_weights * slack_change[:2]
        return SearchDirection(
            step,
            slack_change[:2],
            dual,
            float(self.weights @ (self._excess_curvature * slack_change[2] ** 2)),
        )

    def compute_remainder(self, direction: SearchDirection, length: float) -> float:
        """Return the mean excess at this step length minus its linearisation; store the trial."""
        current, distance_change = self._excess, length * direction.slack.sum(axis=0)
        parameter_change = length * direction.step[self.design.size]
        self._trial = LogisticExcess.from_distances(
            self.slack.sum(axis=0) + distance_change, current.moreau_parameter + parameter_change
        )
        tangent = current.value - current.probability * (
            distance_change + (1 - current.probability) * parameter_change
        )
        return float(self.weights @ (self._trial.value - tangent))

    def take_step(self, direction: SearchDirection, length: float) -> None:
        """Take the step. `length` must be that of the last call of `compute_remainder`."""
        super().take_step(direction, length)
        self.value += float(self.weights @ (self._trial.value - self._excess.value))
        self._excess = self._trial

    def compute_minorants(self) -> Minorants:
        """Return each row's minorant, mixing p and 1 - p in proportion to the hinge's duals."""
        return self._excess.compute_minorants(
            self.signs, (self.pieces.shared_slopes @ self.dual) / self.dual.sum(axis=0)
        )


class NonsmoothError(Exception):
    """The Moreau parameter has reached its critical value, so the envelope is not smooth."""


@dataclass(frozen=True)
class SmoothLogisticEnvelope:
    """The mean envelope as a smooth function of (theta, g), for g below the critical value."""

    design: Design
    weights: Array
    y: Array

    def __call__(self, point: Array) -> tuple[float, Derivatives]:
        """Return the value, and a function that computes the gradient and the Hessian.

        That function raises NonsmoothError if g >= CRITICAL_MOREAU_PARAMETER.
        """
        hinge_argument, excess = self._evaluate_rows(point)

        def compute_derivatives() -> tuple[Array, Array]:
            if excess.moreau_parameter >= CRITICAL_MOREAU_PARAMETER:
                raise NonsmoothError
            minorants = excess.compute_minorants(self.y, hinge_argument > 0)
            curvature = self.weights * excess.compute_curvature()
            hessian = np.empty((len(point), len(point)))
            hessian[:-1, :-1] = self.design.compute_gram(curvature)
            gradient, hessian[-1, :-1] = self.design.multiply_transposed(
                np.stack([self.weights * minorants.slopes, 2 * curvature * minorants.slopes]).T
            ).T
            hessian[:-1, -1] = hessian[-1, :-1]
            hessian[-1, -1] = 4 * curvature @ minorants.slopes**2
            return np.append(gradient, self.weights @ minorants.shared_slopes), hessian

        return float(
            self.weights @ (np.maximum(hinge_argument, 0.0) + excess.value)
        ), compute_derivatives

    def compute_minorants(self, point: Array) -> Minorants:
        """Return the tangent of each row's envelope at `point`, in its score and g."""
        hinge_argument, excess = self._evaluate_rows(point[: self.design.size + 1])
        return excess.compute_minorants(self.y, hinge_argument > 0)

    def _evaluate_rows(self, point: Array) -> tuple[Array, LogisticExcess]:
        """Return g - margin and the smooth part of the envelope, for each row."""
        hinge_argument = point[-1] - self.y * self.design.compute_scores(point[:-1])
        return hinge_argument, LogisticExcess.from_distances(np.abs(hinge_argument), point[-1])

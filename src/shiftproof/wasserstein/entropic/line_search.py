"""A bracketing line search along a Newton step with a second-order correction.

The function is the smoothed convex dual of `entropic.dual`, in the model theta and the multiplier
lambda. A step length is accepted if it has the lowest value so far, up to rounding error, and
either meets the strong Wolfe curvature condition or is the maximum length with a negative slope.
The length doubles from 1 until a minimum is bracketed. Each later trial is the safeguarded
intersection of the tangents at the bracket's ends, which locates a nearly non-differentiable
minimum where backtracking would stop short of it.

A row's offset is its signed score, measured from the loss's breakpoint, plus a multiple of the
Moreau parameter s = |coef|_2^2 / (2 mu). coef is linear in theta, and the effective multiplier mu
is affine in lambda.

References
----------
J. Nocedal and S. J. Wright (2006). Numerical Optimization, 2nd ed., algorithm 3.5. Springer.
"""

from typing import NamedTuple

import numpy as np

from shiftproof.losses import Array
from shiftproof.wasserstein.entropic.dual import (
    MAX_RELATIVE_DECREASE,
    MULTIPLIER_INDEX,
    DualPoint,
    QuadraticModel,
)

# The constants below are empirical.
# c_2 of the strong Wolfe conditions: the accepted slope as a fraction of the initial slope.
CURVATURE_FRACTION = 0.2
# A slope below this multiple of the value's rounding error counts as zero.
ZERO_SLOPE_TOLERANCE = 1e-14
# Limits on the work of one search. The next Newton step continues from its best point.
MAX_TRIALS, MAX_STEP_LENGTH = 40, 64.0
# The relative changes of s for which a step is corrected. The correction has a pole at s = 0.
MAX_MOREAU_DECREASE, MAX_MOREAU_INCREASE = 0.95, 0.5
# A trial stays within these fractions of the bracket, so that the bracket always shrinks.
MIN_BRACKET_FRACTION, MAX_BRACKET_FRACTION = 0.01, 0.99
# After an increase of this multiple of the predicted decrease, the tangents say little about the
# minimum, and the next trial is the shortest allowed.
OVERSHOOT_FACTOR = 1e6


class CorrectedStep:
    """A step with a correction in lambda, under which every row's offset changes linearly.

    The dual has a high curvature in the offsets near zero, so the correction makes s linear in the
    step length a. It adds c a^2 / (1 + r a) to lambda, where r = (ds/da) / s at a = 0 and
    c = |coef step - r coef|^2 / (2 s dmu/dlambda). It is omitted if |r| is large, or if its
    estimated increase of the dual is at least step . Hessian step.

    `max_length` is the largest a, which keeps lambda >= 0 and limits the decreases of mu and s.
    """

    def __init__(self, model: QuadraticModel, step: Array) -> None:
        dual, self.step = model.dual, step
        self.max_length, self._moreau_rate, self._correction = MAX_STEP_LENGTH, 0.0, 0.0
        if step[MULTIPLIER_INDEX] < 0:
            max_decrease = dual.compute_max_decrease(MAX_RELATIVE_DECREASE)
            self.max_length = min(max_decrease / -step[MULTIPLIER_INDEX], MAX_STEP_LENGTH)
        moreau_rate = float(model.jacobian[0] @ step) / dual.moreau_parameter
        # Along a straight step, s has a second-order term that is proportional to this.
        quadratic_change = float(
            dual.problem.norm_weights @ np.square(step - moreau_rate * dual.point)
        )
        correction = quadratic_change / (
            2 * dual.moreau_parameter * dual.ball.effective_multiplier_slope
        )
        correction_cost = correction * (
            max(model.gradient[-1], 0.0) + correction * model.gaussian_curvature
        )
        if (
            -MAX_MOREAU_DECREASE < moreau_rate < MAX_MOREAU_INCREASE
            and correction_cost < step @ model.hessian @ step
        ):
            self._moreau_rate, self._correction = moreau_rate, correction
            self.max_length = min(
                self.max_length, MAX_MOREAU_DECREASE / max(-moreau_rate, 1 / MAX_STEP_LENGTH)
            )

    def compute_displacement(self, length: float) -> tuple[Array, Array]:
        """Return the displacement at this step length, and its derivative in the length."""
        displacement, tangent = length * self.step, self.step.copy()
        ratio = length / (1 + length * self._moreau_rate)
        displacement[MULTIPLIER_INDEX] += self._correction * length * ratio
        tangent[MULTIPLIER_INDEX] += self._correction * ratio * (2 - self._moreau_rate * ratio)
        return displacement, tangent


class _Trial(NamedTuple):
    """A step length, with the value and the directional derivative there."""

    length: float
    value: float
    slope: float


def search_curve(
    model: QuadraticModel, step: Array, step_scores: Array, rounding_error: float
) -> tuple[DualPoint, float]:
    """Search along the corrected `step`; return the best point and the last length chosen.

    `step_scores` is the change in the scores over `step`. Values that differ by at most
    `rounding_error` count as equal. The best point is the starting point if every trial is worse.
    """
    start = best = model.dual
    curve, length = CorrectedStep(model, step), 1.0
    decrement = model.compute_decrement(step)
    low, high = _Trial(0.0, start.value, -decrement), None
    for _ in range(MAX_TRIALS):
        displacement, tangent = curve.compute_displacement(length)
        displacement[MULTIPLIER_INDEX] = max(displacement[MULTIPLIER_INDEX], -start.multiplier)
        dual = start.take_step(displacement, length * step_scores)
        trial = _Trial(length, dual.value, dual.compute_slope(tangent, step_scores))
        if trial.value <= best.value + rounding_error:
            best = dual
            meets_curvature_condition = abs(trial.slope) <= max(
                CURVATURE_FRACTION * decrement, ZERO_SLOPE_TOLERANCE * rounding_error
            )
            if meets_curvature_condition or (trial.slope < 0 and length >= curve.max_length):
                break
        if trial.slope < 0 and trial.value <= start.value + rounding_error:
            low = trial
        else:
            high = trial
        if high is None:
            length = min(2 * length, curve.max_length)
            continue
        # The tangents intersect at the breakpoint of a piecewise-linear function, and at the
        # midpoint for a quadratic. Bisect if they are parallel up to rounding error.
        width = high.length - low.length
        scaled_slope_change = (high.slope - low.slope) * width
        intersection = (
            (low.value - high.value + high.slope * width) / scaled_slope_change
            if scaled_slope_change > rounding_error
            else 0.5
        )
        if high.value - start.value > OVERSHOOT_FACTOR * (decrement + rounding_error):
            intersection = 0.0
        length = low.length + width * min(
            max(intersection, MIN_BRACKET_FRACTION), MAX_BRACKET_FRACTION
        )
    return best, length

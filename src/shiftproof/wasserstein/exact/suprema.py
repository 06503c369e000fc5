"""Worst-case risks over a Wasserstein ball, by minimising a convex dual in one variable.

With label flips, the variable is the Lagrange multiplier lambda of the transport constraint, and
the problem is the dual of a fractional knapsack:

    min_{lambda >= min_multiplier} lambda radius + mean max(0, loss_increase - lambda label_cost).

For a ball of order 2 it is the Moreau parameter g = |coef|*^2 / (4 lambda), where |.|* is the dual
of the norm that measures the transport of a row:

    min_{g > 0} score_radius^2 / (4 g) + mean sup_u loss(t + u) - u^2 / (4 g).

Here t is a row's residual or margin, and score_radius = radius |coef|*. This is solved by sorting
breakpoints for a piecewise-linear loss, and by Brent's method on the stationarity condition for the
log loss. Means use `weights`, which sum to one.

References
----------
S. Shafieezadeh-Abadeh, D. Kuhn and P. Mohajerin Esfahani (2019). Regularization via mass
transportation. Journal of Machine Learning Research 20(103).

J. Blanchet and K. Murthy (2019). Quantifying distributional model risk via optimal transport.
Mathematics of Operations Research 44(2).
"""

import math
from functools import cache

import numpy as np

from shiftproof.losses import TINY, Array, Loss
from shiftproof.optimize.roots import find_positive_root
from shiftproof.wasserstein.exact.logistic import LogisticExcess

# A guess within this relative error of the minimiser g is accepted. Where the dual is
# differentiable, that error changes it by about 1e-14.
PARAMETER_TOLERANCE = 1e-7
# Widens the bracket slightly, so that rounding cannot leave the root outside it.
BRACKET_FACTOR = 1.001
# At a non-differentiable minimum the error is first order in g, so g needs full precision.
ROOT_TOLERANCE = 1e-15


def compute_flip_supremum(
    loss_increases: Array, weights: Array, radius: float, label_cost: float, min_multiplier: float
) -> tuple[float, float]:
    """Return the worst-case risk minus the empirical risk, and lambda.

    `loss_increases` holds each row's change in loss when its label is flipped. lambda is the
    increase per unit cost of the knapsack's critical item, the first flip that exceeds the budget
    `radius`, or `min_multiplier` if that is larger.
    """
    rates, multiplier = loss_increases / label_cost, min_multiplier
    candidates = np.flatnonzero(rates > min_multiplier)
    order = candidates[np.argsort(-rates[candidates])]
    n_flipped = np.searchsorted(np.cumsum(weights[order]), radius / label_cost, "right")
    if n_flipped < len(order):
        multiplier = float(rates[order[n_flipped]])
    excess_risk = label_cost * float(weights @ np.maximum(rates - multiplier, 0.0))
    return multiplier * radius + excess_risk, multiplier


def compute_piecewise_linear_supremum(
    loss: Loss, scores: Array, y: Array, weights: Array, score_radius: float
) -> tuple[float, float]:
    """Return the minimum of the dual, and the minimiser g, for a loss with two affine pieces.

    The inner supremum is max_j (slope_j t + slope_j^2 g), with t measured from the breakpoint. The
    slopes must differ in magnitude. Each row changes to the steeper piece at a threshold of g, and
    between consecutive thresholds the stationary point has a closed form.
    """
    signs, breakpoints = loss.compute_argument_map(y)
    offsets = signs * scores - breakpoints
    small_slope, large_slope = sorted(loss.slope_bounds, key=abs)
    thresholds = -offsets / (large_slope + small_slope)
    order = np.argsort(thresholds)
    # The mean squared slope once each successive row has changed to the steeper piece.
    mean_squares = small_slope**2 + (large_slope**2 - small_slope**2) * np.cumsum(weights[order])
    moreau_parameter = float(
        np.maximum(score_radius / (2 * np.sqrt(mean_squares)), thresholds[order]).min()
    )
    if small_slope:
        moreau_parameter = min(moreau_parameter, score_radius / (2 * abs(small_slope)))
    envelope = np.maximum(
        *(slope * (offsets + slope * moreau_parameter) for slope in (small_slope, large_slope))
    )
    value = score_radius / moreau_parameter * score_radius / 4 + float(weights @ envelope)
    return value, moreau_parameter


def compute_logistic_supremum(
    margins: Array, weights: Array, score_radius: float, guess: float
) -> tuple[float, float]:
    """Return the minimum of the dual, and the minimiser g, for the log loss.

    The inner maximisers are u = -2 g p, where p is the loss's absolute slope at t + u. The dual is
    stationary where their root mean square is `score_radius`. The search starts at g = `guess`.
    """
    dual_values = []

    @cache
    def compute_log_ratio(moreau_parameter: float) -> float:
        """Return ln(root mean square of u / score_radius), and record the dual's value."""
        hinge_argument = moreau_parameter - margins
        excess = LogisticExcess.from_distances(np.abs(hinge_argument), moreau_parameter)
        envelope = weights @ (np.maximum(hinge_argument, 0.0) + excess.value)
        dual_values.append(score_radius / moreau_parameter * score_radius / 4 + float(envelope))
        second_moment = max(float(weights @ excess.compute_second_moment(hinge_argument > 0)), TINY)
        return math.log(moreau_parameter) + math.log(2 * math.sqrt(second_moment) / score_radius)

    # The log ratio grows at least as fast as ln g, so it bounds the distance to the root.
    moreau_parameter, distance = guess, abs(compute_log_ratio(guess))
    if distance > PARAMETER_TOLERANCE:
        log_step = BRACKET_FACTOR * distance
        moreau_parameter = find_positive_root(
            compute_log_ratio, guess, log_step=log_step, max_log_ratio=log_step, rtol=ROOT_TOLERANCE
        ).x
    # Every g gives an upper bound. Near a non-differentiable minimum the last is not always least.
    return min(dual_values), moreau_parameter

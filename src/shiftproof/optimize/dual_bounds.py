"""Lower bounds by weak duality: an affine minorant of a weighted mean of convex losses.

Each row's loss has an affine minorant, given by approximate dual variables, and their weighted sum
lies below the risk. A loss is non-negative, so a minorant remains one when multiplied by a factor
in [0, 1]. Such factors make the sum's gradient in the unpenalised intercept zero, as dual
feasibility requires. The caller enforces the conditions on coef and v.

The score of row i is z_i . theta, for the standardised design row z_i. coef is theta in the units
of the data, without the intercept. The shared variable v is an optional scalar common to all rows,
such as the multiplier of a transport constraint.

References
----------
S. Boyd and L. Vandenberghe (2004). Convex Optimization, chapter 5. Cambridge University Press.
"""

from dataclasses import dataclass

import numpy as np

from shiftproof.linalg.design import Design
from shiftproof.linalg.matrices import EPSILON
from shiftproof.losses import Array

# A gradient entry under this fraction of weights . |slopes| counts as the rounding error of a zero.
GRADIENT_TOLERANCE = 1e-12
# Zeroing a gradient entry lowers the bound in proportion to theta, so for a large theta the smaller
# tolerance can give the better bound.
GRADIENT_TOLERANCES = (GRADIENT_TOLERANCE, 1e-15)
# A slope that results from cancellation keeps the rounding error of its terms, so in the error
# estimate no slope counts as smaller than this empirical value.
MIN_SLOPE_MAGNITUDE = 1e-3
# The relative rounding error of the weighted sum of the offsets.
OFFSET_ROUNDING = 16 * EPSILON


@dataclass(frozen=True)
class Minorants:
    """loss_i >= offsets_i + slopes_i score_i + shared_slopes_i v, for every score and v."""

    offsets: Array
    slopes: Array
    shared_slopes: Array | float = 0.0


@dataclass(frozen=True)
class SupportingPlane:
    """sum_i weights_i loss_i >= offset + gradient . coef + shared_slope v, for any intercept."""

    offset: float
    gradient: Array
    shared_slope: float


def reweight_to_zero_mean_slope(weights: Array, slopes: Array) -> Array:
    """Scale down the weights of the slopes of one sign, so that weights . slopes = 0."""
    positive_sum, negative_sum = (
        weights @ np.maximum(slopes, 0.0),
        -weights @ np.minimum(slopes, 0.0),
    )
    if positive_sum == negative_sum:
        return weights
    is_dominant = slopes > 0 if positive_sum > negative_sum else slopes < 0
    return weights * np.where(
        is_dominant, min(positive_sum, negative_sum) / max(positive_sum, negative_sum), 1.0
    )


def compute_supporting_plane(
    design: Design,
    weights: Array,
    minorants: Minorants,
    theta: Array,
    rounding: float = GRADIENT_TOLERANCE,
    penalty_gradient: Array | None = None,
) -> SupportingPlane:
    """Return the weighted sum of the minorants. With an intercept, weights . slopes must be zero.

    The gradient in theta is soft-thresholded at `rounding` times weights . |slopes|, each slope
    counting as at least MIN_SLOPE_MAGNITUDE. The offset is lowered to compensate, so the plane is a
    minorant wherever each parameter is at most twice as large as in `theta`, the current estimate.

    A penalised design with a preconditioner must give `penalty_gradient`, the gradient that the
    optimality condition requires. The thresholding is then towards it instead of towards zero.
    """
    scale = design.scaling.scale
    gradient = design.multiply_transposed(weights * minorants.slopes)[: len(scale)]
    rounding_error = rounding * (
        weights @ np.maximum(np.abs(minorants.slopes), MIN_SLOPE_MAGNITUDE)
    )
    dropped = np.clip(
        gradient if penalty_gradient is None else gradient - penalty_gradient[: len(scale)],
        -rounding_error,
        rounding_error,
    )
    correction = 2 * np.abs(dropped) @ np.abs(theta[: len(scale)])
    correction += OFFSET_ROUNDING * (weights @ np.abs(minorants.offsets))
    gradient = gradient - dropped
    if penalty_gradient is not None:
        # The penalty is on coef, so the gradient goes back through the preconditioner.
        basis = design.scaling.apply_preconditioner(np.eye(design.size))[: len(scale), : len(scale)]
        gradient = np.linalg.solve(basis.T, gradient)
    return SupportingPlane(
        float(weights @ minorants.offsets - correction),
        gradient * scale,
        float((weights * minorants.shared_slopes).sum()),
    )

"""The entropically smoothed log loss and its derivatives, by quadrature and interpolation.

For loss(u) = ln(1 + exp(-u)) at the margin y + s/2, and parameters s > 0 (the Moreau parameter) and
tau > 0 (the temperature), the smoothed loss is

    H(y, s, tau) = tau ln E exp(loss(y + s/2 + sqrt(s tau) z) / tau),   z ~ N(0, 1).

The integrand can be bimodal, with its mass thousands of standard deviations from z = 0, so
Gauss-Hermite quadrature fails. The midpoint rule is applied on an interval around the mode with
margin u >= 0, and on its reflection in u = 0. The integrand is analytic, so the rule converges
geometrically. For many rows, H is tabulated on a sinh-spaced grid of y, which is finest at zero,
and evaluated by piecewise Lagrange interpolation.

References
----------
L. N. Trefethen and J. A. C. Weideman (2014). The exponentially convergent trapezoidal rule. SIAM
Review 56(3).
"""

import math

import numpy as np
from scipy import sparse
from scipy.special import expit

from shiftproof.linalg.matrices import iterate_chunks
from shiftproof.losses import Array
from shiftproof.wasserstein.entropic.half_line_density import HalfLineDensity
from shiftproof.wasserstein.entropic.hinge import NEGLIGIBLE_DEVIATIONS, NEGLIGIBLE_EXPONENT

# 40 nodes over +-9 standard deviations integrate a Gaussian to rounding error. The maximum limits
# the cost of very wide intervals.
MIN_NODES, MAX_NODES = 40, 1024
# The loss has poles at +-i pi, so nodes this far apart leave an error of exp(-2 pi^2 / 0.6).
MAX_SPACING = 0.6
# Beyond this margin the loss is below exp(-30), so its poles do not restrict the spacing.
MAX_CURVED_MARGIN = 30
# Relative weights below exp(-100) are negligible, and clipping them avoids underflow.
MIN_LOG_WEIGHT = -100.0
# The table's step, and the points in each interpolation. Empirically, H's error is below 1e-10.
TABLE_STEP, STENCIL_SIZE = 0.04, 8
# Column j holds the Lagrange polynomial of point j, in powers of the offset from the middle.
LAGRANGE_COEFFICIENTS = np.linalg.inv(
    np.vander(np.arange(STENCIL_SIZE) - (STENCIL_SIZE - 1) / 2, increasing=True)
)


def compute_smoothed_log_loss(
    distances: Array, moreau_parameter: float, temperature: float
) -> tuple[slice, Array]:
    """Return a slice of all rows, and the values of `integrate_log_loss` at distances y >= 0.

    The values are interpolated if there are more distances than table entries. A distance beyond
    which H is negligible is clipped. The slice selects the rows evaluated, as for the hinge.
    """
    # The scale on which H varies near y = 0. For s >= 4 the global mode jumps at y = 0, which tau
    # smooths. Below s = 4 the scale is that of a cusp bifurcation, (1 - s/4)^(3/2).
    width = min(max(temperature, max(1 - moreau_parameter / 4, 0.0) ** 1.5), 1.0)
    standard_deviation = math.sqrt(moreau_parameter * temperature)
    max_distance = NEGLIGIBLE_EXPONENT + NEGLIGIBLE_DEVIATIONS * standard_deviation
    distances = np.minimum(distances, max_distance)
    positions = np.arcsinh(distances / width) / TABLE_STEP
    size = int(positions.max()) + STENCIL_SIZE
    if len(distances) <= size:
        return slice(None), integrate_log_loss(distances, moreau_parameter, temperature)
    table = integrate_log_loss(
        width * np.sinh(TABLE_STEP * np.arange(size)), moreau_parameter, temperature
    ).T.copy()
    derivatives = np.empty((table.shape[1], len(distances)))
    for rows in iterate_chunks(len(distances), STENCIL_SIZE):
        derivatives[:, rows] = (_build_interpolation_matrix(positions[rows], size) @ table).T
    return slice(None), derivatives


def _build_interpolation_matrix(positions: Array, size: int) -> sparse.csr_array:
    """Return the matrix that interpolates a table on 0, ..., size - 1 at `positions`."""
    first = np.maximum(positions.astype(np.int32) - (STENCIL_SIZE // 2 - 1), 0)
    powers = np.ones((STENCIL_SIZE, len(positions)))
    offsets = positions - first - (STENCIL_SIZE - 1) / 2
    for degree in range(1, STENCIL_SIZE):
        np.multiply(powers[degree - 1], offsets, out=powers[degree])
    columns = first[:, None] + np.arange(STENCIL_SIZE, dtype=np.int32)
    starts = np.arange(0, columns.size + 1, STENCIL_SIZE, dtype=np.int32)
    entries = (powers.T @ LAGRANGE_COEFFICIENTS).ravel(), columns.ravel(), starts
    return sparse.csr_array(entries, shape=(len(positions), size))


def integrate_log_loss(distances: Array, moreau_parameter: float, temperature: float) -> Array:
    """Return H and its derivatives, which are moments of the Gibbs distribution of the margin u.

    Its density is proportional to the integrand of H, at u = y + s/2 + sqrt(s tau) z.
    The rows are H and its derivatives in s, tau, ss, s tau, tau tau, yy, y, ys and y tau.
    """
    density = HalfLineDensity.from_log_loss(distances, moreau_parameter, temperature)
    low, high = density.compute_truncation_interval()
    max_width = np.max(high - low, where=density.mode + low < MAX_CURVED_MARGIN, initial=0.0)
    n_nodes = int(np.clip(max_width / MAX_SPACING, MIN_NODES, MAX_NODES))
    spacing = (high - low) / n_nodes
    steps = low + spacing * (np.arange(n_nodes)[:, None] + 0.5)
    exponent = density.compute_log_density(steps)
    reflected_exponent = exponent + density.compute_log_reflection_ratio(steps)
    exponent = np.vstack([exponent, np.maximum(reflected_exponent, MIN_LOG_WEIGHT)])
    weights = np.exp(exponent)
    total = weights.sum(axis=0)
    weights /= total

    def compute_mean(values: Array) -> Array:
        return np.einsum("ij,ij->j", weights, values)

    def compute_product_mean(first: Array, second: Array) -> Array:
        return np.einsum("ij,ij,ij->j", weights, first, second)

    # -loss', loss'' and the odd part of loss', at the nodes and then at their reflections.
    abs_slope = expit(-density.mode - steps)
    curvature = np.tile(abs_slope * (1 - abs_slope), (2, 1))
    abs_slope = np.vstack([abs_slope, 1 - abs_slope])
    odd_slope = 0.5 - abs_slope
    mean_abs_slope = compute_mean(abs_slope)
    mean_curvature = compute_mean(curvature)
    mean_exponent = compute_mean(exponent)
    # loss', loss'' and the log density, each centred at its mean.
    centred_slope = mean_abs_slope - abs_slope
    centred_curvature = curvature - mean_curvature
    centred_exponent = exponent - mean_exponent

    # Stein's identity gives dH/ds = (tau - 1) / 2 E loss''.
    stein_factor = (temperature - 1) / 2
    log_mass = np.log(total * spacing / math.sqrt(2 * math.pi * moreau_parameter * temperature))
    mode_value = np.log1p(np.exp(-density.mode)) - np.square(density.mode_displacement) / (
        2 * moreau_parameter
    )
    stein_term = compute_product_mean(
        curvature, 4 * stein_factor * np.square(odd_slope) - temperature * curvature
    )
    curvature_variance = compute_product_mean(centred_curvature, centred_curvature)
    curvature_exponent_cov = compute_product_mean(centred_curvature, centred_exponent)
    curvature_slope_cov = compute_product_mean(centred_curvature, centred_slope)
    curvature_odd_moment = compute_product_mean(curvature, odd_slope)

    value = mode_value + temperature * log_mass
    d_s = stein_factor * mean_curvature
    d_t = log_mass - mean_exponent - 0.5
    d_ss = stein_factor * (stein_term + stein_factor * curvature_variance / temperature)
    d_st = mean_curvature / 2 - stein_factor * curvature_exponent_cov / temperature
    d_tt = (compute_product_mean(centred_exponent, centred_exponent) - 0.5) / temperature
    d_yy = mean_curvature + compute_product_mean(centred_slope, centred_slope) / temperature
    d_ys = stein_factor * (curvature_slope_cov / temperature - 2 * curvature_odd_moment)
    d_yt = -compute_product_mean(centred_slope, centred_exponent) / temperature
    return np.array([value, d_s, d_t, d_ss, d_st, d_tt, d_yy, -mean_abs_slope, d_ys, d_yt])

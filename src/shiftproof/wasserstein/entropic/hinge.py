"""The entropically smoothed hinge loss and its derivatives, in closed form.

For loss(u) = max(0, -u) at the margin y + s/2, and parameters s > 0 (the Moreau parameter) and
tau > 0 (the temperature), the smoothed loss is

    H(y, s, tau) = tau ln E exp(loss(y + s/2 + a z) / tau),   z ~ N(0, 1),   a = sqrt(s tau).

Splitting the Gaussian integral at the breakpoint gives, with c = s / (2 a), x = y / a and the
standard normal distribution function Phi,

    H(y, s, tau) = tau ln(Phi(c + x) + exp(-y / tau) Phi(c - x)).

Names such as `d_ys` are partial derivatives of H, with t for tau. The Gibbs distribution of
the margin u = y + s/2 + a z has a density proportional to the integrand of H.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from shiftproof.linalg.matrices import iterate_chunks
from shiftproof.losses import Array

# exp(-40) is below the machine epsilon, and so is a Gaussian tail beyond 9 standard deviations.
NEGLIGIBLE_EXPONENT, NEGLIGIBLE_DEVIATIONS = 40, 9
# H, its three first derivatives and its six second derivatives.
N_DERIVATIVES = 10
# The approximate number of temporary values for each row, which sets the chunk size.
TEMPORARIES_PER_ROW = 16


def compute_smoothed_hinge(
    distances: Array, moreau_parameter: float, temperature: float
) -> tuple[NDArray, Array]:
    """Return the indices of the distances y >= 0 where H is not negligible, and H there.

    The second array has a row for each of H, d_s, d_t, d_ss, d_st, d_tt, d_yy, d_y, d_ys and d_yt.
    """
    max_distance = min(
        NEGLIGIBLE_EXPONENT * temperature,
        NEGLIGIBLE_DEVIATIONS * math.sqrt(moreau_parameter * temperature),
    )
    active_rows = np.flatnonzero(distances < max_distance)
    derivatives = np.empty((N_DERIVATIVES, len(active_rows)))
    for rows in iterate_chunks(len(active_rows), TEMPORARIES_PER_ROW):
        derivatives[:, rows] = _evaluate_closed_form(
            distances[active_rows[rows]], moreau_parameter, temperature
        )
    return active_rows, derivatives


def _evaluate_closed_form(y: Array, moreau_parameter: float, temperature: float) -> list[Array]:
    """Return H and its nine derivatives, in the order of `compute_smoothed_hinge`."""
    standard_deviation = math.sqrt(moreau_parameter * temperature)
    c, x = moreau_parameter / (2 * standard_deviation), y / standard_deviation
    negative_mass = np.exp(-y / temperature) * ndtr(c - x)
    mass_minus_one = negative_mass - ndtr(-c - x)
    log_mass = np.log1p(mass_minus_one)
    # Under the Gibbs distribution of u: P(u < 0), and the density of u / a at zero.
    negative_probability = negative_mass / (1 + mass_minus_one)
    density = np.exp(-np.square(c + x) / 2 - log_mass) / math.sqrt(2 * math.pi)

    density_d_x = density * (2 * c * negative_probability - c - x)
    density_d_c = density * (2 * x * negative_probability - 2 * density - c - x)
    d_yy = (
        negative_probability * (1 - negative_probability) / temperature
        + density / standard_deviation
    )
    d_ys = density_d_x / (2 * moreau_parameter)
    d_ss = (c * density_d_c - x * density_d_x - density) / (8 * c * moreau_parameter)
    # H is homogeneous of degree one, so Euler's identity gives the derivatives in tau.
    d_yt = -(y * d_yy + moreau_parameter * d_ys) / temperature
    d_st = -(y * d_ys + moreau_parameter * d_ss) / temperature
    d_tt = -(y * d_yt + moreau_parameter * d_st) / temperature
    d_t = log_mass + 2 * c * x * negative_probability - c * density
    value, d_s = temperature * log_mass, density / (4 * c)
    return [value, d_s, d_t, d_ss, d_st, d_tt, d_yy, -negative_probability, d_ys, d_yt]

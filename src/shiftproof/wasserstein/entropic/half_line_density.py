"""The worst-case (Gibbs) density of a margin u, with its truncation and a rejection sampler.

For a margin y + s/2 before transport, and parameters s > 0 (the Moreau parameter) and tau > 0 (the
temperature), it is a Gaussian of variance s tau, exponentially tilted by the loss:

    density(u) ~ exp((loss(u) - (u - y - s/2)^2 / (2 s)) / tau).

The hinge max(0, -u) and the log loss satisfy loss(-u) = loss(u) + u, so the density at -u is that
at u times exp(-2 u y / (s tau)). For y >= 0 it is therefore determined by its restriction to the
half-line u >= 0, which is unimodal even where the whole density is bimodal.

References
----------
L. Devroye (1986). Non-Uniform Random Variate Generation. Springer.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from shiftproof.losses import Array
from shiftproof.optimize.proximal import solve_logistic_proximal

# The density is truncated at exp(-36) of its maximum, which is about the machine epsilon.
LOG_TRUNCATION = 36.0
# A Gaussian reaches that level at a squared distance of 2 * 36 variances. The squared half-width
# starts 10% above this, and an end is multiplied by the second factor until the density there is
# low enough. Both factors are empirical.
INITIAL_WIDTH_FACTOR, EXPANSION_FACTOR = 2.2, 1.25
# The error allowed in the mode, relative to the standard deviation and to s (for rounding error).
MODE_TOLERANCE, MODE_ROUNDING_ERROR = 1e-4, 1e-15
# exp overflows a little above this.
MAX_SAFE_EXPONENT = 700.0


@dataclass(frozen=True)
class HalfLineDensity:
    """The density on u >= 0, for each y >= 0 in `distances`.

    `mode_displacement` is the mode minus (y + s/2), and `mode_slope` is -loss' at the mode. A point
    is given by its step from the mode, since the density can be narrower than the mode's precision.
    """

    distances: Array
    moreau_parameter: float
    temperature: float
    mode_displacement: Array
    mode_slope: Array

    @classmethod
    def from_hinge(
        cls, distances: Array, moreau_parameter: float, temperature: float
    ) -> "HalfLineDensity":
        """Return truncated Gaussian densities, since the hinge is zero for u >= 0."""
        return cls(distances, moreau_parameter, temperature, *np.zeros((2, len(distances))))

    @classmethod
    def from_log_loss(
        cls, distances: Array, moreau_parameter: float, temperature: float
    ) -> "HalfLineDensity":
        """Locate each mode, the proximal point u that satisfies u = y + s/2 - s expit(-u)."""
        atol = (
            MODE_TOLERANCE * math.sqrt(moreau_parameter * temperature)
            + MODE_ROUNDING_ERROR * moreau_parameter
        )
        modes = solve_logistic_proximal(distances, moreau_parameter / 2, atol)
        margins = distances + moreau_parameter / 2
        mode_displacement = -moreau_parameter * expit(-modes)
        return cls(
            distances,
            moreau_parameter,
            temperature,
            mode_displacement,
            expit(-margins - mode_displacement),
        )

    @property
    def mode(self) -> Array:
        """The u >= 0 of highest density, for each y."""
        return self.distances + self.moreau_parameter / 2 + self.mode_displacement

    def compute_log_density(self, steps: Array) -> Array:
        """Return ln(density(mode + steps) / density(mode)), for steps of shape (..., n)."""
        loss_change = np.log1p(self.mode_slope * np.expm1(np.minimum(-steps, MAX_SAFE_EXPONENT)))
        return (
            loss_change - steps * (self.mode_displacement + steps / 2) / self.moreau_parameter
        ) / self.temperature

    def compute_log_reflection_ratio(self, steps: Array) -> Array:
        """Return ln(density(-u) / density(u)) at u = mode + steps."""
        return (self.mode + steps) * (
            -2 * self.distances / (self.moreau_parameter * self.temperature)
        )

    def compute_truncation_interval(self) -> Array:
        """Return the lower and upper steps outside which the density on u >= 0 is negligible."""
        half_width = math.sqrt(
            INITIAL_WIDTH_FACTOR * LOG_TRUNCATION * self.moreau_parameter * self.temperature
        )
        ends = np.outer([-half_width, half_width], np.ones(len(self.mode_displacement)))
        min_step = -self.mode
        while True:
            ends = np.maximum(ends, min_step)
            is_too_narrow = (self.compute_log_density(ends) > -LOG_TRUNCATION) & (ends > min_step)
            if not is_too_narrow.any():
                return ends
            ends[is_too_narrow] *= EXPANSION_FACTOR

    def sample(self, rng: np.random.Generator) -> Array:
        """Draw the displacement u - y - s/2 for each distance, by rejection sampling.

        The proposal is uniform on the truncation interval and its reflection in u = 0.
        """
        low, high = self.compute_truncation_interval()
        displacements = np.empty(len(self.mode_displacement))
        pending = np.arange(len(displacements))
        while len(pending):
            density = HalfLineDensity(
                self.distances[pending],
                self.moreau_parameter,
                self.temperature,
                self.mode_displacement[pending],
                self.mode_slope[pending],
            )
            steps = rng.uniform(low[pending], high[pending])
            is_reflected = rng.random(len(pending)) < 0.5
            log_density = density.compute_log_density(
                steps
            ) + is_reflected * density.compute_log_reflection_ratio(steps)
            displacements[pending] = (
                density.mode_displacement + steps - 2 * is_reflected * (density.mode + steps)
            )
            pending = pending[rng.exponential(size=len(pending)) < -log_density]
        return displacements

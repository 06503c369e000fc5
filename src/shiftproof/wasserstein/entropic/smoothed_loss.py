"""The entropically smoothed loss G of each row, for a logistic or a piecewise-linear loss.

For a margin m (a signed score, measured from the loss's breakpoint), and parameters s > 0 (the
Moreau parameter) and tau > 0 (the temperature),

    G(m, s, tau) = tau ln E exp(loss(m + sqrt(s tau) z) / tau),   z ~ N(0, 1).

As tau tends to zero, G tends to the upper Moreau envelope, max_t loss(m + t) - t^2 / (2 s). The
worst-case displacement t has a density proportional to the exponential of that maximand over tau.

After rescaling m, each loss is b m + base(m), where base is the hinge max(0, -m) or the log loss,
and b is the largest slope. For example, the absolute error is the hinge of twice the residual, with
b = 1/2. Completing the square gives, for the offset y = m + (b - 1/2) s,

    G(m, s, tau) = b m + b^2 s / 2 + max(-y, 0) + H(|y|, s, tau),

where H(y, s, tau) is G for the base loss at the margin y + s/2. `entropic.hinge` and
`entropic.logistic` compute H and its derivatives, on the rows where it is not negligible.

References
----------
W. Azizian, F. Iutzeler and J. Malick (2023). Regularization for Wasserstein distributionally robust
optimization. ESAIM: Control, Optimisation and Calculus of Variations 29.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shiftproof.losses import Array, Loss
from shiftproof.optimize.dual_bounds import reweight_to_zero_mean_slope
from shiftproof.wasserstein.entropic.half_line_density import HalfLineDensity
from shiftproof.wasserstein.entropic.hinge import N_DERIVATIVES, compute_smoothed_hinge
from shiftproof.wasserstein.entropic.logistic import compute_smoothed_log_loss

# The rows of an array of H and its partial derivatives, with T for tau. Those from D_Y on are odd
# functions of y.
VALUE, D_S, D_T, D_SS, D_ST, D_TT, D_YY, D_Y, D_YS, D_YT = range(N_DERIVATIVES)
# Prevents 0 / 0 for a slope that is already at an end of its range.
MIN_SLOPE_DISTANCE = 1e-300


class SmoothedRisk(NamedTuple):
    """The mean of G over the rows, and its derivatives in s and tau."""

    value: float
    d_moreau_parameter: float
    d_temperature: float


@dataclass(frozen=True)
class MarginForm:
    """A loss and weighted rows in the form b m + base(m), with m = signs * score - breakpoints.

    Methods take scores that are already divided by `unit`, and `max_slope` is b. For the base loss,
    `evaluate_base` computes H and `build_density` gives the worst-case density of the margin.
    """

    weights: Array
    signs: Array
    breakpoints: Array | float
    max_slope: float
    unit: float
    evaluate_base: Callable[[Array, float, float], tuple[Any, Array]]
    build_density: Callable[[Array, float, float], HalfLineDensity]

    @classmethod
    def from_loss(cls, loss: Loss, y: Array, weights: Array) -> "MarginForm":
        """Convert a logistic or a piecewise-linear loss, with the labels `y`, to this form."""
        signs, origins = loss.compute_argument_map(y)
        if loss.is_logistic:
            return cls(
                weights,
                signs,
                0.0,
                0.0,
                1.0,
                compute_smoothed_log_loss,
                HalfLineDensity.from_log_loss,
            )
        left_slope, right_slope = loss.slope_bounds
        slope_range = right_slope - left_slope
        breakpoints, max_slope = slope_range * origins, right_slope / slope_range
        return cls(
            weights,
            signs,
            breakpoints,
            max_slope,
            1 / slope_range,
            compute_smoothed_hinge,
            HalfLineDensity.from_hinge,
        )

    @property
    def offset_slope(self) -> float:
        """The derivative of the offset y in s."""
        return self.max_slope - 0.5

    def compute_offsets(self, scores: Array, moreau_parameter: float) -> Array:
        """Return the offset y of each row."""
        return self.signs * scores - (self.breakpoints - self.offset_slope * moreau_parameter)

    def sample(
        self,
        scores: Array,
        moreau_parameter: float,
        temperature: float,
        n_draws: int,
        rng: np.random.Generator,
    ) -> Array:
        """Draw each score's worst-case change `n_draws` times, in the units of the data."""
        offsets = self.compute_offsets(scores, moreau_parameter)
        density = self.build_density(
            np.tile(np.abs(offsets), n_draws), moreau_parameter, temperature
        )
        displacements = density.sample(rng).reshape(n_draws, -1)
        # The density at a negative offset is the reflection of that at its absolute value.
        displacements = np.where(offsets < 0, -moreau_parameter - displacements, displacements)
        return self.unit * self.signs * (displacements + self.max_slope * moreau_parameter)


class SmoothedLosses:
    """G and its derivatives at the offsets y.

    `derivatives` holds H(|y|) and its derivatives on `active_rows`, and `mean_derivatives` holds
    their weighted sums. `slopes` is dG/dm for every row, and `risk` is the mean of G.
    `smoothing_width` = min(tau, sqrt(s tau)) is the scale in y on which the hinge's H decays.
    """

    def __init__(
        self, form: MarginForm, offsets: Array, moreau_parameter: float, temperature: float
    ) -> None:
        self.form, self.moreau_parameter, self.temperature = form, moreau_parameter, temperature
        self.offsets = offsets
        self.smoothing_width = min(temperature, math.sqrt(moreau_parameter * temperature))
        self.active_rows, self.derivatives = form.evaluate_base(
            np.abs(self.offsets), moreau_parameter, temperature
        )
        self.derivatives[D_Y:] *= np.copysign(1.0, self.offsets[self.active_rows])
        self.mean_derivatives = self.derivatives @ form.weights[self.active_rows]
        self.slopes = form.max_slope - np.signbit(self.offsets)
        value = form.weights @ (self.slopes * self.offsets) + self.mean_derivatives[VALUE]
        self.slopes[self.active_rows] += self.derivatives[D_Y]
        # In terms of y, G = (b - [y < 0]) y + b (1 - b) s / 2 + H.
        moreau_coefficient = form.max_slope * (1 - form.max_slope) / 2
        d_moreau_parameter = (
            self.mean_derivatives[D_S]
            + form.offset_slope * (form.weights @ self.slopes)
            + moreau_coefficient
        )
        self.risk = SmoothedRisk(
            float(value + moreau_coefficient * moreau_parameter),
            d_moreau_parameter,
            self.mean_derivatives[D_T],
        )

    def compute_curvatures(self, damping: float) -> tuple[Array, float]:
        """Return each row's second derivatives in yy, ys and y tau, and the mean dG/ds, all damped.

        The exact curvature decays exponentially in |y|, so an undamped Newton step ignores a row
        until it has crossed the breakpoint. The damping adds the curvature of a logarithmic
        barrier, damping * w / (|y| + w)^2 for w = `smoothing_width`, to the derivative in yy. It
        adds the mean of damping * w / (2 (|y| + w)) to dG/ds.
        """
        curvatures = np.zeros((3, len(self.offsets)))
        curvatures[:, self.active_rows] = self.derivatives[[D_YY, D_YS, D_YT]]
        inverse_distances = 1 / (np.abs(self.offsets) + self.smoothing_width)
        barrier_weight = damping * self.smoothing_width
        barrier_curvatures = barrier_weight * np.square(inverse_distances)
        curvatures[0] = np.maximum(curvatures[0], 0.0) + barrier_curvatures
        barrier_slope = barrier_weight * float(self.form.weights @ inverse_distances) / 2
        return curvatures, self.risk.d_moreau_parameter + barrier_slope

    def compute_dual_slopes(
        self, slope_changes: Array, has_intercept: bool
    ) -> tuple[Array, float, float]:
        """Return weight * sign * E u for each row, and the means of -loss*(u) and u t / (2 s).

        The dual variable u starts as the loss's slope at m + t, for the worst-case displacement t,
        and loss* is the convex conjugate. Mixing u with an end of the slope's range changes each
        row's E u by `slope_changes`, clipped to that range. By convexity, loss* is at most the same
        mixture of its values, so the first mean is a lower bound. With an intercept, the weights
        are then reduced so that the mean signed slope is zero.
        """
        form, active_rows, moreau_parameter = self.form, self.active_rows, self.moreau_parameter
        low, high = form.max_slope - 1, form.max_slope
        slopes = self.slopes
        target_slopes = np.clip(slopes + slope_changes, low, high)
        end_slopes = high - (target_slopes < slopes)
        mixing_weights = np.abs(target_slopes - slopes) / np.maximum(
            np.abs(end_slopes - slopes), MIN_SLOPE_DISTANCE
        )

        # Stein's identity gives E t = s dG/dm and E u t = 2 s dG/ds. The Fenchel-Young equality
        # then gives -E loss*(u), which is an entropy for the log loss.
        cross_moments = form.offset_slope * slopes + form.max_slope * (1 - form.max_slope) / 2
        cross_moments[active_rows] += self.derivatives[D_S]
        value, d_s, d_t, d_y = (self.derivatives[row] for row in (VALUE, D_S, D_T, D_Y))
        entropies = (
            value
            - self.offsets[active_rows] * d_y
            - moreau_parameter * d_s
            - self.temperature * d_t
        )
        risk_bounds = -target_slopes * form.breakpoints
        risk_bounds[active_rows] += (1 - mixing_weights[active_rows]) * entropies
        cross_moments += mixing_weights * (end_slopes * slopes / 2 - cross_moments)

        weights = (
            reweight_to_zero_mean_slope(form.weights, form.signs * target_slopes)
            if has_intercept
            else form.weights
        )
        return (
            weights * form.signs * target_slopes,
            float(weights @ risk_bounds),
            float(weights @ cross_moments),
        )

"""Rescaling of the loss, so that the objective of a conic program is of order one."""

import numpy as np

from shiftproof.losses import Array, Loss, PiecewiseLinearLoss


class RescaledLoss(Loss):
    """loss(unit f, unit y) / risk_unit, for a smooth loss of the score f and the label y.

    A margin-based loss needs unit = 1.
    """

    is_smooth = True

    def __init__(self, loss: Loss, unit: float, risk_unit: float) -> None:
        self._loss, self._unit, self._risk_unit = loss, unit, risk_unit
        self._slope_factor = factor = unit / risk_unit
        self.is_residual_based, self.is_margin_based = loss.is_residual_based, loss.is_margin_based
        self.slope_bounds = factor * loss.slope_bounds[0], factor * loss.slope_bounds[1]

    def compute_value(self, scores: Array, y: Array) -> Array:
        return self._loss.compute_value(self._unit * scores, self._unit * y) / self._risk_unit

    def compute_derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        slope, curvature = self._loss.compute_derivatives(self._unit * scores, self._unit * y)
        return self._slope_factor * slope, self._slope_factor * self._unit * curvature

    def compute_conjugate(self, dual: Array, y: Array) -> Array:
        # Clip so that rounding in the division cannot move a slope out of the conjugate's domain.
        signs, _ = self.compute_argument_map(y)
        slope = signs * dual
        unscaled_dual = signs * np.clip(slope / self._slope_factor, *self._loss.slope_bounds)
        conjugate = self._loss.compute_conjugate(unscaled_dual, self._unit * y) / self._risk_unit
        return np.where(slope == np.clip(slope, *self.slope_bounds), conjugate, np.inf)


def normalise_loss(loss: Loss, y: Array, weights: Array, unit: float) -> tuple[Loss, float]:
    """Return the loss for scores and labels divided by `unit`, and the scale of its values.

    The original loss equals the returned loss times the returned scale. A piecewise-linear loss is
    scaled to a Lipschitz constant of 1. A smooth loss that is neither quadratic nor logistic is
    scaled to a mean of 1 at zero scores. A margin-based loss needs unit = 1.
    """
    if loss.is_quadratic or loss.is_logistic:
        return loss, unit**2
    if loss.is_piecewise_linear:
        lipschitz_constant, (left_slope, right_slope) = loss.lipschitz_constant, loss.slope_bounds
        margin = loss.breakpoint if loss.is_margin_based else None
        normalised = PiecewiseLinearLoss(
            left_slope / lipschitz_constant, right_slope / lipschitz_constant, margin
        )
        return normalised, unit * lipschitz_constant
    null_risk = float(weights @ loss.compute_value(np.zeros(len(y)), y)) or 1.0
    return RescaledLoss(loss, unit, null_risk), null_risk

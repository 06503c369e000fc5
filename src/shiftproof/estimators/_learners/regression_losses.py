"""Regression losses for an ensemble's game.

These losses are only evaluated, on predictions, so they need none of the derivatives and conjugates
of `shiftproof.losses`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import huber, kl_div

from shiftproof.losses import ABSOLUTE_ERROR, SQUARED_ERROR

RowLoss = Callable[[NDArray, NDArray], NDArray]
# A rule maps a pilot fit's absolute residuals, their weights and a parameter to a threshold.
ThresholdRule = Callable[[NDArray, NDArray, float], float]


def _compute_tweedie_loss(y: NDArray, mean: NDArray, power: float) -> NDArray:
    """Return half the Tweedie unit deviance. It is not finite outside its domain."""
    if power == 1:
        return kl_div(y, mean)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if power == 2:
            return np.log(mean / y) + y / mean - 1
        return (
            np.maximum(y, 0) ** (2 - power) / ((1 - power) * (2 - power))
            - y * mean ** (1 - power) / (1 - power)
            + mean ** (2 - power) / (2 - power)
        )


# Each takes y, the prediction f and a parameter, which some ignore.
FORMULAS: dict[str, Callable[[NDArray, NDArray, float], NDArray]] = {
    "squared_error": lambda y, f, _: SQUARED_ERROR.compute_value(f, y),
    "absolute_error": lambda y, f, _: ABSOLUTE_ERROR.compute_value(f, y),
    "poisson": lambda y, f, _: _compute_tweedie_loss(y, f, 1),
    "gamma": lambda y, f, _: _compute_tweedie_loss(y, f, 2),
    "tweedie": _compute_tweedie_loss,
    "quantile": lambda y, f, level: np.maximum(level * (y - f), (level - 1) * (y - f)),
    "huber": lambda y, f, delta: huber(delta, y - f),
    "pseudo_huber": lambda y, f, delta: delta * (np.hypot(delta, y - f) - delta),
    "epsilon_insensitive": lambda y, f, width: np.maximum(np.abs(y - f) - width, 0),
    "squared_epsilon_insensitive": lambda y, f, width: np.maximum(np.abs(y - f) - width, 0) ** 2,
}
PARAMETER_FREE_LOSSES = ("squared_error", "absolute_error", "poisson", "gamma")


def compute_residual_quantile(residuals: NDArray, weights: NDArray, level: float) -> float:
    """Return the threshold of gradient boosting's Huber loss, or the width of NuSVR's tube."""
    return float(np.quantile(residuals, level, weights=weights, method="inverted_cdf"))


def compute_huber_threshold(residuals: NDArray, weights: NDArray, epsilon: float) -> float:
    """Return epsilon sigma for HuberRegressor's scale: mean min(|r| / sigma, epsilon)^2 = 1."""

    def compute_excess(sigma: float) -> float:
        return float(np.average(np.minimum(residuals / sigma, epsilon) ** 2, weights=weights)) - 1

    largest = residuals.max()
    smallest = largest * np.finfo(float).eps
    if not largest or compute_excess(smallest) <= 0:
        return 0.0
    return epsilon * brentq(compute_excess, smallest, largest, xtol=smallest)


@dataclass(frozen=True)
class RegressionLoss:
    """A loss from `FORMULAS`, applied after `transformers` of y, the outermost first.

    With a `threshold_rule` the learner adapts the loss to its residuals, and `parameter` is the
    rule's argument until `calibrate_threshold` fixes the threshold.
    """

    name: str
    parameter: float = 0.0
    threshold_rule: ThresholdRule | None = None
    transformers: tuple[Any, ...] = ()

    def __call__(self, y: NDArray, predictions: NDArray) -> NDArray:
        return FORMULAS[self.name](self.transform(y), self.transform(predictions), self.parameter)

    def transform(self, values: NDArray) -> NDArray:
        """Return responses on the scale on which the learner is fitted."""
        for transformer in self.transformers:
            values = np.ravel(transformer.transform(values[:, None].copy()))
        return values

    def calibrate_threshold(
        self, y: NDArray, predictions: NDArray, weights: NDArray
    ) -> "RegressionLoss":
        """Fix an adaptive threshold from a pilot fit, so that all fits are scored by one loss."""
        assert self.threshold_rule is not None
        residuals = np.abs(self.transform(y) - self.transform(predictions))
        threshold = self.threshold_rule(residuals, weights, self.parameter)
        # Up to a factor, absolute error is the limit of both adaptive losses at a zero threshold.
        name = self.name if threshold else "absolute_error"
        return replace(self, name=name, parameter=threshold, threshold_rule=None)

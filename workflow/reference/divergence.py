"""The divergence objectives, through the duals of Shapiro and of Duchi and Namkoong."""

from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from reference.losses import (
    Matrix,
    Optimum,
    add_ridge,
    build_linear_model,
    build_losses,
    normalise_weights,
    solve_minimum,
)


def _build_worst_mean(
    values: cp.Expression,
    weights: NDArray,
    divergence: str = "cvar",
    tail: float = 0.5,
    radius: float = 0.1,
    k: float = 2.0,
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """Return an expression whose minimum is the worst-case mean, and its constraints."""
    threshold = cp.Variable()
    if tail == 1 if divergence == "cvar" else radius == 0:
        return weights @ values, []
    if divergence == "cvar":
        return threshold + weights @ cp.pos(values - threshold) / tail, []
    if divergence == "kl":
        excess, tilted = cp.Variable(len(weights)), cp.Variable(len(weights))
        multiplier = cp.Variable(nonneg=True)
        cone = cp.ExpCone(excess, multiplier * np.ones(len(weights)), tilted)
        bound = threshold + multiplier * (radius - 1) + weights @ tilted
        return bound, [cone, excess >= values - threshold]
    if divergence == "chi2":
        # Minimising the norm implies the positive part. Omitting cp.pos saves a fifth of the time.
        excess = cp.Variable(len(weights))
        excess_norm = cp.norm(cp.multiply(np.sqrt(weights / weights.max()), excess))
        factor = np.sqrt((1 + 2 * radius) * weights.max())
        return threshold + factor * excess_norm, [excess >= values - threshold]
    weighted_excess = cp.multiply(weights ** (1 - 1 / k), cp.pos(values - threshold))
    factor = (1 + k * (k - 1) * radius) ** (1 / k)
    return threshold + factor * cp.pnorm(weighted_excess, k / (k - 1)), []


def compute_worst_mean(
    values: NDArray,
    sample_weight: NDArray | None = None,
    *,
    divergence: str,
    tail: float = 0.5,
    radius: float = 0.1,
    k: float = 2.0,
) -> float:
    """Return the worst-case mean of `values`, by a quantile or a scalar search over the dual."""
    weights = normalise_weights(sample_weight, len(values))
    values, weights = values[weights > 0], weights[weights > 0]
    if divergence == "cvar":
        threshold = np.quantile(values, 1 - tail, weights=weights, method="inverted_cdf")
        return threshold + weights @ np.maximum(values - threshold, 0) / tail
    maximum, value_range, k = values.max(), np.ptp(values), 2 if divergence == "chi2" else k
    if radius == 0 or value_range == 0:
        return weights @ values
    scaled = (values - maximum) / value_range

    def compute_dual(log_multiplier: float) -> float:
        multiplier = np.exp(log_multiplier)
        if divergence == "kl":
            return multiplier * (radius + np.log(weights @ np.exp(scaled / multiplier)))
        moment = weights @ np.maximum(scaled / multiplier + 1, 0) ** (k / (k - 1))
        return multiplier * ((1 + k * (k - 1) * radius) ** (1 / k) * moment ** (1 - 1 / k) - 1)

    result = minimize_scalar(compute_dual, bounds=(-40, 8), options={"xatol": 1e-9})
    return maximum + value_range * result.fun


def solve_divergence(
    X: Matrix,
    y: NDArray,
    sample_weight: NDArray | None = None,
    *,
    loss: str,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    **ball: Any,
) -> Optimum:
    """Return the optimal value, coef and intercept. `ball` is divergence, tail, radius and k."""
    scores, coef, intercept = build_linear_model(X, y, loss, fit_intercept)
    weights = normalise_weights(sample_weight, len(y))
    bound, constraints = _build_worst_mean(build_losses(loss, scores, y), weights, **ball)
    return solve_minimum(add_ridge(bound, coef, alpha), constraints), coef.value, intercept.value

"""The exact Wasserstein objectives, in cvxpy and by scalar search over the dual.

Labels are -1 and +1. cvxpy can state every case but the log loss at order 2.
"""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from reference.losses import (
    LOSSES,
    Matrix,
    Optimum,
    build_losses,
    build_margin_losses,
    normalise_weights,
    solve_minimum,
)

DUAL_NORMS = {1: np.inf, 2: 2, np.inf: 1}


def solve_wasserstein(
    X: Matrix,
    y: NDArray,
    sample_weight: NDArray | None = None,
    *,
    loss: str,
    radius: float,
    order: int,
    norm: float = 2,
    label_cost: float = np.inf,
    fit_intercept: bool = True,
    whiten: bool = False,
) -> Optimum:
    """Return the optimal value, coef and intercept.

    `whiten` changes variables so that the columns are orthogonal; nearly collinear X needs it.
    """
    weights = normalise_weights(sample_weight, len(y))
    variable = cp.Variable(X.shape[1])
    coef: cp.Expression = variable
    if whiten:
        augmented = np.vstack([X, radius * np.eye(variable.size)])
        basis = np.linalg.inv(np.linalg.qr(augmented, mode="r"))
        X, coef = (X.astype(np.longdouble) @ basis).astype(float), basis @ variable
    intercept = cp.Variable() if fit_intercept else cp.Constant(0.0)
    scores, dual_norm = X @ variable + intercept, cp.norm(coef, DUAL_NORMS[norm])
    margins, multiplier, constraints = cp.multiply(y, scores), cp.Variable(nonneg=True), []
    if loss == "squared_error":
        value = cp.norm(cp.multiply(np.sqrt(weights), scores - y)) + radius * dual_norm
    elif loss == "absolute_error":
        value = weights @ build_losses(loss, scores, y) + radius * dual_norm
    elif order == 2:
        assert loss == "hinge", "cvxpy cannot state the log loss at order 2"
        bound, gain = cp.Variable(), cp.Variable()
        constraints = [dual_norm <= bound, cp.quad_over_lin(bound, 4 * multiplier) <= gain]
        value = multiplier * radius**2 + weights @ build_margin_losses(loss, margins - gain)
    elif label_cost < np.inf:
        constraints = [dual_norm <= multiplier]
        flipped = build_margin_losses(loss, -margins) - multiplier * label_cost
        suprema = cp.maximum(build_margin_losses(loss, margins), flipped)
        value = multiplier * radius + weights @ suprema
    else:
        value = weights @ build_margin_losses(loss, margins) + radius * dual_norm
    optimum = solve_minimum(value, constraints)
    return optimum ** (2 if loss == "squared_error" else 1), coef.value, intercept.value


def compute_objective(
    coef: NDArray,
    intercept: NDArray | float,
    X: Matrix,
    y: NDArray,
    sample_weight: NDArray | None = None,
    *,
    loss: str,
    radius: float,
    order: int,
    norm: float = 2,
    label_cost: float = np.inf,
) -> float:
    """Return a model's worst-case mean loss, by a search over the multiplier where needed."""
    weights = normalise_weights(sample_weight, len(y))
    scores, dual_norm = X @ coef + intercept, float(np.linalg.norm(coef, DUAL_NORMS[norm]))
    losses = LOSSES[loss](scores, y)
    if loss == "squared_error":
        return (np.sqrt(weights @ losses) + radius * dual_norm) ** 2
    if label_cost < np.inf:
        flipped = LOSSES[loss](scores, -y)

        def compute_flip_dual(multiplier: float) -> float:
            suprema = np.maximum(losses, flipped - multiplier * label_cost)
            return multiplier * radius + weights @ suprema

        upper = dual_norm + flipped.max() / label_cost
        return _minimise_golden_section(compute_flip_dual, dual_norm, upper)
    if order == 1 or loss == "absolute_error" or radius * dual_norm == 0:
        return weights @ losses + radius * dual_norm

    def compute_dual(log_multiplier: float) -> float:
        multiplier = np.exp(log_multiplier)
        if loss == "hinge":
            suprema = LOSSES[loss](scores - y * dual_norm**2 / (4 * multiplier), y)
        else:
            suprema = compute_logistic_suprema(y * scores, multiplier / dual_norm**2)
        return multiplier * radius**2 + weights @ suprema

    upper = np.log(dual_norm / radius)
    if loss == "hinge":
        return _minimise_golden_section(compute_dual, upper - 40, upper)
    start = minimize_scalar(compute_dual, bounds=(upper - 40, upper), options={"xatol": 1e-7}).x
    return _minimise_golden_section(compute_dual, start - 1e-5, start + 1e-5, n_steps=25)


def compute_logistic_suprema(margins: NDArray, multiplier: float) -> NDArray:
    """Return sup_t ln(1 + exp(t - margin)) - multiplier t^2 for each margin.

    There may be two local maxima, so a grid is refined on each half of [0, 1 / (2 multiplier)].
    """
    lower = np.tile([0.0, 0.25 / multiplier], (len(margins), 1))[..., None]
    upper = lower + 0.25 / multiplier
    for _ in range(8):
        grid = lower + (upper - lower) * np.linspace(0, 1, 33)
        values = LOSSES["log_loss"](margins[:, None, None] - grid, np.ones(1))
        values -= multiplier * grid**2
        best = np.take_along_axis(grid, values.argmax(axis=2)[..., None], axis=2)
        spacing = (upper - lower) / 32
        lower, upper = np.maximum(best - spacing, lower), np.minimum(best + spacing, upper)
    return values.max(axis=(1, 2))


def _minimise_golden_section(
    function: Callable[[float], float], lower: float, upper: float, n_steps: int = 90
) -> float:
    """Return the minimum of a unimodal, possibly nonsmooth function on [lower, upper].

    SciPy's bounded search stops at a relative step of 1e-8, too early at a nonsmooth minimum.
    """
    ratio = (np.sqrt(5) - 1) / 2
    left, right = upper - ratio * (upper - lower), lower + ratio * (upper - lower)
    left_value, right_value = function(left), function(right)
    for _ in range(n_steps):
        if left_value <= right_value:
            upper, right, right_value = right, left, left_value
            left = upper - ratio * (upper - lower)
            left_value = function(left)
        else:
            lower, left, left_value = left, right, right_value
            right = lower + ratio * (upper - lower)
            right_value = function(right)
    return min(left_value, right_value)

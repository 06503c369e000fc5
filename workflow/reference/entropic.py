"""The entropic Wasserstein objective of a linear model, by quadrature.

    min_lambda  lambda radius^2 + mean_i tau ln E_{u ~ N(0, sigma/2 I)}
        exp((loss(score_i + coef . u) - lambda |u|^2) / tau),   tau = epsilon + lambda delta

Each row is integrated separately along coef, by Gauss-Legendre panels; the orthogonal directions
are Gaussian integrals. `compute_grid_objective` does not use that reduction. Labels are -1 and +1.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from reference.losses import LOSSES, normalise_weights

NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(48)
# The integrand is truncated where it falls to exp(-40) of its maximum, below rounding error.
LOG_TRUNCATION = 40
# The dual divides by |coef|.
MIN_COEF_NORM = 1e-30

ArrayFunction = Callable[[NDArray], NDArray]


def _find_boundary(predicate: ArrayFunction, inside: NDArray, outside: NDArray) -> NDArray:
    """Bisect for where `predicate` changes from true at `inside` to false at `outside`."""
    for _ in range(60):
        middle = (inside + outside) / 2
        is_inside = predicate(middle)
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    return (inside + outside) / 2


def _compute_log_integral(exponent: ArrayFunction, lower: NDArray, upper: NDArray) -> NDArray:
    """Return ln of the integral of exp(exponent) over [lower, upper], where it is unimodal."""
    left, right = lower, upper
    for _ in range(70):
        step = (right - left) * 0.45
        is_increasing = exponent(left + step) < exponent(right - step)
        left = np.where(is_increasing, left + step, left)
        right = np.where(is_increasing, right, right - step)
    mode = (left + right) / 2
    cutoff, log_integrals = exponent(mode) - LOG_TRUNCATION, []
    for endpoint in (lower, upper):
        half_width = (_find_boundary(lambda u: exponent(u) > cutoff, mode, endpoint) - mode) / 2
        values = exponent(mode + half_width * (1 + NODES[:, None]))
        log_sum = logsumexp(values, b=NODE_WEIGHTS[:, None], axis=0)
        log_integrals.append(log_sum + np.log(abs(half_width) + 1e-300))
    return np.logaddexp(*log_integrals)


def compute_dual(
    multiplier: float,
    loss: str,
    scores: NDArray,
    y: NDArray,
    weights: NDArray,
    coef_norm: float,
    n_features: int,
    radius: float,
    epsilon: float,
    delta: float,
    sigma: float,
) -> float:
    """Return the dual function at `multiplier`. `weights` sum to one, and `coef_norm` > 0."""
    tau = epsilon + multiplier * delta
    penalty = multiplier + tau / sigma

    def compute_exponent(displacement: NDArray) -> NDArray:
        losses = LOSSES[loss](scores + coef_norm * displacement, y)
        return (losses - penalty * displacement**2) / tau

    if loss == "squared_error":
        curvature, split = penalty - coef_norm**2, np.zeros(len(y))
        if curvature <= 0:
            return np.inf
        limit = coef_norm * np.abs(scores - y) / curvature + 10 * np.sqrt(tau / curvature)
    else:
        # The exponent is unimodal on each side of the breakpoint, or of the log loss's zero margin.
        limit = np.full(len(y), coef_norm / penalty + 10 * np.sqrt(tau / penalty))
        split = np.clip(((0 if loss == "log_loss" else y) - scores) / coef_norm, -limit, limit)
    log_parallel = np.logaddexp(
        _compute_log_integral(compute_exponent, -limit, split),
        _compute_log_integral(compute_exponent, split, limit),
    )
    log_orthogonal = -(n_features - 1) / 2 * np.log1p(multiplier * sigma / tau)
    log_expectation = weights @ log_parallel - np.log(np.pi * sigma) / 2 + log_orthogonal
    return multiplier * radius**2 + tau * log_expectation


def compute_objective(
    coef: NDArray,
    intercept: NDArray | float,
    X: NDArray,
    y: NDArray,
    sample_weight: NDArray | None = None,
    *,
    loss: str,
    radius: float,
    epsilon: float,
    sigma: float,
    delta: float = 0.0,
) -> float:
    """Return a model's objective: the minimum of `compute_dual` over the multiplier."""
    coef, weights = np.ravel(coef), normalise_weights(sample_weight, len(y))
    scores, norm = X @ coef + intercept, max(float(np.linalg.norm(coef)), MIN_COEF_NORM)
    pole = (norm**2 - epsilon / sigma) / (1 + delta / sigma) if loss == "squared_error" else 0.0
    slope = 1 + np.sqrt(weights @ LOSSES[loss](scores, y)) if loss == "squared_error" else 1.0
    scale = norm * slope / radius + (epsilon * len(coef) + delta * norm**2) / radius**2

    def evaluate_dual(log_multiplier: float) -> float:
        multiplier = max(pole, 0.0) + scale * np.exp(log_multiplier)
        return compute_dual(
            multiplier, loss, scores, y, weights, norm, len(coef), radius, epsilon, delta, sigma
        )

    # Near zero the dual is flat in the logarithm, so the minimum is bracketed from above.
    lower, previous = 8.0, np.inf
    while lower > -32 and (value := evaluate_dual(lower)) < previous:
        lower, previous = lower - 4, value
    result = minimize_scalar(evaluate_dual, bounds=(lower, lower + 8), options={"xatol": 1e-7})
    return float(min(result.fun, previous))


def compute_grid_objective(
    coef: NDArray,
    intercept: NDArray | float,
    X: NDArray,
    y: NDArray,
    sample_weight: NDArray | None = None,
    *,
    loss: str,
    radius: float,
    epsilon: float,
    sigma: float,
    delta: float = 0.0,
    grid_size: int = 301,
) -> float:
    """Return the objective for two features and a moderate `epsilon`, by a sum over a grid."""
    weights = normalise_weights(sample_weight, len(y))
    axis = np.linspace(-1, 1, grid_size) * (6 * np.sqrt(sigma) + 3 * radius)
    displacements = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    costs = np.sum(displacements**2, axis=1)
    log_reference = -costs / sigma - logsumexp(-costs / sigma)
    losses = LOSSES[loss]((X[:, None] + displacements) @ np.ravel(coef) + intercept, y[:, None])

    def evaluate_dual(multiplier: float) -> float:
        tau = epsilon + multiplier * delta
        log_integrals = logsumexp((losses - multiplier * costs) / tau + log_reference, axis=1)
        return multiplier * radius**2 + tau * weights @ log_integrals

    return float(minimize_scalar(evaluate_dual, bounds=(0, 30), options={"xatol": 1e-6}).fun)

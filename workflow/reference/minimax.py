"""The minimax objective max_k (R_k - baseline_k) / scale_k, where R_k is target k's ridge risk."""

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from reference.losses import (
    Matrix,
    Optimum,
    add_ridge,
    build_linear_model,
    build_losses,
    normalise_weights,
    solve_minimum,
)

# The indices of a target's rows, and the weight of each in its risk.
Target = tuple[NDArray | slice, NDArray]


def normalise_importance(importance: NDArray, sample_weight: NDArray | None = None) -> NDArray:
    """Scale each column of `importance`, of shape (n_samples, n_targets), to weighted mean one."""
    return importance / (normalise_weights(sample_weight, len(importance)) @ importance)


def make_group_importance(groups: NDArray, sample_weight: NDArray | None = None) -> NDArray:
    """Return the importance weights of each group, in the order of the sorted labels."""
    return normalise_importance(np.equal.outer(groups, np.unique(groups)), sample_weight)


def make_targets(importance: NDArray, sample_weight: NDArray | None = None) -> list[Target]:
    """Return a target for each column of `importance`, which is used without normalisation."""
    weights = normalise_weights(sample_weight, len(importance))
    return [(slice(None), weights * column) for column in importance.T]


def make_group_targets(group_indices: NDArray) -> list[Target]:
    """Return a uniform target for each group 0, 1, ..., in memory linear in the row count."""
    boundaries = np.cumsum(np.bincount(group_indices))[:-1]
    group_rows = np.split(np.argsort(group_indices, kind="stable"), boundaries)
    return [(rows, normalise_weights(None, len(rows))) for rows in group_rows]


def compute_risks(losses: NDArray, targets: list[Target]) -> NDArray:
    """Return each target's weighted sum of `losses`, without the ridge."""
    return np.array([weights @ losses[rows] for rows, weights in targets])


def compute_objective(risks: NDArray, baselines: NDArray, scales: NDArray | float = 1.0) -> float:
    """Return the largest scaled regret."""
    return float(np.max((risks - baselines) / scales))


def _build_risks(
    loss: str, scores: cp.Expression, y: NDArray, targets: list[Target]
) -> cp.Expression:
    if loss == "squared_error":
        # One cone for each target is far faster than one for each row.
        residuals = scores - y
        return cp.hstack(
            [
                cp.sum_squares(cp.multiply(weights**0.5, residuals[rows]))
                for rows, weights in targets
            ]
        )
    # A single matrix product, because cvxpy would copy the losses' cones for each indexing.
    row_indices = np.arange(len(y))
    columns = np.concatenate([row_indices[rows] for rows, _ in targets])
    entries = [weights for _, weights in targets]
    offsets = np.cumsum([0, *map(len, entries)])
    matrix = sparse.csr_array((np.concatenate(entries), columns, offsets), (len(targets), len(y)))
    return matrix @ build_losses(loss, scores, y)


def solve_minimax(
    X: Matrix,
    y: NDArray,
    targets: list[Target],
    baselines: NDArray | float = 0.0,
    scales: NDArray | float = 1.0,
    *,
    loss: str,
    alpha: float = 0.0,
    fit_intercept: bool = True,
) -> Optimum:
    """Return the optimal value, coef and intercept. One target alone gives its plug-in baseline."""
    scores, coef, intercept = build_linear_model(X, y, loss, fit_intercept)
    risks = add_ridge(_build_risks(loss, scores, y, targets), coef, alpha)
    return solve_minimum(cp.max((risks - baselines) / scales)), coef.value, intercept.value

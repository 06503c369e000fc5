"""The losses, the ridge penalty and the normalised weights that every objective is made of."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import logsumexp

Matrix: TypeAlias = NDArray | sparse.csr_array | sparse.csr_matrix
# The optimal value, coef and intercept. cvxpy gives None for the last two if it finds no solution.
Optimum: TypeAlias = tuple[float, Any, Any]
# Elementwise in (scores, y). Binary labels are -1 and +1.
LOSSES: dict[str, Callable[[NDArray, NDArray], NDArray]] = {
    "squared_error": lambda scores, y: (scores - y) ** 2,
    "absolute_error": lambda scores, y: np.abs(scores - y),
    "log_loss": lambda scores, y: np.logaddexp(0, -y * scores),
    "hinge": lambda scores, y: np.maximum(1 - y * scores, 0),
}


def normalise_weights(sample_weight: ArrayLike | None, n_samples: int) -> NDArray:
    """Return `sample_weight` divided by its sum, or uniform weights if it is None."""
    weights = np.ones(n_samples) if sample_weight is None else np.asarray(sample_weight, float)
    return weights / weights.sum()


def compute_losses(loss: str, scores: NDArray, y: NDArray) -> NDArray:
    """Return each row's loss. If `scores` has a column for each class, `y` holds class indices."""
    if scores.ndim == 2:
        return logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    return LOSSES[loss](scores, y)


def compute_ridge(coef: NDArray, alpha: float) -> float:
    """Return alpha / 2 * |coef|^2."""
    return alpha / 2 * np.sum(coef**2)


def add_ridge(risk: cp.Expression, coef: cp.Variable, alpha: float) -> cp.Expression:
    """Return risk + alpha / 2 * |coef|^2, without a redundant cone if `alpha` is zero."""
    return risk + alpha / 2 * cp.sum_squares(coef) if alpha else risk


def build_linear_model(
    X: Matrix, y: NDArray, loss: str, fit_intercept: bool
) -> tuple[cp.Expression, cp.Variable, cp.Expression]:
    """Return the scores, coef and intercept, with a column for each class if there are over two."""
    n_classes = len(np.unique(y)) if loss == "log_loss" else 0
    output_shape = (n_classes,) if n_classes > 2 else ()
    coef, shape = cp.Variable((X.shape[1], *output_shape)), (1, *output_shape)
    intercept = cp.Variable(shape) if fit_intercept else cp.Constant(np.zeros(shape))
    return X @ coef + np.ones((len(y), 1)) @ intercept, coef, intercept


def build_margin_losses(loss: str, margins: cp.Expression) -> cp.Expression:
    """Return the log loss or the hinge loss of each margin y * score."""
    return cp.logistic(-margins) if loss == "log_loss" else cp.pos(1 - margins)


def build_losses(loss: str, scores: cp.Expression, y: NDArray) -> cp.Expression:
    """Return each row's loss. Classes are ordered by their labels, which may be any values."""
    if loss == "squared_error":
        return cp.square(scores - y)
    if loss == "absolute_error":
        return cp.abs(scores - y)
    classes, class_indices = np.unique(y, return_inverse=True)
    if scores.ndim == 1:
        return build_margin_losses(loss, cp.multiply(2 * class_indices - 1, scores))
    label_scores = cp.sum(cp.multiply(scores, np.eye(len(classes))[class_indices]), axis=1)
    return cp.log_sum_exp(scores, axis=1) - label_scores


def solve_minimum(objective: cp.Expression, constraints: Sequence[cp.Constraint] = ()) -> float:
    """Return the minimum of `objective`, and leave the minimiser in its variables."""
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(solver=cp.CLARABEL)

"""Normalisation, effective sample size and filtering of non-negative row weights."""

from numpy.typing import NDArray

from shiftproof.linalg.matrices import Matrix
from shiftproof.losses import Array


def normalise_weights(weights: Array) -> Array:
    """Scale non-negative weights to sum to one, without overflow."""
    weights = weights / weights.max()
    return weights / weights.sum()


def compute_effective_size(weights: Array) -> float:
    """Return Kish's effective sample size, (sum w)^2 / sum w^2, for weights on any scale."""
    relative = weights / weights.max()
    return float(relative.sum() ** 2 / (relative @ relative))


def drop_zero_weight_rows(X: Matrix, y: NDArray, weights: Array) -> tuple[Matrix, NDArray, Array]:
    """Drop the rows of weight zero. If there are none, nothing is copied."""
    if weights.all():
        return X, y, weights
    is_positive = weights > 0
    return X[is_positive], y[is_positive], weights[is_positive]

"""The ridge regularisation path, from one singular value decomposition.

For each penalty, coef minimises MSE + penalty |coef|^2, where MSE is the weighted mean squared
error. With the centred features U diag(s) V^T, it is V diag(s / (s^2 + penalty)) U^T y.

References
----------
T. Hastie, R. Tibshirani and J. Friedman (2009). The Elements of Statistical Learning, 2nd ed.,
section 3.4.1. Springer.
"""

import numpy as np
from scipy import linalg

from shiftproof.linalg.least_squares import LeastSquaresFactor
from shiftproof.losses import Array


class RidgePath:
    """The ridge fits to a pooled factor. `constant_risk` is the MSE at an infinite penalty."""

    def __init__(self, factor: LeastSquaresFactor) -> None:
        self._scaling = factor.design.scaling
        n_features = len(self._scaling.scale)
        columns = factor.design.matrix[:, :n_features] * self._scaling.scale
        augmented = np.column_stack([columns, factor.y])
        self._means = np.zeros(n_features + 1)
        if self._scaling.fit_intercept:
            intercept_column = factor.design.matrix[:, -1]
            self._means = intercept_column @ augmented / (intercept_column @ intercept_column)
            augmented -= np.outer(intercept_column, self._means)
        # After pivoting, the QR iteration keeps the small singular values of badly scaled columns.
        basis, upper, order = linalg.qr(augmented[:, :-1], mode="economic", pivoting=True)
        right, self._singular_values, left = linalg.svd(
            upper.T, full_matrices=False, lapack_driver="gesvd"
        )
        self._right_vectors = right[np.argsort(order)]
        projection = basis.T @ augmented[:, -1]
        self._rotated_response = left @ projection
        self._residual_sum_of_squares = float(
            np.sum(np.square(augmented[:, -1] - basis @ projection))
        )
        self.constant_risk = float(augmented[:, -1] @ augmented[:, -1])

    def compute_squared_norms(self, penalty: float) -> tuple[float, float]:
        """Return |coef|^2 and the mean squared error."""
        shrunk = self._rotated_response / (self._singular_values**2 + penalty)
        coef, error = self._singular_values * shrunk, penalty * shrunk
        return float(coef @ coef), self._residual_sum_of_squares + float(error @ error)

    def compute_theta(self, penalty: float) -> Array:
        """Return the ridge solution in the standardised coordinates of the factor's design."""
        coef = self._right_vectors @ (
            self._singular_values * self._rotated_response / (self._singular_values**2 + penalty)
        )
        theta = np.append(coef * self._scaling.scale, self._means[-1] - self._means[:-1] @ coef)
        return theta[: self._scaling.size]

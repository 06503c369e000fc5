"""The standardised design matrix Z = [(X - centre) / scale, 1] and its products.

A solver's parameter is theta = (coef * scale, intercept + centre . coef), of shape (size,), or
(size, classes) for the multinomial loss. Matrices over a multiclass theta follow `theta.ravel()`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shiftproof.linalg.matrices import (
    GIGABYTES_PER_ENTRY,
    Matrix,
    find_dense_columns,
    iterate_chunks,
    scale_rows,
    take_rows,
    to_dense,
)
from shiftproof.losses import Array

# Every linear solver holds a few dense Hessians, each of which takes 0.8 GB at this size.
MAX_PARAMETERS = 10_000


def check_parameter_count(n_parameters: int) -> None:
    """Raise ValueError if `n_parameters` exceeds MAX_PARAMETERS."""
    if n_parameters > MAX_PARAMETERS:
        raise ValueError(
            f"The model has {n_parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}: its "
            f"Hessian would take {GIGABYTES_PER_ENTRY * n_parameters**2:.1f} GB. "
            "Use fewer columns or classes."
        )


@dataclass(frozen=True)
class Scaling:
    """The map between theta and (coef, intercept).

    A `preconditioner` (directions, change) stands for the matrix I + directions @ change, which
    multiplies Z on the right. It is never formed, since the rounding errors of its large entries
    would then contaminate every other direction.
    """

    centre: Array
    scale: Array
    fit_intercept: bool
    preconditioner: tuple[Array, Array] | None = None

    @classmethod
    def from_data(
        cls, X: Matrix, weights: Array | None = None, fit_intercept: bool = True
    ) -> "Scaling":
        """Standardise the columns under the row weights. A zero deviation gives scale 1."""
        centre, deviation = compute_column_moments(X, weights, fit_intercept)
        return cls(centre, np.where(deviation > 0, deviation, 1.0), fit_intercept)

    @property
    def size(self) -> int:
        """The number of rows of theta."""
        return len(self.scale) + self.fit_intercept

    @property
    def coef_scale(self) -> Array:
        """The factors with coef_scale * theta = (coef, 0): the intercept is never penalised."""
        factors = np.zeros(self.size)
        factors[: len(self.scale)] = 1 / self.scale
        return factors

    def transform(self, X: Matrix) -> Matrix:
        """Return Z for these rows: the one copy of X, in CSR form if X is sparse."""
        n_rows, n_columns = X.shape
        if sparse.issparse(X):
            shifted = _subtract_sparse(sparse.csr_array(X, dtype=np.float64), self.centre)
            ones = sparse.csr_array(np.ones((n_rows, int(self.fit_intercept))))
            stacked = sparse.hstack([shifted, ones], format="csr")
            stacked.data = stacked.data / np.append(self.scale, 1.0)[stacked.indices]
            return self.apply_preconditioner(stacked)
        matrix = np.empty((n_rows, self.size))
        inverse = 1 / self.scale
        for rows in iterate_chunks(n_rows, n_columns):
            np.multiply(X[rows] - self.centre, inverse, out=matrix[rows, :n_columns])
            matrix[rows, n_columns:] = 1.0
        return self.apply_preconditioner(matrix)

    def apply_preconditioner(self, matrix: Matrix) -> Matrix:
        """Return matrix @ (I + directions @ change)."""
        if self.preconditioner is None:
            return matrix
        directions, change = (
            map(sparse.csr_array, self.preconditioner)
            if sparse.issparse(matrix)
            else self.preconditioner
        )
        return matrix + matrix @ directions @ change

    def compute_coefficients(self, theta: Array) -> tuple[Array, Array]:
        """Return coef, of shape (d,) or (classes, d), and the intercept, () or (classes,)."""
        if self.preconditioner is not None:
            directions, change = self.preconditioner
            theta = theta + directions @ (change @ theta)
        coef = theta[: len(self.scale)].T / self.scale
        if not self.fit_intercept:
            return coef, np.zeros(theta.shape[1:])
        return coef, theta[-1] - coef @ self.centre


def compute_column_moments(
    X: Matrix, weights: Array | None, fit_intercept: bool
) -> tuple[Array, Array]:
    """Return weighted means (zero without an intercept) and root mean squares about them.

    Of a sparse X only the columns that are mostly non-zero are centred.
    """
    n_rows, n_columns = X.shape
    probabilities = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    is_centred = np.full(n_columns, fit_intercept)
    # Shifting by a data row avoids cancellation, and makes a constant column's variance exactly
    # zero.
    origin_row = int(probabilities.argmax())
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float64)
        is_centred &= find_dense_columns(X)
        origin = X[origin_row : origin_row + 1].toarray()[0] * is_centred
        shifted = _subtract_sparse(X, origin)
        mean, mean_square = probabilities @ shifted, probabilities @ shifted.power(2)
    else:
        origin = X[origin_row].astype(np.float64) * is_centred
        mean, mean_square = np.zeros((2, n_columns))
        for rows in iterate_chunks(n_rows, n_columns):
            shifted = X[rows] - origin
            mean += probabilities[rows] @ shifted
            mean_square += probabilities[rows] @ np.square(shifted, out=shifted)
    mean *= is_centred
    return origin + mean, np.sqrt(np.maximum(mean_square - mean**2, 0.0))


def _subtract_sparse(X: Matrix, centre: Array) -> Matrix:
    if not centre.any():
        return X
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None, :])


@dataclass(frozen=True)
class Design:
    """The matrix Z, dense or CSR, with the products that a second-order solver needs."""

    matrix: Matrix
    scaling: Scaling

    @classmethod
    def from_data(
        cls, X: Matrix, weights: Array | None = None, fit_intercept: bool = True
    ) -> "Design":
        """Standardise X under the row weights."""
        check_parameter_count(X.shape[1] + fit_intercept)
        scaling = Scaling.from_data(X, weights, fit_intercept)
        return cls(scaling.transform(X), scaling)

    @property
    def n_rows(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def size(self) -> int:
        """The number of columns of Z, the intercept's included."""
        return int(self.matrix.shape[1])

    def select_rows(self, index: slice | NDArray) -> "Design":
        """Select rows, in the same coordinates. A slice of a dense design is a view."""
        return Design(take_rows(self.matrix, index), self.scaling)

    def compute_scores(self, theta: Array) -> Array:
        """Return Z theta."""
        return self.matrix @ theta

    def multiply_transposed(self, values: Matrix) -> Array:
        """Return Z^T values, for values of shape (n,) or (n, m), dense or sparse."""
        return to_dense(values.T @ self.matrix).T

    def compute_gram(self, weights: Array) -> Array:
        """Return Z^T diag(weights) Z."""
        if sparse.issparse(self.matrix):
            return to_dense(self.matrix.T @ scale_rows(self.matrix, weights))
        has_negative_weights = weights.min(initial=0.0) < 0
        total = np.zeros((self.size, self.size))
        for rows in iterate_chunks(*self.matrix.shape):
            block = self.matrix[rows]
            if has_negative_weights:
                total += block.T @ scale_rows(block, weights[rows])
            else:
                # NumPy sends A^T A to the symmetric kernel, at half the cost of a product.
                block = scale_rows(block, np.sqrt(weights[rows]))
                total += block.T @ block
        return total

    def compute_hessian(self, weights: Array, curvature: Array) -> Array:
        """Return the Hessian of sum_i weights_i loss_i in theta.ravel(), given each curvature."""
        return assemble_hessian(self.compute_gram, weights, curvature)


def assemble_hessian(
    compute_gram: Callable[[Array], Array], weights: Array, curvature: Array
) -> Array:
    """Assemble a Hessian from weighted Gram matrices, which may have leading batch axes.

    `curvature` holds each row's second derivative, or for the multinomial loss its class
    probabilities p, whose Hessian in the scores is diag(p) - p p^T.
    """
    if curvature.ndim == 1:
        return compute_gram(weights * curvature)
    # diag(p) - p p^T = sum_{a < b} p_a p_b (e_a - e_b)(e_a - e_b)^T, where nothing cancels.
    return sum_class_pairs(
        lambda first, second: compute_gram(weights * curvature[:, first] * curvature[:, second]),
        curvature.shape[1],
    )


def sum_class_pairs(compute_block: Callable[[int, int], Array], n_classes: int) -> Array:
    """Return sum_{a < b} kron(compute_block(a, b), (e_a - e_b)(e_a - e_b)^T)."""
    for first, second in combinations(range(n_classes), 2):
        block = compute_block(first, second)
        # The first pair is (0, 1), and its block determines the shape of the result.
        if second == 1:
            *batch, size, _ = block.shape
            check_parameter_count(size * n_classes)
            total = np.zeros((*batch, size, n_classes, size, n_classes))
        total[..., first, :, first] += block
        total[..., second, :, second] += block
        total[..., first, :, second] = total[..., second, :, first] = -block
    return total.reshape(*batch, size * n_classes, -1)


def multiply_curvature(curvature: Array, change: Array) -> Array:
    """Return each row's curvature, as `assemble_hessian` reads it, times a change in its scores."""
    if curvature.ndim == 1:
        return curvature * change
    # Subtracting the most probable class's change avoids cancellation when its p is near 1.
    change = change - change[np.arange(len(change)), curvature.argmax(axis=1)][:, None]
    mean = np.einsum("ij,ij->i", curvature, change)[:, None]
    return curvature * (change * curvature.sum(axis=1, keepdims=True) - mean)

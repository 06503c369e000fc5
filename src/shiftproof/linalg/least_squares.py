"""Compression of least squares to a small factor: sum_i w_i (z_i . theta - y_i)^2 = |F v|^2.

Here v = (theta, -1), z_i is a row of the standardised design Z, and F^T F is the
weighted Gram matrix of [Z, y]. F has at most one row more than theta, so later work does not depend
on the number of samples. It is the Cholesky factor if the Gram matrix is well conditioned.
Otherwise a second pass over X recomputes the Gram matrix in its eigenvector basis, as in SVQB with
reorthogonalisation, and F is not triangular. If there are no more rows than columns, F is the
weighted rows themselves. A dense X is read in chunks, and a sparse one is copied.

References
----------
A. Bjorck (1996). Numerical Methods for Least Squares Problems. SIAM.

A. Stathopoulos and K. Wu (2002). A block orthogonalization procedure with constant synchronization
requirements. SIAM Journal on Scientific Computing 23(6).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack, lstsq

from shiftproof.linalg.cholesky import WEAK_EIGENVALUE, is_well_conditioned
from shiftproof.linalg.design import Design, Scaling, check_parameter_count
from shiftproof.linalg.matrices import (
    EPSILON,
    GIGABYTES_PER_ENTRY,
    Matrix,
    iterate_chunks,
    scale_rows,
    take_rows,
    to_dense,
)
from shiftproof.losses import Array

# A singular value under this fraction of the largest is the rounding error of a dependent column.
RANK_TOLERANCE = 1e-13
# The stacked factors may take 2 GiB, or twice the size of X if that is more.
MAX_FACTOR_ENTRIES = 2**28


@dataclass(frozen=True)
class LeastSquaresFactor:
    """The factors of K weighted sums of squares, stacked: rows starts[k]:starts[k + 1] are sum k.

    `design` and `y` form an unweighted least-squares problem in the theta of `design.scaling`,
    for the response less `y_centre`.
    """

    design: Design
    y: Array
    starts: NDArray[np.intp]
    y_centre: float

    def compute_coefficients(self, theta: Array) -> tuple[Array, float]:
        """Return coef and the intercept, in the units of the data."""
        coef, intercept = self.design.scaling.compute_coefficients(theta)
        return coef, float(intercept + self.y_centre)


def factor_pooled(
    X: Matrix, y: Array, weights: Array, fit_intercept: bool = True
) -> LeastSquaresFactor:
    """Factor sum_i weights_i error_i^2."""
    augmented = _AugmentedMatrix(X, y, weights, fit_intercept)
    return augmented.stack_factors([augmented.compute_factor(None, weights)])


def factor_groups(
    X: Matrix, y: Array, weights: Array, groups: NDArray, fit_intercept: bool = True
) -> LeastSquaresFactor:
    """Factor sum_{i in group k} weights_i error_i^2, for groups coded 0 to K - 1, none empty."""
    augmented = _AugmentedMatrix(X, y, weights, fit_intercept)
    counts = np.bincount(groups)
    augmented.check_factor_size(int(np.minimum(counts, augmented.width).sum()))
    group_rows = split_by_group(groups)
    return augmented.stack_factors(
        [augmented.compute_factor(rows, weights[rows]) for rows in group_rows]
    )


def factor_weight_columns(
    X: Matrix, y: Array, weights: Array, fit_intercept: bool = True
) -> LeastSquaresFactor:
    """Factor sum_i weights_ik error_i^2, for each column k of an (n, K) matrix, none all zero."""
    augmented = _AugmentedMatrix(X, y, weights.sum(axis=1), fit_intercept)
    augmented.check_factor_size(
        int(np.minimum(np.count_nonzero(weights, axis=0), augmented.width).sum())
    )
    supports = ((np.flatnonzero(column), column) for column in weights.T)
    return augmented.stack_factors(
        [augmented.compute_factor(rows, column[rows]) for rows, column in supports]
    )


def split_by_group(groups: NDArray) -> list[NDArray[np.intp]]:
    """Return the indices of each group code from 0, in increasing order."""
    # NumPy sorts 16-bit keys in linear time, and slices cost a fraction of what np.split does.
    ends = np.bincount(groups).cumsum().tolist()
    order = groups.astype(np.min_scalar_type(len(ends) - 1)).argsort(kind="stable")
    return [order[start:end] for start, end in pairwise([0, *ends])]


class _AugmentedMatrix:
    """The rows sqrt(w) [Z, y - y_centre], made a block at a time."""

    def __init__(self, X: Matrix, y: Array, weights: Array, fit_intercept: bool) -> None:
        check_parameter_count(X.shape[1] + fit_intercept)
        self.scaling = Scaling.from_data(X, weights, fit_intercept)
        origin = y[weights.argmax()]
        mean = origin + weights @ (y - origin) / weights.sum()
        self.y_centre = float(mean) if fit_intercept else 0.0
        self.X, self.y = X, y - self.y_centre
        self.width = self.scaling.size + 1
        if sparse.issparse(X):
            response = sparse.csr_array(self.y[:, None])
            self.X = sparse.hstack([self.scaling.transform(X), response], format="csr")

    def check_factor_size(self, n_rows: int) -> None:
        if n_rows * self.width > max(MAX_FACTOR_ENTRIES, 2 * self.X.size):
            raise ValueError(
                "The targets' least-squares factors would take "
                f"{GIGABYTES_PER_ENTRY * n_rows * self.width:.1f} GB. "
                "Use fewer targets or fewer columns."
            )

    def iterate_blocks(self, index: NDArray | None, weights: Array) -> Iterator[Matrix]:
        """Yield the weighted rows; a dense block is not yet divided by the columns' scales."""
        if sparse.issparse(self.X):
            yield scale_rows(self.X if index is None else self.X[index], np.sqrt(weights))
            return
        n_columns = self.X.shape[1]
        for chunk in iterate_chunks(len(weights), self.width):
            rows = chunk if index is None else index[chunk]
            sqrt_weights = np.sqrt(weights[chunk])
            block = np.empty((len(sqrt_weights), self.width))
            np.subtract(take_rows(self.X, rows), self.scaling.centre, out=block[:, :n_columns])
            block[:, n_columns:] = 1.0
            block[:, -1] = self.y[rows]
            # A group's weights are usually equal, and scaling by a scalar is three times as fast.
            block *= (
                sqrt_weights[0]
                if sqrt_weights.min() == sqrt_weights.max()
                else sqrt_weights[:, None]
            )
            yield block

    def compute_factor(self, index: NDArray | None, weights: Array) -> Array:
        """Return at most `width` rows with the same Gram matrix as the weighted rows."""
        if len(weights) <= self.width:
            return np.vstack([to_dense(block) for block in self.iterate_blocks(index, weights)])
        gram = np.zeros((self.width, self.width))
        for block in self.iterate_blocks(index, weights):
            gram += to_dense(block.T @ block)
        is_conditioned = is_well_conditioned(gram)
        if is_conditioned and gram.diagonal().all():
            return lapack.dpotrf(gram)[0]
        norms, unit_gram = _normalise_gram(gram)
        if is_conditioned:
            return lapack.dpotrf(unit_gram)[0] * norms
        # Forming the Gram matrix lost the eigenvalues below WEAK_EIGENVALUE, so a second pass
        # recomputes their directions from the rows. In the eigenvector basis, each entry is then
        # accurate relative to its own diagonal.
        eigenvalues, vectors = np.linalg.eigh(unit_gram)
        n_weak = int(np.count_nonzero(eigenvalues < WEAK_EIGENVALUE))
        basis = vectors / np.where(norms > 0, norms, np.inf)[:, None]
        cross_gram, weak_gram = np.zeros((self.width, n_weak)), np.zeros((n_weak, n_weak))
        for block in self.iterate_blocks(index, weights):
            for chunk in iterate_chunks(block.shape[0], n_weak):
                weak_columns = block[chunk] @ basis[:, :n_weak]
                cross_gram += block[chunk].T @ weak_columns
                weak_gram += weak_columns.T @ weak_columns
        rotated = np.diag(eigenvalues)
        rotated[:, :n_weak] = basis.T @ cross_gram
        rotated[:n_weak] = rotated[:, :n_weak].T
        rotated[:n_weak, :n_weak] = weak_gram
        rotated_norms, unit_rotated = _normalise_gram(rotated)
        eigenvalues, rotated_vectors = np.linalg.eigh(unit_rotated)
        factor = np.sqrt(np.maximum(eigenvalues, 0.0))[:, None] * rotated_vectors.T * rotated_norms
        return factor @ vectors.T * norms

    def stack_factors(self, factors: list[Array]) -> LeastSquaresFactor:
        """Stack the factors, standardise their columns and remove directions of rounding error."""
        rows = np.vstack(factors)
        if not sparse.issparse(self.X):
            rows[:, : self.X.shape[1]] /= self.scaling.scale
        # Project out the directions that hold only the rounding error of X. The SVD is skipped if
        # that error is an order of magnitude below the rank tolerance.
        if _estimate_rounding_errors(self.scaling).max() > RANK_TOLERANCE / 10:
            _, directions, is_rounding_error = compute_spectrum(rows[:, :-1], self.scaling)
            rows[:, :-1] -= (
                rows[:, :-1] @ directions[is_rounding_error].T @ directions[is_rounding_error]
            )
        starts = np.cumsum([0, *map(len, factors)])
        return LeastSquaresFactor(
            Design(rows[:, :-1], self.scaling), rows[:, -1].copy(), starts, self.y_centre
        )


def _normalise_gram(gram: Array) -> tuple[Array, Array]:
    """Return the column norms, and the Gram matrix scaled to a unit diagonal, even where zero."""
    norms = np.sqrt(gram.diagonal())
    inverse = 1 / np.where(norms > 0, norms, np.inf)
    unit = gram * inverse[:, None] * inverse
    np.fill_diagonal(unit, 1.0)
    return norms, unit


def _estimate_rounding_errors(scaling: Scaling) -> Array:
    """Return the error in each column of Z that is due to the rounding of X."""
    errors = np.zeros(scaling.size)
    errors[: len(scaling.scale)] = EPSILON * np.abs(scaling.centre) / scaling.scale
    return errors


def compute_spectrum(rows: Array, scaling: Scaling) -> tuple[Array, Array, NDArray]:
    """Return the singular values, the right singular vectors and a mask of rounding errors.

    `rows` has the Gram matrix of Z. The values are relative to its largest column norm, and the
    mask marks those within the rounding error of X. For example, x and x + 1e9 differ in the eighth
    digit after centring, but only by rounding. Values up to RANK_TOLERANCE are omitted.
    """
    norms = np.linalg.norm(rows, axis=0)
    _, values, right_vectors = np.linalg.svd(rows[:, norms > 0], full_matrices=False)
    directions = np.zeros((len(values), len(norms)))
    directions[:, norms > 0] = right_vectors
    values /= norms.max() or 1.0
    # Removing an exact dependence again would only spread rounding errors into exact zeros.
    values, directions = values[values > RANK_TOLERANCE], directions[values > RANK_TOLERANCE]
    return values, directions, values <= np.abs(directions) @ _estimate_rounding_errors(scaling)


def solve_least_squares(matrix: Array, y: Array, penalty: Array | None = None) -> Array:
    """Minimise |matrix theta - y|^2 + sum_j penalty_j theta_j^2 / 2 without normal equations."""
    # Columns were standardised over the whole sample, so a tiny one is rounding error.
    norms = np.linalg.norm(matrix, axis=0)
    matrix = matrix * (norms > RANK_TOLERANCE * norms.max())
    if penalty is not None and penalty.any():
        matrix = np.vstack([matrix, np.diag(np.sqrt(penalty / 2))])
        y = np.concatenate([y, np.zeros(len(penalty))])
    norms = np.linalg.norm(matrix, axis=0)
    inverse = 1 / np.where(norms > 0, norms, np.inf)
    solution, *_ = lstsq(
        matrix * inverse, y, RANK_TOLERANCE, check_finite=False, lapack_driver="gelsy"
    )
    return solution * inverse

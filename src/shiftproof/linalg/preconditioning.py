"""Changes of basis for nearly collinear columns, whose differences a Hessian cannot resolve.

Z is the standardised design matrix. A direction or column is weak if the normalised Gram matrix of
Z is below WEAK_EIGENVALUE along it. Each change of basis preserves a different class of penalties.

- `whiten_design`, for no penalty: rescales the weak singular directions to unit length.
- `rotate_to_principal_axes`, for a Euclidean penalty: an orthogonal map, from a QLP decomposition.
- `orthogonalise_weak_columns`, for any norm of coef: a sparse triangular map, from a pivoted QR
  decomposition, which the solver applies to the penalty as well.

References
----------
G. W. Stewart (1999). The QLP approximation to the singular value decomposition. SIAM Journal on
Scientific Computing 20(4).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import qr, solve_triangular, svdvals

from shiftproof.linalg.cholesky import WEAK_EIGENVALUE, is_well_conditioned
from shiftproof.linalg.design import Design
from shiftproof.linalg.least_squares import RANK_TOLERANCE, compute_spectrum, factor_pooled
from shiftproof.linalg.matrices import Matrix, find_dense_columns, iterate_chunks
from shiftproof.losses import Array

# This many rows for each column are enough to tell that a design is well conditioned.
SAMPLE_ROWS_PER_COLUMN = 100


@dataclass(frozen=True)
class PrincipalAxes:
    """The rotated data X' = (X - centre) @ axes."""

    X: Matrix
    centre: Array
    axes: Array

    def compute_coefficients(self, coef: Array, intercept: Array | float) -> tuple[Array, Array]:
        """Map a model of X', with coef of shape (d,) or (d, classes), to one of X."""
        coef = self.axes @ coef
        return coef, intercept - self.centre @ coef


def rotate_to_principal_axes(
    X: Matrix, weights: Array, fit_intercept: bool
) -> PrincipalAxes | None:
    """Return X on its principal axes, or None if no columns are nearly collinear."""
    n_rows, n_columns = X.shape
    design = factor_pooled(X, np.zeros(n_rows), weights / weights.sum(), fit_intercept).design
    gram_factor, scaling = design.matrix[:, :n_columns], design.scaling
    is_rotated = gram_factor.any(axis=0)
    if sparse.issparse(X):
        # The columns that are mostly zero stay as they are, since they would fill in.
        is_rotated &= find_dense_columns(X)
    values, scale = svdvals(gram_factor[:, is_rotated]), scaling.scale[is_rotated]
    # An exact dependence needs a rotation only if the columns' scales differ widely.
    needs_rotation = values > RANK_TOLERANCE
    needs_rotation |= scale.min(initial=np.inf) ** 2 < WEAK_EIGENVALUE * scale.max(initial=0) ** 2
    if not np.any(needs_rotation & (values**2 < WEAK_EIGENVALUE)):
        return None
    # Stewart's QLP keeps the digits of small columns beside large ones, which an SVD would not.
    upper, order = qr(gram_factor[:, is_rotated] * scale, mode="r", pivoting=True)
    rotation = qr(upper.T)[0][np.argsort(order)]
    norms = np.linalg.norm(gram_factor[:, is_rotated] * scale @ rotation, axis=0)
    axes = np.eye(n_columns)
    # An exact dependence gives a column of rounding errors, which is dropped.
    axes[np.ix_(is_rotated, is_rotated)] = rotation * (
        norms > RANK_TOLERANCE * scale @ np.abs(rotation)
    )
    change = np.eye(design.size, n_columns) * scaling.scale @ axes
    rotated = scaling.transform(X) @ (sparse.csr_array(change) if sparse.issparse(X) else change)
    return PrincipalAxes(rotated, scaling.centre, axes)


def whiten_design(design: Design, weights: Array) -> Design:
    """Rescale nearly collinear directions to unit size, overwriting the design's matrix.

    A Hessian cannot resolve columns that agree to seven digits, and no certificate would then hold.
    The result is for unpenalised problems: its `coef_scale` has no meaning.
    """
    if sparse.issparse(design.matrix):
        return _whiten_dense_columns(design, weights)
    sample = slice(None, None, max(design.n_rows // (SAMPLE_ROWS_PER_COLUMN * design.size), 1))
    if is_well_conditioned(design.select_rows(sample).compute_gram(weights[sample])):
        return design
    factor = factor_pooled(design.matrix, np.zeros(design.n_rows), weights, fit_intercept=False)
    gram_factor = factor.design.matrix * factor.design.scaling.scale
    values, directions, is_rounding_error = compute_spectrum(gram_factor, design.scaling)
    is_weak = values**2 < WEAK_EIGENVALUE
    if not is_weak.any():
        return design
    scale_factors = 1 / np.where(is_rounding_error, np.inf, values)[is_weak]
    weak = directions[is_weak]
    scaling = replace(design.scaling, preconditioner=(weak.T, (scale_factors - 1)[:, None] * weak))
    for rows in iterate_chunks(*design.matrix.shape):
        design.matrix[rows] = scaling.apply_preconditioner(design.matrix[rows])
    return Design(design.matrix, scaling)


def _whiten_dense_columns(design: Design, weights: Array) -> Design:
    """Whiten the mostly non-zero columns of a sparse design; the others would fill in."""
    matrix, scaling = design.matrix, design.scaling
    is_dense = find_dense_columns(matrix)
    if np.count_nonzero(is_dense) < 2:
        return design
    features = is_dense[: len(scaling.scale)]
    dense_scaling = replace(scaling, centre=scaling.centre[features], scale=scaling.scale[features])
    dense_part = whiten_design(Design(matrix[:, is_dense].toarray(), dense_scaling), weights)
    if dense_part.scaling.preconditioner is None:
        return design
    directions, change = dense_part.scaling.preconditioner
    embedding = sparse.eye_array(design.size, format="csr")[is_dense]
    scaling = replace(scaling, preconditioner=(embedding.T @ directions, change @ embedding))
    return Design(scaling.apply_preconditioner(matrix), scaling)


def orthogonalise_weak_columns(design: Design, gram_factor: Array, radius: float) -> Design | None:
    """Subtract from each nearly dependent column its projection on the others.

    Unlike a rotation, this leaves the other columns, and so exact zeros of coef, unchanged.
    `gram_factor` is any F with F^T F equal to the weighted Gram matrix of Z, and `radius`
    multiplies the norm of coef in the penalty. Return None if no column is nearly dependent.
    """
    scale = design.scaling.scale
    # The penalty's rows keep the matrix at full rank when two columns are exact duplicates.
    penalty = np.diag(np.maximum(radius / scale, RANK_TOLERANCE))
    stacked = np.vstack([gram_factor[:, : len(scale)], penalty])
    norms = np.linalg.norm(stacked, axis=0)
    upper, order = qr(stacked / norms, mode="r", pivoting=True)
    # R^-1 would make the columns orthonormal. Only its large entries, which cancel the near
    # dependences, are kept.
    inverse = solve_triangular(upper[: len(scale)], np.eye(len(scale)))
    inverse *= inverse**2 > 1 / WEAK_EIGENVALUE
    weak = np.flatnonzero(inverse.diagonal())
    if not len(weak):
        return None
    change = np.eye(design.size)[order[weak]]
    directions = -change.T
    directions[order] += inverse[:, weak] / norms[order, None]
    scaling = replace(design.scaling, preconditioner=(directions, change))
    return Design(scaling.apply_preconditioner(design.matrix), scaling)

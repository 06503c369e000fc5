"""Operations that accept both dense arrays and CSR matrices."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shiftproof.losses import Array

Matrix = Any  # A dense array or a SciPy sparse array; SciPy ships no type for the latter.

EPSILON = float(np.finfo(np.float64).eps)
GIGABYTES_PER_ENTRY = 8e-9  # The size of one float64.
# A chunk of this many entries fits in the processor's cache. A wide matrix still takes enough rows
# at a time for matrix products to be efficient.
CHUNK_ENTRIES, MIN_CHUNK_ROWS = 2**15, 512
# Up to this many entries, a dense product costs less than the overhead of a sparse one.
MAX_DENSE_ENTRIES = 2**15
# This multiple of its diagonal makes a singular Hessian invertible in floating point.
DIAGONAL_JITTER = 1e-13


def iterate_chunks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Split the rows into blocks that stay in the processor's cache."""
    length = max(CHUNK_ENTRIES // max(n_columns, 1), MIN_CHUNK_ROWS)
    return (slice(start, start + length) for start in range(0, n_rows, length))


def take_rows(matrix: Matrix, index: slice | NDArray) -> Matrix:
    """Return matrix[index]. `take` is twice as fast, but copies all of a matrix in column order."""
    is_c_contiguous = isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous
    if is_c_contiguous and isinstance(index, np.ndarray) and index.dtype != bool:
        return matrix.take(index, axis=0)
    return matrix[index]


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    """Return diag(factors) @ matrix, for a dense or a CSR matrix."""
    if not sparse.issparse(matrix):
        return matrix * factors[:, None]
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def find_dense_columns(matrix: Matrix) -> NDArray[np.bool_]:
    """Return a mask of the columns of a CSR matrix in which most entries are stored."""
    n_rows, n_columns = matrix.shape
    return np.bincount(matrix.indices, minlength=n_columns) > n_rows / 2


def to_dense(matrix: Matrix) -> Array:
    """Return a small product of sparse or dense matrices as an array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def add_to_diagonal(matrices: Array, values: Array | float = 0.0, relative: float = 0.0) -> None:
    """Add `values`, and `relative` times the diagonal, to the diagonal of each matrix in place."""
    # Both give a writeable view. The first is faster, and the second keeps the batch axes.
    if matrices.ndim == 2 and matrices.flags.c_contiguous:
        diagonal = matrices.ravel()[:: len(matrices) + 1]
    else:
        diagonal = np.einsum("...ii->...i", matrices)
    if relative:
        diagonal *= 1 + relative
    diagonal += values

"""Cholesky factorisation with complete pivoting, for positive semi-definite matrices of any rank.

References
----------
N. J. Higham (2002). Accuracy and Stability of Numerical Algorithms, 2nd ed., section 10.3. SIAM.
"""

import numpy as np
from scipy.linalg import lapack

from shiftproof.linalg.matrices import EPSILON
from shiftproof.losses import Array

# A direction is called weak if its eigenvalue, in a Gram matrix scaled to a unit diagonal, is below
# this. Without weak directions, the normal equations keep about ten digits.
WEAK_EIGENVALUE = 1e-5
# A smaller diagonal entry is near underflow, and counts as zero.
MIN_DIAGONAL = 1e-290
# The error of forming a matrix, in units of EPSILON times its diagonal.
ASSEMBLY_ERROR_ULPS = 32


class PivotedCholesky:
    """The factor of a matrix scaled to a unit diagonal, stopped at the first pivot below `tol`.

    Attributes
    ----------
    scale : ndarray of shape (size,)
        The inverse square roots of the diagonal, and zero where the diagonal is zero.
    rank : int
        The number of pivots that were accepted.
    null_basis : ndarray of shape (size, size - rank)
        The directions that were not factored, in the scaled coordinates. They are conjugate to
        the factored ones, and not orthonormal.
    """

    def __init__(self, matrix: Array, tol: float, overwrite: bool = False) -> None:
        size, diagonal = len(matrix), matrix.diagonal()
        self.scale = 1 / np.sqrt(np.where(diagonal > MIN_DIAGONAL, diagonal, np.inf))
        scaled = np.multiply(matrix, self.scale[:, None], matrix if overwrite else None)
        scaled *= self.scale
        # The transpose is in column order, so LAPACK factors it without a copy.
        factor, pivots, rank, _ = lapack.dpstrf(scaled.T, tol=tol, overwrite_a=True)
        self.rank = int(rank)
        self._pivots, self._upper = pivots[:rank] - 1, np.asfortranarray(factor[:rank, :rank])
        self.null_basis = np.zeros((size, size - rank))
        if rank < size:
            self.null_basis[pivots[rank:] - 1] = np.eye(size - rank)
        if 0 < rank < size:
            self.null_basis[self._pivots] = -lapack.dtrtrs(self._upper, factor[:rank, rank:])[0]

    def solve_scaled(self, rhs: Array) -> Array:
        """Return the basic solution of the scaled system, which is zero outside the pivots."""
        solution = np.zeros(rhs.shape)
        if self.rank:
            solution[self._pivots] = lapack.dpotrs(self._upper, rhs[self._pivots])[0]
        return solution


class PSDFactor(PivotedCholesky):
    """The pseudo-inverse of a matrix scaled to a unit diagonal.

    Directions whose pivots are rounding errors count as null. `solve` gives the solution of least
    scaled norm, so duplicate columns share a coefficient equally.
    """

    def __init__(self, matrix: Array) -> None:
        # LAPACK's default tolerance, size * EPSILON, covers only the factorisation's own error.
        super().__init__(matrix, tol=(len(matrix) + ASSEMBLY_ERROR_ULPS) * EPSILON)
        if self.null_basis.size:
            self.null_basis = np.linalg.qr(self.null_basis)[0]

    def solve(self, rhs: Array) -> Array:
        """Return x with matrix @ x = rhs, for rhs of shape (size,) or (size, m)."""
        solution = self.solve_scaled(self._project_to_range((rhs.T * self.scale).T))
        return (self._project_to_range(solution).T * self.scale).T

    def compute_inverse_factor(self) -> Array:
        """Return W, of shape (size, rank), such that W W^T rhs equals `solve(rhs)`."""
        inverse_factor = np.zeros((len(self.scale), self.rank))
        if self.rank:
            inverse_factor[self._pivots] = np.triu(lapack.dtrtri(self._upper)[0])
        return self._project_to_range(inverse_factor) * self.scale[:, None]

    def _project_to_range(self, vectors: Array) -> Array:
        basis = self.null_basis
        return vectors - basis @ (basis.T @ vectors) if basis.size else vectors


def solve_psd(matrix: Array, rhs: Array) -> Array:
    """Return x with matrix @ x = rhs, for a positive semi-definite matrix of any rank."""
    return PSDFactor(matrix).solve(rhs)


def is_well_conditioned(gram: Array) -> bool:
    """Return whether the eigenvalues of a Gram matrix all exceed WEAK_EIGENVALUE.

    The matrix is taken as scaled to a unit diagonal, without its zero columns. The test is whether
    the shifted matrix has a Cholesky factor.
    """
    shifted, diagonal = gram.copy(), gram.diagonal()
    shifted.flat[:: len(gram) + 1] = diagonal * (1 - WEAK_EIGENVALUE) + (diagonal == 0)
    return lapack.dpotrf(shifted, overwrite_a=True)[1] == 0

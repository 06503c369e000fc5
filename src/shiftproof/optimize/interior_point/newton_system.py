"""The Newton system of an interior-point method, by pivoted Cholesky and block elimination.

The matrix H is the sum of the reduced Hessians of the program's terms (its summands and
constraints), and its condition number can grow without bound along the central path. Forming it
loses any eigenvalue below machine epsilon times the largest. Such eigenvalues occur along a face of
optimal points, and with more columns than rows and a small penalty.

The factorisation therefore stops at the first small pivot. The remaining directions B, the trailing
basis, are H-conjugate to the factored ones, so the Schur complement is B^T H B. Each term
recomputes its part of that in `project_hessian`, as (F B)^T (F B) if it has a factor F^T F. With a
diagonal regularisation E, and x_1 the solution for the leading block alone,

    x = x_1 + B (B^T (H + E) B)^-1 B^T (rhs - E x_1).

References
----------
N. J. Higham (2002). Accuracy and Stability of Numerical Algorithms, 2nd ed., section 10.3. SIAM.
"""

from collections.abc import Sequence

import numpy as np

from shiftproof.linalg.cholesky import PivotedCholesky, PSDFactor
from shiftproof.linalg.matrices import add_to_diagonal
from shiftproof.losses import Array
from shiftproof.optimize.interior_point.terms import Term

# A smaller pivot, relative to its diagonal entry, has fewer than five correct digits.
MIN_PIVOT = 1e-11
# E is ABSOLUTE_JITTER plus RELATIVE_JITTER times the diagonal of H; both values are empirical.
# Without E, rounding errors would cause a long step along a direction of zero curvature, and the
# rounding errors of that step, times the largest curvature, would corrupt the duals.
ABSOLUTE_JITTER, RELATIVE_JITTER = 1e-13, 1e-19
# The curvature of a variable on which nothing depends. Its gradient is zero, so it does not move.
MIN_CURVATURE = 1e-200


class NewtonSystem:
    """The sum of the terms' Hessians, factored as a leading block and its Schur complement."""

    def __init__(self, terms: Sequence[Term], size: int) -> None:
        matrix = np.zeros((size, size))
        for term in terms:
            term.add_hessian(matrix)
        add_to_diagonal(matrix, MIN_CURVATURE)
        self._leading_factor = factor = PivotedCholesky(matrix, MIN_PIVOT, overwrite=True)
        self._trailing_basis = basis = factor.null_basis
        if basis.size:
            basis *= factor.scale[:, None]
            basis /= np.abs(basis).max(axis=0)
            self._jitter = (ABSOLUTE_JITTER + RELATIVE_JITTER / factor.scale**2)[:, None] * basis
            hessian = basis.T @ self._jitter + sum(term.project_hessian(basis) for term in terms)
            self._schur_factor = PSDFactor(hessian)

    def solve(self, rhs: Array) -> Array:
        """Return x with H x = rhs, regularised by E along the trailing basis."""
        scale = self._leading_factor.scale
        solution = scale * self._leading_factor.solve_scaled(scale * rhs)
        if self._trailing_basis.size:
            residual = rhs @ self._trailing_basis - solution @ self._jitter
            solution += self._trailing_basis @ self._schur_factor.solve(residual)
        return solution

"""The conic form of the constraint radius |coef| <= z[bound], in the 1, 2 or infinity norm.

The variables z begin with theta, the standardised form of the d coefficients coef. The 2-norm gives
a second-order cone, and the other two give linear inequalities.

References
----------
S. Boyd and L. Vandenberghe (2004). Convex Optimization, chapter 4. Cambridge University Press.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from shiftproof.linalg.design import Scaling, check_parameter_count
from shiftproof.linalg.matrices import MAX_DENSE_ENTRIES, Matrix
from shiftproof.losses import Array
from shiftproof.optimize.interior_point.cones import Orthant, SecondOrderCone

Entries = tuple[ArrayLike, ArrayLike, ArrayLike]  # Rows, columns and values.


def build_norm_cone(
    scaling: Scaling, radius: float, norm: float, bound: int, start: Array
) -> tuple[Orthant | SecondOrderCone, Array]:
    """Return the cone, and `start` extended by any auxiliary variables.

    `bound` is an index into z, and `start` must have start[:d] = 0 and start[bound] > 0. The 1-norm
    appends d auxiliary variables, each an upper bound on one radius |coef_j|.
    """
    n_features = len(scaling.scale)
    indices, ones = np.arange(n_features), np.ones(n_features)
    rows, columns, factors = indices, indices, radius / scaling.scale
    if scaling.preconditioner is not None:
        to_coef = scaling.compute_coefficients(np.eye(scaling.size))[0].T
        rows, columns, factors = sparse.find(radius * to_coef)
    entries: list[Entries]
    if norm == 2:
        entries = [([0], [bound], [1.0]), (rows + 1, columns, factors)]
        return SecondOrderCone(_assemble_matrix(entries, n_features + 1, len(start))), start
    bound_columns = len(start) + indices if norm == 1 else np.full(n_features, bound)
    entries = [(indices, bound_columns, ones), (rows, columns, factors)]
    entries += [(n_features + indices, bound_columns, ones), (n_features + rows, columns, -factors)]
    if norm == 1:
        check_parameter_count(len(start) + n_features)
        # Any divisor above n_features keeps the auxiliary variables' sum strictly below z[bound].
        start = np.append(start, ones * start[bound] / (n_features + 0.5))
        entries += [
            ([2 * n_features], [bound], [1.0]),
            (np.full(n_features, 2 * n_features), bound_columns, -ones),
        ]
    return Orthant(_assemble_matrix(entries, 2 * n_features + (norm == 1), len(start))), start


def _assemble_matrix(entries: list[Entries], n_rows: int, n_columns: int) -> Matrix:
    rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
    if n_rows * n_columns > MAX_DENSE_ENTRIES:
        return sparse.csr_array((values, (rows, columns)), shape=(n_rows, n_columns))
    matrix = np.zeros((n_rows, n_columns))
    matrix[rows, columns] = values
    return matrix

"""Linear programmes over couplings, independent of the library's dual solvers."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import OptimizeResult, linprog

from shiftproof.wasserstein.regularised import FiniteProblem

LINPROG_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def _build_row_sum_matrix(row_count: int, column_count: int) -> NDArray:
    return np.kron(np.eye(row_count), np.ones(column_count))


def solve_primal_value(problem: FiniteProblem) -> float:
    """Return max <f, pi> subject to [pi]_1 = P and <c, pi> <= radius^order."""
    programme = linprog(
        -np.tile(problem.values, len(problem.mass)),
        A_ub=problem.costs.reshape(1, -1),
        b_ub=[problem.budget],
        A_eq=_build_row_sum_matrix(*problem.costs.shape),
        b_eq=problem.mass,
        options=LINPROG_OPTIONS,
    )
    return float(-programme.fun)


def solve_transport(costs: NDArray, source: NDArray, target: NDArray) -> OptimizeResult:
    """Solve min <c, pi> over the couplings of `source` and `target`."""
    marginals = np.vstack(
        [_build_row_sum_matrix(*costs.shape), np.tile(np.eye(len(target)), len(source))]
    )
    return linprog(
        costs.ravel(), A_eq=marginals, b_eq=np.r_[source, target], options=LINPROG_OPTIONS
    )

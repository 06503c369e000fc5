"""Instances shared by the slides' claims, and their closed forms."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

from shiftproof.wasserstein.regularised import FiniteProblem, Regulariser, compute_min_budget

# The probability with which a high-probability bound may fail.
FAILURE_PROBABILITY = 0.05
# P is supported on the first SAMPLE_SIZE of a random problem's ATOM_COUNT atoms.
SAMPLE_SIZE, ATOM_COUNT = 3, 8
# The bandwidth of the reference coupling pi_0.
SIGMA = 0.3
# The bracket for the multiplier's root; the lower end replaces 0, at which tau may vanish.
MIN_MULTIPLIER, MAX_MULTIPLIER = 1e-12, 1e12
MAX_ROOT_ITERATIONS = 200


def make_random_problem(rng: np.random.Generator) -> FiniteProblem:
    """Draw atoms in the unit square, the masses of P, the radius, the order and f in [0, 1]."""
    atoms, order = rng.random((ATOM_COUNT, 2)), float(rng.choice([1, 1.5, 2, 3]))
    costs = cdist(atoms[:SAMPLE_SIZE], atoms) ** order
    mass = rng.dirichlet(np.full(SAMPLE_SIZE, 3))
    return FiniteProblem(rng.random(ATOM_COUNT), costs, mass, rng.uniform(0.1, 0.4), order)


def replace_budget(problem: FiniteProblem, budget: float) -> FiniteProblem:
    return replace(problem, radius=budget ** (1 / problem.order))


def make_strictly_feasible(problem: FiniteProblem, regulariser: Regulariser) -> FiniteProblem:
    """Add the smallest feasible budget to the budget of `problem` (Slater's condition)."""
    return replace_budget(problem, problem.budget + compute_min_budget(problem, regulariser))


def compute_infeasibility(problem: FiniteProblem, coupling: NDArray, penalty: float = 0) -> float:
    """Return the largest violation of pi >= 0, [pi]_1 = P and <c, pi> + penalty <= radius^order."""
    budget_violation = np.sum(coupling * problem.costs) + penalty - problem.budget
    return float(
        max(budget_violation, -coupling.min(), abs(coupling.sum(axis=1) - problem.mass).max())
    )


def compute_reference_coupling(problem: FiniteProblem, sigma: float) -> NDArray:
    """Return pi_0 from its definition, independently of the library's implementation."""
    kernel = np.exp(-problem.costs / sigma)
    return problem.mass[:, None] * kernel / kernel.sum(axis=1, keepdims=True)


def compute_gaussian_excess(
    dimension: int, radius: float, epsilon: float, delta: float, sigma: float
) -> float:
    """Return the robust value minus E_P f for f(x) = a . x with |a| = 1 on R^d, at order 2.

    The worst case is Gaussian, and with tau = epsilon + l delta the result is

    min_l  l radius^2 + 1 / (4 (l + tau / sigma)) - (d tau / 2) ln(1 + l sigma / tau).
    """

    def compute_objective_and_slack(multiplier: float) -> tuple[float, float]:
        temperature = epsilon + multiplier * delta
        shift = 1 / (2 * (multiplier + temperature / sigma))
        shrinkage = temperature / (temperature + multiplier * sigma)
        divergence = shift**2 / sigma + dimension * (shrinkage - 1 - np.log(shrinkage)) / 2
        cost = shift**2 + dimension * sigma * shrinkage / 2
        return shift - epsilon * divergence, radius**2 - cost - delta * divergence

    multiplier = MIN_MULTIPLIER
    if compute_objective_and_slack(multiplier)[1] < 0:
        multiplier = brentq(
            lambda trial_multiplier: compute_objective_and_slack(trial_multiplier)[1],
            MIN_MULTIPLIER,
            MAX_MULTIPLIER,
            maxiter=MAX_ROOT_ITERATIONS,
        )
    objective, slack = compute_objective_and_slack(multiplier)
    return float(objective + multiplier * slack)


def get_first_coordinate(locations: NDArray) -> NDArray:
    return locations[:, 0]


def bound_boundary_bias(sizes: NDArray, dimension: int) -> float:
    """Bound the bias of a slope of -1/d for distances between uniform points in a cube.

    With spacing h = N^(-1/d), the boundary changes a mean distance c h to c h (1 + b h). For b = 1,
    the local slope has the bias h / (d (1 + h)), evaluated at the geometric midpoint of `sizes`.
    """
    spacing = np.sqrt(sizes[0] * sizes[-1]) ** (-1 / dimension)
    return float(spacing / (dimension * (1 + spacing)))

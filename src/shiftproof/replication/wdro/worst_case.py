"""The worst-case distribution, which the slides name but do not give:

pi*(dx' | x) is proportional to exp((f(x') - lambda* c) / (epsilon + lambda* delta)) pi_0(dx' | x).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import rel_entr, softmax

from shiftproof.replication.checks import Check, at_most, close, control
from shiftproof.replication.experiment import Claim, Reported, for_each_seed, seeds
from shiftproof.replication.statistics import fit_exponent
from shiftproof.replication.wdro._instances import (
    SIGMA,
    compute_reference_coupling,
    make_random_problem,
    make_strictly_feasible,
)
from shiftproof.wasserstein.expectation import WorstCaseExpectation, worst_case_expectation
from shiftproof.wasserstein.regularised import Entropic, FiniteProblem, solve_regularised

TOLERANCE = 1e-8
# SLSQP stops on the objective, so the coupling's error is the square root of the objective's.
COUPLING_TOLERANCE = 1e-5
POINTS = np.array([[-0.6, -0.4], [-0.5, 0.5], [0.1, 0.0], [0.6, -0.6]])
RADIUS, PLANE_SIGMA = 0.3, 0.1
GRID_COORDINATES = np.linspace(-1, 1, 101)
GRID_POINTS = np.stack(np.meshgrid(GRID_COORDINATES, GRID_COORDINATES), axis=-1).reshape(-1, 2)
PLOTTED_STRENGTHS = (0.03, 0.005, 0.0005)
DECREASING_STRENGTHS = np.array([1e-5, 1e-6, 1e-7])


class Fits(NamedTuple):
    marginal_error: NDArray
    value_error: NDArray
    slackness: NDArray
    perturbed_slackness: NDArray


class Population(NamedTuple):
    optimiser_error: float
    images: list[NDArray]
    exact: WorstCaseExpectation
    distances: NDArray


def evaluate_gaussian_mixture(locations: NDArray) -> NDArray:
    """Evaluate the planar example's f, a weighted sum of two Gaussian kernels."""
    centres = np.array([[0.55, 0.55], [-0.1, -0.75]])
    return np.exp(-cdist(locations, centres, "sqeuclidean") / 0.8) @ [1, 0.6]


def compute_gibbs_coupling(
    problem: FiniteProblem, epsilon: float, delta: float, multiplier: float
) -> NDArray:
    tilt = (problem.values - multiplier * problem.costs) / (epsilon + multiplier * delta)
    return problem.mass[:, None] * softmax(tilt - problem.costs / SIGMA, axis=1)


def compute_objective_and_slack(
    problem: FiniteProblem, epsilon: float, delta: float, coupling: NDArray
) -> tuple[float, float]:
    divergence = rel_entr(coupling, compute_reference_coupling(problem, SIGMA)).sum()
    constraint_value = np.sum(coupling * problem.costs) + delta * divergence
    objective = np.sum(coupling @ problem.values) - epsilon * divergence
    return objective, problem.budget - constraint_value


def _run_repetition(rng: np.random.Generator) -> tuple[float, ...]:
    """Return the Gibbs coupling's KKT residuals, and its slackness at a perturbed multiplier."""
    problem, (epsilon, delta) = make_random_problem(rng), 10 ** rng.uniform(-2, -1, 2)
    regulariser = Entropic(problem.log_reference(SIGMA), epsilon, delta)
    problem = make_strictly_feasible(problem, regulariser)
    solution = solve_regularised(problem, regulariser)

    def compute_kkt_residuals(multiplier: float) -> tuple[float, float, float]:
        coupling = compute_gibbs_coupling(problem, epsilon, delta, multiplier)
        objective, slack = compute_objective_and_slack(problem, epsilon, delta, coupling)
        marginal_error = abs(coupling.sum(axis=1) - problem.mass).max()
        return marginal_error, abs(objective - solution.value), abs(min(multiplier, slack))

    return (
        *compute_kkt_residuals(solution.multiplier),
        compute_kkt_residuals(1.1 * solution.multiplier)[2],
    )


def _compute_optimiser_error() -> float:
    """Return the largest difference between the Gibbs coupling and SLSQP's primal solution."""
    grid, epsilon, delta = np.linspace(0, 1, 5), 0.3, 0.05
    costs = (grid - grid[[0, 2], None]) ** 2
    problem = FiniteProblem(np.sin(2 * grid), costs, np.array([0.4, 0.6]), 0.3, 2)

    def build_coupling(logits: NDArray) -> NDArray:
        return problem.mass[:, None] * softmax(logits.reshape(costs.shape), axis=1)

    def evaluate_logits(logits: NDArray) -> tuple[float, float]:
        return compute_objective_and_slack(problem, epsilon, delta, build_coupling(logits))

    primal = minimize(
        lambda logits: -evaluate_logits(logits)[0],
        -costs.ravel() / SIGMA,
        method="SLSQP",
        constraints={"type": "ineq", "fun": lambda logits: evaluate_logits(logits)[1]},
        options={"ftol": 1e-14, "maxiter": 500},
    )
    solution = solve_regularised(problem, Entropic(problem.log_reference(SIGMA), epsilon, delta))
    closed_form = compute_gibbs_coupling(problem, epsilon, delta, solution.multiplier)
    return float(abs(build_coupling(primal.x) - closed_form).max())


def _solve_planar_problem(support: tuple | NDArray, strength: float) -> WorstCaseExpectation:
    return worst_case_expectation(
        evaluate_gaussian_mixture,
        POINTS,
        RADIUS,
        order=2,
        support=support,
        epsilon=strength,
        delta=strength,
        sigma=PLANE_SIGMA,
    )


def _compute_histogram(result: WorstCaseExpectation) -> NDArray:
    # The bins are centred on the grid points, whose spacing is 0.02.
    edges = np.linspace(-1.01, 1.01, len(GRID_COORDINATES) + 1)
    return np.histogram2d(result.atoms[:, 1], result.atoms[:, 0], edges, weights=result.weights)[0]


def population() -> Population:
    exact = _solve_planar_problem((-1, 1), 0)
    distances = [
        np.sqrt(result.weights @ cdist(result.atoms, exact.atoms, "sqeuclidean").min(axis=1))
        for result in (
            _solve_planar_problem((-1, 1), strength) for strength in DECREASING_STRENGTHS
        )
    ]
    images = [
        _compute_histogram(_solve_planar_problem(GRID_POINTS, strength))
        for strength in PLOTTED_STRENGTHS
    ]
    return Population(_compute_optimiser_error(), images, exact, np.array(distances))


def check(fits: Fits, population_values: Population) -> Iterator[Check]:
    yield at_most(
        "largest error of the coupling", population_values.optimiser_error, COUPLING_TOLERANCE
    )
    yield at_most("error of the first marginal", fits.marginal_error.max(), TOLERANCE)
    yield at_most("error of the value", fits.value_error.max(), TOLERANCE)
    yield at_most("budget missed", fits.slackness.max(), TOLERANCE)
    yield control(at_most("another multiplier", fits.perturbed_slackness.max(), TOLERANCE))
    # The kernels' width is of order sqrt(tau), and their centres move by only tau ln(1 / tau).
    slope = fit_exponent(DECREASING_STRENGTHS, population_values.distances)
    yield close("slope of the distance to the exact atoms", slope, 0.5, 0.01)


def report(fits: Fits, _: Population) -> dict[str, Reported]:
    return {"problems": len(fits.slackness)}


EXPERIMENT = Claim(
    id="wdro.worst_case",
    source="Worst-case distribution",
    verdict="confirmed",
    figure="duality",
    position=105,
    simulate=seeds,
    fit=for_each_seed(_run_repetition, Fits),
    population=population,
    check=check,
    report=report,
    repetitions=300,
    quick_repetitions=20,
)

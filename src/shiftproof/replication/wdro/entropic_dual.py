"""The entropic dual: with tau = epsilon + lambda delta, the value is

    min_lambda lambda rho^p + tau E_P ln E_pi_0 exp((f - lambda c) / tau),

provided that rho^p > -delta E_P ln E_pi_0 exp(-c / delta).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, rel_entr

from shiftproof.replication.checks import Check, at_least, at_most, control
from shiftproof.replication.experiment import Claim, Reported, for_each_seed, seeds
from shiftproof.replication.wdro._instances import (
    SIGMA,
    compute_gaussian_excess,
    compute_infeasibility,
    compute_reference_coupling,
    get_first_coordinate,
    make_random_problem,
    replace_budget,
)
from shiftproof.wasserstein.expectation import worst_case_expectation
from shiftproof.wasserstein.regularised import Entropic, FiniteProblem, solve_regularised

TOLERANCE = 1e-8
# Large enough that dual / multiplier equals the dual's asymptotic slope.
LARGE_MULTIPLIER = 1e9
MULTIPLIERS = np.geomspace(0.03, 300, 200)
# Pairs (epsilon, delta).
STRENGTHS = ((10, 0), (0.1, 0), (1e-8, 0), (0, 1e-3), (0.01, 0.1))


class Fits(NamedTuple):
    primal: NDArray
    dual: NDArray
    infeasibility: NDArray
    unnormalised_dual: NDArray
    above_threshold: NDArray
    below_threshold: NDArray


class Population(NamedTuple):
    """Errors against the Gaussian closed form; one problem's dual curve and value by budget."""

    gaussian_errors: NDArray
    curves: dict[float, NDArray]
    values: dict[float, float]


def evaluate_dual(
    problem: FiniteProblem, kernel: NDArray, epsilon: float, delta: float, multiplier: float
) -> float:
    temperature = epsilon + multiplier * delta
    exponents = (problem.values - multiplier * problem.costs) / temperature
    soft_maxima = temperature * logsumexp(exponents, b=kernel, axis=1)
    return float(multiplier * problem.budget + problem.mass @ soft_maxima)


def compute_feasibility_threshold(problem: FiniteProblem, kernel: NDArray, delta: float) -> float:
    return float(-delta * problem.mass @ logsumexp(-problem.costs / delta, b=kernel, axis=1))


def run_repetition(rng: np.random.Generator) -> tuple[float, ...]:
    """Solve a random entropic problem, and return the fields of `Fits`."""
    problem, (epsilon, delta) = make_random_problem(rng), 10 ** rng.uniform(-3, -1, 2)
    reference = compute_reference_coupling(problem, SIGMA)
    kernel = reference / problem.mass[:, None]
    min_budget = compute_feasibility_threshold(problem, kernel, delta)
    problem = replace_budget(problem, min_budget + problem.budget)
    solution = solve_regularised(problem, Entropic(problem.log_reference(SIGMA), epsilon, delta))
    divergence = rel_entr(solution.coupling, reference).sum()

    def compute_asymptotic_slope(budget_ratio: float) -> float:
        scaled_problem = replace_budget(problem, budget_ratio * min_budget)
        value = evaluate_dual(scaled_problem, kernel, epsilon, delta, LARGE_MULTIPLIER)
        return value / LARGE_MULTIPLIER / min_budget

    return (
        np.sum(solution.coupling @ problem.values) - epsilon * divergence,
        evaluate_dual(problem, kernel, epsilon, delta, solution.multiplier),
        compute_infeasibility(problem, solution.coupling, delta * divergence),
        evaluate_dual(problem, np.exp(-problem.costs / SIGMA), epsilon, delta, solution.multiplier),
        compute_asymptotic_slope(budget_ratio=1.05),
        compute_asymptotic_slope(budget_ratio=0.95),
    )


def _compute_gaussian_error(dimension: int, epsilon: float, delta: float) -> float:
    """Return the error of the quadrature against the closed form on R^d."""
    radius, sigma = 0.3, 0.05
    # The support extends over ten standard deviations beyond every kernel, so truncation is
    # negligible.
    result = worst_case_expectation(
        get_first_coordinate,
        np.zeros((1, dimension)),
        radius,
        order=2,
        support=(-2, 2),
        epsilon=epsilon,
        delta=delta,
        sigma=sigma,
    )
    return abs(result.value - compute_gaussian_excess(dimension, radius, epsilon, delta, sigma))


def population() -> Population:
    grid, epsilon, delta = np.linspace(0, 1, 21), 0.05, 0.05
    problem = FiniteProblem(grid, (grid - grid[[4, 10], None]) ** 2, np.full(2, 0.5), 1, 2)
    kernel = compute_reference_coupling(problem, SIGMA) / problem.mass[:, None]
    regulariser = Entropic(problem.log_reference(SIGMA), epsilon, delta)
    min_budget = compute_feasibility_threshold(problem, kernel, delta)
    scaled_problems = {
        budget_ratio: replace_budget(problem, budget_ratio * min_budget)
        for budget_ratio in (0.95, 1.05, 1.5, 3)
    }
    return Population(
        np.array(
            [_compute_gaussian_error(d, *strengths) for d in (1, 2) for strengths in STRENGTHS]
        ),
        {
            budget_ratio: np.array(
                [
                    evaluate_dual(scaled_problem, kernel, epsilon, delta, multiplier)
                    for multiplier in MULTIPLIERS
                ]
            )
            for budget_ratio, scaled_problem in scaled_problems.items()
        },
        {
            budget_ratio: solve_regularised(scaled_problem, regulariser).value
            for budget_ratio, scaled_problem in scaled_problems.items()
            if budget_ratio > 1
        },
    )


def check(fits: Fits, population_values: Population) -> Iterator[Check]:
    yield at_most("largest primal-dual gap", abs(fits.primal - fits.dual).max(), TOLERANCE)
    yield at_most("infeasibility of the coupling", fits.infeasibility.max(), TOLERANCE)
    yield at_most(
        "quadrature against the closed form", population_values.gaussian_errors.max(), TOLERANCE
    )
    unnormalised_gap = abs(fits.primal - fits.unnormalised_dual).max()
    yield control(at_most("kernel not normalised", unnormalised_gap, TOLERANCE))
    yield at_least("final slope above the threshold", fits.above_threshold.min(), 0)
    yield control(at_least("final slope below the threshold", fits.below_threshold.max(), 0))


def report(fits: Fits, _: Population) -> dict[str, Reported]:
    return {"problems": len(fits.primal)}


EXPERIMENT = Claim(
    id="wdro.entropic_dual",
    source="Entropic dual",
    verdict="confirmed",
    figure="duality",
    position=104,
    simulate=seeds,
    fit=for_each_seed(run_repetition, Fits),
    population=population,
    check=check,
    report=report,
    repetitions=300,
    quick_repetitions=20,
)

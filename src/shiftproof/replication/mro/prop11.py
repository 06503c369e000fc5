"""Proposition 11: E_t sup_w regret_w(f_t) <= value + 2 B sqrt(ln|W| / T) is false.

What the proof gives is sup_w E_t regret_w(f_t) <= value + (9/8) B sqrt(ln|W| / T).
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.minimax.games import solve_fully_corrective
from shiftproof.replication.checks import Check, at_most, close, control, exactly
from shiftproof.replication.experiment import Claim, Reported, for_each_seed, seeds
from shiftproof.replication.mro import _games as games
from shiftproof.replication.mro._hypothesis_classes import (
    QuadraticRisks,
    solve_ball,
    solve_finite,
    solve_interval,
)
from shiftproof.replication.statistics import fit_exponent, proportion

ROUNDS = 2 ** np.arange(4, 14)
MIN_RATE_ROUNDS = 1024
N_ORACLE_CALLS, TARGET_GAP = 100, 1e-4
ITERATION_LIMITS = np.arange(1, 13)


class Fits(NamedTuple):
    """Duality gaps after each call or step, and the mixture's excess over the corrected bound."""

    gradient_gaps: NDArray
    corrective_gaps: NDArray
    interior_gaps: NDArray
    bound_ratio: NDArray
    largest_regret: NDArray


class Counterexample(NamedTuple):
    """Excess worst regret after ROUNDS rounds, and the exact excess at the first failing T."""

    best_iterate: NDArray
    mixture: NDArray
    exact_excess: Fraction
    first_failing_round: int


class Population(NamedTuple):
    finite: Counterexample
    convex: Counterexample
    squared_mixture: NDArray
    squared_average: NDArray


def compute_error_bound(
    rounds: NDArray | int, factor: float, bound: float = games.WEIGHT_BOUND, n_targets: int = 2
) -> NDArray:
    """Return factor B sqrt(ln|W| / T), with T = `rounds`."""
    return factor * bound * np.sqrt(np.log(n_targets) / rounds)


def _compare_solvers(rng: np.random.Generator) -> tuple[NDArray, ...]:
    problem, bound = games.make_random_problem(rng)
    oracle, optimum = games.make_least_squares_oracle(problem), solve_ball(problem, games.RADIUS)
    baselines = optimum.baselines
    gradient_result = games.run_exponentiated_gradient(oracle, baselines, N_ORACLE_CALLS, bound)
    corrective_result = solve_fully_corrective(
        oracle, baselines, np.ones(games.N_TARGETS), tol=1e-6, max_iter=N_ORACLE_CALLS
    )
    return (
        gradient_result.gaps,
        np.pad(
            corrective_result.gaps, (0, N_ORACLE_CALLS - len(corrective_result.gaps)), mode="edge"
        ),
        np.array(
            [
                solve_ball(problem, games.RADIUS, max_iter=max_iter).gap
                for max_iter in ITERATION_LIMITS.tolist()
            ]
        ),
        (gradient_result.objective - optimum.objective)
        / compute_error_bound(N_ORACLE_CALLS, 9 / 8, bound, games.N_TARGETS),
        (gradient_result.member_risks - baselines).max() / bound,
    )


def _evaluate_counterexample(risks: NDArray) -> Counterexample:
    worst_risks = risks.max(axis=0)  # Each target's least risk is zero, so risk is regret.
    value = worst_risks[solve_finite(risks.astype(float)).point]
    results = [
        games.run_exponentiated_gradient(games.make_table_oracle(risks), np.zeros(2), int(rounds))
        for rounds in ROUNDS
    ]
    excesses = [worst_risks[result.members].min() - value for result in results]
    exact = min(excesses)
    first_failing_round = int((compute_error_bound(1, 2) / float(exact)) ** 2) + 1
    mixture = np.array([result.objective - value for result in results])
    return Counterexample(np.array(excesses, dtype=float), mixture, exact, first_failing_round)


def population() -> Population:
    squared = QuadraticRisks.from_rows(
        np.ones((2, 1)), np.arange(2.0), np.diag(games.TARGET_MASSES.astype(float))
    )
    value = solve_interval(squared, 0, 1).objective
    oracle = games.make_least_squares_oracle(squared)
    results = [
        games.run_exponentiated_gradient(oracle, np.zeros(2), int(rounds)) for rounds in ROUNDS
    ]
    return Population(
        _evaluate_counterexample(games.FINITE_CLASS_RISKS),
        _evaluate_counterexample(games.ABSOLUTE_LOSS_RISKS),
        np.array([result.objective for result in results]) - value,
        np.array(
            [squared.compute_risks(np.mean(result.members, axis=0)).max() for result in results]
        )
        - value,
    )


def check(fits: Fits, exact: Population) -> Iterator[Check]:
    finite, convex = exact.finite, exact.convex
    yield exactly("excess regret of the best iterate", finite.exact_excess, Fraction(2, 5))
    yield exactly("the same with a convex class", convex.exact_excess, Fraction(2, 9))
    for name, example in {"finite": finite, "convex": convex}.items():
        iterate = (example.best_iterate / compute_error_bound(ROUNDS, 2))[
            example.first_failing_round <= ROUNDS
        ]
        yield control(at_most(f"best iterate over printed slack, {name}", iterate.min(), 1))
        mixture = example.mixture / compute_error_bound(ROUNDS, 9 / 8)
        yield at_most(f"mixture over corrected slack, {name}", mixture.max(), 1)
    is_asymptotic = ROUNDS >= MIN_RATE_ROUNDS
    # The gap is c / sqrt(T) up to a relative error of the order of the step size.
    tolerance = (
        2
        * float(compute_error_bound(MIN_RATE_ROUNDS, 1, 1 / games.WEIGHT_BOUND))
        / np.log(ROUNDS[-1] / MIN_RATE_ROUNDS)
    )
    for name, gaps in {"mixture": exact.squared_mixture, "average": exact.squared_average}.items():
        slope = fit_exponent(ROUNDS[is_asymptotic], gaps[is_asymptotic])
        yield close(f"slope in T of the {name}", slope, -0.5, tolerance)
    yield at_most("largest regret over B", fits.largest_regret.max(), 1)
    yield at_most("violation rate of the corrected bound", proportion(fits.bound_ratio > 1), 0)
    yield at_most(
        "largest corrective gap at 100 calls", fits.corrective_gaps[:, -1].max(), TARGET_GAP
    )


def report(fits: Fits, exact: Population) -> dict[str, Reported]:
    return {
        "finite fails from": exact.finite.first_failing_round,
        "convex fails from": exact.convex.first_failing_round,
        "problems": len(fits.bound_ratio),
        "most slack used": fits.bound_ratio.max(),
        "most calls": (fits.corrective_gaps > TARGET_GAP).sum(axis=1).max() + 1,
        "median gradient gap": np.median(fits.gradient_gaps[:, -1]),
    }


EXPERIMENT = Claim(
    id="mro.prop11",
    source="Proposition 11",
    verdict="refuted",
    figure="algorithms",
    position=19,
    simulate=seeds,
    fit=for_each_seed(_compare_solvers, Fits),
    population=population,
    check=check,
    report=report,
    repetitions=30,
    quick_repetitions=3,
)

"""Problems for the paper's zero-sum game (equation 11), and exact weighted-ERM oracles for them."""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from shiftproof.minimax.games import GameSolution, Oracle, solve_exponentiated_gradient
from shiftproof.replication.mro._hypothesis_classes import QuadraticRisks

# Both counterexamples weight by w_i = 2 * 1{z = i}.
WEIGHT_BOUND = 2
# Risks of three functions (columns) under the two targets, on the sample {0, 1}.
FINITE_CLASS_RISKS = np.array([[0, 1, Fraction(3, 5)], [1, 0, Fraction(3, 5)]])
# On the sample (0, 0, 1) the two targets have these total weights.
TARGET_MASSES = np.array([Fraction(4, 3), Fraction(2, 3)])
# Absolute-loss risks on that sample, over a grid of [0, 1] that contains their breakpoints.
GRID = np.array([Fraction(step, 12) for step in range(13)])
ABSOLUTE_LOSS_RISKS = TARGET_MASSES[:, None] * abs(GRID - np.array([[0], [1]]))

N_TARGETS, N_FEATURES, N_SAMPLES = 10, 5, 200
# The ball contains every weighted fit, so the unconstrained oracle is exact over it.
RADIUS = 4.0
MEMBERSHIP_PROBABILITY = 0.4


def make_table_oracle(risks: NDArray) -> Oracle:
    """Return an oracle that gives the column of `risks` with the least weighted risk."""
    table = risks.astype(float)

    def call_oracle(target_weights: NDArray) -> tuple[int, NDArray]:
        best_index = int((target_weights @ table).argmin())
        return best_index, table[:, best_index]

    return call_oracle


def make_least_squares_oracle(problem: QuadraticRisks) -> Oracle:
    """Return an oracle that gives the weighted least-squares coefficients."""

    def call_oracle(target_weights: NDArray) -> tuple[NDArray, NDArray]:
        point = np.linalg.solve(
            np.tensordot(target_weights, problem.curvature, 1), target_weights @ problem.linear
        )
        return point, problem.compute_risks(point)

    return call_oracle


def run_exponentiated_gradient(
    oracle: Oracle, baselines: NDArray, rounds: int, bound: float = WEIGHT_BOUND
) -> GameSolution:
    """Run the paper's algorithm on unscaled regrets for `rounds` iterations."""
    scales = np.ones_like(baselines)
    return solve_exponentiated_gradient(oracle, baselines, scales, bound=bound, rounds=rounds)


def make_random_problem(rng: np.random.Generator) -> tuple[QuadraticRisks, float]:
    """Ten overlapping targets on a misspecified linear model, and their largest weight."""
    X = rng.choice([-1.0, 1.0], (N_SAMPLES, N_FEATURES)) / np.sqrt(N_FEATURES)
    is_member = rng.random((N_TARGETS, N_SAMPLES)) < MEMBERSHIP_PROBABILITY
    y = np.sign(np.vecdot(X, is_member.T @ rng.standard_normal((N_TARGETS, N_FEATURES))))
    sample_weights = is_member / is_member.sum(axis=1, keepdims=True)
    return QuadraticRisks.from_rows(X, y, sample_weights), N_SAMPLES * sample_weights.max()

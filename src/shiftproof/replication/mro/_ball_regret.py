"""Minimax regret over a ball of weights, for a finite class (equation 8 of Agarwal and Zhang)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shiftproof.divergence.ambiguity_sets import DivergenceBall, WorstCaseWeights
from shiftproof.losses import Array


@dataclass(frozen=True)
class BallRegret:
    """The function of least worst-case regret, and the shift and comparator that attain it."""

    choice: int
    comparator: int
    adversary: WorstCaseWeights
    worst_regrets: Array
    """One for each function of the class."""


def solve_minimax_regret(
    losses: ArrayLike, ball: DivergenceBall, mass: ArrayLike | None = None
) -> BallRegret:
    """min_f max_f' max_w E[w (loss(f) - loss(f'))], from a table with one row for each function.

    The two maxima commute, and the one over w is the ball's worst mean of a difference of losses.
    That is convex in the difference, so the maximum over f' is taken by enumeration.
    """
    table = np.asarray(losses, dtype=float)
    if table.ndim != 2 or not table.size:
        raise ValueError(f"losses must be a (functions, points) table; got shape {table.shape}.")
    pairwise_regrets = np.array(
        [[ball.compute_worst_mean(own - other, mass).value for other in table] for own in table]
    )
    worst_regrets = pairwise_regrets.max(axis=1)
    choice = int(worst_regrets.argmin())
    comparator = int(pairwise_regrets[choice].argmax())
    adversary = ball.compute_worst_mean(table[choice] - table[comparator], mass)
    return BallRegret(choice, comparator, adversary, worst_regrets)

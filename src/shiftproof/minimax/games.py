"""Minimax regret over randomised predictors, by exponentiated gradient or column generation.

The problem is min_P max_k (E_{f ~ P} R_k(f) - b_k) / c_k, where R_k(f) is the risk of predictor f
on target distribution k of K, b_k is a baseline and c_k > 0 a scale. (R_k - b_k) / c_k is the
scaled regret. This is a zero-sum game, in which the adversary's strategy is a probability vector
over the targets.

Predictors come only from a best-response oracle. It takes target weights that sum to one, and
returns a minimiser of the weighted risk together with that predictor's K risks. By weak duality,
the weighted regret of a best response is a lower bound on the value of the game.

References
----------
A. Agarwal and T. Zhang (2022). Minimax regret optimization for robust machine learning under
distribution shift. Conference on Learning Theory.

Y. Freund and R. E. Schapire (1999). Adaptive game playing using multiplicative weights. Games and
Economic Behavior 29.

P. Wentges (1997). Weighted Dantzig-Wolfe decomposition for linear mixed-integer programming.
International Transactions in Operational Research 4(2).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linprog

Oracle = Callable[[NDArray], tuple[Any, NDArray]]

# The payoffs are divided by at least this fraction of the largest, which bounds the range of the
# linear program's coefficients.
MIN_RELATIVE_PAYOFF_SCALE = 1e-6


@dataclass(frozen=True)
class GameSolution:
    """A mixed strategy: the predictor that is `members[t]` with probability `weights[t]`.

    `member_risks[t, k]` is R_k(members[t]), and `gaps[t]` is the duality gap after oracle call t +
    1. `objective` is the largest scaled regret, and `adversary` is the probability vector over the
    targets that gave the best lower bound.
    """

    members: list[Any]
    weights: NDArray
    member_risks: NDArray
    adversary: NDArray
    objective: float
    gaps: NDArray
    converged: bool

    @property
    def gap(self) -> float:
        return float(self.gaps[-1])


class _GameHistory:
    """The oracle's best responses so far, and the largest lower bound that they give."""

    def __init__(self, oracle: Oracle, baselines: NDArray, scales: NDArray) -> None:
        self.oracle, self.baselines, self.scales = oracle, baselines, scales
        self.members: list[Any] = []
        self.risks: list[NDArray] = []
        self.adversary = np.full(len(baselines), 1 / len(baselines))
        self.objective, self.lower_bound = np.inf, -np.inf
        self.gaps: list[float] = []

    def compute_regrets(self, risks: NDArray) -> NDArray:
        return (risks - self.baselines) / self.scales

    def call_oracle(self, adversary: NDArray) -> NDArray:
        """Store the best response to `adversary`, and return its scaled regrets."""
        target_weights = adversary / self.scales
        member, risks = self.oracle(target_weights / target_weights.sum())
        self.members.append(member)
        self.risks.append(risks)
        return self.compute_regrets(risks)

    def update_lower_bound(self, adversary: NDArray, lower_bound: float) -> None:
        if lower_bound > self.lower_bound:
            self.adversary, self.lower_bound = adversary, lower_bound

    def record_gap(self, mixed_risks: NDArray, tol: float) -> bool:
        """Record the duality gap of a mixture with these risks; return whether it meets `tol`."""
        self.objective = float(self.compute_regrets(mixed_risks).max())
        self.gaps.append(max(self.objective - self.lower_bound, 0.0))
        return bool(self.gaps[-1] <= tol * np.abs(mixed_risks / self.scales).max())

    def build_solution(self, weights: NDArray, converged: bool) -> GameSolution:
        risks, gaps = np.array(self.risks), np.array(self.gaps)
        return GameSolution(
            self.members, weights, risks, self.adversary, self.objective, gaps, converged
        )


def solve_exponentiated_gradient(
    oracle: Oracle,
    baselines: NDArray,
    scales: NDArray,
    *,
    bound: float,
    rounds: int,
    tol: float = 0,
) -> GameSolution:
    """Solve the game by exponentiated gradient (multiplicative weights) against best responses.

    The adversary's update is rho_{t+1} ~ rho_t exp(eta regret(f_t)), where f_t is the best response
    to rho_t, eta = sqrt(ln K / T) / bound and T = `rounds`: equation 11 of Agarwal and Zhang. If
    the scaled regrets lie in [0, bound], the uniform mixture of the f_t is within 2 bound sqrt(ln K
    / T) of the value. A positive `tol` stops early, at that gap relative to the largest scaled
    risk.
    """
    history = _GameHistory(oracle, baselines, scales)
    step_size = np.sqrt(np.log(len(baselines)) / rounds) / bound
    total_regrets, total_risks = np.zeros((2, len(baselines)))
    for n_rounds in range(1, rounds + 1):
        adversary = np.exp(step_size * (total_regrets - total_regrets.max()))
        adversary /= adversary.sum()
        regrets = history.call_oracle(adversary)
        history.update_lower_bound(adversary, adversary @ regrets)
        total_regrets += regrets
        total_risks += history.risks[-1]
        converged = history.record_gap(total_risks / n_rounds, tol)
        if converged and tol > 0:
            break
    return history.build_solution(np.full(n_rounds, 1 / n_rounds), converged)


def _solve_matrix_game(regrets: NDArray) -> tuple[NDArray, NDArray]:
    """Return the optimal row and column strategies of min_p max_k (p . regrets)_k."""
    n_members, n_targets = regrets.shape
    # linprog's tolerances are absolute, so the payoffs are shifted and scaled by the pure-strategy
    # bounds on the game's value.
    centred = regrets - regrets.min(axis=0).max()
    payoff_scale = (
        max(centred.max(axis=1).min(), MIN_RELATIVE_PAYOFF_SCALE * np.abs(centred).max()) or 1
    )
    solution = linprog(
        np.append(np.zeros(n_members), 1),
        A_ub=np.column_stack([centred.T / payoff_scale, -np.ones(n_targets)]),
        b_ub=np.zeros(n_targets),
        A_eq=[np.append(np.ones(n_members), 0)],
        b_eq=[1],
        bounds=[(0, None)] * n_members + [(None, None)],
    )
    if not solution.success:
        raise ValueError(f"linprog failed on the oracle's risks: {solution.message}")
    row_strategy, column_strategy = (
        np.maximum(solution.x[:-1], 0),
        np.maximum(-solution.ineqlin.marginals, 0),
    )
    return row_strategy / row_strategy.sum(), column_strategy / column_strategy.sum()


def solve_fully_corrective(
    oracle: Oracle,
    baselines: NDArray,
    scales: NDArray,
    *,
    tol: float,
    max_iter: int,
    start: NDArray | None = None,
) -> GameSolution:
    """Solve the game by column generation, with Wentges smoothing of the dual variables.

    Each iteration adds one best response, and a linear program (the restricted master problem)
    finds the best mixture of all of them. `tol` is the gap relative to the largest scaled risk, and
    `start` is the adversary's first strategy, uniform by default.
    """
    history = _GameHistory(oracle, baselines, scales)
    queries = [history.adversary if start is None else start]
    for _ in range(max_iter):
        history.call_oracle(queries[-1])
        risks = np.array(history.risks)
        regrets = history.compute_regrets(risks)
        member_weights, master_adversary = _solve_matrix_game(regrets)
        # An inexact oracle's best response to a query may be one that another query returned.
        bounds = (np.array(queries) @ regrets.T).min(axis=1)
        history.adversary, history.lower_bound = queries[bounds.argmax()], bounds.max()
        converged = history.record_gap(member_weights @ risks, tol)
        if converged:
            break
        # The master problem's duals oscillate between vertices of the simplex. Their average with
        # the best duals so far either yields a new column or halves the gap.
        queries.append((history.adversary + master_adversary) / 2)
    return history.build_solution(member_weights, converged)

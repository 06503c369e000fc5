"""The regularised Wasserstein primal on a finite support, as a cvxpy model."""

import cvxpy as cp
import numpy as np


def solve_primal(values, costs, mass, budget, penalty=None, epsilon=0.0, delta=0.0):
    """The value and coupling with R = epsilon * penalty(pi) and S = delta * penalty(pi)."""
    coupling = cp.Variable(costs.shape, nonneg=True)
    penalty_value = penalty(coupling) if penalty else 0
    cost = cp.sum(cp.multiply(costs, coupling)) + delta * penalty_value
    model = cp.Problem(
        cp.Maximize(cp.sum(coupling @ values) - epsilon * penalty_value),
        [cp.sum(coupling, axis=1) == mass, cost <= budget],
    )
    model.solve(solver=cp.CLARABEL)
    return model.value, coupling.value


def compute_half_squared_norm(coupling):
    return cp.sum_squares(coupling) / 2


def make_kl_penalty(costs, mass, sigma):
    kernel = np.exp(-costs / sigma)
    reference = mass[:, None] * kernel / kernel.sum(axis=1, keepdims=True)
    return lambda coupling: cp.sum(cp.rel_entr(coupling, reference))

"""The cvxpy peers: each problem as a cvxpy user would state it, solved by Clarabel."""

import cvxpy as cp
import numpy as np
from cases import Data, Method, Solution
from objectives import compute_baselines, make_targets
from reference.divergence import solve_divergence
from reference.losses import normalise_weights, solve_minimum
from reference.minimax import solve_minimax
from reference.wasserstein import solve_wasserstein


def supports_method(method: Method) -> bool:
    """Return whether cvxpy can state the method's problem."""
    is_logistic_order_2 = (method.name, method.loss) == ("W2", "log_loss")
    return method.family != "EntropicWasserstein" and not is_logistic_order_2


def fit_cvxpy(method: Method, data: Data) -> Solution:
    if method.family == "Minimax":
        targets, baselines = make_targets(data), compute_baselines(method, data)
        _, coef, intercept = solve_minimax(data.X, data.y, targets, baselines, loss=method.loss)
    else:
        solve = solve_wasserstein if method.family == "Wasserstein" else solve_divergence
        _, coef, intercept = solve(data.X, data.y, loss=method.loss, **method.parameters)
    return coef, np.squeeze(intercept)


def fit_gram_factors(method: Method, data: Data) -> Solution:
    """Solve least squares on Cholesky factors of the Gram matrices. Their computation is timed."""
    n_samples, n_features = data.X.shape
    augmented = np.column_stack([data.X, np.ones(n_samples), data.y])
    if method.family == "Minimax":
        targets = make_targets(data)
    else:
        targets = [(slice(None), normalise_weights(None, n_samples))]
    factors = []
    for rows, weights in targets:
        weighted = augmented[rows] * np.sqrt(weights)[:, None]
        factors.append(np.linalg.cholesky(weighted.T @ weighted).T)
    theta = cp.Variable(n_features + 1)
    residuals = [factor[:, :-1] @ theta - factor[:, -1] for factor in factors]
    if method.family == "Minimax":
        baselines = np.array([factor[-1, -1] ** 2 for factor in factors]) * (method.name != "DRO")
        objective = cp.max(cp.hstack(list(map(cp.sum_squares, residuals))) - baselines)
    else:
        penalty = method.parameters["radius"] * cp.norm(theta[:n_features])
        objective = cp.norm(residuals[0]) + penalty
    solve_minimum(objective)
    return theta.value[:n_features], theta.value[n_features]

"""Each case's reference objective, which scores the solutions of all contenders."""

from collections.abc import Callable

import numpy as np
from cases import Data, Method, Solution, get_solution
from numpy.typing import NDArray
from reference import divergence, entropic, minimax, wasserstein
from reference.losses import Matrix, compute_losses, normalise_weights
from scipy import sparse
from sklearn.linear_model import LogisticRegression


def make_targets(data: Data) -> list[minimax.Target]:
    """Return each target's rows, and their weights, which sum to one."""
    if data.weights is None:
        return minimax.make_group_targets(data.groups)
    return [(slice(None), normalise_weights(column, len(column))) for column in data.weights.T]


def _compute_solution_losses(method: Method, X: Matrix, y: NDArray, solution: Solution) -> NDArray:
    coef, intercept = solution
    return compute_losses(method.loss, X @ coef + intercept, y)


def compute_baselines(method: Method, data: Data) -> NDArray:
    """Return each target's minimum risk, from an unpenalised ERM fit, or zeros for DRO."""
    targets = make_targets(data)
    if method.parameters["criterion"] == "dro":
        return np.zeros(len(targets))
    baselines = []
    for rows, weights in targets:
        X, y = data.X[rows], data.y[rows]
        X = X.toarray() if sparse.issparse(X) else X / X.std(axis=0)
        if method.is_classification:
            model = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)
            solution = get_solution(model.fit(X, y, sample_weight=weights * len(y)))
        else:
            design = np.column_stack([X, np.ones(len(y))])
            theta = np.linalg.lstsq(design * weights[:, None] ** 0.5, y * weights**0.5)[0]
            solution = theta[:-1], theta[-1]
        baselines.append(weights @ _compute_solution_losses(method, X, y, solution))
    return np.array(baselines)


def make_objective(method: Method, data: Data) -> Callable[[Solution], float]:
    """Return the method's objective on `data`, as a function of (coef, intercept)."""
    baselines = compute_baselines(method, data) if method.family == "Minimax" else None
    arguments = {"X": data.X, "y": data.y, "loss": method.loss, **method.parameters}

    def compute_objective(solution: Solution) -> float:
        if method.family in ("Wasserstein", "EntropicWasserstein"):
            family = wasserstein if method.family == "Wasserstein" else entropic
            return float(family.compute_objective(*solution, **arguments))
        losses = _compute_solution_losses(method, data.X, data.y, solution)
        if baselines is None:
            return float(divergence.compute_worst_mean(losses, **method.parameters))
        risks = minimax.compute_risks(losses, make_targets(data))
        return minimax.compute_objective(risks, baselines)

    return compute_objective

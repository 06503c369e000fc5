"""Near-optimal models from general-purpose solvers.

Only the points are returned. The audit recomputes their objectives, so it does not depend on a
solver's accuracy.
"""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from reference import divergence, minimax, wasserstein
from reference.losses import LOSSES
from scipy.optimize import minimize

from oracles import objectives


@dataclass
class RescaledProblem:
    """A problem's X and y, shifted and scaled so that a general-purpose solver is accurate."""

    X: np.ndarray
    y: np.ndarray
    origin: np.ndarray
    scale: np.ndarray
    y_origin: float = 0.0
    y_scale: float = 1.0

    @classmethod
    def from_problem(cls, problem):
        model, X, y = problem.model, problem.X, problem.y
        origin = X[0] * model.fit_intercept
        is_penalised = bool(model.alpha if hasattr(model, "alpha") else model.radius)
        max_deviation = np.abs(X - origin).max(axis=0)
        scale = np.where((max_deviation == 0) | is_penalised, 1.0, max_deviation)
        if not model.loss.endswith("error"):
            return cls((X - origin) / scale, y, origin, scale)
        y_origin = y[0] * model.fit_intercept
        y_scale = np.abs(y - y_origin).mean() or 1.0
        return cls((X - origin) / scale, (y - y_origin) / y_scale, origin, scale, y_origin, y_scale)

    def run_solver(self, solver, *arguments, **options):
        """Return [(coef, intercept)] in the original units, or [] if `solver` fails.

        coef has shape (n_outputs, n_features).
        """
        try:
            _, coef, intercept = solver(self.X, self.y, *arguments, **options)
        except cp.SolverError:
            return []
        if coef is None:
            return []
        coef = self.y_scale * np.reshape(coef, (len(self.scale), -1)).T / self.scale
        offset = self.y_origin - coef.astype(np.longdouble) @ self.origin
        return [(coef, self.y_scale * np.ravel(0.0 if intercept is None else intercept) + offset)]


def solve_divergence(problem, weights, **ball):
    """Solve the divergence problem with these row weights; `tail=1` is weighted ERM."""
    model, data = problem.model, RescaledProblem.from_problem(problem)
    alpha = getattr(model, "alpha", 0) * (data.y_scale if model.loss == "absolute_error" else 1)
    options = {"loss": model.loss, "alpha": alpha, "fit_intercept": model.fit_intercept}
    return data.run_solver(divergence.solve_divergence, weights, **options, **ball)


def solve_minimax(problem, baselines):
    model, data = problem.model, RescaledProblem.from_problem(problem)
    scales = objectives.compute_scales(problem)
    return data.run_solver(
        minimax.solve_minimax,
        objectives.make_targets(problem),
        baselines / data.y_scale**2,
        scales / scales.min(),
        loss=model.loss,
        alpha=model.alpha,
        fit_intercept=model.fit_intercept,
    )


def solve_wasserstein(problem):
    """Return the solutions with and without whitening."""
    model, data = problem.model, RescaledProblem.from_problem(problem)
    if not model.loss.endswith("error"):
        data.y = 2.0 * data.y - 1
    options = objectives.get_wasserstein_parameters(model) | ({} if model.radius else {"order": 1})
    options["fit_intercept"], points = model.fit_intercept, []
    for whiten in (False, True) if model.radius else (False,):
        points += data.run_solver(
            wasserstein.solve_wasserstein, problem.sample_weight, whiten=whiten, **options
        )
    return points


def refine_with_bfgs(problem, fitted, coef, intercept):
    """Return coef, intercept and multiplier after BFGS steps from the fit, on the order-2 dual.

    The displacements lie on a grid. This covers the problems that cvxpy cannot state.
    """
    model, weights, d = problem.model, objectives.compute_row_weights(problem), coef.size
    initial_scores, y = objectives.compute_scores(problem, coef, intercept)
    data, loss = RescaledProblem.from_problem(problem), LOSSES[model.loss]
    epsilon, sigma = getattr(fitted, "epsilon_", 0.0), getattr(fitted, "sigma_", 1.0)
    delta, norm = getattr(model, "delta", 0.0), wasserstein.DUAL_NORMS[getattr(model, "norm", 2)]
    coef_scales = data.y_scale / (np.abs(data.X).max(axis=0) + model.radius)
    limit = model.radius * min(weights[weights > 0].min() ** -0.5, 10)
    limit += 3 * sigma**0.5 * (epsilon > 0)
    grid = np.linspace(-limit, limit, 201)

    def unpack_point(point):
        coef_step, shift = coef_scales * point[:d], data.y_scale * point[d] * model.fit_intercept
        return coef_step, shift, fitted.multiplier_ * np.exp(np.clip(point[-1], -20, 20))

    def compute_dual(point):
        coef_step, shift, multiplier = unpack_point(point)
        scores, tau = initial_scores + data.X @ coef_step + shift, epsilon + multiplier * delta
        perturbed = scores[:, None] + np.linalg.norm(coef[0] + coef_step, norm) * grid
        values = loss(perturbed, y[:, None]) - (multiplier + tau / sigma) * grid**2
        suprema = values.max(axis=1)
        if tau:
            integrals = np.exp((values - suprema[:, None]) / tau).sum(axis=1) * (grid[1] - grid[0])
            log_normaliser = (d - 1) * np.log1p(multiplier * sigma / tau) + np.log(np.pi * sigma)
            suprema += tau * (np.log(integrals) - log_normaliser / 2)
        return (multiplier * model.radius**2 + weights @ suprema) / (abs(fitted.objective_) or 1.0)

    result = minimize(compute_dual, np.zeros(d + 2), options={"maxiter": 10})
    coef_step, shift, multiplier = unpack_point(result.x)
    return coef + coef_step, intercept + np.longdouble(shift) - coef_step @ data.origin, multiplier

"""Fit one generated problem, and compare `objective_` and `gap_` with reference values."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from oracles import objectives, reference_solvers
from shiftproof.exceptions import ConstantModelWarning, EffectiveSampleSizeWarning

FAULTS = ["crash", "NaN", "wrong objective", "understated gap"]
# Relative to the risks. The first covers the error of the reference quadrature and searches.
OBJECTIVE_TOLERANCE, GAP_TOLERANCE = 1e-7, 1e-9


@dataclass
class Evaluation:
    """A fit's reference objective, and the reference solvers' models to compare it with.

    Each of `candidates` is a tuple of arguments for `objective`: coef, intercept and, for the
    entropic estimators, the multiplier.
    """

    value: float
    risk_scale: float
    objective: Callable[..., float]
    candidates: list[tuple]


def audit_fit(problem):
    """Return the findings, each with its detail: `FAULTS`, "unconverged" and "matched".

    A fit is matched if a reference solver attains its objective to 1e-6, relative to the risks.
    """
    try:
        fitted, converged = _fit_model(problem, problem.model)
        # A refit with more iterations is one more candidate for a fit that was stopped early.
        refits = [
            _fit_model(problem, clone(fitted).set_params(max_iter=200))[0]
            for _ in range(problem.stopped_early)
        ]
    except Exception as error:
        return {"crash": repr(error)}
    coef, intercept = _get_point(fitted)
    if not np.isfinite([*coef.flat, *intercept, fitted.objective_, fitted.gap_]).all():
        return {"NaN": f"objective_ {fitted.objective_}, gap_ {fitted.gap_}"}

    family = type(fitted).__name__.removesuffix("Regressor").removesuffix("Classifier")
    with warnings.catch_warnings(action="ignore"):
        evaluation = EVALUATORS[family](problem, fitted)
        refit_points = [(*_get_point(refit), *_get_multipliers(refit)) for refit in refits]
        refit_bounds, reference_bounds = (
            [(evaluation.objective(*point), point[:2]) for point in points]
            for points in (refit_points, evaluation.candidates)
        )
    value, risk_scale = evaluation.value, evaluation.risk_scale
    bound_error = partial(_bound_rounding_error, problem, risk_scale)
    findings = {} if converged else {"unconverged": f"gap_ {fitted.gap_:.3g} of {risk_scale:.3g}"}
    tolerance = OBJECTIVE_TOLERANCE * risk_scale + bound_error(coef, intercept)
    if not abs(value - fitted.objective_) <= tolerance:
        findings["wrong objective"] = f"objective_ {fitted.objective_!r}, but {value!r}"
    lower_bound = fitted.objective_ - fitted.gap_
    for upper_bound, point in refit_bounds + reference_bounds:
        tolerance = GAP_TOLERANCE * risk_scale + bound_error(*point)
        if fitted.gap_ < 0 or lower_bound > upper_bound + tolerance:
            detail = f"bound {lower_bound!r} (gap_ {fitted.gap_:.3g}), but {upper_bound!r}"
            findings["understated gap"] = detail
    tolerance = 1e-6 * max(risk_scale, 1e-3 * _compute_null_risk(problem))
    if any(upper_bound <= value + tolerance for upper_bound, _ in reference_bounds):
        findings["matched"] = ""
    return findings


def _fit_model(problem, model):
    with warnings.catch_warnings(record=True, action="error") as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.simplefilter("ignore", ConstantModelWarning)
        warnings.simplefilter("ignore", EffectiveSampleSizeWarning)
        return problem.fit(model), not caught


def _get_point(fitted):
    return np.atleast_2d(fitted.coef_), np.atleast_1d(fitted.intercept_)


def _get_multipliers(fitted):
    return [fitted.multiplier_] if hasattr(fitted, "epsilon_") else []


def _compute_null_risk(problem):
    power = {"squared_error": 2, "absolute_error": 1}.get(problem.model.loss, 0)
    return reference_solvers.RescaledProblem.from_problem(problem).y_scale ** power


def _bound_rounding_error(problem, risk_scale, coef, intercept):
    """Bound the change in the objective when each score has an error of 16 eps times its terms."""
    terms = np.abs(problem.X) @ np.abs(coef).T + np.abs(intercept) + np.abs(problem.y)[:, None]
    error = float(16 * np.finfo(float).eps * terms.max())
    return error * (error + 2 * risk_scale**0.5) if problem.model.loss == "squared_error" else error


def _evaluate_minimax(problem, fitted):
    objective = partial(objectives.compute_minimax_objective, problem)
    scales = objectives.compute_scales(problem)
    baselines = np.zeros(len(scales)) if fitted.criterion == "dro" else fitted.baselines_
    value = objective(*_get_point(fitted), baselines)
    risk_scale = np.max(np.maximum(fitted.risks_, baselines) / scales)
    candidates = reference_solvers.solve_minimax(problem, baselines)
    if fitted.criterion != "dro" and fitted.baseline == "plugin":
        # The gap must also cover a baseline that lies above its target's minimum risk.
        baselines = _refine_baselines(problem, baselines)
    baseline_error = objective(*_get_point(fitted), baselines) - value

    def compute_shifted_objective(coef, intercept):
        return objective(coef, intercept, baselines) - baseline_error

    return Evaluation(value, risk_scale, compute_shifted_objective, candidates)


def _refine_baselines(problem, baselines):
    """Lower each baseline to the risk of a reference ERM fit to its target, if that is smaller."""
    baselines = baselines.copy()
    for target, importance in enumerate(objectives.compute_importance(problem).T):
        weights = problem.sample_weight * importance
        for point in reference_solvers.solve_divergence(problem, weights, tail=1):
            risk = objectives.compute_target_risks(problem, *point)[target]
            upper_bound = risk + _bound_rounding_error(problem, risk, *point)
            baselines[target] = min(baselines[target], upper_bound)
    return baselines


def _evaluate_divergence(problem, fitted):
    objective = partial(objectives.compute_divergence_objective, problem)
    ball = objectives.get_divergence_parameters(fitted)
    candidates = reference_solvers.solve_divergence(problem, problem.sample_weight, **ball)
    value = objective(*_get_point(fitted))
    return Evaluation(value, value, objective, candidates)


def _evaluate_wasserstein(problem, fitted):
    objective = partial(objectives.compute_wasserstein_objective, problem)
    if fitted.loss == "log_loss" and fitted.order == 2 and fitted.radius:
        candidates = [reference_solvers.refine_with_bfgs(problem, fitted, *_get_point(fitted))[:2]]
    else:
        candidates = reference_solvers.solve_wasserstein(problem)
    value = objective(*_get_point(fitted))
    return Evaluation(value, value, objective, candidates)


def _evaluate_entropic(problem, fitted):
    def compute_bound(coef, intercept, *multipliers):
        return objectives.compute_entropic_bound(
            problem, coef, intercept, multipliers, fitted.epsilon_, fitted.sigma_
        )

    # The dual is convex in the multiplier, so two neighbours show whether multiplier_ is optimal.
    value = compute_bound(*_get_point(fitted), *fitted.multiplier_ * np.array([0.999, 1, 1.001]))
    if fitted.radius == 0:
        candidates = reference_solvers.solve_divergence(problem, problem.sample_weight, tail=1)
        return Evaluation(value, value, compute_bound, candidates)
    candidates = [reference_solvers.refine_with_bfgs(problem, fitted, *_get_point(fitted))]
    # The value is a difference, and may vanish while its terms do not.
    tau = fitted.epsilon_ + fitted.multiplier_ * fitted.delta
    risk_scale = abs(value) + 1e-5 * (tau + _compute_null_risk(problem))
    return Evaluation(value, risk_scale, compute_bound, candidates)


EVALUATORS = {
    "Minimax": _evaluate_minimax,
    "Divergence": _evaluate_divergence,
    "Wasserstein": _evaluate_wasserstein,
    "EntropicWasserstein": _evaluate_entropic,
}

"""The reference objectives of a generated problem at any coef and intercept."""

import numpy as np
from reference import divergence, entropic, minimax, wasserstein
from reference.losses import LOSSES, compute_losses, compute_ridge, normalise_weights


def compute_model_losses(model, X, y):
    """Return a fitted model's losses. Labels are class indices; X may have leading batch axes."""
    scores = X @ model.coef_.T + model.intercept_
    if model.loss.endswith("error"):
        return LOSSES[model.loss](scores, y)
    if len(model.classes_) > 2:
        return compute_losses(model.loss, scores, y)
    return LOSSES[model.loss](scores[..., 0], 2 * y - 1)


def compute_scores(problem, coef, intercept):
    """Return the scores and y in the losses' encoding; for regression, the residuals and zeros.

    Extended precision keeps the digits that a shift by 1e9 would cancel.
    """
    scores = problem.X.astype(np.longdouble) @ coef.T + intercept
    if problem.model.loss.endswith("error"):
        return (scores[:, 0] - problem.y).astype(float), np.zeros(len(scores))
    if len(coef) == 1:
        return scores[:, 0].astype(float), 2.0 * problem.y - 1
    return (scores - scores.max(axis=1, keepdims=True)).astype(float), problem.y


def compute_row_losses(problem, coef, intercept):
    return compute_losses(problem.model.loss, *compute_scores(problem, coef, intercept))


def compute_row_weights(problem):
    return normalise_weights(problem.sample_weight, len(problem.y))


def compute_importance(problem):
    """Return a minimax problem's importance weights, of shape (n_samples, n_targets)."""
    if (groups := problem.targets.get("groups")) is not None:
        return minimax.make_group_importance(groups, problem.sample_weight)
    importance = problem.targets["importance_weights"]
    if problem.model.normalize:
        return minimax.normalise_importance(importance, problem.sample_weight)
    return importance


def compute_scales(problem):
    """Return the scale that divides each target's regret."""
    model, weights = problem.model, compute_row_weights(problem)
    importance = compute_importance(problem)
    scales = importance[weights > 0].max(axis=0)
    if model.scale == "moment":
        scales = np.sqrt(weights @ importance**2) + scales * np.sqrt(weights @ weights)
    return scales if model.criterion == "smro" else np.ones(len(scales))


def make_targets(problem):
    return minimax.make_targets(compute_importance(problem), problem.sample_weight)


def compute_target_risks(problem, coef, intercept):
    losses, ridge = (
        compute_row_losses(problem, coef, intercept),
        compute_ridge(coef, problem.model.alpha),
    )
    return minimax.compute_risks(losses, make_targets(problem)) + ridge


def compute_minimax_objective(problem, coef, intercept, baselines):
    risks = compute_target_risks(problem, coef, intercept)
    return minimax.compute_objective(risks, baselines, compute_scales(problem))


def get_divergence_parameters(model):
    return {name: getattr(model, name) for name in ("divergence", "tail", "radius", "k")}


def compute_divergence_objective(problem, coef, intercept):
    losses = compute_row_losses(problem, coef, intercept)
    ball = get_divergence_parameters(problem.model)
    worst_mean = divergence.compute_worst_mean(losses, problem.sample_weight, **ball)
    return worst_mean + compute_ridge(coef, problem.model.alpha)


def get_wasserstein_parameters(model):
    return {
        name: getattr(model, name) for name in ("loss", "radius", "order", "norm", "label_cost")
    }


def compute_wasserstein_objective(problem, coef, intercept):
    scores, y = compute_scores(problem, coef, intercept)
    parameters = get_wasserstein_parameters(problem.model)
    # The scores are passed as the intercept of a zero X, to keep their extended precision.
    return wasserstein.compute_objective(
        coef[0], scores, 0 * problem.X, y, problem.sample_weight, **parameters
    )


def compute_entropic_bound(problem, coef, intercept, multipliers, epsilon, sigma):
    """Return the minimum of the dual over `multipliers`, an upper bound on the objective."""
    model, weights = problem.model, compute_row_weights(problem)
    if model.radius == 0:
        return weights @ compute_row_losses(problem, coef, intercept)
    scores, y = compute_scores(problem, coef, intercept)
    coef_norm = max(np.linalg.norm(coef), entropic.MIN_COEF_NORM)
    data = model.loss, scores, y, weights, coef_norm, coef.size
    ball = model.radius, epsilon, model.delta, sigma
    return min(entropic.compute_dual(multiplier, *data, *ball) for multiplier in set(multipliers))

"""Batched empirical risk minimisation by the chord (modified Newton) method with backtracking.

Each problem of the batch minimises its risk, sum_i w_i loss(z_i . theta, y_i) plus a ridge penalty,
for a smooth convex non-negative loss and the rows z_i of a matrix Z. A step solves H step = -g, for
the gradient g and the Hessian H of this or an earlier iterate. A problem leaves the batch when its
predicted decrease -g . step / 2 is small, or when it is unpenalised and its classes are separated.

The lower bound is the Fenchel dual value at u = loss' + loss'' Z step, the slopes that the step
predicts. loss'' is the curvature that H was built from, so theta + step minimises the Lagrangian
for u. loss* denotes the convex conjugate.

NumPy has no batched rank-revealing factorisation, so a problem with partly separable rows or nearly
collinear columns can end unconverged. Its point is then a warm start for `erm.minimise_risk`.

References
----------
C. T. Kelley (1995). Iterative Methods for Linear and Nonlinear Equations, section 5.4. SIAM.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.linalg.batch import ProblemBatch
from shiftproof.linalg.design import multiply_curvature
from shiftproof.losses import Array, Loss
from shiftproof.optimize.line_search import (
    OBJECTIVE_ROUNDING,
    backtrack_step,
    is_sufficient_decrease,
)
from shiftproof.optimize.result import SolverResult, StoppingCriterion

# All Hessians are recomputed after an iteration in which any remaining problem's predicted decrease
# exceeds this fraction of its previous one. The value is empirical.
HESSIAN_REUSE_RATIO = 0.02
# The gap can exceed the predicted decrease, so the decrease must be this many times below the gap
# tolerance. The value is empirical.
BATCH_TOL_RATIO = 4
# The Lagrangian's gradient counts as rounding error below this fraction of sum(w) * max |u|.
BATCH_FEASIBILITY_TOLERANCE = 1e-12


class _Iterate(NamedTuple):
    """The parameters and the risk of each problem, and the score and the loss of each row."""

    theta: Array
    risks: Array
    scores: Array
    losses: Array


def minimise_batched_risks(
    batch: ProblemBatch, loss: Loss, start: Array, stopping: StoppingCriterion
) -> SolverResult[Array]:
    """Minimise each problem's risk, from `start` of shape (problems, size, score columns).

    The result's fields, except `n_iter`, have one entry for each problem. For separated classes,
    `objective` is the infimum, zero, and not the risk at `point`.
    """
    points, (upper, lower) = start.copy(), np.zeros((2, len(start)))
    active, is_unpenalised = np.arange(len(start)), not batch.ridge.any()
    theta, risks, scores, losses = _evaluate_batch(batch, loss, start, batch.compute_scores(start))
    previous_decrease, is_hessian_stale = risks, True
    for n_iter in range(1, stopping.max_iter + 1):  # noqa: B007
        y = batch.y.ravel()
        slope, exact_curvature = loss.compute_derivatives(scores, y)
        if is_hessian_stale:
            curvature = loss.clip_curvature(slope, exact_curvature, losses, y)
            hessian = batch.compute_hessian(curvature)
        gradient = batch.compute_gradient(slope, theta)
        step = -np.linalg.solve(hessian, gradient.reshape(len(theta), -1, 1)).reshape(theta.shape)
        decrease = -np.sum(gradient * step, axis=(1, 2)) / 2
        change = batch.compute_scores(step)

        # If an unpenalised model separates the classes, the infimum is zero.
        is_separated = is_unpenalised & (batch.sum_rows(losses >= loss.separation_threshold) == 0)
        points[active], upper[active] = theta, np.where(is_separated, 0.0, risks)
        is_solved = BATCH_TOL_RATIO * decrease <= stopping.compute_gap_tolerance(risks)
        if is_solved.any():
            dual = slope + multiply_curvature(curvature, change)
            bounds = _compute_dual_values(batch, loss, dual, theta + step)
            lower[active[is_solved]] = bounds[is_solved]
        is_active = ~(is_separated | is_solved)
        if not is_active.any():
            break
        is_slow = decrease > HESSIAN_REUSE_RATIO * previous_decrease
        is_hessian_stale = bool(is_slow[is_active].any())
        if not is_active.all():
            rows = np.repeat(is_active, batch.y.shape[1])
            scores, change, curvature = scores[rows], change[rows], curvature[rows]
            batch, active = batch.select_problems(is_active), active[is_active]
            theta, step, hessian = theta[is_active], step[is_active], hessian[is_active]
            risks, decrease = risks[is_active], decrease[is_active]

        current = _Iterate(theta, risks, scores, losses)
        try_step = partial(_try_step, batch, loss, current, step, change, decrease)
        _, (theta, risks, scores, losses), _ = backtrack_step(try_step, np.ones(len(theta)))
        previous_decrease = decrease
    converged = upper - lower <= stopping.compute_gap_tolerance(upper)
    return SolverResult(points, upper, np.minimum(lower, upper), n_iter, converged)


def _evaluate_batch(batch: ProblemBatch, loss: Loss, theta: Array, scores: Array) -> _Iterate:
    losses = loss.compute_value(scores, batch.y.ravel())
    return _Iterate(theta, batch.sum_rows(losses) + batch.compute_penalty(theta), scores, losses)


def _try_step(
    batch: ProblemBatch,
    loss: Loss,
    current: _Iterate,
    step: NDArray,
    score_change: Array,
    decrease: Array,
    length: Array,
) -> tuple[NDArray[np.bool_], _Iterate]:
    """Return which problems meet the Armijo condition at `length`, and the trial iterate."""
    theta = current.theta + length[:, None, None] * step
    scores = current.scores + (np.repeat(length, batch.y.shape[1]) * score_change.T).T
    trial = _evaluate_batch(batch, loss, theta, scores)
    change, rounding_error = trial.risks - current.risks, OBJECTIVE_ROUNDING * current.risks
    return is_sufficient_decrease(change, -2 * length * decrease, rounding_error), trial


def _compute_dual_values(batch: ProblemBatch, loss: Loss, dual: Array, minimiser: Array) -> Array:
    """Return -sum_i w_i loss*(u_i) - penalty(minimiser) - |r| . |minimiser|, and at least zero.

    r is the Lagrangian's gradient at `minimiser`. Where r exceeds its tolerance, the bound is zero.
    """
    conjugates = loss.compute_conjugate(dual, batch.y.ravel())
    conjugates = np.where(batch.weights.ravel() > 0, conjugates, 0.0)
    residual = np.abs(batch.compute_gradient(dual, minimiser))
    values = -batch.sum_rows(conjugates) - batch.compute_penalty(minimiser)
    values -= np.sum(residual * np.abs(minimiser), axis=(1, 2))
    scale = batch.weights.sum(axis=1) * np.abs(dual).reshape(len(values), -1).max(axis=1)
    is_feasible = residual.max(axis=(1, 2)) <= BATCH_FEASIBILITY_TOLERANCE * scale
    return np.where(is_feasible, np.maximum(values, 0.0), 0.0)

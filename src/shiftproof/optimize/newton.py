"""Damped Newton's method for the unconstrained minimisation of a smooth convex function.

Each step solves H step = -g, for the gradient g and the Hessian H, by a pseudo-inverse. Its length
is found by Armijo backtracking, or by doubling where the function is nearly linear.

References
----------
S. Boyd and L. Vandenberghe (2004). Convex Optimization, algorithm 9.5. Cambridge University Press.
"""

from collections.abc import Callable
from functools import partial

from shiftproof.linalg.cholesky import solve_psd
from shiftproof.losses import Array
from shiftproof.optimize.line_search import (
    MAX_HALVINGS,
    OBJECTIVE_ROUNDING,
    backtrack_step,
    is_sufficient_decrease,
)
from shiftproof.optimize.result import SolverResult, StoppingCriterion

Derivatives = Callable[[], tuple[Array, Array]]
Objective = Callable[[Array], tuple[float, Derivatives]]
Trial = tuple[Array, float, Derivatives]  # A point, and what the objective returns there.

# A step that achieves this fraction of the first-order decrease is extended. The Hessian then
# overestimates the curvature, as where a loss is linear and its curvature has been clipped.
# The value is empirical.
LINEAR_FRACTION = 0.9
# The limit on extending a step, which ends the search along an unbounded descent direction.
MAX_STEP_DOUBLINGS = 60


def minimise_newton(
    objective: Objective, start: Array, stopping: StoppingCriterion
) -> SolverResult[Array]:
    """Take Newton steps until the predicted decrease g^T H^-1 g / 2 meets `stopping`.

    `objective(point)` returns the value (inf outside the domain) and a function of no arguments
    that gives the gradient and the Hessian there, so a rejected trial costs only its value. The
    step that meets the criterion is still taken if its full length passes the Armijo test. A failed
    line search ends the iteration. The predicted decrease is an estimate, so the result has no
    lower bound.
    """
    point, converged, n_iter = start, False, 0
    value, compute_derivatives = objective(point)

    def try_step(step: Array, slope: float, length: float) -> tuple[bool, Trial]:
        trial = point + length * step
        trial_value, trial_derivatives = objective(trial)
        rounding_error = OBJECTIVE_ROUNDING * abs(value)
        is_accepted = is_sufficient_decrease(trial_value - value, length * slope, rounding_error)
        return is_accepted, (trial, trial_value, trial_derivatives)

    while not converged and n_iter < stopping.max_iter:
        n_iter += 1
        gradient, hessian = compute_derivatives()
        step = -solve_psd(hessian, gradient.ravel()).reshape(point.shape)
        slope = float(gradient.ravel() @ step.ravel())
        gap_tolerance = max(
            stopping.compute_gap_tolerance(abs(value)), OBJECTIVE_ROUNDING * abs(value)
        )
        converged = bool(-slope / 2 <= gap_tolerance)
        _, trial, is_accepted = backtrack_step(
            partial(try_step, step, slope), max_halvings=0 if converged else MAX_HALVINGS
        )
        if not is_accepted:
            break
        if not converged and trial[1] - value <= LINEAR_FRACTION * slope:
            trial = _extend_step(objective, point, trial)
        point, value, compute_derivatives = trial
    return SolverResult(point, value, n_iter=n_iter, converged=converged)


def _extend_step(objective: Objective, origin: Array, trial: Trial) -> Trial:
    """Double the step from `origin` to the trial point while the value falls."""
    for _ in range(MAX_STEP_DOUBLINGS):
        point = 2 * trial[0] - origin
        value, compute_derivatives = objective(point)
        if not value < trial[1]:
            break
        trial = point, value, compute_derivatives
    return trial

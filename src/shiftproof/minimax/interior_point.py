"""A batched primal-dual interior-point method for min_x max_k f_k(x), f_k = (R_k - b_k) / c_k.

The R_k are K smooth convex risks, one for each target distribution, with constant offsets b_k and
scales c_k > 0. x lies in the convex domain of the risks.

The method follows the central path of the epigraph form, min t subject to f_k(x) + s_k = t and
s >= 0, with Mehrotra's predictor-corrector steps and a line search on the barrier function. The
Lagrange multipliers, `mixture`, lie in the probability simplex, and for any such vector
min_x sum_k mixture_k f_k(x) is a lower bound. Every array may have leading batch axes, with one
entry for each independent problem.

References
----------
J. Nocedal and S. J. Wright (2006). Numerical Optimization, 2nd ed., chapter 19. Springer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from shiftproof.losses import Array
from shiftproof.optimize.interior_point.step_rules import (
    apply_fraction_to_boundary,
    compute_centring_target,
    compute_max_step,
)
from shiftproof.optimize.line_search import backtrack_step, is_sufficient_decrease
from shiftproof.optimize.result import SolverResult, StoppingCriterion

# The fraction-to-boundary rule, for the slacks and the multipliers.
SIMPLEX_BOUNDARY_FRACTION = 0.995
# A lower bound is computed whenever every problem's estimated gap meets the tolerance. The method
# stops after this many bounds at which some problem misses it. The value is empirical.
MAX_FAILED_BOUNDS = 15
# The centring target is at least this fraction of the gap tolerance, and of the predicted decrease
# p.Hp / 2 of the Newton step p. A much smaller one would force short steps along a curved boundary.
MIN_CENTRING_FRACTION = 0.1
# The line search tolerates an increase in the merit function of this fraction of the gap tolerance.
MERIT_TOLERANCE_FRACTION = 0.1

RiskDerivatives = Callable[[Array], tuple[Array, Array]]
NewtonSolver = Callable[[Array], Array]


class ConvexRisks(Protocol):
    """K smooth convex functions on a convex set."""

    def evaluate_risks(self, point: Array) -> tuple[Array, RiskDerivatives]:
        """Return R, and a map from weights to the K gradients and the Hessian of weights . R."""

    def factor_newton_system(
        self, point: Array, hessian: Array, scatter_factor: Array
    ) -> NewtonSolver:
        """Return the map from g to the p that minimises 2 g.p + p.hessian p + |F p|^2.

        F is `scatter_factor`, and the step must keep `point + p` in the convex set.
        """

    def compute_lower_bound(self, point: Array, weights: Array) -> Array | float:
        """Return a lower bound on min weights . R, tight when `point` is near the minimiser."""


@dataclass(frozen=True, kw_only=True)
class SaddlePointResult(SolverResult[Array]):
    """A point with its K risks, and the Lagrange multipliers of the K constraints."""

    risks: Array
    mixture: Array


class _Iterate(NamedTuple):
    """x, with R(x), max f(x) and slacks s = t - f(x), which are positive once accepted."""

    point: Array
    risks: Array
    compute_derivatives: RiskDerivatives
    objective: Array
    slack: Array

    @property
    def min_slack(self) -> Array:
        """t - max f."""
        return self.slack.min(axis=-1)


class _Step(NamedTuple):
    """The changes in x, t, s and the mixture."""

    point: Array
    epigraph_variable: Array
    slack: Array
    mixture: Array

    def compute_slope(self, barrier: Array, slack: Array) -> Array:
        """Return the derivative of t - barrier * sum ln s along the step."""
        return self.epigraph_variable - barrier * (self.slack / slack).sum(axis=-1)

    def compute_max_length(self, slack: Array, mixture: Array) -> Array:
        """Return the length at which a slack or a mixture weight reaches zero."""
        values, changes = (slack, mixture), (self.slack, self.mixture)
        return compute_max_step(np.concatenate(values, -1), np.concatenate(changes, -1), axis=-1)


def minimise_maximum(
    risks: ConvexRisks, start: Array, offsets: Array, scales: Array, stopping: StoppingCriterion
) -> SaddlePointResult:
    """Minimise max_k (R_k - offsets_k) / scales_k.

    The gap tolerance is relative to sum_k mixture_k max(|R_k|, |b_k|) / c_k, and `stopping.atol`
    must be positive.
    """

    def evaluate_point(point: Array) -> _Iterate:
        """Evaluate a point with t = max f. The caller increases t to make the slacks positive."""
        values, derivatives = risks.evaluate_risks(point)
        f_values = (values - offsets) / scales
        objective = f_values.max(axis=-1)
        return _Iterate(point, values, derivatives, objective, objective[..., None] - f_values)

    current = evaluate_point(start)
    initial_min_slack = current.slack.max(axis=-1) + stopping.atol
    current = current._replace(slack=current.slack + initial_min_slack[..., None])
    mixture = np.full_like(current.slack, 1 / current.slack.shape[-1])
    bound, n_failures = np.full_like(current.objective, -np.inf), 0

    for n_iter in range(stopping.max_iter + 1):
        weights, is_last = mixture / scales, n_iter == stopping.max_iter
        magnitudes = np.maximum(np.abs(current.risks), np.abs(offsets))
        gap_tolerance = stopping.compute_gap_tolerance(np.vecdot(weights, magnitudes))
        gradients, hessian = current.compute_derivatives(weights)
        solve_step = _linearise_kkt(risks, current, mixture, gradients / scales[..., None], hessian)
        affine = solve_step(np.zeros_like(mixture))

        # The lower bound costs as much as a step, so it is computed when this estimate is small:
        # max f less the mixture's mean of f, plus the predicted decrease in that mean.
        predicted_decrease = (
            np.vecdot(affine.point, np.vecdot(hessian, affine.point[..., None, :])) / 2
        )
        estimated_gap = np.vecdot(mixture, current.slack) - current.min_slack + predicted_decrease
        converged = estimated_gap <= gap_tolerance
        if converged.all() or is_last:
            weighted_bound = risks.compute_lower_bound(current.point, weights)
            bound = np.maximum(bound, weighted_bound - np.vecdot(weights, offsets))
            converged, n_failures = current.objective - bound <= gap_tolerance, n_failures + 1
            if converged.all() or is_last or n_failures == MAX_FAILED_BOUNDS:
                break

        floor = MIN_CENTRING_FRACTION * np.maximum(gap_tolerance, predicted_decrease)
        barrier, step = _solve_corrector(solve_step, affine, current.slack, mixture, floor)
        max_length = step.compute_max_length(current.slack, mixture)
        length = ~converged * apply_fraction_to_boundary(max_length, SIMPLEX_BOUNDARY_FRACTION)
        current = _backtrack_barrier_merit(
            evaluate_point, current, step, length, barrier, MERIT_TOLERANCE_FRACTION * gap_tolerance
        )
        # Backtracking shortens only the primal step, so the multipliers use `length` itself.
        mixture = mixture + length[..., None] * step.mixture
        mixture /= mixture.sum(axis=-1, keepdims=True)

    return SaddlePointResult(
        point=current.point,
        objective=current.objective,
        lower_bound=bound,
        n_iter=n_iter,
        converged=converged,
        risks=current.risks,
        mixture=mixture,
    )


def _linearise_kkt(
    risks: ConvexRisks, current: _Iterate, mixture: Array, gradients: Array, hessian: Array
) -> Callable[[Array], _Step]:
    """Return the map from a target for slack * mixture to Newton's step.

    Eliminating t, the slacks and the mixture adds to the Hessian the scatter matrix of the
    gradients, under the barrier weights mixture / slack.
    """
    barrier_weights = mixture / current.slack
    total = barrier_weights.sum(axis=-1, keepdims=True)
    centre = _combine_vectors(barrier_weights / total, gradients)
    centred = gradients - centre[..., None, :]
    scatter_factor = np.sqrt(barrier_weights)[..., None] * centred
    solve_newton = risks.factor_newton_system(current.point, hessian, scatter_factor)

    def solve_step(target: Array) -> _Step:
        target_over_slack = target / current.slack
        mean_slack_step = (target_over_slack.sum(axis=-1, keepdims=True) - 1) / total
        point = solve_newton(
            _combine_vectors(target_over_slack - barrier_weights * mean_slack_step, gradients)
        )
        slack = mean_slack_step - np.vecdot(centred, point[..., None, :])
        epigraph_variable = mean_slack_step[..., 0] + np.vecdot(centre, point)
        return _Step(
            point, epigraph_variable, slack, target_over_slack - barrier_weights * slack - mixture
        )

    return solve_step


def _solve_corrector(
    solve_step: Callable[[Array], _Step], affine: _Step, slack: Array, mixture: Array, floor: Array
) -> tuple[Array, _Step]:
    """Return the barrier parameter and the step, with Mehrotra's correction if it descends."""
    length = np.minimum(affine.compute_max_length(slack, mixture), 1.0)[..., None]
    predicted = np.vecdot(slack + length * affine.slack, mixture + length * affine.mixture)
    barrier = compute_centring_target(np.vecdot(slack, mixture), predicted, floor) / slack.shape[-1]
    # Scaling Mehrotra's second-order term by the affine step's length damps it after a short step.
    correction = length * affine.slack * affine.mixture
    step = solve_step(barrier[..., None] - correction)
    is_ascent = step.compute_slope(barrier, slack) >= 0
    if is_ascent.any():
        step = solve_step(barrier[..., None] - correction * ~is_ascent[..., None])
    return barrier, step


def _backtrack_barrier_merit(
    evaluate_point: Callable[[Array], _Iterate],
    current: _Iterate,
    step: _Step,
    length: Array,
    barrier: Array,
    merit_tolerance: Array,
) -> _Iterate:
    """Backtrack until t - barrier * sum ln s meets the Armijo condition, within `merit_tolerance`.

    By convexity f exceeds its linearisation. If a slack would fall below half of its predicted
    value, t is increased to restore that half (a slack reset), so every trial point is feasible.
    """
    slope = np.minimum(step.compute_slope(barrier, current.slack), 0.0)

    def try_step(length: Array) -> tuple[NDArray[np.bool_], _Iterate]:
        trial = evaluate_point(current.point + length[..., None] * step.point)
        t_minus_trial_max = current.objective - trial.objective + current.min_slack
        required_min_slack = (current.slack + length[..., None] * step.slack) / 2 - trial.slack
        min_slack = np.maximum(
            t_minus_trial_max + length * step.epigraph_variable, required_min_slack.max(axis=-1)
        )
        slack = trial.slack + min_slack[..., None]
        change = (
            min_slack - t_minus_trial_max - barrier * np.log(slack / current.slack).sum(axis=-1)
        )
        is_accepted = is_sufficient_decrease(change, length * slope, merit_tolerance)
        return is_accepted, trial._replace(slack=slack)

    return backtrack_step(try_step, length)[1]


def _combine_vectors(weights: Array, vectors: Array) -> Array:
    return (weights[..., None, :] @ vectors)[..., 0, :]

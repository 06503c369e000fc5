"""Mehrotra's predictor-corrector primal-dual interior-point method for convex conic programs.

The problem is to minimise cost . z plus the values of the terms, subject to the terms' constraints.
A term (`Term`) is a convex summand, a conic constraint or both. It eliminates its own slacks and
duals from Newton's equations, which leaves a matrix H, a vector g and the reduced system

    (sum of H) step = -(cost + sum of g).

Only g depends on the barrier parameter, which on the central path is the complementarity
slack . dual over `degree`. Each iteration factors the matrix once, and solves for an affine-scaling
(predictor) direction, with a barrier parameter of zero, and then for a corrector. Backtracking
limits the linearisation error of non-linear terms.

`decrement` is the sum of the terms' `curvature_norm_squared` along the predictor. That is
step^T H step for the Hessian H of a term's smooth part, and zero for a cone. Once complementarity +
decrement is within the gap tolerance, each iteration requests a certificate: an exact objective and
a lower bound. The method stops when the best bounds meet the stopping criterion, when the step
length vanishes, after too many certificates that miss the criterion, or after `max_iter`
iterations. The objective must be non-negative, and should start near one.

References
----------
S. Mehrotra (1992). On the implementation of a primal-dual interior point method. SIAM Journal on
Optimization 2(4).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from shiftproof.linalg.matrices import EPSILON
from shiftproof.losses import Array
from shiftproof.optimize.interior_point.newton_system import NewtonSystem
from shiftproof.optimize.interior_point.step_rules import (
    apply_fraction_to_boundary,
    compute_centring_target,
)
from shiftproof.optimize.interior_point.terms import SearchDirection, Term
from shiftproof.optimize.line_search import OBJECTIVE_ROUNDING, backtrack_step
from shiftproof.optimize.result import MIN_TOL, SolverResult, StoppingCriterion

# The tolerance is relative to max(objective, this), since a perfect fit has a zero objective. This
# value and the step-control constants below are empirical.
MIN_OBJECTIVE = 1e-4
# The fraction-to-boundary rule: a step covers at most this much of the distance to a boundary.
CONE_BOUNDARY_FRACTION = 0.99
# A corrector step shorter than the first is replaced by a centring step. Below the second, the
# method has stalled.
MIN_CORRECTOR_STEP, MIN_CENTRING_STEP = 0.1, 1e-10
# The corrector's target complementarity is at least this fraction of `decrement`, or the current
# one if that is less. Otherwise the iterates would reach a cone's boundary before the smooth
# terms converge.
DECREMENT_FRACTION = 0.1
# It is also at least this fraction of the gap tolerance, since only short steps leave the duals
# accurate.
CONE_GAP_FRACTION = 0.2
# That floor falls tenfold each time this many certificates have missed the tolerance.
FAILURES_PER_DECADE = 4
# The method stops at the next certificate after this many have missed the tolerance.
MAX_FAILED_CERTIFICATES = 28
# The smooth terms may rise above their tangents by this fraction of the predicted decrease, or of
# half the objective if that is less.
REMAINDER_FRACTION = 0.9
# The Tapia indicator |z + affine step| / |z| tends to 0 for an entry that vanishes at the solution,
# to 1/2 if its multiplier vanishes too, and to 1 otherwise. This threshold separates the last case.
VANISHING_RATIO = 0.6
# The variables are of order one, so a smaller entry is rounding error.
VANISHING_ATOL = 4 * EPSILON


def minimise_conic(
    cost: Array,
    terms: Sequence[Term],
    start: Array,
    certify_point: Callable[[Array], SolverResult[Array]],
    stopping: StoppingCriterion,
    initial_barrier: float = 1.0,
) -> SolverResult[Array]:
    """Follow the central path from a strictly feasible `start` and the barrier parameter there.

    `certify_point` maps an estimate of the solution to a result with valid bounds. The estimate is
    the end of the predictor step with its vanishing entries set to zero, and may be infeasible. If
    no such certificate meets `stopping`, the last iterate is certified too. The result holds the
    best bounds found. `stopping.min_scale` is replaced by MIN_OBJECTIVE.
    """
    stopping = replace(stopping, min_scale=MIN_OBJECTIVE)
    point, best, n_failures = start, SolverResult(start, np.inf), 0
    no_correction = [None] * len(terms)
    for term in terms:
        term.initialise_state(point, initial_barrier)
    for n_iter in range(1, stopping.max_iter + 1):  # noqa: B007
        system = NewtonSystem(terms, len(point))
        affine, _ = _solve_newton(cost, terms, system, 0.0, no_correction)

        degree = sum(term.degree for term in terms)
        complementarity = sum(term.compute_complementarity() for term in terms)
        decrement = sum(direction.curvature_norm_squared for direction in affine)
        scale = max(float(cost @ point) + sum(term.value for term in terms), MIN_OBJECTIVE)
        gap_tolerance = max(stopping.tol, MIN_TOL) * scale
        if complementarity + decrement <= gap_tolerance:
            best = best.merge_bounds(certify_point(_estimate_limit_point(point, affine[0].step)))
            if stopping.is_met(best) or n_failures == MAX_FAILED_CERTIFICATES:
                break
            n_failures += 1

        length = min(1.0, _compute_max_step(terms, affine))
        affine_complementarity = sum(
            term.compute_complementarity(direction, length)
            for term, direction in zip(terms, affine, strict=True)
        )
        min_complementarity = max(
            min(complementarity, DECREMENT_FRACTION * decrement),
            CONE_GAP_FRACTION * gap_tolerance / 10 ** (n_failures // FAILURES_PER_DECADE),
        )
        next_complementarity = float(
            compute_centring_target(complementarity, affine_complementarity, min_complementarity)
        )
        directions, decrease = _solve_newton(
            cost, terms, system, next_complementarity / degree, affine
        )
        length = _search_step_length(terms, directions, decrease, scale)
        if length < MIN_CORRECTOR_STEP:
            # A centring step: no second-order correction, and a reduction of at most one half.
            next_complementarity = max(next_complementarity, complementarity / 2)
            directions, decrease = _solve_newton(
                cost, terms, system, next_complementarity / degree, no_correction
            )
            length = _search_step_length(terms, directions, decrease, scale)
        if length < MIN_CENTRING_STEP:
            break
        point = point + length * directions[0].step
        for term, direction in zip(terms, directions, strict=True):
            term.take_step(direction, length)
    if best.objective == np.inf or not stopping.is_met(best):
        best = best.merge_bounds(certify_point(point))
    return stopping.record_convergence(best, n_iter)


def _solve_newton(
    cost: Array,
    terms: Sequence[Term],
    system: NewtonSystem,
    barrier_parameter: float,
    affine: Sequence[SearchDirection | None],
) -> tuple[list[SearchDirection], float]:
    """Return each term's search direction, and the decrease that the gradient predicts."""
    gradient = cost + sum(
        term.compute_gradient(barrier_parameter, direction)
        for term, direction in zip(terms, affine, strict=True)
    )
    step = -system.solve(gradient)
    return [term.compute_direction(step) for term in terms], -float(gradient @ step)


def _compute_max_step(terms: Sequence[Term], directions: Sequence[SearchDirection]) -> float:
    return min(
        term.compute_max_step(direction) for term, direction in zip(terms, directions, strict=True)
    )


def _search_step_length(
    terms: Sequence[Term], directions: Sequence[SearchDirection], decrease: float, scale: float
) -> float:
    """Apply the fraction-to-boundary rule, then backtrack on the terms' Taylor remainders.

    `decrease` is the predicted decrease for a unit step, and `scale` is the objective's size.
    """
    decrease = max(decrease, sum(direction.curvature_norm_squared for direction in directions))

    def try_step(length: float) -> tuple[bool, None]:
        remainder = sum(
            term.compute_remainder(direction, length)
            for term, direction in zip(terms, directions, strict=True)
        )
        # The objective is non-negative, so a predicted decrease near its whole size is unreliable.
        max_remainder = REMAINDER_FRACTION * min(length * decrease, scale / 2)
        return remainder <= max_remainder + OBJECTIVE_ROUNDING * scale, None

    max_step = _compute_max_step(terms, directions)
    length = float(apply_fraction_to_boundary(max_step, CONE_BOUNDARY_FRACTION))
    return float(backtrack_step(try_step, length)[0])


def _estimate_limit_point(point: Array, step: Array) -> Array:
    """Take the whole affine step, and set the entries that tend to zero to exactly zero."""
    limit = point + step
    return np.where(np.abs(limit) <= VANISHING_RATIO * np.abs(point) + VANISHING_ATOL, 0.0, limit)

"""Predictor-corrector continuation on a smoothed convex function, as the smoothing tends to zero.

The function is the Lagrangian dual of entropic Wasserstein-robust fitting (`entropic.dual`). For d
features and the ball's parameters radius, epsilon, delta and sigma, the problem is

    min_{theta, lambda >= 0}  lambda radius^2 - (tau d / 2) ln(mu sigma / tau) + mean_i G(f_i),

    theta     the model for standardised columns: coef_j = theta_j / scale_j, then any intercept
    f_i       the score of row i, linear in theta
    lambda    the Lagrange multiplier of the ball's constraint
    tau       the temperature, epsilon + omega + lambda delta
    mu        the effective multiplier, lambda + tau / sigma
    N         `norm_squared` = `norm_weights` @ (theta, lambda, omega)^2 = |coef|_2^2 + omega^2 / v
    v         the constant min(radius^2 / d, sigma)
    s         the Moreau parameter, N / (2 mu)
    G(f)      the smoothed loss, tau ln E exp(loss(f + sqrt(s tau) z) / tau) for z ~ N(0, 1)
    KL        the Kullback-Leibler divergence of the worst-case coupling from its Gaussian reference

The original problem has omega = 0, and can be non-differentiable where tau or s is zero. The
smoothing parameter omega > 0 keeps both positive, and the path is the minimiser as a function of
omega. The corrector is a damped Newton step at fixed omega, with a line search. The predictor
reduces omega along the path's tangent, with a second-order correction in lambda (`CorrectedStep`).

A constant model is intercept-only: coef = 0.

References
----------
E. L. Allgower and K. Georg (2003). Introduction to Numerical Continuation Methods. SIAM.
"""

import math
from typing import NamedTuple

import numpy as np

from shiftproof.losses import Array
from shiftproof.wasserstein.entropic.ball import Coupling
from shiftproof.wasserstein.entropic.dual import (
    MULTIPLIER_INDEX,
    SMOOTHING_INDEX,
    DualPoint,
    DualProblem,
    QuadraticModel,
)
from shiftproof.wasserstein.entropic.line_search import CorrectedStep, search_curve
from shiftproof.wasserstein.entropic.termination import EntropicTermination

# The constants below are empirical unless derived. They do not affect the lower bound's validity.
# The ratio of successive omegas starts at the first value. It is squared if a predictor step ends
# at a centred iterate, and otherwise becomes min(sqrt(ratio), INITIAL_SMOOTHING_RATIO). A predictor
# step tries only ratios below the second value.
INITIAL_SMOOTHING_RATIO, MAX_SMOOTHING_RATIO = 0.1, 0.7
# omega is divided by this if no ratio is accepted. So that omega stays above its minimum, a
# predictor step requires it to exceed this multiple of the minimum.
FALLBACK_SMOOTHING_DIVISOR = 2
# The method stops after this many consecutive line searches that gain at most rounding error.
MAX_STALLS = 20
# The damping is divided by DAMPING_DIVISOR after a predictor step, and by DAMPING_DIVISOR * length
# after a Newton step whose length is at least MIN_SUCCESSFUL_LENGTH.
DAMPING_DIVISOR, MIN_SUCCESSFUL_LENGTH = 10, 0.7
# After a shorter step the damping is raised to at least min(RESTART_DAMPING, |decrement| /
# smoothing_width), then divided by the length, and capped at 1.
RESTART_DAMPING = 1e-4
# The largest sum of squared relative changes in coef and mu at an iterate that counts as centred.
MAX_SQUARED_CHANGE = 0.1
# Generous estimates of KL / d, and of its increase over one predictor step. KL scales with d: its
# Gaussian part is below (d / 2) ln(mu sigma / tau), and its transport part is at most
# radius^2 / sigma, which is d / 2 at the default sigma.
MAX_DIVERGENCE_PER_FEATURE, MAX_DIVERGENCE_INCREASE_PER_FEATURE = 100, 3
# Below this relative size of omega, terms of second order in it are about 1e-14.
LINEARISATION_TOLERANCE = 1e-7
# Multiplying omega by this makes it negligible, but not zero.
NEGLIGIBLE_RATIO = 1e-12
# The softplus w ln(1 + exp(-m / w)), a hinge smoothed over a width w, has the largest curvature
# 1 / (4 w). So 1 / w is this multiple of that curvature.
SOFTPLUS_CURVATURE_FACTOR = 4


class ContinuationResult(NamedTuple):
    """The last theta, and the best lower bound on the optimum.

    `coupling` is the solution at omega = 0 if it meets the stopping criterion, and otherwise None.
    If the best constant model is optimal, `coupling` is that model's and does not describe `theta`;
    `EntropicTermination.build_result` then returns the constant model.
    """

    theta: Array
    coupling: Coupling | None
    lower_bound: float
    n_iter: int


def minimise_by_continuation(
    problem: DualProblem, termination: EntropicTermination, start: Array, damping: float
) -> ContinuationResult:
    """Minimise the dual from `start` = (theta, lambda, omega), with this initial `damping`.

    The damping adds damping * w / (|y| + w)^2 to each row's curvature, where y is its offset from
    the loss's breakpoint and w = min(tau, sqrt(s tau)) is `smoothing_width`. The method stops when
    the lower bound is within the gap tolerance of the best constant model or of the iterate at
    omega = 0. It stops uncertified after MAX_STALLS stalled line searches or `max_iter` iterations.
    """
    dual, lower_bound = DualPoint(problem, start), problem.ball.zero_loss_coupling.value
    smoothing_ratio, is_predictor_step, n_stalls = INITIAL_SMOOTHING_RATIO, False, 0
    for n_iter in range(1, termination.stopping.max_iter + 1):
        model = QuadraticModel(dual, damping)
        step = model.compute_step()
        step_scores = problem.design.compute_scores(step[:MULTIPLIER_INDEX])
        # The squared Newton decrement, -gradient . step. Only rounding error makes it negative.
        decrement = model.compute_decrement(step)
        gap_tolerance = termination.compute_gap_tolerance(dual.coupling)
        if decrement < gap_tolerance or n_iter == termination.stopping.max_iter:
            lower_bound = max(lower_bound, model.compute_lower_bound(step, step_scores))
            if termination.is_constant_optimal(lower_bound):
                return ContinuationResult(
                    dual.point[:MULTIPLIER_INDEX],
                    termination.constant_coupling,
                    lower_bound,
                    n_iter,
                )
            if dual.value - lower_bound <= gap_tolerance:
                coupling = _evaluate_unsmoothed(dual)
                if termination.is_met(coupling, lower_bound):
                    return ContinuationResult(
                        dual.point[:MULTIPLIER_INDEX], coupling, lower_bound, n_iter
                    )

        is_centred = _is_centred(model, step, decrement)
        if is_predictor_step:
            smoothing_ratio = (
                smoothing_ratio**2
                if is_centred
                else min(math.sqrt(smoothing_ratio), INITIAL_SMOOTHING_RATIO)
            )
        min_smoothing = compute_min_smoothing(termination, dual.coupling)
        is_predictor_step = (
            is_centred and dual.smoothing > FALLBACK_SMOOTHING_DIVISOR * min_smoothing
        )
        if is_predictor_step:
            dual, smoothing_ratio = _take_predictor_step(
                model, max(smoothing_ratio, min_smoothing / dual.smoothing)
            )
            damping /= DAMPING_DIVISOR
            continue
        rounding_error = termination.estimate_rounding_error(dual.coupling)
        next_dual, length = search_curve(model, step, step_scores, rounding_error)
        n_stalls = n_stalls + 1 if next_dual.value >= dual.value - rounding_error else 0
        if n_stalls == MAX_STALLS:
            break
        dual = next_dual
        if length >= MIN_SUCCESSFUL_LENGTH:
            damping /= DAMPING_DIVISOR * length
        else:
            # At damping = |decrement| / w, the damping's weight damping * w equals the decrement.
            min_damping = min(RESTART_DAMPING, abs(decrement) / dual.losses.smoothing_width)
            damping = min(max(damping, min_damping) / length, 1.0)
    return ContinuationResult(dual.point[:MULTIPLIER_INDEX], None, lower_bound, n_iter)


def compute_min_smoothing(termination: EntropicTermination, coupling: Coupling) -> float:
    """Return an omega whose effect on the value, about omega KL, is within the gap tolerance."""
    return termination.compute_gap_tolerance(coupling) / (
        MAX_DIVERGENCE_PER_FEATURE * termination.ball.n_features
    )


def _evaluate_unsmoothed(dual: DualPoint) -> Coupling:
    """Approximate the dual at omega = 0, for the same theta and lambda.

    If omega contributes little to both tau and N, the value is extrapolated linearly to omega = 0.
    Otherwise the dual is evaluated at NEGLIGIBLE_RATIO * omega, which keeps tau and s positive.
    """
    # 1 / sqrt(v N), so that (omega * inverse_coef_scale)^2 is the fraction of N due to omega.
    inverse_coef_scale = math.sqrt(dual.problem.norm_weights[SMOOTHING_INDEX] / dual.norm_squared)
    if dual.smoothing * max(1 / dual.temperature, inverse_coef_scale) < LINEARISATION_TOLERANCE:
        # The derivative in omega through tau is -KL. Extrapolating saves a pass over the rows.
        return dual.coupling._replace(value=dual.value + dual.smoothing * dual.coupling.divergence)
    point = dual.point.copy()
    point[SMOOTHING_INDEX] *= NEGLIGIBLE_RATIO
    return DualPoint(dual.problem, point).coupling


def _is_centred(model: QuadraticModel, step: Array, decrement: float) -> bool:
    """Return whether the iterate is near enough to the path for a predictor step.

    The Newton step must change coef and mu by a small fraction. Also, the curvature-weighted root
    mean square change in the rows' offsets, estimated by sqrt(decrement / mean curvature), must be
    at most the width of a softplus with the same largest curvature. One row can change by more.
    """
    dual = model.dual
    coef_change = dual.problem.norm_weights @ step**2 / dual.norm_squared
    multiplier_change = (
        step[MULTIPLIER_INDEX] * dual.ball.effective_multiplier_slope / dual.effective_multiplier
    ) ** 2
    offset_curvatures = model.curvatures[0]
    inverse_width = SOFTPLUS_CURVATURE_FACTOR * offset_curvatures.max()
    return bool(
        coef_change + multiplier_change < MAX_SQUARED_CHANGE
        and decrement * inverse_width**2 <= model.mean_curvature
    )


def _take_predictor_step(model: QuadraticModel, smoothing_ratio: float) -> tuple[DualPoint, float]:
    """Multiply omega by `smoothing_ratio`, following the path; return the point and the ratio used.

    The step is the Newton step for that change in omega, corrected by `CorrectedStep`. While the
    value there exceeds `max_value`, the ratio is replaced by its square root. If no ratio is
    accepted, omega is divided by FALLBACK_SMOOTHING_DIVISOR at fixed theta and lambda.
    """
    dual = model.dual
    # Along the path, the value increases at about the rate KL as omega decreases. The bound allows
    # for all of omega, although the step removes only (1 - smoothing_ratio) omega.
    max_value = dual.value + dual.smoothing * (
        dual.coupling.divergence + MAX_DIVERGENCE_INCREASE_PER_FEATURE * dual.ball.n_features
    )
    while smoothing_ratio < MAX_SMOOTHING_RATIO:
        step = model.compute_step((smoothing_ratio - 1) * dual.smoothing)
        point = dual.point + CorrectedStep(model, step).compute_displacement(1.0)[0]
        point[SMOOTHING_INDEX] = smoothing_ratio * dual.smoothing
        if (trial := DualPoint(dual.problem, point)).value <= max_value:
            return trial, smoothing_ratio
        smoothing_ratio = math.sqrt(smoothing_ratio)
    point = np.append(dual.point[:SMOOTHING_INDEX], dual.smoothing / FALLBACK_SMOOTHING_DIVISOR)
    return DualPoint(dual.problem, point), 1 / FALLBACK_SMOOTHING_DIVISOR

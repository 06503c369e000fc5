"""Minimax risk or regret of a linear model, by a primal-dual interior-point method.

The problem is min max_k (R_k - b_k) / c_k, with R_k = sum_i W_ik loss_i + alpha/2 |coef|^2. W_ik is
the weight of row i in target distribution k, and c_k is that target's scale. b_k (`offsets`) is its
baseline: its own minimum risk, optionally debiased, or zero for the criterion "dro".

A few Newton steps on the pooled risk sum_k R_k / c_k give the start, both for the baselines' fits
and for `minimise_maximum`, which solves the epigraph form. The reported duality gap includes the
baselines' optimisation errors.

References
----------
A. Agarwal and T. Zhang (2022). Minimax regret optimization for robust machine learning under
distribution shift. Conference on Learning Theory.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shiftproof.linalg.design import Design
from shiftproof.linalg.least_squares import factor_groups, factor_weight_columns
from shiftproof.linalg.matrices import MAX_DENSE_ENTRIES, Matrix
from shiftproof.linalg.preconditioning import whiten_design
from shiftproof.losses import Array, Loss
from shiftproof.minimax import baselines, debias
from shiftproof.minimax.criteria import compute_offsets_and_scales
from shiftproof.minimax.interior_point import SaddlePointResult, minimise_maximum
from shiftproof.minimax.risks import DenseQuadraticRisks, LinearRisks
from shiftproof.minimax.targets import GroupTargets, Targets
from shiftproof.optimize.newton import minimise_newton
from shiftproof.optimize.result import (
    DEFAULT_STOPPING,
    MIN_RELATIVE_RISK,
    MIN_TOL,
    Coefficients,
    SolverResult,
    StoppingCriterion,
)

# The targets' gradients form a dense matrix, which takes 0.8 GB at this size.
MAX_GRADIENT_ENTRIES = 10**8
# A solve that has not converged in this many iterations continues with exact Hessians.
MAX_SUBSAMPLED_ITER = 25
# The pooled fit is only a starting point.
START_TOL, START_MAX_ITER = 1e-2, 5
# The baselines' errors add to the gap, so they are fitted this many times more accurately.
BASELINE_TOL_RATIO = 10
# For least squares these empirical fractions of the risk at theta = 0 replace MIN_RELATIVE_RISK.
# The first sets the solver's absolute tolerance, and the second the test for `converged`.
QUADRATIC_SOLVER_FLOOR, QUADRATIC_CONVERGENCE_FLOOR = 1e-12, 1e-6
# Dense factors of up to this many entries are used even if a sparse X has fewer.
SMALL_FACTOR_ENTRIES = 2**16


@dataclass(frozen=True, kw_only=True)
class MinimaxResult(SolverResult[Coefficients]):
    """A model, with its K risks, the baselines and the worst-case mixture of the targets."""

    risks: Array
    baselines: Array
    adversary: Array


def fit_minimax(
    X: Matrix,
    y: NDArray,
    loss: Loss,
    targets: Targets,
    *,
    criterion: str = "mro",
    scales: Array | None = None,
    baseline: str = "plugin",
    alpha: float = 0.0,
    fit_intercept: bool = True,
    stopping: StoppingCriterion = DEFAULT_STOPPING,
) -> MinimaxResult:
    """Fit the model, and certify its duality gap.

    `converged` compares the gap with `stopping.tol` * (max_k max(R_k, b_k) / c_k + floor).
    The floor is a small fraction of `null_risk`, the mean of R_k / c_k at theta = 0.
    """
    loss.require_property("is_smooth", purpose="The minimax solver takes Newton steps, so it")
    if baseline == "debiased" and criterion != "dro":
        loss.require_property(
            "is_quadratic", "is_logistic", purpose="baseline='debiased', unlike 'plugin',"
        )
    score_shape = loss.get_score_shape(y)
    _check_size(len(targets), (X.shape[1] + fit_intercept) * math.prod(score_shape))
    offsets, scales = compute_offsets_and_scales(criterion, np.zeros(len(targets)), scales)
    risks, y_centre = _build_risks(X, y, loss, targets, alpha, fit_intercept, score_shape)
    subsampled, zero = risks.subsample_hessians(), np.zeros(risks.shape)
    pooled, _ = subsampled.subsample_risk(1 / scales)
    null_risk = pooled(zero)[0] / len(targets)
    if not math.isfinite(null_risk):
        raise ValueError("The risks overflow: rescale y or the weights.")
    start_stopping = StoppingCriterion(START_TOL, 1 if loss.is_quadratic else START_MAX_ITER)
    start = minimise_newton(pooled, zero, start_stopping).point

    baseline_errors = np.zeros(len(targets))
    if criterion != "dro":
        members, tol = risks.targets.iterate_members(), stopping.tol / BASELINE_TOL_RATIO
        plugin = baselines.compute_plugin_baselines(
            risks.design, loss, risks.y, members, alpha, start, tol
        )
        offsets, baseline_errors = plugin.values, plugin.errors
        if baseline == "debiased":
            offsets = debias.debiased(risks, start, plugin, X, y - y_centre, targets)

    solver_floor, convergence_floor = (
        (QUADRATIC_SOLVER_FLOOR, QUADRATIC_CONVERGENCE_FLOOR)
        if loss.is_quadratic
        else (MIN_RELATIVE_RISK,) * 2
    )
    # Half of the tolerance is reserved for the baselines' errors.
    tol = max(stopping.tol, MIN_TOL) / 2
    # With no risk at theta = 0 the start is optimal, and any positive tolerance will do.
    saddle_stopping = replace(stopping, tol=tol, atol=tol * solver_floor * (null_risk or 1.0))
    saddle = _solve_saddle_point(subsampled, risks, start.ravel(), offsets, scales, saddle_stopping)

    # A baseline that is too high by its error understates its target's regret by as much.
    baseline_gap = ((saddle.risks - offsets + baseline_errors) / scales).max() - saddle.objective
    gap = float(saddle.gap + baseline_gap)
    scale = (np.maximum(saddle.risks, offsets) / scales).max() + convergence_floor * null_risk
    theta = saddle.point.reshape(risks.shape)
    if score_shape:
        # Adding one vector to every class changes no probability, so return the centred fit.
        theta = theta - theta.mean(axis=1, keepdims=True)
    coef, intercept = risks.design.scaling.compute_coefficients(theta)
    return MinimaxResult(
        point=Coefficients(coef.T, intercept + y_centre),
        objective=float(saddle.objective),
        lower_bound=float(saddle.objective) - gap,
        n_iter=saddle.n_iter,
        converged=bool(gap <= stopping.compute_gap_tolerance(scale)),
        risks=saddle.risks,
        baselines=offsets,
        adversary=saddle.mixture,
    )


def _solve_saddle_point(
    subsampled: LinearRisks,
    exact: LinearRisks,
    start: Array,
    offsets: Array,
    scales: Array,
    stopping: StoppingCriterion,
) -> SaddlePointResult:
    """Iterate with subsampled Hessians first, and continue with exact ones if that fails."""
    if subsampled is exact:
        return minimise_maximum(exact, start, offsets, scales, stopping)
    subsampled_stopping = replace(stopping, max_iter=min(stopping.max_iter, MAX_SUBSAMPLED_ITER))
    first = minimise_maximum(subsampled, start, offsets, scales, subsampled_stopping)
    if first.converged or first.n_iter == stopping.max_iter:
        return first
    exact_stopping = replace(stopping, max_iter=stopping.max_iter - first.n_iter)
    second = minimise_maximum(exact, first.point, offsets, scales, exact_stopping)
    return replace(second, n_iter=first.n_iter + second.n_iter)


def _check_size(n_targets: int, n_parameters: int) -> None:
    if n_targets * n_parameters > MAX_GRADIENT_ENTRIES:
        raise ValueError(
            f"{n_targets:,} targets times {n_parameters:,} parameters is over the limit of "
            f"{MAX_GRADIENT_ENTRIES:,}. Use fewer targets or fewer columns."
        )


def _build_risks(
    X: Matrix,
    y: NDArray,
    loss: Loss,
    targets: Targets,
    alpha: float,
    fit_intercept: bool,
    score_shape: tuple[int, ...],
) -> tuple[LinearRisks, float]:
    """Standardise the problem, and return it with the number that was subtracted from y."""
    # A least-squares factor has two more columns than X, for the intercept and y.
    n_targets, width = len(targets), X.shape[1] + 2
    uniform_mixture, y_centre = np.full(n_targets, 1 / n_targets), 0.0
    # Least squares needs only a small factor of each target, unless those are larger than X.
    if loss.is_quadratic and (
        not sparse.issparse(X) or n_targets * width**2 <= max(X.nnz, SMALL_FACTOR_ENTRIES)
    ):
        if isinstance(targets, GroupTargets):
            factor = factor_groups(X, y, targets.weights, targets.codes, fit_intercept)
        else:
            factor = factor_weight_columns(X, y, targets.weights, fit_intercept)
        design, y, y_centre = factor.design, factor.y, factor.y_centre
        codes, ones = np.repeat(np.arange(n_targets), np.diff(factor.starts)), np.ones(len(y))
        targets = GroupTargets(targets.labels, ones, ones, codes)
    else:
        design = Design.from_data(X, targets.mix_weights(uniform_mixture), fit_intercept)
        if loss.is_residual_based and fit_intercept:
            y_centre = float(np.average(y, weights=targets.mix_weights(uniform_mixture)))
            y = y - y_centre
    if alpha == 0:
        design = whiten_design(design, targets.mix_weights(uniform_mixture))
    is_small = n_targets * design.n_rows <= MAX_DENSE_ENTRIES and not sparse.issparse(design.matrix)
    risks_class = DenseQuadraticRisks if loss.is_quadratic and is_small else LinearRisks
    return risks_class(design, loss, y, targets, alpha, (design.size, *score_shape)), y_centre

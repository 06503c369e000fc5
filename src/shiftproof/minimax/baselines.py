"""Plug-in regret baselines: each target distribution's minimum regularised empirical risk.

The baseline of target k is b_k = inf_theta sum_i W_ik loss_i(theta) + alpha/2 |coef|^2, where W_ik
is the weight of row i in that target. Dense squared-error problems are solved by a rank-revealing
QR factorisation. Small dense problems with another loss are batched for the chord (modified Newton)
method, and the rest use damped Newton's method. The last two give a dual lower bound; the QR
solution is taken as exact.

The infimum need not be attained: it is zero for a target with one class or separable classes.

References
----------
A. Agarwal and T. Zhang (2022). Minimax regret optimization for robust machine learning under
distribution shift. Conference on Learning Theory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from shiftproof.linalg.batch import BATCH_ENTRIES, ProblemBatch, iterate_batches, stack_padded
from shiftproof.linalg.cholesky import is_well_conditioned
from shiftproof.linalg.design import Design, Scaling
from shiftproof.linalg.least_squares import solve_least_squares
from shiftproof.linalg.matrices import take_rows
from shiftproof.linalg.preconditioning import whiten_design
from shiftproof.losses import Array, Loss
from shiftproof.optimize.batched_erm import minimise_batched_risks
from shiftproof.optimize.erm import EmpiricalRisk, minimise_risk
from shiftproof.optimize.result import StoppingCriterion

# For each target, the indices of its rows and their weights.
Members = Iterable[tuple[NDArray | slice, Array]]

# The size (16 MiB) above which copies are avoided. A larger target is fitted individually, which
# makes no scaled copy of its rows, and `select_submatrix` does not copy most of a larger design.
MAX_BATCHED_ENTRIES = 2**21
# The iteration limits of a batch, and of an individual fit.
MAX_BATCH_ITER, MAX_INDIVIDUAL_ITER = 40, 100
# A row whose squared norm is a smaller fraction of the total may be only rounding error.
MIN_RELATIVE_SQUARED_NORM = 1e-10


@dataclass(frozen=True)
class Baselines:
    """Each target's infimum lies between values - errors and values.

    A target is `interpolated` if no penalty applies and its rows are dense and linearly independent
    by a numerical margin. Its baseline is then zero.
    """

    values: Array
    errors: Array
    interpolated: NDArray[np.bool_]


class Submatrix(NamedTuple):
    """Part of a design, with the rows and columns that it came from."""

    design: Design
    rows: NDArray | slice
    columns: NDArray | slice
    weights: Array


class TargetProblem(NamedTuple):
    """One target's rows as a problem of their own, with a theta to start from."""

    design: Design
    y: NDArray
    weights: Array
    start: Array


def compute_plugin_baselines(
    design: Design, loss: Loss, y: NDArray, members: Members, alpha: float, start: Array, tol: float
) -> Baselines:
    """Minimise each target's risk, given its rows and their positive weights, to relative `tol`."""
    stopping = StoppingCriterion(tol, MAX_INDIVIDUAL_ITER)
    bounds: list[tuple[float, float]] = []
    interpolated: list[bool] = []

    def iterate_small_targets() -> Iterator[tuple[int, TargetProblem]]:
        """Fit the targets that do not suit a batch, and yield the others."""
        for index, (rows, weights) in enumerate(members):
            target = _build_problem(select_submatrix(design, rows, weights), y, start)
            bounds.append((0.0, 0.0))
            interpolated.append(alpha == 0 and _has_independent_rows(target.design))
            if interpolated[-1] or _has_constant_labels(target, loss):
                continue
            if sparse.issparse(target.design.matrix):
                bounds[index] = _fit_individually(target, loss, alpha, stopping)
            elif loss.is_quadratic:
                risk = _compute_least_squares_risk(target, alpha)
                bounds[index] = risk, risk
            elif _get_batch_size(target)[1] > MAX_BATCHED_ENTRIES:
                bounds[index] = _fit_individually(target, loss, alpha, stopping)
            else:
                yield index, target

    for batch in iterate_batches(iterate_small_targets(), _get_batch_size):
        fitted = _fit_batch(list(batch.values()), loss, alpha, stopping)
        for index, pair in zip(batch, fitted, strict=True):
            bounds[index] = pair
    upper, lower = np.array(bounds).T
    return Baselines(upper, np.maximum(upper - lower, 0.0), np.array(interpolated))


def _get_batch_size(target: TargetProblem) -> tuple[tuple[int, ...], int]:
    """Return a batch key and an entry count. Sizes with one key differ by under sqrt(2) times."""
    n_rows, size = target.design.matrix.shape
    key = (n_rows**2).bit_length(), (size**2).bit_length(), *target.start.shape[1:]
    return key, n_rows * size + target.start.size**2


def select_submatrix(design: Design, rows: NDArray | slice, weights: Array) -> Submatrix:
    """Select a target's rows and, if they are sparse, only the columns that they use.

    A target with most of the rows of a large design keeps the whole design, with zero weights.
    """
    if len(weights) > design.n_rows / 2 and design.matrix.size > MAX_BATCHED_ENTRIES:
        # Zero weights on the other rows cost less memory than a copy of these.
        padded = np.zeros(design.n_rows)
        padded[rows] = weights
        return Submatrix(design, slice(None), slice(None), padded)
    matrix, scaling = take_rows(design.matrix, rows), design.scaling
    if not sparse.issparse(matrix):
        return Submatrix(Design(matrix, scaling), rows, slice(None), weights)
    is_used = np.bincount(matrix.indices, minlength=design.size) > 0
    is_used[-1] |= not is_used.any()
    features = is_used[: len(scaling.scale)]
    scaling = Scaling(scaling.centre[features], scaling.scale[features], scaling.fit_intercept)
    is_small = len(weights) * np.count_nonzero(is_used) <= BATCH_ENTRIES
    matrix = matrix[:, is_used].toarray() if is_small else matrix[:, is_used]
    return Submatrix(Design(matrix, scaling), rows, is_used, weights)


def _build_problem(submatrix: Submatrix, y: NDArray, start: Array) -> TargetProblem:
    y, start = y[submatrix.rows], start[submatrix.columns]
    if start.ndim == 2 and submatrix.design.scaling.fit_intercept:
        # An absent class's intercept tends to minus infinity, so that class is dropped.
        is_present = np.bincount(y, submatrix.weights, start.shape[1]) > 0
        y, start = np.maximum(np.cumsum(is_present) - 1, 0)[y], start[:, is_present]
    return TargetProblem(submatrix.design, y, submatrix.weights, start)


def _compute_least_squares_risk(target: TargetProblem, alpha: float) -> float:
    """Return a dense target's least penalised sum of squares."""
    matrix, y, weights = target.design.matrix, target.y, target.weights
    if alpha == 0 and _is_triangular(matrix):
        return float(weights[-1] * y[-1] ** 2)
    ridge, sqrt_weights = alpha * target.design.scaling.coef_scale**2, np.sqrt(weights)
    theta = solve_least_squares(matrix * sqrt_weights[:, None], y * sqrt_weights, ridge)
    return float(weights @ np.square(matrix @ theta - y) + ridge @ theta**2 / 2)


def _is_triangular(matrix: Array) -> bool:
    """Return whether the matrix is upper triangular of full rank, with one extra zero row."""
    n_rows, size = matrix.shape
    if n_rows != size + 1 or matrix[-1].any() or matrix[0, 0] == 0:
        return False
    return (matrix[:-1] != 0).argmax(axis=1).tolist() == list(range(size))


def _has_constant_labels(target: TargetProblem, loss: Loss) -> bool:
    """Return whether an intercept alone fits the target's labels perfectly."""
    # The rows of a least-squares factor have no constant column.
    if loss.is_quadratic or not target.design.scaling.fit_intercept:
        return False
    labels = target.y[target.weights > 0]
    return bool((labels == labels[0]).all())


def _has_independent_rows(design: Design) -> bool:
    if design.n_rows > design.size or sparse.issparse(design.matrix):
        return False
    kernel = design.matrix @ design.matrix.T
    has_nonzero_rows = kernel.diagonal().min() > MIN_RELATIVE_SQUARED_NORM * kernel.trace()
    return has_nonzero_rows and is_well_conditioned(kernel)


def _fit_batch(
    targets: list[TargetProblem], loss: Loss, alpha: float, stopping: StoppingCriterion
) -> Iterator[tuple[float, float]]:
    """Fit targets of similar size at once, and then individually those that did not converge."""
    batch = ProblemBatch(
        stack_padded([target.design.matrix for target in targets]),
        stack_padded([target.y for target in targets]),
        stack_padded([target.weights for target in targets]),
        stack_padded(
            [alpha * target.design.scaling.coef_scale[:, None] ** 2 for target in targets]
        ),
    )
    starts = stack_padded([target.start.reshape(len(target.start), -1) for target in targets])
    result = minimise_batched_risks(batch, loss, starts, replace(stopping, max_iter=MAX_BATCH_ITER))
    for index, target in enumerate(targets):
        if result.converged[index]:
            yield result.objective[index], result.lower_bound[index]
        else:
            start = result.point[index, : target.design.size].reshape(target.start.shape)
            yield _fit_individually(target._replace(start=start), loss, alpha, stopping)


def _fit_individually(
    target: TargetProblem, loss: Loss, alpha: float, stopping: StoppingCriterion
) -> tuple[float, float]:
    """Return one target's upper and lower bounds, by the method that handles degenerate rows."""
    design, y, weights, start = target
    result = minimise_risk(EmpiricalRisk(design, loss, y, weights, alpha), stopping, start)
    if not result.converged:
        # Either the start saturates the loss on these rows, or columns nearly coincide on them.
        if alpha == 0:
            design = whiten_design(Design(design.matrix.copy(), design.scaling), weights)
        risk = EmpiricalRisk(design, loss, y, weights, alpha)
        result = result.merge_bounds(minimise_risk(risk, stopping, np.zeros_like(start)))
    return result.objective, result.lower_bound

"""How much each target stands to gain from its own fit, measured at one theta.

With g and H the gradient and the Hessian of R_k, a Newton step gains g^T H^-1 g / 2. Noise alone
gains tr(H^-1 J) / 2, where J is the covariance of g: noise * dispersion * freedom / rows.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import rel_entr, softmax

from shiftproof.linalg.batch import BATCH_ENTRIES, ProblemBatch, iterate_batches, stack_padded
from shiftproof.linalg.cholesky import PSDFactor
from shiftproof.linalg.design import Design, assemble_hessian
from shiftproof.linalg.matrices import Matrix, iterate_chunks, take_rows
from shiftproof.losses import Array
from shiftproof.minimax.baselines import select_submatrix
from shiftproof.minimax.risks import LinearRisks
from shiftproof.optimize.erm import EmpiricalRisk

DAMPING = 1e-9
# A small target seldom holds the wildest rows, so an error counts as at most four deviations.
LARGEST_SQUARE = 16.0
Member = tuple[NDArray, Array]


def newton_gains(risks: LinearRisks, theta: Array, ridge: Array, interpolated: NDArray) -> Array:
    """Return each target's gain and degrees of freedom; small ones are measured in stacks."""
    measured = np.empty((2, len(risks.targets)))

    def get_size(member: Member) -> tuple[int, int]:
        n_rows = len(member[0])
        return n_rows.bit_length(), n_rows * risks.design.size + theta.size**2

    def iterate_small_targets() -> Iterator[tuple[int, Member]]:
        for target, member in enumerate(risks.targets.iterate_members()):
            if interpolated[target]:
                measured[:, target] = _row_by_row(risks, theta, member)
            elif 4 * get_size(member)[1] > BATCH_ENTRIES or sparse.issparse(risks.design.matrix):
                measured[:, target] = _alone(risks, theta, ridge, member)
            else:
                yield target, member

    for batch in iterate_batches(iterate_small_targets(), get_size):
        measured[:, list(batch)] = _together(risks, theta, ridge, batch.values())
    return measured


def _row_by_row(risks: LinearRisks, theta: Array, member: Member) -> tuple[float, int]:
    """Each row takes its own step and gains its term of Pearson's statistic, with no Hessian."""
    index, weights = member
    losses = risks.loss.compute_value(
        risks.design.select_rows(index).compute_scores(theta), risks.y[index]
    )
    gains = losses if risks.loss.is_quadratic else np.expm1(np.minimum(losses, 50.0)) / 2
    return float(weights @ gains), len(index) * free_scores(theta)


def free_scores(theta: Array) -> int:
    """Count the scores of a row that matter: adding to those of all the classes changes nothing."""
    return 1 if theta.ndim == 1 else theta.shape[1] - 1


def level_gains(risks: LinearRisks, theta: Array, masses: Array) -> Array:
    """Return what each target gains from an intercept of its own, for each unit of its mass.

    That is its squared mean error, or at least KL(its classes' shares | their predicted shares).
    """
    design, targets = risks.design, risks.targets
    if not design.scaling.fit_intercept:
        return np.zeros(len(targets))
    scores = design.compute_scores(theta)
    if risks.loss.is_quadratic:
        # In a factor of the rows, the intercept's column is not constant.
        intercept = design.compute_scores(np.eye(1, design.size, design.size - 1)[0])
        return (targets.compute_means(intercept * (scores - risks.y)) / masses) ** 2
    by_class, codes = (
        (scores.T, risks.y) if theta.ndim == 2 else ([0 * scores, scores], risks.y > 0)
    )
    predicted = [targets.compute_means(chances) for chances in softmax(by_class, axis=0)]
    observed = [targets.compute_means(codes == code) for code in range(len(by_class))]
    return rel_entr(observed / masses, np.maximum(predicted / masses, 1e-100)).sum(axis=0)


def _together(risks: LinearRisks, theta: Array, ridge: Array, members: Iterable[Member]) -> Array:
    index, weights = (stack_padded(list(arrays)) for arrays in zip(*members, strict=True))
    matrix = take_rows(risks.design.matrix, index.ravel())
    slopes, curvature = risks.loss.compute_derivatives(matrix @ theta, risks.y[index.ravel()])
    stack = ProblemBatch(matrix.reshape(*index.shape, -1), index, weights, np.zeros(1))
    gradient = stack.compute_gradient(slopes, np.zeros(1)).reshape(len(index), -1)
    return _gains(
        gradient, assemble_hessian(stack.compute_gram, weights.ravel(), curvature), theta, ridge
    )


def _alone(risks: LinearRisks, theta: Array, ridge: Array, member: Member) -> Array:
    part, index, columns, weights = select_submatrix(risks.design, *member)
    slopes, curvature = risks.loss.compute_derivatives(
        part.compute_scores(theta[columns]), risks.y[index]
    )
    gradient = part.multiply_transposed((slopes.T * weights).T).ravel()
    measured = _gains(
        gradient, part.compute_hessian(weights, curvature), theta[columns], ridge[columns]
    )
    # The coefficients of columns that the target never uses can fall to zero.
    measured[0] += (np.vdot(ridge, theta**2) - np.vdot(ridge[columns], theta[columns] ** 2)) / 2
    return measured


def _gains(gradient: Array, hessian: Array, theta: Array, ridge: Array) -> Array:
    """Add the penalty to the loss's derivatives, and return the gain and the freedom."""
    theta, ridge, diagonal = theta.ravel(), ridge.ravel(), np.einsum("...ii->...i", hessian)
    added = ridge + np.where(diagonal > 1e-200, DAMPING * diagonal, 1.0 * (ridge == 0))
    diagonal += added
    gradient = gradient + ridge * theta
    if hessian.ndim == 2:
        # A triangular root takes half the time of the inverse, but NumPy cannot stack them.
        root = PSDFactor(hessian).compute_inverse_factor()
        step, inverse_diagonal = root @ (gradient @ root), np.vecdot(root, root)
    else:
        inverse = np.linalg.inv(hessian)
        step, inverse_diagonal = (
            np.vecdot(inverse, gradient[:, None]),
            np.einsum("kii->ki", inverse),
        )
    return np.array(
        [np.vecdot(gradient, step) / 2, len(theta) - np.vecdot(inverse_diagonal, added)]
    )


def dispersion(
    pooled: EmpiricalRisk, theta: Array, X: Matrix, y: Array, weights: Array, scaled: Array
) -> float:
    """Return sum_i scaled_i error_i^2 leverage_i over its value for even noise, or at least 1.

    `scaled` is the rows' `weights` over their noise levels.

    A missing curve, or noise that grows with x, flatters every least-squares fit by this factor.
    One estimate serves all the targets, since a small one's own would cost most of its evidence.
    """
    scaling, gram = pooled.design.scaling, pooled.design.compute_gram(pooled.weights)
    covariance = np.zeros_like(gram)
    for rows in [slice(None)] if sparse.issparse(X) else iterate_chunks(*X.shape):
        part = Design(scaling.transform(X[rows]), scaling)
        squares = scaled[rows] * (part.compute_scores(theta) - y[rows]) ** 2
        covariance += part.compute_gram(np.minimum(squares, LARGEST_SQUARE * weights[rows]))
    root = PSDFactor(
        gram + np.diag(pooled.compute_ridge_diagonal(theta) / 2)
    ).compute_inverse_factor()
    expected = np.vdot(root, gram @ root)
    return max(float(np.vdot(root, covariance @ root) / expected), 1.0) if expected > 0 else 1.0

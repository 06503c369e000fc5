"""min max_k (R_k - b_k) / c_k over the paper's small classes: a finite set, an interval, a ball.

Every array may have leading batch axes, so that many repetitions share a call. The baselines are
each target's least risk in the class, unless others are given.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftproof.linalg.matrices import EPSILON, add_to_diagonal
from shiftproof.losses import Array
from shiftproof.minimax.criteria import compute_offsets_and_scales
from shiftproof.minimax.interior_point import NewtonSolver, RiskDerivatives, minimise_maximum
from shiftproof.optimize.result import SolverResult, StoppingCriterion

TOLERANCE = 1e-10
MAX_ITER = 100


@dataclass(frozen=True, kw_only=True)
class MinimaxSolution(SolverResult[NDArray]):
    """The minimiser (an index, a number or a vector), with its K risks and the K baselines.

    `adversary` is the optimal mixture of targets; for a finite class, the worst target alone.
    """

    risks: Array
    baselines: Array
    adversary: Array


@dataclass(frozen=True)
class QuadraticRisks:
    """R_k(x) = x . curvature_k x - 2 linear_k . x + constant_k, for x in d dimensions."""

    curvature: Array
    linear: Array
    constant: Array

    @classmethod
    def from_rows(cls, X: Array, y: Array, weights: Array) -> "QuadraticRisks":
        """R_k(x) = sum_i weights[..., k, i] (X[..., i, :] . x - y[..., i])^2."""
        products = X[..., :, None] * X[..., None, :]
        curvature = np.einsum("...km,...mij->...kij", weights, products, optimize=True)
        constant = np.vecdot(weights, np.square(y)[..., None, :])
        return cls(curvature, weights @ (X * y[..., None]), constant)

    def compute_risks(self, point: Array) -> Array:
        """Return the K risks of one point."""
        return self._compute_paired_risks(point[..., None, :])

    def find_minimisers(self, radius: float) -> Array:
        """Return each target's own minimiser in the ball, of shape (..., K, d)."""
        return _factor_ball_step(np.zeros_like(self.linear), self.curvature, radius)(-self.linear)

    def _compute_paired_risks(self, points: Array) -> Array:
        return (
            np.vecdot(points, _multiply_vectors(self.curvature, points) - 2 * self.linear)
            + self.constant
        )


def solve_finite(
    risks: Array,
    criterion: str = "mro",
    scales: ArrayLike | None = None,
    baselines: Array | None = None,
) -> MinimaxSolution:
    """Choose a column of the table risks[..., target, function]; a tie goes to the first."""
    baselines = risks.min(axis=-1) if baselines is None else np.asarray(baselines)
    offsets, scales = compute_offsets_and_scales(criterion, baselines, scales)
    worst = ((risks - offsets[..., None]) / scales[..., None]).max(axis=-2)
    best, objective = worst.argmin(axis=-1), worst.min(axis=-1)
    chosen = np.take_along_axis(risks, best[..., None, None], axis=-1)[..., 0]
    worst_target = ((chosen - offsets) / scales).argmax(axis=-1)
    adversary = 1.0 * (np.arange(chosen.shape[-1]) == worst_target[..., None])
    return MinimaxSolution(
        point=best,
        objective=objective,
        lower_bound=objective,
        converged=np.full(best.shape, True),
        risks=chosen,
        baselines=baselines,
        adversary=adversary,
    )


def solve_interval(
    quadratics: QuadraticRisks,
    low: float,
    high: float,
    criterion: str = "mro",
    scales: ArrayLike | None = None,
    baselines: Array | None = None,
) -> MinimaxSolution:
    """Choose a number in [low, high], which is a ball about its midpoint."""
    middle = np.array([(low + high) / 2])
    linear = quadratics.linear - quadratics.curvature @ middle
    centred = QuadraticRisks(quadratics.curvature, linear, quadratics.compute_risks(middle))
    choice = solve_ball(centred, (high - low) / 2, criterion, scales, baselines)
    return replace(choice, point=np.clip((choice.point + middle)[..., 0], low, high))


def solve_ball(
    quadratics: QuadraticRisks,
    radius: float,
    criterion: str = "mro",
    scales: ArrayLike | None = None,
    baselines: Array | None = None,
    max_iter: int = MAX_ITER,
) -> MinimaxSolution:
    """Choose a vector of Euclidean norm at most `radius`."""
    if not 0 < radius < np.inf:
        raise ValueError(f"The class needs a positive, finite width; got {2 * radius}.")
    optima = quadratics.find_minimisers(radius)
    least = quadratics._compute_paired_risks(optima)
    baselines = least if baselines is None else baselines + np.zeros_like(least)
    offsets, scales = compute_offsets_and_scales(criterion, baselines, scales)
    # At a minimiser the gradient is zero, or points inwards from the sphere; the rest is rounding.
    outward = 2 * np.vecdot(
        optima, _multiply_vectors(quadratics.curvature, optima) - quadratics.linear
    )
    on_sphere = np.linalg.norm(optima, axis=-1) > radius * (1 - 64 * EPSILON)
    slopes = (on_sphere * np.minimum(outward, 0.0) / radius**2)[..., None] * optima
    regrets = _Regrets(quadratics.curvature, optima, slopes, radius)
    # An error e in a point changes a regret r by e (|slope| + 2 sqrt(r curvature)), which is
    # at most TOLERANCE r plus this.
    point_error = 8 * EPSILON * (np.linalg.norm(optima, axis=-1) + 1e-6 * radius)
    rounding = 8 * point_error * np.linalg.norm(slopes, axis=-1)
    rounding += point_error**2 * np.linalg.trace(quadratics.curvature) / TOLERANCE
    atol = (rounding / scales).max(axis=-1) + 1e-100
    stopping = StoppingCriterion(TOLERANCE, max_iter, atol=atol)
    saddle = minimise_maximum(regrets, optima.mean(axis=-2), offsets - least, scales, stopping)
    return MinimaxSolution(
        point=saddle.point,
        objective=saddle.objective,
        lower_bound=saddle.lower_bound,
        n_iter=saddle.n_iter,
        converged=saddle.converged,
        risks=saddle.risks + least,
        baselines=baselines,
        adversary=saddle.mixture,
    )


@dataclass(frozen=True)
class _Regrets:
    """R_k - min R_k on a ball, expanded about each minimiser so that a tiny regret keeps digits."""

    curvature: Array
    optima: Array
    slopes: Array
    radius: float

    def evaluate_risks(self, point: Array) -> tuple[Array, RiskDerivatives]:
        moved = point[..., None, :] - self.optima
        curvature_product = _multiply_vectors(self.curvature, moved)

        def compute_derivatives(weights: Array) -> tuple[Array, Array]:
            hessian = 2 * np.einsum("...k,...kij->...ij", weights, self.curvature)
            return self.slopes + 2 * curvature_product, hessian

        return np.vecdot(moved, self.slopes + curvature_product), compute_derivatives

    def factor_newton_system(self, point: Array, hessian: Array, root: Array) -> NewtonSolver:
        return _factor_ball_step(point, hessian, self.radius, root)

    def compute_lower_bound(self, point: Array, weights: Array) -> Array:
        values, compute_derivatives = self.evaluate_risks(point)
        gradients, hessian = compute_derivatives(weights)
        gradient = _multiply_vectors(gradients.mT, weights)
        step = _factor_ball_step(point, hessian, self.radius)(gradient)
        return np.vecdot(weights, values) + np.vecdot(
            step, gradient + _multiply_vectors(hessian, step) / 2
        )


def _factor_ball_step(
    point: Array, hessian: Array, radius: float, root: Array | None = None
) -> NewtonSolver:
    """Return the map from g to argmin g . p + p . M p / 2 subject to |point + p| <= radius.

    With M = hessian + root^T root, that is -(M + shift)^-1 (g + shift point). Newton's method on
    1 / |point + p|, which is concave in the shift, rises to the least shift that is feasible.
    """
    jitter = 32 * EPSILON * np.linalg.trace(hessian)[..., None] + 1e-100
    hessian = hessian.copy()
    add_to_diagonal(hessian, jitter)
    factor = np.linalg.cholesky(hessian).mT
    # Forming M would erase the Hessian's weak directions, since `root` grows without bound.
    stacked = factor if root is None else np.concatenate([root, factor], axis=-2)
    _, singular_values, directions = np.linalg.svd(stacked, full_matrices=False)
    eigenvalues, vectors = singular_values**2, directions.mT
    flat = eigenvalues < 2 * jitter
    position = _multiply_vectors(vectors.mT, point)

    def solve_step(gradient: Array) -> Array:
        gradient = _multiply_vectors(vectors.mT, gradient)
        noise = 64 * EPSILON * np.abs(gradient).max(axis=-1, keepdims=True)
        gradient[flat & (np.abs(gradient) < noise)] = 0.0
        right_side = eigenvalues * position - gradient
        shift = np.maximum(np.abs(right_side) / radius - eigenvalues, 0.0).max(
            axis=-1, keepdims=True
        )
        for _ in range(MAX_ITER):
            end = right_side / (eigenvalues + shift)
            norm = np.linalg.norm(end, axis=-1, keepdims=True)
            outside = norm > radius * (1 + 4 * EPSILON)
            if not outside.any():
                break
            rate = np.vecdot(end, end / (eigenvalues + shift))[..., None]
            shift += norm**2 * (norm / radius - 1) / np.where(outside, rate, np.inf)
        return _multiply_vectors(vectors, -(gradient + shift * position) / (eigenvalues + shift))

    return solve_step


def _multiply_vectors(matrices: Array, vectors: Array) -> Array:
    return np.einsum("...ij,...j->...i", matrices, vectors)

"""The result type and the stopping criterion that the solvers share."""

from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from shiftproof.losses import Array

Point = TypeVar("Point")
Scalar = Any  # A float or a bool, or an array of them with one entry for each problem of a batch.

# A risk can tend to zero, as on separable classes. A tolerance is then relative to this fraction of
# the risk of a constant model.
MIN_RELATIVE_RISK = 1e-3
# A smaller relative gap is within the rounding error of an interior-point method's slacks.
MIN_TOL = 1e-13


class Coefficients(NamedTuple):
    """A linear model. `coef` has shape (n_features,) or (n_features, n_classes)."""

    coef: Array
    intercept: Array | float


@dataclass(frozen=True)
class SolverResult(Generic[Point]):
    """A point, with its objective and a certified lower bound on the infimum.

    Attributes
    ----------
    point : ndarray or Coefficients
        The best point found.
    objective : float
        The objective at `point`.
    lower_bound : float
        A lower bound on the infimum; -inf from a method that gives no certificate.
    n_iter : int
        The number of iterations.
    converged : bool
        Whether the stopping criterion was met.
    """

    point: Point
    objective: Scalar
    lower_bound: Scalar = -np.inf
    n_iter: int = 0
    converged: Scalar = False

    @property
    def gap(self) -> Scalar:
        """The duality gap, an upper bound on the suboptimality of `point`."""
        return np.maximum(self.objective - self.lower_bound, 0.0)

    def merge_bounds(self, other: Self) -> Self:
        """Return the result of lower objective, this one in a tie, with the higher lower bound."""
        best = other if other.objective < self.objective else self
        return replace(best, lower_bound=max(self.lower_bound, other.lower_bound))


@dataclass(frozen=True)
class StoppingCriterion:
    """Stop when gap <= tol * max(scale, min_scale) + atol, or after `max_iter` iterations.

    The scale is the objective, unless a solver states another. A batch has no `min_scale`.
    """

    tol: float = 1e-8
    max_iter: int = 200
    min_scale: float = 0.0
    atol: Scalar = 0.0

    def compute_gap_tolerance(self, scale: Scalar) -> Scalar:
        """Return the gap tolerance: the largest gap that meets the criterion at `scale`."""
        return self.tol * (max(scale, self.min_scale) if self.min_scale else scale) + self.atol

    def is_met(self, result: SolverResult) -> bool:
        """Return whether a result's gap is small enough, relative to its objective."""
        return bool(
            result.objective - result.lower_bound <= self.compute_gap_tolerance(result.objective)
        )

    def record_convergence(self, result: SolverResult[Point], n_iter: int) -> SolverResult[Point]:
        """Return the result with `n_iter` and `converged` set."""
        return replace(result, n_iter=n_iter, converged=self.is_met(result))


DEFAULT_STOPPING = StoppingCriterion()

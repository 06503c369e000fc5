"""Worst-case means over CVaR and Cressie-Read (phi-divergence) ambiguity sets.

The problem is sup E[w v] over importance weights (likelihood ratios) w >= 0 with E w = 1, in a
convex set around w = 1, called a ball. v holds the given values, and E is the mean under `mass`,
the sample weights scaled to sum to one. For CVaR the maximiser is found by sorting.

For a Cressie-Read divergence of order k, the maximiser is w = constant on the largest v and zero
elsewhere, if that lies in the ball. Otherwise the KKT conditions make w proportional to

    (1 - (k - 1) tilt d)_+^(1 / (k - 1)),    or exp(-tilt d) for k = 1,

where d is max v - v, scaled to a maximum of one. The divergence increases with the scalar tilt > 0,
and Brent's method finds the tilt at which it equals the radius.

References
----------
R. T. Rockafellar and S. Uryasev (2000). Optimization of conditional value-at-risk. Journal of Risk
2(3).

J. Duchi and H. Namkoong (2021). Learning models with uniform performance via distributionally
robust optimization. Annals of Statistics 49(3).
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq

from shiftproof.divergence.constraints import (
    DivergenceConstraint,
    UpperBoundConstraint,
    WeightConstraint,
)
from shiftproof.linalg.weights import normalise_weights
from shiftproof.losses import TINY, Array, Loss
from shiftproof.optimize.ambiguity import AmbiguitySet
from shiftproof.optimize.roots import find_positive_root

# The relative tolerance of the search for the tilt.
_LOG_TILT_TOLERANCE = 1e-12
# At this logarithm of the tilt, all weights underflow except those of the largest value.
_MAX_LOG_TILT = 400.0
# A divergence this near the radius, relatively, counts as equal to it.
_BOUNDARY_TOLERANCE = 1e-12
# An interior-point method needs an interior, so the bound on a weight is at least this far above 1.
_MIN_SLACK = 1e-12
# A smaller radius is below the rounding error of the solver's constraint, and its worst-case mean
# equals the mean to nine digits.
_MIN_CONSTRAINT_RADIUS = 1e-19
# Rounding errors in weights near 1 have nearly this divergence, so a smaller ball is a point.
_POINT_RADIUS = 1e-28
# The first guess of the tilt is usually close, so the bracket starts narrow.
_INITIAL_LOG_TILT_STEP = 0.5
# The boundary can be very near the start of a segment, so only brentq's relative tolerance should
# apply. The iteration limit lets bisection reach this absolute one.
_SEGMENT_ATOL, _MAX_SEGMENT_ITER = 1e-100, 1000


@dataclass(frozen=True)
class WorstCaseWeights:
    """The worst-case distribution on the given points, and the mean that it attains."""

    value: float
    weights: Array
    """The probability of each point; they sum to one."""
    importance_weights: Array
    """w: each point's probability over its nominal one, and 0 where that is 0."""


class DivergenceBall(AmbiguitySet):
    """A convex set of importance weights that contains w = 1."""

    def check_loss(self, loss: Loss) -> None:
        loss.require_property("is_smooth", "is_piecewise_linear", purpose="A divergence ball")

    def compute_worst_risk(
        self, loss: Loss, scores: Array, y: NDArray, weights: Array, coef: Array
    ) -> float:
        return self.compute_worst_mean(loss.compute_value(scores, y), weights).value

    def compute_worst_mean(
        self, values: ArrayLike, mass: ArrayLike | None = None
    ) -> WorstCaseWeights:
        """Maximise E[w values] over the ball, for probabilities proportional to `mass`."""
        values = np.asarray(values, dtype=float)
        mass = np.ones_like(values) if mass is None else np.asarray(mass, dtype=float)
        if values.ndim != 1 or values.shape != mass.shape:
            raise ValueError(
                "values and mass must be vectors of one length; "
                f"got shapes {values.shape} and {mass.shape}."
            )
        if not np.isfinite(values).all():
            raise ValueError("values contain NaN or infinity.")
        if (mass < 0).any() or not 0 < mass.max(initial=0) < np.inf:
            raise ValueError("mass must be finite and non-negative, with a positive sum.")
        mass = normalise_weights(mass)
        support = mass > 0
        importance = support.astype(float)
        if not self.is_point:
            importance[support] = self._compute_worst_weights(values[support], mass[support])
        weights = mass * importance
        return WorstCaseWeights(float(weights @ values), weights, importance)

    @property
    @abstractmethod
    def is_point(self) -> bool:
        """Whether w = 1 is the only member, up to rounding error."""

    @abstractmethod
    def build_constraint(self, mass: Array) -> WeightConstraint:
        """Return the ball as inequalities for the solver, for rows of positive mass."""

    @abstractmethod
    def restore_feasibility(self, importance: Array, mass: Array) -> Array:
        """Shrink `importance`, of mean one, towards w = 1 until it lies in the ball."""

    @abstractmethod
    def _compute_worst_weights(self, values: Array, mass: Array) -> Array:
        """Return the maximising w, for positive masses that sum to one. Ties get equal w."""


@dataclass(frozen=True)
class CVaRBall(DivergenceBall):
    """w <= 1 / tail. The worst mean is CVaR, min_t t + E (v - t)_+ / tail."""

    tail: float

    def __post_init__(self) -> None:
        if not 0 < self.tail <= 1:
            raise ValueError(f"tail must be in (0, 1]; got {self.tail!r}.")

    @property
    def is_point(self) -> bool:
        return self.tail == 1

    def build_constraint(self, mass: Array) -> WeightConstraint:
        # No weight can exceed 1 / mass, so a bound far above that would only slow the method.
        tail = min(max(self.tail, mass.min() / 2), 1 - _MIN_SLACK)
        return UpperBoundConstraint(CVaRBall(tail), mass)

    def restore_feasibility(self, importance: Array, mass: Array) -> Array:
        largest, bound = importance.max(), 1 / self.tail
        if largest <= bound:
            return importance
        return 1 + (importance - 1) * ((bound - 1) / (largest - 1))

    def _compute_worst_weights(self, values: Array, mass: Array) -> Array:
        descending = np.argsort(-values)
        last = np.searchsorted(np.cumsum(mass[descending])[:-1], self.tail)
        threshold = values[descending[last]]
        above, tied = values > threshold, values == threshold
        tied_fraction = np.clip((self.tail - mass @ above) / (mass @ tied), 0, 1)
        return (above + tied_fraction * tied) / self.tail


@dataclass(frozen=True)
class CressieReadBall(DivergenceBall):
    """E phi(w) <= radius, with phi(w) = (w^k - k w + k - 1) / (k (k - 1)).

    That is E w^k <= 1 + k (k - 1) radius. Chi-square is k = 2, and k = 1 is the limit
    E w ln w <= radius, the KL ball.
    """

    radius: float
    k: float

    def __post_init__(self) -> None:
        if not 0 <= self.radius < np.inf:
            raise ValueError(f"radius must be finite and non-negative; got {self.radius!r}.")
        if not 1 <= self.k < np.inf:
            raise ValueError(f"k must be finite and at least 1; got {self.k!r}.")

    @property
    def is_point(self) -> bool:
        return self.radius < _POINT_RADIUS

    def build_constraint(self, mass: Array) -> WeightConstraint:
        if self.radius < _MIN_CONSTRAINT_RADIUS:
            return CVaRBall(1).build_constraint(mass)
        # A ball that contains the point mass on the least probable row contains every distribution.
        # Twice that radius leaves the constraint strictly inactive.
        max_radius = 2 * self.compute_tail_divergence(mass.min())
        return DivergenceConstraint(CressieReadBall(min(self.radius, max_radius), self.k), mass)

    def compute_tail_divergence(self, tail: float) -> float:
        """Return the divergence of the distribution conditioned on an event of mass `tail`."""
        return self.compute_divergence(np.array([1 / tail, 0]), np.array([tail, 1 - tail]))

    def compute_slope(self, importance: Array) -> Array:
        """Return phi'(w) = (w^(k-1) - 1) / (k - 1), without cancellation near w = 1 or k = 1."""
        if self.k == 2:
            return importance - 1
        logarithm = np.log(np.maximum(importance, TINY))
        return logarithm if self.k == 1 else np.expm1((self.k - 1) * logarithm) / (self.k - 1)

    def compute_divergence(self, importance: Array, mass: Array) -> float:
        """Return E phi(w), which is infinite where it overflows."""
        with np.errstate(over="ignore"):
            terms = importance * self.compute_slope(importance) - (importance - 1)
            return float(mass @ terms) / self.k

    def restore_feasibility(self, importance: Array, mass: Array) -> Array:
        centre = np.ones_like(importance)
        return centre if self.is_point else self._find_boundary(centre, importance, mass)

    def _compute_worst_weights(self, values: Array, mass: Array) -> Array:
        distance_to_max = values.max() - values
        if not distance_to_max.any():
            return np.ones_like(values)
        distance_to_max /= distance_to_max.max()
        # A distance whose square would underflow counts as a tie with the maximum.
        distance_to_max[distance_to_max < TINY**0.5] = 0
        concentrated = (distance_to_max == 0) / (mass @ (distance_to_max == 0))
        if self._compute_log_ratio(concentrated, mass) <= 0:
            return concentrated

        def compute_tilted_weights(tilt: float) -> Array:
            """Return w proportional to (1 - (k - 1) tilt distance_to_max)_+^(1 / (k - 1))."""
            importance = self._invert_slope(-tilt * distance_to_max)
            return importance / (mass @ importance)

        @cache
        def compute_log_ratio(tilt: float) -> float:
            return self._compute_log_ratio(compute_tilted_weights(tilt), mass)

        # A small tilt has the divergence (tilt * deviation)^2 / 2, which gives a first guess.
        variance = max(float(mass @ (distance_to_max - mass @ distance_to_max) ** 2), TINY)
        tilt = find_positive_root(
            compute_log_ratio,
            guess=math.sqrt(2 * min(self.radius, 1) / variance),
            upper=math.exp(_MAX_LOG_TILT),
            log_step=_INITIAL_LOG_TILT_STEP,
            max_log_ratio=math.inf,
            rtol=_LOG_TILT_TOLERANCE,
        ).x
        if abs(compute_log_ratio(tilt)) <= _BOUNDARY_TOLERANCE:
            return compute_tilted_weights(tilt)
        # For large k a weight jumps from 0 within one rounding error of the tilt, so the boundary
        # is found between the weights on either side of the root.
        ratio = 1 + 2 * _LOG_TILT_TOLERANCE
        inside, outside = compute_tilted_weights(tilt / ratio), compute_tilted_weights(tilt * ratio)
        return self._find_boundary(inside, outside, mass)

    def _invert_slope(self, slope: Array) -> Array:
        """Return the w >= 0 with phi'(w) nearest to `slope`."""
        if self.k == 1:
            return np.exp(slope)
        if self.k == 2:
            return np.maximum(1 + slope, 0)
        base = (self.k - 1) * slope
        positive = base > -1
        return np.exp(np.log1p(base * positive) / (self.k - 1)) * positive

    def _compute_log_ratio(self, importance: Array, mass: Array) -> float:
        """Return ln(divergence / radius), which is nearly linear in ln(tilt) for a small tilt."""
        return math.log(
            min(max(self.compute_divergence(importance, mass) / float(self.radius), TINY), 1 / TINY)
        )

    def _find_boundary(self, inside: Array, outside: Array, mass: Array) -> Array:
        """Return the last point of the segment from `inside` to `outside` that is in the ball."""

        def compute_slack(fraction: float) -> float:
            return -self._compute_log_ratio((1 - fraction) * inside + fraction * outside, mass)

        if compute_slack(1) >= 0:
            return outside
        if compute_slack(0) <= _BOUNDARY_TOLERANCE:
            return inside
        fraction = brentq(compute_slack, 0, 1, xtol=_SEGMENT_ATOL, maxiter=_MAX_SEGMENT_ITER)
        return (1 - fraction) * inside + fraction * outside

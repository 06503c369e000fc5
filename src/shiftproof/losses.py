"""Losses as functions of the score f = x . coef + intercept and the label y.

A loss declares its mathematical properties, and a solver selects its method from those properties
alone. Every method works row by row. Binary labels are -1 and +1.
"""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import entr

Array = NDArray[np.float64]

# Newton's step uses at least this multiple of slope^2 / loss as a row's curvature.
CURVATURE_FLOOR = 0.03
# At this margin exp(-margin), and so the log loss and its derivatives, underflow to zero.
SATURATION_MARGIN = 1e3
# Probabilities whose sum is this near to one are on the simplex, up to rounding error.
SIMPLEX_TOLERANCE = 1e-12
TINY = float(np.finfo(np.float64).tiny)


class Loss(ABC):
    """A convex, non-negative function of the score whose infimum is zero for every label.

    A subclass implements the three abstract methods and declares the properties that hold. The
    certificates rely on the declarations, which are not verified.

    Attributes
    ----------
    is_smooth : bool
        The slope is continuous, and the curvature exists almost everywhere.
    is_piecewise_linear : bool
        The loss is the maximum of two affine pieces. `PiecewiseLinearLoss` sets it.
    is_quadratic : bool
        The loss equals (f - y)^2, so a sum of losses has a small least-squares factor.
    is_logistic : bool
        The loss is the negative log-likelihood of the logistic or the softmax model.
    is_residual_based : bool
        The loss depends only on the argument t = f - y.
    is_margin_based : bool
        The loss depends only on the argument t = y f, for labels -1 and +1.
    is_multiclass : bool
        A row has a score for each class, and its label is the index of a class.
    slope_bounds : tuple of float
        The infimum and the supremum of the derivative in t. Both are finite for a Lipschitz loss.
    breakpoint : float
        The t at which the pieces of a piecewise-linear loss meet.
    homogeneity_degree : float or None
        The p with loss(c f, c y) = c^p loss(f, y) for all c > 0, if there is one.
    separation_threshold : float
        If every row's loss is below this, the losses tend to zero as the scores are scaled up.

    Examples
    --------
    >>> class Expectile(Loss):
    ...     is_smooth = is_residual_based = True
    ...
    ...     def compute_value(self, scores, y):
    ...         return np.where(scores < y, 0.9, 0.1) * (scores - y) ** 2
    ...
    ...     def compute_derivatives(self, scores, y):
    ...         curvature = np.where(scores < y, 1.8, 0.2)
    ...         return curvature * (scores - y), curvature
    ...
    ...     def compute_conjugate(self, dual, y):
    ...         return dual * y + dual**2 / np.where(dual < 0, 3.6, 0.4)
    >>> round(Expectile().fit_constant(np.array([0.0, 1.0]), np.array([0.5, 0.5])), 6)
    0.9
    """

    is_smooth = False
    is_piecewise_linear = False
    is_quadratic = False
    is_logistic = False
    is_residual_based = False
    is_margin_based = False
    is_multiclass = False
    slope_bounds = (-math.inf, math.inf)
    breakpoint = 0.0
    homogeneity_degree: float | None = None
    separation_threshold = 0.0

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    @abstractmethod
    def compute_value(self, scores: Array, y: NDArray) -> Array:
        """Return loss(f, y)."""

    @abstractmethod
    def compute_derivatives(self, scores: Array, y: NDArray) -> tuple[Array, Array]:
        """Return the slope and the curvature: the first and second derivatives in f."""

    @abstractmethod
    def compute_conjugate(self, dual: Array, y: NDArray) -> Array:
        """Return loss*(u, y) = sup_f u f - loss(f, y), which is inf outside its domain."""

    @property
    def lipschitz_constant(self) -> float:
        """The supremum of the absolute slope."""
        return max(map(abs, self.slope_bounds))

    @property
    def is_lipschitz(self) -> bool:
        """Whether `slope_bounds` are finite."""
        return self.lipschitz_constant < math.inf

    @property
    def is_classification(self) -> bool:
        """Whether the labels are classes."""
        return self.is_margin_based or self.is_multiclass

    def require_property(self, *alternatives: str, purpose: str) -> None:
        """Raise ValueError unless at least one of the named properties holds."""
        if not any(getattr(self, name) for name in alternatives):
            raise ValueError(
                f"{purpose} requires a loss with the property {' or '.join(alternatives)}; "
                f"got {self!r}."
            )

    def compute_slope(self, scores: Array, y: NDArray) -> Array:
        """Return d loss / df, or a subgradient at a breakpoint."""
        return self.compute_derivatives(scores, y)[0]

    def get_score_shape(self, y: NDArray) -> tuple[int, ...]:
        """Return the shape of one row's score: (), or (n_classes,) for a multiclass loss."""
        return (int(y.max()) + 1,) if self.is_multiclass else ()

    def compute_argument_map(self, y: NDArray) -> tuple[Array, Array]:
        """Return the signs and origins with t - breakpoint = signs * f - origins."""
        if self.is_margin_based:
            return y, np.full(np.shape(y), self.breakpoint)
        return np.ones(np.shape(y)), y

    def compute_pieces(self, y: NDArray) -> tuple[Array, Array]:
        """Return a piecewise-linear loss's slopes in f and offsets, of shape (2, *y.shape)."""
        signs, origins = self.compute_argument_map(y)
        slopes = np.array(self.slope_bounds)
        return np.multiply.outer(slopes, signs), np.multiply.outer(-slopes, origins)

    def fit_constant(self, y: NDArray, weights: Array) -> float | Array:
        """Return the constant score of least risk, for weights that sum to one."""
        origin, unit = 0.0, 1.0
        if self.is_residual_based:
            origin = float(weights @ y)
            unit = float(weights @ np.abs(y - origin))

        def compute_risk(offset: float) -> float:
            return float(weights @ self.compute_value(np.full(len(y), origin + unit * offset), y))

        return origin + unit * float(minimize_scalar(compute_risk).x)

    def clip_curvature(self, slope: Array, curvature: Array, losses: Array, y: NDArray) -> Array:
        """Return a curvature for Newton's step that is positive wherever the slope is not zero.

        Where the loss is nearly linear, the exact step is unbounded. The floor is a multiple of the
        curvature at which a row's quadratic model has the loss's own minimum of zero.
        """
        floor = CURVATURE_FLOOR * slope * slope / np.where(losses > 0, losses, np.inf)
        return np.maximum(curvature, floor)

    def move_infeasible_scores(
        self, scores: Array, y: NDArray, change: Array, dual: Array, is_infeasible: NDArray
    ) -> Array:
        """Move the scores of infeasible rows to where the slope is at an end of its range.

        `dual` is the slope that a linear model predicts after `change`. A dual bound is valid
        whatever scores it is linearised at, so this choice affects only its tightness.
        """
        return np.where(is_infeasible, scores + SATURATION_MARGIN * change, scores)


class PiecewiseLinearLoss(Loss):
    """max(left_slope (t - breakpoint), right_slope (t - breakpoint)).

    Parameters
    ----------
    left_slope : float
        The negative slope below the breakpoint.
    right_slope : float
        The slope above the breakpoint: positive, or also zero if `margin` is given.
    margin : float, optional
        If given, t = y f and this positive number is the breakpoint. By default t = f - y, and the
        breakpoint is zero.

    Raises
    ------
    ValueError
        If a parameter is outside its range.

    Examples
    --------
    >>> pinball = PiecewiseLinearLoss(-0.75, 0.25)
    >>> pinball.compute_value(np.array([-2.0, 2.0]), np.zeros(2))
    array([1.5, 0.5])
    """

    is_piecewise_linear = True

    def __init__(self, left_slope: float, right_slope: float, margin: float | None = None) -> None:
        if margin is not None and not 0 < margin < math.inf:
            raise ValueError(f"margin must be positive and finite, or None; got {margin!r}.")
        if not -math.inf < left_slope < 0 <= right_slope < math.inf or not (right_slope or margin):
            raise ValueError(
                "left_slope must be negative, and right_slope positive (or zero, with a margin); "
                f"got {left_slope!r} and {right_slope!r}."
            )
        self.slope_bounds = float(left_slope), float(right_slope)
        self.is_residual_based, self.is_margin_based = margin is None, margin is not None
        self.breakpoint = float(margin or 0)
        self.homogeneity_degree = 1 if margin is None else None

    def __repr__(self) -> str:
        margin = f", margin={self.breakpoint:g}" if self.is_margin_based else ""
        return f"{type(self).__name__}({self.slope_bounds[0]:g}, {self.slope_bounds[1]:g}{margin})"

    def compute_value(self, scores: Array, y: NDArray) -> Array:
        offsets = y * scores - self.breakpoint if self.is_margin_based else scores - y
        left_slope, right_slope = self.slope_bounds
        return np.abs(np.maximum(left_slope * offsets, right_slope * offsets))  # Never -0.0.

    def compute_derivatives(self, scores: Array, y: NDArray) -> tuple[Array, Array]:
        signs, origins = self.compute_argument_map(y)
        slope = signs * np.where(signs * scores < origins, *self.slope_bounds)
        return slope, np.zeros_like(slope)

    def compute_conjugate(self, dual: Array, y: NDArray) -> Array:
        signs, origins = self.compute_argument_map(y)
        slope, (left_slope, right_slope) = signs * dual, self.slope_bounds
        return np.where((left_slope <= slope) & (slope <= right_slope), slope * origins, np.inf)

    def fit_constant(self, y: NDArray, weights: Array) -> float:
        if self.is_margin_based:
            return self.breakpoint * float(np.sign(weights @ (y > 0) - weights @ (y < 0)))
        left_slope, right_slope = self.slope_bounds
        level = left_slope / (left_slope - right_slope)
        return float(np.quantile(y, level, weights=weights, method="inverted_cdf"))


class SquaredError(Loss):
    """(f - y)^2."""

    is_smooth = is_quadratic = is_residual_based = True
    homogeneity_degree = 2

    def compute_value(self, scores: Array, y: NDArray) -> Array:
        return np.square(scores - y)

    def compute_derivatives(self, scores: Array, y: NDArray) -> tuple[Array, Array]:
        slope = 2.0 * (scores - y)
        return slope, np.full_like(slope, 2.0)

    def compute_conjugate(self, dual: Array, y: NDArray) -> Array:
        return dual * (y + dual / 4)

    def fit_constant(self, y: NDArray, weights: Array) -> float:
        # A mean about one of the values is exact for a constant y.
        return float(y[0] + weights @ (y - y[0]))

    def clip_curvature(self, slope: Array, curvature: Array, losses: Array, y: NDArray) -> Array:
        return curvature


class LogLoss(Loss):
    """ln(1 + exp(-y f))."""

    is_smooth = is_logistic = is_margin_based = True
    slope_bounds = (-1.0, 0.0)
    # Just below ln 2, at which the label has probability 1/2.
    separation_threshold = 0.69

    def compute_value(self, scores: Array, y: NDArray) -> Array:
        margins = y * scores
        return np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0.0)

    def compute_derivatives(self, scores: Array, y: NDArray) -> tuple[Array, Array]:
        margins = y * scores
        odds = np.exp(-np.abs(margins))
        max_probability = 1.0 / (1.0 + odds)
        # The numerator is 1 for a misclassified row and the odds otherwise, without a branch.
        slope = -y * np.maximum(odds, margins < 0) * max_probability
        return slope, odds * max_probability * max_probability

    def compute_conjugate(self, dual: Array, y: NDArray) -> Array:
        error_probability = -y * dual
        return -entr(error_probability) - entr(1.0 - error_probability)

    def fit_constant(self, y: NDArray, weights: Array) -> float:
        return math.log(weights @ (y > 0) + TINY) - math.log(weights @ (y < 0) + TINY)

    def move_infeasible_scores(
        self, scores: Array, y: NDArray, change: Array, dual: Array, is_infeasible: NDArray
    ) -> Array:
        """Give the other class no probability in each infeasible row."""
        return np.where(is_infeasible, SATURATION_MARGIN * y, scores)


class MultinomialLoss(Loss):
    """ln sum_c exp(f_c) - f_y, for scores of shape (n_samples, n_classes) and labels from 0.

    The curvature of a row is diag(p) - p p^T, and is returned as the probabilities p.
    """

    is_smooth = is_logistic = is_multiclass = True
    separation_threshold = LogLoss.separation_threshold

    def compute_value(self, scores: Array, y: NDArray) -> Array:
        relative = np.subtract(scores, scores[np.arange(len(y)), y][:, None], order="F")
        largest = relative.max(axis=1)
        terms = np.exp(relative - largest[:, None])
        # With the 1 subtracted from the label's term, log1p keeps the digits of a tiny loss.
        terms[np.arange(len(y)), y] -= 1.0
        return largest + np.log1p(terms.sum(axis=1))

    def compute_derivatives(self, scores: Array, y: NDArray) -> tuple[Array, Array]:
        # Column order makes the reductions over a few classes several times faster.
        scores = np.asfortranarray(scores)
        probabilities = np.exp(scores - scores.max(axis=1, keepdims=True))
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        slope = probabilities.copy(order="F")
        label_index = np.arange(len(y)), y
        slope[label_index] = 0.0
        slope[label_index] = -slope.sum(axis=1)
        return slope, probabilities

    def compute_conjugate(self, dual: Array, y: NDArray) -> Array:
        probabilities = dual.copy(order="F")
        label_index = np.arange(len(y)), y
        # The label's probability may round to just below zero. The sum detects a larger error.
        probabilities[label_index] = np.maximum(probabilities[label_index] + 1.0, 0.0)
        on_simplex = np.abs(probabilities.sum(axis=1) - 1.0) <= SIMPLEX_TOLERANCE
        return np.where(on_simplex, -entr(probabilities).sum(axis=1), np.inf)

    def fit_constant(self, y: NDArray, weights: Array) -> Array:
        return np.log(np.bincount(y, weights) + TINY)

    def clip_curvature(self, slope: Array, curvature: Array, losses: Array, y: NDArray) -> Array:
        """Give the label of a misclassified row a probability of order 1 / loss."""
        floor = np.where(losses > 1, CURVATURE_FLOOR / (1 + losses), 0.0)
        label_index, floored = (np.arange(len(y)), y), curvature.copy(order="F")
        floored[label_index] = np.maximum(curvature[label_index], floor)
        return floored

    def move_infeasible_scores(
        self, scores: Array, y: NDArray, change: Array, dual: Array, is_infeasible: NDArray
    ) -> Array:
        """Mask each class of negative predicted probability, or all others if it is the label."""
        label_index = np.arange(len(y)), y
        is_masked = dual < 0
        is_masked[label_index] = False
        is_masked |= (is_infeasible & ~is_masked.any(axis=1))[:, None]
        is_masked[label_index] = False
        return np.where(is_masked, scores[label_index][:, None] - SATURATION_MARGIN, scores)


SQUARED_ERROR = SquaredError()
ABSOLUTE_ERROR = PiecewiseLinearLoss(-1, 1)
LOG_LOSS = LogLoss()
MULTINOMIAL_LOSS = MultinomialLoss()
HINGE = PiecewiseLinearLoss(-1, 0, margin=1)

LOSSES: dict[str, Loss] = {
    "squared_error": SQUARED_ERROR,
    "absolute_error": ABSOLUTE_ERROR,
    "log_loss": LOG_LOSS,
    "hinge": HINGE,
}

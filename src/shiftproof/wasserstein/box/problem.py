"""A function on a box, the weighted points from which mass moves, and transport plans."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.wasserstein.expectation_inputs import MAX_COORDINATE, require_finite

# Nodes along each axis of a uniform search grid, by dimension.
GRID_SIDE = {1: 4097, 2: 129, 3: 33}
# The box is truncated where the cost exceeds radius^order by this many decades.
MAX_LOG10_COST_RATIO = 200
# A finite stand-in for infinite costs and values, since 0 * inf and inf - inf are NaN.
LARGE = 1e300
# f must be finite within this many radii of the points' bounding box.
FINITE_MARGIN = 16
# Beyond this magnitude a value that is not finite counts as overflow even if NumPy reports none,
# as is the case in BLAS. It is near the largest float32.
OVERFLOW_COORDINATE = 1e38


class TransportPlan(NamedTuple):
    """Mass `weights[k]` moves from the point with index `origins[k]` to `atoms[k]`."""

    origins: NDArray
    atoms: NDArray
    weights: NDArray

    def scale_weights(self, factor: float) -> "TransportPlan":
        return self._replace(weights=factor * self.weights)


def concatenate_plans(plans: Iterable[TransportPlan]) -> TransportPlan:
    return TransportPlan(*map(np.concatenate, zip(*plans, strict=True)))


def mask_overflow(values: NDArray) -> NDArray:
    """Replace values that are not finite, or are below -LARGE, by -LARGE."""
    return np.where(values < np.inf, np.maximum(values, -LARGE), -LARGE)


def make_tensor_nodes(ticks: NDArray) -> NDArray:
    """(..., d, side) coordinates along each axis -> (..., side^d, d) nodes, in C order."""
    dimension, side = ticks.shape[-2:]
    indices = np.indices([side] * dimension).reshape(dimension, -1).T
    return ticks[..., np.arange(dimension), indices]


@dataclass(frozen=True)
class BoxProblem:
    """`f` maps (m, d) locations between the bounds of `support`, which may be infinite, to values.

    `length_scale` is the shortest distance around a point that the solvers must resolve.
    """

    f: Callable[[NDArray], NDArray]
    points: NDArray
    mass: NDArray
    support: tuple[NDArray, NDArray]
    order: float
    radius: float
    length_scale: float

    @property
    def dimension(self) -> int:
        return self.points.shape[1]

    @property
    def budget(self) -> float:
        return self.radius**self.order

    @cached_property
    def bounding_box(self) -> tuple[NDArray, NDArray]:
        return self.points.min(axis=0), self.points.max(axis=0)

    @cached_property
    def float_spacing(self) -> NDArray:
        """The distance between adjacent floats at each point's largest coordinate."""
        return np.spacing(abs(self.points).max(axis=1))

    @cached_property
    def max_distance(self) -> float:
        """The distance from the points beyond which costs could overflow."""
        distance = min(self.radius * 10 ** (MAX_LOG10_COST_RATIO / self.order), MAX_COORDINATE)
        return max(distance, FINITE_MARGIN * float(self.float_spacing.max()))

    @cached_property
    def low(self) -> NDArray:
        return np.maximum(self.support[0], self.bounding_box[0] - self.max_distance)

    @cached_property
    def high(self) -> NDArray:
        return np.minimum(self.support[1], self.bounding_box[1] + self.max_distance)

    @cached_property
    def is_truncated(self) -> bool:
        return bool((self.low > self.support[0]).any() or (self.high < self.support[1]).any())

    @cached_property
    def grid_spacing(self) -> NDArray:
        return (self.high - self.low) / (GRID_SIDE[self.dimension] - 1)

    @cached_property
    def is_multiscale(self) -> bool:
        """Whether one uniform grid on the box is too coarse for `length_scale`."""
        return self.is_truncated or bool(self.grid_spacing.max() > self.length_scale)

    def expand_box(
        self, low: NDArray, high: NDArray, margin: NDArray | float
    ) -> tuple[NDArray, NDArray]:
        """The box from `low - margin` to `high + margin`, clipped to the truncated support."""
        return np.maximum(low - margin, self.low), np.minimum(high + margin, self.high)

    def compute_raw_values(self, locations: NDArray) -> NDArray:
        """f at (..., d) locations. Only distant overflow or underflow may make it non-finite."""
        rows = locations.reshape(-1, self.dimension)
        if not self.is_multiscale:
            return require_finite(self.f(rows), rows).reshape(locations.shape[:-1])
        range_errors: list[str] = []
        with np.errstate(
            all="ignore", over="call", under="call", call=lambda kind, _: range_errors.append(kind)
        ):
            values = self.f(rows)
        if not np.isfinite(values).all():
            invalid = ~np.isfinite(values)
            low, high = self.expand_box(*self.bounding_box, FINITE_MARGIN * self.radius)
            rows = rows[invalid]
            rejected = ((low <= rows) & (rows <= high)).all(axis=1)
            if not range_errors:
                rejected |= abs(rows).max(axis=1) < OVERFLOW_COORDINATE
            require_finite(values[invalid][rejected], rows[rejected])
        return values.reshape(locations.shape[:-1])

    def compute_values(self, locations: NDArray) -> NDArray:
        """f at (..., d) locations, and -LARGE where it overflows, so that no mass moves there."""
        values = self.compute_raw_values(locations)
        return mask_overflow(values) if self.is_multiscale else values

    def _convert_squares(self, squared_distances: NDArray) -> NDArray:
        costs = squared_distances ** (self.order / 2)
        return np.minimum(costs, LARGE) if self.is_multiscale else costs

    def compute_costs(self, offsets: NDArray) -> NDArray:
        """|offset|^order for (..., d) offsets."""
        return self._convert_squares(np.einsum("...k,...k->...", offsets, offsets))

    def compute_tensor_costs(self, offsets: NDArray) -> NDArray:
        """|offset|^order on the tensor grids of (count, d, side) offsets along each axis."""
        squares = offsets[:, 0] ** 2
        for axis in range(1, self.dimension):
            squares = squares[..., None] + np.expand_dims(
                offsets[:, axis] ** 2, tuple(range(1, axis + 1))
            )
        return self._convert_squares(squares)

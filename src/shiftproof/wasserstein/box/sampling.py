"""Samples of f at every length scale, which do not depend on the multiplier.

One uniform grid suffices if its spacing resolves the radius. Otherwise f is also sampled on a grid
around the points, and on nested boxes of geometrically growing size: around each point up to that
grid's resolution, and around all the points up to the bounds of the support.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.wasserstein.box.problem import (
    GRID_SIDE,
    LARGE,
    BoxProblem,
    make_tensor_nodes,
    mask_overflow,
)

# The ratio between the margins of consecutive nested boxes.
LEVEL_RATIO = 4
# Nodes along each axis of a nested box around one point, and around all the points, by dimension.
INNER_SIDE = {1: 65, 2: 17, 3: 9}
OUTER_SIDE = {1: 513, 2: 49, 3: 17}
# The margin of the grid around the points, in units of their extent or of the radius.
CORE_MARGIN = 4
# The nested boxes around a point extend to this many spacings of that grid.
INNER_SPACINGS = 8
# f / cost counts as unbounded if it rises by this factor over the last eighth of the levels.
# x log(log(x)) / x rises by 2%.
UNBOUNDED_GROWTH = 1.01
# With fewer levels than this, lower-order terms of f still change f / cost, and it counts as
# unbounded only if it rises by LEVEL_RATIO.
ASYMPTOTIC_LEVELS = 24
# The remaining rise of f / cost is estimated as this multiple of the last one, which is exact if
# f / cost converges as slowly as 1 / log(distance).
TAIL_FACTOR = 8


class UniformGrid(NamedTuple):
    """Coordinates of shape (d, side), nodes of shape (side^d, d) and values of shape (side,)*d."""

    ticks: NDArray
    nodes: NDArray
    values: NDArray


class Candidates(NamedTuple):
    """Locations of shape (..., n_levels, 3, d), and the values of f at them."""

    locations: NDArray
    values: NDArray


class Variation(NamedTuple):
    """f varies by `value_range` over `distance`. This sets the scale of tolerances."""

    value_range: float
    distance: float


def _make_nodes(low: NDArray, high: NDArray, side: int) -> NDArray:
    return make_tensor_nodes(np.linspace(low, high, side, axis=-1))


def _make_margins(smallest: float, largest: float) -> NDArray:
    """A geometric sequence from `smallest` to the first term that is at least `largest`."""
    count = np.ceil((np.log(max(largest, smallest)) - np.log(smallest)) / np.log(LEVEL_RATIO))
    return smallest * float(LEVEL_RATIO) ** np.arange(count + 1)


def _select_candidates(
    nodes: NDArray, values: NDArray, costs: NDArray, baseline: NDArray | float, in_shell: NDArray
) -> Candidates:
    """For each row, three vertices of the upper concave envelope of (cost, value) in the shell.

    They maximise (value - baseline) / cost, the value, and the height above the chord of the two.
    """
    rows = np.arange(len(values))
    shell_values = np.where(in_shell, values, -LARGE)
    steepest = ((shell_values - baseline) / np.maximum(costs, 1 / LARGE)).argmax(axis=1)
    highest = shell_values.argmax(axis=1)
    rise = shell_values[rows, highest] - shell_values[rows, steepest]
    run = costs[rows, highest] - costs[rows, steepest]
    slopes = np.divide(rise, run, out=np.zeros_like(rise), where=run > 0)
    middle = (shell_values - np.minimum(slopes, LARGE)[:, None] * costs).argmax(axis=1)
    selected = rows[:, None], np.column_stack([steepest, middle, highest])
    return Candidates(nodes[selected], values[selected])


@dataclass(frozen=True)
class FunctionSamples:
    """The samples of `problem.f`, each computed on first use."""

    problem: BoxProblem

    def _make_grid(self, low: NDArray, high: NDArray) -> UniformGrid:
        dimension = self.problem.dimension
        ticks = np.linspace(low, high, GRID_SIDE[dimension], axis=-1)
        nodes = make_tensor_nodes(ticks)
        values = self.problem.compute_values(nodes).reshape([GRID_SIDE[dimension]] * dimension)
        return UniformGrid(ticks, nodes, values)

    @cached_property
    def grids(self) -> list[UniformGrid]:
        """Finest first: a grid around the points, a grid on the whole box, or both."""
        problem = self.problem
        extent = max(float(np.ptp(problem.points, axis=0).max()), CORE_MARGIN * problem.radius)
        low, high = problem.expand_box(*problem.bounding_box, CORE_MARGIN * extent)
        if problem.is_truncated:
            return [self._make_grid(low, high)]
        box_grid = self._make_grid(problem.low, problem.high)
        if problem.is_multiscale and (problem.high - problem.low > 2 * (high - low)).any():
            return [self._make_grid(low, high), box_grid]
        return [box_grid]

    @cached_property
    def variation(self) -> Variation:
        """The range of f on the box or, if that is wide, near the points; 1 if f is constant."""
        problem = self.problem
        if not problem.is_multiscale:
            values = np.append(self.grids[0].values, problem.compute_values(problem.points))
            diameter = float(np.linalg.norm(problem.high - problem.low))
            return Variation(float(np.ptp(values)) or 1.0, diameter)
        for margin in _make_margins(problem.radius, (problem.high - problem.low).max()):
            low, high = problem.expand_box(problem.points, problem.points, margin)
            values = problem.compute_values(_make_nodes(low, high, side=3))
            minima = np.where(values > -LARGE, values, LARGE).min(axis=1)
            value_range = float(problem.mass @ np.maximum(values.max(axis=1) - minima, 0))
            if value_range:
                return Variation(value_range, 2 * float(margin))
        return Variation(1.0, problem.radius)

    def sample_inner_levels(self, points: NDArray) -> Candidates:
        """Candidate maximisers in the nested boxes around each of `points`."""
        problem, ticks = self.problem, self.grids[0].ticks
        largest = INNER_SPACINGS * (ticks[:, 1] - ticks[:, 0]).max()
        smallest = max(problem.length_scale, problem.float_spacing.min())
        baseline = problem.compute_values(points)[:, None]
        levels: list[Candidates] = []
        for margin in _make_margins(smallest, largest):
            low, high = problem.expand_box(points, points, margin)
            nodes = _make_nodes(low, high, INNER_SIDE[problem.dimension])
            offsets = nodes - points[:, None]
            in_shell = (abs(offsets) > (margin / LEVEL_RATIO if levels else 0)).any(axis=2)
            values, costs = problem.compute_values(nodes), problem.compute_costs(offsets)
            levels.append(_select_candidates(nodes, values, costs, baseline, in_shell))
        return Candidates(*(np.stack(field, axis=1) for field in zip(*levels, strict=True)))

    @cached_property
    def _outer_levels(self) -> tuple[NDArray, Candidates, NDArray, NDArray]:
        """For each level: margin, candidates, largest f / cost, and whether f overflows."""
        problem = self.problem
        inner_low, inner_high = problem.bounding_box
        largest = max((inner_low - problem.low).max(), (problem.high - inner_high).max())
        margins = _make_margins(problem.radius, largest)
        low, high = problem.expand_box(inner_low, inner_high, margins[:, None])
        nodes = _make_nodes(low, high, OUTER_SIDE[problem.dimension])
        raw_values = problem.compute_raw_values(nodes)
        values = mask_overflow(raw_values)
        offsets = nodes - np.clip(nodes, inner_low, inner_high)
        in_shell = (abs(offsets) > margins[:, None, None] / LEVEL_RATIO).any(axis=2)
        costs, baseline = problem.compute_costs(offsets), problem.compute_values(problem.points)
        ratios = (values - baseline.max()) / np.maximum(costs, 1 / LARGE)
        return (
            margins,
            _select_candidates(nodes, values, costs, baseline.max(), in_shell),
            ratios.max(axis=1, where=in_shell, initial=0),
            np.logical_not((raw_values < np.inf).all(axis=1)),
        )

    @property
    def outer_candidates(self) -> Candidates:
        """Candidate maximisers in the nested boxes around all the points."""
        return self._outer_levels[1]

    def estimate_growth_rate(self) -> tuple[float, float]:
        """f / cost at the largest distance that can be evaluated, and its estimated further rise.

        The worst case is finite if and only if f / cost is bounded above at infinity (Gao and
        Kleywegt, 2023, Distributionally robust stochastic optimization with Wasserstein distance,
        Mathematics of Operations Research 48(2)). Raise a ValueError if it appears unbounded.
        """
        problem = self.problem
        if not problem.is_multiscale:
            return 0.0, 0.0
        margins, _, ratios, overflows = self._outer_levels
        # The growth is tested where f first overflows, and where the box is truncated.
        last_levels = [int(overflows.argmax())] if overflows.any() else []
        last_levels += [len(ratios) - 1] if problem.is_truncated else []
        estimates = [(0.0, 0.0)]
        for last in (level for level in last_levels if level >= 2):
            # The last shell may be almost empty, so it is pooled with the one before.
            latest = float(ratios[last - 1 : last + 1].max())
            stop = last - max(last // 8, 1)
            earlier = float(ratios[stop // 2 : stop].max())
            threshold = UNBOUNDED_GROWTH if last >= ASYMPTOTIC_LEVELS else LEVEL_RATIO
            if latest > threshold * earlier:
                is_bounded = np.isfinite(problem.support).all()
                outcome = "out of floating-point range" if is_bounded else "infinite"
                raise ValueError(
                    f"The worst-case expectation is {outcome}: f grows faster than the cost "
                    f"|x - point|^{problem.order:g} up to a distance of about {margins[last]:.0e}, "
                    "where f or the cost overflows. Use a higher order or a smaller support."
                )
            estimates.append((latest, TAIL_FACTOR * max(latest - earlier, 0)))
        return max(estimates)

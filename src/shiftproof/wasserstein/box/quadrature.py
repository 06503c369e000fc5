"""The integral over a box of exp(a f(x) - b |x - point|^order), for each point."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from shiftproof.wasserstein.box.problem import LARGE, BoxProblem, make_tensor_nodes
from shiftproof.wasserstein.budget import ROUNDING

# Nodes of the Gauss-Lobatto rule along each axis of a cell.
RULE_SIZE = 9
# Uniform cells along each axis at the start, and the most cells for each point, by dimension.
INITIAL_CELLS = {1: 32, 2: 5, 3: 2}
MAX_SUBREGIONS = {1: 2000, 2: 8000, 3: 2000}
# Further initial cuts on a wide box, on each side of a point, in units of the length scale.
LOCAL_CUTS = {1: (1, 2, 4, 8, 16, 64, 256), 2: (2, 8), 3: (4,)}
# Exponents below a cell's largest are floored here, because subnormal numbers are slow.
MIN_EXPONENT = -100
# Cells with a smaller log probability, about 1e-14, are dropped from the distribution.
MIN_LOG_PROBABILITY = -32
# Above this log(error / integral), only cells whose log error is near the largest are split.
UNRESOLVED_LOG_ERROR = 20
# A peak is at least e^-37 (rounding) of the domain wide along each axis. An integral that is
# smaller by this logarithm for each axis, with some margin, has missed the known maximum.
MAX_LOG_WIDTH_RATIO = 50

_LEGENDRE = legendre.Legendre.basis(RULE_SIZE - 1)
_ROOTS = np.concatenate([[-1], _LEGENDRE.deriv().roots().real, [1]])
NODES = (_ROOTS + 1) / 2
WEIGHTS = 1 / (RULE_SIZE * (RULE_SIZE - 1) * _LEGENDRE(_ROOTS) ** 2)
# Values at the nodes -> the four highest Legendre coefficients of their interpolant.
_NULL_RULES = np.linalg.inv(legendre.legvander(_ROOTS, RULE_SIZE - 1))[-4:]
# Values at the nodes -> each interior node's height above the chord of its neighbours.
_SPACINGS = np.diff(NODES)
_CHORD_DEVIATION = -np.diff(np.diff(np.eye(RULE_SIZE), axis=0) / _SPACINGS[:, None], axis=0)
_CHORD_DEVIATION /= (1 / _SPACINGS[:-1] + 1 / _SPACINGS[1:])[:, None]


class Cells(NamedTuple):
    """Cells, in coordinates relative to their point, with their integrals in logarithms."""

    point_indices: NDArray
    corners: NDArray
    widths: NDArray
    log_masses: NDArray
    log_errors: NDArray
    split_axes: NDArray


class Nodes(NamedTuple):
    """Quadrature nodes, with one row for each cell."""

    locations: NDArray
    values: NDArray
    costs: NDArray
    exponents: NDArray


def _make_tensor_weights(dimension: int) -> NDArray:
    return reduce(np.kron, [WEIGHTS] * dimension, np.ones(1))


def _compute_grouped_logsumexp(groups: NDArray, logs: NDArray) -> NDArray:
    maxima = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(maxima, groups, logs)
    return maxima + np.log(np.bincount(groups, np.exp(logs - maxima[groups])))


def _extract_lines(values: NDArray, axis: int) -> NDArray:
    """(cells, nodes) -> (RULE_SIZE, cells, lines), the first index running along `axis`."""
    stacked = values.reshape(len(values), RULE_SIZE**axis, RULE_SIZE, -1)
    return np.moveaxis(stacked, 2, 0).reshape(RULE_SIZE, len(values), -1)


def _estimate_rule_error(lines: NDArray, line_weights: NDArray) -> NDArray:
    """The last pair of Legendre coefficients, extrapolated if the pairs decay quickly.

    The rule is exact for about three more pairs, hence the cube. The extrapolation applies below
    a decay ratio of 1/4, and 1/8 is the empirical ratio of the error to the last pair at a kink.
    """
    magnitudes = abs(np.tensordot(_NULL_RULES, lines, 1)) @ line_weights
    previous, last = magnitudes[0] + magnitudes[1], magnitudes[2] + magnitudes[3]
    decay = last / np.maximum(previous, np.finfo(float).tiny + last / 4)
    return last * np.minimum(4 * decay, 1) ** 3 / 8


def _estimate_overshoot(lines: NDArray) -> NDArray:
    """How far the exponent may rise between nodes. An isolated jump contributes nothing."""
    deviation = abs(np.tensordot(_CHORD_DEVIATION, lines, 1)).max(axis=0).max(axis=1)
    steps = abs(np.diff(lines, axis=0))
    return 2 * np.minimum(deviation, np.minimum(steps[1:], steps[:-1]).max(axis=0).max(axis=1))


@dataclass(frozen=True)
class Integrand:
    """exp(value_weight f(x) - cost_weight |x - point|^order), for each of `points`.

    It is integrated over the part of the box within `half_widths` of the point in the max norm,
    by globally adaptive cubature: cells carry a tensor Gauss-Lobatto rule, and are bisected along
    the axis with the largest null-rule error. The rule has nodes on a cell's faces, so it detects
    a maximum on the boundary. A peak far narrower than the node spacing shows only in the
    curvature of the exponent, and then the cell's error is the mass that such a peak could hold.

    References
    ----------
    J. Berntsen, T. O. Espelid and A. Genz (1991). An adaptive algorithm for the approximate
    calculation of multiple integrals. ACM Transactions on Mathematical Software 17(4), 437-451.
    """

    problem: BoxProblem
    points: NDArray
    half_widths: NDArray
    value_weight: float
    cost_weight: float
    # Each point's maximiser and maximum of the exponent, if known.
    maxima: tuple[NDArray, NDArray] | None = None
    # The error of f that the rounding of its argument causes.
    value_noise: float = 0.0

    @property
    def bounds(self) -> tuple[NDArray, NDArray]:
        """Each point's domain of integration, relative to the point."""
        return (
            np.maximum(self.problem.low - self.points, -self.half_widths[:, None]),
            np.minimum(self.problem.high - self.points, self.half_widths[:, None]),
        )

    def _evaluate_nodes(self, indices: NDArray, corners: NDArray, widths: NDArray) -> Nodes:
        problem = self.problem
        offsets = corners[:, :, None] + widths[:, :, None] * NODES
        costs = problem.compute_tensor_costs(offsets).reshape(len(indices), -1)
        ticks = self.points[indices, :, None] + offsets
        locations = make_tensor_nodes(np.clip(ticks, problem.low[:, None], problem.high[:, None]))
        values = problem.compute_values(locations) if self.value_weight else np.zeros_like(costs)
        exponents = self.value_weight * values - self.cost_weight * costs
        if problem.is_multiscale:
            exponents = np.maximum(exponents, -LARGE)
        return Nodes(locations, values, costs, exponents)

    def _integrate_cells(self, indices: NDArray, corners: NDArray, widths: NDArray) -> Cells:
        axes = range(self.problem.dimension)
        nodes = self._evaluate_nodes(indices, corners, widths)
        shifts = nodes.exponents.max(axis=1)
        exponents = nodes.exponents - shifts[:, None]
        integrands = np.exp(np.maximum(exponents, MIN_EXPONENT))
        line_weights = _make_tensor_weights(len(axes) - 1)
        errors = np.array(
            [_estimate_rule_error(_extract_lines(integrands, axis), line_weights) for axis in axes]
        )
        overshoots = np.array([_estimate_overshoot(_extract_lines(exponents, k)) for k in axes])
        masses = integrands @ _make_tensor_weights(len(axes))

        # No splitting removes the rounding error of the exponent.
        value_errors = ROUNDING * abs(nodes.values[:, 0]) + self.value_noise
        noise = ROUNDING * abs(shifts) + self.value_weight * value_errors
        # Rounding alone gives an overshoot of up to 4 * noise.
        unresolved = overshoots.max(axis=0) > 1 + 4 * noise
        errors = np.maximum(errors - noise * masses, 0)
        log_rule_errors = np.log(np.maximum(errors.sum(axis=0), np.finfo(float).tiny))
        log_errors = np.where(unresolved, overshoots.sum(axis=0), log_rule_errors)
        split_axes = np.where(unresolved, overshoots.argmax(axis=0), errors.argmax(axis=0))
        shifts = shifts + np.log(widths).sum(axis=1)
        return Cells(
            indices, corners, widths, shifts + np.log(masses), shifts + log_errors, split_axes
        )

    def _make_initial_cells(self) -> Cells:
        """A uniform grid, also cut at the point, where the cost has a cusp, and the maximiser."""
        problem, points, (low, high) = self.problem, self.points, self.bounds
        cuts = [*np.linspace(low, high, INITIAL_CELLS[problem.dimension] + 1), np.zeros_like(low)]
        if self.maxima:
            cuts.append(self.maxima[0] - points)
        if problem.is_multiscale and self.value_weight:
            distances = problem.length_scale * np.array(LOCAL_CUTS[problem.dimension])
            cuts += [np.full_like(low, cut) for cut in (*distances, *-distances)]
        edges = np.sort(np.stack(np.clip(cuts, low, high), axis=-1))
        corners = make_tensor_nodes(edges[..., :-1])
        widths = make_tensor_nodes(np.diff(edges))
        nonempty = (widths > 0).all(axis=2)
        return self._integrate_cells(np.nonzero(nonempty)[0], corners[nonempty], widths[nonempty])

    def _estimate_log_errors(self, log_integrals: NDArray, log_relative_errors: NDArray) -> NDArray:
        """The cells' estimate, or less: the integral is at most its maximum times the volume."""
        errors = np.logaddexp(0, log_relative_errors)
        if self.maxima is None:
            return errors
        low, high = self.bounds
        gaps = abs(self.maxima[1] + np.log(high - low).sum(axis=1) - log_integrals)
        missed = gaps > MAX_LOG_WIDTH_RATIO * self.problem.dimension
        return np.where(missed, gaps, np.minimum(errors, gaps))

    def _split_cells(self, cells: Cells) -> Cells:
        directions = np.eye(self.problem.dimension)[cells.split_axes]
        widths = cells.widths * (1 - directions / 2)
        corners = np.vstack([cells.corners, cells.corners + directions * widths])
        indices = np.tile(cells.point_indices, 2)
        return self._integrate_cells(indices, corners, np.vstack([widths, widths]))

    def compute_integrals(self, tolerance: float) -> tuple[Cells, NDArray, NDArray]:
        """The cells, each point's ln integral, and the estimated error of that logarithm."""
        cells = self._make_initial_cells()
        while True:
            indices = cells.point_indices
            log_integrals = _compute_grouped_logsumexp(indices, cells.log_masses)
            log_errors = _compute_grouped_logsumexp(indices, cells.log_errors) - log_integrals
            counts = np.bincount(indices)
            active = (log_errors > np.log(tolerance)) & (
                counts < MAX_SUBREGIONS[self.problem.dimension]
            )
            # While peaks may be unresolved, split the top three quarters of the log error range.
            thresholds = log_integrals + np.where(
                log_errors > UNRESOLVED_LOG_ERROR, log_errors / 4, np.log(tolerance / counts)
            )
            divisible = cells.widths > ROUNDING * abs(cells.corners)
            split = active[indices] & (cells.log_errors > thresholds[indices])
            split &= divisible[np.arange(len(split)), cells.split_axes]
            if not split.any():
                return cells, log_integrals, self._estimate_log_errors(log_integrals, log_errors)
            halves = self._split_cells(Cells(*(field[split] for field in cells)))
            pairs = zip(cells, halves, strict=True)
            cells = Cells(*(np.concatenate([old[~split], new]) for old, new in pairs))

    def compute_boundary_mass(self, cells: Cells, log_integrals: NDArray) -> NDArray:
        """Each point's probability in the cells at which `half_widths` cuts off the box."""
        indices = cells.point_indices
        points, half_widths = self.points[indices], self.half_widths[indices, None]
        # Half a cell of slack absorbs the rounding error of the corners.
        at_low = cells.corners - cells.widths / 2 < -half_widths
        at_high = cells.corners + 3 * cells.widths / 2 > half_widths
        at_low &= self.problem.low - points < -half_widths
        at_high &= self.problem.high - points > half_widths
        probabilities = np.exp(cells.log_masses - log_integrals[indices])
        return np.bincount(indices, probabilities * (at_low | at_high).any(axis=1))

    def compute_distribution(
        self, cells: Cells, log_integrals: NDArray
    ) -> tuple[NDArray, Nodes, NDArray, NDArray]:
        """Point indices, nodes, probabilities and ln densities, for the cells that hold mass."""
        selected = cells.log_masses - log_integrals[cells.point_indices] > MIN_LOG_PROBABILITY
        indices, widths = cells.point_indices[selected], cells.widths[selected]
        nodes = self._evaluate_nodes(indices, cells.corners[selected], widths)
        log_densities = nodes.exponents - log_integrals[indices, None]
        probabilities = np.exp(log_densities + np.log(widths).sum(axis=1, keepdims=True))
        probabilities *= _make_tensor_weights(self.problem.dimension)
        # A huge ln integral has lost its last digits, so normalise again.
        totals = np.bincount(indices, probabilities.sum(axis=1))[indices, None]
        return indices, nodes, probabilities / totals, log_densities - np.log(totals)

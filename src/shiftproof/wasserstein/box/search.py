"""Derivative-free maximisation of f(x) - lambda |x - point|^order over a box, for each point."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter

from shiftproof.linalg.matrices import DIAGONAL_JITTER
from shiftproof.wasserstein.box.problem import GRID_SIDE, LARGE, BoxProblem, TransportPlan
from shiftproof.wasserstein.box.sampling import Candidates, FunctionSamples, UniformGrid
from shiftproof.wasserstein.budget import ROUNDING, LagrangianSolution

# The most starts for each point from a uniform grid, and from a sequence of nested boxes.
GRID_STARTS, LEVEL_STARTS = 8, 3
# The most (point, grid node) pairs in memory at once.
MAX_GRID_ENTRIES = 2**21
# On a wide box, the initial step is at most this fraction of a start's distance from its point.
RELATIVE_STEP = 1 / 32

POPULATION_PER_DIMENSION = 16
# The best quarter of a generation are the parents of the next.
SELECTION_RATIO = 4
LEARNING_RATE = 0.6
MAX_GENERATIONS = 400
# A search stops when its parents' scores agree to this fraction of lambda * cost.
SCORE_TOLERANCE = 1e-11
# A search whose variance has grown by this factor has reached the scale of another start.
MAX_VARIANCE = 1e8
# A search restarts if it converges this many initial steps from its best sample, and this many
# score tolerances below it. The new step is this fraction of the distance between the two.
RESTART_DISTANCE, RESTART_DEFICIT, RESTART_STEP = 0.01, 10, 1 / 8


class Starts(NamedTuple):
    """For each local search: the index of its point, its location and its step along each axis."""

    point_indices: NDArray
    locations: NDArray
    steps: NDArray


class Maxima(NamedTuple):
    """For each point: the maximiser, the maximum, and the extent of its superlevel set."""

    locations: NDArray
    scores: NDArray
    extents: NDArray


def _find_local_maxima(scores: NDArray, max_count: int) -> tuple[NDArray, NDArray]:
    """The row and flat index of the `max_count` highest local maxima of each `scores[row]`."""
    is_maximum = scores == maximum_filter(
        scores, size=(1, *[3] * (scores.ndim - 1)), mode="nearest"
    )
    rows, indices = np.nonzero(is_maximum.reshape(len(scores), -1))
    ranking = np.lexsort((-scores[is_maximum], rows))
    selected = ranking[np.arange(len(rows)) - np.searchsorted(rows, rows) < max_count]
    return rows[selected], indices[selected]


def _run_evolution_strategy(
    problem: BoxProblem, points: NDArray, starts: NDArray, steps: NDArray, multiplier: float
) -> tuple[NDArray, NDArray]:
    """The best location found from each start, and its score. Covariances are in `steps`."""

    def compute_scores(rows: NDArray, locations: NDArray) -> tuple[NDArray, NDArray]:
        values = problem.compute_values(locations)
        penalties = multiplier * problem.compute_costs(locations - points[rows, None])
        return values - penalties, ROUNDING * abs(values[:, 0]) + SCORE_TOLERANCE * penalties[:, 0]

    dimension = problem.dimension
    population_size = POPULATION_PER_DIMENSION * dimension
    parent_count = population_size // SELECTION_RATIO
    # The standard log-rank recombination weights.
    weights = np.log(parent_count + 0.5) - np.log(np.arange(1, parent_count + 1))
    weights /= weights.sum()
    # The rounding error of a coordinate. The second term bounds the work at the origin.
    min_variances = (ROUNDING * np.maximum(abs(starts) / steps, GRID_SIDE[dimension] / 2)) ** 2

    active = np.arange(len(starts))
    best, best_scores = starts.copy(), compute_scores(active, starts[:, None])[0][:, 0]
    means, covariances = starts, np.tile(np.eye(dimension), (len(starts), 1, 1))
    # The same samples for every start make the result a function of the problem alone.
    rng = np.random.default_rng(0)
    for _ in range(MAX_GENERATIONS):
        normals = rng.standard_normal((population_size // 2, dimension))
        mutations = np.vstack([normals, -normals]) @ np.linalg.cholesky(covariances).mT
        offspring = np.clip(means[:, None] + steps[:, None] * mutations, problem.low, problem.high)
        scores, tolerances = compute_scores(active, offspring)
        selected = np.arange(len(active))[:, None], np.argsort(-scores, axis=1)[:, :parent_count]
        parents, (highest, *_, lowest) = offspring[selected], scores[selected].T
        improved = highest > best_scores[active]
        best[active[improved]] = parents[improved, 0]
        best_scores[active[improved]] = highest[improved]

        # Deviations from the previous mean lengthen the distribution along a slope.
        mutations = (parents - means[:, None]) / steps[:, None]
        covariances += LEARNING_RATE * ((mutations.mT * weights) @ mutations - covariances)
        variances = np.einsum("sii->si", covariances)
        variances *= 1 + DIAGONAL_JITTER
        running = (highest - lowest > tolerances) & (variances > min_variances).any(axis=1)
        if problem.is_multiscale:
            running &= variances.max(axis=1) < MAX_VARIANCE
        means = weights @ parents

        # Convergence below the best sample means that this sample lies on a narrower peak.
        distances = abs((means - best[active]) / steps).max(axis=1)
        restart = ~running & (distances > RESTART_DISTANCE)
        restart &= best_scores[active] - highest > RESTART_DEFICIT * tolerances
        means[restart] = best[active[restart]]
        restart_variances = (RESTART_STEP * distances[restart, None, None]) ** 2
        covariances[restart] = restart_variances * np.eye(dimension)
        running |= restart
        if not running.all():
            active, means, covariances = active[running], means[running], covariances[running]
            steps, min_variances = steps[running], min_variances[running]
            if not len(active):
                break
    return best, best_scores


@dataclass(frozen=True)
class MultistartSearch:
    """Maximise the score f(x) - lambda |x - point|^order over the box, for each of `points`.

    The method is multistart local search. The starts are the local maxima among the samples of f,
    the point itself, and earlier maximisers, so that a narrow peak found at one multiplier is not
    lost at the next. The local search is an evolution strategy with rank-mu covariance matrix
    adaptation, which, unlike a pattern search, follows oblique kinks and jumps of f.

    References
    ----------
    N. Hansen (2016). The CMA evolution strategy: a tutorial. arXiv:1604.00772.
    """

    samples: FunctionSamples
    points: NDArray
    _history: list[NDArray] = field(default_factory=list)

    @cached_property
    def _level_candidates(self) -> list[Candidates]:
        """The candidates around each point and around all points, with one row for each point."""
        if not self.samples.problem.is_multiscale:
            return []
        inner = self.samples.sample_inner_levels(self.points)
        if len(self.samples.grids) == 1 and not self.samples.problem.is_truncated:
            # The one grid covers the box, and resolves all distances beyond the inner levels.
            return [inner]
        shared = (
            np.broadcast_to(array, (len(self.points), *array.shape))
            for array in self.samples.outer_candidates
        )
        return [inner, Candidates(*shared)]

    def _make_starts(self, indices: NDArray, locations: NDArray, spacing: NDArray) -> Starts:
        problem = self.samples.problem
        steps = np.broadcast_to(spacing, locations.shape)
        if problem.is_multiscale:
            distances = abs(locations - self.points[indices]).max(axis=1, keepdims=True)
            steps = np.minimum(steps, RELATIVE_STEP * np.maximum(distances, problem.length_scale))
        return Starts(indices, locations, np.maximum(steps, ROUNDING * abs(locations) + 1 / LARGE))

    def _select_grid_starts(self, grid: UniformGrid, multiplier: float) -> Starts:
        costs = self.samples.problem.compute_tensor_costs(grid.ticks - self.points[:, :, None])
        rows, nodes = _find_local_maxima(grid.values - multiplier * costs, GRID_STARTS)
        return self._make_starts(rows, grid.nodes[nodes], grid.ticks[:, 1] - grid.ticks[:, 0])

    def _select_warm_starts(self, multiplier: float) -> list[Starts]:
        problem, rows = self.samples.problem, np.arange(len(self.points))
        history = np.stack(self._history, axis=1)
        values = problem.compute_values(history)
        costs = problem.compute_costs(history - self.points[:, None])
        criteria = [values - multiplier * costs]
        if problem.is_multiscale:
            # A distant maximiser's score is very negative as soon as the multiplier exceeds its
            # increase per unit cost, although a location next to it may still be optimal.
            increases = values - problem.compute_values(self.points)[:, None]
            criteria.append(np.where(costs > problem.budget, increases / (costs + 1 / LARGE), 0))
        return [
            self._make_starts(rows, history[rows, criterion.argmax(axis=1)], problem.grid_spacing)
            for criterion in criteria
        ]

    def find_maxima(self, multiplier: float, depth: float = 0.0) -> Maxima:
        """The maxima. `extents` bounds the max-norm distance from each point to the samples and
        local maximisers whose score is within `depth` of its maximum."""
        problem, points, rows = self.samples.problem, self.points, np.arange(len(self.points))
        # The cost has a cusp at the point, which need not be a grid node.
        starts = [self._make_starts(rows, points, problem.grid_spacing)]
        starts += [self._select_grid_starts(grid, multiplier) for grid in self.samples.grids]
        level_scores = []
        for locations, values in self._level_candidates:
            scores = values - multiplier * problem.compute_costs(locations - points[:, None, None])
            indices, levels = _find_local_maxima(scores.max(axis=2), LEVEL_STARTS)
            selected = locations[indices, levels, scores[indices, levels].argmax(axis=1)]
            starts.append(self._make_starts(indices, selected, problem.grid_spacing))
            level_scores.append(scores)
        if self._history:
            starts += self._select_warm_starts(multiplier)

        indices, locations, steps = map(np.concatenate, zip(*starts, strict=True))
        locations, scores = _run_evolution_strategy(
            problem, points[indices], locations, steps, multiplier
        )
        ranking = np.lexsort((-scores, indices))
        best = ranking[np.searchsorted(indices[ranking], rows)]
        self._history.append(locations[best])

        thresholds, extents = scores[best] - depth, np.zeros(len(points))
        distances = abs(locations - points[indices]).max(axis=1)
        np.maximum.at(extents, indices, distances * (scores >= thresholds[indices]))
        for candidates, sample_scores in zip(self._level_candidates, level_scores, strict=True):
            distances = abs(candidates.locations - points[:, None, None]).max(axis=3)
            distances *= sample_scores >= thresholds[:, None, None]
            extents = np.maximum(extents, distances.max(axis=(1, 2)))
        return Maxima(locations[best], scores[best], extents)


def compute_search_multiplier(problem: BoxProblem, multiplier: float) -> float:
    """The multiplier to search with, which breaks ties in favour of the nearer location.

    If f grows as fast as the cost, distant scores are differences of huge, nearly equal numbers.
    Without this margin their rounding errors would exceed the true maximum.
    """
    return multiplier * (1 + 2 * SCORE_TOLERANCE) if problem.is_multiscale else multiplier


def make_lagrangian_maximiser(
    samples: FunctionSamples,
) -> Callable[[float], LagrangianSolution[TransportPlan]]:
    """The map from a multiplier to the plan that moves each point to its maximiser."""
    problem, count = samples.problem, len(samples.problem.points)
    block_count = 1 + count * samples.grids[0].values.size // MAX_GRID_ENTRIES
    blocks = np.array_split(problem.points, block_count)
    searches = [MultistartSearch(samples, block) for block in blocks]

    def maximise_lagrangian(multiplier: float) -> LagrangianSolution[TransportPlan]:
        search_multiplier = compute_search_multiplier(problem, multiplier)
        maxima = [search.find_maxima(search_multiplier) for search in searches]
        atoms, scores, _ = map(np.concatenate, zip(*maxima, strict=True))
        cost = float(problem.mass @ problem.compute_costs(atoms - problem.points))
        # Evaluating f again could, by rounding, give the value on the other side of a jump.
        objective = float(problem.mass @ scores) + search_multiplier * cost
        plan = TransportPlan(np.arange(count), atoms, problem.mass)
        return LagrangianSolution(multiplier, objective, cost, plan)

    return maximise_lagrangian

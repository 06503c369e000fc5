"""The maximiser of the entropic Lagrangian on a box, which is a Gibbs distribution."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.wasserstein.box.problem import BoxProblem, TransportPlan, concatenate_plans
from shiftproof.wasserstein.box.quadrature import Integrand, Nodes
from shiftproof.wasserstein.box.sampling import LEVEL_RATIO, FunctionSamples
from shiftproof.wasserstein.box.search import MultistartSearch, compute_search_multiplier
from shiftproof.wasserstein.budget import ROUNDING, LagrangianSolution

# Tolerance on the value, relative to the range of f. The value is tau ln(integral), so a small
# tau needs few digits of the integral, within the next two bounds on its relative tolerance.
VALUE_TOLERANCE = 1e-8
MIN_TOLERANCE, MAX_TOLERANCE = 1e-9, 1e-5
# A lower temperature, relative to the terms of the score, would resolve only rounding errors.
MIN_RELATIVE_TEMPERATURE = 1e-12
# The domain of integration omits only exponents at least this far below the maximum.
TAIL_EXPONENT = 50
# Atoms with a smaller fraction of their point's mass are not returned.
MIN_ATOM_PROBABILITY = 1e-14
# Points integrated at once, by dimension, which bounds the memory of the cells.
BLOCK_POINTS = {1: 256, 2: 8, 3: 2}
MAX_ATOMS = 5 * 10**6
# Newton's method for the exponential tilt starts near its solution and converges quadratically.
TILT_ITERATIONS = 8
# Singular values below this fraction of the largest indicate collinear features.
TILT_RCOND = 1e-10


class _BlockDistribution(NamedTuple):
    """The Gibbs distributions of a block of points, with a row for each cell."""

    origins: NDArray
    nodes: Nodes
    weights: NDArray
    log_densities: NDArray
    error: float


def resample_atoms(weights: NDArray, features: NDArray, max_count: int) -> tuple[NDArray, NDArray]:
    """At most `max_count` indices, with positive weights that keep the mass and feature means."""
    mass = weights.sum()
    centred = features - (features @ weights / mass)[:, None]
    deviations = np.sqrt(centred**2 @ weights / mass)
    standardised = centred[deviations > 0] / deviations[deviations > 0, None]
    # Systematic sampling that favours outliers: a small distant mass can hold most of the cost.
    importance = 1 + (standardised**2).sum(axis=0)
    cumulative = np.cumsum(weights * importance)
    quantiles = (np.arange(max_count) + 0.5) * cumulative[-1] / max_count
    indices, counts = np.unique(np.searchsorted(cumulative, quantiles), return_counts=True)
    standardised, resampled = standardised[:, indices], counts / importance[indices]
    # Newton's method for the exponential tilt that restores the means.
    for _ in range(TILT_ITERATIONS):
        resampled /= resampled.sum()
        hessian = (standardised * resampled) @ standardised.T
        step = np.linalg.lstsq(hessian, standardised @ resampled, rcond=TILT_RCOND)[0]
        resampled *= np.exp(-step @ standardised)
    return indices, mass * resampled / resampled.sum()


@dataclass(frozen=True)
class GibbsKernel:
    """Maximise E_pi [f - lambda c] - tau KL(pi | pi_0), where tau = epsilon + lambda delta.

    Here c = |x - point|^order and pi_0(dx | point) = exp(-c / sigma) dx / Z(point). By the Gibbs
    variational principle, pi(dx | point) is proportional to exp((f - lambda c) / tau) pi_0. Its
    moments are computed by adaptive cubature. On a wide box the domain is first restricted to the
    region in which the global search finds the density significant.

    References
    ----------
    W. Azizian, F. Iutzeler and J. Malick (2023). Regularization for Wasserstein distributionally
    robust optimization. ESAIM: Control, Optimisation and Calculus of Variations 29, 33.
    """

    samples: FunctionSamples
    epsilon: float
    delta: float
    sigma: float

    @property
    def problem(self) -> BoxProblem:
        return self.samples.problem

    @cached_property
    def _blocks(self) -> list[NDArray]:
        count, size = len(self.problem.points), BLOCK_POINTS[self.problem.dimension]
        return np.split(np.arange(count), range(size, count, size))

    @cached_property
    def _searches(self) -> list[MultistartSearch]:
        points = self.problem.points
        return [MultistartSearch(self.samples, points[block]) for block in self._blocks]

    def _compute_kernel_width(self, cost_weight: float) -> float:
        """The distance beyond which exp(-cost_weight c) is negligible."""
        return (TAIL_EXPONENT / cost_weight) ** (1 / self.problem.order)

    def _compute_mean_log_integral(self, cost_weight: float) -> float:
        """E_P ln of the integral of exp(-cost_weight c)."""
        problem, total = self.problem, 0.0
        for block in self._blocks:
            half_widths = np.full(len(block), self._compute_kernel_width(cost_weight))
            integrand = Integrand(problem, problem.points[block], half_widths, 0, cost_weight)
            total += problem.mass[block] @ integrand.compute_integrals(MIN_TOLERANCE)[1]
        return float(total)

    @cached_property
    def _log_normaliser(self) -> float:
        return self._compute_mean_log_integral(1 / self.sigma)

    @cached_property
    def _value_noise(self) -> float:
        """The change in f between adjacent floats at the points."""
        value_range, distance = self.samples.variation
        return value_range / distance * float(self.problem.float_spacing.max())

    @cached_property
    def _min_temperature(self) -> float:
        problem = self.problem
        values = self.samples.grids[0].values
        if problem.is_multiscale:
            values = problem.compute_values(problem.points)
        rounding_error = ROUNDING * float(abs(values).max()) + self._value_noise
        return MIN_RELATIVE_TEMPERATURE * self.samples.variation.value_range + rounding_error

    def compute_min_budget(self) -> float:
        """min E c + delta KL = -delta E_P ln E_pi_0 exp(-c / delta)."""
        if self.delta == 0:
            return 0.0
        tilted = self._compute_mean_log_integral(1 / self.sigma + 1 / self.delta)
        return self.delta * (self._log_normaliser - tilted)

    def _make_integrand(self, search: MultistartSearch, multiplier: float) -> Integrand:
        problem, points = self.problem, search.points
        temperature = self.epsilon + multiplier * self.delta
        penalty = compute_search_multiplier(problem, multiplier + temperature / self.sigma)
        temperature = max(temperature, self._min_temperature)
        half_widths, maxima = np.full(len(points), np.inf), None
        # Nodes alone would miss a narrow cone or ridge. An interval of moderate width has neither.
        if problem.dimension > 1 or problem.is_multiscale:
            locations, scores, extents = search.find_maxima(penalty, TAIL_EXPONENT * temperature)
            if problem.is_multiscale:
                magnitudes = penalty * problem.compute_costs(locations - points)
                noise = MIN_RELATIVE_TEMPERATURE * magnitudes + ROUNDING * abs(scores)
                temperature = max(temperature, float(noise.max()))
                # The next level of samples, LEVEL_RATIO times further, is known to be negligible.
                half_widths = LEVEL_RATIO * np.maximum(extents, problem.length_scale)
            maxima = locations, scores / temperature
        weights = 1 / temperature, penalty / temperature
        return Integrand(problem, points, half_widths, *weights, maxima, self._value_noise)

    def _iterate_distributions(self, multiplier: float) -> Iterator[_BlockDistribution]:
        problem, value_range = self.problem, self.samples.variation.value_range
        for block, search in zip(self._blocks, self._searches, strict=True):
            integrand = self._make_integrand(search, multiplier)
            tolerance = VALUE_TOLERANCE * value_range * integrand.value_weight
            tolerance = min(max(tolerance, MIN_TOLERANCE), MAX_TOLERANCE)
            cells, log_integrals, errors = integrand.compute_integrals(tolerance)
            # The samples can miss a ridge along which the density decays slowly.
            while problem.is_multiscale:
                too_narrow = integrand.compute_boundary_mass(cells, log_integrals) > tolerance
                if not too_narrow.any():
                    break
                half_widths = integrand.half_widths * np.where(too_narrow, LEVEL_RATIO**2, 1)
                integrand = replace(integrand, half_widths=half_widths)
                cells, log_integrals, errors = integrand.compute_integrals(tolerance)
            indices, nodes, probabilities, log_densities = integrand.compute_distribution(
                cells, log_integrals
            )
            weights = probabilities * problem.mass[block[indices], None]
            error = float(problem.mass[block] @ errors) / integrand.value_weight
            yield _BlockDistribution(block[indices], nodes, weights, log_densities, error)

    def maximise_lagrangian(self, multiplier: float) -> LagrangianSolution[None]:
        """The objective and cost alone: the plans are too large to store for every multiplier."""
        value = cost = log_density = error = 0.0
        for block in self._iterate_distributions(multiplier):
            value += float(np.vdot(block.weights, block.nodes.values))
            cost += float(np.vdot(block.weights, block.nodes.costs))
            log_density += float(np.vdot(block.weights, block.log_densities))
            error += block.error
        divergence = log_density + cost / self.sigma + self._log_normaliser
        objective = value - self.epsilon * divergence
        return LagrangianSolution(
            multiplier, objective, cost + self.delta * divergence, None, error
        )

    def compute_plan(self, multiplier: float) -> TransportPlan:
        """The quadrature nodes with their masses, resampled if they exceed MAX_ATOMS."""
        max_count, plans = MAX_ATOMS // len(self.problem.points), []
        for block in self._iterate_distributions(multiplier):
            for origin in np.unique(block.origins):
                cells = block.origins == origin
                weights = block.weights[cells].ravel()
                indices = np.flatnonzero(weights > MIN_ATOM_PROBABILITY * self.problem.mass[origin])
                weights = weights[indices]
                if len(indices) > max_count:
                    features = np.stack([block.nodes.values[cells], block.nodes.costs[cells]])
                    features = features.reshape(2, -1)[:, indices]
                    selected, weights = resample_atoms(weights, features, max_count)
                    indices = indices[selected]
                atoms = block.nodes.locations[cells].reshape(-1, self.problem.dimension)[indices]
                plans.append(TransportPlan(np.full(len(indices), origin), atoms, weights))
        return concatenate_plans(plans)

"""Least squares on a finite population: R_w(f) = sum_i mass_i w_i (f . X_i - y_i)^2, exactly.

A sample is a vector of counts, so a fit costs the same at any n. A sweep stacks its instances
along a leading axis, and its samples have the axes (repetition, point of the sweep, atom).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftproof.minimax.criteria import compute_moment_scale
from shiftproof.replication.experiment import Draw
from shiftproof.replication.mro._hypothesis_classes import (
    MinimaxSolution,
    QuadraticRisks,
    solve_ball,
    solve_finite,
    solve_interval,
)

# "SMRO" scales by B_w (Theorem 8), and "moment SMRO" by the second moment (Theorem 7).
CRITERIA = {"DRO": "dro", "MRO": "mro", "SMRO": "smro", "moment SMRO": "smro"}
# About 50 times machine epsilon, and under 1e-4 of the least mean regret measured.
NEGLIGIBLE_GAP = 1e-14


@dataclass(frozen=True)
class Grid:
    """`size` evenly spaced numbers from 0 to 1."""

    size: int

    @property
    def points(self) -> NDArray:
        return np.linspace(0, 1, self.size)[:, None]

    def tabulate_risks(self, risks: QuadraticRisks) -> NDArray:
        """Every function's risks, with the axes (..., target, function)."""
        return np.stack([risks.compute_risks(point) for point in self.points], axis=-1)

    def solve(
        self, risks: QuadraticRisks, criterion: str, scales: NDArray | None
    ) -> MinimaxSolution:
        choice = solve_finite(self.tabulate_risks(risks), criterion, scales)
        return replace(choice, point=self.points[choice.point])


@dataclass(frozen=True)
class UnitInterval:
    """The numbers from 0 to 1."""

    def solve(
        self, risks: QuadraticRisks, criterion: str, scales: NDArray | None
    ) -> MinimaxSolution:
        choice = solve_interval(risks, 0, 1, criterion, scales)
        return replace(choice, point=choice.point[..., None])


@dataclass(frozen=True)
class EuclideanBall:
    """The vectors of Euclidean norm at most `radius`."""

    radius: float

    def solve(
        self, risks: QuadraticRisks, criterion: str, scales: NDArray | None
    ) -> MinimaxSolution:
        return solve_ball(risks, self.radius, criterion, scales)


@dataclass(frozen=True)
class Instance:
    """Atoms (X, y) with their `mass` under P0, a row of `weights` for each target, and a class."""

    mass: NDArray
    X: NDArray
    y: NDArray
    weights: NDArray
    functions: Grid | UnitInterval | EuclideanBall

    @property
    def bounds(self) -> NDArray:
        """B_w."""
        return self.weights.max(axis=-1)

    @property
    def second_moments(self) -> NDArray:
        """E w^2."""
        return np.vecdot(self.weights**2, self.mass[..., None, :])

    @cached_property
    def quadratics(self) -> QuadraticRisks:
        return QuadraticRisks.from_rows(self.X, self.y, self.mass[..., None, :] * self.weights)

    @cached_property
    def mro(self) -> MinimaxSolution:
        """The MRO solution, whose objective is R* and whose baselines are the minimal risks."""
        return self.solve("mro")

    def solve(self, criterion: str, scales: NDArray | None = None) -> MinimaxSolution:
        choice = self.functions.solve(self.quadratics, criterion, scales)
        if not (choice.converged | (choice.gap <= NEGLIGIBLE_GAP)).all():
            raise RuntimeError(f"The {criterion} fit stopped at a gap of {choice.gap.max():.3g}.")
        return choice

    def compute_risks(self, point: NDArray) -> NDArray:
        return self.quadratics.compute_risks(point)

    def compute_regrets(self, point: NDArray) -> NDArray:
        return self.compute_risks(point) - self.mro.baselines

    def sample(self, draw: Draw, sizes: ArrayLike) -> "Sample":
        """Draw n = `sizes` rows: one number, or one for each point of a sweep."""
        n = np.asarray(sizes)
        shape = (draw.repetitions, *np.broadcast_shapes(n.shape, self.mass.shape[:-1]))
        return Sample(self, n, draw.rng.multinomial(n, self.mass, size=shape))


def stack_instances(make_instance: Callable[..., Instance], *parameters: ArrayLike) -> Instance:
    """Stack make(*values) over the parameters, which are broadcast against each other."""
    instances = [make_instance(*values) for values in np.broadcast(*parameters)]
    arrays = [[instance.mass, instance.X, instance.y, instance.weights] for instance in instances]
    mass, X, y, weights = map(np.stack, zip(*arrays, strict=True))
    return Instance(mass, X, y, weights, instances[0].functions)


@dataclass(frozen=True)
class Sample:
    """How often each atom of `instance` appeared among n rows."""

    instance: Instance
    n: NDArray
    counts: NDArray

    @cached_property
    def empirical(self) -> Instance:
        """The instance with the sample in place of P0. Its MRO solution is equation 6."""
        return replace(self.instance, mass=self.counts / self.n[..., None])

    def compute_scales(self, method: str) -> NDArray:
        """c_w, which is 1 for DRO and MRO."""
        bounds = self.instance.bounds
        if method == "moment SMRO":
            return compute_moment_scale(self.empirical.second_moments, bounds, self.n[..., None])
        return bounds if method == "SMRO" else np.ones_like(bounds)

    def fit(self, method: str) -> NDArray:
        """The paper's estimator: "ERM" or a key of `CRITERIA`."""
        if method == "ERM":
            pooled = replace(self.empirical, weights=np.ones((1, self.counts.shape[-1])))
            return pooled.mro.point
        return self.empirical.solve(CRITERIA[method], self.compute_scales(method)).point

    def compute_risks(self, method: str) -> NDArray:
        """The fit's population risk under each target."""
        return self.instance.compute_risks(self.fit(method))

    def compute_regrets(self, method: str) -> NDArray:
        """The fit's population regret under each target."""
        return self.instance.compute_regrets(self.fit(method))

    def compute_optimal_value(self, method: str) -> NDArray:
        """Return the minimum of the population criterion that `method` estimates."""
        scales = self.compute_scales(method)
        shape = np.broadcast_shapes(scales.shape[:-1], self.instance.mass.shape[:-1])
        mass = np.broadcast_to(self.instance.mass, (*shape, self.counts.shape[-1]))
        return replace(self.instance, mass=mass).solve(CRITERIA[method], scales).objective

    def compute_excess(self, method: str, evaluated_as: str | None = None) -> NDArray:
        """Return the fit's population criterion minus the minimum of that criterion.

        The criterion is that of the method `evaluated_as`, by default `method` itself.
        """
        evaluated_as = evaluated_as or method
        values = (
            self.compute_risks(method) if evaluated_as == "DRO" else self.compute_regrets(method)
        )
        return (values / self.compute_scales(evaluated_as)).max(
            axis=-1
        ) - self.compute_optimal_value(evaluated_as)

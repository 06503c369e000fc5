"""The approximation theorem: with eta = epsilon + lambda_bar delta,

    0 <= val(P) - val(P_epsilon,delta) <= C d eta ln(1 / eta),
    lambda_bar = 2 sup |f| / (rho^p - E_pi_0 c).

It needs rho^p > E_pi_0 c and a small eta. On a convex set of diameter D, with
K = D (Lip f + lambda_bar p D^(p-1)) >= d eta, the gap is at most
eta (d ln(K / (d eta)) + d + D^p / sigma).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_least, at_most, close, control
from shiftproof.replication.experiment import Claim, Reported, for_each_seed, seeds
from shiftproof.replication.statistics import compute_slope_weights, fit_exponent
from shiftproof.replication.wdro._instances import compute_gaussian_excess, get_first_coordinate
from shiftproof.wasserstein.expectation import WorstCaseExpectation, worst_case_expectation

STRENGTHS = np.geomspace(1e-6, 1, 13)
RADII = np.array([0.03, 0.05, 0.07, 0.09, 0.105, 0.12, 0.15, 0.2, 0.25, 0.3])
SMALL_STRENGTHS = np.geomspace(1e-7, 1e-4, 3)
DIMENSIONS = np.array([1, 2, 3, 5, 8, 12, 16])
GAUSSIAN_SIGMA = 0.1
# gap / tau = (d / 2) ln(1 + lambda sigma / tau) + a constant + O(tau), with lambda = 1/2: up to
# tau = 1e-4 that is linear in ln(1 / tau) to tau / (lambda sigma) = 0.002 of its coefficient.
COEFFICIENT_BIAS = 0.002


@dataclass(frozen=True)
class Instance:
    """A function with |f| <= 1 on the unit cube."""

    f: Callable[[NDArray], NDArray]
    lipschitz: float
    points: NDArray
    order: float
    sigma: float
    radius: float

    def solve(self, epsilon: float = 0, delta: float = 0) -> WorstCaseExpectation:
        return worst_case_expectation(
            self.f,
            self.points,
            self.radius,
            order=self.order,
            support=(0, 1),
            epsilon=epsilon,
            delta=delta,
            sigma=self.sigma,
        )

    @cached_property
    def reference_means(self) -> tuple[float, float]:
        """E c and E f under pi_0, the worst case of a constant f at an inactive radius."""
        reference = replace(self, f=lambda x: np.zeros(len(x)), radius=2).solve(epsilon=1)
        distances = np.linalg.norm(reference.atoms - self.points[reference.origins], axis=1)
        mean_cost = reference.weights @ distances**self.order
        return mean_cost, reference.weights @ self.f(reference.atoms)

    @property
    def lambda_bar(self) -> float:
        return 2 / (self.radius**self.order - self.reference_means[0])

    @property
    def sharper_lambda_bar(self) -> float:
        return self.lambda_bar * (1 - self.reference_means[1]) / 2

    def compute_gap_bound(self, epsilon: float, delta: float) -> float:
        """Return the explicit bound on the gap.

        The proof scales the cube by d eta / K, capped at 1; K is `variation_bound`.
        """
        dimension, eta = self.points.shape[1], epsilon + self.lambda_bar * delta
        diameter = np.sqrt(dimension)
        variation_bound = (
            diameter * self.lipschitz + self.lambda_bar * self.order * diameter**self.order
        )
        scale_factor = min(dimension * eta / variation_bound, 1)
        log_mass = dimension * np.log(scale_factor) - diameter**self.order / self.sigma
        return float(scale_factor * variation_bound - eta * log_mass)


INTERVAL = Instance(
    get_first_coordinate, lipschitz=1, points=np.array([[0.5]]), order=2, sigma=0.02, radius=0.2
)


class Fits(NamedTuple):
    gap: NDArray
    bound: NDArray
    multiplier: NDArray
    sharper_lambda_bar: NDArray


class Population(NamedTuple):
    """`gaps` and `bounds` on the interval, and `ratios` gap / strength for a linear function."""

    gaps: dict[str, NDArray]
    bounds: dict[str, NDArray]
    multipliers: NDArray
    lambda_bars: NDArray
    ratios: dict[tuple[str, int], NDArray]
    closed_form_coefficients: dict[str, NDArray]
    grid_ratios: NDArray


def run_repetition(rng: np.random.Generator) -> tuple[float, ...]:
    """Return the fields of `Fits` for a random sinusoid with d <= 2 and rho^p > E_pi_0 c."""
    dimension, order = rng.integers(1, 3), float(rng.choice([1.5, 2, 3]))
    frequency, phase = rng.normal(0, 4, dimension), rng.uniform(0, 2 * np.pi)
    radius = rng.uniform(0.1, 0.3)
    instance = Instance(
        lambda x: np.sin(x @ frequency + phase),
        float(np.linalg.norm(frequency)),
        rng.random((2, dimension)),
        order,
        # On R^d, E_pi_0 c = d sigma / order, and restriction to a convex set only lowers it.
        rng.uniform(0.2, 0.8) * order * radius**order / dimension,
        radius,
    )
    epsilon, delta = 10 ** rng.uniform(-4, -1), 10 ** rng.uniform(-5, -2) * radius**order
    regularised = instance.solve(epsilon, delta)
    gap = instance.solve().value - regularised.value
    return (
        gap,
        instance.compute_gap_bound(epsilon, delta),
        regularised.multiplier,
        instance.sharper_lambda_bar,
    )


def _make_strength_pairs(name: str, strengths: NDArray) -> list[tuple[float, float]]:
    return [(strength, 0) if name == "epsilon" else (0, strength) for strength in strengths]


def _compute_gap_ratios(name: str, dimension: int, support: tuple | NDArray = (-3, 3)) -> NDArray:
    """Return gap / strength for a linear function at radius 1, whose exact value is 1."""
    values = [
        worst_case_expectation(
            get_first_coordinate,
            np.zeros((1, dimension)),
            1,
            order=2,
            support=support,
            epsilon=epsilon,
            delta=delta,
            sigma=GAUSSIAN_SIGMA,
        ).value
        for epsilon, delta in _make_strength_pairs(name, SMALL_STRENGTHS)
    ]
    return (1 - np.array(values)) / SMALL_STRENGTHS


def _fit_log_coefficient(ratios: NDArray) -> float:
    return float(compute_slope_weights(-np.log(SMALL_STRENGTHS)) @ ratios)


def _fit_closed_form_coefficient(name: str, dimension: int) -> float:
    values = [
        compute_gaussian_excess(dimension, 1, *pair, GAUSSIAN_SIGMA)
        for pair in _make_strength_pairs(name, SMALL_STRENGTHS)
    ]
    return _fit_log_coefficient((1 - np.array(values)) / SMALL_STRENGTHS)


def population() -> Population:
    exact, names = INTERVAL.solve().value, ("epsilon", "delta")
    pairs = {name: _make_strength_pairs(name, STRENGTHS) for name in names}
    instances = [replace(INTERVAL, radius=radius) for radius in RADII]
    cases = [("epsilon", 1), ("epsilon", 2), ("epsilon", 3), ("delta", 1), ("delta", 2)]
    return Population(
        {n: np.array([exact - INTERVAL.solve(*pair).value for pair in pairs[n]]) for n in names},
        {n: np.array([INTERVAL.compute_gap_bound(*pair) for pair in pairs[n]]) for n in names},
        np.array([instance.solve(epsilon=0.01).multiplier for instance in instances]),
        np.array([[instance.lambda_bar, instance.sharper_lambda_bar] for instance in instances]),
        {case: _compute_gap_ratios(*case) for case in cases},
        {n: np.array([_fit_closed_form_coefficient(n, d) for d in DIMENSIONS]) for n in names},
        _compute_gap_ratios("epsilon", 1, np.linspace(-3, 3, 13)),
    )


def check(fits: Fits, population_values: Population) -> Iterator[Check]:
    for (name, dimension), ratios in population_values.ratios.items():
        predicted = dimension / 2 if name == "epsilon" else dimension / 4
        # With delta, lambda* also changes by O(d delta ln(1 / delta)), adding at most 0.2%.
        bias = predicted * COEFFICIENT_BIAS * (1 if name == "epsilon" else 2)
        label = f"gap per {name} ln(1/{name}), d = {dimension}"
        yield close(label, _fit_log_coefficient(ratios), predicted, bias)
    dimension_exponent = fit_exponent(
        DIMENSIONS, population_values.closed_form_coefficients["epsilon"]
    )
    yield close("slope of the coefficient in d", dimension_exponent, 1, COEFFICIENT_BIAS)
    grid_coefficient = _fit_log_coefficient(population_values.grid_ratios)
    yield control(close("coefficient on a fixed grid", grid_coefficient, 0.5, COEFFICIENT_BIAS))

    yield at_least("smallest gap", fits.gap.min(), 0)
    yield at_most("largest gap / bound", (fits.gap / fits.bound).max(), 1)
    interval_ratio = max(
        (population_values.gaps[name] / population_values.bounds[name]).max()
        for name in population_values.gaps
    )
    yield at_most("largest gap / bound on the interval", interval_ratio, 1)
    yield at_most(
        "largest multiplier / bound", (fits.multiplier / fits.sharper_lambda_bar).max(), 1
    )
    yield control(
        at_least(
            "lambda-bar at a small radius",
            population_values.lambda_bars[1, 0],
            population_values.multipliers[1],
        )
    )
    yield control(
        at_most("gap where the printed bound is 0", population_values.gaps["epsilon"][-1], 0)
    )


def report(fits: Fits, population_values: Population) -> dict[str, Reported]:
    return {
        "problems": len(fits.gap),
        "violations": int(np.sum(fits.gap > fits.bound)),
        "looseness": float(np.median(fits.bound / fits.gap)),
        "multiplier at a small radius": population_values.multipliers[1],
    }


EXPERIMENT = Claim(
    id="wdro.approximation",
    source="Approximation theorem",
    verdict="corrected",
    figure="approximation",
    position=107,
    simulate=seeds,
    fit=for_each_seed(run_repetition, Fits),
    population=population,
    check=check,
    report=report,
    repetitions=100,
    quick_repetitions=3,
)

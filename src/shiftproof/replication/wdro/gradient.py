"""To first order WDRO is a gradient penalty. For p > 1 and q = p / (p - 1),

    value = E f + rho (E |grad f|^q)^(1/q) + o(rho).

It fails at p = 1, where a small mass can be transported over a large distance.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, close, control
from shiftproof.replication.experiment import Claim
from shiftproof.replication.statistics import fit_exponent
from shiftproof.wasserstein.expectation import worst_case_expectation

POINTS = np.array([-0.5, 0.1, 0.7])
RADII = np.geomspace(2.5e-4, 4e-3, 3)
# The remainder is a rho^2 (1 + b rho + ...). With |a| > 0.02 and third-order terms below 1/4,
# |b| < 12.5, which moves the slope by at most 12.5 times the largest radius.
SLOPE_BIAS = 12.5 * RADII[-1]
# For a remainder that is an exact power of the radius, only the solver's error remains.
EXACT_SLOPE_TOLERANCE = 1e-6


class Population(NamedTuple):
    """|value - expansion| at each radius."""

    sine: dict[float, NDArray]
    mean_norm: NDArray
    stationary: dict[float, NDArray]


def _compute_excess_values(f: np.ufunc, points: NDArray, order: float) -> NDArray:
    """Return the robust value minus the sample mean of `f`, at each radius in RADII."""
    results = (worst_case_expectation(f, points, r, order=order, support=(-1, 1)) for r in RADII)
    return np.array([result.value for result in results]) - f(points).mean()


def compute_gradient_penalty(gradient_norms: NDArray, order: float) -> float:
    conjugate = order / (order - 1)
    return float(np.mean(gradient_norms**conjugate) ** (1 / conjugate))


def population() -> Population:
    sine = {
        p: _compute_excess_values(np.sin, POINTS, p)
        - RADII * compute_gradient_penalty(np.cos(POINTS), p)
        for p in (2, 3.0)
    }
    quadratic_points = np.array([0, 0.5])
    return Population(
        {order: abs(remainder) for order, remainder in sine.items()},
        abs(
            _compute_excess_values(np.square, quadratic_points, 2)
            - RADII * np.mean(2 * quadratic_points)
        ),
        {order: _compute_excess_values(np.square, np.zeros(1), order) for order in (1, 1.5)},
    )


def _fit_remainder_slope(remainders: NDArray) -> float:
    return fit_exponent(RADII, remainders)


def check(_: None, population_values: Population) -> Iterator[Check]:
    yield close(
        "slope of the remainder, p = 2",
        _fit_remainder_slope(population_values.sine[2]),
        2,
        SLOPE_BIAS,
    )
    yield close(
        "slope of the remainder, p = 3",
        _fit_remainder_slope(population_values.sine[3]),
        2,
        SLOPE_BIAS,
    )
    yield control(
        close(
            "slope with the mean gradient norm",
            _fit_remainder_slope(population_values.mean_norm),
            2,
            SLOPE_BIAS,
        )
    )
    # At a stationary point the first-order term is 0, so the remainder is exactly rho^p.
    yield close(
        "slope at a stationary point, p = 1.5",
        _fit_remainder_slope(population_values.stationary[1.5]),
        1.5,
        EXACT_SLOPE_TOLERANCE,
    )
    yield close(
        "slope at a stationary point, p = 1",
        _fit_remainder_slope(population_values.stationary[1]),
        1,
        EXACT_SLOPE_TOLERANCE,
    )
    yield control(
        close(
            "remainder / radius, p = 1",
            population_values.stationary[1][0] / RADII[0],
            0,
            SLOPE_BIAS,
        )
    )


EXPERIMENT = Claim(
    id="wdro.gradient",
    source="Gradient penalty",
    verdict="corrected",
    figure="approximation",
    position=106,
    population=population,
    check=check,
)

"""A radius proportional to 1 / sqrt(N) "drops the dependence on d".

Only the exponent is independent of d, and only for a restricted class. For linear functions the
radius (sqrt(d) + sqrt(2 ln(1 / alpha))) / sqrt(N) is sufficient with probability 1 - alpha, and a
radius of order sqrt(d / N) is necessary.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from shiftproof.replication.checks import Check, at_least, at_most, close, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.statistics import fit_exponent, log_slope, proportion
from shiftproof.replication.wdro._instances import FAILURE_PROBABILITY
from shiftproof.replication.wdro._linear_class import (
    DIMENSIONS,
    SIZES,
    bound_lattice_bias,
    compute_radius_quantile,
    estimate_radius_slope,
    sample_mean_norms,
    sample_mean_norms_by_size,
)
from shiftproof.wasserstein.expectation import worst_case_expectation

DIMENSION_GRID = np.array([4, 16, 64, 256])
# The sample size at which the dimension varies.
SIZE = 4**6
TOLERANCE = 1e-8
# The Paley-Zygmund lower bound on P(|sample mean|^2 > d / (2 N)).
MIN_VIOLATION_RATE = 1 / 12


class RequiredRadii(NamedTuple):
    """The smallest radius at which the robust value bounds the true mean over the whole class."""

    by_size: NDArray
    by_dimension: NDArray


def simulate(draw: Draw) -> RequiredRadii:
    by_dimension = [sample_mean_norms(draw, SIZE, dimension) for dimension in DIMENSION_GRID]
    return RequiredRadii(sample_mean_norms_by_size(draw), np.transpose(by_dimension))


def compute_value_at_required_radius(counts: NDArray, order: float) -> float:
    """Return the robust value of the function whose mean the sample underestimates most.

    `counts` is a sample on {-1, 1}^2. The exact result is the true mean, 0.
    """
    corners = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    sample_mean = counts @ corners / counts.sum()
    radius = float(np.linalg.norm(sample_mean))
    return worst_case_expectation(
        lambda x: -x @ sample_mean / radius,
        corners,
        radius,
        order=order,
        support=(-4, 4),
        weights=counts,
    ).value


def population() -> float:
    return max(abs(compute_value_at_required_radius(np.array([9, 4, 7, 5]), p)) for p in (1, 2))


def compute_sufficient_radius(size: int, dimension: int) -> float:
    """Return Hsu, Kakade and Zhang's (2012) tail bound for a sub-Gaussian vector's norm."""
    return float(
        (np.sqrt(dimension) + np.sqrt(2 * np.log(1 / FAILURE_PROBABILITY))) / np.sqrt(size)
    )


def check(required_radii: RequiredRadii, library_error: float) -> Iterator[Check]:
    for row, d in reversed(list(enumerate(DIMENSIONS))):
        slope = estimate_radius_slope(SIZES, required_radii.by_size[:, row])
        yield close(f"slope of the radius in N, d = {d}", slope, -0.5, bound_lattice_bias(SIZES))
    yield at_most("robust value at the needed radius", library_error, TOLERANCE)
    # E |mean|^2 = d / N exactly, and N |mean|^2 is chi-square to O(1 / N).
    yield close(
        "slope of its mean square in d",
        log_slope(DIMENSION_GRID, required_radii.by_dimension**2),
        1,
    )
    dimension_slope = estimate_radius_slope(DIMENSION_GRID, required_radii.by_dimension)
    predicted = fit_exponent(DIMENSION_GRID, chdtri(DIMENSION_GRID, FAILURE_PROBABILITY)) / 2
    yield close("slope of the radius in d", dimension_slope, predicted, 1 / SIZE)
    yield control(close("radius free of d", dimension_slope, 0))
    largest_case_radii = required_radii.by_size[:, -1, -1]
    violations = largest_case_radii > compute_sufficient_radius(SIZES[-1], DIMENSIONS[-1])
    yield at_most("violation rate", proportion(violations), FAILURE_PROBABILITY)
    # At d = 1 the norm is least concentrated, so too small a radius fails least often there.
    small_radius_violations = required_radii.by_size[:, 0, -1] > np.sqrt(
        DIMENSIONS[0] / (2 * SIZES[-1])
    )
    yield at_least(
        "violation rate at root(d / 2N)", proportion(small_radius_violations), MIN_VIOLATION_RATE
    )
    univariate_radius_violations = largest_case_radii > compute_sufficient_radius(SIZES[-1], 1)
    yield control(
        at_most(
            "violation rate with the radius of d = 1",
            proportion(univariate_radius_violations),
            FAILURE_PROBABILITY,
        )
    )


def report(required_radii: RequiredRadii, _: float) -> dict[str, Reported]:
    radius_quantile = float(compute_radius_quantile(required_radii.by_size[:, -1, -1]))
    return {"looseness": compute_sufficient_radius(SIZES[-1], DIMENSIONS[-1]) / radius_quantile}


EXPERIMENT = Claim(
    id="wdro.an_gao",
    source="Root-N radius",
    verdict="corrected",
    figure="generalisation",
    position=110,
    simulate=simulate,
    fit=lambda required_radii: required_radii,
    population=population,
    check=check,
    report=report,
    repetitions=4000,
    quick_repetitions=1000,
)

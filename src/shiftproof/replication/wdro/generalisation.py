"""The slides' informal theorem: if rho >= rho_N = O(1 / sqrt(N)) then, with high probability,

    E_P f <= F_{rho - rho_N}(f, P) <= F_rho(f, P_N),

where F is the entropic value. With epsilon and pi_0 fixed, either inequality can fail. This tests
the statement on the slide, and says nothing of the published theorems.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_least, at_most, close, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.statistics import proportion
from shiftproof.replication.wdro._instances import (
    FAILURE_PROBABILITY,
    compute_gaussian_excess,
    get_first_coordinate,
)
from shiftproof.replication.wdro._linear_class import (
    DIMENSIONS,
    SIZES,
    bound_lattice_bias,
    estimate_radius_slope,
    sample_mean_norms_by_size,
)
from shiftproof.wasserstein.expectation import worst_case_expectation

TOLERANCE = 1e-8
TWO_POINTS = np.array([-0.2, 0.2])
EPSILON = SIGMA = 0.1
# Odd, so that no sample is exactly balanced.
TWO_POINT_SIZES = 10 ** np.arange(2, 7) + 1
# rho_N at each sample size.
RADIUS_MARGINS = 3 / np.sqrt(TWO_POINT_SIZES)
# Radii at which the transport constraint is active and inactive.
BINDING_RADIUS, SLACK_RADIUS = 0.4, 3.0
RADII = np.geomspace(0.01, 3, 15)
INTERPOLATION_DEGREE = 3
# The linear class's excess value is tabulated at these radii and inverted by interpolation.
INVERSION_RADII = np.geomspace(1e-4, 3, 200)
# Epsilon and sigma for the linear class, given the radius and the dimension.
REGIMES: dict[str, Callable[[float, int], tuple[float, float]]] = {
    "fixed": lambda radius, dimension: (0.01, 0.1),
    "scaled": lambda radius, dimension: (0.1 * radius / dimension, radius**2 / dimension),
}


class Sample(NamedTuple):
    upper_masses: NDArray
    mean_norms: NDArray


class Fits(NamedTuple):
    """Whether each inequality held on two points, and the linear class's required radius."""

    covered: dict[str, NDArray]
    interpolation_error: NDArray
    required_radii: dict[str, NDArray]


class Population(NamedTuple):
    """F_r(f, P) - E_P f at each radius, and checks of the sufficient condition and closed form."""

    concave: NDArray
    linear: NDArray
    lower_bound_margin: float
    closed_form_error: float


def compute_two_point_value(f: Callable, radius: float, upper_mass: float = 0.5) -> float:
    """Return F on [-1, 1], with mass `upper_mass` on the larger of TWO_POINTS."""
    return worst_case_expectation(
        f,
        TWO_POINTS,
        radius,
        order=2,
        support=(-1, 1),
        epsilon=EPSILON,
        sigma=SIGMA,
        weights=[1 - upper_mass, upper_mass],
    ).value


def _interpolate_sample_values(radius: float, upper_masses: NDArray) -> tuple[NDArray, float]:
    """Interpolate F(x, P_N), which is nearly linear in the mass on the upper point.

    Return the values at `upper_masses`, and the interpolation error at the first of them.
    """
    compute_values = np.vectorize(
        lambda upper_mass: compute_two_point_value(np.positive, radius, upper_mass)
    )
    interpolant = Chebyshev.interpolate(
        compute_values, INTERPOLATION_DEGREE, domain=[upper_masses.min(), upper_masses.max()]
    )
    error = abs(interpolant(upper_masses[0]) - compute_values(upper_masses[0]))
    return interpolant(upper_masses), error


def simulate(draw: Draw) -> Sample:
    success_counts = draw.rng.binomial(
        TWO_POINT_SIZES, 0.5, (draw.repetitions, len(TWO_POINT_SIZES))
    )
    return Sample(success_counts / TWO_POINT_SIZES, sample_mean_norms_by_size(draw))


def compute_linear_excess(regime: str, radius: float, dimension: int) -> float:
    epsilon, sigma = REGIMES[regime](radius, dimension)
    return compute_gaussian_excess(dimension, radius, epsilon, 0, sigma)


def _compute_required_radii(regime: str, mean_norms: NDArray) -> NDArray:
    """Return the radius at which the excess value, an increasing function, is |sample mean|."""
    required_radii = []
    for row, dimension in enumerate(DIMENSIONS):
        excesses = [compute_linear_excess(regime, radius, dimension) for radius in INVERSION_RADII]
        required_radii.append(np.interp(mean_norms[:, row], excesses, INVERSION_RADII))
    return np.stack(required_radii, axis=1)


def fit(sample: Sample) -> Fits:
    covered, errors = {}, []
    # The radius, and the threshold that F(x, P_N) must reach, at each sample size.
    cases = {
        name: [
            (radius, compute_two_point_value(np.positive, radius - margin))
            for margin in RADIUS_MARGINS
        ]
        for name, radius in {"binding": BINDING_RADIUS, "slack": SLACK_RADIUS}.items()
    } | {"shrinking": [(margin, TWO_POINTS.mean()) for margin in RADIUS_MARGINS]}
    for name, by_size in cases.items():
        columns = []
        for (radius, threshold), upper_masses in zip(by_size, sample.upper_masses.T, strict=True):
            values, error = _interpolate_sample_values(radius, upper_masses)
            columns.append(values >= threshold)
            errors.append(error)
        covered[name] = np.transpose(columns)
    required_radii = {
        regime: _compute_required_radii(regime, sample.mean_norms) for regime in REGIMES
    }
    return Fits(covered, np.full(len(sample.upper_masses), max(errors)), required_radii)


def compute_lower_bound_margin(
    points: NDArray, radius: float, epsilon: float, sigma: float
) -> float:
    """Return F minus its lower bound E f + s |f'| - epsilon s^2 / sigma - r^2 / 2.

    Here f = sin, r is `radius` and s^2 = r^2 - sigma / 2.
    """
    shift = np.sqrt(radius**2 - sigma / 2)
    first_order_term = shift * np.sqrt(np.mean(np.cos(points) ** 2)) - epsilon * shift**2 / sigma
    value = worst_case_expectation(
        np.sin, points, radius, order=2, support=(-8, 8), epsilon=epsilon, sigma=sigma
    ).value
    return float(value - np.sin(points).mean() - first_order_term + radius**2 / 2)


def _compute_closed_form_error(regime: str, radius: float) -> float:
    epsilon, sigma = REGIMES[regime](radius, 2)
    value = worst_case_expectation(
        get_first_coordinate,
        [[0, 0]],
        radius,
        order=2,
        support=(-3, 3),
        epsilon=epsilon,
        sigma=sigma,
    ).value
    return abs(value - compute_linear_excess(regime, radius, 2))


def population() -> Population:
    return Population(
        np.array([compute_two_point_value(lambda x: -(x**2), radius) for radius in RADII])
        + np.mean(TWO_POINTS**2),
        np.array([compute_two_point_value(np.positive, radius) for radius in RADII])
        - TWO_POINTS.mean(),
        min(
            compute_lower_bound_margin(TWO_POINTS, r, *REGIMES["scaled"](r, 1))
            for r in (0.01, 0.1, 0.5)
        ),
        max(_compute_closed_form_error(regime, 0.1) for regime in REGIMES),
    )


def check(fits: Fits, population_values: Population) -> Iterator[Check]:
    final_coverage = {
        name: proportion(is_covered[:, -1]) for name, is_covered in fits.covered.items()
    }
    # F decreases without bound as the radius shrinks, so no sample is covered at the largest N.
    yield close("coverage with epsilon fixed", final_coverage["shrinking"], 0)
    yield control(
        at_least(
            "coverage at radius 3 / root N", final_coverage["shrinking"], 1 - FAILURE_PROBABILITY
        )
    )
    # At the largest radius the multiplier is 0, so F has reached its supremum over all radii.
    yield control(at_least("first inequality at any radius", population_values.concave.max(), 0))
    # The Gaussian integral over the whole line; the interval truncates less than 1e-3 of its mass.
    closed_form_supremum = np.mean(TWO_POINTS**2) / 2 - EPSILON * np.log(2) / 2
    yield close(
        "its shortfall against the closed form",
        population_values.concave.max(),
        closed_form_supremum,
        1e-3 * EPSILON,
    )
    binding_coverage = proportion(fits.covered["binding"].all(axis=1))
    yield at_least("second inequality, binding radius", binding_coverage, 1 - FAILURE_PROBABILITY)
    yield control(
        at_least(
            "second inequality, slack radius", final_coverage["slack"], 1 - FAILURE_PROBABILITY
        )
    )
    yield close("that coverage against 1/2", final_coverage["slack"], 0.5)
    # Well below the change in F from one more observation at the largest N, 2e-7.
    yield at_most("error of interpolation", fits.interpolation_error.max(), 1e-7)

    yield at_least("value above the sufficient condition", population_values.lower_bound_margin, 0)
    yield at_most(
        "quadrature against the closed form", population_values.closed_form_error, TOLERANCE
    )
    for row, d in enumerate(DIMENSIONS):
        slope = estimate_radius_slope(SIZES, fits.required_radii["scaled"][:, row])
        yield close(f"slope with scaled epsilon, d = {d}", slope, -0.5, bound_lattice_bias(SIZES))
    fixed_slope = estimate_radius_slope(SIZES[-3:], fits.required_radii["fixed"][:, 1, -3:])
    yield control(
        close("slope with fixed epsilon, d = 5", fixed_slope, -0.5, bound_lattice_bias(SIZES[-3:]))
    )


def report(*_: object) -> dict[str, Reported]:
    return {"price of scaled epsilon": 1 / compute_linear_excess("scaled", 1, 1)}


EXPERIMENT = Claim(
    id="wdro.generalisation",
    source="Informal theorem",
    verdict="refuted",
    figure="generalisation",
    position=111,
    simulate=simulate,
    fit=fit,
    population=population,
    check=check,
    report=report,
    repetitions=4000,
    quick_repetitions=1000,
)

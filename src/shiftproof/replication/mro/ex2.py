"""Example 2, covariate shift: weights w(x) with E w = 1 preserve the distribution of y given x.

If the class contains the regression function f*, then Regret_w(f) = E_w (f - f*)^2 and all targets
share one optimum. If it does not, their optima differ, and R* > 0.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.checks import Check, at_least, at_most, close, control
from shiftproof.replication.experiment import Claim, Draw, Reported
from shiftproof.replication.mro._rate_checks import (
    SAMPLE_SIZES,
    bound_relative_error,
    check_rate,
    check_rate_in_n,
)
from shiftproof.replication.mro._sampling import EuclideanBall, Instance, Sample, stack_instances
from shiftproof.replication.statistics import ratio

COVARIATES = np.linspace(0, 1, 21)
# P0 has the density exp(-2x), and the targets exp(tilt x), up to constants.
TILTS = np.array([-2, 0, 2, 4, 6])
CURVATURES = np.linspace(0, 1, 5)
SWEEP_SIZE = 1000
# R* is small relative to the noise, so the slow rate dominates only at large n.
SLOW_SIZES = 4**4 * SAMPLE_SIZES
MAX_NOISE = 0.3
METHODS = ("ERM", "DRO", "MRO")


class Samples(NamedTuple):
    well_specified: Sample
    misspecified: Sample
    by_curvature: Sample


class Fits(NamedTuple):
    """Worst population regrets, and the largest error of the identity at the fitted lines."""

    well_specified: NDArray
    misspecified: dict[str, NDArray]
    by_curvature: dict[str, NDArray]
    identity: NDArray
    label_shift: NDArray


def evaluate_regression_function(curvature: float) -> NDArray:
    """f*, which is a line at curvature = 0 and a parabola at 1."""
    return 0.1 + 0.6 * ((1 - curvature) * COVARIATES + curvature * COVARIATES**2)


def make_instance(curvature: float) -> Instance:
    """Fit a line to y = f*(x) +- (0.05 + 0.25 x), under five exponential tilts of x."""
    x = np.repeat(COVARIATES, 2)
    noise = np.interp(x, [0, 1], [0.05, MAX_NOISE]) * np.tile([-1, 1], len(COVARIATES))
    y = np.repeat(evaluate_regression_function(curvature), 2) + noise
    targets = np.exp(np.outer(TILTS, x))
    targets /= targets.sum(axis=1, keepdims=True)
    return Instance(
        targets[0], np.column_stack([x**0, x]), y, targets / targets[0], EuclideanBall(2)
    )


def compute_identity_error(shifted: Instance, true_values: NDArray, coefs: NDArray) -> NDArray:
    """max_w |Regret_w(f) - E_w (f - f*)^2| for each f, where `true_values` is f* at each atom."""
    distances = (coefs @ shifted.X.T - true_values) ** 2 @ (shifted.mass * shifted.weights).T
    return np.abs(shifted.compute_regrets(coefs) - distances).max(axis=-1)


def simulate(draw: Draw) -> Samples:
    return Samples(
        make_instance(0).sample(draw, SAMPLE_SIZES),
        make_instance(1).sample(draw, SLOW_SIZES),
        stack_instances(make_instance, CURVATURES).sample(draw, SWEEP_SIZE),
    )


def fit(samples: Samples) -> Fits:
    well_specified = samples.well_specified.instance
    true_values = np.repeat(evaluate_regression_function(0), 2)
    coefs = samples.well_specified.fit("MRO")
    label_shift_weights = well_specified.weights * (1 + np.sign(well_specified.y - true_values) / 2)
    return Fits(
        well_specified.compute_regrets(coefs).max(axis=-1),
        {method: samples.misspecified.compute_regrets(method).max(axis=-1) for method in METHODS},
        {method: samples.by_curvature.compute_regrets(method).max(axis=-1) for method in METHODS},
        compute_identity_error(well_specified, true_values, coefs),
        compute_identity_error(
            replace(well_specified, weights=label_shift_weights), true_values, coefs
        ),
    )


def population() -> dict[str, NDArray]:
    """The lines that the methods tend to when f* is the parabola, and R* at each curvature."""
    misspecified = make_instance(1)
    exact = Sample(misspecified, np.array(1), misspecified.mass)
    predictions = {method: misspecified.X[::2] @ exact.fit(method) for method in METHODS}
    return {
        **predictions,
        "minimax regret": stack_instances(make_instance, CURVATURES).mro.objective,
    }


def check(fits: Fits, population: dict[str, NDArray]) -> Iterator[Check]:
    bound, minimax_regret = make_instance(0).bounds.max(), population["minimax regret"][-1]
    yield close("regret minus squared distance", fits.identity.max(), 0, 1e-12)
    yield control(at_most("the same under label shift", fits.label_shift.max(), 1e-12))
    yield check_rate_in_n("slope if well specified", fits.well_specified, -1, bound)
    # The leading term is of order noise sqrt(R* B / n), and the next of order noise^2 B / n.
    relative_error = bound_relative_error(bound, SLOW_SIZES) * MAX_NOISE / np.sqrt(minimax_regret)
    yield check_rate(
        "slope if misspecified",
        SLOW_SIZES,
        fits.misspecified["MRO"] - minimax_regret,
        -0.5,
        relative_error,
    )
    for method in ("ERM", "DRO"):
        yield control(
            check_rate(
                f"slope of {method}",
                SLOW_SIZES,
                fits.misspecified[method] - minimax_regret,
                -0.5,
                relative_error,
            )
        )
    gain = ratio(fits.by_curvature["MRO"][:, -1], fits.by_curvature["ERM"][:, -1])
    yield control(at_least("MRO over ERM if misspecified", gain, 1))


def report(fits: Fits, _: object) -> dict[str, Reported]:
    erm, dro, mro = (fits.by_curvature[method] for method in METHODS)
    return {
        "MRO over DRO if misspecified": ratio(mro[:, -1], dro[:, -1]),
        "MRO over ERM if well specified": ratio(mro[:, 0], erm[:, 0]),
    }


EXPERIMENT = Claim(
    id="mro.ex2",
    source="Example 2",
    verdict="confirmed",
    figure="weight_families",
    position=3,
    simulate=simulate,
    fit=fit,
    population=population,
    check=check,
    report=report,
    repetitions=1000,
    quick_repetitions=60,
)

"""The rate of W_p(P, P_N) on a compact set: N^(-1/d) if d > 2p, but N^(-1/(2p)) if d < 2p.

The distance between two independent samples lies between the mean distance of one to P and twice
that, so it has the same rate, and it is an assignment problem.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from shiftproof.replication.checks import Check, at_most, close, control
from shiftproof.replication.experiment import Claim, Reported, for_each_seed, seeds
from shiftproof.replication.statistics import log_slope, proportion
from shiftproof.replication.wdro._instances import FAILURE_PROBABILITY, bound_boundary_bias

SIZES = 2 ** np.arange(4, 9)
DIMENSIONS = (1, 3, 5, 8)
TWO_POINT_SIZES = 4 ** np.arange(4, 10)
# Two-point samples are cheap, so each repetition averages several.
TWO_POINT_SAMPLE_COUNT = 16
# Any depth gives a valid bound; the best one is of order log2(N) / d, far below this limit.
MAX_DYADIC_LEVEL = 29


class Fits(NamedTuple):
    """W_1 on the cube by dimension and size, and W_2 for the uniform law on two points by size."""

    cube: NDArray
    two_points: NDArray


def compute_matching_distance(first: NDArray, second: NDArray) -> float:
    """Return W_1 between two samples of equal size. For d = 1 the sorted matching is optimal."""
    if first.shape[1] == 1:
        return float(abs(np.sort(first, axis=0) - np.sort(second, axis=0)).mean())
    distances = cdist(first, second)
    return float(distances[linear_sum_assignment(distances)].mean())


def compute_dyadic_bound(size: int, dimension: int) -> float:
    """Bound the matching distance in the unit cube with probability 1 - FAILURE_PROBABILITY.

    Match within dyadic cubes, finest first: level j costs at most sqrt(d) 2^-j sqrt(2^(jd+1) / N)
    in the mean. McDiarmid's inequality adds the deviation.
    """
    levels = np.arange(1, MAX_DYADIC_LEVEL + 1)
    bounds_by_depth = 2.0**-levels + np.cumsum(2.0 ** (levels * (dimension / 2 - 1))) * np.sqrt(
        2 / size
    )
    return float(
        np.sqrt(dimension)
        * (bounds_by_depth.min() + np.sqrt(np.log(1 / FAILURE_PROBABILITY) / size))
    )


def _run_repetition(rng: np.random.Generator) -> tuple[list[list[float]], NDArray]:
    cube = [
        [compute_matching_distance(*rng.random((2, size, d))) for size in SIZES] for d in DIMENSIONS
    ]
    # The surplus mass on one point moves a distance of 1.
    success_counts = rng.binomial(
        TWO_POINT_SIZES, 0.5, (TWO_POINT_SAMPLE_COUNT, len(TWO_POINT_SIZES))
    )
    return cube, np.sqrt(abs(success_counts / TWO_POINT_SIZES - 0.5)).mean(axis=0)


def _get_distances_and_bound(fits: Fits) -> tuple[NDArray, float]:
    """Return both for d = 3; for larger d the bound exceeds the cube's diameter at these sizes."""
    return fits.cube[:, DIMENSIONS.index(3), -1], compute_dyadic_bound(SIZES[-1], 3)


def check(fits: Fits, _: None) -> Iterator[Check]:
    slopes = {d: log_slope(SIZES, fits.cube[:, row]) for row, d in enumerate(DIMENSIONS)}
    for d in (5, 3, 8):
        yield close(
            f"slope of the distance in N, d = {d}", slopes[d], -1 / d, bound_boundary_bias(SIZES, d)
        )
    yield control(close("root-N rate, d = 8", slopes[8], -0.5, bound_boundary_bias(SIZES, 8)))
    # On the line the mean is c / sqrt(N) to a relative error below 1 / N.
    univariate_bias = 1 / SIZES[0] / np.log(SIZES[-1] / SIZES[0])
    yield close("slope of the distance in N, d = 1", slopes[1], -0.5, univariate_bias)
    yield control(close("printed rate, d = 1", slopes[1], -1, univariate_bias))
    # The atom at 0 lowers the mean by about N^(-3/4) of itself.
    two_point_slope, two_point_bias = (
        log_slope(TWO_POINT_SIZES, fits.two_points),
        TWO_POINT_SIZES[0] ** -0.75,
    )
    yield close("slope on two points, p = 2", two_point_slope, -0.25, two_point_bias)
    yield control(
        close("printed rate on two points, d = 3", two_point_slope, -1 / 3, two_point_bias)
    )
    distances, bound = _get_distances_and_bound(fits)
    yield at_most("violation rate", proportion(distances > bound), FAILURE_PROBABILITY)


def report(fits: Fits, _: None) -> dict[str, Reported]:
    distances, bound = _get_distances_and_bound(fits)
    return {"looseness": bound / np.quantile(distances, 1 - FAILURE_PROBABILITY)}


EXPERIMENT = Claim(
    id="wdro.fournier_guillin",
    source="Rate of the distance",
    verdict="corrected",
    figure="generalisation",
    position=108,
    simulate=seeds,
    fit=for_each_seed(_run_repetition, Fits),
    check=check,
    report=report,
    repetitions=1000,
    quick_repetitions=60,
)

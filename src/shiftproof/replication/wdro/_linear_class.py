"""The class {a . x : |a| = 1} on data uniform on {-1, 1}^d, whose true means are all 0.

The worst case adds the radius to a . (sample mean), so the robust value bounds the true mean
uniformly over the class if and only if the radius is at least |sample mean|, the required radius.
"""

import numpy as np
from numpy.typing import NDArray

from shiftproof.replication.experiment import Draw
from shiftproof.replication.statistics import (
    Estimate,
    bootstrap,
    compute_slope_weights,
    fit_exponent,
)
from shiftproof.replication.wdro._instances import FAILURE_PROBABILITY

SIZES = 4 ** np.arange(4, 10)
DIMENSIONS = (1, 5, 20)


def bound_lattice_bias(sizes: NDArray) -> float:
    """Bound the bias of a slope that results from sample means on a lattice of step 2 / N.

    The quantile, about 2 / sqrt(N) or more, has an error of at most half a step.
    """
    return float(abs(compute_slope_weights(np.log(sizes))) @ (0.5 / np.sqrt(sizes)))


def sample_mean_norms(draw: Draw, size: int, dimension: int) -> NDArray:
    success_counts = draw.rng.binomial(size, 0.5, (draw.repetitions, dimension))
    return np.linalg.norm(2 * success_counts / size - 1, axis=1)


def sample_mean_norms_by_size(draw: Draw) -> NDArray:
    """Draw |sample mean|, indexed by repetition, dimension and sample size."""
    return np.array(
        [[sample_mean_norms(draw, size, d) for d in DIMENSIONS] for size in SIZES.tolist()]
    ).T


def compute_radius_quantile(required_radii: NDArray) -> NDArray:
    """Return the 1 - FAILURE_PROBABILITY quantile of `required_radii` over the repetitions."""
    return np.quantile(required_radii, 1 - FAILURE_PROBABILITY, axis=0)


def estimate_radius_slope(x: NDArray, required_radii: NDArray) -> Estimate:
    """Bootstrap the log-log slope of the quantile of `required_radii` against `x`."""
    return bootstrap(lambda rows: fit_exponent(x, compute_radius_quantile(rows)), required_radii)

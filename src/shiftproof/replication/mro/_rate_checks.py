"""Checks of convergence rates and high-probability bounds, and the grids of n and B they use."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftproof.replication.checks import Check, at_most, close
from shiftproof.replication.mro._bounds import DELTA
from shiftproof.replication.statistics import compute_slope_weights, log_slope, proportion

REPETITIONS, QUICK_REPETITIONS = 5000, 400
SAMPLE_SIZES = 4 ** np.arange(6, 12)
WEIGHT_BOUNDS = 4 ** np.arange(2, 7)
# The n of a sweep in B, at which even the rarest group has many rows.
LARGE_SAMPLE_SIZE = 10**9


def bound_relative_error(bound: ArrayLike, n: ArrayLike) -> NDArray:
    """4 sqrt(B / n), which bounds the relative error of a mean's leading term in n.

    The fits are piecewise smooth in frequencies whose relative noise is sqrt(B / n), so the delta
    method's next term has that order. The tests confirm the factor by exact binomial sums.
    """
    return 4 * np.sqrt(np.divide(bound, n))


def check_rate(
    name: str, x: ArrayLike, samples: NDArray, exponent: float, relative_error: ArrayLike
) -> Check:
    """Check that the log-log slope of the mean of `samples` against `x` is `exponent`.

    The tolerance lets each mean differ from a power law by a factor of 1 + `relative_error`.
    """
    leverage = np.abs(compute_slope_weights(np.log(np.asarray(x))))
    tolerance = float(np.sum(leverage * np.log1p(relative_error)))
    return close(name, log_slope(x, samples), exponent, tolerance)


def check_rate_in_n(name: str, samples: NDArray, exponent: float, bound: float) -> Check:
    """Check the slope over `SAMPLE_SIZES`, on an instance whose weights are at most `bound`."""
    relative_error = bound_relative_error(bound, SAMPLE_SIZES)
    return check_rate(name, SAMPLE_SIZES, samples, exponent, relative_error)


def check_rate_in_bound(
    name: str, samples: NDArray, exponent: float, relative_error: ArrayLike = 0
) -> Check:
    """Check the slope over `WEIGHT_BOUNDS` at n = `LARGE_SAMPLE_SIZE`.

    `relative_error` is the departure from a power law in B that remains as n grows.
    """
    total_error = np.add(bound_relative_error(WEIGHT_BOUNDS, LARGE_SAMPLE_SIZE), relative_error)
    return check_rate(name, WEIGHT_BOUNDS, samples, exponent, total_error)


def check_violation_rate(name: str, bound_ratios: NDArray) -> Check:
    """Check that at most a fraction delta of `bound_ratios` (deviation / bound) exceed 1."""
    return at_most(name, proportion(bound_ratios > 1), DELTA)


def compute_slack_factor(bound_ratios: NDArray) -> float:
    """Return the factor by which the bound could shrink and still hold in 1 - delta of runs."""
    return float(1 / np.quantile(bound_ratios, 1 - DELTA))

"""Monte Carlo estimates with their uncertainty. Repetitions lie along the first axis."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincinv, stdtrit

REPORT_SIGNIFICANCE_LEVEL = 0.05
# Several hundred checks run under each seed, so each needs a small type I error rate.
CHECK_SIGNIFICANCE_LEVEL = 1e-5


@dataclass(frozen=True)
class Estimate:
    """A Monte Carlo estimate with two confidence intervals.

    Attributes
    ----------
    value : float
        The point estimate.
    interval : tuple of float
        The 95% confidence interval, which the report prints.
    check_interval : tuple of float
        The wider interval at `CHECK_SIGNIFICANCE_LEVEL`, which checks use.
    """

    value: float
    interval: tuple[float, float]
    check_interval: tuple[float, float]


def _make_estimate(
    value: float, compute_interval: Callable[[float], tuple[float, float]]
) -> Estimate:
    return Estimate(
        float(value),
        compute_interval(REPORT_SIGNIFICANCE_LEVEL),
        compute_interval(CHECK_SIGNIFICANCE_LEVEL),
    )


def student(value: float, standard_error: float, degrees: float) -> Estimate:
    """Build an estimate with the intervals value +- t * standard_error.

    Parameters
    ----------
    value : float
        The point estimate.
    standard_error : float
        Its standard error.
    degrees : float
        The degrees of freedom of Student's t distribution.

    Returns
    -------
    Estimate
        `value` with its t intervals.

    Examples
    --------
    >>> round(student(0, 1, 10).interval[1], 3)
    2.228
    """

    def compute_interval(significance_level: float) -> tuple[float, float]:
        half_width = float(stdtrit(degrees, 1 - significance_level / 2) * standard_error)
        return float(value) - half_width, float(value) + half_width

    return _make_estimate(value, compute_interval)


def _apply_delta_method(value: float, influence: NDArray) -> Estimate:
    """Return `value` with a t interval from its influence values, pooled over the columns."""
    variances = influence.var(axis=0, ddof=1)
    standard_error = np.sqrt(variances.mean()) / np.sqrt(influence.size)
    return student(value, standard_error, influence.size - variances.size)


def mean(samples: ArrayLike) -> Estimate:
    """Estimate E x from independent samples.

    Parameters
    ----------
    samples : array-like of shape (n_repetitions,)
        The observations of x.

    Returns
    -------
    Estimate
        The sample mean with its t intervals.

    Examples
    --------
    >>> mean([1, 2, 3]).value
    2.0
    """
    values = np.asarray(samples, dtype=float)
    return _apply_delta_method(values.mean(), values)


def ratio(numerators: ArrayLike, denominators: ArrayLike) -> Estimate:
    """Estimate E x / E y from paired samples, by the delta method.

    Parameters
    ----------
    numerators, denominators : array-like of shape (n_repetitions,) or (n_repetitions, n_columns)
        The observations of x and y. Columns are independent strata, so only the variance within
        each is Monte Carlo error.

    Returns
    -------
    Estimate
        The ratio of the means, averaged over the columns.

    Examples
    --------
    >>> ratio([1, 3], [3, 5]).value
    0.5
    """
    numerator_values, denominator_values = (
        np.asarray(numerators, dtype=float),
        np.asarray(denominators, dtype=float),
    )
    values = numerator_values.mean(axis=0) / denominator_values.mean(axis=0)
    return _apply_delta_method(
        values.mean(),
        (numerator_values - values * denominator_values) / denominator_values.mean(axis=0),
    )


def proportion(events: ArrayLike) -> Estimate:
    """Estimate the probability of an event from independent trials.

    Parameters
    ----------
    events : array-like of bool
        Whether the event occurred in each trial.

    Returns
    -------
    Estimate
        The relative frequency with its exact Clopper-Pearson intervals.

    Examples
    --------
    >>> proportion([True, False, False, False]).value
    0.25
    """
    success_count, trial_count = np.count_nonzero(events), np.size(events)

    def compute_interval(significance_level: float) -> tuple[float, float]:
        low = (
            betaincinv(success_count, trial_count - success_count + 1, significance_level / 2)
            if success_count
            else 0.0
        )
        high = (
            betaincinv(success_count + 1, trial_count - success_count, 1 - significance_level / 2)
            if success_count < trial_count
            else 1.0
        )
        return float(low), float(high)

    return _make_estimate(success_count / trial_count, compute_interval)


def compute_slope_weights(x: ArrayLike) -> NDArray:
    """Return the vector c for which c . y is the least-squares slope of y on x."""
    centred = np.asarray(x, dtype=float) - np.mean(np.asarray(x, dtype=float))
    return centred / (centred @ centred)


def fit_exponent(x: ArrayLike, y: ArrayLike) -> float:
    """Return the least-squares slope of ln y on ln x."""
    return float(compute_slope_weights(np.log(x)) @ np.log(y))


def log_slope(x: ArrayLike, samples: ArrayLike) -> Estimate:
    """Estimate the slope of ln E samples[:, j] on ln x[j], by the delta method.

    Parameters
    ----------
    x : array-like of shape (n_points,)
        Positive abscissae, such as sample sizes.
    samples : array-like of shape (n_repetitions, n_points)
        Observations with positive column means. The columns may be dependent.

    Returns
    -------
    Estimate
        The least-squares slope with its t intervals.

    Examples
    --------
    >>> round(log_slope([1, 10], [[1, 0.1], [3, 0.3]]).value, 6)
    -1.0
    """
    values = np.asarray(samples, dtype=float)
    weights, means = compute_slope_weights(np.log(np.asarray(x, dtype=float))), values.mean(axis=0)
    return _apply_delta_method(weights @ np.log(means), values @ (weights / means))


def bootstrap(
    statistic: Callable[[NDArray], float], samples: ArrayLike, draws: int = 200
) -> Estimate:
    """Estimate a statistic, with a bootstrap standard error.

    Parameters
    ----------
    statistic : callable
        Maps an array with the shape of `samples` to a float.
    samples : array-like of shape (n_repetitions, ...)
        The observations, which are resampled along the first axis with a fixed seed.
    draws : int, default=200
        The number of resamples.

    Returns
    -------
    Estimate
        `statistic(samples)` with t intervals.

    Examples
    --------
    >>> bootstrap(np.median, [1, 2, 3, 4, 10]).value
    3.0
    """
    values = np.asarray(samples)
    resamples = np.random.default_rng(0).integers(len(values), size=(draws, len(values)))
    standard_error = np.std([statistic(values[rows]) for rows in resamples], ddof=1)
    return student(statistic(values), float(standard_error), min(draws, len(values)) - 1)

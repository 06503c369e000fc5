"""A check compares a measurement with a prediction, within a tolerance stated beforehand."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from shiftproof.replication.statistics import Estimate


@dataclass(frozen=True)
class Check:
    """The result of one comparison.

    Attributes
    ----------
    name : str
        The label in the report, unique within an experiment.
    measured : float
        The measured value.
    expected : str
        The condition, such as "<= 1e-08".
    passed : bool
        Whether the condition holds or, for a control, whether it is violated.
    control : bool
        Whether this is a negative control.
    interval : tuple of float or None
        The 95% confidence interval, if the measurement is an `Estimate`.
    """

    name: str
    measured: float
    expected: str
    passed: bool
    control: bool = False
    interval: tuple[float, float] | None = None


def _check_overlap(
    name: str, measured: float | Estimate, low: float, high: float, expected_text: str
) -> Check:
    if isinstance(measured, Estimate):
        interval_low, interval_high = measured.check_interval
        passed = bool(interval_low <= high and low <= interval_high)
        return Check(name, measured.value, expected_text, passed, interval=measured.interval)
    return Check(name, float(measured), expected_text, bool(low <= measured <= high))


def close(name: str, measured: float | Estimate, expected: float, tolerance: float = 0) -> Check:
    """Check that |measured - expected| <= tolerance.

    Parameters
    ----------
    name : str
        The label in the report, unique within an experiment.
    measured : float or Estimate
        The measurement. An `Estimate` passes if any value in its `check_interval` does.
    expected : float
        The predicted value.
    tolerance : float, default=0
        A bound on the bias, from theory.

    Returns
    -------
    Check
        The result of the comparison.

    Examples
    --------
    >>> close("slope", -0.49, -0.5, tolerance=0.02).passed
    True
    """
    expected_text = f"{expected:.4g}" + (f" +- {tolerance:.2g}" if tolerance else "")
    return _check_overlap(name, measured, expected - tolerance, expected + tolerance, expected_text)


def at_most(name: str, measured: float | Estimate, bound: float) -> Check:
    """Check that measured <= bound.

    Parameters
    ----------
    name : str
        The label in the report, unique within an experiment.
    measured : float or Estimate
        The measurement. An `Estimate` passes if any value in its `check_interval` does.
    bound : float
        The upper bound.

    Returns
    -------
    Check
        The result of the comparison.

    Examples
    --------
    >>> at_most("gap", 1e-9, 1e-8).passed
    True
    """
    return _check_overlap(name, measured, -math.inf, bound, f"<= {bound:.4g}")


def at_least(name: str, measured: float | Estimate, bound: float) -> Check:
    """Check that measured >= bound.

    Parameters
    ----------
    name : str
        The label in the report, unique within an experiment.
    measured : float or Estimate
        The measurement. An `Estimate` passes if any value in its `check_interval` does.
    bound : float
        The lower bound.

    Returns
    -------
    Check
        The result of the comparison.

    Examples
    --------
    >>> at_least("coverage", 0.9, 0.95).passed
    False
    """
    return _check_overlap(name, measured, bound, math.inf, f">= {bound:.4g}")


def exactly(name: str, measured: Fraction | int, expected: Fraction | int) -> Check:
    """Check that measured == expected, in rational arithmetic.

    Parameters
    ----------
    name : str
        The label in the report, unique within an experiment.
    measured, expected : Fraction or int
        The computed and the predicted value.

    Returns
    -------
    Check
        The result of the comparison.

    Examples
    --------
    >>> exactly("regret", Fraction(2, 6), Fraction(1, 3)).passed
    True
    """
    return Check(name, float(measured), str(expected), bool(measured == expected))


def control(check: Check) -> Check:
    """Convert `check` to a negative control, which passes if the comparison fails.

    Parameters
    ----------
    check : Check
        A comparison that is expected to fail beyond its tolerance and Monte Carlo error.

    Returns
    -------
    Check
        The control. It does not pass if the measurement or its interval contains NaN.

    Examples
    --------
    >>> control(close("biased slope", 0, -1)).passed
    True
    """
    numbers = (check.measured, *(check.interval or ()))
    is_violated = not check.passed and not any(map(math.isnan, numbers))
    return replace(check, control=True, passed=is_violated)

"""The root of an increasing function of a positive scalar, such as a Lagrange multiplier.

The root's order of magnitude is unknown, so the search is in its logarithm: a bracket is expanded
geometrically from a guess, and then refined by Brent's method. SciPy's `elementwise.bracket_root`
is not used because its overhead for each call exceeds the cost of most of these searches.

References
----------
R. P. Brent (1973). Algorithms for Minimization without Derivatives, chapter 4. Prentice-Hall.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from scipy.optimize import brentq

# math.exp overflows just above this.
MAX_EXPONENT = 709.0


class Root(NamedTuple):
    """A root `x`, or the end of the search range that is nearest to it if not `is_bracketed`."""

    x: float
    n_evaluations: int
    is_bracketed: bool


def find_positive_root(
    function: Callable[[float], float],
    guess: float,
    *,
    upper: float = math.inf,
    log_step: float = 1.0,
    max_log_ratio: float = 128.0,
    rtol: float = 1e-14,
    max_iter: int = 500,
) -> Root:
    """Find the x > 0 at which `function` changes from negative to positive.

    Parameters
    ----------
    function : callable
        Negative below the root and positive above it. It may be discontinuous, and is evaluated
        at most once at each point.
    guess : float
        A positive starting point.
    upper : float, default=inf
        The largest x to try.
    log_step : float, default=1.0
        The first value of ``|ln(x / guess)|`` to try. It doubles until the sign changes.
    max_log_ratio : float, default=128.0
        The largest value of ``|ln(x / guess)|`` to try.
    rtol : float, default=1e-14
        The relative tolerance on x.
    max_iter : int, default=500
        The largest number of iterations of Brent's method.

    Returns
    -------
    Root
        The root, or the end of the search range if the sign does not change within it.

    Examples
    --------
    >>> round(find_positive_root(lambda x: x**2 - 1e6, guess=1.0).x, 6)
    1000.0
    """
    guess = min(guess, upper)

    def convert_log_ratio(log_ratio: float) -> float:
        return min(guess * math.exp(min(log_ratio, MAX_EXPONENT)), upper)

    @cache
    def evaluate_function(log_ratio: float) -> float:
        return function(convert_log_ratio(log_ratio))

    direction = 1.0 if evaluate_function(0.0) < 0 else -1.0
    log_ratio, is_bracketed = 0.0, False
    while abs(log_ratio) < max_log_ratio and (
        direction < 0 or convert_log_ratio(log_ratio) < upper
    ):
        previous, log_ratio = log_ratio, direction * min(log_step, max_log_ratio)
        if is_bracketed := direction * evaluate_function(log_ratio) >= 0:
            log_ratio = brentq(
                evaluate_function, previous, log_ratio, xtol=rtol, maxiter=max_iter, disp=False
            )
            break
        log_step *= 2
    n_evaluations = evaluate_function.cache_info().misses
    return Root(convert_log_ratio(log_ratio), n_evaluations, bool(is_bracketed))

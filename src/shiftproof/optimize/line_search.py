"""Backtracking line search with the Armijo condition, for one problem or a batch.

References
----------
J. Nocedal and S. J. Wright (2006). Numerical Optimization, 2nd ed., algorithm 3.1. Springer.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from shiftproof.linalg.matrices import EPSILON
from shiftproof.optimize.result import Scalar

Trial = TypeVar("Trial")

# The constant c_1 of the Armijo condition, at the value that Nocedal and Wright suggest.
SUFFICIENT_DECREASE = 1e-4
# After this many halvings a step is below machine epsilon times its first length.
MAX_HALVINGS = 60
# The relative rounding error of an objective that sums non-negative terms.
OBJECTIVE_ROUNDING = 8 * EPSILON


def is_sufficient_decrease(change: Scalar, linear_change: Scalar, rounding_error: Scalar) -> Scalar:
    """Test the Armijo condition, given the change that the directional derivative predicts."""
    return change <= SUFFICIENT_DECREASE * linear_change + rounding_error


def backtrack_step(
    try_step: Callable[[Scalar], tuple[Scalar, Trial]],
    length: Scalar = 1.0,
    max_halvings: int = MAX_HALVINGS,
) -> tuple[Scalar, Trial, bool]:
    """Halve the step length until `try_step` accepts it.

    Parameters
    ----------
    try_step : callable
        Maps a length to whether it is accepted, and to whatever was computed at the trial point.
    length : float or ndarray, default=1.0
        The first length. With an array, only the rejected entries are halved.
    max_halvings : int, default=60
        The largest number of halvings.

    Returns
    -------
    length : float or ndarray
        The last length that was tried.
    trial : object
        What `try_step` computed for it.
    is_accepted : bool
        Whether it was accepted, for every problem of a batch.
    """
    for n_halvings in range(max_halvings + 1):
        accepted, trial = try_step(length)
        is_accepted = bool(accepted.all() if isinstance(accepted, np.ndarray) else accepted)
        if is_accepted or n_halvings == max_halvings:
            break
        length = length * np.where(accepted, 1.0, 0.5)
    return length, trial, is_accepted

"""Step-length and centring rules for primal-dual interior-point methods.

These are the ratio test, the fraction-to-boundary rule, and Mehrotra's centring parameter sigma =
(predicted / current complementarity)^3.

References
----------
S. Mehrotra (1992). On the implementation of a primal-dual interior point method. SIAM Journal on
Optimization 2(4).
"""

import numpy as np

from shiftproof.losses import TINY, Array
from shiftproof.optimize.result import Scalar


# A NumPy call on a scalar costs as much as one on a small array, so a single problem avoids them.
def _select_minimum(first: Scalar, second: Scalar) -> Scalar:
    return np.minimum(first, second) if isinstance(first, np.ndarray) else min(first, second)


def compute_max_step(values: Array, changes: Array, axis: int | None = None) -> Scalar:
    """Return the largest t with values + t changes >= 0, for positive values.

    If no value decreases, the result is huge but finite. With `axis`, there is a t for each
    problem of a batch.
    """
    return -1 / _select_minimum(np.minimum.reduce(changes / values, axis), -TINY)


def apply_fraction_to_boundary(max_step: Scalar, fraction: float) -> Scalar:
    """Return the step length, at most 1, that goes this fraction of the way to the boundary."""
    return _select_minimum(fraction * max_step, 1.0)


def compute_centring_target(current: Scalar, predicted: Scalar, floor: Scalar) -> Scalar:
    """Return max(sigma * current, floor), the complementarity that the corrector aims for.

    `predicted` is the complementarity after the affine-scaling step, and sigma is capped at 1.
    """
    return np.maximum(current * _select_minimum(predicted / current, 1.0) ** 3, floor)
